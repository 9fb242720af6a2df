//! Which nodes of the tree are summed on the lattice, and when a query may rely on that.
//!
//! The highest nodes that are crowded and compact enough each get a patch. Outliers, long tails and
//! distant clusters so cost no memory, and sparse regions are summed point by point.

use smallvec::{SmallVec, smallvec};

use super::lattice::{Lattice, MAX_DIMS, Patch, gather};
use super::tally::{Scratch, Tally};
use super::{Budget, KernelSum, Sources};
use crate::kdtree::KdTree;
use crate::{Exec, Result};

/// The sum, in mean weights, down to which the windows' loss stays within the tolerance. Queries
/// with less are far from all but a few points, and are summed directly.
const LEAST_SUM: f64 = 0.05;
/// Nodes that a patch may have for each point (more if the window is over this squared, since
/// clearing them then costs little beside spreading), and that all may have together on large data.
const NODES_PER_POINT: f64 = 32.0;
const NODES_IN_ALL: f64 = 8e6;
/// Spreading is split between threads down to this much work (points × window nodes)...
const PARALLEL_WORK: f64 = 2e5;
/// ... and at most this many times. The split depends on the data alone, and so do the sums.
const MAX_SPLITS: u32 = 3;

#[derive(Debug)]
pub(super) struct Patches {
    lattice: Lattice,
    /// The patch of each node of the tree that has one.
    of_node: Vec<Option<Box<Patch>>>,
}

impl Patches {
    pub fn new(
        sources: &Sources,
        bandwidth: f64,
        budget: &Budget,
        exec: &Exec,
    ) -> Result<Option<Self>> {
        let tree = &sources.tree;
        let loss = budget.share * LEAST_SUM / tree.len() as f64;
        let bandwidths = &[bandwidth; MAX_DIMS][..tree.dims()];
        let lattice = Lattice::new(bandwidths, budget.lattice_error(), loss, budget.rough);
        let owners = owners(sources, &lattice);
        if owners.is_empty() {
            return Ok(None);
        }
        let built =
            exec.map(owners.len(), |index| spread(sources, &lattice, owners[index], 0, exec))?;
        let mut of_node = vec![None; tree.node_count()];
        for (node, patch) in owners.into_iter().zip(built) {
            of_node[node] = Some(Box::new(patch?));
        }
        Ok(Some(Self { lattice, of_node }))
    }

    /// The rough time to gather one load, in nanoseconds.
    pub fn cost(&self) -> f64 {
        30.0 + 0.1 * self.lattice.window_nodes()
    }
}

/// The nodes that get a patch.
fn owners(sources: &Sources, lattice: &Lattice) -> Vec<usize> {
    let (tree, window) = (&sources.tree, lattice.window_nodes());
    let count = |node| tree.range(node).len() as f64;
    let nodes = |node| lattice.patch_nodes(tree.low(node), tree.high(node));
    // How many points share a typical point's window: the direct work that a patch saves.
    let mut crowd = vec![0.0; tree.node_count()];
    for node in (0..tree.node_count()).rev() {
        crowd[node] = match tree.children(node) {
            Some(halves) => {
                halves.iter().map(|&half| crowd[half] * count(half) / count(node)).sum()
            }
            None => count(KdTree::ROOT)
                .min(count(node) * lattice.coverage(tree.low(node), tree.high(node))),
        };
    }
    let affordable = NODES_IN_ALL / (sources.width() * tree.len()) as f64;
    let nodes_per_point = affordable.clamp(1.0, (window / NODES_PER_POINT).max(NODES_PER_POINT));
    let (mut owners, mut waiting) = (Vec::new(), vec![KdTree::ROOT]);
    while let Some(node) = waiting.pop() {
        // Spreading to a node and gathering from it cost about half a direct term.
        if crowd[node].min(count(node)) > 0.5 * window
            && nodes(node) <= nodes_per_point * count(node)
        {
            owners.push(node);
        } else {
            waiting.extend(tree.children(node).into_iter().flatten());
        }
    }
    owners
}

fn spread(
    sources: &Sources,
    lattice: &Lattice,
    node: usize,
    splits: u32,
    exec: &Exec,
) -> Result<Patch> {
    let (tree, positions) = (&sources.tree, sources.tree.range(node));
    let empty = || lattice.patch(tree.low(node), tree.high(node), sources.width());
    let large = positions.len() as f64 * lattice.window_nodes() > PARALLEL_WORK;
    if let Some([left, right]) = tree.children(node).filter(|_| large && splits < MAX_SPLITS) {
        let half = |half| spread(sources, lattice, half, splits + 1, exec);
        let (left, right) = exec.join(|| half(left), || half(right));
        let mut patch = empty();
        patch.absorb(&left?);
        patch.absorb(&right?);
        return Ok(patch);
    }
    let mut patch = empty();
    for start in positions.clone().step_by(super::POINTS_PER_CHECK) {
        exec.check()?;
        let run = start..positions.end.min(start + super::POINTS_PER_CHECK);
        let columns: Vec<_> =
            (0..tree.dims()).map(|axis| &tree.column(axis)[run.clone()]).collect();
        let loads: Vec<_> =
            (0..sources.width()).map(|at| Some(&sources.load(at)[run.clone()])).collect();
        lattice.spread(&mut patch, &columns, &loads);
    }
    Ok(patch)
}

impl KernelSum {
    /// Adds a node from its patch, if it has one and the error is within the tolerance.
    #[inline]
    pub(super) fn add_patch(&self, node: usize, tally: &mut Tally, scratch: &mut Scratch) -> bool {
        let Some(Patches { lattice, of_node }) = &self.patches else { return false };
        let Some(patch) = &of_node[node] else { return false };
        let (sources, budget) = (&*self.sources, &self.budget);
        let mut found: SmallVec<[f64; 16]> = smallvec![0.0; sources.width()];
        gather(lattice, patch, tally.query, &mut scratch.window, &mut found);
        // Charging every patch with the loss of all the weight keeps their joint loss in bounds.
        let mut error = lattice.loss * sources.total_weight();
        if sources.tree.range(node).contains(&tally.own) {
            // The own term is taken off exactly, which leaves its share of the lattice's error.
            error = error.max(budget.own_term_error() * sources.load(0)[tally.own]);
            found.iter_mut().enumerate().for_each(|(at, sum)| *sum -= sources.load(at)[tally.own]);
        }
        let earlier = tally.sums[0];
        let earlier =
            if earlier > 0.0 { earlier * (-tally.nearest * self.pairs.rate).exp() } else { 0.0 };
        let total = earlier + found[0];
        if found[0] < 0.0 || total <= 0.0 || error > budget.share * total + budget.absolute_share {
            return false;
        }
        tally.scale_for(0.0, self.pairs.rate);
        tally.sums.iter_mut().zip(found).for_each(|(sum, term)| *sum += term);
        true
    }
}
