//! The checked data of a signal problem.

use std::borrow::Cow;

use crate::num::simd::vectorize;
use crate::num::{memory, stats};
use crate::sparse::prox::Graph;
use crate::{Error, Exec, Result};

/// Larger values and weights are refused, so that no sum of their products overflows.
const LARGEST_VALUE: f64 = 1e200;
const LARGEST_WEIGHT: f64 = 1e90;
const TASK_POINTS: usize = 1 << 17;

/// A signal whose values are all finite. A gap has weight zero, and the mean as its value.
pub(super) struct Observed<'a> {
    pub y: Cow<'a, [f64]>,
    pub weights: Option<Cow<'a, [f64]>>,
    pub has_gaps: bool,
    /// Whether every point that is not a gap has weight one.
    pub unit_weights: bool,
}

impl<'a> Observed<'a> {
    pub fn new(
        y: &'a [f64],
        weights: Option<&'a [f64]>,
        graph: &Graph,
        exec: &Exec,
    ) -> Result<Self> {
        let n = y.len();
        if n == 0 {
            return Err(Error::Data("y is empty, but at least 1 point is needed".into()));
        }
        for (name, found) in
            [("the graph", graph.nodes()), ("weights", weights.map_or(n, <[f64]>::len))]
        {
            if found != n {
                return Err(Error::Data(format!("{name} has {found} points, but y has {n}")));
            }
        }
        memory::check(20.0 * n as f64, "the fused signal")?;
        let unit_weights = weights.is_none();
        let complete = all_within(y, [-LARGEST_VALUE, LARGEST_VALUE], exec)?
            && weights.map_or(Ok(true), |weights| {
                all_within(weights, [f64::MIN_POSITIVE, LARGEST_WEIGHT], exec)
            })?;
        if complete {
            return Ok(Self {
                y: y.into(),
                weights: weights.map(Cow::from),
                has_gaps: false,
                unit_weights,
            });
        }
        let (mut filled, mut kept) = (memory::zeros(n), memory::zeros(n));
        for (point, &value) in y.iter().enumerate() {
            let weight = weights.map_or(1.0, |weights| weights[point]);
            if !(0.0..=LARGEST_WEIGHT).contains(&weight) {
                return Err(Error::Data(format!(
                    "weights must lie between 0 and {LARGEST_WEIGHT:e}, but point {point} has {weight:?}"
                )));
            }
            if weight.is_normal() && value.abs() > LARGEST_VALUE {
                return Err(Error::Data(format!(
                    "y is {value:?} at point {point}, but must be finite (at most {LARGEST_VALUE:e} in size), or NaN for a gap"
                )));
            }
            let seen = u64::from(weight.is_normal() & !value.is_nan()).wrapping_neg();
            [filled[point], kept[point]] =
                [value, weight].map(|each| f64::from_bits(each.to_bits() & seen));
        }
        if kept.iter().all(|&weight| weight == 0.0) {
            return Err(Error::Data(
                "every point is NaN or has weight zero; at least one must be observed".into(),
            ));
        }
        let mean = stats::mean(&filled, Some(&kept));
        for (value, &weight) in filled.iter_mut().zip(&kept) {
            *value = if weight == 0.0 { mean } else { *value };
        }
        Ok(Self { y: filled.into(), weights: Some(kept.into()), has_gaps: true, unit_weights })
    }

    #[inline]
    pub fn weight(&self, point: usize) -> f64 {
        self.weights.as_ref().map_or(1.0, |weights| weights[point])
    }
}

fn all_within(values: &[f64], [low, high]: [f64; 2], exec: &Exec) -> Result<bool> {
    let within = exec.ranges(values.len(), TASK_POINTS, |range| {
        vectorize(
            #[inline(always)]
            || {
                values[range]
                    .iter()
                    .fold(true, |all, &value| all & (value >= low) & (value <= high))
            },
        )
    })?;
    Ok(within.into_iter().all(|within| within))
}
