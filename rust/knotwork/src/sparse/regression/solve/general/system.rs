//! The linear system `XᵀX + Dᵀ diag(w) D` behind every step of the generalized lasso.

use crate::num::linalg::{Llt, Matrix, SparseLlt};
use crate::num::{cholesky, memory};
use crate::sparse::regression::problem::design::{Column, Design, Direction};
use crate::{Error, Exec, Result};

/// Added to the diagonal, relatively, for directions that neither `X` nor `D` sees. It acts on
/// steps only, so it does not bias the solution. It grows by the second number until it suffices.
const DAMPING: [f64; 2] = [1e-13, 100.0];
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
    },
}

pub(super) struct System<'a> {
    penalty: &'a [Direction],
    /// The size of each diagonal entry at ordinary weights.
    scales: Vec<f64>,
    storage: Storage,
}

impl<'a> System<'a> {
    /// `weight` is an ordinary one.
    pub fn new(
        exec: &Exec,
        design: &Design,
        penalty: &'a [Direction],
        weight: f64,
    ) -> Result<Self> {
        let p = design.n_cols();
        let scales = design.squares.iter().map(|&square| square.max(weight)).collect();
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
        Ok(Self { penalty, scales, storage })
    }

    /// Factors the system for these weights of the penalty's rows.
    pub fn factor(&mut self, exec: &Exec, weights: &[f64]) -> Result<()> {
        let p = self.scales.len();
        let is_long = |row: &Direction| {
            matches!(self.storage, Storage::Dense { .. }) && row.len() > p / LONG_ROW
        };
        let weighted = self.penalty.iter().zip(weights.iter().copied()).filter(|pair| pair.1 > 0.0);
        let (long, short): (Vec<_>, Vec<_>) = weighted.partition(|pair| is_long(pair.0));
        let mut roots = Matrix::zeros(p, long.len());
        for (at, (row, weight)) in long.iter().enumerate() {
            row.iter().for_each(|&(j, value)| roots[(j, at)] = weight.sqrt() * value);
        }
        let mut damping = DAMPING[0];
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
                    roots.add_outer_gram(0..roots.cols, &mut matrix);
                    fill(&mut |i, j, value| matrix[(i, j)] += value);
                    *factor = Llt::new(matrix);
                    factor.is_some()
                }
                Storage::Sparse { starts, rows, gram, factor } => {
                    let mut values = gram.clone();
                    fill(&mut |i, j, value| {
                        values[starts[j]
                            + rows[starts[j]..starts[j + 1]].partition_point(|&row| row < i)] +=
                            value;
                    });
                    factor.factor(&values)
                }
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

    /// Solves in place with the last factor.
    pub fn solve(&self, side: &mut Vec<f64>) {
        match &self.storage {
            Storage::Dense { factor, .. } => factor.iter().for_each(|factor| factor.solve(side)),
            Storage::Sparse { factor, .. } => {
                side.push(0.0);
                factor.solve(side);
                side.pop();
            }
        }
    }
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
    let pairs: f64 = by_row.iter().chain(penalty).map(|row| (row.len() as f64).powi(2)).sum();
    if pairs > SPARSE_SHARE * (p as f64).powi(2) {
        return Ok(None);
    }
    memory::check(24.0 * pairs, "the linear system of the generalized lasso")?;
    by_row
        .iter()
        .for_each(|row| for_each_pair(row, &mut |i, j, product| entries.push((j, i, product))));
    penalty.iter().for_each(|row| for_each_pair(row, &mut |i, j, _| entries.push((j, i, 0.0))));
    entries.sort_by_key(|&(j, i, _)| (j, i));
    let (mut starts, mut rows, mut gram) = (vec![0; p + 2], Vec::new(), Vec::new());
    for same in entries.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)) {
        rows.push(same[0].1);
        gram.push(same.iter().map(|entry| entry.2).sum());
        starts[same[0].0 + 1] = rows.len();
    }
    let factor = Box::new(SparseLlt::new(starts.clone(), rows.clone())?);
    Ok(Some(Storage::Sparse { starts, rows, gram, factor }))
}
