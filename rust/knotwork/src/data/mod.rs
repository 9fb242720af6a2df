//! Borrowed input: columns, frames of them, and the values of one row.

mod column;
mod frame;

pub use column::{Column, Kind, Number};
pub use frame::{Data, Frame, Value};
