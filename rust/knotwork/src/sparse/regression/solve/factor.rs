//! A Cholesky factor that gains and loses columns, each in `O(m²)`.

use crate::num::linalg::{Llt, Matrix};
use crate::sparse::regression::problem::kernels::{TILE, add_four, tile};

/// Rows that the substitutions take together, so that each side is read less often.
const PANEL: usize = TILE.0;

/// The lower triangle `L`, packed row after row so that a solve reads it as one stream.
#[derive(Default)]
pub struct Factor {
    size: usize,
    entries: Vec<f64>,
}

fn offset(row: usize) -> usize {
    row * (row + 1) / 2
}

impl Factor {
    pub fn of(llt: &Llt) -> Self {
        let lower = llt.lower();
        let mut entries = Vec::with_capacity(offset(lower.rows));
        (0..lower.rows).for_each(|i| entries.extend((0..=i).map(|j| lower[(i, j)])));
        Self { size: lower.rows, entries }
    }

    fn row(&self, row: usize) -> &[f64] {
        &self.entries[offset(row)..][..=row]
    }

    /// The parts left of column `first` of the rows from `first` on. A short panel repeats its last.
    fn panel(&self, first: usize) -> [&[f64]; PANEL] {
        std::array::from_fn(|at| &self.row((first + at).min(self.size - 1))[..first])
    }

    /// Ends the forward substitution of a panel, given its inner products with what is solved.
    fn substitute(&self, first: usize, known: [f64; PANEL], side: &mut [f64]) {
        for (i, known) in (first..self.size).zip(known) {
            let row = self.row(i);
            let inner: f64 = (first..i).map(|j| row[j] * side[j]).sum();
            side[i] = (side[i] - known - inner) / row[i];
        }
    }

    /// Replaces each column of `sides` by `L⁻¹` times it.
    pub fn forward(&self, sides: &mut Matrix) {
        for first in (0..self.size).step_by(PANEL) {
            let panel = self.panel(first);
            for start in (0..sides.cols).step_by(TILE.1) {
                let solved = |at: usize| &sides.col((start + at).min(sides.cols - 1))[..first];
                let known: [_; TILE.1] = tile(panel, std::array::from_fn(solved));
                for (col, known) in (start..sides.cols).zip(known) {
                    self.substitute(first, known, sides.col_mut(col));
                }
            }
        }
    }

    /// Replaces `side` by `(L Lᵀ)⁻¹` times it.
    pub fn solve(&self, side: &mut [f64]) {
        for first in (0..self.size).step_by(PANEL) {
            self.substitute(first, tile(self.panel(first), [&side[..first]])[0], side);
        }
        for first in (0..self.size).step_by(PANEL).rev() {
            for i in (first..self.size.min(first + PANEL)).rev() {
                let row = self.row(i);
                side[i] /= row[i];
                (first..i).for_each(|j| side[j] -= row[j] * side[i]);
            }
            let (panel, (rest, solved)) = (self.panel(first), side.split_at_mut(first));
            add_four(
                std::array::from_fn(|at| (solved.get(at).map_or(0.0, |value| -value), panel[at])),
                rest,
            );
        }
    }

    /// Appends a row of `L`.
    pub fn push(&mut self, row: &[f64], diagonal: f64) {
        self.entries.extend_from_slice(row);
        self.entries.push(diagonal);
        self.size += 1;
    }

    /// Removes a row and column of `L Lᵀ`. Each later row is then one entry too long, and plane
    /// rotations of neighbouring columns fold that entry in.
    pub fn remove(&mut self, at: usize) {
        let mut rotations: Vec<(f64, f64)> = Vec::with_capacity(self.size - at);
        for i in at + 1..self.size {
            let (shorter, row) = self.entries[offset(i - 1)..offset(i + 1)].split_at_mut(i);
            shorter[..at].copy_from_slice(&row[..at]);
            let mut carried = row[at];
            for ((out, next), (cos, sin)) in
                shorter[at..].iter_mut().zip(&row[at + 1..]).zip(&rotations)
            {
                (*out, carried) = (cos * carried + sin * next, cos * next - sin * carried);
            }
            let length = (carried * carried + row[i] * row[i]).sqrt();
            rotations.push((carried / length, row[i] / length));
            shorter[i - 1] = length;
        }
        self.size -= 1;
        self.entries.truncate(offset(self.size));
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
            let mut factor = Factor::of(&Llt::new(&crate::Exec::serial(), x.cross(&x)).unwrap().unwrap());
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
