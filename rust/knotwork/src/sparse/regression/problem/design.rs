//! The design matrix that every solver reads.
//!
//! Rows are scaled by the root of their share of the weight and columns are centred, so the loss
//! is always `½‖y − Xb‖²`. Each column is dense or sparse. A sparse column keeps its zeros and is
//! centred on the fly: it is `z − mean · root`, where `root` is the unit vector of row scales.

use std::sync::Arc;

use super::kernels::{self, Aligned};
use super::table::{Choice, Places, Raw, Rows, Summary, Table};
use crate::num::linalg::Matrix;
use crate::num::memory;
use crate::num::simd::{axpy, dot};
use crate::{Error, Exec, Result};

/// Entries that make a parallel task worth its start.
const TASK: usize = 1 << 16;
/// The time that does.
const TASK_NANOSECONDS: f64 = 40_000.0;
/// Columns are copied in tiles of this many, by this many rows, since row-major input keeps them in
/// the same cache lines.
const COPIED: (usize, usize) = (16, 512);
/// A product `Xb` is summed in at most this many parts, whatever the number of threads.
const MOST_PARTS: usize = 8;

/// The stored part of one column.
#[derive(Clone, Copy)]
pub enum Column<'a> {
    Dense(&'a [f64]),
    Sparse { rows: &'a [u32], values: &'a [f64], mean: f64 },
}

impl Column<'_> {
    /// The inner product with `vector − drift · root`, which must be centred.
    #[inline]
    pub fn dot(self, vector: &[f64], drift: f64) -> f64 {
        match self {
            Self::Dense(values) => dot(values, vector),
            Self::Sparse { rows, values, mean } => {
                kernels::gather_dot(rows, values, vector) - mean * drift
            }
        }
    }

    /// Adds a multiple of the column to `vector − drift · root`.
    #[inline]
    pub fn add_to(self, factor: f64, vector: &mut [f64], drift: &mut f64) {
        match self {
            Self::Dense(values) => axpy(factor, values, vector),
            Self::Sparse { rows, values, mean } => {
                for (&row, value) in rows.iter().zip(values) {
                    vector[row as usize] += factor * value;
                }
                *drift += factor * mean;
            }
        }
    }
}

#[derive(Clone, Copy)]
enum Place {
    Dense { slot: usize },
    Sparse { start: usize, end: usize },
}

/// The entries of the columns, which the designs of several targets share.
struct Store {
    places: Vec<Place>,
    dense: Aligned,
    sparse_rows: Vec<u32>,
    sparse_values: Vec<f64>,
    root: Vec<f64>,
}

impl Store {
    /// Appends column `j` as a sparse one. Returns its mean and its square.
    fn push_sparse(&mut self, j: usize, raw: &Raw, places: &Places, centred: bool) -> (f64, f64) {
        let start = self.sparse_rows.len();
        let (mut mean, mut square) = (0.0, 0.0);
        places.for_each(raw, |row, value| {
            let scaled = value * self.root[row];
            self.sparse_rows.push(row as u32);
            self.sparse_values.push(scaled);
            mean += scaled * self.root[row];
            square += scaled * scaled;
        });
        self.places[j] = Place::Sparse { start, end: self.sparse_rows.len() };
        // Zeros hold most of the weight, or the column would be dense, so this does not cancel.
        if centred { (mean, square - mean * mean) } else { (0.0, square) }
    }
}

/// Copies, centres and scales some columns. Returns the summary and the square of each.
fn fill(rows: &Rows, centred: bool, raws: &[&Raw], outs: &mut [&mut [f64]]) -> Vec<(Summary, f64)> {
    let mut moments = Vec::with_capacity(raws.len());
    for (raws, outs) in raws.chunks(COPIED.0).zip(outs.chunks_mut(COPIED.0)) {
        for start in (0..rows.len()).step_by(COPIED.1) {
            let tile = rows.chosen.part(start, COPIED.1);
            for (raw, out) in raws.iter().zip(&mut *outs) {
                raw.read(&tile, &mut out[start..][..tile.len()]);
            }
        }
        for out in outs.iter_mut().map(|out| &mut out[..rows.len()]) {
            moments.push((rows.standardise(out, centred), dot(out, out)));
        }
    }
    moments
}

/// A weighted, centred least-squares problem.
pub struct Design {
    store: Arc<Store>,
    pub y: Vec<f64>,
    pub y_mean: f64,
    /// What centring took from each column.
    pub means: Vec<f64>,
    /// Those of the table's dense columns.
    pub summaries: Arc<[Summary]>,
    /// The squared norm of each column.
    pub squares: Vec<f64>,
    pub norms: Vec<f64>,
    /// The number of stored entries.
    pub stored: usize,
}

impl Design {
    /// The problem of each target of a table, on the `chosen` rows.
    pub fn new(exec: &Exec, table: &Table, chosen: &Choice) -> Result<Vec<Self>> {
        let (n, p, rows) = (chosen.len(), table.columns.len(), Rows::new(table, chosen.clone()));
        let places = Places::new(table, &rows);
        let (wide, thin): (Vec<usize>, Vec<usize>) =
            (0..p).partition(|&j| places.is_dense(&table.columns[j]));
        memory::check(8.0 * n as f64 * wide.len() as f64, "the design matrix")?;
        let mut dense = Aligned::zeros(n, wide.len());
        let per_task = TASK.div_ceil(dense.stride).next_multiple_of(COPIED.0);
        let raws: Vec<&Raw> = wide.iter().map(|&j| &table.columns[j]).collect();
        let filled =
            exec.chunks(&mut dense.columns_mut().collect::<Vec<_>>(), per_task, |at, outs| {
                fill(&rows, table.centred, &raws[at..][..outs.len()], outs)
            })?;
        let mut store = Store {
            places: vec![Place::Dense { slot: 0 }; p],
            dense,
            sparse_rows: Vec::new(),
            sparse_values: Vec::new(),
            root: rows.root.clone(),
        };
        let (mut means, mut squares) = (vec![0.0; p], vec![0.0; p]);
        let mut summaries = vec![Summary::default(); p];
        let removed = |summary: Summary| if table.centred { summary.mean() } else { 0.0 };
        for (slot, (&j, (summary, square))) in
            wide.iter().zip(filled.into_iter().flatten()).enumerate()
        {
            store.places[j] = Place::Dense { slot };
            (summaries[j], means[j], squares[j]) = (summary, removed(summary), square);
        }
        let summaries: Arc<[Summary]> = summaries.into();
        for j in thin {
            (means[j], squares[j]) =
                store.push_sparse(j, &table.columns[j], &places, table.centred);
        }
        let (stored, store) = (wide.len() * n + store.sparse_rows.len(), Arc::new(store));
        let design = |target: &Raw| {
            let mut y = vec![0.0; n];
            let (summary, square) = fill(&rows, table.centred, &[target], &mut [&mut y])[0];
            if !(squares.iter().sum::<f64>() + square).is_finite() {
                return Err(Error::Data("the squares of X or y overflow; rescale the data".into()));
            }
            let norms = squares.iter().map(|square| square.sqrt()).collect();
            let (store, means, squares) = (store.clone(), means.clone(), squares.clone());
            let (y_mean, summaries) = (removed(summary), summaries.clone());
            Ok(Self { store, y, y_mean, means, summaries, squares, norms, stored })
        };
        table.targets.iter().map(design).collect()
    }

    pub fn n_rows(&self) -> usize {
        self.y.len()
    }

    pub fn n_cols(&self) -> usize {
        self.means.len()
    }

    #[inline]
    pub fn column(&self, j: usize) -> Column<'_> {
        match self.store.places[j] {
            Place::Dense { slot } => Column::Dense(&self.store.dense.column(slot)[..self.y.len()]),
            Place::Sparse { start, end } => Column::Sparse {
                rows: &self.store.sparse_rows[start..end],
                values: &self.store.sparse_values[start..end],
                mean: self.means[j],
            },
        }
    }

    /// The rough time of a pass over one column, in nanoseconds.
    pub fn column_cost(&self) -> f64 {
        15.0 + self.per_column(0.15)
    }

    /// The same for a pass over all columns.
    pub fn pass_cost(&self) -> f64 {
        self.n_cols() as f64 * self.column_cost()
    }

    /// The same for the product of two columns, among many.
    pub fn pair_cost(&self) -> f64 {
        3.0 + self.per_column(0.05)
    }

    fn per_column(&self, dense_entry: f64) -> f64 {
        let sparse = self.store.sparse_values.len();
        ((self.stored - sparse) as f64 * dense_entry + sparse as f64) / self.n_cols() as f64
    }

    /// How many columns make one parallel task.
    pub fn columns_per_task(&self) -> usize {
        (TASK_NANOSECONDS / self.column_cost()).ceil() as usize
    }

    /// Folds the drift that sparse columns left behind back into `vector`.
    pub fn settle(&self, vector: &mut [f64], drift: f64) {
        if drift != 0.0 {
            axpy(-drift, &self.store.root, vector);
        }
    }

    /// Adds `Σ factor · column` to `out`.
    pub fn add_columns(&self, terms: &[(usize, f64)], out: &mut [f64]) {
        let mut drift = 0.0;
        self.add_terms(terms.iter().copied(), out, &mut drift);
        self.settle(out, drift);
    }

    /// The same for `out − drift · root`.
    pub fn add_terms(
        &self,
        terms: impl Iterator<Item = (usize, f64)>,
        out: &mut [f64],
        drift: &mut f64,
    ) {
        let (mut waiting, mut count) = ([(0.0, &[][..]); 4], 0);
        for (j, factor) in terms.filter(|term| term.1 != 0.0) {
            match self.column(j) {
                Column::Dense(values) => {
                    waiting[count] = (factor, values);
                    count = (count + 1) % 4;
                    if count == 0 {
                        kernels::add_four(waiting, out);
                    }
                }
                sparse => sparse.add_to(factor, out, drift),
            }
        }
        for &(factor, values) in &waiting[..count] {
            axpy(factor, values, out);
        }
    }

    /// `X b`.
    pub fn times(&self, exec: &Exec, coef: &[f64]) -> Result<Vec<f64>> {
        self.combine(exec, &nonzero(coef))
    }

    /// `Σ factor · column`.
    pub fn combine(&self, exec: &Exec, terms: &[(usize, f64)]) -> Result<Vec<f64>> {
        let sum = |terms: &[(usize, f64)]| {
            let mut out = vec![0.0; self.n_rows()];
            self.add_columns(terms, &mut out);
            out
        };
        // Each part also pays for a vector of its own.
        let least = 16 * self.n_rows() * self.n_cols() / self.stored.max(1);
        let size = self.columns_per_task().max(least).max(terms.len().div_ceil(MOST_PARTS));
        if terms.len() < 2 * size {
            return Ok(sum(terms));
        }
        let mut sums = exec.ranges(terms.len(), size, |part| sum(&terms[part]))?;
        let mut out = sums.swap_remove(0);
        for part in &sums {
            axpy(1.0, part, &mut out);
        }
        Ok(out)
    }

    /// `y − X b`, from the nonzero coefficients.
    pub fn residual(&self, exec: &Exec, terms: &[(usize, f64)]) -> Result<Vec<f64>> {
        let mut out = self.combine(exec, terms)?;
        for (out, y) in out.iter_mut().zip(&self.y) {
            *out = y - *out;
        }
        Ok(out)
    }

    /// `Xᵀ v`, for a centred `v`.
    pub fn correlations(&self, exec: &Exec, vector: &[f64]) -> Result<Vec<f64>> {
        self.correlate(exec, self.n_cols(), &|start, out| {
            self.dots(|at| start + at, vector, 0.0, out)
        })
    }

    /// The inner products of some columns with a centred vector.
    pub fn correlations_of(
        &self,
        exec: &Exec,
        columns: &[usize],
        vector: &[f64],
    ) -> Result<Vec<f64>> {
        self.correlate(exec, columns.len(), &|start, out| {
            self.dots(|at| columns[start + at], vector, 0.0, out)
        })
    }

    fn correlate(
        &self,
        exec: &Exec,
        count: usize,
        task: &(dyn Fn(usize, &mut [f64]) + Sync),
    ) -> Result<Vec<f64>> {
        let (mut out, size) = (vec![0.0; count], self.columns_per_task().next_multiple_of(4));
        exec.chunks(&mut out, if count < 2 * size { count.max(1) } else { size }, task)?;
        Ok(out)
    }

    /// Sets `out[at]` to the inner product of `column(at)` with `vector − drift · root`.
    #[inline]
    pub fn dots(
        &self,
        column: impl Fn(usize) -> usize,
        vector: &[f64],
        drift: f64,
        out: &mut [f64],
    ) {
        use Column::Dense;
        let (fours, rest) = out.as_chunks_mut::<4>();
        for (at, out) in fours.iter_mut().enumerate() {
            *out = match std::array::from_fn(|k| self.column(column(4 * at + k))) {
                [Dense(a), Dense(b), Dense(c), Dense(d)] => {
                    kernels::tile([a, b, c, d], [vector])[0]
                }
                mixed => mixed.map(|column| column.dot(vector, drift)),
            };
        }
        for (out, at) in rest.iter_mut().zip(4 * fours.len()..) {
            *out = self.column(column(at)).dot(vector, drift);
        }
    }

    /// `X B`, for sparse directions `B`.
    pub fn images(&self, exec: &Exec, directions: &[Direction]) -> Result<Matrix> {
        let (rows, cols) = (self.n_rows(), directions.len());
        let mut data = memory::matrix(rows, cols, "the fitted directions")?;
        let terms: usize = directions.iter().map(Vec::len).sum();
        let size = (self.columns_per_task() * cols).div_ceil(terms.max(1)).max(1);
        exec.chunks(&mut data, size * rows, |start, block| {
            for (out, direction) in block.chunks_mut(rows).zip(&directions[start / rows..]) {
                self.add_columns(direction, out);
            }
        })?;
        Ok(Matrix { rows, cols, data })
    }

    /// `‖y‖ + Σ |b_j| ‖x_j‖`: the size of the numbers whose difference is the residual, and so
    /// the unit of its rounding error.
    pub fn magnitude(&self, terms: &[(usize, f64)]) -> f64 {
        let fitted: f64 = terms.iter().map(|&(j, coef)| coef.abs() * self.norms[j]).sum();
        dot(&self.y, &self.y).sqrt() + fitted
    }
}

/// A sparse vector of coefficients: columns and values.
pub type Direction = Vec<(usize, f64)>;

/// The nonzero entries of a vector.
pub fn nonzero(coef: &[f64]) -> Direction {
    coef.iter().copied().enumerate().filter(|term| term.1 != 0.0).collect()
}
