//! The space in which distances are measured, and the training rows placed in it.

use std::borrow::Cow;
use std::f64::consts::FRAC_1_SQRT_2;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::exact::{FULL_DECAY, Lines, Places, Point, Scaled, Smoother, Span, terms};
use super::params::Settings;
use crate::kdtree::KdTree;
use crate::num::{memory, simd, sort};
use crate::{Error, Exec, Result, Schema};

/// A local fit with more terms would take about a second at each point.
const MAX_TERMS: usize = 1000;
/// A point further off than this many ranges, or a bandwidth of more, is treated as that far.
/// Nothing can tell the difference, and fourth powers stay finite.
const FAR: f64 = 1e30;
/// A range counts as at most this many bandwidths. That leaves room for a fill value such as
/// −3.4e38 beside ordinary values, and their fourth powers do not underflow.
const MAX_BANDWIDTHS: f64 = 1e60;

/// A numeric column, or the indicator of one level of a category.
#[derive(Clone, Copy, Debug)]
struct Axis {
    feature: usize,
    level: Option<f64>,
    /// Makes any two levels of a category 1 apart.
    factor: f64,
    extent: f64,
    limits: [f64; 2],
}

impl Axis {
    #[inline(always)]
    fn place(&self, coded: f64) -> f64 {
        match self.level {
            Some(level) => f64::from(u8::from(coded == level)),
            None => coded.clamp(self.limits[0], self.limits[1]),
        }
    }
}

/// The axes of a schema. A constant column has none, unless every column is constant.
#[derive(Clone, Debug, Default)]
pub struct Axes(Vec<Axis>);

impl Axes {
    pub fn new(schema: &Schema) -> Result<Self> {
        let mut axes = Vec::new();
        for (at, feature) in schema.features().iter().enumerate() {
            let [low, high] = feature.range();
            let extent = high - low;
            let numeric = Axis {
                feature: at,
                level: None,
                factor: 1.0,
                extent,
                limits: [low - FAR * extent, high + FAR * extent],
            };
            let indicator = |level: usize, factor| Axis {
                level: Some(level as f64),
                factor,
                extent: 1.0,
                ..numeric
            };
            match feature.levels().map(<[String]>::len) {
                None if extent == 0.0 => {}
                None if (1e-270..1e270).contains(&extent) => axes.push(numeric),
                None => {
                    let name = feature.name();
                    return Err(Error::Data(format!(
                        "column {name:?} has a range of {extent:e}; rescale it to between 1e-270 and 1e270"
                    )));
                }
                Some(0 | 1) => {}
                Some(2) => axes.push(indicator(1, 1.0)),
                Some(levels) => {
                    axes.extend((0..levels).map(|level| indicator(level, FRAC_1_SQRT_2)))
                }
            }
        }
        if axes.is_empty() {
            // No value is this level, so every row and every query lie at 0.
            axes.push(Axis {
                feature: 0,
                level: Some(f64::NAN),
                factor: 1.0,
                extent: 1.0,
                limits: [0.0; 2],
            });
        }
        Ok(Self(axes))
    }

    pub fn dims(&self) -> usize {
        self.0.len()
    }

    /// The feature of each axis.
    pub fn features(&self) -> impl Iterator<Item = usize> {
        self.0.iter().map(|axis| axis.feature)
    }

    /// The features that have an axis.
    pub fn varying(&self) -> Vec<usize> {
        let mut features: Vec<usize> = self.features().collect();
        features.dedup();
        features
    }

    /// The level that each axis indicates, or `None` for a numeric one.
    pub fn levels(&self) -> impl Iterator<Item = Option<f64>> {
        self.0.iter().map(|axis| axis.level)
    }

    /// Writes the point of a row whose features are `coded`.
    #[inline(always)]
    pub fn place(&self, coded: impl Fn(usize) -> f64, point: &mut [f64]) {
        point.iter_mut().zip(&self.0).for_each(|(to, axis)| *to = axis.place(coded(axis.feature)));
    }

    /// A point to [`place`](Self::place) rows in.
    pub fn origin(&self) -> Point {
        Point::from_elem(0.0, self.dims())
    }

    /// The distance in which each feature's `scale` counts as 1.
    pub fn distance(&self, scales: &[f64]) -> Scaled {
        let factor = |axis: &Axis| {
            (axis.factor / scales[axis.feature] * axis.extent).clamp(1.0 / FAR, MAX_BANDWIDTHS)
                / axis.extent
        };
        Scaled(self.0.iter().map(factor).collect())
    }
}

/// Refuses `values`, called `name`, if most are too small beside the largest to be told apart.
pub fn check_magnitudes(values: &[f64], name: impl Fn() -> String) -> Result<()> {
    /// Leaves a bandwidth 15 digits below the values within [`MAX_BANDWIDTHS`].
    const RATIO: f64 = 1e45;
    let [low, high] = simd::range(values);
    let extreme = if -low > high { low } else { high };
    let limit = extreme.abs() / RATIO;
    let dwarfed = values.iter().filter(|value| (value.abs() < limit) & (**value != 0.0)).count();
    if 2 * dwarfed > values.len() {
        return Err(Error::Data(format!(
            "{} holds {extreme:e}, over {RATIO:e} times most of its values; drop the rows if that marks a gap, or take logs",
            name()
        )));
    }
    Ok(())
}

/// If a column's range is too long for a mesh to resolve the bulk of its values, such as beside a
/// fill value, limits around those. They are so far out that no fit can tell a farther row from one
/// on a limit. A fixed bandwidth's `detail` need not be resolved; with a span it is 0.
pub fn resolvable(column: &[f64], [low, high]: [f64; 2], detail: f64) -> Option<[f64; 2]> {
    const SAMPLE: usize = 128;
    /// The range that is too long, and the distance of the limits, in widths of the bulk.
    const WIDTHS: [f64; 2] = [1e9, 1e7];
    let some: Vec<f64> = column.iter().copied().step_by((column.len() / SAMPLE) | 1).collect();
    let mut distinct = sort::sorted(&some);
    distinct.dedup();
    let [first, last] = [distinct.len() / 4, distinct.len() * 3 / 4].map(|rank| distinct[rank]);
    let width = detail.max(last - first);
    (width > 0.0 && high - low > WIDTHS[0] * width)
        .then(|| [low.max(first - WIDTHS[1] * width), high.min(last + WIDTHS[1] * width)])
}

/// The training rows of positive weight.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rows {
    /// The coded predictors, one column after another.
    pub x: Vec<f64>,
    pub y: Vec<f64>,
    /// Of mean 1, unless all are equal.
    pub weights: Option<Vec<f64>>,
    /// The factors on the weights that a robust fit ended with.
    pub robustness: Option<Vec<f64>>,
    /// The places in the caller's data of the rows of weight 0, ascending.
    pub dropped: Vec<usize>,
}

/// The mean of y, or a median if the fit is robust or outliers drag that, and its standard deviation. They standardise it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Response {
    pub centre: f64,
    pub scale: f64,
}

impl Rows {
    pub fn len(&self) -> usize {
        self.y.len()
    }

    pub fn column(&self, feature: usize) -> &[f64] {
        &self.x[feature * self.len()..][..self.len()]
    }

    /// Moves the values that a mesh could not resolve to their column's [`resolvable`] limits, and
    /// returns how many were thereby merged with a different one.
    pub fn draw_in(&mut self, details: impl Iterator<Item = f64>) -> usize {
        let mut merged = 0;
        for (column, detail) in self.x.chunks_mut(self.y.len()).zip(details) {
            let ends = simd::range(column);
            let Some([low, high]) = resolvable(column, ends, detail) else { continue };
            for value in column.iter_mut().filter(|value| !(low..=high).contains(*value)) {
                merged += usize::from(!ends.contains(value));
                *value = value.clamp(low, high);
            }
        }
        merged
    }

    /// The smoother of these rows under their prior weights.
    pub fn smoother(
        &self,
        (axes, response, settings): (&Axes, Response, &Settings),
        (scales, span): (&[f64], Option<f64>),
        exec: &Exec,
    ) -> Result<Smoother> {
        let span = span.map(|span| Span::new(span, self.len()));
        let reach = span.map_or(self.len(), |span| span.neighbours);
        let sizes = (0..=settings.degree).map(|degree| terms(axes.dims(), degree));
        if let Some(size) = sizes.rev().find(|&size| size <= reach).filter(|&size| size > MAX_TERMS)
        {
            return Err(Error::TooLarge(format!(
                "a local polynomial in {} columns and levels has {size} terms; the limit is {MAX_TERMS}, so lower the degree or use fewer",
                axes.dims()
            )));
        }
        memory::check(
            16.0 * axes.dims() as f64 * self.len() as f64,
            "a column for each predictor and level",
        )?;
        let placed = |axis: &Axis| match axis.level {
            None => Cow::Borrowed(self.column(axis.feature)),
            Some(_) => self.column(axis.feature).iter().map(|&coded| axis.place(coded)).collect(),
        };
        let columns: Vec<Cow<'_, [f64]>> = axes.0.iter().map(placed).collect();
        let columns: Vec<&[f64]> = columns.iter().map(|column| &**column).collect();
        // Larger leaves are quicker to build and to list, and a large neighbourhood hardly notices
        // their ragged edge. One sorted column is searched without the tree.
        let leaf = if axes.dims() == 1 {
            256
        } else {
            span.map_or(0, |span| span.neighbours / 64).clamp(64, 1024)
        };
        let distance = axes.distance(scales);
        let tree = Arc::new(KdTree::new(&columns, leaf, &distance, exec)?);
        let in_order = || tree.order().iter().map(|&row| row as usize);
        let (y, weights) = exec.sized(2.0 * self.len() as f64).join(
            || Lines::new(in_order().map(|row| (self.y[row] - response.centre) / response.scale)),
            || {
                Lines::new(
                    in_order().map(|row| self.weights.as_ref().map_or(1.0, |weights| weights[row])),
                )
            },
        );
        let weights = Arc::new(weights);
        let Settings { kernel, degree, .. } = *settings;
        let smoother = Smoother {
            tree,
            y: y.into(),
            priors: weights.clone(),
            weights,
            distance,
            kernel,
            span,
            degree,
            decay: FULL_DECAY,
            places: None,
            counts: None,
        };
        Ok(Smoother { places: Places::of(&smoother, exec)?.map(Arc::new), ..smoother })
    }

    /// Puts `values` from the tree's order into that of the caller's data, with `absent` for each
    /// row of weight 0.
    pub fn in_given_order(&self, tree: &KdTree, values: &[f64], absent: f64) -> Vec<f64> {
        let mut kept = in_row_order(tree, values).into_iter();
        let mut dropped = self.dropped.iter().peekable();
        let rows = 0..self.len() + self.dropped.len();
        rows.map(|row| {
            dropped.next_if_eq(&&row).map_or_else(|| kept.next(), |_| None).unwrap_or(absent)
        })
        .collect()
    }
}

/// Puts `values` from the tree's order into that of the rows.
pub fn in_row_order(tree: &KdTree, values: &[f64]) -> Vec<f64> {
    let mut ordered = vec![0.0; tree.len()];
    tree.order().iter().zip(values).for_each(|(&row, &value)| ordered[row as usize] = value);
    ordered
}
