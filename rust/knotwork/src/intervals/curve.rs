//! One factor of a spread: a positive, piecewise linear function of one input.

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::error::intact;
use crate::num::sort;

/// A curve is fitted to the totals in this many bins of an input, not to its rows.
const BINS: usize = 65;
/// The fewest rows in a bin, which keeps the end knots away from stray values.
const BIN_ROWS: usize = 8;
/// The numbers of knots that are tried. Each divides the bins evenly.
const KNOT_COUNTS: [usize; 5] = [2, 3, 5, 9, 17];
/// Each knot is drawn towards 1 as if by this many rows, so that no factor is 0.
const PRIOR_ROWS: f64 = 2.0;
/// Multiplicative updates converge slowly, but to well within the sampling error by then.
const UPDATES: usize = 30;

/// A function through `factors` at `knots`, and flat beyond them. A category's knots are its codes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Curve {
    /// The input: a feature, or the prediction if `None`.
    pub feature: Option<usize>,
    knots: Vec<f64>,
    factors: Vec<f64>,
    /// The factor where the input is missing.
    gap: f64,
}

impl Curve {
    pub fn check(&self, width: usize) -> Result<()> {
        intact(self.feature.is_none_or(|at| at < width), "a spread that depends on a feature")?;
        let paired = !self.knots.is_empty() && self.knots.len() == self.factors.len();
        let ascending = self.knots.is_sorted_by(|a, b| a < b);
        intact(paired && ascending, "ascending knots in a spread, each with a factor")?;
        let positive = |factor: &f64| *factor > 0.0 && factor.is_finite();
        intact(self.factors.iter().all(positive) && positive(&self.gap), "positive spreads")
    }

    /// The knots on either side of `value`, and its share of the way between them.
    #[inline]
    fn locate(&self, value: f64) -> (usize, usize, f64) {
        let after = self.knots.partition_point(|&knot| knot <= value);
        let (left, right) = (after.saturating_sub(1), after.min(self.knots.len() - 1));
        let (from, to) = (self.knots[left], self.knots[right]);
        (left, right, if left == right { 0.0 } else { (value - from) / (to - from) })
    }

    #[inline]
    pub fn at(&self, value: f64) -> f64 {
        if value.is_nan() { self.gap } else { self.between(self.locate(value)) }
    }

    #[inline]
    fn between(&self, (left, right, share): (usize, usize, f64)) -> f64 {
        (1.0 - share) * self.factors[left] + share * self.factors[right]
    }
}

/// One input of the held-out rows, in bins of about equal counts that keep ties together.
pub(super) struct Input {
    feature: Option<usize>,
    is_category: bool,
    /// The median of each bin.
    centres: Vec<f64>,
    /// Each row's bin; gaps are in one past the last.
    bins: Vec<u32>,
}

/// The weight of a bin's rows, and their weighted sum.
#[derive(Clone, Copy, Default)]
struct Total {
    weight: f64,
    sum: f64,
}

impl Total {
    /// The fall in the gamma deviance when the mean of these rows is `factor` in place of 1.
    fn gain(self, factor: f64) -> f64 {
        2.0 * (self.sum * (1.0 - 1.0 / factor) - self.weight * factor.ln())
    }
}

impl Input {
    pub fn new(feature: Option<usize>, values: &[f64], levels: Option<usize>) -> Self {
        let mut centres: Vec<f64> = (0..levels.unwrap_or(0)).map(|code| code as f64).collect();
        let mut starts = centres.clone();
        if levels.is_none() {
            let known: Vec<f64> = values.iter().copied().filter(|v| v.is_finite()).collect();
            let sorted = sort::sorted(&known);
            let (count, bins) = (sorted.len(), (sorted.len() / BIN_ROWS).clamp(2, BINS));
            let mut start = 0;
            while start < count {
                let last = sorted[(start + count.div_ceil(bins)).min(count) - 1];
                let tied = sorted.partition_point(|&value| value < last)
                    ..sorted.partition_point(|&value| value <= last);
                // A value that fills a bin alone, such as that of a flag, gets its own.
                let alone = tied.start > start && tied.len() >= count.div_ceil(bins);
                let end = if alone { tied.start } else { tied.end };
                starts.push(sorted[start]);
                centres.push(sorted[(start + end) / 2]);
                start = end;
            }
        }
        let bin = |&value: &f64| match value.is_nan() {
            true => starts.len() as u32,
            false => starts.partition_point(|&start| start <= value).saturating_sub(1) as u32,
        };
        let bins = values.iter().map(bin).collect();
        Self { feature, is_category: levels.is_some(), centres, bins }
    }

    /// The curve that best follows `sizes`, whose mean is 1, and its fall in deviance less `charge`
    /// for each free value. It is `None` unless that is positive.
    pub fn best_curve(&self, sizes: &[f64], weights: &[f64], charge: f64) -> Option<(f64, Curve)> {
        let bins = self.centres.len();
        let mut totals = vec![Total::default(); bins + 1];
        for ((&bin, size), weight) in self.bins.iter().zip(sizes).zip(weights) {
            totals[bin as usize].weight += weight;
            totals[bin as usize].sum += weight * size;
        }
        let filled = totals[..bins].iter().filter(|total| total.weight > 0.0).count();
        let counts = match self.is_category {
            true => vec![bins],
            false => KNOT_COUNTS.map(|count| count.min(bins)).to_vec(),
        };
        let scored = counts.chunk_by(|a, b| a == b).filter(|_| filled > 0).map(|same| {
            let curve = self.curve(&totals, same[0]);
            let inputs = self.centres.iter().chain([&f64::NAN]);
            let gain: f64 = totals.iter().zip(inputs).map(|(t, &at)| t.gain(curve.at(at))).sum();
            let free = same[0].min(filled) - 1 + usize::from(totals[bins].weight > 0.0);
            (gain - charge * free.max(1) as f64, curve)
        });
        scored.filter(|(gain, _)| *gain > 0.0).max_by(|a, b| a.0.total_cmp(&b.0))
    }

    /// The curve with `count` knots that has the greatest gamma likelihood, by the multiplicative
    /// updates of non-negative matrix factorisation.
    fn curve(&self, totals: &[Total], count: usize) -> Curve {
        let bins = self.centres.len();
        let knot = |at: usize| self.centres[at * (bins - 1) / (count - 1).max(1)];
        let mut curve = Curve {
            feature: self.feature,
            knots: (0..count).map(knot).collect(),
            factors: vec![1.0; count],
            gap: (totals[bins].sum + PRIOR_ROWS) / (totals[bins].weight + PRIOR_ROWS),
        };
        let places: Vec<_> = self.centres.iter().map(|&centre| curve.locate(centre)).collect();
        let pull = |Total { weight, sum }, factor: f64| [sum / (factor * factor), weight / factor];
        let prior = Total { weight: PRIOR_ROWS, sum: PRIOR_ROWS };
        for _ in 0..if count == bins { 1 } else { UPDATES } {
            let mut pulls: Vec<[f64; 2]> = curve.factors.iter().map(|&f| pull(prior, f)).collect();
            for (&total, &(left, right, share)) in totals.iter().zip(&places) {
                let [up, down] = pull(total, curve.between((left, right, share)));
                for (knot, share) in [(left, 1.0 - share), (right, share)] {
                    pulls[knot][0] += share * up;
                    pulls[knot][1] += share * down;
                }
            }
            curve.factors.iter_mut().zip(pulls).for_each(|(f, [up, down])| *f *= up / down);
        }
        curve
    }
}
