//! A fitted trend filter: its curve, its certificate and what it says about itself.

use serde::{Deserialize, Serialize};

use super::curve::Curve;
use crate::error::intact;
use crate::estimator::stored;
use crate::report::{Attribute, Report, Table, text};
use crate::{Block, Predictor, Result, Schema};

/// The summary lists at most this many pieces; the table holds them all.
const PRINTED_PIECES: usize = 40;
/// The name of each coefficient of a piece.
const POWERS: [&str; 4] = ["value", "linear", "quadratic", "cubic"];

/// A piecewise polynomial that [`TrendFilter`](super::TrendFilter) fitted.
///
/// Between the training points it is their discrete spline, and beyond them its end pieces carry
/// on.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(remote = "Self")]
pub struct Trend {
    pub(super) schema: Schema,
    pub(super) curve: Curve,
    #[serde(with = "crate::serial::real")]
    pub(super) fusion: f64,
    #[serde(with = "crate::serial::real")]
    pub(super) largest_fusion: f64,
    #[serde(with = "crate::serial::real")]
    pub(super) rss: f64,
    #[serde(with = "crate::serial::real")]
    pub(super) objective: f64,
    #[serde(with = "crate::serial::real")]
    pub(super) gap: f64,
    pub(super) converged: bool,
    pub(super) iterations: usize,
    pub(super) validation: Option<Validation>,
}

/// The penalties that cross-validation tried.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Validation {
    #[serde(with = "crate::serial::reals")]
    pub fusions: Vec<f64>,
    /// Held-out mean squared errors, by penalty and then by fold.
    #[serde(with = "crate::serial::reals")]
    pub errors: Vec<f64>,
    /// The spacing of the folds' training positions, if they were thinned.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stride: Option<usize>,
}

stored!(Trend, "trend_filter");

impl Trend {
    fn restore(self) -> Result<Self> {
        intact(
            self.schema.width() == 1 && self.schema.features()[0].is_numeric(),
            "one numeric column",
        )?;
        self.curve.check()?;
        if let Some(Validation { fusions, errors, .. }) = &self.validation {
            let whole = !errors.is_empty() && errors.len().is_multiple_of(fusions.len());
            intact(whole, "an error for each penalty and fold")?;
        }
        Ok(self)
    }

    /// The trend at `x`. A date is in seconds since 1970.
    pub fn at(&self, x: f64) -> f64 {
        self.curve.at(x)
    }

    /// The positions at which the highest derivative jumps, ascending.
    pub fn knots(&self) -> &[f64] {
        self.curve.knots()
    }

    /// The penalty, as given or chosen.
    pub fn fusion(&self) -> f64 {
        self.fusion
    }

    /// A bound on how far the objective lies above its minimum.
    pub fn gap(&self) -> f64 {
        self.gap
    }

    /// The degrees of freedom: the knots, and the coefficients of one piece.
    pub fn df(&self) -> usize {
        self.knots().len() + self.curve.degree + 1
    }

    /// Each piece's `start`, and its coefficients of the powers of x − start: `value`, `linear`,
    /// `quadratic` and `cubic`, as far as the degree goes.
    pub fn pieces(&self) -> Table {
        self.with_coefficients(
            Table::default().with("start", self.curve.starts.iter().copied()),
            usize::MAX,
        )
    }

    fn with_coefficients(&self, table: Table, rows: usize) -> Table {
        let powers = POWERS.iter().enumerate().take(self.curve.degree + 1);
        powers.fold(table, |table, (power, &name)| {
            table.with(name, self.curve.coefficients_of(power).take(rows))
        })
    }
}

impl Predictor for Trend {
    fn name(&self) -> &'static str {
        "TrendFilter"
    }

    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn summary(&self) -> Report {
        let (feature, degree) = (&self.schema.features()[0], self.curve.degree);
        let (name, knots) = (text::plain(feature.name()), text::count(self.knots().len(), "knot"));
        let chosen = if self.validation.is_some() { " by cross-validation" } else { "" };
        let [fusion, rss, gap] = [self.fusion, self.rss, self.gap].map(text::number);
        let starts = &self.curve.starts[..self.curve.starts.len().min(PRINTED_PIECES)];
        let printed = starts.iter().map(|&start| text::value_of(feature, start, starts));
        let mut report =
            Report::new(format!("TrendFilter of degree {degree} in {name}, with {knots}"))
                .text(format!(
                    "fusion {fusion}{chosen}, {} degrees of freedom, RSS {rss}, duality gap {gap}",
                    self.df()
                ))
                .table(
                    self.with_coefficients(Table::default().with("start", printed), starts.len()),
                );
        if self.curve.starts.len() > starts.len() {
            report = report.text(format!(
                "and {} more",
                text::count(self.curve.starts.len() - starts.len(), "piece")
            ));
        }
        match degree {
            0 => report,
            _ => report.text(format!("Each piece is a polynomial in {name} - start.")),
        }
    }

    fn attribute(&self, name: &str) -> Option<Attribute> {
        let validation = self.validation.as_ref();
        Some(match name {
            "knots" => self.knots().to_vec().into(),
            "pieces" => self.pieces().into(),
            "fusion" => self.fusion.into(),
            "fusion_max" => self.largest_fusion.into(),
            "df" => self.df().into(),
            "rss" => self.rss.into(),
            "objective" => self.objective.into(),
            "dual_gap" => self.gap.into(),
            "n_iter" => self.iterations.into(),
            "stride" => validation.and_then(|tried| tried.stride).unwrap_or(1).into(),
            "fusions" => validation.map(|tried| tried.fusions.clone()).into(),
            "mse_path" => validation
                .map(|Validation { fusions, errors, .. }| {
                    Attribute::Array(
                        vec![fusions.len(), errors.len() / fusions.len()],
                        errors.clone(),
                    )
                })
                .into(),
            _ => return None,
        })
    }

    fn cost(&self) -> f64 {
        3.0 + f64::from(self.curve.starts.len().ilog2())
    }

    fn predict_block(&self, block: Block<'_>, out: &mut [f64]) {
        out.iter_mut().zip(block.column(0)).for_each(|(out, &x)| *out = self.curve.at(x));
    }

    fn warnings(&self) -> Vec<String> {
        let [gap, objective] = [self.gap, self.objective].map(text::number);
        let steps = text::count(self.iterations, "iteration");
        let message = format!(
            "TrendFilter stopped after {steps} with a duality gap of {gap} on an objective of {objective}"
        );
        if self.converged { Vec::new() } else { vec![message] }
    }
}
