//! A Cholesky factor that gains and loses columns, each in `O(m²)`.

use crate::num::linalg::{Llt, Matrix};
use crate::num::simd::{axpy, dot, kernel, vectorize};

/// The lower triangle `L`. Column `j` holds its entries from the diagonal down.
#[derive(Default)]
pub struct Factor {
    columns: Vec<Vec<f64>>,
}

impl Factor {
    pub fn of(llt: &Llt) -> Self {
        let lower = llt.lower();
        Self { columns: (0..lower.cols).map(|j| lower.col(j)[j..].to_vec()).collect() }
    }

    /// Replaces each column of `sides` by `L⁻¹` times it.
    pub fn forward(&self, sides: &mut Matrix) {
        if !self.columns.is_empty() {
            forward(&self.columns, &mut sides.data);
        }
    }

    /// Replaces `side` by `(L Lᵀ)⁻¹` times it.
    pub fn solve(&self, side: &mut [f64]) {
        if !self.columns.is_empty() {
            forward(&self.columns, side);
            backward(&self.columns, side);
        }
    }

    /// Appends a row of `L`.
    pub fn push(&mut self, row: &[f64], diagonal: f64) {
        self.columns.iter_mut().zip(row).for_each(|(column, &entry)| column.push(entry));
        self.columns.push(vec![diagonal]);
    }

    /// Removes a row and column of `L Lᵀ`, by plane rotations.
    pub fn remove(&mut self, at: usize) {
        let mut spare = self.columns.remove(at);
        let (before, after) = self.columns.split_at_mut(at);
        for (j, column) in before.iter_mut().enumerate() {
            column.remove(at - j);
        }
        vectorize(
            #[inline(always)]
            || {
                for (j, column) in after.iter_mut().enumerate() {
                    let spare = &mut spare[j + 1..];
                    let length = (column[0] * column[0] + spare[0] * spare[0]).sqrt();
                    let (cos, sin) = (column[0] / length, spare[0] / length);
                    for (entry, spare) in column.iter_mut().zip(spare) {
                        (*entry, *spare) =
                            (cos * *entry + sin * *spare, cos * *spare - sin * *entry);
                    }
                }
            },
        );
    }
}

kernel! {
    fn forward[simd]<'a>(columns: &'a [Vec<f64>], sides: &'a mut [f64]) -> () {
        for (j, column) in columns.iter().enumerate() {
            let inverse = 1.0 / column[0];
            for side in sides.chunks_exact_mut(columns.len()) {
                side[j] *= inverse;
                axpy::with(simd, -side[j], &column[1..], &mut side[j + 1..]);
            }
        }
    }
}

kernel! {
    fn backward[simd]<'a>(columns: &'a [Vec<f64>], side: &'a mut [f64]) -> () {
        for (j, column) in columns.iter().enumerate().rev() {
            side[j] = (side[j] - dot::with(simd, &column[1..], &side[j + 1..])) / column[0];
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_removal_leaves_the_factor_of_the_other_columns(
            data in prop::collection::vec(-1.0..1.0, 40 * 21), gone in 0..21usize,
        ) {
            let mut x = Matrix { rows: 40, cols: 21, data };
            let mut factor = Factor::of(&Llt::new(x.cross(&x)).unwrap());
            factor.remove(gone);
            x.data.drain(40 * gone..40 * (gone + 1));
            x.cols -= 1;
            let truth: Vec<f64> = (0..20).map(f64::from).collect();
            let mut side = x.transposed_times(&x.times(&truth));
            factor.solve(&mut side);
            prop_assert!(side.iter().zip(&truth).all(|(a, b)| (a - b).abs() < 1e-9));
        }
    }
}
