//! Arithmetic operators for pulp's vectors, so that the kernels read like their formulas.

use std::ops::{Add, AddAssign, Div, Mul, Sub};

use pulp::Simd;

/// Vectors of rows that a model is evaluated on at once, to hide the latency of each one's sum.
pub(crate) const CHAINS: usize = 4;

/// As many numbers as the processor handles at once.
#[derive(Clone, Copy)]
pub(crate) struct Lanes<S: Simd>(pub S, pub S::f64s);

macro_rules! operator {
    ($operator:ident, $method:ident, $instruction:ident) => {
        impl<S: Simd> $operator for Lanes<S> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(self.0, self.0.$instruction(self.1, other.1))
            }
        }
    };
}
operator!(Add, add, add_f64s);
operator!(Sub, sub, sub_f64s);
operator!(Mul, mul, mul_f64s);
operator!(Div, div, div_f64s);

impl<S: Simd> AddAssign for Lanes<S> {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl<S: Simd> Lanes<S> {
    #[inline(always)]
    pub fn splat(simd: S, value: f64) -> Self {
        Self(simd, simd.splat_f64s(value))
    }

    /// The first entries of `values`, which must fill the lanes.
    #[inline(always)]
    pub fn load(simd: S, values: &[f64]) -> Self {
        Self(simd, S::as_simd_f64s(&values[..S::F64_LANES]).0[0])
    }

    /// The first entries of `values`, and zeros if they run out.
    #[inline(always)]
    pub fn load_some(simd: S, values: &[f64]) -> Self {
        if values.len() >= S::F64_LANES {
            Self::load(simd, values)
        } else {
            Self(simd, simd.partial_load_f64s(values))
        }
    }

    #[inline(always)]
    pub fn store(self, out: &mut [f64]) {
        S::as_mut_simd_f64s(&mut out[..S::F64_LANES]).0[0] = self.1;
    }

    /// Stores as many lanes as `out` has room for.
    #[inline(always)]
    pub fn store_some(self, out: &mut [f64]) {
        if out.len() >= S::F64_LANES {
            self.store(out)
        } else {
            self.0.partial_store_f64s(out, self.1)
        }
    }

    /// `self * factor + addend`.
    #[inline(always)]
    pub fn mul_add(self, factor: Self, addend: Self) -> Self {
        Self(self.0, self.0.mul_add_e_f64s(self.1, factor.1, addend.1))
    }

    #[inline(always)]
    pub fn abs(self) -> Self {
        Self(self.0, self.0.abs_f64s(self.1))
    }

    #[inline(always)]
    pub fn sqrt(self) -> Self {
        Self(self.0, self.0.sqrt_f64s(self.1))
    }

    #[inline(always)]
    pub fn min(self, other: Self) -> Self {
        Self(self.0, self.0.min_f64s(self.1, other.1))
    }

    #[inline(always)]
    pub fn max(self, other: Self) -> Self {
        Self(self.0, self.0.max_f64s(self.1, other.1))
    }

    #[inline(always)]
    pub fn sum(self) -> f64 {
        self.0.reduce_sum_f64s(self.1)
    }

    #[inline(always)]
    pub fn below(self, other: Self) -> S::m64s {
        self.0.less_than_f64s(self.1, other.1)
    }

    /// `self` in the lanes of `mask`, and `other` elsewhere.
    #[inline(always)]
    pub fn or_else(self, mask: S::m64s, other: Self) -> Self {
        Self(self.0, self.0.select_f64s(mask, self.1, other.1))
    }
}
