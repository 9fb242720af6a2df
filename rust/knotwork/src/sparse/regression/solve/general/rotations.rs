//! The factor `R` of `RᵀR = XᵀX + Dᵀ diag(w) D`, by plane rotations of the rows of `X` and `D`.
//!
//! Forming that matrix squares the condition number of `D`, and lets heavy rows drown light ones.
//! Rotations do neither, and replaying them gives `w · Db` for a solution `b` whose own rounding
//! the weights would magnify. They keep bands, but otherwise take some ten times as long.

use std::ops::Range;

use crate::num::memory;
use crate::num::simd::{axpy, dot, vectorize};
use crate::sparse::regression::problem::design::{Column, Design, Direction};
use crate::sparse::regression::solve::blocks::norm;
use crate::{Exec, Result};

/// The entries from column `first` to the last that is not zero, and the entry for the intercept,
/// which is a last unknown because centring would fill sparse columns.
#[derive(Clone, Default)]
pub(super) struct Row {
    first: usize,
    values: Vec<f64>,
    tail: f64,
}

impl Row {
    /// `factor` times some rising entries, of which there is at least one.
    pub fn new(entries: &[(usize, f64)], factor: f64) -> Self {
        let first = entries[0].0;
        let mut values = vec![0.0; entries[entries.len() - 1].0 + 1 - first];
        entries.iter().for_each(|&(j, value)| values[j - first] = factor * value);
        Self { first, values, tail: 0.0 }
    }

    fn end(&self) -> usize {
        self.first + self.values.len()
    }
}

/// An upper triangle: a row for each column, and the intercept's own entry.
pub(super) struct Triangle {
    rows: Vec<Row>,
    corner: f64,
    /// The cosine and sine of each rotation since [`Self::extend`] began.
    turns: Option<Vec<[f64; 2]>>,
    /// For each row taken in since, its number among those given, if any, and its columns.
    taken: Vec<(Option<usize>, Range<usize>)>,
}

/// The cosine and sine that fold `other` into `own`, and the result.
#[inline(always)]
fn rotation(own: f64, other: f64) -> ([f64; 2], f64) {
    let length = norm(&[own, other]);
    if other == 0.0 { ([1.0, 0.0], own) } else { ([own / length, other / length], length) }
}

impl Triangle {
    /// A diagonal one, from the squares of its entries.
    pub fn diagonal(squares: impl Iterator<Item = f64>, corner: f64) -> Self {
        let row = |(j, square): (usize, f64)| Row::new(&[(j, square.sqrt())], 1.0);
        let rows = squares.enumerate().map(row).collect();
        Self { rows, corner: corner.sqrt(), turns: None, taken: Vec::new() }
    }

    /// That of `X` alone, if it and the factors with these rows of `D` fit in memory.
    pub fn of(exec: &Exec, design: &Design, penalty: &[Direction]) -> Result<Self> {
        let (p, what) = (design.n_cols(), "the linear system of the generalized lasso");
        memory::check(32.0 * design.stored as f64, what)?;
        let (mut by_row, mut drift) = (vec![Vec::new(); design.n_rows()], 0.0);
        for j in 0..p {
            let mut push = |(row, &value): (usize, &f64)| by_row[row].push((j, value));
            match design.column(j) {
                Column::Dense(values) => values.iter().enumerate().for_each(&mut push),
                Column::Sparse { rows, values, mean } => {
                    rows.iter().map(|&row| row as usize).zip(values).for_each(&mut push);
                    drift = if mean == 0.0 { drift } else { -1.0 };
                }
            }
        }
        let span = |row: &Direction| row.last().map_or(0, |last| last.0 + 1 - row[0].0);
        let band = by_row.iter().chain(penalty).map(span).max().unwrap_or(0);
        memory::check(32.0 * band as f64 * (p + penalty.len()) as f64, what)?;
        let mut tails = vec![0.0; design.n_rows()];
        design.settle(&mut tails, drift);
        let mut rows: Vec<(Direction, f64)> = by_row.into_iter().zip(tails).collect();
        rows.sort_by_key(|row| row.0.last().map(|last| last.0));
        let mut triangle = Self::diagonal((0..p).map(|_| 0.0), 0.0);
        for (entries, tail) in rows {
            exec.check()?;
            let row = if entries.is_empty() { Row::default() } else { Row::new(&entries, 1.0) };
            triangle.add(Row { tail, ..row });
        }
        Ok(triangle)
    }

    /// Takes in the rows of `other`, and some numbered ones.
    pub fn extend(&mut self, exec: &Exec, other: &Self, numbered: Vec<(usize, Row)>) -> Result<()> {
        let mut rows: Vec<_> = numbered.into_iter().map(|(at, row)| (Some(at), row)).collect();
        let corner = Row { tail: other.corner, ..Row::default() };
        let others = other.rows.iter().filter(|row| row.values[0] != 0.0).chain([&corner]);
        rows.extend(others.map(|row| (None, row.clone())));
        // In this order no row meets an entry beyond its own last.
        rows.sort_by_key(|row| row.1.end());
        self.turns = Some(Vec::with_capacity(rows.iter().map(|row| row.1.values.len() + 1).sum()));
        for (number, row) in rows {
            exec.check()?;
            self.taken.push((number, row.first..row.end()));
            self.add(row);
        }
        Ok(())
    }

    /// Takes in a row that ends no earlier than any before it.
    fn add(&mut self, Row { first, mut values, mut tail }: Row) {
        vectorize(
            #[inline(always)]
            || {
                for at in 0..values.len() {
                    let (own, rest) = (&mut self.rows[first + at], &mut values[at..]);
                    let ([cos, sin], _) = rotation(own.values[0], rest[0]);
                    self.turns.iter_mut().for_each(|turns| turns.push([cos, sin]));
                    if rest[0] != 0.0 {
                        own.values.resize(rest.len(), 0.0);
                        let turn = |a: f64, b: f64| (cos * a + sin * b, cos * b - sin * a);
                        for (a, b) in own.values.iter_mut().zip(rest) {
                            (*a, *b) = turn(*a, *b);
                        }
                        (own.tail, tail) = turn(own.tail, tail);
                    }
                }
            },
        );
        let (turn, length) = rotation(self.corner, tail);
        self.turns.iter_mut().for_each(|turns| turns.push(turn));
        self.corner = length;
    }

    /// Replaces `side` by the `x` that minimises `½‖Ax + offsets‖² − xᵀ side`, for the rows `A` taken
    /// in, and `offsets`, which only the numbered rows have, by `Ax + offsets`.
    pub fn solve(&self, side: &mut [f64], offsets: &mut [f64]) {
        let (p, turns) = (side.len(), self.turns.as_deref().unwrap_or_default());
        let (mut folded, mut left, mut ahead) = (vec![0.0; p + 1], Vec::new(), turns.iter());
        for (number, columns) in &self.taken {
            let mut own = number.map_or(0.0, |at| offsets[at]);
            for (j, [cos, sin]) in columns.clone().chain([p]).zip(&mut ahead) {
                (folded[j], own) = (cos * folded[j] + sin * own, cos * own - sin * folded[j]);
            }
            left.push(own);
        }
        let mut last = 0.0;
        for (j, row) in self.rows.iter().enumerate() {
            side[j] /= row.values[0];
            axpy(-side[j], &row.values[1..], &mut side[j + 1..row.end()]);
            last -= side[j] * row.tail / self.corner;
        }
        let (mut image, mut back) = ([&*side, &[last]].concat(), turns.iter().rev());
        for ((number, columns), mut own) in self.taken.iter().zip(left).rev() {
            for (j, [cos, sin]) in columns.clone().chain([p]).rev().zip(&mut back) {
                (image[j], own) = (cos * image[j] - sin * own, sin * image[j] + cos * own);
            }
            number.iter().for_each(|&at| offsets[at] = own);
        }
        axpy(-1.0, &folded[..p], side);
        last = (last - folded[p]) / self.corner;
        for (j, row) in self.rows.iter().enumerate().rev() {
            let known = dot(&row.values[1..], &side[j + 1..row.end()]) + row.tail * last;
            side[j] = (side[j] - known) / row.values[0];
        }
    }
}
