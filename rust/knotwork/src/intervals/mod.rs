//! Cross-conformal prediction intervals (Vovk 2015), for any regressor.
//!
//! Each fold's model predicts the rows that it did not see. The size of those errors is modelled as
//! a *spread* below and above the prediction, which varies with the prediction and the features. An
//! error over its spread is a *score*, and the interval at a level reaches as many spreads from the
//! prediction as that quantile of the scores. The interval of a prediction beyond those that the
//! held-out rows bear out reaches back to them. Beside the fits, the cost is a sort of each column.
//!
//! ```
//! use knotwork::num::folds;
//! use knotwork::{Data, Estimator, Exec, Frame, Model, mars};
//!
//! let dose: Vec<f64> = (0..600).map(|row| f64::from(row) / 60.0).collect();
//! let response: Vec<f64> = dose.iter().map(|x| 2.0 * x + 0.3 * x * (1e4 * x).sin()).collect();
//! let x = Frame::new().with("dose", &dose);
//! let (params, data) = (mars::Params::default(), Data::new(&x).target(&response));
//!
//! let model = Model::from(params.fit(&x, &response)?);
//! let model = model.calibrate(&params, &data, &folds::shuffled(600, 5, 0), &Exec::default())?;
//! let [low, high] = model.predict_interval_row(&[8.0.into()], 0.9)?;
//! assert!(low < 16.0 && 16.0 < high);
//! let [near_low, near_high] = model.predict_interval_row(&[1.0.into()], 0.9)?;
//! assert!(near_high - near_low < (high - low) / 3.0);
//! # Ok::<(), knotwork::Error>(())
//! ```

mod band;
mod curve;
mod held_out;
mod spread;
mod trusted;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

pub use held_out::{HeldOut, Refit};

use crate::error::{intact, require};
use crate::estimator::STACK_FEATURES;
use crate::num::folds::Fold;
use crate::num::memory;
use crate::trees::{Bounds, cubist, m5};
use crate::{Block, Data, Error, Estimator, Exec, Frame, Model, Notice, Predictor, Result};
use crate::{Value, mars};
use band::{Band, Scale};

/// The rough time to turn one prediction into an interval, in nanoseconds.
const BAND_COST: f64 = 30.0;

type PerOutput = SmallVec<[f64; 8]>;

/// What a calibrated model keeps beside its predictor.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Calibration {
    scale: Scale,
    /// The least and the greatest limit.
    #[serde(with = "crate::serial::reals")]
    bounds: [f64; 2],
    /// One for each output.
    bands: Vec<Band>,
}

impl Calibration {
    /// Checks a stored calibration against the model that it came with.
    pub(crate) fn check(&self, model: &dyn Predictor) -> Result<()> {
        let suited = model.classes().is_none() && self.bands.len() == model.outputs();
        intact(suited, "intervals for each output of a regressor")?;
        intact(self.bounds[0] <= self.bounds[1], "the intervals' bounds in order")?;
        self.bands.iter().try_for_each(|band| band.check(model.schema().width()))
    }

    /// How many spreads each output's interval reaches at `level`.
    fn reaches(&self, level: f64) -> Result<PerOutput> {
        require(level > 0.0 && level < 1.0, "level", "between 0 and 1, such as 0.9", level)?;
        self.bands.iter().map(|band| band.reach(level)).collect()
    }

    /// Writes the limits around one row's `predictions`.
    #[inline]
    fn limits(
        &self,
        predictions: &[f64],
        feature: impl Fn(usize) -> f64 + Copy,
        reaches: &[f64],
        out: &mut [f64],
    ) {
        let [least, greatest] = self.bounds;
        for (at, out) in out.chunks_exact_mut(2).enumerate() {
            let limits = self.bands[at].limits(self.scale, predictions[at], feature, reaches[at]);
            out.copy_from_slice(&limits.map(|limit| limit.clamp(least, greatest)));
        }
    }
}

/// Prediction intervals.
impl Model {
    /// Whether the model gives intervals.
    pub fn is_calibrated(&self) -> bool {
        self.calibration.is_some()
    }

    /// The same model, with intervals from cross-validating `params`, which should be the
    /// parameters that it was fitted with.
    pub fn calibrate(
        &self,
        params: &impl Estimator,
        data: &Data<'_>,
        folds: &[Fold],
        exec: &Exec,
    ) -> Result<Self> {
        let refit = |data: &Data<'_>| Ok(params.fit_data(data, exec)?.into());
        let hold_out = |fold| HeldOut::new(self, data, None, fold, &refit, exec);
        self.calibrate_from(data, &folds.iter().map(hold_out).collect::<Result<Vec<_>>>()?, exec)
    }

    /// Like [`calibrate`](Self::calibrate), from folds that were fitted elsewhere.
    pub fn calibrate_from(&self, data: &Data<'_>, folds: &[HeldOut], exec: &Exec) -> Result<Self> {
        let (scale, bounds) = self.response();
        let pool = held_out::Pool::new(self, data, folds, exec)?;
        let bands = (0..self.outputs()).map(|output| Band::new(&pool, output, scale, exec));
        let calibration = Calibration { scale, bounds, bands: bands.collect::<Result<_>>()? };
        calibration.check(&**self).map_err(|_| {
            Error::Data("the held-out errors leave the range of a float; rescale y".into())
        })?;
        let mut calibrated = self.clone();
        calibrated.calibration = Some(calibration.into());
        Ok(calibrated)
    }

    /// The scale on which this model's errors are measured, and the values that it allows.
    fn response(&self) -> (Scale, [f64; 2]) {
        if let Some(model) = self.downcast::<mars::Model>() {
            let bounds = model.bounds();
            return match model.link() {
                mars::Link::Poisson => (Scale::Count, bounds.map(|end| end.max(0.0))),
                mars::Link::Gamma => (Scale::Log, bounds),
                _ => (Scale::Linear, bounds),
            };
        }
        let bounds: Bounds = (self.downcast().map(cubist::Model::bounds))
            .or(self.downcast().map(m5::Model::bounds))
            .unwrap_or_default();
        (Scale::Linear, [f64::NEG_INFINITY, f64::INFINITY].map(|end| bounds.apply(end)))
    }

    fn calibrated(&self) -> Result<&Calibration> {
        self.calibration.as_deref().ok_or_else(|| {
            Error::Unsupported(format!("this {} has no intervals; calibrate it first", self.name()))
        })
    }

    /// The lower and upper limit for each output of each row of `x`, row-major, between which a new
    /// response falls with the chance `level`.
    pub fn predict_interval(&self, x: &Frame<'_>, level: f64) -> Result<Vec<f64>> {
        let mut out = memory::matrix(x.rows(), 2 * self.outputs(), "the intervals")?;
        self.predict_interval_into(x, None, level, &mut out, &Exec::default())?;
        Ok(out)
    }

    /// [`predict_interval`](Self::predict_interval) into `out`. `offset` is as for
    /// [`mars::Model::predict_with_offset`].
    pub fn predict_interval_into(
        &self,
        x: &Frame<'_>,
        offset: Option<&[f64]>,
        level: f64,
        out: &mut [f64],
        exec: &Exec,
    ) -> Result<Vec<Notice>> {
        let (calibration, outputs) = (self.calibrated()?, self.outputs());
        let reaches = calibration.reaches(level)?;
        let shifted = offset.map(|_| self.predict_offset(x, offset, exec)).transpose()?;
        self.prepare(exec)?;
        let score = |start: usize, block: Block<'_>, out: &mut [f64]| {
            let count = block.rows() * outputs;
            let mut predictions: SmallVec<[f64; Block::MAX_ROWS]> = SmallVec::from_elem(0.0, count);
            match &shifted {
                Some(all) => predictions.copy_from_slice(&all[start * outputs..][..count]),
                None => self.predict_block(block, &mut predictions),
            }
            let rows = predictions.chunks_exact(outputs).zip(out.chunks_exact_mut(2 * outputs));
            for (row, (predictions, out)) in rows.enumerate() {
                calibration.limits(predictions, |feature| block.get(row, feature), &reaches, out);
            }
        };
        let cost = self.cost() + BAND_COST * outputs as f64;
        self.schema().coder(x)?.map(exec, cost, &vec![f64::NAN; 2 * outputs], out, &score)
    }

    /// The limits for each output of one raw row, as [`Predictor::predict_row_into`] takes it.
    /// This starts no thread, and up to 2,048 features and 8 outputs it allocates nothing.
    pub fn predict_interval_row_into(
        &self,
        row: &[Value<'_>],
        level: f64,
        out: &mut [f64],
    ) -> Result<()> {
        let (calibration, outputs) = (self.calibrated()?, self.outputs());
        if out.len() != 2 * outputs {
            let (found, needed) = (out.len(), 2 * outputs);
            return Err(Error::Data(format!(
                "the output has room for {found} values, but a row has {needed} limits"
            )));
        }
        let reaches = calibration.reaches(level)?;
        let mut coded: SmallVec<[f64; STACK_FEATURES]> = SmallVec::new();
        if self.schema().code_row(row, &mut coded)? {
            let mut predictions = PerOutput::from_elem(0.0, outputs);
            self.predict_coded(&coded, &mut predictions);
            calibration.limits(&predictions, |feature| coded[feature], &reaches, out);
        } else {
            out.fill(f64::NAN);
        }
        Ok(())
    }

    /// [`predict_interval_row_into`](Self::predict_interval_row_into) for a model with one output.
    pub fn predict_interval_row(&self, row: &[Value<'_>], level: f64) -> Result<[f64; 2]> {
        let mut out = [0.0; 2];
        self.predict_interval_row_into(row, level, &mut out)?;
        Ok(out)
    }

    /// Predictions with an optional offset, without notices.
    fn predict_offset(
        &self,
        x: &Frame<'_>,
        offset: Option<&[f64]>,
        exec: &Exec,
    ) -> Result<Vec<f64>> {
        let mut out = memory::matrix(x.rows(), self.outputs(), "the predictions")?;
        match (offset, self.downcast::<mars::Model>()) {
            (None, _) => self.predict_into(x, &mut out, exec)?,
            (Some(offset), Some(model)) => model.predict_with_offset(x, offset, &mut out, exec)?,
            _ => return Err(Error::Unsupported(format!("{} takes no offset", self.name()))),
        };
        Ok(out)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::num::folds;

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(24))]

        #[test]
        fn intervals_are_nested_and_the_same_by_row_batch_and_file(
            rows in prop::collection::vec((0.0..1.0_f64, -1.0..1.0_f64), 30..200),
        ) {
            let x: Vec<f64> = rows.iter().map(|row| row.0).collect();
            let y: Vec<f64> = rows.iter().map(|(x, noise)| 4.0 * x + x * noise).collect();
            let (frame, params) = (Frame::new().with("x", &x), m5::Params::default());
            let (data, folds) = (Data::new(&frame).target(&y), folds::interleaved(x.len(), 3));
            let plain = Model::from(params.fit(&frame, &y)?);
            let model = plain.calibrate(&params, &data, &folds, &Exec::serial())?;
            prop_assert!(plain.predict_interval(&frame, 0.9).is_err());

            let wide = Model::from_json(model.to_json()?)?.predict_interval(&frame, 0.9)?;
            for (&x, wide) in x.iter().zip(wide.chunks(2)) {
                let row = [x.into()];
                prop_assert_eq!(model.predict_interval_row(&row, 0.9)?, wide);
                let [low, high] = model.predict_interval_row(&row, 0.5)?;
                prop_assert!([wide[0], low, model.predict_row(&row)?, high, wide[1]].is_sorted());
            }
        }
    }
}
