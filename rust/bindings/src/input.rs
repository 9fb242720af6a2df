//! Borrows what `knotwork._frames` prepares as the crate's columns and frames, without copying.

use knotwork::{Column, Data, Frame, Kind, Number};
use numpy::{PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods, npyffi};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyString;
use serde::de::DeserializeOwned;

use crate::call::exception;

/// A numeric NumPy array of one or two dimensions, of any type and order.
pub struct Array<'py>(Bound<'py, PyUntypedArray>);

impl<'py> FromPyObject<'_, 'py> for Array<'py> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let array = Self(object.cast::<PyUntypedArray>()?.to_owned());
        if !(1..=2).contains(&array.0.ndim()) {
            return Err(PyValueError::new_err("expected an array of 1 or 2 dimensions"));
        }
        if array.is_borrowable() {
            return Ok(array);
        }
        Ok(Self(array.0.call_method1("astype", ("float64",))?.cast_into()?))
    }
}

impl Array<'_> {
    fn address(&self) -> *const u8 {
        // SAFETY: the array is alive while `self` holds it.
        unsafe { (*npyffi::_PyArray_GET_ITEM_DATA(self.0.as_array_ptr())).data.cast() }
    }

    fn is_borrowable(&self) -> bool {
        let dtype = self.0.dtype();
        let size = dtype.itemsize();
        matches!((dtype.kind(), size), (b'f', 4 | 8) | (b'i' | b'u', 1 | 2 | 4 | 8))
            && dtype.is_native_byteorder() != Some(false)
            && self.address().addr().is_multiple_of(size)
            && self
                .0
                .strides()
                .iter()
                .all(|&stride| stride >= 0 && stride.unsigned_abs().is_multiple_of(size))
    }

    /// The columns; a vector is one.
    pub fn frame(&self) -> PyResult<Frame<'_>> {
        let dtype = self.0.dtype();
        match (dtype.kind(), dtype.itemsize()) {
            (b'f', 8) => self.borrow::<f64>(),
            (b'f', 4) => self.borrow::<f32>(),
            (b'i', 8) => self.borrow::<i64>(),
            (b'i', 4) => self.borrow::<i32>(),
            (b'i', 2) => self.borrow::<i16>(),
            (b'i', 1) => self.borrow::<i8>(),
            (b'u', 8) => self.borrow::<u64>(),
            (b'u', 4) => self.borrow::<u32>(),
            (b'u', 2) => self.borrow::<u16>(),
            (b'u', 1) => self.borrow::<u8>(),
            _ => Err(PyTypeError::new_err(format!("cannot read an array of {dtype}"))),
        }
    }

    fn borrow<T: Number>(&self) -> PyResult<Frame<'_>> {
        let shape = [0, 1].map(|axis| self.0.shape().get(axis).copied().unwrap_or(1));
        let strides = [0, 1].map(|axis| {
            self.0.strides().get(axis).map_or(0, |s| s.unsigned_abs() / size_of::<T>())
        });
        let data = if shape.contains(&0) {
            &[]
        } else {
            let extent = (shape[0] - 1) * strides[0] + (shape[1] - 1) * strides[1] + 1;
            // SAFETY: `extract` checked the type, alignment and strides, so these values lie in one
            // allocation, which `self` keeps alive. The crate copies each value before it looks at
            // it, so a Python thread that writes meanwhile can only change the result.
            unsafe { std::slice::from_raw_parts(self.address().cast::<T>(), extent) }
        };
        Frame::strided(data, shape, strides).map_err(exception)
    }
}

/// Python's `(values, kind)`, where `kind` is `None`, `"date"`, `"duration"` or a list of labels.
pub struct PyColumn<'py>(Array<'py>, Kind);

impl<'py> FromPyObject<'_, 'py> for PyColumn<'py> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let (values, kind): (Array<'py>, Bound<'py, PyAny>) = object.extract()?;
        let kind = match kind.cast::<PyString>() {
            Ok(word) if word == "date" => Kind::Date,
            Ok(_) => Kind::Duration,
            Err(_) if kind.is_none() => Kind::Number,
            Err(_) => Kind::Category(kind.extract::<Vec<String>>()?.into()),
        };
        Ok(Self(values, kind))
    }
}

impl PyColumn<'_> {
    /// The borrowed column.
    pub fn column(&self) -> PyResult<Column<'_>> {
        let frame = self.0.frame()?;
        match frame.width() {
            1 => Ok(frame.column(0).of(self.1.clone())),
            _ => Err(PyValueError::new_err("expected a single column")),
        }
    }
}

enum Values<'py> {
    Matrix(Array<'py>),
    Columns(Vec<PyColumn<'py>>),
}

/// Python's `(values, names)`, where `values` is a numeric matrix or a list of columns.
pub struct PyFrame<'py>(Values<'py>, Option<Vec<String>>);

impl<'py> FromPyObject<'_, 'py> for PyFrame<'py> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let (values, names): (Bound<'py, PyAny>, _) = object.extract()?;
        match values.is_instance_of::<PyUntypedArray>() {
            true => Ok(Self(Values::Matrix(values.extract()?), names)),
            false => Ok(Self(Values::Columns(values.extract()?), names)),
        }
    }
}

impl PyFrame<'_> {
    /// The borrowed frame.
    pub fn frame(&self) -> PyResult<Frame<'_>> {
        let frame = match &self.0 {
            Values::Matrix(array) => array.frame()?,
            Values::Columns(columns) => Frame::from_columns(
                columns.iter().map(PyColumn::column).collect::<PyResult<Vec<_>>>()?,
            ),
        };
        Ok(frame.named(self.1.iter().flatten()))
    }
}

/// Python's `(X, y, sample_weight)`.
pub struct PyData<'py>(PyFrame<'py>, Option<PyFrame<'py>>, Option<PyColumn<'py>>);

impl<'py> FromPyObject<'_, 'py> for PyData<'py> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        object.extract().map(|(x, y, weights)| Self(x, y, weights))
    }
}

impl PyData<'_> {
    /// Calls `body` with the borrowed data.
    pub fn with<T>(&self, body: impl FnOnce(&Data<'_>) -> PyResult<T>) -> PyResult<T> {
        let y = self.1.as_ref().map(PyFrame::frame).transpose()?.unwrap_or_default();
        let weights = self.2.as_ref().map(PyColumn::column).transpose()?;
        body(&Data { x: &self.0.frame()?, y, weights })
    }
}

/// Reads a dictionary of plain Python values as the crate's parameters, naming the one at fault.
pub fn params<P: DeserializeOwned>(object: &Bound<'_, PyAny>) -> PyResult<P> {
    serde_path_to_error::deserialize(&mut pythonize::Depythonizer::from_object(object)).map_err(
        |error| {
            let name = error.path().to_string();
            let found = object.get_item(&name).and_then(|value| value.repr());
            let found = found.map(|text| format!(" {:.80}", text.to_string())).unwrap_or_default();
            PyValueError::new_err(format!("{name} has the invalid value{found}: {}", error.inner()))
        },
    )
}
