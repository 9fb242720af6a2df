//! Kernel sums and density estimation.

use knotwork::kernel::density::{
    Classifier, ClassifierParams, Model, NaiveParams, Params, SumParams,
};
use knotwork::{Estimator, Frame, Predictor};
use numpy::{PyArray1, PyArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::call::Call;
use crate::input::{PyData, PyFrame, params};
use crate::model::{Fitter, PyModel, fitter};
use crate::output::{Floats, score_rows};

pub const FITTERS: &[(&str, Fitter)] = &[
    ("KernelDensity", fit_density),
    ("KernelDensityClassifier", fitter::<ClassifierParams>),
    ("KernelNB", fitter::<NaiveParams>),
];

/// A small fit takes less time than handing it to a pool does.
fn fit_density(settings: &Bound<'_, PyAny>, data: &PyData<'_>, call: &Call) -> PyResult<PyModel> {
    let density: Params = params(settings)?;
    data.with(|data| {
        call.run_sized(settings.py(), density.cost(data.x), |exec| {
            Ok(PyModel(density.fit_data(data, exec)?.into()))
        })
    })
}

fn array<'py>(py: Python<'py>, values: Vec<f64>, shape: &[usize]) -> PyResult<Floats<'py>> {
    PyArray1::from_vec(py, values).reshape(shape)
}

/// For each query, the log of the sum and the mean of each value column. Without `queries`, the
/// points are the queries and leave themselves out.
#[pyfunction]
fn kernel_sum<'py>(
    settings: &Bound<'py, PyAny>,
    data: PyData<'py>,
    queries: Option<PyFrame<'py>>,
    call: Call,
) -> PyResult<Floats<'py>> {
    let (py, sum) = (settings.py(), params::<SumParams>(settings)?);
    let queries = queries.as_ref().map(PyFrame::frame).transpose()?;
    data.with(|data| {
        let shape = [queries.as_ref().unwrap_or(data.x).rows(), 1 + data.y.width()];
        let numbers = data.x.rows() * (data.x.width() + shape[1]);
        let rows = call.run_sized(py, numbers as f64 * (20.0 + 0.1 * shape[0] as f64), |exec| {
            match &queries {
                Some(queries) => sum.at(queries, data, exec),
                None => sum.leave_one_out(data, exec),
            }
        })?;
        array(py, rows, &shape)
    })
}

#[pyfunction]
fn density_sample<'py>(
    py: Python<'py>,
    model: &PyModel,
    count: usize,
    seed: u64,
    call: Call,
) -> PyResult<Floats<'py>> {
    let model: &Model = model.get()?;
    let width = model.schema().width();
    let rows = call.run_sized(py, 30.0 * count as f64 * width as f64, |exec| {
        model.sample(count, seed, exec)
    })?;
    array(py, rows, &[count, width])
}

#[pyfunction]
fn density_cdf<'py>(
    py: Python<'py>,
    model: &PyModel,
    x: PyFrame<'py>,
    call: Call,
) -> PyResult<Floats<'py>> {
    let model: &Model = model.get()?;
    score_rows(py, &x, &call, model.cdf_cost(), &[], &|x, out, exec| model.cdf_into(x, out, exec))
}

#[pyfunction]
fn density_ppf<'py>(
    py: Python<'py>,
    model: &PyModel,
    q: Vec<f64>,
    call: Call,
) -> PyResult<Floats<'py>> {
    let model: &Model = model.get()?;
    array(py, call.run(py, |exec| model.ppf(&q, exec))?, &[q.len()])
}

#[pyfunction]
fn density_grid<'py>(
    py: Python<'py>,
    model: &PyModel,
    settings: &Bound<'py, PyAny>,
    call: Call,
) -> PyResult<(Vec<Floats<'py>>, Floats<'py>)> {
    #[derive(serde::Deserialize)]
    struct Nodes {
        n: Vec<usize>,
        limits: Vec<[f64; 2]>,
    }
    let (model, nodes): (&Model, Nodes) = (model.get()?, params(settings)?);
    let grid = call.run(py, |exec| model.grid(&nodes.n, &nodes.limits, exec))?;
    let shape: Vec<usize> = grid.axes.iter().map(Vec::len).collect();
    let axes = grid.axes.into_iter().map(|axis| PyArray1::from_vec(py, axis).to_dyn().clone());
    Ok((axes.collect(), array(py, grid.density, &shape)?))
}

/// One of a classifier's scores for each row and class, by name.
#[pyfunction]
fn class_scores<'py>(
    py: Python<'py>,
    model: &PyModel,
    name: &str,
    x: PyFrame<'py>,
    call: Call,
) -> PyResult<Floats<'py>> {
    let model: &Classifier = model.get()?;
    let shape = [model.schema().width(), model.outputs()];
    let (each, score): (_, fn(&_, &Frame<'_>, &mut _, &_) -> _) = match name {
        "log_probabilities" => (&shape[1..], Classifier::log_probabilities_into),
        "log_densities" => (&shape[1..], Classifier::log_densities_into),
        "contributions" => (&shape[..], Classifier::contributions_into),
        _ => return Err(PyValueError::new_err(format!("there is no score {name:?}"))),
    };
    score_rows(py, &x, &call, model.cost(), each, &|x, out, exec| score(model, x, out, exec))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(kernel_sum, module)?)?;
    module.add_function(wrap_pyfunction!(density_sample, module)?)?;
    module.add_function(wrap_pyfunction!(density_cdf, module)?)?;
    module.add_function(wrap_pyfunction!(density_ppf, module)?)?;
    module.add_function(wrap_pyfunction!(density_grid, module)?)?;
    module.add_function(wrap_pyfunction!(class_scores, module)?)
}
