//! Fast, readable nonlinear models: MARS, Cubist and model trees, kernel density and smoothing, and
//! the lasso family.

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
