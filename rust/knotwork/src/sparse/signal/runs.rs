//! A long chain, cut at jumps that are certain into stretches that threads solve and certify apart.

use super::seams;
use super::segments::{Part, Partition, Tally};
use crate::num::simd::{dot, vectorize};
use crate::sparse::prox::{Chain, capacity, clip, running_sums};
use crate::{Exec, Result};

/// A stretch of up to this many points is solved whole, and read again while it is in cache.
const STRETCH_POINTS: usize = 1 << 15;
/// The search for a certain jump reads at most one point in this many, and so many in all.
const SEARCH_SHARE: usize = 16;
const SEARCH_POINTS: usize = 1 << 14;
/// The points that [`tally`] reads at a time; a place among them fits in a byte.
const BLOCK: usize = 256;

/// Writes the exact fit of a whole chain to `out`, and certifies it.
pub(super) fn solve(chain: &Chain, exec: &Exec, out: &mut [f64]) -> Result<Tally> {
    solve_stretch(chain, 0, false, exec, out)
}

/// A stretch that had to be `solved` whole is still certified in parts, cut at its own jumps.
fn solve_stretch(
    chain: &Chain,
    offset: usize,
    mut solved: bool,
    exec: &Exec,
    out: &mut [f64],
) -> Result<Tally> {
    exec.check()?;
    let n = out.len();
    let mut jump = (n > STRETCH_POINTS && !solved)
        .then(|| chain.certain_jump(n / 2, SEARCH_POINTS.min(n / SEARCH_SHARE)))
        .flatten();
    if jump.is_none() && !solved {
        seams::solve(chain, exec, out)?;
        solved = true;
    }
    if solved && n > 8 * STRETCH_POINTS {
        // Any jump will do, so bisection can look for one without reading the stretch.
        let at = n / 2 + out[n / 2..].partition_point(|&value| value == out[n / 2]);
        let fall = out.get(at).map_or(0.0, |next| out[at - 1] - next);
        jump = (fall != 0.0).then(|| (at, chain.capacity::<false>(at - 1).copysign(fall)));
    }
    let Some((at, flow)) = jump else {
        return Ok(if chain.is_plain() {
            tally::<false>(chain, offset, out)
        } else {
            tally::<true>(chain, offset, out)
        });
    };
    let (left, right) = out.split_at_mut(at);
    let (first, second) = exec.join(
        || solve_stretch(&chain.part(0..at, [chain.ends[0], flow]), offset, solved, exec, left),
        || {
            solve_stretch(
                &chain.part(at..n, [flow, chain.ends[1]]),
                offset + at,
                solved,
                exec,
                right,
            )
        },
    );
    let (mut whole, second) = (first?, second?);
    let fall = out[at - 1] - out[at];
    whole.partition.parts.extend(second.partition.parts);
    whole.n_segments += second.n_segments;
    whole.rss += second.rss;
    whole.variation +=
        second.variation + chain.edge_weights.map_or(1.0, |edges| edges[at - 1]) * fall.abs();
    whole.gap += second.gap + (flow.abs() * fall.abs() - flow * fall);
    Ok(whole)
}

/// Reads a fit through, for a stretch that starts at point `offset`. With `LIST` it lists the
/// segments, which a chain with weights needs.
///
/// The dual point is the running sum of the residuals, moved to its limit where the fit jumps and
/// clipped elsewhere. The gap is half the weighted square of what the moves leave unbalanced, and
/// means nothing if a weight is zero.
pub(super) fn tally<const LIST: bool>(chain: &Chain, offset: usize, values: &[f64]) -> Tally {
    let mut reader = Reader::new(offset, chain.ends[0]);
    let (last, ones) = (values.len() - 1, [1.0; BLOCK]);
    for first in (0..last).step_by(BLOCK) {
        let block = first..last.min(first + BLOCK);
        let [weights, edge_weights] = [chain.weights, chain.edge_weights]
            .map(|given| given.map_or(&ones[..block.len()], |given| &given[block.clone()]));
        vectorize(
            #[inline(always)]
            || {
                reader.read::<LIST>(
                    &chain.y[block],
                    weights,
                    edge_weights,
                    &values[first..],
                    chain.fusion,
                )
            },
        );
    }
    let Reader { mut tally, mut part, open, flows, .. } = reader;
    let (weight, residual) = (chain.weight::<false>(last), chain.y[last] - values[last]);
    tally.rss += weight * residual * residual;
    tally.gap += 0.5 * (weight * residual + flows[0] - chain.ends[1]).powi(2) / weight;
    part.means.push(values[last] + (open[0] + weight * residual) / (open[1] + weight));
    tally.n_segments += 1;
    let parts = if LIST { vec![part] } else { Vec::new() };
    tally.partition = Partition { parts, fusion: chain.fusion, regions: None };
    tally
}

/// The state of [`tally`] between blocks. Only the running sums are scalar, and nothing branches on
/// the data.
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
        }
    }

    /// Reads a block of points, each with the edge after it.
    #[inline(always)]
    fn read<const LIST: bool>(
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
        running_sums(self.open[0], &self.weighted, &mut self.sums);
        for (at, &edge_weight) in edge_weights.iter().enumerate() {
            let (limit, fall) = (capacity(fusion, edge_weight), self.falls[at]);
            let wanted =
                if fall == 0.0 { self.inflow + self.sums[at] } else { limit.copysign(fall) };
            self.flows[at + 1] = clip(wanted, limit);
            self.falls[at] = fall.abs();
        }
        self.tally.variation += dot(&self.falls[..n], edge_weights);
        for (at, weight) in weights.iter().enumerate() {
            self.weighted[at] += self.flows[at] - self.flows[at + 1];
            self.residuals[at] = if LIST { self.weighted[at] / weight } else { self.weighted[at] };
        }
        self.tally.gap += 0.5 * dot(&self.residuals[..n], &self.weighted[..n]);

        let count: u16 = jumps.iter().map(|&jump| u16::from(jump)).sum();
        self.tally.n_segments += usize::from(count);
        if LIST {
            self.list(&jumps, weights, values);
        }
        self.open[0] = self.sums[n - 1];
        // Starting again from the last jump keeps rounding from gathering along the chain.
        if count > 0
            && let Some(at) = jumps.iter().rposition(|&jump| jump != 0)
        {
            self.inflow = self.flows[at + 1];
            self.open[0] -= self.sums[at];
        }
        self.flows[0] = self.flows[n];
        self.point += n;
    }

    /// Lists the segments that end in a block.
    #[inline(always)]
    fn list(&mut self, jumps: &[u8; BLOCK], weights: &[f64], values: &[f64]) {
        let (mut ends, mut total, mut count) = ([0u8; BLOCK], self.open[1], 0);
        for (at, (weight, &jump)) in weights.iter().zip(jumps).enumerate() {
            total += weight;
            (self.totals[at], ends[count % BLOCK]) = (total, at as u8);
            count += usize::from(jump);
        }
        let mut before = [0.0; 2];
        for at in ends[..count].iter().map(|&at| usize::from(at)) {
            self.part.starts.push((self.point + at + 1) as u32);
            self.part
                .means
                .push(values[at] + (self.sums[at] - before[0]) / (self.totals[at] - before[1]));
            before = [self.sums[at], self.totals[at]];
        }
        self.open[1] = total - before[1];
    }
}
