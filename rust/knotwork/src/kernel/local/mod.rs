//! Local regression: kernel regression with a fixed bandwidth, and LOESS with a span.
//!
//! Both fit a polynomial by weighted least squares around each point. On large data they do so at
//! the vertices of a mesh only, and interpolate to a stated tolerance.
//!
//! ```
//! use knotwork::kernel::local::{Band, Loess, Output, Span};
//! use knotwork::{Estimator, Predictor, Value};
//! # use knotwork::Frame;
//!
//! let x: Vec<f64> = (0..100).map(|row| f64::from(row) / 10.0).collect();
//! let y: Vec<f64> = x.iter().enumerate().map(|(row, x)| x.sin() + [0.1, -0.1][row % 2]).collect();
//! let model = Loess { span: Span::Fixed(0.3), ..Loess::default() }.fit(&Frame::from_columns([&x[..]]), &y[..])?;
//!
//! let row = [Value::Number(2.0)];
//! assert!((model.predict_row(&row)? - 2.0_f64.sin()).abs() < 0.02);
//! let band = model.evaluate_row(&row, Output::Interval(Band::Confidence, 0.95))?;
//! assert!(band[0] < 2.0_f64.sin() && 2.0_f64.sin() < band[1]);
//! # Ok::<(), knotwork::Error>(())
//! ```

mod axes;
mod exact;
mod field;
mod fit;
mod held_out;
mod inference;
mod mesh;
mod model;
mod outputs;
mod params;
mod robust;
mod spikes;
mod student;
mod summary;
#[cfg(test)]
mod tests;
mod tune;

pub use inference::Diagnostics;
pub use model::Model;
pub use outputs::{Band, Output};
pub use params::{Bandwidth, Criterion, KernelRegression, Loess, Span, Surface, Variance};

pub(crate) const READERS: &[crate::estimator::Reader] = &[Model::READER];
