//! The taut string by two convex hulls, which reads each point of a chain once.

use std::collections::VecDeque;

use super::chain::{Chain, Settled};

/// A straight piece of a hull. `excess` is Σ w(y − origin) over its points.
#[derive(Clone, Copy)]
struct Span {
    end: usize,
    excess: f64,
    weight: f64,
    inflow: f64,
    outflow: f64,
}

impl Span {
    #[inline(always)]
    fn mass(&self) -> f64 {
        self.excess + (self.inflow - self.outflow)
    }

    /// Whether its level lies beyond the other's, upwards for a `side` of 1 and downwards for −1.
    #[inline(always)]
    fn passes(&self, other: &Span, side: f64) -> bool {
        side * self.mass() * other.weight > side * other.mass() * self.weight
    }
}

impl Chain<'_> {
    /// Solves what follows `done`, reading each point once.
    ///
    /// One hull holds the segments that would follow if every step were down, the other if every
    /// step were up. A segment is certain once the other hull has shrunk to one span that passes
    /// it.
    #[inline(never)]
    pub(super) fn solve_by_hulls<const PLAIN: bool>(&self, mut done: Settled, out: &mut [f64]) {
        let n = self.y.len();
        let origin = self.y[done.end];
        let (mut falling, mut rising) = (VecDeque::new(), VecDeque::new());
        let mut inflows = [done.outflow; 2];
        for point in done.end..n {
            let weight = self.weight::<PLAIN>(point);
            let excess = weight * (self.y[point] - origin);
            let outflows = if point + 1 == n {
                [self.ends[1]; 2]
            } else {
                [self.capacity::<PLAIN>(point), -self.capacity::<PLAIN>(point)]
            };
            let span = |hull: usize| Span {
                end: point + 1,
                excess,
                weight,
                inflow: inflows[hull],
                outflow: outflows[hull],
            };
            self.extend::<PLAIN>(span(0), 1.0, &mut falling, &mut rising, &mut done, out);
            self.extend::<PLAIN>(span(1), -1.0, &mut rising, &mut falling, &mut done, out);
            inflows = outflows;
        }
        // Both hulls now end at the same flow, so they differ by rounding at most.
        for span in falling {
            done = self.settle_span::<PLAIN>(done, &span, out);
        }
    }

    /// Adds a point's span to `hull`, and settles the segments of `other` that it passes.
    #[inline(always)]
    fn extend<const PLAIN: bool>(
        &self,
        mut span: Span,
        side: f64,
        hull: &mut VecDeque<Span>,
        other: &mut VecDeque<Span>,
        done: &mut Settled,
        out: &mut [f64],
    ) {
        // An infinite capacity gives NaN, which must merge too.
        while let Some(back) = hull.back().filter(|back| !back.passes(&span, side)) {
            span.excess += back.excess;
            span.weight += back.weight;
            span.inflow = back.inflow;
            hull.pop_back();
        }
        if hull.is_empty() {
            while let Some(front) =
                other.front().filter(|front| front.end < span.end && span.passes(front, side))
            {
                *done = self.settle_span::<PLAIN>(*done, front, out);
                span.excess -= front.excess;
                span.weight -= front.weight;
                span.inflow = front.outflow;
                other.pop_front();
            }
        }
        hull.push_back(span);
    }

    /// Writes a span's segment, summed afresh: the hulls' sums have been through subtractions.
    #[inline(always)]
    fn settle_span<const PLAIN: bool>(
        &self,
        done: Settled,
        span: &Span,
        out: &mut [f64],
    ) -> Settled {
        let origin = self.y[done.end];
        let (mut excess, mut weight) = (0.0, 0.0);
        for point in done.end..span.end {
            excess += self.weight::<PLAIN>(point) * (self.y[point] - origin);
            weight += self.weight::<PLAIN>(point);
        }
        let value = origin + (excess + (done.outflow - span.outflow)) / weight;
        self.settle::<PLAIN>(done, Settled { end: span.end, value, outflow: span.outflow }, out)
    }
}
