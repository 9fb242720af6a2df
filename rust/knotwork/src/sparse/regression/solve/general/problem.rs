//! The step, the certificate and the exact finish that both methods for the generalized lasso use.

use super::echelon::Echelon;
use super::interior::EXHAUSTED;
use super::penalty::{Penalty, resolved};
use super::system::System;
use crate::num::simd::{self, axpy, dot};
use crate::sparse::regression::problem::design::{Design, nonzero};
use crate::sparse::regression::solve::certificate::{Gap, NOISE};
use crate::sparse::regression::solve::newton::{curvature, usual_square};
use crate::{Exec, Result};

/// The weight that holds a difference at zero in the exact finish, relative to an ordinary one.
const STIFFNESS: f64 = 1e9;
/// The most steps of the method of multipliers in that finish.
const FINISH_STEPS: usize = 12;
/// The largest weight, relative to the largest column's square. It holds rows whose condition number
/// is up to its root, and the rounding of `b` still moves their multipliers little.
const HEAVIEST: f64 = 1e24;
/// The largest load that is allowed for in advance, relative to the largest possible correlation.
const FORESEEN: f64 = 1e6;
/// The solves of one step on a precise system.
const REFINED: usize = 3;

/// Coefficients, and a multiplier for each row of the penalty.
#[derive(Clone)]
pub(super) struct Point {
    pub coef: Vec<f64>,
    pub multipliers: Vec<f64>,
}

impl Point {
    pub fn move_towards(&mut self, other: &Self, length: f64) {
        let own = self.coef.iter_mut().chain(&mut self.multipliers);
        own.zip(other.coef.iter().chain(&other.multipliers))
            .for_each(|(own, other)| *own += length * (other - *own));
    }
}

pub(super) struct Problem<'a> {
    pub design: &'a Design,
    pub penalty: &'a Penalty,
    pub system: System<'a>,
    /// A weight that makes the penalty's rows count as much as the columns of `X`.
    pub ordinary: f64,
    pub heaviest: f64,
    /// For each row, the least and the largest square of its columns.
    pub squares: Vec<[f64; 2]>,
    /// The norm of each column, where an empty one counts as the least of the others.
    units: Vec<f64>,
    pub target: f64,
    pub best: Point,
    gap: Gap,
    /// The signs of the best point's differences, and the last signs that were solved exactly.
    pub signs: Vec<i8>,
    pub finished: Vec<i8>,
}

impl<'a> Problem<'a> {
    pub fn new(design: &'a Design, penalty: &'a Penalty, system: System<'a>, target: f64) -> Self {
        let (squares, count) = (curvature(design), penalty.rows.len());
        let range = |row: &Vec<(usize, f64)>| {
            simd::range(&row.iter().map(|term| squares[term.0]).collect::<Vec<_>>())
        };
        Self {
            design,
            penalty,
            system,
            ordinary: usual_square(design),
            heaviest: HEAVIEST * simd::range(&squares)[1],
            squares: penalty.rows.iter().map(range).collect(),
            units: squares.iter().map(|square| square.sqrt()).collect(),
            target,
            best: Point { coef: vec![0.0; design.n_cols()], multipliers: vec![0.0; count] },
            gap: Gap::UNKNOWN,
            signs: vec![0; count],
            finished: Vec::new(),
        }
    }

    /// Factors the system for steps from near `point`.
    pub fn factor(&mut self, exec: &Exec, weights: &[f64], point: &Point) -> Result<()> {
        let (width, length) = (point.coef.len(), dot(&self.design.y, &self.design.y).sqrt());
        let mut loads = self.penalty.loads(&point.multipliers, width);
        // A step can take the multipliers far beyond those of the point.
        let limits = self.penalty.loads(&self.penalty.limits, width);
        for ((load, limit), unit) in loads.iter_mut().zip(limits).zip(&self.units) {
            *load = load.max(limit.min(FORESEEN * unit * length));
        }
        self.system.factor(exec, weights, &loads)
    }

    /// The residual, and `Xᵀr − Dᵀu`.
    fn imbalance(&self, exec: &Exec, point: &Point) -> Result<(Vec<f64>, Vec<f64>)> {
        let residual = self.design.residual(exec, &nonzero(&point.coef))?;
        let mut imbalance = self.design.correlations(exec, &residual)?;
        for (row, multiplier) in self.penalty.rows.iter().zip(&point.multipliers) {
            row.iter().for_each(|&(j, value)| imbalance[j] -= multiplier * value);
        }
        Ok((residual, imbalance))
    }

    /// Minimises the loss plus `uᵀDb + ½ Σ weight · (Db − goal)²`, with the system factored for
    /// those weights. Returns the new point and the rise of each multiplier.
    pub fn step(
        &self,
        exec: &Exec,
        from: &Point,
        weights: &[f64],
        goals: &[f64],
    ) -> Result<(Point, Vec<f64>)> {
        let (mut point, mut rises) = (from.clone(), vec![0.0; goals.len()]);
        let mut offsets = self.penalty.differences(&from.coef);
        axpy(-1.0, goals, &mut offsets);
        for _ in 0..if self.system.is_precise() { REFINED } else { 1 } {
            let (_, mut change) = self.imbalance(exec, &point)?;
            let rise = self.system.solve(&mut change, weights, &offsets);
            offsets.fill(0.0);
            axpy(1.0, &change, &mut point.coef);
            axpy(1.0, &rise, &mut point.multipliers);
            axpy(1.0, &rise, &mut rises);
        }
        Ok((point, rises))
    }

    /// The gap of `coef`, against the dual point that `point` carries.
    fn gap(&self, exec: &Exec, coef: &[f64], point: &Point) -> Result<Gap> {
        let (design, limits) = (self.design, &self.penalty.limits);
        let (dual, imbalance) = self.imbalance(exec, point)?;
        let terms = nonzero(coef);
        let magnitude = design.magnitude(&terms);
        let pressure = |at: usize| {
            let noise = NOISE * magnitude * self.squares[at][0].sqrt();
            (point.multipliers[at].abs() - noise) / limits[at]
        };
        let shrink = 1.0 / (0..limits.len()).map(pressure).fold(1.0, f64::max);
        let (mut slack, mut size) = (0.0, 0.0);
        for ((product, &limit), multiplier) in
            self.penalty.products(coef).zip(limits).zip(&point.multipliers)
        {
            let difference = resolved(product);
            slack += limit * difference.abs() - shrink * multiplier * difference;
            size += product.1 * if difference == 0.0 { limit.min(multiplier.abs()) } else { limit };
        }
        // What the linear solve left of the dual constraint counts against the whole solution.
        let loads = self.penalty.loads(&point.multipliers, coef.len());
        let left = |j: usize| (imbalance[j].abs() - NOISE * loads[j]) / self.units[j];
        slack += magnitude * (0..coef.len()).map(left).fold(0.0, f64::max);
        let residual = design.residual(exec, &terms)?;
        Ok(Gap::new(&residual, &dual, shrink, slack, (magnitude * magnitude + size).sqrt()))
    }

    /// Keeps the result of a step if its gap is the least so far, and returns that gap.
    pub fn offer(&mut self, exec: &Exec, point: &Point, signs: &[i8]) -> Result<f64> {
        let gap = self.gap(exec, &point.coef, point)?;
        if gap.total < self.gap.total {
            (self.best, self.gap, self.signs) = (point.clone(), gap, signs.to_vec());
        }
        Ok(gap.total)
    }

    /// Solves the problem in which the differences have the given signs.
    pub fn finish(&mut self, exec: &Exec, from: &Point, signs: &[i8]) -> Result<()> {
        let (mut point, mut weights) = (from.clone(), vec![0.0; signs.len()]);
        let exhausted = EXHAUSTED * dot(&self.design.y, &self.design.y);
        for (at, (&sign, limit)) in signs.iter().zip(&self.penalty.limits).enumerate() {
            if sign != 0 {
                point.multipliers[at] = f64::from(sign) * limit;
            } else if self.system.is_precise() {
                let stiff = f64::max(STIFFNESS * self.squares[at][1], limit * limit / exhausted);
                weights[at] = stiff.min(self.heaviest);
            } else {
                weights[at] = STIFFNESS * self.ordinary;
            }
        }
        self.factor(exec, &weights, &point)?;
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

    pub fn is_done(&self) -> bool {
        self.gap.meets(self.target)
    }

    /// The best coefficients with their zeros and ties made exact, their gap, and the rows held.
    pub fn conclude(&self, exec: &Exec) -> Result<(Vec<f64>, Gap, Echelon)> {
        let held = self.penalty.rows.iter().zip(&self.signs).filter(|pair| *pair.1 == 0);
        let echelon = Echelon::new(exec, held.map(|pair| pair.0.clone()), self.design.n_cols())?;
        let mut coef = self.best.coef.clone();
        echelon.complete(&mut coef);
        let gap = self.gap(exec, &coef, &self.best)?;
        // Long runs of high differences magnify rounding as they are completed.
        Ok(match gap.total > 2.0 * self.gap.total {
            true => (self.best.coef.clone(), self.gap, echelon),
            false => (coef, gap, echelon),
        })
    }
}
