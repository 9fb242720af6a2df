//! The linear model of one node: least squares, simplified by adjusted error (Quinlan, 1992).
//!
//! Starting from all candidates, the variable with the least effect is removed and the rest are
//! refitted, down to the intercept. The model on that path with the least adjusted absolute error
//! wins. One factorisation serves the whole path, so k rows and q candidates cost O(k q² + q³).

mod passes;
mod path;

use super::linear::{Clamp, Linear, Term, adjusted};
use crate::{Exec, Result};
use path::Path;

/// A mean error below this, on a target scaled to unit spread, is an exact fit.
pub(super) const EXACT: f64 = 1e-10;
/// A larger model must lower the adjusted error by this share, which rounding alone cannot.
const TIE: f64 = 1e-9;
/// A row is an outlier if its residual is this many times the mean absolute residual.
const OUTLIER: f64 = 5.0;

/// The rows of a node.
pub(super) struct Sample<'a> {
    /// The values of the variables that the model may use.
    pub columns: &'a [&'a [f64]],
    pub target: &'a [f64],
    pub weights: &'a [f64],
    /// Errors are those of fitted values held to this range.
    pub clamp: Clamp,
}

/// Fits node models, and keeps its buffers between them.
#[derive(Default)]
pub(super) struct Fitter {
    moments: passes::Moments,
    path: Path,
    tile: Vec<f64>,
    errors: Vec<f64>,
    weights: Vec<f64>,
}

impl Fitter {
    /// The simplified model, whose terms refer to positions in the sample's columns, and its mean
    /// absolute error.
    pub fn fit(&mut self, sample: &Sample, exec: &Exec) -> Result<(Linear, f64)> {
        self.fit_counting(sample, sample.target.len(), exec)
    }

    fn fit_counting(&mut self, sample: &Sample, rows: usize, exec: &Exec) -> Result<(Linear, f64)> {
        let Self { moments, path, tile, errors, .. } = self;
        passes::moments(sample, moments, tile, exec)?;
        path.trace(moments, rows, exec)?;
        passes::errors(sample, moments, path, tile, errors, exec)?;
        let (mut size, mut least) = (0, f64::INFINITY);
        for (slopes, error) in errors.iter().enumerate().filter(|(size, _)| path.is_stable(*size)) {
            let error = adjusted(error.max(EXACT), rows, slopes);
            if error < least * (1.0 - TIE) {
                (size, least) = (slopes, error);
            }
        }
        let mut terms: Vec<Term> = (path.variables().iter().zip(path.slopes(size)))
            .map(|(&column, &slope)| Term { column, slope })
            .collect();
        terms.sort_unstable_by_key(|term| term.column);
        let centre: f64 = terms.iter().map(|term| term.slope * moments.means[term.column]).sum();
        Ok((
            Linear { intercept: moments.means[sample.columns.len()] - centre, terms },
            errors[size],
        ))
    }

    /// The simplified model, fitted again without the outliers if there are any. `residuals`
    /// receives the target minus the clamped fit.
    pub fn fit_robustly(
        &mut self,
        sample: &Sample,
        residuals: &mut Vec<f64>,
        exec: &Exec,
    ) -> Result<(Linear, f64)> {
        let (mut model, mut error) = self.fit(sample, exec)?;
        passes::residuals(sample, &model, residuals);
        let limit = OUTLIER * error.max(EXACT);
        let inliers = residuals.iter().filter(|residual| residual.abs() <= limit).count();
        if !model.terms.is_empty() && inliers < residuals.len() {
            let mut weights = std::mem::take(&mut self.weights);
            weights.clear();
            weights.extend(
                (residuals.iter().zip(sample.weights))
                    .map(|(residual, &weight)| if residual.abs() <= limit { weight } else { 0.0 }),
            );
            (model, error) =
                self.fit_counting(&Sample { weights: &weights, ..*sample }, inliers, exec)?;
            self.weights = weights;
            passes::residuals(sample, &model, residuals);
        }
        Ok((model, error))
    }
}
