//! An iterate under a penalty on blocks, with its check: screening of all blocks, and the gap.

use super::blocks::Block;
use super::certificate::{Gap, NOISE};
use super::newton::{self, Composite};
use crate::num::simd::{dot, vectorize};
use crate::sparse::regression::problem::design::{Design, Direction};
use crate::sparse::regression::problem::scanner::{Estimate, Scanner};
use crate::sparse::regression::problem::span::Span;
use crate::{Exec, Result};

pub struct State<'a> {
    pub design: &'a Design,
    pub blocks: &'a [Block],
    pub alpha: f64,
    pub target: f64,
    pub free: Span,
    scanner: Scanner<'a>,
    /// The widest margin, relative to `alpha`, with which a check is tried without a scan.
    widest: f64,
    /// About how many checks are still to come.
    pub expected: usize,
    pub coef: Vec<f64>,
    pub residual: Vec<f64>,
    /// Exact for blocks that are active or near their threshold, and close for the others.
    pub correlations: Vec<f64>,
    /// The blocks that are not zero.
    pub active: Vec<usize>,
    /// The others that the last check found to violate optimality.
    pub violators: Vec<usize>,
    pub gap: Gap,
    /// The least objective that Newton's method has met, and its coefficients.
    pub best: (f64, Vec<f64>),
    curvature: Vec<f64>,
    /// For each block `l1 + l2`, apart from the rest so that screening reads little memory.
    strengths: Vec<f64>,
}

impl<'a> State<'a> {
    /// Checked, with the free blocks fitted and all others at zero.
    pub fn new(
        exec: &Exec,
        design: &'a Design,
        blocks: &'a [Block],
        alpha: f64,
        target: f64,
    ) -> Result<Self> {
        let mut state = Self {
            design,
            blocks,
            alpha,
            target,
            free: Span::new(exec, design, Vec::new())?,
            scanner: Scanner::new(design),
            widest: f64::INFINITY,
            expected: 0,
            coef: vec![0.0; design.n_cols()],
            residual: design.y.clone(),
            correlations: Vec::new(),
            best: (f64::INFINITY, Vec::new()),
            active: Vec::new(),
            violators: Vec::new(),
            gap: Gap::UNKNOWN,
            curvature: newton::curvature(design),
            strengths: blocks.iter().map(|block| block.l1 + block.l2).collect(),
        };
        state.fit_free(exec)?;
        state.check(exec, None)?;
        Ok(state)
    }

    /// Finds the blocks that are free at this `alpha`, and fits them.
    pub fn fit_free(&mut self, exec: &Exec) -> Result<()> {
        let columns =
            self.blocks.iter().filter(|block| block.is_free(self.alpha)).flat_map(Block::columns);
        self.free = Span::new(exec, self.design, columns.map(|j| vec![(j, 1.0)]).collect())?;
        self.free.absorb(&mut self.coef, &mut self.residual);
        self.find_active(0..self.blocks.len());
        Ok(())
    }

    /// Updates the active blocks, all of which must be among the rising `candidates`.
    pub fn find_active(&mut self, candidates: impl Iterator<Item = usize>) {
        let is_active = |block: &Block| block.is_active(&self.coef) || block.is_free(self.alpha);
        self.active = candidates.filter(|&at| is_active(&self.blocks[at])).collect();
    }

    /// Takes `coef` as the iterate, unchecked.
    pub fn move_to(&mut self, exec: &Exec, coef: &[f64]) -> Result<()> {
        self.coef.copy_from_slice(coef);
        self.find_active(0..self.blocks.len());
        self.residual = self.design.residual(exec, &self.terms())?;
        Ok(())
    }

    pub fn columns(&self, blocks: &[usize]) -> impl Iterator<Item = usize> {
        blocks.iter().flat_map(|&at| self.blocks[at].columns())
    }

    /// The coefficients of the active blocks.
    pub fn terms(&self) -> Direction {
        self.columns(&self.active).map(|j| (j, self.coef[j])).collect()
    }

    pub fn objective(&self) -> f64 {
        let penalty: f64 = self.active.iter().map(|&at| self.blocks[at].value(&self.coef)).sum();
        0.5 * dot(&self.residual, &self.residual) + self.alpha * penalty
    }

    /// Finds the gap, with the residual or with `dual` as the dual point.
    pub fn check(&mut self, exec: &Exec, dual: Option<&[f64]>) -> Result<()> {
        let (design, alpha) = (self.design, self.alpha);
        self.free.absorb(&mut self.coef, &mut self.residual);
        let mut dual = dual.unwrap_or(&self.residual).to_vec();
        self.free.project(&mut dual);
        let (margin, near) = self.screen(exec, &dual)?;
        let close = [&self.active[..], &near].concat();
        if margin > 0.0 {
            let columns: Vec<usize> = self.columns(&close).collect();
            let exact = design.correlations_of(exec, &columns, &dual)?;
            columns.iter().zip(exact).for_each(|(&j, exact)| self.correlations[j] = exact);
        }
        let magnitude = design.magnitude(&self.terms());
        let pressure = |at: usize| {
            self.blocks[at].pressure(&self.correlations, &design.norms, -NOISE * magnitude)
        };
        self.violators = near.into_iter().filter(|&at| pressure(at) > alpha).collect();
        let close = [&self.active[..], &self.violators].concat();
        // The dual point shrinks until it is feasible. Under a ridge term it need not.
        let (mut most, mut needed) = (alpha, alpha);
        for &at in close.iter().filter(|&&at| !self.blocks[at].is_free(alpha)) {
            let pressure = pressure(at);
            most = most.max(pressure);
            needed = needed.max(if alpha * self.blocks[at].ridge > 0.0 { 0.0 } else { pressure });
        }
        let gap = |pressure: f64| {
            let shrink = if pressure > alpha { alpha / pressure } else { 1.0 };
            let slack = close
                .iter()
                .map(|&at| self.slack(&self.blocks[at], shrink, NOISE * magnitude))
                .sum();
            Gap::new(&self.residual, &dual, shrink, slack, magnitude)
        };
        self.gap = if needed < most { gap(most).min(gap(needed)) } else { gap(most) };
        Ok(())
    }

    /// Estimates all correlations. Returns their margin, and the inactive blocks that may violate
    /// optimality within it.
    fn screen(&mut self, exec: &Exec, dual: &[f64]) -> Result<(f64, Vec<usize>)> {
        if let Some(Estimate { correlations, margin }) =
            self.scanner.recall(dual, self.widest * self.alpha)
        {
            self.correlations = correlations;
            let near = self.above(self.alpha, margin);
            if self.columns(&near).count() <= self.scanner.worth() {
                return Ok((margin, near));
            }
            self.widest = 0.9 * margin / self.alpha;
        }
        let Estimate { correlations, margin } = self.scanner.scan(exec, dual, self.expected)?;
        self.correlations = correlations;
        Ok((margin, self.above(self.alpha, margin)))
    }

    /// Makes every correlation exact.
    pub fn correlate(&mut self, exec: &Exec) -> Result<()> {
        self.correlations = self.design.correlations(exec, &self.residual)?;
        Ok(())
    }

    /// The inactive blocks, in order, whose pressure may exceed `level` within `margin`.
    fn above(&self, level: f64, margin: f64) -> Vec<usize> {
        const LANES: usize = 16;
        let (correlations, norms, mut found) = (&self.correlations, &self.design.norms, Vec::new());
        if self.blocks.len() == correlations.len() {
            let runs = correlations
                .chunks(LANES)
                .zip(norms.chunks(LANES))
                .zip(self.strengths.chunks(LANES));
            vectorize(
                #[inline(always)]
                || {
                    for (run, ((correlations, norms), strengths)) in runs.enumerate() {
                        let is_above = |at: usize| {
                            correlations[at].abs() + margin * norms[at] > level * strengths[at]
                        };
                        let mut mask =
                            match (correlations.len(), norms.len(), strengths.len()) {
                                (LANES, LANES, LANES) => (0..LANES)
                                    .fold(0, |mask, at| mask | u64::from(is_above(at)) << at),
                                (len, ..) => (0..len)
                                    .fold(0, |mask, at| mask | u64::from(is_above(at)) << at),
                            };
                        while mask != 0 {
                            found.push(run * LANES + mask.trailing_zeros() as usize);
                            mask &= mask - 1;
                        }
                    }
                },
            );
        } else {
            for (at, (block, strength)) in self.blocks.iter().zip(&self.strengths).enumerate() {
                let inverse = 1.0 / (level * strength).max(f64::MIN_POSITIVE);
                let sizes = correlations[block.columns()].iter().zip(&norms[block.columns()]);
                if sizes
                    .map(|(correlation, norm)| {
                        ((correlation.abs() + margin * norm) * inverse).powi(2)
                    })
                    .sum::<f64>()
                    > 1.0
                {
                    found.push(at);
                }
            }
        }
        let mut active = self.active.iter().peekable();
        found.retain(|at| {
            while active.next_if(|&known| known < at).is_some() {}
            active.peek() != Some(&at)
        });
        found
    }

    /// One block's term of the gap: its penalty, plus the conjugate, less their inner product.
    fn slack(&self, block: &Block, shrink: f64, noise: f64) -> f64 {
        let inner: f64 = block.columns().map(|j| self.coef[j] * self.correlations[j]).sum();
        let pull =
            block.pull(self.correlations[block.start]) - noise * self.design.norms[block.start];
        let excess = shrink * pull - self.alpha * block.l1;
        let ridge = self.alpha * block.ridge;
        let conjugate =
            if ridge > 0.0 && excess > 0.0 { 0.5 * excess * (excess / ridge) } else { 0.0 };
        self.alpha * block.value(&self.coef) + conjugate - shrink * inner
    }

    /// The active blocks and the `most` pressed of those above `level`, and how many of these
    /// violate optimality.
    pub fn working_set(&self, level: f64, most: usize) -> (Vec<usize>, usize) {
        let pressed =
            |at: usize| (at, self.blocks[at].pressure(&self.correlations, &self.design.norms, 0.0));
        let mut chosen: Vec<(usize, f64)> = self
            .above(level, 0.0)
            .into_iter()
            .map(pressed)
            .filter(|pressed| pressed.1 > level)
            .collect();
        // Without an l1 term every pressure is infinite, and every column will be needed.
        let most = most + chosen.iter().filter(|pressed| pressed.1.is_infinite()).count();
        if chosen.len() > most {
            chosen.select_nth_unstable_by(most, |a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
            chosen.truncate(most);
        }
        let violators = chosen.iter().filter(|pressed| pressed.1 > self.alpha).count();
        let mut chosen: Vec<usize> =
            chosen.iter().map(|pressed| pressed.0).chain(self.active.iter().copied()).collect();
        chosen.sort();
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
        self.move_to(exec, coef)?;
        self.check(exec, Some(dual))?;
        if self.objective() < self.best.0 {
            self.best = (self.objective(), self.coef.clone());
        }
        Ok(self.gap.meets(self.target))
    }
}
