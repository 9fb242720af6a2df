//! Turns a frame or a sparse matrix into the numeric columns of a regression.

use std::borrow::Cow;
use std::collections::HashSet;
use std::ops::Range;

use super::problem::design::{Design, nonzero};
use super::problem::reduce::is_tall;
use super::problem::table::{Raw, Table};
use super::solve::certificate::{Outcome, Stopping};
use super::{Fit, Model, Penalty, Search, SparseMatrix, Term};
use crate::error::require;
use crate::num::simd;
use crate::{
    Data, Error, Estimator, Exec, Feature, Frame, Gaps, Kind, Result, Schema, Task, Training,
};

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

/// Parameters that fit a model to a source.
pub(super) trait Regression {
    const PURPOSE: Purpose;

    fn check(&self) -> Result<()>;

    fn fit_source(&self, source: Source, exec: &Exec) -> Result<Model>;

    /// Fits the predictors in `sparse`, or else those of `data`.
    fn fit_any(&self, sparse: Option<&SparseMatrix>, data: &Data, exec: &Exec) -> Result<Model> {
        self.check()?;
        Source::with(sparse, data, Self::PURPOSE, exec, |source| self.fit_source(source, exec))
    }
}

macro_rules! estimators {
    ($($type:ident),*) => {$(
        impl Estimator for super::$type {
            type Model = Model;

            fn fit_data(&self, data: &Data<'_>, exec: &Exec) -> Result<Model> {
                self.fit_any(None, data, exec)
            }
        }

        impl SparseEstimator for super::$type {
            fn fit_sparse(&self, x: &SparseMatrix<'_>, data: &Data<'_>, exec: &Exec) -> Result<Model> {
                self.fit_any(Some(x), data, exec)
            }
        }
    )*};
}

estimators!(
    ElasticNet,
    ElasticNetCv,
    GroupLasso,
    GroupLassoCv,
    FusedLasso,
    FusedLassoCv,
    GeneralizedLasso
);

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
    columns: Vec<Raw<'a>>,
    /// The term in each of the columns.
    order: Vec<usize>,
    /// The caller's row-major matrix, while the columns are exactly its own.
    by_rows: Option<&'a crate::data::Matrix<'a>>,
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
        let x = data.x;
        if let Some(sparse) = sparse {
            let by_columns = sparse.canonical(false)?;
            let training = Training::without_predictors(data, sparse.shape()[0], task)?;
            let (schema, columns) = sparse_columns(&by_columns, &training)?;
            return body(Source::new(&training, schema, |_| columns));
        }
        // Folds that each make a design read a copy faster than they read the caller's own layout.
        if is_plain(x) && (purpose != Purpose::Search || is_tall(x.rows(), x.width())) {
            let training = Training::without_predictors(data, x.rows(), task)?;
            if training.kept.is_none() {
                // The one pass that makes the design also finds the means and ranges, or fails.
                let unread = (0..x.width()).map(|at| Feature::number(x.name(at), 0.0, [0.0; 2]));
                let schema = Schema::of_numbers(unread.collect(), x.names().is_some());
                let columns = |_: &[Term]| x.columns().map(Raw::InPlace).collect();
                let by_rows = x.matrix().filter(|matrix| matrix.is_by_rows());
                let source = Source { by_rows, ..Source::new(&training, schema, columns) };
                return body(source).map_err(|error| match error {
                    Error::Data(_) => {
                        Training::new(data, task, Gaps::Refuse, exec).err().unwrap_or(error)
                    }
                    _ => error,
                });
            }
        }
        let mut training = Training::new(data, task, Gaps::Refuse, exec)?;
        let schema = std::mem::replace(&mut training.schema, Schema::of_numbers(Vec::new(), false));
        body(Source::new(&training, schema, |terms| term_columns(terms, &training)))
    }

    fn new<'a>(
        training: &'a Training,
        schema: Schema,
        columns: impl FnOnce(&[Term]) -> Vec<Raw<'a>>,
    ) -> Source<'a> {
        let terms = Term::all(&schema);
        Source {
            training,
            schema,
            columns: columns(&terms),
            order: (0..terms.len()).collect(),
            by_rows: None,
            terms,
        }
    }

    /// Puts the columns in the order of their terms' `keys`.
    pub fn sort(&mut self, keys: &[usize]) {
        if !keys.is_sorted() {
            let mut pairs: Vec<_> = self.order.drain(..).zip(self.columns.drain(..)).collect();
            self.by_rows = None;
            pairs.sort_by_key(|pair| keys[pair.0]);
            (self.order, self.columns) = pairs.into_iter().unzip();
        }
    }

    /// Puts one value for each column back in the order of the terms.
    pub fn restore<T: Copy>(&self, values: &mut [T]) {
        if !self.order.is_sorted() {
            let sorted = values.to_vec();
            self.order.iter().zip(sorted).for_each(|(&term, value)| values[term] = value);
        }
    }

    pub fn targets(&self) -> usize {
        self.training.y.len() / self.training.rows
    }

    /// The regression of the first target on the columns.
    pub fn table(&self, centred: bool) -> Table<'_> {
        self.table_of(0..1, centred)
    }

    /// The same for some of the targets.
    pub fn table_of(&self, targets: Range<usize>, centred: bool) -> Table<'_> {
        let Training { rows, y, weights, .. } = self.training;
        Table {
            columns: &self.columns,
            by_rows: self.by_rows,
            targets: targets.map(|at| Raw::Dense(&y[at * rows..][..*rows])).collect(),
            rows: *rows,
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

    /// The model with these `fits` to the columns, one of which was on `design`.
    pub fn into_model(
        mut self,
        design: &Design,
        penalty: Penalty,
        mut fits: Vec<Fit>,
        search: Option<Search>,
    ) -> Result<Model> {
        fits.iter_mut().for_each(|fit| self.restore(&mut fit.coefficients));
        if let Raw::InPlace(_) = self.columns[0] {
            let mut summaries = design.summaries.to_vec();
            self.restore(&mut summaries);
            let read = self.schema.features().iter().zip(summaries).map(|(unread, summary)| {
                let mean = summary.mean().max(summary.range[0]).min(summary.range[1]);
                Feature::number(unread.name().to_owned(), mean, summary.range)
            });
            self.schema = Schema::of_numbers(read.collect(), self.schema.is_named());
        }
        Model::new(self.schema, penalty, fits, search)
    }
}

/// Whether a frame is sound, and all plain numbers.
fn is_plain(x: &Frame) -> bool {
    x.check().is_ok()
        && x.width() > 0
        && x.columns().all(|column| *column.kind() == Kind::Number)
        && x.names().is_none_or(|names| names.iter().collect::<HashSet<_>>().len() == names.len())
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
