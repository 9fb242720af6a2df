//! The problems of a cross-validation: for each fold, one to fit and one to score.
//!
//! Where the folds of a tall table divide its rows, each row is multiplied once, in its own fold,
//! and every training set is joined from the moments of the others.

use super::design::{Design, nonzero};
use super::moments::Moments;
use super::reduce::Usage;
use super::table::{Choice, Table};
use crate::num::folds::Fold;
use crate::num::simd::dot;
use crate::{Exec, Result};

/// Which rows each fold fits and tests, all rising.
pub enum Assignment {
    /// Each row is tested in one fold, and fitted in all others.
    Parts(Vec<Vec<usize>>),
    Any(Vec<Fold>),
}

impl Assignment {
    pub fn new(mut folds: Vec<Fold>, rows: usize) -> Self {
        let mut tested_in = vec![usize::MAX; rows];
        for (at, fold) in folds.iter_mut().enumerate() {
            fold.train.sort_unstable();
            fold.test.sort_unstable();
            fold.test.iter().for_each(|&row| tested_in[row] = at);
        }
        let fits_the_rest = |(at, fold): (usize, &Fold)| {
            fold.train.iter().copied().eq((0..rows).filter(|&row| tested_in[row] != at))
        };
        let divides = folds.iter().map(|fold| fold.test.len()).sum::<usize>() == rows
            && !tested_in.contains(&usize::MAX)
            && folds.iter().enumerate().all(fits_the_rest);
        if divides {
            Self::Parts(folds.into_iter().map(|fold| fold.test).collect())
        } else {
            Self::Any(folds)
        }
    }
}

pub struct Splits<'a> {
    table: &'a Table<'a>,
    usage: Usage,
    assignment: Assignment,
    /// The moments of each part, if they are shared.
    parts: Vec<Moments>,
}

/// The held-out rows of one fold.
pub enum Test<'a> {
    Rows(Design),
    Moments(&'a Moments),
}

impl<'a> Splits<'a> {
    pub fn new(
        exec: &Exec,
        table: &'a Table,
        assignment: Assignment,
        usage: Usage,
    ) -> Result<Self> {
        let mut parts = Vec::new();
        if let Assignment::Parts(tests) = &assignment {
            let (count, width) = (tests.len(), table.columns.len());
            let shared = Usage { passes: usage.passes * count, ..usage };
            // The moments must take no more memory than the rows, nor longer to join than to make.
            if shared.repays(table, table.rows) && count * count.max(width) <= table.rows {
                parts =
                    exec.each(tests, |rows| Moments::new(exec, table, &Choice::Listed(rows)))?;
            }
        }
        Ok(Self { table, usage, assignment, parts })
    }

    pub fn len(&self) -> usize {
        match &self.assignment {
            Assignment::Parts(tests) => tests.len(),
            Assignment::Any(folds) => folds.len(),
        }
    }

    /// The problem on the rows that `fold` fits, or on all.
    pub fn train(&self, exec: &Exec, fold: Option<usize>) -> Result<Design> {
        let Self { table, usage, assignment, parts } = self;
        let on_rows = |make: &dyn Fn(&Choice) -> Result<Vec<Design>>| match (assignment, fold) {
            (_, None) => make(&table.all()),
            (Assignment::Any(folds), Some(fold)) => make(&Choice::Listed(&folds[fold].train)),
            (Assignment::Parts(tests), Some(fold)) => {
                let mut tested = tests[fold].iter().peekable();
                let rest = (0..table.rows).filter(|row| tested.next_if_eq(&row).is_none());
                make(&Choice::Listed(&rest.collect::<Vec<_>>()))
            }
        };
        let designs = if parts.is_empty() {
            on_rows(&|chosen| Design::prepare_each(exec, table, chosen, *usage))
        } else {
            let others = parts.iter().enumerate().filter(|part| Some(part.0) != fold);
            let whole = || on_rows(&|chosen| Design::new(exec, table, chosen));
            Design::reduced(exec, table, &Moments::join(others.map(|part| part.1)), *usage, &whole)
        };
        Ok(designs?.swap_remove(0))
    }

    pub fn test(&self, exec: &Exec, fold: usize) -> Result<Test<'_>> {
        let rows = match &self.assignment {
            _ if !self.parts.is_empty() => return Ok(Test::Moments(&self.parts[fold])),
            Assignment::Parts(tests) => &tests[fold],
            Assignment::Any(folds) => &folds[fold].test,
        };
        let usage = Usage { passes: self.usage.passes / 8, keep_rank: false };
        Ok(Test::Rows(
            Design::prepare_each(exec, self.table, &Choice::Listed(rows), usage)?.swap_remove(0),
        ))
    }
}

impl Test<'_> {
    /// The mean squared error of coefficients that were fitted to `train`.
    pub fn error(&self, exec: &Exec, train: &Design, coef: &[f64]) -> Result<f64> {
        let terms = nonzero(coef);
        let bias = |mean: &dyn Fn(usize) -> f64, y_mean: f64| {
            let shift: f64 =
                terms.iter().map(|&(j, value)| value * (mean(j) - train.means[j])).sum();
            (y_mean - train.y_mean - shift).powi(2)
        };
        Ok(match self {
            Self::Rows(test) => {
                let residual = test.residual(exec, &terms)?;
                dot(&residual, &residual) + bias(&|j| test.means[j], test.y_mean)
            }
            Self::Moments(test) => {
                test.variance(coef) + bias(&|j| test.mean(j), test.mean(coef.len()))
            }
        })
    }
}
