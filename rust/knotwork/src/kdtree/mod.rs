//! A k-d tree in any number of dimensions, for neighbour searches and kernel sums.
//!
//! Nodes are split by position at the median of their widest axis, so duplicates cannot unbalance
//! the tree, and a box of zero width is never split. Building costs O(d n log n). The points are
//! stored column by column in tree order, so that every node is one run of each column.
//! (Friedman, Bentley and Finkel, 1977.)

mod build;
mod distance;
mod search;
#[cfg(test)]
mod tests;

use std::ops::Range;

pub use distance::{Chebyshev, Distance, Manhattan, SquaredEuclidean};
pub use search::{Collector, Neighbour};

/// Numbers in a cache line. Columns, and all but the smallest nodes, start on one.
pub(crate) const LINE: usize = 8;
/// A traversal holds one waiting node a level, and 2³² points make fewer levels than this.
pub(crate) const MAX_DEPTH: usize = 48;

#[derive(Clone, Copy, Debug)]
struct Node {
    start: u32,
    end: u32,
    /// How far ahead the right child is, or 0 for a leaf. The left child comes next.
    to_right: u32,
}

/// Points arranged for searches by distance.
///
/// A *row* is a point's index in the columns given to [`KdTree::new`], and a *position* is its
/// index in tree order. With one column, tree order is ascending order.
///
/// ```
/// use knotwork::Exec;
/// use knotwork::kdtree::{KdTree, SquaredEuclidean};
///
/// let (x, y) = ([0.0, 3.0, 1.0], [0.0, 4.0, 1.0]);
/// let tree = KdTree::new(&[&x, &y], 32, &SquaredEuclidean, &Exec::serial())?;
/// let mut found = Vec::new();
/// assert_eq!(tree.nearest(&[3.0, 3.0], 1, &SquaredEuclidean, &mut found), 1.0);
/// assert_eq!(tree.order()[found[0].position], 1);
/// # Ok::<(), knotwork::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct KdTree {
    dims: usize,
    /// The columns, `stride` apart from `offset` on.
    points: Vec<f64>,
    offset: usize,
    stride: usize,
    order: Vec<u32>,
    nodes: Vec<Node>,
    /// The lower and then the upper corner of each node.
    boxes: Vec<f64>,
}

impl KdTree {
    /// The node that holds every point. A node's descendants follow it directly.
    pub const ROOT: usize = 0;

    /// The number of points.
    #[inline]
    pub fn len(&self) -> usize {
        self.order.len()
    }

    /// Whether there are no points.
    pub fn is_empty(&self) -> bool {
        self.order.is_empty()
    }

    /// The number of columns.
    #[inline]
    pub fn dims(&self) -> usize {
        self.dims
    }

    /// One coordinate of every point, in tree order.
    #[inline]
    pub fn column(&self, axis: usize) -> &[f64] {
        &self.points[self.offset + axis * self.stride..][..self.len()]
    }

    /// One coordinate at `positions`, extended by arbitrary finite numbers to whole lines.
    #[inline(always)]
    pub(crate) fn padded(&self, axis: usize, positions: &Range<usize>) -> &[f64] {
        let start = self.offset + axis * self.stride + positions.start;
        &self.points[start..][..positions.len().next_multiple_of(LINE)]
    }

    /// The row at each position.
    #[inline]
    pub fn order(&self) -> &[u32] {
        &self.order
    }

    /// Puts one value for each row into tree order.
    pub fn permuted<T: Copy>(&self, values: &[T]) -> Vec<T> {
        self.order.iter().map(|&row| values[row as usize]).collect()
    }

    /// The number of nodes.
    pub fn node_count(&self) -> usize {
        self.nodes.len()
    }

    /// The positions of a node's points.
    #[inline]
    pub fn range(&self, node: usize) -> Range<usize> {
        let node = self.nodes[node];
        node.start as usize..node.end as usize
    }

    /// A node's two halves, or `None` for a leaf.
    #[inline]
    pub fn children(&self, node: usize) -> Option<[usize; 2]> {
        let to_right = self.nodes[node].to_right as usize;
        (to_right > 0).then_some([node + 1, node + to_right])
    }

    /// The lower corner of the smallest box around a node's points.
    #[inline]
    pub fn low(&self, node: usize) -> &[f64] {
        &self.boxes[2 * node * self.dims..][..self.dims]
    }

    /// The upper corner of the smallest box around a node's points.
    #[inline]
    pub fn high(&self, node: usize) -> &[f64] {
        &self.boxes[(2 * node + 1) * self.dims..][..self.dims]
    }

    /// The distance from `query` to a node's box: none of its points is nearer.
    #[inline(always)]
    pub fn gap<D: Distance>(&self, node: usize, query: &[f64], distance: &D) -> f64 {
        let sides = self.low(node).iter().zip(self.high(node));
        let mut total = 0.0;
        for (axis, (&at, (&low, &high))) in query.iter().zip(sides).enumerate() {
            // Plain comparisons compile to one instruction each, which `clamp` does not.
            let nearest = if at > low { at } else { low };
            let nearest = if nearest < high { nearest } else { high };
            total = D::combine(total, distance.term(axis, at, nearest));
        }
        total
    }
}
