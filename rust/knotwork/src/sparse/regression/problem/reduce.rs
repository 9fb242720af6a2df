//! Shrinks a tall problem to `p + 1` rows with the same loss.
//!
//! With `XᵀX = RᵀR`, `‖y − Xb‖² = ‖R⁻ᵀXᵀy − Rb‖² + a constant`. One pass of `np²/2` multiplications
//! at the speed of a matrix product replaces the many passes of a path, for every solver alike.

use super::design::{Design, nonzero};
use super::moments::Moments;
use super::table::{Choice, Raw, Table};
use crate::num::linalg::{Llt, Matrix};
use crate::num::simd::dot;
use crate::{Exec, Result};

/// Smaller problems stay in cache as they are.
const LEAST_ENTRIES: usize = 100_000;
/// A matrix product multiplies about this many columns in the time that a pass reads one.
const COLUMNS_PER_PASS: f64 = 10.0;
/// What a single fit costs, with its degrees of freedom, in passes.
const LEAST_PASSES: usize = 25;
/// A column with less than this share of its square left after the earlier ones is dependent.
const DEPENDENT: f64 = 1e-12;
/// Added to the diagonal, relatively, to factor dependent columns. It is the size of the rounding
/// error that the sums already have.
const JITTER: f64 = 1e-14;

/// Under that jitter, a column with less than this share of its square left may be dependent.
const SUSPECT: f64 = 1e-8;
/// It is, if a combination with the others cancels to this share of their size in the rows themselves.
const CANCELLED: f64 = 1e-13;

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

    /// Whether to reduce this many rows of a table.
    pub fn repays(self, table: &Table, rows: usize) -> bool {
        let fill = |raw: &Raw| match raw {
            // The solvers that need the rank fill in sparse columns anyway.
            Raw::Sparse(rows, _) if !self.keep_rank => {
                (4.0 * rows.len() as f64 / table.rows as f64).min(1.0)
            }
            _ => 1.0,
        };
        let read = table.columns.iter().map(fill).sum::<f64>() * self.passes as f64;
        let p = table.columns.len();
        is_tall(rows, p) && (p * p) as f64 <= COLUMNS_PER_PASS * read
    }
}

pub fn is_tall(rows: usize, columns: usize) -> bool {
    rows >= 3 * columns && rows * columns >= LEAST_ENTRIES
}

impl Design {
    /// The problem of a table's only target on all its rows, reduced if that pays.
    pub fn prepare(exec: &Exec, table: &Table, usage: Usage) -> Result<Self> {
        Ok(Self::prepare_each(exec, table, &table.all(), usage)?.swap_remove(0))
    }

    /// The same for each target, on the `chosen` rows.
    pub fn prepare_each(
        exec: &Exec,
        table: &Table,
        chosen: &Choice,
        usage: Usage,
    ) -> Result<Vec<Self>> {
        let whole = || Self::new(exec, table, chosen);
        match usage.repays(table, chosen.len()) {
            true => Self::reduced(exec, table, &Moments::new(exec, table, chosen)?, usage, &whole),
            false => whole(),
        }
    }

    /// The problem of each target that has these moments. `whole` makes them from the rows, for
    /// where the moments cannot tell a dependence that must be kept from a near one.
    pub fn reduced(
        exec: &Exec,
        table: &Table,
        moments: &Moments,
        usage: Usage,
        whole: &dyn Fn() -> Result<Vec<Self>>,
    ) -> Result<Vec<Self>> {
        let p = table.columns.len();
        let mut gram = Gram { table, moments, left_out: Vec::new() };
        gram.left_out = (0..p).map(|j| gram.product(j, j) == 0.0).collect();
        let is_sound = |gram: &Gram, llt: &Llt| gram.below(llt, DEPENDENT).is_empty();
        if let Some(llt) = gram.factor(exec, 0.0)?.filter(|llt| is_sound(&gram, llt)) {
            return gram.designs(exec, &llt);
        }
        let Some(llt) = gram.factor(exec, JITTER)? else { return whole() };
        let suspects = gram.below(&llt, SUSPECT);
        // The levels of a category depend on each other exactly. Dense columns may differ by a
        // little that matters, as two timestamps do, and which the jitter would hide.
        let is_sparse = |&j: &usize| matches!(table.columns[j], Raw::Sparse(..));
        if !usage.keep_rank && suspects.iter().all(is_sparse) {
            return gram.designs(exec, &llt);
        }
        let whole = whole()?;
        suspects.iter().for_each(|&j| gram.left_out[j] = true);
        let Some(llt) = gram.factor(exec, 0.0)?.filter(|llt| is_sound(&gram, llt)) else {
            return Ok(whole);
        };
        for j in suspects {
            let mut shares = gram.side(j);
            llt.solve(&mut shares);
            shares[j] = -1.0;
            let terms = nonzero(&shares);
            let size: f64 = terms.iter().map(|&(j, share)| share.abs() * whole[0].norms[j]).sum();
            let left = whole[0].combine(exec, &terms)?;
            // The many equal terms in a level's sums all round the same way.
            let drift = if is_sparse(&j) { table.rows as f64 * f64::EPSILON } else { 0.0 };
            if dot(&left, &left).sqrt() > CANCELLED.max(drift) * size {
                return Ok(whole);
            }
        }
        gram.designs(exec, &llt)
    }
}

/// The inner products of a table's columns, and after them its targets.
struct Gram<'a> {
    table: &'a Table<'a>,
    moments: &'a Moments,
    /// The columns that get no row of `R`, since they are empty or follow from the others.
    left_out: Vec<bool>,
}

impl Gram<'_> {
    /// The part of a column's mean that centring leaves.
    fn kept(&self, j: usize) -> f64 {
        if self.table.centred { 0.0 } else { self.moments.mean(j) }
    }

    fn product(&self, i: usize, j: usize) -> f64 {
        self.moments.covariance(i.min(j), i.max(j)) + self.kept(i) * self.kept(j)
    }

    /// The products of `j` with the columns that are not left out.
    fn side(&self, j: usize) -> Vec<f64> {
        let product = |(i, &left_out)| if left_out { 0.0 } else { self.product(i, j) };
        self.left_out.iter().enumerate().map(product).collect()
    }

    fn factor(&self, exec: &Exec, jitter: f64) -> Result<Option<Llt>> {
        let p = self.left_out.len();
        let mut matrix = Matrix::zeros(p, p);
        for (j, column) in matrix.data.chunks_mut(p).enumerate() {
            for i in (j..p).filter(|&i| !self.left_out[i] && !self.left_out[j]) {
                column[i] = self.product(j, i);
            }
            column[j] = if self.left_out[j] { 1.0 } else { column[j] * (1.0 + jitter) };
        }
        Llt::new(exec, matrix)
    }

    /// The columns with less than `share` of their square left after the earlier ones.
    fn below(&self, llt: &Llt, share: f64) -> Vec<usize> {
        let keeps = |j: usize| llt.lower()[(j, j)].powi(2) >= share * self.product(j, j);
        (0..self.left_out.len()).filter(|&j| !self.left_out[j] && !keeps(j)).collect()
    }

    fn designs(&self, exec: &Exec, llt: &Llt) -> Result<Vec<Design>> {
        let p = self.left_out.len();
        // The design will scale each of its equal rows by the root of its share.
        let scale = ((p + 1) as f64).sqrt();
        let column = |j: usize| {
            let mut column = vec![0.0; p + 1];
            if self.left_out.get(j) == Some(&false) {
                (0..=j).for_each(|i| column[i] = llt.lower()[(j, i)]);
            } else {
                column[..p].copy_from_slice(&self.side(j));
                llt.forward(&mut column[..p]);
            }
            if j >= p {
                let rest = self.product(j, j) - dot(&column, &column);
                column[p] = rest.clamp(0.0, f64::INFINITY).sqrt();
            }
            column.iter_mut().for_each(|value| *value *= scale);
            column
        };
        let values = exec.sized((p * p) as f64).map(p + self.table.targets.len(), column)?;
        let mut columns: Vec<Raw> = values.iter().map(|values| Raw::Dense(values)).collect();
        let (targets, rows) = (columns.split_off(p), p + 1);
        let small = Table {
            columns: &columns,
            by_rows: None,
            targets,
            rows,
            weights: None,
            centred: false,
        };
        let mut designs = Design::new(exec, &small, &small.all())?;
        let removed = |j: usize| self.moments.mean(j) - self.kept(j);
        for (design, at) in designs.iter_mut().zip(p..) {
            (design.means, design.y_mean) = ((0..p).map(removed).collect(), removed(at));
            design.summaries = self.moments.summaries[..p].into();
        }
        Ok(designs)
    }
}
