//! The solver of fused-lasso regression, `½‖y − Xb‖² + alpha ‖b‖₁ + fusion Σ c |b_i − b_j|`.
//!
//! An iterative method around the exact proximal operator finds the blocks of equal coefficients
//! and their signs. With those fixed the objective is a quadratic in one value for each block, and
//! solving it ends the fit exactly.

use serde::{Deserialize, Serialize};

use super::admm::Admm;
use super::certificate::{Gap, NOISE, Outcome, Stopping};
use super::fista;
use super::newton::{self, Composite};
use crate::num::linalg::Llt;
use crate::num::simd::{self, axpy, dot};
use crate::sparse::prox::{FusedProx, Graph, Labels};
use crate::sparse::regression::problem::design::{Design, Direction, nonzero};
use crate::sparse::regression::problem::span::Span;
use crate::{Exec, Result};

/// FISTA iterations that show how many blocks there will be.
const SCOUTING: usize = 10;
/// FISTA goes on only if Newton's method would cost at least this many of its iterations.
const FEW_ITERATIONS: f64 = 150.0;
/// An exact finish is tried on blocks that still change if it costs at most this many passes.
const CHEAP_FINISH: f64 = 12.0;

/// Columns whose squares differ by more than this factor get steps of their own, which makes the
/// proximal operator slower.
const UNEVEN: f64 = 1e4;

/// The method that solves a fused regression. All reach the same solution.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Solver {
    /// FISTA while it is cheaper, then a semismooth Newton method, which collinearity does not slow.
    #[default]
    Auto,
    /// Restarted FISTA alone.
    Fista,
    /// ADMM with an adaptive step and a cached eigendecomposition.
    Admm,
}

/// The best iterate so far at one pair of penalties.
struct State<'a> {
    design: &'a Design,
    graph: &'a Graph,
    prox: FusedProx<'a>,
    curvature: Vec<f64>,
    /// Whether all columns have the same curvature.
    even: bool,
    alpha: f64,
    fusion: f64,
    target: f64,
    free: Span,
    coef: Vec<f64>,
    gap: Gap,
    /// The blocks of the last iterate reviewed, and whether they were solved.
    last: (Vec<Direction>, bool),
}

impl State<'_> {
    /// The connected sets of equal coefficients that the penalty does not hold at zero.
    fn blocks(&self, coef: &[f64]) -> Vec<Direction> {
        let mut blocks = members(&if self.fusion > 0.0 {
            self.graph.regions(coef)
        } else {
            singletons(coef.len())
        });
        blocks.retain(|block| self.alpha == 0.0 || coef[block[0].0] != 0.0);
        blocks
    }

    /// Keeps `coef` if its gap is the least so far. An exact finish, which has no `dual`, wins ties.
    fn offer(&mut self, exec: &Exec, mut coef: Vec<f64>, dual: Option<&[f64]>) -> Result<()> {
        let design = self.design;
        let (terms, is_finished) = (nonzero(&coef), dual.is_none());
        let (mut residual, magnitude) = (design.residual(exec, &terms)?, design.magnitude(&terms));
        self.free.absorb(&mut coef, &mut residual);
        let mut dual = dual.unwrap_or(&residual).to_vec();
        self.free.project(&mut dual);
        let mut correlations = design.correlations(exec, &dual)?;
        if !self.even {
            self.denoise(&coef, &mut correlations, NOISE * magnitude);
        }
        let least = simd::range(&self.curvature)[0].sqrt();
        let widened =
            |penalty: f64| if penalty > 0.0 { penalty + NOISE * magnitude * least } else { 0.0 };
        let pressure = match self.alpha + self.fusion > 0.0 {
            true => self.prox.dual_norm(&correlations, widened(self.alpha), widened(self.fusion)),
            false => 0.0,
        };
        let shrink = 1.0 / pressure.max(1.0);
        let size: f64 = coef.iter().map(|value| value.abs()).sum();
        let penalty = self.alpha * size + self.fusion * self.graph.variation(&coef);
        let gap = Gap::new(
            &residual,
            &dual,
            shrink,
            penalty - shrink * dot(&coef, &correlations),
            magnitude,
        );
        if gap.total < self.gap.total || (is_finished && gap.total <= 2.0 * self.gap.total) {
            (self.coef, self.gap) = (coef, gap);
        }
        Ok(())
    }

    /// Moves each correlation towards a subgradient at `coef`, by no more than its own rounding
    /// error. That of a large column would otherwise count as a violation against its neighbours.
    fn denoise(&mut self, coef: &[f64], correlations: &mut [f64], noise: f64) {
        let point: Vec<f64> =
            (0..coef.len()).map(|j| coef[j] + correlations[j] / self.curvature[j]).collect();
        let mut image = point.clone();
        self.prox(&point, 1.0, &mut image);
        for (j, correlation) in correlations.iter_mut().enumerate() {
            let bound = noise * self.design.norms[j];
            *correlation -= ((image[j] - coef[j]) * self.curvature[j]).max(-bound).min(bound);
        }
    }

    /// The minimiser among coefficients with the blocks and signs of `coef`, if it has them too.
    fn finish(&self, exec: &Exec, coef: &[f64], blocks: &[Direction]) -> Result<Option<Vec<f64>>> {
        let sign = |value: f64| if value == 0.0 { 0.0 } else { value.signum() };
        let mut slopes: Vec<f64> = coef.iter().map(|&value| self.alpha * sign(value)).collect();
        for (i, j, weight) in self.graph.edges() {
            let slope = self.fusion * weight * sign(coef[i] - coef[j]);
            slopes[i] += slope;
            slopes[j] -= slope;
        }
        let images = self.design.images(exec, blocks)?;
        let Some(factor) = Llt::new(newton::smaller_gram(exec, &images)?) else { return Ok(None) };
        let slope = |block: &Direction| block.iter().map(|term| slopes[term.0]).sum();
        let slopes: Vec<f64> = blocks.iter().map(slope).collect();
        let mut values: Vec<f64> = blocks.iter().map(|block| coef[block[0].0]).collect();
        // The second round corrects the rounding of the first.
        for _ in 0..2 {
            let mut residual = self.design.y.clone();
            axpy(-1.0, &images.times(&values), &mut residual);
            let mut step = images.transposed_times(&residual);
            axpy(-1.0, &slopes, &mut step);
            factor.solve(&mut step);
            axpy(1.0, &step, &mut values);
        }
        let mut next = vec![0.0; coef.len()];
        for (block, value) in blocks.iter().zip(values) {
            block.iter().for_each(|term| next[term.0] = value);
        }
        let same_signs =
            self.alpha == 0.0 || coef.iter().zip(&next).all(|(&old, &new)| sign(old) == sign(new));
        let same_step = |(i, j, weight): (usize, usize, f64)| {
            self.fusion * weight == 0.0 || sign(coef[i] - coef[j]) == sign(next[i] - next[j])
        };
        Ok((same_signs && self.graph.edges().all(same_step)).then_some(next))
    }
}

impl Composite for State<'_> {
    fn curvature(&self) -> &[f64] {
        &self.curvature
    }

    fn prox(&mut self, point: &[f64], step: f64, out: &mut [f64]) {
        let (alpha, fusion) = (step * self.alpha, step * self.fusion);
        if self.even {
            return self.prox.apply(
                point,
                alpha / self.curvature[0],
                fusion / self.curvature[0],
                out,
            );
        }
        let thresholds = (alpha > 0.0).then(|| vec![alpha; point.len()]);
        self.prox.apply_weighted(point, Some(&self.curvature), thresholds.as_deref(), fusion, out);
    }

    fn tangents(&self, image: &[f64], _: f64) -> Vec<Direction> {
        let mut blocks = self.blocks(image);
        for block in &mut blocks {
            let entry = block.iter().map(|term| self.curvature[term.0]).sum::<f64>().sqrt().recip();
            block.iter_mut().for_each(|term| term.1 = entry);
        }
        blocks
    }

    fn review(&mut self, exec: &Exec, coef: &[f64], dual: &[f64]) -> Result<bool> {
        let design = self.design;
        self.offer(exec, coef.to_vec(), Some(dual))?;
        let blocks = self.blocks(coef);
        let settled = blocks == self.last.0;
        let cheap = newton::step_cost(design, blocks.len()) <= CHEAP_FINISH * design.pass_cost();
        let possible = blocks.len() <= design.n_rows() && newton::is_direct(design, blocks.len());
        let mut solved = settled && self.last.1;
        let worthwhile = settled || cheap || self.gap.meets(self.target);
        if possible
            && worthwhile
            && !solved
            && let Some(finished) = self.finish(exec, coef, &blocks)?
        {
            self.offer(exec, finished, None)?;
            solved = true;
        }
        self.last = (blocks, solved);
        Ok(self.gap.meets(self.target))
    }
}

pub struct Fusion<'a> {
    state: State<'a>,
    solver: Solver,
    stopping: Stopping,
    admm: Option<Admm>,
    newton_step: f64,
}

impl<'a> Fusion<'a> {
    pub fn new(
        exec: &Exec,
        design: &'a Design,
        graph: &'a Graph,
        solver: Solver,
        stopping: Stopping,
    ) -> Result<Self> {
        // A tiny column gains nothing from a step of its own, which would cost the operator its digits.
        let floor = newton::usual_square(design) / UNEVEN.sqrt();
        let mut curvature: Vec<f64> =
            design.squares.iter().map(|square| square.max(floor)).collect();
        let [least, largest] = simd::range(&curvature);
        let even = largest <= UNEVEN * least;
        if even {
            let mean = simd::sum(&curvature) / curvature.len() as f64;
            curvature.fill(mean);
        }
        let state = State {
            design,
            graph,
            prox: FusedProx::new(graph),
            curvature,
            even,
            alpha: 1.0,
            fusion: 1.0,
            target: stopping.target(design),
            free: Span::new(exec, design, Vec::new())?,
            coef: vec![0.0; design.n_cols()],
            gap: Gap::UNKNOWN,
            last: (Vec::new(), false),
        };
        Ok(Self { state, solver, stopping, admm: None, newton_step: newton::FIRST_STEP })
    }

    fn set_penalties(&mut self, exec: &Exec, alpha: f64, fusion: f64) -> Result<()> {
        let state = &mut self.state;
        if (alpha == 0.0, fusion == 0.0) != (state.alpha == 0.0, state.fusion == 0.0) {
            let free = match (alpha > 0.0, fusion > 0.0) {
                (true, _) => Vec::new(),
                (false, true) => members(&state.graph.components()),
                (false, false) => members(&singletons(state.coef.len())),
            };
            state.free = Span::new(exec, state.design, free)?;
        }
        (state.alpha, state.fusion, state.gap, state.last.1) = (alpha, fusion, Gap::UNKNOWN, false);
        Ok(())
    }

    /// The least multiple of these penalties at which all coefficients are zero or, without
    /// `alpha`, constant on each connected part of the graph.
    pub fn largest_multiple(&mut self, exec: &Exec, alpha: f64, fusion: f64) -> Result<f64> {
        self.set_penalties(exec, alpha, fusion)?;
        let state = &mut self.state;
        let mut residual = state.design.y.clone();
        state.free.project(&mut residual);
        Ok(state.prox.dual_norm(&state.design.correlations(exec, &residual)?, alpha, fusion))
    }

    /// The least `alpha` at which all coefficients are zero, for a fixed `fusion`.
    pub fn largest_alpha(&mut self, exec: &Exec, fusion: f64) -> Result<f64> {
        let state = &mut self.state;
        Ok(state.prox.largest_sparsity(&state.design.correlations(exec, &state.design.y)?, fusion))
    }

    pub fn coef(&self) -> &[f64] {
        &self.state.coef
    }

    /// The blocks of the solution that are free to move.
    pub fn blocks(&self) -> Vec<Direction> {
        self.state.blocks(&self.state.coef)
    }

    /// Solves from the last solution.
    pub fn solve(&mut self, exec: &Exec, alpha: f64, fusion: f64) -> Result<Outcome> {
        self.set_penalties(exec, alpha, fusion)?;
        let (state, budget) = (&mut self.state, self.stopping.max_iter);
        let design = state.design;
        let start = state.coef.clone();
        let iterations = if state.review(exec, &start, &design.residual(exec, &nonzero(&start))?)? {
            1
        } else {
            let start = state.coef.clone();
            match self.solver {
                Solver::Auto => self.combine(exec)?,
                Solver::Fista => fista::solve(exec, design, state, &start, budget)?,
                Solver::Admm => {
                    let admm = match &mut self.admm {
                        Some(admm) => admm,
                        empty => empty.insert(Admm::new(exec, design, &state.curvature)?),
                    };
                    admm.solve(exec, design, state, &start, budget)?
                }
            }
        };
        Ok(Outcome::new(self.state.gap, iterations, self.stopping, design))
    }

    /// FISTA for as long as Newton's method would take, and then that.
    fn combine(&mut self, exec: &Exec) -> Result<usize> {
        let (state, budget) = (&mut self.state, self.stopping.max_iter);
        let design = state.design;
        let allowed = |rank: usize| {
            newton::USUAL_STEPS * newton::step_cost(design, rank) / (2.0 * design.pass_cost())
        };
        let (mut iterations, mut start) = (0, state.coef.clone());
        for scouting in [true, false] {
            let rank = if scouting && self.newton_step == newton::FIRST_STEP {
                design.n_cols()
            } else {
                state.last.0.len()
            };
            if allowed(rank) >= FEW_ITERATIONS && iterations < budget / 2 {
                let limit = if scouting { SCOUTING } else { allowed(rank) as usize };
                iterations +=
                    fista::solve(exec, design, state, &start, limit.min(budget / 2 - iterations))?;
                if state.gap.meets(state.target) {
                    return Ok(iterations);
                }
                start.copy_from_slice(&state.coef);
            }
        }

        Ok(iterations
            + newton::solve(
                exec,
                design,
                state,
                &start,
                &mut self.newton_step,
                budget - iterations,
            )?)
    }
}

fn singletons(count: usize) -> Labels {
    Labels { of: (0..count as u32).collect(), count }
}

/// The indicator of each label.
fn members(labels: &Labels) -> Vec<Direction> {
    let mut members = vec![Vec::new(); labels.count];
    labels.of.iter().enumerate().for_each(|(j, &label)| members[label as usize].push((j, 1.0)));
    members
}
