//! Structured sparsity: the lasso family, fused signals and trend filtering.

pub mod path;
pub mod prox;
pub mod regression;
pub mod signal;
