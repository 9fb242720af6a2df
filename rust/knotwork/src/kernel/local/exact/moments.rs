//! The passes over a window's rows: the normal equations, and the sums that follow a solved fit.
//!
//! Each pass is written once for any dimension and degree. The common shapes run it with constant
//! sizes, which lets the compiler unroll it and keep its sums in registers.

use pulp::Simd;
use smallvec::SmallVec;

use super::window::Window;
use super::{Polynomial, Roughness, Smoother, Work, inner, terms};
use crate::num::simd::kernel;

/// Sums over the shares lᵢ that the rows have in a fit.
#[derive(Clone, Copy, Debug)]
pub struct RowSums {
    /// Σ l².
    pub squares: f64,
    /// Σ l² / w: the variance of the fit if a row's is 1 / w, for the prior weights w.
    pub variance: f64,
    /// Σ (l² / w) · z, for a given column z.
    pub weighed: f64,
    /// Σ (l² / w)².
    pub concentration: f64,
}

/// Runs `$pass(simd, rows, dims, degree, monomials, sums, ..)`, which needs `$sums` running sums.
macro_rules! by_shape {
    ($pass:ident($simd:ident, $smoother:ident, $work:ident $(, $more:expr)*), $sums:ident) => {
        by_shape!(@ $pass($simd, $smoother, $work, [$($more),*]), $sums;
            (1, 0) (1, 1) (1, 2) (2, 0) (2, 1) (2, 2) (3, 1) (3, 2) (4, 1) (4, 2))
    };
    (@ $pass:ident($simd:ident, $smoother:ident, $work:ident, $more:tt), $sums:ident; $(($dims:literal, $degree:literal))*) => {{
        let Work { window, polynomial, spill } = $work;
        let zero = $simd.splat_f64s(0.0);
        match ($smoother.dims(), polynomial.degree) {
            $(($dims, $degree) => {
                let columns: [_; $dims] = std::array::from_fn(|axis| column::<S>($smoother, axis));
                let shape = Shape { columns: &columns, degree: $degree };
                let mut monomials = [zero; room($dims, $degree)];
                let mut sums = [zero; $sums($dims, $degree)];
                $pass($simd, $smoother, window, polynomial, shape, (&mut monomials, &mut sums), $more)
            })*
            (dims, degree) => {
                let columns: SmallVec<[_; 16]> = (0..dims).map(|axis| column::<S>($smoother, axis)).collect();
                let shape = Shape { columns: &columns, degree };
                let len = (room(dims, degree) + $sums(dims, degree)) * S::F64_LANES;
                spill.make_room(len);
                spill[..len].fill(0.0);
                let memory = S::as_mut_simd_f64s(&mut spill[..len]).0.split_at_mut(room(dims, degree));
                $pass($simd, $smoother, window, polynomial, shape, memory, $more)
            }
        }
    }};
}

/// Room for the monomials, and at degree 0 for the linear ones too.
const fn room(dims: usize, degree: usize) -> usize {
    terms(dims, if degree == 0 { 1 } else { degree })
}

#[inline(always)]
fn column<S: Simd>(smoother: &Smoother, axis: usize) -> &[S::f64s] {
    S::as_simd_f64s(smoother.tree.padded(axis, &(0..smoother.rows()))).0
}

/// The predictors and the degree of a pass.
#[derive(Clone, Copy)]
struct Shape<'a, S: Simd> {
    columns: &'a [&'a [S::f64s]],
    degree: usize,
}

impl<S: Simd> Shape<'_, S> {
    #[inline(always)]
    fn size(self) -> usize {
        terms(self.columns.len(), self.degree)
    }

    /// Fills in the monomials of the vector of rows at `place`.
    #[inline(always)]
    fn expand(self, simd: S, [centre, unit]: [&[f64]; 2], place: usize, monomials: &mut [S::f64s]) {
        let dims = self.columns.len();
        monomials[0] = simd.splat_f64s(1.0);
        for axis in 0..dims {
            let step = simd.sub_f64s(self.columns[axis][place], simd.splat_f64s(centre[axis]));
            monomials[1 + axis] = simd.mul_f64s(step, simd.splat_f64s(unit[axis]));
        }
        if self.degree == 2 {
            for a in 0..dims {
                for b in 0..a + 1 {
                    monomials[1 + dims + a * (a + 1) / 2 + b] =
                        simd.mul_f64s(monomials[1 + a], monomials[1 + b]);
                }
            }
        }
    }

    /// The polynomial with `coefficients` at a vector of rows.
    #[inline(always)]
    fn combine(self, simd: S, coefficients: &[f64], monomials: &[S::f64s]) -> S::f64s {
        let mut total = simd.splat_f64s(coefficients[0]);
        for term in 1..self.size() {
            total =
                simd.mul_add_e_f64s(simd.splat_f64s(coefficients[term]), monomials[term], total);
        }
        total
    }
}

/// The monomials of one vector of rows, and the running sums.
type Memory<'a, S> = (&'a mut [<S as Simd>::f64s], &'a mut [<S as Simd>::f64s]);

kernel! {
    /// Fills the polynomial's matrix with Σ wK φφᵀ and its coefficients with Σ wK φy.
    pub fn normal_equations[simd]<'a>(smoother: &'a Smoother, work: &'a mut Work) -> () {
        by_shape!(sum_products(simd, smoother, work), product_sums)
    }
}

/// Whether [`normal_equations`] applies.
#[inline(always)]
pub const fn fits_in_registers(dims: usize, degree: usize) -> bool {
    dims <= 4 && terms(dims, degree) <= 6
}

const fn product_sums(dims: usize, degree: usize) -> usize {
    terms(dims, degree) * (terms(dims, degree) + 3) / 2
}

#[inline(always)]
fn sum_products<S: Simd>(
    simd: S,
    smoother: &Smoother,
    window: &Window,
    polynomial: &mut Polynomial,
    shape: Shape<'_, S>,
    (monomials, sums): Memory<'_, S>,
    []: [(); 0],
) {
    let (dims, size, y) = (shape.columns.len(), shape.size(), S::as_simd_f64s(&smoother.y).0);
    let frame = [&polynomial.centre[..dims], &polynomial.unit[..dims]];
    assert!(fits_in_registers(dims, shape.degree));
    // Each term has a run of sums: its product with y, then with the terms up to itself.
    let first = |term: usize| term * (term + 3) / 2;
    for (&place, &weight) in window.vectors.iter().zip(S::as_simd_f64s(&window.weights).0) {
        shape.expand(simd, frame, place as usize, monomials);
        let y = y[place as usize];
        for a in 0..size {
            let weighed = simd.mul_f64s(weight, monomials[a]);
            let sums = &mut sums[first(a)..first(a + 1)];
            sums[0] = simd.mul_add_e_f64s(weighed, y, sums[0]);
            for b in 0..a + 1 {
                sums[1 + b] = simd.mul_add_e_f64s(weighed, monomials[b], sums[1 + b]);
            }
        }
    }
    for a in 0..size {
        polynomial.coefficients[a] = simd.reduce_sum_f64s(sums[first(a)]);
        for b in 0..a + 1 {
            polynomial.matrix[a * size + b] = simd.reduce_sum_f64s(sums[first(a) + 1 + b]);
        }
    }
}

/// For each axis, how the moving weights change the fit and the inverse of the leverage;
/// and the roughness that comes with them.
pub type Drift = (SmallVec<[[f64; 2]; 8]>, Roughness);

kernel! {
    /// Σ w (dK/dpoint) a r and Σ w (dK/dpoint) a², with residuals r and a = φᵀ`dual`.
    pub fn drift[simd]<'a>(smoother: &'a Smoother, work: &'a mut Work) -> Drift {
        by_shape!(sum_drift(simd, smoother, work), drift_sums)
    }
}

const fn drift_sums(dims: usize, _degree: usize) -> usize {
    3 * (dims + 1) + 3
}

#[inline(always)]
fn sum_drift<S: Simd>(
    simd: S,
    smoother: &Smoother,
    window: &Window,
    polynomial: &Polynomial,
    shape: Shape<'_, S>,
    (monomials, sums): Memory<'_, S>,
    []: [(); 0],
) -> Drift {
    let (dims, size, y) = (shape.columns.len(), shape.size(), S::as_simd_f64s(&smoother.y).0);
    if window.flat {
        return (SmallVec::from_elem([0.0; 2], dims), Roughness::default());
    }
    let frame = [&polynomial.centre[..dims], &polynomial.unit[..dims]];
    let (coefficients, dual) = (&polynomial.coefficients[..size], &polynomial.dual[..size]);
    let origin = &polynomial.origin[..dims];
    let (rim, zero) = (rim(smoother), simd.splat_f64s(0.0));
    let (from, up_to) = (simd.splat_f64s(rim[0]), simd.splat_f64s(rim[1]));
    let counts = smoother.counts.as_ref().map(|counts| S::as_simd_f64s(&counts.each).0);
    // The totals of the weights, of the weighed squared residuals, and of the rim.
    let (sums, masses) = sums.split_at_mut(3 * (dims + 1));
    let rows = S::as_simd_f64s(&window.distances).0.iter().zip(S::as_simd_f64s(&window.slopes).0);
    for ((&place, &weight), (&s, &slope)) in
        window.vectors.iter().zip(S::as_simd_f64s(&window.weights).0).zip(rows)
    {
        shape.expand(simd, frame, place as usize, monomials);
        let share = shape.combine(simd, dual, monomials);
        let residual =
            simd.sub_f64s(y[place as usize], shape.combine(simd, coefficients, monomials));
        masses[0] = simd.add_f64s(masses[0], weight);
        masses[1] = simd.mul_add_e_f64s(simd.mul_f64s(weight, residual), residual, masses[1]);
        let moved = simd.mul_f64s(slope, share);
        let depth = simd.max_f64s(simd.sub_f64s(s, from), zero);
        let on_rim = simd.select_f64s(simd.less_than_or_equal_f64s(s, up_to), depth, zero);
        let on_rim = counts.map_or(
            on_rim,
            #[inline(always)]
            |counts| simd.mul_f64s(on_rim, counts[place as usize]),
        );
        masses[2] = simd.add_f64s(masses[2], on_rim);
        let factors = [simd.mul_f64s(moved, residual), simd.mul_f64s(moved, share), on_rim];
        for axis in 0..dims + 1 {
            let arm = if axis < dims {
                simd.sub_f64s(monomials[1 + axis], simd.splat_f64s(origin[axis]))
            } else {
                s
            };
            for (at, &factor) in factors.iter().enumerate() {
                sums[3 * axis + at] = simd.mul_add_e_f64s(factor, arm, sums[3 * axis + at]);
            }
        }
    }
    let mut totals: SmallVec<[[f64; 3]; 9]> = SmallVec::new();
    for axis in 0..dims + 1 {
        let [fit, mass, rim] = [sums[3 * axis], sums[3 * axis + 1], sums[3 * axis + 2]];
        totals.push([
            simd.reduce_sum_f64s(fit),
            simd.reduce_sum_f64s(mass),
            simd.reduce_sum_f64s(rim),
        ]);
    }
    // The radius moves so as to keep the rows of its rim, on average, at the same s.
    let radial = totals[dims];
    let drift = (0..dims).map(|axis| {
        let factor = smoother.distance.0[axis];
        let per_arm = -2.0 * factor * (factor / polynomial.unit[axis]) / window.squared_radius;
        let growth = if radial[2] > 0.0 { totals[axis][2] / radial[2] } else { 0.0 };
        [0, 1].map(|at| per_arm * (totals[axis][at] - growth * radial[at]))
    });
    let [weight, squares, on_rim] = [
        simd.reduce_sum_f64s(masses[0]),
        simd.reduce_sum_f64s(masses[1]),
        simd.reduce_sum_f64s(masses[2]),
    ];
    let roughness = match smoother.span {
        Some(span) => {
            // Rows trade places less often the more the rim lies to one side.
            let lean = |axis: usize| {
                (totals[axis][2] * smoother.distance.0[axis] / polynomial.unit[axis]).powi(2)
            };
            let one_sided =
                (0..dims).map(lean).sum::<f64>() / (window.squared_radius * on_rim * radial[2]);
            let crossings = 4.0 * radial[2] / (rim[1] - rim[0]).powi(2) * span.stretch;
            Roughness {
                amplitude: 2.0
                    * radial[0].abs()
                    * (1.0 - one_sided).max(0.0).powf(if dims == 1 { 0.5 } else { 0.25 }),
                crossings: crossings.max(1.0).min(4.0 * span.neighbours as f64),
            }
        }
        None => Roughness {
            amplitude: (squares / weight).sqrt() * inner(&polynomial.at_point, dual),
            crossings: window.count as f64,
        },
    };
    (drift.collect(), roughness)
}

/// The squared radii between which lie the rows that steer a span's radius. More of them give a
/// steadier trend, and fewer a sharper one, which matters as the span runs out of rows.
fn rim(smoother: &Smoother) -> [f64; 2] {
    const ROUNDING: f64 = 1.0 + 1e-12;
    let Some(span) = smoother.span else {
        return [0.0, -1.0];
    };
    let (inside, outside) =
        (span.neighbours as f64, (smoother.counted_rows() - span.neighbours) as f64);
    let share = ((2.0 * inside.powf(2.0 / 3.0)).min(1.0 + 2.0 * outside) / inside).min(1.0);
    [(1.0 - share).powf(2.0 / smoother.dims() as f64) / span.stretch, ROUNDING / span.stretch]
}

kernel! {
    /// The sums over the rows' shares, which are left in the window's `slopes`.
    pub fn row_sums[simd]<'a>(smoother: &'a Smoother, work: &'a mut Work, values: &'a [f64]) -> RowSums {
        by_shape!(sum_shares(simd, smoother, work, values), share_sums)
    }
}

const fn share_sums(_dims: usize, _degree: usize) -> usize {
    4
}

#[inline(always)]
fn sum_shares<S: Simd>(
    simd: S,
    smoother: &Smoother,
    window: &mut Window,
    polynomial: &Polynomial,
    shape: Shape<'_, S>,
    (monomials, sums): Memory<'_, S>,
    [values]: [&[f64]; 1],
) -> RowSums {
    let dims = shape.columns.len();
    let (priors, values) = (S::as_simd_f64s(&smoother.priors).0, S::as_simd_f64s(values).0);
    let (frame, dual) =
        ([&polynomial.centre[..dims], &polynomial.unit[..dims]], &polynomial.dual[..shape.size()]);
    let least = simd.splat_f64s(f64::MIN_POSITIVE);
    let rows =
        S::as_simd_f64s(&window.weights).0.iter().zip(S::as_mut_simd_f64s(&mut window.slopes).0);
    for (&place, (&weight, share)) in window.vectors.iter().zip(rows) {
        let place = place as usize;
        shape.expand(simd, frame, place, monomials);
        *share = simd.mul_f64s(weight, shape.combine(simd, dual, monomials));
        let square = simd.mul_f64s(*share, *share);
        let variance = simd.div_f64s(square, simd.max_f64s(priors[place], least));
        sums[0] = simd.add_f64s(sums[0], square);
        sums[1] = simd.add_f64s(sums[1], variance);
        sums[2] = simd.mul_add_e_f64s(variance, values[place], sums[2]);
        sums[3] = simd.mul_add_e_f64s(variance, variance, sums[3]);
    }
    RowSums {
        squares: simd.reduce_sum_f64s(sums[0]),
        variance: simd.reduce_sum_f64s(sums[1]),
        weighed: simd.reduce_sum_f64s(sums[2]),
        concentration: simd.reduce_sum_f64s(sums[3]),
    }
}
