//! Trend filtering (Kim, Koh, Boyd and Gorinevsky, 2009; Tibshirani, 2014): minimise
//! ½ Σ wᵢ(yᵢ − bᵢ)² + fusion·‖Db‖₁, where Db holds the jumps of the fit's k-th discrete derivative.

mod active_set;
mod correlation;
mod curve;
mod expand;
mod formula;
mod model;
mod real;
mod series;
mod spline;
mod survey;
mod triangle;
mod validate;

use serde::Deserialize;

use crate::error::require;
use crate::num::folds::Fold;
use crate::num::{memory, simd};
use crate::sparse::path::{Penalties, Rule};
use crate::{Data, Error, Estimator, Exec, Gaps, Result, Task, Training};
pub use model::Trend;
use model::Validation;
use series::{Limits, MAX_DEGREE, Rows, Series};

/// A fit may be following the noise if its pieces have this many coefficients for each point.
const FOLLOWS: f64 = 0.45;
/// The memory for each row when every point is a knot, and for each row of each fold.
const BYTES_PER_ROW: f64 = 1000.0;
const BYTES_PER_FOLD_ROW: f64 = 120.0;

/// Fits a piecewise polynomial in one predictor, whose knots the data choose.
///
/// ```
/// use knotwork::sparse::signal::TrendFilter;
/// use knotwork::{Column, Estimator, Frame};
///
/// let x: Vec<f64> = (0..17).map(f64::from).collect();
/// let y: Vec<f64> = x.iter().map(|x| (x - 8.0).abs()).collect();
/// let filter = TrendFilter { fusion: Some(0.5), ..TrendFilter::default() };
/// let trend = filter.fit(&Frame::from_columns([Column::from(&x[..])]), &y[..])?;
/// assert_eq!(trend.knots(), [8.0]);
/// assert!((trend.at(20.0) - 12.0).abs() < 0.1);
/// # Ok::<(), knotwork::Error>(())
/// ```
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TrendFilter {
    /// The degree of the pieces, 0 to 3.
    pub degree: usize,
    /// The penalty, in the units of y times those of x to the power `degree`. `None`
    /// cross-validates.
    pub fusion: Option<f64>,
    /// The penalties that cross-validation tries.
    pub fusions: Penalties,
    /// The number of folds, which take runs of neighbouring positions in turn.
    pub cv: usize,
    /// The positions in each such run.
    pub block: usize,
    /// If runs of one position choose a fit that follows correlated noise, whether to choose again
    /// from folds whose positions are too far apart to share their noise.
    pub thin: bool,
    /// Folds of the caller's own, in place of those.
    pub folds: Option<Vec<Fold>>,
    /// How the penalty is chosen from the held-out errors.
    pub rule: Rule,
    /// The duality gap at which to stop, as a share of the objective.
    pub tol: f64,
    /// The most times that knots are added.
    pub max_iter: usize,
}

impl Default for TrendFilter {
    fn default() -> Self {
        Self {
            degree: 1,
            fusion: None,
            fusions: Penalties::Count(50),
            cv: 5,
            block: 1,
            thin: true,
            folds: None,
            rule: Rule::Min,
            tol: 1e-12,
            max_iter: 1000,
        }
    }
}

impl TrendFilter {
    fn check(&self) -> Result<()> {
        require(self.degree <= MAX_DEGREE, "degree", "0, 1, 2 or 3", self.degree)?;
        self.fusion.map_or(Ok(()), super::fused::check_fusion)?;
        self.fusions.check("fusions")?;
        require(self.cv >= 2, "cv", "at least 2", self.cv)?;
        require(self.block >= 1, "block", "at least 1", self.block)?;
        require((0.0..1.0).contains(&self.tol), "tol", "at least 0 and below 1", self.tol)?;
        require(self.max_iter >= 1, "max_iter", "at least 1", self.max_iter)
    }

    fn limits(&self) -> Limits {
        Limits { tol: self.tol, max_iter: self.max_iter }
    }

    /// A penalty on the scaled rows in the caller's units, or with a `power` of −1 the reverse.
    fn convert(&self, fusion: f64, rows: &Rows, power: i32) -> f64 {
        (0..self.degree)
            .fold(fusion * rows.y_scale.powi(power), |fusion, _| fusion * rows.x_scale.powi(power))
    }

    /// The cross-validated penalty on the scaled rows, and the errors behind it.
    fn choose(
        &self,
        (rows, series): (&Rows, &Series),
        folds: Option<Vec<Fold>>,
        largest: f64,
        exec: &Exec,
    ) -> Result<(f64, Option<Validation>)> {
        // Too few points allow no knot, or leave nothing to hold out.
        if series.len() < (self.degree + 2).max(3) {
            return Ok((largest, None));
        }
        let count = folds.as_ref().map_or(self.cv.min(series.len()), Vec::len);
        memory::check(BYTES_PER_FOLD_ROW * count as f64 * rows.x.len() as f64, "cross-validation")?;
        let may_thin = self.thin && self.block == 1 && folds.is_none();
        let folds =
            folds.unwrap_or_else(|| validate::ordered_folds(rows, series, self.cv, self.block));
        let mut fusions = self.fusions.grid(largest, validate::smallest_share(series, self.degree));
        if let Penalties::Values(_) = self.fusions {
            fusions.iter_mut().for_each(|fusion| *fusion = self.convert(*fusion, rows, -1));
        }
        let validate = |folds: &[Fold], most_knots: f64| {
            validate::cross_validate(
                rows,
                folds,
                self.degree,
                &fusions,
                (self.limits(), most_knots),
                exec,
            )
        };
        let (mut curve, knots) = validate(&folds, 1.0)?;
        let follows = knots[curve.choose(Rule::Min).1] * (self.degree + 1) as f64 > FOLLOWS;
        let stride = if may_thin && follows { correlation::stride(series) } else { 1 };
        if stride > 1 {
            let folds = validate::thinned_folds(rows, series, self.cv, stride);
            curve = validate(&folds, validate::SATURATED)?.0;
        }
        let validation = Validation {
            stride: (stride > 1).then_some(stride),
            fusions: curve.penalties[0]
                .iter()
                .map(|&fusion| self.convert(fusion, rows, 1))
                .collect(),
            errors: curve.errors[0]
                .iter()
                .flatten()
                .map(|error| error * rows.y_scale * rows.y_scale)
                .collect(),
        };
        Ok((fusions[curve.choose(self.rule).1], Some(validation)))
    }
}

impl Estimator for TrendFilter {
    type Model = Trend;

    fn fit_data(&self, data: &Data<'_>, exec: &Exec) -> Result<Trend> {
        self.check()?;
        let training = Training::new(data, Task::Regression, Gaps::Refuse, exec)?;
        training.schema.require_numbers("TrendFilter")?;
        if training.width() != 1 {
            return Err(Error::Data(format!(
                "TrendFilter takes 1 column, but X has {}",
                training.width()
            )));
        }
        memory::check(BYTES_PER_ROW * training.rows as f64, "the trend filter")?;
        let folds = self.folds.as_ref().map(|folds| training.folds(folds)).transpose()?;
        let Training { schema, x, y, weights, .. } = training;
        let rows = Rows::new(x, y, weights);
        let series = rows.series(&|_| true);
        let mut path = series.path(self.degree);
        let largest = path.largest_fusion(exec)?;
        let (fusion, validation) = match self.fusion {
            Some(fusion) => (self.convert(fusion, &rows, -1), None),
            None => self.choose((&rows, &series), folds, largest, exec)?,
        };
        exec.plan(1);
        // At the largest penalty itself, rounding could let in a knot with no jump to speak of.
        let fit =
            path.fit(if fusion < largest { fusion } else { f64::INFINITY }, self.limits(), exec)?;
        exec.advance(1);
        let curve = fit.curve.unscaled(&rows);
        if !simd::all_finite(&curve.coefficients) {
            return Err(Error::Data(
                "the fit overflowed; rescale y, or narrow the range of the weights".into(),
            ));
        }
        let squares = |scaled: f64| scaled * rows.y_scale * rows.y_scale;
        Ok(Trend {
            schema,
            curve,
            fusion: self.fusion.unwrap_or(self.convert(fusion, &rows, 1)),
            largest_fusion: self.convert(largest, &rows, 1),
            rss: squares(fit.rss + series.scatter),
            objective: squares(fit.objective + 0.5 * series.scatter),
            gap: squares(fit.gap),
            converged: fit.converged,
            iterations: fit.steps,
            validation,
        })
    }
}
