//! The Epanechnikov kernel over whole nodes of a tree in 2 or 3 dimensions.
//!
//! Inside its support the kernel is a parabola, so a node's sum follows from its loads' moments up
//! to the second. A query then visits only the points near the kernel's edge.

use super::lattice::MAX_DIMS;
use super::tally::Tally;
use super::{KernelSum, Sources};
use crate::kdtree::KdTree;

/// Σ load · (x − c) and Σ load · |x − c|², about the lower corner c of a node's box.
#[derive(Clone, Copy, Debug, Default)]
struct Moments {
    first: [f64; MAX_DIMS],
    second: f64,
}

impl Moments {
    /// The moments about a point that is `offset` below the corner, given the loads' `total`.
    #[inline]
    fn moved(mut self, total: f64, offset: impl Iterator<Item = f64>) -> Self {
        for (first, offset) in self.first.iter_mut().zip(offset) {
            self.second += offset * (2.0 * *first + total * offset);
            *first += total * offset;
        }
        self
    }

    fn add(self, other: Self) -> Self {
        let first = std::array::from_fn(|axis| self.first[axis] + other.first[axis]);
        Self { first, second: self.second + other.second }
    }
}

/// The moments of each node and load.
#[derive(Debug)]
pub(super) struct Parabolas(Vec<Moments>);

fn offsets<'a>(tree: &'a KdTree, node: usize, from: &'a [f64]) -> impl Iterator<Item = f64> {
    tree.low(node).iter().zip(from).map(|(corner, from)| corner - from)
}

impl Parabolas {
    pub fn new(sources: &Sources) -> Self {
        let (tree, width) = (&sources.tree, sources.width());
        let mut all = vec![Moments::default(); tree.node_count() * width];
        for at in (0..all.len()).rev() {
            let (node, column, corner) = (at / width, at % width, tree.low(at / width));
            let of_half = |half: usize| {
                all[half * width + column]
                    .moved(sources.totals(half)[column], offsets(tree, half, corner))
            };
            let of_point = |point: usize| {
                let offset =
                    corner.iter().enumerate().map(|(axis, from)| tree.column(axis)[point] - from);
                Moments::default().moved(sources.load(column)[point], offset)
            };
            all[at] = match tree.children(node) {
                Some([left, right]) => of_half(left).add(of_half(right)),
                None => tree.range(node).map(of_point).fold(Moments::default(), Moments::add),
            };
        }
        Self(all)
    }
}

impl KernelSum {
    /// Adds a node that is wholly inside the kernel, unless it holds the point to leave out.
    #[inline]
    pub(super) fn add_parabola(
        &self,
        parabolas: &Parabolas,
        node: usize,
        tally: &mut Tally,
    ) -> bool {
        let (tree, totals) = (&self.sources.tree, self.sources.totals(node));
        if tree.range(node).contains(&tally.own) {
            return false;
        }
        let moments = totals.iter().zip(&parabolas.0[node * totals.len()..]);
        for (sum, (&total, moments)) in tally.sums.iter_mut().zip(moments) {
            *sum += total
                - moments.moved(total, offsets(tree, node, tally.query)).second / self.pairs.edge;
        }
        true
    }
}
