//! Shrinks a tall problem to `p + 1` rows with the same loss.
//!
//! With `XᵀX = RᵀR`, `‖y − Xb‖² = ‖R⁻ᵀXᵀy − Rb‖² + a constant`. One pass of `np²/2` multiplications
//! at the speed of a matrix product replaces the many passes of a path, for every solver alike.

use super::design::Design;
use super::table::{Raw, Rows, Table};
use crate::num::linalg::{Llt, Matrix};
use crate::num::simd::dot;
use crate::{Exec, Result};

/// Rows that are centred and multiplied together.
const CHUNK_ROWS: usize = 512;
/// The Gram matrix is summed in at most this many parts, whatever the number of threads.
const MOST_PARTS: usize = 16;
/// Smaller problems stay in cache as they are.
const LEAST_ENTRIES: usize = 100_000;
/// A matrix product multiplies about this many columns in the time that a pass reads one.
const COLUMNS_PER_PASS: f64 = 10.0;
/// What a single fit costs, with its degrees of freedom, in passes.
const LEAST_PASSES: usize = 50;
/// A column with less than this share of its square left after the earlier ones is dependent.
const DEPENDENT: f64 = 1e-12;
/// Added to the diagonal, relatively, to factor dependent columns. It is the size of the rounding
/// error that the sums already have.
const JITTER: f64 = 1e-14;

/// How a design will be used.
#[derive(Clone, Copy)]
pub struct Usage {
    /// Roughly how often it will be read.
    pub passes: usize,
    /// Whether exact dependence among columns must survive, as least squares on them needs.
    pub keep_rank: bool,
}

impl Usage {
    /// For `steps` solves along a path.
    pub fn new(steps: usize, keep_rank: bool) -> Self {
        Self { passes: LEAST_PASSES + 2 * steps, keep_rank }
    }
}

fn is_tall(rows: usize, columns: usize) -> bool {
    rows >= 3 * columns && rows * columns >= LEAST_ENTRIES
}

/// Whether dense columns of this shape are reduced for any use, and so are read only once.
pub fn is_always_reduced(rows: usize, columns: usize) -> bool {
    is_tall(rows, columns) && columns as f64 <= COLUMNS_PER_PASS * LEAST_PASSES as f64
}

impl Design {
    /// The problem on all rows of a table or those `chosen`, reduced if that pays.
    pub fn prepare(
        exec: &Exec,
        table: &Table,
        chosen: Option<&[usize]>,
        usage: Usage,
    ) -> Result<Self> {
        let rows = Rows::new(table, chosen);
        let (n, p) = (rows.len(), table.columns.len());
        let fill = |raw: &Raw| match raw {
            Raw::Dense(_) | Raw::InPlace(..) => 1.0,
            Raw::Sparse(rows, _) => (4.0 * rows.len() as f64 / table.y.len() as f64).min(1.0),
        };
        let read = table.columns.iter().map(fill).sum::<f64>() * usage.passes as f64;
        let pays = is_tall(n, p) && (p * p) as f64 <= COLUMNS_PER_PASS * read;
        match if pays { reduce(exec, table, &rows, usage)? } else { None } {
            Some(design) => Ok(design),
            None => Self::new(exec, table, &rows),
        }
    }
}

fn reduce(exec: &Exec, table: &Table, rows: &Rows, usage: Usage) -> Result<Option<Design>> {
    let target = Raw::Dense(table.y);
    let columns: Vec<&Raw> = table.columns.iter().chain([&target]).collect();
    let means = exec.each_with(
        &columns,
        || vec![0.0; rows.len()],
        |out, raw| match raw {
            Raw::InPlace(_, mean) => Ok([if table.centred { *mean } else { 0.0 }, 0.0]),
            _ => Ok(rows.shift(raw, out)),
        },
    )?;
    let gram = gram(exec, &columns, &means, rows)?;
    let p = table.columns.len();
    let factor = |jitter: f64| {
        let mut square = Matrix::zeros(p, p);
        for j in 0..p {
            square.col_mut(j).copy_from_slice(&gram.col(j)[..p]);
            square[(j, j)] = if gram[(j, j)] > 0.0 { gram[(j, j)] * (1.0 + jitter) } else { 1.0 };
        }
        Llt::new(square)
    };
    let sound = |llt: &Llt| (0..p).all(|j| llt.lower()[(j, j)].powi(2) >= DEPENDENT * gram[(j, j)]);
    let llt = match factor(0.0).filter(sound) {
        None if !usage.keep_rank => factor(JITTER),
        llt => llt,
    };
    let Some(llt) = llt else { return Ok(None) };
    let mut y: Vec<f64> = (0..p).map(|j| gram[(p, j)]).collect();
    llt.forward(&mut y);
    y.push((gram[(p, p)] - dot(&y, &y)).max(0.0).sqrt());
    // The design will scale each of its equal rows by the root of its share.
    let scale = (y.len() as f64).sqrt();
    y.iter_mut().for_each(|value| *value *= scale);
    let mut upper = Matrix::zeros(p + 1, p);
    for j in (0..p).filter(|&j| gram[(j, j)] > 0.0) {
        (0..=j).for_each(|i| upper[(i, j)] = scale * llt.lower()[(j, i)]);
    }
    let columns: Vec<Raw> = (0..p).map(|j| Raw::Dense(upper.col(j))).collect();
    let small = Table { columns: &columns, y: &y, weights: None, centred: false };
    let mut design = Design::new(exec, &small, &Rows::new(&small, None))?;
    design.means = means[..p].iter().map(|[origin, rest]| origin + rest).collect();
    design.y_mean = means[p][0] + means[p][1];
    Ok(Some(design))
}

/// The lower triangle of the Gram matrix of the centred columns.
fn gram(exec: &Exec, columns: &[&Raw], means: &[[f64; 2]], rows: &Rows) -> Result<Matrix> {
    let (n, width) = (rows.len(), columns.len());
    // The parts together take less memory than the data.
    let size = n.div_ceil(MOST_PARTS).max(2 * width).next_multiple_of(CHUNK_ROWS);
    let parts = exec.each((0..n).step_by(size), |first| {
        let (mut sum, mut chunk) = (Matrix::zeros(width, width), Matrix::default());
        for start in (first..n.min(first + size)).step_by(CHUNK_ROWS) {
            exec.check()?;
            let range = start..n.min(start + CHUNK_ROWS);
            if chunk.rows != range.len() {
                chunk = Matrix::zeros(range.len(), width);
            }
            for (j, (raw, &mean)) in columns.iter().zip(means).enumerate() {
                rows.fill_range(raw, mean, range.clone(), chunk.col_mut(j));
            }
            chunk.add_gram(0..chunk.rows, &mut sum);
        }
        Ok(sum)
    })?;
    Ok(Matrix::sum(parts))
}
