//! Least squares for one polynomial piece, kept as a triangular factor.
//!
//! Rows are folded in by Givens rotations without square roots (Gentleman, 1973). Normal equations
//! would square a condition number that clustered positions already make large.

use super::real::Real;

/// The loss ½ Σₗ weightₗ(θₗ + Σⱼ<ₗ lowerₗⱼ θⱼ − targetₗ)² in `M` coefficients θ, up to a constant.
/// The highest coefficient appears in the last row alone, so freeing it is dropping that row.
#[derive(Clone, Copy, Debug)]
pub(super) struct Triangle<T, const M: usize> {
    pub weight: [T; M],
    pub target: [T; M],
    lower: [[T; M]; M],
}

impl<T: Real, const M: usize> Triangle<T, M> {
    pub const EMPTY: Self =
        Self { weight: [T::ZERO; M], target: [T::ZERO; M], lower: [[T::ZERO; M]; M] };

    /// Adds the term ½ weight·(rowᵀθ − target)².
    #[inline(always)]
    pub fn insert(&mut self, mut row: [T; M], mut target: T, mut weight: T) {
        for level in (0..M).rev() {
            let pivot = row[level];
            let total = self.weight[level] + weight * pivot * pivot;
            if total.rounded() < f64::MIN_POSITIVE {
                continue;
            }
            let inverse = T::from(1.0) / total;
            let (kept, taken) = (self.weight[level] * inverse, weight * pivot * inverse);
            let rotate = |own: &mut T, new: &mut T| {
                (*own, *new) = (kept * *own + taken * *new, *new - pivot * *own)
            };
            for (own, new) in self.lower[level].iter_mut().zip(&mut row).take(level) {
                rotate(own, new);
            }
            rotate(&mut self.target[level], &mut target);
            self.weight[level] = total;
            weight = weight * kept;
        }
    }

    #[inline(always)]
    pub fn row(&self, level: usize) -> [T; M] {
        let mut row = self.lower[level];
        row[level] = 1.0.into();
        row
    }

    /// How far the row at `level` is from its target.
    #[inline(always)]
    pub fn miss(&self, level: usize, theta: &[T; M]) -> T {
        dot(&self.row(level), theta) - self.target[level]
    }

    /// The best coefficient at `level`, given those below it and the slope `pull` of a linear term
    /// in it.
    #[inline(always)]
    pub fn best(&self, level: usize, theta: &[T; M], pull: T) -> T {
        self.target[level] - pull / self.weight[level] - dot(&self.lower[level], theta)
    }

    /// Turns a linear term in the coefficient at `level`, once that is set at its best, into terms
    /// in those below it.
    #[inline(always)]
    pub fn pass_down(&self, level: usize, linear: &mut [T; M]) {
        let pull = linear[level];
        for (linear, lower) in linear.iter_mut().zip(self.lower[level]).take(level) {
            *linear = *linear - pull * lower;
        }
    }

    /// The minimiser of the loss plus linearᵀθ.
    pub fn minimiser(&self, mut linear: [T; M]) -> [T; M] {
        (0..M).rev().for_each(|level| self.pass_down(level, &mut linear));
        let mut theta = [T::ZERO; M];
        (0..M).for_each(|level| theta[level] = self.best(level, &theta, linear[level]));
        theta
    }

    /// The negative gradient of the loss plus linearᵀθ.
    #[inline(always)]
    pub fn descent(&self, theta: &[T; M], linear: &[T; M]) -> [T; M] {
        let mut descent = linear.map(|slope| -slope);
        for level in 0..M {
            let force = self.weight[level] * self.miss(level, theta);
            descent
                .iter_mut()
                .zip(self.row(level))
                .for_each(|(sum, entry)| *sum = *sum - force * entry);
        }
        descent
    }

    /// The loss at `new` less the loss at `old`, without subtracting the two.
    #[inline(always)]
    pub fn change(&self, old: &[T; M], new: &[T; M]) -> T {
        let step = std::array::from_fn(|level| new[level] - old[level]);
        let term = |level| {
            let moved = dot(&self.row(level), &step);
            self.weight[level] * moved * (self.miss(level, old) + T::from(0.5) * moved)
        };
        (0..M).map(term).fold(T::ZERO, T::add)
    }
}

#[inline(always)]
pub(super) fn dot<T: Real, const M: usize>(a: &[T; M], b: &[T; M]) -> T {
    (1..M).fold(a[0] * b[0], |sum, at| sum + a[at] * b[at])
}

/// The Newton basis 1, (x − c₀), (x − c₀)(x − c₁), … on the given centres.
#[inline(always)]
pub(super) fn basis<T: Real, const M: usize>(centres: &[f64; M], x: f64) -> [T; M] {
    let mut basis = [T::from(1.0); M];
    (1..M).for_each(|level| basis[level] = basis[level - 1] * T::between(centres[level - 1], x));
    basis
}

/// The coefficients of the same polynomial on other centres, by repeated synthetic division.
#[inline(always)]
pub(super) fn recentre<T: Real, const M: usize>(
    mut theta: [T; M],
    from: &[f64; M],
    to: &[f64; M],
) -> [T; M] {
    for done in 0..M - 1 {
        for level in (done..M - 1).rev() {
            theta[level] =
                theta[level] + T::between(from[level - done], to[done]) * theta[level + 1];
        }
    }
    theta
}

/// The transpose of [`recentre`]: a linear function of the coefficients on `to`, as one of those on
/// `from`.
#[inline(always)]
pub(super) fn pull_back<T: Real, const M: usize>(
    mut row: [T; M],
    from: &[f64; M],
    to: &[f64; M],
) -> [T; M] {
    for done in (0..M - 1).rev() {
        for level in done..M - 1 {
            row[level + 1] = row[level + 1] + T::between(from[level - done], to[done]) * row[level];
        }
    }
    row
}
