//! The lasso family of regressions.

pub(crate) const READERS: &[crate::estimator::Reader] = &[];
