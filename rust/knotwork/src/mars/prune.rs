//! The backward pass, on the triangular factor alone: O(M²) for each term dropped, whatever the rows.
//!
//! With `U` the inverse of the factor and `z` the response's coordinates, the coefficients are `U z`,
//! and dropping term `j` raises the residual sum of squares by `(U z)ⱼ² / ‖Uⱼ‖²`. Givens rotations
//! move row `j` of `U` into the last column, which is then cut off.

use super::basis::Basis;
use super::pair::TIE;
use super::trace::EXACT;
use crate::num::simd;
use crate::{Exec, Result};

/// The least-squares problem of some of the terms.
pub(super) struct Subset {
    /// The terms, ascending.
    pub terms: Vec<usize>,
    /// The columns of `U`. Column `j` has `j + 1` entries.
    inverse: Vec<Vec<f64>>,
    /// For each column of `U`, each response's coordinate.
    coordinates: Vec<Vec<f64>>,
    pub rss: f64,
}

impl Subset {
    /// All the terms of `basis`.
    pub fn new(basis: &Basis<'_>, exec: &Exec) -> Result<Self> {
        let mut inverse: Vec<Vec<f64>> = Vec::with_capacity(basis.factor.len());
        for (at, factor) in basis.factor.iter().enumerate() {
            exec.check()?;
            let mut column = vec![0.0; at + 1];
            for (earlier, entry) in inverse.iter().zip(factor) {
                simd::axpy(-entry / factor[at], earlier, &mut column[..earlier.len()]);
            }
            column[at] = 1.0 / factor[at];
            inverse.push(column);
        }
        let coordinates = basis.loadings[basis.responses..].to_vec();
        Ok(Self { terms: (0..inverse.len()).collect(), inverse, coordinates, rss: basis.rss })
    }

    /// For each response, the coefficient of each term.
    pub fn coefficients(&self) -> Vec<Vec<f64>> {
        let solve = |response: usize| {
            let mut coefficients = vec![0.0; self.terms.len()];
            for (column, coordinates) in self.inverse.iter().zip(&self.coordinates) {
                simd::axpy(coordinates[response], column, &mut coefficients[..column.len()]);
            }
            coefficients
        };
        (0..self.coordinates[0].len()).map(solve).collect()
    }

    /// The place of the term, other than the intercept, that is least worth its `charges`.
    /// Of terms that tie, it is the one that entered last.
    pub fn weakest(&self, charges: &[f64], rows: usize, total: f64) -> usize {
        let mut norms = vec![0.0; self.terms.len()];
        for column in &self.inverse {
            norms.iter_mut().zip(column).for_each(|(norm, entry)| *norm += entry * entry);
        }
        let coefficients = self.coefficients();
        let variance = self.rss / rows.saturating_sub(self.terms.len()).max(1) as f64;
        let worth = |at: usize| {
            let rise = coefficients.iter().map(|each| each[at] * each[at]).sum::<f64>() / norms[at];
            rise - 2.0 * charges[self.terms[at]] * variance
        };
        let worths: Vec<f64> = (1..self.terms.len()).map(worth).collect();
        let least = simd::range(&worths)[0];
        1 + worths
            .iter()
            .rposition(|&worth| worth <= least + TIE * least.abs() + EXACT * total)
            .unwrap_or(0)
    }

    /// Drops the term at `place`, and returns it.
    pub fn remove(&mut self, place: usize) -> usize {
        for at in place..self.terms.len() - 1 {
            let (left, right) = self.inverse.split_at_mut(at + 1);
            let (left, right) = (&mut left[at], &mut right[0]);
            let length = left[place].hypot(right[place]);
            let (sine, cosine) = (left[place] / length, right[place] / length);
            let rotate = |(a, b): (&mut f64, &mut f64)| {
                (*a, *b) = (cosine * *a - sine * *b, sine * *a + cosine * *b)
            };
            left.push(0.0);
            left.iter_mut().zip(right).for_each(rotate);
            left.remove(place);
            let (left, right) = self.coordinates.split_at_mut(at + 1);
            left[at].iter_mut().zip(&mut right[0]).for_each(rotate);
        }
        self.inverse.pop();
        self.rss += self.coordinates.pop().iter().flatten().map(|lost| lost * lost).sum::<f64>();
        self.terms.remove(place)
    }
}
