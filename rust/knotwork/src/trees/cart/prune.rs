//! Cost-complexity pruning: the subtree with the least impurity plus alpha for each leaf.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::Validation;
use crate::num::folds::{self, Fold};
use crate::trees::Tree;
use crate::trees::grow::{self, Grown, TIE};
use crate::{Exec, Result, Training};

const DEFAULT_FOLDS: usize = 5;
/// Strengths tried for each factor of 10.
const ALPHAS_A_DECADE: usize = 10;
/// The weakest pruning tried, but for none at all, is this many decades below the strongest.
const DECADES: usize = 7;

/// A tree with what pruning needs to know of each node.
pub(super) struct Full {
    pub nodes: Vec<Grown>,
    /// For each node in turn, its mean or its classes' shares.
    pub values: Vec<f64>,
    /// Each node's impurity times its share of the weight.
    pub risks: Vec<f64>,
}

impl Full {
    fn value(&self, node: usize) -> &[f64] {
        let outputs = self.values.len() / self.nodes.len();
        &self.values[node * outputs..][..outputs]
    }

    /// The fall in risk at a node's split.
    pub fn gain(&self, node: usize) -> f64 {
        let fall =
            |[left, right]: [usize; 2]| self.risks[node] - self.risks[left] - self.risks[right];
        self.nodes[node].children(node).map_or(0.0, fall).max(0.0)
    }

    pub fn cut_back(&self, is_leaf: &[bool]) -> Self {
        let (nodes, sources) = grow::cut_back(&self.nodes, |node| is_leaf[node]);
        let values = sources.iter().flat_map(|&node| self.value(node)).copied().collect();
        Self { nodes, values, risks: sources.iter().map(|&node| self.risks[node]).collect() }
    }

    /// For each node, whether it costs no more as a leaf than as any subtree.
    pub fn prunable(&self, alpha: f64) -> Vec<bool> {
        let mut is_leaf = vec![true; self.nodes.len()];
        let mut costs: Vec<f64> = self.risks.iter().map(|risk| risk + alpha).collect();
        for (index, node) in self.nodes.iter().enumerate().rev() {
            if let Some([left, right]) = node.children(index) {
                let split = costs[left] + costs[right];
                is_leaf[index] = alpha > 0.0 && costs[index] <= split * (1.0 + TIE);
                costs[index] = costs[index].min(split);
            }
        }
        is_leaf
    }

    /// For each node, whether its split is left out when the best are made first, up to `leaves`.
    pub fn beyond(&self, leaves: usize) -> Vec<bool> {
        let mut is_leaf = vec![true; self.nodes.len()];
        // Rounded, so that equal gains are taken from left to right whatever the units.
        let entry = |node| ((self.gain(node) / self.risks[0] / TIE).round() as u64, Reverse(node));
        let mut open = BinaryHeap::from([entry(0)]);
        for _ in 1..leaves {
            let Some((_, Reverse(node))) = open.pop() else { break };
            is_leaf[node] = false;
            let children = self.nodes[node].children(node).into_iter().flatten();
            open.extend(children.filter(|&child| self.nodes[child].split.is_some()).map(entry));
        }
        is_leaf
    }

    /// For each of `alphas`, the weighted squared error of the pruned tree on some rows.
    fn held_out(
        &self,
        training: &Training,
        rows: &[usize],
        alphas: &[f64],
        exec: &Exec,
    ) -> Result<Vec<f64>> {
        let tree = Tree::new(self.nodes.clone());
        let mut losses = vec![0.0; self.nodes.len()];
        for &row in rows {
            exec.check()?;
            let y = training.y[row];
            let entry = |column| training.column(column)[row];
            for node in std::iter::successors(Some(0), |&node| tree.child(node, entry)) {
                let truth =
                    |at| if training.classes.is_empty() { y } else { f64::from(at == y as usize) };
                let errors =
                    self.value(node).iter().enumerate().map(|(at, v)| (v - truth(at)).powi(2));
                losses[node] += training.weight(row) * errors.sum::<f64>();
            }
        }
        exec.sized(5.0 * (alphas.len() * losses.len()) as f64).each(alphas, |&alpha| {
            let (is_leaf, mut total, mut waiting) = (self.prunable(alpha), 0.0, vec![0]);
            while let Some(node) = waiting.pop() {
                match self.nodes[node].children(node).filter(|_| !is_leaf[node]) {
                    Some(children) => waiting.extend(children),
                    None => total += losses[node],
                }
            }
            Ok(total)
        })
    }
}

/// The strength with the least held-out error, or of several the strongest, and the whole curve.
pub(super) fn validate(
    full: &Full,
    training: &Training,
    given: &Option<Vec<Fold>>,
    grow: &dyn Fn(&Training) -> Result<Full>,
    exec: &Exec,
) -> Result<(f64, Validation)> {
    if full.nodes.len() == 1 {
        return Ok((0.0, Validation { alphas: Vec::new(), errors: Vec::new() }));
    }
    let folds = match given {
        Some(given) => training.folds(given)?,
        None => folds::interleaved(training.rows, DEFAULT_FOLDS),
    };
    // No subtree survives its greatest gain. The margin makes that hold in the folds as well.
    let strongest = 2.0 * (0..full.nodes.len()).map(|node| full.gain(node)).fold(0.0, f64::max);
    let weaker = |step| strongest * 0.1_f64.powf(step as f64 / ALPHAS_A_DECADE as f64);
    let alphas: Vec<f64> = (0..=DECADES * ALPHAS_A_DECADE).map(weaker).chain([0.0]).collect();
    let (mut errors, mut weight) = (vec![0.0; alphas.len()], 0.0);
    exec.plan(folds.iter().map(|fold| fold.train.len()).sum());
    for fold in &folds {
        let tree = grow(&training.subset(&fold.train))?;
        let found = tree.held_out(training, &fold.test, &alphas, exec)?;
        errors.iter_mut().zip(found).for_each(|(total, error)| *total += error);
        weight += fold.test.iter().map(|&row| training.weight(row)).sum::<f64>();
    }
    errors.iter_mut().for_each(|error| *error /= weight);
    let least = errors.iter().copied().fold(f64::INFINITY, f64::min);
    let best = errors.iter().position(|&error| error <= least * (1.0 + TIE)).unwrap_or(0);
    Ok((alphas[best], Validation { alphas, errors }))
}
