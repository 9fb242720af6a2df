//! The best split for a class target, by Gini impurity or entropy.
//!
//! Both are a function of a side's weight W and of Σ f(w) over its classes' weights w: W - Σ w² / W
//! for Gini, and W log W - Σ w log w for entropy. Moving a row across the cut changes one term of
//! each side's sum, so a cut costs O(1) however many classes there are.

use super::levels::credit;
use super::rows::{Column, Rows};
use super::{Choice, Division, MinSide, TIE, best};
use crate::{Exec, Result};

/// A categorical column's levels are ordered by the share of each of this many commonest classes.
const ORDERINGS: usize = 16;

/// How mixed the classes of a node are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::trees) enum Impurity {
    /// The chance that two rows drawn from the node differ in class.
    Gini,
    /// The Shannon entropy of the classes, in bits.
    Entropy,
}

impl Impurity {
    #[inline(always)]
    fn term(self, weight: f64) -> f64 {
        match self {
            Self::Gini => weight * weight,
            Self::Entropy if weight > 0.0 => weight * weight.log2(),
            Self::Entropy => 0.0,
        }
    }

    /// The impurity times the weight, of a node whose classes have these weights.
    pub(in crate::trees) fn total(self, classes: &[f64]) -> f64 {
        let weight: f64 = classes.iter().sum();
        let terms: f64 = classes.iter().map(|&class| self.term(class)).sum();
        match self {
            Self::Gini => weight - terms / weight,
            Self::Entropy => self.term(weight) - terms,
        }
    }
}

/// An impurity, with its terms for whole numbers of rows.
pub(in crate::trees) struct Criterion {
    impurity: Impurity,
    classes: usize,
    /// Empty unless it spares logarithms.
    terms: Vec<f64>,
}

struct Node<'a> {
    criterion: &'a Criterion,
    rows: &'a Rows<'a>,
    /// Each row's class, renumbered to those present.
    labels: Vec<u32>,
    totals: Vec<f64>,
    impurity: f64,
    min_side: MinSide,
}

/// A cut in motion.
struct Tally<'a> {
    node: &'a Node<'a>,
    /// For each class, its weight on the left and its term on each side.
    classes: Vec<[f64; 3]>,
    weights: [f64; 2],
    terms: [f64; 2],
}

impl Criterion {
    pub fn new(impurity: Impurity, classes: usize, rows: usize, weighted: bool) -> Self {
        let counts = if impurity == Impurity::Entropy && !weighted { 0..rows + 1 } else { 0..0 };
        Self { impurity, classes, terms: counts.map(|count| impurity.term(count as f64)).collect() }
    }

    #[inline(always)]
    fn term(&self, weight: f64) -> f64 {
        if self.terms.is_empty() {
            self.impurity.term(weight)
        } else {
            self.terms[weight as u32 as usize]
        }
    }

    /// The best split that `min_side` allows, and the node's impurity times weight.
    pub fn search(
        &self,
        rows: &Rows,
        min_side: MinSide,
        exec: &Exec,
    ) -> Result<Option<(Choice, f64)>> {
        let mut totals = vec![0.0; self.classes];
        for (&class, weight) in rows.target.iter().zip(rows.weights.iter()) {
            totals[class as usize] += weight;
        }
        let mut present = 0;
        let numbers: Vec<u32> = (totals.iter())
            .map(|&total| {
                present += u32::from(total > 0.0);
                present.saturating_sub(1)
            })
            .collect();
        totals.retain(|&total| total > 0.0);
        let impurity = self.impurity.total(&totals);
        if present < 2 || impurity <= 0.0 {
            return Ok(None);
        }
        let labels = rows.target.iter().map(|&class| numbers[class as usize]).collect();
        let node = Node { criterion: self, rows, labels, totals, impurity, min_side };
        let count = rows.columns.len();
        let choice = if rows.is_large() {
            let found = exec.map(count, |column| Tally::new(&node).best_split(column))?;
            best(rows, found.into_iter().flatten())
        } else {
            let mut tally = Tally::new(&node);
            best(rows, (0..count).filter_map(|column| tally.best_split(column)))
        };
        Ok(choice.map(|choice| (choice, impurity)))
    }
}

impl Node<'_> {
    /// The [`credit`] of a split of `levels`, by the variance of the classes' indicators.
    fn credit(&self, levels: &[(u32, &[u32])]) -> Option<f64> {
        let (mut classes, mut within) = (vec![0.0; self.totals.len()], 0.0);
        for (_, level) in levels {
            let (mut weight, mut squares) = (0.0, 0.0);
            for &row in *level {
                classes[self.labels[row as usize] as usize] += self.rows.weights[row as usize];
                weight += self.rows.weights[row as usize];
            }
            for &row in *level {
                squares += std::mem::take(&mut classes[self.labels[row as usize] as usize]).powi(2);
            }
            within += weight - squares / weight;
        }
        let between = 1.0 - within / Impurity::Gini.total(&self.totals);
        credit(between, levels.iter().map(|level| level.1.len()))
    }
}

impl<'a> Tally<'a> {
    fn new(node: &'a Node) -> Self {
        let classes = vec![[0.0; 3]; node.totals.len()];
        Self { node, classes, weights: [0.0; 2], terms: [0.0; 2] }
    }

    /// Puts every row on the right.
    fn restart(&mut self) {
        (self.weights, self.terms) = ([0.0; 2], [0.0; 2]);
        for (class, &total) in self.classes.iter_mut().zip(&self.node.totals) {
            *class = [0.0, 0.0, self.node.criterion.term(total)];
            self.weights[1] += total;
            self.terms[1] += class[2];
        }
    }

    #[inline(always)]
    fn move_left(&mut self, row: u32) {
        let Node { criterion, rows, labels, totals, .. } = self.node;
        let (label, weight) = (labels[row as usize] as usize, rows.weights[row as usize]);
        let [left, left_term, right_term] = self.classes[label];
        let left = left + weight;
        let terms = [criterion.term(left), criterion.term(totals[label] - left)];
        self.classes[label] = [left, terms[0], terms[1]];
        self.weights = [self.weights[0] + weight, self.weights[1] - weight];
        self.terms[0] += terms[0] - left_term;
        self.terms[1] += terms[1] - right_term;
    }

    /// The impurity times weight that the present cut leaves.
    #[inline(always)]
    fn remaining(&self) -> f64 {
        let ([left, right], [left_terms, right_terms]) = (self.weights, self.terms);
        let criterion = self.node.criterion;
        match criterion.impurity {
            // A side's terms cannot pass its squared weight, but their rounding errors can.
            Impurity::Gini => left - left_terms / left + (right - right_terms / right).max(0.0),
            Impurity::Entropy => {
                criterion.term(left) - left_terms + criterion.term(right) - right_terms
            }
        }
    }

    fn best_split(&mut self, position: usize) -> Option<Choice> {
        let column = &self.node.rows.columns[position];
        let (division, remaining) =
            if column.numeric { self.best_cut(column) } else { self.best_subset(column) }?;
        Some(Choice { column: position, division, gain: 1.0 - remaining / self.node.impurity })
    }

    fn best_cut(&mut self, column: &Column) -> Option<(Division, f64)> {
        self.restart();
        let Node { min_side, impurity, .. } = *self.node;
        if column.binary {
            let (rows, division) = column.only_split();
            rows.iter().for_each(|&row| self.move_left(row));
            let allowed =
                min_side.allows([rows.len(), column.order.len() - rows.len()], self.weights);
            return Some((division, self.remaining()))
                .filter(|(_, left)| allowed && left.is_finite());
        }
        let (tie, mut to_beat, mut best_count) = (TIE * impurity, f64::MAX, 0);
        let mut value = column.ranked(0);
        for count in 1..=column.order.len().saturating_sub(min_side.rows) {
            self.move_left(column.order[count - 1]);
            let next = column.ranked(count);
            if value < next && min_side.allows([count, column.order.len() - count], self.weights) {
                let remaining = self.remaining();
                if remaining < to_beat {
                    (to_beat, best_count) = (remaining - tie, count);
                }
            }
            value = next;
        }
        (best_count > 0).then_some((Division::Lowest(best_count), to_beat + tie))
    }

    /// With two classes, cutting the levels in the order of one's share finds the best of all
    /// subsets (Breiman and others, 1984). With more, each class's order is tried.
    fn best_subset(&mut self, column: &Column) -> Option<(Division, f64)> {
        let Node { rows, labels, totals, min_side, impurity, .. } = self.node;
        let levels: Vec<(u32, &[u32])> = column.runs().collect();
        let credited = if column.many_levels { self.node.credit(&levels)? } else { 1.0 };
        let mut classes: Vec<u32> = (0..totals.len() as u32).collect();
        classes.sort_by(|&a, &b| totals[b as usize].total_cmp(&totals[a as usize]));
        classes.truncate(if totals.len().min(levels.len()) == 2 { 1 } else { ORDERINGS });

        let (mut to_beat, mut best) = (f64::MAX, None);
        for class in classes {
            let mut ordered = levels.clone();
            ordered.sort_by_cached_key(|(_, level)| {
                let (mut inside, mut all) = (0.0, 0.0);
                for &row in *level {
                    let weight = rows.weights[row as usize];
                    inside += if labels[row as usize] == class { weight } else { 0.0 };
                    all += weight;
                }
                (inside / all / TIE).round() as u64
            });
            self.restart();
            let (mut moved, mut best_count) = (0, 0);
            for (count, (_, level)) in (1..ordered.len()).zip(&ordered) {
                level.iter().for_each(|&row| self.move_left(row));
                moved += level.len();
                if min_side.allows([moved, rows.len() - moved], self.weights)
                    && self.remaining() < to_beat
                {
                    (to_beat, best_count) = (self.remaining() - TIE * impurity, count);
                }
            }
            if best_count > 0 {
                let sides = <[_; 2]>::from(ordered.split_at(best_count));
                best = Some(sides.map(|side| side.iter().map(|level| level.0).collect()));
            }
        }
        let fall = impurity - (to_beat + TIE * impurity);
        best.map(|sides| (Division::Levels(sides), impurity - credited * fall))
    }
}
