//! Building the tree by median splits.

use super::{Distance, KdTree, LINE, Node};
use crate::num::{memory, simd, sort::argsort};
use crate::{Error, Exec, Result};

/// Halves of a node with fewer points are not worth a thread each.
const PARALLEL_POINTS: usize = 8192;

/// A run of points that is being arranged.
struct Run<'a> {
    start: usize,
    columns: Vec<&'a mut [f64]>,
    order: &'a mut [u32],
}

/// Finished nodes and their boxes, parents first.
#[derive(Default)]
struct Subtree {
    nodes: Vec<Node>,
    boxes: Vec<f64>,
}

struct Builder<'a> {
    leaf_size: usize,
    width: &'a (dyn Fn(usize, f64, f64) -> f64 + Sync),
    exec: &'a Exec,
}

impl KdTree {
    /// Arranges the finite points in `columns` into leaves of at most `leaf_size` points, except
    /// that equal points may share a larger leaf. `distance` decides which axis is the widest.
    ///
    /// # Errors
    /// If there is no column, the columns differ in length or hold 2³² points or more, or the work
    /// is cancelled.
    pub fn new(
        columns: &[&[f64]],
        leaf_size: usize,
        distance: &impl Distance,
        exec: &Exec,
    ) -> Result<Self> {
        let width = |axis, low, high| distance.term(axis, low, high);
        Builder { leaf_size: leaf_size.max(1), width: &width, exec }.build(columns)
    }
}

impl Builder<'_> {
    fn build(&self, columns: &[&[f64]]) -> Result<KdTree> {
        let len = columns.first().map_or(0, |column| column.len());
        if columns.is_empty() || columns.iter().any(|column| column.len() != len) {
            return Err(Error::Data("a k-d tree needs one or more columns of equal length".into()));
        }
        let Ok(rows) = u32::try_from(len) else {
            return Err(Error::TooLarge(format!(
                "{len} points are too many; the limit is 2^32 - 1"
            )));
        };
        let dims = columns.len();
        // An odd number of lines keeps the columns from competing for the same cache sets.
        let stride = (len.div_ceil(LINE) | 1) * LINE;
        let mut points = memory::matrix::<f64>(dims * stride + 2 * LINE, 1, "a k-d tree")?;
        let offset = points.as_ptr().align_offset(LINE * size_of::<f64>()).min(LINE);
        let mut order = if dims == 1 { argsort(columns[0]) } else { (0..rows).collect() };
        let mut run = Run { start: 0, columns: Vec::with_capacity(dims), order: &mut order };
        for (stored, column) in points[offset..].chunks_exact_mut(stride).zip(columns) {
            for (stored, &row) in stored.iter_mut().zip(run.order.iter()) {
                *stored = column[row as usize];
            }
            run.columns.push(&mut stored[..len]);
        }
        let mut tree = Subtree::default();
        self.grow(run, &mut tree, &mut Vec::new())?;
        Ok(KdTree { dims, points, offset, stride, order, nodes: tree.nodes, boxes: tree.boxes })
    }

    fn grow(&self, mut run: Run, tree: &mut Subtree, keys: &mut Vec<f64>) -> Result<()> {
        let (len, node) = (run.order.len(), tree.nodes.len());
        tree.nodes.push(Node {
            start: run.start as u32,
            end: (run.start + len) as u32,
            to_right: 0,
        });
        let widest = self.add_box(&run, &mut tree.boxes);
        let Some(axis) = widest.filter(|_| len > self.leaf_size) else {
            return Ok(());
        };
        let middle = if len >= 4 * LINE { (len / 2).next_multiple_of(LINE) } else { len / 2 };
        if run.columns.len() > 1 {
            run.partition(axis, middle, keys);
        }
        let (left, right) = run.split(middle);
        if len < PARALLEL_POINTS {
            self.grow(left, tree, keys)?;
            tree.nodes[node].to_right = (tree.nodes.len() - node) as u32;
            return self.grow(right, tree, keys);
        }
        self.exec.check()?;
        let mut other = Subtree::default();
        let (first, second) = self
            .exec
            .join(|| self.grow(left, tree, keys), || self.grow(right, &mut other, &mut Vec::new()));
        tree.nodes[node].to_right = (tree.nodes.len() - node) as u32;
        tree.nodes.append(&mut other.nodes);
        tree.boxes.append(&mut other.boxes);
        first.and(second)
    }

    /// Appends the run's box, and returns its widest axis unless all its points are equal.
    fn add_box(&self, run: &Run, boxes: &mut Vec<f64>) -> Option<usize> {
        let (dims, first) = (run.columns.len(), boxes.len());
        boxes.resize(first + 2 * dims, 0.0);
        let mut widest = None;
        for (axis, column) in run.columns.iter().enumerate() {
            let [low, high] = match **column {
                [] => continue,
                [low, .., high] if dims == 1 => [low, high],
                _ => simd::range(column),
            };
            (boxes[first + axis], boxes[first + dims + axis]) = (low, high);
            // A capped distance ties on all wide axes, so the plain width decides between those.
            let width = ((self.width)(axis, low, high), high - low);
            if high > low && widest.is_none_or(|(_, most)| width > most) {
                widest = Some((axis, width));
            }
        }
        widest.map(|(axis, _)| axis)
    }
}

impl Run<'_> {
    /// Moves the `middle` points that are lowest along `axis` to the front.
    fn partition(&mut self, axis: usize, middle: usize, keys: &mut Vec<f64>) {
        keys.clear();
        keys.extend_from_slice(self.columns[axis]);
        let (below, &mut pivot, _) = keys.select_nth_unstable_by(middle, f64::total_cmp);
        let mut ties_left = below.iter().filter(|&&key| key == pivot).count();
        // List the points on the wrong side without a branch, then swap them in pairs.
        let mut misplaced = vec![0u32; self.order.len() + 1];
        let mut count = 0;
        for (index, &key) in self.columns[axis].iter().enumerate() {
            let tie_goes_left = (key == pivot) & (ties_left > 0);
            ties_left -= usize::from(tie_goes_left);
            misplaced[count] = index as u32;
            count += usize::from(((key < pivot) | tie_goes_left) != (index < middle));
        }
        let (front, back) = misplaced[..count].split_at(count / 2);
        let pairs = || front.iter().zip(back).map(|(&a, &b)| (a as usize, b as usize));
        for column in &mut self.columns {
            pairs().for_each(|(a, b)| column.swap(a, b));
        }
        pairs().for_each(|(a, b)| self.order.swap(a, b));
    }

    fn split(self, middle: usize) -> (Self, Self) {
        let (left, right) = self.columns.into_iter().map(|c| c.split_at_mut(middle)).unzip();
        let (left_order, right_order) = self.order.split_at_mut(middle);
        (
            Run { start: self.start, columns: left, order: left_order },
            Run { start: self.start + middle, columns: right, order: right_order },
        )
    }
}
