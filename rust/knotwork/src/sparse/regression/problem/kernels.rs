//! The hot loops of the design matrix.

use pulp::{Arch, Simd, WithSimd};

use crate::num::simd::kernel;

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
            let mut out = [[0.0; A]; B];
            for b in 0..B {
                let tail = simd.partial_load_f64s(S::as_simd_f64s(self.1[b]).1);
                for a in 0..A {
                    let other = simd.partial_load_f64s(S::as_simd_f64s(self.0[a]).1);
                    out[b][a] = simd.reduce_sum_f64s(simd.mul_add_e_f64s(tail, other, sums[b][a]));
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
