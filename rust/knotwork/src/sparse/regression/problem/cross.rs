//! Inner products between columns of a design, in tiles that stay in cache.

use super::design::{Column, Design};
use super::kernels::{self, TILE};
use crate::num::linalg::Matrix;
use crate::{Exec, Result};

/// Rows of a tile that stay in the first-level cache.
const TILE_ROWS: usize = 1024;

impl Design {
    /// The inner products of the columns `left` with the columns `right`.
    pub fn cross(&self, exec: &Exec, left: &[usize], right: &[usize]) -> Result<Matrix> {
        let size = (4 * self.columns_per_task()).div_ceil(right.len().max(1));
        let size = size.max(32).next_multiple_of(TILE.0);
        let blocks = exec.ranges(left.len(), size, |part| self.cross_block(&left[part], right))?;
        let mut data = Vec::with_capacity(left.len() * right.len());
        for col in 0..right.len() {
            blocks.iter().for_each(|block| data.extend_from_slice(block.col(col)));
        }
        Ok(Matrix { rows: left.len(), cols: right.len(), data })
    }

    /// [`Self::cross`] on one thread.
    pub fn cross_block(&self, left: &[usize], right: &[usize]) -> Matrix {
        let mut out = Matrix::zeros(left.len(), right.len());
        let dense_of = |columns: &[usize]| -> Vec<(usize, &[f64])> {
            let dense = |(at, &j): (usize, &usize)| match self.column(j) {
                Column::Dense(values) => Some((at, values)),
                Column::Sparse { .. } => None,
            };
            columns.iter().enumerate().filter_map(dense).collect()
        };
        let (dense_left, dense_right) = (dense_of(left), dense_of(right));
        add_tiles(&dense_left, &dense_right, self.n_rows(), &mut out);
        if dense_left.len() == left.len() && dense_right.len() == right.len() {
            return out;
        }
        let mut spread = vec![0.0; self.n_rows()];
        for (col, &j) in right.iter().enumerate() {
            let (column, mut drift) = (self.column(j), 0.0);
            if let Column::Sparse { .. } = column {
                column.add_to(1.0, &mut spread, &mut drift);
            }
            for (row, &i) in left.iter().enumerate() {
                match (self.column(i), column) {
                    (Column::Dense(_), Column::Dense(_)) => {}
                    (sparse, Column::Dense(values)) | (Column::Dense(values), sparse) => {
                        out[(row, col)] = sparse.dot(values, 0.0);
                    }
                    (sparse, _) => out[(row, col)] = sparse.dot(&spread, drift),
                }
            }
            if let Column::Sparse { rows, .. } = column {
                rows.iter().for_each(|&row| spread[row as usize] = 0.0);
            }
        }
        out
    }
}

fn add_tiles(left: &[(usize, &[f64])], right: &[(usize, &[f64])], n: usize, out: &mut Matrix) {
    // A short tile repeats its last column.
    fn pad<'a, const N: usize>(
        columns: &[(usize, &'a [f64])],
        rows: &std::ops::Range<usize>,
    ) -> [&'a [f64]; N] {
        std::array::from_fn(|at| &columns[at.min(columns.len() - 1)].1[rows.clone()])
    }
    for start in (0..n).step_by(TILE_ROWS) {
        let rows = start..n.min(start + TILE_ROWS);
        for tall in left.chunks(TILE.0) {
            for wide in right.chunks(TILE.1) {
                let sums =
                    kernels::tile::<{ TILE.0 }, { TILE.1 }>(pad(tall, &rows), pad(wide, &rows));
                for (&(col, _), sums) in wide.iter().zip(sums) {
                    for (&(row, _), sum) in tall.iter().zip(sums) {
                        out[(row, col)] += sum;
                    }
                }
            }
        }
    }
}
