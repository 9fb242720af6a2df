//! Vector kernels over slices, with the instruction set chosen at run time.
//!
//! A sum's rounding depends on the vector width, so results repeat on one machine, not across them.

use pulp::{Arch, Simd, WithSimd};

/// Compiles `body` once for each instruction set and runs the best one, so that plain loops
/// vectorise. Mark the closure, and each hot function that it calls, `#[inline(always)]`.
#[inline(always)]
pub fn vectorize<R>(body: impl FnOnce() -> R) -> R {
    Arch::new().dispatch(body)
}

/// Defines a function whose body is generic over `S: pulp::Simd`, with the token named in brackets,
/// and which picks the instruction set on each call.
///
/// Inside a larger kernel, call `name::with(simd, ...)` to skip the dispatch.
macro_rules! kernel {
    ($(#[$doc:meta])* $vis:vis fn $name:ident[$simd:ident]<$life:lifetime>($($arg:ident: $type:ty),* $(,)?) -> $out:ty $body:block) => {
        $(#[$doc])*
        #[inline]
        $vis fn $name<$life>($($arg: $type),*) -> $out {
            pulp::Arch::new().dispatch($name { $($arg),* })
        }

        #[doc(hidden)]
        #[allow(non_camel_case_types)]
        $vis struct $name<$life> { $($arg: $type),* }

        impl<$life> $name<$life> {
            #[inline(always)]
            $vis fn with<S: pulp::Simd>($simd: S, $($arg: $type),*) -> $out $body
        }

        impl<$life> pulp::WithSimd for $name<$life> {
            type Output = $out;

            #[inline(always)]
            fn with_simd<S: pulp::Simd>(self, simd: S) -> $out {
                Self::with(simd, $(self.$arg),*)
            }
        }
    };
}

pub(crate) use kernel;

kernel! {
    /// The inner product of two slices of equal length.
    pub fn dot[simd]<'a>(a: &'a [f64], b: &'a [f64]) -> f64 {
        assert_eq!(a.len(), b.len());
        let ((a, a_tail), (b, b_tail)) = (S::as_simd_f64s(a), S::as_simd_f64s(b));
        let ((a4, a1), (b4, b1)) = (a.as_chunks::<4>(), b.as_chunks::<4>());
        // Four running sums hide the latency of the additions.
        let mut sums = [simd.splat_f64s(0.0); 4];
        for (a, b) in a4.iter().zip(b4) {
            for k in 0..4 {
                sums[k] = simd.mul_add_e_f64s(a[k], b[k], sums[k]);
            }
        }
        for (a, b) in a1.iter().zip(b1) {
            sums[0] = simd.mul_add_e_f64s(*a, *b, sums[0]);
        }
        let tails = (simd.partial_load_f64s(a_tail), simd.partial_load_f64s(b_tail));
        sums[1] = simd.mul_add_e_f64s(tails.0, tails.1, sums[1]);
        total(simd, sums)
    }
}

kernel! {
    /// The sum of a slice.
    pub fn sum[simd]<'a>(values: &'a [f64]) -> f64 {
        let (vectors, tail) = S::as_simd_f64s(values);
        let (fours, ones) = vectors.as_chunks::<4>();
        let mut sums = [simd.splat_f64s(0.0); 4];
        sums[1] = simd.partial_load_f64s(tail);
        for four in fours {
            for k in 0..4 {
                sums[k] = simd.add_f64s(sums[k], four[k]);
            }
        }
        for one in ones {
            sums[0] = simd.add_f64s(sums[0], *one);
        }
        total(simd, sums)
    }
}

#[inline(always)]
fn total<S: Simd>(simd: S, [a, b, c, d]: [S::f64s; 4]) -> f64 {
    simd.reduce_sum_f64s(simd.add_f64s(simd.add_f64s(a, b), simd.add_f64s(c, d)))
}

kernel! {
    /// Adds `factor` times `x` to `y`, which has the same length.
    pub fn axpy[simd]<'a>(factor: f64, x: &'a [f64], y: &'a mut [f64]) -> () {
        assert_eq!(x.len(), y.len());
        let ((x, x_tail), (y, y_tail)) = (S::as_simd_f64s(x), S::as_mut_simd_f64s(y));
        let factors = simd.splat_f64s(factor);
        for (x, y) in x.iter().zip(y) {
            *y = simd.mul_add_e_f64s(factors, *x, *y);
        }
        for (x, y) in x_tail.iter().zip(y_tail) {
            *y += factor * x;
        }
    }
}

/// The least and the greatest of values without NaN; `[inf, -inf]` if there are none.
pub fn range(values: &[f64]) -> [f64; 2] {
    struct Range<'a>(&'a [f64]);

    impl WithSimd for Range<'_> {
        type Output = [f64; 2];

        #[inline(always)]
        fn with_simd<S: Simd>(self, simd: S) -> [f64; 2] {
            let (vectors, tail) = S::as_simd_f64s(self.0);
            let (mut low, mut high) =
                (simd.splat_f64s(f64::INFINITY), simd.splat_f64s(f64::NEG_INFINITY));
            for &vector in vectors {
                (low, high) = (simd.min_f64s(low, vector), simd.max_f64s(high, vector));
            }
            let ends = [simd.reduce_min_f64s(low), simd.reduce_max_f64s(high)];
            tail.iter().fold(ends, |[low, high], &value| [low.min(value), high.max(value)])
        }
    }

    Arch::new().dispatch(Range(values))
}

/// Asks for `values[at]` to be brought into cache. It may lie beyond the end.
#[inline(always)]
pub fn prefetch<T>(values: &[T], at: usize) {
    let address = values.as_ptr().wrapping_add(at);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch reads nothing and cannot fault, whatever the address.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// Whether no value is NaN or infinite.
#[inline]
pub fn all_finite(values: &[f64]) -> bool {
    vectorize(
        #[inline(always)]
        || values.iter().fold(true, |all, value| all & value.is_finite()),
    )
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn kernels_equal_plain_loops(pairs in prop::collection::vec((-100..100, -100..100), 0..150)) {
            // Small integers add exactly in any order.
            let (a, b): (Vec<f64>, Vec<f64>) = pairs.iter().map(|&(a, b)| (f64::from(a), f64::from(b))).unzip();
            prop_assert_eq!(sum(&a), a.iter().sum::<f64>());
            prop_assert_eq!(dot(&a, &b), a.iter().zip(&b).map(|(a, b)| a * b).sum::<f64>());
            let ends = [f64::INFINITY, f64::NEG_INFINITY];
            prop_assert_eq!(range(&a), a.iter().fold(ends, |[l, h], &v| [l.min(v), h.max(v)]));
            let mut y = b.clone();
            axpy(3.0, &a, &mut y);
            prop_assert_eq!(y, a.iter().zip(&b).map(|(a, b)| 3.0 * a + b).collect::<Vec<_>>());
        }
    }
}
