//! Turns the leaves of a tree into rules, and drops the conditions that do not pay.
//!
//! Every training row keeps a running mean of the rules that cover it, starting from its leaf. A
//! condition is dropped if the rows that fail it alone would gain by adding the rule to their mean.
//! Conditions are bitsets over the rows, so a rule costs O(conditions × n / 64) plus those rows.

use super::{Params, Rule};
use crate::num::simd::{self, kernel};
use crate::num::{memory, stats};
use crate::trees::condition::merged;
use crate::trees::features::{Features, Kind, Scale};
use crate::trees::grow::{Grown, GrownSplit, Workspace};
use crate::trees::linear::adjusted;
use crate::trees::model_tree::{Arranged, ones};
use crate::trees::regress::EXACT;
use crate::trees::{Clamp, Condition, Linear, Test};
use crate::{Exec, Result};

const WORD: usize = 64;
/// The words of rows in one task.
const TASK_WORDS: usize = 256;
/// Clamping makes a shift of the intercept fall short, so it is repeated, at most this often.
const UNBIASING_STEPS: usize = 50;

/// A condition, and the rows that fail it.
struct Step {
    condition: Condition,
    fails: Vec<u64>,
}

/// What the present rule knows of a word of rows.
#[derive(Clone, Copy, Default)]
struct Word {
    /// The rows that meet all its conditions.
    covered: u64,
    /// The rows whose gain is counted already.
    scored: u64,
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
}

kernel! {
    fn fitted[simd]<'a>(model: &'a Linear, rows: &'a Arranged<'a>, start: usize, out: &'a mut [f64]) -> () {
        model.fitted(simd, &rows.columns, start, out);
    }
}

kernel! {
    /// Updates the `words` from `first` on. For each of `steps`, it returns the gain of the rows that
    /// fail it alone and were not counted before.
    fn score[simd]<'a>(
        writer: &'a Writer<'a>,
        model: &'a Linear,
        steps: &'a [&'a Step],
        first: usize,
        words: &'a mut [Word],
    ) -> Vec<f64> {
        // The rows that fail at least one and at least two conditions.
        let [mut once, mut twice] = [[0_u64; TASK_WORDS]; 2];
        for step in steps {
            for ((once, twice), fails) in once.iter_mut().zip(&mut twice).zip(&step.fails[first..]) {
                *twice |= *once & fails;
                *once |= fails;
            }
        }
        let (mut gains, mut values) = (vec![0.0; steps.len()], [0.0; WORD]);
        for (at, word) in words.iter_mut().enumerate() {
            let start = (first + at) * WORD;
            let count = WORD.min(writer.y.len() - start);
            let present = u64::MAX >> (WORD - count);
            let fresh = once[at] & !twice[at] & !word.scored & present;
            *word = Word { covered: !once[at] & present, scored: word.scored | fresh };
            if fresh != 0 && steps.len() > 1 {
                model.fitted(simd, &writer.rows.columns, start, &mut values[..count]);
                for (step, gain) in steps.iter().zip(&mut gains) {
                    *gain += writer.gain(start, fresh & step.fails[first + at], &values);
                }
            }
        }
        gains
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
            running: memory::zeros(y.len()),
        }
    }

    /// The rules of a tree, by ascending mean.
    pub fn rules(mut self, nodes: &[Grown], models: &[Linear], exec: &Exec) -> Result<Vec<Rule>> {
        let mut values = Vec::new();
        for (node, model) in nodes.iter().zip(models).filter(|(node, _)| node.split.is_none()) {
            values.resize(node.rows.len(), 0.0);
            fitted(model, &self.rows, node.rows.start, &mut values);
            for (running, &value) in self.running[node.rows.clone()].iter_mut().zip(&values) {
                *running = [self.rows.clamp.apply(value), 1.0];
            }
        }
        let exec = &exec.sized(self.y.len() as f64 / 2.0);
        let mut rules: Vec<Rule> = Vec::new();
        // Each step of the path to the present node, and whether it is to a right child.
        let (mut path, mut turned): (Vec<Step>, Vec<bool>) = Default::default();
        for (node, model) in nodes.iter().zip(models) {
            if let Some(split) = &node.split {
                let fails = self.failing(split, exec)?;
                path.push(Step { condition: split.condition.clone(), fails });
                turned.push(false);
                continue;
            }
            let rule = self.rule(node, model, &path, exec)?;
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
    fn failing(&self, split: &GrownSplit, exec: &Exec) -> Result<Vec<u64>> {
        let (feature, values) =
            (&self.features.list[split.feature], self.rows.columns[split.feature]);
        if let (Kind::Number, Test::AtMost(threshold)) = (feature.kind, &split.condition.test) {
            if let Some(threshold) = feature.scaled_threshold(*threshold) {
                return bits(values, exec, |value| value > threshold);
            }
            let raw: Vec<f64> = self.ids.iter().map(|&row| feature.filled(row as usize)).collect();
            return bits(&raw, exec, |value| value > *threshold);
        }
        let Condition { test, missing, .. } = &split.condition;
        let mut fails = vec![matches!(test, Test::In(_) | Test::Never); feature.gap_code()];
        if let Test::In(codes) | Test::NotIn(codes) = test {
            codes.iter().for_each(|&code| fails[code as usize] ^= true);
        }
        fails.push(!missing);
        bits(values, exec, |code| fails[code as u32 as usize])
    }

    /// Drops conditions while that pays. Returns those that remain and the rows that they cover.
    fn generalise<'p>(
        &self,
        model: &Linear,
        path: &'p [Step],
        exec: &Exec,
    ) -> Result<(Vec<&'p Step>, Vec<Word>)> {
        let (mut kept, mut gains) = (Vec::from_iter(path), vec![0.0; path.len()]);
        let mut words = vec![Word::default(); self.y.len().div_ceil(WORD)];
        // Exact fits tie at zero up to rounding, and go to the condition nearest the root.
        let tie = EXACT * self.y.len() as f64;
        loop {
            let task = |first, words: &mut [Word]| score(self, model, &kept, first, words);
            for part in exec.chunks(&mut words, TASK_WORDS, task)? {
                gains.iter_mut().zip(part).for_each(|(gain, part)| *gain += part);
            }
            let best =
                (0..kept.len()).fold(0, |a, b| if gains[b] > gains[a] + tie { b } else { a });
            if kept.len() < 2 || gains[best] < -tie {
                return Ok((kept, words));
            }
            kept.remove(best);
            gains.remove(best);
        }
    }

    /// The fall in the absolute error of some `rows` of the word at `start`, if the rule's `values`
    /// joined their means.
    #[inline(always)]
    fn gain(&self, start: usize, rows: u64, values: &[f64; WORD]) -> f64 {
        let mut gain = 0.0;
        for bit in ones(rows) {
            let ([sum, count], y) =
                (self.running[start + bit], self.scale.apply(self.y[start + bit]));
            let joined = (sum + self.rows.clamp.apply(values[bit])) / (count + 1.0);
            gain += self.rows.weights[start + bit] * ((sum / count - y).abs() - (joined - y).abs());
        }
        gain
    }

    fn rule(&mut self, leaf: &Grown, model: &Linear, path: &[Step], exec: &Exec) -> Result<Rule> {
        let (kept, words) = self.generalise(model, path, exec)?;
        let count = words.iter().map(|word| word.covered.count_ones() as usize).sum();
        let (mut rows, mut values) = (Vec::with_capacity(count), Vec::with_capacity(count));
        for (word, start) in words.iter().zip((0..).step_by(WORD)).filter(|(w, _)| w.covered != 0) {
            let all = &mut [0.0; WORD][..WORD.min(self.y.len() - start)];
            fitted(model, &self.rows, start, all);
            rows.extend(ones(word.covered).map(|bit| start + bit));
            values.extend(ones(word.covered).map(|bit| all[bit]));
        }
        let pick = |values: &[f64]| rows.iter().map(|&row| values[row]).collect::<Vec<f64>>();
        let y = pick(&self.y);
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
fn bits(values: &[f64], exec: &Exec, test: impl Fn(f64) -> bool + Sync) -> Result<Vec<u64>> {
    let mut words = vec![0; values.len().div_ceil(WORD)];
    exec.chunks(&mut words, TASK_WORDS, |first, words| {
        simd::vectorize(
            #[inline(always)]
            || {
                for (word, values) in words.iter_mut().zip(values[first * WORD..].chunks(WORD)) {
                    let flags = values.iter().enumerate();
                    *word =
                        flags.fold(0, |word, (bit, &value)| word | u64::from(test(value)) << bit);
                }
            },
        );
    })?;
    Ok(words)
}
