//! Finds the rules that match a row without testing each one.
//!
//! The conditions on a column cut its values into intervals, and each interval has a bitmask of the
//! rules that it satisfies. A row's rules are the AND of one mask for each column, after a binary
//! search in each (Lucchese and others, 2015).

use std::collections::BTreeMap;

use super::{MAX_COMMITTEES, Rule};
use crate::num::simd;
use crate::trees::condition::merged;
use crate::trees::{Clamp, Condition, Linear, Test};
use crate::{Block, Exec, Feature, Result, Schema};

const WORDS: usize = 8;
/// Rules are indexed in groups of one cache line of bits, so the tables grow linearly with them.
const GROUP: usize = 64 * WORDS;

#[derive(Clone, Copy, Debug)]
#[repr(align(64))]
struct Mask([u64; WORDS]);

impl Mask {
    fn set(&mut self, rule: usize, on: bool) {
        let (word, bit) = (&mut self.0[rule / 64], rule % 64);
        *word = *word & !(1 << bit) | u64::from(on) << bit;
    }
}

#[derive(Clone, Debug)]
struct Axis {
    column: usize,
    /// The upper end of every interval but the last.
    cuts: Vec<f64>,
    /// One for each interval, and then one for a gap.
    masks: Vec<Mask>,
}

impl Axis {
    /// `tests` holds merged conditions, with the place of each one's rule in the group.
    fn new(column: usize, tests: &[(usize, Condition)]) -> Self {
        let mut cuts = Vec::new();
        for (_, condition) in tests {
            match &condition.test {
                Test::AtMost(threshold) | Test::Above(threshold) => cuts.push(*threshold),
                Test::In(codes) | Test::NotIn(codes) => {
                    cuts.extend(
                        codes.iter().flat_map(|&code| [f64::from(code) - 1.0, code.into()]),
                    );
                }
                Test::Always | Test::Never => {}
            }
        }
        cuts.sort_unstable_by(f64::total_cmp);
        cuts.dedup();
        let interval = |value: f64| cuts.partition_point(|&cut| cut < value);
        let mut masks = vec![Mask([u64::MAX; WORDS]); cuts.len() + 2];
        let gap = cuts.len() + 1;
        for (rule, condition) in tests {
            let failing = match condition.test {
                Test::AtMost(threshold) => interval(threshold) + 1..gap,
                Test::Above(threshold) => 0..interval(threshold) + 1,
                Test::In(_) | Test::Never => 0..gap,
                Test::NotIn(_) | Test::Always => 0..0,
            };
            masks[failing].iter_mut().for_each(|mask| mask.set(*rule, false));
            if let Test::In(codes) | Test::NotIn(codes) = &condition.test {
                let listed = matches!(condition.test, Test::In(_));
                codes.iter().for_each(|&code| masks[interval(code.into())].set(*rule, listed));
            }
            if !condition.missing {
                masks[gap].set(*rule, false);
            }
        }
        Self { column, cuts, masks }
    }

    #[inline(always)]
    fn mask(&self, value: f64) -> &Mask {
        let interval = self.cuts.partition_point(|&cut| cut < value);
        &self.masks[if value.is_nan() { self.cuts.len() + 1 } else { interval }]
    }
}

#[derive(Clone, Debug)]
struct Group {
    all: Mask,
    axes: Vec<Axis>,
}

#[derive(Clone, Debug)]
struct Proposal {
    member: usize,
    model: Linear,
    clamp: Clamp,
}

/// The rules of a committee, arranged for prediction.
#[derive(Clone, Debug, Default)]
pub(super) struct Index {
    groups: Vec<Group>,
    proposals: Vec<Proposal>,
    members: usize,
    mean: f64,
}

/// For one row, the sum and the count of each member's proposals.
pub(super) struct Tallies<'a> {
    pairs: &'a [[f64; 2]],
    mean: f64,
}

impl Tallies<'_> {
    /// What each member predicts.
    #[inline(always)]
    pub fn members(&self) -> impl Iterator<Item = f64> {
        self.pairs.iter().map(|&[sum, count]| if count > 0.0 { sum / count } else { self.mean })
    }

    /// What the first `count` members predict together.
    #[inline(always)]
    pub fn committee(&self, count: usize) -> f64 {
        self.members().take(count).sum::<f64>() / count as f64
    }
}

impl Index {
    pub fn new(members: &[Vec<Rule>], mean: f64) -> Self {
        let numbered = members.iter().enumerate();
        let rules: Vec<_> =
            numbered.flat_map(|(at, own)| own.iter().map(move |r| (at, r))).collect();
        let group = |rules: &[(usize, &Rule)]| {
            let (mut all, mut tests) = (Mask([0; WORDS]), BTreeMap::<_, Vec<_>>::new());
            for (place, (_, rule)) in rules.iter().enumerate() {
                all.set(place, true);
                for condition in merged(&rule.conditions) {
                    tests.entry(condition.column).or_default().push((place, condition));
                }
            }
            Group { all, axes: tests.iter().map(|(&column, own)| Axis::new(column, own)).collect() }
        };
        let proposal = |&(member, rule): &(usize, &Rule)| Proposal {
            member,
            model: rule.model.clone(),
            clamp: rule.clamp,
        };
        let groups = rules.chunks(GROUP).map(group).collect();
        Self {
            groups,
            proposals: rules.iter().map(proposal).collect(),
            members: members.len(),
            mean,
        }
    }

    /// The rough time for one row, in nanoseconds.
    pub fn cost(&self) -> f64 {
        let axes: usize = self.groups.iter().map(|group| group.axes.len()).sum();
        let terms: usize = self.proposals.iter().map(|rule| rule.model.terms.len()).sum();
        (5 * axes + 2 * self.members * (10 + terms / self.proposals.len())) as f64
    }

    /// Calls `found` with the number of each rule that covers a row, in ascending order.
    #[inline(always)]
    pub fn matches(&self, block: Block<'_>, row: usize, mut found: impl FnMut(usize)) {
        for (index, group) in self.groups.iter().enumerate() {
            let mut words = group.all.0;
            for axis in &group.axes {
                let mask = axis.mask(block.get(row, axis.column));
                words.iter_mut().zip(mask.0).for_each(|(word, mask)| *word &= mask);
            }
            // One loop over all the bits ends in one mispredicted branch, not one for each word.
            let mut filled =
                (0..WORDS).fold(0_u32, |bits, at| bits | u32::from(words[at] != 0) << at);
            while filled != 0 {
                let at = filled.trailing_zeros() as usize % WORDS;
                found(index * GROUP + at * 64 + words[at].trailing_zeros() as usize);
                words[at] &= words[at] - 1;
                filled &= filled - u32::from(words[at] == 0);
            }
        }
    }

    /// Calls `visit` with each row of `block` and its members' tallies.
    #[inline(always)]
    pub fn tally(
        &self,
        block: Block<'_>,
        features: &[Feature],
        mut visit: impl FnMut(usize, &Tallies),
    ) {
        let mut pairs = [[0.0; 2]; MAX_COMMITTEES];
        let pairs = &mut pairs[..self.members];
        for row in 0..block.rows() {
            self.matches(
                block,
                row,
                #[inline(always)]
                |rule| {
                    let Proposal { member, model, clamp } = &self.proposals[rule];
                    let value = clamp.apply(model.value(|column| block.get(row, column), features));
                    pairs[*member] = [pairs[*member][0] + value, pairs[*member][1] + 1.0];
                },
            );
            visit(row, &Tallies { pairs, mean: self.mean });
            pairs.fill([0.0; 2]);
        }
    }

    /// The committee's prediction for each row of `block`.
    pub fn predict(&self, block: Block<'_>, features: &[Feature], out: &mut [f64]) {
        simd::vectorize(
            #[inline(always)]
            || {
                self.tally(block, features, |row, tallies| {
                    out[row] = tallies.committee(self.members)
                })
            },
        );
    }

    /// The same for all rows of a column-major table, which has as many as `out`.
    pub fn predict_columns(
        &self,
        x: &[f64],
        schema: &Schema,
        out: &mut [f64],
        exec: &Exec,
    ) -> Result<()> {
        let rows = out.len();
        exec.sized(self.cost() * rows as f64).chunks(out, Block::MAX_ROWS, |start, out| {
            self.predict(Block::new(&x[start..], out.len(), rows), schema.features(), out);
        })?;
        Ok(())
    }
}
