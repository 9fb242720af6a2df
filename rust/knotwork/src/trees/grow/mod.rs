//! The one tree grower. A [`Splitter`] says where to split, and the grower does the rest.
//!
//! Each feature is sorted once. A split then rearranges values and sort orders in place, so every
//! node's rows are one run of each column, and a level of the tree costs O(n p).

pub(super) mod classes;
mod cuts;
mod levels;
mod rows;
pub(super) mod spread;

pub(super) use rows::{Rows, Workspace};

use super::condition::Condition;
use super::features::Features;
use crate::{Exec, Result};

/// A split must beat an earlier one by this share of the node's impurity. Splits that are equal
/// in exact arithmetic then come out the same in any units and row order.
pub(super) const TIE: f64 = 1e-9;
/// Table cells below which handing work to another thread costs more than it saves.
const SHARED_CELLS: usize = 4096;
/// A tree is shared out in about this many pieces.
const PIECES: usize = 128;
/// Forks nest no deeper, which bounds the call stack however deep the tree is.
const MAX_FORKS: usize = 24;
/// Progress is counted in rows that have reached a leaf, and reported this many at a time.
const REPORTED_ROWS: usize = 1024;

/// How a split divides the rows of a node.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Division {
    /// So many rows, the lowest in the feature, go left.
    Lowest(usize),
    /// The codes that go left, and those that go right.
    Levels([Vec<u32>; 2]),
}

/// A split of one node.
#[derive(Clone, Debug)]
pub(super) struct Choice {
    /// The position in [`Rows::columns`].
    pub column: usize,
    pub division: Division,
    /// The fall in impurity, as a share of the node's.
    pub gain: f64,
}

/// The least that each side of a split must hold.
#[derive(Clone, Copy, Debug)]
pub(super) struct MinSide {
    pub rows: usize,
    pub weight: f64,
}

impl MinSide {
    pub fn rows(rows: usize) -> Self {
        Self { rows, weight: f64::NEG_INFINITY }
    }

    /// Whether two sides with these rows and weights are allowed.
    #[inline(always)]
    fn allows(self, rows: [usize; 2], weights: [f64; 2]) -> bool {
        rows[0].min(rows[1]) >= self.rows && weights[0] > self.weight && weights[1] > self.weight
    }
}

/// What distinguishes one kind of tree from another while it grows.
pub(super) trait Splitter: Sync {
    /// Whether a node of this size and depth may be split at all.
    fn may_split(&self, rows: usize, depth: usize) -> bool;

    /// The best split of a node, if any is worth making.
    fn choose(&self, rows: &Rows, scratch: &mut Scratch, exec: &Exec) -> Result<Option<Choice>>;
}

/// Buffers that one thread reuses from node to node.
#[derive(Default)]
pub(super) struct Scratch {
    pub residuals: Vec<f64>,
    pub fitter: super::regress::Fitter,
    pub search: spread::Scratch,
    moves: rows::Scratch,
}

/// A node of a grown tree. Nodes are listed in preorder, so a left child follows its parent.
#[derive(Clone, Debug)]
pub(super) struct Grown {
    /// The node's rows in the [`Workspace`].
    pub rows: std::ops::Range<usize>,
    pub split: Option<GrownSplit>,
}

#[derive(Clone, Debug)]
pub(super) struct GrownSplit {
    pub feature: usize,
    /// Holds for the left child.
    pub condition: Condition,
    pub right: usize,
}

impl Grown {
    /// The children of the node at `index`, which must be this one.
    pub fn children(&self, index: usize) -> Option<[usize; 2]> {
        self.split.as_ref().map(|split| [index + 1, split.right])
    }
}

/// The parent of each node, with the root as its own.
pub(super) fn parents(nodes: &[Grown]) -> Vec<usize> {
    let mut parents = vec![0; nodes.len()];
    for (index, node) in nodes.iter().enumerate() {
        node.children(index).into_iter().flatten().for_each(|child| parents[child] = index);
    }
    parents
}

/// The tree with a leaf at each node that `is_leaf` picks, and the old index of every node in it.
pub(super) fn cut_back(
    nodes: &[Grown],
    is_leaf: impl Fn(usize) -> bool,
) -> (Vec<Grown>, Vec<usize>) {
    let (mut kept, mut sources, mut waiting) = (Vec::new(), Vec::new(), vec![0]);
    while let Some(index) = waiting.pop() {
        let node = &nodes[index];
        let split = node.split.as_ref().filter(|_| !is_leaf(index)).cloned();
        waiting.extend(split.iter().flat_map(|split| [split.right, index + 1]));
        kept.push(Grown { rows: node.rows.clone(), split });
        sources.push(index);
    }
    link(&mut kept);
    (kept, sources)
}

/// Points every split of a preorder list at its right child.
fn link(nodes: &mut [Grown]) {
    let mut open = Vec::new();
    for index in 0..nodes.len() {
        if nodes[index].split.is_some() {
            open.push(index);
        } else if let Some(split) = open.pop().and_then(|parent| nodes[parent].split.as_mut()) {
            split.right = index + 1;
        }
    }
}

/// Grows a tree on the rows of `workspace`, and leaves them in the order of its leaves.
pub(super) fn grow(
    features: &Features,
    workspace: &mut Workspace,
    splitter: &dyn Splitter,
    exec: &Exec,
) -> Result<Vec<Grown>> {
    let root = workspace.root(features);
    let fork_cells = SHARED_CELLS.max(root.cells() / PIECES);
    let pieces = Grower { features, splitter, fork_cells, exec }.subtree(root, 0)?;
    let mut nodes = Vec::with_capacity(pieces.iter().map(Vec::len).sum());
    pieces.into_iter().for_each(|piece| nodes.extend(piece));
    link(&mut nodes);
    Ok(nodes)
}

struct Grower<'a> {
    features: &'a Features<'a>,
    splitter: &'a dyn Splitter,
    fork_cells: usize,
    exec: &'a Exec,
}

impl Grower<'_> {
    /// The nodes under `root` in preorder, in pieces.
    fn subtree(&self, root: Rows, forks: usize) -> Result<Vec<Vec<Grown>>> {
        let (mut nodes, mut waiting, mut scratch) = (Vec::new(), vec![root], Scratch::default());
        let (mut pieces, mut finished) = (Vec::new(), 0);
        while let Some(rows) = waiting.pop() {
            self.exec.check()?;
            let range = rows.start..rows.start + rows.len();
            let may_split =
                self.splitter.may_split(rows.len(), rows.depth) && !rows.columns.is_empty();
            let choice = if may_split {
                self.splitter.choose(&rows, &mut scratch, self.exec)?
            } else {
                None
            };
            let Some(choice) = choice else {
                finished += range.len();
                if finished >= REPORTED_ROWS {
                    self.exec.advance(std::mem::take(&mut finished));
                }
                nodes.push(Grown { rows: range, split: None });
                continue;
            };
            let feature = rows.columns[choice.column].feature;
            let (condition, [left, right]) = self.divide(rows, choice, &mut scratch.moves)?;
            nodes.push(Grown {
                rows: range,
                split: Some(GrownSplit { feature, condition, right: 0 }),
            });
            if forks < MAX_FORKS && left.cells().min(right.cells()) >= self.fork_cells {
                // The buffers have the size of this node, and would idle through its whole subtree.
                scratch = Scratch::default();
                let (left, right) = self
                    .exec
                    .join(|| self.subtree(left, forks + 1), || self.subtree(right, forks + 1));
                pieces.push(std::mem::take(&mut nodes));
                pieces.extend(left?.into_iter().chain(right?));
            } else {
                waiting.extend([right, left]);
            }
        }
        self.exec.advance(finished);
        pieces.push(nodes);
        Ok(pieces)
    }

    fn divide<'a>(
        &self,
        rows: Rows<'a>,
        choice: Choice,
        scratch: &mut rows::Scratch,
    ) -> Result<(Condition, [Rows<'a>; 2])> {
        let left = rows.route(&choice, scratch);
        let left_smaller = 2 * left < rows.len();
        let column = &rows.columns[choice.column];
        let condition = match choice.division {
            Division::Levels(sides) => self.features.subset(column.feature, sides, left_smaller),
            Division::Lowest(count) if self.features.linear => {
                let feature = &self.features.list[column.feature];
                let filled =
                    |rank: usize| feature.filled(rows.ids[column.order[rank] as usize] as usize);
                self.features.cut(column.feature, [count - 1, count].map(filled), None)
            }
            Division::Lowest(count) => {
                // These values are unscaled, and a gap is an infinity.
                let learnt =
                    [0, rows.len() - 1].iter().any(|&end| column.ranked(end).is_infinite());
                let sides = [count - 1, count].map(|rank| column.ranked(rank));
                self.features.cut(column.feature, sides, (!learnt).then_some(!left_smaller))
            }
        };
        let goes_on = self.splitter.may_split(left.max(rows.len() - left), rows.depth + 1);
        let halves = rows.divide(choice.column, left, goes_on, scratch, self.exec)?;
        Ok((condition, halves))
    }
}

/// Whether a column's gain beats an earlier one's. Of those tied, the feature tested most recently on
/// the way down wins, which is likelier to matter than one that merely comes first in the table.
#[inline(always)]
fn beats(rows: &Rows, (column, gain): (usize, f64), (earlier, its_gain): (usize, f64)) -> bool {
    let recent = rows.columns[column].tested > rows.columns[earlier].tested;
    gain > its_gain + if recent { -TIE } else { TIE }
}

/// The choice with the greatest gain.
fn best(rows: &Rows, choices: impl IntoIterator<Item = Choice>) -> Option<Choice> {
    let entry = |choice: &Choice| (choice.column, choice.gain);
    let better = |best, next| if beats(rows, entry(&next), entry(&best)) { next } else { best };
    choices.into_iter().reduce(better)
}
