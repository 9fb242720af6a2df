//! The polynomial on one cell: the cubic Hermite curves along its edges, blended linearly.
//!
//! With t in the unit cube and the multilinear weights λ of the corners c, it is
//! Σ λ_c(t) · (f_c + Σ_j t_j (1 − t_j) b_jc). It reproduces cubics, and on a face it depends on that
//! face's edges alone, so cells that agree on their edges join without a step. (Adini and Clough, 1961.)
//!
//! An element is stored as the 2ᵈ values f and then 2ᵈ bends b for each axis. Bit j of a corner's
//! number says which end of axis j it is at.

use super::MAX_DIMS;

/// The most corners of a cell.
pub const MAX_CORNERS: usize = 1 << MAX_DIMS;

/// The numbers in an element.
#[inline(always)]
pub const fn size(dims: usize) -> usize {
    (dims + 1) << dims
}

/// Fills `element` from each corner's `value`, and its `slope` along an axis for each cell width.
pub fn fill(
    element: &mut [f64],
    dims: usize,
    value: impl Fn(usize) -> f64,
    slope: impl Fn(usize, usize) -> f64,
) {
    let (values, bends) = element.split_at_mut(1 << dims);
    values.iter_mut().enumerate().for_each(|(corner, to)| *to = value(corner));
    for (axis, bends) in bends.chunks_exact_mut(1 << dims).enumerate() {
        for (corner, bend) in bends.iter_mut().enumerate() {
            let rise = values[corner | 1 << axis] - values[corner & !(1 << axis)];
            let excess = slope(corner, axis) - rise;
            *bend = if corner >> axis & 1 == 0 { excess } else { -excess };
        }
    }
}

/// The value at `t`.
#[inline(always)]
pub fn value(element: &[f64], t: &[f64]) -> f64 {
    blend(heights(element, t), t)
}

/// The derivative in `t[axis]`.
pub fn slope(element: &[f64], t: &[f64], axis: usize) -> f64 {
    let (corners, mut rises) = (1 << t.len(), heights(element, t));
    let bends = &element[(axis + 1) * corners..][..corners];
    let heights = rises;
    for corner in 0..corners {
        let rise = heights[corner | 1 << axis] - heights[corner & !(1 << axis)];
        rises[corner] = rise + (1.0 - 2.0 * t[axis]) * bends[corner];
    }
    blend(rises, t)
}

/// Each corner's value with its bends added.
#[inline(always)]
fn heights(element: &[f64], t: &[f64]) -> [f64; MAX_CORNERS] {
    let (corners, mut heights) = (1 << t.len(), [0.0; MAX_CORNERS]);
    let element = &element[..size(t.len())];
    heights[..corners].copy_from_slice(&element[..corners]);
    for (axis, &at) in t.iter().enumerate() {
        for corner in 0..corners {
            heights[corner] += at * (1.0 - at) * element[(axis + 1) * corners + corner];
        }
    }
    heights
}

#[inline(always)]
fn blend(mut heights: [f64; MAX_CORNERS], t: &[f64]) -> f64 {
    for (axis, &at) in t.iter().enumerate().rev() {
        for corner in 0..1 << axis {
            heights[corner] += at * (heights[corner + (1 << axis)] - heights[corner]);
        }
    }
    heights[0]
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn cubics_are_reproduced(a in [-1.0..1.0_f64, -1.0..1.0, -1.0..1.0], t in [0.0..1.0, 0.0..1.0, 0.0..1.0]) {
            let line = |t: [f64; 3]| 0.3 + a[0] * t[0] + a[1] * t[1] + a[2] * t[2];
            let corner = |corner: usize| [0, 1, 2].map(|axis| (corner >> axis & 1) as f64);
            let mut element = [0.0; size(3)];
            fill(&mut element, 3, |c| line(corner(c)).powi(3), |c, axis| 3.0 * a[axis] * line(corner(c)).powi(2));
            prop_assert!((value(&element, &t) - line(t).powi(3)).abs() < 1e-12);
            for (axis, rate) in a.into_iter().enumerate() {
                prop_assert!((slope(&element, &t, axis) - 3.0 * rate * line(t).powi(2)).abs() < 1e-12);
            }
        }
    }
}
