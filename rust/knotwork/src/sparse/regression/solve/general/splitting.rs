//! ADMM on the split `z = Db`, which finds the signs of most problems from one or two factors.

use super::problem::Problem;
use crate::sparse::prox::soft_threshold;
use crate::sparse::regression::solve::admm::{RELAXATION, balance, distance};
use crate::sparse::regression::solve::blocks::norm;
use crate::{Exec, Result};

/// ADMM is reviewed after this many iterations, and then whenever their number has doubled. Each
/// review may cost two factorisations.
const FIRST_REVIEW: usize = 15;
/// `ρ` is left alone unless it would change by this factor.
const WORTH_REFACTORING: f64 = 2.0;

/// Runs ADMM for at most `budget` iterations. Returns their number and the last coefficients.
pub(super) fn solve(
    exec: &Exec,
    problem: &mut Problem,
    budget: usize,
) -> Result<(usize, Vec<f64>)> {
    let count = problem.penalty.limits.len();
    let (mut point, mut split) = (problem.best.clone(), vec![0.0; count]);
    let (mut rho, mut review, mut weights) = (problem.ordinary, FIRST_REVIEW, Vec::new());
    let (mut signs, mut changed) = (vec![0_i8; count], 0);
    for iteration in 1..=budget {
        if weights.is_empty() {
            weights = vec![rho; count];
            problem.factor(exec, &weights, &point)?;
        }
        let (stationary, _) = problem.step(exec, &point, &weights, &split)?;
        let (differences, before) = (problem.penalty.differences(&stationary.coef), split.clone());
        point.coef.copy_from_slice(&stationary.coef);
        for at in 0..count {
            let pushed = split[at]
                + RELAXATION * (differences[at] - split[at])
                + point.multipliers[at] / rho;
            split[at] = soft_threshold(pushed, problem.penalty.limits[at] / rho);
            point.multipliers[at] = rho * (pushed - split[at]);
            let sign = i8::from(split[at] > 0.0) - i8::from(split[at] < 0.0);
            if std::mem::replace(&mut signs[at], sign) != sign {
                changed = iteration;
            }
        }
        if iteration < review.min(budget) {
            continue;
        }
        review *= 2;
        problem.offer(exec, &stationary, &signs)?;
        if problem.is_done() || (4 * changed <= 3 * iteration && signs != problem.finished) {
            problem.finish(exec, &point, &signs)?;
            weights.clear();
        }
        if problem.is_done() {
            return Ok((iteration, point.coef));
        }
        let primal = distance(&differences, &split) / norm(&differences).max(norm(&split));
        let factor = balance(primal, rho * distance(&split, &before) / norm(&point.multipliers));
        if factor.max(1.0 / factor) >= WORTH_REFACTORING {
            rho *= factor;
            weights.clear();
        }
    }
    Ok((budget, point.coef))
}
