//! `knotwork._core`: the extension module beneath the Python estimators.

mod call;
mod density;
mod export;
mod input;
mod intervals;
mod lasso;
mod mars;
mod model;
mod output;
mod signal;
mod smoothing;
mod threads;
mod trees;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::call::Call;
use crate::input::PyData;
use crate::model::{Fitter, PyModel};

const FITTERS: &[&[(&str, Fitter)]] = &[
    mars::FITTERS,
    trees::FITTERS,
    density::FITTERS,
    smoothing::FITTERS,
    lasso::FITTERS,
    signal::FITTERS,
];

/// Fits the estimator called `name`, whose parameters are the dictionary `params`.
#[pyfunction]
fn fit(name: &str, params: &Bound<'_, PyAny>, data: PyData<'_>, call: Call) -> PyResult<PyModel> {
    let (_, fitter) = FITTERS
        .iter()
        .copied()
        .flatten()
        .find(|(known, _)| *known == name)
        .ok_or_else(|| PyValueError::new_err(format!("there is no estimator {name:?}")))?;
    fitter(params, &data, &call)
}

/// Refuses `bytes` that Python is about to allocate for `what`, if they do not fit.
#[pyfunction]
fn check_memory(bytes: f64, what: &str) -> PyResult<()> {
    knotwork::num::memory::check(bytes, what).map_err(call::exception)
}

#[pymodule]
fn _core(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<PyModel>()?;
    module.add_function(wrap_pyfunction!(fit, module)?)?;
    module.add_function(wrap_pyfunction!(check_memory, module)?)?;
    module.add_function(wrap_pyfunction!(model::load, module)?)?;
    module.add_function(wrap_pyfunction!(model::from_json, module)?)?;
    module.add_function(wrap_pyfunction!(output::format_table, module)?)?;
    intervals::register(module)?;
    mars::register(module)?;
    trees::register(module)?;
    export::register(module)?;
    density::register(module)?;
    smoothing::register(module)?;
    lasso::register(module)?;
    signal::register(module)
}
