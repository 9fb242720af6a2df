//! Cubist, M5 and decision trees.

use pyo3::prelude::*;

use crate::model::Fitter;

pub const FITTERS: &[(&str, Fitter)] = &[];

pub fn register(_module: &Bound<'_, PyModule>) -> PyResult<()> {
    Ok(())
}
