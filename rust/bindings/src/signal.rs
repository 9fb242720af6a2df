//! Fused signals and trend filtering.

use knotwork::Exec;
use knotwork::sparse::prox::Graph;
use knotwork::sparse::signal::{self, FusedPath, Fusion, Partition, SignalParams, TrendFilter};
use numpy::{PyArray1, PyReadonlyArray1, PyReadonlyArrayDyn, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::call::{Call, guard};
use crate::model::{Fitter, fitter};
use crate::output;

pub const FITTERS: &[(&str, Fitter)] = &[("TrendFilter", fitter::<TrendFilter>)];

/// The rough time for one point of a chain, and of anything that iterates.
const CHAIN_NANOSECONDS: f64 = 5.0;
const GRAPH_NANOSECONDS: f64 = 500.0;

type Vector<'py, T> = Bound<'py, PyArray1<T>>;

/// Python's `(y, weights, groups, edges, edge_weights)`, all row-major; `edges` is flat.
#[derive(FromPyObject)]
struct PySignal<'py>(
    PyReadonlyArrayDyn<'py, f64>,
    Option<PyReadonlyArray1<'py, f64>>,
    Option<PyReadonlyArray1<'py, i64>>,
    Option<PyReadonlyArray1<'py, usize>>,
    Option<PyReadonlyArray1<'py, f64>>,
);

/// Work on the values, the weights and the graph of a signal.
type Work<'a, T> = dyn Fn(&[f64], Option<&[f64]>, &Graph, &Exec) -> knotwork::Result<T> + Sync + 'a;

impl PySignal<'_> {
    /// `iterates` says that even a chain is solved many times.
    fn run<T: Send>(&self, call: &Call, iterates: bool, work: &Work<'_, T>) -> PyResult<T> {
        let Self(array, weights, groups, edges, edge_weights) = self;
        if !array.is_c_contiguous() {
            return Err(PyValueError::new_err("expected a row-major array"));
        }
        let (y, shape) = (array.as_slice()?, array.shape());
        let (weights, groups, edges, edge_weights) =
            (slice(weights)?, slice(groups)?, slice(edges)?, slice(edge_weights)?);
        let linear = !iterates && edges.is_none() && shape.len() == 1;
        let size = y.len() + edges.map_or(0, <[_]>::len);
        let nanoseconds = size as f64 * if linear { CHAIN_NANOSECONDS } else { GRAPH_NANOSECONDS };
        call.run_sized(array.py(), nanoseconds, |exec| {
            let mut graph = match edges {
                Some(edges) => Graph::new(y.len(), edges.as_chunks().0, edge_weights)?,
                None => Graph::grid(shape, edge_weights)?,
            };
            if let Some(groups) = groups {
                graph = graph.within_groups(groups)?;
            }
            work(y, weights, &graph, exec)
        })
    }
}

fn slice<'a, T: numpy::Element>(
    array: &'a Option<PyReadonlyArray1<'_, T>>,
) -> PyResult<Option<&'a [T]>> {
    Ok(array.as_ref().map(|array| array.as_slice()).transpose()?)
}

/// What a fused signal's segments are built from when they are asked for, beside its values.
#[pyclass(name = "Partition", module = "knotwork._core", frozen)]
struct PyPartition(Partition);

#[pymethods]
impl PyPartition {
    fn table<'py>(&self, values: PyReadonlyArray1<'py, f64>) -> PyResult<Bound<'py, PyAny>> {
        let (py, values) = (values.py(), values.as_slice()?);
        output::table(py, py.detach(|| guard(|| Ok(self.0.segments(values).into_table())))?)
    }

    fn labels<'py>(&self, values: PyReadonlyArray1<'py, f64>) -> PyResult<Vector<'py, i64>> {
        let (py, values) = (values.py(), values.as_slice()?);
        let labels = py.detach(|| guard(|| Ok(self.0.segments(values).labels())))?;
        Ok(PyArray1::from_iter(py, labels.into_iter().map(i64::from)))
    }
}

/// The flat values and their segments, then the other fields of Python's `FusedSignal` in order.
type Fit<'py> = (Vector<'py, f64>, PyPartition, (f64, f64, f64, f64, usize, usize, bool));

/// `fusion` is a number or the name of a criterion, unless `n_segments` stands in for it.
#[pyfunction]
fn fused_signal<'py>(
    data: PySignal<'py>,
    fusion: Bound<'py, PyAny>,
    n_segments: Option<usize>,
    sparsity: f64,
    tol: Option<f64>,
    call: Call,
) -> PyResult<Fit<'py>> {
    let py = fusion.py();
    let refuse = |_| {
        PyValueError::new_err(format!(
            "fusion must be a number, 'bic' or 'sure', but is {fusion:?}"
        ))
    };
    let fusion = match (n_segments, fusion.extract::<&str>()) {
        (Some(most), _) => Fusion::Segments(most),
        (_, Ok("bic")) => Fusion::Bic,
        (_, Ok("sure")) => Fusion::Sure,
        _ => Fusion::Value(fusion.extract().map_err(refuse)?),
    };
    let (params, searches) =
        (SignalParams { fusion, sparsity, tol }, !matches!(fusion, Fusion::Value(_)));
    let fit = data.run(&call, searches, &|y, weights, graph, exec| {
        signal::fused_signal(y, weights, graph, params, exec)
    })?;
    let figures = (fit.fusion, fit.gap, fit.objective, fit.rss, fit.df, fit.n_segments, fit.exact);
    Ok((PyArray1::from_vec(py, fit.values), PyPartition(fit.partition), figures))
}

/// The merges of a chain, from which its fit at any fusion follows.
#[pyclass(name = "FusedPath", module = "knotwork._core", frozen)]
struct PyPath(FusedPath);

#[pymethods]
impl PyPath {
    /// The fusions, and the number of segments and residual sum of squares at each.
    fn steps<'py>(
        &self,
        py: Python<'py>,
    ) -> (Vector<'py, f64>, Vector<'py, i64>, Vector<'py, f64>) {
        let counts = PyArray1::from_iter(py, self.0.n_segments.iter().map(|&count| count as i64));
        (PyArray1::from_slice(py, &self.0.fusions), counts, PyArray1::from_slice(py, &self.0.rss))
    }

    /// One row for each fusion, flat.
    fn values<'py>(
        &self,
        py: Python<'py>,
        fusions: Vec<f64>,
        sparsity: f64,
    ) -> PyResult<Vector<'py, f64>> {
        let rows = py.detach(|| guard(|| self.0.values(&fusions, sparsity)))?;
        Ok(PyArray1::from_vec(py, rows))
    }
}

#[pyfunction]
fn fused_signal_path(data: PySignal<'_>, call: Call) -> PyResult<PyPath> {
    data.run(&call, true, &signal::fused_signal_path).map(PyPath)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyPartition>()?;
    module.add_class::<PyPath>()?;
    module.add_function(wrap_pyfunction!(fused_signal, module)?)?;
    module.add_function(wrap_pyfunction!(fused_signal_path, module)?)
}
