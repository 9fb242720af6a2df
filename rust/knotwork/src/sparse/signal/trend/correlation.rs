//! How far the noise of a series is correlated, from its variogram: the variance of its second
//! differences at lags of 1, 2, 4 and so on.
//!
//! That is flat for independent noise. For correlated noise it rises by about twice for each octave,
//! ever less, and levels off. For a smooth signal or clean steps it rises ever more steeply.

use super::series::Series;
use crate::num::stats;

/// A rise over the first octave that is this small shows independent noise.
const INDEPENDENT: f64 = 1.1;
/// A later one this small shows that the correlation has ended.
const LEVEL: f64 = 1.35;
/// A greater rise is signal, and so is a second that passes the first by the factor `STEEPER`.
const SIGNAL: f64 = 4.5;
const STEEPER: f64 = 1.45;
/// Short steps reach the median only at longer lags than the mean. Within this lag, it then gains
/// this factor on the mean.
const SHORT_LAG: usize = 8;
const STEPS: f64 = 1.6;
/// Noise is spread evenly: the mean of its squares is about 2.2 times their median, or this with
/// heavy tails. Peaks and bursts give more. Chance adds the second number over the root of the count.
const UNEVEN: [f64; 2] = [3.0, 13.0];
/// The fewest points that thinning may leave.
const FEWEST: usize = 12;

/// The spacing, in points, at which those midway between others have noise of their own. It is 1 if
/// neighbours are alike through the signal alone.
pub(super) fn stride(series: &Series) -> usize {
    if series.len() < 4 * FEWEST {
        return 1;
    }
    let (mut lag, mut first_rise, mut before) = (1, 0.0, variogram(series, 1));
    let mut gain = 1.0;
    while 2 * lag * FEWEST <= series.len() {
        let next = variogram(series, 2 * lag);
        let [rise, median_rise] = [0, 1].map(|at| next[at] / before[at]);
        gain *= median_rise / rise;
        let uneven = UNEVEN[0] + UNEVEN[1] / (series.len() as f64).sqrt();
        if (lag <= SHORT_LAG && gain > STEPS) || (lag > 1 && next[0] > uneven * next[1]) {
            return 1;
        }
        let steeper = lag == 2 && rise > STEEPER * first_rise;
        let noisy = rise <= SIGNAL && median_rise <= SIGNAL && !steeper;
        if !noisy || (lag == 1 && rise < INDEPENDENT) {
            return if lag > 2 { lag } else { 1 };
        }
        if lag > 1 && rise <= LEVEL {
            return 2 * lag;
        }
        (lag, first_rise, before) = (2 * lag, rise, next);
    }
    lag
}

/// The mean and the median square by which a point misses the line through those `lag` before and
/// after it, scaled to the variance of one point.
fn variogram(series: &Series, lag: usize) -> [f64; 2] {
    let Series { x, y, weights, .. } = series;
    let square = |at: usize| {
        let (left, right) = (at - lag, at + lag);
        let share = (x[at] - x[left]) / (x[right] - x[left]);
        let variance = 1.0 / weights[at]
            + (1.0 - share).powi(2) / weights[left]
            + share * share / weights[right];
        (y[at] - y[left] - share * (y[right] - y[left])).powi(2) / variance
    };
    let squares: Vec<f64> = (lag..y.len() - lag).map(square).collect();
    [stats::mean(&squares, None), stats::quantiles(&squares, None, [0.5])[0]]
}
