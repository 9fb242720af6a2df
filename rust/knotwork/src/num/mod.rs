//! Numerical building blocks that the families share.

pub mod cholesky;
pub mod codes;
pub mod exp;
pub mod folds;
pub(crate) mod lanes;
pub mod linalg;
pub mod memory;
pub mod simd;
pub mod sort;
pub mod stats;
