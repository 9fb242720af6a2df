//! Turns the crate's results into NumPy arrays, tables and warnings.

use knotwork::num::memory;
use knotwork::report::{Attribute, Cells, Table};
use knotwork::{Coder, Exec, Frame, Notice};
use numpy::{PyArray1, PyArrayDyn, PyArrayMethods};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::call::{Call, exception};
use crate::input::PyFrame;

/// A float array for Python.
pub type Floats<'py> = Bound<'py, PyArrayDyn<f64>>;

type Score<'a> = dyn Fn(&Frame<'_>, &mut [f64], &Exec) -> knotwork::Result<Vec<Notice>> + Sync + 'a;

/// Runs `score` on the rows of `x` to fill a new array, in which each row has the shape `each`, and
/// warns of what it noticed. `cost` is the rough time of one row in nanoseconds.
pub fn score_rows<'py>(
    py: Python<'py>,
    x: &PyFrame<'py>,
    call: &Call,
    cost: f64,
    each: &[usize],
    score: &Score<'_>,
) -> PyResult<Floats<'py>> {
    let frame = x.frame()?;
    let shape = [&[frame.rows()], each].concat();
    let bytes = shape.iter().fold(8.0, |bytes, &length| bytes * length as f64);
    memory::check(bytes, "the result").map_err(exception)?;
    let array = PyArrayDyn::zeros(py, shape, false);
    // SAFETY: the array is new, so nothing else refers to it.
    let out = unsafe { array.as_slice_mut()? };
    let reading = Coder::NANOSECONDS_PER_VALUE * frame.width() as f64;
    let nanoseconds = frame.rows() as f64 * (cost + reading);
    let notices = call.run_sized(py, nanoseconds, |exec| score(&frame, out, exec))?;
    warn(py, &notices)?;
    Ok(array)
}

/// Raises one `UserWarning` for each column that held values which training never had.
pub fn warn(py: Python<'_>, notices: &[Notice]) -> PyResult<()> {
    notices.iter().try_for_each(|notice| {
        py.import("knotwork._messages")?.call_method1("warn", (notice.to_string(),)).map(drop)
    })
}

/// A NumPy array; text and lists make arrays of objects.
pub fn cells(py: Python<'_>, cells: Cells) -> PyResult<Bound<'_, PyAny>> {
    fn objects<'py>(
        py: Python<'py>,
        values: Vec<impl IntoPyObject<'py>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let objects = values.into_iter().map(|value| value.into_py_any(py));
        Ok(PyArray1::from_vec(py, objects.collect::<PyResult<_>>()?).into_any())
    }
    match cells {
        Cells::Numbers(values) => Ok(PyArray1::from_vec(py, values).into_any()),
        Cells::Integers(values) => Ok(PyArray1::from_vec(py, values).into_any()),
        Cells::Flags(values) => Ok(PyArray1::from_vec(py, values).into_any()),
        Cells::Text(values) => objects(py, values),
        Cells::Lists(values) => objects(py, values),
    }
}

/// A `knotwork.Table`.
pub fn table(py: Python<'_>, table: Table) -> PyResult<Bound<'_, PyAny>> {
    let columns = PyDict::new(py);
    for (name, values) in table.columns {
        columns.set_item(name, cells(py, values)?)?;
    }
    py.import("knotwork._table")?.call_method1("Table", (columns,))
}

/// The Python value of an attribute.
pub fn attribute(py: Python<'_>, attribute: Attribute) -> PyResult<Bound<'_, PyAny>> {
    match attribute {
        Attribute::Nothing => Ok(py.None().into_bound(py)),
        Attribute::Number(number) => number.into_bound_py_any(py),
        Attribute::Integer(count) => count.into_bound_py_any(py),
        Attribute::Flag(flag) => flag.into_bound_py_any(py),
        Attribute::Text(text) => text.into_bound_py_any(py),
        Attribute::Vector(values) => cells(py, values),
        Attribute::Array(shape, values) => {
            Ok(PyArray1::from_vec(py, values).reshape(shape)?.into_any())
        }
        Attribute::Table(values) => table(py, values),
    }
}

/// The aligned text or the HTML of a `knotwork.Table`, given as names and lists of values.
#[pyfunction]
pub fn format_table(columns: Vec<(String, Bound<'_, PyAny>)>, html: bool) -> PyResult<String> {
    let typed = |(name, values): (String, Bound<'_, PyAny>)| {
        let cells = (values.extract().map(Cells::Flags))
            .or_else(|_| values.extract().map(Cells::Integers))
            .or_else(|_| values.extract().map(Cells::Numbers))
            .or_else(|_| values.extract().map(Cells::Text))
            .or_else(|_| values.extract().map(Cells::Lists))?;
        Ok((name, cells))
    };
    let table = Table { columns: columns.into_iter().map(typed).collect::<PyResult<_>>()? };
    Ok(if html { table.to_html() } else { table.to_string() })
}
