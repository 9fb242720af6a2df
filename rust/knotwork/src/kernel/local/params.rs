//! The parameters of [`KernelRegression`] and [`Loess`].

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::error::require;
use crate::kernel::Kernel;

/// The default for `tol`.
const TOLERANCE: f64 = 0.005;
/// A mesh cannot be held to less: the exact fits round at about this level.
const LEAST_TOLERANCE: f64 = 1e-10;
/// Reweighting has settled long before this many fits.
const MAX_ITERATIONS: usize = 100;

/// What tuning minimises.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Criterion {
    /// The mean squared error of predicting each row from the others.
    Loo,
    /// Generalised cross-validation: the same, with every row's leverage replaced by the mean.
    Gcv,
}

/// The scale of the kernel: a Gaussian's standard deviation, or a compact kernel's radius.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(
    untagged,
    expecting = "expected a positive number, one for each column, \"loo\" or \"gcv\""
)]
pub enum Bandwidth {
    /// The same for every column, in its own units.
    Fixed(f64),
    /// One for each column.
    PerColumn(Vec<f64>),
    /// Chosen for each column from the data.
    Tuned(Criterion),
}

/// The share of the rows in each neighbourhood.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a positive number, \"loo\" or \"gcv\"")]
pub enum Span {
    /// This share. Above 1, the radius is √span times the distance of the farthest row.
    Fixed(f64),
    /// Chosen from the data.
    Tuned(Criterion),
}

/// How predictions are computed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Surface {
    /// Directly where that is cheap or there are too many columns for a mesh, else by a mesh.
    #[default]
    Auto,
    /// By an exact local fit at each point.
    Direct,
    /// From exact fits at the vertices of a mesh, for up to four columns.
    Interpolate,
}

/// What standard errors and bands assume about the noise.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Variance {
    /// A row's variance is one constant divided by its weight.
    #[default]
    Constant,
    /// That constant varies, and is estimated from the residuals around each point.
    Local,
}

/// Local polynomial regression with a fixed bandwidth. Degree 0 is the Nadaraya-Watson estimator.
///
/// ```
/// use knotwork::kernel::local::KernelRegression;
/// use knotwork::{Estimator, Frame, Predictor, Value};
///
/// let x = [0.0, 1.0, 2.0, 3.0, 4.0];
/// let model = KernelRegression::default().fit(&Frame::from_columns([&x[..]]), &[1.0, 3.0, 5.0, 7.0, 9.0][..])?;
/// assert!((model.predict_row(&[Value::Number(2.5)])? - 6.0).abs() < 1e-12);
/// # Ok::<(), knotwork::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct KernelRegression {
    /// The degree of the local polynomial: 0, 1 (the default) or 2.
    pub degree: usize,
    /// The kernel's shape; Gaussian by default.
    pub kernel: Kernel,
    /// The kernel's scale; chosen by leave-one-out by default.
    pub bandwidth: Bandwidth,
    /// How predictions are computed.
    pub surface: Surface,
    /// How far a mesh may be from the exact fit, in standard deviations of y; 0.005 by default.
    pub tol: f64,
    /// What standard errors and bands assume about the noise.
    pub variance: Variance,
    /// Whether the model keeps its rows, as it does by default. Without them it is a mesh alone,
    /// and outside the mesh it holds the value at the nearest point inside.
    pub keep_data: bool,
}

impl Default for KernelRegression {
    fn default() -> Self {
        Self {
            degree: 1,
            kernel: Kernel::Gaussian,
            bandwidth: Bandwidth::Tuned(Criterion::Loo),
            surface: Surface::Auto,
            tol: TOLERANCE,
            variance: Variance::Constant,
            keep_data: true,
        }
    }
}

/// Local polynomial regression on the nearest rows, with tricube weights, as in R's `loess`.
///
/// ```
/// use knotwork::kernel::local::Loess;
/// use knotwork::{Estimator, Frame, Predictor, Value};
///
/// let x: Vec<f64> = (0..30).map(f64::from).collect();
/// let mut y: Vec<f64> = x.iter().map(|x| x * x).collect();
/// y[12] = 1000.0;
/// let model = Loess { robust: true, ..Loess::default() }.fit(&Frame::from_columns([&x[..]]), &y[..])?;
/// assert!((model.predict_row(&[Value::Number(12.0)])? - 144.0).abs() < 1e-6);
/// # Ok::<(), knotwork::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Loess {
    /// The share of the rows in each neighbourhood; 0.75 by default.
    pub span: Span,
    /// The degree of the local polynomial: 0, 1 or 2 (the default).
    pub degree: usize,
    /// Whether rows with large residuals are weighed down.
    pub robust: bool,
    /// The number of fits in a robust fit, the first included; 4 by default.
    pub iterations: usize,
    /// Whether each column is divided by its trimmed standard deviation, as it is by default.
    pub normalize: bool,
    /// How predictions are computed.
    pub surface: Surface,
    /// As [`KernelRegression::tol`].
    pub tol: f64,
    /// What standard errors and bands assume about the noise.
    pub variance: Variance,
    /// As [`KernelRegression::keep_data`].
    pub keep_data: bool,
}

impl Default for Loess {
    fn default() -> Self {
        Self {
            span: Span::Fixed(0.75),
            degree: 2,
            robust: false,
            iterations: 4,
            normalize: true,
            surface: Surface::Auto,
            tol: TOLERANCE,
            variance: Variance::Constant,
            keep_data: true,
        }
    }
}

/// The checked parameters that both estimators have.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Settings {
    pub kernel: Kernel,
    pub degree: usize,
    pub surface: Surface,
    pub tol: f64,
    pub variance: Variance,
}

impl Settings {
    pub fn check(&self) -> Result<()> {
        require(self.degree <= 2, "degree", "0, 1 or 2", self.degree)?;
        require((LEAST_TOLERANCE..=1.0).contains(&self.tol), "tol", "between 1e-10 and 1", self.tol)
    }

    /// The checked settings; a model without its rows needs a mesh.
    fn keeping(mut self, keep_data: bool) -> Result<Self> {
        self.check()?;
        if !keep_data {
            let accepted = "\"auto\" or \"interpolate\" when keep_data is false";
            require(self.surface != Surface::Direct, "surface", accepted, "direct")?;
            self.surface = Surface::Interpolate;
        }
        Ok(self)
    }
}

pub(super) fn is_positive(value: f64) -> bool {
    value > 0.0 && value.is_finite()
}

impl KernelRegression {
    pub(super) fn settings(&self) -> Result<Settings> {
        let given = match &self.bandwidth {
            Bandwidth::Fixed(bandwidth) => std::slice::from_ref(bandwidth),
            Bandwidth::PerColumn(bandwidths) => bandwidths,
            Bandwidth::Tuned(_) => &[],
        };
        for &bandwidth in given {
            require(is_positive(bandwidth), "bandwidth", "positive and finite", bandwidth)?;
        }
        let Self { kernel, degree, surface, tol, variance, .. } = *self;
        Settings { kernel, degree, surface, tol, variance }.keeping(self.keep_data)
    }
}

impl Loess {
    pub(super) fn settings(&self) -> Result<Settings> {
        if let Span::Fixed(span) = self.span {
            require(is_positive(span), "span", "positive and finite", span)?;
        }
        require(
            (1..=MAX_ITERATIONS).contains(&self.iterations),
            "iterations",
            "between 1 and 100",
            self.iterations,
        )?;
        let Self { degree, surface, tol, variance, .. } = *self;
        Settings { kernel: Kernel::Tricube, degree, surface, tol, variance }.keeping(self.keep_data)
    }
}
