//! What Cubist and M5 share once a tree is grown: a linear model for every node.

use super::features::{Features, Kind};
use super::grow::{Grown, Workspace, parents};
use super::linear::{Clamp, Linear};
use super::regress::{EXACT, Fitter, Sample};
use crate::num::simd;
use crate::{Exec, Result};

/// The rows of a grown tree, in the order of its leaves.
pub(super) struct Arranged<'a> {
    pub columns: Vec<&'a [f64]>,
    pub target: &'a [f64],
    pub weights: &'a [f64],
    pub weighted: bool,
    pub clamp: Clamp,
}

impl<'a> Arranged<'a> {
    pub fn new(workspace: &'a Workspace, clamp: Clamp) -> Self {
        let Workspace { target, weights, .. } = workspace;
        Self { columns: workspace.columns(), target, weights, weighted: workspace.weighted, clamp }
    }

    /// Fits each of `nodes` on the features that `candidates` gives for it. Returns the models
    /// and their total absolute errors.
    pub fn fit_nodes(
        &self,
        nodes: &[Grown],
        candidates: &(dyn Fn(usize) -> Vec<usize> + Sync),
        robust: bool,
        exec: &Exec,
    ) -> Result<Vec<(Linear, f64)>> {
        exec.each_with(
            0..nodes.len(),
            <(Fitter, Vec<f64>)>::default,
            |(fitter, residuals), index| {
                let (rows, features) = (nodes[index].rows.clone(), candidates(index));
                let columns: Vec<_> =
                    features.iter().map(|&f| &self.columns[f][rows.clone()]).collect();
                let sample = Sample {
                    columns: &columns,
                    target: &self.target[rows.clone()],
                    weights: &self.weights[rows],
                    clamp: self.clamp,
                };
                let (mut model, error) = match robust {
                    true => fitter.fit_robustly(&sample, residuals, exec)?,
                    false => fitter.fit(&sample, exec)?,
                };
                model.terms.iter_mut().for_each(|term| term.column = features[term.column]);
                Ok((model, error.max(EXACT) * simd::sum(sample.weights)))
            },
        )
    }
}

/// For each node, the numeric features that are tested above it, at it or below it. A lone root
/// has them all, unless there are more than 64 features.
pub(super) struct Candidates {
    words: usize,
    bits: Vec<u64>,
}

impl Candidates {
    pub fn new(nodes: &[Grown], features: &Features) -> Self {
        let (words, parents) = (features.list.len().div_ceil(64), parents(nodes));
        let tested = |node: &Grown| {
            let feature = node.split.as_ref().map(|split| split.feature);
            feature.filter(|&feature| features.list[feature].kind == Kind::Number)
        };
        let (mut bits, mut path) = (vec![0; words * nodes.len()], vec![0; words * nodes.len()]);
        for (index, node) in nodes.iter().enumerate() {
            path.copy_within(parents[index] * words..(parents[index] + 1) * words, index * words);
            if let Some(feature) = tested(node) {
                path[index * words + feature / 64] |= 1 << (feature % 64);
            }
        }
        if nodes.len() == 1 && words == 1 {
            // Too few rows to split may still be enough for a line.
            let numeric =
                features.list.iter().map(|feature| u64::from(feature.kind == Kind::Number));
            path[0] = numeric.enumerate().fold(0, |word, (bit, on)| word | on << bit);
        }
        // A node's set is the union of the paths to the leaves under it.
        for index in (0..nodes.len()).rev() {
            for word in 0..words {
                bits[index * words + word] |= path[index * words + word];
                bits[parents[index] * words + word] |= bits[index * words + word];
            }
        }
        Self { words, bits }
    }

    pub fn of(&self, node: usize) -> Vec<usize> {
        let words = self.bits[node * self.words..][..self.words].iter().enumerate();
        words.flat_map(|(index, &word)| ones(word).map(move |bit| 64 * index + bit)).collect()
    }
}

/// The positions of the bits that are set.
#[inline(always)]
pub(super) fn ones(mut word: u64) -> impl Iterator<Item = usize> {
    (0..word.count_ones()).map(move |_| {
        let bit = word.trailing_zeros() as usize;
        word &= word - 1;
        bit
    })
}
