//! A borrowed matrix of plain numbers, which costs nothing for each column until it is read.

use super::column::Values;
use super::{Column, Number};
use crate::{Error, Result};

#[derive(Clone, Debug)]
pub(crate) struct Matrix<'a> {
    /// The first column, whose slice holds the others too.
    first: Values<'a>,
    shape: [usize; 2],
    /// The distance from one column to the next.
    step: usize,
}

impl<'a> Matrix<'a> {
    pub fn new<T: Number>(data: &'a [T], shape: [usize; 2], strides: [usize; 2]) -> Result<Self> {
        let reach = |axis: usize| (shape[axis] - 1).saturating_mul(strides[axis]);
        if !shape.contains(&0) && reach(0).saturating_add(reach(1)) >= data.len() {
            return Err(Error::Data(format!(
                "a matrix of shape {shape:?} and strides {strides:?} does not fit in a slice of {}",
                data.len()
            )));
        }
        Ok(Self { first: Values::borrow(data, strides[0]), shape, step: strides[1] })
    }

    /// The rows and the columns.
    pub fn shape(&self) -> [usize; 2] {
        self.shape
    }

    /// Whether the values of a row lie side by side.
    pub fn is_by_rows(&self) -> bool {
        self.step == 1
    }

    pub fn column(&self, index: usize) -> Column<'a> {
        assert!(index < self.shape[1], "the matrix has no column {index}");
        Column::new(self.first.skip(index.saturating_mul(self.step)), self.shape[0])
    }

    /// Copies `rows` rows from `start` on into `out`, one column after another.
    pub fn read(&self, start: usize, rows: usize, out: &mut [f64]) {
        self.first.read_columns(start, rows, self.step, &mut out[..rows * self.shape[1]]);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_block_holds_the_values_of_its_columns(
            (start, rows, width) in (0..5usize, 1..30usize, 1..12usize),
            strides in prop::array::uniform2(0..14usize),
        ) {
            let data: Vec<i32> = (0..=((start + rows - 1) * strides[0] + (width - 1) * strides[1]) as i32).collect();
            let matrix = Matrix::new(&data, [start + rows, width], strides).unwrap();
            let mut block = vec![f64::NAN; rows * width];
            matrix.read(start, rows, &mut block);
            for (j, found) in block.chunks(rows).enumerate() {
                let expected: Vec<f64> = (start..start + rows).map(|i| (i * strides[0] + j * strides[1]) as f64).collect();
                prop_assert_eq!(found, &expected[..]);
                prop_assert_eq!(&matrix.column(j).to_vec()[start..], &expected[..]);
            }
            prop_assert!(Matrix::new(&data[1..], [start + rows, width], strides).is_err());
        }
    }
}
