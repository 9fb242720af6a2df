//! `_core.Model`: a fitted model of any family, with what all of them can do.

use std::path::PathBuf;

use knotwork::{Estimator, Feature, Kind, Model, Predictor};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyAttributeError, PyTypeError};
use pyo3::prelude::*;
use serde::de::DeserializeOwned;

use crate::call::{Call, guard};
use crate::input::{PyData, PyFrame, params};
use crate::output::{self, Floats};

/// Fits one kind of estimator from its Python parameters and data.
pub type Fitter = fn(&Bound<'_, PyAny>, &PyData<'_>, &Call) -> PyResult<PyModel>;

/// The [`Fitter`] for the parameters `P`.
pub fn fitter<P>(settings: &Bound<'_, PyAny>, data: &PyData<'_>, call: &Call) -> PyResult<PyModel>
where
    P: Estimator + DeserializeOwned + Sync,
{
    let estimator: P = params(settings)?;
    data.with(|data| {
        call.run(settings.py(), |exec| Ok(PyModel(estimator.fit_data(data, exec)?.into())))
    })
}

type Described<'py> = (Bound<'py, PyAny>, f64, [f64; 2]);

/// A fitted model. It is immutable, so any number of threads can use it.
#[pyclass(name = "Model", module = "knotwork._core", frozen)]
pub struct PyModel(pub Model);

impl PyModel {
    /// The family's own model.
    pub fn get<P: Predictor>(&self) -> PyResult<&P> {
        let refuse = || PyTypeError::new_err(format!("{} cannot do this", self.0.name()));
        self.0.downcast().ok_or_else(refuse)
    }
}

#[pymethods]
impl PyModel {
    #[getter]
    fn name(&self) -> &'static str {
        self.0.name()
    }

    #[getter]
    fn n_features(&self) -> usize {
        self.0.schema().width()
    }

    /// The names of the features, and whether they came from the user.
    #[getter]
    fn features(&self) -> (Vec<&str>, bool) {
        let schema = self.0.schema();
        (schema.features().iter().map(Feature::name).collect(), schema.is_named())
    }

    /// Each feature's kind (as Python gives it for a column), typical value and range.
    #[getter]
    fn columns<'py>(&self, py: Python<'py>) -> PyResult<Vec<Described<'py>>> {
        let describe = |feature: &Feature| {
            let kind = match feature.kind() {
                Kind::Date => "date".into_bound_py_any(py),
                Kind::Duration => "duration".into_bound_py_any(py),
                _ => feature.levels().into_bound_py_any(py),
            };
            Ok((kind?, feature.typical(), feature.range()))
        };
        self.0.schema().features().iter().map(describe).collect()
    }

    #[getter]
    fn is_calibrated(&self) -> bool {
        self.0.is_calibrated()
    }

    #[getter]
    fn classes(&self) -> Option<&[String]> {
        self.0.classes()
    }

    #[getter]
    fn warnings(&self) -> Vec<String> {
        self.0.warnings()
    }

    #[getter]
    fn python(&self) -> Option<&str> {
        self.0.python()
    }

    /// A vector, or a matrix if the model has classes or several outputs.
    fn predict<'py>(&self, py: Python<'py>, x: PyFrame<'py>, call: Call) -> PyResult<Floats<'py>> {
        let model = &self.0;
        let outputs = [model.outputs()];
        let each: &[usize] =
            if outputs == [1] && model.classes().is_none() { &[] } else { &outputs };
        output::score_rows(py, &x, &call, model.cost(), each, &|x, out, exec| {
            model.predict_into(x, out, exec)
        })
    }

    fn attribute<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyAny>> {
        let absent = || {
            PyAttributeError::new_err(format!("this {} has no attribute {name}_", self.0.name()))
        };
        output::attribute(py, guard(|| Ok(self.0.attribute(name)))?.ok_or_else(absent)?)
    }

    fn summary(&self) -> PyResult<String> {
        guard(|| Ok(self.0.summary().to_string()))
    }

    fn summary_html(&self) -> PyResult<String> {
        guard(|| Ok(self.0.summary().to_html()))
    }

    fn save(&self, py: Python<'_>, path: PathBuf, python: String) -> PyResult<()> {
        py.detach(|| guard(|| self.0.with_python(python)?.save(path)))
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyAny>, (String,))> {
        let json = py.detach(|| guard(|| self.0.to_json()))?;
        Ok((py.import("knotwork._core")?.getattr("from_json")?, (json,)))
    }

    fn __deepcopy__(this: Py<Self>, _memo: &Bound<'_, PyAny>) -> Py<Self> {
        this
    }
}

/// Reads a model file.
#[pyfunction]
pub fn load(py: Python<'_>, path: PathBuf) -> PyResult<PyModel> {
    py.detach(|| guard(|| Model::load(path).map(PyModel)))
}

/// Reads the text of a model file. Pickles name this function, so it keeps its name and place.
#[pyfunction]
pub fn from_json(py: Python<'_>, json: &str) -> PyResult<PyModel> {
    py.detach(|| guard(|| Model::from_json(json).map(PyModel)))
}
