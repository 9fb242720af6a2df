//! The settings of Cubist, and the loop over a committee's members.
//!
//! The first member learns y. Each later one learns 2 y - f(x), where f is the member before it,
//! and so leans against that member's errors.

use std::sync::Arc;

use rand::seq::index::sample;
use serde::Deserialize;

use super::correction::{Correction, Reserve};
use super::index::Index;
use super::member::Planter;
use super::rules::Writer;
use super::{MAX_COMMITTEES, Model, Rule, check_size};
use crate::error::require;
use crate::num::{folds, stats};
use crate::trees::features::{Features, Scale};
use crate::trees::grow::Workspace;
use crate::trees::{Bounds, Clamp};
use crate::{Data, Estimator, Exec, Gaps, Result, Task, Training};

const MAX_RULES: usize = 1_000_000;

/// The settings of a Cubist model. The defaults are those of the Python package `cubist`.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Params {
    /// The most rules in one member.
    pub n_rules: usize,
    /// The number of members, up to 100.
    pub n_committees: usize,
    /// The number of training rows that correct each prediction, up to 9.
    pub neighbors: Option<usize>,
    /// Whether each rule is centred on the mean of its rows, rather than on their median.
    pub unbiased: bool,
    /// Whether the fit chooses the number of neighbours, which may be none.
    pub auto: bool,
    /// A rule's value may pass the range of its targets by this share of the range's width.
    pub extrapolation: f64,
    /// The share of the rows to fit on, drawn once.
    pub sample: Option<f64>,
    /// Limits on predictions.
    pub bounds: Option<Bounds>,
    /// The seed for `sample`.
    pub seed: u64,
    /// The target's name in the summary.
    pub target_label: String,
}

impl Default for Params {
    fn default() -> Self {
        Self {
            n_rules: 500,
            n_committees: 1,
            neighbors: None,
            unbiased: false,
            auto: false,
            extrapolation: 0.05,
            sample: None,
            bounds: None,
            seed: 0,
            target_label: "outcome".into(),
        }
    }
}

impl Estimator for Params {
    type Model = Model;

    fn fit_data(&self, data: &Data<'_>, exec: &Exec) -> Result<Model> {
        self.check()?;
        let bounds = self.bounds.unwrap_or_default().checked()?;
        let mut training = Training::new(data, Task::Regression, Gaps::Learn, exec)?;
        if let Some(share) = self.sample {
            let count = ((share * training.rows as f64).round() as usize).max(1);
            let mut rows = sample(&mut folds::rng(self.seed), training.rows, count).into_vec();
            rows.sort_unstable();
            training = training.subset(&rows);
        }
        let mean = stats::mean(&training.y, training.weights.as_deref());
        let members = self.committee(&training, mean, exec)?;
        let seen = Clamp::around(training.y.iter().copied());
        let mut model = Model {
            schema: training.schema.clone(),
            target: self.target_label.clone(),
            index: Index::new(&members, mean),
            members,
            mean,
            clamp: seen.widened(self.extrapolation).signed_like(seen),
            bounds,
            correction: None,
            reserve: Arc::new(Reserve::of_training(training)),
        };
        model.correction = match self.neighbors.unwrap_or(0) {
            _ if self.auto => Correction::automatic(&model, exec)?,
            0 => None,
            neighbors => Some(Correction::new(&model, neighbors, exec)?),
        };
        Ok(model)
    }
}

impl Params {
    fn check(&self) -> Result<()> {
        let Self { n_rules, n_committees, extrapolation, .. } = *self;
        require((1..=MAX_RULES).contains(&n_rules), "n_rules", "from 1 to 1,000,000", n_rules)?;
        let neighbors = self.neighbors.unwrap_or(0);
        check_size(n_committees, MAX_COMMITTEES, neighbors)?;
        require(
            !self.auto || neighbors == 0,
            "neighbors",
            "unset when auto chooses it",
            neighbors,
        )?;
        require(
            (0.0..=1.0).contains(&extrapolation),
            "extrapolation",
            "from 0 to 1",
            extrapolation,
        )?;
        let share = self.sample.unwrap_or(1.0);
        require(share > 0.0 && share <= 1.0, "sample", "above 0 and at most 1", share)
    }

    fn committee(&self, training: &Training, mean: f64, exec: &Exec) -> Result<Vec<Vec<Rule>>> {
        let features = Features::new(training, true, exec)?;
        let scale = Scale::of(&training.y);
        let scaled: Vec<f64> = training.y.iter().map(|&y| scale.apply(y)).collect();
        let clamp = Clamp::around(scaled.iter().copied()).widened(self.extrapolation);
        let planter = Planter::new(&features, training.rows, self.n_rules, clamp);
        let mut workspace = Workspace::new(&features, training.rows, false);
        let (mut target, mut members) = (scaled.clone(), Vec::new());
        exec.plan(self.n_committees * training.rows);
        while members.len() < self.n_committees {
            workspace.reset(&features, &target, training.weights.as_deref(), exec)?;
            let (nodes, models) = planter.plant(&mut workspace, members.is_empty(), exec)?;
            let writer = Writer::new(self, &features, &workspace, &training.y, scale, clamp);
            let mut rules = writer.rules(&nodes, &models, exec)?;
            if members.len() + 1 < self.n_committees {
                let index = Index::new(std::slice::from_ref(&rules), mean);
                index.predict_columns(&training.x, &training.schema, &mut target, exec)?;
                for (fitted, y) in target.iter_mut().zip(&scaled) {
                    *fitted = 2.0 * y - scale.apply(*fitted);
                }
            }
            // Only now, so that no member depends on where the target's zero lies.
            rules.iter_mut().for_each(|rule| rule.clamp = rule.clamp.signed_like(rule.range));
            members.push(rules);
        }
        Ok(members)
    }
}
