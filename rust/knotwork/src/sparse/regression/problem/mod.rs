//! The least-squares part of a regression, and the linear algebra that solvers ask of it.

mod cross;
pub mod design;
pub mod kernels;
mod moments;
pub mod reduce;
pub mod scanner;
mod screen;
pub mod span;
pub mod splits;
pub mod table;
