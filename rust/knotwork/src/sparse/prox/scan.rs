//! The taut string by a forward scan, one segment at a time.
//!
//! Each point bounds the level of the open segment from both sides. When the bounds cross, the
//! segment ends at the point that set the older of the two, and the scan starts again from there.

use std::hint::select_unpredictable;

use pulp::Simd;

use super::chain::{Chain, Settled, larger, running_sums, smaller};
use crate::num::simd::{self, kernel};

/// The hulls cost about as much for one point as this many steps of the scan.
const STEPS_PER_POINT: usize = 10;
/// The hulls allocate, so a short chain gets up to this many steps more.
const FIRST_CREDIT: usize = 4096;
/// A long scan of an unweighted chain moves in aligned blocks of this many points.
const BLOCK: usize = 32;
/// It takes at least this many single steps first: most segments are short.
const FIRST_STEPS: usize = 96;
/// A block costs as much as this many single steps.
const STEPS_PER_BLOCK: usize = 6;
/// After windows have stopped, the scan takes this many points. The wait grows while they fail.
const FIRST_WAIT: usize = 32;
const LONGEST_WAIT: usize = 1 << 13;
/// The points whose running sums are made at a time.
const BATCH: usize = 8 * BLOCK;

/// 1, 1/2, 1/3 and so on: a division would delay each short segment's last branch.
pub(super) static SHARES: [f64; FIRST_STEPS + BLOCK] = {
    let (mut shares, mut at) = ([0.0; FIRST_STEPS + BLOCK], 0);
    while at < shares.len() {
        shares[at] = 1.0 / (at + 1) as f64;
        at += 1;
    }
    shares
};

/// What the points of the open segment say of its level.
#[derive(Clone, Copy)]
struct Bounds {
    /// The first value. Sums are taken from it, so that an offset costs no digits.
    origin: f64,
    inflow: f64,
    /// The next point to read, and Σ w(y − origin) and Σ w before it.
    point: usize,
    excess: f64,
    weight: f64,
    floor: f64,
    ceiling: f64,
    floor_at: usize,
    ceiling_at: usize,
}

/// How far the scan has come.
struct Progress {
    done: Settled,
    /// The steps left before the hulls take over. Progress earns them, but only so many can be
    /// saved up.
    credit: isize,
    /// The point from which windows are to be tried again.
    windows_from: usize,
}

impl Chain<'_> {
    pub(super) fn solve_by_scan<const PLAIN: bool>(&self, out: &mut [f64]) {
        let n = self.y.len();
        let done = Settled { end: 0, value: f64::NAN, outflow: self.ends[0] };
        // Windows add and subtract capacities, which must not overflow.
        let heaviest = self.edge_weights.map_or(1.0, |edges| simd::range(edges)[1]);
        let windows_from = if (4.0 * self.fusion * heaviest).is_finite() { 1 } else { n };
        let mut progress =
            Progress { done, credit: (2 * n).min(n / 2 + FIRST_CREDIT) as isize, windows_from };
        let (mut summed, mut wait) = (0, FIRST_WAIT);
        while progress.done.end < n {
            let Some(bounds) = self.short_segments::<PLAIN>(&mut progress, out) else {
                if progress.credit < 0 {
                    return self.solve_by_hulls::<PLAIN>(progress.done, out);
                }
                let done = self.solve_by_windows::<PLAIN>(progress.done, out);
                wait = if done.end - progress.done.end > 4 * FIRST_WAIT {
                    FIRST_WAIT
                } else {
                    LONGEST_WAIT.min(4 * wait)
                };
                (progress.done, progress.windows_from, summed) = (done, done.end + wait, 0);
                continue;
            };
            let (next, steps) = self.long_segment::<PLAIN>(bounds, out, &mut summed);
            let earned = STEPS_PER_POINT * (next.end - progress.done.end);
            progress.credit =
                (progress.credit + earned as isize - steps as isize).min(2 * n as isize);
            progress.done = self.settle::<PLAIN>(progress.done, next, out);
        }
    }

    /// Settles segments until one needs a long scan, whose first steps it returns, or until the
    /// hulls or windows are due. It calls nothing, so that its state stays in registers.
    #[inline(never)]
    fn short_segments<const PLAIN: bool>(
        &self,
        progress: &mut Progress,
        out: &mut [f64],
    ) -> Option<Bounds> {
        let Progress { mut done, mut credit, .. } = *progress;
        let unfinished = loop {
            if credit < 0 || done.end >= progress.windows_from {
                break None;
            }
            let start = done.end;
            let mut bounds = Bounds {
                origin: self.y[start],
                inflow: done.outflow,
                point: start,
                excess: 0.0,
                weight: 0.0,
                floor: f64::NEG_INFINITY,
                ceiling: f64::INFINITY,
                floor_at: start,
                ceiling_at: start,
            };
            let first_block = (start + FIRST_STEPS).next_multiple_of(BLOCK);
            let share = |point: usize, weight: f64| {
                if PLAIN { SHARES[(point - start) % SHARES.len()] } else { 1.0 / weight }
            };
            if !self.step::<PLAIN>(&mut bounds, first_block.min(self.y.len() - 1), share) {
                break Some(bounds);
            }
            done = self.settle::<PLAIN>(
                done,
                self.close::<PLAIN>(&bounds, bounds.floor_at < bounds.ceiling_at),
                out,
            );
            let steps = bounds.point - start;
            credit += (STEPS_PER_POINT * (done.end - start)) as isize - steps as isize;
        };
        (progress.done, progress.credit) = (done, credit);
        unfinished
    }

    /// Finishes a scan, and returns its segment and what it cost in steps. The part of `out` that
    /// is not settled yet holds running sums within blocks, up to the point `summed`.
    #[inline(never)]
    fn long_segment<const PLAIN: bool>(
        &self,
        mut bounds: Bounds,
        out: &mut [f64],
        summed: &mut usize,
    ) -> (Settled, usize) {
        let (first_block, last) = (bounds.point, self.y.len() - 1);
        let mut saved = 0;
        if PLAIN {
            bounds = leap(self.y, self.fusion, bounds, out, summed);
            saved = (bounds.point - first_block) / BLOCK * (BLOCK - STEPS_PER_BLOCK);
        }
        let steps_down = if self.step::<PLAIN>(&mut bounds, last, |_, weight| 1.0 / weight) {
            bounds.floor_at < bounds.ceiling_at
        } else {
            let weight = self.weight::<PLAIN>(last);
            let excess = bounds.excess + weight * (self.y[last] - bounds.origin);
            let level = (excess + (bounds.inflow - self.ends[1])) / (bounds.weight + weight);
            if !(level < bounds.floor || level > bounds.ceiling) {
                return (
                    Settled { end: last + 1, value: bounds.origin + level, outflow: self.ends[1] },
                    0,
                );
            }
            let steps_down = level < bounds.floor;
            (bounds.floor, bounds.ceiling) =
                (larger(bounds.floor, level), smaller(bounds.ceiling, level));
            steps_down
        };
        (self.close::<PLAIN>(&bounds, steps_down), FIRST_STEPS + bounds.point - first_block - saved)
    }

    /// Reads single points before `end`. Returns whether the bounds crossed. `share` gives the
    /// reciprocal of the weight up to a point.
    #[inline(always)]
    fn step<const PLAIN: bool>(
        &self,
        bounds: &mut Bounds,
        end: usize,
        share: impl Fn(usize, f64) -> f64,
    ) -> bool {
        let points = &self.y[..end];
        while let Some(&y) = points.get(bounds.point) {
            let (point, weight) = (bounds.point, self.weight::<PLAIN>(bounds.point));
            bounds.point += 1;
            bounds.excess += weight * (y - bounds.origin);
            bounds.weight += weight;
            let (limit, share) = (self.capacity::<PLAIN>(point), share(point, bounds.weight));
            let low = (bounds.excess + (bounds.inflow - limit)) * share;
            let high = (bounds.excess + (bounds.inflow + limit)) * share;
            bounds.floor_at = select_unpredictable(low >= bounds.floor, point, bounds.floor_at);
            bounds.ceiling_at =
                select_unpredictable(high <= bounds.ceiling, point, bounds.ceiling_at);
            (bounds.floor, bounds.ceiling) =
                (larger(bounds.floor, low), smaller(bounds.ceiling, high));
            if bounds.floor > bounds.ceiling {
                return true;
            }
        }
        false
    }

    /// The segment that ends at the floor and steps down, or at the ceiling and steps up.
    #[inline(always)]
    fn close<const PLAIN: bool>(&self, bounds: &Bounds, steps_down: bool) -> Settled {
        // The floor is now above the ceiling. Any plainer choice of floats is compiled to a branch.
        let at = select_unpredictable(steps_down, bounds.floor_at, bounds.ceiling_at);
        let signed = |value: f64| f64::from_bits(value.to_bits() ^ u64::from(!steps_down) << 63);
        let level = larger(bounds.ceiling, smaller(bounds.floor, signed(f64::MAX)));
        let outflow = signed(self.capacity::<PLAIN>(at));
        Settled { end: at + 1, value: bounds.origin + level, outflow }
    }
}

kernel! {
    /// Reads whole blocks of an unweighted chain, up to the one in which the bounds cross.
    fn leap[simd]<'a>(y: &'a [f64], fusion: f64, from: Bounds, sums: &'a mut [f64], summed: &'a mut usize) -> Bounds {
        let mut bounds = from;
        // The first point of the block that last set each bound, and the excess before it.
        let mut setters = [(0, 0.0); 2];
        let block = |point: usize, excess: f64| Block {
            point,
            rise: y[point] - from.origin,
            weight: from.weight + (point - from.point) as f64,
            masses: [excess + (from.inflow - fusion), excess + (from.inflow + fusion)],
        };
        while bounds.point + BLOCK < y.len() {
            let point = bounds.point;
            if *summed <= point {
                *summed = point + BATCH;
                let blocks = y[point..].as_chunks::<BLOCK>().0.iter().take(BATCH / BLOCK);
                for (y, sums) in blocks.zip(sums[point..].as_chunks_mut().0) {
                    let mut terms = *y;
                    terms.iter_mut().for_each(|term| *term -= y[0]);
                    running_sums(0.0, &terms, sums);
                }
            }
            let next = block(point, bounds.excess);
            let [low, high] = next.tightest(simd, sums, None);
            if larger(bounds.floor, low) > smaller(bounds.ceiling, high) {
                break;
            }
            setters[0] = select_unpredictable(low >= bounds.floor, (point, bounds.excess), setters[0]);
            setters[1] = select_unpredictable(high <= bounds.ceiling, (point, bounds.excess), setters[1]);
            (bounds.floor, bounds.ceiling) = (larger(bounds.floor, low), smaller(bounds.ceiling, high));
            bounds.excess += sums[point + BLOCK - 1] + BLOCK as f64 * next.rise;
            bounds.point += BLOCK;
        }
        bounds.weight += (bounds.point - from.point) as f64;
        let found = [(bounds.floor, &mut bounds.floor_at), (bounds.ceiling, &mut bounds.ceiling_at)];
        for (side, (level, at)) in found.into_iter().enumerate() {
            let ((point, excess), mut levels) = (setters[side], [[0.0; BLOCK]; 2]);
            if point > 0 {
                block(point, excess).tightest(simd, sums, Some(&mut levels));
                let matches = (0..BLOCK).fold(1, |bits, at| bits | u32::from(levels[side][at] == level) << at);
                *at = point + matches.ilog2() as usize;
            }
        }
        bounds
    }
}

/// A block of points, and the open segment as it enters the block.
struct Block {
    point: usize,
    /// The block's first value, less the segment's.
    rise: f64,
    weight: f64,
    /// The segment's excess if it ended here with a step down, and with a step up.
    masses: [f64; 2],
}

impl Block {
    /// The highest floor and the lowest ceiling that its points set. `levels` receives them all.
    #[inline(always)]
    fn tightest<S: Simd>(
        &self,
        simd: S,
        sums: &[f64],
        mut levels: Option<&mut [[f64; BLOCK]; 2]>,
    ) -> [f64; 2] {
        let counts: [f64; BLOCK] = std::array::from_fn(|at| (at + 1) as f64);
        let (counts, sums) =
            (S::as_simd_f64s(&counts).0, S::as_simd_f64s(&sums[self.point..][..BLOCK]).0);
        let (mut floor, mut ceiling) =
            (simd.splat_f64s(f64::NEG_INFINITY), simd.splat_f64s(f64::INFINITY));
        for (at, (&count, &sum)) in counts.iter().zip(sums).enumerate() {
            let excess = simd.mul_add_e_f64s(count, simd.splat_f64s(self.rise), sum);
            let share = simd
                .div_f64s(simd.splat_f64s(1.0), simd.add_f64s(count, simd.splat_f64s(self.weight)));
            let low = simd.mul_f64s(simd.add_f64s(excess, simd.splat_f64s(self.masses[0])), share);
            let high = simd.mul_f64s(simd.add_f64s(excess, simd.splat_f64s(self.masses[1])), share);
            (floor, ceiling) = (simd.max_f64s(floor, low), simd.min_f64s(ceiling, high));
            if let Some([lows, highs]) = &mut levels {
                (S::as_mut_simd_f64s(lows).0[at], S::as_mut_simd_f64s(highs).0[at]) = (low, high);
            }
        }
        [simd.reduce_max_f64s(floor), simd.reduce_min_f64s(ceiling)]
    }
}
