//! A branch-free SIMD exponential for arguments that are not positive.
//!
//! 2^y = 2^k · 2^f, where k is the integer nearest y. The first factor is written straight into
//! the exponent bits and the second is a polynomial, fitted at Chebyshev nodes on |f| ≤ 1/2.

use pulp::{Simd, bytemuck};

use super::simd::kernel;

/// The relative error of [`exp2`] with `ROUGH` set. Without, it is a few roundings.
pub const ROUGH_ERROR: f64 = 5.1e-9;

// The fitted coefficients only happen to be near ln 2 and its powers.
#[allow(clippy::approx_constant)]
const ROUGH_TERMS: [f64; 7] = [
    1.0,
    0.6931471880262288,
    0.24022650760568126,
    0.05550357114219078,
    0.009618082557277852,
    0.0013390863364671234,
    0.0001545316294512069,
];

const FINE_TERMS: [f64; 12] = [
    1.0,
    std::f64::consts::LN_2,
    0.24022650695910097,
    0.0555041086648216,
    0.009618129107606888,
    0.0013333558146416936,
    0.0001540353044173605,
    1.525273382983612e-5,
    1.321544258792169e-6,
    1.0178062445845772e-7,
    7.072585949269223e-9,
    4.4549605981867755e-10,
];

const EXPONENT_BIAS: f64 = 1023.0;
const MANTISSA_BITS: u32 = 52;
/// Adding this rounds to an integer, and leaves that integer, biased, in the lowest bits.
const ROUNDER: f64 = (1u64 << MANTISSA_BITS) as f64 + EXPONENT_BIAS;

/// The polynomial with `terms`, lowest power first, in every lane of `x`.
#[inline(always)]
pub fn polynomial<S: Simd, const N: usize>(simd: S, terms: &[f64; N], x: S::f64s) -> S::f64s {
    let mut total = simd.splat_f64s(terms[N - 1]);
    for index in (0..N - 1).rev() {
        total = simd.mul_add_e_f64s(total, x, simd.splat_f64s(terms[index]));
    }
    total
}

/// 2^y in every lane, for y ≤ 0. It is exactly 1 at 0, and exactly 0 from −1023 down to −∞.
#[inline(always)]
pub fn exp2<S: Simd, const ROUGH: bool>(simd: S, y: S::f64s) -> S::f64s {
    let y = simd.max_f64s(y, simd.splat_f64s(-EXPONENT_BIAS));
    let rounder = simd.splat_f64s(ROUNDER);
    let mut power = simd.add_f64s(y, rounder);
    let fraction = simd.sub_f64s(y, simd.sub_f64s(power, rounder));
    // pulp has no portable 64-bit shift; the compiler turns this loop into one.
    for lane in bytemuck::cast_slice_mut::<_, u64>(std::slice::from_mut(&mut power)) {
        *lane <<= MANTISSA_BITS;
    }
    let rest = if ROUGH {
        polynomial(simd, &ROUGH_TERMS, fraction)
    } else {
        polynomial(simd, &FINE_TERMS, fraction)
    };
    simd.mul_f64s(power, rest)
}

kernel! {
    /// Replaces every x ≤ 0 by e^x, to a relative error of about (2 + |x|) roundings.
    pub fn exp_in_place[simd]<'a>(values: &'a mut [f64]) -> () {
        let to_bits = simd.splat_f64s(std::f64::consts::LOG2_E);
        let (vectors, rest) = S::as_mut_simd_f64s(values);
        for x in vectors {
            *x = exp2::<S, false>(simd, simd.mul_f64s(*x, to_bits));
        }
        let last = simd.mul_f64s(simd.partial_load_f64s(rest), to_bits);
        simd.partial_store_f64s(rest, exp2::<S, false>(simd, last));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn matches_the_standard_library(xs in prop::collection::vec(-700.0..=0.0f64, 0..40)) {
            let mut found = xs.clone();
            exp_in_place(&mut found);
            for (x, found) in xs.iter().zip(found) {
                prop_assert!((found / x.exp() - 1.0).abs() <= (2.0 - x) * f64::EPSILON);
            }
        }

        #[test]
        fn the_rough_form_keeps_its_bound(y in -1000.0..=0.0f64) {
            let found = exp2::<_, true>(pulp::Scalar::new(), y);
            prop_assert!((found / y.exp2() - 1.0).abs() <= ROUGH_ERROR);
        }
    }

    #[test]
    fn the_ends_are_exact() {
        let mut values = [0.0, -710.0, -1e300, f64::NEG_INFINITY];
        exp_in_place(&mut values);
        assert_eq!(values, [1.0, 0.0, 0.0, 0.0]);
    }
}
