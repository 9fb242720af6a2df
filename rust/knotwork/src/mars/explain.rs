//! What a model owes to each column: importance, the ANOVA decomposition, contributions and slopes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::link::Link;
use super::model::Model;
use crate::error::{intact, require};
use crate::num::{simd, stats};
use crate::{Block, Exec, Frame, Notice, Result, Training};

const TASK_ROWS: usize = 16 * Block::MAX_ROWS;
/// The contributions that are not effects.
const OTHER_PARTS: [&str; 3] = ["(baseline)", "(offset)", "(bounds)"];

/// What a column earns for each pruned model, up to the chosen size, that uses it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Importance {
    /// The fall in GCV from the next smaller model.
    Gcv,
    /// The fall in the residual sum of squares.
    Rss,
    /// One.
    Subsets,
}

/// The terms that share one set of columns: a main effect, or an interaction.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Effect {
    pub features: Vec<usize>,
    pub terms: Vec<usize>,
    /// Its weighted mean and standard deviation in the training rows, for each sum.
    pub means: Vec<f64>,
    pub sds: Vec<f64>,
}

impl Effect {
    pub fn check(&self, model: &Model) -> Result<()> {
        let known = self.features.iter().all(|&at| at < model.schema.width())
            && self.terms.iter().all(|&at| at < model.terms.len());
        intact(
            known && [self.means.len(), self.sds.len()] == [model.sums(); 2],
            "effects made of the model's terms",
        )
    }

    /// Its value in each row of `block`, for one sum.
    fn evaluate(&self, model: &Model, block: Block<'_>, sum: usize, out: &mut [f64]) {
        let values = &mut [0.0; Block::MAX_ROWS][..block.rows()];
        out.fill(0.0);
        simd::vectorize(
            #[inline(always)]
            || {
                for &term in &self.terms {
                    model.terms[term].evaluate(block, values);
                    let coefficient = model.coefficients[term * model.sums() + sum];
                    out.iter_mut()
                        .zip(&*values)
                        .for_each(|(out, value)| *out += coefficient * value);
                }
            },
        );
    }
}

impl Model {
    /// Finds the effects and their spread in training. For least squares it returns each response's
    /// root mean squared error beside that of the intercept alone.
    pub(super) fn describe(
        &mut self,
        training: &Training,
        offset: Option<&[f64]>,
        exec: &Exec,
    ) -> Result<Vec<[f64; 2]>> {
        let mut groups: BTreeMap<(usize, Vec<usize>), Vec<usize>> = BTreeMap::new();
        for (at, term) in self.terms.iter().enumerate().skip(1) {
            groups.entry((term.factors.len(), term.features())).or_default().push(at);
        }
        let effect =
            |((_, features), terms)| Effect { features, terms, means: Vec::new(), sds: Vec::new() };
        let mut effects: Vec<Effect> = groups.into_iter().map(effect).collect();
        let (weights, rows) = (training.weights.as_deref(), training.rows);
        let exec = exec.sized((rows * self.terms.len()) as f64 / 2.0);
        let mut errors = Vec::new();
        for sum in 0..self.sums() {
            let mut residuals = if self.link == Link::Identity {
                training.y[sum * rows..][..rows].to_vec()
            } else {
                vec![0.0; rows]
            };
            offset.into_iter().for_each(|offset| simd::axpy(-1.0, offset, &mut residuals));
            let spread = stats::mean_and_sd(&residuals, weights).1;
            // Effects are summed in this unit, so that no square overflows.
            let unit =
                if self.link == Link::Identity { stats::power_of_two_near(spread) } else { 1.0 };
            let parts = exec.chunks(&mut residuals, TASK_ROWS, |first, residuals| {
                let mut moments = vec![[0.0; 2]; effects.len()];
                for (at, residuals) in residuals.chunks_mut(Block::MAX_ROWS).enumerate() {
                    let start = first + at * Block::MAX_ROWS;
                    let (values, weighted) = (
                        &mut [0.0; Block::MAX_ROWS][..residuals.len()],
                        &mut [0.0; Block::MAX_ROWS][..residuals.len()],
                    );
                    for (effect, [total, squares]) in effects.iter().zip(&mut moments) {
                        effect.evaluate(self, training.block(start), sum, values);
                        simd::axpy(-1.0, values, residuals);
                        values.iter_mut().for_each(|value| *value *= 1.0 / unit);
                        weighted.copy_from_slice(values);
                        weighted
                            .iter_mut()
                            .zip(weights.map_or(&[][..], |w| &w[start..]))
                            .for_each(|(value, w)| *value *= w);
                        (*total, *squares) =
                            (*total + simd::sum(weighted), *squares + simd::dot(weighted, values));
                    }
                }
                moments
            })?;
            for (at, effect) in effects.iter_mut().enumerate() {
                let [mean, square] = [0, 1].map(|moment| {
                    parts.iter().map(|part| part[at][moment]).sum::<f64>() / rows as f64
                });
                effect.means.push(mean * unit);
                effect.sds.push((square - mean * mean).max(0.0).sqrt() * unit);
            }
            errors.push([stats::mean_and_sd(&residuals, weights).1, spread]);
        }
        self.effects = effects;
        Ok(errors)
    }

    /// Each column's share of the importance; all are 0 for an intercept alone.
    pub fn importances(&self, by: Importance) -> Vec<f64> {
        let trace = &self.trace;
        let (mut totals, mut used) =
            (vec![0.0; self.schema.width()], vec![false; self.schema.width()]);
        for (&term, stages) in trace.ranking[1..trace.size].iter().zip(trace.pruning.windows(2)) {
            trace.terms[term].factors.iter().for_each(|factor| used[factor.feature] = true);
            let earned = match by {
                Importance::Gcv => trace.gcv.score(&stages[0]) - trace.gcv.score(&stages[1]),
                Importance::Rss => stages[0].unexplained - stages[1].unexplained,
                Importance::Subsets => 1.0,
            };
            let earned = if earned.is_finite() { earned } else { 0.0 };
            totals
                .iter_mut()
                .zip(&used)
                .filter(|(_, used)| **used)
                .for_each(|(total, _)| *total += earned);
        }
        let all: f64 = totals.iter().map(|total| total.max(0.0)).sum();
        totals.iter().map(|total| if all > 0.0 { total.max(0.0) / all } else { 0.0 }).collect()
    }

    /// The columns of each effect: main effects first, then interactions.
    pub fn effects(&self) -> impl Iterator<Item = &[usize]> {
        self.effects.iter().map(|effect| &effect.features[..])
    }

    pub(super) fn effect_name(&self, features: &[usize]) -> String {
        // Names are the keys of a table, so no column may pass for a product or for another part.
        let name = |&at: &usize| {
            let name = self.schema.features()[at].name();
            let product = name.split(' ').any(|word| word == "*");
            let awkward = product || name.starts_with('"') || OTHER_PARTS.contains(&name);
            if awkward { format!("{name:?}") } else { name.to_owned() }
        };
        features.iter().map(name).collect::<Vec<_>>().join(" * ")
    }

    fn is_bounded(&self) -> bool {
        self.link == Link::Identity && self.bounds.iter().any(|bound| bound.is_finite())
    }

    /// The names of the columns of [`contributions_into`](Self::contributions_into).
    pub fn contribution_names(&self) -> Vec<String> {
        let effects = self.effects().map(|features| self.effect_name(features));
        let [baseline, offset, bounds] = OTHER_PARTS;
        let extras = [self.offset.map(|_| offset), self.is_bounded().then_some(bounds)];
        std::iter::once(baseline.to_owned())
            .chain(effects)
            .chain(extras.into_iter().flatten().map(String::from))
            .collect()
    }

    /// Splits each row's sum number `sum` into the training mean, each effect's departure from its
    /// mean, the offset column, and what the bounds took off. The parts add up to the prediction on
    /// the link scale.
    pub fn contributions_into(
        &self,
        x: &Frame<'_>,
        sum: usize,
        out: &mut [f64],
        exec: &Exec,
    ) -> Result<Vec<Notice>> {
        require(sum < self.sums(), "output", &format!("below {}", self.sums()), sum)?;
        let width = self.contribution_names().len();
        let baseline = self.coefficients[sum]
            + self.effects.iter().map(|effect| effect.means[sum]).sum::<f64>();
        self.map(x, width, out, exec, &|_, block, out| {
            let values = &mut [0.0; Block::MAX_ROWS][..block.rows()];
            self.with_inputs(block, |block| {
                for (at, effect) in self.effects.iter().enumerate() {
                    effect.evaluate(self, block, sum, values);
                    out[1 + at..]
                        .iter_mut()
                        .step_by(width)
                        .zip(&*values)
                        .for_each(|(out, value)| *out = value - effect.means[sum]);
                }
            });
            for (at, row) in out.chunks_mut(width).enumerate() {
                row[0] = baseline;
                if let Some(feature) = self.offset {
                    row[1 + self.effects.len()] = block.get(at, feature);
                }
                if self.is_bounded() {
                    let total: f64 = row[..width - 1].iter().sum();
                    row[width - 1] = total.clamp(self.bounds[0], self.bounds[1]) - total;
                }
            }
        })
    }

    /// Writes the derivative of each output with respect to each of `features`: row by row, then by
    /// feature, then by output. It is 0 for a category, for a gap, and where a bound or the training
    /// range holds the prediction.
    pub fn derivatives_into(
        &self,
        x: &Frame<'_>,
        features: &[usize],
        out: &mut [f64],
        exec: &Exec,
    ) -> Result<Vec<Notice>> {
        require(
            features.iter().all(|&at| at < self.schema.width()),
            "variables",
            "positions of columns",
            features,
        )?;
        let (outputs, sums) = (self.outputs.len(), self.sums());
        self.map(x, features.len() * outputs, out, exec, &|_, raw, out| {
            let mut results = vec![0.0; raw.rows() * outputs];
            self.sum_block(raw, outputs, &mut results);
            let mut slopes = vec![0.0; self.schema.width() * sums];
            let rows = out.chunks_mut(features.len() * outputs).zip(results.chunks_mut(outputs));
            self.with_inputs(raw, |block| {
                for (row, (out, results)) in rows.enumerate() {
                    self.link.apply(results);
                    self.slopes(|feature| block.get(row, feature), &mut slopes);
                    for (&feature, out) in features.iter().zip(out.chunks_mut(outputs)) {
                        let free = f64::from(raw.get(row, feature) == block.get(row, feature));
                        self.chain(&slopes[feature * sums..][..sums], results, out);
                        out.iter_mut().for_each(|slope| *slope *= free);
                    }
                }
            });
        })
    }

    /// The derivative of each sum with respect to each feature, in one row.
    fn slopes(&self, input: impl Fn(usize) -> f64, slopes: &mut [f64]) {
        let sums = self.sums();
        slopes.fill(0.0);
        self.offset.into_iter().for_each(|feature| slopes[feature * sums..][..sums].fill(1.0));
        for (term, coefficients) in self.terms.iter().zip(self.coefficients.chunks(sums)) {
            for factor in &term.factors {
                let others = term.factors.iter().filter(|other| other.feature != factor.feature);
                let slope = others
                    .fold(factor.shape.slope(input(factor.feature)), |slope, other| {
                        slope * other.shape.value(input(other.feature))
                    });
                slopes[factor.feature * sums..]
                    .iter_mut()
                    .zip(coefficients)
                    .for_each(|(total, c)| *total += c * slope);
            }
        }
    }

    /// Passes the `slopes` of the sums through the link and the bounds.
    fn chain(&self, slopes: &[f64], results: &[f64], out: &mut [f64]) {
        let slope = |output: usize| {
            output.checked_sub(results.len() - slopes.len()).map_or(0.0, |sum| slopes[sum])
        };
        let common: f64 =
            results.iter().enumerate().map(|(output, result)| result * slope(output)).sum();
        for (output, (out, &result)) in out.iter_mut().zip(results).enumerate() {
            *out = match self.link {
                _ if result < self.bounds[0] || result > self.bounds[1] => 0.0,
                Link::Identity => slope(output),
                Link::Poisson | Link::Gamma => result * slope(output),
                Link::Logistic | Link::Softmax => result * (slope(output) - common),
            };
        }
    }
}
