//! The variance of the noise and of the fit, in memory linear in the rows.
//!
//! A fit is linear in y: ŷ(x) = Σ lᵢ(x) yᵢ, with variance σ² Σ lᵢ² / wᵢ. With the smoother matrix L
//! and B = (I − L)(I − L)ᵀ, σ² is estimated by Σ wr² / tr B on (tr B)² / tr B² degrees of freedom.
//! (Cleveland and Devlin, 1988.) A local variance is the mean of the squared residuals under the
//! weights lᵢ² / wᵢ, which makes the fit's variance the sandwich estimate.

use serde::{Deserialize, Serialize};

use super::exact::{Lines, Scaled, Smoother, Span, Work, terms};
use super::field::{Exact, Fitted, at_rows, mesh_of};
use super::mesh::{Effort, Mesh};
use super::params::Variance;
use super::robust;
use crate::num::simd;
use crate::{Exec, Result};

/// Up to this many rows tr B² is exact. Beyond, tr B stands in, which hardly moves a t quantile.
const EXACT_DOF_ROWS: usize = 500;
/// With fewer residual degrees of freedom than this, the fit interpolates.
const LEAST_DOF: f64 = 1e-6;

/// How much a fit smooths, and how much noise it leaves.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Diagnostics {
    /// The trace of the smoother matrix L.
    pub effective_dof: f64,
    /// The degrees of freedom of the t distribution for bands under a constant variance.
    pub residual_dof: f64,
    /// The standard deviation of the noise in a row of average weight, unless the fit interpolates.
    pub residual_std: Option<f64>,
}

/// What standard errors need besides the rows. y is in its standard deviations.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Uncertainty {
    pub diagnostics: Diagnostics,
    /// The fields of [`Operator`].
    pub operator: Option<Mesh>,
    /// The fields of [`LocalNoise`].
    pub noise: Option<Mesh>,
    /// The fields of [`Undersmoothed`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub undersmoothed: Option<Mesh>,
}

/// Everything that is known of a fit's variance.
#[derive(Debug)]
pub(super) struct Inference {
    pub uncertainty: Uncertainty,
    pub operator: Operator,
    pub noise: Option<LocalNoise>,
    pub undersmoothed: Option<Undersmoothed>,
    /// The diagonal of L, in tree order.
    pub hat: Vec<f64>,
}

/// The logs of Σ l² / w, of the leverage, and of Σ l².
#[derive(Debug)]
pub(super) struct Operator(Smoother);

impl Exact for Operator {
    fn smoother(&self) -> &Smoother {
        &self.0
    }

    fn fields(&self) -> usize {
        3
    }

    fn values(&self, point: &[f64], work: &mut Work, out: &mut [f64]) {
        self.0.fit(point, work);
        let sums = self.0.row_sums(work, None);
        out.copy_from_slice(&[sums.variance.ln(), work.log_leverage(), sums.squares.ln()]);
    }

    /// Keeps a standard error within about 2%, and a leverage within about 5%: the jitter of a
    /// span's radius adds to both.
    fn tolerance(&self, _field: usize, _values: &[f64]) -> f64 {
        0.035
    }
}

/// The logs of the noise's local variance and of its degrees of freedom.
#[derive(Debug)]
pub(super) struct LocalNoise {
    smoother: Smoother,
    /// For each row, an estimate of σ² from its residual alone.
    squares: Lines,
    floor: f64,
}

impl Exact for LocalNoise {
    fn smoother(&self) -> &Smoother {
        &self.smoother
    }

    fn fields(&self) -> usize {
        2
    }

    fn values(&self, point: &[f64], work: &mut Work, out: &mut [f64]) {
        self.smoother.fit(point, work);
        let sums = self.smoother.row_sums(work, Some(&self.squares));
        out[0] = (sums.weighed / sums.variance).max(self.floor).ln();
        // Satterthwaite's rule for a weighted sum of squares.
        out[1] = (sums.variance / sums.concentration * sums.variance).max(1.0).ln();
    }

    /// Keeps the standard deviation within 3%, or half its own sampling error if that is more.
    fn tolerance(&self, field: usize, values: &[f64]) -> f64 {
        if field == 0 { (0.7 * (-0.5 * values[1]).exp()).max(0.06) } else { 0.3 }
    }
}

/// A fit with less smoothing, and the log of its Σ l² / w.
///
/// Tuning settles where the bias is comparable to the standard error, so a band around a tuned fit
/// misses the true curve too often. One around this fit does not. (Hall, 1992.)
#[derive(Debug)]
pub(super) struct Undersmoothed {
    smoother: Smoother,
    noise_std: f64,
    /// A mesh is not held to less than this.
    tolerance: f64,
}

impl Undersmoothed {
    fn new(tuned: &Smoother, noise_std: f64, tolerance: f64) -> Self {
        /// By degree, the share of the radius that leaves a bias of about a seventh of the standard
        /// error. The bias falls as the radius squared, and at degree 2 as its fourth power.
        const SHARES: [f64; 3] = [0.6, 0.6, 0.75];
        let (share, mut smoother) = (SHARES[tuned.degree], tuned.clone());
        if let Some(Span { neighbours, stretch }) = tuned.span {
            let rows = stretch * neighbours as f64 * share.powi(tuned.dims() as i32);
            let least = neighbours.min(2 * terms(tuned.dims(), tuned.degree) + 1) as f64;
            smoother.span = Some(Span::new(rows.max(least) / tuned.rows() as f64, tuned.rows()));
        } else {
            smoother.distance =
                Scaled(tuned.distance.0.iter().map(|factor| factor / share).collect());
        }
        Self { smoother, noise_std, tolerance }
    }
}

impl Exact for Undersmoothed {
    fn smoother(&self) -> &Smoother {
        &self.smoother
    }

    fn fields(&self) -> usize {
        2
    }

    fn values(&self, point: &[f64], work: &mut Work, out: &mut [f64]) {
        out[0] = self.smoother.fit(point, work);
        out[1] = self.smoother.row_sums(work, None).variance.ln();
    }

    /// Keeps the fit within half its standard error, and that within 5%. Most errors are far less.
    fn tolerance(&self, field: usize, values: &[f64]) -> f64 {
        let std = self.noise_std * (0.5 * values[1]).exp();
        if field == 0 { self.tolerance.max(0.5 * std) } else { 0.1 }
    }
}

/// A fit whose variance is wanted.
pub(super) struct Subject<'a> {
    /// The smoother under the prior weights. As in R, it gives the degrees of freedom.
    pub plain: &'a Smoother,
    /// The smoother of the fit itself, which may be robust.
    pub fitted: &'a Smoother,
    /// The mesh of the fit itself, if it is to be read.
    pub mesh: Option<&'a Mesh>,
    /// A robust fit's factors on the weights, in tree order.
    pub robustness: Option<Vec<f64>>,
    pub variance: Variance,
    /// Whether the smoothing was chosen from the data.
    pub tuned: bool,
    /// With an effort, everything is interpolated.
    pub effort: Option<Effort>,
    pub tolerance: f64,
}

impl Subject<'_> {
    pub fn infer(self, exec: &Exec) -> Result<Inference> {
        /// A mesh's error in a leverage above this would swamp what is left of the residual.
        const EXACT_LEVERAGE: f64 = 0.2;
        let Self { plain, effort, .. } = self;
        let (rows, weights) = (plain.rows(), &plain.weights[..]);
        let residuals = if let Some(factors) = &self.robustness {
            // These cannot come from the residuals: that of a huge outlier has rounded its fit away.
            let own = Fitted::new(self.fitted, 0.0);
            let fits =
                at_rows(&own, self.mesh, plain.typical_neighbours(), exec, |_, [fit, ..]| fit)?;
            let y = robust::pseudo_responses(plain, &fits, factors);
            let smoother = Smoother { y: y.into(), ..plain.clone() };
            let fitted = Fitted::new(&smoother, self.tolerance);
            let mesh = mesh_of(&fitted, effort.map(|_| Effort::ROWS_ONLY), exec)?;
            robust::residuals(&smoother, mesh.as_ref(), exec)?
        } else {
            robust::residuals(self.fitted, self.mesh, exec)?
        };

        let operator = Operator(plain.clone());
        let is_robust = self.robustness.is_some();
        let mesh = mesh_of(
            &operator,
            effort.map(|full| if is_robust { Effort::ROWS_ONLY } else { full }),
            exec,
        )?;
        let shares = at_rows(
            &operator,
            mesh.as_ref(),
            plain.typical_neighbours(),
            exec,
            |position, mut logs| {
                if mesh.is_some() && weights[position] * logs[1].exp() > EXACT_LEVERAGE {
                    operator.values(&plain.point(position), &mut Work::default(), &mut logs);
                }
                let [variance, leverage, squares] = logs.map(f64::exp);
                [weights[position] * variance, (weights[position] * leverage).min(1.0), squares]
            },
        )?;
        let hat: Vec<f64> = shares.iter().map(|[_, own, _]| *own).collect();
        let trace: f64 = shares.iter().map(|[_, own, squares]| 1.0 - 2.0 * own + squares).sum();
        let squares =
            || residuals.iter().zip(weights).map(|(residual, weight)| weight * residual * residual);
        let variance = Some(squares().sum::<f64>() / trace).filter(|_| trace > LEAST_DOF);
        let residual_dof = match variance {
            Some(_) if rows <= EXACT_DOF_ROWS => exact_dof(plain, exec)?,
            Some(_) => trace,
            None => 0.0,
        };

        let noise = variance.filter(|_| self.variance == Variance::Local).map(|overall| {
            let unbiased = squares().zip(&shares).map(|(square, [variance, own, _])| {
                match 1.0 - 2.0 * own + variance {
                    left if left > LEAST_DOF => square / left,
                    _ => overall,
                }
            });
            let floor = (1e-8 * overall).max(f64::MIN_POSITIVE);
            LocalNoise { smoother: plain.clone(), squares: Lines::new(unbiased), floor }
        });
        let noise_mesh =
            noise.as_ref().map(|noise| mesh_of(noise, effort, exec)).transpose()?.flatten();
        let operator = Operator(self.fitted.clone());
        let mesh = if is_robust { mesh_of(&operator, effort, exec)? } else { mesh };
        let undersmoothed = variance
            .filter(|_| self.tuned)
            .map(|variance| Undersmoothed::new(self.fitted, variance.sqrt(), self.tolerance));
        let undersmoothed_mesh =
            undersmoothed.as_ref().map(|fit| mesh_of(fit, effort, exec)).transpose()?.flatten();
        let diagnostics = Diagnostics {
            effective_dof: simd::sum(&hat),
            residual_dof,
            residual_std: variance.map(f64::sqrt),
        };
        let uncertainty = Uncertainty {
            diagnostics,
            operator: mesh.map(|mesh| mesh.first_field()),
            noise: noise_mesh,
            undersmoothed: undersmoothed_mesh,
        };
        Ok(Inference { uncertainty, operator, noise, undersmoothed, hat })
    }
}

/// (tr B)² / tr B², from the whole smoother matrix.
fn exact_dof(smoother: &Smoother, exec: &Exec) -> Result<f64> {
    let (rows, padded) = (smoother.rows(), smoother.y.len());
    let (mut rest, mut work) = (vec![0.0; rows * padded], Work::default());
    for (position, row) in rest.chunks_mut(padded).enumerate() {
        exec.check()?;
        smoother.fit(&smoother.point(position), &mut work);
        smoother.shares(&mut work, row);
        row[position] -= 1.0;
    }
    let (mut trace, mut squares) = (0.0, 0.0);
    for (position, row) in rest.chunks(padded).enumerate() {
        let (own, earlier) = (simd::dot(row, row), rest.chunks(padded).take(position));
        trace += own;
        squares +=
            own * own + 2.0 * earlier.map(|other| simd::dot(row, other).powi(2)).sum::<f64>();
    }
    Ok(trace * trace / squares)
}
