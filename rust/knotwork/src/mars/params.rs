//! The parameters of a fit, and their checks.

use serde::Deserialize;

use crate::error::require;
use crate::num::folds::Fold;
use crate::{Error, Result, Schema};

/// Pruning takes time in the cube of the number of terms, and nobody reads more than this.
const TERM_LIMIT: usize = 5000;
/// The stop rules end nearly every forward pass long before this.
const DEFAULT_TERMS: usize = 201;

/// A column, by name or by position.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(untagged, expecting = "expected a column's name or position")]
pub enum ColumnRef {
    /// The position, unless a column has this number as its name.
    Position(usize),
    /// The name.
    Name(String),
}

impl From<&str> for ColumnRef {
    fn from(name: &str) -> Self {
        Self::Name(name.to_owned())
    }
}

impl ColumnRef {
    /// The feature meant; `parameter` is named if there is none.
    pub fn find(&self, schema: &Schema, parameter: &str) -> Result<usize> {
        let (found, shown) = match self {
            Self::Name(name) => (schema.position(name), format!("{name:?}")),
            Self::Position(at) => (
                schema.position(&at.to_string()).or((*at < schema.width()).then_some(*at)),
                at.to_string(),
            ),
        };
        found.ok_or_else(|| {
            Error::Data(format!("{parameter} names the column {shown}, which X lacks"))
        })
    }
}

/// The distribution of the response.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Family {
    /// Least squares.
    #[default]
    Gaussian,
    /// Counts, with a log link.
    Poisson,
    /// Positive amounts, with a log link.
    Gamma,
    /// Class labels, with a logistic link for two classes and a softmax for more.
    Classes,
}

/// What happens at a knot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Form {
    /// The slope changes.
    #[default]
    Hinge,
    /// The level jumps, as in a tree.
    Step,
}

/// The folds that choose the model's size.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(untagged, expecting = "expected a number of folds, or the rows of each fold")]
pub enum Cv {
    /// This many random folds.
    Count(usize),
    /// These folds.
    Folds(Vec<Fold>),
}

/// How to fit a MARS model. The names are those of Python's `Earth`.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Params {
    /// The most terms in the forward pass, the intercept included; 201 by default, 5,000 at most.
    pub max_terms: Option<usize>,
    /// The most factors in a term; 1 gives an additive model.
    pub max_degree: usize,
    /// Whether predictors may have gaps.
    pub allow_missing: bool,
    /// GCV's charge for a knot, that is for two terms: 2 by default, or 3 with interactions.
    pub penalty: Option<f64>,
    /// In the forward pass, an interaction's gain counts for less by twice this many residual
    /// variances, and it must lower the leave-one-out error; 0 drops both demands. It is the best of
    /// many more candidates than a main effect, and extrapolates worse.
    pub interaction_penalty: f64,
    /// The least rows on either side of a knot; by default it follows from `endspan_alpha`.
    pub endspan: Option<usize>,
    /// The accepted chance that noise at the edge of the data earns a knot.
    pub endspan_alpha: f64,
    /// In an interaction, `endspan` grows by this many times itself.
    pub adjust_endspan: f64,
    /// The rows between neighbouring knots; by default it follows from `minspan_alpha`.
    pub minspan: Option<usize>,
    /// The accepted chance that a run of noise earns a knot.
    pub minspan_alpha: f64,
    /// The forward pass stops when a step adds less than this to R². 0 turns off every early stop.
    pub thresh: f64,
    /// Whether a variable may enter as a straight line, rather than as a hinge at its least value.
    pub allow_linear: bool,
    /// Searches only the `fast_k` most promising parents in each step, which is approximate.
    pub use_fast: bool,
    /// See `use_fast`; 5 by default.
    #[serde(rename = "fast_K")]
    pub fast_k: Option<usize>,
    /// Rounds each hinge with a cubic, so that the derivative is continuous.
    pub smooth: bool,
    /// Whether the backward pass chooses a subset of the terms.
    pub enable_pruning: bool,
    /// The most terms after pruning, the intercept included.
    pub nprune: Option<usize>,
    /// Chooses the size by cross-validation rather than by GCV.
    pub cv: Option<Cv>,
    /// The seed for [`Cv::Count`].
    pub seed: u64,
    /// Hinges or steps.
    pub basis: Form,
    /// The distribution of the response.
    pub family: Family,
    /// A column that is added on the link scale with coefficient 1, such as the log of exposure.
    pub offset: Option<ColumnRef>,
    /// The penalty on the squared standardised coefficients, in families other than the Gaussian.
    pub ridge: Option<f64>,
    /// The relative say of each response in the choice of terms.
    pub output_weight: Option<Vec<f64>>,
    /// Columns that enter only as straight lines.
    pub linvars: Vec<ColumnRef>,
    /// Columns whose knots must come from the given values.
    pub knots: Vec<(ColumnRef, Vec<f64>)>,
    /// Groups of columns; a product may only join columns of one group.
    pub interactions: Option<Vec<Vec<ColumnRef>>>,
    /// The least and the greatest prediction.
    pub bounds: Option<(Option<f64>, Option<f64>)>,
    /// Holds each input at its training range, so that the model is flat beyond it.
    pub clip_inputs: bool,
    /// The most memory that the search keeps between steps, in bytes. Beyond it sums are recomputed.
    pub cache_bytes: usize,
}

impl Default for Params {
    fn default() -> Self {
        Self {
            max_terms: None,
            max_degree: 1,
            allow_missing: true,
            penalty: None,
            interaction_penalty: 2.0,
            endspan: None,
            endspan_alpha: 0.05,
            adjust_endspan: 2.0,
            minspan: None,
            minspan_alpha: 0.05,
            thresh: 0.001,
            allow_linear: true,
            use_fast: false,
            fast_k: None,
            smooth: false,
            enable_pruning: true,
            nprune: None,
            cv: None,
            seed: 0,
            basis: Form::Hinge,
            family: Family::Gaussian,
            offset: None,
            ridge: None,
            output_weight: None,
            linvars: Vec::new(),
            knots: Vec::new(),
            interactions: None,
            bounds: None,
            clip_inputs: false,
            cache_bytes: 2_400_000_000,
        }
    }
}

impl Params {
    pub(super) fn check(&self) -> Result<()> {
        let terms = self.terms();
        require((1..=TERM_LIMIT).contains(&terms), "max_terms", "from 1 to 5000", terms)?;
        for (name, count) in [
            ("max_degree", Some(self.max_degree)),
            ("endspan", self.endspan),
            ("minspan", self.minspan),
            ("fast_K", self.fast_k),
            ("nprune", self.nprune),
        ] {
            require(count != Some(0), name, "at least 1", 0)?;
        }
        for (name, chance) in
            [("endspan_alpha", self.endspan_alpha), ("minspan_alpha", self.minspan_alpha)]
        {
            require(chance > 0.0 && chance < 1.0, name, "between 0 and 1", chance)?;
        }
        let weights = self.output_weight.iter().flatten().map(|&weight| ("output_weight", weight));
        let amounts = [
            ("penalty", self.knot_charge()),
            ("interaction_penalty", self.interaction_penalty),
            ("adjust_endspan", self.adjust_endspan),
            ("ridge", self.ridge.unwrap_or(0.0)),
        ];
        for (name, amount) in amounts.into_iter().chain(weights) {
            require(amount >= 0.0 && amount.is_finite(), name, "finite and at least 0", amount)?;
        }
        require(
            (0.0..1.0).contains(&self.thresh),
            "thresh",
            "at least 0 and below 1",
            self.thresh,
        )?;
        for &knot in self.knots.iter().flat_map(|(_, knots)| knots) {
            require(knot.is_finite(), "knots", "finite", knot)?;
        }
        if let Some(Cv::Count(count)) = self.cv {
            require(count >= 2, "cv", "at least 2", count)?;
        }
        let [low, high] = self.limits();
        let ordered = low <= high && low < f64::INFINITY && high > f64::NEG_INFINITY;
        require(ordered, "bounds", "(low, high) with low <= high", (low, high))?;
        let classes = self.family == Family::Classes;
        require(
            !classes || self.bounds.is_none(),
            "bounds",
            "unset for a classifier",
            (low, high),
        )?;
        require(
            !self.smooth || self.basis == Form::Hinge,
            "smooth",
            "off for a basis of steps",
            true,
        )
    }

    pub(super) fn terms(&self) -> usize {
        self.max_terms.unwrap_or(DEFAULT_TERMS)
    }

    pub(super) fn knot_charge(&self) -> f64 {
        self.penalty.unwrap_or(if self.max_degree > 1 { 3.0 } else { 2.0 })
    }

    pub(super) fn limits(&self) -> [f64; 2] {
        let (low, high) = self.bounds.unwrap_or_default();
        [low.unwrap_or(f64::NEG_INFINITY), high.unwrap_or(f64::INFINITY)]
    }
}
