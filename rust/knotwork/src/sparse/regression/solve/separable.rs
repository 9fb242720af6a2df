//! The solver of the lasso, the elastic net and the group lasso along a falling path.
//!
//! Each step starts from the last, works on the blocks that are active or likely to become so, and
//! then checks all others. Coordinate descent runs until it has cost as much as an exact method
//! would, which then takes over: pivoting for single columns, Newton's method for groups. So the
//! time is within a small factor of the better one's, on easy and on collinear data.

use super::blocks::Block;
use super::certificate::{Gap, NOISE, Outcome, Stopping};
use super::descent::{Descent, Working};
use super::newton::{self, Composite};
use super::pivots::Pivots;
use crate::num::simd::axpy;
use crate::sparse::regression::problem::design::{Design, Direction, nonzero};
use crate::sparse::regression::problem::screen::Screen;
use crate::sparse::regression::problem::span::Span;
use crate::{Exec, Result};

/// Inactive blocks in a working set: this many, or as many as there are active ones.
const LEAST_WORKING: usize = 100;
/// Checks of all columns that repay the making of a [`Screen`].
const SCREENED_CHECKS: usize = 8;
/// Fewer sweeps than this seldom converge, so an exact method that costs no more goes first.
const FEW_SWEEPS: f64 = 12.0;
/// So does one that takes less than this many nanoseconds.
const NEGLIGIBLE: f64 = 100_000.0;
/// The most columns in a factor, and with a ridge term the most for each row of the design.
const MOST_PIVOTS: usize = 5_000;
const MOST_PIVOTS_PER_ROW: usize = 2;
/// Factoring is paid off over at most this many steps of a path.
const HORIZON: usize = 20;
/// Rounds that may fail to lower the gap, with nothing left to admit, before only rounding is left.
const MOST_STALLS: usize = 4;
/// An `alpha` that holds every penalised block at zero, and whose products do not overflow.
const HUGE: f64 = 1e200;

/// An iterate, and what the last check found out about it.
struct State<'a> {
    design: &'a Design,
    blocks: &'a [Block],
    alpha: f64,
    target: f64,
    curvature: Vec<f64>,
    free: Span,
    screen: Option<Screen>,
    coef: Vec<f64>,
    residual: Vec<f64>,
    /// Exact for blocks that are active or near their threshold, and close for the others.
    correlations: Vec<f64>,
    /// For each block, the `alpha` below which it would leave zero.
    pressures: Vec<f64>,
    /// The blocks that are not zero.
    active: Vec<usize>,
    gap: Gap,
}

impl State<'_> {
    /// Finds the gap, with the residual or with `dual` as the dual point.
    fn check(&mut self, exec: &Exec, dual: Option<&[f64]>) -> Result<()> {
        let (design, alpha) = (self.design, self.alpha);
        self.free.absorb(&mut self.coef, &mut self.residual);
        let mut projected = dual.map(<[f64]>::to_vec);
        projected.iter_mut().for_each(|dual| _ = self.free.project(dual));
        let dual = projected.as_deref().unwrap_or(&self.residual);
        let margin = match &self.screen {
            Some(screen) => screen.correlations(exec, design, dual, &mut self.correlations)?,
            None => {
                self.correlations = design.correlations(exec, dual)?;
                0.0
            }
        };
        self.active.clear();
        let mut close = Vec::new();
        for (at, (block, pressure)) in self.blocks.iter().zip(&mut self.pressures).enumerate() {
            *pressure = block.pressure(&self.correlations, &design.norms, margin);
            let is_active = block.is_active(&self.coef);
            if is_active {
                self.active.push(at);
            }
            if is_active || *pressure >= alpha {
                close.push(at);
            }
        }
        let columns = self.columns(&close);
        if margin > 0.0 {
            let exact = design.correlations_of(exec, &columns, dual)?;
            columns.iter().zip(exact).for_each(|(&j, exact)| self.correlations[j] = exact);
        }
        let terms: Direction = columns.iter().map(|&j| (j, self.coef[j])).collect();
        let magnitude = design.magnitude(&terms);
        let mut most = alpha;
        for &at in &close {
            let block = &self.blocks[at];
            let pressure = block.pressure(&self.correlations, &design.norms, -NOISE * magnitude);
            self.pressures[at] = if block.is_free(alpha) { 0.0 } else { pressure };
            most = most.max(self.pressures[at]);
        }
        let gap = |shrink: f64| {
            let slack = close.iter().map(|&at| self.slack(&self.blocks[at], shrink)).sum();
            Gap::new(&self.residual, dual, shrink, slack, magnitude)
        };
        // A ridge term makes the dual point feasible as it is, where it has one.
        let unridged = |&at: &usize| self.blocks[at].ridge * alpha == 0.0;
        let needed = close
            .iter()
            .filter(|at| unridged(at))
            .map(|&at| self.pressures[at])
            .fold(alpha, f64::max);
        let shrink = |pressure: f64| if pressure > alpha { alpha / pressure } else { 1.0 };
        self.gap = if needed < most {
            gap(shrink(most)).min(gap(shrink(needed)))
        } else {
            gap(shrink(most))
        };
        Ok(())
    }

    /// One block's term of the gap: its penalty, plus the conjugate, less their inner product.
    fn slack(&self, block: &Block, shrink: f64) -> f64 {
        let inner: f64 = block.columns().map(|j| self.coef[j] * self.correlations[j]).sum();
        let excess = shrink * block.pull(self.correlations[block.start]) - self.alpha * block.l1;
        let ridge = self.alpha * block.ridge;
        let conjugate =
            if ridge > 0.0 && excess > 0.0 { 0.5 * excess * (excess / ridge) } else { 0.0 };
        self.alpha * block.value(&self.coef) + conjugate - shrink * inner
    }

    fn columns(&self, blocks: &[usize]) -> Vec<usize> {
        blocks.iter().flat_map(|&at| self.blocks[at].columns()).collect()
    }

    /// The active blocks and the most pressed of those above `threshold`, and how many of these
    /// violate optimality.
    fn working_set(&self, threshold: f64) -> (Vec<usize>, usize) {
        let pressed =
            |&at: &usize| self.pressures[at] > threshold && !self.blocks[at].is_active(&self.coef);
        let mut chosen: Vec<usize> = (0..self.blocks.len()).filter(pressed).collect();
        let most = LEAST_WORKING.max(self.active.len());
        // Without an l1 term every pressure is infinite, and every column will be needed.
        let certain = chosen.iter().filter(|&&at| self.pressures[at].is_infinite()).count();
        if chosen.len() > most + certain {
            let order = |a: &usize, b: &usize| {
                self.pressures[*b].total_cmp(&self.pressures[*a]).then(a.cmp(b))
            };
            chosen.select_nth_unstable_by(most + certain, order);
            chosen.truncate(most + certain);
        }
        let violators = chosen.iter().filter(|&&at| self.pressures[at] > self.alpha).count();
        chosen.extend(&self.active);
        chosen.sort_unstable();
        (chosen, violators)
    }
}

impl Composite for State<'_> {
    fn curvature(&self) -> &[f64] {
        &self.curvature
    }

    fn prox(&mut self, point: &[f64], step: f64, out: &mut [f64]) {
        for block in self.blocks {
            block.prox(point, &self.curvature, self.alpha * step, out);
        }
    }

    fn tangents(&self, image: &[f64], step: f64) -> Vec<Direction> {
        let mut tangents = Vec::new();
        for block in self.blocks {
            block.tangents(image, &self.curvature, self.alpha * step, &mut tangents);
        }
        tangents
    }

    fn review(&mut self, exec: &Exec, coef: &[f64], dual: &[f64]) -> Result<bool> {
        self.coef.copy_from_slice(coef);
        self.residual = self.design.residual(exec, &nonzero(coef))?;
        self.check(exec, Some(dual))?;
        Ok(self.gap.meets(self.target))
    }
}

pub struct Separable<'a> {
    state: State<'a>,
    stopping: Stopping,
    descent: Descent<'a>,
    pivots: Option<Pivots<'a>>,
    newton_step: f64,
    /// The solution before the last, and its `alpha`.
    earlier: Option<(f64, Vec<f64>)>,
    /// Halves each time that coordinate descent has to hand over.
    patience: f64,
    largest: f64,
    steps_left: usize,
    checks: usize,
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
        let mut state = State {
            design,
            blocks,
            alpha: HUGE,
            target: stopping.target(design),
            free: free_span(exec, design, blocks, HUGE)?,
            curvature: newton::curvature(design),
            screen: None,
            coef: vec![0.0; design.n_cols()],
            residual: design.y.clone(),
            correlations: Vec::new(),
            pressures: vec![0.0; blocks.len()],
            active: Vec::new(),
            gap: Gap::UNKNOWN,
        };
        state.check(exec, None)?;
        let mut solver = Self {
            state,
            stopping,
            descent: Descent::new(design, blocks),
            pivots: (blocks.len() == design.n_cols()).then(|| Pivots::new(design, blocks)),
            newton_step: newton::FIRST_STEP,
            earlier: None,
            patience: 1.0,
            largest: f64::INFINITY,
            steps_left: 1,
            checks: 0,
        };
        if blocks.iter().any(|block| block.positive && block.l1 + block.ridge == 0.0) {
            solver.solve(exec, HUGE)?;
            (solver.state.screen, solver.checks) = (None, 0);
            solver.state.check(exec, None)?;
        }
        let state = &mut solver.state;
        let pressure = |block: &Block| block.pressure(&state.correlations, &design.norms, 0.0);
        solver.largest = blocks
            .iter()
            .filter(|block| block.l1 + block.l2 > 0.0)
            .map(pressure)
            .fold(0.0, f64::max);
        (state.alpha, solver.steps_left) = (solver.largest, steps);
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

    /// Solves at `alpha` alone. With more columns than rows a jump from zero would admit far too
    /// many of them, so the penalty falls in a few strides.
    pub fn solve_from_afar(&mut self, exec: &Exec, alpha: f64) -> Result<Outcome> {
        const STRIDE: f64 = 0.3;
        const MOST_STRIDES: usize = 12;
        let (design, max_iter) = (self.state.design, self.stopping.max_iter);
        let (mut level, mut spent) = (self.largest() * STRIDE, 0);
        for _ in
            0..if 2 * design.n_cols() > design.n_rows() && alpha > 0.0 { MOST_STRIDES } else { 0 }
        {
            if level * STRIDE.sqrt() <= alpha || spent >= max_iter / 4 {
                break;
            }
            spent += self.solve_within(exec, level, max_iter / 4 - spent)?.iterations;
            level *= STRIDE;
        }
        let outcome = self.solve_within(exec, alpha, max_iter - spent)?;
        Ok(Outcome { iterations: outcome.iterations + spent, ..outcome })
    }

    fn solve_within(&mut self, exec: &Exec, alpha: f64, budget: usize) -> Result<Outcome> {
        let (design, blocks) = (self.state.design, self.state.blocks);
        let last = std::mem::replace(&mut self.state.alpha, alpha);
        if alpha == 0.0 && last != 0.0 {
            self.state.free = free_span(exec, design, blocks, alpha)?;
        }
        let at_rest = alpha >= self.largest
            && blocks.iter().all(|block| block.l1 > 0.0 || block.ridge == 0.0);
        if at_rest || blocks.iter().all(|block| block.is_free(alpha)) {
            self.check(exec)?;
            return Ok(Outcome::new(self.state.gap, 1, self.stopping, design));
        }
        let mut earlier = self.earlier.replace((last, self.state.coef.clone()));
        // The strong rule of Tibshirani et al. (2012).
        let threshold = alpha - (last - alpha).clamp(0.0, 0.2 * alpha);
        let (mut iterations, mut stalls, mut sweeps) = (0, 0, 0);
        let (mut aim, mut best) = (self.state.target, f64::INFINITY);
        let (mut exact, mut pivoted) = (false, false);
        loop {
            let (chosen, violators) = self.state.working_set(threshold);
            let width = self.state.columns(&chosen).len();
            let sweep_cost = 1.7 * width.max(1) as f64 * design.column_cost();
            let size = (self.state.active.len() + violators) * width / chosen.len().max(1);
            let pivots = self
                .pivots
                .as_mut()
                .filter(|_| stalls < MOST_STALLS / 2 && fits_factor(&self.state, size));
            let exact_cost = match &pivots {
                Some(pivots) => pivots.cost(size, self.steps_left.clamp(1, HORIZON)),
                None => newton::USUAL_STEPS * newton::step_cost(design, size),
            };
            let allowed =
                (self.patience * exact_cost / sweep_cost).min((budget / 2) as f64) as usize;
            let at_once =
                self.patience * exact_cost < FEW_SWEEPS * sweep_cost || exact_cost < NEGLIGIBLE;
            if !exact && (at_once || sweeps >= allowed.max(1)) {
                self.patience *= if at_once { 1.0 } else { 0.5 };
                exact = true;
            }
            let state = &mut self.state;
            if !exact {
                let working = Working { alpha, blocks: &chosen, free: &state.free };
                if let Some(terms) =
                    earlier.take().and_then(|earlier| predict(state, &earlier, last))
                {
                    let residual = design.residual(exec, &terms)?;
                    self.descent.try_move(
                        working,
                        (terms, residual),
                        &mut state.coef,
                        &mut state.residual,
                    );
                }
                // While the working set is still growing, there is no point in solving it well.
                let rough = if violators >= LEAST_WORKING.max(state.active.len()) {
                    0.01 * best
                } else {
                    0.0
                };
                let limit = (allowed.max(1) - sweeps).min(budget - iterations);
                let iterate = (&mut state.coef[..], &mut state.residual);
                let made = self.descent.solve(exec, working, iterate, aim.max(rough), limit)?;
                (sweeps, iterations) = (sweeps + made, iterations + made);
                state.residual = design.residual(exec, &nonzero(&state.coef))?;
            } else if let Some(pivots) = pivots {
                let iterate = (&mut state.coef[..], &state.correlations[..]);
                let (rounds, residual) =
                    pivots.solve(exec, alpha, &chosen, iterate, budget - iterations)?;
                (state.residual, iterations, pivoted) = (residual, iterations + rounds, true);
            } else {
                iterations += self.run_newton(exec, budget - iterations)?;
                break;
            }
            self.check(exec)?;
            let state = &self.state;
            let missed =
                |at: usize| state.pressures[at] > alpha && chosen.binary_search(&at).is_err();
            let complete = !(0..blocks.len()).any(missed);
            // Pivoting is exact once no column is missing, so it does not stop short of that.
            if (state.gap.meets(state.target) && (complete || !pivoted)) || iterations >= budget {
                break;
            }
            if complete {
                aim *= (0.5 * state.target / state.gap.total).clamp(0.01, 0.5);
                stalls += usize::from(exact && state.gap.total > 0.5 * best);
            }
            if stalls >= MOST_STALLS
                || (exact
                    && complete
                    && state.gap.meets(self.stopping.accepted(design))
                    && stalls > 0)
            {
                break;
            }
            best = best.min(state.gap.total);
        }
        if !exact {
            self.patience = 1.0;
        }
        self.steps_left = self.steps_left.saturating_sub(1);
        Ok(Outcome::new(self.state.gap, iterations, self.stopping, design))
    }

    fn check(&mut self, exec: &Exec) -> Result<()> {
        if self.checks < SCREENED_CHECKS
            && (self.checks + 1).max(self.steps_left) >= SCREENED_CHECKS
        {
            self.state.screen = Screen::new(exec, self.state.design)?;
            self.checks = SCREENED_CHECKS;
        }
        self.checks += 1;
        self.state.check(exec, None)
    }

    fn run_newton(&mut self, exec: &Exec, budget: usize) -> Result<usize> {
        let state = &mut self.state;
        let start = state.coef.clone();
        let iterations =
            newton::solve(exec, state.design, state, &start, &mut self.newton_step, budget)?;
        // The next step starts from the correlations of the residual, not of Newton's dual point.
        let gap = state.gap;
        state.check(exec, None)?;
        state.gap = state.gap.min(gap);
        Ok(iterations)
    }
}

fn free_span(exec: &Exec, design: &Design, blocks: &[Block], alpha: f64) -> Result<Span> {
    let columns = blocks.iter().filter(|block| block.is_free(alpha)).flat_map(Block::columns);
    Span::new(exec, design, columns.map(|j| vec![(j, 1.0)]).collect())
}

fn fits_factor(state: &State, size: usize) -> bool {
    let has_ridge = state.blocks.iter().any(|block| block.ridge > 0.0);
    let rows = state.design.n_rows();
    match has_ridge {
        true => size <= MOST_PIVOTS.min(MOST_PIVOTS_PER_ROW * rows + LEAST_WORKING),
        false => size.min(rows) <= MOST_PIVOTS,
    }
}

/// Continues the line through the last two solutions, on which a lasso path stays until a sign
/// changes. The state holds the solution at `last`.
fn predict(state: &State, (before, earlier): &(f64, Vec<f64>), last: f64) -> Option<Direction> {
    let stride = (last - state.alpha) / (before - last);
    if !(stride > 0.0 && stride.is_finite()) {
        return None;
    }
    let mut terms = Vec::new();
    for block in state.active.iter().map(|&at| &state.blocks[at]) {
        let own = &state.coef[block.columns()];
        let mut next = own.to_vec();
        axpy(stride, own, &mut next);
        axpy(-stride, &earlier[block.columns()], &mut next);
        let crossed = next.iter().zip(own).map(|(next, own)| next * own).sum::<f64>() < 0.0;
        terms.extend(
            block.columns().zip(next).map(|(j, value)| (j, if crossed { 0.0 } else { value })),
        );
    }
    Some(terms)
}
