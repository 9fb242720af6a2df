//! Kernel density estimation, and classification by Bayes' rule over such densities.
//!
//! [`Params`] fits a density. [`ClassifierParams`] fits one for each class, and [`NaiveParams`] one
//! for each class and column. [`SumParams`] gives the plain sums, with any form of bandwidth.

mod bandwidth;
mod bounds;
mod classifier;
mod curve;
mod distribution;
mod estimate;
mod grid;
mod model;
mod plug_in;
mod points;
mod sample;
mod select;
mod space;
mod spread;
mod summation;
mod ties;
mod window;

pub use bandwidth::{Bandwidth, Rule, Scale};
pub use bounds::{Bounds, Interval};
pub use classifier::{Classifier, ClassifierParams, NaiveParams};
pub use grid::Grid;
pub use model::{Model, Params};
pub use summation::SumParams;

use crate::estimator::Reader;

pub(crate) const READERS: &[Reader] = &[Model::READER, Classifier::READER];

/// ln(eᵃ + eᵇ).
#[inline]
fn log_add(a: f64, b: f64) -> f64 {
    let (low, high) = if a < b { (a, b) } else { (b, a) };
    if low == f64::NEG_INFINITY { high } else { high + (low - high).exp().ln_1p() }
}
