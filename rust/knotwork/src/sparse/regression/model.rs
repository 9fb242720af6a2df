//! The one fitted type of every linear model here.

use serde::{Deserialize, Serialize};

use super::predict::Use;
use super::search::Search;
use crate::error::intact;
use crate::estimator::stored;
use crate::{Result, Schema};

/// What one coefficient multiplies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Term {
    /// The position of a feature in the schema.
    pub feature: usize,
    /// For a category, the position of a level: the term is 1 at that level and 0 at the others.
    /// Otherwise the term is the feature's value.
    pub level: Option<usize>,
}

impl Term {
    /// One term for each number, for each level of a category, and for a boolean's `True`.
    pub(super) fn all(schema: &Schema) -> Vec<Self> {
        let mut terms = Vec::with_capacity(schema.width());
        for (feature, levels) in
            schema.features().iter().map(|feature| feature.levels()).enumerate()
        {
            match levels {
                Some(levels) if levels.iter().all(|level| level == "False" || level == "True") => {
                    // Without a `True` the coded value is always 0, as the indicator would be.
                    terms.push(Self {
                        feature,
                        level: levels.iter().position(|level| level == "True"),
                    });
                }
                Some(levels) => terms
                    .extend((0..levels.len()).map(|level| Self { feature, level: Some(level) })),
                None => terms.push(Self { feature, level: None }),
            }
        }
        terms
    }
}

/// The penalty under which a model was fitted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Penalty {
    /// The elastic net, or with `l1_ratio` 1 the lasso.
    ElasticNet {
        /// The strength.
        alpha: f64,
        /// The share of the l1 term.
        l1_ratio: f64,
    },
    /// The group lasso.
    Group {
        /// The strength.
        alpha: f64,
        /// The share of the l1 term.
        l1_ratio: f64,
        /// The name of each group.
        labels: Vec<String>,
        /// For each term, the position of its group.
        group_of: Vec<usize>,
    },
    /// The fused lasso.
    Fused {
        /// The strength of the l1 term.
        alpha: f64,
        /// The strength of the differences.
        fusion: f64,
        /// For each term, the number of its block of connected equal coefficients.
        block_of: Vec<usize>,
    },
    /// The generalized lasso.
    Generalized {
        /// The strength.
        alpha: f64,
    },
}

/// The linear function for one target, and how its fit ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fit {
    /// The constant.
    pub intercept: f64,
    /// One for each of [`Model::terms`], in the units of the data.
    pub coefficients: Vec<f64>,
    /// A bound on how far the objective lies above its minimum.
    pub gap: f64,
    /// Whether the gap met the tolerance.
    pub converged: bool,
    /// The solver's iterations.
    pub iterations: usize,
    /// The degrees of freedom, counting the intercept.
    pub df: f64,
}

/// A fitted linear model: for each target, an intercept plus coefficients times terms.
///
/// ```
/// use knotwork::sparse::regression::{ElasticNet, Term};
/// use knotwork::{Column, Estimator, Frame};
///
/// let x = Frame::new()
///     .with("depth", &[0.1, 0.3, 0.6, 0.9])
///     .with("soil", Column::text(["loam", "clay", "loam", "clay"]));
/// let model = ElasticNet::lasso(0.01).fit(&x, &[1.0, 3.0, 2.0, 4.5])?;
/// assert_eq!(model.terms()[2], Term { feature: 1, level: Some(1) });
/// assert_eq!(model.term_name(2), "soil=loam");
/// assert_eq!(model.fits()[0].coefficients.len(), 3);
/// # Ok::<(), knotwork::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self")]
pub struct Model {
    pub(super) schema: Schema,
    penalty: Penalty,
    fits: Vec<Fit>,
    search: Option<Search>,
    #[serde(skip)]
    terms: Vec<Term>,
    #[serde(skip)]
    pub(super) uses: Vec<Vec<Use>>,
}

stored!(Model, "linear");

impl Model {
    pub(super) fn new(
        schema: Schema,
        penalty: Penalty,
        fits: Vec<Fit>,
        search: Option<Search>,
    ) -> Result<Self> {
        Self { schema, penalty, fits, search, terms: Vec::new(), uses: Vec::new() }.restore()
    }

    fn restore(mut self) -> Result<Self> {
        self.terms = Term::all(&self.schema);
        let count = self.terms.len();
        intact(!self.fits.is_empty(), "at least one fit")?;
        intact(self.schema.gaps() == crate::Gaps::Refuse, "a linear model that refuses gaps")?;
        intact(
            self.fits.iter().all(|fit| fit.coefficients.len() == count),
            "one coefficient for each term",
        )?;
        let numbered =
            |of: &[usize], limit: usize| of.len() == count && of.iter().all(|&at| at < limit);
        match &self.penalty {
            Penalty::Group { labels, group_of, .. } => {
                intact(numbered(group_of, labels.len()), "a group for each term")?
            }
            Penalty::Fused { block_of, .. } => {
                intact(numbered(block_of, count), "a block for each term")?
            }
            _ => {}
        }
        self.search.as_ref().map_or(Ok(()), Search::check)?;
        self.uses = self.fits.iter().map(|fit| self.uses_of(fit)).collect();
        Ok(self)
    }

    /// What the coefficients multiply, in the order of the features and their levels.
    pub fn terms(&self) -> &[Term] {
        &self.terms
    }

    /// The name of a term's column, followed for a category by `=` and the level.
    pub fn term_name(&self, term: usize) -> String {
        let Term { feature, level } = self.terms[term];
        let feature = &self.schema.features()[feature];
        match feature.levels().zip(level) {
            Some((levels, level)) => format!("{}={}", feature.name(), levels[level]),
            None => feature.name().to_owned(),
        }
    }

    /// The coefficients and certificate of each target.
    pub fn fits(&self) -> &[Fit] {
        &self.fits
    }

    /// The penalty, as given or as cross-validation chose it.
    pub fn penalty(&self) -> &Penalty {
        &self.penalty
    }

    /// The cross-validation that chose the penalty, if any did.
    pub fn search(&self) -> Option<&Search> {
        self.search.as_ref()
    }
}
