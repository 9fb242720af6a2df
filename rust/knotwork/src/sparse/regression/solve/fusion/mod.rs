//! The solver of fused-lasso regression, `½‖y − Xb‖² + alpha ‖b‖₁ + fusion Σ c |b_i − b_j|`.
//!
//! An iterative method around the exact proximal operator finds the blocks of equal coefficients
//! and their signs. With those fixed the objective is a quadratic in one value for each block, and
//! solving it ends the fit exactly.

mod state;

use serde::{Deserialize, Serialize};
use state::State;

use super::admm::Admm;
use super::certificate::{Outcome, Stopping};
use super::newton::{self, Composite};
use super::{fista, general};
use crate::sparse::prox::Graph;
use crate::sparse::regression::problem::design::{Design, Direction, nonzero};
use crate::{Error, Exec, Result};

/// FISTA iterations that show how many blocks there will be.
const SCOUTING: usize = 10;
/// FISTA goes on only if Newton's method would cost at least this many of its iterations.
const FEW_ITERATIONS: f64 = 150.0;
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
        let state = State::new(exec, design, graph, stopping.target(design))?;
        Ok(Self { state, solver, stopping, admm: None, newton_step: newton::FIRST_STEP })
    }

    /// The least multiple of these penalties at which all coefficients are zero or, without
    /// `alpha`, constant on each connected part of the graph.
    pub fn largest_multiple(&mut self, exec: &Exec, alpha: f64, fusion: f64) -> Result<f64> {
        self.state.set_penalties(exec, alpha, fusion)?;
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
        self.state.set_penalties(exec, alpha, fusion)?;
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
        let left = budget - iterations;
        iterations += newton::solve(exec, design, state, &start, &mut self.newton_step, left)?;
        if !state.gap.meets(self.stopping.accepted(design)) && iterations < budget {
            iterations += self.solve_as_general(exec, budget - iterations)?;
        }
        Ok(iterations)
    }

    /// The proximal operator resolves coefficients only relative to the largest, so columns whose
    /// scales lie far apart can leave Newton's method short. An interior-point method has no scale.
    fn solve_as_general(&mut self, exec: &Exec, max_iter: usize) -> Result<usize> {
        let state = &mut self.state;
        let mut penalty = general::Penalty::default();
        (0..state.coef.len()).for_each(|j| penalty.push(vec![(j, 1.0)], state.alpha));
        for (i, j, weight) in state.graph.edges().filter(|edge| edge.0 != edge.1) {
            penalty.push(vec![(i.min(j), 1.0), (i.max(j), -1.0)], state.fusion * weight);
        }
        let (coef, gap, iterations) =
            match general::solve_precisely(exec, state.design, &penalty, max_iter) {
                Err(Error::TooLarge(_)) => return Ok(0),
                found => found?,
            };
        if gap.total < state.gap.total {
            (state.coef, state.gap) = (coef, gap);
        }
        Ok(iterations)
    }
}
