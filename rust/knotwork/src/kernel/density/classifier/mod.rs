//! Classification by Bayes' rule: a class's probability is its prior times its density.
//!
//! The density is a product of *factors*. The joint classifier has one, over all the columns, and
//! naive Bayes has one for each column.

mod fit;
mod params;
mod report;
mod tune;

use serde::{Deserialize, Serialize};
use smallvec::{SmallVec, smallvec};

pub use params::{ClassifierParams, NaiveParams};

use super::estimate::{Estimate, Settings};
use super::select::Tuning;
use crate::error::intact;
use crate::estimator::stored;
use crate::report::{Attribute, Report};
use crate::{Block, Error, Exec, Frame, Notice, Predictor, Result, Schema};

/// Class scores for a few rows, without an allocation for one.
type Scores = SmallVec<[f64; 32]>;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Factor {
    /// For each class, a density over some numeric features.
    Densities { features: Vec<usize>, classes: Vec<Estimate> },
    /// For each class, the log probability of each level of one feature.
    Levels { feature: usize, log_probabilities: Vec<Vec<f64>> },
}

/// A fitted [`ClassifierParams`] or [`NaiveParams`]. Its prediction is each class's probability.
///
/// A factor has no say in a row where its value is missing, or where it is zero for every class.
/// If the remaining factors rule out every class between them, the row gets the priors.
#[derive(Debug, Serialize, Deserialize)]
#[serde(remote = "Self")]
pub struct Classifier {
    schema: Schema,
    classes: Vec<String>,
    priors: Vec<f64>,
    naive: bool,
    settings: Settings,
    tuning: Option<Tuning>,
    factors: Vec<Factor>,
}

stored!(Classifier, "kernel_classifier");

impl Factor {
    fn features(&self) -> &[usize] {
        match self {
            Self::Densities { features, .. } => features,
            Self::Levels { feature, .. } => std::slice::from_ref(feature),
        }
    }

    fn estimates(&self) -> &[Estimate] {
        match self {
            Self::Densities { classes, .. } => classes,
            Self::Levels { .. } => &[],
        }
    }

    /// Writes the log density of each row under each class, one class after another. A missing
    /// value gives 0, which leaves a product as it is.
    fn log_densities(&self, block: Block<'_>, out: &mut [f64]) {
        let (first, outs) = (block.column(self.features()[0]), out.chunks_exact_mut(block.rows()));
        match self {
            Self::Densities { features, classes } => {
                for (density, out) in classes.iter().zip(outs) {
                    let Some(engine) = density.ready() else { continue };
                    // A gap is scored at a stand-in, amid the data where that is quickest.
                    let stand_in = density.points.values[0];
                    engine.log_density(out, |row, axis| match block.get(row, features[axis]) {
                        x if x.is_nan() => stand_in,
                        x => x,
                    });
                    out.iter_mut()
                        .zip(first)
                        .for_each(|(log, x)| *log = if x.is_nan() { 0.0 } else { *log });
                }
            }
            Self::Levels { log_probabilities, .. } => {
                for (levels, out) in log_probabilities.iter().zip(outs) {
                    let of =
                        |&code: &f64| levels.get(code as usize).filter(|_| !code.is_nan()).copied();
                    out.iter_mut()
                        .zip(first)
                        .for_each(|(log, code)| *log = of(code).unwrap_or(0.0));
                }
            }
        }
    }
}

/// Adds a factor's `logs` for one row to its `scores`, relative to the likeliest class: a value far
/// from every class must not round away what the other factors say.
#[inline]
fn add_evidence(logs: impl Iterator<Item = f64> + Clone, scores: &mut [f64]) {
    let best = logs.clone().fold(f64::NEG_INFINITY, f64::max);
    if best > f64::NEG_INFINITY {
        scores.iter_mut().zip(logs).for_each(|(score, log)| *score += log - best);
    }
}

/// Turns a row's summed evidence into log probabilities.
#[inline]
fn to_log_posterior(scores: &mut [f64], log_priors: &[f64]) {
    scores.iter_mut().zip(log_priors).for_each(|(score, prior)| *score += prior);
    let best = scores.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    if best == f64::NEG_INFINITY {
        return scores.copy_from_slice(log_priors);
    }
    let log_total = scores.iter().map(|score| (score - best).exp()).sum::<f64>().ln();
    scores.iter_mut().for_each(|score| *score = (*score - best) - log_total);
}

impl Classifier {
    fn restore(self) -> Result<Self> {
        let (count, features) = (self.classes.len(), self.schema.features());
        intact(count > 0 && self.priors.len() == count, "one prior for each class")?;
        intact(params::are_priors(&self.priors), "priors that sum to 1")?;
        self.tuning.iter().try_for_each(Tuning::check)?;
        for factor in &self.factors {
            let used = factor.features();
            let sized = used.len() == 1 || (!self.naive && !used.is_empty());
            intact(
                sized && used.iter().all(|&at| at < features.len()),
                "factors over features that exist",
            )?;
            match factor {
                Factor::Densities { classes, .. } => {
                    intact(classes.len() == count, "one density for each class")?;
                    for density in classes {
                        density.check(used.len(), self.settings)?;
                        density.prepare_for_tails(self.settings, &Exec::serial())?;
                    }
                }
                Factor::Levels { feature, log_probabilities: table } => {
                    let levels = features[*feature].levels().map(<[String]>::len);
                    let sound = |row: &Vec<f64>| {
                        Some(row.len()) == levels && row.iter().all(|&log| log <= 0.0)
                    };
                    intact(
                        table.len() == count && table.iter().all(sound),
                        "a probability for each class and level",
                    )?;
                }
            }
        }
        Ok(self)
    }

    fn log_priors(&self) -> Scores {
        self.priors.iter().map(|prior| prior.ln()).collect()
    }

    /// Calls `take(factor, row, logs)` with each factor's log densities by class, for each row.
    #[inline]
    fn each_factor(&self, block: Block<'_>, mut take: impl FnMut(&Factor, usize, ByClass<'_>)) {
        let mut logs: Scores = smallvec![0.0; block.rows() * self.classes.len()];
        for factor in &self.factors {
            factor.log_densities(block, &mut logs);
            (0..block.rows()).for_each(|row| {
                take(factor, row, logs[row..].iter().step_by(block.rows()).copied())
            });
        }
    }

    fn log_posterior_block(&self, block: Block<'_>, out: &mut [f64]) {
        let count = self.classes.len();
        out.fill(0.0);
        self.each_factor(block, |_, row, logs| {
            add_evidence(logs, &mut out[row * count..][..count])
        });
        let log_priors = self.log_priors();
        out.chunks_exact_mut(count).for_each(|scores| to_log_posterior(scores, &log_priors));
    }

    /// The prior probability of each class.
    pub fn priors(&self) -> &[f64] {
        &self.priors
    }

    /// Writes the log of each class's probability, row-major. Unlike the probability, it never
    /// underflows.
    ///
    /// # Errors
    /// If `x` or `out` does not suit the model, or the work is cancelled.
    pub fn log_probabilities_into(
        &self,
        x: &Frame<'_>,
        out: &mut [f64],
        exec: &Exec,
    ) -> Result<Vec<Notice>> {
        let score = |_, block: Block<'_>, out: &mut [f64]| self.log_posterior_block(block, out);
        self.schema.coder(x)?.map(exec, self.cost(), &self.log_priors(), out, &score)
    }

    /// Writes the log density of each row under each class, row-major, over the columns that are
    /// present in the row and were not constant in training.
    ///
    /// # Errors
    /// If `x` or `out` does not suit the model, or the work is cancelled.
    pub fn log_densities_into(
        &self,
        x: &Frame<'_>,
        out: &mut [f64],
        exec: &Exec,
    ) -> Result<Vec<Notice>> {
        let count = self.classes.len();
        self.schema.coder(x)?.map(exec, self.cost(), &vec![0.0; count], out, &|_, block, out| {
            out.fill(0.0);
            self.each_factor(block, |_, row, logs| {
                out[row * count..].iter_mut().zip(logs).for_each(|(total, log)| *total += log);
            });
        })
    }

    /// For naive Bayes, writes each column's log density relative to its likeliest class, by row,
    /// column and class. Summed over the columns and added to the log priors, the difference
    /// between two classes is their log odds.
    ///
    /// # Errors
    /// If the model is not naive, `x` or `out` does not suit it, or the work is cancelled.
    pub fn contributions_into(
        &self,
        x: &Frame<'_>,
        out: &mut [f64],
        exec: &Exec,
    ) -> Result<Vec<Notice>> {
        if !self.naive {
            return Err(Error::Unsupported(
                "a joint density has no contribution for each column".into(),
            ));
        }
        let (width, count) = (self.schema.width(), self.classes.len());
        self.schema.coder(x)?.map(
            exec,
            self.cost(),
            &vec![0.0; width * count],
            out,
            &|_, block, out| {
                out.fill(0.0);
                self.each_factor(block, |factor, row, logs| {
                    add_evidence(
                        logs,
                        &mut out[(row * width + factor.features()[0]) * count..][..count],
                    );
                });
            },
        )
    }
}

/// One row's values among those of a block that are stored class by class.
type ByClass<'a> = std::iter::Copied<std::iter::StepBy<std::slice::Iter<'a, f64>>>;

impl Predictor for Classifier {
    fn name(&self) -> &'static str {
        if self.naive { "KernelNB" } else { "KernelDensityClassifier" }
    }

    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn summary(&self) -> Report {
        self.report()
    }

    fn attribute(&self, name: &str) -> Option<Attribute> {
        self.named(name)
    }

    fn cost(&self) -> f64 {
        let densities: f64 =
            self.factors.iter().flat_map(Factor::estimates).map(Estimate::cost).sum();
        densities + (self.classes.len() * (20 + 3 * self.factors.len())) as f64
    }

    fn predict_block(&self, block: Block<'_>, out: &mut [f64]) {
        self.log_posterior_block(block, out);
        out.iter_mut().for_each(|log| *log = log.exp());
    }

    fn classes(&self) -> Option<&[String]> {
        Some(&self.classes)
    }

    fn blank(&self, out: &mut [f64]) {
        out.copy_from_slice(&self.priors);
    }
}
