//! A borrowed sparse matrix in SciPy's compressed layouts.

use std::borrow::Cow;
use std::ops::Range;

use serde::Deserialize;

use crate::num::{memory, simd};
use crate::{Error, Result};

/// A sparse matrix, compressed by rows (CSR) or by columns (CSC). Within a row or column the
/// entries may come in any order, and repeated ones add up.
///
/// ```
/// use knotwork::sparse::regression::SparseMatrix;
///
/// let sparse = SparseMatrix::by_rows([2, 3], &[0, 2, 3], &[0, 2, 1], &[1.0, 2.0, 3.0])?;
/// assert_eq!(sparse, SparseMatrix::from_dense(&[1.0, 0.0, 2.0, 0.0, 3.0, 0.0], 3)?);
/// # Ok::<(), knotwork::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(remote = "Self")]
pub struct SparseMatrix<'a> {
    shape: [usize; 2],
    by_rows: bool,
    starts: Cow<'a, [usize]>,
    indices: Cow<'a, [u32]>,
    values: Cow<'a, [f64]>,
}

impl<'de> Deserialize<'de> for SparseMatrix<'_> {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> std::result::Result<Self, D::Error> {
        Self::deserialize(from)?.checked().map_err(serde::de::Error::custom)
    }
}

impl<'a> SparseMatrix<'a> {
    /// Row `i` has the `values` at the columns `indices`, both over `starts[i]..starts[i + 1]`.
    pub fn by_rows(
        shape: [usize; 2],
        starts: &'a [usize],
        indices: &'a [u32],
        values: &'a [f64],
    ) -> Result<Self> {
        Self::borrow(shape, true, starts, indices, values)
    }

    /// Column `j` has the `values` in the rows `indices`, both over `starts[j]..starts[j + 1]`.
    pub fn by_columns(
        shape: [usize; 2],
        starts: &'a [usize],
        indices: &'a [u32],
        values: &'a [f64],
    ) -> Result<Self> {
        Self::borrow(shape, false, starts, indices, values)
    }

    fn borrow(
        shape: [usize; 2],
        by_rows: bool,
        starts: &'a [usize],
        indices: &'a [u32],
        values: &'a [f64],
    ) -> Result<Self> {
        Self {
            shape,
            by_rows,
            starts: starts.into(),
            indices: indices.into(),
            values: values.into(),
        }
        .checked()
    }

    /// The nonzero entries of a row-major matrix with `width` columns.
    pub fn from_dense(data: &[f64], width: usize) -> Result<Self> {
        let shape = [crate::Frame::from_rows(data, width)?.rows(), width];
        let (mut starts, mut indices, mut values) = (vec![0], Vec::new(), Vec::new());
        for row in data.chunks(width) {
            for (&value, column) in row.iter().zip(0..).filter(|entry| *entry.0 != 0.0) {
                indices.push(column);
                values.push(value);
            }
            starts.push(values.len());
        }
        Self {
            shape,
            by_rows: true,
            starts: starts.into(),
            indices: indices.into(),
            values: values.into(),
        }
        .checked()
    }

    pub(super) fn identity(size: usize) -> Self {
        let (starts, indices) = ((0..=size).collect(), (0..size as u32).collect());
        Self { shape: [size; 2], by_rows: true, starts, indices, values: vec![1.0; size].into() }
    }

    /// The same matrix, owning its entries.
    pub fn into_owned(self) -> SparseMatrix<'static> {
        let Self { shape, by_rows, starts, indices, values } = self;
        let (starts, indices, values) =
            (starts.into_owned().into(), indices.into_owned().into(), values.into_owned().into());
        SparseMatrix { shape, by_rows, starts, indices, values }
    }

    fn checked(self) -> Result<Self> {
        let [lines, length] = self.extent();
        if lines.max(length) >= u32::MAX as usize {
            return Err(Error::TooLarge(format!(
                "a sparse matrix has the shape {:?}; the limit is 2³² − 2 each way",
                self.shape
            )));
        }
        let ends = self.starts.first().zip(self.starts.last());
        let sound = self.starts.len() == lines + 1
            && self.starts.is_sorted()
            && ends.is_some_and(|(&first, &last)| {
                first == 0 && last == self.indices.len() && last == self.values.len()
            })
            && self.indices.iter().copied().max().is_none_or(|index| (index as usize) < length);
        if !sound {
            return Err(Error::Data(format!(
                "the indices of a sparse matrix do not fit its shape {:?}",
                self.shape
            )));
        }
        if simd::all_finite(&self.values) {
            return Ok(self);
        }
        let at = self.values.iter().position(|value| !value.is_finite()).unwrap_or_default();
        let (line, index) =
            (self.starts.partition_point(|&start| start <= at) - 1, self.indices[at] as usize);
        let (row, column) = if self.by_rows { (line, index) } else { (index, line) };
        Err(Error::Data(format!(
            "a sparse matrix has {} in row {row}, column {column}; values must be finite",
            self.values[at]
        )))
    }

    /// The numbers of rows and columns.
    pub fn shape(&self) -> [usize; 2] {
        self.shape
    }

    /// The number of compressed lines, and their length.
    fn extent(&self) -> [usize; 2] {
        if self.by_rows { self.shape } else { [self.shape[1], self.shape[0]] }
    }

    pub(super) fn is_by_rows(&self) -> bool {
        self.by_rows
    }

    pub(super) fn stored(&self) -> usize {
        self.values.len()
    }

    /// The indices and values of one compressed row or column.
    #[inline]
    pub(super) fn line(&self, line: usize) -> (&[u32], &[f64]) {
        let range: Range<usize> = self.starts[line]..self.starts[line + 1];
        (&self.indices[range.clone()], &self.values[range])
    }

    /// The same matrix in the given layout, with rising indices and no repeats.
    pub(super) fn canonical(&self, by_rows: bool) -> Result<Cow<'_, Self>> {
        if self.by_rows != by_rows {
            return Ok(Cow::Owned(self.switched()?));
        }
        match (0..self.extent()[0]).all(|line| self.line(line).0.is_sorted_by(|a, b| a < b)) {
            true => Ok(Cow::Borrowed(self)),
            false => Ok(Cow::Owned(self.switched()?.switched()?)),
        }
    }

    /// The other layout, by a counting sort.
    fn switched(&self) -> Result<Self> {
        let [lines, length] = self.extent();
        memory::check(
            12.0 * self.stored() as f64 + 16.0 * length as f64,
            "a copy of the sparse matrix",
        )?;
        let mut starts = vec![0; length + 1];
        self.indices.iter().for_each(|&index| starts[index as usize + 1] += 1);
        (0..length).for_each(|index| starts[index + 1] += starts[index]);
        let mut next = starts.clone();
        let (mut indices, mut values) =
            (memory::zeros::<u32>(self.stored()), memory::zeros::<f64>(self.stored()));
        for line in 0..lines {
            let (places, entries) = self.line(line);
            for (&place, &entry) in places.iter().zip(entries) {
                let at = &mut next[place as usize];
                (indices[*at], values[*at]) = (line as u32, entry);
                *at += 1;
            }
        }
        let mut kept = 0;
        for (start, &end) in starts.iter_mut().zip(&next) {
            for at in std::mem::replace(start, kept)..end {
                if kept > *start && indices[kept - 1] == indices[at] {
                    values[kept - 1] += values[at];
                } else {
                    (indices[kept], values[kept]) = (indices[at], values[at]);
                    kept += 1;
                }
            }
        }
        indices.truncate(kept);
        values.truncate(kept);
        Ok(Self {
            shape: self.shape,
            by_rows: !self.by_rows,
            starts: starts.into(),
            indices: indices.into(),
            values: values.into(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeated_and_unsorted_entries_are_merged() {
        let messy = SparseMatrix::by_rows([2, 3], &[0, 3, 4], &[2, 0, 2, 1], &[1.0, 5.0, 2.0, 7.0])
            .unwrap();
        let clean = SparseMatrix::from_dense(&[5.0, 0.0, 3.0, 0.0, 7.0, 0.0], 3).unwrap();
        assert_eq!(*messy.canonical(true).unwrap(), clean);
    }

    #[test]
    fn indices_outside_the_shape_are_refused() {
        assert!(SparseMatrix::by_rows([1, 2], &[0, 1], &[2], &[1.0]).is_err());
        assert!(SparseMatrix::by_columns([1, 2], &[0, 2, 1], &[0], &[1.0]).is_err());
    }
}
