//! Sheather and Jones's (1991) solve-the-equation bandwidth for a Gaussian kernel on a line.
//!
//! The best bandwidth is (2√π n ψ₄)^(−1/5), where ψᵣ = ∫ f f⁽ʳ⁾ is estimated from all pairs of
//! points with a pilot bandwidth. Pairs are counted in bins whose width follows the pilot and which
//! exist only near points, so an outlier cannot coarsen them.

use std::f64::consts::PI;

use crate::num::{simd, sort};
use crate::{Exec, Result};

/// Bins in one pilot bandwidth; they move the answer by about 0.02%.
const BINS: f64 = 32.0;
/// Pairs more bins apart than this, 8 pilot bandwidths, add nothing.
const LAGS: usize = 256;
/// The iteration is a contraction, and stops when a step changes the bandwidth by this share.
const CONVERGED: f64 = 1e-5;
const MAX_STEPS: usize = 100;

/// Sorted points, each with its weight and with the part of it that is not a mirror image's.
struct Line(Vec<(f64, [f64; 2])>);

/// The bandwidth for `values`, of which the first `rows` are data and the rest their mirror images.
/// `spread` is their robust standard deviation, and the answer is at least `floor`.
pub(super) fn sheather_jones(
    values: &[f64],
    weights: Option<&[f64]>,
    rows: usize,
    [spread, floor]: [f64; 2],
    exec: &Exec,
) -> Result<f64> {
    let weight = |row: usize| weights.map_or(1.0, |weights| weights[row]);
    let total: f64 = (0..rows).map(weight).sum();
    let order = sort::argsort(values);
    let point = |row: usize| {
        (values[row], [weight(row) / total, if row < rows { weight(row) / total } else { 0.0 }])
    };
    // An image across another column's bound repeats a value of this one, and must not count twice.
    let [low, high] = simd::range(&values[..rows]);
    let counts = |&row: &usize| row < rows || values[row] <= low || values[row] >= high;
    let line = Line(order.iter().map(|&row| row as usize).filter(counts).map(point).collect());
    // From here on bandwidths are in units of `spread`, so that high powers cannot overflow.
    let (n, floor) = (rows as f64, floor / spread);
    let psi = |order: i32, pilot: f64| {
        // A derivative sees the rounding step more keenly than the density does.
        let pilot = pilot.max(1.5 * floor);
        line.pair_sum(order, pilot * spread).abs() / pilot.powi(order + 1) * n / (n - 1.0).max(1.0)
    };
    let ratio = psi(4, 1.24 * n.powf(-1.0 / 7.0)) / psi(6, 1.23 * n.powf(-1.0 / 9.0));
    let pilot_factor = 1.357 * ratio.powf(1.0 / 7.0);
    let mut bandwidth = n.powf(-0.2);
    for _ in 0..MAX_STEPS {
        exec.check()?;
        let roughness = psi(4, pilot_factor * bandwidth.powf(5.0 / 7.0));
        // Mirrored uniform data have no roughness at all.
        let next = (2.0 * PI.sqrt() * n * roughness).powf(-0.2).min(2.0);
        if (next / std::mem::replace(&mut bandwidth, next) - 1.0).abs() < CONVERGED {
            break;
        }
    }
    Ok(bandwidth.max(floor) * spread)
}

impl Line {
    /// Σᵢⱼ wᵢ wⱼ φ⁽ʳ⁾((xᵢ − xⱼ) / pilot) for r = 4 or 6, by linear binning.
    fn pair_sum(&self, order: i32, pilot: f64) -> f64 {
        let derivative = |lag: usize| {
            let t = ((lag as f64 - LAGS as f64) / BINS).powi(2);
            let hermite =
                if order == 4 { (t - 6.0) * t + 3.0 } else { ((t - 15.0) * t + 45.0) * t - 15.0 };
            hermite * (-0.5 * t).exp() / (2.0 * PI).sqrt()
        };
        let taps: Vec<f64> = (0..=2 * LAGS).map(derivative).collect();
        let (scale, mut total) = (BINS / pilot, 0.0);
        let mut bins = [Vec::new(), Vec::new()];
        for run in self.0.chunk_by(|a, b| (b.0 - a.0) * scale < LAGS as f64) {
            if let [(_, [all, own])] = run {
                total += all * own * taps[LAGS];
                continue;
            }
            let length = ((run[run.len() - 1].0 - run[0].0) * scale) as usize + 2;
            for (side, bins) in bins.iter_mut().enumerate() {
                bins.clear();
                bins.resize(length + 2 * LAGS, 0.0);
                for (x, weights) in run {
                    let position = (x - run[0].0) * scale;
                    let (bin, above) = (position as usize, position - position as usize as f64);
                    bins[LAGS + bin] += weights[side] * (1.0 - above);
                    bins[LAGS + bin + 1] += weights[side] * above;
                }
            }
            let [all, own] = &bins;
            let filled = all.windows(taps.len()).zip(&own[LAGS..]).filter(|(_, own)| **own > 0.0);
            total += filled.map(|(near, own)| own * simd::dot(near, &taps)).sum::<f64>();
        }
        total
    }
}
