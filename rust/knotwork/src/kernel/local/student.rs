//! Quantiles of Student's t, for any real degrees of freedom from 1 on.

use std::f64::consts::{FRAC_1_SQRT_2, PI};

/// Newton's method converges from any start on the concave functions here, in far fewer steps.
const MAX_STEPS: usize = 50;
const PRECISION: f64 = 1e-12;

/// The upper end of a central interval.
#[derive(Clone, Copy, Debug)]
pub struct Quantile {
    tail: f64,
    normal: f64,
}

impl Quantile {
    /// For an interval that holds the share `level`.
    pub fn new(level: f64) -> Self {
        let tail = 0.5 * (1.0 - level);
        let normal = newton((-2.0 * tail.ln()).sqrt(), |z| {
            let beyond = 0.5 * libm::erfc(z * FRAC_1_SQRT_2);
            (beyond / tail).ln() * beyond * (2.0 * PI).sqrt() * (0.5 * z * z).exp()
        });
        Self { tail, normal: normal.max(f64::MIN_POSITIVE) }
    }

    pub fn at(self, dof: f64) -> f64 {
        let (dof, square) = (dof.max(1.0), self.normal * self.normal);
        let terms = [
            (square + 1.0) / 4.0,
            ((5.0 * square + 16.0) * square + 3.0) / 96.0,
            (((3.0 * square + 19.0) * square + 17.0) * square - 15.0) / 384.0,
            ((((79.0 * square + 776.0) * square + 1482.0) * square - 1920.0) * square - 945.0)
                / 92_160.0,
        ];
        let expanded =
            self.normal * (1.0 + terms.iter().rev().fold(0.0, |sum, term| (sum + term) / dof));
        // Fisher's expansion in 1 / dof is good to seven digits from here on.
        if dof >= 20.0 + 4.0 * square {
            return expanded;
        }
        let log_beta = libm::lgamma(0.5 * dof) + 0.5 * PI.ln() - libm::lgamma(0.5 * dof + 0.5);
        let log_t = newton(expanded.ln(), |log_t| {
            let square = (2.0 * log_t).exp();
            let (near, far) = (dof / (dof + square), square / (dof + square));
            // The density times t, which is also the factor before either series for the tail.
            let fall = (0.5 * (dof * near.ln() + far.ln()) - log_beta).exp();
            let beyond = match near < 0.9 {
                true => fall * beta_series(0.5 * dof, 0.5, near) / dof,
                false => 0.5 - fall * beta_series(0.5, 0.5 * dof, far),
            };
            if fall > 0.0 { (beyond / self.tail).ln() * beyond / fall } else { 0.0 }
        });
        log_t.exp()
    }
}

fn newton(mut at: f64, step: impl Fn(f64) -> f64) -> f64 {
    for _ in 0..MAX_STEPS {
        let step = step(at);
        at += step;
        if step.abs() < PRECISION {
            break;
        }
    }
    at
}

/// The incomplete beta function divided by xᵃ (1 − x)ᵇ / a.
fn beta_series(a: f64, b: f64, x: f64) -> f64 {
    let (mut total, mut term, mut count) = (0.0, 1.0, 0.0);
    while term > f64::EPSILON * total {
        total += term;
        term *= x * (a + b + count) / (a + 1.0 + count);
        count += 1.0;
    }
    total
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn one_and_two_degrees_of_freedom_have_closed_forms(digits in 0.001..8.0_f64) {
            let level = 1.0 - 10_f64.powf(-digits);
            let (quantile, tail) = (Quantile::new(level), 1.0 - level);
            prop_assert!((quantile.at(1.0) * (0.5 * PI * tail).tan() - 1.0).abs() < 1e-9);
            prop_assert!((quantile.at(2.0) / level * (0.5 * tail * (1.0 + level)).sqrt() - 1.0).abs() < 1e-9);
        }
    }
}
