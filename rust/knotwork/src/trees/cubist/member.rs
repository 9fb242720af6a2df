//! The model tree behind one committee member: grown on residuals, fitted, smoothed and pruned.

use super::prune::prune;
use super::smooth::smooth;
use crate::trees::features::{Features, Kind};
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
/// A node with this many rows for each numeric column may use them all, tested or not. Columns that
/// act linearly, or seldom, win no splits. Tables wider than the limit would pay too much for it.
const ROWS_A_COLUMN: usize = 10;
const ALL_COLUMNS_LIMIT: usize = 256;
/// The parameters that a split counts as in pruning. The first member may have to stand alone, but
/// later ones are always averaged, which pays for more variance. Quinlan's program has 4 for all.
const FIRST_SPLIT_COST: usize = 4;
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

impl<'a> Planter<'a> {
    pub fn new(features: &'a Features, rows: usize, max_rules: usize, clamp: Clamp) -> Self {
        let min_rule = ((rows + 50) / 100).min(rows / max_rules).clamp(FEWEST_ROWS, ENOUGH_ROWS);
        let finest = rows / (FINEST * max_rules.clamp(FINEST_RULES[0], FINEST_RULES[1]));
        let min_split = finest.max(2 * FEWEST_ROWS);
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
        let grown = grow::grow(self.features, workspace, self, exec)?;
        // Splits too fine to give rules are undone, but still offer their columns to the models.
        let tested = Candidates::new(&grown, self.features);
        let (nodes, sources) = grow::cut_back(&grown, |index| {
            let mut children = grown[index].children(index).into_iter().flatten();
            children.any(|child| grown[child].rows.len() < self.min_rule)
        });
        let list = &self.features.list;
        let all: Vec<usize> = (0..list.len()).filter(|&at| list[at].kind == Kind::Number).collect();
        let candidates = |index: usize| {
            let ample = nodes[index].rows.len() >= ROWS_A_COLUMN * all.len();
            if ample && all.len() <= ALL_COLUMNS_LIMIT {
                all.clone()
            } else {
                tested.of(sources[index])
            }
        };
        let rows = Arranged::new(workspace, self.clamp);
        let models = rows.fit_nodes(&nodes, &candidates, true, exec)?;
        let parents = grow::parents(&nodes);
        let smoothed = exec.each_with(0..nodes.len(), Default::default, |buffers, index| {
            let above = std::iter::successors(Some(index), |&at| (at > 0).then(|| parents[at]));
            let mut ancestors = above.skip(1).map(|at| &models[at].0);
            Ok(smooth(&rows, &nodes[index], &models[index].0, &mut ancestors, buffers))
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
        let large = rows.len() >= 3 * self.min_rule;
        let min_side = MinSide::rows(if large { self.min_rule } else { FEWEST_ROWS });
        let found =
            self.criterion.search(rows, residuals, min_side, EXACT * EXACT, search, exec)?;
        Ok(found.map(|(choice, _)| choice).filter(|choice| choice.gain > TIE))
    }
}
