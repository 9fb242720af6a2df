//! Cross-validation of a trend filter, with folds that respect the order of the points.

use super::curve::Curve;
use super::series::{Limits, Rows, Series};
use crate::num::folds::Fold;
use crate::num::{simd, stats};
use crate::sparse::path::CrossValidation;
use crate::{Exec, Result};

/// A fold's fit need only rank the penalties.
const FOLD_TOL: f64 = 1e-6;
/// Once one point in this many is a knot, fits are slow, and an error that is rising will not fall
/// again.
const CROWDED: f64 = 1.0 / 8.0;
/// Thinned folds stop at this share of knots. Lighter penalties would all interpolate the few
/// points, so their errors would say nothing of a fit to all of them.
pub(super) const SATURATED: f64 = 0.5;

/// Folds that test every `count`-th run of `block` neighbouring positions.
pub(super) fn ordered_folds(rows: &Rows, series: &Series, count: usize, block: usize) -> Vec<Fold> {
    let inner = series.len().saturating_sub(2);
    let block = block.min(inner / count).max(1);
    folds_by(rows, series, count.min(inner), |fold, point| {
        Some((point - 1) / block % count == fold)
    })
}

/// Folds that train on every `stride`-th position, and test those midway between.
pub(super) fn thinned_folds(
    rows: &Rows,
    series: &Series,
    count: usize,
    stride: usize,
) -> Vec<Fold> {
    let count = count.min(stride);
    folds_by(rows, series, count, |fold, point| {
        let phase = (point + fold * stride / count) % stride;
        (phase == 0 || phase == stride / 2).then_some(phase != 0)
    })
}

/// `tests` says whether a fold tests a point or trains on it, if either. Both ends always train, so
/// no test is an extrapolation, and rows at one position stay together.
fn folds_by(
    rows: &Rows,
    series: &Series,
    count: usize,
    tests: impl Fn(usize, usize) -> Option<bool>,
) -> Vec<Fold> {
    let mut folds = vec![Fold { train: Vec::new(), test: Vec::new() }; count];
    let mut point = 0;
    for row in rows.order.iter().map(|&row| row as usize) {
        point += usize::from(point + 1 < series.len() && rows.x[row] >= series.x[point + 1]);
        let is_end = point == 0 || point + 1 == series.len();
        for (at, fold) in folds.iter_mut().enumerate() {
            match if is_end { Some(false) } else { tests(at, point) } {
                Some(true) => fold.test.push(row),
                Some(false) => fold.train.push(row),
                None => {}
            }
        }
    }
    folds
}

/// The share of the largest fusion at which nearly every point is a knot. Each of the k + 1 running
/// sums in the dual spans the series at the one end, and a single spacing at the other.
pub(super) fn smallest_share(series: &Series, degree: usize) -> f64 {
    let x = &series.x[..series.len()];
    let spacings: Vec<f64> = x.windows(2).map(|pair| pair[1] - pair[0]).collect();
    let [typical] = stats::quantiles(&spacings, None, [0.5]);
    0.01 * (typical / (x[x.len() - 1] - x[0])).powi(degree as i32) / x.len() as f64
}

/// The held-out error at each of the falling `fusions`, up to where more would be pointless, and
/// the share of the points that are knots at each. That share stops at `most_knots`.
pub(super) fn cross_validate(
    rows: &Rows,
    folds: &[Fold],
    degree: usize,
    fusions: &[f64],
    (limits, most_knots): (Limits, f64),
    exec: &Exec,
) -> Result<(CrossValidation, Vec<f64>)> {
    let series = exec.each(folds, |fold| {
        let mut trains = vec![false; rows.x.len()];
        fold.train.iter().for_each(|&row| trains[row] = true);
        Ok(rows.series(&|row| trains[row]))
    })?;
    let mut paths: Vec<_> = series.iter().map(|series| series.path(degree)).collect();
    let (limits, total) =
        (Limits { tol: limits.tol.max(FOLD_TOL), ..limits }, simd::sum(&rows.weights));
    let mut curve = CrossValidation { penalties: vec![Vec::new()], errors: vec![Vec::new()] };
    let (mut best, mut shares) = ((f64::INFINITY, 0.0), Vec::new());
    exec.plan(fusions.len());
    for (step, &fusion) in fusions.iter().enumerate() {
        let scores = exec.sized(100.0 * rows.x.len() as f64).each(
            paths.iter_mut().zip(&series).zip(folds),
            |((path, series), fold)| {
                // The loss is a sum, so the penalty shrinks with the weight that is left to fit.
                let fit = path.fit(fusion * simd::sum(&series.weights) / total, limits, exec)?;
                let (squares, weight) =
                    fold.test.iter().fold((0.0, 0.0), |(squares, weight), &row| {
                        (
                            squares
                                + rows.weights[row]
                                    * (rows.y[row] - predict(&fit.curve, rows, row)).powi(2),
                            weight + rows.weights[row],
                        )
                    });
                Ok((squares / weight, fit.curve.knots().len() as f64 / series.len() as f64))
            },
        )?;
        exec.advance(1);
        curve.penalties[0].push(fusion);
        curve.errors[0].push(scores.iter().map(|&(error, _)| error).collect());
        let (mean, error) = curve.mean_and_error(0, step);
        if mean < best.0 {
            best = (mean, error);
        }
        let rising =
            step > 0 && mean > curve.mean_and_error(0, step - 1).0 && mean > best.0 + 2.0 * best.1;
        let share = scores.iter().map(|&(_, share)| share).fold(1.0, f64::min);
        shares.push(share);
        if share >= if rising { CROWDED } else { most_knots } {
            break;
        }
    }
    Ok((curve, shares))
}

/// With even spacing a held-out point lies exactly on any step between its neighbours. It gets the
/// mean of the two sides, or rounding would pick one.
fn predict(curve: &Curve, rows: &Rows, row: usize) -> f64 {
    let x = rows.x[row];
    if curve.degree > 0 {
        return curve.at(x);
    }
    let reach = rows.resolution(x) + 4.0 * f64::EPSILON * x.abs();
    curve.at(x - reach).midpoint(curve.at(x + reach))
}
