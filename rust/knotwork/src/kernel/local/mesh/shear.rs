//! Slanted coordinates for nearly collinear columns.
//!
//! Across a thin diagonal cloud of rows a fit changes within the cloud's thickness, so upright cells
//! would have to be that small all along it. A column that the earlier ones nearly explain is
//! therefore replaced by its residual from them, and the mesh's box hugs the rows.

use serde::{Deserialize, Serialize};

use super::MAX_DIMS;
use crate::kdtree::KdTree;
use crate::kernel::local::exact::Smoother;
use crate::num::{simd, stats};
use crate::{Exec, Result};

/// A residual with less than this share of its column's spread is thin.
const THIN: f64 = 0.2;
/// With less than this share, even narrow fits drop the column's terms, and so do not depend on it.
const FLAT: f64 = 2e-7;

/// The map xⱼ = uⱼ + Σₖ `slopes`ⱼₖ (uₖ − `centre`ₖ), over k < j, from the mesh's coordinates u.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Shear {
    centre: [f64; MAX_DIMS],
    slopes: [[f64; MAX_DIMS]; MAX_DIMS],
}

impl Shear {
    /// The shear for a smoother's rows, if they need one.
    pub fn of(smoother: &Smoother) -> Option<Self> {
        const SAMPLE: usize = 256;
        if smoother.dims() == 1 {
            return None;
        }
        // Most tables are nowhere near, as a glance shows.
        Self::fitted(smoother, (smoother.rows() / SAMPLE) | 1, 0.0..2.0 * THIN)?;
        Self::fitted(smoother, 1, FLAT..THIN)
    }

    /// Gram-Schmidt on every `stride`-th row, for the columns whose residual's share is `thin`.
    fn fitted(smoother: &Smoother, stride: usize, thin: std::ops::Range<f64>) -> Option<Self> {
        let (mut shear, mut done) = (Self::default(), Vec::<Vec<f64>>::new());
        for axis in 0..smoother.dims() {
            let mut column: Vec<f64> =
                smoother.tree.column(axis).iter().copied().step_by(stride).collect();
            let (centre, extent) = (stats::mean(&column, None), smoother.extent(axis));
            column.iter_mut().for_each(|at| *at = (*at - centre) / extent);
            let (mut residual, mut slopes) = (column.clone(), [0.0; MAX_DIMS]);
            for (other, earlier) in done.iter().enumerate() {
                let slope = simd::dot(&residual, earlier)
                    / simd::dot(earlier, earlier).max(f64::MIN_POSITIVE);
                simd::axpy(-slope, earlier, &mut residual);
                slopes[other] = slope * (extent / smoother.extent(other));
            }
            let share = (simd::dot(&residual, &residual) / simd::dot(&column, &column)).sqrt();
            let slanted = thin.contains(&share) && simd::all_finite(&slopes);
            shear.centre[axis] = centre;
            shear.slopes[axis] = if slanted { slopes } else { [0.0; MAX_DIMS] };
            done.push(if slanted { residual } else { column });
        }
        (0..MAX_DIMS).any(|axis| shear.moves(axis)).then_some(shear)
    }

    /// The smoother's rows in these coordinates.
    pub fn tree(&self, smoother: &Smoother, exec: &Exec) -> Result<KdTree> {
        const LEAF: usize = 256;
        let mut columns = vec![Vec::new(); smoother.dims()];
        for mut point in (0..smoother.rows()).map(|row| smoother.point(row)) {
            self.enter(&mut point);
            columns.iter_mut().zip(point).for_each(|(column, at)| column.push(at));
        }
        let columns: Vec<&[f64]> = columns.iter().map(Vec::as_slice).collect();
        KdTree::new(&columns, LEAF, &smoother.distance, exec)
    }

    /// Whether an axis's coordinate differs from its column.
    pub fn moves(&self, axis: usize) -> bool {
        self.slopes[axis] != [0.0; MAX_DIMS]
    }

    #[inline(always)]
    fn offset(&self, axis: usize, point: &[f64]) -> f64 {
        (0..axis).map(|other| self.slopes[axis][other] * (point[other] - self.centre[other])).sum()
    }

    /// Turns x into u.
    #[inline(always)]
    pub fn enter(&self, point: &mut [f64]) {
        (1..point.len()).for_each(|axis| point[axis] -= self.offset(axis, point));
    }

    /// Turns u into x.
    pub fn leave(&self, point: &mut [f64]) {
        (1..point.len()).rev().for_each(|axis| point[axis] += self.offset(axis, point));
    }

    /// How column `column` changes along the mesh's `axis`.
    pub fn rate(&self, column: usize, axis: usize) -> f64 {
        if column > axis { self.slopes[column][axis] } else { f64::from(u8::from(column == axis)) }
    }

    /// Turns a gradient in x into one in u.
    pub fn enter_gradient(&self, gradient: &mut [f64]) {
        (0..gradient.len()).for_each(|axis| gradient[axis] += self.carried(axis, gradient));
    }

    /// Turns a gradient in u into one in x.
    pub fn leave_gradient(&self, gradient: &mut [f64]) {
        (0..gradient.len()).rev().for_each(|axis| gradient[axis] -= self.carried(axis, gradient));
    }

    fn carried(&self, axis: usize, gradient: &[f64]) -> f64 {
        (axis + 1..gradient.len()).map(|later| self.slopes[later][axis] * gradient[later]).sum()
    }
}
