//! The fitted model: what it stores, how it predicts, and what it knows of its own variance.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

use super::axes::{Axes, Response, Rows};
use super::exact::{FULL_DECAY, Smoother};
use super::field::{Exact, Fitted, MESH_COST, Reader, mesh_pays};
use super::held_out::{self, HeldOut, Shortcuts, Sites};
use super::inference::{Diagnostics, Inference, Subject, Uncertainty};
use super::mesh::{Effort, MAX_DIMS, Mesh};
use super::params::{Settings, Surface, Variance, is_positive};
use super::robust;
use super::tune::Curve;
use crate::error::intact;
use crate::estimator::stored;
use crate::num::simd;
use crate::report::{Attribute, Report, text};
use crate::{Block, Error, Exec, Predictor, Result, Schema};

/// A fitted [`KernelRegression`](super::KernelRegression) or [`Loess`](super::Loess).
///
/// [`Predictor`] gives its predictions, and [`evaluate`](Self::evaluate) its standard errors, bands
/// and derivatives. What those need is computed when they are first asked for, and then kept; call
/// [`diagnostics`](Self::diagnostics) to pay for that in advance.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(remote = "Self")]
pub struct Model {
    pub(super) schema: Schema,
    pub(super) settings: Settings,
    /// Present for LOESS.
    pub(super) span: Option<f64>,
    pub(super) robust: bool,
    /// What each column is divided by: its bandwidth, unless there is a span.
    pub(super) scales: Vec<f64>,
    pub(super) response: Response,
    pub(super) row_count: usize,
    pub(super) curve: Option<Curve>,
    /// The fit of the standardised response.
    pub(super) mesh: Option<Mesh>,
    /// The number of training rows in the mesh's gaps.
    pub(super) uncovered: usize,
    /// Without the rows, about how many of them the mesh misses by more than the tolerance.
    #[serde(skip)]
    pub(super) missed: usize,
    pub(super) rows: Option<Rows>,
    /// Stored in place of the rows.
    pub(super) uncertainty: Option<Uncertainty>,
    #[serde(skip)]
    pub(super) axes: Axes,
    #[serde(skip)]
    pub(super) smoothers: Option<Smoothers>,
    #[serde(skip)]
    pub(super) inference: OnceLock<Arc<Inference>>,
}

stored!(Model, "local_regression");

/// The rows, arranged for fitting.
#[derive(Clone, Debug)]
pub(super) struct Smoothers {
    /// Under the prior weights.
    pub plain: Smoother,
    /// Under the weights of the fit, which may be robust.
    pub fitted: Smoother,
    /// The rows in a typical fit.
    pub neighbours: usize,
    /// The same fits as `fitted`, for predictions.
    merged: Smoother,
}

impl Smoothers {
    pub fn new(plain: Smoother, fitted: Smoother, neighbours: usize) -> Self {
        Self { merged: fitted.merged().into_owned(), plain, fitted, neighbours }
    }
}

impl Model {
    fn restore(mut self) -> Result<Self> {
        self.settings.check()?;
        self.axes = Axes::new(&self.schema)?;
        let all_positive = |values: &[f64], len: usize| {
            values.len() == len && values.iter().all(|&value| is_positive(value))
        };
        intact(
            all_positive(&self.scales, self.schema.width()),
            "a positive scale for each column",
        )?;
        intact(
            self.span.is_none_or(is_positive) && is_positive(self.response.scale),
            "a positive span and scale",
        )?;
        intact(
            self.span.is_none() || self.settings.kernel.is_compact(),
            "a compact kernel with a span",
        )?;
        intact(
            self.row_count > 0 && self.uncovered <= self.row_count,
            "a positive number of rows",
        )?;
        let curve = self.curve.as_ref();
        intact(
            curve.is_none_or(|curve| curve.tried.len() == curve.scores.len()),
            "a score for each value tried",
        )?;
        let fits = |mesh: &Option<Mesh>, fields| {
            mesh.as_ref()
                .is_some_and(|mesh| mesh.dims() == self.axes.dims() && mesh.fields() == fields)
        };
        intact(
            self.mesh.is_none() || fits(&self.mesh, 1),
            "a mesh with an axis for each predictor",
        )?;
        let Some(rows) = &self.rows else {
            let whole = self.uncertainty.as_ref().is_some_and(
                |Uncertainty { diagnostics, operator, noise, undersmoothed }| {
                    let local = self.settings.variance == Variance::Local
                        && diagnostics.residual_std.is_some();
                    let sound = diagnostics
                        .residual_std
                        .is_none_or(|std| std >= 0.0 && diagnostics.residual_dof > 0.0);
                    sound
                        && fits(operator, 1)
                        && (undersmoothed.is_none() || fits(undersmoothed, 2))
                        && if local { fits(noise, 2) } else { noise.is_none() }
                },
            );
            intact(
                self.mesh.is_some() && whole,
                "either the rows, or meshes of the fit and its variance",
            )?;
            return Ok(self);
        };
        let len = self.row_count;
        let whole = rows.len() == len && Some(rows.x.len()) == len.checked_mul(self.schema.width());
        intact(whole && self.uncertainty.is_none(), "every column of every row")?;
        for (at, feature) in self.schema.features().iter().enumerate() {
            intact(
                simd::range(rows.column(at)) == feature.range() || feature.levels().is_some(),
                "rows that span their columns' ranges",
            )?;
        }
        let weights = [&rows.weights, &rows.robustness];
        intact(
            weights.into_iter().flatten().all(|weights| all_positive(weights, len)),
            "a positive weight for each row",
        )?;
        let in_order = rows.dropped.is_sorted_by(|a, b| a < b)
            && rows.dropped.last().is_none_or(|&row| row < len + rows.dropped.len());
        intact(in_order, "dropped rows in order")?;
        let plain = rows.smoother(
            (&self.axes, self.response, &self.settings),
            (&self.scales, self.span),
            &Exec::serial(),
        )?;
        let fitted = match &rows.robustness {
            Some(factors) => robust::reweighed(&plain, plain.tree.permuted(factors).into_iter()),
            None => plain.clone(),
        };
        let neighbours = plain.typical_neighbours();
        self.smoothers = Some(Smoothers::new(plain, fitted, neighbours));
        Ok(self)
    }

    /// The model as meshes alone.
    pub(super) fn without_rows(self, exec: &Exec) -> Result<Self> {
        let uncertainty = Some(self.infer(Some(Effort::THOROUGH), exec)?.uncertainty);
        Ok(Self { rows: None, smoothers: None, uncertainty, ..self })
    }

    /// The rows and their smoothers, or an error that says `what` needed them.
    pub(super) fn kept(&self, what: &str) -> Result<(&Rows, &Smoothers)> {
        let missing = || {
            Error::Unsupported(format!(
                "the training rows are needed for {what}; fit with keep_data=True"
            ))
        };
        self.rows.as_ref().zip(self.smoothers.as_ref()).ok_or_else(missing)
    }

    /// Whether quantities besides the fit are interpolated too.
    pub(super) fn is_large(&self) -> bool {
        self.mesh.is_some()
            && self.smoothers.as_ref().is_none_or(|kept| mesh_pays(&kept.plain, kept.neighbours))
    }

    /// Whether [`diagnostics`](Self::diagnostics) and standard errors have nothing left to compute.
    pub fn knows_variance(&self) -> bool {
        self.uncertainty.is_some() || self.inference.get().is_some()
    }

    fn infer(&self, effort: Option<Effort>, exec: &Exec) -> Result<Inference> {
        let (rows, Smoothers { plain, fitted, .. }) = self.kept("the variance")?;
        let unit = if self.robust { robust::unit(plain) } else { 1.0 };
        let subject = Subject {
            plain,
            fitted,
            mesh: self.mesh.as_ref().filter(|_| effort.is_some()),
            robustness: rows.robustness.as_ref().map(|factors| plain.tree.permuted(factors)),
            variance: self.settings.variance,
            tuned: self.curve.is_some(),
            effort,
            tolerance: self
                .mesh
                .as_ref()
                .map_or(0.0, Mesh::error)
                .clamp(1e-3 * unit * self.settings.tol, self.settings.tol),
        };
        subject.infer(exec)
    }

    /// The variance of the fit, and the exact fields behind it if the rows are kept.
    pub(super) fn inference(&self, exec: &Exec) -> Result<(&Uncertainty, Option<&Inference>)> {
        if let Some(uncertainty) = &self.uncertainty {
            return Ok((uncertainty, None));
        }
        let inference = match self.inference.get() {
            Some(inference) => inference,
            None => {
                // Threads that race here each compute the same bits. Waiting for one another could
                // deadlock, since a waiting pool thread may be the one that holds the work.
                let effort = if self.settings.surface == Surface::Auto {
                    Effort::THRIFTY
                } else {
                    Effort::THOROUGH
                };
                let inference = Arc::new(self.infer(self.is_large().then_some(effort), exec)?);
                self.inference.get_or_init(|| inference)
            }
        };
        Ok((&inference.uncertainty, Some(inference)))
    }

    /// The degrees of freedom and the size of the noise.
    pub fn diagnostics(&self, exec: &Exec) -> Result<Diagnostics> {
        let diagnostics = self.inference(exec)?.0.diagnostics;
        Ok(Diagnostics {
            residual_std: diagnostics.residual_std.map(|std| std * self.response.scale),
            ..diagnostics
        })
    }

    /// Each training row's share in its own fitted value, under the prior weights.
    pub fn hat_diagonal(&self, exec: &Exec) -> Result<Vec<f64>> {
        let (rows, smoothers) = self.kept("the hat diagonal")?;
        let hat = self.inference(exec)?.1.map_or(&[][..], |inference| &inference.hat);
        Ok(rows.in_given_order(&smoothers.plain.tree, hat, 0.0))
    }

    /// Each training row's residual from a fit without it and its copies; NaN for weight 0.
    pub fn loo_residuals(&self, exec: &Exec) -> Result<Vec<f64>> {
        let (rows, smoothers) = self.kept("leave-one-out residuals")?;
        let (smoother, positions) = (&smoothers.fitted, (0..rows.len() as u32).collect::<Vec<_>>());
        // The precision is in units of √leverage, which is about 1 / √neighbours.
        let precision = self.settings.tol * (smoothers.neighbours as f64).sqrt() / 4.0;
        let shortcuts = Shortcuts { mesh: self.is_large().then_some(precision), decay: FULL_DECAY };
        let add =
            |run: &mut Vec<f64>, _, row: HeldOut| run.push(row.left_out * self.response.scale);
        let runs = held_out::fold(
            smoother,
            (&Sites::new(smoother), &positions),
            (shortcuts, smoothers.neighbours),
            exec,
            add,
        )?;
        let residuals = runs.concat();
        if residuals.iter().any(|residual| residual.is_nan()) {
            return Err(Error::Unsupported(
                "leave-one-out residuals need rows at two or more places, but leaving one out leaves no other".into(),
            ));
        }
        Ok(rows.in_given_order(&smoother.tree, &residuals, f64::NAN))
    }

    /// The bandwidth of each column, unless this is LOESS.
    pub fn bandwidths(&self) -> Option<&[f64]> {
        self.span.is_none().then_some(&self.scales)
    }

    /// The span, if this is LOESS.
    pub fn span(&self) -> Option<f64> {
        self.span
    }

    /// The largest error that tests of the mesh found, in y's units, if there is a mesh.
    pub fn mesh_error(&self) -> Option<f64> {
        self.mesh.as_ref().map(|mesh| mesh.error() * self.response.scale)
    }

    /// The exact fit, if the rows are kept.
    fn fitted(&self) -> Option<Fitted<'_>> {
        self.smoothers.as_ref().map(|smoothers| Fitted {
            smoother: &smoothers.fitted,
            merged: Cow::Borrowed(&smoothers.merged),
            tolerance: 0.0,
        })
    }

    /// The rough time of one exact fit, in nanoseconds.
    pub(super) fn exact_cost(&self) -> f64 {
        self.smoothers.as_ref().map_or(0.0, |smoothers| smoothers.fitted.cost(smoothers.neighbours))
    }

    /// The fit of the standardised response at each row.
    #[inline]
    pub(super) fn predict_standardised(&self, block: Block<'_>, out: &mut [f64]) {
        let numeric = self.axes.levels().all(|level| level.is_none());
        let mut columns = [&[][..]; MAX_DIMS];
        columns
            .iter_mut()
            .zip(self.axes.features())
            .for_each(|(to, feature)| *to = block.column(feature));
        match (&self.mesh, &self.smoothers) {
            (Some(mesh), _) if numeric => mesh.read_columns(&columns[..mesh.dims()], 0, out),
            (None, Some(kept)) if numeric && kept.fitted.fits_in_batches() => {
                kept.fitted.fit_batch(&columns, out)
            }
            _ => out.fill(f64::NAN),
        }
        if !simd::all_finite(out) {
            self.predict_the_rest(block, out);
        }
    }

    /// Fills in the standardised predictions that are still NaN.
    #[inline(never)]
    fn predict_the_rest(&self, block: Block<'_>, out: &mut [f64]) {
        let (fitted, mut point) = (self.fitted(), self.axes.origin());
        let mut reader =
            Reader::new(fitted.as_ref().map(|fitted| fitted as &dyn Exact), self.mesh.as_ref());
        for (row, out) in out.iter_mut().enumerate().filter(|(_, out)| out.is_nan()) {
            self.axes.place(|feature| block.get(row, feature), &mut point);
            *out = reader.read_seamless(&point);
        }
    }

    #[inline(always)]
    pub(super) fn in_units(&self, standardised: f64) -> f64 {
        self.response.centre + self.response.scale * standardised
    }
}

impl Predictor for Model {
    fn name(&self) -> &'static str {
        if self.span.is_some() { "Loess" } else { "KernelRegression" }
    }

    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn summary(&self) -> Report {
        self.report()
    }

    fn attribute(&self, name: &str) -> Option<Attribute> {
        self.look_up(name)
    }

    fn cost(&self) -> f64 {
        // Rows outside the mesh are fitted exactly, and must not hold up a cancellation.
        if self.mesh.is_some() {
            MESH_COST.max(1e-3 * self.exact_cost())
        } else if self.smoothers.as_ref().is_some_and(|kept| kept.fitted.fits_in_batches()) {
            0.3 * self.exact_cost()
        } else {
            self.exact_cost()
        }
    }

    fn predict_block(&self, block: Block<'_>, out: &mut [f64]) {
        self.predict_standardised(block, out);
        out.iter_mut().for_each(|out| *out = self.in_units(*out));
    }

    fn warnings(&self) -> Vec<String> {
        if self.missed == 0 {
            return Vec::new();
        }
        vec![format!(
            "the mesh does not reach tol={} at about {} of {}, where the fit is too rough or the rows too far apart; smooth more, raise tol or keep the data",
            self.settings.tol,
            text::count(self.missed, "training row"),
            self.row_count
        )]
    }
}
