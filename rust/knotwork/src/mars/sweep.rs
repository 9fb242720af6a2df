//! The hot loops of the forward pass.
//!
//! For a candidate `c = b * max(x - t, 0)` and any column `q`, the product `c·q` is
//! `Σ b q x - t Σ b q` over the rows with `x > t`. One descending pass over the parent's rows
//! therefore gives the product at every knot (Friedman 1991, section 3.9).

use pulp::Simd;

use super::basis::{PANEL, Panel};
use super::grid::Grid;
use super::variable::{Scale, Variable};
use crate::num::simd::{kernel, prefetch, vectorize};

/// Positions whose records fit in the second level of cache together.
pub(super) const CHUNK: usize = 8192;
/// How many rows ahead memory is requested, where it is read in order and where it is read at random.
pub(super) const STREAM_AHEAD: usize = 256;
const GATHER_AHEAD: usize = 48;

/// A position's values in `W` columns, and those times its `x`.
pub(super) type Record<const W: usize> = [[f64; W]; 2];

/// The rows where a parent is not 0, in the order of one variable.
#[derive(Clone, Copy)]
pub(super) struct Cover<'a> {
    pub positions: &'a [u32],
    pub values: &'a [f64],
}

/// A parent whose value, in the rows that it covers, is a straight line in one column.
#[derive(Clone, Copy)]
pub(super) struct Ramp {
    pub knot: f64,
    pub slope: f64,
    /// Whether it covers every row where the line is positive, and no other.
    pub whole: bool,
}

impl Ramp {
    #[inline(always)]
    pub fn at(self, x: f64) -> f64 {
        (x - self.knot) * self.slope
    }
}

/// Lists the positions of the `entries` at which `parent` is not 0, and returns their number. The
/// lists need one spare place.
pub(super) fn cover<T>(
    entries: &[T],
    parent: impl Fn(&T) -> f64,
    positions: &mut [u32],
    values: &mut [f64],
) -> usize {
    const RUN: usize = 256;
    let mut count = 0;
    for (run, rows) in entries.chunks(RUN).enumerate() {
        // Reading apart from writing lets many reads wait for memory at once.
        let mut read = [0.0; RUN];
        read.iter_mut().zip(rows).for_each(|(value, entry)| *value = parent(entry));
        for (&value, position) in read[..rows.len()].iter().zip((run * RUN) as u32..) {
            // Writing every row and counting only some avoids a branch that nothing can predict.
            (positions[count], values[count]) = (position, value);
            count += usize::from(value != 0.0);
        }
    }
    count
}

/// For each chunk of a variable's `count` positions, how many of a parent's `positions` lie before its end.
pub(super) fn chunk_ends(positions: &[u32], count: usize) -> Vec<u32> {
    let end = |chunk: usize| positions.partition_point(|&at| (at as usize) < chunk * CHUNK) as u32;
    (1..=count.div_ceil(CHUNK)).map(end).collect()
}

/// A pass over a parent's rows that can pause between chunks.
pub(super) struct Sweep<const W: usize> {
    row: usize,
    knot: usize,
    pub sums: Record<W>,
}

impl<const W: usize> Sweep<W> {
    pub const START: Self = Self { row: 0, knot: 0, sums: [[0.0; W]; 2] };

    /// Goes on to the end of the parent's `rows`, writing each knot's products to `out`. `entry` is
    /// given a row's index and the row, and returns its record and the parent's value.
    #[inline(always)]
    fn advance<T: Copy>(
        &mut self,
        rows: &[T],
        grid: &Grid,
        scale: Scale,
        entry: impl Fn(usize, T) -> (Record<W>, f64),
        out: &mut [[f64; W]],
    ) {
        let Self { mut row, mut knot, mut sums } = *self;
        let (limit, count) = (rows.len(), grid.len());
        let (ends, out) = (&grid.ends[..count], &mut out[..count]);
        loop {
            let end = if knot < count { ends[knot] as usize } else { usize::MAX };
            // Each pair's arrays are read in short runs, too short for the processor to see a pattern.
            prefetch(rows, row + STREAM_AHEAD);
            prefetch(&grid.knots, knot + STREAM_AHEAD / 4);
            prefetch(ends, knot + STREAM_AHEAD / 4);
            // Each interval has its own sums, so that neighbouring intervals overlap in the processor.
            let mut part = [[0.0; W]; 2];
            while row < end.min(limit) {
                let (record, value) = entry(row, rows[row]);
                for (sum, entry) in part.as_flattened_mut().iter_mut().zip(record.as_flattened()) {
                    *sum += value * entry;
                }
                row += 1;
            }
            for (sum, part) in sums.as_flattened_mut().iter_mut().zip(part.as_flattened()) {
                *sum += part;
            }
            if end > limit {
                break;
            }
            out[knot] = products(&sums, scale.knot(grid.knots[knot]));
            knot += 1;
        }
        *self = Self { row, knot, sums };
    }
}

/// The products of the hinge at `knot`, from the sums over the rows above it.
#[inline(always)]
pub(super) fn products<const W: usize>(sums: &Record<W>, knot: f64) -> [f64; W] {
    std::array::from_fn(|lane| sums[1][lane] - knot * sums[0][lane])
}

/// Sorts one chunk of the two newest columns, for all the parents to share.
pub(super) fn gather(
    newest: &[[f64; 2]],
    variable: &Variable,
    start: usize,
    records: &mut [Record<2>; CHUNK],
) {
    let (scale, rows) = (variable.scale, &variable.rows[start..]);
    for (at, (record, (&row, &key))) in
        records.iter_mut().zip(rows.iter().zip(&variable.keys[start..])).enumerate()
    {
        if let Some(&later) = rows.get(at + GATHER_AHEAD) {
            prefetch(newest, later as usize);
        }
        let (both, x) = (newest[row as usize], scale.value(key));
        *record = [both, [both[0] * x, both[1] * x]];
    }
}

impl Sweep<2> {
    /// Sweeps on to the last of `places`. Those that remain lie in the chunk of `records`.
    /// `height` is given a row's index and its place, and returns the parent's value.
    pub fn chunk(
        &mut self,
        places: &[u16],
        height: impl Fn(usize, usize) -> f64,
        grid: &Grid,
        variable: &Variable,
        records: &[Record<2>; CHUNK],
        out: &mut [[f64; 2]],
    ) {
        vectorize(
            #[inline(always)]
            move || {
                self.advance(
                    places,
                    grid,
                    variable.scale,
                    #[inline(always)]
                    move |row, place| {
                        (records[usize::from(place) % CHUNK], height(row, place.into()))
                    },
                    out,
                )
            },
        );
    }
}

impl Sweep<PANEL> {
    /// Sweeps all of a parent's rows for the eight columns of `panel`.
    pub fn panel(
        cover: Cover<'_>,
        grid: &Grid,
        variable: &Variable,
        panel: &Panel,
        out: &mut [[f64; PANEL]],
    ) -> Self {
        let (lines, scale) = (panel.lines(), variable.scale);
        let (rows, keys) = (&variable.rows[..], &variable.keys[..variable.rows.len()]);
        let (mut sweep, values) = (Self::START, &cover.values[..cover.positions.len()]);
        vectorize(
            #[inline(always)]
            || {
                sweep.advance(
                    cover.positions,
                    grid,
                    scale,
                    #[inline(always)]
                    |row, position| {
                        if let Some(&later) = cover.positions.get(row + GATHER_AHEAD) {
                            prefetch(lines, rows[later as usize] as usize);
                        }
                        let (line, x) = (
                            lines[rows[position as usize] as usize],
                            scale.value(keys[position as usize]),
                        );
                        ([line, std::array::from_fn(|lane| line[lane] * x)], values[row])
                    },
                    out,
                );
            },
        );
        sweep
    }
}

kernel! {
    /// Adds the products of two columns with the eight of a panel to `total`.
    pub(super) fn panel_products[simd]<'a>(lines: &'a [[f64; PANEL]], new: &'a [[f64; 2]], total: &'a mut [[f64; PANEL]; 2]) -> () {
        let width = PANEL / S::F64_LANES;
        // Even and odd rows have their own sums, to hide the latency of the additions.
        let mut sums = [[[simd.splat_f64s(0.0); PANEL]; 2]; 2];
        let (line_pairs, last_line) = lines.as_chunks::<2>();
        let (new_pairs, last_new) = new.as_chunks::<2>();
        for (lines, new) in line_pairs.iter().zip(new_pairs) {
            add_row(simd, &lines[0], new[0], &mut sums[0]);
            add_row(simd, &lines[1], new[1], &mut sums[1]);
        }
        if let ([line], [both]) = (last_line, last_new) {
            add_row(simd, line, *both, &mut sums[0]);
        }
        for (column, total) in total.iter_mut().enumerate() {
            for (at, total) in S::as_mut_simd_f64s(total).0.iter_mut().enumerate().take(width) {
                *total = simd.add_f64s(*total, simd.add_f64s(sums[0][column][at], sums[1][column][at]));
            }
        }
    }
}

#[inline(always)]
fn add_row<S: Simd>(
    simd: S,
    line: &[f64; PANEL],
    both: [f64; 2],
    sums: &mut [[S::f64s; PANEL]; 2],
) {
    for (at, &vector) in S::as_simd_f64s(line).0.iter().enumerate() {
        for column in 0..2 {
            sums[column][at] =
                simd.mul_add_e_f64s(vector, simd.splat_f64s(both[column]), sums[column][at]);
        }
    }
}

kernel! {
    /// Subtracts from two columns the stored ones times `along`, in the rows from `start` on.
    pub(super) fn subtract_panels[simd]<'a>(panels: &'a [Panel], along: &'a [[[f64; PANEL]; 2]], start: usize, new: &'a mut [[f64; 2]]) -> () {
        const ROWS: usize = 64;
        for (at, new) in new.chunks_mut(ROWS).enumerate() {
            let first = start + at * ROWS;
            // Lanes are added across only once a row, after all the panels.
            let mut sums = [[simd.splat_f64s(0.0); 2]; ROWS];
            for (panel, along) in panels.iter().zip(along) {
                let along = [S::as_simd_f64s(&along[0]).0, S::as_simd_f64s(&along[1]).0];
                for (row, (sums, line)) in (first..).zip(sums.iter_mut().zip(&panel.lines()[first..][..new.len()])) {
                    prefetch(panel.lines(), row + ROWS);
                    for (at, &vector) in S::as_simd_f64s(line).0.iter().enumerate() {
                        for column in 0..2 {
                            sums[column] = simd.mul_add_e_f64s(vector, along[column][at], sums[column]);
                        }
                    }
                }
            }
            for (value, &sum) in new.as_flattened_mut().iter_mut().zip(sums.as_flattened()) {
                *value -= simd.reduce_sum_f64s(sum);
            }
        }
    }
}
