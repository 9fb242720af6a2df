//! Weighted statistics of values without NaN. `None` for the weights means that all are equal.

use super::{simd, sort};

/// The weighted mean. It is exact for constant values, and loses nothing to a large offset.
pub fn mean(values: &[f64], weights: Option<&[f64]>) -> f64 {
    let origin = values.first().copied().unwrap_or(f64::NAN);
    origin + average(values, weights, |value| value - origin)
}

/// The weighted mean and standard deviation, whose divisor is the total weight.
/// No square overflows or vanishes, whatever the scale.
pub fn mean_and_sd(values: &[f64], weights: Option<&[f64]>) -> (f64, f64) {
    let centre = mean(values, weights);
    let [low, high] = simd::range(values);
    let unit = power_of_two_near(high - low);
    let inverse = 1.0 / unit;
    (centre, unit * average(values, weights, |value| ((value - centre) * inverse).powi(2)).sqrt())
}

/// The weighted mean of `term(value)`.
#[inline]
pub fn average(values: &[f64], weights: Option<&[f64]>, term: impl Fn(f64) -> f64) -> f64 {
    const RUN: usize = 256;
    let mut terms = [0.0; RUN];
    let mut total = 0.0;
    for (at, run) in values.chunks(RUN).enumerate() {
        let terms = &mut terms[..run.len()];
        terms.iter_mut().zip(run).for_each(|(to, &value)| *to = term(value));
        total += match weights {
            None => simd::sum(terms),
            Some(weights) => simd::dot(terms, &weights[at * RUN..][..run.len()]),
        };
    }
    total / weights.map_or(values.len() as f64, simd::sum)
}

/// A power of two within a factor of 2 of `scale`, or 1 if that is 0. Dividing by it is exact.
pub fn power_of_two_near(scale: f64) -> f64 {
    if scale > 0.0 {
        f64::from_bits(scale.clamp(1e-300, 1e300).to_bits() & (0x7ff << 52))
    } else {
        1.0
    }
}

/// For each share, the least value with at least that share of the weight at or below it.
pub fn quantiles<const N: usize>(
    values: &[f64],
    weights: Option<&[f64]>,
    shares: [f64; N],
) -> [f64; N] {
    // A running sum that misses the share by rounding alone has reached it.
    const SLACK: f64 = 1.0 - 1e-12;
    let Some(weights) = weights else {
        let mut values = values.to_vec();
        let count = values.len();
        return shares.map(|share| {
            let rank = ((share * SLACK * count as f64).ceil() as usize).clamp(1, count);
            *values.select_nth_unstable_by(rank - 1, f64::total_cmp).1
        });
    };
    let (order, total) = (sort::argsort(values), simd::sum(weights));
    shares.map(|share| {
        let mut reached = 0.0;
        let row = order.iter().find(|&&row| {
            reached += weights[row as usize];
            reached >= share * SLACK * total
        });
        row.or(order.last()).map_or(f64::NAN, |&row| values[row as usize])
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn whole_weights_equal_repeats(rows in prop::collection::vec((-50..50, 1..4_usize), 1..40), share in 0.0..=1.0) {
            let (values, weights): (Vec<f64>, Vec<f64>) = rows.iter().map(|&(v, w)| (f64::from(v), w as f64)).unzip();
            let repeated: Vec<f64> = rows.iter().flat_map(|&(v, w)| vec![f64::from(v); w]).collect();
            prop_assert_eq!(quantiles(&values, Some(&weights), [share]), quantiles(&repeated, None, [share]));
            let (weighted, plain) = (mean_and_sd(&values, Some(&weights)), mean_and_sd(&repeated, None));
            prop_assert!((weighted.0 - plain.0).abs() < 1e-12 && (weighted.1 - plain.1).abs() < 1e-12);
        }
    }

    #[test]
    fn extreme_scales_keep_their_spread() {
        for scale in [1e-200, 1e200] {
            let sd = mean_and_sd(&[-scale, scale], None).1;
            assert!((sd / scale - 1.0).abs() < 1e-15);
        }
    }
}
