//! Over-relaxation of the flow on an image. Its edges fall into four classes that share no pixel,
//! each a vector loop in single precision. The certificate is computed in double precision.

use std::ops::Range;

use super::network::Network;
use super::relax::{clip, step};
use crate::num::simd::vectorize;
use crate::num::{memory, stats};
use crate::{Exec, Result};

const LANES: usize = 16;
/// A band of an image gets this many sweeps while it is in cache.
const DEPTH: usize = 8;
/// Weights are kept within this factor of their mean, so that single precision holds their ratios.
const WIDEST_RATIO: f64 = 1e12;
/// A flow within this share of its capacity was full in single precision.
const FULL: f64 = 1.0 - 2.0 * f32::EPSILON as f64;

/// The levels and flows of an image, in units of the mean capacity.
///
/// A row is six runs of `half` numbers: the levels of its odd and its even pixels, the flows to the
/// right from its even and its odd pixels, and the flows downwards in the order of the levels.
pub(super) struct Image {
    cells: Aligned,
    /// In the same order, the reciprocal of each weight, and each capacity, which is 0 in the
    /// padding. Without weights, one row serves for all.
    given: Aligned,
    weighted: bool,
    /// The cell of each gap, and the datum that stands in there.
    gaps: Vec<(usize, f32)>,
    columns: usize,
    half: usize,
    unit: f64,
    /// The value of level zero, and of a level's unit.
    scale: [f64; 2],
}

/// Zeros that start at a cache line.
struct Aligned(Vec<f32>, Range<usize>);

impl Aligned {
    fn new(size: usize) -> Self {
        let values: Vec<f32> = memory::zeros(size + LANES);
        let skip = values.as_ptr().align_offset(size_of::<[f32; LANES]>()).min(LANES);
        Self(values, skip..skip + size)
    }

    fn get(&self) -> &[f32] {
        &self.0[self.1.clone()]
    }

    fn get_mut(&mut self) -> &mut [f32] {
        &mut self.0[self.1.clone()]
    }
}

impl Image {
    /// All weights are positive. The data of the pixels in `gaps` will follow their levels.
    pub fn new(network: &Network, columns: usize, gaps: &[usize]) -> Self {
        let (half, rows) = (columns.div_ceil(2).next_multiple_of(LANES), network.y.len() / columns);
        let [weight, edge_weight] = [network.weights, network.edge_weights].map(|given| {
            given.map_or(1.0, |given| stats::mean(given, None).max(f64::MIN_POSITIVE))
        });
        let [low, high] = network.range;
        // No flow can pass the whole of the data's mass, so a greater capacity changes nothing.
        let mass = (high - low) * weight * network.y.len() as f64;
        let unit =
            (network.fusion * edge_weight).clamp(f64::MIN_POSITIVE, mass.max(f64::MIN_POSITIVE));
        // Levels stay off zero, near which a fading wave would become subnormal and slow.
        let (floor, scale) = (low - (high - low) / 1024.0, weight / unit);
        let place = |column: usize| (1 - column % 2) * half + column / 2;
        let mut cells = Aligned::new(rows * 6 * half);
        for (row, y) in cells.get_mut().chunks_exact_mut(6 * half).zip(network.y.chunks(columns)) {
            for (column, y) in y.iter().enumerate() {
                row[place(column)] = ((y - floor) * scale).min(f64::from(f32::MAX) / 4.0) as f32;
            }
        }
        let weighted = !network.is_plain();
        let mut given = Aligned::new(if weighted { rows } else { 1 } * 6 * half);
        let (per_unit, downwards) = (1.0 / unit, (rows - 1) * columns);
        let limit = |edge: usize| (network.capacity(edge).min(mass) * per_unit) as f32;
        for (at, row) in given.get_mut().chunks_exact_mut(6 * half).enumerate() {
            row[..2 * half].fill(1.0);
            for column in 0..columns {
                let share = weight / network.weight(at * columns + column);
                row[place(column)] = share.clamp(1.0 / WIDEST_RATIO, WIDEST_RATIO) as f32;
                if column + 1 < columns {
                    row[2 * half + place(column ^ 1)] =
                        limit(downwards + at * (columns - 1) + column);
                }
                if at + 1 < rows {
                    row[4 * half + place(column)] = limit(at * columns + column);
                }
            }
        }
        let cell = |pixel: &usize| pixel / columns * 6 * half + place(pixel % columns);
        let gaps = gaps.iter().map(cell).map(|cell| (cell, cells.get()[cell])).collect();
        Self { cells, given, weighted, gaps, columns, half, unit, scale: [floor, 1.0 / scale] }
    }

    /// Runs about `sweeps` sweeps.
    ///
    /// Each band first takes as many steps as it can alone, over ever fewer of its rows. Bands
    /// centred on the seams then catch up. The result is that of whole sweeps, one after another.
    pub fn relax(&mut self, sweeps: usize, exec: &Exec) -> Result<()> {
        let sweeps = sweeps.next_multiple_of(DEPTH);
        let (given, half, pair) = (self.given.get(), self.half, 12 * self.half);
        let cells = self.cells.get_mut();
        let exec = exec.sized(0.03 * (DEPTH * cells.len()) as f64);
        let sweep = |band: &mut [f32], offset: usize, pairs: [Range<usize>; 2], step: f64| {
            if self.weighted {
                sweep::<true>(band, &given[offset..], half, pairs, step as f32);
            } else {
                sweep::<false>(band, given, half, pairs, step as f32);
            }
        };
        for first in (0..sweeps).step_by(DEPTH) {
            let step = |depth: usize| step(first + depth, sweeps);
            exec.chunks(cells, 2 * DEPTH * pair, |offset, band| {
                for depth in 0..DEPTH {
                    let end = 2 * DEPTH - depth;
                    sweep(band, offset, [depth..end, depth + 1..end], step(depth));
                }
            })?;
            let (top, rest) = cells.split_at_mut(cells.len().min(DEPTH * pair));
            let seams = (rest.chunks_mut(2 * DEPTH * pair).enumerate())
                .map(|(at, band)| (DEPTH, (2 * at + 1) * DEPTH * pair, band));
            exec.each(seams.chain([(0, 0, top)]), |(seam, offset, band)| {
                for depth in 0..DEPTH {
                    let (start, end) = (seam.saturating_sub(depth), seam + depth);
                    sweep(band, offset, [start..end, start..end + 1], step(depth));
                }
                Ok(())
            })?;
            // Data that followed faster than the waves die down would feed them.
            let pace = (2.0 * DEPTH as f64 * (1.0 - step(DEPTH / 2))).min(1.0) as f32;
            for (cell, datum) in &mut self.gaps {
                let moved = pace * (cells[*cell] - *datum);
                (cells[*cell], *datum) = (cells[*cell] + moved, *datum + moved);
            }
        }
        Ok(())
    }

    /// The value that stands in at each gap.
    pub fn gap_levels(&self) -> impl Iterator<Item = f64> {
        self.gaps.iter().map(|&(_, datum)| self.scale[0] + self.scale[1] * f64::from(datum))
    }

    /// Writes the flows in the order of the grid's edges.
    pub fn write_flow(&self, network: &Network, flow: &mut [f64]) {
        let (half, columns) = (self.half, self.columns);
        let rows = self.cells.get().chunks_exact(6 * half);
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
        if network.edge_weights.is_some() {
            for (edge, flow) in flow.iter_mut().enumerate() {
                let limit = network.capacity(edge);
                *flow = if flow.abs() < FULL * limit { *flow } else { limit.copysign(*flow) };
            }
        }
    }
}

/// Part of one sweep over a band, counted in pairs of rows: the edges inside the pairs `within`,
/// and those that join each of the pairs `above` to the one before it.
fn sweep<const WEIGHTED: bool>(
    band: &mut [f32],
    given: &[f32],
    half: usize,
    [within, above]: [Range<usize>; 2],
    step: f32,
) {
    let given =
        |row: usize| if WEIGHTED { given.get(row * 6 * half..).unwrap_or(&[]) } else { given };
    vectorize(
        #[inline(always)]
        || {
            let mut previous: &mut [f32] = &mut [];
            for (at, pair) in band.chunks_mut(12 * half).enumerate().take(above.end.max(within.end))
            {
                let (top, bottom) = pair.split_at_mut(6 * half);
                let (upper, lower) = (given(2 * at), given(2 * at + 1));
                if within.contains(&at) {
                    along::<WEIGHTED>(top, upper, step);
                    along::<WEIGHTED>(bottom, lower, step);
                    down::<WEIGHTED>(top, bottom, [upper, lower], step);
                }
                if above.contains(&at) && at > 0 {
                    down::<WEIGHTED>(previous, top, [given(2 * at - 1), upper], step);
                }
                previous = bottom;
            }
        },
    );
}

/// Relaxes the edges within a row, which may be empty.
#[inline(always)]
fn along<const WEIGHTED: bool>(row: &mut [f32], given: &[f32], step: f32) {
    let half = row.len() / 6;
    if half == 0 {
        return;
    }
    let (odd, rest) = row.split_at_mut(half);
    let (even, from_odd) = rest.split_at_mut(2 * half);
    // The last lane reaches into the next run, which its zero capacity leaves alone.
    exchange::<WEIGHTED>(
        [odd, &mut even[1..], from_odd],
        [given, &given[half + 1..], &given[3 * half..]],
        step,
    );
    let (even, from_even) = even.split_at_mut(half);
    exchange::<WEIGHTED>([even, odd, from_even], [&given[half..], given, &given[2 * half..]], step);
}

/// Relaxes the edges between two rows, of which the lower may be empty.
#[inline(always)]
fn down<const WEIGHTED: bool>(
    upper: &mut [f32],
    lower: &mut [f32],
    [above, below]: [&[f32]; 2],
    step: f32,
) {
    let flows = upper.len() / 6 * 4;
    let (levels, flow) = upper.split_at_mut(flows);
    exchange::<WEIGHTED>([levels, lower, flow], [above, below, &above[flows..]], step);
}

/// Relaxes as many edges as the shortest slice holds.
#[inline(always)]
fn exchange<const WEIGHTED: bool>(
    [from, to, flow]: [&mut [f32]; 3],
    [from_shares, to_shares, limits]: [&[f32]; 3],
    step: f32,
) {
    let ends = from.as_chunks_mut::<LANES>().0.iter_mut().zip(to.as_chunks_mut::<LANES>().0);
    let shares = from_shares.as_chunks::<LANES>().0.iter().zip(to_shares.as_chunks::<LANES>().0);
    let edges = flow.as_chunks_mut::<LANES>().0.iter_mut().zip(limits.as_chunks::<LANES>().0);
    for (((from, to), (&from_shares, &to_shares)), (flow, &limits)) in ends.zip(shares).zip(edges) {
        let (mut source, mut target, mut carried) = (*from, *to, *flow);
        for lane in 0..LANES {
            let [a, b] = if WEIGHTED { [from_shares[lane], to_shares[lane]] } else { [1.0; 2] };
            let step = if WEIGHTED { 2.0 * step / (a + b) } else { step };
            let next = clip(carried[lane] + step * (source[lane] - target[lane]), limits[lane]);
            source[lane] -= a * (next - carried[lane]);
            target[lane] += b * (next - carried[lane]);
            carried[lane] = next;
        }
        (*from, *to, *flow) = (source, target, carried);
    }
}
