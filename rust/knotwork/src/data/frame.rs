//! Tables of borrowed columns, and the raw values of a single row.

use super::{Column, Matrix, Number};
use crate::{Error, Result};

/// A table of borrowed columns, named or not. Lengths and names are checked when it is used.
///
/// ```
/// use knotwork::{Column, Frame};
///
/// let named = Frame::new()
///     .with("depth", &[0.1, 0.3, 0.6])
///     .with("soil", Column::text(["loam", "clay", "loam"]));
/// let matrix = Frame::from_rows(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0], 2)?;
/// assert_eq!((named.rows(), matrix.rows()), (3, 3));
/// # Ok::<(), knotwork::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Frame<'a> {
    /// The first columns, if they came as a matrix.
    matrix: Option<Matrix<'a>>,
    columns: Vec<Column<'a>>,
    names: Vec<String>,
}

impl<'a> Frame<'a> {
    /// A frame with no columns yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a named column.
    pub fn with(mut self, name: impl Into<String>, column: impl Into<Column<'a>>) -> Self {
        self.names.push(name.into());
        self.columns.push(column.into());
        self
    }

    /// A frame of unnamed columns, which are matched by position.
    pub fn from_columns(columns: impl IntoIterator<Item = impl Into<Column<'a>>>) -> Self {
        Self { columns: columns.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    /// Borrows a row-major matrix with `width` unnamed columns.
    pub fn from_rows<T: Number>(data: &'a [T], width: usize) -> Result<Self> {
        if width == 0 || !data.len().is_multiple_of(width) {
            return Err(Error::Data(format!("{} values are not rows of {width}", data.len())));
        }
        Self::strided(data, [data.len() / width, width], [width, 1])
    }

    /// Borrows a matrix of `[rows, columns]` with the given strides, counted in values.
    pub fn strided<T: Number>(
        data: &'a [T],
        shape: [usize; 2],
        strides: [usize; 2],
    ) -> Result<Self> {
        Ok(Self { matrix: Some(Matrix::new(data, shape, strides)?), ..Self::default() })
    }

    /// Names the columns, in order.
    pub fn named(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { names: names.into_iter().map(Into::into).collect(), ..self }
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        match &self.matrix {
            Some(matrix) => matrix.shape()[0],
            None => self.columns.first().map_or(0, Column::len),
        }
    }

    /// The number of columns.
    pub fn width(&self) -> usize {
        self.matrix_width() + self.columns.len()
    }

    fn matrix_width(&self) -> usize {
        self.matrix.as_ref().map_or(0, |matrix| matrix.shape()[1])
    }

    /// Column `index`, which must be below the [`width`](Self::width).
    pub fn column(&self, index: usize) -> Column<'a> {
        match &self.matrix {
            Some(matrix) if index < self.matrix_width() => matrix.column(index),
            _ => self.columns[index - self.matrix_width()].clone(),
        }
    }

    /// The columns.
    pub fn columns(&self) -> impl ExactSizeIterator<Item = Column<'a>> + Clone {
        (0..self.width()).map(|index| self.column(index))
    }

    /// The matrix that holds every column, if there is one.
    pub(crate) fn matrix(&self) -> Option<&Matrix<'a>> {
        self.matrix.as_ref().filter(|_| self.columns.is_empty())
    }

    /// The columns' names, if they have any.
    pub fn names(&self) -> Option<&[String]> {
        (!self.names.is_empty()).then_some(&self.names)
    }

    /// The name of column `index`; unnamed columns are `x0`, `x1` and so on.
    pub fn name(&self, index: usize) -> String {
        self.names.get(index).cloned().unwrap_or_else(|| format!("x{index}"))
    }

    /// Checks that the columns are equally long, and that all or none have names.
    pub(crate) fn check(&self) -> Result<()> {
        let (names, width) = (self.names.len(), self.width());
        if names != 0 && names != width {
            return Err(Error::Data(format!("there are {names} names for {width} columns")));
        }
        match self.columns.iter().position(|column| column.len() != self.rows()) {
            None => Ok(()),
            Some(odd) => Err(Error::Data(format!(
                "column {:?} has {} rows, but column {:?} has {}",
                self.name(self.matrix_width() + odd),
                self.columns[odd].len(),
                self.name(0),
                self.rows()
            ))),
        }
    }
}

/// What a model is fitted to: predictors, and targets and weights where it takes them.
///
/// ```
/// use knotwork::{Data, Frame};
///
/// let x = Frame::new().with("dose", &[1.0, 2.0, 3.0]);
/// let data = Data::new(&x).target(&[0.2, 0.5, 0.6]).weights(&[1.0, 1.0, 4.0]);
/// assert_eq!(data.y.width(), 1);
/// ```
#[derive(Clone, Debug)]
pub struct Data<'a> {
    /// The predictors.
    pub x: &'a Frame<'a>,
    /// The targets: numbers, or one column of categories for a classifier.
    pub y: Frame<'a>,
    /// Relative weights of the rows. Weight 0 deletes a row.
    pub weights: Option<Column<'a>>,
}

impl<'a> Data<'a> {
    /// Predictors alone.
    pub fn new(x: &'a Frame<'a>) -> Self {
        Self { x, y: Frame::new(), weights: None }
    }

    /// Sets a single target.
    pub fn target(self, y: impl Into<Column<'a>>) -> Self {
        Self { y: Frame::from_columns([y]), ..self }
    }

    /// Sets the weights.
    pub fn weights(self, weights: impl Into<Column<'a>>) -> Self {
        Self { weights: Some(weights.into()), ..self }
    }
}

/// One raw value of a row to score.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    /// A number, seconds for a date or duration, or the label of a level such as `3`. NaN is a gap.
    Number(f64),
    /// The label of a level, or a date in ISO 8601.
    Text(&'a str),
    /// A gap.
    Missing,
}

impl From<f64> for Value<'_> {
    fn from(number: f64) -> Self {
        Self::Number(number)
    }
}

impl From<bool> for Value<'_> {
    fn from(flag: bool) -> Self {
        Self::Number(flag.into())
    }
}

impl<'a> From<&'a str> for Value<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(text)
    }
}

impl<'a, T: Into<Value<'a>>> From<Option<T>> for Value<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Missing, Into::into)
    }
}
