//! Borrowed input: columns, frames of them, and the values of one row.

mod column;
mod frame;
mod matrix;

pub use column::{Column, Kind, Number};
pub use frame::{Data, Frame, Value};
pub(crate) use matrix::Matrix;
