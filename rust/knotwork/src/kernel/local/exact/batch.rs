//! Small spans in up to three dimensions, fitted with one point in each vector lane.
//!
//! With a few dozen rows in a fit, setting it up and solving it take far longer than its sums, so
//! here all three are shared by several points. A lane adds its rows in order, and the other lanes'
//! rows with weight 0, so its bits do not depend on those. It declines any fit that is not plainly
//! well-conditioned, and leaves that to [`Smoother::fit`].

use std::ops::Range;

use pulp::Simd;

use super::radius::{nearest_run, select_in_lanes};
use super::{ILL_CENTRED, Smoother, Span};
use crate::kdtree::LINE;
use crate::num::simd::kernel;
use crate::num::sort::key;

/// With more rows to visit, a point that has a vector to itself would be far slower than its own fit.
const MAX_ROWS: usize = 256;
/// With less weight than this in all, the rows are on the rim or were weighed down to nothing.
const LEAST_WEIGHT: f64 = 1e-9;

impl Smoother {
    /// Whether [`fit_batch`](Self::fit_batch) applies.
    pub fn fits_in_batches(&self) -> bool {
        self.span.is_some_and(|span| match self.dims() {
            1 => span.neighbours <= MAX_ROWS,
            dims => dims <= 3 && self.rows() <= MAX_ROWS,
        })
    }

    /// Writes the fit at each row of `columns`, or NaN where it takes more care.
    #[inline(never)]
    pub fn fit_batch(&self, columns: &[&[f64]], out: &mut [f64]) {
        const SORTED: usize = 256;
        let Some(span) = self.span.filter(|_| self.fits_in_batches()) else {
            return out.fill(f64::NAN);
        };
        let points = &columns[0][..out.len()];
        if self.dims() > 1 {
            return among_all(self, span, columns, out);
        }
        if points.is_sorted() {
            return on_a_line(self, span, points, out);
        }
        for (points, out) in points.chunks(SORTED).zip(out.chunks_mut(SORTED)) {
            let (mut keys, mut sorted, mut fits) = ([0; SORTED], [0.0; SORTED], [0.0; SORTED]);
            let (keys, sorted) = (&mut keys[..points.len()], &mut sorted[..points.len()]);
            // The order only has to be nearly right, so a key's last bits can carry its row.
            for (row, (to, &point)) in keys.iter_mut().zip(points).enumerate() {
                *to = key(point) / SORTED as u64 * SORTED as u64 + row as u64;
            }
            keys.sort_unstable();
            let rows = || keys.iter().map(|key| (key % SORTED as u64) as usize);
            sorted.iter_mut().zip(rows()).for_each(|(to, row)| *to = points[row]);
            on_a_line(self, span, sorted, &mut fits[..points.len()]);
            rows().zip(fits).for_each(|(row, fit)| out[row] = fit);
        }
    }
}

kernel! {
    /// Points that follow one another share a vector as long as their rows overlap.
    fn on_a_line[simd]<'a>(smoother: &'a Smoother, span: Span, points: &'a [f64], out: &'a mut [f64]) -> () {
        let (column, stretch) = (smoother.tree.column(0), span.stretch.sqrt());
        let mut done = 0;
        while done < points.len() {
            let (mut at, mut radii) = ([points[done]; LINE], [1.0; LINE]);
            let (mut rows, mut lanes) = (0..0, 0);
            for &point in points[done..].iter().take(S::F64_LANES.min(LINE)) {
                let run = nearest_run(column, point, span.neighbours);
                if lanes > 0 && run.start > rows.end {
                    break;
                }
                at[lanes] = point;
                radii[lanes] = stretch * (point - column[run.start]).max(column[run.end - 1] - point);
                rows = if lanes == 0 { run } else { rows.start.min(run.start)..rows.end.max(run.end) };
                lanes += 1;
            }
            let at = [S::as_simd_f64s(&at).0[0]];
            let per_radius = [simd.div_f64s(simd.splat_f64s(1.0), S::as_simd_f64s(&radii).0[0])];
            let fits = match smoother.degree {
                0 => fit_lanes::<S, 1, 1>(simd, smoother, rows, at, per_radius),
                1 => fit_lanes::<S, 1, 2>(simd, smoother, rows, at, per_radius),
                _ => fit_lanes::<S, 1, 3>(simd, smoother, rows, at, per_radius),
            };
            simd.partial_store_f64s(&mut out[done..done + lanes], fits);
            done += lanes;
        }
    }
}

kernel! {
    /// Every point visits every row.
    fn among_all[simd]<'a>(smoother: &'a Smoother, span: Span, points: &'a [&'a [f64]], out: &'a mut [f64]) -> () {
        match (smoother.dims(), smoother.degree) {
            (2, 0) => fit_among_all::<S, 2, 1>(simd, smoother, span, points, out),
            (2, 1) => fit_among_all::<S, 2, 3>(simd, smoother, span, points, out),
            (2, _) => fit_among_all::<S, 2, 6>(simd, smoother, span, points, out),
            (_, 0) => fit_among_all::<S, 3, 1>(simd, smoother, span, points, out),
            (_, 1) => fit_among_all::<S, 3, 4>(simd, smoother, span, points, out),
            (_, _) => fit_among_all::<S, 3, 10>(simd, smoother, span, points, out),
        }
    }
}

#[inline(always)]
fn fit_among_all<S: Simd, const DIMS: usize, const TERMS: usize>(
    simd: S,
    smoother: &Smoother,
    span: Span,
    points: &[&[f64]],
    out: &mut [f64],
) {
    let (zero, rows) = (simd.splat_f64s(0.0), 0..smoother.rows());
    let mut distances = [zero; MAX_ROWS];
    let distances = &mut distances[rows.clone()];
    for (vector, out) in out.chunks_mut(S::F64_LANES).enumerate() {
        let (mut at, mut per_radius) = ([zero; DIMS], [zero; DIMS]);
        for axis in 0..DIMS {
            at[axis] = simd.partial_load_f64s(&points[axis][vector * S::F64_LANES..][..out.len()]);
            per_radius[axis] = simd.splat_f64s(smoother.distance.0[axis]);
            for (distance, &x) in distances.iter_mut().zip(smoother.tree.column(axis)) {
                let step =
                    simd.mul_f64s(simd.sub_f64s(simd.splat_f64s(x), at[axis]), per_radius[axis]);
                *distance =
                    simd.mul_add_e_f64s(step, step, if axis == 0 { zero } else { *distance });
            }
        }
        let squared = select_in_lanes(simd, distances, span.neighbours);
        let radius = simd.sqrt_f64s(simd.mul_f64s(squared, simd.splat_f64s(span.stretch)));
        for factor in &mut per_radius {
            *factor = simd.div_f64s(*factor, radius);
        }
        let fits = fit_lanes::<S, DIMS, TERMS>(simd, smoother, rows.clone(), at, per_radius);
        simd.partial_store_f64s(out, fits);
    }
}

/// The tricube fits of a polynomial of `TERMS` terms, each lane at its own point and radius.
#[inline(always)]
fn fit_lanes<S: Simd, const DIMS: usize, const TERMS: usize>(
    simd: S,
    smoother: &Smoother,
    rows: Range<usize>,
    at: [S::f64s; DIMS],
    per_radius: [S::f64s; DIMS],
) -> S::f64s {
    /// A row this near to the rim is on it, but for rounding.
    const RIM: f64 = 1e-12;
    let (zero, one) = (simd.splat_f64s(0.0), simd.splat_f64s(1.0));
    let columns: [&[f64]; DIMS] =
        std::array::from_fn(|axis| &smoother.tree.column(axis)[rows.clone()]);
    let (mut matrix, mut targets) = ([[zero; TERMS]; TERMS], [zero; TERMS]);
    for (row, (&y, &weight)) in
        smoother.y[rows.clone()].iter().zip(&smoother.weights[rows]).enumerate()
    {
        let mut u = [zero; 3];
        for axis in 0..DIMS {
            u[axis] = simd.mul_f64s(
                simd.sub_f64s(simd.splat_f64s(columns[axis][row]), at[axis]),
                per_radius[axis],
            );
        }
        let mut monomials = [one; 10];
        let mut square = zero;
        for a in 0..DIMS {
            monomials[1 + a] = u[a];
            for b in 0..DIMS {
                if b <= a {
                    monomials[1 + DIMS + a * (a + 1) / 2 + b] = simd.mul_f64s(u[a], u[b]);
                }
            }
            let own = monomials[1 + DIMS + a * (a + 3) / 2];
            square = if a == 0 { own } else { simd.add_f64s(square, own) };
        }
        let length = if DIMS == 1 { simd.abs_f64s(u[0]) } else { simd.sqrt_f64s(square) };
        let inside = simd.negate_mul_add_e_f64s(square, length, one);
        let height = simd.mul_f64s(
            simd.mul_f64s(inside, inside),
            simd.mul_f64s(inside, simd.splat_f64s(weight)),
        );
        let height =
            simd.select_f64s(simd.greater_than_f64s(inside, simd.splat_f64s(RIM)), height, zero);
        for a in 0..TERMS {
            let weighed = simd.mul_f64s(height, monomials[a]);
            targets[a] = simd.mul_add_e_f64s(weighed, simd.splat_f64s(y), targets[a]);
            for b in 0..TERMS {
                if b <= a {
                    matrix[a][b] = simd.mul_add_e_f64s(weighed, monomials[b], matrix[a][b]);
                }
            }
        }
    }
    intercepts(simd, matrix, targets)
}

/// Solves normal equations for their first unknown, by eliminating from the last term down.
#[inline(always)]
fn intercepts<S: Simd, const TERMS: usize>(
    simd: S,
    gram: [[S::f64s; TERMS]; TERMS],
    mut targets: [S::f64s; TERMS],
) -> S::f64s {
    let mut matrix = gram;
    let mut sound = simd.greater_than_f64s(gram[0][0], simd.splat_f64s(LEAST_WEIGHT));
    for last in (0..TERMS).rev() {
        let (pivots, least) =
            (matrix[last], simd.mul_f64s(gram[last][last], simd.splat_f64s(ILL_CENTRED)));
        sound = simd.and_m64s(sound, simd.greater_than_f64s(pivots[last], least));
        for row in 0..last {
            let factor = simd.div_f64s(pivots[row], pivots[last]);
            targets[row] = simd.negate_mul_add_e_f64s(factor, targets[last], targets[row]);
            for (entry, &pivot) in matrix[row].iter_mut().zip(&pivots) {
                *entry = simd.negate_mul_add_e_f64s(factor, pivot, *entry);
            }
        }
    }
    simd.select_f64s(sound, simd.div_f64s(targets[0], matrix[0][0]), simd.splat_f64s(f64::NAN))
}
