//! Least squares for one polynomial piece, kept as a triangular factor.
//!
//! Rows are folded in by Givens rotations without square roots (Gentleman, 1973). Normal equations
//! would square a condition number that clustered positions already make large.

/// The loss ½ Σₗ weightₗ(θₗ + Σⱼ<ₗ lowerₗⱼ θⱼ − targetₗ)² in `M` coefficients θ, up to a constant.
/// The highest coefficient appears in the last row alone, so freeing it is dropping that row.
#[derive(Clone, Copy, Debug)]
pub(super) struct Triangle<const M: usize> {
    pub weight: [f64; M],
    pub target: [f64; M],
    lower: [[f64; M]; M],
}

impl<const M: usize> Triangle<M> {
    pub const EMPTY: Self = Self { weight: [0.0; M], target: [0.0; M], lower: [[0.0; M]; M] };

    /// Adds the term ½ weight·(rowᵀθ − target)².
    #[inline(always)]
    pub fn insert(&mut self, mut row: [f64; M], mut target: f64, mut weight: f64) {
        for level in (0..M).rev() {
            let pivot = row[level];
            let total = self.weight[level] + weight * pivot * pivot;
            if total < f64::MIN_POSITIVE {
                continue;
            }
            let inverse = 1.0 / total;
            let (kept, taken) = (self.weight[level] * inverse, weight * pivot * inverse);
            let rotate = |own: &mut f64, new: &mut f64| {
                (*own, *new) = (kept * *own + taken * *new, *new - pivot * *own)
            };
            for (own, new) in self.lower[level].iter_mut().zip(&mut row).take(level) {
                rotate(own, new);
            }
            rotate(&mut self.target[level], &mut target);
            self.weight[level] = total;
            weight *= kept;
        }
    }

    #[inline(always)]
    pub fn row(&self, level: usize) -> [f64; M] {
        let mut row = self.lower[level];
        row[level] = 1.0;
        row
    }

    /// How far the row at `level` is from its target.
    #[inline(always)]
    pub fn miss(&self, level: usize, theta: &[f64; M]) -> f64 {
        dot(&self.row(level), theta) - self.target[level]
    }

    /// The best coefficient at `level`, given those below it and the slope `pull` of a linear term
    /// in it.
    #[inline(always)]
    pub fn best(&self, level: usize, theta: &[f64; M], pull: f64) -> f64 {
        self.target[level] - pull / self.weight[level] - dot(&self.lower[level], theta)
    }

    /// Turns a linear term in the coefficient at `level`, once that is set at its best, into terms
    /// in those below it.
    #[inline(always)]
    pub fn pass_down(&self, level: usize, linear: &mut [f64; M]) {
        let pull = linear[level];
        for (linear, lower) in linear.iter_mut().zip(self.lower[level]).take(level) {
            *linear -= pull * lower;
        }
    }

    /// The minimiser of the loss plus linearᵀθ.
    pub fn minimiser(&self, mut linear: [f64; M]) -> [f64; M] {
        (0..M).rev().for_each(|level| self.pass_down(level, &mut linear));
        let mut theta = [0.0; M];
        (0..M).for_each(|level| theta[level] = self.best(level, &theta, linear[level]));
        theta
    }

    /// The negative gradient of the loss plus linearᵀθ.
    #[inline(always)]
    pub fn descent(&self, theta: &[f64; M], linear: &[f64; M]) -> [f64; M] {
        let mut descent = linear.map(|slope| -slope);
        for level in 0..M {
            let force = self.weight[level] * self.miss(level, theta);
            descent.iter_mut().zip(self.row(level)).for_each(|(sum, entry)| *sum -= force * entry);
        }
        descent
    }

    /// The loss at `new` less the loss at `old`, without subtracting the two.
    #[inline(always)]
    pub fn change(&self, old: &[f64; M], new: &[f64; M]) -> f64 {
        let step = std::array::from_fn(|level| new[level] - old[level]);
        let term = |level| {
            let moved = dot(&self.row(level), &step);
            self.weight[level] * moved * (self.miss(level, old) + 0.5 * moved)
        };
        (0..M).map(term).sum()
    }
}

#[inline(always)]
pub(super) fn dot<const M: usize>(a: &[f64; M], b: &[f64; M]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// The Newton basis 1, (x − c₀), (x − c₀)(x − c₁), … on the given centres.
#[inline(always)]
pub(super) fn basis<const M: usize>(centres: &[f64; M], x: f64) -> [f64; M] {
    let mut basis = [1.0; M];
    (1..M).for_each(|level| basis[level] = basis[level - 1] * (x - centres[level - 1]));
    basis
}

/// The coefficients of the same polynomial on other centres, by repeated synthetic division.
#[inline(always)]
pub(super) fn recentre<const M: usize>(
    mut theta: [f64; M],
    from: &[f64; M],
    to: &[f64; M],
) -> [f64; M] {
    for done in 0..M - 1 {
        for level in (done..M - 1).rev() {
            theta[level] += (to[done] - from[level - done]) * theta[level + 1];
        }
    }
    theta
}

/// The transpose of [`recentre`]: a linear function of the coefficients on `to`, as one of those on
/// `from`.
#[inline(always)]
pub(super) fn pull_back<const M: usize>(
    mut row: [f64; M],
    from: &[f64; M],
    to: &[f64; M],
) -> [f64; M] {
    for done in (0..M - 1).rev() {
        for level in done..M - 1 {
            row[level + 1] += (to[done] - from[level - done]) * row[level];
        }
    }
    row
}
