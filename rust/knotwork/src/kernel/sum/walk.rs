//! The order in which queries meet the nodes of the tree (after Gray and Moore, 2003).
//!
//! Every decision rests on one query's own tally, so its result is the same in any company.

use smallvec::SmallVec;

use super::KernelSum;
use super::tally::{Scratch, Tally};
use crate::kdtree::{KdTree, MAX_DEPTH};
use crate::kernel::Kernel;

/// Queries that visit a leaf together, while it is in the first-level cache.
pub(super) const PACKET: usize = 64;

impl KernelSum {
    /// Sums for one query, nearer boxes first. In few dimensions a query meets few leaves.
    pub(super) fn walk_alone(&self, tally: &mut Tally, scratch: &mut Scratch) {
        if self.summarise(KdTree::ROOT, tally, scratch) {
            return;
        }
        let mut waiting = [(0, 0.0); MAX_DEPTH];
        let (mut next, mut depth) = ((KdTree::ROOT, 0.0), 0);
        loop {
            match self.sources.tree.children(next.0) {
                None => self.add_leaf(next, tally, scratch),
                Some(halves) => {
                    let [near, far] = self.by_distance(halves, tally.query);
                    (waiting[depth], waiting[depth + 1]) = (far, near);
                    depth += 2;
                }
            }
            loop {
                let Some(top) = depth.checked_sub(1) else { return };
                (next, depth) = (waiting[top], top);
                if next.1 <= tally.cutoff && !self.summarise(next.0, tally, scratch) {
                    break;
                }
            }
        }
    }

    /// Sums for up to [`PACKET`] queries. In many dimensions each needs a good share of all the
    /// leaves, and fetching those from memory would cost more than the arithmetic.
    pub(super) fn walk_together(&self, tallies: &mut [Tally], scratch: &mut Scratch) {
        let tree = &self.sources.tree;
        // The shared order cannot be nearest first, so each query's own leaf sets its first cutoff.
        let mut active = SmallVec::<[(usize, usize); PACKET]>::new();
        for (index, tally) in tallies.iter_mut().enumerate() {
            let mut home = KdTree::ROOT;
            while let Some(halves) = tree.children(home) {
                home = self.by_distance(halves, tally.query)[0].0;
            }
            self.add_leaf((home, 0.0), tally, scratch);
            active.push((index, home));
        }
        self.descend(KdTree::ROOT, &mut active, tallies, scratch);
    }

    fn descend(
        &self,
        node: usize,
        active: &mut [(usize, usize)],
        tallies: &mut [Tally],
        scratch: &mut Scratch,
    ) {
        let tree = &self.sources.tree;
        let Some(halves) = tree.children(node) else {
            for &(index, _) in active.iter().filter(|(_, home)| *home != node) {
                let gap = self.pairs.gap(tree, node, tallies[index].query);
                if gap <= tallies[index].cutoff {
                    self.add_leaf((node, gap), &mut tallies[index], scratch);
                }
            }
            return;
        };
        let mut kept = 0;
        for slot in 0..active.len() {
            let tally = &tallies[active[slot].0];
            active.swap(kept, slot);
            kept += usize::from(self.pairs.gap(tree, node, tally.query) <= tally.cutoff);
        }
        for half in halves.into_iter().filter(|_| kept > 0) {
            self.descend(half, &mut active[..kept], tallies, scratch);
        }
    }

    #[inline(always)]
    fn by_distance(&self, [left, right]: [usize; 2], query: &[f64]) -> [(usize, f64); 2] {
        let left = (left, self.pairs.gap(&self.sources.tree, left, query));
        let right = (right, self.pairs.gap(&self.sources.tree, right, query));
        if left.1 <= right.1 { [left, right] } else { [right, left] }
    }

    /// Adds a whole node without visiting its points, if some method can within the tolerance.
    #[inline(always)]
    fn summarise(&self, node: usize, tally: &mut Tally, scratch: &mut Scratch) -> bool {
        /// Keeps a box whose corner is on the edge, give or take rounding, from counting as inside.
        const INSIDE: f64 = 1.0 - 1e-12;
        /// Keeps the heights in a box large beside the rounding of its moments.
        const CLEAR: f64 = 0.99;
        let tree = &self.sources.tree;
        let done = match self.options.kernel {
            Kernel::Tophat => {
                self.pairs.farthest(tree, node, tally.query) < INSIDE * tally.cutoff
                    && self.add_whole(node, 1.0, tally)
            }
            kernel if kernel.is_compact() => self.parabolas.as_ref().is_some_and(|parabolas| {
                self.pairs.farthest(tree, node, tally.query) < CLEAR * tally.cutoff
                    && self.add_parabola(parabolas, node, tally)
            }),
            _ => {
                self.add_patch(node, tally, scratch)
                    || (tree.dims() == 1 && self.add_series(node, tally))
            }
        };
        if done && node != KdTree::ROOT {
            self.tighten(tally);
        }
        done
    }
}
