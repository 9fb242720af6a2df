//! A piecewise polynomial.

use serde::{Deserialize, Serialize};

use super::series::{MAX_DEGREE, Rows};
use crate::Result;
use crate::error::intact;
use crate::num::simd;

/// Each piece covers what lies above its start, up to and including the next start. The first and
/// last carry on without end.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Curve {
    pub degree: usize,
    /// The length in which distances are measured, so that no power of one overflows.
    pub unit: f64,
    pub starts: Vec<f64>,
    /// For each piece, the coefficients of the rising powers of the distance from its start.
    pub coefficients: Vec<f64>,
    /// The knots, unless they are all the starts but the first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub knots: Option<Vec<f64>>,
}

impl Curve {
    pub fn check(&self) -> Result<()> {
        intact(self.degree <= MAX_DEGREE, "a degree of at most 3")?;
        intact(self.unit.is_normal() && self.unit > 0.0, "a positive unit of length")?;
        intact(!self.starts.is_empty() && self.starts.is_sorted(), "pieces in ascending order")?;
        let whole = self.coefficients.len() == self.starts.len() * (self.degree + 1);
        intact(whole && simd::all_finite(&self.coefficients), "finite coefficients for each piece")
    }

    /// The same curve in the units of the caller's data.
    pub fn unscaled(mut self, rows: &Rows) -> Self {
        self.unit = rows.x_scale;
        let places = self.starts.iter_mut().chain(self.knots.iter_mut().flatten());
        places.for_each(|place| *place *= rows.x_scale);
        self.coefficients.iter_mut().for_each(|coefficient| *coefficient *= rows.y_scale);
        self.coefficients
            .iter_mut()
            .step_by(self.degree + 1)
            .for_each(|level| *level += rows.y_centre);
        self
    }

    /// Where the highest derivative of the fit jumps.
    pub fn knots(&self) -> &[f64] {
        self.knots.as_deref().unwrap_or(&self.starts[1..])
    }

    #[inline]
    pub fn at(&self, x: f64) -> f64 {
        let piece = self.starts[1..].partition_point(|&start| start < x);
        let distance = (x - self.starts[piece]) / self.unit;
        let coefficients = &self.coefficients[piece * (self.degree + 1)..][..self.degree + 1];
        coefficients[..self.degree]
            .iter()
            .rfold(coefficients[self.degree], |value, low| value * distance + low)
    }

    /// Each piece's coefficient of (x − start) to the given power.
    pub fn coefficients_of(&self, power: usize) -> impl Iterator<Item = f64> {
        let unscale = move |&scaled: &f64| (0..power).fold(scaled, |value, _| value / self.unit);
        self.coefficients[power..].iter().step_by(self.degree + 1).map(unscale)
    }
}
