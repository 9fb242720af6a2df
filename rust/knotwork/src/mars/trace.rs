//! The record of how a model's terms were chosen, and the GCV score.

use serde::{Deserialize, Serialize};

use super::term::Term;
use crate::error::intact;
use crate::{Result, Schema};

/// Residuals below this share of the response's variance are rounding, and all such fits are exact.
pub(super) const EXACT: f64 = 1e-20;

/// Why the forward pass ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    /// The model has `max_terms` terms.
    MaxTerms,
    /// No candidate lowers the residual sum of squares.
    NoGain,
    /// The best candidate adds less than `thresh` to R².
    SmallGain,
    /// R² has reached 1 - `thresh`.
    Explained,
    /// GCV has stopped falling.
    Overfitting,
}

impl Stop {
    /// The reason in words.
    pub fn text(self) -> &'static str {
        match self {
            Self::MaxTerms => "the model reached max_terms",
            Self::NoGain => "no new term lowers the error",
            Self::SmallGain => "the next step would add less than thresh to R²",
            Self::Explained => "R² reached 1 - thresh",
            Self::Overfitting => "GCV stopped falling",
        }
    }
}

/// The generalised cross-validation score of models for one set of rows.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Gcv {
    pub rows: usize,
    /// The charge for a knot, that is for two terms.
    pub penalty: f64,
}

impl Gcv {
    /// The effective parameters of `terms` terms, whose own further charges sum to `charges`.
    pub fn parameters(&self, terms: usize, charges: f64) -> f64 {
        // A model file holds no infinity here.
        (terms as f64 + self.penalty * (terms as f64 - 1.0) / 2.0 + charges).min(f64::MAX)
    }

    /// GCV over the mean squared error.
    pub fn inflation(&self, parameters: f64) -> f64 {
        let left = 1.0 - parameters / self.rows as f64;
        if left > 0.0 { 1.0 / (left * left) } else { f64::INFINITY }
    }

    /// GCV over the variance of the response.
    pub fn score(&self, stage: &Stage) -> f64 {
        stage.unexplained.max(EXACT) * self.inflation(stage.parameters)
    }

    /// R² with GCV in place of the squared errors.
    pub fn r_squared(&self, stage: &Stage) -> f64 {
        if self.rows > 1 { 1.0 - self.score(stage) / self.inflation(1.0) } else { 0.0 }
    }
}

/// One model along the way.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Stage {
    pub terms: usize,
    /// 1 - R².
    pub unexplained: f64,
    /// GCV's effective number of parameters.
    pub parameters: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Trace {
    pub gcv: Gcv,
    /// The mean squared error of the intercept alone, on the scale on which terms were chosen.
    #[serde(with = "crate::serial::real")]
    pub variance: f64,
    /// Every term of the forward pass, from the intercept on.
    pub terms: Vec<Term>,
    /// The intercept alone, then the model after each forward step.
    pub forward: Vec<Stage>,
    pub stop: Stop,
    /// The terms in the order in which pruning ranks them: the model of size `k` has the first `k`.
    pub ranking: Vec<usize>,
    /// The models of each size, from 1 up.
    pub pruning: Vec<Stage>,
    /// Their held-out share of unexplained variance, if cross-validation chose the size.
    #[serde(with = "crate::serial::reals")]
    pub held_out: Vec<f64>,
    /// The size chosen.
    pub size: usize,
}

impl Trace {
    pub fn check(&self, schema: &Schema) -> Result<()> {
        let count = self.terms.len();
        self.terms.iter().try_for_each(|term| term.check(schema))?;
        let steps = self.forward.is_sorted_by(|a, b| a.terms < b.terms);
        intact(
            steps && self.forward.last().is_some_and(|last| last.terms == count),
            "forward steps that add the terms",
        )?;
        let ranked = self.ranking.len() == count && self.ranking.iter().all(|&term| term < count);
        let sized = self.pruning.len() == count && [0, count].contains(&self.held_out.len());
        intact(ranked && sized && (1..=count).contains(&self.size), "a pruning stage for each size")
    }

    /// The chosen terms, in the order in which they entered.
    pub fn chosen(&self) -> Vec<usize> {
        let mut chosen = self.ranking[..self.size].to_vec();
        chosen.sort_unstable();
        chosen
    }
}
