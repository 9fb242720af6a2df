//! Exact quantiles of a long column from the few values that lie near them.

use crate::num::simd::kernel;
use crate::num::{simd, sort};

/// The values between two ends, with their weights if there are any, and the weight below.
#[derive(Default)]
pub(super) struct Window {
    pub below: f64,
    pub values: Vec<f64>,
    pub weights: Vec<f64>,
}

kernel! {
    /// The windows from `ends[0]` to `ends[1]` and from `ends[2]` to `ends[3]`, and the weighted sums
    /// of the values' first two powers about a point between them.
    pub(super) fn sift[simd]<'a>(values: &'a [f64], weights: Option<&'a [f64]>, ends: [f64; 4]) -> ([Window; 2], [f64; 2]) {
        /// Values whose flags fit in the bits of one number.
        const GROUP: usize = 48;
        let flags: [f64; GROUP] = std::array::from_fn(|index| (1u64 << index) as f64);
        let pivot = ends[1].midpoint(ends[2]);
        let (zero, centre, limits) = (simd.splat_f64s(0.0), simd.splat_f64s(pivot), ends.map(|end| simd.splat_f64s(end)));
        let (mut windows, mut sums) = ([Window::default(), Window::default()], [zero; 4]);
        // The last group is filled up with values of no weight.
        let (mut last, whole) = ([[pivot; GROUP], [0.0; GROUP]], values.len() / GROUP * GROUP);
        for (index, row) in (whole..values.len()).enumerate() {
            (last[0][index], last[1][index]) = (values[row], weights.map_or(1.0, |weights| weights[row]));
        }
        let mut marks = Vec::with_capacity(values.len().div_ceil(GROUP));
        for first in (0..values.len()).step_by(GROUP) {
            let (xs, ws) = match weights {
                _ if first == whole => (&last[0][..], &last[1][..]),
                Some(weights) => (&values[first..][..GROUP], &weights[first..][..GROUP]),
                None => (&values[first..][..GROUP], &[1.0; GROUP][..]),
            };
            let mut inside = [zero; 2];
            let vectors = S::as_simd_f64s(xs).0.iter().zip(S::as_simd_f64s(ws).0);
            for ((&x, &w), &flag) in vectors.zip(S::as_simd_f64s(&flags).0) {
                for side in 0..2 {
                    let below = simd.less_than_f64s(x, limits[2 * side]);
                    let reached = simd.select_f64s(simd.less_than_or_equal_f64s(x, limits[2 * side + 1]), flag, zero);
                    inside[side] = simd.add_f64s(inside[side], simd.select_f64s(below, zero, reached));
                    sums[side] = simd.add_f64s(sums[side], simd.select_f64s(below, w, zero));
                }
                let offset = simd.sub_f64s(x, centre);
                sums[2] = simd.mul_add_e_f64s(w, offset, sums[2]);
                sums[3] = simd.mul_add_e_f64s(simd.mul_f64s(w, offset), offset, sums[3]);
            }
            marks.push([simd.reduce_sum_f64s(inside[0]), simd.reduce_sum_f64s(inside[1])]);
        }
        // Apart from the loop above, a mispredicted branch here does not stall its reads.
        for (side, window) in windows.iter_mut().enumerate() {
            window.values.reserve(values.len() / 32);
            for (first, marks) in (0..).step_by(GROUP).zip(&marks) {
                let mut rest = marks[side] as u64 & ((1 << GROUP.min(values.len() - first)) - 1);
                while rest != 0 {
                    let row = first + rest.trailing_zeros() as usize;
                    rest &= rest - 1;
                    window.values.push(values[row]);
                    if let Some(weights) = weights {
                        window.weights.push(weights[row]);
                    }
                }
            }
        }
        (windows[0].below, windows[1].below) = (simd.reduce_sum_f64s(sums[0]), simd.reduce_sum_f64s(sums[1]));
        (windows, [simd.reduce_sum_f64s(sums[2]), simd.reduce_sum_f64s(sums[3])])
    }
}

impl Window {
    pub fn joined<'a>(parts: impl Iterator<Item = &'a Self> + Clone) -> Self {
        let values = Vec::with_capacity(parts.clone().map(|part| part.values.len()).sum());
        parts.fold(Self { values, ..Self::default() }, |mut all, part| {
            all.below += part.below;
            all.values.extend(&part.values);
            all.weights.extend(&part.weights);
            all
        })
    }

    /// The mean value over a stretch of cumulative weight, if the window holds it.
    pub fn mean(mut self, [from, to]: [f64; 2]) -> Option<f64> {
        // Running sums that miss an end of the stretch by rounding alone have reached it.
        let slack = 1e-6 * (to - from);
        let (mut reached, mut origin, mut excess) = (self.below, None, 0.0);
        let mut take = |value: f64, weight: f64| {
            let overlap = (reached + weight).min(to) - reached.max(from);
            reached += weight;
            // Measuring from the first value keeps ties exact.
            if overlap > slack {
                excess += overlap * (value - *origin.get_or_insert(value));
            }
            reached >= to - slack
        };
        let held = if self.weights.is_empty() {
            let (values, rank) = (&mut self.values, (from - self.below) as usize);
            (rank < values.len()).then_some(())?;
            let (_, &mut value, above) = values.select_nth_unstable_by(rank, f64::total_cmp);
            take(value, rank as f64 + 1.0)
                || (!above.is_empty() && take(simd::range(above)[0], 1.0))
        } else {
            sort::argsort(&self.values)
                .iter()
                .any(|&row| take(self.values[row as usize], self.weights[row as usize]))
        };
        origin.filter(|_| held && self.below <= from).map(|origin| origin + excess / (to - from))
    }
}
