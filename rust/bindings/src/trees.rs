//! Cubist, M5 and decision trees.

use knotwork::report::Report;
use knotwork::trees::{Layout, Tree, cart, cubist, m5};
use knotwork::{Data, Estimator, Exec, Frame, Notice, Predictor};
use numpy::{Element, PyArray1, PyArray2, PyArrayMethods};
use pyo3::prelude::*;

use crate::call::{Call, guard};
use crate::input::{PyData, PyFrame, params};
use crate::model::{Fitter, PyModel, fitter};
use crate::output::{self, Floats};

pub const FITTERS: &[(&str, Fitter)] = &[
    ("Cubist", fitter::<cubist::Params>),
    ("M5", fitter::<m5::Params>),
    ("Tree", fitter::<cart::Params>),
];

/// A method of Cubist that gives several values for each row.
type Tabulate<T> = fn(&cubist::Model, &Frame<'_>, &Exec) -> knotwork::Result<(Vec<T>, Vec<Notice>)>;

fn tabulated<'py, T: Element>(
    py: Python<'py>,
    (model, width): (&cubist::Model, usize),
    x: &PyFrame<'py>,
    call: &Call,
    method: Tabulate<T>,
) -> PyResult<Bound<'py, PyArray2<T>>> {
    let x = x.frame()?;
    let nanoseconds = model.cost() * x.rows() as f64;
    let (values, notices) = call.run_sized(py, nanoseconds, |exec| method(model, &x, exec))?;
    output::warn(py, &notices)?;
    PyArray1::from_vec(py, values).reshape([x.rows(), width])
}

#[pyfunction]
fn cubist_members<'py>(
    py: Python<'py>,
    model: &PyModel,
    x: PyFrame<'py>,
    call: Call,
) -> PyResult<Bound<'py, PyArray2<f64>>> {
    let model: &cubist::Model = model.get()?;
    tabulated(py, (model, model.members().len()), &x, &call, cubist::Model::predict_members)
}

#[pyfunction]
fn cubist_membership<'py>(
    py: Python<'py>,
    model: &PyModel,
    x: PyFrame<'py>,
    call: Call,
) -> PyResult<Bound<'py, PyArray2<bool>>> {
    let model: &cubist::Model = model.get()?;
    let rules = model.members().iter().map(Vec::len).sum();
    tabulated(py, (model, rules), &x, &call, cubist::Model::rule_membership)
}

#[pyfunction]
fn cubist_variant(model: &PyModel, counts: &Bound<'_, PyAny>, call: Call) -> PyResult<PyModel> {
    let (model, size): (&cubist::Model, cubist::Variant) = (model.get()?, params(counts)?);
    call.run(counts.py(), |exec| Ok(PyModel(model.variant(size, exec)?.into())))
}

/// Fits a model to each of a few tables, side by side.
#[pyfunction]
fn cubist_fits(
    settings: &Bound<'_, PyAny>,
    tables: Vec<PyData<'_>>,
    call: Call,
) -> PyResult<Vec<PyModel>> {
    let estimator: cubist::Params = params(settings)?;
    borrowing(&tables, &[], &|tables| {
        call.run(settings.py(), |exec| {
            exec.each(tables, |data| Ok(PyModel(estimator.fit_data(data, exec)?.into())))
        })
    })
}

/// Calls `body` with `borrowed` and the data of `tables`.
fn borrowing<T>(
    tables: &[PyData<'_>],
    borrowed: &[&Data<'_>],
    body: &impl Fn(&[&Data<'_>]) -> PyResult<T>,
) -> PyResult<T> {
    let Some((first, rest)) = tables.split_first() else { return body(borrowed) };
    first.with(|data| borrowing(rest, &[borrowed, &[data]].concat(), body))
}

#[pyfunction]
fn cubist_grid_errors(
    model: &PyModel,
    counts: &Bound<'_, PyAny>,
    data: PyData<'_>,
    call: Call,
) -> PyResult<Vec<[f64; 2]>> {
    let (model, grid): (&cubist::Model, cubist::Grid) = (model.get()?, params(counts)?);
    data.with(|data| call.run(counts.py(), |exec| model.grid_errors(data, &grid, exec)))
}

/// The values of a grid in ascending order without repeats, or an error if one is out of range.
#[pyfunction]
fn cubist_grid(counts: &Bound<'_, PyAny>) -> PyResult<(Vec<usize>, Vec<usize>)> {
    let grid: cubist::Grid = params(counts)?;
    guard(|| grid.sorted()).map(|grid| (grid.n_committees, grid.neighbors))
}

#[pyfunction]
fn tree_summary(model: &PyModel, layout: &Bound<'_, PyAny>) -> PyResult<String> {
    let layout: Layout = params(layout)?;
    let report: Report = match model.0.downcast::<m5::Model>() {
        Some(model) => model.report(layout),
        None => model.get::<cart::Model>()?.report(layout),
    };
    Ok(report.to_string())
}

#[pyfunction]
fn tree_apply<'py>(
    py: Python<'py>,
    model: &PyModel,
    x: PyFrame<'py>,
    call: Call,
) -> PyResult<Floats<'py>> {
    let tree = match model.0.downcast::<m5::Model>() {
        Some(model) => model.tree(),
        None => model.get::<cart::Model>()?.tree(),
    };
    output::score_rows(py, &x, &call, Tree::COST, &[], &|x, out, exec| {
        tree.apply(model.0.schema(), x, out, exec)
    })
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(cubist_members, module)?)?;
    module.add_function(wrap_pyfunction!(cubist_membership, module)?)?;
    module.add_function(wrap_pyfunction!(cubist_variant, module)?)?;
    module.add_function(wrap_pyfunction!(cubist_fits, module)?)?;
    module.add_function(wrap_pyfunction!(cubist_grid, module)?)?;
    module.add_function(wrap_pyfunction!(cubist_grid_errors, module)?)?;
    module.add_function(wrap_pyfunction!(tree_summary, module)?)?;
    module.add_function(wrap_pyfunction!(tree_apply, module)?)
}
