//! ADMM on the split `b = z`, with the loss on `b` and the penalty on `z` (Boyd et al., 2011).
//!
//! One eigendecomposition of the smaller Gram matrix serves every `ρ` and every penalty of a path,
//! so `ρ` can follow the residuals at no cost.

use super::fista::next_review;
use super::newton::{Composite, moved, smaller_gram};
use crate::num::linalg::Matrix;
use crate::num::memory;
use crate::sparse::regression::problem::design::{Design, Direction, nonzero};
use crate::{Exec, Result};

/// Over-relaxation, which saves about a third of the iterations.
pub const RELAXATION: f64 = 1.6;
/// `ρ` changes by at most this factor at a time.
const MOST_CHANGE: f64 = 10.0;

/// The factor for `ρ` that balances the relative primal and dual residuals.
pub fn balance(primal: f64, dual: f64) -> f64 {
    let factor = (primal / dual).sqrt();
    if factor.is_nan() { 1.0 } else { factor.clamp(1.0 / MOST_CHANGE, MOST_CHANGE) }
}

/// The Euclidean distance.
pub fn distance(left: &[f64], right: &[f64]) -> f64 {
    left.iter().zip(right).map(|(a, b)| (a - b).powi(2)).sum::<f64>().sqrt()
}

pub struct Admm {
    /// The inverse root of the problem's curvature. The split is in columns scaled by this.
    scales: Vec<f64>,
    values: Vec<f64>,
    vectors: Matrix,
    rho: f64,
}

impl Admm {
    pub fn new(exec: &Exec, design: &Design, curvature: &[f64]) -> Result<Self> {
        let (p, size) = (design.n_cols(), design.n_rows().min(design.n_cols()) as f64);
        memory::check(40.0 * size * size, "the factorisation of solver=\"admm\"")?;
        let scales: Vec<f64> = curvature.iter().map(|curvature| curvature.sqrt().recip()).collect();
        let gram = if p <= design.n_rows() {
            let columns: Vec<usize> = (0..p).collect();
            let mut gram = design.cross(exec, &columns, &columns)?;
            (0..p).for_each(|j| (j..p).for_each(|i| gram[(i, j)] *= scales[i] * scales[j]));
            gram
        } else {
            let units: Vec<Direction> = (0..p).map(|j| vec![(j, scales[j])]).collect();
            smaller_gram(exec, &design.images(exec, &units)?)?
        };
        let (values, vectors) = gram.eigen(exec)?;
        Ok(Self { scales, values, vectors, rho: 1.0 })
    }

    fn scaled(&self, mut vector: Vec<f64>) -> Vec<f64> {
        vector.iter_mut().zip(&self.scales).for_each(|(value, scale)| *value *= scale);
        vector
    }

    /// `(XᵀX + ρ · curvature)⁻¹ Xᵀ residual`.
    fn ridge(&self, exec: &Exec, design: &Design, residual: &[f64]) -> Result<Vec<f64>> {
        let invert = |vector: &[f64]| {
            let mut shares = self.vectors.transposed_times(vector);
            shares
                .iter_mut()
                .zip(&self.values)
                .for_each(|(share, value)| *share /= value.max(0.0) + self.rho);
            self.vectors.times(&shares)
        };
        Ok(self.scaled(match design.n_cols() <= design.n_rows() {
            true => invert(&self.scaled(design.correlations(exec, residual)?)),
            false => self.scaled(design.correlations(exec, &invert(residual))?),
        }))
    }

    /// Runs from `start` for at most `budget` iterations and returns their number.
    pub fn solve(
        &mut self,
        exec: &Exec,
        design: &Design,
        problem: &mut dyn Composite,
        start: &[f64],
        budget: usize,
    ) -> Result<usize> {
        let residual = |coef: &[f64]| design.residual(exec, &nonzero(coef));
        let (mut split, mut before, zero) =
            (start.to_vec(), start.to_vec(), vec![0.0; start.len()]);
        // The scaled multiplier. At a solution it follows from the correlations of the residual.
        let mut multiplier =
            self.scaled(self.scaled(design.correlations(exec, &residual(start)?)?));
        multiplier.iter_mut().for_each(|value| *value /= self.rho);
        let mut review = next_review(0);
        for iteration in 1..=budget {
            let mut coef: Vec<f64> = split.iter().zip(&multiplier).map(|(z, u)| z - u).collect();
            let change = self.ridge(exec, design, &residual(&coef)?)?;
            for (((coef, change), point), z) in
                coef.iter_mut().zip(change).zip(&mut multiplier).zip(&split)
            {
                *coef += change;
                *point += z + RELAXATION * (*coef - z);
            }
            std::mem::swap(&mut split, &mut before);
            problem.prox(&multiplier, 1.0 / self.rho, &mut split);
            multiplier.iter_mut().zip(&split).for_each(|(point, z)| *point -= z);
            if iteration == review.min(budget) {
                if problem.review(exec, &split, &residual(&coef)?)? {
                    return Ok(iteration);
                }
                let apart =
                    |left: &[f64], right: &[f64]| moved(left, right, problem.curvature()).sqrt();
                let primal = apart(&coef, &split) / apart(&coef, &zero).max(apart(&split, &zero));
                let factor = balance(primal, apart(&split, &before) / apart(&multiplier, &zero));
                let rho = (self.rho * factor).clamp(f64::EPSILON, 1.0 / f64::EPSILON);
                multiplier.iter_mut().for_each(|value| *value *= self.rho / rho);
                (self.rho, review) = (rho, next_review(iteration));
            }
        }
        Ok(budget)
    }
}
