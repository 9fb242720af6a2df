//! A fitted MARS model, and its predictions.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::explain::Effect;
use super::link::Link;
use super::term::Term;
use super::trace::{Stop, Trace};
use crate::error::intact;
use crate::estimator::stored;
use crate::num::simd;
use crate::report::{Attribute, Report};
use crate::{Block, Error, Exec, Frame, Notice, Predictor, Result, Schema};

/// How well the final model fits its training rows.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Quality {
    /// The mean squared error, or the mean deviance.
    #[serde(with = "crate::serial::real")]
    pub error: f64,
    /// That over the error of the intercept alone.
    #[serde(with = "crate::serial::real")]
    pub unexplained: f64,
    pub converged: bool,
}

/// A sum of terms times coefficients, passed through a [`Link`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self")]
pub struct Model {
    pub(super) schema: Schema,
    pub(super) link: Link,
    /// The names of the responses, or the labels of the classes.
    pub(super) outputs: Vec<String>,
    /// The classes' shares of the training weight.
    pub(super) priors: Vec<f64>,
    pub(super) terms: Vec<Term>,
    pub(super) coefficients: Vec<f64>,
    pub(super) offset: Option<usize>,
    #[serde(with = "crate::serial::reals")]
    pub(super) bounds: [f64; 2],
    pub(super) clip_inputs: bool,
    pub(super) effects: Vec<Effect>,
    pub(super) quality: Quality,
    pub(super) trace: Trace,
}

stored!(Model, "earth");

impl Model {
    fn restore(self) -> Result<Self> {
        let outputs = self.outputs.len();
        let suited = match self.link {
            Link::Identity | Link::Softmax => outputs > 0,
            Link::Poisson | Link::Gamma => outputs == 1,
            Link::Logistic => outputs == 2,
        };
        let priors = self.classes().map_or(0, <[String]>::len);
        intact(suited && self.priors.len() == priors, "outputs that suit the link")?;
        intact(self.terms.first() == Some(&Term::default()), "the intercept as the first term")?;
        intact(
            self.coefficients.len() == self.terms.len() * self.sums(),
            "a coefficient for each term and output",
        )?;
        intact(
            self.offset
                .is_none_or(|at| self.schema.features().get(at).is_some_and(|f| f.is_numeric())),
            "an offset among the numeric features",
        )?;
        intact(self.bounds[0] <= self.bounds[1], "bounds in order")?;
        self.terms.iter().try_for_each(|term| term.check(&self.schema))?;
        self.effects.iter().try_for_each(|effect| effect.check(&self))?;
        self.trace.check(&self.schema)?;
        Ok(self)
    }

    /// The terms, from the intercept on.
    pub fn terms(&self) -> &[Term] {
        &self.terms
    }

    /// The coefficients, term by term, with [`sums`](Self::sums) for each term.
    pub fn coefficients(&self) -> &[f64] {
        &self.coefficients
    }

    /// How many sums of terms there are: one a response or class, but one for two classes.
    pub fn sums(&self) -> usize {
        self.link.sums(self.outputs.len())
    }

    /// What turns the sums into predictions.
    pub fn link(&self) -> Link {
        self.link
    }

    /// The feature that is added to each sum, if there is one.
    pub fn offset(&self) -> Option<usize> {
        self.offset
    }

    /// The least and the greatest prediction; infinite where there is no bound.
    pub fn bounds(&self) -> [f64; 2] {
        self.bounds
    }

    /// Why the forward pass ended.
    pub fn stop(&self) -> Stop {
        self.trace.stop
    }

    fn held(&self, feature: usize, value: f64) -> f64 {
        let [low, high] = self.schema.features()[feature].range();
        if self.offset == Some(feature) { value } else { value.clamp(low, high) }
    }

    /// Calls `body` with the rows as the terms see them.
    pub(super) fn with_inputs(&self, block: Block<'_>, body: impl FnOnce(Block<'_>)) {
        let mut held = Vec::new();
        for feature in (0..self.schema.width()).filter(|_| self.clip_inputs) {
            held.extend(block.column(feature).iter().map(|&value| self.held(feature, value)));
        }
        body(if self.clip_inputs { Block::new(&held, block.rows(), block.rows()) } else { block });
    }

    /// Writes each row's sums at the start of its `width` places in `out`.
    pub(super) fn sum_block(&self, block: Block<'_>, width: usize, out: &mut [f64]) {
        let (rows, sums) = (block.rows(), self.sums());
        let mut totals: SmallVec<[[f64; Block::MAX_ROWS]; 1]> =
            SmallVec::from_elem([0.0; Block::MAX_ROWS], sums);
        let values = &mut [0.0; Block::MAX_ROWS][..rows];
        self.with_inputs(block, |block| {
            simd::vectorize(
                #[inline(always)]
                || {
                    for (term, coefficients) in
                        self.terms.iter().zip(self.coefficients.chunks_exact(sums))
                    {
                        term.evaluate(block, values);
                        for (totals, coefficient) in totals.iter_mut().zip(coefficients) {
                            // No fused multiply-add, so that every processor and a single row agree.
                            totals
                                .iter_mut()
                                .zip(&*values)
                                .for_each(|(total, value)| *total += coefficient * value);
                        }
                    }
                },
            );
        });
        for (sum, totals) in totals.iter_mut().enumerate() {
            if let Some(feature) = self.offset {
                totals
                    .iter_mut()
                    .zip(block.column(feature))
                    .for_each(|(total, offset)| *total += offset);
            }
            out[sum..].iter_mut().step_by(width).zip(totals).for_each(|(out, total)| *out = *total);
        }
        if !totals.iter().all(|totals| simd::all_finite(&totals[..rows])) {
            for (row, out) in out.chunks_mut(width).enumerate().take(rows) {
                self.mend_overflow(&|feature| block.get(row, feature), &mut out[..sums]);
            }
        }
    }

    /// If a row's `sums` overflowed, forms them again from logarithms, so that no infinity meets
    /// another or 0. Those of a softmax are then relative to the greatest.
    #[cold]
    fn mend_overflow(&self, row: &dyn Fn(usize) -> f64, sums: &mut [f64]) {
        if sums.iter().all(|sum| sum.is_finite()) {
            return;
        }
        let input = |at: usize| if self.clip_inputs { self.held(at, row(at)) } else { row(at) };
        let signed_log = |term: &Term| {
            term.factors.iter().fold((1.0, 0.0), |(sign, log), factor| {
                let value = factor.shape.value(input(factor.feature));
                (sign * value.signum(), log + value.abs().min(f64::MAX).ln())
            })
        };
        let most = self.terms.iter().map(|term| signed_log(term).1).fold(0.0, f64::max);
        sums.fill(0.0);
        for (term, coefficients) in self.terms.iter().zip(self.coefficients.chunks(sums.len())) {
            let (sign, log) = signed_log(term);
            simd::axpy(sign * (log - most).exp(), coefficients, sums);
        }
        let base = if self.link == Link::Softmax { simd::range(sums)[1] } else { 0.0 };
        for sum in sums {
            let whole = ((*sum - base).abs().ln() + most).exp().copysign(*sum - base);
            *sum = whole + self.offset.map_or(0.0, row);
        }
    }

    /// Turns sums into results, row by row.
    #[inline]
    pub(super) fn finish(&self, out: &mut [f64]) {
        if self.link != Link::Identity {
            out.chunks_mut(self.outputs.len()).for_each(|row| self.link.apply(row));
        }
        let [low, high] = self.bounds;
        out.iter_mut().for_each(|result| *result = result.clamp(low, high));
    }

    /// Runs `score` on blocks of `x`. It gives `width` numbers a row, NaN where there is nothing to score.
    pub(super) fn map(
        &self,
        x: &Frame<'_>,
        width: usize,
        out: &mut [f64],
        exec: &Exec,
        score: &(dyn Fn(usize, Block<'_>, &mut [f64]) + Sync),
    ) -> Result<Vec<Notice>> {
        self.schema.coder(x)?.map(
            exec,
            self.cost() + width as f64,
            &vec![f64::NAN; width],
            out,
            score,
        )
    }

    /// Like [`Predictor::predict_into`], with each row's `offset` added on the link scale.
    pub fn predict_with_offset(
        &self,
        x: &Frame<'_>,
        offset: &[f64],
        out: &mut [f64],
        exec: &Exec,
    ) -> Result<Vec<Notice>> {
        if offset.len() != x.rows() {
            return Err(Error::Data(format!(
                "offset has {} rows, but X has {}",
                offset.len(),
                x.rows()
            )));
        }
        if let Some(row) = offset.iter().position(|value| !value.is_finite()) {
            return Err(Error::Data(format!(
                "offset is {} in row {row}, but must be finite",
                offset[row]
            )));
        }
        if self.offset.is_some() || self.classes().is_some() {
            return Err(Error::Unsupported(
                "this model has an offset column or classes, so it takes no offset".into(),
            ));
        }
        let width = self.outputs.len();
        self.map(x, width, out, exec, &|start, block, out| {
            self.sum_block(block, width, out);
            for (row, offset) in out.chunks_mut(width).zip(&offset[start..]) {
                row.iter_mut().for_each(|sum| *sum += offset);
            }
            self.finish(out);
        })
    }

    /// Writes each row's [`sums`](Self::sums), on the link scale.
    pub fn link_into(&self, x: &Frame<'_>, out: &mut [f64], exec: &Exec) -> Result<Vec<Notice>> {
        let blank: Vec<f64> = match self.link {
            Link::Logistic => vec![(self.priors[1] / self.priors[0]).ln()],
            Link::Softmax => self.priors.iter().map(|prior| prior.ln()).collect(),
            _ => vec![f64::NAN; self.sums()],
        };
        self.schema.coder(x)?.map(exec, self.cost(), &blank, out, &|_, block, out| {
            self.sum_block(block, blank.len(), out)
        })
    }

    /// Writes the value of each term in each row, row-major.
    pub fn transform_into(
        &self,
        x: &Frame<'_>,
        out: &mut [f64],
        exec: &Exec,
    ) -> Result<Vec<Notice>> {
        let width = self.terms.len();
        self.map(x, width, out, exec, &|_, block, out| {
            let values = &mut [0.0; Block::MAX_ROWS][..block.rows()];
            self.with_inputs(block, |block| {
                for (at, term) in self.terms.iter().enumerate() {
                    term.evaluate(block, values);
                    out[at..]
                        .iter_mut()
                        .step_by(width)
                        .zip(&*values)
                        .for_each(|(out, value)| *out = *value);
                }
            });
        })
    }
}

impl Predictor for Model {
    fn name(&self) -> &'static str {
        if self.classes().is_some() { "EarthClassifier" } else { "Earth" }
    }

    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn summary(&self) -> Report {
        self.report()
    }

    fn attribute(&self, name: &str) -> Option<Attribute> {
        self.named(name)
    }

    fn cost(&self) -> f64 {
        let link = if self.link == Link::Identity { 0 } else { 10 * self.sums() };
        (self.terms.len() * (1 + self.sums())) as f64 / 4.0 + link as f64
    }

    fn predict_block(&self, block: Block<'_>, out: &mut [f64]) {
        self.sum_block(block, self.outputs.len(), out);
        self.finish(out);
    }

    fn predict_coded(&self, row: &[f64], out: &mut [f64]) {
        let input = |feature: usize| {
            if self.clip_inputs { self.held(feature, row[feature]) } else { row[feature] }
        };
        let sums = self.sums();
        for (sum, out) in out[..sums].iter_mut().enumerate() {
            let terms = self.terms.iter().zip(self.coefficients[sum..].iter().step_by(sums));
            let total = terms
                .fold(0.0, |total, (term, coefficient)| total + coefficient * term.value(input));
            *out = self.offset.map_or(total, |feature| total + row[feature]);
        }
        if !out[..sums].iter().all(|sum| sum.is_finite()) {
            self.mend_overflow(&|feature| row[feature], &mut out[..sums]);
        }
        self.finish(out);
    }

    fn classes(&self) -> Option<&[String]> {
        matches!(self.link, Link::Logistic | Link::Softmax).then_some(&self.outputs)
    }

    fn outputs(&self) -> usize {
        self.outputs.len()
    }

    fn blank(&self, out: &mut [f64]) {
        if self.priors.is_empty() { out.fill(f64::NAN) } else { out.copy_from_slice(&self.priors) }
    }

    fn warnings(&self) -> Vec<String> {
        let message = "the likelihood fit did not converge; a larger ridge will steady it";
        Vec::from_iter((!self.quality.converged).then(|| message.to_owned()))
    }
}
