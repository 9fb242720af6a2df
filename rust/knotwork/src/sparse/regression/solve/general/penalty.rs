//! The rows of `D` that carry a penalty.

use crate::Result;
use crate::sparse::regression::SparseMatrix;
use crate::sparse::regression::problem::design::Direction;
use crate::sparse::regression::solve::blocks::norm;
use crate::sparse::regression::solve::certificate::NOISE;

#[derive(Default)]
pub struct Penalty {
    /// Scaled to unit norm.
    pub(super) rows: Vec<Direction>,
    /// The bound on each multiplier: the row's strength times its norm.
    pub(super) limits: Vec<f64>,
}

impl Penalty {
    pub fn new(matrix: &SparseMatrix, alpha: f64) -> Result<Self> {
        let (matrix, mut penalty) = (matrix.canonical(true)?, Self::default());
        for (columns, values) in (0..matrix.shape()[0]).map(|row| matrix.line(row)) {
            let entries = columns.iter().zip(values).filter(|entry| *entry.1 != 0.0);
            penalty.push(entries.map(|(&j, &value)| (j as usize, value)).collect(), alpha);
        }
        Ok(penalty)
    }

    /// Adds `strength · |row · b|`. The columns must rise.
    pub fn push(&mut self, mut row: Direction, strength: f64) {
        let length = norm(&row.iter().map(|term| term.1).collect::<Vec<_>>());
        if strength * length > 0.0 {
            row.iter_mut().for_each(|term| term.1 /= length);
            self.rows.push(row);
            self.limits.push(strength * length);
        }
    }

    /// For each row, its product with `coef` and the sum of the sizes of its terms.
    pub(super) fn products(&self, coef: &[f64]) -> impl Iterator<Item = (f64, f64)> {
        self.rows.iter().map(|row| {
            let terms = row.iter().map(|&(j, value)| value * coef[j]);
            terms.fold((0.0, 0.0), |(sum, size), term| (sum + term, size + term.abs()))
        })
    }

    /// `Db`, with zeros where only the rounding of `b` is left.
    pub(super) fn differences(&self, coef: &[f64]) -> Vec<f64> {
        self.products(coef).map(resolved).collect()
    }

    /// What that rounding adds to the penalty.
    pub(super) fn blur(&self, coef: &[f64]) -> f64 {
        let lost =
            |(product, limit): ((f64, f64), &f64)| limit * (product.0 - resolved(product)).abs();
        self.products(coef).zip(&self.limits).map(lost).sum()
    }

    /// `|D|ᵀ|u|`, the unit of the rounding of `Dᵀu`.
    pub(super) fn loads(&self, multipliers: &[f64], width: usize) -> Vec<f64> {
        let mut loads = vec![0.0; width];
        for (row, multiplier) in self.rows.iter().zip(multipliers) {
            row.iter().for_each(|&(j, value)| loads[j] += (multiplier * value).abs());
        }
        loads
    }
}

/// A product, or zero if it is within the rounding of its terms.
pub(super) fn resolved((sum, size): (f64, f64)) -> f64 {
    if sum.abs() <= NOISE * size { 0.0 } else { sum }
}
