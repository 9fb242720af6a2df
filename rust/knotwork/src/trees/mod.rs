//! Cubist, M5 and decision trees.

pub(crate) const READERS: &[crate::estimator::Reader] = &[];
