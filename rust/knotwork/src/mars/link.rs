//! From the sum of the terms to a prediction, and how far a prediction is from the response.

use serde::{Deserialize, Serialize};

/// What is applied to the sum of the terms.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Link {
    /// Nothing: least squares.
    Identity,
    /// `exp`, fitted to counts.
    Poisson,
    /// `exp`, fitted to positive amounts.
    Gamma,
    /// One sum is the log-odds of the second of two classes.
    Logistic,
    /// Each class has a sum, and its probability is in proportion to the `exp` of that.
    Softmax,
}

impl Link {
    /// The number of sums behind `outputs` results.
    pub(super) fn sums(self, outputs: usize) -> usize {
        if self == Self::Logistic { 1 } else { outputs }
    }

    /// Turns one row's sums, which lie at the start of `row`, into its results.
    #[inline]
    pub(super) fn apply(self, row: &mut [f64]) {
        match self {
            Self::Identity => {}
            Self::Poisson | Self::Gamma => row[0] = row[0].exp(),
            Self::Logistic => {
                let (sum, odds) = (row[0], (-row[0].abs()).exp());
                let (likely, unlikely) = (1.0 / (1.0 + odds), odds / (1.0 + odds));
                (row[0], row[1]) = if sum > 0.0 { (unlikely, likely) } else { (likely, unlikely) };
            }
            Self::Softmax => {
                let most = row.iter().fold(f64::NEG_INFINITY, |most, &sum| most.max(sum));
                row.iter_mut().for_each(|sum| *sum = (*sum - most).exp());
                let total: f64 = row.iter().sum();
                row.iter_mut().for_each(|share| *share /= total);
            }
        }
    }

    /// The deviance of one row with response or class `y`, from its results.
    pub(super) fn deviance(self, y: f64, results: &[f64]) -> f64 {
        let mean = results[0];
        match self {
            Self::Identity => (y - mean).powi(2),
            Self::Poisson if y > 0.0 => 2.0 * (y * (y / mean).ln() - (y - mean)),
            Self::Poisson => 2.0 * mean,
            Self::Gamma => 2.0 * (y / mean - 1.0 - (y / mean).ln()),
            Self::Logistic | Self::Softmax => match results[y as usize] {
                chance @ ..=SURE => -2.0 * chance.ln(),
                _ => -2.0 * (-complement(results, y as usize)).ln_1p(),
            },
        }
    }
}

/// Above this a probability has lost digits of its distance from 1.
const SURE: f64 = 0.999;

/// 1 less the probability of `class`, to full precision however small that is.
#[inline]
pub(super) fn complement(chances: &[f64], class: usize) -> f64 {
    match chances[class] {
        chance @ ..=SURE => 1.0 - chance,
        _ => chances[..class].iter().chain(&chances[class + 1..]).sum(),
    }
}
