//! The points of a trend filter, sorted, merged and scaled, and the solver that suits each degree.

use std::ops::Range;

use super::active_set::ActiveSet;
use super::curve::Curve;
use super::spline::Piece;
use crate::num::{simd, sort, stats};
use crate::sparse::prox::{Chain, FusedProx, Graph};
use crate::sparse::signal::{Segments, runs};
use crate::{Exec, Result};

/// Positions closer than this share of their range are one position, since differences
/// across them would be mostly rounding.
const TIED: f64 = 1e-10;
/// Near zero, where skewed data crowd, the share is of their own size, but of no less than
/// this much of the quartiles' distance, which one far position does not stretch.
const NEAR_ZERO: f64 = 1e-5;
/// Residuals this small beside the spread of y are rounding.
const ROUNDING: f64 = 1e-12;
/// A space is an empty stretch if it is this many times wider than the three before it together, or
/// than the three after it.
const EMPTY: f64 = 32.0;
/// The highest degree.
pub(super) const MAX_DEGREE: usize = 3;
/// The points in one parallel task, on average.
const TASK_POINTS: usize = 4096;

/// Distinct ascending positions, in units near their range, with values in units near their spread.
#[derive(Clone, Debug, Default)]
pub(super) struct Series {
    /// Ends with [`MAX_DEGREE`] copies of the last position, so that every point has its centres.
    pub x: Vec<f64>,
    pub y: Vec<f64>,
    pub weights: Vec<f64>,
    /// The sum of squares among rows at the same position, which no fit can lower.
    pub scatter: f64,
    /// The sum of squares that is too small to tell from zero.
    pub rounding: f64,
    /// The least and greatest y.
    pub range: [f64; 2],
    /// The points that end an empty stretch of x.
    pub shores: Vec<usize>,
}

/// The training rows, in the units of a [`Series`]. The scales are powers of two, so positions stay
/// exact.
pub(super) struct Rows {
    pub x: Vec<f64>,
    pub y: Vec<f64>,
    pub weights: Vec<f64>,
    /// The rows by ascending position.
    pub order: Vec<u32>,
    pub x_scale: f64,
    pub y_scale: f64,
    pub y_centre: f64,
    /// The least size that a position counts as having.
    near_zero: f64,
}

/// When a solver stops.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub tol: f64,
    pub max_iter: usize,
}

/// A fit in the units of its series.
pub(super) struct Fit {
    pub curve: Curve,
    pub rss: f64,
    pub objective: f64,
    pub gap: f64,
    pub steps: usize,
    pub converged: bool,
}

/// A solver that starts each fit from the one before.
pub(super) trait Path: Send {
    /// The least fusion that leaves no knot.
    fn largest_fusion(&mut self, exec: &Exec) -> Result<f64>;

    fn fit(&mut self, fusion: f64, limits: Limits, exec: &Exec) -> Result<Fit>;
}

impl Rows {
    pub fn new(mut x: Vec<f64>, mut y: Vec<f64>, weights: Option<Vec<f64>>) -> Self {
        let [low, high] = simd::range(&x);
        let (y_centre, spread) = stats::mean_and_sd(&y, weights.as_deref());
        let [x_scale, y_scale] = [high - low, spread].map(stats::power_of_two_near);
        x.iter_mut().for_each(|x| *x /= x_scale);
        y.iter_mut().for_each(|y| *y = (*y - y_centre) / y_scale);
        let (weights, order) = (weights.unwrap_or_else(|| vec![1.0; y.len()]), sort::argsort(&x));
        let bulk = x[order[3 * x.len() / 4] as usize] - x[order[x.len() / 4] as usize];
        let near_zero = NEAR_ZERO * if bulk > 0.0 { bulk.max(TIED) } else { 1.0 };
        Self { x, y, weights, order, x_scale, y_scale, y_centre, near_zero }
    }

    /// The distance from the position `x` within which another is the same.
    pub fn resolution(&self, x: f64) -> f64 {
        TIED * x.abs().clamp(self.near_zero, 1.0)
    }

    /// The rows that `keep` accepts, at least one. Those at one position become one point, at their
    /// mean.
    pub fn series(&self, keep: &dyn Fn(usize) -> bool) -> Series {
        let mut series = Series::default();
        for row in self.order.iter().map(|&row| row as usize).filter(|&row| keep(row)) {
            let (x, y, weight) = (self.x[row], self.y[row], self.weights[row]);
            if let Some(last) =
                series.len().checked_sub(1).filter(|&last| x - series.x[last] <= self.resolution(x))
            {
                let (total, away) = (series.weights[last] + weight, y - series.y[last]);
                series.scatter += away * away * weight * (series.weights[last] / total);
                series.y[last] += away * (weight / total);
                series.weights[last] = total;
            } else {
                series.x.push(x);
                series.y.push(y);
                series.weights.push(weight);
            }
        }
        let x = &series.x;
        let dwarfs = |point: usize, first: usize| {
            let beside = x.get(first..).and_then(<[f64]>::first_chunk::<4>);
            beside.is_some_and(|beside| x[point] - x[point - 1] > EMPTY * (beside[3] - beside[0]))
        };
        series.shores =
            (1..x.len()).filter(|&at| dwarfs(at, at) || dwarfs(at, at.wrapping_sub(4))).collect();
        series.range = simd::range(&series.y);
        series.rounding = ROUNDING * ROUNDING * simd::sum(&series.weights);
        series.x.extend([series.x[series.len() - 1]; MAX_DEGREE]);
        series
    }
}

impl Series {
    pub fn len(&self) -> usize {
        self.y.len()
    }

    /// The positions from `point` on, which centre the basis of a piece that starts there.
    #[inline(always)]
    pub fn centres<const M: usize>(&self, point: usize) -> [f64; M] {
        *self.x[point..].first_chunk().expect("the positions are padded")
    }

    /// The points of the piece at `at`.
    #[inline]
    pub fn points_of<T, const M: usize>(&self, pieces: &[Piece<T, M>], at: usize) -> Range<usize> {
        pieces[at].start..pieces.get(at + 1).map_or(self.len(), |next| next.start)
    }

    pub fn pieces_per_task(&self, pieces: usize) -> usize {
        (pieces * TASK_POINTS).div_ceil(self.len())
    }

    /// The solver for `degree`, or for the highest degree that so few points determine.
    pub fn path(&self, degree: usize) -> Box<dyn Path + '_> {
        match degree.min(self.len() - 1) {
            0 => Box::new(Steps(self)),
            1 => Box::new(ActiveSet::<f64, 2>::new(self)),
            2 => Box::new(ActiveSet::<f64, 3>::new(self)),
            _ => Box::new(ActiveSet::<f64, 4>::new(self)),
        }
    }
}

/// Degree 0, which is the fused chain. A step lies midway between the points on its two sides.
struct Steps<'a>(&'a Series);

impl Path for Steps<'_> {
    fn largest_fusion(&mut self, _: &Exec) -> Result<f64> {
        let Series { y, weights, .. } = self.0;
        let mean = stats::mean(y, Some(weights));
        let residuals: Vec<f64> =
            y.iter().zip(weights).map(|(y, weight)| weight * (y - mean)).collect();
        Ok(FusedProx::new(&Graph::chain(y.len(), None)?).dual_norm(&residuals, 0.0, 1.0))
    }

    fn fit(&mut self, fusion: f64, _: Limits, exec: &Exec) -> Result<Fit> {
        let Series { x, y, weights, .. } = self.0;
        let chain = Chain { y, weights: Some(weights), edge_weights: None, fusion, ends: [0.0; 2] };
        let mut values = vec![0.0; y.len()];
        let tally = runs::solve(&chain, exec, &mut values)?;
        let Segments { starts: firsts, values: coefficients, .. } =
            tally.partition.segments(&values);
        // A start belongs to the piece before it, so it must stay below the next point.
        let between = |first: usize| x[first - 1].midpoint(x[first]).min(x[first].next_down());
        let starts =
            firsts.iter().map(|&first| if first == 0 { x[0] } else { between(first) }).collect();

        Ok(Fit {
            curve: Curve { degree: 0, unit: 1.0, starts, coefficients, knots: None },
            rss: tally.rss,
            objective: tally.objective(fusion),
            gap: tally.gap,
            steps: 1,
            converged: true,
        })
    }
}
