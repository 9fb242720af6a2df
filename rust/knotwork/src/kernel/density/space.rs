//! The change of coordinates that makes any bandwidth a scalar one, as the sum engine needs.

use std::borrow::Cow;

use super::bandwidth::{Scale, factor};
use crate::Result;
use crate::kernel::Metric;
use crate::num::{cholesky, stats};

/// Scalar bandwidths in this range need no change of units.
const ORDINARY: std::ops::RangeInclusive<f64> = 1e-30..=1e30;
/// Coordinates are held within this, so that their differences stay finite.
const FARTHEST: f64 = 1e300;
/// The rows whose median is taken as the centre.
const CENTRE_ROWS: usize = 64;

#[derive(Clone, Debug)]
enum Map {
    /// Division by a power of two, which is exact: a point on a kernel's edge stays on it.
    Unit(f64),
    /// A centre and a bandwidth for each column.
    Diagonal(Vec<f64>, Vec<f64>),
    /// A centre, and the Cholesky factor of the bandwidth matrix.
    Full(Vec<f64>, Vec<f64>),
}

#[derive(Clone, Debug)]
pub(super) struct Space {
    map: Map,
    /// The bandwidth in the new coordinates.
    pub bandwidth: f64,
    /// The log of the volume, in the data's units, of a unit cube of the new coordinates.
    pub log_volume: f64,
}

impl Space {
    /// The space for a checked `scale` and the points in `columns`.
    pub fn new(scale: &Scale, metric: Metric, columns: &[&[f64]]) -> Result<Self> {
        let dims = columns.len();
        // Any point amid the data keeps a large offset from costing digits.
        let middle = |column: &&[f64]| {
            let some: Vec<f64> =
                column.iter().copied().step_by(column.len().div_ceil(CENTRE_ROWS)).collect();
            stats::quantiles(&some, None, [0.5])[0]
        };
        let centre = || columns.iter().map(middle).collect();
        let (map, bandwidth, log_volume) = match scale {
            Scale::Scalar(h) => {
                let keep = ORDINARY.contains(h) || metric == Metric::Haversine;
                let unit = if keep { 1.0 } else { stats::power_of_two_near(*h) };
                (Map::Unit(unit), h / unit, dims as f64 * unit.ln())
            }
            Scale::PerColumn(each) => {
                (Map::Diagonal(centre(), each.clone()), 1.0, each.iter().map(|h| h.ln()).sum())
            }
            Scale::Matrix(rows) => {
                let lower = factor(rows, dims)?;
                let log_volume = lower.iter().step_by(dims + 1).map(|pivot| pivot.ln()).sum();
                (Map::Full(centre(), lower), 1.0, log_volume)
            }
        };
        Ok(Self { map, bandwidth, log_volume })
    }

    /// Moves a point into the new coordinates.
    #[inline]
    pub fn enter(&self, point: &mut [f64]) {
        match &self.map {
            Map::Unit(1.0) => return,
            Map::Unit(unit) => point.iter_mut().for_each(|x| *x /= unit),
            Map::Diagonal(centre, each) => {
                point
                    .iter_mut()
                    .zip(centre)
                    .zip(each)
                    .for_each(|((x, centre), h)| *x = (*x - centre) / h);
            }
            Map::Full(centre, lower) => {
                point.iter_mut().zip(centre).for_each(|(x, centre)| *x -= centre);
                cholesky::forward(lower, centre.len(), point);
            }
        }
        point.iter_mut().for_each(|x| *x = held(*x));
    }

    /// Moves whole columns into the new coordinates.
    pub fn columns<'a>(&self, columns: &[&'a [f64]]) -> Vec<Cow<'a, [f64]>> {
        if matches!(self.map, Map::Unit(1.0)) {
            return columns.iter().copied().map(Cow::Borrowed).collect();
        }
        if let Map::Diagonal(centre, each) = &self.map {
            let moved = |(column, (centre, h)): (&&[f64], (&f64, &f64))| {
                column.iter().map(|x| held((x - centre) / h)).collect()
            };
            return columns.iter().zip(centre.iter().zip(each)).map(moved).collect();
        }
        let mut moved: Vec<Vec<f64>> = columns.iter().map(|column| column.to_vec()).collect();
        let mut point = vec![0.0; columns.len()];
        for row in 0..columns[0].len() {
            point.iter_mut().zip(columns).for_each(|(x, column)| *x = column[row]);
            self.enter(&mut point);
            moved.iter_mut().zip(&point).for_each(|(column, &x)| column[row] = x);
        }
        moved.into_iter().map(Cow::Owned).collect()
    }

    /// Turns a step measured in bandwidths into the data's units.
    pub fn stretch(&self, step: &mut [f64]) {
        match &self.map {
            Map::Unit(unit) => step.iter_mut().for_each(|x| *x *= unit * self.bandwidth),
            Map::Diagonal(_, each) => step.iter_mut().zip(each).for_each(|(x, h)| *x *= h),
            Map::Full(_, lower) => {
                for (axis, row) in lower.chunks_exact(step.len()).enumerate().rev() {
                    step[axis] = row[..=axis].iter().zip(&*step).map(|(l, x)| l * x).sum();
                }
            }
        }
    }
}

/// A coordinate within [`FARTHEST`]. The NaN of an overflow in a solve becomes a far point too.
#[inline]
fn held(x: f64) -> f64 {
    f64::max(x.min(FARTHEST), -FARTHEST)
}

/// Borrows each of some columns.
pub(super) fn slices<C: AsRef<[f64]>>(columns: &[C]) -> Vec<&[f64]> {
    columns.iter().map(AsRef::as_ref).collect()
}
