//! Chooses a penalty by cross-validating paths over rows.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use serde::{Deserialize, Serialize};

use super::problem::design::{Design, nonzero};
use super::problem::reduce::Usage;
use super::problem::table::Table;
use super::solve::certificate::Outcome;
use crate::error::{intact, require};
use crate::num::folds::{self, Fold};
use crate::num::simd::dot;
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
    fn of(&self, training: &Training) -> Result<Vec<Fold>> {
        let (count, rows) = match self {
            Self::Given(folds) => return training.folds(folds),
            Self::Count(count) => (*count, training.rows),
        };
        let accepted = format!("at least 2 and at most the number of rows (n_samples={rows})");
        require((2..=rows).contains(&count), "cv", &accepted, count)?;
        crate::num::memory::check(8.0 * rows as f64 * count as f64, "the folds")?;
        let (size, longer) = (rows / count, rows % count);
        Ok(folds::by(rows, count, |row| (row / (size + 1)).max(row.saturating_sub(longer) / size)))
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

/// What is the same for every path of a search.
pub(super) struct Plan<'a> {
    pub training: &'a Training,
    pub table: &'a Table<'a>,
    pub usage: Usage,
    pub folds: &'a Folds,
    pub rule: Rule,
}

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
        plan: &Plan,
        alphas: Vec<Vec<f64>>,
        walk: &(dyn Fn(&Design, usize, Visit) -> Result<()> + Sync),
    ) -> Result<Self> {
        let folds = plan.folds.of(plan.training)?;
        exec.plan(folds.len() * alphas.iter().map(Vec::len).sum::<usize>());
        let unconverged = AtomicUsize::new(0);
        let curve = CrossValidation::run(exec, alphas, folds.len(), &|path, fold| {
            let train = Design::prepare(exec, plan.table, Some(&folds[fold].train), plan.usage)?;
            let scoring = Usage { passes: plan.usage.passes / 8, keep_rank: false };
            let test = Design::prepare(exec, plan.table, Some(&folds[fold].test), scoring)?;
            let mut errors = Vec::new();
            walk(&train, path, &mut |coef, outcome| {
                let terms = nonzero(coef);
                let residual = test.residual(exec, &terms)?;
                let shift: f64 =
                    terms.iter().map(|&(j, value)| value * (test.means[j] - train.means[j])).sum();
                errors
                    .push(dot(&residual, &residual) + (test.y_mean - train.y_mean - shift).powi(2));
                unconverged.fetch_add(usize::from(!outcome.converged), Relaxed);
                exec.advance(1);
                Ok(())
            })?;
            Ok(errors)
        })?;
        Ok(Self {
            chosen: curve.choose(plan.rule).into(),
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
