//! How large the errors are near a row: a product of curves, learnt from held-out errors.
//!
//! The curves are fitted to the square roots of the errors' sizes, which have light tails on both
//! sides, so that neither outliers nor near misses steer them. They enter one at a time, while one
//! passes the Bayesian information criterion.

use serde::{Deserialize, Serialize};

use super::curve::{Curve, Input};
use crate::error::intact;
use crate::num::{simd, stats};
use crate::{Exec, Result};

/// Later curves find little, and each costs time in every prediction.
const MAX_CURVES: usize = 6;
/// The spread so often follows the prediction that its curve needs less evidence: this much fall in
/// deviance for each free value.
const PREDICTION_CHARGE: f64 = 3.0;
/// Sizes are held at this quantile, so that a gross error counts as merely a large one.
const CAP_QUANTILE: f64 = 0.995;
/// The relative variance of the root of a normal error's size. Less is taken for chance.
const LEAST_DISPERSION: f64 = 0.18;
/// Each side's size is drawn towards that of both as if by this many rows.
const SIDE_PRIOR_ROWS: f64 = 10.0;

/// The root of the spread is `common` times the curves of one side, times that side's constant.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Spread {
    common: Vec<Curve>,
    /// Below and above the prediction.
    sides: [Side; 2],
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Side {
    constant: f64,
    curve: Option<Curve>,
}

/// Held-out rows, as a spread sees them.
pub(super) struct Errors<'a> {
    pub errors: &'a [f64],
    pub predictions: &'a [f64],
    /// The coded features, row-major.
    pub x: &'a [f64],
    /// The prediction, and then each feature.
    pub inputs: &'a [Input],
    /// Whether the errors below and above the prediction may differ in size.
    pub two_sided: bool,
}

impl Errors<'_> {
    pub fn feature(&self, row: usize, feature: usize) -> f64 {
        self.x[row * (self.inputs.len() - 1) + feature]
    }

    fn divide(&self, roots: &mut [f64], curve: &Curve) {
        for (row, root) in roots.iter_mut().enumerate() {
            *root /=
                curve.at(curve.feature.map_or(self.predictions[row], |f| self.feature(row, f)));
        }
    }
}

/// Roots that are capped and have mean 1.
struct Sizes {
    values: Vec<f64>,
    /// The mean that they had.
    mean: f64,
    /// Their variance, which is the unit of the deviance.
    dispersion: f64,
    /// The information criterion's charge for a free value, in that unit.
    charge: f64,
}

impl Sizes {
    /// `None` if no row with weight has an error.
    fn new(roots: &[f64], weights: &[f64]) -> Option<Self> {
        let pairs = roots.iter().zip(weights);
        let erring: Vec<f64> =
            pairs.filter(|(r, w)| **r > 0.0 && **w > 0.0).map(|p| *p.0).collect();
        // The largest is always capped, however few there are.
        let share = CAP_QUANTILE.min(1.0 - 1.0 / erring.len() as f64);
        let [cap] = (!erring.is_empty()).then(|| stats::quantiles(&erring, None, [share]))?;
        let mut values: Vec<f64> = roots.iter().map(|root| root.min(cap)).collect();
        let mean = stats::average(&values, Some(weights), |value| value);
        values.iter_mut().for_each(|value| *value /= mean);
        let variance = stats::average(&values, Some(weights), |value| (value - 1.0).powi(2));
        let charge = simd::sum(weights).ln().max(PREDICTION_CHARGE);
        Some(Self { values, mean, dispersion: variance.max(LEAST_DISPERSION), charge })
    }

    fn best_curve(&self, input: &Input, weights: &[f64], charge: f64) -> Option<(f64, Curve)> {
        input.best_curve(&self.values, weights, charge * self.dispersion)
    }
}

impl Spread {
    /// Learns from the rows of positive weight, and from the first `inputs` inputs.
    pub fn new(rows: &Errors<'_>, weights: &[f64], inputs: usize, exec: &Exec) -> Result<Self> {
        let mut roots: Vec<f64> = rows.errors.iter().map(|error| error.abs().sqrt()).collect();
        let mut spread = Self::default();
        let exec = exec.sized((inputs * (2 * roots.len() + 20_000)) as f64);
        // The best of many inputs looks this much better than one does, by chance alone.
        let luck = 2.0 * (inputs as f64).ln();
        while let Some(sizes) = Sizes::new(&roots, weights) {
            let curves =
                exec.map(inputs, |at| sizes.best_curve(&rows.inputs[at], weights, sizes.charge))?;
            let best =
                (curves.into_iter().flatten().max_by(|a, b| a.0.total_cmp(&b.0))).filter(|best| {
                    best.0 > luck * sizes.dispersion && spread.common.len() < MAX_CURVES
                });
            let is_last = best.is_none();
            let last = || sizes.best_curve(&rows.inputs[0], weights, PREDICTION_CHARGE);
            if let Some((_, curve)) = best.or_else(last) {
                rows.divide(&mut roots, &curve);
                spread.common.push(curve);
            }
            if is_last {
                break;
            }
        }

        let constant = Sizes::new(&roots, weights).map_or(0.0, |sizes| sizes.mean);
        spread.sides = [-1.0, 1.0].map(|sign: f64| {
            let own =
                |(error, &weight): (&f64, &f64)| if error * sign > 0.0 { weight } else { 0.0 };
            let weights: Vec<f64> = rows.errors.iter().zip(weights).map(own).collect();
            let sizes = Sizes::new(&roots, &weights).filter(|_| rows.two_sided);
            sizes.map_or(Side { constant, curve: None }, |sizes| {
                let best = sizes.best_curve(&rows.inputs[0], &weights, sizes.charge);
                let doubt = SIDE_PRIOR_ROWS / (SIDE_PRIOR_ROWS + simd::sum(&weights));
                let constant = sizes.mean * (constant / sizes.mean).powf(doubt);
                Side { constant, curve: best.map(|best| best.1) }
            })
        });
        Ok(spread)
    }

    pub fn check(&self, width: usize) -> Result<()> {
        let sound = |side: &Side| side.constant >= 0.0 && side.constant.is_finite();
        intact(self.sides.iter().all(sound), "finite spreads that are not negative")?;
        let curves = self.sides.iter().flat_map(|side| &side.curve);
        curves.chain(&self.common).try_for_each(|curve| curve.check(width))
    }

    /// The spread below and above `prediction`.
    #[inline]
    pub fn at(&self, prediction: f64, feature: impl Fn(usize) -> f64 + Copy) -> [f64; 2] {
        let factor = |curve: &Curve| curve.at(curve.feature.map_or(prediction, feature));
        let common: f64 = self.common.iter().map(factor).product();
        self.sides.each_ref().map(|side| {
            let root = side.constant * common * side.curve.as_ref().map_or(1.0, factor);
            root * root
        })
    }
}
