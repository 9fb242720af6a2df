//! The settings of a plain tree.

use serde::Deserialize;

use crate::Result;
use crate::error::require;
use crate::num::folds::Fold;

/// What a split reduces. It also decides between regression and classification.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Criterion {
    /// The variance of a numeric target.
    #[default]
    SquaredError,
    /// The chance that two rows drawn from a node differ in class.
    Gini,
    /// The Shannon entropy of the classes, in bits.
    #[serde(alias = "log_loss")]
    Entropy,
}

/// A number of rows.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(untagged, expecting = "expected a count of rows, or a share of them")]
pub enum Size {
    /// So many.
    Rows(usize),
    /// This share of the training rows, rounded up.
    Share(f64),
}

impl Size {
    pub(super) fn of(self, rows: usize) -> usize {
        match self {
            Self::Rows(count) => count,
            Self::Share(share) => (share * rows as f64).ceil() as usize,
        }
    }

    fn check(self, name: &'static str, least: usize) -> Result<()> {
        let accepted = format!("a count of at least {least}, or a share above 0 and at most 1");
        match self {
            Self::Rows(count) => require(count >= least, name, &accepted, count),
            Self::Share(share) => require(share > 0.0 && share <= 1.0, name, &accepted, share),
        }
    }
}

/// The strength of cost-complexity pruning.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pruning {
    /// The strength with the least held-out squared error: for classes, the Brier score.
    Cv,
    /// A leaf must lower the tree's impurity by this much; 0 prunes nothing.
    #[serde(untagged)]
    Alpha(f64),
}

/// The settings of a tree with constant leaves. The defaults grow it until its leaves are pure.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Params {
    /// What a split reduces.
    pub criterion: Criterion,
    /// The most splits between the root and a leaf.
    pub max_depth: Option<usize>,
    /// The fewest rows in a node that is split.
    pub min_samples_split: Size,
    /// The fewest rows in a leaf.
    pub min_samples_leaf: Size,
    /// The least share of the total weight in a leaf.
    pub min_weight_fraction_leaf: f64,
    /// The most leaves. The splits that gain most are made first.
    pub max_leaf_nodes: Option<usize>,
    /// A split must lower the whole tree's impurity by this much.
    pub min_impurity_decrease: f64,
    /// The strength of pruning.
    pub ccp_alpha: Pruning,
    /// The folds for [`Pruning::Cv`]. By default, 5 that each test every fifth row.
    pub folds: Option<Vec<Fold>>,
}

impl Default for Params {
    fn default() -> Self {
        Self {
            criterion: Criterion::default(),
            max_depth: None,
            min_samples_split: Size::Rows(2),
            min_samples_leaf: Size::Rows(1),
            min_weight_fraction_leaf: 0.0,
            max_leaf_nodes: None,
            min_impurity_decrease: 0.0,
            ccp_alpha: Pruning::Alpha(0.0),
            folds: None,
        }
    }
}

impl Params {
    pub(super) fn check(&self) -> Result<()> {
        require(self.max_depth != Some(0), "max_depth", "at least 1", 0)?;
        self.min_samples_split.check("min_samples_split", 2)?;
        self.min_samples_leaf.check("min_samples_leaf", 1)?;
        let share = self.min_weight_fraction_leaf;
        require((0.0..=0.5).contains(&share), "min_weight_fraction_leaf", "from 0 to 0.5", share)?;
        let leaves = self.max_leaf_nodes.unwrap_or(2);
        require(leaves >= 2, "max_leaf_nodes", "at least 2", leaves)?;
        let decrease = self.min_impurity_decrease;
        require(decrease >= 0.0, "min_impurity_decrease", "at least 0", decrease)?;
        match self.ccp_alpha {
            Pruning::Alpha(alpha) => {
                require(alpha >= 0.0, "ccp_alpha", "at least 0, or \"cv\"", alpha)
            }
            Pruning::Cv => Ok(()),
        }
    }
}
