//! Turns the leaves of a tree into rules, and drops the conditions that do not pay.
//!
//! Every training row keeps a running mean of the rules that cover it, starting from its leaf. A
//! condition is dropped if the rows that fail it alone would gain by adding the rule to their mean.
//! Conditions are bitsets over the rows, so a rule costs O(conditions × n / 64) plus those rows.

use pulp::Simd;

use super::{Params, Rule};
use crate::num::simd::{self, kernel};
use crate::num::stats;
use crate::trees::condition::merged;
use crate::trees::features::{Features, Kind, Scale};
use crate::trees::grow::{Grown, GrownSplit, Workspace};
use crate::trees::linear::adjusted;
use crate::trees::model_tree::{Arranged, ones};
use crate::trees::regress::EXACT;
use crate::trees::{Clamp, Condition, Linear, Test};
use crate::{Exec, Result};

const WORD: usize = 64;
/// Clamping makes a shift of the intercept fall short, so it is repeated, at most this often.
const UNBIASING_STEPS: usize = 50;

/// A condition, and the rows that fail it.
struct Step {
    condition: Condition,
    fails: Vec<u64>,
}

pub(super) struct Writer<'a> {
    params: &'a Params,
    features: &'a Features<'a>,
    rows: Arranged<'a>,
    /// The training row at each position.
    ids: &'a [u32],
    scale: Scale,
    /// The original target of each row, which rules are judged on in every member.
    y: Vec<f64>,
    /// The sum and the count of the scaled values that cover each row.
    running: Vec<[f64; 2]>,
    /// The present rule's values, for the words of rows marked in `known`.
    values: Vec<f64>,
    known: Vec<bool>,
}

kernel! {
    /// The rules of a tree, by ascending mean.
    pub(super) fn rules[simd]<'a>(
        writer: Writer<'a>,
        nodes: &'a [Grown],
        models: &'a [Linear],
        exec: &'a Exec,
    ) -> Result<Vec<Rule>> {
        writer.rules(simd, nodes, models, exec)
    }
}

impl<'a> Writer<'a> {
    pub fn new(
        params: &'a Params,
        features: &'a Features,
        workspace: &'a Workspace,
        y: &[f64],
        scale: Scale,
        clamp: Clamp,
    ) -> Self {
        Self {
            params,
            features,
            rows: Arranged::new(workspace, clamp),
            ids: &workspace.ids,
            scale,
            y: workspace.ids.iter().map(|&row| y[row as usize]).collect(),
            running: vec![[0.0, 1.0]; y.len()],
            values: vec![0.0; y.len()],
            known: vec![false; y.len().div_ceil(WORD)],
        }
    }

    #[inline(always)]
    fn rules<S: Simd>(
        mut self,
        simd: S,
        nodes: &[Grown],
        models: &[Linear],
        exec: &Exec,
    ) -> Result<Vec<Rule>> {
        for (node, model) in nodes.iter().zip(models).filter(|(node, _)| node.split.is_none()) {
            model.fitted(
                simd,
                &self.rows.columns,
                node.rows.start,
                &mut self.values[node.rows.clone()],
            );
        }
        for (running, &value) in self.running.iter_mut().zip(&self.values) {
            running[0] = self.rows.clamp.apply(value);
        }
        let mut rules: Vec<Rule> = Vec::new();
        // Each step of the path to the present node, and whether it is to a right child.
        let (mut path, mut turned): (Vec<Step>, Vec<bool>) = Default::default();
        for (node, model) in nodes.iter().zip(models) {
            exec.check()?;
            if let Some(split) = &node.split {
                path.push(Step { condition: split.condition.clone(), fails: self.failing(split) });
                turned.push(false);
                continue;
            }
            let rule = self.rule(simd, node, model, &path)?;
            match rules.iter_mut().find(|other| other.conditions == rule.conditions) {
                Some(twin) if rule.error < twin.error - EXACT * self.scale.spread => *twin = rule,
                Some(_) => {}
                None => rules.push(rule),
            }
            while turned.pop_if(|turned| *turned).is_some() {
                path.pop();
            }
            if let Some((step, turned)) = path.last_mut().zip(turned.last_mut()) {
                step.condition = step.condition.negated();
                step.fails.iter_mut().for_each(|word| *word = !*word);
                *turned = true;
            }
        }
        rules.sort_by_key(|rule| (self.scale.apply(rule.mean) / EXACT).round() as i64);
        Ok(rules)
    }

    /// The rows, of the whole table, that would go right at a split.
    fn failing(&self, split: &GrownSplit) -> Vec<u64> {
        let (feature, values) =
            (&self.features.list[split.feature], self.rows.columns[split.feature]);
        if let (Kind::Number, Test::AtMost(threshold)) = (feature.kind, &split.condition.test) {
            if let Some(threshold) = feature.scaled_threshold(*threshold) {
                return bits(values, |value| value > threshold);
            }
            let raw: Vec<f64> = self.ids.iter().map(|&row| feature.filled(row as usize)).collect();
            return bits(&raw, |value| value > *threshold);
        }
        let fails: Vec<bool> = feature.codes().map(|code| !split.condition.holds(code)).collect();
        bits(values, |code| fails[code as u32 as usize])
    }

    /// Makes sure that `values` holds the model's values for one word of rows.
    #[inline(always)]
    fn evaluate<S: Simd>(&mut self, simd: S, model: &Linear, word: usize) {
        if !std::mem::replace(&mut self.known[word], true) {
            let end = self.values.len().min((word + 1) * WORD);
            model.fitted(simd, &self.rows.columns, word * WORD, &mut self.values[word * WORD..end]);
        }
    }

    /// Drops conditions while that pays. Returns those that remain and the rows that they cover.
    #[inline(always)]
    fn generalise<'p, S: Simd>(
        &mut self,
        simd: S,
        model: &Linear,
        path: &'p [Step],
    ) -> (Vec<&'p Step>, Vec<u64>) {
        let words = self.known.len();
        let mut kept: Vec<(&Step, f64)> = path.iter().map(|step| (step, 0.0)).collect();
        // The rows that fail at least one and at least two conditions, and those already scored.
        let [mut once, mut twice, mut scored] = [(); 3].map(|()| vec![0_u64; words]);
        let padding = !(u64::MAX >> (words * WORD - self.y.len()));
        loop {
            once.fill(0);
            twice.fill(0);
            (once[words - 1], twice[words - 1]) = (padding, padding);
            for (step, _) in &kept {
                for ((once, twice), fails) in once.iter_mut().zip(&mut twice).zip(&step.fails) {
                    *twice |= *once & fails;
                    *once |= fails;
                }
            }
            if kept.len() < 2 {
                break;
            }
            for word in 0..words {
                let fresh = once[word] & !twice[word] & !scored[word];
                if fresh != 0 {
                    scored[word] |= fresh;
                    self.evaluate(simd, model, word);
                    for (step, score) in &mut kept {
                        *score += self.gain(word, fresh & step.fails[word]);
                    }
                }
            }
            // Exact fits tie at zero up to rounding, and go to the condition nearest the root.
            let tie = EXACT * self.y.len() as f64;
            let best =
                (0..kept.len()).fold(0, |a, b| if kept[b].1 > kept[a].1 + tie { b } else { a });
            if kept[best].1 < -tie {
                break;
            }
            kept.remove(best);
        }
        once.iter_mut().for_each(|word| *word = !*word);
        (kept.into_iter().map(|(step, _)| step).collect(), once)
    }

    /// The fall in the absolute error of some rows of a word, if the rule joined their means.
    #[inline(always)]
    fn gain(&self, word: usize, rows: u64) -> f64 {
        let mut gain = 0.0;
        for row in ones(&[rows]).map(|bit| word * WORD + bit) {
            let ([sum, count], y) = (self.running[row], self.scale.apply(self.y[row]));
            let joined = (sum + self.rows.clamp.apply(self.values[row])) / (count + 1.0);
            gain += self.rows.weights[row] * ((sum / count - y).abs() - (joined - y).abs());
        }
        gain
    }

    #[inline(always)]
    fn rule<S: Simd>(
        &mut self,
        simd: S,
        leaf: &Grown,
        model: &Linear,
        path: &[Step],
    ) -> Result<Rule> {
        self.known.fill(false);
        let (kept, covered) = self.generalise(simd, model, path);
        for word in (0..covered.len()).filter(|&word| covered[word] != 0) {
            self.evaluate(simd, model, word);
        }
        let rows: Vec<usize> = ones(&covered).collect();
        let pick = |values: &[f64]| rows.iter().map(|&row| values[row]).collect::<Vec<f64>>();
        let (y, values) = (pick(&self.y), pick(&self.values));
        let weights = self.rows.weighted.then(|| pick(self.rows.weights));
        let [low, high] = simd::range(&y);
        let range = Clamp { low, high };
        let seen = Clamp { low: self.scale.apply(low), high: self.scale.apply(high) };
        for (&row, &value) in rows.iter().zip(&values).filter(|(row, _)| !leaf.rows.contains(row)) {
            let [sum, count] = self.running[row];
            self.running[row] = [sum + seen.apply(value), count + 1.0];
        }

        let clamp = seen.widened(self.params.extrapolation);
        let errors = |shift: f64| -> Vec<f64> {
            let pairs = values.iter().zip(&y);
            pairs.map(|(value, &y)| clamp.apply(value + shift) - self.scale.apply(y)).collect()
        };
        let mut shift = 0.0;
        for _ in (0..UNBIASING_STEPS).filter(|_| self.params.unbiased) {
            let bias = stats::mean(&errors(shift), weights.as_deref());
            if bias.abs() <= EXACT {
                break;
            }
            shift -= bias;
        }
        let error = stats::average(&errors(shift), weights.as_deref(), f64::abs);
        let model = Linear { intercept: model.intercept + shift, terms: model.terms.clone() };
        Ok(Rule {
            conditions: merged(kept.iter().map(|step| &step.condition)),
            clamp: range.widened(self.params.extrapolation),
            rows: rows.len(),
            mean: stats::mean(&y, weights.as_deref()),
            range,
            error: adjusted(error, rows.len(), model.terms.len() + 1) * self.scale.spread,
            model: self.features.unscaled(&model, self.scale)?,
        })
    }
}

/// One bit for each value, set where `test` holds.
fn bits(values: &[f64], test: impl Fn(f64) -> bool) -> Vec<u64> {
    let mut words = vec![0; values.len().div_ceil(WORD)];
    simd::vectorize(
        #[inline(always)]
        || {
            for (word, values) in words.iter_mut().zip(values.chunks(WORD)) {
                let flags = values.iter().enumerate();
                *word = flags.fold(0, |word, (bit, &value)| word | u64::from(test(value)) << bit);
            }
        },
    );
    words
}
