//! The predictions of each fold's model for the rows that it did not see.

use crate::num::folds::Fold;
use crate::{Column, Data, Error, Exec, Frame, Model, Result, Task, Training};

/// The spread is itself cross-fitted, on at most this many parts of the rows.
pub(super) const PARTS: usize = 5;

/// The most weight that the errors of the fit itself get: their due with five folds. Coverage can
/// then fall by no more than an eighth of the misses, even if the model has its rows by heart.
const MOST_FITTED_SHARE: f64 = 1.0 / 9.0;

/// Fits a fold's model.
pub type Refit<'a> = dyn Fn(&Data<'_>) -> Result<Model> + 'a;

/// One fold's share of a calibration. Folds are independent, so they can run on different machines.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct HeldOut {
    /// The tested rows of positive weight.
    pub rows: Vec<usize>,
    /// Their predictions, row-major.
    pub predictions: Vec<f64>,
    /// Their predictions by the model that is being calibrated, likewise.
    pub fitted: Vec<f64>,
}

impl HeldOut {
    /// Fits one fold and predicts its test rows.
    ///
    /// `refit` gets the columns of `model` in its order, and every row: those outside the fold's
    /// training rows have weight 0. `offset` is added to the predictions on the link scale.
    pub fn new(
        model: &Model,
        data: &Data<'_>,
        offset: Option<&[f64]>,
        fold: &Fold,
        refit: &Refit<'_>,
        exec: &Exec,
    ) -> Result<Self> {
        let (x, targets) = checked(model, data)?;
        if let Some(offset) = offset {
            targets.numbers("offset", &Column::numbers(offset))?;
        }
        let places = places(&targets);
        let mut weights = vec![0.0; x.rows()];
        for &row in &fold.train {
            let weight = place(&places, row)?.map_or(0.0, |at| targets.weight(at));
            weights[row] += weight;
        }
        let mut rows = Vec::new();
        for &row in &fold.test {
            rows.extend(place(&places, row)?.map(|_| row));
            if weights[row] > 0.0 {
                return Err(Error::Data(format!("cv both fits and tests row {row} in one fold")));
            }
        }
        if rows.is_empty() || weights.iter().all(|&weight| weight == 0.0) {
            return Ok(Self::default());
        }
        let own = refit(&Data { x: &x, y: data.y.clone(), weights: Some((&weights).into()) })?;
        let offset: Option<Vec<f64>> = offset.map(|all| rows.iter().map(|&row| all[row]).collect());
        let [predictions, fitted] = with_rows(&x, &rows, |x| {
            [&own, model].map(|model| model.predict_offset(x, offset.as_deref(), exec))
        });
        Ok(Self { rows, predictions: predictions?, fitted: fitted? })
    }
}

/// The held-out rows of all folds together. A row is there once for each fold that tested it.
pub(super) struct Pool {
    /// The coded features, row-major.
    pub x: Vec<f64>,
    /// The number of levels of each feature that is a category.
    pub levels: Vec<Option<usize>>,
    /// For each output, each row's response, held-out prediction and fitted value.
    pub outcomes: Vec<Vec<[f64; 3]>>,
    /// A fold's model learns from a share f of the rows, so it errs more on new rows than the whole
    /// model will, which errs less on its own rows. To first order the two cancel if the latter
    /// get this share of the weight, (1 - f) / (1 + f).
    pub fitted_share: f64,
    /// Their sum is the number of equally weighted, distinct rows that would say as much.
    pub weights: Vec<f64>,
    /// Each row's part, below [`PARTS`]. Parts are whole folds, so that groups stay together.
    pub parts: Vec<usize>,
}

impl Pool {
    pub fn new(model: &Model, data: &Data<'_>, folds: &[HeldOut], exec: &Exec) -> Result<Self> {
        let (x, targets) = checked(model, data)?;
        let (places, outputs) = (places(&targets), model.outputs());
        let folds: Vec<&HeldOut> = folds.iter().filter(|fold| !fold.rows.is_empty()).collect();
        let mut outcomes = vec![Vec::new(); outputs];
        let (mut rows, mut parts) = (Vec::new(), Vec::new());
        let (mut repeats, mut first_part) = (vec![0.0; targets.rows], vec![None; targets.rows]);
        for (index, fold) in folds.iter().enumerate() {
            if [fold.predictions.len(), fold.fitted.len()] != [fold.rows.len() * outputs; 2] {
                return Err(Error::Data(format!("fold {index} lacks a prediction for each row")));
            }
            let pairs = fold.predictions.chunks(outputs).zip(fold.fitted.chunks(outputs));
            for (&row, (predictions, fitted)) in fold.rows.iter().zip(pairs) {
                // A row without any value has no prediction.
                let scored =
                    predictions.iter().chain(fitted).all(|prediction| !prediction.is_nan());
                let Some(at) = place(&places, row)?.filter(|_| scored) else { continue };
                for (output, outcomes) in outcomes.iter_mut().enumerate() {
                    let response = targets.y[output * targets.rows + at];
                    outcomes.push([response, predictions[output], fitted[output]]);
                }
                let part = if folds.len() > 1 { index } else { rows.len() } % PARTS;
                parts.push(*first_part[at].get_or_insert(part));
                repeats[at] += 1.0;
                rows.push(at);
            }
        }
        if rows.is_empty() {
            let cause = "cv has no fold with rows of positive weight on both sides";
            return Err(Error::Data(cause.into()));
        }

        let tested = (0..targets.rows).filter(|&at| repeats[at] > 0.0).map(|at| targets.weight(at));
        let (sum, squares) = tested.fold((0.0, 0.0), |(s, q), w| (s + w, q + w * w));
        let weights = rows.iter().map(|&at| targets.weight(at) / repeats[at] * (sum / squares));
        let given: Vec<usize> = rows.iter().map(|&at| targets.original_row(at)).collect();
        let (coded, _) = with_rows(&x, &given, |x| model.schema().coder(x)?.to_rows(exec))?;
        let features = model.schema().features().iter();
        let levels = features.map(|feature| feature.levels().map(<[String]>::len)).collect();
        let left_out = rows.len() as f64 / (folds.len() * targets.rows) as f64;
        let fitted_share = (left_out / (2.0 - left_out)).min(MOST_FITTED_SHARE);
        Ok(Self { x: coded, levels, outcomes, fitted_share, weights: weights.collect(), parts })
    }
}

/// The model's own columns of `data`, and its checked responses and weights.
fn checked<'a>(model: &'a Model, data: &Data<'a>) -> Result<(Frame<'a>, Training)> {
    if model.classes().is_some() {
        return Err(Error::Unsupported("intervals are for regressors, not classifiers".into()));
    }
    let x = model.schema().coder(data.x)?.frame();
    let targets = Training::without_predictors(data, x.rows(), Task::MultiRegression)?;
    let (found, outputs) = (data.y.width(), model.outputs());
    if found != outputs {
        return Err(Error::Data(format!("y has {found} columns, but had {outputs} in training")));
    }
    Ok((x, targets))
}

/// The place of each of the caller's rows among those of positive weight.
fn places(targets: &Training) -> Vec<Option<usize>> {
    let mut places = vec![None; targets.given_rows];
    (0..targets.rows).for_each(|at| places[targets.original_row(at)] = Some(at));
    places
}

fn place(places: &[Option<usize>], row: usize) -> Result<Option<usize>> {
    let outside = || Error::Data(format!("cv names row {row}, but X has {} rows", places.len()));
    places.get(row).copied().ok_or_else(outside)
}

/// Calls `body` with a copy of some rows of `x`.
fn with_rows<T>(x: &Frame<'_>, rows: &[usize], body: impl FnOnce(&Frame<'_>) -> T) -> T {
    let gather = |column: Column<'_>| {
        let mut values = vec![0.0; rows.len()];
        column.gather(rows, &mut values);
        values
    };
    let values: Vec<Vec<f64>> = x.columns().map(gather).collect();
    let pairs = values.iter().zip(x.columns());
    let columns = pairs.map(|(values, column)| Column::numbers(values).of(column.kind().clone()));
    body(&Frame::from_columns(columns))
}
