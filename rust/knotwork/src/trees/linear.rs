//! The linear models of rules and leaves, and the limits put on their values.

use pulp::Simd;
use serde::{Deserialize, Serialize};

use crate::error::{intact, require};
use crate::num::lanes::{CHAINS, Lanes};
use crate::{Error, Feature, Result, Schema};

/// One slope of a [`Linear`] model.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Term {
    /// The index of a numeric column in the schema.
    pub column: usize,
    /// The change in the prediction for one unit of that column.
    pub slope: f64,
}

/// An intercept plus a few slopes, added in the order given.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Linear {
    /// The value where every column is zero.
    pub intercept: f64,
    /// The slopes, by ascending column.
    pub terms: Vec<Term>,
}

impl Linear {
    /// The value for one row, given a function from a column's index to the row's entry. A gap counts
    /// as the [typical](Feature::typical) value of its feature.
    ///
    /// ```
    /// use knotwork::Feature;
    /// use knotwork::trees::{Linear, Term};
    ///
    /// let features = [Feature::number("depth".into(), 10.0, [0.0, 30.0])];
    /// let line = Linear { intercept: 1.0, terms: vec![Term { column: 0, slope: 2.0 }] };
    /// assert_eq!(line.value(|_| 3.0, &features), 7.0);
    /// assert_eq!(line.value(|_| f64::NAN, &features), 21.0);
    /// ```
    #[inline(always)]
    pub fn value(&self, entry: impl Fn(usize) -> f64, features: &[Feature]) -> f64 {
        let terms = self.terms.iter();
        let sum = terms.clone().fold(self.intercept, |sum, t| sum + t.slope * entry(t.column));
        if !sum.is_nan() {
            return sum;
        }
        // Gaps are rare, so looking for them only now is faster than testing each entry.
        terms.fold(self.intercept, |sum, term| {
            let value = entry(term.column);
            sum + term.slope * if value.is_nan() { features[term.column].typical() } else { value }
        })
    }

    /// Refuses a stored model with a slope for anything but a numeric column.
    pub(super) fn check(&self, schema: &Schema) -> Result<()> {
        let numeric =
            |term: &Term| schema.features().get(term.column).is_some_and(Feature::is_numeric);
        intact(self.terms.iter().all(numeric), "slopes for numeric columns")?;
        intact(self.terms.is_sorted_by(|a, b| a.column < b.column), "slopes by ascending column")
    }

    /// Refuses a fitted model whose coefficients overflowed in the data's units.
    pub(super) fn finite(self) -> Result<Self> {
        if self.terms.iter().all(|term| term.slope.is_finite()) && self.intercept.is_finite() {
            return Ok(self);
        }
        Err(Error::Data(
            "a slope overflows, because y and X differ so much in scale; rescale one".into(),
        ))
    }

    /// Writes the values for the rows of `columns` from `start` on.
    #[inline(always)]
    pub(super) fn fitted<S: Simd>(
        &self,
        simd: S,
        columns: &[&[f64]],
        start: usize,
        out: &mut [f64],
    ) {
        let (lanes, intercept) = (S::F64_LANES, Lanes::splat(simd, self.intercept));
        let (runs, rest) = out.split_at_mut(out.len() - out.len() % (CHAINS * lanes));
        for (run, start) in
            runs.chunks_exact_mut(CHAINS * lanes).zip((start..).step_by(CHAINS * lanes))
        {
            let mut sums = [intercept; CHAINS];
            for term in &self.terms {
                let values = columns[term.column][start..][..CHAINS * lanes].chunks_exact(lanes);
                for (sum, values) in sums.iter_mut().zip(values) {
                    *sum = Lanes::splat(simd, term.slope).mul_add(Lanes::load(simd, values), *sum);
                }
            }
            for (sum, out) in sums.into_iter().zip(run.chunks_exact_mut(lanes)) {
                sum.store(out);
            }
        }
        for (out, start) in rest.chunks_mut(lanes).zip((start + runs.len()..).step_by(lanes)) {
            let mut sum = intercept;
            for term in &self.terms {
                let values = Lanes::load_some(simd, &columns[term.column][start..]);
                sum = Lanes::splat(simd, term.slope).mul_add(values, sum);
            }
            sum.store_some(out);
        }
    }

    /// Becomes `share` of itself plus the rest of `other`.
    pub(super) fn blend(&mut self, share: f64, other: &Self) {
        self.intercept = share * self.intercept + (1.0 - share) * other.intercept;
        self.terms.iter_mut().for_each(|term| term.slope *= share);
        let mut at = 0;
        for term in &other.terms {
            at += self.terms[at..].iter().take_while(|own| own.column < term.column).count();
            let slope = (1.0 - share) * term.slope;
            match self.terms.get_mut(at) {
                Some(own) if own.column == term.column => own.slope += slope,
                _ => self.terms.insert(at, Term { slope, ..*term }),
            }
        }
    }
}

/// A closed range to which values are held.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Clamp {
    /// The least value.
    pub low: f64,
    /// The greatest value.
    pub high: f64,
}

impl Clamp {
    /// The range of `values`.
    pub(super) fn around(values: impl IntoIterator<Item = f64>) -> Self {
        let empty = Self { low: f64::INFINITY, high: f64::NEG_INFINITY };
        values.into_iter().fold(empty, |range, value| Self {
            low: range.low.min(value),
            high: range.high.max(value),
        })
    }

    /// The nearest value in the range.
    #[inline(always)]
    pub fn apply(self, value: f64) -> f64 {
        // Plain comparisons compile to one instruction each, which `clamp` does not.
        let value = if value > self.low { value } else { self.low };
        if value < self.high { value } else { self.high }
    }

    pub(super) fn check(self) -> Result<()> {
        intact(self.low <= self.high, "clamps in order")
    }

    /// The range with `share` of its width added at each end.
    pub(super) fn widened(self, share: f64) -> Self {
        let margin = share * (self.high - self.low);
        Self { low: (self.low - margin).max(f64::MIN), high: (self.high + margin).min(f64::MAX) }
    }

    /// The range cut off at zero where `seen` does not cross it: a target that was never negative
    /// is not predicted to be.
    pub(super) fn signed_like(self, seen: Self) -> Self {
        Self {
            low: if seen.low >= 0.0 { self.low.max(0.0) } else { self.low },
            high: if seen.high <= 0.0 { self.high.min(0.0) } else { self.high },
        }
    }
}

/// The user's limits on predictions, as (low, high). `None` leaves that side open.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Bounds(pub Option<f64>, pub Option<f64>);

impl Bounds {
    /// The nearest value within the limits.
    #[inline(always)]
    pub fn apply(self, value: f64) -> f64 {
        self.range().apply(value)
    }

    fn range(self) -> Clamp {
        Clamp { low: self.0.unwrap_or(f64::NEG_INFINITY), high: self.1.unwrap_or(f64::INFINITY) }
    }

    /// The limits if they are in order, with infinite ones open.
    pub(super) fn checked(self) -> Result<Self> {
        let Clamp { low, high } = self.range();
        let ordered = low <= high && low < f64::INFINITY && high > f64::NEG_INFINITY;
        require(ordered, "bounds", "(low, high) with low <= high", (low, high))?;
        Ok(Self(self.0.filter(|low| low.is_finite()), self.1.filter(|high| high.is_finite())))
    }
}

/// Quinlan's pessimistic error: `error` times (n + v) / (n - v) for n rows and v parameters.
pub(super) fn adjusted(error: f64, rows: usize, parameters: usize) -> f64 {
    let parameters = parameters.min(rows.saturating_sub(1));
    error * (rows + parameters) as f64 / (rows - parameters) as f64
}
