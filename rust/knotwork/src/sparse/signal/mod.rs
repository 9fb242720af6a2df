//! Fused signals and trend filtering: problems whose unknowns are the fitted values themselves.
//!
//! [`fused_signal`] fits a piecewise constant signal on a chain, an image or any graph, and
//! [`fused_signal_path`] gives a chain's fit at every penalty. [`TrendFilter`] fits piecewise
//! polynomials to scattered points. All use the loss RSS/2.

mod choose;
mod fused;
mod gaps;
mod observed;
mod path;
mod prune;
mod runs;
mod seams;
mod segments;
mod trend;

pub use fused::{FusedSignal, Fusion, SignalParams, fused_signal};
pub use path::{FusedPath, fused_signal_path};
pub use segments::{Partition, Segments};
pub use trend::{Trend, TrendFilter};

pub(crate) const READERS: &[crate::estimator::Reader] = &[Trend::READER];

#[cfg(test)]
mod tests;
