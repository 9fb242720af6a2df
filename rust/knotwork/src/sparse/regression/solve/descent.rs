//! Block coordinate descent on a working set.
//!
//! A sweep minimises over each block in turn and costs one pass over the working columns.

use rand::seq::SliceRandom;

use super::blocks::{Block, norm};
use super::momentum::{Iterate, Mark, Momentum};
use crate::num::folds::{self, Rng};
use crate::num::linalg::Matrix;
use crate::num::simd::dot;
use crate::sparse::regression::problem::design::{Design, Direction};
use crate::sparse::regression::problem::span::Span;
use crate::{Exec, Result};

/// Pairs of distant columns that are compared, and the mean squared correlation, beyond chance, from
/// which they share a factor.
const PROBES: usize = 32;
const SHARED: f64 = 0.005;
/// Larger groups are bounded by a diagonal, since rotating them would cost more than a pass.
const MOST_ROTATED: usize = 256;
/// So are groups with a column this much smaller in square than another, which a rotation would drown.
const UNEVEN: f64 = 1e-8;
/// Added to a group's eigenvalues, relative to the largest, to cover their rounding.
const EIGEN_ROUNDING: f64 = 1e-14;
/// Steps of the power method, and the margin that covers what they leave of the top eigenvalue.
const POWER_STEPS: usize = 20;
const POWER_MARGIN: f64 = 1.1;
/// Steps on a group's own small Gram matrix, where no rotation diagonalises its penalty.
const INNER_STEPS: usize = 4;

/// The loss as a function of one group.
enum Shape {
    /// Exactly diagonal in this basis.
    Rotated { basis: Matrix, curvature: Vec<f64> },
    /// At most this diagonal.
    Bounded { gram: Option<Matrix>, curvature: Vec<f64> },
}

impl Shape {
    fn new(design: &Design, block: &Block) -> Result<Self> {
        let columns: Vec<usize> = block.columns().collect();
        let gram = (block.len <= MOST_ROTATED).then(|| design.cross_block(&columns, &columns));
        let squares = &design.squares[block.columns()];
        let largest = squares.iter().copied().fold(0.0, f64::max);
        let even = squares.iter().all(|&square| square == 0.0 || square >= UNEVEN * largest);
        if let (Some(gram), true) = (&gram, even && block.l1 == 0.0) {
            let (values, basis) = gram.clone().eigen(&Exec::serial())?;
            let floor = EIGEN_ROUNDING * values[block.len - 1];
            return Ok(Self::Rotated {
                basis,
                curvature: values.iter().map(|v| v.max(0.0) + floor).collect(),
            });
        }
        let scaled = |j: usize, value: f64| {
            if design.norms[j] > 0.0 { value / design.norms[j] } else { 0.0 }
        };
        // An irregular start, because the constant vector is in the null space of a factor's levels.
        let mut vector: Vec<f64> =
            (0..block.len).map(|at| libm::sin(1.0 + (at * at) as f64)).collect();
        for _ in 0..POWER_STEPS {
            let length = norm(&vector).max(f64::MIN_POSITIVE);
            let terms: Direction =
                block.columns().zip(&vector).map(|(j, v)| (j, scaled(j, v / length))).collect();
            vector = match &gram {
                Some(gram) => gram.times(&terms.iter().map(|term| term.1).collect::<Vec<_>>()),
                None => {
                    let mut image = vec![0.0; design.n_rows()];
                    design.add_columns(&terms, &mut image);
                    block.columns().map(|j| design.column(j).dot(&image, 0.0)).collect()
                }
            };
            vector
                .iter_mut()
                .zip(block.columns())
                .for_each(|(value, j)| *value = scaled(j, *value));
        }
        let top = POWER_MARGIN * norm(&vector).max(1.0);
        Ok(Self::Bounded {
            gram,
            curvature: block.columns().map(|j| top * design.squares[j]).collect(),
        })
    }

    /// Moves `coef` to or towards the group's minimum, and returns how far from optimal it was.
    fn minimise(
        &self,
        block: &Block,
        alpha: f64,
        coef: &mut [f64],
        pull: &mut [f64],
        next: &mut [f64],
    ) -> f64 {
        let (mut violation, threshold) = (0.0, alpha * block.l2);
        match self {
            Self::Rotated { basis, curvature } => {
                for (k, axis) in basis.data.chunks_exact(block.len).enumerate() {
                    let terms = axis.iter().zip(&*pull).zip(&*coef);
                    next[k] =
                        terms.map(|((axis, pull), coef)| axis * (pull + curvature[k] * coef)).sum();
                }
                block.minimise_group(next, curvature, alpha, norm(coef));
                pull.copy_from_slice(coef);
                coef.fill(0.0);
                for (k, axis) in basis.data.chunks_exact(block.len).enumerate() {
                    let before: f64 = axis.iter().zip(&*pull).map(|(axis, old)| axis * old).sum();
                    violation += (curvature[k] * (next[k] - before) / threshold).powi(2);
                    coef.iter_mut().zip(axis).for_each(|(coef, axis)| *coef += next[k] * axis);
                }
            }
            Self::Bounded { gram, curvature } => {
                for step in 0..if gram.is_some() { INNER_STEPS } else { 1 } {
                    (0..block.len).for_each(|k| next[k] = pull[k] + curvature[k] * coef[k]);
                    block.minimise_group(next, curvature, alpha, norm(coef));
                    for k in 0..block.len {
                        let change = next[k] - std::mem::replace(&mut coef[k], next[k]);
                        violation += if step == 0 {
                            (curvature[k] * change / threshold).powi(2)
                        } else {
                            0.0
                        };
                        if let Some(gram) = gram {
                            pull.iter_mut()
                                .zip(gram.col(k))
                                .for_each(|(pull, entry)| *pull -= change * entry);
                        }
                    }
                }
            }
        }
        violation.sqrt() * threshold
    }
}

/// The problem on a working set.
#[derive(Clone, Copy)]
pub struct Working<'a> {
    pub alpha: f64,
    /// Blocks, among them every one that is not zero.
    pub blocks: &'a [usize],
    pub free: &'a Span,
}

pub struct Descent<'a> {
    design: &'a Design,
    blocks: &'a [Block],
    /// Made when a group first leaves zero.
    shapes: Vec<Option<Box<Shape>>>,
    scratch: [Vec<f64>; 3],
    pub momentum: Momentum<'a>,
    /// Orders each sweep, where that helps. The order does not depend on the data, or on any seed.
    shuffler: Option<Rng>,
}

impl<'a> Descent<'a> {
    pub fn new(design: &'a Design, blocks: &'a [Block]) -> Self {
        let widest = blocks.iter().map(|block| block.len).max().unwrap_or(0);
        let shapes = blocks.iter().map(|_| None).collect();
        Self {
            design,
            blocks,
            shapes,
            scratch: std::array::from_fn(|_| vec![0.0; widest]),
            momentum: Momentum::new(design, blocks),
            shuffler: shares_a_factor(design).then(|| folds::rng(0)),
        }
    }

    /// Sweeps until the gap on the working set seems to be under `target`, or `budget` sweeps are
    /// made. Returns their number and that estimate.
    pub fn solve(
        &mut self,
        exec: &Exec,
        working: Working,
        (coef, residual): Iterate,
        target: f64,
        budget: usize,
    ) -> Result<(usize, f64)> {
        let (blocks, mut order, mut estimate) =
            (self.blocks, working.blocks.to_vec(), f64::INFINITY);
        for sweep in 1..=budget {
            exec.check()?;
            self.momentum.advance(working.alpha, (coef, residual));
            let mark = Mark::new(
                working.blocks.iter().flat_map(|&at| blocks[at].columns()),
                coef,
                residual,
            );
            self.shuffler.iter_mut().for_each(|rng| order.shuffle(rng));
            let (violation, ridge_gap) =
                self.sweep(Working { blocks: &order, ..working }, coef, residual)?;
            self.momentum.record(false, &mark, working.blocks, coef, residual);
            let penalty = working.alpha
                * working.blocks.iter().map(|&at| blocks[at].value(coef)).sum::<f64>();
            estimate =
                (violation * (penalty + 0.5 * violation * dot(residual, residual))).min(ridge_gap);
            if estimate <= target {
                return Ok((sweep, estimate.max(f64::MIN_POSITIVE)));
            }
        }
        Ok((budget, estimate.min(f64::MAX)))
    }

    /// One sweep. Returns the largest violation of optimality that it met, relative to the
    /// threshold, and the gap that those violations amount to under a ridge term.
    fn sweep(
        &mut self,
        working: Working,
        coef: &mut [f64],
        residual: &mut [f64],
    ) -> Result<(f64, f64)> {
        let (design, alpha) = (self.design, working.alpha);
        let (mut drift, mut worst, mut ridge_gap) = (0.0, 0.0_f64, 0.0);
        for &at in working.blocks {
            let block = &self.blocks[at];
            let violation = if block.is_free(alpha) {
                0.0
            } else if block.len == 1 {
                let (j, square) = (block.start, design.squares[block.start]);
                let column = design.column(j);
                let next = block.minimise_single(
                    column.dot(residual, drift) + square * coef[j],
                    square,
                    alpha,
                );
                let change = next - std::mem::replace(&mut coef[j], next);
                if change != 0.0 {
                    column.add_to(-change, residual, &mut drift);
                }
                change.abs() * (square + alpha * block.ridge)
            } else {
                self.update_group(at, alpha, coef, residual, &mut drift)?
            };
            if violation > 0.0 {
                worst = worst.max(violation / (alpha * (block.l1 + block.l2)));
                ridge_gap += violation * (violation / (2.0 * alpha * block.ridge));
            }
        }
        design.settle(residual, drift);
        working.free.absorb(coef, residual);
        Ok((worst, if worst > 0.0 { ridge_gap } else { 0.0 }))
    }

    fn update_group(
        &mut self,
        at: usize,
        alpha: f64,
        coef: &mut [f64],
        residual: &mut [f64],
        drift: &mut f64,
    ) -> Result<f64> {
        let (design, block) = (self.design, &self.blocks[at]);
        let [pull, next, change] = self.scratch.each_mut().map(|scratch| &mut scratch[..block.len]);
        design.dots(|at| block.start + at, residual, *drift, pull);
        if !block.is_active(coef)
            && (Block { start: 0, ..*block }).pressure(pull, pull, 0.0) <= alpha
        {
            return Ok(0.0);
        }
        let shape = match &mut self.shapes[at] {
            Some(shape) => shape,
            empty => empty.insert(Box::new(Shape::new(design, block)?)),
        };
        let own = &mut coef[block.columns()];
        change.copy_from_slice(own);
        let violation = shape.minimise(block, alpha, own, pull, next);
        change.iter_mut().zip(&*own).for_each(|(change, new)| *change -= new);
        design.add_terms(block.columns().zip(change.iter().copied()), residual, drift);
        Ok(violation)
    }
}

/// Whether columns far apart are correlated. A fixed order of the sweeps is then slower than random
/// ones by a factor that grows with the number of columns (Lee and Wright, 2019); otherwise it is faster.
fn shares_a_factor(design: &Design) -> bool {
    let (half, mut total) = (design.n_cols() / 2, 0.0);
    for probe in 0..if half > 0 { PROBES } else { 0 } {
        let (i, j) = (probe * half / PROBES, half + probe * half / PROBES);
        let scale = design.norms[i] * design.norms[j];
        total += if scale > 0.0 {
            (design.cross_block(&[i], &[j])[(0, 0)] / scale).powi(2)
        } else {
            0.0
        };
    }
    total / PROBES as f64 > SHARED + 2.0 / design.n_rows() as f64
}
