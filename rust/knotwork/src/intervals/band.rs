//! The intervals of one response: its spread, and the quantiles of its scores.

use serde::{Deserialize, Serialize};

use super::curve::Input;
use super::held_out::{PARTS, Pool};
use super::spread::{Errors, Spread};
use super::trusted::Trusted;
use crate::error::intact;
use crate::num::{simd, sort, stats};
use crate::{Error, Exec, Result};

/// Scores are thinned so that the share of misses at any level falls by at most this share of it.
const THINNING: f64 = 0.005;
/// A level that a running sum misses by rounding alone has been reached.
const LEVEL_SLACK: f64 = 1e-12;
/// The usual level, at which two spreads are compared.
const USUAL_LEVEL: f64 = 0.9;
/// What a miss costs in the interval score at that level, beside 1 for the width.
const MISS_CHARGE: f64 = 2.0 / (1.0 - USUAL_LEVEL);
/// With more than this share of the responses at their least, as with rare counts or claims, the
/// errors below merely repeat the prediction. A spread for each side would then give every row the
/// same score.
const MOST_AT_FLOOR: f64 = 0.2;
/// One side may hold little but a few gross errors, and take its spread from them. So the sides also
/// share a spread where that lowers the interval score to this share.
const CLEARLY_BETTER: f64 = 0.9;
/// The scores are applied to the spread of all rows, so a part's spread is held within this factor
/// of that. It strays further only where a few rows hold all the error.
const MOST_STRAY: f64 = 4.0;

/// How an error is measured.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Scale {
    /// As a difference.
    Linear,
    /// As a difference over the root of the prediction, so that it carries over to any exposure.
    Count,
    /// As the logarithm of a ratio, so that the limits are positive.
    Log,
}

impl Scale {
    fn error(self, response: f64, prediction: f64) -> f64 {
        let positive = prediction.clamp(f64::MIN_POSITIVE, f64::MAX);
        match self {
            Self::Linear => response - prediction,
            Self::Count => (response - positive) / positive.sqrt(),
            Self::Log => response.ln() - positive.ln(),
        }
    }

    /// The response that has this `error`.
    #[inline]
    fn shifted(self, prediction: f64, error: f64) -> f64 {
        match self {
            Self::Linear => prediction + error,
            Self::Count => prediction + error * prediction.sqrt(),
            Self::Log => prediction * error.exp(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Band {
    spread: Spread,
    #[serde(default)]
    trusted: Trusted,
    /// Ascending. The interval at a level up to `levels[i]` reaches `scores[i]` spreads.
    levels: Vec<f64>,
    scores: Vec<f64>,
}

impl Band {
    pub fn new(pool: &Pool, output: usize, scale: Scale, exec: &Exec) -> Result<Self> {
        let (outcomes, width) = (&pool.outcomes[output], pool.levels.len());
        let errors: Vec<f64> = outcomes.iter().map(|&[y, held, _]| scale.error(y, held)).collect();
        let predictions: Vec<f64> = outcomes.iter().map(|outcome| outcome[1]).collect();
        let inputs = exec.map(1 + width, |at| match at.checked_sub(1) {
            None => Input::new(None, &predictions, None),
            Some(feature) => {
                let values: Vec<f64> = pool.x[feature..].iter().step_by(width).copied().collect();
                Input::new(Some(feature), &values, pool.levels[feature])
            }
        })?;
        let responses: Vec<f64> = outcomes.iter().map(|outcome| outcome[0]).collect();
        let floor = responses.iter().copied().fold(f64::INFINITY, f64::min);
        let at_floor = stats::average(&responses, Some(&pool.weights), |y| f64::from(y == floor));
        let rows = Errors {
            errors: &errors,
            predictions: &predictions,
            x: &pool.x,
            inputs: &inputs,
            two_sided: at_floor <= MOST_AT_FLOOR,
        };

        // Errors that are alike within a group make features seem to matter. They stay in only if
        // that narrows the intervals in parts that the spread did not see.
        let (plain, full) = exec.join(
            || Trial::new(pool, &rows, 1, exec),
            || Trial::new(pool, &rows, inputs.len(), exec),
        );
        let (plain, full) = (plain?, full?);
        let (mut best, used) =
            if full.loss < plain.loss { (full, inputs.len()) } else { (plain, 1) };
        if rows.two_sided {
            let even = Trial::new(pool, &Errors { two_sided: false, ..rows }, used, exec)?;
            best = if even.loss < CLEARLY_BETTER * best.loss { even } else { best };
        }

        // On the other scales a prediction grows with its exposure, however far.
        let mut trusted = Trusted::default();
        if scale == Scale::Linear {
            let margins = best.margins(&errors, &pool.weights);
            trusted = Trusted::new(&responses, &predictions, &margins, &pool.weights, MISS_CHARGE);
        }
        let scored = |y: f64, prediction, spreads| {
            let [low, high] = trusted.starts(prediction);
            score(scale.error(y, y.max(low).min(high)), spreads)
        };
        let held_out =
            outcomes.iter().zip(&best.spreads).map(|(&[y, held, _], &own)| scored(y, held, own));
        let fitted = outcomes.iter().enumerate().map(|(row, &[y, _, fitted])| {
            scored(y, fitted, best.spread.at(fitted, |at| rows.feature(row, at)))
        });
        let scores: Vec<f64> = held_out.chain(fitted).collect();
        let shares = [1.0 - pool.fitted_share, pool.fitted_share];
        let weights = shares.iter().flat_map(|share| pool.weights.iter().map(move |w| w * share));
        let (levels, scores) = quantiles(&scores, &weights.collect::<Vec<_>>());
        Ok(Self { spread: best.spread, trusted, levels, scores })
    }

    pub fn check(&self, width: usize) -> Result<()> {
        let paired = !self.levels.is_empty() && self.levels.len() == self.scores.len();
        intact(paired && self.levels.is_sorted(), "ascending levels, each with a score")?;
        let finite = self.scores[0] >= 0.0 && simd::all_finite(&self.scores);
        intact(finite && self.scores.is_sorted(), "finite scores that ascend from 0 or more")?;
        intact(self.trusted.0.iter().all(|end| !end.is_nan()), "a trusted range of numbers")?;
        self.spread.check(width)
    }

    /// The limits that lie `reach` spreads from `prediction`.
    #[inline]
    pub fn limits(
        &self,
        scale: Scale,
        prediction: f64,
        feature: impl Fn(usize) -> f64 + Copy,
        reach: f64,
    ) -> [f64; 2] {
        let [below, above] = self.spread.at(prediction, feature);
        let [low, high] = self.trusted.starts(prediction);
        [scale.shifted(low, reach * -below), scale.shifted(high, reach * above)]
    }

    /// How many spreads the interval reaches at `level`.
    pub fn reach(&self, level: f64) -> Result<f64> {
        let at = self.levels.partition_point(|&reached| reached < level - LEVEL_SLACK);
        self.scores.get(at).copied().ok_or_else(|| Error::Parameter {
            name: "level",
            accepted: format!(
                "at most {} unless the model is calibrated on more rows",
                (self.levels[at - 1] * 1e8).floor() / 1e8
            ),
            found: level.to_string(),
        })
    }
}

/// The spreads of each row, learnt without the row's part.
struct Trial {
    /// The spread of all rows.
    spread: Spread,
    spreads: Vec<[f64; 2]>,
    /// How many spreads the interval reaches at the usual level.
    reach: f64,
    /// The interval score of Gneiting and Raftery (2007): the width, plus a charge for each miss.
    loss: f64,
}

impl Trial {
    /// The spread may use the first `inputs` inputs.
    fn new(pool: &Pool, rows: &Errors<'_>, inputs: usize, exec: &Exec) -> Result<Self> {
        let whole = Spread::new(rows, &pool.weights, inputs, exec)?;
        let count = rows.errors.len();
        let (mut scores, mut spreads) = (vec![0.0; count], vec![[0.0; 2]; count]);
        for part in (0..PARTS).filter(|part| pool.parts.contains(part)) {
            let other = |(&own, &weight): (&usize, &f64)| if own == part { 0.0 } else { weight };
            let weights: Vec<f64> = pool.parts.iter().zip(&pool.weights).map(other).collect();
            let spread = Spread::new(rows, &weights, inputs, exec)?;
            for row in (0..count).filter(|&row| pool.parts[row] == part) {
                let [own, all] = [&spread, &whole]
                    .map(|spread| spread.at(rows.predictions[row], |at| rows.feature(row, at)));
                spreads[row] =
                    [0, 1].map(|at| own[at].max(all[at] / MOST_STRAY).min(all[at] * MOST_STRAY));
                scores[row] = score(rows.errors[row], spreads[row]);
            }
        }
        let [reach] = stats::quantiles(&scores, Some(&pool.weights), [USUAL_LEVEL]);
        let loss = |row: usize| {
            let (error, [below, above]) = (rows.errors[row], spreads[row].map(|own| reach * own));
            let miss = (error - above).max(-error - below).max(0.0);
            pool.weights[row] * (below + above + MISS_CHARGE * miss)
        };
        Ok(Self { spread: whole, loss: (0..count).map(loss).sum(), spreads, reach })
    }

    /// How far each row's interval reaches below and above at the usual level. A side with over
    /// half the misses, as under skewed errors, reaches further, lest they be taken for strays.
    fn margins(&self, errors: &[f64], weights: &[f64]) -> Vec<[f64; 2]> {
        let reaches = [f64::min, f64::max].map(|one_side| {
            let pairs = errors.iter().zip(&self.spreads);
            let scores: Vec<f64> =
                pairs.map(|(&error, &own)| score(one_side(error, 0.0), own)).collect();
            let [reach] = stats::quantiles(&scores, Some(weights), [(1.0 + USUAL_LEVEL) / 2.0]);
            reach.max(self.reach)
        });
        self.spreads.iter().map(|own| [0, 1].map(|side| reaches[side] * own[side])).collect()
    }
}

/// An error in units of the spread on its side.
fn score(error: f64, spreads: [f64; 2]) -> f64 {
    if error == 0.0 { 0.0 } else { error.abs() / spreads[usize::from(error > 0.0)] }
}

/// The ascending scores, thinned, each with the level that it attains. The new row counts as one
/// more, with an unknown score, so the i-th of n attains i / (n + 1).
fn quantiles(scores: &[f64], weights: &[f64]) -> (Vec<f64>, Vec<f64>) {
    let total = simd::sum(weights) + 1.0;
    let (mut levels, mut kept): (Vec<f64>, Vec<f64>) = (Vec::new(), Vec::new());
    let (mut reached, mut settled) = (0.0, 0.0);
    for row in sort::argsort(scores) {
        reached += weights[row as usize];
        let level = reached / total;
        match levels.last() {
            Some(_) if 1.0 - level >= (1.0 - THINNING) * (1.0 - settled) => {
                levels.pop();
                kept.pop();
            }
            last => settled = last.copied().unwrap_or(0.0),
        }
        levels.push(level);
        kept.push(scores[row as usize]);
    }
    (levels, kept)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_level_gets_its_conformal_rank_or_slightly_more(count in 100..5000_u32, level in 0.01..0.99) {
            let ranks: Vec<f64> = (1..=count).rev().map(f64::from).collect();
            let (levels, scores) = quantiles(&ranks, &vec![1.0; ranks.len()]);
            let rank = Band { spread: Spread::default(), trusted: Trusted::default(), levels, scores }.reach(level)?;
            let rows = f64::from(count + 1);
            let exact = (level * rows).ceil();
            prop_assert!(exact <= rank && rank <= exact + THINNING * (rows - exact + 1.0));
        }
    }
}
