//! Classification and regression trees with constant leaves (Breiman and others, 1984).
//!
//! Categories split into two subsets, and gaps go to whichever side suits them, or to one of their
//! own. Impurities and `ccp_alpha` mean what they do in scikit-learn.
//!
//! ```
//! use knotwork::trees::cart::{Criterion, Params};
//! use knotwork::{Column, Estimator, Frame, Predictor};
//!
//! let x = Frame::new().with("soil", Column::text(["clay", "sand", "loam", "sand"]));
//! let params = Params { criterion: Criterion::Entropy, ..Params::default() };
//! let model = params.fit(&x, Column::text(["wet", "dry", "wet", "dry"]))?;
//! let mut shares = [0.0; 2];
//! model.predict_row_into(&["loam".into()], &mut shares)?;
//! let wet = model.classes().unwrap().iter().position(|class| class == "wet").unwrap();
//! assert_eq!(shares[wet], 1.0);
//! # Ok::<(), knotwork::Error>(())
//! ```

mod fit;
mod params;
mod prune;

use serde::{Deserialize, Serialize};

pub use params::{Criterion, Params, Pruning, Size};

use super::{Layout, Tree, describe};
use crate::error::intact;
use crate::estimator::stored;
use crate::report::{Attribute, Report, Table, text};
use crate::{Block, Predictor, Result, Schema};

/// The held-out errors from which the strength of pruning was chosen.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Validation {
    #[serde(with = "crate::serial::reals")]
    alphas: Vec<f64>,
    #[serde(with = "crate::serial::reals")]
    errors: Vec<f64>,
}

/// A fitted tree. A row's result is the [`value`](Self::value) of its leaf.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(remote = "Self", deny_unknown_fields)]
pub struct Model {
    schema: Schema,
    /// `None` for regression.
    classes: Option<Vec<String>>,
    tree: Tree,
    /// For each node in turn, its mean or its classes' shares.
    values: Vec<f64>,
    importances: Vec<f64>,
    #[serde(with = "crate::serial::real")]
    ccp_alpha: f64,
    validation: Option<Validation>,
}

stored!(Model, "tree");

impl Model {
    fn restore(mut self) -> Result<Self> {
        self.tree = self.tree.restore(&self.schema)?;
        intact(self.outputs() > 0, "at least one class")?;
        let needed = self.tree.nodes().len().checked_mul(self.outputs());
        intact(needed == Some(self.values.len()), "a value for each node and class")?;
        intact(self.importances.len() == self.schema.width(), "an importance for each column")?;
        let paired = self.validation.iter().all(|cv| cv.alphas.len() == cv.errors.len());
        intact(paired, "an error for each strength of pruning")?;
        Ok(self)
    }

    /// The splits.
    pub fn tree(&self) -> &Tree {
        &self.tree
    }

    /// The weighted mean of a node's training rows, or the shares of their classes.
    #[inline]
    pub fn value(&self, node: usize) -> &[f64] {
        &self.values[node * self.outputs()..][..self.outputs()]
    }

    /// The summary, as a tree or as rules.
    pub fn report(&self, layout: Layout) -> Report {
        let task = if self.classes.is_some() { "Classification" } else { "Regression" };
        let mut title = format!("{task} tree: {}", describe::size(&self.tree));
        if self.ccp_alpha > 0.0 {
            title += &format!(", pruned at ccp_alpha = {}", text::number(self.ccp_alpha));
        }
        Report::new(title).text(self.tree.text(layout, &self.schema, &|node| self.outcome(node)))
    }

    fn outcome(&self, node: usize) -> String {
        let value = self.value(node);
        let Some(classes) = &self.classes else { return text::number(value[0]) };
        let best =
            (0..value.len()).fold(0, |best, at| if value[at] > value[best] { at } else { best });
        format!("{} (p = {})", text::plain(&classes[best]), text::rounded(value[best], 3))
    }

    fn node_table(&self) -> Table {
        let table = self.tree.table(&self.schema);
        let output = |at: usize| self.values.iter().skip(at).step_by(self.outputs()).copied();
        match &self.classes {
            None => table.with("mean", output(0)),
            Some(classes) => (classes.iter().enumerate())
                .fold(table, |table, (at, class)| table.with(format!("p({class})"), output(at))),
        }
    }
}

impl Predictor for Model {
    fn name(&self) -> &'static str {
        if self.classes.is_some() { "TreeClassifier" } else { "TreeRegressor" }
    }

    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn summary(&self) -> Report {
        self.report(Layout::default())
    }

    fn attribute(&self, name: &str) -> Option<Attribute> {
        let table = |cv: &Validation| {
            Table::default().with("ccp_alpha", cv.alphas.clone()).with("error", cv.errors.clone())
        };
        Some(match name {
            "nodes" => self.node_table().into(),
            "feature_importances" => self.importances.clone().into(),
            "ccp_alpha" => self.ccp_alpha.into(),
            "cv_results" => self.validation.as_ref().map(table).into(),
            _ => return self.tree.attribute(name, &self.schema, &|node| self.outcome(node)),
        })
    }

    fn cost(&self) -> f64 {
        Tree::COST + self.outputs() as f64
    }

    fn predict_block(&self, block: Block<'_>, out: &mut [f64]) {
        let outputs = self.outputs();
        self.tree.descend(block, |row, node| match outputs {
            1 => out[row] = self.values[node],
            _ => out[row * outputs..][..outputs].copy_from_slice(self.value(node)),
        });
    }

    fn classes(&self) -> Option<&[String]> {
        self.classes.as_deref()
    }

    fn blank(&self, out: &mut [f64]) {
        if self.classes.is_some() { out.copy_from_slice(self.value(0)) } else { out.fill(f64::NAN) }
    }
}
