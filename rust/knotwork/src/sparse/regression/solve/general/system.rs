//! The linear system `XᵀX + Dᵀ diag(w) D` behind every step of the generalized lasso.

use super::rotations::{Row, Triangle};
use super::wide::Wide;
use crate::num::linalg::{Llt, Matrix, SparseLlt};
use crate::num::simd::dot;
use crate::num::{cholesky, memory};
use crate::sparse::regression::problem::design::{Column, Design, Direction};
use crate::sparse::regression::solve::certificate::NOISE;
use crate::sparse::regression::solve::newton::{curvature, usual_square};
use crate::{Error, Exec, Result};

/// Added to the diagonal, relatively, for directions that neither `X` nor `D` sees. It acts on
/// steps only, so it does not bias the solution. It grows by the second number until it suffices.
const DAMPING: [f64; 2] = [1e-13, 100.0];
/// Where `X` is kept out of the factor, the damping alone holds what `D` leaves free, and its
/// inverse magnifies rounding.
const WIDE_DAMPING: f64 = 1e-7;
/// That is worth it from this many columns on, with this many for each row.
const WIDE: [usize; 2] = [400, 3];
/// The most that the rounding of `Dᵀu` may move such a direction in a step, in units of the target.
const DRIFT: f64 = 1e-3;
/// A system with a smaller share of nonzero entries is factored as a sparse one.
const SPARSE_SHARE: f64 = 0.05;
/// Rows of `D` that fill more than one in this many columns are multiplied as dense ones.
const LONG_ROW: usize = 6;
/// The largest system whose rank is found, and the share of its square that a column must keep.
const MOST_RANKED: usize = 2_000;
const DEPENDENT: f64 = 1e-10;

enum Storage {
    Dense {
        gram: Matrix,
        factor: Option<Llt>,
    },
    /// The lower triangle by columns. Centring would fill it, so the intercept is a last unknown.
    Sparse {
        starts: Vec<usize>,
        rows: Vec<usize>,
        gram: Vec<f64>,
        factor: Box<SparseLlt>,
        /// If there is one, the triangle holds the rows of `D` alone, and has no intercept.
        wide: Option<Wide>,
    },
    /// The triangle of `X` alone, and the length of the target.
    Rotated {
        base: Triangle,
        length: f64,
        factor: Option<Triangle>,
    },
}

pub(super) struct System<'a> {
    penalty: &'a [Direction],
    /// The size of each diagonal entry at ordinary weights.
    scales: Vec<f64>,
    storage: Storage,
}

impl<'a> System<'a> {
    /// The system for a sparse `D` and far more columns than rows, if these are such. It costs
    /// `n²p` to factor, but has fewer digits than the others.
    pub fn wide(design: &Design, penalty: &'a [Direction]) -> Result<Option<Self>> {
        let (n, p) = (design.n_rows(), design.n_cols());
        if p < WIDE[0].max(WIDE[1] * n) || n * p > 10 * design.stored {
            return Ok(None);
        }
        let diagonal = (0..p).map(|j| (j, j, 0.0)).collect();
        let Some(mut storage) = pattern(p, diagonal, &[], penalty)? else { return Ok(None) };
        if let Storage::Sparse { wide, .. } = &mut storage {
            *wide = Some(Wide::new(design)?);
        }
        Ok(Some(Self { penalty, scales: scales(design), storage }))
    }

    pub fn new(exec: &Exec, design: &Design, penalty: &'a [Direction]) -> Result<Self> {
        let p = design.n_cols();
        let storage = match sparse_storage(design, penalty)? {
            Some(storage) => storage,
            None => {
                memory::check(
                    24.0 * (p as f64).powi(2),
                    "the linear system of the generalized lasso",
                )?;
                let columns: Vec<usize> = (0..p).collect();
                Storage::Dense { gram: design.cross(exec, &columns, &columns)?, factor: None }
            }
        };
        Ok(Self { penalty, scales: scales(design), storage })
    }

    /// The system that keeps its digits under any weights and scales.
    pub fn precise(exec: &Exec, design: &Design, penalty: &'a [Direction]) -> Result<Self> {
        let (base, length) =
            (Triangle::of(exec, design, penalty)?, dot(&design.y, &design.y).sqrt());
        let storage =
            Storage::Rotated { base, length: length.max(f64::MIN_POSITIVE), factor: None };
        Ok(Self { penalty, scales: curvature(design), storage })
    }

    pub fn is_precise(&self) -> bool {
        matches!(self.storage, Storage::Rotated { .. })
    }

    /// Factors the system for these weights of the penalty's rows. `loads` is `|D|ᵀ|u|`.
    pub fn factor(&mut self, exec: &Exec, weights: &[f64], loads: &[f64]) -> Result<()> {
        let p = self.scales.len();
        if let Storage::Rotated { base, length, factor } = &mut self.storage {
            let damping = |(scale, load): (&f64, &f64)| {
                DAMPING[0] * scale + NOISE * load * scale.sqrt() / (DRIFT * *length)
            };
            let weighted = (0..weights.len()).filter(|&at| weights[at] > 0.0);
            let rows =
                weighted.map(|at| (at, Row::new(&self.penalty[at], weights[at].sqrt()))).collect();
            let diagonal =
                Triangle::diagonal(self.scales.iter().zip(loads).map(damping), DAMPING[0]);
            return factor.insert(diagonal).extend(exec, base, rows);
        }
        let is_long = |row: &Direction| {
            matches!(self.storage, Storage::Dense { .. }) && row.len() > p / LONG_ROW
        };
        let weighted = self.penalty.iter().zip(weights.iter().copied()).filter(|pair| pair.1 > 0.0);
        let (long, short): (Vec<_>, Vec<_>) = weighted.partition(|pair| is_long(pair.0));
        let mut roots = Matrix::zeros(p, long.len());
        for (at, (row, weight)) in long.iter().enumerate() {
            row.iter().for_each(|&(j, value)| roots[(j, at)] = weight.sqrt() * value);
        }
        let is_wide = matches!(self.storage, Storage::Sparse { wide: Some(_), .. });
        let mut damping = if is_wide { WIDE_DAMPING } else { DAMPING[0] };
        while damping.is_finite() {
            exec.check()?;
            let fill = |add: &mut dyn FnMut(usize, usize, f64)| {
                self.scales.iter().enumerate().for_each(|(j, scale)| add(j, j, damping * scale));
                for &(row, weight) in &short {
                    for_each_pair(row, &mut |i, j, product| add(i, j, weight * product));
                }
            };
            let done = match &mut self.storage {
                Storage::Dense { gram, factor } => {
                    *factor = None;
                    let mut matrix = gram.clone();
                    roots.add_outer_gram(exec, 0..roots.cols, &mut matrix)?;
                    fill(&mut |i, j, value| matrix[(i, j)] += value);
                    *factor = Llt::new(exec, matrix)?;
                    factor.is_some()
                }
                Storage::Sparse { starts, rows, gram, factor, wide } => {
                    let mut values = gram.clone();
                    fill(&mut |i, j, value| {
                        values[starts[j]
                            + rows[starts[j]..starts[j + 1]].partition_point(|&row| row < i)] +=
                            value;
                    });
                    factor.factor(exec, values)?
                        && wide.as_mut().map_or(Ok(true), |wide| wide.factor(exec, factor))?
                }
                Storage::Rotated { .. } => true,
            };
            if done {
                return Ok(());
            }
            damping *= DAMPING[1];
        }
        Err(Error::Data("the generalized lasso overflowed; rescale X, y or D".into()))
    }

    /// The dimension of the null space at these weights, if the system is dense and small.
    pub fn deficiency(&self, weights: &[f64]) -> Option<usize> {
        let Storage::Dense { gram, .. } = &self.storage else { return None };
        let mut matrix = (gram.rows <= MOST_RANKED).then(|| gram.clone())?;
        for (row, weight) in self.penalty.iter().zip(weights) {
            for_each_pair(row, &mut |i, j, product| matrix[(j, i)] += weight * product);
        }
        Some(gram.rows - cholesky::factor(&mut matrix.data, gram.rows, DEPENDENT))
    }

    /// Replaces `side` by the `x` with `XᵀX x + Dᵀ rises = side`, and returns those rises,
    /// `w · (Dx + offsets)`. The last factor must be for these weights.
    pub fn solve(&self, side: &mut Vec<f64>, weights: &[f64], offsets: &[f64]) -> Vec<f64> {
        let times = |values: &[f64], factor: fn(f64) -> f64| -> Vec<f64> {
            values.iter().zip(weights).map(|(value, &weight)| value * factor(weight)).collect()
        };
        if let Storage::Rotated { factor, .. } = &self.storage {
            let mut scaled = times(offsets, f64::sqrt);
            factor.iter().for_each(|factor| factor.solve(side, &mut scaled));
            return times(&scaled, f64::sqrt);
        }
        let mut rises = times(offsets, |weight| weight);
        for (row, rise) in self.penalty.iter().zip(&rises) {
            row.iter().for_each(|&(j, value)| side[j] -= rise * value);
        }
        if let Storage::Sparse { factor, wide: Some(wide), .. } = &self.storage {
            factor.solve(side);
            wide.correct(side);
        } else if let Storage::Sparse { factor, .. } = &self.storage {
            side.push(0.0);
            factor.solve(side);
            side.pop();
        } else if let Storage::Dense { factor: Some(factor), .. } = &self.storage {
            factor.solve(side);
        }
        // From `x` alone, so that a stiff weight does not magnify the rounding of the offsets.
        for ((rise, row), weight) in rises.iter_mut().zip(self.penalty).zip(weights) {
            *rise += weight * row.iter().map(|&(j, value)| value * side[j]).sum::<f64>();
        }
        rises
    }
}

fn scales(design: &Design) -> Vec<f64> {
    let usual = usual_square(design);
    design.squares.iter().map(|square| square.max(usual)).collect()
}

/// Visits the lower triangle of the outer product of a sorted sparse vector.
fn for_each_pair(vector: &[(usize, f64)], visit: &mut dyn FnMut(usize, usize, f64)) {
    for (at, &(j, right)) in vector.iter().enumerate() {
        vector[at..].iter().for_each(|&(i, left)| visit(i, j, left * right));
    }
}

fn sparse_storage(design: &Design, penalty: &[Direction]) -> Result<Option<Storage>> {
    let p = design.n_cols();
    let mut by_row: Vec<Direction> = vec![Vec::new(); design.n_rows()];
    let mut entries = vec![(p, p, 1.0)];
    for j in 0..p {
        let Column::Sparse { rows, values, mean } = design.column(j) else { return Ok(None) };
        rows.iter().zip(values).for_each(|(&row, &value)| by_row[row as usize].push((j, value)));
        entries.extend([(j, j, 0.0), (j, p, mean)]);
    }
    pattern(p + 1, entries, &by_row, penalty)
}

/// The storage of `size` unknowns, if it is sparse, from some `entries` and the rows of `X` and `D`.
fn pattern(
    size: usize,
    mut entries: Vec<(usize, usize, f64)>,
    by_row: &[Direction],
    penalty: &[Direction],
) -> Result<Option<Storage>> {
    let pairs: f64 = by_row.iter().chain(penalty).map(|row| (row.len() as f64).powi(2)).sum();
    if pairs > SPARSE_SHARE * (size as f64).powi(2) {
        return Ok(None);
    }
    memory::check(24.0 * pairs, "the linear system of the generalized lasso")?;
    by_row
        .iter()
        .for_each(|row| for_each_pair(row, &mut |i, j, product| entries.push((j, i, product))));
    penalty.iter().for_each(|row| for_each_pair(row, &mut |i, j, _| entries.push((j, i, 0.0))));
    entries.sort_by_key(|&(j, i, _)| (j, i));
    let (mut starts, mut rows, mut gram) = (vec![0; size + 1], Vec::new(), Vec::new());
    for same in entries.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)) {
        rows.push(same[0].1);
        gram.push(same.iter().map(|entry| entry.2).sum());
        starts[same[0].0 + 1] = rows.len();
    }
    let factor = Box::new(SparseLlt::new(starts.clone(), rows.clone())?);
    Ok(Some(Storage::Sparse { starts, rows, gram, factor, wide: None }))
}
