//! Robustness iterations: rows are weighed down by the bisquare of their residuals.
//! (Cleveland, 1979.)

use super::exact::{Lines, Smoother};
use super::field::{Fitted, Reader, at_rows, mesh_of};
use super::mesh::{Effort, Mesh};
use super::spikes;
use crate::num::simd;
use crate::{Exec, Result};

/// A row with a residual of this many times the median gets no weight.
pub const CUTOFF: f64 = 6.0;
/// "No weight" is this much, so that a neighbourhood of such rows alone falls back on them.
const NO_WEIGHT: f64 = 1e-100;
/// Residuals up to this many [`unit`]s are rounding.
const ROUNDING: f64 = 1e-13;
/// A mesh is held to this share of the median residual, or its errors would pass for outliers.
const MESH_SHARE: f64 = 0.05;
/// But it is not held to less than this.
const LEAST_TOLERANCE: f64 = 1e-10;

/// The outcome of the reweightings.
pub struct Robustness {
    /// The factor on each row's weight, in tree order.
    pub factors: Vec<f64>,
    /// The tolerance that suits the residuals' scale, at most the one asked for.
    pub tolerance: f64,
}

/// The size against which a residual is rounding: y's standard deviation, which is 1, unless
/// outliers have made that far larger than the other rows' distances from the median.
pub fn unit(plain: &Smoother) -> f64 {
    const DEVIATIONS: f64 = 1e3;
    let y = &plain.y[..plain.rows()];
    if 2 * y.iter().filter(|y| DEVIATIONS * y.abs() < 1.0).count() <= y.len() {
        return 1.0;
    }
    let deviation = median_size(y);
    if deviation > 0.0 { (DEVIATIONS * deviation).min(1.0) } else { 1.0 }
}

/// Reweighs the rows `rounds` times, on a mesh if `meshed`.
///
/// A huge outlier drags the first fit so far that the rows around it lose their weight too, and may
/// not win it back. So where one might have, the rounds are run again from a start without the
/// spikes, and that outcome is taken if it wins back more rows than it loses.
pub fn reweigh(
    plain: &Smoother,
    rounds: usize,
    mesh: (bool, f64),
    exec: &Exec,
) -> Result<Robustness> {
    /// Factors that differ by less agree on whether a row is an outlier.
    const AGREEMENT: f64 = 0.5;
    /// So many neighbours without weight are no outliers: something has dragged their fit.
    const SWAMPED: usize = 32;
    let unit = unit(plain);
    let (usual, extreme) = iterate(plain, plain.clone(), (rounds, unit), mesh, exec)?;
    let swamped = usual.factors.split(|&factor| factor > NO_WEIGHT).any(|run| run.len() >= SWAMPED);
    let share = spikes::share(plain).max(if swamped { spikes::CLUSTER_SHARE } else { 0.0 });
    if extreme * share <= CUTOFF {
        return Ok(usual);
    }
    let spikes = spikes::find(plain, share, ROUNDING * unit, exec)?;
    if !spikes.contains(&true) {
        return Ok(usual);
    }
    let start = reweighed(plain, spikes.iter().map(|&spike| if spike { NO_WEIGHT } else { 1.0 }));
    let (screened, _) = iterate(plain, start, (rounds, unit), mesh, &exec.silent())?;
    let changes = usual.factors.iter().zip(&screened.factors).map(|(before, after)| after - before);
    let won: f64 = changes.filter(|change| change.abs() >= AGREEMENT).map(f64::signum).sum();
    Ok(if won > 0.0 { screened } else { usual })
}

/// The outcome from a first fit by `smoother`, and the largest residual of any round over the
/// least typical one.
fn iterate(
    plain: &Smoother,
    mut smoother: Smoother,
    (rounds, unit): (usize, f64),
    (meshed, asked): (bool, f64),
    exec: &Exec,
) -> Result<(Robustness, f64)> {
    let mut robustness = Robustness { factors: vec![1.0; plain.rows()], tolerance: asked };
    let (effort, rounding) = (meshed.then_some(Effort::ROWS_ONLY), ROUNDING * unit);
    let (mut done, mut largest, mut least) = (0, 0.0_f64, unit);
    while done < rounds {
        let tolerance = robustness.tolerance;
        let mesh = mesh_of(&Fitted::new(&smoother, tolerance), effort, exec)?;
        let residuals = residuals(&smoother, mesh.as_ref(), exec)?;
        let scale = typical_size(&residuals, rounding);
        robustness.tolerance = (MESH_SHARE * scale).max(LEAST_TOLERANCE * unit).min(asked);
        if meshed && tolerance > 2.0 * robustness.tolerance && scale > rounding {
            continue;
        }
        let [low, high] = simd::range(&residuals);
        (largest, least) = (largest.max(-low).max(high), least.min(scale.max(rounding)));
        let per_cutoff = 1.0 / (CUTOFF * scale.max(rounding));
        robustness.factors =
            residuals.into_iter().map(|residual| bisquare(residual.abs() * per_cutoff)).collect();
        done += 1;
        if done < rounds {
            smoother = reweighed(plain, robustness.factors.iter().copied());
        }
        exec.advance(1);
    }
    Ok((robustness, largest / least))
}

#[inline]
fn bisquare(u: f64) -> f64 {
    /// R snaps the weight to 1 and to 0 this near to either end.
    const SNAP: f64 = 0.001;
    let weight = if u <= SNAP { 1.0 } else { (1.0 - u * u).powi(2) };
    if u > 1.0 - SNAP { NO_WEIGHT } else { weight }
}

/// `plain` with its weights multiplied by `factors`, which are in tree order.
pub fn reweighed(plain: &Smoother, factors: impl ExactSizeIterator<Item = f64>) -> Smoother {
    let weights =
        Lines::new(factors.zip(plain.weights.iter()).map(|(factor, weight)| factor * weight));
    Smoother { weights: weights.into(), ..plain.clone() }
}

/// Each row's residual, in tree order.
pub fn residuals(smoother: &Smoother, mesh: Option<&Mesh>, exec: &Exec) -> Result<Vec<f64>> {
    let (fitted, y) = (Fitted::new(smoother, 0.0), &smoother.y[..]);
    if mesh.is_some() || !smoother.fits_in_batches() {
        return at_rows(
            &fitted,
            mesh,
            smoother.typical_neighbours(),
            exec,
            |position, [fit, ..]| y[position] - fit,
        );
    }
    /// A task of this many rows takes some tens of microseconds.
    const TASK_ROWS: usize = 1024;
    let mut residuals = vec![0.0; smoother.rows()];
    exec.chunks(&mut residuals, TASK_ROWS, |start, out| {
        let columns =
            [0, 1, 2].map(|axis| &smoother.tree.column(axis.min(smoother.dims() - 1))[start..]);
        smoother.fit_batch(&columns, out);
        let mut reader = None;
        for (position, out) in (start..).zip(out) {
            if out.is_nan() {
                let reader = reader.get_or_insert_with(|| Reader::new(Some(&fitted), None));
                *out = reader.read(&smoother.point(position))[0];
            }
            *out = y[position] - *out;
        }
    })?;
    Ok(residuals)
}

/// The median size of `residuals`; or the mean, if most rows are fitted exactly.
pub fn typical_size(residuals: &[f64], rounding: f64) -> f64 {
    let median = median_size(residuals);
    if median > rounding { median } else { crate::num::stats::average(residuals, None, f64::abs) }
}

fn median_size(residuals: &[f64]) -> f64 {
    // The bits of numbers without a sign sort as the numbers do, and faster.
    let mut sizes: Vec<u64> = residuals.iter().map(|residual| residual.abs().to_bits()).collect();
    let (below, &mut upper, _) = sizes.select_nth_unstable(residuals.len() / 2);
    let lower =
        below.iter().copied().max().filter(|_| residuals.len().is_multiple_of(2)).unwrap_or(upper);
    f64::midpoint(f64::from_bits(lower), f64::from_bits(upper))
}

/// Responses whose plain fit varies as the robust one does, from its `fits` and `factors`.
/// (Cleveland, Grosse and Shyu, 1992.)
pub fn pseudo_responses(plain: &Smoother, fits: &[f64], factors: &[f64]) -> Lines {
    /// The slope below is positive unless half the rows are nearly cut off.
    const LEAST_SLOPE: f64 = 0.05;
    let residuals: Vec<f64> = plain.y.iter().zip(fits).map(|(y, fit)| y - fit).collect();
    let weighed: Vec<f64> = residuals
        .iter()
        .zip(plain.weights.iter())
        .map(|(residual, weight)| residual * weight.sqrt())
        .collect();
    let rounding = ROUNDING * unit(plain);
    let per_cutoff = 1.0 / (CUTOFF * typical_size(&weighed, rounding).max(rounding));
    // The slope of the bisquare's influence function.
    let slope_at = |(residual, factor): (&f64, &f64)| {
        let slope = factor.sqrt() * (1.0 - 5.0 * (residual * per_cutoff).powi(2));
        if *factor > NO_WEIGHT { slope } else { 0.0 }
    };
    let slopes: Vec<f64> = weighed.iter().zip(factors).map(slope_at).collect();
    let slope = (simd::sum(&slopes) / slopes.len() as f64).max(LEAST_SLOPE);
    let rows = fits.iter().zip(residuals).zip(factors);
    Lines::new(rows.map(|((fit, residual), factor)| fit + factor * residual / slope))
}
