//! Kernel sums, density estimation and local regression.

pub mod density;
pub mod local;
