//! FISTA (Beck and Teboulle, 2009) with the gradient restart of O'Donoghue and Candès (2015).
//!
//! An iteration is two passes over the design and one proximal step. It needs no factorisation, but
//! the number of iterations grows with the root of the condition number.

use super::admm::distance;
use super::newton::{self, Composite};
use crate::sparse::regression::problem::design::{Design, nonzero};
use crate::{Exec, Result};

/// The estimate of the Lipschitz constant shrinks by this each iteration, so that it follows the active blocks.
const RELAXATION: f64 = 0.97;
/// When a step shows more curvature, the estimate becomes this multiple of it.
const MARGIN: f64 = 1.3;
/// The least number of iterations between two reviews.
const REVIEW_EVERY: usize = 10;

/// The iteration of the next review. The spacing grows, which bounds both their cost and the
/// iterations wasted after convergence.
pub fn next_review(iteration: usize) -> usize {
    iteration + REVIEW_EVERY.max(iteration / 8)
}

/// Runs from `start` for at most `budget` iterations and returns their number.
pub fn solve(
    exec: &Exec,
    design: &Design,
    problem: &mut dyn Composite,
    start: &[f64],
    budget: usize,
) -> Result<usize> {
    let (mut coef, mut residual) = (start.to_vec(), design.residual(exec, &nonzero(start))?);
    let (mut ahead, mut ahead_residual) = (coef.clone(), residual.clone());
    let (mut lipschitz, mut momentum, mut review) = (1.0, 1.0_f64, next_review(0));
    let (mut next, curvature) = (coef.clone(), problem.curvature().to_vec());
    // The trace bounds the constant, where rounding spoils its estimate.
    let trace = design.n_cols() as f64;
    for iteration in 1..=budget {
        let correlations = design.correlations(exec, &ahead_residual)?;
        lipschitz = f64::max(lipschitz * RELAXATION, f64::EPSILON);
        let next_residual = loop {
            let steps = correlations
                .iter()
                .zip(&curvature)
                .map(|(correlation, curvature)| correlation / (lipschitz * curvature));
            let point: Vec<f64> = steps.zip(&ahead).map(|(step, coef)| coef + step).collect();
            problem.prox(&point, 1.0 / lipschitz, &mut next);
            let next_residual = design.residual(exec, &nonzero(&next))?;
            let found = distance(&next_residual, &ahead_residual).powi(2)
                / newton::moved(&next, &ahead, &curvature);
            if found > lipschitz && lipschitz < trace {
                lipschitz = MARGIN * found.min(trace);
            } else {
                break next_residual;
            }
        };
        let turn: f64 = (0..coef.len())
            .map(|j| curvature[j] * (ahead[j] - next[j]) * (next[j] - coef[j]))
            .sum();
        let before = if turn > 0.0 { 1.0 } else { momentum };
        momentum = 0.5 + (0.25 + before * before).sqrt();
        let overshoot = |new: &[f64], old: &[f64]| -> Vec<f64> {
            new.iter()
                .zip(old)
                .map(|(new, old)| new + (before - 1.0) / momentum * (new - old))
                .collect()
        };
        (ahead, ahead_residual) = (overshoot(&next, &coef), overshoot(&next_residual, &residual));
        std::mem::swap(&mut coef, &mut next);
        residual = next_residual;
        if iteration == review.min(budget) {
            if problem.review(exec, &coef, &residual)? {
                return Ok(iteration);
            }
            review = next_review(iteration);
        }
    }
    Ok(budget)
}
