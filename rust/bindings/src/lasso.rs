//! The lasso family of regressions, and SciPy's sparse matrices.

use knotwork::Predictor;
use knotwork::num::folds::Fold;
use knotwork::num::memory;
use knotwork::sparse::regression::{
    ElasticNet, ElasticNetCv, ElasticNetPath, Folds, FusedLasso, FusedLassoCv, GeneralizedLasso,
    GroupLasso, GroupLassoCv, GroupLassoPath, Model, SparseEstimator, SparseMatrix,
};
use numpy::{PyArray1, PyArrayMethods, PyReadonlyArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use serde::de::DeserializeOwned;

use crate::call::{Call, exception};
use crate::input::{PyData, params};
use crate::model::{Fitter, PyModel};
use crate::output::Floats;

/// None: [`fit_linear`] fits these models, since their input may be sparse.
pub const FITTERS: &[(&str, Fitter)] = &[];

/// Python's `(shape, by_rows, indptr, indices, data)`.
#[derive(FromPyObject)]
struct PySparse<'py>(
    [usize; 2],
    bool,
    PyReadonlyArray1<'py, usize>,
    PyReadonlyArray1<'py, u32>,
    PyReadonlyArray1<'py, f64>,
);

impl PySparse<'_> {
    fn matrix(&self) -> PyResult<SparseMatrix<'_>> {
        let borrow = if self.1 { SparseMatrix::by_rows } else { SparseMatrix::by_columns };
        borrow(self.0, self.2.as_slice()?, self.3.as_slice()?, self.4.as_slice()?)
            .map_err(exception)
    }
}

/// Reads parameters that hold those of a model, `M`. These are read alone first, so that an error
/// names them as Python does.
fn nested<M: DeserializeOwned, P: DeserializeOwned>(settings: &Bound<'_, PyAny>) -> PyResult<P> {
    params::<M>(&settings.get_item("model")?)?;
    params(settings)
}

/// The rows that a fold fits and tests. As arrays, since lists take longer to read than a fit.
type PyFold<'py> = [PyReadonlyArray1<'py, i64>; 2];

fn fold([train, test]: &PyFold<'_>) -> PyResult<Fold> {
    let row = |&row: &i64| {
        let refuse =
            |_| PyValueError::new_err(format!("cv names row {row}, but rows count from 0"));
        usize::try_from(row).map_err(refuse)
    };
    let rows = |rows: &[i64]| rows.iter().map(row).collect::<PyResult<_>>();
    Ok(Fold { train: rows(train.as_slice()?)?, test: rows(test.as_slice()?)? })
}

/// Fits the estimator `name` to the predictors in `sparse`, or else to those of `data`. A search
/// takes any `folds` in place of its own.
#[pyfunction]
fn fit_linear(
    name: &str,
    settings: &Bound<'_, PyAny>,
    sparse: Option<PySparse<'_>>,
    data: PyData<'_>,
    folds: Option<Vec<PyFold<'_>>>,
    call: Call,
) -> PyResult<PyModel> {
    fn run(
        estimator: impl SparseEstimator + Sync,
        py: Python<'_>,
        (x, data, call): (Option<SparseMatrix<'_>>, PyData<'_>, Call),
    ) -> PyResult<Model> {
        data.with(|data| {
            call.run(py, |exec| match &x {
                Some(x) => estimator.fit_sparse(x, data, exec),
                None => estimator.fit_data(data, exec),
            })
        })
    }
    let (py, input) =
        (settings.py(), (sparse.as_ref().map(PySparse::matrix).transpose()?, data, call));
    let given = folds.map(|folds| folds.iter().map(fold).collect::<PyResult<_>>()).transpose()?;
    macro_rules! search {
        ($model:ty, $search:ty) => {{
            let mut search = nested::<$model, $search>(settings)?;
            search.cv = given.map_or(search.cv, Folds::Given);
            run(search, py, input)
        }};
    }
    let model = match name {
        "ElasticNet" => run(params::<ElasticNet>(settings)?, py, input),
        "ElasticNetCV" => search!(ElasticNet, ElasticNetCv),
        "GroupLasso" => run(params::<GroupLasso>(settings)?, py, input),
        "GroupLassoCV" => search!(GroupLasso, GroupLassoCv),
        "FusedLasso" => run(params::<FusedLasso>(settings)?, py, input),
        "FusedLassoCV" => search!(FusedLasso, FusedLassoCv),
        "GeneralizedLasso" => run(params::<GeneralizedLasso>(settings)?, py, input),
        _ => Err(PyValueError::new_err(format!("there is no linear model {name:?}"))),
    };
    Ok(PyModel(model?.into()))
}

/// Penalties, coefficients (by penalty, flat), intercepts, gaps, iterations and a warning.
type PyPath<'py> = ([Bound<'py, PyArray1<f64>>; 4], Vec<usize>, Option<String>);

/// The path of the elastic net, or if `grouped` of the group lasso.
#[pyfunction]
fn linear_path<'py>(
    grouped: bool,
    settings: &Bound<'py, PyAny>,
    sparse: Option<PySparse<'_>>,
    data: PyData<'_>,
    call: Call,
) -> PyResult<PyPath<'py>> {
    let (py, x) = (settings.py(), sparse.as_ref().map(PySparse::matrix).transpose()?);
    let path = data.with(|data| {
        if grouped {
            let request = nested::<GroupLasso, GroupLassoPath>(settings)?;
            return call.run(py, |exec| request.run(x.as_ref(), data, exec));
        }
        let request = nested::<ElasticNet, ElasticNetPath>(settings)?;
        call.run(py, |exec| request.run(x.as_ref(), data, exec))
    })?;
    let arrays = [path.alphas, path.coefficients, path.intercepts, path.gaps];
    Ok((arrays.map(|values| PyArray1::from_vec(py, values)), path.iterations, path.warning))
}

#[pyfunction]
fn predict_sparse<'py>(
    py: Python<'py>,
    model: &PyModel,
    x: PySparse<'py>,
    call: Call,
) -> PyResult<Floats<'py>> {
    let (model, matrix) = (model.get::<Model>()?, x.matrix()?);
    let shape = [matrix.shape()[0], model.outputs()];
    let mut out = memory::matrix(shape[0], shape[1], "the predictions").map_err(exception)?;
    let nanoseconds = (x.4.as_slice()?.len() * shape[1] + out.len()) as f64;
    call.run_sized(py, nanoseconds, |exec| model.predict_sparse_into(&matrix, &mut out, exec))?;
    PyArray1::from_vec(py, out).reshape(&shape[..1 + usize::from(shape[1] > 1)])
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(fit_linear, module)?)?;
    module.add_function(wrap_pyfunction!(linear_path, module)?)?;
    module.add_function(wrap_pyfunction!(predict_sparse, module)?)
}
