//! Fast, readable nonlinear models: MARS, Cubist and model trees, kernel density and smoothing, and
//! the lasso family.
//!
//! Each family has `Params`, which are an [`Estimator`], and an immutable model, which is a
//! [`Predictor`]. Data are borrowed as a [`Frame`]. [`Model`] holds a model of any family, and reads
//! and writes the same files as the Python package.
//!
//! ```
//! use knotwork::{Column, Estimator, Exec, Frame, Model, mars};
//!
//! let rain: Vec<f64> = (0..200).map(f64::from).collect();
//! let cover = (0..200).map(|row| ["crop", "forest"][row % 2]);
//! let carbon: Vec<f64> = (0..200).map(|row| 0.1 * rain[row] + 5.0 * (row % 2) as f64).collect();
//! let x = Frame::new().with("rain", &rain).with("cover", Column::text(cover));
//!
//! let model = Model::from(mars::Params::default().fit(&x, &carbon)?);
//! println!("{}", model.summary());
//!
//! // A batch, into your own buffer.
//! let mut out = vec![0.0; x.rows()];
//! model.predict_into(&x, &mut out, &Exec::default())?;
//!
//! let path = std::env::temp_dir().join(format!("carbon-{}.json", std::process::id()));
//! model.save(&path)?;
//! let loaded = Model::load(&path)?;
//! # std::fs::remove_file(path).unwrap();
//!
//! // One raw row, without allocating.
//! assert_eq!(loaded.predict_row(&[1.0.into(), "forest".into()])?, out[1]);
//! # Ok::<(), knotwork::Error>(())
//! ```

#![warn(missing_docs)]

mod data;
mod error;
mod estimator;
mod exec;
mod export;
mod format;
mod row;
mod schema;
#[doc(hidden)]
pub mod serial;

pub mod expr;
pub mod intervals;
pub mod kdtree;
pub mod kernel;
pub mod mars;
pub mod num;
pub mod report;
pub mod sparse;
pub mod trees;

pub use data::{Column, Data, Frame, Kind, Number, Value};
pub use error::{Error, Result};
pub use estimator::{Estimator, Predictor, Store};
pub use exec::Exec;
pub use format::Model;
pub use row::{Answer, Outcome, Row};
pub use schema::{Block, Coder, Feature, Gaps, Notice, Schema, Task, Training};
