//! An iterate under the fused penalty, with its gap and its exact finish.

use crate::num::linalg::Llt;
use crate::num::simd::{self, axpy, dot};
use crate::sparse::prox::{FusedProx, Graph, Labels};
use crate::sparse::regression::problem::design::{Design, Direction, nonzero};
use crate::sparse::regression::problem::span::Span;
use crate::sparse::regression::solve::certificate::{Gap, NOISE};
use crate::sparse::regression::solve::newton::{self, Composite};
use crate::{Exec, Result};

/// An exact finish is tried on blocks that still change if it costs at most this many passes.
const CHEAP_FINISH: f64 = 12.0;

/// Columns whose squares differ by more than this factor get steps of their own, which makes the
/// proximal operator slower.
const UNEVEN: f64 = 25.0;
/// No column's square counts as less than this share of the usual one.
const FLOOR: f64 = 0.01;

/// The best iterate so far at one pair of penalties.
pub(super) struct State<'a> {
    pub design: &'a Design,
    pub graph: &'a Graph,
    pub prox: FusedProx<'a>,
    pub curvature: Vec<f64>,
    /// Whether all columns have the same curvature.
    even: bool,
    /// The least norm of a column that is not empty.
    least_norm: f64,
    pub alpha: f64,
    pub fusion: f64,
    pub target: f64,
    pub free: Span,
    pub coef: Vec<f64>,
    pub gap: Gap,
    /// The blocks of the last iterate reviewed, and whether they were solved.
    pub last: (Vec<Direction>, bool),
}

impl<'a> State<'a> {
    pub fn new(exec: &Exec, design: &'a Design, graph: &'a Graph, target: f64) -> Result<Self> {
        // A tiny column gains nothing from a step of its own, which would cost the operator its digits.
        let floor = newton::usual_square(design) * FLOOR;
        let mut curvature: Vec<f64> =
            design.squares.iter().map(|square| square.max(floor)).collect();
        let [least, largest] = simd::range(&curvature);
        let even = largest <= UNEVEN * least;
        if even {
            let mean = simd::sum(&curvature) / curvature.len() as f64;
            curvature.fill(mean);
        }
        Ok(Self {
            design,
            graph,
            prox: FusedProx::new(graph),
            curvature,
            even,
            least_norm: simd::range(&newton::curvature(design))[0].sqrt(),
            alpha: 1.0,
            fusion: 1.0,
            target,
            free: Span::new(exec, design, Vec::new())?,
            coef: vec![0.0; design.n_cols()],
            gap: Gap::UNKNOWN,
            last: (Vec::new(), false),
        })
    }

    pub fn set_penalties(&mut self, exec: &Exec, alpha: f64, fusion: f64) -> Result<()> {
        if (alpha == 0.0, fusion == 0.0) != (self.alpha == 0.0, self.fusion == 0.0) {
            let free = match (alpha > 0.0, fusion > 0.0) {
                (true, _) => Vec::new(),
                (false, true) => members(&self.graph.components()),
                (false, false) => members(&singletons(self.coef.len())),
            };
            self.free = Span::new(exec, self.design, free)?;
        }
        (self.alpha, self.fusion, self.gap, self.last.1) = (alpha, fusion, Gap::UNKNOWN, false);
        Ok(())
    }

    /// The connected sets of equal coefficients that the penalty does not hold at zero.
    pub fn blocks(&self, coef: &[f64]) -> Vec<Direction> {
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
        let widened = |penalty: f64| {
            if penalty > 0.0 { penalty + NOISE * magnitude * self.least_norm } else { 0.0 }
        };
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
        let Some(factor) = Llt::new(exec, newton::smaller_gram(exec, &images)?)? else {
            return Ok(None);
        };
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

fn singletons(count: usize) -> Labels {
    Labels { of: (0..count as u32).collect(), count }
}

/// The indicator of each label.
fn members(labels: &Labels) -> Vec<Direction> {
    let mut members = vec![Vec::new(); labels.count];
    labels.of.iter().enumerate().for_each(|(j, &label)| members[label as usize].push((j, 1.0)));
    members
}
