//! The training rows that correct predictions, and the distance between rows.
//!
//! The distance is a sum over all columns: min(1, |difference| / (5 sd)) for a number, and 2 / L
//! for a mismatch between L levels. Placing level c at 2 c / L makes both min(cap, |difference|).

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use super::nearest::{Nearest, STEPS};
use super::screen::Screen;
use crate::error::intact;
use crate::kdtree::{Collector, Distance, KdTree};
use crate::num::{memory, sort, stats};
use crate::{Exec, Feature, Result, Schema, Training};

/// A numeric difference of this many standard deviations counts in full.
const FULL_SDS: f64 = 5.0;
/// With more columns than this, scanning blocks of rows beats descending the tree.
const TREE_DIMS: usize = 5;
const LEAF_SIZE: usize = 32;

/// The distinct training rows.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Instances {
    /// Coded values, one column after another.
    #[serde(with = "crate::serial::reals")]
    pub x: Vec<f64>,
    /// The weighted mean target of each row's copies.
    pub y: Vec<f64>,
    /// The number of copies.
    pub counts: Vec<u32>,
    /// Their total weight.
    pub weights: Vec<f64>,
}

impl Instances {
    /// Merges equal rows, so that a search costs no more for a million copies than for one.
    pub fn new(training: &Training) -> Result<Self> {
        let compare = |a: &u32, b: &u32| {
            let order = |column| {
                let [a, b] = [*a, *b].map(|row| training.column(column)[row as usize]);
                if a.is_nan() || b.is_nan() {
                    return a.is_nan().cmp(&b.is_nan());
                }
                sort::key(a).cmp(&sort::key(b))
            };
            (0..training.width()).map(order).find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
        };
        let mut order: Vec<u32> = (0..training.rows as u32).collect();
        order.sort_by(compare);
        let (mut merged, mut firsts) = (Self::default(), Vec::new());
        for copies in order.chunk_by(|a, b| compare(a, b).is_eq()) {
            let (first, rows) = (copies[0] as usize, copies.iter().map(|&row| row as usize));
            let weight: f64 = rows.clone().map(|row| training.weight(row)).sum();
            let offsets =
                rows.map(|row| training.weight(row) * (training.y[row] - training.y[first]));
            merged.y.push(training.y[first] + offsets.sum::<f64>() / weight);
            merged.counts.push(copies.len() as u32);
            merged.weights.push(weight);
            firsts.push(first);
        }
        merged.x = memory::matrix(firsts.len(), training.width(), "the neighbours")?;
        for (column, out) in merged.x.chunks_mut(firsts.len()).enumerate() {
            out.iter_mut().zip(&firsts).for_each(|(to, &row)| *to = training.column(column)[row]);
        }
        Ok(merged)
    }

    pub fn check(&self, schema: &Schema) -> Result<()> {
        let rows = self.y.len();
        let whole = rows > 0 && self.counts.len() == rows && self.weights.len() == rows;
        let cells = rows.checked_mul(schema.width());
        intact(whole && cells == Some(self.x.len()), "training rows of equal length")?;
        let positive = !self.counts.contains(&0) && self.weights.iter().all(|&weight| weight > 0.0);
        intact(positive, "positive counts and weights of training rows")?;
        // Weights have mean 1, so none exceeds the most rows there can be. Larger ones overflow.
        let relative = self.weights.iter().all(|&weight| weight <= f64::from(u32::MAX));
        intact(relative, "weights of training rows that are relative to their mean")?;
        let inside = |(column, feature): (&[f64], &Feature)| {
            let [low, high] = feature.range();
            column.iter().all(|value| value.is_nan() || (low..=high).contains(value))
        };
        intact(self.x.chunks(rows).zip(schema.features()).all(inside), "training rows in range")
    }
}

/// The map from a column's coded values to its coordinate.
#[derive(Clone, Copy, Debug)]
struct Axis {
    column: usize,
    fill: f64,
    centre: f64,
    unit: f64,
}

impl Axis {
    #[inline(always)]
    fn place(&self, value: f64) -> f64 {
        ((if value.is_nan() { self.fill } else { value }) - self.centre) / self.unit
    }
}

/// The most that each axis adds to a distance.
#[derive(Debug)]
struct Caps(Vec<f64>);

impl Distance for Caps {
    #[inline(always)]
    fn term(&self, axis: usize, query: f64, point: f64) -> f64 {
        let (difference, cap) = ((query - point).abs(), self.0[axis]);
        if difference < cap { difference } else { cap }
    }
}

#[derive(Debug)]
enum Search {
    Tree(KdTree),
    Screen(Screen),
}

/// Instances arranged for searches. A *position* is a row's place in this arrangement.
#[derive(Debug)]
pub(super) struct Space {
    axes: Vec<Axis>,
    caps: Caps,
    search: Search,
    /// The instance at each position.
    pub order: Vec<u32>,
    counts: Vec<u32>,
    weights: Vec<f64>,
    /// The mean distance between two training rows. No farther row is a neighbour.
    reach: f64,
}

impl Space {
    pub fn new(instances: &Instances, schema: &Schema, exec: &Exec) -> Result<Self> {
        let rows = instances.y.len();
        let counts: Vec<f64> = instances.counts.iter().map(|&count| count.into()).collect();
        memory::check(20.0 * instances.x.len() as f64, "the neighbours")?;
        let columns = instances.x.chunks(rows).zip(schema.features()).enumerate();
        let exec = &exec.sized(30.0 * instances.x.len() as f64);
        let placed = exec.each(columns, |(column, (values, feature))| {
            let (axis, cap) = axis_for(column, values, feature, &counts);
            let places: Vec<f64> = values.iter().map(|&value| axis.place(value)).collect();
            Ok((axis, cap, mean_distance(&places, &counts, cap), places))
        })?;
        if let Some(at) = placed.iter().position(|axis| axis.3.iter().any(|x| !x.is_finite())) {
            let name = schema.features()[at].name();
            let cause = format!("distances between neighbours overflow in column {name:?}");
            return Err(crate::Error::Data(format!("{cause}; rescale it")));
        }
        // A constant column tells no rows apart, and has no spread to measure a new value by.
        let varies = |axis: &&(Axis, f64, f64, Vec<f64>)| axis.2 > 0.0 || rows == 1;
        let placed: Vec<_> = match placed.iter().any(|axis| varies(&axis)) {
            true => placed.iter().filter(varies).collect(),
            false => placed.iter().collect(),
        };
        let caps = Caps(placed.iter().map(|axis| axis.1).collect());
        let columns: Vec<&[f64]> = placed.iter().map(|axis| &axis.3[..]).collect();
        let tree = KdTree::new(&columns, LEAF_SIZE, &caps, exec)?;
        Ok(Self {
            axes: placed.iter().map(|axis| axis.0).collect(),
            order: tree.order().to_vec(),
            counts: tree.permuted(&instances.counts),
            weights: tree.permuted(&instances.weights),
            reach: placed.iter().map(|axis| axis.2).sum(),
            search: match tree.dims() <= TREE_DIMS {
                true => Search::Tree(tree),
                false => Search::Screen(Screen::new(&tree, &caps.0)),
            },
            caps,
        })
    }

    /// The rough time of one search, in nanoseconds.
    pub fn cost(&self) -> f64 {
        match self.search {
            Search::Tree(_) => 1000.0,
            Search::Screen(_) => {
                1000.0 + (self.axes.len() * (100 + self.order.len())) as f64 / 40.0
            }
        }
    }

    /// The rows that can be among the `count` nearest to one whose coded values `entry` gives,
    /// but for the one at position `without`.
    pub fn nearest(
        &self,
        entry: impl Fn(usize) -> f64,
        count: usize,
        without: Option<usize>,
    ) -> Nearest<'_> {
        let mut query = super::screen::Query::new();
        query.extend(self.axes.iter().map(|axis| axis.place(entry(axis.column))));
        let reach = (self.reach * STEPS).floor() / STEPS;
        let mut nearest = Nearest::new(count, reach, &self.counts, &self.weights, without);
        match &self.search {
            Search::Tree(tree) => tree.search(&query, &self.caps, &mut nearest),
            Search::Screen(screen) => {
                for position in screen.candidates(&query, nearest.clone()).positions() {
                    let distance = screen.distance(position, &query, &self.caps.0);
                    if distance <= nearest.radius() {
                        nearest.offer(position, distance);
                    }
                }
            }
        }
        nearest
    }
}

/// A column's axis, and the most that it adds to a distance.
fn axis_for(column: usize, values: &[f64], feature: &Feature, counts: &[f64]) -> (Axis, f64) {
    if let Some(levels) = feature.levels() {
        // A gap is one more level.
        let count = (levels.len() + usize::from(feature.has_gaps())).max(2) as f64;
        let axis =
            Axis { column, fill: levels.len() as f64, centre: count / 2.0, unit: count / 2.0 };
        return (axis, 2.0 / count);
    }
    let fill = feature.typical();
    let filled: Vec<f64> = values.iter().map(|&v| if v.is_nan() { fill } else { v }).collect();
    let (centre, sd) = stats::mean_and_sd(&filled, Some(counts));
    let rows: f64 = counts.iter().sum();
    let unit = FULL_SDS * sd * (rows / (rows - 1.0).max(1.0)).sqrt();
    (Axis { column, fill, centre, unit: if unit > 0.0 { unit } else { 1.0 } }, 1.0)
}

/// The mean of min(cap, |difference|) over all pairs of different rows, by a sliding window.
fn mean_distance(places: &[f64], counts: &[f64], cap: f64) -> f64 {
    let sorted: Vec<[f64; 2]> = sort::argsort(places)
        .iter()
        .map(|&row| [places[row as usize], counts[row as usize]])
        .collect();
    let origin = sorted.first().map_or(0.0, |first| first[0]);
    let (mut start, mut total, mut far, mut near, mut near_sum) = (0, 0.0, 0.0, 0.0, 0.0);
    for &[place, count] in &sorted {
        while place - sorted[start][0] > cap {
            let [left_behind, copies] = sorted[start];
            (far, near) = (far + copies, near - copies);
            near_sum -= copies * (left_behind - origin);
            start += 1;
        }
        total += count * (far * cap + near * (place - origin) - near_sum);
        (near, near_sum) = (near + count, near_sum + count * (place - origin));
    }
    let rows = far + near;
    2.0 * total / (rows * (rows - 1.0)).max(1.0)
}
