//! Chooses a bandwidth or a span by leave-one-out or generalised cross-validation.
//!
//! The search halves the smoothing until no gain is left to hope for, then refines the best
//! bracket. With several columns, each one's bandwidth is moved on its own in between.

use std::f64::consts::SQRT_2;

use serde::{Deserialize, Serialize};

use super::axes::Axes;
use super::exact::{FULL_DECAY, Scaled, Smoother, Span, Work, terms};
use super::field::mesh_pays;
use super::held_out::{self, HeldOut, Shortcuts, Sites};
use super::params::Criterion;
use crate::kernel::search::minimise;
use crate::kernel::{Kernel, Metric};
use crate::{Exec, Result};

/// Mean squared errors below this, in variances of y, are rounding, and count as equal.
const PERFECT: f64 = 1e-20;
/// Up to this many rows, every score is exact to rounding.
const EXACT_ROWS: usize = 600;
/// With three or more axes, one score may take this many nanoseconds, or `LEAST_SAMPLE` fits.
const SCORE_TIME: f64 = 6e7;
const LEAST_SAMPLE: usize = 500;
/// A row this many spreads from every other, for each √axis, is an extrapolation and not scored.
const ISOLATED: f64 = 2.0;
/// With more columns, all bandwidths keep the proportions of the columns' spreads.
const MAX_SEPARATE_COLUMNS: usize = 24;
/// The smoothing is halved at most this often.
const MAX_HALVINGS: usize = 48;
/// The steps that a search is expected to take, for the progress bar.
const STEPS: usize = 20;

/// The cross-validation curve.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Curve {
    pub criterion: Criterion,
    /// Whether the scores are mean absolute errors, as in a robust fit, and not squared ones.
    pub absolute: bool,
    /// The spans that were tried, or the factors on the chosen bandwidths; ascending.
    pub tried: Vec<f64>,
    /// Their scores, for y in its standard deviations.
    #[serde(with = "crate::serial::reals")]
    pub scores: Vec<f64>,
}

/// Where the bulk of the rows lie.
pub struct Bulk {
    /// For each feature, a scale like its standard deviation that outliers do not move.
    pub spreads: Vec<f64>,
    /// For each feature, a range that holds most rows, or everything for a category.
    pub ranges: Vec<[f64; 2]>,
}

#[derive(Clone, Copy, Debug)]
struct Score {
    loss: f64,
    /// The mean share of a row in its own fit.
    share: f64,
}

/// Scores smoothers of the same rows and weights.
pub struct Tuner<'a> {
    base: &'a Smoother,
    axes: &'a Axes,
    criterion: Criterion,
    absolute: bool,
    sites: Sites,
    /// The positions that are scored.
    scored: Vec<u32>,
    /// The size of the residuals at the best smoothing so far.
    noise: f64,
    steps: usize,
    exec: &'a Exec,
}

impl<'a> Tuner<'a> {
    /// With `absolute`, errors are not squared and rows count equally, whatever their weights.
    pub fn new(
        base: &'a Smoother,
        (axes, bulk): (&'a Axes, &Bulk),
        (criterion, absolute): (Criterion, bool),
        exec: &'a Exec,
    ) -> Result<Self> {
        let (sites, rows) = (Sites::new(base), base.rows());
        let affordable =
            if base.dims() <= 2 { rows } else { (SCORE_TIME / base.cost(rows)) as usize };
        let sample = affordable.max(LEAST_SAMPLE).min(rows);
        let mut scored: Vec<u32> = match sample == rows {
            true => (0..rows as u32).collect(),
            false => {
                (0..sample).map(|at| sites.sorted[(2 * at + 1) * rows / (2 * sample)]).collect()
            }
        };
        scored.sort_unstable();

        let in_spreads = Smoother { distance: axes.distance(&bulk.spreads), ..base.clone() };
        let mut work = Work::default();
        let mut isolated = Vec::new();
        for (axis, feature) in axes.features().enumerate() {
            let ([low, high], spread, column) =
                (bulk.ranges[feature], bulk.spreads[feature], base.tree.column(axis));
            for &position in scored
                .iter()
                .filter(|&&at| !(low - spread..=high + spread).contains(&column[at as usize]))
            {
                exec.check()?;
                let gap = in_spreads.isolation(&base.point(position as usize), &mut work);
                if gap > ISOLATED * ISOLATED * base.dims() as f64 {
                    isolated.push(position);
                }
            }
        }
        isolated.sort_unstable();
        isolated.dedup();
        if isolated.len() < scored.len() {
            scored.retain(|position| isolated.binary_search(position).is_err());
        }
        exec.plan(STEPS);
        Ok(Self { base, axes, criterion, absolute, sites, scored, noise: 1.0, steps: 0, exec })
    }

    /// The best span, and the curve.
    pub fn span(mut self) -> Result<(f64, Curve)> {
        /// By here the fit is nearly one global polynomial.
        const WIDEST: f64 = 2.0;
        let (base, rows) = (self.base, self.base.rows());
        let narrowest = ((terms(base.dims(), base.degree) + 2) as f64 / rows as f64).min(WIDEST);
        let smoother = |span: f64| Smoother { span: Some(Span::new(span, rows)), ..base.clone() };
        let mut tried = self.descend(&smoother, [narrowest, WIDEST])?;
        let best = self.refine(&smoother, [narrowest, WIDEST], 2.0, &mut tried)?;
        Ok((best, self.curve(tried, 1.0)))
    }

    /// The best bandwidth for each feature, starting from their `spreads`, and the curve.
    pub fn bandwidths(mut self, spreads: &[f64]) -> Result<(Vec<f64>, Curve)> {
        /// With a standard deviation of this many spreads, the kernel is nearly flat.
        const WIDEST: f64 = 16.0;
        let (base, axes) = (self.base, self.axes);
        let unit = 1.0 / base.kernel.axis_sd(Metric::Euclidean, base.dims());
        let mut scales: Vec<f64> = spreads.iter().map(|spread| unit * spread).collect();
        let ray = |scales: Vec<f64>| {
            move |factor: f64| {
                let factors =
                    axes.distance(&scales).0.iter().map(|inverse| inverse / factor).collect();
                Smoother { distance: Scaled(factors), ..base.clone() }
            }
        };
        let mut limits = [WIDEST * 0.5_f64.powi(MAX_HALVINGS as i32), WIDEST];
        let mut tried = self.descend(&ray(scales.clone()), limits)?;
        let mut bracket = 2.0;
        if (2..=MAX_SEPARATE_COLUMNS).contains(&axes.varying().len()) {
            let (factor, mut least) = best_of(&tried);
            let widest: Vec<f64> = scales.iter().map(|scale| WIDEST * scale).collect();
            scales.iter_mut().for_each(|scale| *scale *= factor);
            // Fine steps are worth their time for a few columns only.
            let steps = [2.0, SQRT_2, SQRT_2.sqrt(), SQRT_2.sqrt().sqrt()];
            for &step in &steps[..if axes.varying().len() <= 3 { 4 } else { 2 }] {
                for feature in axes.varying() {
                    least =
                        self.move_column(&mut scales, (feature, widest[feature]), step, least)?;
                }
            }
            (tried, limits, bracket) = (vec![(1.0, least)], [0.25, 4.0], SQRT_2);
            for factor in [0.5, 1.0 / SQRT_2, SQRT_2, 2.0] {
                tried.push((factor, self.score(&ray(scales.clone())(factor))?.loss));
            }
        }
        let best = self.refine(&ray(scales.clone()), limits, bracket, &mut tried)?;
        Ok((scales.iter().map(|scale| scale * best).collect(), self.curve(tried, best)))
    }

    /// Scores ever smaller halves of the upper limit.
    fn descend(
        &mut self,
        smoother: &dyn Fn(f64) -> Smoother,
        [lowest, highest]: [f64; 2],
    ) -> Result<Vec<(f64, f64)>> {
        /// Beyond this mean share, the fit all but interpolates.
        const SATURATED: f64 = 0.9;
        // Until the fit has this many degrees of freedom, a rising score may hide finer structure.
        let rows = self.base.rows() as f64;
        let thorough = (200.0 / rows).clamp(0.02, 0.5);
        let (mut tried, mut value) = (Vec::new(), highest);
        let mut previous = Score { loss: f64::INFINITY, share: 0.0 };
        loop {
            let score = self.score(&smoother(value))?;
            tried.push((value, score.loss));
            let hopeless = score.share > thorough
                && score.loss > previous.loss.max(best_of(&tried).1 * (1.0 + 0.25 * thorough));
            // Once each place is fitted from its own rows alone, nothing changes any more.
            let settled = value < 0.01 * highest
                && self.base.span.is_none()
                && (score.share - previous.share).abs() <= 1e-9 * score.share
                && score.share * rows > 0.9 * self.sites.count as f64;
            if hopeless
                || settled
                || score.share > SATURATED
                || score.loss <= PERFECT
                || value <= lowest
                || self.sites.count == 1
            {
                return Ok(tried);
            }
            (previous, value) = (score, (0.5 * value).max(lowest));
        }
    }

    /// Searches within a factor `bracket` of the best that was `tried`, and returns the best of all.
    fn refine(
        &mut self,
        smoother: &dyn Fn(f64) -> Smoother,
        [lowest, highest]: [f64; 2],
        bracket: f64,
        tried: &mut Vec<(f64, f64)>,
    ) -> Result<f64> {
        // The curve is flat at its minimum, so values this close in their logs share one score.
        let resolution = if self.base.dims() == 1 { 0.01 } else { 0.05 };
        let (best, least) = best_of(tried);
        if least > PERFECT && least.is_finite() {
            // Rows that enter a compact kernel one by one make the curve jagged where rows are sparse.
            let jagged = self.base.kernel.is_compact()
                && (self.base.rows() <= EXACT_ROWS
                    || self.base.dims() == 1 && self.base.span.is_none());
            let per_octave = if jagged { 6.0 } else { 1.0 / bracket.log2() };
            minimise(
                (best / bracket).max(lowest),
                (best * bracket).min(highest),
                per_octave,
                |value| {
                    if let Some(&(_, loss)) =
                        tried.iter().find(|(known, _)| (known / value).ln().abs() < resolution)
                    {
                        return Ok(loss);
                    }
                    tried.push((value, self.score(&smoother(value))?.loss));
                    Ok(tried[tried.len() - 1].1)
                },
            )?;
        }
        Ok(best_of(tried).0)
    }

    /// Moves one feature's bandwidth by factors of `step` while that lowers the score `least`.
    fn move_column(
        &mut self,
        scales: &mut [f64],
        (feature, widest): (usize, f64),
        step: f64,
        mut least: f64,
    ) -> Result<f64> {
        const MAX_MOVES: usize = 12;
        // A gain of far less than one degree of freedom would only let the bandwidth drift.
        let enough = 1.0 - 0.05 / self.scored.len() as f64;
        let start = scales[feature];
        for step in [step, 1.0 / step] {
            for _ in 0..MAX_MOVES {
                let held = scales[feature];
                if step > 1.0 && held >= 0.999 * widest {
                    break;
                }
                scales[feature] = held * step;
                let loss = self
                    .score(&Smoother { distance: self.axes.distance(scales), ..self.base.clone() })?
                    .loss;
                if loss >= enough * least {
                    scales[feature] = held;
                    break;
                }
                least = loss;
            }
            if scales[feature] != start {
                break;
            }
        }
        Ok(least)
    }

    fn score(&mut self, smoother: &Smoother) -> Result<Score> {
        /// How many standard errors a mesh may be off, in one dimension and in two.
        const PRECISION: [f64; 2] = [0.02, 0.4];
        /// Gaussian heights below exp(−this − axes) move a fit by a few parts in a million.
        const QUICK_DECAY: f64 = 12.0;
        let (dims, exact) = (smoother.dims(), smoother.rows() <= EXACT_ROWS);
        let decay = if exact || smoother.kernel != Kernel::Gaussian {
            FULL_DECAY
        } else {
            (QUICK_DECAY + dims as f64).min(FULL_DECAY)
        };
        let neighbours = Smoother { decay, ..smoother.clone() }.typical_neighbours();
        let precision =
            PRECISION.get(dims - 1).filter(|_| !exact && mesh_pays(smoother, neighbours));
        let shortcuts =
            Shortcuts { mesh: precision.map(|precision| precision * self.noise), decay };
        let (criterion, absolute, weights) = (self.criterion, self.absolute, &smoother.weights[..]);
        let add = |sums: &mut [f64; 3], position: usize, row: HeldOut| {
            let error = if criterion == Criterion::Loo { row.left_out } else { row.residual };
            let (weight, loss) =
                if absolute { (1.0, error.abs()) } else { (weights[position], error * error) };
            *sums = [sums[0] + weight * loss, sums[1] + weight, sums[2] + row.share];
        };
        let runs = held_out::fold(
            smoother,
            (&self.sites, &self.scored),
            (shortcuts, neighbours),
            self.exec,
            add,
        )?;
        let [loss, weight, shares] =
            [0, 1, 2].map(|at| runs.iter().map(|sums| sums[at]).sum::<f64>());
        let (share, power) = (shares / self.scored.len() as f64, if absolute { 1 } else { 2 });
        let loss = match criterion {
            Criterion::Loo => loss / weight,
            // Near interpolation the quotient is 0 / 0, and often spuriously small.
            Criterion::Gcv if share > 0.9 => f64::INFINITY,
            Criterion::Gcv => loss / weight / (1.0 - share).powi(power),
        };
        let loss = if loss.is_nan() {
            f64::INFINITY
        } else {
            loss.max(PERFECT.powf(0.5 * f64::from(power)))
        };
        self.noise = self.noise.min(loss.powf(1.0 / f64::from(power))).max(1e-7);
        self.steps += 1;
        if self.steps >= STEPS {
            self.exec.plan(1);
        }
        self.exec.advance(1);
        Ok(Score { loss, share })
    }

    /// The curve of what was `tried`, in multiples of `unit`.
    fn curve(&self, mut tried: Vec<(f64, f64)>, unit: f64) -> Curve {
        self.exec.advance(STEPS.saturating_sub(self.steps).max(1));
        tried.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (tried, scores) = tried.into_iter().map(|(value, loss)| (value / unit, loss)).unzip();
        Curve { criterion: self.criterion, absolute: self.absolute, tried, scores }
    }
}

/// The largest value whose loss is the least but for rounding, and that loss.
fn best_of(tried: &[(f64, f64)]) -> (f64, f64) {
    const ROUNDING: f64 = 1.0 + 1e-9;
    let least = tried.iter().map(|entry| entry.1).fold(f64::INFINITY, f64::min);
    let equals = tried.iter().copied().filter(|entry| entry.1 <= least * ROUNDING);
    equals.fold((0.0, least), |best, entry| if entry.0 > best.0 { entry } else { best })
}
