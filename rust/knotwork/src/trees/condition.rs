//! A test on one column, the unit from which splits and rules are made.

use serde::{Deserialize, Serialize};

use crate::error::intact;
use crate::{Result, Schema};

/// What a value that is not missing must satisfy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Test {
    /// The value is at most this threshold.
    AtMost(f64),
    /// The value is above this threshold.
    Above(f64),
    /// The level's code is one of these, which ascend.
    In(Vec<u32>),
    /// The level's code is none of these, which ascend.
    NotIn(Vec<u32>),
    /// Every value passes, so the condition asks whether there is one.
    Always,
    /// No value passes, so the condition asks for a gap.
    Never,
}

/// A test on one column, with the answer for rows that lack the value.
///
/// ```
/// use knotwork::trees::{Condition, Test};
///
/// let shallow = Condition { column: 0, test: Test::AtMost(30.0), missing: false };
/// assert!(shallow.holds(30.0) && !shallow.holds(f64::NAN));
/// assert!(shallow.negated().holds(f64::NAN));
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Condition {
    /// The column's index in the schema.
    pub column: usize,
    /// The test for values that are present.
    pub test: Test,
    /// Whether a gap, or a level unseen in training, satisfies the condition.
    pub missing: bool,
}

impl Condition {
    /// Whether a coded value satisfies the condition. NaN is a gap.
    #[inline]
    pub fn holds(&self, value: f64) -> bool {
        if value.is_nan() {
            return self.missing;
        }
        match &self.test {
            Test::AtMost(threshold) => value <= *threshold,
            Test::Above(threshold) => value > *threshold,
            Test::In(codes) => codes.binary_search(&(value as u32)).is_ok(),
            Test::NotIn(codes) => codes.binary_search(&(value as u32)).is_err(),
            Test::Always => true,
            Test::Never => false,
        }
    }

    /// The condition that holds exactly where this one does not.
    pub fn negated(&self) -> Self {
        let test = match &self.test {
            Test::AtMost(threshold) => Test::Above(*threshold),
            Test::Above(threshold) => Test::AtMost(*threshold),
            Test::In(codes) => Test::NotIn(codes.clone()),
            Test::NotIn(codes) => Test::In(codes.clone()),
            Test::Always => Test::Never,
            Test::Never => Test::Always,
        };
        Self { column: self.column, test, missing: !self.missing }
    }

    /// Refuses a stored condition that does not suit its column.
    pub(super) fn check(&self, schema: &Schema) -> Result<()> {
        intact(self.column < schema.width(), "conditions on columns that exist")?;
        let levels = schema.features()[self.column].levels().map(<[String]>::len);
        let suits = match &self.test {
            Test::AtMost(_) | Test::Above(_) => levels.is_none(),
            Test::In(codes) | Test::NotIn(codes) => {
                let known = |count| codes.iter().all(|&code| (code as usize) < count);
                codes.is_sorted_by(|a, b| a < b) && levels.is_some_and(known)
            }
            Test::Always | Test::Never => true,
        };
        intact(suits, "thresholds on numbers, and ascending codes of known levels on categories")
    }

    /// One condition that says what both say, if there is one.
    fn and(&self, other: &Self) -> Option<Self> {
        if self.column != other.column {
            return None;
        }
        let passing = |codes: &[u32], condition: &Self| {
            codes.iter().copied().filter(|&code| condition.holds(f64::from(code))).collect()
        };
        let test = match (&self.test, &other.test) {
            (Test::Never, _) | (_, Test::Never) => Test::Never,
            (Test::Always, test) | (test, Test::Always) => test.clone(),
            (Test::AtMost(a), Test::AtMost(b)) => Test::AtMost(a.min(*b)),
            (Test::Above(a), Test::Above(b)) => Test::Above(a.max(*b)),
            (Test::In(codes), _) => Test::In(passing(codes, other)),
            (_, Test::In(codes)) => Test::In(passing(codes, self)),
            (Test::NotIn(a), Test::NotIn(b)) => {
                let mut codes = [a.as_slice(), b].concat();
                codes.sort_unstable();
                codes.dedup();
                Test::NotIn(codes)
            }
            _ => return None,
        };
        Some(Self { column: self.column, test, missing: self.missing && other.missing })
    }
}

/// The shortest list that holds where all of `conditions` do, by column and lower bounds first.
pub(super) fn merged<'a>(conditions: impl IntoIterator<Item = &'a Condition>) -> Vec<Condition> {
    let mut kept: Vec<Condition> = Vec::new();
    for condition in conditions {
        let mut joined = condition.clone();
        kept.retain(|earlier| earlier.and(&joined).map(|both| joined = both).is_none());
        kept.push(joined);
    }
    kept.sort_by_key(|condition| (condition.column, matches!(condition.test, Test::AtMost(_))));
    kept
}
