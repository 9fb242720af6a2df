//! A long chain, cut at jumps that are certain into stretches that threads solve and certify apart.

use super::segments::{Part, Segments, Tally};
use crate::num::simd::{dot, vectorize};
use crate::sparse::prox::{Chain, capacity, clip};
use crate::{Exec, Result};

/// A stretch of up to this many points is solved whole, and read again while it is in cache.
const STRETCH_POINTS: usize = 1 << 15;
/// The search for a certain jump reads at most one point in this many.
const SEARCH_SHARE: usize = 16;
/// The points that [`tally`] reads at a time; a place among them fits in a byte.
const BLOCK: usize = 256;

/// Writes the exact fit of a whole chain to `out`, and certifies it.
pub(super) fn solve(chain: &Chain, exec: &Exec, out: &mut [f64]) -> Result<Tally> {
    solve_stretch(chain, 0, exec, out)
}

fn solve_stretch(chain: &Chain, offset: usize, exec: &Exec, out: &mut [f64]) -> Result<Tally> {
    exec.check()?;
    let n = out.len();
    let jump = (n > STRETCH_POINTS).then(|| chain.certain_jump(n / 2, n / SEARCH_SHARE)).flatten();
    let Some((at, flow)) = jump else {
        chain.solve(out);
        return Ok(tally(chain, offset, out));
    };
    let (left, right) = out.split_at_mut(at);
    let (first, second) = exec.join(
        || solve_stretch(&chain.part(0..at, [chain.ends[0], flow]), offset, exec, left),
        || solve_stretch(&chain.part(at..n, [flow, chain.ends[1]]), offset + at, exec, right),
    );
    let (mut whole, second) = (first?, second?);
    let fall = out[at - 1] - out[at];
    whole.segments.parts.extend(second.segments.parts);
    whole.segments.points = second.segments.points;
    whole.rss += second.rss;
    whole.variation +=
        second.variation + chain.edge_weights.map_or(1.0, |edges| edges[at - 1]) * fall.abs();
    whole.gap += second.gap + (flow.abs() * fall.abs() - flow * fall);
    Ok(whole)
}

/// Reads a fit through, for a stretch that starts at point `offset`.
///
/// The dual point is the running sum of the residuals, moved to its limit where the fit jumps and
/// clipped elsewhere. The gap is half the weighted square of what the moves leave unbalanced, and
/// means nothing if a weight is zero.
pub(super) fn tally(chain: &Chain, offset: usize, values: &[f64]) -> Tally {
    let mut reader = Reader::new(offset, chain.ends[0]);
    let (last, ones) = (values.len() - 1, [1.0; BLOCK]);
    for first in (0..last).step_by(BLOCK) {
        let block = first..last.min(first + BLOCK);
        let [weights, edge_weights] = [chain.weights, chain.edge_weights]
            .map(|given| given.map_or(&ones[..block.len()], |given| &given[block.clone()]));
        vectorize(
            #[inline(always)]
            || reader.read(&chain.y[block], weights, edge_weights, &values[first..], chain.fusion),
        );
    }
    let Reader { mut tally, mut part, open, flows, .. } = reader;
    let (weight, residual) = (chain.weight::<false>(last), chain.y[last] - values[last]);
    tally.rss += weight * residual * residual;
    tally.gap += 0.5 * (weight * residual + flows[0] - chain.ends[1]).powi(2) / weight;
    part.means.push(values[last] + (open[0] + weight * residual) / (open[1] + weight));
    tally.segments = Segments { points: offset + values.len(), parts: vec![part], labels: None };
    tally
}

/// The state of [`tally`] between blocks. Only the running sums are scalar, and nothing branches on the data.
struct Reader {
    tally: Tally,
    part: Part,
    /// The first point of the next block.
    point: usize,
    /// The residuals' sum and the weight so far in the unfinished segment.
    open: [f64; 2],
    /// The flow into the unfinished segment.
    inflow: f64,
    /// The dual before each point of a block, and after its last.
    flows: [f64; BLOCK + 1],
    residuals: [f64; BLOCK],
    weighted: [f64; BLOCK],
    falls: [f64; BLOCK],
    sums: [f64; BLOCK],
    totals: [f64; BLOCK],
    ends: [u8; BLOCK],
}

impl Reader {
    fn new(point: usize, inflow: f64) -> Self {
        Self {
            tally: Tally::default(),
            part: Part { starts: vec![point as u32], means: Vec::new() },
            point,
            open: [0.0; 2],
            inflow,
            flows: [inflow; BLOCK + 1],
            residuals: [0.0; BLOCK],
            weighted: [0.0; BLOCK],
            falls: [0.0; BLOCK],
            sums: [0.0; BLOCK],
            totals: [0.0; BLOCK],
            ends: [0; BLOCK],
        }
    }

    /// Reads a block of points, each with the edge after it.
    #[inline(always)]
    fn read(
        &mut self,
        y: &[f64],
        weights: &[f64],
        edge_weights: &[f64],
        values: &[f64],
        fusion: f64,
    ) {
        let n = y.len().min(BLOCK);
        let (weights, edge_weights, values) = (&weights[..n], &edge_weights[..n], &values[..n + 1]);
        let mut jumps = [0u8; BLOCK];
        for at in 0..n {
            self.residuals[at] = y[at] - values[at];
            self.weighted[at] = weights[at] * self.residuals[at];
            self.falls[at] = values[at] - values[at + 1];
            jumps[at] = u8::from((self.falls[at] != 0.0) | (edge_weights[at] == 0.0));
        }
        self.tally.rss += dot(&self.residuals[..n], &self.weighted[..n]);
        let ([mut sum, mut total], mut count) = (self.open, 0);
        for at in 0..n {
            (sum, total) = (sum + self.weighted[at], total + weights[at]);
            (self.sums[at], self.totals[at]) = (sum, total);
            self.ends[count % BLOCK] = at as u8;
            count += usize::from(jumps[at]);
        }
        for (at, &edge_weight) in edge_weights.iter().enumerate() {
            let limit = capacity(fusion, edge_weight);
            let wanted = if self.falls[at] == 0.0 {
                self.inflow + self.sums[at]
            } else {
                limit.copysign(self.falls[at])
            };
            self.flows[at + 1] = clip(wanted, limit);
            self.falls[at] = self.falls[at].abs();
        }
        self.tally.variation += dot(&self.falls[..n], edge_weights);
        for (at, weight) in weights.iter().enumerate() {
            self.weighted[at] += self.flows[at] - self.flows[at + 1];
            self.residuals[at] = self.weighted[at] / weight;
        }
        self.tally.gap += 0.5 * dot(&self.residuals[..n], &self.weighted[..n]);

        let (ends, mut before) = (self.ends[..count].iter().map(|&at| usize::from(at)), [0.0; 2]);
        self.part.starts.extend(ends.clone().map(|at| (self.point + at + 1) as u32));
        self.part.means.extend(ends.clone().map(|at| {
            let [sum, total] = std::mem::replace(&mut before, [self.sums[at], self.totals[at]]);
            values[at] + (self.sums[at] - sum) / (self.totals[at] - total)
        }));
        // Starting again from the last jump keeps rounding from gathering along the chain.
        self.inflow = ends.into_iter().next_back().map_or(self.inflow, |at| self.flows[at + 1]);
        self.open = [sum - before[0], total - before[1]];
        self.flows[0] = self.flows[n];
        self.point += n;
    }
}
