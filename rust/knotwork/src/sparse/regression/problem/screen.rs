//! All correlations `Xᵀr` from a 16-bit copy of `X`, with a bound on their error.
//!
//! A path spends most of its time showing that inactive columns stay so, at the speed of memory.
//! The copy is a quarter of the size, and a column that it puts safely under its threshold is never
//! read in full. The rule is safe: no column is wrongly left out.

use super::design::{Column, Design};
use super::kernels::{integer_dot, quantise};
use super::scanner::Estimate;
use crate::num::memory;
use crate::num::simd::{dot, vectorize};
use crate::{Exec, Result};

/// The norm to which vectors are scaled. Inner products then stay within 31 bits.
const NORM: f64 = 32_000.0;
/// Rows are padded to whole rounds of the widest vector loop.
const PADDING: usize = 128;
/// With fewer rows the padding outweighs the saving, and with more the bound is too wide.
const ROWS: std::ops::RangeInclusive<usize> = 48..=200_000;
/// Fewer entries are read from cache at once.
const LEAST_ENTRIES: usize = 100_000;

pub struct Screen {
    values: Vec<i16>,
    first: usize,
    stride: usize,
}

impl Screen {
    /// The copy, if the design is one that gains from it.
    pub fn new(exec: &Exec, design: &Design) -> Result<Option<Self>> {
        let (n, p) = (design.n_rows(), design.n_cols());
        if !ROWS.contains(&n) || n * p < LEAST_ENTRIES || 2 * design.stored < n * p {
            return Ok(None);
        }
        let stride = n.next_multiple_of(PADDING);
        let mut values = memory::matrix::<i16>(stride, p + 1, "the screening matrix")?;
        let first = values.as_ptr().align_offset(64).min(stride);
        exec.chunks(
            &mut values[first..][..stride * p],
            stride * design.columns_per_task(),
            |start, part| {
                vectorize(
                    #[inline(always)]
                    || {
                        for (out, j) in part.chunks_mut(stride).zip(start / stride..) {
                            if let (Column::Dense(column), true) =
                                (design.column(j), design.norms[j] > 0.0)
                            {
                                quantise(column, NORM / design.norms[j], out);
                            }
                        }
                    },
                );
            },
        )?;
        Ok(Some(Self { values, first, stride }))
    }

    /// `Xᵀv`, nearly.
    pub fn correlations(&self, exec: &Exec, design: &Design, vector: &[f64]) -> Result<Estimate> {
        let mut correlations = vec![0.0; design.n_cols()];
        let length = dot(vector, vector).sqrt();
        let mut rounded = vec![0; self.stride];
        if length > 0.0 {
            quantise(vector, NORM / length, &mut rounded);
        }
        let unit = length / (NORM * NORM);
        exec.chunks(&mut correlations, 4 * design.columns_per_task(), |start, part| {
            let columns = self.values[self.first + start * self.stride..].chunks_exact(self.stride);
            vectorize(
                #[inline(always)]
                || {
                    for ((out, column), j) in part.iter_mut().zip(columns).zip(start..) {
                        *out = match design.column(j) {
                            Column::Dense(_) => {
                                f64::from(integer_dot(column, &rounded)) * unit * design.norms[j]
                            }
                            sparse => sparse.dot(vector, 0.0),
                        };
                    }
                },
            );
        })?;
        // Rounding moves each of the two vectors by at most half a unit in every row.
        let moved = 0.5 * (design.n_rows() as f64).sqrt() / NORM;
        Ok(Estimate { correlations, margin: length * moved * (2.0 + moved) })
    }
}
