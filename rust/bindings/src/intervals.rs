//! Calibration, a fold at a time so that Python can spread the folds, and intervals.

use knotwork::intervals::HeldOut;
use knotwork::num::folds::Fold;
use knotwork::trees::{cubist, m5};
use knotwork::{Data, Estimator, Exec, Model, mars};
use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::call::Call;
use crate::input::{PyColumn, PyData, PyFrame, params};
use crate::model::PyModel;
use crate::output::{Floats, score_rows};

type Rows<'py> = PyReadonlyArray1<'py, i64>;
type PyHeldOut<'py> = (Bound<'py, PyArray1<i64>>, [Bound<'py, PyArray1<f64>>; 2]);

/// The parameters of an estimator that Python can calibrate.
enum Params {
    Earth(Box<mars::Params>),
    Cubist(cubist::Params),
    M5(m5::Params),
}

impl Params {
    fn new(model: &Model, settings: &Bound<'_, PyAny>) -> PyResult<Self> {
        match model.name() {
            "Earth" => params(settings).map(|earth| Self::Earth(Box::new(earth))),
            "M5" => params(settings).map(Self::M5),
            _ => params(settings).map(Self::Cubist),
        }
    }

    fn fit(&self, data: &Data<'_>, offset: Option<&[f64]>, exec: &Exec) -> knotwork::Result<Model> {
        let offset = offset.map(knotwork::Column::numbers);
        match self {
            Self::Earth(earth) => {
                earth.fit_with_offset(data, offset.as_ref(), exec).map(Into::into)
            }
            Self::Cubist(cubist) => cubist.fit_data(data, exec).map(Into::into),
            Self::M5(m5) => m5.fit_data(data, exec).map(Into::into),
        }
    }
}

fn rows(rows: &Rows<'_>) -> PyResult<Vec<usize>> {
    let checked = |&row: &i64| {
        usize::try_from(row).map_err(|_| PyValueError::new_err(format!("cv names row {row}")))
    };
    rows.as_array().iter().map(checked).collect()
}

fn offsets(offset: Option<PyColumn<'_>>) -> PyResult<Option<Vec<f64>>> {
    offset.map(|offset| Ok(offset.column()?.to_vec())).transpose()
}

/// Fits one fold with `settings`, and returns the rows that it tested, and their held-out and
/// fitted values.
#[pyfunction]
fn hold_out<'py>(
    model: &PyModel,
    settings: &Bound<'py, PyAny>,
    data: PyData<'py>,
    offset: Option<PyColumn<'py>>,
    fold: (Rows<'py>, Rows<'py>),
    call: Call,
) -> PyResult<PyHeldOut<'py>> {
    let (py, params, offset) = (settings.py(), Params::new(&model.0, settings)?, offsets(offset)?);
    let (fold, offset) = (Fold { train: rows(&fold.0)?, test: rows(&fold.1)? }, offset.as_deref());
    let held = data.with(|data| {
        call.run(py, |exec| {
            let refit = |data: &Data<'_>| params.fit(data, offset, exec);
            HeldOut::new(&model.0, data, offset, &fold, &refit, exec)
        })
    })?;
    let tested = PyArray1::from_iter(py, held.rows.iter().map(|&row| row as i64));
    Ok((tested, [held.predictions, held.fitted].map(|values| PyArray1::from_vec(py, values))))
}

#[pyfunction]
fn calibrate<'py>(
    py: Python<'py>,
    model: &PyModel,
    data: PyData<'py>,
    folds: Vec<(Rows<'py>, [PyReadonlyArray1<'py, f64>; 2])>,
    call: Call,
) -> PyResult<PyModel> {
    let held = folds.iter().map(|(tested, values)| {
        let [predictions, fitted] = values.each_ref().map(|values| values.as_array().to_vec());
        Ok(HeldOut { rows: rows(tested)?, predictions, fitted })
    });
    let held = held.collect::<PyResult<Vec<_>>>()?;
    data.with(|data| call.run(py, |exec| model.0.calibrate_from(data, &held, exec).map(PyModel)))
}

#[pyfunction]
fn predict_interval<'py>(
    py: Python<'py>,
    model: &PyModel,
    x: PyFrame<'py>,
    call: Call,
    level: f64,
    offset: Option<PyColumn<'py>>,
) -> PyResult<Floats<'py>> {
    let (model, offset) = (&model.0, offsets(offset)?);
    let shape = [model.outputs(), 2];
    let each = &shape[usize::from(model.outputs() == 1)..];
    score_rows(py, &x, &call, model.cost(), each, &|x, out, exec| {
        model.predict_interval_into(x, offset.as_deref(), level, out, exec)
    })
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(hold_out, module)?)?;
    module.add_function(wrap_pyfunction!(calibrate, module)?)?;
    module.add_function(wrap_pyfunction!(predict_interval, module)?)
}
