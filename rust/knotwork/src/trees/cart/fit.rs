//! Growing a plain tree, and summing up its nodes.

use super::prune::{self, Full};
use super::{Criterion, Model, Params, Pruning};
use crate::num::{memory, simd, stats};
use crate::trees::features::Features;
use crate::trees::grow::classes::{self, Impurity};
use crate::trees::grow::spread::{self, Spread};
use crate::trees::grow::{self, Choice, Grown, MinSide, Rows, Scratch, Splitter, TIE, Workspace};
use crate::trees::{Tree, describe};
use crate::{Data, Estimator, Exec, Gaps, Result, Task, Training};

enum Measure {
    Spread(spread::Criterion),
    Classes(classes::Criterion),
}

struct Search {
    measure: Measure,
    max_depth: usize,
    min_split: usize,
    min_leaf: MinSide,
    /// The least fall in impurity times weight.
    min_decrease: f64,
}

impl Splitter for Search {
    fn may_split(&self, rows: usize, depth: usize) -> bool {
        rows >= self.min_split && rows / 2 >= self.min_leaf.rows && depth < self.max_depth
    }

    fn choose(&self, rows: &Rows, scratch: &mut Scratch, exec: &Exec) -> Result<Option<Choice>> {
        let found = match &self.measure {
            Measure::Spread(own) => own.search_target(rows, self.min_leaf, 0.0, scratch, exec)?,
            Measure::Classes(own) => own.search(rows, self.min_leaf, exec)?,
        };
        // A split that gains nothing is allowed, because it may open the way to one that does.
        let enough = |(choice, impurity): &(Choice, f64)| {
            (choice.gain + TIE).max(0.0) * impurity >= self.min_decrease
        };
        Ok(found.filter(enough).map(|(choice, _)| choice))
    }
}

impl Estimator for Params {
    type Model = Model;

    fn fit_data(&self, data: &Data<'_>, exec: &Exec) -> Result<Model> {
        self.check()?;
        let task = if self.impurity().is_some() { Task::Classification } else { Task::Regression };
        let mut training = Training::new(data, task, Gaps::Learn, exec)?;
        // Dividing by a power of two is exact, and keeps squares from overflowing or vanishing.
        let [low, high] = simd::range(&training.y);
        let unit =
            if task == Task::Regression { stats::power_of_two_near(high - low) } else { 1.0 };
        training.y.iter_mut().for_each(|y| *y /= unit);

        exec.plan(training.rows);
        let full = self.grow(&training, unit, exec)?;
        let (alpha, mut validation) = match self.ccp_alpha {
            Pruning::Alpha(alpha) => (alpha / unit / unit, None),
            Pruning::Cv => {
                let grow = |rows: &Training| self.grow(rows, unit, exec);
                let (alpha, found) = prune::validate(&full, &training, &self.folds, &grow, exec)?;
                (alpha, Some(found))
            }
        };
        let mut full = if alpha > 0.0 { full.cut_back(&full.prunable(alpha)) } else { full };
        let mut importances = vec![0.0; training.width()];
        for (index, node) in full.nodes.iter().enumerate() {
            if let Some(split) = &node.split {
                importances[split.condition.column] += full.gain(index);
            }
        }
        full.values.iter_mut().for_each(|value| *value *= unit);
        for figure in
            validation.iter_mut().flat_map(|cv| cv.alphas.iter_mut().chain(&mut cv.errors))
        {
            *figure = *figure * unit * unit;
        }
        Ok(Model {
            classes: (task == Task::Classification).then_some(training.classes),
            schema: training.schema,
            tree: Tree::new(full.nodes),
            values: full.values,
            importances: describe::shares(importances),
            ccp_alpha: alpha * unit * unit,
            validation,
        })
    }
}

impl Params {
    fn impurity(&self) -> Option<Impurity> {
        match self.criterion {
            Criterion::SquaredError => None,
            Criterion::Gini => Some(Impurity::Gini),
            Criterion::Entropy => Some(Impurity::Entropy),
        }
    }

    /// The tree before cost-complexity pruning, for a target that was divided by `unit`.
    fn grow(&self, training: &Training, unit: f64, exec: &Exec) -> Result<Full> {
        let (rows, classes, weights) =
            (training.rows, training.classes.len(), training.weights.as_deref());
        let squares = || Measure::Spread(spread::Criterion::new(Spread::Squares, rows));
        let (measure, ratio) = match self.impurity() {
            None => (squares(), 1.0),
            // For two classes Gini is twice the variance of the code, whose scan is the faster.
            Some(Impurity::Gini) if classes == 2 => (squares(), 2.0),
            Some(impurity) => {
                let criterion = classes::Criterion::new(impurity, classes, rows, weights.is_some());
                (Measure::Classes(criterion), 1.0)
            }
        };
        let leaves = self.max_leaf_nodes.unwrap_or(usize::MAX);
        let search = Search {
            measure,
            max_depth: self.max_depth.unwrap_or(usize::MAX).min(leaves - 1),
            min_split: self.min_samples_split.of(rows),
            min_leaf: MinSide {
                rows: self.min_samples_leaf.of(rows),
                // Weights have mean 1. A side that is short by rounding alone is allowed.
                weight: (self.min_weight_fraction_leaf - TIE) * rows as f64,
            },
            min_decrease: self.min_impurity_decrease / unit / unit * rows as f64 / ratio,
        };
        let mut features = Features::new(training, false, exec)?;
        let mut workspace = Workspace::new(&features, rows, true);
        workspace.reset(&features, &training.y, weights, exec)?;
        features.release_orders();
        let nodes = grow::grow(&features, &mut workspace, &search, exec)?;
        workspace.release_columns();
        let mut full = match self.impurity() {
            None => means(nodes, &workspace),
            Some(impurity) => class_shares(nodes, &workspace, impurity, classes)?,
        };
        full.risks.iter_mut().for_each(|risk| *risk /= rows as f64);
        Ok(if full.nodes.len() / 2 >= leaves { full.cut_back(&full.beyond(leaves)) } else { full })
    }
}

/// Each node's mean and sum of squares, from its children's where it has them.
fn means(nodes: Vec<Grown>, rows: &Workspace) -> Full {
    // Weight, mean and sum of squares, pooled by the formula of Chan, Golub and LeVeque.
    let pool = |[weight, mean, squares]: [f64; 3], other: [f64; 3]| {
        let (share, step) = (other[0] / (weight + other[0]), other[1] - mean);
        [weight + other[0], mean + share * step, squares + other[2] + weight * share * step * step]
    };
    let mut sums = vec![[0.0; 3]; nodes.len()];
    for (index, node) in nodes.iter().enumerate().rev() {
        sums[index] = match node.children(index) {
            Some([left, right]) => pool(sums[left], sums[right]),
            None => (node.rows.clone())
                .fold([0.0; 3], |sum, row| pool(sum, [rows.weights[row], rows.target[row], 0.0])),
        };
    }
    let (values, risks) = sums.iter().map(|sum| (sum[1], sum[2])).unzip();
    Full { nodes, values, risks }
}

/// Each node's shares of the classes, and its impurity times weight.
fn class_shares(
    nodes: Vec<Grown>,
    rows: &Workspace,
    impurity: Impurity,
    classes: usize,
) -> Result<Full> {
    let mut values: Vec<f64> = memory::matrix(nodes.len(), classes, "the tree's probabilities")?;
    for (index, node) in nodes.iter().enumerate().rev() {
        if let Some([left, right]) = node.children(index) {
            for class in 0..classes {
                values[index * classes + class] =
                    values[left * classes + class] + values[right * classes + class];
            }
        } else {
            for row in node.rows.clone() {
                values[index * classes + rows.target[row] as usize] += rows.weights[row];
            }
        }
    }
    let risks = values.chunks(classes).map(|weights| impurity.total(weights)).collect();
    for weights in values.chunks_mut(classes) {
        let total: f64 = weights.iter().sum();
        weights.iter_mut().for_each(|weight| *weight /= total);
    }
    Ok(Full { nodes, values, risks })
}
