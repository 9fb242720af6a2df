//! Grids of penalties and their cross-validation, for every model of the family.

use serde::{Deserialize, Serialize};

use crate::error::{intact, require};
use crate::{Error, Exec, Result};

/// More steps than this resolve nothing, and only make a fit slow.
const MOST_STEPS: usize = 100_000;

/// The penalties of a path: how many, or which.
///
/// ```
/// use knotwork::sparse::path::Penalties;
///
/// assert_eq!(Penalties::Count(3).grid(8.0, 0.25), [8.0, 4.0, 2.0]);
/// assert_eq!(Penalties::Values(vec![0.1, 0.3]).grid(8.0, 0.25), [0.3, 0.1]);
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "a number of penalties, or a list of them")]
pub enum Penalties {
    /// This many, spread geometrically down from the largest that changes the fit.
    Count(usize),
    /// Exactly these.
    Values(Vec<f64>),
}

impl Penalties {
    /// Refuses an empty grid and values that are not penalties; `name` is the parameter's.
    pub fn check(&self, name: &'static str) -> Result<()> {
        let (count, values) = match self {
            Self::Count(count) => (*count, &[][..]),
            Self::Values(values) => (values.len(), &values[..]),
        };
        require((1..=MOST_STEPS).contains(&count), name, "1 to 100,000 penalties", count)?;
        let sound = |value: &f64| value.is_finite() && *value >= 0.0;
        values
            .iter()
            .try_for_each(|value| require(sound(value), name, "finite and at least 0", value))
    }

    /// The falling grid. A count runs from `largest` to `ratio * largest`.
    pub fn grid(&self, largest: f64, ratio: f64) -> Vec<f64> {
        match self {
            Self::Count(count) => {
                let last = (count.max(&2) - 1) as f64;
                (0..*count).map(|step| largest * libm::pow(ratio, step as f64 / last)).collect()
            }
            Self::Values(values) => {
                let mut grid = values.clone();
                grid.sort_by(|a, b| b.total_cmp(a));
                grid
            }
        }
    }
}

/// How a penalty is chosen from its held-out errors.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Rule {
    /// The least mean error.
    #[default]
    #[serde(rename = "min")]
    Min,
    /// The largest penalty of the best path whose error is within one standard error of the least.
    #[serde(rename = "1se")]
    OneStandardError,
}

/// Held-out errors along one or more paths of falling penalties.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CrossValidation {
    /// By path, then step.
    pub penalties: Vec<Vec<f64>>,
    /// Mean squared errors by path, then step, then fold.
    pub errors: Vec<Vec<Vec<f64>>>,
}

impl CrossValidation {
    /// Scores every path on every fold, in parallel. `score(path, fold)` walks the path on the
    /// fold's training rows and returns the held-out error of each step.
    pub fn run(
        exec: &Exec,
        penalties: Vec<Vec<f64>>,
        n_folds: usize,
        score: &(dyn Fn(usize, usize) -> Result<Vec<f64>> + Sync),
    ) -> Result<Self> {
        let scores =
            exec.each(0..penalties.len() * n_folds, |job| score(job / n_folds, job % n_folds))?;
        if scores.iter().flatten().any(|error| !error.is_finite()) {
            return Err(Error::Data("a held-out error overflowed; rescale the data".into()));
        }
        let by_step = |(grid, folds): (&Vec<f64>, &[Vec<f64>])| {
            (0..grid.len()).map(|step| folds.iter().map(|fold| fold[step]).collect()).collect()
        };
        let errors = penalties.iter().zip(scores.chunks(n_folds)).map(by_step).collect();
        Ok(Self { penalties, errors })
    }

    /// The mean error over the folds, and the standard error of that mean.
    pub fn mean_and_error(&self, path: usize, step: usize) -> (f64, f64) {
        let errors = &self.errors[path][step];
        let count = errors.len() as f64;
        let mean = errors.iter().sum::<f64>() / count;
        let spread = errors.iter().fold(0.0, |sum, error| libm::hypot(sum, error - mean));
        (mean, spread / (count * (count - 1.0).max(1.0)).sqrt())
    }

    /// The chosen path and step. Ties go to the earlier path and the larger penalty.
    pub fn choose(&self, rule: Rule) -> (usize, usize) {
        let mean = |path, step| self.mean_and_error(path, step).0;
        let (path, best) = (0..self.errors.len())
            .flat_map(|path| (0..self.errors[path].len()).map(move |step| (path, step)))
            .min_by(|a, b| mean(a.0, a.1).total_cmp(&mean(b.0, b.1)))
            .unwrap_or_default();
        match rule {
            Rule::Min => (path, best),
            Rule::OneStandardError => {
                let (least, error) = self.mean_and_error(path, best);
                (path, (0..best).find(|&step| mean(path, step) <= least + error).unwrap_or(best))
            }
        }
    }

    /// Checks, after loading, that the tables are filled and of one shape.
    pub fn check(&self) -> Result<()> {
        let steps = self.penalties.first().map_or(0, Vec::len);
        let folds = self.errors.iter().flatten().next().map_or(0, Vec::len);
        let whole = folds > 0
            && self.errors.len() == self.penalties.len()
            && self.penalties.iter().all(|grid| grid.len() == steps)
            && self.errors.iter().all(|path| path.len() == steps)
            && self.errors.iter().flatten().all(|step| step.len() == folds);
        intact(whole, "cross-validation tables of one shape")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rules_choose_the_least_error_or_the_simplest_fit_near_it() {
        let means = [[9.0, 8.0, 7.0, 6.0], [9.0, 4.5, 4.0, 4.0]];
        let score = |path: usize, fold: usize| {
            Ok(means[path].iter().map(|mean| mean + [-1.0, 1.0][fold]).collect())
        };
        let grids = vec![vec![8.0, 4.0, 2.0, 1.0]; 2];
        let curve = CrossValidation::run(&Exec::default(), grids, 2, &score).unwrap();
        curve.check().unwrap();
        assert_eq!(curve.choose(Rule::Min), (1, 2));
        assert_eq!(curve.choose(Rule::OneStandardError), (1, 1));
    }

    #[test]
    fn bad_grids_are_refused() {
        assert!(Penalties::Count(0).check("alphas").is_err());
        assert!(Penalties::Values(vec![1.0, -1.0]).check("alphas").is_err());
    }
}
