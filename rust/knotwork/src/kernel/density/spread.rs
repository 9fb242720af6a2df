//! The robust measure of a column's spread that every bandwidth rule starts from.

use super::points::Points;
use super::window::{Window, sift};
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
const RUN_ROWS: usize = 1 << 16;
/// The sample's quantiles miss the column's by this share about once in 1,000 times, and then the
/// whole column is searched.
const SAMPLE_MARGIN: f64 = 0.0125;

/// The lesser of the standard deviation and the interquartile range / 1.349. If there is an atom,
/// such as a heap of zeros, the spread of the other rows may stand in for the second. The result is
/// 0 only for a constant column.
pub(super) fn robust_sd(values: &[f64], weights: Option<&[f64]>, exec: &Exec) -> Result<f64> {
    let (rows, exec) = (values.len() as f64, &exec.sized(values.len() as f64));
    let Survey { sd, quantiles: [low, high] } = survey(values, weights, [0.25, 0.75], exec)?;
    let sd = sd * (rows / (rows - 1.0).max(1.0)).sqrt();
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
    let median = survey(values, weights, [0.5; 2], exec)?.quantiles[0];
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

struct Survey {
    sd: f64,
    /// NumPy's and R's for equal weights: the mean of the step quantile function over a stretch of
    /// one mean weight. The order of tied rows does not matter to that.
    quantiles: [f64; 2],
}

/// Surveys a column. A long one is read from memory once, and only a little of it is kept.
fn survey(
    values: &[f64],
    weights: Option<&[f64]>,
    shares: [f64; 2],
    exec: &Exec,
) -> Result<Survey> {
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
        let parts = exec.ranges(values.len(), RUN_ROWS, |run| {
            sift(&values[run.clone()], weights.map(|all| &all[run]), ends)
        })?;
        let quantile = |side: usize| {
            Window::joined(parts.iter().map(|part| &part.0[side])).mean(stretch(shares[side]))
        };
        if let (Some(low), Some(high)) = exec.join(|| quantile(0), || quantile(1)) {
            let [mean, square] =
                [0, 1].map(|power| parts.iter().map(|part| part.1[power]).sum::<f64>() / total);
            let sd = (square - mean * mean).sqrt();
            // Squares that overflow or vanish take the slower way, which rescales them.
            let sd = if (1e-100..1e100).contains(&sd) {
                sd
            } else {
                stats::mean_and_sd(values, weights).1
            };
            return Ok(Survey { sd, quantiles: [low, high] });
        }
    }
    let all = || Window {
        below: 0.0,
        values: values.to_vec(),
        weights: weights.unwrap_or_default().to_vec(),
    };
    let quantiles = shares.map(|share| all().mean(stretch(share)).unwrap_or(values[0]));
    Ok(Survey { sd: stats::mean_and_sd(values, weights).1, quantiles })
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
                    survey(&values, weights, [0.25, 0.75], &Exec::default()).unwrap().quantiles,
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
