//! Solves `(M + XᵀX) x = side` for a sparse `M` and few rows of `X`, by Woodbury's identity.

use crate::num::linalg::{Llt, Matrix, SparseLlt};
use crate::num::memory;
use crate::num::simd::axpy;
use crate::sparse::regression::problem::design::Design;
use crate::sparse::regression::problem::kernels::{Placed, add_products};
use crate::{Exec, Result};

/// Rows of `X` in one task.
const TASK_ROWS: usize = 24;

pub(super) struct Wide {
    /// `Xᵀ` and `M⁻¹Xᵀ`.
    transposed: Matrix,
    solved: Matrix,
    /// Of `I + X M⁻¹ Xᵀ`.
    factor: Option<Llt>,
}

impl Wide {
    pub fn new(design: &Design) -> Result<Self> {
        let (n, p) = (design.n_rows(), design.n_cols());
        memory::check(16.0 * n as f64 * p as f64, "the linear system of the generalized lasso")?;
        let mut transposed = Matrix::zeros(p, n);
        for j in 0..p {
            let mut column = vec![0.0; n];
            design.add_columns(&[(j, 1.0)], &mut column);
            column.iter().enumerate().for_each(|(i, &value)| transposed[(j, i)] = value);
        }
        Ok(Self { transposed, solved: Matrix::zeros(p, n), factor: None })
    }

    /// Follows a new factor of `M`. False if rounding has left the sum indefinite.
    pub fn factor(&mut self, exec: &Exec, sparse: &SparseLlt) -> Result<bool> {
        let Matrix { rows: p, cols: n, data } = &self.transposed;
        let rows: Vec<Placed> = data.chunks(*p).enumerate().collect();
        let parts = exec.chunks(&mut self.solved.data, TASK_ROWS * p, |start, part| {
            part.copy_from_slice(&data[start..][..part.len()]);
            part.chunks_mut(*p).for_each(|column| sparse.solve(column));
            let solved: Vec<Placed> = part.chunks(*p).enumerate().collect();
            let mut products = Matrix::zeros(*n, solved.len());
            add_products(&rows[start / p..], &solved, false, 1.0, &mut products);
            products.data
        })?;
        let mut inner = Matrix { rows: *n, cols: *n, data: parts.concat() };
        (0..*n).for_each(|i| inner[(i, i)] += 1.0);
        self.factor = Llt::new(exec, inner)?;
        Ok(self.factor.is_some())
    }

    /// Turns `M⁻¹ side` into the solution.
    pub fn correct(&self, solution: &mut [f64]) {
        let mut shares = self.transposed.transposed_times(solution);
        self.factor.iter().for_each(|factor| factor.solve(&mut shares));
        axpy(-1.0, &self.solved.times(&shares), solution);
    }
}
