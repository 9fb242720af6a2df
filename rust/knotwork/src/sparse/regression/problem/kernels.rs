//! The hot loops of the design matrix.

use std::ops::Range;

use pulp::{Arch, Simd, WithSimd};

use crate::num::linalg::Matrix;
use crate::num::memory;
use crate::num::simd::kernel;

/// Numbers in a cache line.
const LINE: usize = 8;
/// Rows of a tile that stay in the first-level cache.
const TILE_ROWS: usize = 512;

/// Columns that each start on a cache line, which doubles the rate of wide loads.
pub struct Aligned {
    values: Vec<f64>,
    first: usize,
    /// An odd number of lines, so that neighbouring columns do not compete for places in the cache.
    pub stride: usize,
}

impl Aligned {
    pub fn zeros(rows: usize, columns: usize) -> Self {
        let stride = (rows.div_ceil(LINE) | 1) * LINE;
        let mut values = memory::zeros::<f64>(stride * columns + LINE);
        let first = values.as_ptr().align_offset(LINE * size_of::<f64>()).min(LINE);
        values.truncate(first + stride * columns);
        Self { values, first, stride }
    }

    /// The values from the start of a column on.
    #[inline]
    pub fn column(&self, at: usize) -> &[f64] {
        &self.values[self.first + at * self.stride..]
    }

    /// All columns, each with its padding.
    pub fn all_mut(&mut self) -> &mut [f64] {
        &mut self.values[self.first..]
    }

    /// The same, one by one.
    pub fn columns_mut(&mut self) -> std::slice::ChunksMut<'_, f64> {
        self.values[self.first..].chunks_mut(self.stride)
    }
}

/// A column's values, after its place in a matrix of products.
pub type Placed<'a> = (usize, &'a [f64]);

/// Adds `factor` times each inner product of a `left` and a `right` column to `out`. If `lower`, the
/// two sides are the same, and the entries above the diagonal have no meaning.
pub fn add_products(left: &[Placed], right: &[Placed], lower: bool, factor: f64, out: &mut Matrix) {
    struct Registers;

    impl WithSimd for Registers {
        type Output = usize;

        fn with_simd<S: Simd>(self, _: S) -> usize {
            S::REGISTER_COUNT
        }
    }

    if Arch::new().dispatch(Registers) >= 32 && right.len() > TILE.1 {
        add_tiles::<{ 2 * TILE.1 }>(left, right, lower, factor, out);
    } else {
        add_tiles::<{ TILE.1 }>(left, right, lower, factor, out);
    }
}

fn add_tiles<const B: usize>(
    left: &[Placed],
    right: &[Placed],
    lower: bool,
    factor: f64,
    out: &mut Matrix,
) {
    // A short tile repeats its last column.
    fn pad<'a, const N: usize>(columns: &[Placed<'a>], rows: &Range<usize>) -> [&'a [f64]; N] {
        std::array::from_fn(|at| &columns[at.min(columns.len() - 1)].1[rows.clone()])
    }
    let n = left.first().map_or(0, |column| column.1.len());
    for rows in (0..n).step_by(TILE_ROWS).map(|start| start..n.min(start + TILE_ROWS)) {
        for (at, wide) in right.chunks(B).enumerate() {
            let held = pad(wide, &rows);
            for tall in left[if lower { at * B } else { 0 }..].chunks(TILE.0) {
                let sums = tile::<{ TILE.0 }, B>(pad(tall, &rows), held);
                for (&(col, _), sums) in wide.iter().zip(sums) {
                    let out = out.col_mut(col);
                    tall.iter().zip(sums).for_each(|(&(row, _), sum)| out[row] += factor * sum);
                }
            }
        }
    }
}

/// Columns on each side of a tile of inner products: 12 sums and 4 operands fill AVX2's registers.
pub const TILE: (usize, usize) = (4, 3);

/// Every inner product of `A` columns with `B` others, loading each entry once.
pub fn tile<const A: usize, const B: usize>(
    left: [&[f64]; A],
    right: [&[f64]; B],
) -> [[f64; A]; B] {
    struct Tile<'a, const A: usize, const B: usize>([&'a [f64]; A], [&'a [f64]; B]);

    impl<const A: usize, const B: usize> WithSimd for Tile<'_, A, B> {
        type Output = [[f64; A]; B];

        #[inline(always)]
        fn with_simd<S: Simd>(self, simd: S) -> Self::Output {
            let (body, _) = S::as_simd_f64s(self.0[0]);
            let (mut left, mut right) = ([body; A], [body; B]);
            for (to, from) in left.iter_mut().zip(self.0) {
                *to = &S::as_simd_f64s(from).0[..body.len()];
            }
            for (to, from) in right.iter_mut().zip(self.1) {
                *to = &S::as_simd_f64s(from).0[..body.len()];
            }
            let mut sums = [[simd.splat_f64s(0.0); A]; B];
            for i in 0..body.len() {
                for b in 0..B {
                    for a in 0..A {
                        sums[b][a] = simd.mul_add_e_f64s(left[a][i], right[b][i], sums[b][a]);
                    }
                }
            }
            if !S::as_simd_f64s(self.0[0]).1.is_empty() {
                for (sums, right) in sums.iter_mut().zip(self.1) {
                    let tail = simd.partial_load_f64s(S::as_simd_f64s(right).1);
                    for (sum, left) in sums.iter_mut().zip(self.0) {
                        let other = simd.partial_load_f64s(S::as_simd_f64s(left).1);
                        *sum = simd.mul_add_e_f64s(tail, other, *sum);
                    }
                }
            }
            let mut out = [[0.0; A]; B];
            for b in 0..B {
                for a in 0..A {
                    out[b][a] = simd.reduce_sum_f64s(sums[b][a]);
                }
            }
            out
        }
    }

    Arch::new().dispatch(Tile(left, right))
}

kernel! {
    /// `out += Σ factor · column` over four columns, with one pass over `out`.
    pub fn add_four[simd]<'a>(terms: [(f64, &'a [f64]); 4], out: &'a mut [f64]) -> () {
        let (body, tail) = S::as_mut_simd_f64s(out);
        let (mut factors, mut bodies) = ([simd.splat_f64s(0.0); 4], [&[][..]; 4]);
        let mut last = simd.partial_load_f64s(tail);
        for (k, (factor, column)) in terms.into_iter().enumerate() {
            let (vectors, rest) = S::as_simd_f64s(column);
            (factors[k], bodies[k]) = (simd.splat_f64s(factor), &vectors[..body.len()]);
            last = simd.mul_add_e_f64s(factors[k], simd.partial_load_f64s(rest), last);
        }
        for (i, out) in body.iter_mut().enumerate() {
            for k in 0..4 {
                *out = simd.mul_add_e_f64s(factors[k], bodies[k][i], *out);
            }
        }
        simd.partial_store_f64s(tail, last);
    }
}

/// The inner product of a sparse column with a dense vector.
#[inline]
pub fn gather_dot(rows: &[u32], values: &[f64], vector: &[f64]) -> f64 {
    let (row_quads, row_tail) = rows.as_chunks::<4>();
    let (value_quads, value_tail) = values.as_chunks::<4>();
    let mut sums = [0.0; 4];
    for (rows, values) in row_quads.iter().zip(value_quads) {
        for lane in 0..4 {
            sums[lane] += values[lane] * vector[rows[lane] as usize];
        }
    }
    for (&row, value) in row_tail.iter().zip(value_tail) {
        sums[0] += value * vector[row as usize];
    }
    (sums[0] + sums[1]) + (sums[2] + sums[3])
}

/// Rounds `scale · values`, which must be within 16 bits, to the nearest integers.
#[inline(always)]
pub fn quantise(values: &[f64], scale: f64, out: &mut [i16]) {
    // Adding 1.5 × 2⁵² leaves the rounded integer in the low bits; `as` would not vectorise.
    const ROUNDER: f64 = 6_755_399_441_055_744.0;
    for (out, value) in out.iter_mut().zip(values) {
        *out = (value * scale + ROUNDER).to_bits() as i16;
    }
}

/// An exact inner product of 16-bit vectors whose norms keep it within 32 bits.
#[inline(always)]
pub fn integer_dot(left: &[i16], right: &[i16]) -> i32 {
    let products = left.iter().zip(right).map(|(&a, &b)| i32::from(a) * i32::from(b));
    products.fold(0, i32::wrapping_add)
}
