//! Standard errors, bands and derivatives.

use super::exact::Work;
use super::field::{Exact, Reader};
use super::inference::{Inference, Uncertainty};
use super::mesh::Mesh;
use super::model::Model;
use super::student::Quantile;
use crate::error::require;
use crate::num::memory;
use crate::{Block, Error, Exec, Frame, Notice, Predictor, Result, Value};

/// What an interval is to cover.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Band {
    /// The true curve, if the smoothing was tuned. Otherwise the expected value of the fit, which
    /// differs from that by the bias of the smoothing that was asked for.
    Confidence,
    /// A new response of average weight.
    Prediction,
}

/// What [`Model::evaluate`] gives for each row.
#[derive(Clone, Copy, Debug, PartialEq, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Output {
    /// The prediction and its standard error.
    ValueAndStd,
    /// The two ends of a pointwise interval at a level between 0 and 1.
    Interval(Band, f64),
    /// The derivative of the prediction in each column; 0 for a category.
    Gradient,
    /// The slope of the local polynomial in each column; 0 for a category. It needs the rows.
    LocalSlopes,
}

/// Writes the output for each row of a block.
type Scorer<'a> = Box<dyn Fn(usize, Block<'_>, &mut [f64]) + Sync + 'a>;

impl Model {
    /// The numbers that `output` has for each row.
    pub fn width_of(&self, output: Output) -> usize {
        match output {
            Output::ValueAndStd | Output::Interval(..) => 2,
            Output::Gradient | Output::LocalSlopes => self.schema.width(),
        }
    }

    /// `output` for every row of `x`, row-major, on the current rayon pool.
    pub fn evaluate(&self, x: &Frame<'_>, output: Output) -> Result<Vec<f64>> {
        let mut out = memory::matrix(x.rows(), self.width_of(output), "the predictions")?;
        self.evaluate_into(x, output, &mut out, &Exec::default())?;
        Ok(out)
    }

    /// The same into `out`, with the columns that held levels which training never had.
    pub fn evaluate_into(
        &self,
        x: &Frame<'_>,
        output: Output,
        out: &mut [f64],
        exec: &Exec,
    ) -> Result<Vec<Notice>> {
        let coder = self.schema.coder(x)?;
        let scorer = self.scorer(output, exec)?;
        coder.map(exec, self.cost_of(output), &vec![f64::NAN; self.width_of(output)], out, &scorer)
    }

    /// `output` for one raw row, whose values are in the order of the schema. This starts no thread.
    pub fn evaluate_row(&self, row: &[Value<'_>], output: Output) -> Result<Vec<f64>> {
        let (mut coded, mut out) = (Vec::new(), vec![f64::NAN; self.width_of(output)]);
        if self.schema.code_row(row, &mut coded)? {
            self.scorer(output, &Exec::serial())?(0, Block::of_row(&coded), &mut out);
        }
        Ok(out)
    }

    /// The rough time of `output` for one row, in nanoseconds.
    pub fn cost_of(&self, output: Output) -> f64 {
        match output {
            Output::Gradient => 2.0 * self.cost(),
            Output::LocalSlopes => self.exact_cost(),
            _ if self.is_large() => 4.0 * self.cost(),
            _ => 4.0 * self.cost().max(self.exact_cost()),
        }
    }

    fn scorer(&self, output: Output, exec: &Exec) -> Result<Scorer<'_>> {
        let interval = match output {
            Output::Gradient => {
                return Ok(Box::new(|_, block, out| self.derivatives(false, block, out)));
            }
            Output::LocalSlopes => {
                self.kept("local slopes")?;
                require(
                    self.settings.degree > 0,
                    "degree",
                    "1 or 2 for local slopes",
                    self.settings.degree,
                )?;
                return Ok(Box::new(|_, block, out| self.derivatives(true, block, out)));
            }
            Output::ValueAndStd => None,
            Output::Interval(band, level) => {
                require(level > 0.0 && level < 1.0, "level", "above 0 and below 1", level)?;
                Some((band, Quantile::new(level)))
            }
        };
        let (uncertainty, inference) = self.inference(exec)?;
        let Some(noise_std) = uncertainty.diagnostics.residual_std else {
            let cause = "the fit passes through every row, which leaves nothing to estimate the noise from; smooth more";
            return Err(Error::Unsupported(cause.into()));
        };
        let interval = interval.map(|(band, quantile)| {
            (band, quantile, quantile.at(uncertainty.diagnostics.residual_dof))
        });
        let spread = Spread { model: self, uncertainty, inference, noise_std, interval };
        Ok(Box::new(move |_, block, out| spread.score(block, out)))
    }

    fn derivatives(&self, local: bool, block: Block<'_>, out: &mut [f64]) {
        let (mut point, mut slopes, mut unused) =
            (self.axes.origin(), self.axes.origin(), self.axes.origin());
        let (mut work, mesh) = (Work::default(), self.mesh.as_ref().filter(|_| !local));
        for (row, out) in out.chunks_mut(self.schema.width()).enumerate() {
            self.axes.place(|feature| block.get(row, feature), &mut point);
            let covered = mesh.is_some_and(|mesh| mesh.gradient(&point, &mut slopes));
            if let Some(smoothers) = self.smoothers.as_ref().filter(|_| !covered) {
                smoothers.fitted.fit(&point, &mut work);
                if local {
                    work.local_slopes(&mut slopes);
                } else {
                    smoothers.fitted.gradients(&mut work, &mut slopes, &mut unused);
                }
            }
            out.fill(0.0);
            for ((feature, level), slope) in
                self.axes.features().zip(self.axes.levels()).zip(&slopes)
            {
                out[feature] = if level.is_none() { slope * self.response.scale } else { 0.0 };
            }
        }
    }
}

/// Computes standard errors, or intervals.
struct Spread<'a> {
    model: &'a Model,
    uncertainty: &'a Uncertainty,
    inference: Option<&'a Inference>,
    noise_std: f64,
    /// With the t quantile for a constant variance.
    interval: Option<(Band, Quantile, f64)>,
}

impl Spread<'_> {
    fn score(&self, block: Block<'_>, out: &mut [f64]) {
        let Self { model, uncertainty, inference, .. } = *self;
        let (mut fits, mut point) = ([0.0; Block::MAX_ROWS], model.axes.origin());
        model.predict_standardised(block, &mut fits[..block.rows()]);
        let mut operator = Reader::new(
            inference.map(|known| &known.operator as &dyn Exact),
            uncertainty.operator.as_ref(),
        );
        let exact_noise =
            inference.and_then(|known| known.noise.as_ref()).map(|exact| exact as &dyn Exact);
        let is_local = exact_noise.is_some() || uncertainty.noise.is_some();
        let mut noise = is_local.then(|| Reader::new(exact_noise, uncertainty.noise.as_ref()));
        let exact_band = inference.and_then(|known| known.undersmoothed.as_ref());
        let band_mesh = uncertainty.undersmoothed.as_ref();
        let mut undersmoothed = (matches!(self.interval, Some((Band::Confidence, ..)))
            && (exact_band.is_some() || band_mesh.is_some()))
        .then(|| Reader::new(exact_band.map(|exact| exact as &dyn Exact), band_mesh));
        let mesh_error = model.mesh.as_ref().map_or(0.0, Mesh::error);
        for (row, out) in out.chunks_mut(2).enumerate() {
            model.axes.place(|feature| block.get(row, feature), &mut point);
            let fit = fits[row];
            let (centre, variance) = match undersmoothed.as_mut().map(|fit| fit.read(&point)) {
                Some([centre, log_variance, _]) => (centre, log_variance.exp()),
                None => (fit, operator.read(&point)[0].exp()),
            };
            let local = noise.as_mut().map(|noise| noise.read(&point));
            let noise_std = local.map_or(self.noise_std, |logs| (0.5 * logs[0]).exp());
            let Some((band, quantile, constant)) = self.interval else {
                out.copy_from_slice(&[
                    model.in_units(fit),
                    model.response.scale * noise_std * variance.sqrt(),
                ]);
                continue;
            };
            let t = local.map_or(constant, |logs| quantile.at(logs[1].exp()));
            let variance = variance + f64::from(u8::from(band == Band::Prediction));
            // On very many rows the mesh's error can exceed the standard error.
            let half = (t * t * noise_std * noise_std * variance + mesh_error * mesh_error).sqrt();
            let ends = [fit.min(centre - half), fit.max(centre + half)];
            out.copy_from_slice(&ends.map(|end| model.in_units(end)));
        }
    }
}
