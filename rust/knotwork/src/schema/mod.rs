//! What a model remembers of its columns, and how raw input becomes coded numbers.
//!
//! Coded values are `f64`: a number as it is, a category as its position among the feature's sorted
//! levels, and a gap as NaN. Families see nothing else.

mod coder;
mod feature;
mod ingest;
mod training;

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

pub use coder::{Block, Coder, Notice};
pub use feature::Feature;
pub use training::{Task, Training};

use crate::error::intact;
use crate::serial::checked_serde;
use crate::{Error, Result, Value};

/// What a model does with a gap in a predictor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Gaps {
    /// A gap is an error. An unseen level becomes the typical one.
    Refuse,
    /// A column that had gaps in training keeps them, and its unseen levels become gaps. In any
    /// other column both become the typical value.
    Learn,
    /// Gaps stay, and unseen levels become gaps, for the model to leave out.
    Skip,
}

/// The columns that a model was fitted to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self")]
pub struct Schema {
    features: Vec<Feature>,
    named: bool,
    gaps: Gaps,
    has_empty_rows: bool,
}

checked_serde!(Schema);

impl Schema {
    /// The schema of complete numeric columns that did not come as a [`Frame`](crate::Frame).
    pub fn of_numbers(features: Vec<Feature>, named: bool) -> Self {
        Self { features, named, gaps: Gaps::Refuse, has_empty_rows: false }
    }

    fn restore(self) -> Result<Self> {
        intact(!self.features.is_empty(), "at least one feature")?;
        let names: HashSet<&str> = self.features.iter().map(Feature::name).collect();
        intact(names.len() == self.features.len(), "distinct feature names")?;
        Ok(self)
    }

    /// The features, in the order that single rows and unnamed frames must follow.
    pub fn features(&self) -> &[Feature] {
        &self.features
    }

    /// The number of features.
    pub fn width(&self) -> usize {
        self.features.len()
    }

    /// Whether the training columns had names.
    pub fn is_named(&self) -> bool {
        self.named
    }

    /// The position of the feature called `name`.
    pub fn position(&self, name: &str) -> Option<usize> {
        self.features.iter().position(|feature| feature.name() == name)
    }

    /// What the model does with gaps.
    pub fn gaps(&self) -> Gaps {
        self.gaps
    }

    /// Whether some training row had no values at all, so that the model can score such a row.
    pub fn has_empty_rows(&self) -> bool {
        self.has_empty_rows
    }

    /// The coded value that stands for an unseen level of `feature`, or for a gap that is allowed.
    pub fn stand_in(&self, feature: &Feature) -> f64 {
        match self.gaps {
            Gaps::Skip => f64::NAN,
            _ if feature.has_gaps() => f64::NAN,
            _ => feature.typical(),
        }
    }

    /// Fails unless every feature is a number, a date or a duration.
    pub fn require_numbers(&self, model: &str) -> Result<()> {
        match self.features.iter().find(|feature| feature.levels().is_some()) {
            None => Ok(()),
            Some(feature) => Err(Error::Data(format!(
                "column {:?} holds categories, but {model} needs numbers",
                feature.name()
            ))),
        }
    }

    /// Codes one raw row by appending to `coded`, and says whether the model can score it: it cannot
    /// if the row is empty and no training row was.
    #[inline]
    pub fn code_row(&self, row: &[Value<'_>], coded: &mut impl Extend<f64>) -> Result<bool> {
        if row.len() != self.width() {
            return Err(self.wrong_width(row.len()));
        }
        let mut gaps = 0;
        let mut failure = None;
        coded.extend(self.features.iter().zip(row).map(|(feature, &value)| match value {
            Value::Number(number) if number.is_finite() && feature.is_numeric() => number,
            _ => self.code_value(feature, value, &mut gaps).unwrap_or_else(|error| {
                failure.get_or_insert(error);
                f64::NAN
            }),
        }));
        failure.map_or(Ok(gaps < row.len() || self.has_empty_rows), Err)
    }

    fn code_value(&self, feature: &Feature, value: Value<'_>, gaps: &mut usize) -> Result<f64> {
        let coded = feature.code(value);
        if coded.is_finite() {
            return Ok(coded);
        }
        *gaps += usize::from(coded.is_nan());
        self.settle(feature, value, coded, None)
    }

    /// Decides on a raw `value` that coded to NaN, a gap, or to an infinity, which has no meaning
    /// for `feature`.
    fn settle(
        &self,
        feature: &Feature,
        value: Value<'_>,
        coded: f64,
        row: Option<usize>,
    ) -> Result<f64> {
        let allowed = match value {
            _ if coded.is_nan() => self.gaps != Gaps::Refuse,
            Value::Number(number) if number.is_infinite() => false,
            _ => feature.levels().is_some(),
        };
        if allowed {
            Ok(self.stand_in(feature))
        } else {
            Err(bad_value(feature.name(), value, row))
        }
    }

    pub(crate) fn wrong_width(&self, found: usize) -> Error {
        Error::Data(format!(
            "X has {found} features, but model is expecting {} features as input",
            self.width()
        ))
    }
}

/// The error for a gap, an infinity or text where column `name` needs a finite number.
fn bad_value(name: &str, value: Value<'_>, row: Option<usize>) -> Error {
    let place = row.map(|row| format!(" in row {row}")).unwrap_or_default();
    let (found, remedy) = match value {
        Value::Text(text) => (format!("the text {text:?}"), "a number is needed"),
        Value::Number(number) if !number.is_nan() => (number.to_string(), "values must be finite"),
        _ => ("a missing value (NaN)".to_owned(), "fill it in or drop the row"),
    };
    Error::Data(format!("column {name:?} has {found}{place}; {remedy}"))
}
