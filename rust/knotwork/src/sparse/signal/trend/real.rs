//! Numbers of 16, 32 and 64 digits, so that one solver can run in as many as its points need.
//!
//! The wider ones are unevaluated sums of doubles (Dekker, 1971; Hida, Li and Bailey, 2001).

use std::ops::{Add, Div, Mul, Neg, Sub};

pub(super) trait Real:
    'static
    + Copy
    + Send
    + Sync
    + From<f64>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
{
    /// The next precision. The highest names itself.
    type Wider: Real;
    const ZERO: Self;
    /// The rounding of one operation, as a share of its operands.
    const EPSILON: f64;

    fn rounded(self) -> f64;

    /// `to` − `from`, which the wider numbers hold exactly.
    #[inline(always)]
    fn between(from: f64, to: f64) -> Self {
        Self::from(to) - Self::from(from)
    }
}

impl Real for f64 {
    type Wider = Wide<2>;
    const ZERO: Self = 0.0;
    const EPSILON: f64 = f64::EPSILON;

    #[inline(always)]
    fn rounded(self) -> f64 {
        self
    }
}

/// The sum of `N` doubles, each about the rounding error of the one before.
#[derive(Clone, Copy, Debug)]
pub(super) struct Wide<const N: usize>([f64; N]);

impl<const N: usize> Real for Wide<N> {
    type Wider = Wide<4>;
    const ZERO: Self = Self([0.0; N]);
    const EPSILON: f64 = f64::from_bits((1023 - 51 * N as u64) << 52);

    #[inline(always)]
    fn rounded(self) -> f64 {
        self.0[0]
    }
}

/// The rounded sum and its error.
#[inline(always)]
fn two_sum(a: f64, b: f64) -> (f64, f64) {
    let sum = a + b;
    let from_b = sum - a;
    (sum, (a - (sum - from_b)) + (b - from_b))
}

impl<const N: usize> Wide<N> {
    /// Adds a term of about the size of the part at `place`. Only the last part rounds.
    #[inline(always)]
    fn absorb(&mut self, place: usize, mut term: f64) {
        for part in &mut self.0[place..N - 1] {
            (*part, term) = two_sum(*part, term);
        }
        self.0[N - 1] += term;
    }

    /// Puts the parts back in order, after the leading ones may have cancelled.
    #[inline(always)]
    fn ordered(mut self) -> Self {
        for _ in 1..N {
            for at in (1..N).rev() {
                (self.0[at - 1], self.0[at]) = two_sum(self.0[at - 1], self.0[at]);
            }
        }
        self
    }
}

impl<const N: usize> From<f64> for Wide<N> {
    #[inline(always)]
    fn from(value: f64) -> Self {
        Self(std::array::from_fn(|at| if at == 0 { value } else { 0.0 }))
    }
}

impl<const N: usize> Neg for Wide<N> {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        Self(self.0.map(|part| -part))
    }
}

impl<const N: usize> Add for Wide<N> {
    type Output = Self;

    #[inline]
    fn add(mut self, other: Self) -> Self {
        (0..N).for_each(|place| self.absorb(place, other.0[place]));
        self.ordered()
    }
}

impl<const N: usize> Sub for Wide<N> {
    type Output = Self;

    #[inline]
    fn sub(self, other: Self) -> Self {
        self + -other
    }
}

impl<const N: usize> Mul for Wide<N> {
    type Output = Self;

    #[inline]
    fn mul(self, other: Self) -> Self {
        let mut sum = Self::ZERO;
        for place in 0..N {
            for at in 0..=place {
                let (a, b) = (self.0[at], other.0[place - at]);
                sum.absorb(place, a * b);
                if place + 1 < N {
                    sum.absorb(place + 1, a.mul_add(b, -(a * b)));
                }
            }
        }
        sum.ordered()
    }
}

impl<const N: usize> Div for Wide<N> {
    type Output = Self;

    /// Long division, a double at a time.
    #[inline]
    fn div(mut self, divisor: Self) -> Self {
        let digit = |_| {
            let digit = self.0[0] / divisor.0[0];
            self = self - divisor * digit.into();
            digit
        };
        Self(std::array::from_fn(digit)).ordered()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// The error of an identity whose terms fill every part, in units of the stated rounding.
    fn error<T: Real>(a: f64, b: f64) -> f64 {
        let (a, b) = (T::from(a) / T::from(7.0), T::from(1.0) / T::from(b));
        let left = (a + b) * (a - b) / b - (a / b * a - b);
        left.rounded().abs() / ((a * a / b + b).rounded() * T::EPSILON)
    }

    proptest! {
        #[test]
        fn each_precision_keeps_its_digits(a in 1e-3..1e3, b in 1e-3..1e3) {
            prop_assert!(error::<Wide<2>>(a, b) < 16.0 && error::<Wide<4>>(a, b) < 16.0);
        }
    }
}
