//! The search for neighbours in many dimensions: a scan of 16-bit copies of the rows.
//!
//! The rows lie in blocks, in the order of a k-d tree, so that a block's box is tight and distant
//! blocks can be skipped. A 16-bit distance is within a known slack of the true one, so the scan
//! misses no neighbour, and the few rows that it keeps are then measured exactly.

use smallvec::SmallVec;

use super::nearest::Nearest;
use crate::kdtree::{Collector, KdTree};
use crate::num::lanes::Lanes;
use crate::num::simd::{self, kernel};

/// Rows in a block, and boxes in a shelf.
const BLOCK: usize = 64;
/// The most steps to a unit of distance.
const FINEST: f64 = 2048.0;
/// This many capped terms add up without overflow.
const BATCH: usize = 31;
/// Coordinates within this limit subtract without overflow.
const LIMIT: f64 = 16383.0;
/// A query of up to this many columns stays on the stack.
const STACK_COLUMNS: usize = 2048;

pub(super) type Query = SmallVec<[f64; STACK_COLUMNS]>;

/// One coordinate of a block's rows, or of a shelf's boxes.
#[derive(Clone, Copy, Debug)]
#[repr(align(64))]
struct Strip([i16; BLOCK]);

#[derive(Debug)]
pub(super) struct Screen {
    rows: usize,
    /// Steps to a unit of distance.
    steps: f64,
    caps: Vec<i16>,
    /// For each block, a strip for each axis.
    blocks: Vec<Strip>,
    /// For each shelf and each axis, the low and the high ends of its blocks' boxes.
    shelves: Vec<[Strip; 2]>,
    /// The true coordinates, one row after another.
    exact: Vec<f64>,
}

#[inline(always)]
fn quantised(place: f64, steps: f64) -> i16 {
    let scaled = (place * steps).clamp(-LIMIT, LIMIT);
    (scaled + 0.5_f64.copysign(scaled)) as i16
}

impl Screen {
    pub fn new(tree: &KdTree, caps: &[f64]) -> Self {
        let (rows, dims) = (tree.len(), tree.dims());
        let corners = tree.low(KdTree::ROOT).iter().chain(tree.high(KdTree::ROOT));
        // A query beyond the limit is then a full unit from every row, as it is in truth.
        let steps = FINEST.min(LIMIT / (corners.fold(0.0, |far, at| at.abs().max(far)) + 1.0));
        let count = rows.div_ceil(BLOCK);
        let mut blocks = vec![Strip([0; BLOCK]); count * dims];
        let mut shelves = vec![[Strip([0; BLOCK]); 2]; count.div_ceil(BLOCK) * dims];
        let mut exact = vec![0.0; rows * dims];
        for block in 0..count {
            for axis in 0..dims {
                let places = &tree.column(axis)[block * BLOCK..rows.min((block + 1) * BLOCK)];
                let strip = &mut blocks[block * dims + axis].0;
                for (lane, &place) in places.iter().enumerate() {
                    strip[lane] = quantised(place, steps);
                    exact[(block * BLOCK + lane) * dims + axis] = place;
                }
                let ends = &mut shelves[block / BLOCK * dims + axis];
                for (end, place) in ends.iter_mut().zip(simd::range(places)) {
                    end.0[block % BLOCK] = quantised(place, steps);
                }
            }
        }
        let caps = caps.iter().map(|&cap| quantised(cap, steps)).collect();
        Self { rows, steps, caps, blocks, shelves, exact }
    }

    /// The true distance to the row at `position`.
    pub fn distance(&self, position: usize, query: &[f64], caps: &[f64]) -> f64 {
        capped_distance(&self.exact[position * query.len()..][..query.len()], query, caps)
    }

    /// Fills `nearest` with every row that an exact search would keep, and a few more.
    pub fn candidates<'a>(&self, query: &[f64], mut nearest: Nearest<'a>) -> Nearest<'a> {
        // Both ends of a difference are rounded by up to half a step.
        nearest.loosen((query.len() + 1) as f64 / self.steps);
        simd::vectorize(
            #[inline(always)]
            || {
                let mut point: SmallVec<[i16; STACK_COLUMNS]> = SmallVec::new();
                point.extend(query.iter().map(|&place| quantised(place, self.steps)));
                self.scan(&point, &mut nearest);
            },
        );
        nearest
    }

    #[inline(always)]
    fn scan(&self, point: &[i16], nearest: &mut Nearest) {
        let (dims, count) = (point.len(), self.rows.div_ceil(BLOCK));
        // Starting with the nearest block makes the radius small at once.
        let mut first = (u32::MAX, 0);
        for shelf in 0..count.div_ceil(BLOCK) {
            let gaps = self.gaps(shelf, point);
            let gaps = &gaps[..BLOCK.min(count - shelf * BLOCK)];
            let least = gaps.iter().copied().min().unwrap_or(u32::MAX);
            if least < first.0 {
                let lane = gaps.iter().position(|&gap| gap == least).unwrap_or(0);
                first = (least, shelf * BLOCK + lane);
            }
        }
        self.visit(first.1, &self.blocks[first.1 * dims..][..dims], point, nearest);
        for shelf in 0..count.div_ceil(BLOCK) {
            let gaps = self.gaps(shelf, point);
            let mut lanes = within(&gaps, self.limit(nearest), count - shelf * BLOCK);
            while lanes != 0 {
                let lane = lanes.trailing_zeros() as usize;
                lanes &= lanes - 1;
                let block = shelf * BLOCK + lane;
                if block != first.1 && gaps[lane] <= self.limit(nearest) {
                    self.visit(block, &self.blocks[block * dims..][..dims], point, nearest);
                }
            }
        }
    }

    #[inline(always)]
    fn limit(&self, nearest: &Nearest) -> u32 {
        (nearest.radius() * self.steps) as u32
    }

    /// The distance to each box of a shelf.
    #[inline(always)]
    fn gaps(&self, shelf: usize, point: &[i16]) -> [u32; BLOCK] {
        let boxes = &self.shelves[shelf * point.len()..][..point.len()];
        self.totals(boxes, point, |[low, high], lane, at| {
            low.0[lane].wrapping_sub(at).max(at.wrapping_sub(high.0[lane])).max(0)
        })
    }

    #[inline(always)]
    fn visit(&self, block: usize, strips: &[Strip], point: &[i16], nearest: &mut Nearest) {
        let totals = self
            .totals(strips, point, |strip, lane, at| strip.0[lane].wrapping_sub(at).wrapping_abs());
        let limit = self.limit(nearest);
        if !totals.iter().fold(false, |any, &total| any | (total <= limit)) {
            return;
        }
        let mut lanes = within(&totals, limit, self.rows - block * BLOCK);
        while lanes != 0 {
            let lane = lanes.trailing_zeros() as usize;
            lanes &= lanes - 1;
            if totals[lane] <= self.limit(nearest) {
                nearest.offer(block * BLOCK + lane, f64::from(totals[lane]) / self.steps);
            }
        }
    }

    /// For each lane, the sum over the axes of the capped `difference`.
    #[inline(always)]
    fn totals<T>(
        &self,
        axes: &[T],
        point: &[i16],
        difference: impl Fn(&T, usize, i16) -> i16,
    ) -> [u32; BLOCK] {
        let mut totals = [0_u32; BLOCK];
        let batches = axes.chunks(BATCH).zip(point.chunks(BATCH)).zip(self.caps.chunks(BATCH));
        for ((axes, point), caps) in batches {
            let mut sums = [0_u16; BLOCK];
            for ((axis, &at), &cap) in axes.iter().zip(point).zip(caps) {
                for (lane, sum) in sums.iter_mut().enumerate() {
                    *sum = sum.wrapping_add(difference(axis, lane, at).min(cap) as u16);
                }
            }
            totals.iter_mut().zip(sums).for_each(|(total, sum)| *total += u32::from(sum));
        }
        totals
    }
}

/// A bit for each of the first `count` totals that is at most `limit`.
#[inline(always)]
fn within(totals: &[u32; BLOCK], limit: u32, count: usize) -> u64 {
    let bits = (0..BLOCK).fold(0, |bits, lane| bits | u64::from(totals[lane] <= limit) << lane);
    bits & u64::MAX >> (BLOCK - count.min(BLOCK))
}

kernel! {
    fn capped_distance[simd]<'a>(point: &'a [f64], query: &'a [f64], caps: &'a [f64]) -> f64 {
        let mut total = Lanes::splat(simd, 0.0);
        for start in (0..point.len()).step_by(S::F64_LANES) {
            let difference =
                Lanes::load_some(simd, &point[start..]) - Lanes::load_some(simd, &query[start..]);
            total += difference.abs().min(Lanes::load_some(simd, &caps[start..]));
        }
        total.sum()
    }
}
