//! Grid sums by adding each point's kernel to the nodes that it reaches.
//!
//! Threads own slabs of the first axis. Each node takes its points in order, so the slabs' bounds
//! do not change a bit of the result.

use std::ops::Range;

use pulp::Simd;

use super::POINTS_PER_CHECK;
use super::grid::Task;
use super::lattice::MAX_DIMS;
use super::pairs::{Norm, Pairs};
use super::split::Core;
use crate::kdtree::LINE;
use crate::kernel::Kernel;
use crate::num::simd::kernel;
use crate::num::sort;
use crate::{Exec, Result};

/// The time in nanoseconds, roughly.
pub(super) fn cost(task: &Task) -> f64 {
    let span = |axis: &super::GridAxis| {
        (2.0 * task.reach * axis.bandwidth / axis.step() + 1.0).min(axis.count as f64)
    };
    let spans: Vec<f64> = task.axes.iter().map(span).collect();
    let rows: f64 = spans[..spans.len() - 1].iter().product();
    task.columns[0].len() as f64 * (25.0 + rows * (2.0 + 0.25 * spans[spans.len() - 1]))
}

/// One axis of the grid. Unused axes come first, and have one node.
#[derive(Default)]
struct Axis<'a> {
    points: &'a [f64],
    /// The nodes, and then a line of others that no point reaches.
    nodes: Vec<f64>,
    per_step: f64,
    per_bandwidth: f64,
    /// A point reaches this many nodes on either side.
    half: i64,
}

/// The nodes around a point's cell. They are the same for every point, so branches are foreseen.
struct Stencil<'a> {
    axes: [Axis<'a>; MAX_DIMS],
    /// By the whole cells between a row and the point along the two outer axes, the nodes to take
    /// on either side. The last entry along an axis serves all that are farther.
    halves: Vec<Vec<i64>>,
    pairs: Pairs,
    weights: Option<&'a [f64]>,
    core: Option<&'a Core>,
}

/// A part of the grid.
struct Slab {
    nodes: [Range<i64>; MAX_DIMS],
    /// The length of a row, with room for a whole line past any node.
    stride: usize,
    sums: Vec<f64>,
}

impl<'a> Stencil<'a> {
    fn new(task: &Task<'a>, core: Option<&'a Core>) -> Self {
        /// Keeps a node that is on the kernel's edge but for rounding.
        const SLACK: f64 = 1.0 + 1e-9;
        /// Node numbers this large still add up without overflow.
        const FARTHEST: f64 = 1e18;
        let (dims, reach) = (task.axes.len(), SLACK * task.reach);
        let pairs = Pairs::new(task.kernel, task.metric, dims, 1.0, task.budget.rough);
        let mut axes: [Axis; MAX_DIMS] = Default::default();
        let (mut steps, mut counts) = ([0.0; MAX_DIMS], [1; MAX_DIMS]);
        let nodes_within = |distance: f64, step: f64| (distance / step).ceil().min(FARTHEST) as i64;
        for (at, (axis, points)) in (MAX_DIMS - dims..).zip(task.axes.iter().zip(task.columns)) {
            steps[at] = axis.step() / axis.bandwidth;
            axes[at] = Axis {
                points,
                nodes: [axis.nodes(), vec![f64::INFINITY; LINE]].concat(),
                per_step: axis.step().recip(),
                per_bandwidth: axis.bandwidth.recip(),
                half: nodes_within(reach, steps[at]).max(1),
            };
            counts[at] = axis.count.min(axes[at].half as usize);
        }
        let half = |plane: usize, row: usize| {
            let [a, b] = [plane as f64 * steps[0], row as f64 * steps[1]];
            let left = match pairs.norm {
                Norm::Squares => (reach * reach - a * a - b * b).sqrt(),
                Norm::Sum => reach - a - b,
                Norm::Largest => reach,
            };
            if left <= 0.0 || left.is_nan() && a + b > 0.0 {
                0
            } else {
                nodes_within(left.min(reach), steps[2]).max(1)
            }
        };
        let of_plane = |plane| (0..counts[1]).map(|row| half(plane, row)).collect();
        let halves = (0..counts[0]).map(of_plane).collect();
        Self { axes, halves, pairs, weights: task.weights, core }
    }
}

/// The sums of the task's kernel, less the `core` if there is one.
pub(super) fn sums(task: &Task, core: Option<&Core>, exec: &Exec) -> Result<Vec<f64>> {
    let (dims, points, stencil) =
        (task.axes.len(), task.columns[0].len(), Stencil::new(task, core));
    let per_check =
        (POINTS_PER_CHECK as f64 * 1e3 * points as f64 / cost(task)).clamp(1.0, 1e6) as usize;
    // Cutting a line would change which nodes fill up the last vector of a point's row.
    let slabs = exec.each(cuts(task, if dims == 1 { 1 } else { exec.threads() }), |own| {
        let mut nodes = [0..1, 0..1, 0..1];
        for (range, axis) in nodes[MAX_DIMS - dims..].iter_mut().zip(task.axes) {
            *range = 0..axis.count as i64;
        }
        nodes[MAX_DIMS - dims] = own;
        let [planes, rows, length] = nodes.clone().map(|range| (range.end - range.start) as usize);
        let stride = length + LINE;
        let mut slab = Slab { nodes, stride, sums: vec![0.0; planes * rows * stride] };
        for first in (0..points).step_by(per_check) {
            exec.check()?;
            add_points(&stencil, first..points.min(first + per_check), &mut slab);
        }
        Ok(slab)
    })?;
    let rows = slabs.iter().flat_map(|slab| slab.sums.chunks_exact(slab.stride));
    Ok(rows.map(|row| &row[..row.len() - LINE]).collect::<Vec<_>>().concat())
}

/// Up to so many runs of the first axis's nodes, with about equal shares of the points.
fn cuts(task: &Task, parts: usize) -> Vec<Range<i64>> {
    const SAMPLE: usize = 512;
    let (axis, points) = (task.axes[0], task.columns[0]);
    let some: Vec<f64> = points.iter().copied().step_by((points.len() / SAMPLE) | 1).collect();
    let (some, count) = (sort::sorted(&some), axis.count as i64);
    let node = |part: usize| ((some[part * some.len() / parts] - axis.first) / axis.step()).ceil();
    let inner = (1..parts).map(|part| (node(part) as i64).clamp(0, count));
    let ends: Vec<i64> = [0].into_iter().chain(inner).chain([count]).collect();
    ends.windows(2).map(|pair| pair[0]..pair[1]).filter(|run| !run.is_empty()).collect()
}

kernel! {
    fn add_points[simd]<'a>(stencil: &'a Stencil<'a>, points: Range<usize>, slab: &'a mut Slab) -> () {
        let pairs = stencil.pairs;
        // Each Euclidean kernel gets a loop of its own, without a choice in it.
        macro_rules! by_kernel {
            ($($name:ident)*) => {
                match (pairs.kernel, pairs.norm, stencil.core) {
                    (_, _, Some(core)) => {
                        add_each(simd, stencil, (pairs.euclidean(Kernel::Exponential), Some(core)), points, slab)
                    }
                    $((Kernel::$name, Norm::Squares, _) => {
                        add_each(simd, stencil, (pairs.euclidean(Kernel::$name), None), points, slab)
                    })*
                    _ => add_each(simd, stencil, (pairs, None), points, slab),
                }
            };
        }
        by_kernel!(Gaussian Exponential Tophat Epanechnikov Linear Cosine Tricube Biweight)
    }
}

#[inline(always)]
fn add_each<S: Simd>(
    simd: S,
    stencil: &Stencil,
    (pairs, core): (Pairs, Option<&Core>),
    points: Range<usize>,
    slab: &mut Slab,
) {
    let (axes, core) = (&stencil.axes, core.copied());
    let (last, zero) = (&axes[2], simd.splat_f64s(0.0));
    let (length, scale) = (slab.nodes[2].end, simd.splat_f64s(last.per_bandwidth));
    let rows_in_plane = slab.nodes[1].end - slab.nodes[1].start;
    'points: for point in points {
        let (mut reached, mut cell, mut at) = ([0..1, 0..1, 0..1], [0; MAX_DIMS], [0.0; MAX_DIMS]);
        for (index, axis) in axes.iter().enumerate().filter(|(_, axis)| axis.half > 0) {
            at[index] = axis.points[point];
            let position = ((at[index] - axis.nodes[0]) * axis.per_step).floor();
            cell[index] = position.clamp(-0.5e18, 0.5e18) as i64;
            let own = &slab.nodes[index];
            reached[index] = own.start.max(cell[index] + 1 - axis.half)
                ..own.end.min(cell[index] + 1 + axis.half);
            if reached[index].is_empty() {
                continue 'points;
            }
        }
        // A node's distance along an outer axis in bandwidths, and the whole cells before it.
        let offset = |index: usize, node: i64| {
            let (axis, cells) = (&axes[index], (node - cell[index] - 1).max(cell[index] - node));
            let place = axis.nodes.get(node as usize).unwrap_or(&0.0);
            ((place - at[index]) * axis.per_bandwidth, cells as usize)
        };
        let x = simd.splat_f64s(at[2]);
        let weight = simd.splat_f64s(stencil.weights.map_or(1.0, |weights| weights[point]));
        for plane in reached[0].clone() {
            let (distance, cells) = offset(0, plane);
            let outer = pairs.norm.join(simd, zero, simd.splat_f64s(distance));
            let halves = &stencil.halves[cells.min(stencil.halves.len() - 1)][..];
            let top = (plane - slab.nodes[0].start) * rows_in_plane - slab.nodes[1].start;
            for row in reached[1].clone() {
                let (distance, cells) = offset(1, row);
                let half = halves[cells.min(halves.len() - 1)];
                let (start, end) = ((cell[2] + 1 - half).max(0), (cell[2] + 1 + half).min(length));
                if start >= end {
                    continue;
                }
                let inner = pairs.norm.join(simd, outer, simd.splat_f64s(distance));
                let (start, count) =
                    (start as usize, ((end - start) as usize).next_multiple_of(S::F64_LANES));
                let sums = &mut slab.sums[(top + row) as usize * slab.stride + start..][..count];
                let nodes = S::as_simd_f64s(&last.nodes[start..][..count]).0;
                for (sum, &node) in S::as_mut_simd_f64s(sums).0.iter_mut().zip(nodes) {
                    let along = simd.mul_f64s(simd.sub_f64s(node, x), scale);
                    let reduced = pairs.norm.join(simd, inner, along);
                    let height = match &core {
                        Some(core) => core.cusp(simd, &pairs, reduced),
                        None => pairs.height(simd, reduced),
                    };
                    *sum = simd.mul_add_e_f64s(weight, height, *sum);
                }
            }
        }
    }
}
