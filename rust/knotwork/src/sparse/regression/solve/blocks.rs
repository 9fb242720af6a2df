//! A penalty that is a sum over blocks of neighbouring columns:
//! `alpha · Σ (l1 ‖b‖₁ + l2 ‖b‖₂ + ridge ‖b‖² / 2)`.
//!
//! The lasso and the elastic net have blocks of one column. Only those have a ridge term or a sign
//! constraint, and only larger ones have `l2`.

use std::ops::Range;

use crate::sparse::prox::soft_threshold;
use crate::sparse::regression::problem::design::Direction;

/// Newton's method on the scalar equations here converges monotonically, in a handful of steps.
const ROOT_STEPS: usize = 60;
const ROOT_TOLERANCE: f64 = 1e-15;

#[derive(Clone, Copy, Debug)]
pub struct Block {
    pub start: usize,
    pub len: usize,
    pub l1: f64,
    pub l2: f64,
    pub ridge: f64,
    pub positive: bool,
}

impl Block {
    /// One column of an elastic net.
    pub fn single(column: usize, factor: f64, l1_ratio: f64, positive: bool) -> Self {
        let (l1, ridge) = (factor * l1_ratio, factor * (1.0 - l1_ratio));
        Self { start: column, len: 1, l1, l2: 0.0, ridge, positive }
    }

    /// A group of columns.
    pub fn group(columns: Range<usize>, l1: f64, l2: f64) -> Self {
        let (l1, l2) = if columns.len() == 1 { (l1 + l2, 0.0) } else { (l1, l2) };
        Self { start: columns.start, len: columns.len(), l1, l2, ridge: 0.0, positive: false }
    }

    #[inline]
    pub fn columns(&self) -> Range<usize> {
        self.start..self.start + self.len
    }

    /// Whether any value costs nothing at this `alpha`.
    #[inline]
    pub fn is_free(&self, alpha: f64) -> bool {
        !self.positive && alpha * (self.l1 + self.l2 + self.ridge) == 0.0
    }

    #[inline]
    pub fn is_active(&self, coef: &[f64]) -> bool {
        coef[self.columns()].iter().any(|&value| value != 0.0)
    }

    /// The penalty at `alpha = 1`, given all coefficients.
    pub fn value(&self, coef: &[f64]) -> f64 {
        match coef[self.columns()] {
            [value] if self.positive && value < 0.0 => f64::INFINITY,
            [value] => value.abs() * (self.l1 + 0.5 * self.ridge * value.abs()),
            ref values => {
                self.l1 * values.iter().map(|value| value.abs()).sum::<f64>()
                    + self.l2 * norm(values)
            }
        }
    }

    /// The part of a correlation that pulls in an allowed direction.
    #[inline]
    pub fn pull(&self, correlation: f64) -> f64 {
        if self.positive { correlation } else { correlation.abs() }
    }

    /// The least `alpha` that holds the block at zero, when each correlation is moved away from
    /// zero by `margin` times its column's norm. This is the dual norm.
    #[inline]
    pub fn pressure(&self, correlations: &[f64], norms: &[f64], margin: f64) -> f64 {
        let size = |j: usize| (self.pull(correlations[j]) + margin * norms[j]).max(0.0);
        if self.len > 1 {
            return self.group_pressure(size);
        }
        if size(self.start) > 0.0 { size(self.start) / self.l1 } else { 0.0 }
    }

    /// Solves `‖S(size, t·l1)‖ = t·l2`. The difference is convex and falls, so Newton rises to it.
    fn group_pressure(&self, size: impl Fn(usize) -> f64) -> f64 {
        let unit = self.columns().map(&size).fold(f64::MIN_POSITIVE, f64::max);
        let (inverse, mut level) = (1.0 / unit, 0.0);
        for _ in 0..ROOT_STEPS {
            let left = self.columns().map(|j| (size(j) * inverse - level * self.l1).max(0.0));
            let (sum, square) = left.fold((0.0, 0.0), |(sum, square), v| (sum + v, square + v * v));
            if square == 0.0 {
                break;
            }
            let norm = f64::sqrt(square);
            let step = (norm - level * self.l2) / (self.l2 + self.l1 * sum / norm);
            level += step;
            if self.l1 == 0.0 || step <= ROOT_TOLERANCE * level {
                break;
            }
        }
        level * unit
    }

    /// The minimiser of `curvature · b²/2 − linear · b` plus the penalty, for a single column.
    #[inline]
    pub fn minimise_single(&self, linear: f64, curvature: f64, alpha: f64) -> f64 {
        if self.pull(linear) <= alpha * self.l1 {
            return 0.0;
        }
        soft_threshold(linear, alpha * self.l1) / (curvature + alpha * self.ridge)
    }

    /// The same for a group with a diagonal curvature, in place. `guess` is near the result's norm.
    ///
    /// That norm `h` solves `Σ v² / (curvature · h + λ)² = 1`. Newton's method runs on the inverse
    /// root of the sum, which is concave and nearly linear.
    pub fn minimise_group(&self, linear: &mut [f64], curvature: &[f64], alpha: f64, guess: f64) {
        linear.iter_mut().for_each(|value| *value = soft_threshold(*value, alpha * self.l1));
        let threshold = alpha * self.l2;
        let excess = norm(linear) - threshold;
        if excess <= 0.0 {
            return linear.fill(0.0);
        }
        let least = excess / curvature.iter().copied().fold(0.0, f64::max);
        let mut length = guess.max(least);
        for _ in 0..if threshold > 0.0 { ROOT_STEPS } else { 0 } {
            let (mut sum, mut slope) = (0.0, 0.0);
            for (value, curvature) in linear.iter().zip(curvature) {
                let inverse = 1.0 / (curvature * length + threshold);
                let square = (value * inverse).powi(2);
                (sum, slope) = (sum + square, slope + square * curvature * inverse);
            }
            let step = sum * (f64::sqrt(sum) - 1.0) / slope;
            length = (length + step).max(least);
            // Convergence is quadratic, so the error is now about the square of this step.
            if (step / length).powi(2) <= ROOT_TOLERANCE {
                break;
            }
        }
        for (value, curvature) in linear.iter_mut().zip(curvature) {
            *value = if *value == 0.0 { 0.0 } else { *value / (curvature + threshold / length) };
        }
    }

    /// The proximal operator of `level` times the penalty, on this block's part of the vectors,
    /// with each squared distance weighted by its `curvature`.
    pub fn prox(&self, point: &[f64], curvature: &[f64], level: f64, out: &mut [f64]) {
        let (curvature, out) = (&curvature[self.columns()], &mut out[self.columns()]);
        let guess = if self.len > 1 { norm(out) } else { 0.0 };
        for ((out, point), curvature) in out.iter_mut().zip(&point[self.columns()]).zip(curvature) {
            *out = point * curvature;
        }
        match out {
            [value] => *value = self.minimise_single(*value, curvature[0], level),
            _ => self.minimise_group(out, curvature, level, guess),
        }
    }

    /// Appends directions `B` such that `B Bᵀ` inverts that operator's Hessian at `image`, which
    /// is a diagonal less a rank-one term.
    pub fn tangents(&self, image: &[f64], curvature: &[f64], level: f64, out: &mut Vec<Direction>) {
        let active = || self.columns().filter(|&j| image[j] != 0.0);
        if !self.is_active(image) {
            return;
        }
        let length = norm(&image[self.columns()]);
        let bend = if self.l2 > 0.0 { level * self.l2 / length } else { level * self.ridge };
        let inverse = |j: usize| 1.0 / (curvature[j] + bend);
        out.extend(active().map(|j| vec![(j, inverse(j).sqrt())]));
        if self.l2 > 0.0 {
            let radial: f64 =
                active().map(|j| (image[j] / length).powi(2) * curvature[j] * inverse(j)).sum();
            out.push(
                active()
                    .map(|j| (j, (bend / radial).sqrt() * inverse(j) * (image[j] / length)))
                    .collect(),
            );
        }
    }
}

/// The Euclidean norm of a short vector, also where its squares overflow or vanish.
#[inline]
pub fn norm(values: &[f64]) -> f64 {
    match values.iter().map(|value| value * value).sum::<f64>() {
        square @ 1e-280..1e280 => square.sqrt(),
        _ if values.iter().all(|&value| value == 0.0) => 0.0,
        _ => values.iter().fold(0.0, |length, &value| libm::hypot(length, value)),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_group_is_zero_exactly_from_its_pressure_on(
            point in prop::collection::vec(0.1..3.0, 2..6), l1 in 0.0..1.0, l2 in 0.01..1.0,
        ) {
            let block = Block::group(0..point.len(), l1, l2);
            let pressure = block.pressure(&point, &point, 0.0);
            let mut out = point.clone();
            block.prox(&point, &[1.0; 6], pressure * (1.0 + 1e-9), &mut out);
            prop_assert!(!block.is_active(&out));
            block.prox(&point, &[1.0; 6], pressure * (1.0 - 1e-9), &mut out);
            prop_assert!(block.is_active(&out));
        }

        #[test]
        fn a_group_minimiser_is_stationary(
            pairs in prop::collection::vec((1.0..3.0, 1e-6..10.0), 2..6), guess in 0.0..100.0,
        ) {
            let (linear, curvature): (Vec<f64>, Vec<f64>) = pairs.into_iter().unzip();
            let mut coef = linear.clone();
            Block::group(0..coef.len(), 0.0, 1.0).minimise_group(&mut coef, &curvature, 1.2, guess);
            for j in 0..coef.len() {
                prop_assert!((linear[j] - curvature[j] * coef[j] - 1.2 * coef[j] / norm(&coef)).abs() < 1e-10);
            }
        }
    }
}
