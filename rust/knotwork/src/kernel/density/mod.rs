//! Density estimation and classification.

pub(crate) const READERS: &[crate::estimator::Reader] = &[];
