//! The exact fused prox on a chain: minimise ½ Σ wᵢ(yᵢ − bᵢ)² + Σ cᵢ|bᵢ₊₁ − bᵢ|, in linear time.
//!
//! The running sum uᵢ = Σⱼ≤ᵢ wⱼ(yⱼ − bⱼ) is a flow along the chain. The fit is optimal when |uᵢ| ≤
//! cᵢ, with uᵢ = cᵢ where it steps down and −cᵢ where it steps up: the taut string of Davies and
//! Kovac (2001). A forward scan finds each segment, but reads on past its end and so is quadratic
//! on smooth data. Once it has read too much, two convex hulls take over, which cost more for each
//! point and read it once. Where segments are very short, windows find them a vector at a time.

use std::ops::Range;

/// A step this small beside the data around it is rounding: the two sides are one segment.
pub(super) const TIE: f64 = 16.0 * f64::EPSILON;
/// The points before a step that count as around it.
const TIE_POINTS: usize = 16;
/// The first window in which [`Chain::certain_jump`] looks.
const FIRST_WINDOW: usize = 256;

/// A chain, or a stretch of one whose end flows are known.
#[derive(Clone, Copy)]
pub(crate) struct Chain<'a> {
    pub y: &'a [f64],
    /// Positive; ones if absent.
    pub weights: Option<&'a [f64]>,
    /// One fewer than the points; ones if absent.
    pub edge_weights: Option<&'a [f64]>,
    pub fusion: f64,
    /// The flow into the first point and out of the last: zero for a whole chain.
    pub ends: [f64; 2],
}

/// The most that an edge can carry. An edge of weight zero carries nothing, even at infinite
/// fusion.
#[inline(always)]
pub(crate) fn capacity(fusion: f64, edge_weight: f64) -> f64 {
    if edge_weight == 0.0 { 0.0 } else { fusion * edge_weight }
}

/// One instruction, where `max` spends more on NaN.
#[inline(always)]
pub(super) fn larger(a: f64, b: f64) -> f64 {
    if a > b { a } else { b }
}

#[inline(always)]
pub(super) fn smaller(a: f64, b: f64) -> f64 {
    if a < b { a } else { b }
}

/// Adds `terms` to `sum` one after another, but in fours, so that not every addition waits.
#[inline(always)]
pub(crate) fn running_sums<const N: usize>(mut sum: f64, terms: &[f64; N], sums: &mut [f64; N]) {
    for (sums, &[a, b, c, d]) in sums.as_chunks_mut().0.iter_mut().zip(terms.as_chunks().0) {
        *sums = [sum + a, sum + (a + b), sum + (a + b + c), sum + (a + b + c + d)];
        sum = sums[3];
    }
}

/// A settled segment: it stops before `end`, and passes `outflow` on.
#[derive(Clone, Copy)]
pub(super) struct Settled {
    pub end: usize,
    pub value: f64,
    pub outflow: f64,
}

impl<'a> Chain<'a> {
    /// The points in `range`, with the given end flows.
    pub fn part(&self, range: Range<usize>, ends: [f64; 2]) -> Chain<'a> {
        Chain {
            y: &self.y[range.clone()],
            weights: self.weights.map(|weights| &weights[range.clone()]),
            edge_weights: self.edge_weights.map(|edges| &edges[range.start..range.end - 1]),
            fusion: self.fusion,
            ends,
        }
    }

    /// Whether all weights are one, which the hot loops are compiled for apart.
    pub fn is_plain(&self) -> bool {
        self.weights.is_none() && self.edge_weights.is_none()
    }

    #[inline(always)]
    pub fn weight<const PLAIN: bool>(&self, point: usize) -> f64 {
        match self.weights {
            Some(weights) if !PLAIN => weights[point],
            _ => 1.0,
        }
    }

    /// The capacity of the edge after `point`.
    #[inline(always)]
    pub fn capacity<const PLAIN: bool>(&self, point: usize) -> f64 {
        match self.edge_weights {
            Some(edges) if !PLAIN => capacity(self.fusion, edges[point]),
            _ => self.fusion,
        }
    }

    /// Writes the minimiser to `out`.
    pub fn solve(&self, out: &mut [f64]) {
        if self.fusion == 0.0 {
            out.copy_from_slice(self.y);
        } else if self.is_plain() {
            self.solve_by_scan::<true>(out);
        } else {
            self.solve_by_scan::<false>(out);
        }
    }

    /// A jump of the whole solution, found from at most `reach` points after `from`: the first
    /// point beyond it, and the flow across it.
    ///
    /// Raising the end flows of a window can only raise the flows inside. So a step up that
    /// survives the largest end flows is there whatever the true ones are, and likewise a step
    /// down.
    pub fn certain_jump(&self, from: usize, reach: usize) -> Option<(usize, f64)> {
        let mut fit = Vec::new();
        let mut window = FIRST_WINDOW;
        while window <= reach {
            fit.resize(window, 0.0);
            let limits = [from - 1, from + window - 1].map(|edge| self.capacity::<false>(edge));
            if !(limits[0] + limits[1]).is_finite() {
                return None;
            }
            for side in [1.0, -1.0] {
                self.part(from..from + window, limits.map(|limit| side * limit)).solve(&mut fit);
                if let Some(at) = fit.windows(2).position(|pair| side * (pair[1] - pair[0]) > 0.0) {
                    return Some((from + at + 1, -side * self.capacity::<false>(from + at)));
                }
            }
            window *= 4;
        }
        None
    }

    /// Writes the segment `next`, which follows `done`.
    #[inline(always)]
    pub(super) fn settle<const PLAIN: bool>(
        &self,
        done: Settled,
        mut next: Settled,
        out: &mut [f64],
    ) -> Settled {
        // The data in a segment lie within a few flows of its value, which rules out most steps
        // cheaply.
        let rise = next.value - done.value;
        let reach = 4.0 * done.outflow.abs() / self.weight::<PLAIN>(done.end);
        if rise.abs() <= TIE * (next.value.abs() + reach) {
            let near = &self.y[done.end.saturating_sub(TIE_POINTS)..next.end];
            let size = near.iter().fold(0.0, |size, y| if y.abs() > size { y.abs() } else { size });
            // Only rounding can step against the flow.
            if rise.abs() <= TIE * size || rise * done.outflow.signum() > 0.0 {
                next.value = done.value;
            }
        }
        // Writing past the end spares a short segment a mispredicted loop; the next overwrites it.
        match out[done.end..].first_chunk_mut::<8>() {
            Some(chunk) if next.end - done.end <= 8 => *chunk = [next.value; 8],
            _ => out[done.end..next.end].fill(next.value),
        }
        next
    }
}
