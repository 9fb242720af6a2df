//! Kernel sums at the nodes of a regular grid, in one pass over the points and without a tree.

use std::ops::Range;
use std::sync::Arc;

use super::binning::Binning;
use super::lattice::{Lattice, MAX_DIMS};
use super::split::Split;
use super::{
    Budget, KernelSum, Options, POINTS_PER_CHECK, Sources, lattice_applies, sources, splat,
};
use crate::error::require;
use crate::kernel::{Kernel, Metric};
use crate::num::memory;
use crate::{Error, Exec, Result};

/// The most parts into which the points are split, each with sums of its own.
const MAX_PARTS: usize = 4;
/// The most numbers in one part's sums.
const MAX_CELLS: f64 = 6e6;

/// Evenly spaced nodes along one axis, with the kernel's bandwidth in that direction.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct GridAxis {
    /// The first node.
    pub first: f64,
    /// The last node.
    pub last: f64,
    /// The number of nodes, at least 2.
    pub count: usize,
    /// The bandwidth.
    pub bandwidth: f64,
}

impl GridAxis {
    /// The distance between nodes.
    #[inline]
    pub fn step(&self) -> f64 {
        (self.last - self.first) / (self.count - 1) as f64
    }

    /// The nodes.
    pub fn nodes(&self) -> Vec<f64> {
        let inner = (0..self.count - 1).map(|index| self.first + index as f64 * self.step());
        inner.chain([self.last]).collect()
    }

    pub(crate) fn check(&self) -> Result<()> {
        require(self.count >= 2, "n", "at least 2 nodes along each axis", self.count)?;
        let ends = (self.first, self.last);
        require(
            self.step().is_normal() && self.step() > 0.0,
            "limits",
            "finite and ascending",
            ends,
        )?;
        require(
            self.bandwidth.is_normal() && self.bandwidth > 0.0,
            "bandwidth",
            "positive",
            self.bandwidth,
        )
    }
}

/// What the methods for a grid share.
pub(super) struct Task<'a> {
    pub columns: &'a [&'a [f64]],
    pub weights: Option<&'a [f64]>,
    pub kernel: Kernel,
    pub metric: Metric,
    pub axes: &'a [GridAxis],
    pub budget: Budget,
    /// The bandwidths beyond which a point adds nothing that matters.
    pub reach: f64,
}

/// Σ wᵢ K at every node of a grid in 1 to 3 dimensions, the last axis varying fastest.
///
/// The error at a node is at most `rtol` times the *highest* value that the sum takes anywhere, and
/// no value is negative. For relative accuracy in the tails, use [`KernelSum`].
///
/// # Errors
/// If the shapes disagree, a number is not finite, the metric is haversine, the grid does not fit
/// in memory, or the work is cancelled.
pub fn grid_sums(
    columns: &[&[f64]],
    weights: Option<&[f64]>,
    (kernel, metric): (Kernel, Metric),
    axes: &[GridAxis],
    rtol: f64,
    exec: &Exec,
) -> Result<Vec<f64>> {
    if !(1..=MAX_DIMS).contains(&axes.len())
        || columns.len() != axes.len()
        || metric == Metric::Haversine
    {
        return Err(Error::Data(
            "a grid needs 1 to 3 columns, an axis for each, and a flat metric".into(),
        ));
    }
    sources::check(columns, weights, &[], metric)?;
    checked_grid_sums(columns, weights, (kernel, metric), axes, rtol, exec)
}

/// [`grid_sums`] for points that are known to be sound.
pub(crate) fn checked_grid_sums(
    columns: &[&[f64]],
    weights: Option<&[f64]>,
    (kernel, metric): (Kernel, Metric),
    axes: &[GridAxis],
    rtol: f64,
    exec: &Exec,
) -> Result<Vec<f64>> {
    super::check_tolerances(rtol, 0.0)?;
    axes.iter().try_for_each(GridAxis::check)?;
    let nodes: f64 = axes.iter().map(|axis| axis.count as f64).product();
    memory::check(3.0 * nodes * size_of::<f64>() as f64, "the grid")?;
    let (budget, dims) = (Budget::new(rtol, 0.0, 1.0), axes.len() as f64);
    // A shell of points at that distance can outweigh the peak by a factor for each dimension.
    let reach = kernel.reach(budget.relative_decay + (dims - 1.0) * budget.relative_decay.ln());
    let task = Task { columns, weights, kernel, metric, axes, budget, reach };
    let (points, lattice, binning) = (columns[0].len() as f64, task.lattice(), Binning::new(&task));
    let split = Split::new(&task);
    // Each method's time in nanoseconds, roughly.
    let costs = [
        (Method::Splat, splat::cost(&task)),
        (
            Method::Bins,
            binning.as_ref().map_or(f64::INFINITY, |binning| binning.cost(points, nodes)),
        ),
        (Method::Split, split.as_ref().map_or(f64::INFINITY, Split::cost)),
        (Method::Lattice, task.lattice_cost(&lattice, nodes)),
        (Method::Tree, if axes.len() == 1 { 50.0 * points + 300.0 * nodes } else { f64::INFINITY }),
    ];
    let (method, cost) =
        costs.into_iter().fold(costs[0], |best, next| if next.1 < best.1 { next } else { best });
    let exec = &exec.sized(cost);
    match (method, binning, split) {
        (Method::Bins, Some(binning), _) => binning.sums(&task, exec),
        (Method::Split, _, Some(split)) => split.sums(exec),
        (Method::Lattice, ..) => task.on_lattice(&lattice, exec),
        (Method::Tree, ..) => task.node_by_node(rtol, exec),
        _ => splat::sums(&task, None, exec),
    }
}

#[derive(Clone, Copy)]
enum Method {
    Splat,
    Bins,
    Split,
    Lattice,
    Tree,
}

impl Task<'_> {
    /// Runs `add` over runs of the points, in a few parts with `empty` sums each, and merges those.
    pub fn in_parts<T: Send>(
        &self,
        cells: f64,
        exec: &Exec,
        empty: impl Fn() -> T + Sync,
        add: impl Fn(&mut T, Range<usize>) + Sync,
        merge: impl Fn(&mut T, &T),
    ) -> Result<T> {
        let points = self.columns[0].len();
        // A part has to repay the making and merging of its sums.
        let parts = ((points as f64 / (cells / 64.0).max(2048.0)) as usize).clamp(1, MAX_PARTS);
        let size = points.div_ceil(1 << parts.ilog2());
        let mut sums = exec.each((0..points).step_by(size), |first| {
            let (mut sums, end) = (empty(), points.min(first + size));
            for start in (first..end).step_by(POINTS_PER_CHECK) {
                exec.check()?;
                add(&mut sums, start..end.min(start + POINTS_PER_CHECK));
            }
            Ok(sums)
        })?;
        let mut total = sums.swap_remove(0);
        sums.iter().for_each(|part| merge(&mut total, part));
        Ok(total)
    }

    fn corners(&self) -> (Vec<f64>, Vec<f64>) {
        self.axes.iter().map(|axis| (axis.first, axis.last)).unzip()
    }

    fn lattice(&self) -> Lattice {
        let bandwidths: Vec<f64> = self.axes.iter().map(|axis| axis.bandwidth).collect();
        // A node loses only from the points near its window, which weigh a few peaks for each axis.
        let loss = 3.0 * self.budget.share / 2f64.powi(self.axes.len() as i32);
        Lattice::new(&bandwidths, 2.0 * self.budget.share, loss, self.budget.rough)
    }

    fn lattice_cost(&self, lattice: &Lattice, nodes: f64) -> f64 {
        let (low, high) = self.corners();
        let cells = lattice.patch_nodes(&low, &high);
        if cells > MAX_CELLS || !lattice_applies(self.kernel, self.metric, self.axes.len()) {
            return f64::INFINITY;
        }
        self.columns[0].len() as f64 * (12.0 + 0.12 * lattice.window_nodes())
            + 4.0 * cells
            + 8.0 * nodes
    }

    fn on_lattice(&self, lattice: &Lattice, exec: &Exec) -> Result<Vec<f64>> {
        let (low, high) = self.corners();
        let add = |patch: &mut _, run: Range<usize>| {
            let columns: Vec<_> = self.columns.iter().map(|column| &column[run.clone()]).collect();
            lattice.spread(patch, &columns, &[self.weights.map(|weights| &weights[run.clone()])]);
        };
        let (cells, empty) = (lattice.patch_nodes(&low, &high), || lattice.patch(&low, &high, 1));
        let patch = self.in_parts(cells, exec, empty, add, |total, part| total.absorb(part))?;
        Ok(lattice.gather_grid(patch, &self.axes.iter().map(GridAxis::nodes).collect::<Vec<_>>()))
    }

    fn node_by_node(&self, rtol: f64, exec: &Exec) -> Result<Vec<f64>> {
        let axis = self.axes[0];
        let unit = crate::num::stats::power_of_two_near(axis.bandwidth);
        let scaled = |values: &[f64]| values.iter().map(|x| x / unit).collect::<Vec<_>>();
        let sources =
            Sources::new(&[&scaled(self.columns[0])], self.weights, &[], self.metric, exec)?;
        let options =
            Options { kernel: self.kernel, bandwidth: axis.bandwidth / unit, rtol, atol: 0.0 };
        let logs = KernelSum::new(Arc::new(sources), options, exec)?
            .evaluate(&[&scaled(&axis.nodes())], exec)?;
        Ok(logs.into_iter().map(f64::exp).collect())
    }
}
