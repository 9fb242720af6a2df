//! Kernel sums, density estimation and local regression.

pub mod density;
pub mod local;
mod metric;
pub mod search;
mod shape;
pub mod sum;

pub use metric::Metric;
pub use shape::Kernel;
