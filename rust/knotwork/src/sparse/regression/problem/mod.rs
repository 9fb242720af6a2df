//! The least-squares part of a regression, and the linear algebra that solvers ask of it.

pub mod design;
mod kernels;
pub mod reduce;
pub mod screen;
pub mod span;
pub mod table;
