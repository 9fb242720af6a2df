//! Choosing a density's bandwidth by a [`Rule`].

use std::f64::consts::SQRT_2;

use super::bandwidth::{Rule, Scale};
use super::bounds::Region;
use super::estimate::{Arranged, Settings};
use super::plug_in::sheather_jones;
use super::points::Points;
use super::spread::robust_sd;
use super::ties::Untied;
use crate::error::{intact, require};
use crate::kernel::metric::on_sphere;
use crate::kernel::search::{Search, minimise};
use crate::kernel::{Kernel, Metric};
use crate::report::Table;
use crate::{Exec, Result};

/// A search first covers this factor below the rule of thumb, and goes on by the same factor while
/// the best is at the bottom, as it is for tight clusters far apart.
const DESCENT: f64 = 16.0;
const MAX_DESCENTS: usize = 8;
/// The largest multiple of the rule of thumb that is tried.
const LARGEST: f64 = 8.0;
/// The tolerance of sums in a search. The criteria are flat near their best, the more so on large
/// data, which only few columns can have in reasonable time.
pub(super) fn search_rtol(dims: usize) -> f64 {
    if dims <= 2 { 1e-8 } else { 1e-6 }
}
/// The likelihood has a background of this share of one row, spread over a box ten standard
/// deviations wide, so that an outlier's cost is bounded and cannot dictate the bandwidth.
const BACKGROUND: f64 = 1e-3;
/// Points are mirrored at the bounds for a search if they are within this many rules of thumb.
const MIRRORED: f64 = 12.0;

/// The record of a search over multiples of a rule of thumb.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub(super) struct Tuning {
    /// The bandwidths tried, as multiples of the one chosen, in ascending order.
    pub multiples: Vec<f64>,
    #[serde(with = "crate::serial::reals")]
    pub losses: Vec<f64>,
    /// Whether the best was the least that was tried, with no rounding step to explain that.
    pub at_limit: bool,
}

impl Tuning {
    /// The best multiple of a rule of thumb, no less than `floor`.
    pub fn search(
        floor: f64,
        exec: &Exec,
        mut loss: impl FnMut(f64) -> Result<f64>,
    ) -> Result<(f64, Self)> {
        const USUAL_STEPS: usize = 26;
        exec.plan(USUAL_STEPS);
        let mut loss = |multiple| loss(multiple).inspect(|_| exec.advance(1));
        let (mut low, mut high, mut curve) = (1.0, LARGEST, Vec::new());
        let mut descents = 0;
        let (best, at_limit) = loop {
            low = floor.max(low / DESCENT);
            let Search { best, curve: more, at_limit } =
                minimise(low, high.max(low), 2.0, &mut loss)?;
            curve.extend(more);
            descents += 1;
            let at_bottom = at_limit && best < SQRT_2 * low && low > floor;
            if !at_bottom || descents == MAX_DESCENTS {
                break (best, at_bottom);
            }
            high = SQRT_2 * low;
        };
        curve.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (multiples, losses) =
            curve.into_iter().map(|(multiple, loss)| (multiple / best, loss)).unzip();
        Ok((best, Self { multiples, losses, at_limit }))
    }

    pub fn check(&self) -> Result<()> {
        intact(self.multiples.len() == self.losses.len(), "one loss for each bandwidth tried")
    }

    /// The curve, with the bandwidths of the first column, for which `chosen` won.
    pub fn table(&self, chosen: f64) -> Table {
        let bandwidths = self.multiples.iter().map(|multiple| multiple * chosen);
        Table::default()
            .with("bandwidth", bandwidths)
            .with("multiple", self.multiples.clone())
            .with("loss", self.losses.clone())
    }

    pub fn warning(&self) -> Option<String> {
        let advice = "the data may lie on a curve or on a few values; consider giving a bandwidth";
        self.at_limit.then(|| format!("the bandwidth search ended at its lower limit: {advice}"))
    }
}

/// A rule of thumb's Gaussian bandwidth for a spread of 1. The other rules start from the default.
pub(super) fn thumb(rule: Rule, rows: f64, dims: usize) -> f64 {
    let power = -1.0 / (dims as f64 + 4.0);
    match rule {
        Rule::Scott => rows.powf(power),
        Rule::Silverman => (rows * (dims as f64 + 2.0) / 4.0).powf(power),
        _ => 0.9 * rows.powf(power),
    }
}

/// The robust standard deviation of each column, or 0 if it is constant. On the sphere, both
/// columns get the spread along the surface.
pub(super) fn spreads(points: &Points, metric: Metric, exec: &Exec) -> Result<Vec<f64>> {
    let (columns, exec) = (points.columns(), &exec.sized(5.0 * points.values.len() as f64));
    if metric != Metric::Haversine {
        return exec.each(columns, |column| robust_sd(column, points.weights(), exec));
    }
    let places: Vec<_> =
        columns[0].iter().zip(columns[1]).map(|(&a, &b)| on_sphere(a, b)).collect();
    let along = |axis: usize| {
        robust_sd(&places.iter().map(|p| p[axis]).collect::<Vec<_>>(), points.weights(), exec)
    };
    let squares: f64 = exec.each(0..3, along)?.iter().map(|sd| sd * sd).sum();
    Ok(vec![(0.5 * squares).sqrt(); 2])
}

/// A constant column has no scale to follow, so it gets that of its own unit, or enough to keep a
/// kernel clear of the rounding of its `value`.
pub(super) fn or_unit(spread: f64, value: f64) -> f64 {
    const CLEAR: f64 = 1e-12;
    if spread.is_normal() { spread } else { (CLEAR * value.abs()).max(1.0) }
}

/// The bandwidth of each column for the kernel in `settings`.
pub(super) fn select(
    rule: Rule,
    points: &Points,
    region: Option<&Region>,
    settings: Settings,
    exec: &Exec,
) -> Result<(Vec<f64>, Option<Tuning>)> {
    let (dims, metric) = (points.dims(), settings.metric);
    let to_kernel =
        |sds: Vec<f64>| sds.iter().map(|sd| sd / settings.kernel.axis_sd(metric, dims)).collect();
    if matches!(rule, Rule::Auto | Rule::Scott | Rule::Silverman) {
        let factor = thumb(rule, points.rows as f64, dims);
        let columns = spreads(points, metric, exec)?.into_iter().zip(points.columns());
        let sds = columns.map(|(spread, column)| factor * or_unit(spread, column[0]));
        return Ok((to_kernel(sds.collect()), None));
    }
    let selector = Selector::new(points, region, settings, exec)?;
    let (sds, tuning) = match rule {
        _ if selector.varying.is_empty() => (selector.start.clone(), None),
        Rule::SheatherJones => (selector.plug_in(exec)?, None),
        _ => selector.cross_validate(rule, exec).map(|(sds, tuning)| (sds, Some(tuning)))?,
    };
    Ok((to_kernel(sds), tuning))
}

/// The data as the selectors see them. Its bandwidths are Gaussian ones.
struct Selector {
    settings: Settings,
    /// The untied rows, then their mirror images.
    points: Points,
    rows: usize,
    /// The columns that are not constant.
    varying: Vec<usize>,
    spreads: Vec<f64>,
    floors: Vec<f64>,
    rounded: bool,
    /// The rule of thumb, raised to the floors.
    start: Vec<f64>,
}

impl Selector {
    fn new(
        points: &Points,
        region: Option<&Region>,
        settings: Settings,
        exec: &Exec,
    ) -> Result<Self> {
        let Untied { points, mut floors, rounded } =
            Untied::new(&points.columns(), points.weights());
        if settings.metric == Metric::Haversine {
            floors = vec![floors[0].max(floors[1]); 2];
        }
        let (rows, spreads) = (points.rows, spreads(&points, settings.metric, exec)?);
        let varying: Vec<usize> =
            (0..spreads.len()).filter(|&axis| spreads[axis].is_normal()).collect();
        let factor = thumb(Rule::Auto, rows as f64, varying.len());
        let start: Vec<f64> = spreads
            .iter()
            .zip(&floors)
            .zip(points.columns())
            .map(|((&sd, &floor), column)| floor.max(factor * or_unit(sd, column[0])))
            .collect();
        let points = match region {
            Some(region) => region
                .mirrored_once(&points, &start.iter().map(|h| MIRRORED * h).collect::<Vec<_>>())?,
            None => points,
        };
        Ok(Self { settings, points, rows, varying, spreads, floors, rounded, start })
    }

    fn plug_in(&self, exec: &Exec) -> Result<Vec<f64>> {
        let flat = self.settings.metric != Metric::Haversine;
        require(flat, "bandwidth", "another rule or an angle, on the sphere", "sheather_jones")?;
        // A column's own best bandwidth shrinks faster with n than that of several together.
        let widening = thumb(Rule::Scott, self.rows as f64, self.varying.len())
            / thumb(Rule::Scott, self.rows as f64, 1);
        exec.each(self.points.columns().into_iter().enumerate(), |(axis, column)| {
            if !self.varying.contains(&axis) {
                return Ok(self.start[axis]);
            }
            let scales = [self.spreads[axis], self.floors[axis]];
            Ok(widening * sheather_jones(column, self.points.weights(), self.rows, scales, exec)?)
        })
    }

    fn cross_validate(&self, rule: Rule, exec: &Exec) -> Result<(Vec<f64>, Tuning)> {
        let (dims, all) = (self.varying.len(), self.points.columns());
        let mut settings =
            Settings::new(self.settings.kernel, self.settings.metric, search_rtol(dims));
        if rule == Rule::LeastSquares {
            // Only the Gaussian's square integrates to a kernel sum.
            settings.kernel = Kernel::Gaussian;
            settings.metric = if settings.metric == Metric::Haversine {
                settings.metric
            } else {
                Metric::Euclidean
            };
        }
        let values = self.varying.iter().flat_map(|&axis| all[axis]).copied().collect();
        let points =
            Points { rows: self.points.rows, values, weights: self.points.weights.clone() };
        let unit = settings.kernel.axis_sd(settings.metric, dims);
        let scale = Scale::of_columns(
            self.varying.iter().map(|&axis| self.start[axis] / unit).collect(),
            settings.metric,
        );
        let criterion = Criterion::new(Arranged::new(&points, &scale, settings, exec)?, self);
        let floors = self.varying.iter().map(|&axis| self.floors[axis] / self.start[axis]);
        let floor = if self.rounded { floors.fold(0.0, f64::max) } else { 0.0 };
        let (best, tuning) = Tuning::search(floor, exec, |multiple| match rule {
            Rule::LeastSquares => criterion.squared_error(multiple, exec),
            _ => criterion.negative_log_likelihood(multiple, exec),
        })?;
        let multiple = |axis| if self.varying.contains(&axis) { best } else { 1.0 };
        let sds =
            (0..all.len()).map(|axis| self.floors[axis].max(multiple(axis) * self.start[axis]));
        Ok((sds.collect(), tuning))
    }
}

/// Leave-one-out losses, with densities measured in units of the columns' spreads.
struct Criterion {
    arranged: Arranged,
    /// The weight of each point in tree order; 0 for a mirror image.
    weights: Vec<f64>,
    total: f64,
    log_unit: f64,
    background: f64,
}

impl Criterion {
    fn new(arranged: Arranged, selector: &Selector) -> Self {
        let (order, all) = (arranged.sources.tree().order(), arranged.sources.weights());
        let own = |(&row, &weight): (&u32, &f64)| {
            if (row as usize) < selector.rows { weight } else { 0.0 }
        };
        let weights: Vec<f64> = order.iter().zip(all).map(own).collect();
        let log_unit = selector.varying.iter().map(|&axis| selector.spreads[axis].ln()).sum();
        let box_volume = 10f64.powi(selector.varying.len() as i32);
        let background = BACKGROUND / (selector.rows as f64 * box_volume);
        Self { total: crate::num::simd::sum(&weights), arranged, weights, log_unit, background }
    }

    /// The weighted mean over the rows of `term(log sum of the others' kernels, weight, log peak)`,
    /// where each kernel has mass 1.
    fn mean(
        &self,
        multiple: f64,
        exec: &Exec,
        term: impl Fn(f64, f64, f64) -> f64 + Sync,
    ) -> Result<f64> {
        let engine = self.arranged.engine(multiple, exec)?;
        let (logs, log_peak) =
            (engine.sum.leave_one_out_in_tree_order(exec)?, self.log_unit - engine.log_mass);
        let parts = exec.ranges(logs.len(), 4096, |run| {
            let rows = logs[run.clone()]
                .iter()
                .zip(&self.weights[run])
                .filter(|(_, weight)| **weight > 0.0);
            rows.map(|(log, &weight)| weight * term(log + log_peak, weight, log_peak)).sum::<f64>()
        })?;
        Ok(parts.iter().sum::<f64>() / self.total)
    }

    fn others(&self, weight: f64) -> f64 {
        (self.total - weight).max(f64::EPSILON * self.total)
    }

    fn negative_log_likelihood(&self, multiple: f64, exec: &Exec) -> Result<f64> {
        let floor = self.background.ln();
        self.mean(multiple, exec, |log, weight, _| {
            self.log_unit - super::log_add(log - self.others(weight).ln(), floor)
        })
    }

    /// ∫ f̂² − 2 mean f̂₋ᵢ(xᵢ). Two Gaussians convolve to one that is √2 times as wide.
    fn squared_error(&self, multiple: f64, exec: &Exec) -> Result<f64> {
        let square = self.mean(SQRT_2 * multiple, exec, |log, weight, peak| {
            (log.exp() + weight * peak.exp()) / self.total
        })?;
        Ok(square
            - 2.0 * self.mean(multiple, exec, |log, weight, _| log.exp() / self.others(weight))?)
    }
}
