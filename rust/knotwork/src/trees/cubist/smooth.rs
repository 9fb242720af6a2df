//! Smoothing: each node's model leans on those above it, as far as that helps on its own rows.
//!
//! For residuals c of the node's model and p of an ancestor's, the blend with the least variance
//! gives the node the share (var p - cov(c, p)) / var(p - c).

use pulp::Simd;

use crate::num::lanes::Lanes;
use crate::num::simd::{self, kernel};
use crate::num::stats;
use crate::trees::grow::{Grown, TIE};
use crate::trees::linear::{Clamp, Linear};
use crate::trees::model_tree::Arranged;
use crate::trees::regress::EXACT;

/// A slope is dropped if a typical change of its column moves the fit by less than this share of
/// the node's mean error. Smoothing would otherwise leave a trace of every column in every rule.
const FAINT: f64 = 0.02;

/// A node's smoothed model.
#[derive(Clone)]
pub(super) struct Smoothed {
    pub model: Linear,
    /// The weighted sum of its absolute errors.
    pub error: f64,
    /// The number of coefficients before smoothing.
    pub parameters: usize,
}

kernel! {
    /// Blends a node's model with each ancestor's, from its parent up, and centres the result on
    /// the median residual.
    pub(super) fn smooth[simd]<'a>(
        rows: &'a Arranged<'a>,
        node: &'a Grown,
        own: &'a Linear,
        ancestors: &'a mut dyn Iterator<Item = &'a Linear>,
        buffers: &'a mut [Vec<f64>; 2],
    ) -> Smoothed {
        let (target, weights) = (&rows.target[node.rows.clone()], &rows.weights[node.rows.clone()]);
        let weight = simd::sum::with(simd, weights);
        buffers.iter_mut().for_each(|buffer| buffer.resize(target.len(), 0.0));
        let [fitted, other] = buffers;
        let mut model = own.clone();
        model.fitted(simd, &rows.columns, node.rows.start, fitted);
        let exact = absolute_error(simd, [fitted, target, weights], 0.0) <= EXACT * weight;
        for ancestor in ancestors.filter(|_| !exact) {
            ancestor.fitted(simd, &rows.columns, node.rows.start, other);
            let share = best_share(simd, [fitted, other, target, weights], weight, rows.clamp);
            if share > TIE && share < 1.0 - TIE {
                model.blend(share, ancestor);
                for (fitted, other) in fitted.iter_mut().zip(other.iter()) {
                    *fitted = share * *fitted + (1.0 - share) * other;
                }
            }
        }
        // Features are scaled so that a typical change is 1.
        let faint = FAINT * absolute_error(simd, [fitted, target, weights], 0.0) / weight;
        model.terms.retain(|term| term.slope.abs() > faint);
        model.fitted(simd, &rows.columns, node.rows.start, fitted);
        for ((residual, target), fitted) in other.iter_mut().zip(target).zip(fitted.iter()) {
            *residual = target - fitted;
        }
        let [shift] = stats::quantiles(other, rows.weighted.then_some(weights), [0.5]);
        model.intercept += shift;
        let error = absolute_error(simd, [fitted, target, weights], shift).max(EXACT * weight);
        Smoothed { model, error, parameters: own.terms.len() + 1 }
    }
}

#[inline(always)]
fn absolute_error<S: Simd>(simd: S, [fitted, target, weights]: [&[f64]; 3], shift: f64) -> f64 {
    let (shift, mut total) = (Lanes::splat(simd, shift), Lanes::splat(simd, 0.0));
    for at in (0..target.len()).step_by(S::F64_LANES) {
        let residual =
            Lanes::load_some(simd, &target[at..]) - Lanes::load_some(simd, &fitted[at..]);
        total = (residual - shift).abs().mul_add(Lanes::load_some(simd, &weights[at..]), total);
    }
    total.sum()
}

/// The share of the first fit, in a blend with the second, that leaves the least residual variance.
#[inline(always)]
fn best_share<S: Simd>(simd: S, columns: [&[f64]; 4], weight: f64, clamp: Clamp) -> f64 {
    let [own, other, target, weights] = columns;
    let (low, high) = (Lanes::splat(simd, clamp.low), Lanes::splat(simd, clamp.high));
    let [mut residuals, mut gaps, mut products, mut squares] = [Lanes::splat(simd, 0.0); 4];
    for at in (0..target.len()).step_by(S::F64_LANES) {
        let other = Lanes::load_some(simd, &other[at..]).max(low).min(high);
        let gap = Lanes::load_some(simd, &own[at..]).max(low).min(high) - other;
        let residual = Lanes::load_some(simd, &target[at..]) - other;
        let weight = Lanes::load_some(simd, &weights[at..]);
        residuals = weight.mul_add(residual, residuals);
        gaps += weight * gap;
        products = (weight * gap).mul_add(residual, products);
        squares = (weight * gap).mul_add(gap, squares);
    }
    let (gaps, squares) = (gaps.sum(), squares.sum());
    let variance = squares - gaps * gaps / weight;
    // Fits that differ by a constant, or by rounding, have no best blend.
    if variance <= TIE * squares + EXACT * EXACT * weight {
        return 1.0;
    }
    (products.sum() - residuals.sum() * gaps / weight) / variance
}
