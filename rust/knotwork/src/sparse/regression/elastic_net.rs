//! The lasso and the elastic net.

use serde::Deserialize;

use super::blockwise::{Blockwise, Cv, Layout, PathOf, Setup};
use super::source::{Purpose, Source, check_penalty, check_share, stopping};
use crate::Result;

/// Minimises `RSS / 2n + alpha Σ factor · (l1_ratio |b| + (1 − l1_ratio) b² / 2)`, for each target.
///
/// ```
/// use knotwork::sparse::regression::ElasticNet;
/// use knotwork::{Estimator, Frame};
///
/// let x = Frame::new().with("dose", &[0.0, 1.0, 2.0]).with("noise", &[1.0, 0.0, 1.0]);
/// let model = ElasticNet::lasso(0.1).fit(&x, &[0.0, 1.0, 2.0])?;
/// let fit = &model.fits()[0];
/// assert!((fit.coefficients[0] - 0.85).abs() < 1e-12 && fit.coefficients[1] == 0.0);
/// # Ok::<(), knotwork::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ElasticNet {
    /// The strength of the penalty.
    pub alpha: f64,
    /// The share of the l1 term: 1 is the lasso and 0 is ridge regression.
    pub l1_ratio: f64,
    /// Whether to fit an unpenalised constant.
    pub fit_intercept: bool,
    /// Whether coefficients must be at least 0.
    pub positive: bool,
    /// A multiplier of the penalty for each column; 0 leaves it unpenalised.
    pub penalty_factor: Option<Vec<f64>>,
    /// The duality gap that is accepted, relative to the variance of the target.
    pub tol: f64,
    /// The most iterations at one penalty.
    pub max_iter: usize,
}

impl Default for ElasticNet {
    fn default() -> Self {
        Self {
            alpha: 1.0,
            l1_ratio: 0.5,
            fit_intercept: true,
            positive: false,
            penalty_factor: None,
            tol: 1e-4,
            max_iter: 1000,
        }
    }
}

impl ElasticNet {
    /// The lasso.
    pub fn lasso(alpha: f64) -> Self {
        Self { alpha, l1_ratio: 1.0, ..Self::default() }
    }
}

impl Blockwise for ElasticNet {
    const PURPOSE: Purpose = Purpose::Targets;
    const IS_RIDGE_AT_ZERO: bool = true;

    fn check(&self) -> Result<()> {
        check_penalty("alpha", self.alpha)?;
        check_share("l1_ratio", self.l1_ratio)?;
        self.penalty_factor
            .iter()
            .flatten()
            .try_for_each(|&factor| check_penalty("penalty_factor", factor))?;
        stopping(self.tol, self.max_iter).map(drop)
    }

    fn setup(&self, source: &mut Source) -> Result<Setup> {
        let factors = match &self.penalty_factor {
            Some(factors) => source.by_term("penalty_factor", factors)?,
            None => vec![1.0; source.terms.len()],
        };
        Ok(Setup {
            layout: Layout::Columns { factors, positive: self.positive },
            alpha: self.alpha,
            l1_ratio: self.l1_ratio,
            centred: self.fit_intercept,
            stopping: stopping(self.tol, self.max_iter)?,
        })
    }
}

/// The solutions of an elastic net along falling penalties.
///
/// ```
/// use knotwork::sparse::regression::ElasticNetPath;
/// use knotwork::{Data, Exec, Frame};
///
/// let x = Frame::new().with("dose", &[0.0, 1.0, 2.0]);
/// let path = ElasticNetPath::default().run(None, &Data::new(&x).target(&[0.0, 1.0, 2.0]), &Exec::default())?;
/// assert_eq!((path.alphas.len(), path.coefficients[0]), (100, 0.0));
/// assert!(path.coefficients[99] > 0.99);
/// # Ok::<(), knotwork::Error>(())
/// ```
pub type ElasticNetPath = PathOf<ElasticNet>;

/// An elastic net whose `alpha` and `l1_ratio` are chosen by cross-validation.
///
/// ```
/// use knotwork::sparse::regression::ElasticNetCv;
/// use knotwork::{Estimator, Frame};
///
/// let dose: Vec<f64> = (0..20).map(f64::from).collect();
/// let model = ElasticNetCv::default().fit(&Frame::new().with("dose", &dose), &dose)?;
/// assert_eq!(model.search().map(|search| search.chosen), Some([0, 99]));
/// # Ok::<(), knotwork::Error>(())
/// ```
pub type ElasticNetCv = Cv<ElasticNet>;

impl Default for ElasticNetPath {
    fn default() -> Self {
        Self::of(ElasticNet::lasso(1.0))
    }
}

impl Default for ElasticNetCv {
    fn default() -> Self {
        Self::along(ElasticNetPath::default(), 1.0)
    }
}
