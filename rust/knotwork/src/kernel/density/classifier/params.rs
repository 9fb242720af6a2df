//! The parameters of the two classifiers.

use serde::Deserialize;

use super::Classifier;
use super::fit::Plan;
use crate::error::require;
use crate::kernel::density::Bandwidth;
use crate::kernel::density::estimate::Settings;
use crate::kernel::density::model::check_columns;
use crate::kernel::sum::DEFAULT_RTOL;
use crate::kernel::{Kernel, Metric};
use crate::{Data, Estimator, Exec, Gaps, Result, Task, Training};

/// Priors may miss a sum of 1 by this much, as figures typed to six places do.
const PRIOR_SLACK: f64 = 1e-5;

pub(super) fn are_priors(priors: &[f64]) -> bool {
    priors.iter().all(|&prior| prior >= 0.0)
        && (priors.iter().sum::<f64>() - 1.0).abs() <= PRIOR_SLACK
}

/// The parameters of a classifier with one joint density for each class.
///
/// ```
/// use knotwork::kernel::density::ClassifierParams;
/// use knotwork::{Column, Estimator, Frame, Predictor};
///
/// let x = Frame::new().with("glucose", &[80.0, 95.0, 101.0, 150.0, 171.0]);
/// let model = ClassifierParams::default().fit(&x, Column::text(["no", "no", "no", "yes", "yes"]))?;
/// let mut probabilities = [0.0; 2];
/// model.predict_row_into(&[160.0.into()], &mut probabilities)?;
/// assert!(probabilities[1] > 0.99);
/// # Ok::<(), knotwork::Error>(())
/// ```
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ClassifierParams {
    /// A bandwidth, or the rule that chooses one.
    pub bandwidth: Bandwidth,
    /// The kernel's shape.
    pub kernel: Kernel,
    /// The distance that the kernel is a function of.
    pub metric: Metric,
    /// The probability of each class; by default, its share of the weight.
    pub priors: Option<Vec<f64>>,
    /// Whether a rule gives all classes the same bandwidth.
    pub shared_bandwidth: bool,
    /// The relative error allowed in each class's density.
    pub rtol: f64,
}

impl Default for ClassifierParams {
    fn default() -> Self {
        let (bandwidth, kernel, metric) = Default::default();
        Self { bandwidth, kernel, metric, priors: None, shared_bandwidth: true, rtol: DEFAULT_RTOL }
    }
}

impl Estimator for ClassifierParams {
    type Model = Classifier;

    fn fit_data(&self, data: &Data<'_>, exec: &Exec) -> Result<Classifier> {
        let training = Training::new(data, Task::Classification, Gaps::Refuse, exec)?;
        let settings = Settings::new(self.kernel, self.metric, self.rtol);
        check_columns(&training.schema, settings, "KernelDensityClassifier")?;
        let (bandwidth, priors, shared) =
            (&self.bandwidth, self.priors.as_deref(), self.shared_bandwidth);
        Plan { bandwidth, priors, shared, settings, alpha: None }.fit(training, exec)
    }
}

/// The parameters of naive Bayes: a density for each numeric column and a table for each
/// categorical one. Gaps and unseen levels drop out.
///
/// ```
/// use knotwork::kernel::density::NaiveParams;
/// use knotwork::{Column, Estimator, Frame, Predictor, Value};
///
/// let x = Frame::new()
///     .with("age", &[31.0, 38.0, 62.0, 70.0])
///     .with("smoker", Column::text(["no", "no", "yes", "yes"]));
/// let model = NaiveParams::default().fit(&x, &[0.0, 0.0, 1.0, 1.0])?;
/// let mut probabilities = [0.0; 2];
/// model.predict_row_into(&[Value::Missing, "yes".into()], &mut probabilities)?;
/// assert!((probabilities[1] - 0.75).abs() < 1e-12);
/// # Ok::<(), knotwork::Error>(())
/// ```
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NaiveParams {
    /// A rule, one bandwidth for all numeric columns, or one for each of them.
    pub bandwidth: Bandwidth,
    /// The kernel's shape.
    pub kernel: Kernel,
    /// The count added to every level of a categorical column, in each class.
    pub alpha: f64,
    /// The probability of each class; by default, its share of the weight.
    pub priors: Option<Vec<f64>>,
    /// Whether a rule gives all classes the same bandwidth.
    pub shared_bandwidth: bool,
    /// The relative error allowed in each density.
    pub rtol: f64,
}

impl Default for NaiveParams {
    fn default() -> Self {
        let (bandwidth, kernel) = Default::default();
        Self {
            bandwidth,
            kernel,
            alpha: 1.0,
            priors: None,
            shared_bandwidth: true,
            rtol: DEFAULT_RTOL,
        }
    }
}

impl Estimator for NaiveParams {
    type Model = Classifier;

    fn fit_data(&self, data: &Data<'_>, exec: &Exec) -> Result<Classifier> {
        let settings = Settings::new(self.kernel, Metric::Euclidean, self.rtol);
        settings.check(1)?;
        require(
            (1e-100..=1e100).contains(&self.alpha),
            "alpha",
            "positive, from 1e-100 to 1e100",
            self.alpha,
        )?;
        let training = Training::new(data, Task::Classification, Gaps::Skip, exec)?;
        let (bandwidth, priors, shared) =
            (&self.bandwidth, self.priors.as_deref(), self.shared_bandwidth);
        Plan { bandwidth, priors, shared, settings, alpha: Some(self.alpha) }.fit(training, exec)
    }
}
