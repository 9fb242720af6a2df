//! Backward elimination on a Cholesky factor.
//!
//! Removing a variable leaves the factor one step from triangular, and Givens rotations restore it
//! in O(q²). Unlike updates of the inverse, they stay accurate on spectra and other collinear data.

use super::passes::Moments;
use crate::num::simd;
use crate::trees::features::FAR;
use crate::{Exec, Result};

/// A variable is redundant if earlier ones explain all but this share of its variance.
const COLLINEAR: f64 = 1e-9;
/// A variable is constant if it varies by less than this share of its mean: the rounding of a sum.
const CONSTANT: f64 = 1e-12;
/// A model is unstable if one term moves this many times as far as the target does.
const UNSTABLE: f64 = 1000.0;
/// Effects within this share of each other are equal, and the later variable goes.
const TIE: f64 = 1e-9;

/// The nested least-squares models from all usable variables down to none.
#[derive(Default)]
pub(super) struct Path {
    /// Model `s` uses the first `s` of these.
    variables: Vec<usize>,
    /// The slopes of each model in turn, in the order of `variables`.
    slopes: Vec<f64>,
    stable: Vec<bool>,
    /// Which variable of the factor each model loses.
    removed: Vec<usize>,
    /// The upper triangular factor by rows, each ending with the projected target.
    factor: Vec<f64>,
    /// The place in `variables` of each variable of the factor.
    places: Vec<usize>,
}

impl Path {
    pub fn variables(&self) -> &[usize] {
        &self.variables
    }

    #[inline(always)]
    pub fn slopes(&self, size: usize) -> &[f64] {
        &self.slopes[triangle(size)..][..size]
    }

    pub fn is_stable(&self, size: usize) -> bool {
        self.stable[size]
    }

    pub fn trace(&mut self, moments: &mut Moments, rows: usize, exec: &Exec) -> Result<()> {
        simd::vectorize(
            #[inline(always)]
            || {
                self.factorise(moments, rows);
                self.eliminate(moments, exec)
            },
        )
    }

    /// Factorises the cross-products in place, and copies out the rows of the usable variables.
    #[inline(always)]
    fn factorise(&mut self, moments: &mut Moments, rows: usize) {
        let Moments { products, stride, means, weight, .. } = moments;
        let (stride, target) = (*stride, means.len() - 1);
        self.variables.clear();
        for next in 0..target {
            let (done, rest) = products.split_at_mut(next * stride);
            let row = &mut rest[next..=target];
            let variance = row[0];
            if variance <= *weight * (CONSTANT * means[next]).powi(2) || variance > FAR {
                continue;
            }
            for &earlier in &self.variables {
                let above = &done[earlier * stride + next..][..row.len()];
                let factor = above[0];
                row.iter_mut().zip(above).for_each(|(entry, above)| *entry -= factor * above);
            }
            if row[0] > COLLINEAR * variance {
                let scale = row[0].sqrt().recip();
                row.iter_mut().for_each(|entry| *entry *= scale);
                self.variables.push(next);
            }
            if 2 * self.variables.len() > rows {
                // With under two rows a variable, only the mean is trusted.
                self.variables.clear();
                break;
            }
        }
        let size = self.variables.len();
        self.factor.clear();
        for &row in &self.variables {
            let columns = self.variables.iter().chain([&target]);
            self.factor.extend(columns.map(|&column| products[row * stride + column]));
        }
        self.slopes.resize(triangle(size + 1), 0.0);
        self.stable.resize(size + 1, true);
        self.removed.resize(size + 1, 0);
    }

    #[inline(always)]
    fn eliminate(&mut self, moments: &Moments, exec: &Exec) -> Result<()> {
        let full = self.variables.len();
        let stride = full + 1;
        let limit = UNSTABLE * moments.deviations[moments.means.len() - 1];
        for size in (1..=full).rev() {
            exec.check()?;
            let slopes = &mut self.slopes[triangle(size)..][..size];
            for row in (0..size).rev() {
                let entries = &self.factor[row * stride..][..=size];
                // The latest slope comes last, so that the other terms need not wait for it.
                let later = entries[row + 1..size].iter().zip(&slopes[row + 1..]).rev();
                let rest = later.fold(entries[size], |rest, (entry, slope)| rest - entry * slope);
                slopes[row] = rest * entries[row].recip();
            }
            let (mut weakest, mut least, mut greatest) = (0, f64::INFINITY, 0f64);
            for (at, (slope, &variable)) in slopes.iter().zip(&self.variables).enumerate() {
                let effect = slope.abs() * moments.deviations[variable];
                greatest = greatest.max(effect);
                if effect <= least * (1.0 + TIE) {
                    (weakest, least) = (at, effect);
                }
            }
            self.stable[size] = greatest <= limit;
            self.removed[size] = weakest;
            self.variables[weakest..size].rotate_left(1);
            remove_column(&mut self.factor, stride, size, weakest);
        }
        // Each model's slopes are in the factor's order. Later removals give the common order.
        for size in 1..=full {
            let slopes = &mut self.slopes[triangle(size)..][..size];
            self.places.insert(self.removed[size], size - 1);
            self.factor[..size].copy_from_slice(slopes);
            for (&place, &slope) in self.places.iter().zip(&self.factor) {
                slopes[place] = slope;
            }
        }
        self.places.clear();
        Ok(())
    }
}

/// Where the model with `size` slopes starts in a list of models of every size.
#[inline(always)]
fn triangle(size: usize) -> usize {
    size * size.saturating_sub(1) / 2
}

/// Deletes one of the `size` columns of a factor, and makes it triangular again.
#[inline(always)]
fn remove_column(factor: &mut [f64], stride: usize, size: usize, column: usize) {
    for row in 0..size {
        let from = column.max(row.saturating_sub(1));
        factor[row * stride..].copy_within(from + 1..=size, from);
    }
    for row in column..size - 1 {
        let (upper, lower) = factor[row * stride..].split_at_mut(stride);
        let (upper, lower) = (&mut upper[row..size], &mut lower[row..size]);
        let scale = (upper[0] * upper[0] + lower[0] * lower[0]).sqrt().recip();
        let (cos, sin) = (upper[0] * scale, lower[0] * scale);
        for (a, b) in upper.iter_mut().zip(lower) {
            (*a, *b) = (cos * *a + sin * *b, cos * *b - sin * *a);
        }
    }
}
