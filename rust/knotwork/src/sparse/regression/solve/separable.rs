//! The solver of the lasso, the elastic net and the group lasso along a falling path.
//!
//! Each step starts from the last, works on the blocks that are active or likely to become so, and
//! then checks all others. Coordinate descent runs until it has cost as much as an exact method
//! would, which then takes over: pivoting for single columns, Newton's method for groups. So the
//! time is within a small factor of the better one's, on easy and on collinear data.

use super::blocks::Block;
use super::certificate::{Outcome, Stopping};
use super::descent::{Descent, Working};
use super::momentum::Mark;
use super::newton;
use super::pivots::Pivots;
use super::state::State;
use crate::sparse::regression::problem::design::Design;
use crate::{Exec, Result};

/// Inactive blocks in a working set: this many, or as many as there are active ones.
const LEAST_WORKING: usize = 100;
/// An exact method that costs no more than this many sweeps goes first.
const FEW_SWEEPS: f64 = 8.0;
/// So does one that takes less than this many nanoseconds.
const NEGLIGIBLE: f64 = 50_000.0;
/// Factoring is paid off over at most this many steps of a path.
const HORIZON: usize = 20;
/// Exact rounds that may fail to lower the gap before pivoting gives way to Newton's method.
const MOST_STALLS: usize = 2;
/// An `alpha` that holds every penalised block at zero, and whose products do not overflow.
const HUGE: f64 = 1e300;
/// A single penalty is approached in strides of this ratio, and at most this many.
const STRIDE: f64 = 0.3;
const MOST_STRIDES: usize = 12;
/// The gap to which those strides are solved, relative to the variance of the target.
const ROUGH: f64 = 1e-2;

#[derive(Clone, Copy, PartialEq)]
enum Method {
    /// With this many sweeps before an exact method is cheaper.
    Descent(usize),
    Pivots,
    Newton,
}

pub struct Separable<'a> {
    state: State<'a>,
    stopping: Stopping,
    descent: Descent<'a>,
    pivots: Option<Pivots<'a>>,
    newton_step: f64,
    largest: f64,
    /// Whether some block has no threshold, and so is not zero even at the largest penalty.
    has_pure_ridge: bool,
    /// The share of its due that coordinate descent gets. It falls while exact methods are in use.
    patience: f64,
    /// The ratio of the true gap to descent's own estimate, when they were last compared.
    calibration: f64,
}

impl<'a> Separable<'a> {
    /// Starts at the fit with every penalised block at zero. About `steps` solves will follow.
    pub fn new(
        exec: &Exec,
        design: &'a Design,
        blocks: &'a [Block],
        stopping: Stopping,
        steps: usize,
    ) -> Result<Self> {
        let mut solver = Self {
            state: State::new(exec, design, blocks, HUGE, stopping.target(design))?,
            stopping,
            descent: Descent::new(design, blocks),
            pivots: (blocks.len() == design.n_cols()).then(|| Pivots::new(design, blocks)),
            newton_step: newton::FIRST_STEP,
            largest: f64::INFINITY,
            has_pure_ridge: blocks.iter().any(|block| block.l1 == 0.0 && block.ridge > 0.0),
            patience: 1.0,
            calibration: 1.0,
        };
        if blocks.iter().any(|block| block.positive && block.l1 + block.ridge == 0.0) {
            solver.solve(exec, HUGE)?;
            solver.state.correlate(exec)?;
        }
        let state = &mut solver.state;
        let pressure = |block: &Block| block.pressure(&state.correlations, &design.norms, 0.0);
        solver.largest = blocks
            .iter()
            .filter(|block| block.l1 + block.l2 > 0.0)
            .map(pressure)
            .fold(0.0, f64::max);
        solver.state.expected = steps;
        Ok(solver)
    }

    /// The least `alpha` at which every block with a threshold is zero.
    pub fn largest(&self) -> f64 {
        self.largest
    }

    pub fn coef(&self) -> &[f64] {
        &self.state.coef
    }

    /// The rank of the active columns of a lasso, if solving it has shown that.
    pub fn known_rank(&self) -> Option<usize> {
        self.pivots.as_ref()?.rank(&self.state.coef)
    }

    /// Solves at `alpha`, from the last solution.
    pub fn solve(&mut self, exec: &Exec, alpha: f64) -> Result<Outcome> {
        self.solve_within(exec, alpha, self.stopping.max_iter)
    }

    /// Solves at `alpha` from zero. With more columns than rows a jump would admit far too many of
    /// them, so the penalty falls in a few strides.
    pub fn solve_from_afar(&mut self, exec: &Exec, alpha: f64) -> Result<Outcome> {
        let (design, max_iter, target) =
            (self.state.design, self.stopping.max_iter, self.state.target);
        let (mut level, mut spent) = (self.largest * STRIDE, 0);
        self.state.target = target.max(Stopping { tol: ROUGH, max_iter }.accepted(design));
        for _ in
            0..if 2 * design.n_cols() > design.n_rows() && alpha > 0.0 { MOST_STRIDES } else { 0 }
        {
            if level * STRIDE.sqrt() <= alpha || spent >= max_iter / 4 {
                break;
            }
            self.state.expected += 1;
            spent += self.solve_within(exec, level, max_iter / 4 - spent)?.iterations;
            level *= STRIDE;
        }
        self.state.target = target;
        let outcome = self.solve_within(exec, alpha, max_iter - spent)?;
        Ok(Outcome { iterations: outcome.iterations + spent, ..outcome })
    }

    fn solve_within(&mut self, exec: &Exec, alpha: f64, budget: usize) -> Result<Outcome> {
        let last = std::mem::replace(&mut self.state.alpha, alpha).min(self.largest);
        if alpha == 0.0 {
            self.state.fit_free(exec)?;
        }
        let is_least_squares = alpha == 0.0 && !self.state.blocks[0].positive;
        let iterations = if is_least_squares || (alpha >= self.largest && !self.has_pure_ridge) {
            self.state.check(exec, None)?;
            1
        } else {
            let state = &self.state;
            let mark = Mark::new(state.columns(&state.active), &state.coef, &state.residual);
            // The strong rule of Tibshirani et al. (2012).
            let iterations =
                self.iterate(exec, alpha - (last - alpha).clamp(0.0, 0.2 * alpha), budget)?;
            let state = &self.state;
            self.descent.momentum.record(true, &mark, &state.active, &state.coef, &state.residual);
            iterations
        };
        self.state.expected = self.state.expected.saturating_sub(1);
        Ok(Outcome::new(self.state.gap, iterations, self.stopping, self.state.design))
    }

    /// Alternates between working sets of blocks above `level` and checks. Returns the iterations.
    fn iterate(&mut self, exec: &Exec, level: f64, budget: usize) -> Result<usize> {
        let (design, alpha) = (self.state.design, self.state.alpha);
        let (mut iterations, mut stalls, mut best) = (0, 0, f64::INFINITY);
        let mut method = Method::Descent(0);
        loop {
            let most = LEAST_WORKING.max(self.state.active.len());
            let (chosen, violators) = self.state.working_set(level, most);
            method =
                self.choose(method, (&chosen, violators), iterations, budget, stalls < MOST_STALLS);
            let (state, left, mut estimate) = (&mut self.state, budget - iterations, None);
            match (method, &mut self.pivots) {
                (Method::Descent(allowed), _) => {
                    let working = Working { alpha, blocks: &chosen, free: &state.free };
                    // While the working set is still growing, there is no point in solving it well.
                    let rough =
                        if violators >= most { 0.01 * best.min(state.objective()) } else { 0.0 };
                    let aim = state.target.max(rough) / self.calibration;
                    let iterate = (&mut state.coef[..], &mut state.residual);
                    let (sweeps, gap) =
                        self.descent.solve(exec, working, iterate, aim, allowed.min(left))?;
                    (iterations, estimate) = (iterations + sweeps, Some(gap));
                }
                (Method::Pivots, Some(pivots)) => {
                    let iterate = (&mut state.coef[..], &state.correlations[..]);
                    let (rounds, residual) = pivots.solve(exec, alpha, &chosen, iterate, left)?;
                    (state.residual, iterations) = (residual, iterations + rounds);
                }
                _ => return Ok(iterations + self.run_newton(exec, left)?),
            }
            state.find_active(chosen.iter().copied());
            if estimate.is_some() {
                // The gap must not rest on a residual that has collected rounding errors.
                state.residual = design.residual(exec, &state.terms())?;
            }
            self.state.check(exec, None)?;
            let state = &self.state;
            let complete = state.violators.iter().all(|at| chosen.binary_search(at).is_ok());
            if let (true, Some(estimate)) = (complete, estimate) {
                self.calibration = (1.5 * state.gap.total / estimate)
                    .clamp(0.3 * self.calibration, 10.0 * self.calibration)
                    .clamp(0.05, 1e4);
            }
            // Pivoting is exact once no column is missing, so it does not stop short of that.
            if (state.gap.meets(state.target) && (complete || method != Method::Pivots))
                || iterations >= budget
            {
                self.patience = if estimate.is_some() { 1.0 } else { self.patience.min(0.5) };
                return Ok(iterations);
            }
            stalls +=
                usize::from(method == Method::Pivots && complete && state.gap.total > 0.5 * best);
            if stalls > 0 && state.gap.meets(self.stopping.accepted(design)) {
                return Ok(iterations);
            }
            best = best.min(state.gap.total);
        }
    }

    /// The method for a working set, after `spent` iterations that ended with the method `last`.
    fn choose(
        &mut self,
        last: Method,
        (chosen, violators): (&[usize], usize),
        spent: usize,
        budget: usize,
        may_pivot: bool,
    ) -> Method {
        let (state, design) = (&self.state, self.state.design);
        let width =
            if self.pivots.is_some() { chosen.len() } else { state.columns(chosen).count() };
        let size = (state.active.len() + violators) * width / chosen.len().max(1);
        let (exact, cost) =
            match self.pivots.as_ref().filter(|pivots| may_pivot && pivots.can_hold(size)) {
                Some(pivots) => {
                    (Method::Pivots, pivots.cost(size, self.state.expected.clamp(1, HORIZON)))
                }
                None => (Method::Newton, newton::USUAL_STEPS * newton::step_cost(design, size)),
            };
        let sweeps = self.patience * cost / (1.7 * width.max(1) as f64 * design.column_cost());
        if !matches!(last, Method::Descent(_)) || sweeps < FEW_SWEEPS || cost < NEGLIGIBLE {
            return exact;
        }
        match (sweeps as usize).min(budget.div_ceil(2)).saturating_sub(spent) {
            0 => {
                self.patience *= 0.5;
                exact
            }
            allowed => Method::Descent(allowed),
        }
    }

    fn run_newton(&mut self, exec: &Exec, budget: usize) -> Result<usize> {
        let state = &mut self.state;
        let start = state.coef.clone();
        state.best = (state.objective(), start.clone());
        let iterations =
            newton::solve(exec, state.design, state, &start, &mut self.newton_step, budget)?;
        // Rounding can lead the method astray on columns that are all but equal.
        let (least, best) = std::mem::take(&mut state.best);
        if !state.gap.meets(state.target) && least.total_cmp(&state.objective()).is_lt() {
            state.move_to(exec, &best)?;
        }
        // The next step starts from the correlations of the residual, not of Newton's dual point.
        let gap = state.gap;
        state.check(exec, None)?;
        state.gap = state.gap.min(gap);
        Ok(iterations)
    }
}
