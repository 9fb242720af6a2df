//! What only MARS models do.

use knotwork::Predictor;
use knotwork::mars::{ColumnRef, Model, Params};
use pyo3::prelude::*;

use crate::call::{Call, exception};
use crate::input::{PyColumn, PyData, PyFrame, params};
use crate::model::{Fitter, PyModel, fitter};
use crate::output::{Floats, score_rows};

pub const FITTERS: &[(&str, Fitter)] =
    &[("Earth", fitter::<Params>), ("EarthClassifier", fitter::<Params>)];

#[pyfunction]
fn earth_fit_with_offset(
    settings: &Bound<'_, PyAny>,
    data: PyData<'_>,
    offset: PyColumn<'_>,
    call: Call,
) -> PyResult<PyModel> {
    let (estimator, offset): (Params, _) = (params(settings)?, offset.column()?);
    data.with(|data| {
        call.run(settings.py(), |exec| {
            Ok(PyModel(estimator.fit_with_offset(data, Some(&offset), exec)?.into()))
        })
    })
}

#[pyfunction]
fn earth_predict_with_offset<'py>(
    py: Python<'py>,
    model: &PyModel,
    x: PyFrame<'py>,
    call: Call,
    offset: PyColumn<'py>,
) -> PyResult<Floats<'py>> {
    let (model, offset) = (model.get::<Model>()?, offset.column()?.to_vec());
    let each = Vec::from_iter(Some(model.outputs()).filter(|&outputs| outputs > 1));
    score_rows(py, &x, &call, model.cost(), &each, &|x, out, exec| {
        model.predict_with_offset(x, &offset, out, exec)
    })
}

#[pyfunction]
fn earth_link<'py>(
    py: Python<'py>,
    model: &PyModel,
    x: PyFrame<'py>,
    call: Call,
) -> PyResult<Floats<'py>> {
    let model = model.get::<Model>()?;
    let each = Vec::from_iter(Some(model.sums()).filter(|&sums| sums > 1));
    score_rows(py, &x, &call, model.cost(), &each, &|x, out, exec| model.link_into(x, out, exec))
}

#[pyfunction]
fn earth_transform<'py>(
    py: Python<'py>,
    model: &PyModel,
    x: PyFrame<'py>,
    call: Call,
) -> PyResult<Floats<'py>> {
    let model = model.get::<Model>()?;
    let each = [model.terms().len()];
    score_rows(py, &x, &call, 4.0 * model.cost(), &each, &|x, out, exec| {
        model.transform_into(x, out, exec)
    })
}

#[pyfunction]
fn earth_contributions<'py>(
    py: Python<'py>,
    model: &PyModel,
    x: PyFrame<'py>,
    call: Call,
    output: usize,
) -> PyResult<Floats<'py>> {
    let model = model.get::<Model>()?;
    let each = [model.contribution_names().len()];
    score_rows(py, &x, &call, 4.0 * model.cost(), &each, &|x, out, exec| {
        model.contributions_into(x, output, out, exec)
    })
}

#[pyfunction]
fn earth_derivatives<'py>(
    py: Python<'py>,
    model: &PyModel,
    x: PyFrame<'py>,
    call: Call,
    variables: &Bound<'py, PyAny>,
) -> PyResult<Floats<'py>> {
    let model = model.get::<Model>()?;
    let find = |column: &ColumnRef| column.find(model.schema(), "variables").map_err(exception);
    let features: Vec<usize> = match params::<Option<Vec<ColumnRef>>>(variables)? {
        None => (0..model.schema().width()).collect(),
        Some(columns) => columns.iter().map(find).collect::<PyResult<_>>()?,
    };
    let each = [features.len(), model.outputs()];
    score_rows(py, &x, &call, 20.0 * model.cost(), &each, &|x, out, exec| {
        model.derivatives_into(x, &features, out, exec)
    })
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(earth_fit_with_offset, module)?)?;
    module.add_function(wrap_pyfunction!(earth_predict_with_offset, module)?)?;
    module.add_function(wrap_pyfunction!(earth_link, module)?)?;
    module.add_function(wrap_pyfunction!(earth_transform, module)?)?;
    module.add_function(wrap_pyfunction!(earth_contributions, module)?)?;
    module.add_function(wrap_pyfunction!(earth_derivatives, module)?)
}
