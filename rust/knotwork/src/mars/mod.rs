//! Multivariate adaptive regression splines (Friedman 1991).
//!
//! A model is a sum of terms, each a product of hinges `max(x - knot, 0)`, straight lines, sets of
//! levels and missing-value indicators. A forward pass adds the terms that lower the residual sum of
//! squares most, and a backward pass keeps the subset with the least generalised cross-validation
//! score (GCV). A forward step costs O(n) for each pair of a parent term and a variable.
//!
//! ```
//! use knotwork::{Column, Estimator, Frame, Predictor, mars};
//!
//! let depth: Vec<f64> = (0..200).map(f64::from).collect();
//! let soil: Vec<&str> = (0..200).map(|row| ["clay", "loam", "sand"][row % 3]).collect();
//! let carbon: Vec<f64> = (0..200)
//!     .map(|row| (80.0 - depth[row]).max(0.0) + if soil[row] == "clay" { 10.0 } else { 0.0 })
//!     .collect();
//!
//! let x = Frame::new().with("depth", &depth).with("soil", Column::text(soil));
//! let model = mars::Params { minspan: Some(1), ..Default::default() }.fit(&x, &carbon)?;
//! assert!(model.summary().to_string().contains("h(80 - depth)"));
//! assert!((model.predict_row(&[30.0.into(), "clay".into()])? - 60.0).abs() < 1e-9);
//! # Ok::<(), knotwork::Error>(())
//! ```

mod basis;
mod classes;
mod explain;
mod fit;
mod formula;
mod forward;
mod glm;
mod grid;
mod job;
mod knots;
mod levels;
mod link;
mod log_link;
mod model;
mod pair;
mod params;
mod prune;
mod report;
mod search;
mod select;
mod smooth;
mod sweep;
mod term;
#[cfg(test)]
mod tests;
mod trace;
mod variable;

pub use explain::Importance;
pub use link::Link;
pub use model::Model;
pub use params::{ColumnRef, Cv, Family, Form, Params};
pub use term::{Factor, Shape, Term};
pub use trace::Stop;

pub(crate) const READERS: &[crate::estimator::Reader] = &[Model::READER];
