//! The exact fused prox on a chain: minimise ½ Σ wᵢ(yᵢ − bᵢ)² + Σ cᵢ|bᵢ₊₁ − bᵢ|, in linear time.
//!
//! The running sum uᵢ = Σⱼ≤ᵢ wⱼ(yⱼ − bⱼ) is a flow along the chain. The fit is optimal when |uᵢ| ≤ cᵢ,
//! with uᵢ = cᵢ where it steps down and −cᵢ where it steps up: the taut string of Davies and
//! Kovac (2001). A forward scan finds each segment with no memory, but reads on past its end and
//! so is quadratic on smooth data. Once it has read too much, two convex hulls take over, which
//! cost more for each point and read it once.

use std::collections::VecDeque;
use std::hint::select_unpredictable;
use std::ops::Range;

/// A step this small beside the values it joins is rounding: the two sides are one segment.
const TIE: f64 = 16.0 * f64::EPSILON;
/// The hulls cost about as much for one point as this many steps of the scan.
const SCAN_STEPS_PER_POINT: usize = 8;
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

/// The most that an edge can carry. An edge of weight zero carries nothing, even at infinite fusion.
#[inline(always)]
pub(crate) fn capacity(fusion: f64, edge_weight: f64) -> f64 {
    if edge_weight == 0.0 { 0.0 } else { fusion * edge_weight }
}

/// A settled segment: it stops before `end`, and passes `outflow` on.
#[derive(Clone, Copy)]
struct Settled {
    end: usize,
    value: f64,
    outflow: f64,
}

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

    /// A jump of the whole solution, found from at most `reach` points after `from`: the first point
    /// beyond it, and the flow across it.
    ///
    /// Raising the end flows of a window can only raise the flows inside. So a step up that
    /// survives the largest end flows is there whatever the true ones are, and likewise a step down.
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

    fn solve_by_scan<const PLAIN: bool>(&self, out: &mut [f64]) {
        let n = self.y.len();
        let mut done = Settled { end: 0, value: f64::NAN, outflow: self.ends[0] };
        let mut steps = 0;
        while done.end < n {
            if steps > SCAN_STEPS_PER_POINT * done.end + 2 * n {
                return self.solve_by_hulls::<PLAIN>(done, out);
            }
            let (next, reached) = match self.lone_point::<PLAIN>(done.end, done.outflow) {
                Some(next) => (next, next.end),
                None => self.scan::<PLAIN>(done.end, done.outflow),
            };
            steps += reached - done.end;
            done = self.settle(done, next, out);
        }
    }

    /// The segment at `start`, if the next point is too far off to join it. Under a light penalty
    /// most are like this, and the test spares them the scan's long chain of dependent steps.
    #[inline(always)]
    fn lone_point<const PLAIN: bool>(&self, start: usize, inflow: f64) -> Option<Settled> {
        let &[here, next, _] = self.y[start..].first_chunk()?;
        let (weight, limit) = (self.weight::<PLAIN>(start), self.capacity::<PLAIN>(start));
        let next_moves =
            (limit + self.capacity::<PLAIN>(start + 1)) / self.weight::<PLAIN>(start + 1);
        let fall = (here - next) + inflow / weight;
        let outflow = limit.copysign(fall);
        let value = here + (inflow - outflow) / weight;
        (fall.abs() > limit / weight + next_moves).then_some(Settled {
            end: start + 1,
            value,
            outflow,
        })
    }

    /// The segment that begins at `start`, and the point at which that became certain.
    ///
    /// Each point bounds the segment's level from both sides. When the bounds cross, the segment
    /// ends at the point that set the older of the two.
    #[inline(always)]
    fn scan<const PLAIN: bool>(&self, start: usize, inflow: f64) -> (Settled, usize) {
        let last = self.y.len() - 1;
        // Sums are taken from the first value, so that an offset costs no digits.
        let origin = self.y[start];
        let (mut excess, mut weight) = (0.0, 0.0);
        let (mut floor, mut ceiling) = (f64::NEG_INFINITY, f64::INFINITY);
        let (mut floor_at, mut ceiling_at) = (start, start);
        let mut point = start;
        let steps_down = loop {
            let w = self.weight::<PLAIN>(point);
            excess += w * (self.y[point] - origin);
            weight += w;
            if point == last {
                let level = (excess + (inflow - self.ends[1])) / weight;
                if level < floor || level > ceiling {
                    break level < floor;
                }
                let whole = Settled { end: last + 1, value: origin + level, outflow: self.ends[1] };
                return (whole, point);
            }
            let (limit, share) = (self.capacity::<PLAIN>(point), 1.0 / weight);
            let low = (excess + (inflow - limit)) * share;
            let high = (excess + (inflow + limit)) * share;
            floor_at = select_unpredictable(low >= floor, point, floor_at);
            ceiling_at = select_unpredictable(high <= ceiling, point, ceiling_at);
            floor = if floor > low { floor } else { low };
            ceiling = if ceiling < high { ceiling } else { high };
            if floor > ceiling {
                break floor_at < ceiling_at;
            }
            point += 1;
        };
        let (at, level, side) =
            select_unpredictable(steps_down, (floor_at, floor, 1.0), (ceiling_at, ceiling, -1.0));
        let outflow = side * self.capacity::<PLAIN>(at);
        (Settled { end: at + 1, value: origin + level, outflow }, point)
    }

    /// Writes the segment `next`, which follows `done`.
    #[inline(always)]
    fn settle(&self, done: Settled, mut next: Settled, out: &mut [f64]) -> Settled {
        if (next.value - done.value).abs() <= TIE * (next.value.abs() + self.y[done.end].abs()) {
            next.value = done.value;
        }
        // Writing past the end spares a short segment a mispredicted loop; the next overwrites it.
        match out[done.end..].first_chunk_mut::<8>() {
            Some(chunk) if next.end - done.end <= 8 => *chunk = [next.value; 8],
            _ => out[done.end..next.end].fill(next.value),
        }
        next
    }

    /// Solves what follows `done`, reading each point once.
    ///
    /// One hull holds the segments that would follow if every step were down, the other if every
    /// step were up. A segment is certain once the other hull has shrunk to one span that passes it.
    fn solve_by_hulls<const PLAIN: bool>(&self, mut done: Settled, out: &mut [f64]) {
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
        self.settle(done, Settled { end: span.end, value, outflow: span.outflow }, out)
    }
}
