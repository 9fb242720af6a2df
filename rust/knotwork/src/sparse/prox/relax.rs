//! A nearly optimal flow, by projected over-relaxation: each edge in turn moves the flow that would
//! level its two ends, nearly twice over, as far as its capacity allows.
//!
//! Overshooting makes an imbalance travel as a wave instead of diffusing, so the error falls as the
//! square of the number of sweeps. On an image the edges fall into four classes that share no
//! pixel, each a vector loop in single precision. Only the speed rests on this flow: it is always
//! feasible, and the certificate is computed in double precision.

use std::ops::Range;

use super::network::Network;
use crate::num::memory;
use crate::num::simd::vectorize;
use crate::{Exec, Result};

const LANES: usize = 16;
/// A band of an image gets this many sweeps while it is in cache.
const DEPTH: usize = 8;

/// The share of the difference across an edge that sweep `at` of `sweeps` moves. It rises from ½
/// towards 1, and falls back at the end to calm the short waves.
fn step(at: usize, sweeps: usize) -> f64 {
    let nearest_end = at.min(sweeps - 1 - at) as f64;
    1.0 / (1.0 + 2.0 / (nearest_end + 2.0))
}

/// Improves the flow on any graph. Edges at a point of zero weight are left as they are.
pub(super) fn relax_edges(
    network: &Network,
    flow: &mut [f64],
    sweeps: usize,
    level: &mut Vec<f64>,
    exec: &Exec,
) -> Result<()> {
    let ends = |edge: usize| network.mesh.ends[edge].map(|node| node as usize);
    level.clear();
    level.extend(network.y.iter().map(|y| y - network.origin));
    for (edge, &flow) in flow.iter().enumerate() {
        let [from, to] = ends(edge);
        level[from] -= flow / network.weight(from);
        level[to] += flow / network.weight(to);
    }
    for sweep in 0..sweeps {
        exec.check()?;
        let step = step(sweep, sweeps);
        for (edge, flow) in flow.iter_mut().enumerate() {
            let [from, to] = ends(edge);
            let shares = network
                .weights
                .map_or([1.0; 2], |weights| [1.0 / weights[from], 1.0 / weights[to]]);
            let (step, limit) = (2.0 * step / (shares[0] + shares[1]), network.capacity(edge));
            if step > 0.0 {
                let next = clip(*flow + step * (level[from] - level[to]), limit);
                level[from] -= shares[0] * (next - *flow);
                level[to] += shares[1] * (next - *flow);
                *flow = next;
            }
        }
    }
    Ok(())
}

/// Keeps `value` within ±`limit` in two instructions, where `clamp` spends more on NaN.
#[inline(always)]
pub(crate) fn clip<T: PartialOrd + Copy + std::ops::Neg<Output = T>>(value: T, limit: T) -> T {
    let value = if value < limit { value } else { limit };
    if value > -limit { value } else { -limit }
}

/// The levels and flows of an unweighted image, in units of the capacity.
///
/// A row is six runs of `half` numbers: the levels of its odd and its even pixels, the flows to the
/// right from its even and its odd pixels, and the flows downwards in the order of the levels.
pub(super) struct Image {
    cells: Vec<f32>,
    /// Where the rows lie in `cells`, aligned to a cache line.
    rows: Range<usize>,
    /// The capacities of a row's four runs of flows: 1, or 0 in the padding.
    limits: Vec<f32>,
    columns: usize,
    half: usize,
    unit: f64,
}

impl Image {
    pub fn new(network: &Network, columns: usize) -> Self {
        let half = columns.div_ceil(2).next_multiple_of(LANES);
        let size = network.y.len() / columns * 6 * half;
        let mut cells: Vec<f32> = memory::zeros(size + LANES);
        let skip = cells.as_ptr().align_offset(size_of::<[f32; LANES]>()).min(LANES);
        let [low, high] = network.range;
        // No flow can pass the whole of the data's mass, so a greater fusion changes nothing.
        let unit = network.fusion.min((high - low) * network.y.len() as f64);
        // Levels stay off zero, near which a fading wave would become subnormal and slow.
        let (floor, scale) = (low - (high - low) / 1024.0, 1.0 / unit);
        let place = |column: usize| (1 - column % 2) * half + column / 2;
        for (row, y) in cells[skip..].chunks_exact_mut(6 * half).zip(network.y.chunks(columns)) {
            for (column, y) in y.iter().enumerate() {
                row[place(column)] = ((y - floor) * scale).min(f64::from(f32::MAX) / 4.0) as f32;
            }
        }
        let mut limits = vec![0.0; 4 * half];
        (0..columns - 1).for_each(|column| limits[place(column ^ 1)] = 1.0);
        (0..columns).for_each(|column| limits[2 * half + place(column)] = 1.0);
        Self { cells, rows: skip..skip + size, limits, columns, half, unit }
    }

    /// Runs about `sweeps` sweeps.
    ///
    /// Each band first takes as many steps as it can alone, over ever fewer of its rows. Bands
    /// centred on the seams then catch up. The result is that of whole sweeps, one after another.
    pub fn relax(&mut self, sweeps: usize, exec: &Exec) -> Result<()> {
        let sweeps = sweeps.next_multiple_of(DEPTH);
        let (limits, pair) = (self.limits.as_slice(), 12 * self.half);
        let cells = &mut self.cells[self.rows.clone()];
        let exec = exec.sized(0.03 * (DEPTH * cells.len()) as f64);
        for first in (0..sweeps).step_by(DEPTH) {
            let step = |depth: usize| step(first + depth, sweeps) as f32;
            exec.chunks(cells, 2 * DEPTH * pair, |_, band| {
                for depth in 0..DEPTH {
                    let end = 2 * DEPTH - depth;
                    sweep(band, limits, depth..end, depth + 1..end, step(depth));
                }
            })?;
            let (top, rest) = cells.split_at_mut(cells.len().min(DEPTH * pair));
            let seams = rest.chunks_mut(2 * DEPTH * pair).map(|band| (DEPTH, band));
            exec.each(seams.chain([(0, top)]), |(seam, band)| {
                for depth in 0..DEPTH {
                    let (start, end) = (seam.saturating_sub(depth), seam + depth);
                    sweep(band, limits, start..end, start..end + 1, step(depth));
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    /// Writes the flows in the order of the grid's edges.
    pub fn write_flow(&self, flow: &mut [f64]) {
        let (half, columns) = (self.half, self.columns);
        let rows = self.cells[self.rows.clone()].chunks_exact(6 * half);
        let (down, right) = flow.split_at_mut((rows.len() - 1) * columns);
        let interleave = |out: &mut [f64], even: &[f32], odd: &[f32]| {
            for (out, (&even, &odd)) in out.chunks_mut(2).zip(even.iter().zip(odd)) {
                out[out.len() - 1] = self.unit * f64::from(odd);
                out[0] = self.unit * f64::from(even);
            }
        };
        for (row, out) in rows.clone().zip(down.chunks_mut(columns)) {
            interleave(out, &row[5 * half..], &row[4 * half..]);
        }
        for (row, out) in rows.zip(right.chunks_mut(columns - 1)) {
            interleave(out, &row[2 * half..], &row[3 * half..]);
        }
    }
}

/// Part of one sweep over a band, counted in pairs of rows: the edges inside the pairs `within`,
/// and those that join each of the pairs `above` to the one before it.
fn sweep(band: &mut [f32], limits: &[f32], within: Range<usize>, above: Range<usize>, step: f32) {
    let half = limits.len() / 4;
    vectorize(
        #[inline(always)]
        || {
            let mut previous: &mut [f32] = &mut [];
            for (at, pair) in band.chunks_mut(12 * half).enumerate().take(above.end.max(within.end))
            {
                let (top, bottom) = pair.split_at_mut(6 * half);
                if within.contains(&at) {
                    along(top, limits, step);
                    along(bottom, limits, step);
                    down(top, bottom, limits, step);
                }
                if above.contains(&at) {
                    down(previous, top, limits, step);
                }
                previous = bottom;
            }
        },
    );
}

/// Relaxes the edges within a row, if there is one.
#[inline(always)]
fn along(row: &mut [f32], limits: &[f32], step: f32) {
    let half = limits.len() / 4;
    let Some((odd, rest)) = row.split_at_mut_checked(half) else { return };
    let (even, from_odd) = rest.split_at_mut(2 * half);
    // The last lane reaches into the next run, which its zero capacity leaves alone.
    exchange(odd, &mut even[1..], from_odd, &limits[half..], step);
    let (even, from_even) = even.split_at_mut(half);
    exchange(even, odd, from_even, limits, step);
}

/// Relaxes the edges between two rows, if there are two.
#[inline(always)]
fn down(upper: &mut [f32], lower: &mut [f32], limits: &[f32], step: f32) {
    let Some((levels, flow)) = upper.split_at_mut_checked(limits.len()) else { return };
    exchange(levels, lower, flow, &limits[limits.len() / 2..], step);
}

/// Relaxes as many edges as the shortest slice holds.
#[inline(always)]
fn exchange(from: &mut [f32], to: &mut [f32], flow: &mut [f32], limits: &[f32], step: f32) {
    let ends = from.as_chunks_mut::<LANES>().0.iter_mut().zip(to.as_chunks_mut::<LANES>().0);
    let edges = flow.as_chunks_mut::<LANES>().0.iter_mut().zip(limits.as_chunks::<LANES>().0);
    for ((from, to), (flow, &limits)) in ends.zip(edges) {
        let (mut source, mut target, mut carried) = (*from, *to, *flow);
        for lane in 0..LANES {
            let next = clip(carried[lane] + step * (source[lane] - target[lane]), limits[lane]);
            source[lane] -= next - carried[lane];
            target[lane] += next - carried[lane];
            carried[lane] = next;
        }
        (*from, *to, *flow) = (source, target, carried);
    }
}
