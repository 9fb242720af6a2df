//! Turns a frame or a sparse matrix into the numeric columns of a regression.

use std::borrow::Cow;

use super::problem::design::{Design, nonzero};
use super::problem::reduce::is_always_reduced;
use super::problem::table::{Raw, Table};
use super::solve::certificate::{Outcome, Stopping};
use super::{Fit, Model, Penalty, Search, SparseMatrix, Term};
use crate::error::require;
use crate::num::simd;
use crate::{Data, Error, Estimator, Exec, Feature, Gaps, Result, Schema, Task, Training};

/// An estimator that also fits a sparse matrix, without filling in its zeros.
///
/// ```
/// use knotwork::sparse::regression::{ElasticNet, SparseEstimator, SparseMatrix};
/// use knotwork::{Data, Exec, Frame};
///
/// let x = SparseMatrix::by_rows([3, 2], &[0, 1, 1, 2], &[0, 1], &[1.0, 2.0])?;
/// let (none, exec) = (Frame::new(), Exec::default());
/// let model = ElasticNet::lasso(0.01).fit_sparse(&x, &Data::new(&none).target(&[1.0, 0.0, 4.0]), &exec)?;
/// let mut fitted = [0.0; 3];
/// model.predict_sparse_into(&x, &mut fitted, &exec)?;
/// assert!((fitted[2] - 4.0).abs() < 0.1);
/// # Ok::<(), knotwork::Error>(())
/// ```
pub trait SparseEstimator: Estimator<Model = Model> {
    /// Fits the targets and weights of `data` to `x`, which takes the place of `data.x`.
    fn fit_sparse(&self, x: &SparseMatrix<'_>, data: &Data<'_>, exec: &Exec) -> Result<Model>;
}

/// Implements both estimator traits for parameters that have `check` and `fit_source`.
macro_rules! regression {
    ($type:ty, $purpose:ident) => {
        impl $crate::Estimator for $type {
            type Model = Model;

            fn fit_data(&self, data: &$crate::Data<'_>, exec: &Exec) -> Result<Model> {
                self.check()?;
                Source::with(None, data, super::source::Purpose::$purpose, exec, |source| {
                    self.fit_source(source, exec)
                })
            }
        }

        impl super::SparseEstimator for $type {
            fn fit_sparse(
                &self,
                x: &super::SparseMatrix<'_>,
                data: &$crate::Data<'_>,
                exec: &Exec,
            ) -> Result<Model> {
                self.check()?;
                Source::with(Some(x), data, super::source::Purpose::$purpose, exec, |source| {
                    self.fit_source(source, exec)
                })
            }
        }
    };
}

pub(super) use regression;

/// What the data are for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    /// A fit or a path for one target.
    Target,
    /// A fit for each of several.
    Targets,
    /// Cross-validation.
    Search,
}

/// Checked training data, with one numeric column for each term.
pub(super) struct Source<'a> {
    /// Without its schema, which the model will take over.
    pub training: &'a Training,
    pub schema: Schema,
    pub terms: Vec<Term>,
    pub columns: Vec<Raw<'a>>,
}

impl Source<'_> {
    /// Calls `body` on the predictors in `sparse`, or else on those of `data`.
    pub fn with<T>(
        sparse: Option<&SparseMatrix>,
        data: &Data,
        purpose: Purpose,
        exec: &Exec,
        body: impl FnOnce(Source) -> Result<T>,
    ) -> Result<T> {
        let task =
            if purpose == Purpose::Targets { Task::MultiRegression } else { Task::Regression };
        // Copying a tall matrix takes as long as reducing it, unless folds will read it again.
        let in_place =
            purpose != Purpose::Search && is_always_reduced(data.x.rows(), data.x.width());
        let by_columns = sparse.map(|x| x.canonical(false)).transpose()?;
        let mut training = match &by_columns {
            Some(x) => Training::without_predictors(data, x.shape()[0], task)?,
            None if in_place => Training::in_place(data, task, exec)?,
            None => Training::new(data, task, Gaps::Refuse, exec)?,
        };
        let schema = std::mem::replace(&mut training.schema, Schema::of_numbers(Vec::new(), false));
        let (schema, columns) = match &by_columns {
            Some(x) => sparse_columns(x, &training)?,
            None => (schema, Vec::new()),
        };
        let terms = Term::all(&schema);
        let columns = match sparse {
            Some(_) => columns,
            None if training.x.is_empty() => {
                let pairs = data.x.columns().zip(schema.features());
                pairs.map(|(column, feature)| Raw::InPlace(column, feature.typical())).collect()
            }
            None => term_columns(&terms, &training),
        };
        body(Source { training: &training, schema, terms, columns })
    }

    pub fn targets(&self) -> usize {
        self.training.y.len() / self.training.rows
    }

    /// The regression of one target on the columns.
    pub fn table(&self, target: usize, centred: bool) -> Table<'_> {
        let Training { rows, y, weights, .. } = self.training;
        Table {
            columns: &self.columns,
            y: &y[target * rows..][..*rows],
            weights: weights.as_deref(),
            centred,
        }
    }

    /// One of `values` for each term, given one for each column or for each term.
    pub fn by_term<T: Clone>(&self, name: &'static str, values: &[T]) -> Result<Vec<T>> {
        if values.len() == self.terms.len() {
            return Ok(values.to_vec());
        }
        let accepted = format!("as long as X has columns ({})", self.schema.width());
        require(
            values.len() == self.schema.width(),
            name,
            &accepted,
            format_args!("of length {}", values.len()),
        )?;
        Ok(self.terms.iter().map(|term| values[term.feature].clone()).collect())
    }

    pub fn into_model(
        self,
        penalty: Penalty,
        fits: Vec<Fit>,
        search: Option<Search>,
    ) -> Result<Model> {
        Model::new(self.schema, penalty, fits, search)
    }
}

fn term_columns<'a>(terms: &[Term], training: &'a Training) -> Vec<Raw<'a>> {
    let mut columns = Vec::with_capacity(terms.len());
    for own in terms.chunk_by(|a, b| a.feature == b.feature) {
        let values = training.column(own[0].feature);
        let Some(last) = own[own.len() - 1].level else {
            columns.push(Raw::Dense(values));
            continue;
        };
        let mut rows = vec![Vec::new(); last + 1];
        values.iter().zip(0..).for_each(|(&level, row)| rows[level as usize].push(row));
        columns.extend(rows.into_iter().skip(last + 1 - own.len()).map(|rows: Vec<u32>| {
            let ones = vec![1.0; rows.len()];
            Raw::Sparse(rows.into(), ones.into())
        }));
    }
    columns
}

fn sparse_columns<'a>(x: &'a SparseMatrix, training: &Training) -> Result<(Schema, Vec<Raw<'a>>)> {
    let width = x.shape()[1];
    if width == 0 {
        return Err(Error::Data("X has no columns, but at least 1 is needed".into()));
    }
    crate::num::memory::check(400.0 * width as f64, "the columns of the sparse matrix")?;
    let mut places = vec![None; if training.kept.is_some() { training.given_rows } else { 0 }];
    training.kept.iter().flatten().zip(0..).for_each(|(&row, place)| places[row] = Some(place));
    let column = |j: usize| {
        let (rows, values) = x.line(j);
        let (rows, values): (Cow<[u32]>, Cow<[f64]>) = if places.is_empty() {
            (rows.into(), values.into())
        } else {
            let kept = rows
                .iter()
                .zip(values)
                .filter_map(|(&row, &value)| Some((places[row as usize]?, value)));
            let (rows, values): (Vec<u32>, Vec<f64>) = kept.unzip();
            (rows.into(), values.into())
        };
        let share = |(&row, value): (&u32, &f64)| {
            training.weight(row as usize) / training.rows as f64 * value
        };
        let mean = rows.iter().zip(values.iter()).map(share).sum();
        let [low, high] = simd::range(&values);
        let range =
            if rows.len() < training.rows { [low.min(0.0), high.max(0.0)] } else { [low, high] };
        (Feature::number(format!("x{j}"), mean, range), Raw::Sparse(rows, values))
    };
    let (features, columns) = (0..width).map(column).unzip();
    Ok((Schema::of_numbers(features, false), columns))
}

/// The intercept that goes with `coef`.
pub(super) fn intercept(design: &Design, coef: &[f64]) -> f64 {
    design.y_mean - nonzero(coef).iter().map(|&(j, value)| value * design.means[j]).sum::<f64>()
}

/// A solution as a model keeps it. `df` does not count the intercept yet.
pub(super) fn to_fit(
    design: &Design,
    coef: &[f64],
    outcome: Outcome,
    df: f64,
    centred: bool,
) -> Result<Fit> {
    let intercept = intercept(design, coef);
    if !(simd::all_finite(coef) && simd::all_finite(&[intercept, outcome.gap, df])) {
        return Err(Error::Data("the fit overflowed; rescale X or y".into()));
    }
    // Adding zero turns a negative zero into a plain one.
    let coefficients = coef.iter().map(|value| value + 0.0).collect();
    let Outcome { gap, converged, iterations } = outcome;
    Ok(Fit {
        intercept,
        coefficients,
        gap,
        converged,
        iterations,
        df: df + f64::from(u8::from(centred)),
    })
}

pub(super) fn check_penalty(name: &'static str, value: f64) -> Result<()> {
    require(value.is_finite() && value >= 0.0, name, "finite and at least 0", value)
}

pub(super) fn check_share(name: &'static str, value: f64) -> Result<()> {
    require((0.0..=1.0).contains(&value), name, "between 0 and 1", value)
}

pub(super) fn stopping(tol: f64, max_iter: usize) -> Result<Stopping> {
    check_penalty("tol", tol)?;
    require(max_iter >= 1, "max_iter", "at least 1", max_iter)?;
    Ok(Stopping { tol, max_iter })
}
