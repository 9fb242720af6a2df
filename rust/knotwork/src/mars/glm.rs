//! Fits the coefficients of chosen terms by penalised likelihood.
//!
//! It minimises half the weighted deviance plus `ridge / 2` times the squared coefficients of the
//! standardised terms, by Newton's method. Each step is solved by conjugate gradients with one
//! Cholesky factor for each class as the preconditioner, so the cost is linear in the classes; with a
//! single sum that factor is the whole Hessian, and one iteration is exact.

use super::classes::shares;
use super::link::{Link, complement};
use super::term::Term;
use crate::num::{cholesky, memory, simd, stats};
use crate::{Block, Exec, Result, Training};

const MAX_STEPS: usize = 200;
const MAX_HALVINGS: usize = 50;
const MAX_CONJUGATE_STEPS: usize = 200;
/// Newton's method has converged when a step promises less than this share of the objective.
const CONVERGED: f64 = 1e-13;
/// Conjugate gradients stop when the squared residual has fallen by this much.
const SOLVED: f64 = 1e-4;
const DEPENDENT: f64 = 1e-13;
const TILE: usize = Block::MAX_ROWS;
const TASK_TILES: usize = 8;

pub(super) struct Problem<'a> {
    pub training: &'a Training,
    pub link: Link,
    pub offset: Option<&'a [f64]>,
    pub ridge: f64,
}

pub(super) struct Solution {
    /// Term by term, one for each sum.
    pub coefficients: Vec<f64>,
    /// The weighted mean deviance.
    pub deviance: f64,
    /// For a log link, the fitted mean of each row.
    pub means: Vec<f64>,
    pub converged: bool,
}

/// The standardised terms in some rows, and what the current coefficients give there.
struct Tile {
    start: usize,
    rows: usize,
    /// By term.
    values: Vec<[f64; TILE]>,
    /// By sum: the mean, or the class's probability.
    means: Vec<[f64; TILE]>,
}

struct Solver<'a> {
    problem: &'a Problem<'a>,
    tiles: Vec<Tile>,
    terms: usize,
    sums: usize,
    /// The response is divided by this, so that the ridge does not depend on its unit.
    unit: f64,
    exec: Exec,
}

impl Problem<'_> {
    /// Fits `terms`, which start with the intercept.
    pub fn solve(&self, terms: &[Term], exec: &Exec) -> Result<Solution> {
        let training = self.training;
        let sums = self.link.sums(training.classes.len().max(1));
        let values =
            training.rows as f64 * (terms.len() + sums) as f64 + (sums * terms.len().pow(2)) as f64;
        memory::check(16.0 * values, "the likelihood fit")?;
        let exec = exec.sized(10.0 * values);
        let tiles = exec.map(training.rows.div_ceil(TILE), |at| {
            let block = training.block(at * TILE);
            let mut values = vec![[0.0; TILE]; terms.len()];
            terms
                .iter()
                .zip(&mut values)
                .for_each(|(term, out)| term.evaluate(block, &mut out[..block.rows()]));
            Tile { start: at * TILE, rows: block.rows(), values, means: vec![[0.0; TILE]; sums] }
        })?;
        let logged = matches!(self.link, Link::Poisson | Link::Gamma);
        let unit = if logged { stats::mean(&training.y, training.weights.as_deref()) } else { 1.0 };
        let mut solver = Solver { problem: self, tiles, terms: terms.len(), sums, unit, exec };
        let scales = solver.standardise()?;
        let (standard, deviance, converged) = solver.minimise()?;

        let mut coefficients = vec![0.0; terms.len() * sums];
        for (sum, standard) in standard.chunks(terms.len()).enumerate() {
            for (term, (coefficient, (mean, sd))) in standard.iter().zip(&scales).enumerate() {
                coefficients[term * sums + sum] += coefficient / sd;
                coefficients[sum] -= coefficient / sd * mean;
            }
            coefficients[sum] += unit.ln();
        }
        let means =
            solver.tiles.iter().filter(|_| logged).flat_map(|tile| &tile.means[0][..tile.rows]);
        let deviance =
            deviance / training.rows as f64 * if self.link == Link::Poisson { unit } else { 1.0 };
        Ok(Solution {
            coefficients,
            deviance,
            means: means.map(|mean| mean * unit).collect(),
            converged,
        })
    }
}

impl Tile {
    /// For each sum, the terms times `coefficients`.
    fn combine(&self, coefficients: &[f64]) -> Vec<[f64; TILE]> {
        let combine = |coefficients: &[f64]| {
            let mut sum = [0.0; TILE];
            coefficients
                .iter()
                .zip(&self.values)
                .for_each(|(&factor, values)| simd::axpy(factor, values, &mut sum));
            sum
        };
        coefficients.chunks(self.values.len()).map(combine).collect()
    }

    /// Adds each column's products with the terms to `out`. Columns are 0 beyond the tile's rows.
    fn correlate(&self, columns: &[[f64; TILE]], out: &mut [f64]) {
        for (column, out) in columns.iter().zip(out.chunks_mut(self.values.len())) {
            out.iter_mut()
                .zip(&self.values)
                .for_each(|(out, values)| *out += simd::dot(column, values));
        }
    }
}

impl Solver<'_> {
    /// The sum over all tiles of `len` numbers that `add` accumulates.
    fn total(
        &mut self,
        len: usize,
        add: &(dyn Fn(&mut Tile, &mut [f64]) + Sync),
    ) -> Result<Vec<f64>> {
        // Few enough parts that their sums take little memory, however large `len` is.
        let size = TASK_TILES.max(self.tiles.len().div_ceil(64));
        let parts = self.exec.each(self.tiles.chunks_mut(size), |tiles| {
            let mut part = vec![0.0; len];
            tiles
                .iter_mut()
                .try_for_each(|tile| self.exec.check().map(|()| add(tile, &mut part)))?;
            Ok(part)
        })?;
        let mut total = vec![0.0; len];
        parts.iter().for_each(|part| simd::axpy(1.0, part, &mut total));
        Ok(total)
    }

    /// Gives each term but the intercept mean 0 and variance 1, and returns what they were.
    fn standardise(&mut self) -> Result<Vec<(f64, f64)>> {
        let weights = self.problem.training.weights.as_deref();
        let scales = self.exec.map(self.terms, |term| {
            let column: Vec<&[f64]> =
                self.tiles.iter().map(|tile| &tile.values[term][..tile.rows]).collect();
            Some(stats::mean_and_sd(&column.concat(), weights))
                .filter(|(_, sd)| *sd > 0.0)
                .unwrap_or((0.0, 1.0))
        })?;
        self.total(0, &|tile, _| {
            for (values, (mean, sd)) in tile.values.iter_mut().zip(&scales) {
                values[..tile.rows].iter_mut().for_each(|value| *value = (*value - mean) / sd);
            }
        })?;
        Ok(scales)
    }

    fn ridge(&self, at: usize) -> f64 {
        if at.is_multiple_of(self.terms) { 0.0 } else { self.problem.ridge }
    }

    /// Sets the means for `coefficients`, and returns the objective, the deviance and the gradient.
    fn evaluate(&mut self, coefficients: &[f64]) -> Result<(f64, f64, Vec<f64>)> {
        let (&Problem { training, link, offset, .. }, unit, len) =
            (self.problem, self.unit, coefficients.len());
        let mut gradient = self.total(len + 1, &|tile, out| {
            let mut columns = tile.combine(coefficients);
            let mut results = vec![0.0; training.classes.len().max(1)];
            for at in 0..tile.rows {
                let row = tile.start + at;
                let (y, weight) = (training.y[row] / unit, training.weight(row));
                results.iter_mut().zip(&columns).for_each(|(result, column)| *result = column[at]);
                results[0] += offset.map_or(0.0, |offset| offset[row]);
                link.apply(&mut results);
                out[len] += weight * link.deviance(y, &results);
                let first = usize::from(link == Link::Logistic);
                for (class, (column, means)) in
                    (first..).zip(columns.iter_mut().zip(&mut tile.means))
                {
                    means[at] = results[class];
                    column[at] = weight
                        * match link {
                            Link::Gamma => 1.0 - y / means[at],
                            Link::Logistic | Link::Softmax if y == class as f64 => {
                                -complement(&results, class)
                            }
                            Link::Logistic | Link::Softmax => means[at],
                            Link::Identity | Link::Poisson => means[at] - y,
                        };
                }
            }
            tile.correlate(&columns, out);
        })?;
        let deviance = gradient.pop().unwrap_or_default();
        let mut objective = deviance / 2.0;
        for (at, (slope, coefficient)) in gradient.iter_mut().zip(coefficients).enumerate() {
            *slope += self.ridge(at) * coefficient;
            objective += self.ridge(at) * coefficient * coefficient / 2.0;
        }
        Ok((objective, deviance, gradient))
    }

    /// The factored block of the Hessian for each sum.
    fn blocks(&mut self) -> Result<Vec<f64>> {
        let (&Problem { training, link, .. }, unit, terms) = (self.problem, self.unit, self.terms);
        let mut blocks = self.total(self.sums * terms * terms, &|tile, out| {
            for (means, block) in tile.means.iter().zip(out.chunks_mut(terms * terms)) {
                let mut curvature = [0.0; TILE];
                for ((out, mean), row) in
                    curvature[..tile.rows].iter_mut().zip(means).zip(tile.start..)
                {
                    *out = training.weight(row)
                        * match link {
                            Link::Gamma => training.y[row] / unit / mean,
                            Link::Logistic | Link::Softmax => mean * (1.0 - mean),
                            Link::Identity | Link::Poisson => *mean,
                        };
                }
                for (term, (values, line)) in
                    tile.values.iter().zip(block.chunks_mut(terms)).enumerate()
                {
                    let weighted: [f64; TILE] =
                        std::array::from_fn(|at| values[at] * curvature[at]);
                    line[..=term]
                        .iter_mut()
                        .zip(&tile.values)
                        .for_each(|(out, other)| *out += simd::dot(&weighted, other));
                }
            }
        })?;
        for block in blocks.chunks_mut(terms * terms) {
            self.exec.check()?;
            (0..terms).for_each(|term| block[term * terms + term] += self.ridge(term));
            cholesky::factor(block, terms, DEPENDENT);
        }
        Ok(blocks)
    }

    /// The softmax's Hessian times `direction`.
    fn curve(&mut self, direction: &[f64]) -> Result<Vec<f64>> {
        let training = self.problem.training;
        let mut product = self.total(direction.len(), &|tile, out| {
            let mut columns = tile.combine(direction);
            let mut common = [0.0; TILE];
            for (column, means) in columns.iter().zip(&tile.means) {
                (0..TILE).for_each(|at| common[at] += column[at] * means[at]);
            }
            for (column, means) in columns.iter_mut().zip(&tile.means) {
                (0..tile.rows).for_each(|at| {
                    column[at] =
                        training.weight(tile.start + at) * means[at] * (column[at] - common[at])
                });
            }
            tile.correlate(&columns, out);
        })?;
        product
            .iter_mut()
            .zip(direction)
            .enumerate()
            .for_each(|(at, (out, step))| *out += self.ridge(at) * step);
        Ok(product)
    }

    /// The Hessian's inverse times `gradient`.
    fn newton(&mut self, gradient: &[f64]) -> Result<Vec<f64>> {
        let (blocks, terms, sums) = (self.blocks()?, self.terms, self.sums);
        let precondition = |residual: &[f64]| {
            let mut solved = residual.to_vec();
            solved
                .chunks_mut(terms)
                .zip(blocks.chunks(terms * terms))
                .for_each(|(rhs, block)| cholesky::solve(block, terms, rhs));
            // Adding one number to every class's coefficient changes no probability; keep their sum 0.
            for term in (0..terms).filter(|_| sums > 1) {
                let mean = solved[term..].iter().step_by(terms).sum::<f64>() / sums as f64;
                solved[term..].iter_mut().step_by(terms).for_each(|value| *value -= mean);
            }
            solved
        };
        let mut direction = precondition(gradient);
        if self.problem.link != Link::Softmax {
            return Ok(direction);
        }
        let (mut step, mut residual) = (vec![0.0; gradient.len()], gradient.to_vec());
        let mut size = simd::dot(&residual, &direction);
        let goal = SOLVED * size;
        for _ in 0..MAX_CONJUGATE_STEPS {
            let curved = self.curve(&direction)?;
            let length = size / simd::dot(&direction, &curved);
            if !(length > 0.0 && length.is_finite()) {
                break;
            }
            simd::axpy(length, &direction, &mut step);
            simd::axpy(-length, &curved, &mut residual);
            let mut next = precondition(&residual);
            let next_size = simd::dot(&residual, &next);
            if next_size <= goal {
                break;
            }
            simd::axpy(next_size / size, &direction, &mut next);
            (direction, size) = (next, next_size);
        }
        Ok(step)
    }

    /// The coefficients, sum by sum, their deviance, and whether they converged.
    fn minimise(&mut self) -> Result<(Vec<f64>, f64, bool)> {
        let mut coefficients = vec![0.0; self.sums * self.terms];
        if let Some(offset) = self.problem.offset {
            let (most, weights) =
                (simd::range(offset)[1], self.problem.training.weights.as_deref());
            coefficients[0] =
                -most - stats::average(offset, weights, |value| (value - most).exp()).ln();
        }
        let logs: Vec<f64> = shares(self.problem.training).into_iter().map(f64::ln).collect();
        for (sum, log) in logs.iter().enumerate().take(self.sums) {
            coefficients[sum * self.terms] = match self.problem.link {
                Link::Logistic => logs[1] - log,
                _ => log - simd::sum(&logs) / logs.len() as f64,
            };
        }
        let (mut objective, mut deviance, mut gradient) = self.evaluate(&coefficients)?;
        // Classes that weigh next to nothing have a deviance of next to nothing.
        let size = if logs.is_empty() { self.problem.training.rows as f64 } else { objective };
        for _ in 0..MAX_STEPS {
            let step = self.newton(&gradient)?;
            // Near the optimum rounding hides the fall in the objective, but the full step is right.
            let last = simd::dot(&step, &gradient) <= CONVERGED * (objective + size);
            let (before, start) = (objective, coefficients.clone());
            for halvings in 0..=MAX_HALVINGS {
                coefficients.copy_from_slice(&start);
                let length =
                    if halvings < MAX_HALVINGS { 0.5_f64.powi(halvings as i32) } else { 0.0 };
                simd::axpy(-length, &step, &mut coefficients);
                (objective, deviance, gradient) = self.evaluate(&coefficients)?;
                if objective < before || last && objective.is_finite() {
                    break;
                }
            }
            if last || objective >= before {
                return Ok((coefficients, deviance, last));
            }
        }
        Ok((coefficients, deviance, false))
    }
}
