//! Scores one raw row by column name, from named values or from JSON, as a service receives it.

use std::collections::{BTreeMap, HashMap};
use std::ops::Deref;

use serde::Serialize;
use serde_json::Value as Json;
use serde_json::value::RawValue;
use smallvec::SmallVec;

use crate::kernel::{density, local};
use crate::{Error, Feature, Kind, Model, Notice, Result, Value};

/// A row of up to this many features is arranged on the stack.
const STACK_VALUES: usize = 128;

/// Raw values in the order of a model's columns, for any method that takes one row.
#[derive(Clone, Debug)]
pub struct Row<'a>(SmallVec<[Value<'a>; STACK_VALUES]>);

impl<'a> Deref for Row<'a> {
    type Target = [Value<'a>];

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

/// What a model says of one row.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Outcome {
    /// The result of a regressor with one response.
    Number {
        /// NaN if the row has no values at all.
        prediction: f64,
        /// The lower and upper bound, if a level was asked for.
        #[serde(skip_serializing_if = "Option::is_none")]
        interval: Option<[f64; 2]>,
    },
    /// The result of a regressor with several responses.
    Numbers {
        /// One for each response.
        prediction: Vec<f64>,
        /// The bounds for each response, if a level was asked for.
        #[serde(skip_serializing_if = "Option::is_none")]
        interval: Option<Vec<[f64; 2]>>,
    },
    /// The result of a classifier.
    Class {
        /// The label of the most probable class.
        prediction: String,
        /// Each class's probability, by label.
        probabilities: BTreeMap<String, f64>,
    },
    /// The result of a density.
    Density {
        /// The density.
        density: f64,
        /// Its logarithm, which stays precise far into the tails.
        log_density: f64,
    },
}

/// The answer for one row. As JSON it is one flat object, with `null` for what is not finite.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Answer {
    /// What the model says.
    #[serde(flatten)]
    pub outcome: Outcome,
    /// The columns that held an unseen level, or a gap where training had none.
    #[serde(skip_serializing_if = "Vec::is_empty", serialize_with = "as_sentences")]
    pub warnings: Vec<Notice>,
}

fn as_sentences<S: serde::Serializer>(
    notices: &[Notice],
    to: S,
) -> std::result::Result<S::Ok, S::Error> {
    to.collect_seq(notices.iter().map(Notice::to_string))
}

impl Model {
    /// Puts named values in the order of the model's columns. Other names are ignored, but each
    /// column must be there once: a gap is [`Value::Missing`], so a misspelt name cannot pass for one.
    /// Up to 128 columns, this allocates nothing.
    ///
    /// ```
    /// use knotwork::{Column, Estimator, Frame, Model, mars};
    ///
    /// let depth: Vec<f64> = (0..60).map(f64::from).collect();
    /// let soil = Column::text((0..60).map(|row| ["clay", "sand"][row % 2]));
    /// let carbon: Vec<f64> = (0..60).map(|row| depth[row] + [10.0, 0.0][row % 2]).collect();
    /// let x = Frame::new().with("depth", &depth).with("soil", soil);
    /// let model = Model::from(mars::Params::default().fit(&x, &carbon)?);
    ///
    /// let row = model.row(&[("soil", "clay".into()), ("depth", 20.0.into())])?;
    /// assert!((model.predict_row(&row)? - 30.0).abs() < 1e-9);
    /// assert!(model.row(&[("soil", "clay".into())]).is_err());
    /// # Ok::<(), knotwork::Error>(())
    /// ```
    #[inline]
    pub fn row<'a>(&self, fields: &[(&str, Value<'a>)]) -> Result<Row<'a>> {
        let features = self.schema().features();
        let in_order = |(field, feature): (&(&str, _), &Feature)| field.0 == feature.name();
        if fields.len() == features.len() && fields.iter().zip(features).all(in_order) {
            return Ok(Row(fields.iter().map(|field| field.1).collect()));
        }
        self.row_with(|name| {
            let mut found = fields.iter().filter(|field| field.0 == name);
            match (found.next(), found.next()) {
                (first, None) => Ok(first.map(|field| field.1)),
                _ => Err(Error::Data(format!("the row has two fields named {name:?}"))),
            }
        })
    }

    /// Like [`row`](Self::row), but asks `field` for each column, which suits a map or a wide row.
    pub fn row_with<'a>(
        &self,
        mut field: impl FnMut(&str) -> Result<Option<Value<'a>>>,
    ) -> Result<Row<'a>> {
        let mut values = SmallVec::new();
        for feature in self.schema().features() {
            values.push(field(feature.name())?.ok_or_else(|| lacking(feature.name()))?);
        }
        Ok(Row(values))
    }

    /// Everything that the model says of `row`. With a `level` such as 0.9, that includes the
    /// prediction interval, which a smoother or a calibrated model has.
    pub fn answer(&self, row: &[Value<'_>], level: Option<f64>) -> Result<Answer> {
        let interval = level.map(|level| self.bounds(row, level)).transpose()?;
        let mut values = vec![0.0; self.outputs()];
        self.predict_row_into(row, &mut values)?;
        let outcome = match (self.classes(), &values[..]) {
            (Some(classes), _) => {
                // Of equally probable classes the first wins, as in Python.
                let better = |best: usize, at| if values[at] > values[best] { at } else { best };
                let prediction = classes[(0..values.len()).fold(0, better)].clone();
                let probabilities = classes.iter().cloned().zip(values).collect();
                Outcome::Class { prediction, probabilities }
            }
            (None, &[log_density]) if self.downcast::<density::Model>().is_some() => {
                Outcome::Density { density: log_density.exp(), log_density }
            }
            (None, &[prediction]) => {
                Outcome::Number { prediction, interval: interval.map(|each| each[0]) }
            }
            (None, _) => Outcome::Numbers { prediction: values, interval },
        };
        Ok(Answer { outcome, warnings: self.surprises(row) })
    }

    /// [`answer`](Self::answer) for a JSON object whose fields are numbers, text, booleans, or
    /// `null` for a gap. Every error about a value names its field.
    ///
    /// ```
    /// use knotwork::trees::cubist::Params;
    /// use knotwork::{Estimator, Frame, Model, Outcome};
    ///
    /// let x: Vec<f64> = (0..60).map(f64::from).collect();
    /// let model = Model::from(Params::default().fit(&Frame::new().with("x", &x), &x)?);
    ///
    /// let answer = model.answer_json(r#"{"id": "plot 7", "x": 12}"#, None)?;
    /// assert!(matches!(answer.outcome, Outcome::Number { prediction, .. } if prediction.round() == 12.0));
    /// assert!(model.answer_json(r#"{"x": "deep"}"#, None).unwrap_err().to_string().contains("\"x\""));
    /// # Ok::<(), knotwork::Error>(())
    /// ```
    pub fn answer_json(&self, json: impl AsRef<[u8]>, level: Option<f64>) -> Result<Answer> {
        let json = json.as_ref();
        let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
        // Fields stay unparsed until the model asks for them, so that an error can name its field.
        let fields: HashMap<String, &RawValue> = serde_json::from_slice(json).map_err(|error| {
            // Python's `json` writes NaN unasked.
            let at_nan = json
                .split(|&byte| byte == b'\n')
                .nth(error.line().saturating_sub(1))
                .and_then(|line| line.get(error.column().saturating_sub(1)..))
                .is_some_and(|rest| rest.starts_with(b"NaN"));
            let hint = if at_nan { "; JSON has no NaN, so write null for a gap" } else { "" };
            Error::Data(format!("a row must be a JSON object: {error}{hint}"))
        })?;
        let parse = |feature: &Feature| {
            field(feature, fields.get(feature.name()).ok_or_else(|| lacking(feature.name()))?.get())
        };
        let parsed: Vec<_> = self.schema().features().iter().map(parse).collect::<Result<_>>()?;
        self.answer(&parsed.iter().filter_map(scalar).collect::<Vec<_>>(), level)
    }

    fn bounds(&self, row: &[Value<'_>], level: f64) -> Result<Vec<[f64; 2]>> {
        let mut bounds = vec![[0.0; 2]; self.outputs()];
        let flat = bounds.as_flattened_mut();
        match self.downcast::<local::Model>() {
            Some(smoother) => {
                let band = local::Output::Interval(local::Band::Prediction, level);
                flat.copy_from_slice(&smoother.evaluate_row(row, band)?);
            }
            None => self.predict_interval_row_into(row, level, flat)?,
        }
        Ok(bounds)
    }

    fn surprises(&self, row: &[Value<'_>]) -> Vec<Notice> {
        let schema = self.schema();
        let notice = |(feature, &value): (&Feature, _)| {
            let coded = feature.code(value);
            let expected = coded.is_finite() || coded.is_nan() && feature.has_gaps();
            (!expected).then(|| Notice::new(schema, feature, value, 0))
        };
        schema.features().iter().zip(row).filter_map(notice).collect()
    }
}

/// The scalar that the JSON `text` gives for `feature`.
fn field(feature: &Feature, text: &str) -> Result<Json> {
    let refused = |needed: &str| {
        Err(Error::Data(format!("column {:?} has {text:.40}; {needed} is needed", feature.name())))
    };
    match (serde_json::from_str(text), feature.kind()) {
        // Programs count seconds, milliseconds or days, and a number does not say which.
        (Ok(Json::Number(_) | Json::Bool(_)), Kind::Date) => refused("an ISO 8601 date or null"),
        // A double would lose the last digits of a long identifier.
        (Ok(Json::Number(number)), Kind::Category(_))
            if number.as_i128().is_some_and(|whole| whole.abs() > 1 << f64::MANTISSA_DIGITS) =>
        {
            Ok(text.into())
        }
        (Ok(json), _) if scalar(&json).is_some() => Ok(json),
        _ => refused("a finite number, text, a boolean or null"),
    }
}

fn scalar(json: &Json) -> Option<Value<'_>> {
    match json {
        Json::Null => Some(Value::Missing),
        Json::Bool(flag) => Some((*flag).into()),
        Json::Number(number) => number.as_f64().map(Value::Number),
        Json::String(text) => Some(Value::Text(text)),
        _ => None,
    }
}

#[cold]
fn lacking(name: &str) -> Error {
    Error::Data(format!("the row lacks the field {name:?}, which the model was fitted to"))
}
