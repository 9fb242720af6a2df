//! Pruning by the adjusted error of the whole tree, and then down to the rule limit.

use super::smooth::Smoothed;
use crate::trees::grow::{Grown, TIE};
use crate::trees::linear::adjusted;
use crate::{Exec, Result};

/// A simpler tree is preferred until it has this many times the least adjusted error.
const SLACK: f64 = 1.005;

/// What making a leaf of a node would change.
#[derive(Clone, Copy)]
struct Collapse {
    node: usize,
    /// One past the node's last descendant.
    end: usize,
    added_error: f64,
    saved_parameters: isize,
    saved_leaves: usize,
}

struct Pruner {
    rows: usize,
    error: f64,
    parameters: usize,
    leaves: usize,
    /// One for each split that remains, in preorder.
    collapses: Vec<Collapse>,
    is_leaf: Vec<bool>,
}

/// Marks the nodes that become leaves. A split counts as `split_cost` parameters.
pub(super) fn prune(
    nodes: &[Grown],
    models: &[Smoothed],
    split_cost: usize,
    max_leaves: usize,
    exec: &Exec,
) -> Result<Vec<bool>> {
    let mut pruner = Pruner::new(nodes, models, split_cost);
    while pruner.step(pruner.adjusted() * (1.0 + TIE)) {
        exec.check()?;
    }
    let bound = SLACK * pruner.adjusted();
    while pruner.step(bound) {
        exec.check()?;
    }
    while pruner.leaves > max_leaves && pruner.step(f64::INFINITY) {
        exec.check()?;
    }
    Ok(pruner.is_leaf)
}

impl Pruner {
    fn new(nodes: &[Grown], models: &[Smoothed], split_cost: usize) -> Self {
        // The error, parameters and leaves of each subtree.
        let mut below = vec![(0.0, 0, 0); nodes.len()];
        let mut collapses = Vec::new();
        for (node, own) in models.iter().enumerate().rev() {
            let Some([left, right]) = nodes[node].children(node).map(|c| c.map(|c| below[c]))
            else {
                below[node] = (own.error, own.parameters, 1);
                continue;
            };
            let (error, parameters, leaves) =
                (left.0 + right.0, left.1 + right.1 + split_cost, left.2 + right.2);
            below[node] = (error, parameters, leaves);
            collapses.push(Collapse {
                node,
                end: node + 2 * leaves - 1,
                added_error: own.error - error,
                saved_parameters: parameters as isize - own.parameters as isize,
                saved_leaves: leaves - 1,
            });
        }
        collapses.reverse();
        let (error, parameters, leaves) = below[0];
        let is_leaf = vec![false; nodes.len()];
        Self { rows: nodes[0].rows.len(), error, parameters, leaves, collapses, is_leaf }
    }

    fn adjusted(&self) -> f64 {
        adjusted(self.error, self.rows, self.parameters)
    }

    /// Makes the collapse that adds the least error, among those that keep the adjusted error
    /// within `bound`. Returns false if there is none.
    fn step(&mut self, bound: f64) -> bool {
        let (mut best, mut to_beat) = (None, f64::INFINITY);
        let tie = TIE * self.error / self.rows as f64;
        for (at, collapse) in self.collapses.iter().enumerate() {
            if collapse.added_error < to_beat {
                let parameters = self.parameters.saturating_add_signed(-collapse.saved_parameters);
                if adjusted(self.error + collapse.added_error, self.rows, parameters) <= bound {
                    (best, to_beat) = (Some(at), collapse.added_error - tie);
                }
            }
        }
        let Some(at) = best else { return false };
        let made = self.collapses[at];
        self.collapses.drain(at..at + made.saved_leaves);
        for ancestor in self.collapses[..at].iter_mut().filter(|other| other.end > made.node) {
            ancestor.added_error -= made.added_error;
            ancestor.saved_parameters -= made.saved_parameters;
            ancestor.saved_leaves -= made.saved_leaves;
        }
        self.error += made.added_error;
        self.parameters = self.parameters.saturating_add_signed(-made.saved_parameters);
        self.leaves -= made.saved_leaves;
        self.is_leaf[made.node] = true;
        true
    }
}
