//! Fitting: scales, tuning, robustness and the mesh, in that order.

use super::axes::{Axes, Response, Rows, check_magnitudes, in_row_order};
use super::exact::{Lines, Smoother, Work};
use super::field::{Fitted, Reader, mesh_of, mesh_pays};
use super::mesh::{Effort, MAX_DIMS, Mesh};
use super::model::{Model, Smoothers};
use super::params::{Bandwidth, Criterion, KernelRegression, Loess, Settings, Span, Surface};
use super::robust::{self, Robustness};
use super::tune::{Bulk, Curve, Tuner};
use crate::error::require;
use crate::kdtree::KdTree;
use crate::num::stats;
use crate::{Data, Error, Estimator, Exec, Frame, Gaps, Kind, Result, Schema, Task, Training};

/// The scale of a category: the standard deviation of an even indicator.
const CATEGORY_SCALE: f64 = 0.5;
/// The distance between the first and the last decile of a standard normal.
const DECILES_APART: f64 = 2.563;

impl Estimator for KernelRegression {
    type Model = Model;

    fn fit_data(&self, data: &Data<'_>, exec: &Exec) -> Result<Model> {
        let draft = Draft::new(data, self.settings()?, exec)?;
        let width = draft.schema.width();
        let (scales, curve) = match &self.bandwidth {
            Bandwidth::Fixed(bandwidth) => (vec![*bandwidth; width], None),
            Bandwidth::PerColumn(bandwidths) => {
                let accepted = format!("one number, or one for each of the {width} columns");
                require(bandwidths.len() == width, "bandwidth", &accepted, bandwidths)?;
                (bandwidths.clone(), None)
            }
            Bandwidth::Tuned(criterion) => {
                let bulk = draft.bulk();
                let base = draft.smoother(&bulk.spreads, None, exec)?;
                let tuner = Tuner::new(&base, (&draft.axes, &bulk), (*criterion, false), exec)?;
                let (bandwidths, curve) = tuner.bandwidths(&bulk.spreads)?;
                (bandwidths, Some(curve))
            }
        };
        draft.finish(Choice { scales, span: None, curve }, 0, self.keep_data, exec)
    }
}

impl Estimator for Loess {
    type Model = Model;

    fn fit_data(&self, data: &Data<'_>, exec: &Exec) -> Result<Model> {
        let mut draft = Draft::new(data, self.settings()?, exec)?;
        let rounds = if self.robust { self.iterations - 1 } else { 0 };
        if rounds > 0 {
            check_magnitudes(&draft.rows.y, || "y".into())?;
            // A huge outlier drags the mean so far that subtracting it would erase the other rows.
            [draft.response.centre] = stats::quantiles(&draft.rows.y, None, [0.5]);
        }
        let scale = |feature: usize| match draft.schema.features()[feature].levels() {
            _ if !self.normalize || draft.axes.varying().len() == 1 => 1.0,
            Some(_) => CATEGORY_SCALE,
            None => trimmed_sd(draft.rows.column(feature)),
        };
        let scales =
            exec.sized(5.0 * draft.rows.x.len() as f64).map(draft.schema.width(), scale)?;
        let (span, curve) = match self.span {
            Span::Fixed(span) => (span, None),
            Span::Tuned(criterion) => draft
                .tune_span(&scales, criterion, rounds, exec)
                .map(|(span, curve)| (span, Some(curve)))?,
        };
        draft.finish(Choice { scales, span: Some(span), curve }, rounds, self.keep_data, exec)
    }
}

impl Loess {
    /// The rough time of a fit to `x` in nanoseconds, or infinity if that depends on the values.
    pub fn cost(&self, x: &Frame<'_>) -> f64 {
        let numeric = x.columns().all(|column| !matches!(column.kind(), Kind::Category(_)));
        let plain = self.keep_data
            && self.surface != Surface::Interpolate
            && matches!(self.span, Span::Fixed(_));
        if !(plain && numeric && x.width() <= 3) {
            return f64::INFINITY;
        }
        let (rows, fits) =
            (x.rows() as f64, if self.robust { self.iterations as f64 } else { 1.0 });
        rows * x.width() as f64 * fits * (60.0 + 0.4 * rows)
    }
}

/// The checked rows of a fit in progress.
struct Draft {
    schema: Schema,
    axes: Axes,
    settings: Settings,
    response: Response,
    rows: Rows,
}

/// The amount of smoothing.
struct Choice {
    scales: Vec<f64>,
    span: Option<f64>,
    curve: Option<Curve>,
}

impl Draft {
    fn new(data: &Data<'_>, settings: Settings, exec: &Exec) -> Result<Self> {
        let Training { schema, x, y, weights, kept, given_rows, .. } =
            Training::new(data, Task::Regression, Gaps::Refuse, exec)?;
        let axes = Axes::new(&schema)?;
        if settings.surface == Surface::Interpolate && axes.dims() > MAX_DIMS {
            return Err(Error::TooLarge(format!(
                "a mesh takes at most {MAX_DIMS} columns and levels, but X has {}; use surface=\"direct\" and keep the data",
                axes.dims()
            )));
        }
        for (column, feature) in x.chunks(y.len()).zip(schema.features()) {
            check_magnitudes(column, || format!("column {:?}", feature.name()))?;
        }
        let (centre, sd) = stats::mean_and_sd(&y, weights.as_deref());
        if !(centre.is_finite() && sd.is_finite()) {
            return Err(Error::Data("the range of y overflows; rescale it".into()));
        }
        let centre = centre_of(&y, centre);
        let response = Response { centre, scale: if sd > 0.0 { sd } else { f64::MIN_POSITIVE } };
        let dropped = kept.map_or_else(Vec::new, |kept| {
            (0..given_rows).filter(|row| kept.binary_search(row).is_err()).collect()
        });
        Ok(Self {
            schema,
            axes,
            settings,
            response,
            rows: Rows { x, y, weights, robustness: None, dropped },
        })
    }

    fn smoother(&self, scales: &[f64], span: Option<f64>, exec: &Exec) -> Result<Smoother> {
        self.rows.smoother((&self.axes, self.response, &self.settings), (scales, span), exec)
    }

    fn bulk(&self) -> Bulk {
        const EVERYTHING: [f64; 2] = [f64::NEG_INFINITY, f64::INFINITY];
        let of_feature = |(at, feature): (usize, &crate::Feature)| {
            let (column, weights) = (self.rows.column(at), self.rows.weights.as_deref());
            if feature.levels().is_some() {
                return (CATEGORY_SCALE, EVERYTHING);
            }
            let deciles = stats::quantiles(column, weights, [0.1, 0.9]);
            let (spread, range) = match deciles {
                [low, high] if high > low => ((high - low) / DECILES_APART, deciles),
                _ => (positive_or_one(stats::mean_and_sd(column, weights).1), EVERYTHING),
            };
            let ends = feature.range();
            let piled_up = deciles.iter().any(|decile| ends.contains(decile));
            (if piled_up { spread_without_fill(column, ends, spread) } else { spread }, range)
        };
        let (spreads, ranges) = self.schema.features().iter().enumerate().map(of_feature).unzip();
        Bulk { spreads, ranges }
    }

    /// Outliers would swamp a squared error, so a robust fit is tuned on absolute errors, and then
    /// again under the robustness weights that the first choice gives.
    fn tune_span(
        &self,
        scales: &[f64],
        criterion: Criterion,
        rounds: usize,
        exec: &Exec,
    ) -> Result<(f64, Curve)> {
        let (bulk, mut plain) = (self.bulk(), self.smoother(scales, Some(0.0), exec)?);
        let unit = if rounds > 0 { robust::unit(&plain) } else { 1.0 };
        if unit < 1.0 {
            // Even in absolute errors, the spans would differ by less than a huge outlier rounds.
            plain.y =
                Lines::new(plain.y[..plain.rows()].iter().map(|y| (y / unit).clamp(-1.0, 1.0)))
                    .into();
        }
        let tune = |base: &Smoother| -> Result<(f64, Curve)> {
            let (span, mut curve) =
                Tuner::new(base, (&self.axes, &bulk), (criterion, rounds > 0), exec)?.span()?;
            curve.scores.iter_mut().for_each(|score| *score *= unit);
            Ok((span, curve))
        };
        let first = tune(&plain)?;
        if rounds == 0 {
            return Ok(first);
        }
        let pilot =
            Smoother { span: Some(super::exact::Span::new(first.0, plain.rows())), ..plain };
        let meshed = mesh_pays(&pilot, pilot.typical_neighbours());
        exec.plan(rounds);
        let factors = robust::reweigh(&pilot, rounds, (meshed, self.settings.tol), exec)?.factors;
        tune(&robust::reweighed(&pilot, factors.into_iter()))
    }

    /// Reweighs the rows `rounds` times, and builds the mesh.
    fn finish(
        mut self,
        choice: Choice,
        rounds: usize,
        keep_data: bool,
        exec: &Exec,
    ) -> Result<Model> {
        exec.plan(rounds + 1);
        let details = choice.scales.iter().map(|&scale| choice.span.map_or(scale, |_| 0.0));
        let merged = if keep_data { 0 } else { self.rows.draw_in(details) };
        let plain = self.smoother(&choice.scales, choice.span, exec)?;
        let neighbours = plain.typical_neighbours();
        let effort = match self.settings.surface {
            Surface::Auto => mesh_pays(&plain, neighbours).then_some(Effort::THRIFTY),
            Surface::Direct => None,
            Surface::Interpolate => Some(Effort::THOROUGH),
        };
        let (mut smoother, mut tolerance) = (plain.clone(), self.settings.tol);
        if rounds > 0 {
            let meshed = effort.is_some() && mesh_pays(&plain, neighbours);
            let Robustness { factors, tolerance: suited } =
                robust::reweigh(&plain, rounds, (meshed, tolerance), exec)?;
            self.rows.robustness = Some(in_row_order(&plain.tree, &factors));
            (smoother, tolerance) = (robust::reweighed(&plain, factors.into_iter()), suited);
        }
        let mut mesh = mesh_of(&Fitted::new(&smoother, tolerance), effort, exec)?;
        let mut uncovered =
            mesh.as_ref().map_or(Ok(Vec::new()), |mesh| uncovered(mesh, &plain, exec))?;
        if self.settings.surface == Surface::Auto && 2 * uncovered.len() > plain.rows() {
            (mesh, uncovered) = (None, Vec::new());
        }
        let missed = match mesh.as_ref().filter(|_| !keep_data) {
            Some(mesh) => {
                let allowed =
                    self.settings.tol * if rounds > 0 { robust::unit(&plain) } else { 1.0 };
                merged + missed(mesh, &smoother, &uncovered, allowed, exec)?
            }
            None => 0,
        };
        let Self { schema, axes, settings, response, rows } = self;
        let model = Model {
            schema,
            settings,
            span: choice.span,
            robust: rounds > 0,
            scales: choice.scales,
            response,
            row_count: rows.len(),
            curve: choice.curve,
            mesh,
            uncovered: uncovered.len(),
            missed,
            rows: Some(rows),
            uncertainty: None,
            axes,
            smoothers: Some(Smoothers::new(plain, smoother, neighbours)),
            inference: Default::default(),
        };
        let model = if keep_data { model } else { model.without_rows(exec)? };
        exec.advance(1);
        Ok(model)
    }
}

/// The positions of the rows that lie in a gap of the mesh, or outside it.
fn uncovered(mesh: &Mesh, smoother: &Smoother, exec: &Exec) -> Result<Vec<usize>> {
    let corners = [smoother.tree.low(KdTree::ROOT), smoother.tree.high(KdTree::ROOT)];
    if mesh.gaps() == 0 && corners.iter().all(|corner| mesh.holds(corner)) {
        return Ok(Vec::new());
    }
    let runs = exec.ranges(smoother.rows(), 1 << 14, |run| {
        run.filter(|&row| !mesh.read(&smoother.point(row), &mut [])).collect::<Vec<_>>()
    })?;
    Ok(runs.concat())
}

/// About how many of the rows at `positions` the mesh alone misses by more than is `allowed`.
fn missed(
    mesh: &Mesh,
    smoother: &Smoother,
    positions: &[usize],
    allowed: f64,
    exec: &Exec,
) -> Result<usize> {
    const CHECKED: usize = 2000;
    let runs = positions.chunks(positions.len().div_ceil(CHECKED).max(1));
    let counts = exec.each_with(runs, Work::default, |work, run| {
        let point = smoother.point(run[0]);
        let error =
            Reader::new(None, Some(mesh)).read_seamless(&point) - smoother.fit(&point, work);
        Ok(if error.abs() <= allowed { 0 } else { run.len() })
    })?;
    Ok(counts.iter().sum())
}

/// The mean of y; or a typical value, if outliers drag the mean so far that subtracting it would
/// erase the digits of the other rows.
fn centre_of(y: &[f64], mean: f64) -> f64 {
    const SAMPLE: usize = 16;
    const DRAGGED: f64 = 1e4;
    let some: Vec<f64> = y.iter().copied().step_by((y.len() / SAMPLE) | 1).collect();
    let [low, middle, high] = stats::quantiles(&some, None, [0.25, 0.5, 0.75]);
    if high > low && (mean - middle).abs() > DRAGGED * (high - low) { middle } else { mean }
}

/// The standard deviation without the lowest and the highest tenth, by which R's `loess` divides a
/// column; or with them, if nothing varies otherwise.
fn trimmed_sd(column: &[f64]) -> f64 {
    let trim = column.len().div_ceil(10);
    let mut values = column.to_vec();
    let mut sd = 0.0;
    if let Some(kept) = column.len().checked_sub(2 * trim).filter(|&kept| kept > 1) {
        values.select_nth_unstable_by(trim, f64::total_cmp);
        values[trim..].select_nth_unstable_by(kept, f64::total_cmp);
        sd = stats::mean_and_sd(&values[trim..][..kept], None).1
            * (kept as f64 / (kept - 1) as f64).sqrt();
    }
    positive_or_one(if sd > 0.0 { sd } else { stats::mean_and_sd(column, None).1 })
}

/// The spread of the values between a column's `ends`, if the `whole` spread dwarfs it. Many rows
/// then hold a fill value such as −9999, and a search from `whole` would not reach the others.
fn spread_without_fill(column: &[f64], ends: [f64; 2], whole: f64) -> f64 {
    const DWARFED: f64 = 1e-2;
    /// Fewer rows may lie close together by chance.
    const LEAST_ROWS: usize = 10;
    let inner: Vec<f64> = column.iter().copied().filter(|value| !ends.contains(value)).collect();
    if inner.len() < LEAST_ROWS {
        return whole;
    }
    let [low, high] = stats::quantiles(&inner, None, [0.1, 0.9]);
    let spread = (high - low) / DECILES_APART;
    if spread > 0.0 && spread < DWARFED * whole { spread } else { whole }
}

fn positive_or_one(scale: f64) -> f64 {
    if scale > 0.0 { scale } else { 1.0 }
}
