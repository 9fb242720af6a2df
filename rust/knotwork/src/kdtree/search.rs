//! Nearest-neighbour and range searches. None of them allocates.

use std::ops::Range;

use super::{Distance, KdTree, MAX_DEPTH};
use crate::num::simd::vectorize;

/// Points whose distances are computed at once.
const RUN: usize = 64;

/// Receives the points that a search finds, and tells it how far to look.
pub trait Collector {
    /// The largest distance still of interest. It may shrink as points are offered.
    fn radius(&self) -> f64;

    /// Takes a point no farther than [`radius`](Self::radius), ties included.
    fn offer(&mut self, position: usize, distance: f64);
}

/// A point found by [`KdTree::nearest`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Neighbour {
    /// Its position in tree order.
    pub position: usize,
    /// Its distance from the query.
    pub distance: f64,
}

/// Keeps the `count` nearest points. Trimming in batches costs O(1) a point, where a heap's
/// O(log count) would dominate wide neighbourhoods.
struct Nearest<'a> {
    count: usize,
    radius: f64,
    found: &'a mut Vec<Neighbour>,
}

impl Nearest<'_> {
    fn trim(&mut self) {
        let last = self.count.min(self.found.len()).saturating_sub(1);
        if !self.found.is_empty() {
            // Distances are not negative, so their bits sort as they do.
            self.found.select_nth_unstable_by_key(last, |point| point.distance.to_bits());
            self.found.truncate(last + 1);
            self.radius = self.found[last].distance;
        }
    }
}

impl Collector for Nearest<'_> {
    #[inline(always)]
    fn radius(&self) -> f64 {
        // Further ties with the last place would change nothing.
        if self.radius.is_finite() { self.radius.next_down() } else { self.radius }
    }

    #[inline(always)]
    fn offer(&mut self, position: usize, distance: f64) {
        self.found.push(Neighbour { position, distance });
        if self.found.len() >= 2 * self.count {
            self.trim();
        }
    }
}

impl KdTree {
    /// Offers `collector` every point within its radius of `query`, nearer boxes first.
    pub fn search<D: Distance>(&self, query: &[f64], distance: &D, collector: &mut impl Collector) {
        vectorize(
            #[inline(always)]
            || {
                let mut waiting = [(Self::ROOT, 0.0); MAX_DEPTH];
                let mut depth = 1;
                while depth > 0 {
                    depth -= 1;
                    let (node, gap) = waiting[depth];
                    if gap > collector.radius() {
                        continue;
                    }
                    let Some([left, right]) = self.children(node) else {
                        self.scan(self.range(node), query, distance, collector);
                        continue;
                    };
                    let left = (left, self.gap(left, query, distance));
                    let right = (right, self.gap(right, query, distance));
                    let (near, far) = if left.1 <= right.1 { (left, right) } else { (right, left) };
                    waiting[depth] = far;
                    waiting[depth + 1] = near;
                    depth += 2;
                }
            },
        );
    }

    #[inline(always)]
    fn scan<D: Distance>(
        &self,
        positions: Range<usize>,
        query: &[f64],
        distance: &D,
        collector: &mut impl Collector,
    ) {
        for start in positions.clone().step_by(RUN) {
            let end = positions.end.min(start + RUN);
            let mut totals = [0.0; RUN];
            let totals = &mut totals[..end - start];
            for (axis, &at) in query.iter().enumerate() {
                distance.accumulate(axis, at, &self.column(axis)[start..end], totals);
            }
            // A mask of the candidates spares a branch for each of the many points that are not.
            let radius = collector.radius();
            let mut within = 0u64;
            for (index, &total) in totals.iter().enumerate() {
                within |= u64::from(total <= radius) << index;
            }
            while within != 0 {
                let index = within.trailing_zeros() as usize;
                within &= within - 1;
                if totals[index] <= collector.radius() {
                    collector.offer(start + index, totals[index]);
                }
            }
        }
    }

    /// Fills `found` with the `count` nearest points (all, if there are fewer), in no order, and
    /// returns the distance of the farthest, or infinity if there is none. Of points tied for the
    /// last place, any may be kept. Reuse `found` between calls to avoid allocation.
    pub fn nearest<D: Distance>(
        &self,
        query: &[f64],
        count: usize,
        distance: &D,
        found: &mut Vec<Neighbour>,
    ) -> f64 {
        found.clear();
        let count = count.min(self.len());
        let mut nearest = Nearest { count, radius: f64::INFINITY, found };
        if count > 0 {
            self.search(query, distance, &mut nearest);
            nearest.trim();
        }
        nearest.radius
    }

    /// Calls `visit` with ascending runs of positions that hold every point within `radius` of
    /// `query`. The runs are made of whole leaves, so they hold some farther points too.
    #[inline(always)]
    pub fn visit_within<D: Distance>(
        &self,
        query: &[f64],
        radius: f64,
        distance: &D,
        mut visit: impl FnMut(Range<usize>),
    ) {
        let mut waiting = [Self::ROOT; MAX_DEPTH];
        let mut depth = 1;
        let mut run = 0..0;
        while depth > 0 {
            depth -= 1;
            let node = waiting[depth];
            if self.gap(node, query, distance) > radius {
                continue;
            }
            if let Some([left, right]) = self.children(node) {
                waiting[depth] = right;
                waiting[depth + 1] = left;
                depth += 2;
                continue;
            }
            let leaf = self.range(node);
            if leaf.start == run.end {
                run.end = leaf.end;
            } else {
                let finished = std::mem::replace(&mut run, leaf);
                if !finished.is_empty() {
                    visit(finished);
                }
            }
        }
        if !run.is_empty() {
            visit(run);
        }
    }
}
