//! The classic model tree (Quinlan, 1992; Wang and Witten, 1997).
//!
//! Splits reduce the standard deviation of the target. Every node then gets a linear model, and a
//! subtree is pruned where that model's adjusted error is no worse. Smoothing blends a leaf's model
//! with each one above it, as (n p + k q) / (n + k), and is folded into the leaf's coefficients.
//!
//! ```
//! use knotwork::trees::m5::Params;
//! use knotwork::{Estimator, Frame, Predictor};
//!
//! let x: Vec<f64> = (0..100).map(f64::from).collect();
//! let y: Vec<f64> = x.iter().map(|x| 3.0 * x + 1.0).collect();
//! let model = Params::default().fit(&Frame::new().with("x", &x), &y)?;
//! assert_eq!(model.tree().leaves(), 1);
//! assert!((model.predict_row(&[10.5.into()])? - 32.5).abs() < 1e-9);
//! # Ok::<(), knotwork::Error>(())
//! ```

use serde::{Deserialize, Serialize};

use super::describe::{self, Usage};
use super::features::{Features, Scale};
use super::grow::spread::{Criterion, Spread};
use super::grow::{self, Choice, Grown, MinSide, Rows, Scratch, Splitter, TIE, Workspace};
use super::linear::adjusted;
use super::model_tree::{Arranged, Candidates};
use super::regress::EXACT;
use super::{Bounds, Clamp, Layout, Linear, Tree};
use crate::error::{intact, require};
use crate::estimator::stored;
use crate::num::stats;
use crate::report::{Attribute, Report, Table, text};
use crate::{Block, Data, Estimator, Exec, Gaps, Predictor, Result, Schema, Task, Training};

/// A split counts as this many parameters in the adjusted error of a subtree.
const SPLIT_PARAMETERS: usize = 4;

/// The settings of an M5 tree.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Params {
    /// The fewest rows in a leaf.
    pub min_samples_leaf: usize,
    /// A node is not split if its target's standard deviation is at most this share of the root's.
    pub sd_fraction: f64,
    /// The most splits between the root and a leaf.
    pub max_depth: Option<usize>,
    /// Whether to prune by adjusted error.
    pub prune: bool,
    /// The constant k of smoothing, in rows; 0 turns it off.
    pub smoothing: f64,
    /// Predictions may pass the training range of y by this share of its width.
    pub extrapolation: f64,
    /// Limits on predictions.
    pub bounds: Option<Bounds>,
}

impl Default for Params {
    fn default() -> Self {
        Self {
            min_samples_leaf: 2,
            sd_fraction: 0.05,
            max_depth: None,
            prune: true,
            smoothing: 15.0,
            extrapolation: 1.0,
            bounds: None,
        }
    }
}

impl Params {
    fn check(&self) -> Result<()> {
        let Self { min_samples_leaf, sd_fraction, max_depth, smoothing, extrapolation, .. } = *self;
        require(min_samples_leaf >= 1, "min_samples_leaf", "at least 1", min_samples_leaf)?;
        require((0.0..=1.0).contains(&sd_fraction), "sd_fraction", "from 0 to 1", sd_fraction)?;
        require(max_depth != Some(0), "max_depth", "at least 1", 0)?;
        let finite = 0.0..f64::INFINITY;
        require(finite.contains(&smoothing), "smoothing", "finite and at least 0", smoothing)?;
        require(
            finite.contains(&extrapolation),
            "extrapolation",
            "finite and at least 0",
            extrapolation,
        )
    }
}

struct Search<'a> {
    params: &'a Params,
    criterion: Criterion,
    least_variance: f64,
}

impl Splitter for Search<'_> {
    fn may_split(&self, rows: usize, depth: usize) -> bool {
        rows / 2 >= self.params.min_samples_leaf && self.params.max_depth.is_none_or(|d| depth < d)
    }

    fn choose(&self, rows: &Rows, scratch: &mut Scratch, exec: &Exec) -> Result<Option<Choice>> {
        let min_side = MinSide::rows(self.params.min_samples_leaf);
        let found =
            self.criterion.search_target(rows, min_side, self.least_variance, scratch, exec)?;
        Ok(found.map(|(choice, _)| choice).filter(|choice| choice.gain > TIE))
    }
}

impl Estimator for Params {
    type Model = Model;

    fn fit_data(&self, data: &Data<'_>, exec: &Exec) -> Result<Model> {
        self.check()?;
        let bounds = self.bounds.unwrap_or_default().checked()?;
        let training = Training::new(data, Task::Regression, Gaps::Learn, exec)?;
        let (weights, scale) = (training.weights.as_deref(), Scale::of(&training.y));
        let target: Vec<f64> = training.y.iter().map(|&y| scale.apply(y)).collect();
        let least_sd = self.sd_fraction * stats::mean_and_sd(&target, weights).1;
        let search = Search {
            params: self,
            criterion: Criterion::new(Spread::Deviation, training.rows),
            least_variance: least_sd.max(EXACT).powi(2),
        };
        let mut features = Features::new(&training, true, exec)?;
        let mut workspace = Workspace::new(&features, training.rows, true);
        workspace.reset(&features, &target, weights, exec)?;
        features.release_orders();
        exec.plan(training.rows);
        let grown = grow::grow(&features, &mut workspace, &search, exec)?;
        workspace.unsort(&features, exec)?;

        let rows = Arranged::new(&workspace, Clamp::around(target).widened(self.extrapolation));
        let candidates = Candidates::new(&grown, &features);
        let fits = rows.fit_nodes(&grown, &|node| candidates.of(node), false, exec)?;
        let pruned = worse_than_a_leaf(&grown, &fits);
        let (nodes, sources) = grow::cut_back(&grown, |node| self.prune && pruned[node]);
        let parents = grow::parents(&nodes);
        let leaves = (0..nodes.len()).filter(|&node| nodes[node].split.is_none());
        let models = exec.sized(100.0 * nodes.len() as f64).each(leaves, |mut node| {
            let mut model = fits[sources[node]].0.clone();
            while node > 0 && self.smoothing > 0.0 {
                let rows = nodes[node].rows.len() as f64;
                node = parents[node];
                model.blend(rows / (rows + self.smoothing), &fits[sources[node]].0);
            }
            features.unscaled(&model, scale)
        })?;
        let seen = Clamp::around(training.y.iter().copied());
        let clamp = seen.widened(self.extrapolation);
        let (schema, tree) = (training.schema.clone(), Tree::new(nodes));
        Ok(Model { schema, tree, models, clamp, bounds, places: Vec::new() }.placed())
    }
}

/// For each node, whether its subtree, once pruned, has no less adjusted error than its own model.
fn worse_than_a_leaf(nodes: &[Grown], fits: &[(Linear, f64)]) -> Vec<bool> {
    let mut pruned = vec![false; nodes.len()];
    // The total error and the parameters of each subtree.
    let mut below = vec![(0.0, 0); nodes.len()];
    for (index, (model, error)) in fits.iter().enumerate().rev() {
        below[index] = (*error, model.terms.len() + 1);
        if let Some([left, right]) = nodes[index].children(index).map(|c| c.map(|c| below[c])) {
            let split = (left.0 + right.0, left.1 + right.1 + SPLIT_PARAMETERS);
            let score = |(error, parameters)| adjusted(error, nodes[index].rows.len(), parameters);
            pruned[index] = score(below[index]) <= score(split) * (1.0 + TIE);
            if !pruned[index] {
                below[index] = split;
            }
        }
    }
    pruned
}

/// A fitted M5 tree. A row's prediction is the value of its leaf's model, held to
/// [`clamp`](Self::clamp) and then to [`bounds`](Self::bounds).
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(remote = "Self", deny_unknown_fields)]
pub struct Model {
    schema: Schema,
    tree: Tree,
    /// One for each leaf, from left to right.
    models: Vec<Linear>,
    clamp: Clamp,
    bounds: Bounds,
    /// For each node, the number of leaves before it.
    #[serde(skip)]
    places: Vec<u32>,
}

stored!(Model, "m5");

impl Model {
    fn restore(mut self) -> Result<Self> {
        self.tree = self.tree.restore(&self.schema)?;
        intact(self.models.len() == self.tree.leaves(), "one linear model for each leaf")?;
        self.models.iter().try_for_each(|model| model.check(&self.schema))?;
        self.clamp.check()?;
        self.bounds.checked()?;
        Ok(self.placed())
    }

    fn placed(mut self) -> Self {
        let mut leaves = 0;
        for node in self.tree.nodes() {
            self.places.push(leaves);
            leaves += u32::from(node.split.is_none());
        }
        self
    }

    /// The splits.
    pub fn tree(&self) -> &Tree {
        &self.tree
    }

    /// The smoothed model of the leaf at index `node` of the tree.
    pub fn leaf(&self, node: usize) -> &Linear {
        &self.models[self.places[node] as usize]
    }

    /// The training range of the target, widened by `extrapolation`.
    pub fn clamp(&self) -> Clamp {
        self.clamp
    }

    /// The user's limits on predictions.
    pub fn bounds(&self) -> Bounds {
        self.bounds
    }

    /// The summary, as a tree or as rules.
    pub fn report(&self, layout: Layout) -> Report {
        let title = format!("M5 model tree: {}", describe::size(&self.tree));
        let mut report = Report::new(title)
            .text(self.tree.text(layout, &self.schema, &|node| self.formula(node)));
        if let Some(fills) = describe::fills(self.models.iter(), &self.schema) {
            report = report.text(fills);
        }
        let [low, high] = [self.clamp.low, self.clamp.high].map(|end| self.bounds.apply(end));
        report.text(format!(
            "Predictions are held to [{}, {}].",
            text::number(low),
            text::number(high)
        ))
    }

    fn formula(&self, node: usize) -> String {
        describe::formula(self.leaf(node), &self.schema)
    }

    fn usage(&self) -> Usage {
        let (rules, nodes) = (self.tree.rules(), self.tree.nodes());
        let parts =
            rules.iter().map(|(leaf, path)| (nodes[*leaf].rows, &path[..], self.leaf(*leaf)));
        Usage::new(parts, &self.schema)
    }
}

impl Predictor for Model {
    fn name(&self) -> &'static str {
        "M5"
    }

    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn summary(&self) -> Report {
        self.report(Layout::default())
    }

    fn attribute(&self, name: &str) -> Option<Attribute> {
        Some(match name {
            "nodes" => self.tree.table(&self.schema).into(),
            "coeffs" => {
                let nodes = self.tree.nodes();
                let leaves = (0..nodes.len()).filter(|&node| nodes[node].split.is_none());
                let keys =
                    Table::default().with("rule", 1..=self.models.len()).with("node", leaves);
                let models: Vec<_> = self.models.iter().collect();
                describe::coefficients(&models, keys, &self.schema).into()
            }
            "usage" => self.usage().table(true, &self.schema).into(),
            "feature_importances" => self.usage().importances().into(),
            _ => return self.tree.attribute(name, &self.schema, &|node| self.formula(node)),
        })
    }

    fn cost(&self) -> f64 {
        Tree::COST + self.models[0].terms.len() as f64
    }

    fn predict_block(&self, block: Block<'_>, out: &mut [f64]) {
        self.tree.descend(block, |row, node| {
            let value =
                self.leaf(node).value(|column| block.get(row, column), self.schema.features());
            out[row] = self.bounds.apply(self.clamp.apply(value));
        });
    }
}
