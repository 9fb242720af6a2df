//! Kernel heights for a run of points, in SIMD: distances into a buffer, then heights in place.
//!
//! Separate passes over a buffer that stays in the first-level cache cost little more than one
//! fused loop, and need one loop for each metric and each kernel instead of one for each pairing.
//!
//! Distances take two forms. The *reduced* form is what the tree adds up, axis by axis. The
//! *argument* is what the kernel takes: the true distance, or its square if that spares a root.

use std::f64::consts::{LOG2_E, PI};
use std::ops::Range;

use pulp::Simd;

use crate::kdtree::{Chebyshev, KdTree, LINE, Manhattan, SquaredEuclidean};
use crate::kernel::shape::SINE_TERMS;
use crate::kernel::{Kernel, Metric};
use crate::num::exp::{exp2, polynomial};

/// Squared chords below this are turned into squared angles by [`ARC_TERMS`], exact to rounding.
const SHORT_CHORD: f64 = 0.25;

/// (2 asin(c/2))² / c² as a polynomial in c².
const ARC_TERMS: [f64; 13] = {
    let mut terms = [1.0; 13];
    let mut k = 1;
    while k < terms.len() {
        terms[k] = terms[k - 1] * (k * k) as f64 / ((2 * k + 1) * (2 * k + 2)) as f64;
        k += 1;
    }
    terms
};

/// How the axes combine into a reduced distance.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Norm {
    Squares,
    Sum,
    Largest,
}

impl Norm {
    /// Joins one axis's differences to `total`.
    #[inline(always)]
    pub(super) fn join<S: Simd>(self, simd: S, total: S::f64s, difference: S::f64s) -> S::f64s {
        match self {
            Self::Squares => simd.mul_add_e_f64s(difference, difference, total),
            Self::Sum => simd.add_f64s(total, simd.abs_f64s(difference)),
            Self::Largest => simd.max_f64s(total, simd.abs_f64s(difference)),
        }
    }
}

/// Replaces each vector `$x` of a buffer by an expression.
macro_rules! replace {
    ($buffer:expr, |$x:ident| $value:expr) => {
        for slot in $buffer.iter_mut() {
            let $x = *slot;
            *slot = $value;
        }
    };
}

/// Whether the kernel is a smooth function of the squared distance.
#[inline(always)]
fn is_even(kernel: Kernel) -> bool {
    matches!(kernel, Kernel::Gaussian | Kernel::Epanechnikov | Kernel::Biweight)
}

/// A kernel, a metric and a bandwidth.
#[derive(Clone, Copy, Debug)]
pub(super) struct Pairs {
    pub kernel: Kernel,
    pub norm: Norm,
    on_sphere: bool,
    squared: bool,
    /// The argument at one bandwidth.
    pub edge: f64,
    /// The kernel's decay for each unit of the argument; 0 if it is compact.
    pub rate: f64,
    rough: bool,
}

impl Pairs {
    pub fn new(kernel: Kernel, metric: Metric, dims: usize, bandwidth: f64, rough: bool) -> Self {
        let even = is_even(kernel);
        let norm = match metric {
            _ if dims == 1 && even => Norm::Squares,
            _ if dims == 1 => Norm::Sum,
            Metric::Euclidean | Metric::Haversine => Norm::Squares,
            Metric::Manhattan => Norm::Sum,
            Metric::Chebyshev => Norm::Largest,
        };
        let squared = even || (kernel == Kernel::Tophat && norm == Norm::Squares);
        let mut edge = if squared { bandwidth * bandwidth } else { bandwidth };
        // A point whose distance rounds to the bandwidth, such as √2 on a lattice, is outside.
        while squared && edge.next_down().sqrt() >= bandwidth {
            edge = edge.next_down();
        }
        let (on_sphere, rate) = (metric == Metric::Haversine, kernel.decay(1.0) / edge);
        Self { kernel, norm, on_sphere, squared, edge, rate, rough }
    }

    /// The same, given that it is `kernel` on flat squares, in a form that the compiler can fold.
    #[inline(always)]
    pub fn euclidean(self, kernel: Kernel) -> Self {
        let squared = is_even(kernel) || kernel == Kernel::Tophat;
        Self { kernel, norm: Norm::Squares, on_sphere: false, squared, ..self }
    }

    /// The heights at one vector of reduced distances.
    #[inline(always)]
    pub fn height<S: Simd>(&self, simd: S, reduced: S::f64s) -> S::f64s {
        let mut vector = [reduced];
        self.arguments(simd, pulp::bytemuck::cast_slice_mut(&mut vector));
        self.heights(simd, 0.0, pulp::bytemuck::cast_slice_mut(&mut vector));
        vector[0]
    }

    /// The reduced distance from `query` to a node's box.
    #[inline(always)]
    pub fn gap(&self, tree: &KdTree, node: usize, query: &[f64]) -> f64 {
        match self.norm {
            Norm::Squares => tree.gap(node, query, &SquaredEuclidean),
            Norm::Sum => tree.gap(node, query, &Manhattan),
            Norm::Largest => tree.gap(node, query, &Chebyshev),
        }
    }

    /// The reduced distance from `query` to the farthest corner of a node's box.
    #[inline]
    pub fn farthest(&self, tree: &KdTree, node: usize, query: &[f64]) -> f64 {
        let sides = query.iter().zip(tree.low(node)).zip(tree.high(node));
        let spans = sides.map(|((at, low), high)| (at - low).max(high - at));
        match self.norm {
            Norm::Squares => spans.map(|span| span * span).sum(),
            Norm::Sum => spans.sum(),
            Norm::Largest => spans.fold(0.0, f64::max),
        }
    }

    /// The argument at a true distance.
    #[inline]
    pub fn argument(&self, distance: f64) -> f64 {
        if self.squared { distance * distance } else { distance }
    }

    /// The reduced distance at an argument.
    #[inline]
    pub fn reduced(&self, argument: f64) -> f64 {
        if self.on_sphere {
            let angle = if self.squared { argument.sqrt() } else { argument };
            return if angle > PI { f64::INFINITY } else { (2.0 * (0.5 * angle).sin()).powi(2) };
        }
        match (self.norm == Norm::Squares, self.squared) {
            (true, false) => argument * argument,
            (false, true) => argument.sqrt(),
            _ => argument,
        }
    }

    /// Fills `buffer`, which is `positions` rounded up to whole lines, with reduced distances.
    #[inline(always)]
    pub fn distances<S: Simd>(
        &self,
        simd: S,
        tree: &KdTree,
        positions: &Range<usize>,
        query: &[f64],
        buffer: &mut [f64],
    ) {
        let buffer = S::as_mut_simd_f64s(buffer).0;
        let mut axis = 0;
        // Several axes a pass save most of the buffer's loads and stores.
        while axis < query.len() {
            axis += match query.len() - axis {
                1 => self.add_axes::<S, 1>(simd, tree, positions, query, axis, buffer),
                2 => self.add_axes::<S, 2>(simd, tree, positions, query, axis, buffer),
                3 => self.add_axes::<S, 3>(simd, tree, positions, query, axis, buffer),
                _ => self.add_axes::<S, 4>(simd, tree, positions, query, axis, buffer),
            };
        }
    }

    #[inline(always)]
    fn add_axes<S: Simd, const N: usize>(
        &self,
        simd: S,
        tree: &KdTree,
        positions: &Range<usize>,
        query: &[f64],
        first: usize,
        buffer: &mut [S::f64s],
    ) -> usize {
        let zero = simd.splat_f64s(0.0);
        let (mut columns, mut at) = ([&[] as &[S::f64s]; N], [zero; N]);
        for k in 0..N {
            columns[k] = &S::as_simd_f64s(tree.padded(first + k, positions)).0[..buffer.len()];
            at[k] = simd.splat_f64s(query[first + k]);
        }
        macro_rules! pass {
            ($norm:expr) => {
                for (index, slot) in buffer.iter_mut().enumerate() {
                    let mut total = if first == 0 { zero } else { *slot };
                    for k in 0..N {
                        total = $norm.join(simd, total, simd.sub_f64s(at[k], columns[k][index]));
                    }
                    *slot = total;
                }
            };
        }
        match self.norm {
            Norm::Squares => pass!(Norm::Squares),
            Norm::Sum => pass!(Norm::Sum),
            Norm::Largest => pass!(Norm::Largest),
        }
        N
    }

    /// Turns reduced distances into arguments.
    #[inline(always)]
    pub fn arguments<S: Simd>(&self, simd: S, buffer: &mut [f64]) {
        let buffer = S::as_mut_simd_f64s(buffer).0;
        if self.on_sphere {
            for chords in buffer.iter_mut() {
                if simd.reduce_max_f64s(*chords) < SHORT_CHORD {
                    *chords = simd.mul_f64s(*chords, polynomial(simd, &ARC_TERMS, *chords));
                    continue;
                }
                for chord in pulp::bytemuck::cast_slice_mut::<_, f64>(std::slice::from_mut(chords))
                {
                    *chord = (2.0 * (0.5 * chord.sqrt()).min(1.0).asin()).powi(2);
                }
            }
        }
        match (self.norm == Norm::Squares, self.squared) {
            (true, false) => replace!(buffer, |x| simd.sqrt_f64s(x)),
            (false, true) => replace!(buffer, |x| simd.mul_f64s(x, x)),
            _ => {}
        }
    }

    /// Turns arguments into heights. A kernel without an edge is divided by its height at
    /// `nearest`, which no argument may be below.
    #[inline(always)]
    pub fn heights<S: Simd>(&self, simd: S, nearest: f64, buffer: &mut [f64]) {
        let buffer = S::as_mut_simd_f64s(buffer).0;
        let (zero, one, three) = (simd.splat_f64s(0.0), simd.splat_f64s(1.0), simd.splat_f64s(3.0));
        let (origin, scale) = if self.kernel.is_compact() {
            (self.edge, self.edge.recip())
        } else {
            (nearest, self.rate * LOG2_E)
        };
        let (origin, scale) = (simd.splat_f64s(origin), simd.splat_f64s(scale));
        macro_rules! scaled {
            ($x:expr) => {
                simd.mul_f64s(simd.sub_f64s(origin, $x), scale)
            };
        }
        // 1 − u or 1 − u², from the distance to the edge, so that the edge itself gives exactly 0.
        macro_rules! inside {
            ($x:expr) => {
                simd.max_f64s(scaled!($x), zero)
            };
        }
        match self.kernel {
            Kernel::Gaussian | Kernel::Exponential if self.rough => {
                replace!(buffer, |x| exp2::<S, true>(simd, scaled!(x)));
            }
            Kernel::Gaussian | Kernel::Exponential => {
                replace!(buffer, |x| exp2::<S, false>(simd, scaled!(x)));
            }
            Kernel::Tophat => {
                replace!(buffer, |x| simd.select_f64s(simd.less_than_f64s(x, origin), one, zero));
            }
            Kernel::Epanechnikov | Kernel::Linear => replace!(buffer, |x| inside!(x)),
            Kernel::Biweight => replace!(buffer, |x| simd.mul_f64s(inside!(x), inside!(x))),
            Kernel::Cosine => replace!(buffer, |x| {
                let s = inside!(x);
                simd.mul_f64s(s, polynomial(simd, &SINE_TERMS, simd.mul_f64s(s, s)))
            }),
            Kernel::Tricube => replace!(buffer, |x| {
                let s = inside!(x);
                let base = simd.mul_f64s(s, simd.mul_add_e_f64s(s, simd.sub_f64s(s, three), three));
                simd.mul_f64s(base, simd.mul_f64s(base, base))
            }),
        }
    }
}

/// Folds the vectors of whole lines into four running results, to hide the operation's latency.
macro_rules! fold_by_fours {
    ($len:expr, $start:expr, |$total:ident, $index:ident| $step:expr) => {{
        let mut totals = [$start; 4];
        for group in 0..$len / 4 {
            for (k, slot) in totals.iter_mut().enumerate() {
                let ($total, $index) = (*slot, 4 * group + k);
                *slot = $step;
            }
        }
        for $index in $len / 4 * 4..$len {
            let $total = totals[0];
            totals[0] = $step;
        }
        totals
    }};
}

/// The least number of a buffer of whole lines.
#[inline(always)]
pub(super) fn least<S: Simd>(simd: S, buffer: &[f64]) -> f64 {
    debug_assert_eq!(buffer.len() % LINE, 0);
    let buffer = S::as_simd_f64s(buffer).0;
    let [a, b, c, d] = fold_by_fours!(buffer.len(), simd.splat_f64s(f64::INFINITY), |total, at| {
        simd.min_f64s(total, buffer[at])
    });
    simd.reduce_min_f64s(simd.min_f64s(simd.min_f64s(a, b), simd.min_f64s(c, d)))
}

/// The dot product of two buffers of whole lines.
#[inline(always)]
pub(super) fn line_dot<S: Simd>(simd: S, left: &[f64], right: &[f64]) -> f64 {
    let left = S::as_simd_f64s(left).0;
    let right = &S::as_simd_f64s(right).0[..left.len()];
    let [a, b, c, d] = fold_by_fours!(left.len(), simd.splat_f64s(0.0), |total, at| {
        simd.mul_add_e_f64s(left[at], right[at], total)
    });
    simd.reduce_sum_f64s(simd.add_f64s(simd.add_f64s(a, b), simd.add_f64s(c, d)))
}

/// Adds `factor` × `source` to `target`, which are whole lines.
#[inline(always)]
pub(super) fn line_axpy<S: Simd>(simd: S, factor: f64, source: &[f64], target: &mut [f64]) {
    let factor = simd.splat_f64s(factor);
    for (slot, &x) in S::as_mut_simd_f64s(target).0.iter_mut().zip(S::as_simd_f64s(source).0) {
        *slot = simd.mul_add_e_f64s(factor, x, *slot);
    }
}
