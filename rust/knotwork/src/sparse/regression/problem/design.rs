//! The design matrix that every solver reads.
//!
//! Rows are scaled by the root of their share of the weight and columns are centred, so the loss
//! is always `½‖y − Xb‖²`. Each column is dense or sparse. A sparse column keeps its zeros and is
//! centred on the fly: it is `z − mean · root`, where `root` is the unit vector of row scales.

use super::kernels;
use super::table::{Raw, Rows, Table};
use crate::num::linalg::Matrix;
use crate::num::memory;
use crate::num::simd::{axpy, dot};
use crate::{Error, Exec, Result};

/// Entries that make a parallel task worth its start.
const TASK: usize = 1 << 16;
/// The time that does.
const TASK_NANOSECONDS: f64 = 40_000.0;
/// Numbers in a cache line. Dense columns start on one, which doubles the rate of wide loads.
const LINE: usize = 8;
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
    Dense { start: usize },
    Sparse { start: usize, end: usize },
}

/// A weighted, centred least-squares problem.
pub struct Design {
    places: Vec<Place>,
    dense: Vec<f64>,
    sparse_rows: Vec<u32>,
    sparse_values: Vec<f64>,
    root: Vec<f64>,
    pub y: Vec<f64>,
    pub y_mean: f64,
    pub means: Vec<f64>,
    /// The squared norm of each column.
    pub squares: Vec<f64>,
    pub norms: Vec<f64>,
    /// The number of stored entries.
    pub stored: usize,
}

impl Design {
    /// The problem on the given rows of a table.
    pub fn new(exec: &Exec, table: &Table, rows: &Rows) -> Result<Self> {
        let (n, p) = (rows.len(), table.columns.len());
        let stride = n.next_multiple_of(LINE);
        let (wide, thin): (Vec<usize>, Vec<usize>) =
            (0..p).partition(|&j| rows.is_dense(&table.columns[j]));
        let mut dense = memory::matrix::<f64>(stride, wide.len() + 1, "the design matrix")?;
        let first = dense.as_ptr().align_offset(LINE * size_of::<f64>()).min(LINE);
        let per_task = TASK.div_ceil(stride);
        let body = &mut dense[first..][..wide.len() * stride];
        let moments = exec.chunks(body, per_task * stride, |start, block| {
            let columns = block.chunks_mut(stride).zip(&wide[start / stride..]);
            let fill = |(out, &j): (&mut [f64], &usize)| {
                let mean = rows.fill(&table.columns[j], &mut out[..n]);
                (mean, dot(out, out))
            };
            columns.map(fill).collect::<Vec<_>>()
        })?;
        let mut y = vec![0.0; n];
        let y_mean = rows.fill(&Raw::Dense(table.y), &mut y);
        let mut design = Self {
            places: vec![Place::Dense { start: 0 }; p],
            dense,
            sparse_rows: Vec::new(),
            sparse_values: Vec::new(),
            root: rows.root.clone(),
            y,
            y_mean,
            means: vec![0.0; p],
            squares: vec![0.0; p],
            norms: Vec::new(),
            stored: wide.len() * n,
        };
        for (slot, (&j, moment)) in wide.iter().zip(moments.into_iter().flatten()).enumerate() {
            design.places[j] = Place::Dense { start: first + slot * stride };
            (design.means[j], design.squares[j]) = moment;
        }
        for j in thin {
            design.push_sparse(j, &table.columns[j], rows);
        }
        if !(design.squares.iter().sum::<f64>() + dot(&design.y, &design.y)).is_finite() {
            return Err(Error::Data("the squares of X or y overflow; rescale the data".into()));
        }
        design.norms = design.squares.iter().map(|square| square.sqrt()).collect();
        Ok(design)
    }

    fn push_sparse(&mut self, j: usize, raw: &Raw, rows: &Rows) {
        let start = self.sparse_rows.len();
        let (mut mean, mut square) = (0.0, 0.0);
        rows.for_each_entry(raw, |row, value| {
            let scaled = value * self.root[row];
            self.sparse_rows.push(row as u32);
            self.sparse_values.push(scaled);
            mean += scaled * self.root[row];
            square += scaled * scaled;
        });
        let end = self.sparse_rows.len();
        self.places[j] = Place::Sparse { start, end };
        self.means[j] = if rows.centred { mean } else { 0.0 };
        // Zeros hold most of the weight, or the column would be dense, so this does not cancel.
        self.squares[j] = square - self.means[j] * self.means[j];
        self.stored += end - start;
    }

    pub fn n_rows(&self) -> usize {
        self.y.len()
    }

    pub fn n_cols(&self) -> usize {
        self.places.len()
    }

    #[inline]
    pub fn column(&self, j: usize) -> Column<'_> {
        match self.places[j] {
            Place::Dense { start } => Column::Dense(&self.dense[start..][..self.y.len()]),
            Place::Sparse { start, end } => Column::Sparse {
                rows: &self.sparse_rows[start..end],
                values: &self.sparse_values[start..end],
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
        let sparse = self.sparse_values.len();
        ((self.stored - sparse) as f64 * dense_entry + sparse as f64) / self.n_cols() as f64
    }

    /// How many columns make one parallel task.
    pub fn columns_per_task(&self) -> usize {
        (TASK_NANOSECONDS / self.column_cost()).ceil() as usize
    }

    /// Folds the drift that sparse columns left behind back into `vector`.
    pub fn settle(&self, vector: &mut [f64], drift: f64) {
        if drift != 0.0 {
            axpy(-drift, &self.root, vector);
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
