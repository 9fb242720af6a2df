//! Multivariate adaptive regression splines.

pub(crate) const READERS: &[crate::estimator::Reader] = &[];
