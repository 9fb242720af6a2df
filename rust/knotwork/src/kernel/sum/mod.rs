//! Kernel sums S(q) = Σ wᵢ K(|q − xᵢ| / h), to a guaranteed tolerance at every query.
//!
//! A query walks a k-d tree, skips the nodes that cannot matter, and takes each other node by the
//! cheapest method that keeps the tolerance there:
//!
//! | Method | Used for | Cost of a query |
//! |---|---|---|
//! | series on a lattice | the Gaussian in 1 to 3 dimensions, where points are crowded | constant |
//! | Taylor series of nodes | the exponential, and the Gaussian's tails, on a line | log n |
//! | sliding sums | compact kernels on a line | log n |
//! | moments of nodes | the tophat and Epanechnikov kernels in 2 or 3 dimensions | the points near the edge |
//! | direct SIMD sums | all else | the points within reach |
//!
//! [`grid_sums`] serves regular grids without a tree.

mod binning;
mod convolution;
mod grid;
mod lattice;
mod moments;
mod pairs;
mod parabola;
mod patches;
mod sliding;
mod sources;
mod splat;
mod split;
mod tally;
#[cfg(test)]
mod tests;
mod walk;

use std::sync::Arc;

use smallvec::SmallVec;

pub(crate) use grid::checked_grid_sums;
pub use grid::{GridAxis, grid_sums};
use pairs::Pairs;
use parabola::Parabolas;
use patches::Patches;
use sliding::Sliding;
pub use sources::Sources;
pub(crate) use sources::check_columns;
use tally::{Scratch, Tally};
use walk::PACKET;

use super::metric::on_sphere;
use super::{Kernel, Metric};
use crate::error::require;
use crate::num::exp::ROUGH_ERROR;
use crate::num::memory;
use crate::{Error, Exec, Result};

/// The default relative tolerance.
pub const DEFAULT_RTOL: f64 = 1e-6;
/// Tolerances are brought into this range: less is lost in rounding, and more gains no speed.
const RTOL_RANGE: (f64, f64) = (1e-14, 1e-2);
/// The squares of these bandwidths, and of distances a good many times larger, are ordinary numbers.
const BANDWIDTH_RANGE: std::ops::RangeInclusive<f64> = 1e-140..=1e140;
/// Points handled between two looks for a cancellation.
const POINTS_PER_CHECK: usize = 1 << 14;

/// The kernel of a sum and the error allowed in it: at most `rtol` × S + `atol`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Options {
    /// The shape.
    pub kernel: Kernel,
    /// The Gaussian's standard deviation, or a compact kernel's radius.
    pub bandwidth: f64,
    /// The relative tolerance; 0 is exact to rounding.
    pub rtol: f64,
    /// The absolute tolerance.
    pub atol: f64,
}

impl Options {
    /// Options with the default tolerance.
    pub fn new(kernel: Kernel, bandwidth: f64) -> Self {
        Self { kernel, bandwidth, rtol: DEFAULT_RTOL, atol: 0.0 }
    }

    fn check(&self) -> Result<()> {
        let usable = BANDWIDTH_RANGE.contains(&self.bandwidth);
        require(usable, "bandwidth", "from 1e-140 to 1e140", self.bandwidth)?;
        check_tolerances(self.rtol, self.atol)
    }
}

pub(crate) fn check_tolerances(rtol: f64, atol: f64) -> Result<()> {
    [("rtol", rtol), ("atol", atol)].into_iter().try_for_each(|(name, value)| {
        require((0.0..=f64::MAX).contains(&value), name, "finite, and 0 or more", value)
    })
}

/// How the tolerance is divided. A quarter each goes to skipped nodes, to the lattice's windows
/// (or a left-out term), and to the error of a series; the last covers the exponential and rounding.
#[derive(Clone, Copy, Debug)]
struct Budget {
    share: f64,
    absolute_share: f64,
    /// Whether the quicker exponential will do.
    rough: bool,
    /// The decay past which all the weight is within `share` of a sum of 1, or in `absolute_share`.
    relative_decay: f64,
    absolute_decay: f64,
    steepness: f64,
}

impl Budget {
    fn new(rtol: f64, atol: f64, total_weight: f64) -> Self {
        let (share, absolute_share) = (0.25 * rtol.clamp(RTOL_RANGE.0, RTOL_RANGE.1), 0.25 * atol);
        Self {
            share,
            absolute_share,
            rough: Self::FACTORS * ROUGH_ERROR <= 0.25 * share,
            relative_decay: total_weight.ln() - share.ln(),
            absolute_decay: total_weight.ln() - absolute_share.ln(),
            steepness: moments::steepness_limit(share),
        }
    }

    /// The most exponentials multiplied in one term: two for each axis of the lattice.
    const FACTORS: f64 = 2.0 * lattice::MAX_DIMS as f64;

    /// The relative error of the lattice's rule.
    fn lattice_error(&self) -> f64 {
        0.25 * self.share
    }

    /// The relative error of one term on the lattice, from its rule and its exponentials.
    fn own_term_error(&self) -> f64 {
        2.0 * self.lattice_error()
    }
}

/// Kernel sums over fixed [`Sources`], for one kernel and bandwidth.
///
/// The result for a query is a row of [`width`](Self::width) numbers: ln S, then the mean of each
/// value column, weighted by wᵢ K. Neither underflows far from the data. Where a compact kernel
/// reaches no point, they are −∞ and NaN. A mean errs by at most about `rtol` times the largest
/// value. A query's result never depends on the others that come with it.
///
/// ```
/// use std::sync::Arc;
/// use knotwork::Exec;
/// use knotwork::kernel::sum::{KernelSum, Options, Sources};
/// use knotwork::kernel::{Kernel, Metric};
///
/// let (x, y, exec) = ([0.0, 1.0, 5.0], [10.0, 20.0, 70.0], Exec::serial());
/// let sources = Arc::new(Sources::new(&[&x], None, &[&y], Metric::Euclidean, &exec)?);
/// let sum = KernelSum::new(sources, Options::new(Kernel::Linear, 1.0), &exec)?;
/// let mut row = [0.0; 2];
/// sum.at(&[0.25], &mut row);
/// assert_eq!((row[0].exp(), row[1]), (1.0, 12.5));
/// # Ok::<(), knotwork::Error>(())
/// ```
#[derive(Debug)]
pub struct KernelSum {
    sources: Arc<Sources>,
    options: Options,
    pairs: Pairs,
    budget: Budget,
    /// The reduced distance beyond which the kernel is zero.
    support: f64,
    patches: Option<Patches>,
    sliding: Option<Sliding>,
    parabolas: Option<Parabolas>,
}

impl KernelSum {
    /// Prepares the sums, in time linear in the number of points.
    ///
    /// # Errors
    /// If the bandwidth or a tolerance is out of range, or the work is cancelled.
    pub fn new(sources: Arc<Sources>, options: Options, exec: &Exec) -> Result<Self> {
        options.check()?;
        let Options { kernel, bandwidth, rtol, atol } = options;
        let (dims, metric) = (sources.tree.dims(), sources.metric);
        let budget = Budget::new(rtol, atol, sources.total_weight());
        let pairs = Pairs::new(kernel, metric, dims, bandwidth, budget.rough);
        let support = if kernel.is_compact() { pairs.reduced(pairs.edge) } else { f64::INFINITY };
        let patches = if lattice_applies(kernel, metric, dims) {
            Patches::new(&sources, bandwidth, &budget, exec)?
        } else {
            None
        };
        let sliding =
            (dims == 1 && kernel.is_compact()).then(|| Sliding::new(&sources, kernel, bandwidth));
        let parabolic = (kernel, metric) == (Kernel::Epanechnikov, Metric::Euclidean)
            && (2..=lattice::MAX_DIMS).contains(&dims);
        let parabolas = parabolic.then(|| Parabolas::new(&sources));
        Ok(Self { sources, options, pairs, budget, support, patches, sliding, parabolas })
    }

    /// The points.
    pub fn sources(&self) -> &Arc<Sources> {
        &self.sources
    }

    /// The kernel and tolerances.
    pub fn options(&self) -> Options {
        self.options
    }

    /// The length of a row of results: 1, plus the number of value columns.
    pub fn width(&self) -> usize {
        self.sources.width()
    }

    /// Writes the row for one finite query to `out`, on this thread.
    ///
    /// # Panics
    /// If `query` or `out` has the wrong length.
    pub fn at(&self, query: &[f64], out: &mut [f64]) {
        assert_eq!((query.len(), out.len()), (self.sources.dims(), self.width()));
        self.rows(out, |_, point| point.copy_from_slice(query));
    }

    /// Writes the rows for finite queries, given as columns, one after another, on this thread.
    ///
    /// # Panics
    /// If `columns` and `out` do not have matching shapes.
    pub fn block(&self, columns: &[&[f64]], out: &mut [f64]) {
        assert_eq!(
            (columns.len(), out.len()),
            (self.sources.dims(), columns[0].len() * self.width())
        );
        self.rows(out, |row, point| copy_row(columns, row, point));
    }

    /// The rows for queries given as columns, one after another.
    ///
    /// # Errors
    /// If the queries have the wrong shape or are not finite, or the work is cancelled.
    pub fn evaluate(&self, columns: &[&[f64]], exec: &Exec) -> Result<Vec<f64>> {
        let (found, dims) = (columns.len(), self.sources.dims());
        if found != dims {
            return Err(Error::Data(format!(
                "the queries have {found} columns, and the points {dims}"
            )));
        }
        sources::check_columns("queries", columns, columns[0].len())?;
        self.in_tasks(columns[0].len(), exec, &|first, out| {
            self.rows(out, |row, point| copy_row(columns, first + row, point));
        })
    }

    /// The row at each point, in the order they were given, summed over all the other points.
    ///
    /// # Errors
    /// If the work is cancelled.
    pub fn leave_one_out(&self, exec: &Exec) -> Result<Vec<f64>> {
        let (sorted, width) = (self.leave_one_out_in_tree_order(exec)?, self.width());
        let mut rows = vec![0.0; sorted.len()];
        for (found, &row) in sorted.chunks_exact(width).zip(self.sources.tree.order()) {
            rows[row as usize * width..][..width].copy_from_slice(found);
        }
        Ok(rows)
    }

    /// As [`leave_one_out`](Self::leave_one_out), in tree order, which spares a scatter.
    ///
    /// # Errors
    /// If the work is cancelled.
    pub fn leave_one_out_in_tree_order(&self, exec: &Exec) -> Result<Vec<f64>> {
        let tree = &self.sources.tree;
        self.in_tasks(tree.len(), exec, &|first, out| {
            self.packets(out, Some(first), &|row, query| {
                query
                    .iter_mut()
                    .enumerate()
                    .for_each(|(axis, x)| *x = tree.column(axis)[first + row]);
            });
        })
    }

    /// The rough time of one query, in nanoseconds.
    pub fn cost(&self) -> f64 {
        let tree = &self.sources.tree;
        let direct = 50.0 + tree.len() as f64 * (0.1 + 0.02 * (tree.dims() + self.width()) as f64);
        match &self.patches {
            Some(patches) => direct.min(patches.cost() * self.width() as f64),
            None if tree.dims() == 1 => direct.min(300.0),
            None => direct,
        }
    }

    /// Queries for one task: worth a thread, a whole packet if possible, and over within a second.
    fn queries_per_task(&self, rows: usize) -> usize {
        const NANOSECONDS: [f64; 2] = [5e4, 2e8];
        let [least, most] = NANOSECONDS.map(|time| (time / self.cost()).max(1.0) as usize);
        PACKET.min(rows.div_ceil(2)).clamp(least, most)
    }

    fn in_tasks(
        &self,
        rows: usize,
        exec: &Exec,
        task: &(dyn Fn(usize, &mut [f64]) + Sync),
    ) -> Result<Vec<f64>> {
        let (width, per_task) = (self.width(), self.queries_per_task(rows));
        let mut out = memory::matrix(rows, width, "the kernel sums")?;
        let exec = exec.sized(rows as f64 * self.cost());
        exec.chunks(&mut out, per_task * width, |start, out| task(start / width, out))?;
        Ok(out)
    }

    /// Fills `out` for the queries that `place(row, query)` writes.
    #[inline]
    pub(crate) fn rows(&self, out: &mut [f64], place: impl Fn(usize, &mut [f64])) {
        if self.sources.metric != Metric::Haversine {
            return self.packets(out, None, &place);
        }
        self.packets(out, None, &|row, query| {
            place(row, &mut query[..2]);
            query.copy_from_slice(&on_sphere(query[0], query[1]));
        });
    }

    /// Fills `out` for the queries that `place` writes in the tree's coordinates. With `first_own`,
    /// they are the points from that position on, and leave themselves out.
    fn packets(
        &self,
        out: &mut [f64],
        first_own: Option<usize>,
        place: &dyn Fn(usize, &mut [f64]),
    ) {
        let (dims, width) = (self.sources.tree.dims(), self.width());
        let own = |row| first_own.map_or(usize::MAX, |first| first + row);
        let scratch = &mut Scratch::new();
        if dims <= lattice::MAX_DIMS {
            let query = &mut [0.0; lattice::MAX_DIMS][..dims];
            for (row, sums) in out.chunks_exact_mut(width).enumerate() {
                place(row, query);
                let tally = &mut Tally::new(self, query, own(row), sums);
                if !self.sliding.as_ref().is_some_and(|sliding| self.slide(sliding, tally, scratch))
                {
                    self.walk_alone(tally, scratch);
                }
                tally.finish(self.pairs.rate);
            }
            return;
        }
        let mut queries = SmallVec::<[f64; PACKET]>::new();
        for (first, out) in (0..).step_by(PACKET).zip(out.chunks_mut(PACKET * width)) {
            queries.resize(out.len() / width * dims, 0.0);
            let rows =
                (first..).zip(queries.chunks_exact_mut(dims).zip(out.chunks_exact_mut(width)));
            let mut tallies: SmallVec<[Tally; 1]> = rows
                .map(|(row, (query, sums))| {
                    place(row, query);
                    Tally::new(self, query, own(row), sums)
                })
                .collect();
            self.walk_together(&mut tallies, scratch);
            tallies.iter_mut().for_each(|tally| tally.finish(self.pairs.rate));
        }
    }
}

/// Whether the kernel is a product of Gaussians in few enough dimensions for the lattice. On the
/// sphere it is not.
fn lattice_applies(kernel: Kernel, metric: Metric, dims: usize) -> bool {
    kernel == Kernel::Gaussian
        && dims <= lattice::MAX_DIMS
        && (dims == 1 || metric == Metric::Euclidean)
}

#[inline]
fn copy_row(columns: &[&[f64]], row: usize, point: &mut [f64]) {
    point.iter_mut().zip(columns).for_each(|(x, column)| *x = column[row]);
}
