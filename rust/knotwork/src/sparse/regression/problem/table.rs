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

/// One column of numbers.
#[derive(Clone)]
pub enum Raw<'a> {
    Dense(&'a [f64]),
    /// The caller's own column, with its weighted mean. Designs on it must take every row.
    InPlace(Column<'a>, f64),
    /// Rising rows, and their values.
    Sparse(Cow<'a, [u32]>, Cow<'a, [f64]>),
}

/// Numeric columns and one target.
pub struct Table<'a> {
    pub columns: &'a [Raw<'a>],
    pub y: &'a [f64],
    pub weights: Option<&'a [f64]>,
    /// Whether there is an intercept.
    pub centred: bool,
}

/// Some rows of a table.
pub struct Rows {
    /// Their places in the table, rising.
    kept: Vec<u32>,
    /// Their places here, by row of the table.
    places: Vec<u32>,
    /// Their weights, which sum to 1.
    shares: Vec<f64>,
    pub root: Vec<f64>,
    pub centred: bool,
}

impl Rows {
    /// All rows, or those `chosen`, of which a repeated one counts each time.
    pub fn new(table: &Table, chosen: Option<&[usize]>) -> Self {
        let mut counts = vec![u32::from(chosen.is_none()); table.y.len()];
        chosen.unwrap_or_default().iter().for_each(|&row| counts[row] += 1);
        let kept: Vec<u32> =
            (0..counts.len() as u32).filter(|&row| counts[row as usize] > 0).collect();
        let weight =
            |row: usize| f64::from(counts[row]) * table.weights.map_or(1.0, |weights| weights[row]);
        let mut shares: Vec<f64> = kept.iter().map(|&row| weight(row as usize)).collect();
        let total = simd::sum(&shares);
        shares.iter_mut().for_each(|share| *share /= total);
        let mut places = vec![ABSENT; counts.len()];
        kept.iter().zip(0..).for_each(|(&row, place)| places[row as usize] = place);
        let root = shares.iter().map(|share| share.sqrt()).collect();
        Self { kept, places, shares, root, centred: table.centred }
    }

    pub fn len(&self) -> usize {
        self.kept.len()
    }

    /// Whether the column is best stored with its zeros.
    pub fn is_dense(&self, raw: &Raw) -> bool {
        let Raw::Sparse(..) = raw else { return true };
        let (mut count, mut share) = (0.0, 0.0);
        self.for_each_entry(raw, |row, _| (count, share) = (count + 1.0, share + self.shares[row]));
        share.max(count / self.len() as f64) > DENSE_SHARE
    }

    /// Visits the stored entries of a sparse column, by their place here.
    pub fn for_each_entry(&self, raw: &Raw, mut visit: impl FnMut(usize, f64)) {
        let Raw::Sparse(rows, values) = raw else { return };
        for (&row, &value) in rows.iter().zip(values.iter()) {
            match self.places[row as usize] {
                ABSENT => {}
                place => visit(place as usize, value),
            }
        }
    }

    /// The raw values of a range of these rows: borrowed if they lie together, else in `scratch`.
    fn read<'a>(
        &self,
        raw: &'a Raw,
        range: Range<usize>,
        scratch: &mut [f64],
    ) -> Option<&'a [f64]> {
        let kept = &self.kept[range.clone()];
        let (first, last) = (kept[0], kept[kept.len() - 1]);
        match raw {
            Raw::Dense(values) if (last - first) as usize + 1 == kept.len() => {
                return Some(&values[first as usize..=last as usize]);
            }
            Raw::Dense(values) => {
                scratch.iter_mut().zip(kept).for_each(|(out, &row)| *out = values[row as usize]);
            }
            Raw::InPlace(column, _) => column.read(range.start, scratch),
            Raw::Sparse(rows, values) => {
                scratch.fill(0.0);
                let from = rows.partition_point(|&row| row < first);
                for (&row, &value) in
                    rows[from..].iter().zip(&values[from..]).take_while(|e| *e.0 <= last)
                {
                    if self.places[row as usize] != ABSENT {
                        scratch[self.places[row as usize] as usize - range.start] = value;
                    }
                }
            }
        }
        None
    }

    /// Writes the column less its mean to `out`, and returns that mean in two parts. The first is
    /// one of the values, so a constant column gives exact zeros and timestamps lose no digits.
    pub fn shift(&self, raw: &Raw, out: &mut [f64]) -> [f64; 2] {
        let borrowed = self.read(raw, 0..self.len(), out);
        let origin = if self.centred { borrowed.unwrap_or(out)[0] } else { 0.0 };
        simd::vectorize(
            #[inline(always)]
            || match borrowed {
                Some(values) => {
                    out.iter_mut().zip(values).for_each(|(out, value)| *out = value - origin)
                }
                None => out.iter_mut().for_each(|out| *out -= origin),
            },
        );
        [origin, if self.centred { dot(out, &self.shares) } else { 0.0 }]
    }

    /// Writes the centred and scaled column to `out`, and returns its mean.
    pub fn fill(&self, raw: &Raw, out: &mut [f64]) -> f64 {
        let [origin, rest] = self.shift(raw, out);
        simd::vectorize(
            #[inline(always)]
            || out.iter_mut().zip(&self.root).for_each(|(out, root)| *out = (*out - rest) * root),
        );
        origin + rest
    }

    /// The same for a range of the rows, given the mean from [`Self::shift`].
    pub fn fill_range(
        &self,
        raw: &Raw,
        [origin, rest]: [f64; 2],
        range: Range<usize>,
        out: &mut [f64],
    ) {
        let root = &self.root[range.clone()];
        let borrowed = self.read(raw, range, out);
        simd::vectorize(
            #[inline(always)]
            || match borrowed {
                Some(values) => {
                    for ((out, value), root) in out.iter_mut().zip(values).zip(root) {
                        *out = (value - origin - rest) * root;
                    }
                }
                None => out
                    .iter_mut()
                    .zip(root)
                    .for_each(|(out, root)| *out = (*out - origin - rest) * root),
            },
        );
    }
}
