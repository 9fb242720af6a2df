//! Local regression.

pub(crate) const READERS: &[crate::estimator::Reader] = &[];
