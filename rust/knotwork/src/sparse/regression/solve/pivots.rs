//! The exact solver of the lasso and the elastic net: an active-set method in the manner of Lawson
//! and Hanson (1974), with a Cholesky factor that follows the active columns along a path.
//!
//! With the signs fixed the objective is a quadratic. Each round steps to its minimum, stopping to
//! drop a column whose coefficient reaches zero, and then admits columns that violate optimality.
//! Collinearity, which makes coordinate descent crawl, costs it nothing.

use super::blocks::Block;
use super::certificate::NOISE;
use super::factor::Factor;
use crate::num::linalg::{Llt, Matrix};
use crate::num::simd::dot;
use crate::sparse::regression::problem::design::{Design, Direction};
use crate::{Exec, Result};

/// A column with less than this share of its square left after the active ones depends on them.
const DEPENDENT: f64 = 1e-11;
/// The least pivot, relative to the column's square. A dependent column that must enter gets it,
/// which sends a long step along the dependence until some other column leaves.
const LEAST_PIVOT: f64 = 1e-14;
/// A violation below this share of the threshold is a tie.
const TIE: f64 = 1e-11;
/// A round admits this many columns, or half as many as are active.
const LEAST_ADMITTED: usize = 12;
/// The most columns in a factor, which then takes 100 MB. Under a ridge term far more columns than
/// rows can be active, and Newton's method, which works on the rows, is better for those.
const MOST_MEMBERS: usize = 5_000;
/// Columns are factored in batches of this size, whose sides then stay in cache.
const BATCH: usize = 48;

struct Member {
    column: usize,
    /// The sign that the coefficient must keep, or 0 if it may cross zero.
    sign: f64,
    /// The negative gradient of the objective.
    slack: f64,
    /// Inner products with this and earlier members, kept only to refactor under a new ridge.
    products: Vec<f64>,
}

pub struct Pivots<'a> {
    design: &'a Design,
    blocks: &'a [Block],
    members: Vec<Member>,
    is_member: Vec<bool>,
    factor: Factor,
    /// The `alpha` of the ridge term in the factor.
    alpha: f64,
    has_ridge: bool,
}

impl<'a> Pivots<'a> {
    /// Each block must be one column.
    pub fn new(design: &'a Design, blocks: &'a [Block]) -> Self {
        let has_ridge = blocks.iter().any(|block| block.ridge > 0.0);
        let is_member = vec![false; blocks.len()];
        Self {
            design,
            blocks,
            members: Vec::new(),
            is_member,
            factor: Factor::default(),
            alpha: 0.0,
            has_ridge,
        }
    }

    /// The rank of the nonzero columns of `coef`, if they are the members and have no ridge term.
    pub fn rank(&self, coef: &[f64]) -> Option<usize> {
        let same = coef
            .iter()
            .zip(&self.is_member)
            .all(|(&value, &is_member)| (value != 0.0) == is_member);
        (same && !self.has_ridge).then_some(self.members.len())
    }

    /// Whether a working set of `size` columns suits this method.
    pub fn can_hold(&self, size: usize) -> bool {
        let rows = self.design.n_rows();
        if self.has_ridge {
            size <= MOST_MEMBERS.min(2 * rows + 100)
        } else {
            size.min(rows) <= MOST_MEMBERS
        }
    }

    /// The rough time, in nanoseconds, to solve for `size` columns, if `steps` more solves will
    /// share the cost of factoring them.
    pub fn cost(&self, size: usize, steps: usize) -> f64 {
        let (size, done) = (size as f64, self.members.len().min(size) as f64);
        let products = 0.5 * (size.powi(2) - done.powi(2)) * self.design.pair_cost();
        let factoring = 0.025 * (size.powi(3) - done.powi(3));
        let refactoring = if self.has_ridge { 0.012 * size.powi(3) } else { 0.0 };
        (products + factoring) / steps as f64
            + refactoring
            + 0.15 * size.powi(2) * (4.0 + size / 50.0)
    }

    /// Minimises over the `working` columns in at most `budget` rounds, and returns the rounds
    /// taken and the residual. `correlations` must be exact where `coef` is not zero.
    pub fn solve(
        &mut self,
        exec: &Exec,
        alpha: f64,
        working: &[usize],
        (coef, correlations): (&mut [f64], &[f64]),
        budget: usize,
    ) -> Result<(usize, Vec<f64>)> {
        let design = self.design;
        let terms = |coef: &[f64]| -> Direction {
            working.iter().map(|&j| (j, coef[j])).filter(|term| term.1 != 0.0).collect()
        };
        let fresh = match self.follow(exec, alpha, working, coef)? {
            true => Some(design.correlations(exec, &design.residual(exec, &terms(coef))?)?),
            false => None,
        };
        let correlations = fresh.as_deref().unwrap_or(correlations);
        for at in 0..self.members.len() {
            let column = self.members[at].column;
            self.aim(at, coef[column], coef[column], correlations[column]);
        }
        let mut rounds = 0;
        loop {
            let moved = self.descend(exec, coef)?;
            let terms = terms(coef);
            let residual = design.residual(exec, &terms)?;
            let noise = NOISE * design.magnitude(&terms);
            let outside: Vec<usize> =
                working.iter().copied().filter(|&j| !self.is_member[j] && coef[j] == 0.0).collect();
            let found = design.correlations_of(exec, &outside, &residual)?;
            let excess = |&(j, correlation): &(usize, f64)| {
                let block = &self.blocks[j];
                (block.pull(correlation) - alpha * block.l1 * (1.0 + TIE)) / design.norms[j]
            };
            let mut violators: Direction =
                outside.into_iter().zip(found).filter(|v| excess(v) > noise).collect();
            if violators.is_empty() || rounds == budget || (rounds > 0 && !moved) {
                return Ok((rounds.max(1), residual));
            }
            violators.sort_by(|a, b| excess(b).total_cmp(&excess(a)));
            violators.truncate(LEAST_ADMITTED.max(self.members.len() / 2));
            let columns: Vec<usize> = violators.iter().map(|violator| violator.0).collect();
            let first = self.members.len();
            self.admit(exec, &columns, true)?;
            violators.retain(|violator| self.is_member[violator.0]);
            for (at, (_, correlation)) in (first..).zip(violators) {
                self.aim(at, 0.0, correlation, correlation);
            }
            rounds += 1;
        }
    }

    /// Sets a member's sign to that of `side`, and its slack.
    fn aim(&mut self, at: usize, coef: f64, side: f64, correlation: f64) {
        let member = &mut self.members[at];
        let block = &self.blocks[member.column];
        member.sign =
            if block.positive || self.alpha * block.l1 > 0.0 { side.signum() } else { 0.0 };
        member.slack = correlation - self.alpha * (block.l1 * member.sign + block.ridge * coef);
    }

    /// Makes the members the support of `coef`, which another solver may have moved. A penalised
    /// column that depends on others is set to zero; the result says whether any was.
    fn follow(
        &mut self,
        exec: &Exec,
        alpha: f64,
        working: &[usize],
        coef: &mut [f64],
    ) -> Result<bool> {
        for at in (0..self.members.len()).rev() {
            if coef[self.members[at].column] == 0.0 {
                exec.check()?;
                self.remove(at);
            }
        }
        if std::mem::replace(&mut self.alpha, alpha) != alpha && self.has_ridge {
            self.refactor(exec)?;
        }
        let mut missing: Vec<usize> =
            working.iter().copied().filter(|&j| coef[j] != 0.0 && !self.is_member[j]).collect();
        let is_free = |j: usize| self.blocks[j].is_free(alpha);
        let size = |j: usize| {
            if is_free(j) { f64::INFINITY } else { coef[j].abs() * self.design.norms[j] }
        };
        missing.sort_by(|&a, &b| size(b).total_cmp(&size(a)));
        self.admit(exec, &missing, false)?;
        missing.retain(|&j| !self.is_member[j] && !self.blocks[j].is_free(alpha));
        missing.iter().for_each(|&j| coef[j] = 0.0);
        Ok(!missing.is_empty())
    }

    fn refactor(&mut self, exec: &Exec) -> Result<()> {
        let mut gram = Matrix::zeros(self.members.len(), self.members.len());
        for (row, member) in self.members.iter().enumerate() {
            member
                .products
                .iter()
                .enumerate()
                .for_each(|(col, &product)| gram[(row, col)] = product);
            gram[(row, row)] += self.alpha * self.blocks[member.column].ridge;
        }
        self.factor = Llt::new(exec, gram)?.as_ref().map(Factor::of).unwrap_or_else(|| {
            // The ridge has become too small to hide a dependence, so the members enter anew.
            self.members.drain(..).for_each(|member| self.is_member[member.column] = false);
            Factor::default()
        });
        Ok(())
    }

    /// Appends the independent ones of `columns`, and the first in any case if `insist`.
    fn admit(&mut self, exec: &Exec, columns: &[usize], mut insist: bool) -> Result<()> {
        for batch in columns.chunks(BATCH) {
            let old: Vec<usize> = self.members.iter().map(|member| member.column).collect();
            let mut sides = self.design.cross(exec, &old, batch)?;
            let products =
                if self.has_ridge { sides.clone() } else { Matrix::zeros(0, batch.len()) };
            let among = self.design.cross(exec, batch, batch)?;
            self.factor.forward(&mut sides);
            let mut taken: Vec<(usize, Vec<f64>, f64)> = Vec::new();
            for (at, &column) in batch.iter().enumerate() {
                let mut row = sides.col(at).to_vec();
                for (other, other_row, diagonal) in &taken {
                    row.push((among[(*other, at)] - dot(&row, other_row)) / diagonal);
                }
                let square = among[(at, at)] + self.alpha * self.blocks[column].ridge;
                let pivot = square - dot(&row, &row);
                let (forced, dependent) =
                    (std::mem::take(&mut insist), pivot <= DEPENDENT * square);
                if dependent && !forced {
                    continue;
                }
                let diagonal = pivot.max(LEAST_PIVOT * square).sqrt();
                self.factor.push(&row, diagonal);
                taken.push((at, row, diagonal));
                let mut products = products.col(at).to_vec();
                if self.has_ridge {
                    products.extend(taken.iter().map(|other| among[(other.0, at)]));
                }
                self.members.push(Member { column, sign: 0.0, slack: 0.0, products });
                self.is_member[column] = true;
                if dependent {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    fn remove(&mut self, at: usize) {
        self.is_member[self.members.remove(at).column] = false;
        self.factor.remove(at);
        if self.has_ridge {
            self.members[at..].iter_mut().for_each(|member| _ = member.products.remove(at));
        }
    }

    /// Moves to the minimum over the members that keep their sign, and says whether it moved.
    fn descend(&mut self, exec: &Exec, coef: &mut [f64]) -> Result<bool> {
        let mut moved = false;
        loop {
            exec.check()?;
            let mut step: Vec<f64> = self.members.iter().map(|member| member.slack).collect();
            self.factor.solve(&mut step);
            let reach = |(member, step): (&Member, &f64)| match member.sign * step < 0.0 {
                true => (coef[member.column] / step).abs(),
                false => f64::INFINITY,
            };
            let reaches: Vec<f64> = self.members.iter().zip(&step).map(reach).collect();
            let length = reaches.iter().copied().fold(1.0, f64::min);
            for ((member, step), &reach) in self.members.iter_mut().zip(&step).zip(&reaches) {
                let next = if reach <= length { 0.0 } else { coef[member.column] + length * step };
                moved |= next != coef[member.column];
                coef[member.column] = next;
                member.slack *= 1.0 - length;
            }
            (0..reaches.len())
                .rev()
                .filter(|&at| reaches[at] <= length)
                .for_each(|at| self.remove(at));
            if length == 1.0 {
                return Ok(moved);
            }
        }
    }
}
