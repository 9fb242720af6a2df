//! The model tree behind one committee member: grown on residuals, fitted, smoothed and pruned.

use super::prune::prune;
use crate::num::{simd, stats};
use crate::trees::features::Features;
use crate::trees::grow::spread::Criterion;
use crate::trees::grow::{self, Choice, Grown, MinSide, Rows, Scratch, Splitter, TIE, Workspace};
use crate::trees::linear::{Clamp, Linear};
use crate::trees::model_tree::{Arranged, Candidates};
use crate::trees::regress::{EXACT, Sample};
use crate::{Exec, Result};

/// No side of a split has fewer rows.
const FEWEST_ROWS: usize = 3;
/// The smallest rule covers 1% of the rows, but need never cover more than this.
const ENOUGH_ROWS: usize = 20;
/// Growth stops at nodes that are this many times smaller than the mean rule at the rule limit.
/// Pruning would undo their splits, and on large tables they are most of the work.
const FINEST: usize = 8;
/// The rule limit counts as within this range there: a few rules still need a fine tree to offer
/// them variables, and pruning is quadratic in the size of the tree.
const FINEST_RULES: [usize; 2] = [100, 2000];
/// On pure noise a tree peels off a few rows at a time, and smoothing is quadratic in the depth.
const MAX_DEPTH: usize = 100;
/// A slope is dropped if a typical change of its column moves the fit by less than this share of
/// the node's mean error. Smoothing would otherwise leave a trace of every column in every rule.
const FAINT: f64 = 0.02;

/// The parameters that a split counts as in pruning. The first member may have to stand alone, but
/// later ones are always averaged, which pays for more variance. Quinlan's program has 4 for all.
const FIRST_SPLIT_COST: usize = 6;
const LATER_SPLIT_COST: usize = 2;

/// Grows the trees of a committee.
pub(super) struct Planter<'a> {
    pub features: &'a Features<'a>,
    criterion: Criterion,
    /// The widened range of the scaled target.
    pub clamp: Clamp,
    max_rules: usize,
    min_rule: usize,
    min_split: usize,
}

/// A node's smoothed model.
#[derive(Clone)]
pub(super) struct Smoothed {
    pub model: Linear,
    /// The weighted sum of its absolute errors.
    pub error: f64,
    /// The number of coefficients before smoothing.
    pub parameters: usize,
}

impl<'a> Planter<'a> {
    pub fn new(features: &'a Features, rows: usize, max_rules: usize, clamp: Clamp) -> Self {
        let min_rule = ((rows + 50) / 100).min(rows / max_rules).clamp(FEWEST_ROWS, ENOUGH_ROWS);
        let finest = rows / (FINEST * max_rules.clamp(FINEST_RULES[0], FINEST_RULES[1]));
        let min_split = finest.max(2 * min_rule);
        let criterion = Criterion::new(grow::spread::Spread::AboutLine, rows);
        Self { features, criterion, clamp, max_rules, min_rule, min_split }
    }

    /// The pruned tree for the target in `workspace`, and the model of each of its nodes.
    pub fn plant(
        &self,
        workspace: &mut Workspace,
        first: bool,
        exec: &Exec,
    ) -> Result<(Vec<Grown>, Vec<Linear>)> {
        let nodes = grow::grow(self.features, workspace, self, exec)?;
        let candidates = Candidates::new(&nodes, self.features);
        let rows = Arranged::new(workspace, self.clamp);
        let models = rows.fit_nodes(&nodes, &|index| candidates.of(index), true, exec)?;
        let parents = grow::parents(&nodes);
        let smoothed = exec.each_with(0..nodes.len(), Default::default, |buffers, index| {
            let above = std::iter::successors(Some(index), |&at| (at > 0).then(|| parents[at]));
            let ancestors = above.skip(1).map(|at| &models[at].0);
            Ok(simd::vectorize(
                #[inline(always)]
                || smooth(&rows, &nodes[index], &models[index].0, ancestors, buffers),
            ))
        })?;
        let split_cost = if first { FIRST_SPLIT_COST } else { LATER_SPLIT_COST };
        let leaves = prune(&nodes, &smoothed, split_cost, self.max_rules, exec)?;
        let (nodes, sources) = grow::cut_back(&nodes, |index| leaves[index]);
        Ok((nodes, sources.iter().map(|&index| smoothed[index].model.clone()).collect()))
    }
}

impl Splitter for Planter<'_> {
    fn may_split(&self, rows: usize, depth: usize) -> bool {
        rows >= self.min_split && depth < MAX_DEPTH
    }

    fn choose(&self, rows: &Rows, scratch: &mut Scratch, exec: &Exec) -> Result<Option<Choice>> {
        let Scratch { residuals, fitter, search, .. } = scratch;
        let above = rows.columns.iter().filter(|column| column.numeric && column.tested > 0);
        let columns: Vec<&[f64]> = above.map(|column| &*column.values).collect();
        let sample = Sample {
            columns: &columns,
            target: rows.target,
            weights: rows.weights,
            clamp: self.clamp,
        };
        fitter.fit_robustly(&sample, residuals, exec)?;
        let min_side = MinSide::rows(self.min_rule);
        let found =
            self.criterion.search(rows, residuals, min_side, EXACT * EXACT, search, exec)?;
        Ok(found.map(|(choice, _)| choice).filter(|choice| choice.gain > TIE))
    }
}

/// Blends a node's model with each ancestor's, in the proportion that leaves the least variance
/// on the node's own rows, then centres it on the median residual.
#[inline(always)]
fn smooth<'a>(
    rows: &Arranged,
    node: &Grown,
    own: &Linear,
    ancestors: impl Iterator<Item = &'a Linear>,
    [fitted, other]: &mut [Vec<f64>; 2],
) -> Smoothed {
    let (target, weights) = (&rows.target[node.rows.clone()], &rows.weights[node.rows.clone()]);
    let weight = simd::sum(weights);
    fitted.resize(target.len(), 0.0);
    other.resize(target.len(), 0.0);
    let mut model = own.clone();
    model.fitted(&rows.columns, node.rows.start, fitted);
    let exact = absolute_error(fitted, target, weights, 0.0) <= EXACT * weight;
    for ancestor in ancestors.filter(|_| !exact) {
        ancestor.fitted(&rows.columns, node.rows.start, other);
        let share = best_share([fitted, other, target, weights], weight, rows.clamp);
        if share > TIE && share < 1.0 - TIE {
            model.blend(share, ancestor);
            for (fitted, other) in fitted.iter_mut().zip(other.iter()) {
                *fitted = share * *fitted + (1.0 - share) * other;
            }
        }
    }
    // Features are scaled so that a typical change is 1.
    let faint = FAINT * absolute_error(fitted, target, weights, 0.0) / weight;
    model.terms.retain(|term| term.slope.abs() > faint);
    model.fitted(&rows.columns, node.rows.start, fitted);
    for ((residual, target), fitted) in other.iter_mut().zip(target).zip(fitted.iter()) {
        *residual = target - fitted;
    }
    let shift = stats::quantiles(other, rows.weighted.then_some(weights), [0.5])[0];
    model.intercept += shift;
    let error = absolute_error(fitted, target, weights, shift).max(EXACT * weight);
    Smoothed { model, error, parameters: own.terms.len() + 1 }
}

/// Sums this wide are kept apart, so that the compiler can add them as one vector.
const WIDTH: usize = 8;

/// The sums of the `N` values that `terms` gives for each row of `columns`.
#[inline(always)]
fn sums<const C: usize, const N: usize>(
    columns: [&[f64]; C],
    terms: impl Fn([f64; C]) -> [f64; N],
) -> [f64; N] {
    let mut totals = [[0.0; WIDTH]; N];
    let chunked = columns.map(|column| column.as_chunks::<WIDTH>());
    for chunk in 0..chunked[0].0.len() {
        let values = chunked.map(|column| column.0[chunk]);
        for lane in 0..WIDTH {
            let terms = terms(values.map(|column| column[lane]));
            (0..N).for_each(|index| totals[index][lane] += terms[index]);
        }
    }
    let mut totals = totals.map(|lanes| lanes.iter().sum());
    for row in 0..chunked[0].1.len() {
        let terms = terms(chunked.map(|column| column.1[row]));
        (0..N).for_each(|index| totals[index] += terms[index]);
    }
    totals
}

#[inline(always)]
fn absolute_error(fitted: &[f64], target: &[f64], weights: &[f64], shift: f64) -> f64 {
    sums([fitted, target, weights], |[f, y, w]| [w * (y - f - shift).abs()])[0]
}

/// The share of the first fit, in a blend with the second, that leaves the least residual variance.
#[inline(always)]
fn best_share(columns: [&[f64]; 4], weight: f64, clamp: Clamp) -> f64 {
    let [residual, gap, products, squares] = sums(columns, |[own, other, target, w]| {
        let residual = target - clamp.apply(other);
        let gap = clamp.apply(own) - clamp.apply(other);
        [w * residual, w * gap, w * residual * gap, w * gap * gap]
    });
    let variance = squares - gap * gap / weight;
    // Fits that differ by a constant, or by rounding, have no best blend.
    if variance <= TIE * squares + EXACT * EXACT * weight {
        return 1.0;
    }
    (products - residual * gap / weight) / variance
}
