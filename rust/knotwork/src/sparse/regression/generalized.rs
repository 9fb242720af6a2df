//! The generalized lasso, for any penalty matrix.

use serde::Deserialize;

use super::problem::design::Design;
use super::problem::reduce::Usage;
use super::solve::general;
use super::source::{Purpose, Regression, Source, check_penalty, stopping, to_fit};
use super::{Model, Penalty, SparseMatrix};
use crate::error::require;
use crate::{Exec, Result};

/// Minimises `RSS / 2n + alpha ‖Db‖₁`.
///
/// ```
/// use knotwork::sparse::regression::{GeneralizedLasso, SparseMatrix};
/// use knotwork::{Estimator, Frame};
///
/// let x = Frame::from_rows(&[1.0, 0.0, 0.0, 1.0], 2)?;
/// let d = Some(SparseMatrix::from_dense(&[1.0, -1.0], 2)?);
/// let model = GeneralizedLasso { d, fit_intercept: false, ..Default::default() }.fit(&x, &[2.0, 4.0])?;
/// assert!(model.fits()[0].coefficients.iter().all(|value| (value - 3.0).abs() < 1e-9));
/// # Ok::<(), knotwork::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct GeneralizedLasso {
    /// The penalty matrix, with a column for each term. By default the identity.
    #[serde(rename = "D")]
    pub d: Option<SparseMatrix<'static>>,
    /// The strength of the penalty.
    pub alpha: f64,
    /// Whether to fit an unpenalised constant.
    pub fit_intercept: bool,
    /// The duality gap that is accepted, relative to the variance of the target.
    pub tol: f64,
    /// The most iterations.
    pub max_iter: usize,
}

impl Default for GeneralizedLasso {
    fn default() -> Self {
        Self { d: None, alpha: 1.0, fit_intercept: true, tol: 1e-8, max_iter: 1000 }
    }
}

impl Regression for GeneralizedLasso {
    const PURPOSE: Purpose = Purpose::Target;

    fn check(&self) -> Result<()> {
        check_penalty("alpha", self.alpha)?;
        stopping(self.tol, self.max_iter).map(drop)
    }

    fn fit_source(&self, source: Source, exec: &Exec) -> Result<Model> {
        let width = source.terms.len();
        let identity = SparseMatrix::identity(width);
        let matrix = self.d.as_ref().unwrap_or(&identity);
        let accepted = format!("a matrix with a column for each of the {width} coefficients");
        require(
            matrix.shape()[1] == width,
            "D",
            &accepted,
            format_args!("of shape {:?}", matrix.shape()),
        )?;
        let design =
            Design::prepare(exec, &source.table(self.fit_intercept), Usage::new(100, true))?;
        let (coef, outcome, df) = general::solve(
            exec,
            &design,
            &general::Penalty::new(matrix, self.alpha)?,
            stopping(self.tol, self.max_iter)?,
        )?;
        let fit = to_fit(&design, &coef, outcome, df, self.fit_intercept)?;
        source.into_model(&design, Penalty::Generalized { alpha: self.alpha }, vec![fit], None)
    }
}
