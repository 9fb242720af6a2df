//! Kernel heights, and their slopes in the squared distance, for a vector of rows.

use std::f64::consts::{FRAC_PI_4, LOG2_E};

use pulp::Simd;

use crate::kernel::Kernel;
use crate::kernel::shape::SINE_TERMS;
use crate::num::exp::{exp2, polynomial};

/// K and dK/ds at the squared scaled distances `s`, which lie inside the kernel's support.
/// A kernel without an edge is multiplied by exp(`peak_decay`), so that it cannot underflow.
#[inline(always)]
pub fn height_and_slope<S: Simd>(
    simd: S,
    kernel: Kernel,
    s: S::f64s,
    peak_decay: f64,
) -> (S::f64s, S::f64s) {
    let one = simd.splat_f64s(1.0);
    match kernel {
        Kernel::Gaussian => {
            let height = decayed(simd, times(simd, 0.5, s), peak_decay);
            (height, times(simd, -0.5, height))
        }
        Kernel::Exponential => {
            let u = simd.sqrt_f64s(s);
            let height = decayed(simd, u, peak_decay);
            (height, over(simd, times(simd, -0.5, height), u))
        }
        Kernel::Tophat => (one, simd.splat_f64s(0.0)),
        Kernel::Epanechnikov => (simd.sub_f64s(one, s), simd.splat_f64s(-1.0)),
        Kernel::Biweight => {
            let inside = simd.sub_f64s(one, s);
            (simd.mul_f64s(inside, inside), times(simd, -2.0, inside))
        }
        Kernel::Linear => {
            let u = simd.sqrt_f64s(s);
            (simd.sub_f64s(one, u), over(simd, simd.splat_f64s(-0.5), u))
        }
        Kernel::Cosine => {
            let inside = simd.sub_f64s(one, simd.sqrt_f64s(s));
            let ratio = polynomial(simd, &SINE_TERMS, simd.mul_f64s(inside, inside));
            (
                simd.mul_f64s(inside, ratio),
                times(simd, -FRAC_PI_4, polynomial(simd, &SINE_TERMS, s)),
            )
        }
        Kernel::Tricube => {
            let u = simd.sqrt_f64s(s);
            let inside = simd.negate_mul_add_e_f64s(u, s, one);
            let square = simd.mul_f64s(inside, inside);
            (simd.mul_f64s(square, inside), simd.mul_f64s(times(simd, -4.5, u), square))
        }
    }
}

#[inline(always)]
fn times<S: Simd>(simd: S, factor: f64, values: S::f64s) -> S::f64s {
    simd.mul_f64s(simd.splat_f64s(factor), values)
}

#[inline(always)]
fn decayed<S: Simd>(simd: S, decay: S::f64s, peak_decay: f64) -> S::f64s {
    let exponent = simd.sub_f64s(simd.splat_f64s(peak_decay), decay);
    exp2::<S, false>(simd, times(simd, LOG2_E, exponent))
}

/// `values / u`, but 0 at the kink u = 0, where the slopes on either side cancel.
#[inline(always)]
fn over<S: Simd>(simd: S, values: S::f64s, u: S::f64s) -> S::f64s {
    let zero = simd.splat_f64s(0.0);
    simd.select_f64s(simd.greater_than_f64s(u, zero), simd.div_f64s(values, u), zero)
}
