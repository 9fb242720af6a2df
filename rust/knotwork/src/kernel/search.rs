//! The search for a bandwidth: a scan of a log grid, then golden sections.
//!
//! Cross-validation losses often have several minima, so a local search alone would not do.

use crate::Result;

/// Refinement stops at a bracket this wide in log bandwidth. No loss tells closer ones apart.
const RESOLUTION: f64 = 0.005;
/// The smaller part of a golden section.
const GOLDEN: f64 = 0.381_966_011_250_105_1;

/// The outcome of [`minimise`].
#[derive(Clone, Debug, PartialEq)]
pub struct Search {
    /// The bandwidth with the least loss.
    pub best: f64,
    /// Every bandwidth tried, in ascending order, with its loss.
    pub curve: Vec<(f64, f64)>,
    /// Whether the best is an end of the range, so that a better one may lie outside.
    pub at_limit: bool,
}

/// Finds the bandwidth between `low` and `high` with the least `loss`, scanning `per_octave`
/// bandwidths for each doubling. A loss that is not finite is the worst, and ties go to the larger
/// bandwidth.
///
/// ```
/// let found = knotwork::kernel::search::minimise(0.1, 10.0, 2.0, |h| Ok((h - 3.0).powi(2)))?;
/// assert!((found.best / 3.0 - 1.0).abs() < 0.005 && !found.at_limit);
/// # Ok::<(), knotwork::Error>(())
/// ```
///
/// # Errors
/// The first error that `loss` returns.
pub fn minimise(
    low: f64,
    high: f64,
    per_octave: f64,
    mut loss: impl FnMut(f64) -> Result<f64>,
) -> Result<Search> {
    let span = (high / low).ln().max(0.0);
    // The slack keeps rounding in `span` from changing the grid when the data are rescaled.
    let steps = (span * per_octave / std::f64::consts::LN_2 - RESOLUTION).ceil().max(0.0) as usize;
    let step = span / steps.max(1) as f64;
    let mut curve = Vec::new();
    let mut try_at = |position: f64| -> Result<f64> {
        let bandwidth = low * position.exp();
        let value = loss(bandwidth)?;
        curve.push((bandwidth, value));
        Ok(if value.is_finite() { value } else { f64::INFINITY })
    };
    let (mut best, mut least) = (0.0, f64::INFINITY);
    for position in (0..=steps).map(|index| index as f64 * step) {
        let value = try_at(position)?;
        if value <= least {
            (best, least) = (position, value);
        }
    }
    let (mut left, mut right) = ((best - step).max(0.0), (best + step).min(span));
    while right - left > RESOLUTION {
        let upwards = right - best > best - left + f64::EPSILON.sqrt();
        let position = best + GOLDEN * (if upwards { right } else { left } - best);
        let value = try_at(position)?;
        if value < least {
            (left, right) = if upwards { (best, right) } else { (left, best) };
            (best, least) = (position, value);
        } else {
            (left, right) = if upwards { (left, position) } else { (position, right) };
        }
    }
    curve.sort_by(|a, b| a.0.total_cmp(&b.0));
    let at_limit = best < RESOLUTION || best > span - RESOLUTION;
    Ok(Search { best: low * best.exp(), curve, at_limit })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_lower_of_two_minima_beside_failures() {
        let dip = |h: f64, at: f64| (h / at).ln().powi(2);
        let loss = |h| Ok(if h < 0.02 { f64::NAN } else { dip(h, 0.1).min(0.3 + dip(h, 5.0)) });
        let found = minimise(0.01, 100.0, 2.0, loss).unwrap();
        assert!((found.best / 0.1).ln().abs() < RESOLUTION && !found.at_limit);
    }

    #[test]
    fn a_flat_loss_gives_the_upper_limit() {
        let found = minimise(1.0, 8.0, 2.0, |_| Ok(1.0)).unwrap();
        assert!((found.best - 8.0).abs() < 1e-12 && found.at_limit);
        assert_eq!(minimise(2.0, 2.0, 2.0, |_| Ok(1.0)).unwrap().curve, [(2.0, 1.0)]);
    }
}
