//! The points of a kernel sum, with everything about them that no bandwidth changes.

use std::ops::Range;
use std::sync::OnceLock;

use super::moments::Moments;
use crate::kdtree::{KdTree, LINE, Manhattan};
use crate::kernel::Metric;
use crate::kernel::metric::on_sphere;
use crate::{Error, Exec, Result};

/// Weighted points, with any number of value columns, arranged for [`KernelSum`](super::KernelSum).
/// One `Sources` serves every kernel and bandwidth.
#[derive(Debug)]
pub struct Sources {
    pub(super) tree: KdTree,
    pub(super) metric: Metric,
    /// Only equal points share a larger leaf than this.
    pub(super) leaf_size: usize,
    /// The weights, then weight × value for each value column; in tree order, and padded.
    loads: Vec<Vec<f64>>,
    /// The sum of each load over each node.
    totals: Vec<f64>,
    moments: OnceLock<Moments>,
}

impl Sources {
    /// Arranges the points in `columns`. Each has a positive weight (1 by default) and a signed
    /// number in each of `values`.
    ///
    /// # Errors
    /// If there is no point, lengths differ, a number is not finite, a weight is not positive, the
    /// haversine metric is not given two columns, or the work is cancelled.
    pub fn new(
        columns: &[&[f64]],
        weights: Option<&[f64]>,
        values: &[&[f64]],
        metric: Metric,
        exec: &Exec,
    ) -> Result<Self> {
        Self::with_leaf_size(columns, weights, values, metric, None, exec)
    }

    /// As [`new`](Self::new), with a chosen number of points in a leaf of the tree.
    ///
    /// # Errors
    /// As for [`new`](Self::new).
    pub fn with_leaf_size(
        columns: &[&[f64]],
        weights: Option<&[f64]>,
        values: &[&[f64]],
        metric: Metric,
        leaf_size: Option<usize>,
        exec: &Exec,
    ) -> Result<Self> {
        check(columns, weights, values, metric)?;
        // Boxes rule out less as the dimension grows, so fewer of them are worth testing.
        let leaf_size = leaf_size.unwrap_or(match columns.len() {
            1 => 64,
            2..=4 => 256,
            _ => 512,
        });
        let tree = if metric == Metric::Haversine {
            let points = columns[0].iter().zip(columns[1]).map(|(&a, &b)| on_sphere(a, b));
            let (x, y, z): (Vec<_>, Vec<_>, Vec<_>) = points.map(Into::into).collect();
            KdTree::new(&[&x, &y, &z], leaf_size, &Manhattan, exec)?
        } else {
            KdTree::new(columns, leaf_size, &Manhattan, exec)?
        };
        let load = |values: Option<&[f64]>| {
            let at = |column: Option<&[f64]>, row| column.map_or(1.0, |c| c[row as usize]);
            let products = tree.order().iter().map(|&row| at(weights, row) * at(values, row));
            products.chain([0.0; LINE]).collect::<Vec<f64>>()
        };
        let loads: Vec<_> =
            [None].into_iter().chain(values.iter().copied().map(Some)).map(load).collect();
        let width = loads.len();
        let mut totals = vec![0.0; tree.node_count() * width];
        for node in (0..tree.node_count()).rev() {
            for (column, load) in loads.iter().enumerate() {
                totals[node * width + column] = match tree.children(node) {
                    Some(halves) => halves.iter().map(|half| totals[half * width + column]).sum(),
                    None => load[tree.range(node)].iter().sum(),
                };
            }
        }
        if totals.iter().any(|total| !total.is_finite()) {
            return Err(Error::Data(
                "the weights and values are too large to add up; rescale them".into(),
            ));
        }
        Ok(Self { tree, metric, leaf_size, loads, totals, moments: OnceLock::new() })
    }

    /// The tree of the points. For the haversine metric it holds them as 3-D unit vectors.
    pub fn tree(&self) -> &KdTree {
        &self.tree
    }

    /// How distances are measured.
    #[inline]
    pub fn metric(&self) -> Metric {
        self.metric
    }

    /// The weights, in tree order.
    pub fn weights(&self) -> &[f64] {
        &self.loads[0][..self.tree.len()]
    }

    /// The sum of the weights.
    #[inline]
    pub fn total_weight(&self) -> f64 {
        self.totals[0]
    }

    /// The number of columns in a query.
    pub fn dims(&self) -> usize {
        if self.metric == Metric::Haversine { 2 } else { self.tree.dims() }
    }

    /// One for the weights, and one for each value column.
    #[inline]
    pub(super) fn width(&self) -> usize {
        self.loads.len()
    }

    #[inline]
    pub(super) fn load(&self, column: usize) -> &[f64] {
        &self.loads[column]
    }

    /// A load at `positions`, extended by arbitrary finite numbers to whole lines.
    #[inline(always)]
    pub(super) fn padded(&self, column: usize, positions: &Range<usize>) -> &[f64] {
        &self.loads[column][positions.start..][..positions.len().next_multiple_of(LINE)]
    }

    #[inline]
    pub(super) fn totals(&self, node: usize) -> &[f64] {
        &self.totals[node * self.width()..][..self.width()]
    }

    /// The moments of the nodes of a one-dimensional tree, computed when first needed.
    pub(super) fn moments(&self) -> &Moments {
        self.moments.get_or_init(|| Moments::new(self))
    }
}

pub(super) fn check(
    columns: &[&[f64]],
    weights: Option<&[f64]>,
    values: &[&[f64]],
    metric: Metric,
) -> Result<()> {
    let len = columns.first().map_or(0, |column| column.len());
    if len == 0 {
        return Err(Error::Data("a kernel sum needs at least one point and one column".into()));
    }
    metric.check_dims(columns.len())?;
    for (name, group) in [("points", columns), ("weights", weights.as_slice()), ("values", values)]
    {
        check_columns(name, group, len)?;
    }
    match weights.unwrap_or_default().iter().position(|&weight| weight <= 0.0) {
        Some(row) => Err(Error::Data(format!("the weight in row {row} is not positive"))),
        None => Ok(()),
    }
}

/// Checks that each column holds `len` finite numbers.
pub(crate) fn check_columns(name: &str, columns: &[&[f64]], len: usize) -> Result<()> {
    for (index, column) in columns.iter().enumerate() {
        if column.len() != len {
            let found = column.len();
            return Err(Error::Data(format!("the {name} have {found} rows; expected {len}")));
        }
        if let Some(row) = column.iter().position(|value| !value.is_finite()) {
            return Err(Error::Data(format!(
                "the {name} hold {} in row {row}, column {index}; only finite numbers are accepted",
                column[row]
            )));
        }
    }
    Ok(())
}
