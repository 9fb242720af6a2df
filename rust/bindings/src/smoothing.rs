//! Local regression.

use knotwork::Estimator;
use knotwork::kernel::local::{KernelRegression, Loess, Model, Output};
use numpy::PyArray1;
use pyo3::prelude::*;

use crate::call::Call;
use crate::input::{PyData, PyFrame, params};
use crate::model::{Fitter, PyModel, fitter};
use crate::output::{self, Floats};

pub const FITTERS: &[(&str, Fitter)] =
    &[("KernelRegression", fitter::<KernelRegression>), ("Loess", fit_loess)];

/// Smoothing one small column takes less time than handing it to a pool does.
fn fit_loess(settings: &Bound<'_, PyAny>, data: &PyData<'_>, call: &Call) -> PyResult<PyModel> {
    let loess: Loess = params(settings)?;
    data.with(|data| {
        let nanoseconds = loess.cost(data.x);
        call.run_sized(settings.py(), nanoseconds, |exec| {
            Ok(PyModel(loess.fit_data(data, exec)?.into()))
        })
    })
}

/// Computes the model's variance on the pool, unless it is known.
#[pyfunction]
fn local_prepare(py: Python<'_>, model: &PyModel, call: Call) -> PyResult<()> {
    let model: &Model = model.get()?;
    if model.knows_variance() {
        Ok(())
    } else {
        call.run(py, |exec| model.diagnostics(exec).map(drop))
    }
}

/// Standard errors, intervals or derivatives; `output` is the serde form of [`Output`].
#[pyfunction]
fn local_evaluate<'py>(
    model: &PyModel,
    output: &Bound<'py, PyAny>,
    x: PyFrame<'py>,
    call: Call,
) -> PyResult<Floats<'py>> {
    let (py, model, output): (_, &Model, Output) = (output.py(), model.get()?, params(output)?);
    let pending =
        matches!(output, Output::ValueAndStd | Output::Interval(..)) && !model.knows_variance();
    let cost = if pending { f64::MAX } else { model.cost_of(output) };
    output::score_rows(py, &x, &call, cost, &[model.width_of(output)], &|x, out, exec| {
        model.evaluate_into(x, output, out, exec)
    })
}

#[pyfunction]
fn local_loo_residuals<'py>(
    py: Python<'py>,
    model: &PyModel,
    call: Call,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let model: &Model = model.get()?;
    Ok(PyArray1::from_vec(py, call.run(py, |exec| model.loo_residuals(exec))?))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(local_prepare, module)?)?;
    module.add_function(wrap_pyfunction!(local_evaluate, module)?)?;
    module.add_function(wrap_pyfunction!(local_loo_residuals, module)?)
}
