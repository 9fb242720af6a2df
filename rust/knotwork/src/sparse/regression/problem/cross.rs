//! Inner products between columns of a design, in tiles that stay in cache.

use super::design::{Column, Design};
use super::kernels::{TILE, add_products};
use crate::num::linalg::Matrix;
use crate::{Exec, Result};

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
        add_products(&dense_left, &dense_right, false, 1.0, &mut out);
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
