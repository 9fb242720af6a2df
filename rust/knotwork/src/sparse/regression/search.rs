//! Chooses a penalty by cross-validating paths over rows.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use serde::{Deserialize, Serialize};

use super::problem::design::Design;
use super::problem::reduce::Usage;
use super::problem::splits::{Assignment, Splits};
use super::problem::table::Table;
use super::solve::certificate::Outcome;
use crate::error::{intact, require};
use crate::num::folds::Fold;
use crate::report::Attribute;
use crate::sparse::path::{CrossValidation, Penalties, Rule};
use crate::{Exec, Result, Training};

/// The folds of a cross-validation.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(untagged, expecting = "a number of folds, a splitter or a list of splits")]
pub enum Folds {
    /// This many runs of neighbouring rows, as scikit-learn's `KFold` makes them.
    Count(usize),
    /// Exactly these.
    Given(Vec<Fold>),
}

impl Folds {
    fn of(&self, training: &Training) -> Result<Assignment> {
        let rows = training.rows;
        let count = match self {
            Self::Given(folds) => return Ok(Assignment::new(training.folds(folds)?, rows)),
            Self::Count(count) => *count,
        };
        let accepted = format!("at least 2 and at most the number of rows (n_samples={rows})");
        require((2..=rows).contains(&count), "cv", &accepted, count)?;
        let start = |fold: usize| fold * (rows / count) + fold.min(rows % count);
        Ok(Assignment::Parts(
            (0..count).map(|fold| (start(fold)..start(fold + 1)).collect()).collect(),
        ))
    }

    /// The problems of these folds on a table of the `training` rows.
    pub(super) fn split<'a>(
        &self,
        exec: &Exec,
        training: &Training,
        table: &'a Table,
        usage: Usage,
    ) -> Result<Splits<'a>> {
        Splits::new(exec, table, self.of(training)?, usage)
    }
}

/// The cross-validation behind a model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Search {
    /// The values of `alpha` along each path, and their held-out errors.
    pub curve: CrossValidation,
    /// For a fused lasso, the values of `fusion` along each path.
    pub fusions: Option<Vec<Vec<f64>>>,
    /// The chosen path and step.
    pub chosen: [usize; 2],
    /// How many fits in the folds stopped short of the tolerance.
    pub unconverged: usize,
}

/// Takes each solution of a path, in order.
pub(super) type Visit<'a> = &'a mut dyn FnMut(&[f64], Outcome) -> Result<()>;

/// Checks the parameters that shape a grid.
pub(super) fn check_grid(alphas: &Penalties, eps: f64) -> Result<()> {
    require(eps > 0.0 && eps <= 1.0, "eps", "above 0 and at most 1", eps)?;
    alphas.check("alphas")
}

/// Checks the shares of the l1 term that are searched.
pub(super) fn check_ratios(ratios: &[f64]) -> Result<()> {
    require(!ratios.is_empty(), "l1_ratio", "at least one value", ratios)?;
    ratios.iter().try_for_each(|&ratio| super::source::check_share("l1_ratio", ratio))
}

/// The grid below `largest`. Where that is 0 every penalty gives the same fit, and any grid serves.
pub(super) fn grid(alphas: &Penalties, largest: f64, eps: f64) -> Vec<f64> {
    alphas.grid(if largest > 0.0 && largest.is_finite() { largest } else { 1.0 }, eps)
}

/// The number of penalties in a grid.
pub(super) fn steps(alphas: &Penalties) -> usize {
    match alphas {
        Penalties::Count(count) => *count,
        Penalties::Values(values) => values.len(),
    }
}

impl Search {
    /// Scores the paths `alphas`. `walk(design, path, visit)` solves one of them on a design.
    pub(super) fn run(
        exec: &Exec,
        (splits, rule): (&Splits, Rule),
        alphas: Vec<Vec<f64>>,
        walk: &(dyn Fn(&Design, usize, Visit) -> Result<()> + Sync),
    ) -> Result<Self> {
        exec.plan(splits.len() * alphas.iter().map(Vec::len).sum::<usize>());
        let unconverged = AtomicUsize::new(0);
        let curve = CrossValidation::run(exec, alphas, splits.len(), &|path, fold| {
            let (train, test) = (splits.train(exec, Some(fold))?, splits.test(exec, fold)?);
            let mut errors = Vec::new();
            walk(&train, path, &mut |coef, outcome| {
                errors.push(test.error(exec, &train, coef)?);
                unconverged.fetch_add(usize::from(!outcome.converged), Relaxed);
                exec.advance(1);
                Ok(())
            })?;
            Ok(errors)
        })?;
        Ok(Self {
            chosen: curve.choose(rule).into(),
            curve,
            fusions: None,
            unconverged: unconverged.into_inner(),
        })
    }

    /// The chosen `alpha`.
    pub(super) fn alpha(&self) -> f64 {
        self.curve.penalties[self.chosen[0]][self.chosen[1]]
    }

    pub(super) fn paths(&self) -> usize {
        self.curve.penalties.len()
    }

    pub(super) fn check(&self) -> Result<()> {
        self.curve.check()?;
        let shape = |grids: &[Vec<f64>]| grids.iter().map(Vec::len).collect::<Vec<_>>();
        let alphas = shape(&self.curve.penalties);
        intact(
            self.fusions.as_ref().is_none_or(|fusions| shape(fusions) == alphas),
            "a fusion for each alpha",
        )?;
        intact(
            alphas.get(self.chosen[0]).is_some_and(|&steps| self.chosen[1] < steps),
            "a chosen penalty on its path",
        )
    }

    pub(super) fn attribute(&self, name: &str) -> Option<Attribute> {
        let (penalties, errors) = (&self.curve.penalties, &self.curve.errors);
        let mut shape = vec![penalties.len(), penalties[0].len()];
        let values = match name {
            // As in scikit-learn, a grid that all paths share is given once.
            "alphas"
                if self.fusions.is_none() && penalties.iter().all(|grid| *grid == penalties[0]) =>
            {
                return Some(penalties[0].clone().into());
            }
            "alphas" => penalties.concat(),
            "fusions" => self.fusions.as_ref()?.concat(),
            "mse_path" => {
                shape.push(errors[0][0].len());
                errors.concat().concat()
            }
            _ => return None,
        };
        if shape[0] == 1 && self.fusions.is_none() {
            shape.remove(0);
        }
        Some(Attribute::Array(shape, values))
    }
}
