//! Bounds on a density, kept by reflection: mass that would cross a bound folds back inside.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::bandwidth::Scale;
use super::estimate::{Engine, Settings};
use super::log_add;
use super::points::Points;
use crate::error::require;
use crate::kernel::{Kernel, Metric};
use crate::num::memory;
use crate::{Error, Result, Training};

/// The most mirror images that one query may need.
const MAX_IMAGES: f64 = 1e5;
/// All the images whose kernels have decayed by this much are lost in rounding together.
const NEGLIGIBLE_DECAY: f64 = 45.0;

/// A lower and an upper bound; `None` or an infinity leaves that side open.
pub type Interval = [Option<f64>; 2];

/// Where a density may be positive.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(
    untagged,
    expecting = "expected a pair (low, high), or one such pair or None for each column"
)]
pub enum Bounds {
    /// The same interval for every column.
    All(Interval),
    /// An interval, or none, for each column.
    PerColumn(Vec<Option<Interval>>),
}

/// A checked interval for each column.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct Region(Vec<Interval>);

impl Region {
    /// The region, if any side is closed. Every training row must lie within it.
    pub fn new(bounds: &Bounds, training: &Training) -> Result<Option<Self>> {
        let given = match bounds {
            Bounds::All(interval) => vec![*interval; training.width()],
            Bounds::PerColumn(each) => {
                each.iter().map(|interval| interval.unwrap_or_default()).collect()
            }
        };
        let closed = |[low, high]: Interval| {
            [low.filter(|&x| x != f64::NEG_INFINITY), high.filter(|&x| x != f64::INFINITY)]
        };
        let region = Self(given.into_iter().map(closed).collect());
        region.check(training.width())?;
        for (axis, feature) in training.schema.features().iter().enumerate() {
            let [low, high] = region.ends(axis);
            if let Some(&value) = feature.range().iter().find(|value| !(low..=high).contains(value))
            {
                let row =
                    training.column(axis).iter().position(|&x| x == value).unwrap_or_default();
                let (name, row) = (feature.name(), training.original_row(row));
                return Err(Error::Data(format!(
                    "column {name:?} has {value} in row {row}, outside the bounds ({low}, {high})"
                )));
            }
        }
        Ok(region.0.iter().flatten().any(Option::is_some).then_some(region))
    }

    pub fn check(&self, dims: usize) -> Result<()> {
        require(
            self.0.len() == dims,
            "bounds",
            &format!("one pair, or one for each of {dims} columns"),
            self.0.len(),
        )?;
        (0..dims)
            .map(|axis| self.ends(axis))
            .try_for_each(|[low, high]| require(low < high, "bounds", "ascending", (low, high)))
    }

    /// Refuses what reflection cannot serve, or not in reasonable time.
    pub fn admit(&self, scale: &Scale, settings: Settings) -> Result<()> {
        if settings.metric == Metric::Haversine || matches!(scale, Scale::Matrix(_)) {
            return Err(Error::Data(
                "bounds need a flat metric and a scalar or per-column bandwidth".into(),
            ));
        }
        let images = |axis: usize| match self.0[axis] {
            [Some(_), Some(_)] => 1.0 + 2.0 * self.folds(axis, settings.kernel, scale.along(axis)),
            [None, None] => 1.0,
            _ => 2.0,
        };
        let images: f64 = (0..self.0.len()).map(images).product();
        if images > MAX_IMAGES {
            return Err(Error::TooLarge(format!(
                "these bounds need {images:.1e} reflections of each query, and the limit is {MAX_IMAGES}; \
                 bound fewer columns, or use a bandwidth that is small beside the intervals"
            )));
        }
        Ok(())
    }

    /// The bounds of one column, infinite where open.
    #[inline]
    pub fn ends(&self, axis: usize) -> [f64; 2] {
        [self.0[axis][0].unwrap_or(f64::NEG_INFINITY), self.0[axis][1].unwrap_or(f64::INFINITY)]
    }

    /// How many times the kernel can cross a column's interval.
    fn folds(&self, axis: usize, kernel: Kernel, bandwidth: f64) -> f64 {
        let [low, high] = self.ends(axis);
        (kernel.reach(NEGLIGIBLE_DECAY) * bandwidth / (high - low)).ceil().max(1.0)
    }

    /// The images of `x` beyond one side (0 or 1) of a column's interval, nearest first.
    #[inline]
    fn images(&self, axis: usize, side: usize, x: f64) -> impl Iterator<Item = f64> + use<> {
        let ends = self.ends(axis);
        let (near, far) = (ends[side], ends[1 - side]);
        let count = if near.is_infinite() {
            0
        } else if far.is_infinite() {
            1
        } else {
            usize::MAX
        };
        (0..count).map(move |fold| {
            let shift =
                if fold == 0 { 0.0 } else { fold.next_multiple_of(2) as f64 * (near - far) };
            shift + if fold % 2 == 0 { near + (near - x) } else { x }
        })
    }

    /// The point inside that `x` is an image of.
    pub fn fold(&self, axis: usize, x: f64) -> f64 {
        let [low, high] = self.ends(axis);
        let (near, beyond) = if x < low { (low, low - x) } else { (high, x - high) };
        if beyond <= 0.0 {
            return x;
        }
        let beyond = beyond % (2.0 * (high - low));
        let depth = beyond.min(2.0 * (high - low) - beyond);
        (if near == low { low + depth } else { high - depth }).clamp(low, high)
    }

    /// The points, followed by all their images within `reach` of the region along each axis.
    pub fn mirrored(&self, points: &Points, reach: &[f64]) -> Result<Points> {
        self.with_images(points, reach, true)
    }

    /// As [`mirrored`](Self::mirrored), without images of images, whose number can be exponential.
    pub fn mirrored_once(&self, points: &Points, reach: &[f64]) -> Result<Points> {
        self.with_images(points, reach, false)
    }

    fn with_images(&self, points: &Points, reach: &[f64], repeated: bool) -> Result<Points> {
        let mut columns: Vec<Vec<f64>> =
            points.columns().into_iter().map(<[f64]>::to_vec).collect();
        columns.extend(points.weights.clone());
        for (axis, &reach) in reach.iter().enumerate() {
            let (ends, rows) =
                (self.ends(axis), if repeated { columns[0].len() } else { points.rows });
            let most = if repeated { (reach / (ends[1] - ends[0])).ceil().max(1.0) } else { 1.0 };
            memory::check(16.0 * most * (rows * columns.len()) as f64, "the points' reflections")?;
            for (row, side) in (0..rows).flat_map(|row| [(row, 0), (row, 1)]) {
                let images = self.images(axis, side, columns[axis][row]).take(most as usize);
                for image in images.take_while(|image| (image - ends[side]).abs() <= reach) {
                    for (index, column) in columns.iter_mut().enumerate() {
                        column.push(if index == axis { image } else { column[row] });
                    }
                }
            }
        }
        let weights = points.weights.as_ref().and_then(|_| columns.pop());
        Ok(Points { rows: columns[0].len(), values: columns.concat(), weights })
    }

    /// The log density at `point`, given its value `plain` without the bounds.
    pub fn log_density(&self, engine: &Engine, scale: &Scale, point: &[f64], plain: f64) -> f64 {
        let inside =
            |(axis, x): (usize, &f64)| (self.ends(axis)[0]..=self.ends(axis)[1]).contains(x);
        // No image is nearer to a data point than the query itself is.
        if plain == f64::NEG_INFINITY || !point.iter().enumerate().all(inside) {
            return f64::NEG_INFINITY;
        }
        let options = engine.sum.options();
        // Past this, all the weight at once is lost in the tolerance, with room for many images.
        let decay = -(plain + engine.log_mass) - (1e-3 * options.rtol.max(f64::EPSILON)).ln();
        let walk =
            Images { region: self, engine, scale, point, reach: options.kernel.reach(decay) };
        let mut total = plain;
        walk.add(0, 0.0, false, &mut SmallVec::<[f64; 16]>::from_slice(point), &mut total);
        total
    }

    /// The share of a one-dimensional density below `x`, given that function without the bounds.
    pub fn share_below(
        &self,
        x: f64,
        kernel: Kernel,
        bandwidth: f64,
        plain: impl Fn(f64) -> f64,
    ) -> f64 {
        let [low, high] = self.ends(0);
        if x <= low || x >= high {
            return f64::from(x > low);
        }
        // The images of (low, x) are the stretches between every other pair of the images of x.
        let folds = self.folds(0, kernel, bandwidth) as usize;
        let sign = |fold: usize| if fold.is_multiple_of(2) { -1.0 } else { 1.0 };
        let left = self
            .images(0, 0, x)
            .take(folds)
            .enumerate()
            .map(|(fold, image)| sign(fold) * plain(image));
        let right = self
            .images(0, 1, x)
            .take(folds)
            .enumerate()
            .map(|(fold, image)| sign(fold) * (plain(image) - 1.0));
        (plain(x) + left.sum::<f64>() + right.sum::<f64>()).clamp(0.0, 1.0)
    }
}

/// The search for the images of one query that are within `reach` bandwidths of the region.
struct Images<'a> {
    region: &'a Region,
    engine: &'a Engine,
    scale: &'a Scale,
    point: &'a [f64],
    reach: f64,
}

impl Images<'_> {
    /// Adds every image that agrees with `image` before `axis`; those axes put it `distance` outside.
    fn add(&self, axis: usize, distance: f64, moved: bool, image: &mut [f64], total: &mut f64) {
        let Some(axis) = (axis..image.len()).find(|&axis| self.region.0[axis] != [None; 2]) else {
            if moved {
                let mut log = [0.0];
                self.engine.log_density(&mut log, |_, axis| image[axis]);
                *total = log_add(*total, log[0]);
            }
            return;
        };
        image[axis] = self.point[axis];
        self.add(axis + 1, distance, moved, image, total);
        let (kernel, bandwidth) = (self.engine.sum.options().kernel, self.scale.along(axis));
        let folds = self.region.folds(axis, kernel, bandwidth) as usize;
        for (side, end) in self.region.ends(axis).into_iter().enumerate() {
            for x in self.region.images(axis, side, self.point[axis]).take(folds) {
                let outside = (x - end).abs() / bandwidth;
                let distance = match self.engine.sum.sources().metric() {
                    Metric::Manhattan => distance + outside,
                    Metric::Chebyshev => distance.max(outside),
                    _ => (distance * distance + outside * outside).sqrt(),
                };
                if distance > self.reach {
                    break;
                }
                image[axis] = x;
                self.add(axis + 1, distance, true, image, total);
            }
        }
    }
}
