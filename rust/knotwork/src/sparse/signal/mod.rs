//! Fused signals and trend filtering.

pub(crate) const READERS: &[crate::estimator::Reader] = &[];
