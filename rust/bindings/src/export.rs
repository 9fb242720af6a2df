//! A model as SQL or Python source.

use std::collections::BTreeMap;

use knotwork::expr::{Labels, Sql};
use pyo3::prelude::*;

use crate::call::guard;
use crate::model::PyModel;

fn labels(typed: bool) -> Labels {
    if typed { Labels::Typed } else { Labels::Text }
}

#[pyfunction]
fn to_sql(
    py: Python<'_>,
    model: &PyModel,
    dialect: &str,
    output: Option<usize>,
    table: Option<String>,
    columns: BTreeMap<String, String>,
    typed: bool,
) -> PyResult<String> {
    let write = || {
        let dialect = dialect.parse()?;
        model.0.to_sql(Sql { dialect, output, table, columns, labels: labels(typed) })
    };
    py.detach(|| guard(write))
}

#[pyfunction]
fn to_python(py: Python<'_>, model: &PyModel, typed: bool) -> PyResult<String> {
    py.detach(|| guard(|| model.0.to_python_with(labels(typed))))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(to_sql, module)?)?;
    module.add_function(wrap_pyfunction!(to_python, module)?)
}
