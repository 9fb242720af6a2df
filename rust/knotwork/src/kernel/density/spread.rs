//! The robust measure of a column's spread that every bandwidth rule starts from.

use super::points::Points;
use crate::num::{simd, sort, stats};
use crate::{Exec, Result};

/// The interquartile range of the standard normal distribution.
const NORMAL_IQR: f64 = 1.349;
/// A tie at the median that holds this share of the weight is an atom, which squeezes the quartiles.
const ATOM_SHARE: f64 = 0.251;
/// Rows enough to see that a column may have an atom.
const GLANCE_ROWS: usize = 256;
/// Longer columns are narrowed down with a sample before they are sorted.
const SAMPLE_ROWS: usize = 1 << 14;
/// The sample's quantiles miss the column's by this share with a chance of about 1e-5.
const SAMPLE_MARGIN: f64 = 0.0175;

/// The lesser of the standard deviation and the interquartile range / 1.349. If there is an atom,
/// such as a heap of zeros, the spread of the other rows may stand in for the second. The result is
/// 0 only for a constant column.
pub(super) fn robust_sd(values: &[f64], weights: Option<&[f64]>, exec: &Exec) -> Result<f64> {
    let (rows, exec) = (values.len() as f64, &exec.sized(values.len() as f64));
    let quartiles = || quantiles(values, weights, [0.25, 0.75], exec);
    let (sd, quartiles) = exec.join(|| stats::mean_and_sd(values, weights).1, quartiles);
    let (sd, [low, high]) = (sd * (rows / (rows - 1.0).max(1.0)).sqrt(), quartiles?);
    let mut spread = (high - low) / NORMAL_IQR;
    if spread < sd
        && let Some((others, share)) = beside_atom(values, weights, exec)?
    {
        spread = spread.max(share.sqrt() * robust_sd(&others.values, others.weights(), exec)?);
    }
    Ok(if spread > 0.0 { sd.min(spread) } else { sd })
}

/// If there is an atom, the other rows and their share of the weight.
fn beside_atom(
    values: &[f64],
    weights: Option<&[f64]>,
    exec: &Exec,
) -> Result<Option<(Points, f64)>> {
    let glance = sort::sorted(&thinned(values, GLANCE_ROWS));
    let longest = glance.chunk_by(|a, b| a == b).map(<[f64]>::len).max().unwrap_or(0);
    if longest < (glance.len() / 16).max(2) {
        return Ok(None);
    }
    let median = quantiles(values, weights, [0.5; 2], exec)?[0];
    let rows: Vec<usize> = (0..values.len()).filter(|&row| values[row] != median).collect();
    let others = Points::pick(&[values], weights, &rows);
    let share = others.total_weight() / weights.map_or(values.len() as f64, simd::sum);
    let tied = values.len() - rows.len() > 1;
    Ok((tied && !rows.is_empty() && share <= 1.0 - ATOM_SHARE).then_some((others, share)))
}

/// About `rows` of the values, evenly spaced. An odd stride avoids most periodic patterns.
fn thinned(values: &[f64], rows: usize) -> Vec<f64> {
    values.iter().copied().step_by((values.len() / rows) | 1).collect()
}

/// Quantiles that are NumPy's and R's for equal weights: the mean of the step quantile function
/// over a stretch of one mean weight. The order of tied rows does not matter to that.
fn quantiles(
    values: &[f64],
    weights: Option<&[f64]>,
    shares: [f64; 2],
    exec: &Exec,
) -> Result<[f64; 2]> {
    let total = weights.map_or(values.len() as f64, simd::sum);
    let mean_weight = total / values.len() as f64;
    let stretch = |share: f64| [0.0, mean_weight].map(|end| share * (total - mean_weight) + end);
    if values.len() > 4 * SAMPLE_ROWS {
        let thin = |all: &[f64]| thinned(all, SAMPLE_ROWS);
        let [low, high] = shares.map(|share| [share - SAMPLE_MARGIN, share + SAMPLE_MARGIN]);
        let ends = stats::quantiles(
            &thin(values),
            weights.map(thin).as_deref(),
            [low[0], low[1], high[0], high[1]],
        );
        let brackets = [[ends[0], ends[1]], [ends[2], ends[3]]];
        let parts = exec.ranges(values.len(), 1 << 16, |run| {
            brackets.map(|ends| {
                Window::of(&values[run.clone()], weights.map(|all| &all[run.clone()]), ends)
            })
        })?;
        let found = exec.map(2, |side| {
            Window::joined(parts.iter().map(|part| &part[side])).mean(stretch(shares[side]))
        })?;
        if let [Some(low), Some(high)] = found[..] {
            return Ok([low, high]);
        }
    }
    let all = Window {
        below: 0.0,
        values: values.to_vec(),
        weights: weights.unwrap_or_default().to_vec(),
    };
    Ok(shares.map(|share| all.mean(stretch(share)).unwrap_or(values[0])))
}

/// The values between two ends, with their weights if there are any, and the weight below.
#[derive(Default)]
struct Window {
    below: f64,
    values: Vec<f64>,
    weights: Vec<f64>,
}

impl Window {
    fn of(values: &[f64], weights: Option<&[f64]>, [low, high]: [f64; 2]) -> Self {
        const BITS: usize = u64::BITS as usize;
        let mut window = Self::default();
        simd::vectorize(
            #[inline(always)]
            || {
                for (first, run) in (0..).step_by(BITS).zip(values.chunks(BITS)) {
                    let (mut below, mut inside) = (0u64, 0u64);
                    for (index, &value) in run.iter().enumerate() {
                        below += u64::from(value < low);
                        inside |= u64::from((value >= low) & (value <= high)) << index;
                    }
                    window.below += weights.map_or(below as f64, |weights| {
                        run.iter()
                            .zip(&weights[first..])
                            .map(|(&x, &w)| if x < low { w } else { 0.0 })
                            .sum()
                    });
                    while inside != 0 {
                        let index = inside.trailing_zeros() as usize;
                        inside &= inside - 1;
                        window.values.push(run[index]);
                        window.weights.extend(weights.map(|weights| weights[first + index]));
                    }
                }
            },
        );
        window
    }

    fn joined<'a>(parts: impl Iterator<Item = &'a Self>) -> Self {
        parts.fold(Self::default(), |mut all, part| {
            all.below += part.below;
            all.values.extend(&part.values);
            all.weights.extend(&part.weights);
            all
        })
    }

    /// The mean value over a stretch of cumulative weight, if the window holds it.
    fn mean(&self, [from, to]: [f64; 2]) -> Option<f64> {
        // Running sums that miss an end of the stretch by rounding alone have reached it.
        let slack = 1e-6 * (to - from);
        let (mut reached, mut origin, mut excess) = (self.below, None, 0.0);
        let mut take = |value: f64, weight: f64| {
            let overlap = (reached + weight).min(to) - reached.max(from);
            reached += weight;
            // Measuring from the first value keeps ties exact.
            if overlap > slack {
                excess += overlap * (value - *origin.get_or_insert(value));
            }
            reached >= to - slack
        };
        let held = if self.weights.is_empty() {
            let (mut values, rank) = (self.values.clone(), (from - self.below) as usize);
            (rank < values.len()).then_some(())?;
            let (_, &mut value, above) = values.select_nth_unstable_by(rank, f64::total_cmp);
            take(value, rank as f64 + 1.0)
                || (!above.is_empty() && take(simd::range(above)[0], 1.0))
        } else {
            sort::argsort(&self.values)
                .iter()
                .any(|&row| take(self.values[row as usize], self.weights[row as usize]))
        };
        origin.filter(|_| held && self.below <= from).map(|origin| origin + excess / (to - from))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quartiles_interpolate_with_and_without_the_sample() {
        for rows in [2, 7, 100_002] {
            let values: Vec<f64> = (0..rows).map(|row| f64::from(row * 7919 % rows * 3)).collect();
            let expected = [0.75, 2.25].map(|share| share * f64::from(rows - 1));
            for weights in [None, Some(&vec![0.5; values.len()][..])] {
                assert_eq!(
                    quantiles(&values, weights, [0.25, 0.75], &Exec::default()).unwrap(),
                    expected
                );
            }
        }
    }

    #[test]
    fn ties_and_an_outlier_leave_a_sensible_spread() {
        let mut values = vec![0.0; 80];
        values.extend((1..20).map(f64::from).chain([1e9]));
        let spread = robust_sd(&values, None, &Exec::serial()).unwrap();
        assert!((1.0..10.0).contains(&spread));
        assert_eq!(robust_sd(&[3.0; 5], None, &Exec::serial()).unwrap(), 0.0);
    }
}
