//! The directions that a penalty leaves free.
//!
//! A dual point must be orthogonal to their image `XN`, and no scaling can make it so. Fitting
//! them by least squares does, and only lowers the objective.

use super::design::{Design, Direction};
use crate::num::linalg::Svd;
use crate::num::memory;
use crate::num::simd::axpy;
use crate::{Exec, Result};

/// A combination of columns that cancels to this share of their size is rounding error.
const CANCELLED: f64 = 1e-12;

/// Some directions and an orthonormal basis of their image, whose rank may be lower.
pub struct Span {
    directions: Vec<Direction>,
    image: Svd,
}

impl Span {
    pub fn new(exec: &Exec, design: &Design, mut directions: Vec<Direction>) -> Result<Self> {
        // Scaled by its terms, not by their sum: spectra with a constant total sum to pure noise.
        directions.retain_mut(|direction| {
            let size: f64 = direction.iter().map(|&(j, value)| value.abs() * design.norms[j]).sum();
            direction.iter_mut().for_each(|term| term.1 /= size);
            size > 0.0
        });
        let entries = design.n_rows() as f64 * directions.len() as f64;
        memory::check(32.0 * entries, "least squares on the unpenalised columns")?;
        let image = design.images(exec, &directions)?.svd(exec, CANCELLED)?;
        Ok(Self { directions, image })
    }

    pub fn rank(&self) -> usize {
        self.image.values.len()
    }

    /// Removes the image from `vector`, and returns its coordinates.
    pub fn project(&self, vector: &mut [f64]) -> Vec<f64> {
        let shares = self.image.left.transposed_times(vector);
        for (k, share) in shares.iter().enumerate() {
            axpy(-share, self.image.left.col(k), vector);
        }
        shares
    }

    /// Moves the coefficients to the least-squares fit along the directions.
    pub fn absorb(&self, coef: &mut [f64], residual: &mut [f64]) {
        let mut shares = self.project(residual);
        shares.iter_mut().zip(&self.image.values).for_each(|(share, value)| *share /= value);
        for (direction, step) in self.directions.iter().zip(self.image.right.times(&shares)) {
            direction.iter().for_each(|&(j, value)| coef[j] += step * value);
        }
    }
}
