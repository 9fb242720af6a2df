//! What a user may give as a bandwidth, and what a fit makes of it.

use serde::{Deserialize, Serialize};

use crate::error::require;
use crate::kernel::Metric;
use crate::num::cholesky;
use crate::report::Attribute;
use crate::{Error, Result};

/// A column that the earlier ones explain to within this share makes a matrix singular.
const SINGULAR: f64 = 1e-12;
/// The asymmetry that rounding can leave in a covariance matrix, relative to its diagonal.
const ASYMMETRY: f64 = 1e-9;

/// A way to choose the bandwidth from the data. Each follows the data's scale, column by column,
/// and gives every kernel about the smoothing that it would give a Gaussian.
///
/// Below, A is the lesser of the standard deviation and IQR / 1.349, n counts rows and d columns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rule {
    /// 0.9 A n^(−1/(d + 4)).
    #[default]
    Auto,
    /// A n^(−1/(d + 4)).
    Scott,
    /// A (n (d + 2) / 4)^(−1/(d + 4)).
    Silverman,
    /// Sheather and Jones's (1991) plug-in estimate for each column.
    #[serde(alias = "sj", alias = "sheather-jones")]
    SheatherJones,
    /// The best leave-one-out likelihood.
    #[serde(alias = "cv_ml")]
    Likelihood,
    /// The least integrated squared error, estimated by leaving one out.
    #[serde(alias = "lscv", alias = "cv_ls")]
    LeastSquares,
    /// The model's own leave-one-out loss: the likelihood for a density, and the log loss of the
    /// class probabilities for a classifier.
    Loo,
}

/// A bandwidth in the data's own units: a Gaussian's standard deviation, a compact kernel's radius.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scale {
    /// The same in every direction.
    Scalar(f64),
    /// One for each column.
    PerColumn(Vec<f64>),
    /// A symmetric positive definite matrix H, in *squared* units: the scalar h is H = h² I.
    Matrix(Vec<Vec<f64>>),
}

/// A bandwidth, or a rule for one.
///
/// ```
/// use knotwork::kernel::density::{Bandwidth, Rule, Scale};
///
/// assert_eq!(Bandwidth::from(0.5), Bandwidth::Fixed(Scale::Scalar(0.5)));
/// assert_eq!(Bandwidth::default(), Rule::Auto.into());
/// ```
#[derive(Clone, Debug, PartialEq)]
pub enum Bandwidth {
    /// Chosen from the data.
    Rule(Rule),
    /// Given.
    Fixed(Scale),
}

impl Default for Bandwidth {
    fn default() -> Self {
        Self::Rule(Rule::default())
    }
}

impl From<Rule> for Bandwidth {
    fn from(rule: Rule) -> Self {
        Self::Rule(rule)
    }
}

impl From<f64> for Bandwidth {
    fn from(bandwidth: f64) -> Self {
        Self::Fixed(Scale::Scalar(bandwidth))
    }
}

impl<'de> Deserialize<'de> for Bandwidth {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> std::result::Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(
            untagged,
            expecting = "expected a rule's name, a number, a list of numbers or a matrix"
        )]
        enum Written {
            Name(String),
            Scalar(f64),
            PerColumn(Vec<f64>),
            Matrix(Vec<Vec<f64>>),
        }
        Ok(match Written::deserialize(from)? {
            Written::Name(name) => {
                Self::Rule(Rule::deserialize(serde::de::value::StrDeserializer::new(&name))?)
            }
            Written::Scalar(bandwidth) => bandwidth.into(),
            Written::PerColumn(each) => Self::Fixed(Scale::PerColumn(each)),
            Written::Matrix(rows) => Self::Fixed(Scale::Matrix(rows)),
        })
    }
}

impl Scale {
    /// A scalar if there is one column or the metric has no axes, and otherwise one for each.
    pub(super) fn of_columns(each: Vec<f64>, metric: Metric) -> Self {
        if each.len() == 1 || metric == Metric::Haversine {
            Self::Scalar(each[0])
        } else {
            Self::PerColumn(each)
        }
    }

    /// The same bandwidth in its plainest form, if it suits `dims` columns and the metric.
    pub(super) fn checked(&self, dims: usize, metric: Metric) -> Result<Self> {
        let positive = |h: &f64| h.is_normal() && *h > 0.0;
        match self {
            Self::Scalar(h) => require(positive(h), "bandwidth", "positive and finite", h)?,
            _ if metric == Metric::Haversine => {
                require(false, "bandwidth", "one angle, on the sphere", self)?
            }
            Self::PerColumn(each) => {
                let accepted = format!("{dims} positive numbers, one for each column");
                require(
                    each.len() == dims && each.iter().all(positive),
                    "bandwidth",
                    &accepted,
                    each,
                )?;
            }
            Self::Matrix(rows) => drop(factor(rows, dims)?),
        }
        Ok(if dims == 1 { Self::Scalar(self.along(0)) } else { self.clone() })
    }

    /// The kernel's extent along one axis, as a scalar bandwidth.
    pub fn along(&self, axis: usize) -> f64 {
        match self {
            Self::Scalar(h) => *h,
            Self::PerColumn(each) => each[axis],
            Self::Matrix(rows) => rows[axis][axis].sqrt(),
        }
    }

    /// The bandwidth for some of the columns alone.
    pub(super) fn restricted(&self, axes: &[usize]) -> Self {
        let pick = |row: &[f64]| axes.iter().map(|&axis| row[axis]).collect();
        match self {
            _ if axes.len() == 1 => Self::Scalar(self.along(axes[0])),
            Self::Scalar(_) => self.clone(),
            Self::PerColumn(each) => Self::PerColumn(pick(each)),
            Self::Matrix(rows) => {
                Self::Matrix(axes.iter().map(|&axis| pick(&rows[axis])).collect())
            }
        }
    }
}

impl From<&Scale> for Attribute {
    fn from(scale: &Scale) -> Self {
        match scale {
            Scale::Scalar(h) => (*h).into(),
            Scale::PerColumn(each) => each.clone().into(),
            Scale::Matrix(rows) => Self::Array(vec![rows.len(); 2], rows.concat()),
        }
    }
}

/// The lower Cholesky factor of a bandwidth matrix, row-major.
pub(super) fn factor(rows: &[Vec<f64>], dims: usize) -> Result<Vec<f64>> {
    let refuse = |found: String| Error::Parameter {
        name: "bandwidth",
        accepted: format!("a symmetric positive definite {dims} by {dims} matrix"),
        found,
    };
    if rows.len() != dims || rows.iter().any(|row| row.len() != dims) {
        return Err(refuse("of another shape".into()));
    }
    let matches = |i: usize, j: usize| {
        (rows[i][j] - rows[j][i]).abs()
            <= ASYMMETRY * rows[i][i].abs().sqrt() * rows[j][j].abs().sqrt()
    };
    if !(0..dims).all(|i| (0..=i).all(|j| matches(i, j))) {
        return Err(refuse("not symmetric, or not finite".into()));
    }
    let mut lower = rows.concat();
    cholesky::factor(&mut lower, dims, SINGULAR);
    match (0..dims).find(|&axis| lower[axis * dims + axis] == 0.0) {
        Some(axis) => Err(refuse(format!("singular or indefinite at column {axis}"))),
        None => Ok(lower),
    }
}
