//! The solver of the generalized lasso, `½‖y − Xb‖² + alpha ‖Db‖₁`, by ADMM on the split `z = Db`.
//!
//! Every step solves `Xᵀr = Dᵀu` for both `b` and `u`, so each iterate carries a dual point and the
//! null space of `D` needs no special care. Once the signs of `Db` settle, the problem with those
//! signs is solved exactly. Where they do not settle, an interior-point method takes over.

mod echelon;
mod interior;
mod system;

use echelon::Echelon;
use system::System;

use super::admm::{RELAXATION, balance, distance};
use super::blocks::norm;
use super::certificate::{Gap, NOISE, Outcome, Stopping};
use super::freedom;
use super::newton::usual_square;
use crate::sparse::prox::soft_threshold;
use crate::sparse::regression::SparseMatrix;
use crate::sparse::regression::problem::design::{Design, Direction, nonzero};
use crate::sparse::regression::problem::span::Span;
use crate::{Exec, Result};

/// ADMM is reviewed after this many iterations, and then whenever their number has doubled. Each
/// review may cost two factorisations.
const FIRST_REVIEW: usize = 15;
/// Its iterations, before it hands over.
const MOST_ADMM: usize = 480;
/// `ρ` is left alone unless it would change by this factor.
const WORTH_REFACTORING: f64 = 2.0;
/// The weight that holds a difference at zero in the exact finish, relative to an ordinary one.
const STIFFNESS: f64 = 1e9;
/// The most steps of the method of multipliers in that finish.
const FINISH_STEPS: usize = 12;

/// The largest entry of a null-space basis that is trusted.
const TAME: f64 = 1e3;

/// Coefficients, and a multiplier for each row of the penalty.
#[derive(Clone)]
struct Point {
    coef: Vec<f64>,
    multipliers: Vec<f64>,
}

impl Point {
    fn move_towards(&mut self, other: &Self, length: f64) {
        let own = self.coef.iter_mut().chain(&mut self.multipliers);
        own.zip(other.coef.iter().chain(&other.multipliers))
            .for_each(|(own, other)| *own += length * (other - *own));
    }
}

struct Problem<'a> {
    design: &'a Design,
    /// The rows of `D`, scaled to unit norm.
    penalty: &'a [Direction],
    /// The bound on each multiplier: `alpha` times the row's norm.
    limits: Vec<f64>,
    system: System<'a>,
    /// A weight that makes the penalty's rows count as much as the columns of `X`.
    ordinary: f64,
    target: f64,
    best: Point,
    gap: Gap,
    /// The signs of the best point's differences, and the last signs that were solved exactly.
    signs: Vec<i8>,
    finished: Vec<i8>,
}

impl Problem<'_> {
    fn differences(&self, coef: &[f64]) -> Vec<f64> {
        self.penalty.iter().map(|row| row.iter().map(|&(j, value)| value * coef[j]).sum()).collect()
    }

    /// The residual, and `Xᵀr − Dᵀu`.
    fn imbalance(
        &self,
        exec: &Exec,
        coef: &[f64],
        multipliers: &[f64],
    ) -> Result<(Vec<f64>, Vec<f64>)> {
        let residual = self.design.residual(exec, &nonzero(coef))?;
        let mut imbalance = self.design.correlations(exec, &residual)?;
        for (row, multiplier) in self.penalty.iter().zip(multipliers) {
            row.iter().for_each(|&(j, value)| imbalance[j] -= multiplier * value);
        }
        Ok((residual, imbalance))
    }

    /// Minimises the loss plus `uᵀDb + ½ Σ weight · (Db − goal)²`, with the system factored for
    /// those weights. Returns the new point and the rise of each multiplier.
    fn step(
        &self,
        exec: &Exec,
        from: &Point,
        weights: &[f64],
        goals: &[f64],
    ) -> Result<(Point, Vec<f64>)> {
        let mut rises = self.differences(&from.coef);
        rises
            .iter_mut()
            .zip(weights)
            .zip(goals)
            .for_each(|((rise, weight), goal)| *rise = weight * (*rise - goal));
        let add = |left: &[f64], right: &[f64]| -> Vec<f64> {
            left.iter().zip(right).map(|(a, b)| a + b).collect()
        };
        let (_, mut change) = self.imbalance(exec, &from.coef, &add(&from.multipliers, &rises))?;
        self.system.solve(&mut change);
        // Taken from the change alone, so that a stiff weight does not magnify the rounding of `Db`.
        rises
            .iter_mut()
            .zip(weights)
            .zip(self.differences(&change))
            .for_each(|((rise, weight), d)| *rise += weight * d);
        Ok((
            Point { coef: add(&from.coef, &change), multipliers: add(&from.multipliers, &rises) },
            rises,
        ))
    }

    /// The gap of `coef`, against the dual point that `point` carries.
    fn gap(&self, exec: &Exec, coef: &[f64], point: &Point) -> Result<Gap> {
        let design = self.design;
        let (dual, imbalance) = self.imbalance(exec, &point.coef, &point.multipliers)?;
        let terms = nonzero(coef);
        let magnitude = design.magnitude(&terms);
        let noise = NOISE * magnitude * self.ordinary.sqrt();
        let pressure = |(multiplier, limit): (&f64, &f64)| (multiplier.abs() - noise) / limit;
        let shrink =
            1.0 / point.multipliers.iter().zip(&self.limits).map(pressure).fold(1.0, f64::max);
        let (mut slack, mut size) = (0.0, 0.0);
        for ((row, limit), multiplier) in
            self.penalty.iter().zip(&self.limits).zip(&point.multipliers)
        {
            let difference: f64 = row.iter().map(|&(j, value)| value * coef[j]).sum();
            slack += limit * difference.abs() - shrink * multiplier * difference;
            if difference != 0.0 {
                size += limit * row.iter().map(|&(j, value)| (value * coef[j]).abs()).sum::<f64>();
            }
        }
        // What the linear solve left of the dual constraint counts against the whole solution.
        let unit = |j: usize| design.norms[j].max(self.ordinary.sqrt());
        let extent =
            terms.iter().map(|&(j, value)| value.abs() * unit(j)).sum::<f64>().max(magnitude);
        let worst = (0..coef.len()).map(|j| imbalance[j].abs() / unit(j)).fold(0.0, f64::max);
        let residual = design.residual(exec, &terms)?;
        Ok(Gap::new(
            &residual,
            &dual,
            shrink,
            slack + worst * extent,
            (magnitude * magnitude + size).sqrt(),
        ))
    }

    /// Keeps the result of a step if its gap is the least so far, and returns that gap.
    fn offer(&mut self, exec: &Exec, point: &Point, signs: &[i8]) -> Result<f64> {
        let gap = self.gap(exec, &point.coef, point)?;
        if gap.total < self.gap.total {
            (self.best, self.gap, self.signs) = (point.clone(), gap, signs.to_vec());
        }
        Ok(gap.total)
    }

    /// Solves the problem in which the differences have the given signs.
    fn finish(&mut self, exec: &Exec, from: &Point, signs: &[i8]) -> Result<()> {
        let mut point = from.clone();
        let weights: Vec<f64> = signs
            .iter()
            .map(|&sign| if sign == 0 { STIFFNESS * self.ordinary } else { 0.0 })
            .collect();
        for ((multiplier, &sign), limit) in
            point.multipliers.iter_mut().zip(signs).zip(&self.limits)
        {
            *multiplier = if sign == 0 { *multiplier } else { f64::from(sign) * limit };
        }
        self.system.factor(exec, &weights)?;
        let mut last = f64::INFINITY;
        for _ in 0..FINISH_STEPS {
            point = self.step(exec, &point, &weights, &vec![0.0; signs.len()])?.0;
            let gap = self.offer(exec, &point, signs)?;
            if gap > 0.9 * std::mem::replace(&mut last, gap) {
                break;
            }
        }
        self.finished = signs.to_vec();
        Ok(())
    }

    fn is_done(&self) -> bool {
        self.gap.meets(self.target)
    }

    /// Runs ADMM for at most `budget` iterations. Returns their number and the last coefficients.
    fn admm(&mut self, exec: &Exec, budget: usize) -> Result<(usize, Vec<f64>)> {
        let count = self.limits.len();
        let (mut point, mut split) = (self.best.clone(), vec![0.0; count]);
        let (mut rho, mut review, mut weights) = (self.ordinary, FIRST_REVIEW, Vec::new());
        let (mut signs, mut changed) = (vec![0_i8; count], 0);
        for iteration in 1..=budget {
            if weights.is_empty() {
                weights = vec![rho; count];
                self.system.factor(exec, &weights)?;
            }
            let (stationary, _) = self.step(exec, &point, &weights, &split)?;
            let (differences, before) = (self.differences(&stationary.coef), split.clone());
            point.coef.copy_from_slice(&stationary.coef);
            for at in 0..count {
                let pushed = split[at]
                    + RELAXATION * (differences[at] - split[at])
                    + point.multipliers[at] / rho;
                split[at] = soft_threshold(pushed, self.limits[at] / rho);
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
            self.offer(exec, &stationary, &signs)?;
            if self.is_done() || (4 * changed <= 3 * iteration && signs != self.finished) {
                self.finish(exec, &point, &signs)?;
                weights.clear();
            }
            if self.is_done() {
                return Ok((iteration, point.coef));
            }
            let primal = distance(&differences, &split) / norm(&differences).max(norm(&split));
            let factor =
                balance(primal, rho * distance(&split, &before) / norm(&point.multipliers));
            if factor.max(1.0 / factor) >= WORTH_REFACTORING {
                rho *= factor;
                weights.clear();
            }
        }
        Ok((budget, point.coef))
    }
}

/// The coefficients, how the solve ended, and the degrees of freedom.
pub fn solve(
    exec: &Exec,
    design: &Design,
    (matrix, alpha): (&SparseMatrix, f64),
    stopping: Stopping,
) -> Result<(Vec<f64>, Outcome, f64)> {
    let p = design.n_cols();
    let (penalty, limits) = unit_rows(matrix, alpha)?;
    if penalty.is_empty() {
        return least_squares(exec, design, stopping);
    }
    let ordinary = usual_square(design);
    let mut problem = Problem {
        design,
        penalty: &penalty,
        system: System::new(exec, design, &penalty, ordinary)?,
        ordinary,
        target: stopping.target(design),
        best: Point { coef: vec![0.0; p], multipliers: vec![0.0; limits.len()] },
        gap: Gap::UNKNOWN,
        signs: vec![0; limits.len()],
        finished: Vec::new(),
        limits,
    };
    let (mut iterations, coef) =
        problem.admm(exec, MOST_ADMM.min(stopping.max_iter.div_ceil(2)))?;
    if !problem.is_done() {
        iterations += interior::solve(exec, &mut problem, coef, stopping.max_iter - iterations)?;
    }
    let held =
        penalty.iter().zip(&problem.signs).filter(|pair| *pair.1 == 0).map(|pair| pair.0.clone());
    let echelon = Echelon::new(exec, held, p)?;
    let mut coef = problem.best.coef.clone();
    echelon.complete(&mut coef);
    let mut gap = problem.gap(exec, &coef, &problem.best)?;
    // Long runs of high differences magnify rounding as they are completed.
    if gap.total > 2.0 * problem.gap.total {
        (coef, gap) = (problem.best.coef.clone(), problem.gap);
    }
    let df = degrees_of_freedom(exec, &problem, &echelon)?;
    Ok((coef, Outcome::new(gap, iterations, stopping, design), df))
}

/// The dimension of the image of the null space of the rows that are held at zero.
fn degrees_of_freedom(exec: &Exec, problem: &Problem, echelon: &Echelon) -> Result<f64> {
    let (design, nullity) = (problem.design, echelon.nullity());
    if !freedom::is_affordable(design, nullity) {
        return Ok(nullity.min(design.n_rows()) as f64);
    }
    let basis = echelon.basis();
    if basis.iter().flatten().all(|term| term.1.abs() <= TAME) {
        return freedom::rank(exec, design, basis);
    }
    // That basis has lost its digits, so count the directions that neither X nor those rows see.
    let held: Vec<f64> =
        problem.signs.iter().map(|&sign| if sign == 0 { problem.ordinary } else { 0.0 }).collect();
    Ok(nullity.saturating_sub(problem.system.deficiency(&held).unwrap_or(0)).min(design.n_rows())
        as f64)
}

/// The rows that carry a penalty, at unit norm, and the bounds on their multipliers.
fn unit_rows(matrix: &SparseMatrix, alpha: f64) -> Result<(Vec<Direction>, Vec<f64>)> {
    let matrix = matrix.canonical(true)?;
    let unit = |row: usize| {
        let (columns, values) = matrix.line(row);
        let length = values.iter().fold(0.0, |length, &value| libm::hypot(length, value));
        let entries = columns.iter().zip(values).filter(|entry| *entry.1 != 0.0);
        (
            entries.map(|(&j, value)| (j as usize, value / length)).collect::<Direction>(),
            alpha * length,
        )
    };
    Ok((0..matrix.shape()[0]).map(unit).filter(|row| row.1 > 0.0).unzip())
}

fn least_squares(
    exec: &Exec,
    design: &Design,
    stopping: Stopping,
) -> Result<(Vec<f64>, Outcome, f64)> {
    let span = Span::new(exec, design, (0..design.n_cols()).map(|j| vec![(j, 1.0)]).collect())?;
    let (mut coef, mut dual) = (vec![0.0; design.n_cols()], design.y.clone());
    span.absorb(&mut coef, &mut dual);
    let terms = nonzero(&coef);
    let gap = Gap::new(&design.residual(exec, &terms)?, &dual, 1.0, 0.0, design.magnitude(&terms));
    Ok((coef, Outcome::new(gap, 1, stopping, design), span.rank() as f64))
}
