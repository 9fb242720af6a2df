//! The columns that a design is built from, and the weighted rows that it takes.

use std::borrow::Cow;
use std::ops::Range;

use crate::Column;
use crate::num::simd::{self, dot};

/// The place of a row that is left out.
const ABSENT: u32 = u32::MAX;
/// A sparse column is stored densely once it fills this share of the rows, or of their weight:
/// vector instructions then beat indexing, and centring on the fly would begin to cancel.
const DENSE_SHARE: f64 = 0.3;

/// Rising rows of a table, which may repeat.
#[derive(Clone)]
pub enum Choice<'a> {
    Run(Range<usize>),
    Listed(&'a [usize]),
}

impl Choice<'_> {
    pub fn len(&self) -> usize {
        match self {
            Self::Run(run) => run.len(),
            Self::Listed(rows) => rows.len(),
        }
    }

    /// At most `count` of them, from the one at `first` on.
    pub fn part(&self, first: usize, count: usize) -> Self {
        let end = self.len().min(first + count);
        match self {
            Self::Run(run) => Self::Run(run.start + first..run.start + end),
            Self::Listed(rows) => match &rows[first..end] {
                rows @ [start, .., last]
                    if last - start + 1 == rows.len() && rows.is_sorted_by(|a, b| a < b) =>
                {
                    Self::Run(*start..last + 1)
                }
                rows => Self::Listed(rows),
            },
        }
    }
}

/// One column of numbers.
#[derive(Clone)]
pub enum Raw<'a> {
    Dense(&'a [f64]),
    /// The caller's own column.
    InPlace(Column<'a>),
    /// Rising rows, and their values.
    Sparse(Cow<'a, [u32]>, Cow<'a, [f64]>),
}

impl Raw<'_> {
    /// Copies the values in the `chosen` rows, of which there is at least one.
    pub fn read(&self, chosen: &Choice, out: &mut [f64]) {
        match (self, chosen) {
            (Self::Dense(values), Choice::Run(run)) => out.copy_from_slice(&values[run.clone()]),
            (Self::Dense(values), Choice::Listed(rows)) => {
                out.iter_mut().zip(*rows).for_each(|(out, &row)| *out = values[row]);
            }
            (Self::InPlace(column), Choice::Run(run)) => column.read(run.start, out),
            (Self::InPlace(column), Choice::Listed(rows)) => column.gather(rows, out),
            (Self::Sparse(rows, values), Choice::Run(run)) => {
                out.fill(0.0);
                entries(rows, values, run).for_each(|(row, value)| out[row - run.start] = value);
            }
            (Self::Sparse(rows, values), Choice::Listed(listed)) => {
                out.fill(0.0);
                let mut at = 0;
                for (row, value) in entries(rows, values, &(listed[0]..listed[out.len() - 1] + 1)) {
                    while listed.get(at).is_some_and(|&next| next <= row) {
                        out[at] = if listed[at] == row { value } else { 0.0 };
                        at += 1;
                    }
                }
            }
        }
    }
}

/// The stored entries of a sparse column within a run of rows.
fn entries<'a>(
    rows: &'a [u32],
    values: &'a [f64],
    run: &Range<usize>,
) -> impl Iterator<Item = (usize, f64)> + use<'a> {
    let (from, end) = (rows.partition_point(|&row| (row as usize) < run.start), run.end);
    let pairs = rows[from..].iter().zip(&values[from..]);
    pairs.map(|(&row, &value)| (row as usize, value)).take_while(move |entry| entry.0 < end)
}

/// Numeric columns and their targets.
pub struct Table<'a> {
    pub columns: &'a [Raw<'a>],
    /// The same columns as one row-major matrix, from which a run of rows is read faster.
    pub by_rows: Option<&'a crate::data::Matrix<'a>>,
    pub targets: Vec<Raw<'a>>,
    pub rows: usize,
    pub weights: Option<&'a [f64]>,
    /// Whether there is an intercept.
    pub centred: bool,
}

impl Table<'_> {
    pub fn all(&self) -> Choice<'static> {
        Choice::Run(0..self.rows)
    }
}

/// The weighted mean and the range of a column.
#[derive(Clone, Copy, Default)]
pub struct Summary {
    /// One of the values. Means are kept as a shift from it, so a constant column is centred to
    /// exact zeros and timestamps lose no digits.
    pub origin: f64,
    pub shift: f64,
    pub range: [f64; 2],
}

impl Summary {
    pub fn mean(&self) -> f64 {
        self.origin + self.shift
    }
}

/// Some rows of a table, with their weights.
pub struct Rows<'a> {
    pub chosen: Choice<'a>,
    /// The sum of their weights.
    pub weight: f64,
    /// Their shares of it.
    shares: Vec<f64>,
    pub root: Vec<f64>,
}

impl<'a> Rows<'a> {
    pub fn new(table: &Table, chosen: Choice<'a>) -> Self {
        let count = chosen.len();
        let Some(weights) = table.weights else {
            let (weight, share) = (count as f64, 1.0 / count as f64);
            let (shares, root) = (vec![share; count], vec![share.sqrt(); count]);
            return Self { chosen, weight, shares, root };
        };
        let mut shares = vec![0.0; count];
        Raw::Dense(weights).read(&chosen, &mut shares);
        let weight = simd::sum(&shares);
        shares.iter_mut().for_each(|share| *share /= weight);
        let root = shares.iter().map(|share| share.sqrt()).collect();
        Self { chosen, weight, shares, root }
    }

    pub fn len(&self) -> usize {
        self.shares.len()
    }

    /// Scales the values of these rows by their roots, after centring them if asked.
    pub fn standardise(&self, values: &mut [f64], centred: bool) -> Summary {
        let (origin, range) = (if centred { values[0] } else { 0.0 }, simd::range(values));
        simd::vectorize(
            #[inline(always)]
            || values.iter_mut().for_each(|value| *value -= origin),
        );
        let shift = dot(values, &self.shares);
        let removed = if centred { shift } else { 0.0 };
        simd::vectorize(
            #[inline(always)]
            || {
                let pairs = values.iter_mut().zip(&self.root);
                pairs.for_each(|(value, root)| *value = (*value - removed) * root);
            },
        );
        Summary { origin, shift, range }
    }
}

/// Finds the entries of sparse columns among some rows.
pub struct Places<'a> {
    rows: &'a Rows<'a>,
    /// By row of the table, its first place among them.
    first: Vec<u32>,
    /// By place, whether the next is the same row again. Empty if none is.
    repeats: Vec<bool>,
}

impl<'a> Places<'a> {
    pub fn new(table: &Table, rows: &'a Rows) -> Self {
        let (mut first, mut repeats) = (Vec::new(), Vec::new());
        if table.columns.iter().any(|raw| matches!(raw, Raw::Sparse(..))) {
            first = vec![ABSENT; table.rows];
            match &rows.chosen {
                Choice::Run(run) => run.clone().zip(0..).for_each(|(row, at)| first[row] = at),
                Choice::Listed(listed) => {
                    listed.iter().enumerate().rev().for_each(|(at, &row)| first[row] = at as u32);
                    if !listed.is_sorted_by(|a, b| a < b) {
                        repeats = listed.windows(2).map(|pair| pair[0] == pair[1]).collect();
                    }
                }
            }
        }
        Self { rows, first, repeats }
    }

    /// Whether the column is best stored with its zeros.
    pub fn is_dense(&self, raw: &Raw) -> bool {
        let Raw::Sparse(..) = raw else { return true };
        let (mut count, mut share) = (0.0, 0.0);
        self.for_each(raw, |at, _| (count, share) = (count + 1.0, share + self.rows.shares[at]));
        share.max(count / self.rows.len() as f64) > DENSE_SHARE
    }

    /// Visits the stored entries of a sparse column, by their place.
    pub fn for_each(&self, raw: &Raw, mut visit: impl FnMut(usize, f64)) {
        let Raw::Sparse(rows, values) = raw else { return };
        for (&row, &value) in rows.iter().zip(values.iter()) {
            let mut at = match self.first[row as usize] {
                ABSENT => continue,
                first => first as usize,
            };
            visit(at, value);
            while self.repeats.get(at) == Some(&true) {
                at += 1;
                visit(at, value);
            }
        }
    }
}
