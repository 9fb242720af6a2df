//! The checked, coded copy of the data that every fit starts from.

use std::collections::HashSet;

use super::feature::label_number;
use super::ingest::{Rows, ingest};
use super::{Block, Feature, Gaps, Schema, bad_value};
use crate::num::folds::Fold;
use crate::num::simd;
use crate::{Column, Data, Error, Exec, Frame, Kind, Result, Value};

/// Row numbers are stored in 32 bits.
const MAX_ROWS: usize = u32::MAX as usize - 1;

/// What a fit needs as its target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Task {
    /// Nothing; a target is ignored.
    Unsupervised,
    /// One column of numbers.
    Regression,
    /// One or more columns of numbers.
    MultiRegression,
    /// One column of categories, or of numbers that each name a class.
    Classification,
}

/// Training rows of positive weight, coded.
#[derive(Clone, Debug)]
pub struct Training {
    /// The predictors' schema.
    pub schema: Schema,
    /// The number of rows.
    pub rows: usize,
    /// The coded predictors, one column after another.
    pub x: Vec<f64>,
    /// The targets, one column after another. Classes are positions in `classes`.
    pub y: Vec<f64>,
    /// Positive weights of mean 1, or `None` if all are equal.
    pub weights: Option<Vec<f64>>,
    /// The labels of the classes that occur: in the target column's order, or ascending if numbers.
    pub classes: Vec<String>,
    /// Each row's place in the caller's data, or `None` if no row was dropped.
    pub kept: Option<Vec<usize>>,
    /// The number of rows in the caller's data.
    pub given_rows: usize,
}

impl Training {
    /// Checks and copies `data`.
    pub fn new(data: &Data<'_>, task: Task, gaps: Gaps, exec: &Exec) -> Result<Self> {
        let given_rows = check_shape(data.x)?;
        let mut training = Self::without_predictors(data, given_rows, task)?;
        let rows = training.selection();
        let (x, features) = ingest(data.x, rows, exec)?;
        let column = |feature: usize| &x[feature * rows.count..][..rows.count];
        if let Some(at) =
            features.iter().position(|feature| feature.has_gaps() && gaps == Gaps::Refuse)
        {
            let row = column(at).iter().position(|value| value.is_nan());
            return Err(bad_value(
                features[at].name(),
                Value::Missing,
                row.map(|row| rows.original(row)),
            ));
        }
        let has_empty_rows = features.iter().all(Feature::has_gaps)
            && (0..rows.count).any(|row| (0..features.len()).all(|at| column(at)[row].is_nan()));
        training.schema =
            Schema { features, named: data.x.names().is_some(), gaps, has_empty_rows };
        training.x = x;
        Ok(training)
    }

    /// The weights and targets of `data` alone, for predictors of `given_rows` rows that are held
    /// some other way. The caller fills in `schema`.
    pub fn without_predictors(data: &Data<'_>, given_rows: usize, task: Task) -> Result<Self> {
        if given_rows == 0 {
            return Err(Error::Data("X has 0 samples, but at least 1 row is needed".into()));
        }
        if given_rows > MAX_ROWS {
            return Err(Error::TooLarge(format!(
                "X has {given_rows} rows; the limit is {MAX_ROWS}"
            )));
        }
        let mut training = Self {
            schema: Schema::of_numbers(Vec::new(), false),
            rows: given_rows,
            x: Vec::new(),
            y: Vec::new(),
            weights: None,
            classes: Vec::new(),
            kept: None,
            given_rows,
        };
        if let Some(weights) = &data.weights {
            training.set_weights(weights)?;
        }
        if task != Task::Unsupervised {
            training.set_targets(&data.y, task)?;
        }
        Ok(training)
    }

    fn selection(&self) -> Rows<'_> {
        Rows { count: self.rows, kept: self.kept.as_deref(), weights: self.weights.as_deref() }
    }

    fn set_weights(&mut self, column: &Column<'_>) -> Result<()> {
        let mut weights = self.numbers("sample_weight", column)?;
        if let Some(row) = weights.iter().position(|&weight| weight < 0.0) {
            let found = weights[row];
            return Err(Error::Data(format!(
                "sample_weight is {found} in row {row}, but cannot be negative"
            )));
        }
        let largest = simd::range(&weights)[1];
        if largest == 0.0 {
            return Err(Error::Data(
                "every sample weight is zero; at least one must be positive".into(),
            ));
        }
        weights.iter_mut().for_each(|weight| *weight /= largest);
        if weights.contains(&0.0) {
            self.kept = Some((0..self.rows).filter(|&row| weights[row] > 0.0).collect());
            weights.retain(|&weight| weight > 0.0);
            self.rows = weights.len();
        }
        self.weights = normalised(weights);
        Ok(())
    }

    fn set_targets(&mut self, y: &Frame<'_>, task: Task) -> Result<()> {
        let count = y.width();
        if count == 0 {
            return Err(Error::Data(
                "this model requires y to be passed, but the target y is None".into(),
            ));
        }
        if count > 1 && task != Task::MultiRegression {
            return Err(Error::Data(format!("y has {count} columns, but this model takes one")));
        }
        for (at, column) in y.columns().enumerate() {
            let name = if count == 1 { "y".to_owned() } else { format!("y[{at}]") };
            let name = y.names().and_then(|names| names.get(at)).unwrap_or(&name);
            let values = match task {
                Task::Classification => self.class_codes(name, &column)?,
                _ => self.numbers(name, &column)?,
            };
            if at == 0 { self.y = values } else { self.y.extend(values) }
        }
        Ok(())
    }

    /// The kept rows of a further `column` of the caller's, as they are. Gaps are refused.
    fn complete(&self, name: &str, column: &Column<'_>) -> Result<Vec<f64>> {
        if column.len() != self.given_rows {
            let (found, rows) = (column.len(), self.given_rows);
            return Err(Error::Data(format!("{name} has {found} rows, but X has {rows}")));
        }
        let mut values = crate::num::memory::matrix(self.rows, 1, name)?;
        match &self.kept {
            None => column.read(0, &mut values),
            Some(kept) => column.gather(kept, &mut values),
        }
        if let Kind::Category(labels) = column.kind() {
            let codes = 0.0..labels.len() as f64;
            values
                .iter_mut()
                .filter(|code| !codes.contains(*code))
                .for_each(|code| *code = f64::NAN);
        }
        if !simd::all_finite(&values) {
            let row = values.iter().position(|value| !value.is_finite()).unwrap_or_default();
            return Err(bad_value(name, Value::Number(values[row]), Some(self.original_row(row))));
        }
        Ok(values)
    }

    /// The kept rows of a further `column` of the caller's, such as an offset, as finite numbers.
    pub fn numbers(&self, name: &str, column: &Column<'_>) -> Result<Vec<f64>> {
        let mut values = self.complete(name, column)?;
        if let Kind::Category(labels) = column.kind() {
            let numbers: Vec<Option<f64>> =
                labels.iter().map(|label| label_number(label)).collect();
            for (row, value) in values.iter_mut().enumerate() {
                let code = *value as usize;
                let refuse =
                    || bad_value(name, Value::Text(&labels[code]), Some(self.original_row(row)));
                *value = numbers[code].ok_or_else(refuse)?;
            }
        }
        Ok(values)
    }

    fn class_codes(&mut self, name: &str, column: &Column<'_>) -> Result<Vec<f64>> {
        let mut values = self.complete(name, column)?;
        let mut present: Vec<f64> = Vec::new();
        for &value in &values {
            let at = present.partition_point(|&known| known < value);
            if present.get(at) != Some(&value) {
                present.insert(at, value);
            }
        }
        let label = |&value: &f64| match column.kind() {
            Kind::Category(labels) => labels[value as usize].clone(),
            _ => value.to_string(),
        };
        self.classes = present.iter().map(label).collect();
        values
            .iter_mut()
            .for_each(|value| *value = present.partition_point(|known| known < value) as f64);
        Ok(values)
    }

    /// The number of predictors.
    pub fn width(&self) -> usize {
        self.schema.width()
    }

    /// The coded values of one predictor.
    #[inline]
    pub fn column(&self, feature: usize) -> &[f64] {
        &self.x[feature * self.rows..][..self.rows]
    }

    /// The weight of one row.
    #[inline]
    pub fn weight(&self, row: usize) -> f64 {
        self.weights.as_ref().map_or(1.0, |weights| weights[row])
    }

    /// The place of `row` in the caller's data.
    pub fn original_row(&self, row: usize) -> usize {
        self.selection().original(row)
    }

    /// Up to [`Block::MAX_ROWS`] rows from `start` on, for scoring the training data.
    pub fn block(&self, start: usize) -> Block<'_> {
        Block::new(&self.x[start..], Block::MAX_ROWS.min(self.rows - start), self.rows)
    }

    /// A copy of some rows, at least one, under the same schema and classes.
    pub fn subset(&self, rows: &[usize]) -> Self {
        let pick = |values: &[f64]| -> Vec<f64> {
            values
                .chunks(self.rows)
                .flat_map(|column| rows.iter().map(|&row| column[row]))
                .collect()
        };
        Self {
            schema: self.schema.clone(),
            rows: rows.len(),
            x: pick(&self.x),
            y: pick(&self.y),
            weights: self.weights.as_deref().map(pick).and_then(normalised),
            classes: self.classes.clone(),
            kept: Some(rows.iter().map(|&row| self.original_row(row)).collect()),
            given_rows: self.given_rows,
        }
    }

    /// Renumbers folds over the caller's rows as folds over the kept rows. A fold that is left with
    /// nothing to fit or nothing to test is dropped.
    pub fn folds(&self, folds: &[Fold]) -> Result<Vec<Fold>> {
        let mut place = vec![None; self.given_rows];
        (0..self.rows).for_each(|row| place[self.original_row(row)] = Some(row));
        let renumber = |rows: &[usize]| match rows.iter().find(|&&row| row >= self.given_rows) {
            Some(row) => {
                Err(Error::Data(format!("cv names row {row}, but X has {} rows", self.given_rows)))
            }
            None => Ok(rows.iter().filter_map(|&row| place[row]).collect::<Vec<_>>()),
        };
        let renumbered =
            folds.iter().map(|f| Ok(Fold { train: renumber(&f.train)?, test: renumber(&f.test)? }));
        let mut folds: Vec<Fold> = renumbered.collect::<Result<_>>()?;
        folds.retain(|fold| !fold.train.is_empty() && !fold.test.is_empty());
        if folds.is_empty() {
            return Err(Error::Data(
                "cv has no fold with rows of positive weight on both sides".into(),
            ));
        }
        Ok(folds)
    }
}

fn normalised(mut weights: Vec<f64>) -> Option<Vec<f64>> {
    let [least, largest] = simd::range(&weights);
    let mean = simd::sum(&weights) / weights.len() as f64;
    weights.iter_mut().for_each(|weight| *weight /= mean);
    (least < largest).then_some(weights)
}

/// The number of rows of predictors that can be fitted.
fn check_shape(x: &Frame<'_>) -> Result<usize> {
    x.check()?;
    if x.width() == 0 {
        return Err(Error::Data("X has no columns, but at least 1 is needed".into()));
    }
    let mut seen = HashSet::new();
    match x.names().unwrap_or_default().iter().find(|name| !seen.insert(*name)) {
        Some(name) => Err(Error::Data(format!("X has two columns named {name:?}"))),
        None => Ok(x.rows()),
    }
}
