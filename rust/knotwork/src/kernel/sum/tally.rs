//! One query's running sums, and the direct summation that adds a run of points to them.

use std::ops::Range;

use pulp::{Arch, Simd, WithSimd};

use super::KernelSum;
use super::lattice::Window;
use super::pairs::{least, line_dot};
use crate::kdtree::LINE;

/// Points whose heights are computed at once.
const RUN: usize = 512;

/// Working memory, on the stack and aligned for SIMD.
#[repr(C, align(64))]
pub(super) struct Scratch {
    buffer: [f64; RUN],
    pub window: Window,
}

impl Scratch {
    pub fn new() -> Self {
        Self { buffer: [0.0; RUN], window: Window::new() }
    }
}

/// The sums of one query so far. Terms are only ever added, so nothing cancels.
pub(super) struct Tally<'a> {
    pub query: &'a [f64],
    /// The position of the point to leave out, or `usize::MAX`.
    pub own: usize,
    /// One sum for each load, divided by the kernel's height at `nearest`.
    pub sums: &'a mut [f64],
    /// The least argument met. Working relative to it keeps far tails from underflowing.
    pub nearest: f64,
    /// The reduced distance beyond which all points together are within the tolerance.
    pub cutoff: f64,
    /// The first sum at which the cutoff is worth drawing in again.
    review_at: f64,
}

impl<'a> Tally<'a> {
    pub fn new(sum: &KernelSum, query: &'a [f64], own: usize, sums: &'a mut [f64]) -> Self {
        sums.fill(0.0);
        let nearest = if sum.options.kernel.is_compact() { 0.0 } else { f64::INFINITY };
        Self { query, own, sums, nearest, cutoff: sum.support, review_at: f64::MIN_POSITIVE }
    }

    /// Makes the sums relative to the height at `argument`, if that is the nearest yet.
    #[inline]
    fn approach(&mut self, argument: f64, rate: f64) {
        if argument < self.nearest {
            if self.nearest.is_finite() {
                let factor = ((argument - self.nearest) * rate).exp();
                self.sums.iter_mut().for_each(|sum| *sum *= factor);
            }
            (self.nearest, self.review_at) = (argument, f64::MIN_POSITIVE);
        }
    }

    /// The factor that brings terms relative to the height at `argument` to the scale of the sums.
    #[inline]
    pub fn scale_for(&mut self, argument: f64, rate: f64) -> f64 {
        self.approach(argument, rate);
        if argument == self.nearest { 1.0 } else { ((self.nearest - argument) * rate).exp() }
    }

    /// Turns the sums into the log of the first and the means of the others.
    pub fn finish(&mut self, rate: f64) {
        let total = self.sums[0];
        self.sums[1..].iter_mut().for_each(|sum| *sum /= total);
        self.sums[0] =
            if total > 0.0 { total.ln() - self.nearest * rate } else { f64::NEG_INFINITY };
    }
}

impl KernelSum {
    /// Adds the points at `positions` one by one. They are at a reduced distance of `gap` or more.
    #[inline]
    pub(super) fn scan(
        &self,
        positions: Range<usize>,
        gap: f64,
        tally: &mut Tally,
        scratch: &mut Scratch,
    ) {
        /// Covers the difference in rounding between a box's distance and a point's.
        const SLACK: f64 = 1.0 - 1e-9;
        let may_approach =
            !self.options.kernel.is_compact() && SLACK * gap <= self.pairs.reduced(tally.nearest);
        Arch::new().dispatch(Scan {
            sum: self,
            positions,
            may_approach,
            tally,
            buffer: &mut scratch.buffer,
        });
    }

    /// Adds a leaf. Many equal points cost no more than one.
    #[inline]
    pub(super) fn add_leaf(
        &self,
        (node, gap): (usize, f64),
        tally: &mut Tally,
        scratch: &mut Scratch,
    ) {
        let (tree, mut positions) = (&self.sources.tree, self.sources.tree.range(node));
        if positions.len() > self.sources.leaf_size && tree.low(node) == tree.high(node) {
            let own = std::mem::replace(&mut tally.own, usize::MAX);
            let first = positions.start..positions.start + 1;
            let height =
                self.heights(pulp::Scalar::new(), &first, true, tally, &mut scratch.buffer)[0];
            tally.own = own;
            if self.add_whole(node, height, tally) {
                positions = 0..0;
            }
        }
        self.scan(positions, gap, tally, scratch);
        self.tighten(tally);
    }

    /// Adds a node whose points all have one height, unless the point to leave out holds so much
    /// of its weight that subtracting it would cancel.
    pub(super) fn add_whole(&self, node: usize, height: f64, tally: &mut Tally) -> bool {
        let (sources, totals) = (&*self.sources, self.sources.totals(node));
        let holds_own = sources.tree.range(node).contains(&tally.own);
        let own = |column| if holds_own { sources.load(column)[tally.own] } else { 0.0 };
        if own(0) > 0.5 * totals[0] {
            return false;
        }
        for (column, (sum, total)) in tally.sums.iter_mut().zip(totals).enumerate() {
            *sum += height * (total - own(column));
        }
        true
    }

    /// Draws the cutoff in to where even the whole weight would add less than the tolerance.
    #[inline]
    pub(super) fn tighten(&self, tally: &mut Tally) {
        if self.options.kernel.is_compact() || tally.sums[0] < tally.review_at {
            return;
        }
        tally.review_at = 2.0 * tally.sums[0];
        // The exponent alone bounds the log from below, at a fraction of the cost.
        let log_sum = ((tally.sums[0].to_bits() >> 52) as f64 - 1023.0) * std::f64::consts::LN_2;
        let relative = tally.nearest + (self.budget.relative_decay - log_sum) / self.pairs.rate;
        let absolute = self.budget.absolute_decay / self.pairs.rate;
        tally.cutoff = self.pairs.reduced(relative.min(absolute).max(0.0));
    }

    /// The heights of the points at `positions`, on the scale of `tally`, then zeros to a whole line.
    #[inline(always)]
    fn heights<'b, S: Simd>(
        &self,
        simd: S,
        positions: &Range<usize>,
        may_approach: bool,
        tally: &mut Tally,
        buffer: &'b mut [f64],
    ) -> &'b [f64] {
        let (pairs, buffer) = (&self.pairs, &mut buffer[..positions.len().next_multiple_of(LINE)]);
        pairs.distances(simd, &self.sources.tree, positions, tally.query, buffer);
        pairs.arguments(simd, buffer);
        buffer[positions.len()..].fill(f64::INFINITY);
        if positions.contains(&tally.own) {
            buffer[tally.own - positions.start] = f64::INFINITY;
        }
        if may_approach {
            tally.approach(least(simd, buffer), pairs.rate);
        }
        pairs.heights(simd, tally.nearest.min(f64::MAX), buffer);
        buffer
    }
}

struct Scan<'a, 'q> {
    sum: &'a KernelSum,
    positions: Range<usize>,
    may_approach: bool,
    tally: &'a mut Tally<'q>,
    buffer: &'a mut [f64],
}

impl WithSimd for Scan<'_, '_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { sum, mut positions, may_approach, tally, buffer } = self;
        while !positions.is_empty() {
            let run = positions.start..positions.end.min(positions.start + RUN);
            let heights = sum.heights(simd, &run, may_approach, tally, buffer);
            for (column, total) in tally.sums.iter_mut().enumerate() {
                *total += line_dot(simd, heights, sum.sources.padded(column, &run));
            }
            positions.start = run.end;
        }
    }
}
