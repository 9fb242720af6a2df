//! Grid sums by adding each point's kernel to the nodes that it reaches.
//!
//! Threads own slabs of the first axis. Each node takes its points in order, so the slabs' bounds
//! do not change a bit of the result.

use std::ops::Range;

use super::POINTS_PER_CHECK;
use super::grid::{GridAxis, Task};
use super::lattice::MAX_DIMS;
use super::pairs::{Pairs, line_axpy};
use crate::kdtree::LINE;
use crate::num::simd::kernel;
use crate::{Exec, Result};

/// The nodes along an axis that one point can reach.
fn span(task: &Task, axis: &GridAxis) -> f64 {
    (2.0 * task.reach * axis.bandwidth / axis.step() + 1.0).min(axis.count as f64)
}

/// The time in nanoseconds, roughly.
pub(super) fn cost(task: &Task) -> f64 {
    let spans: Vec<f64> = task.axes.iter().map(|axis| span(task, axis)).collect();
    let rows: f64 = spans[..spans.len() - 1].iter().product();
    task.columns[0].len() as f64 * (25.0 + rows * (3.0 + 0.35 * spans[spans.len() - 1]))
}

/// A part of the grid. Unused axes come first, and have one node.
struct Slab {
    nodes: [Range<usize>; MAX_DIMS],
    /// The length of a row, with room for a whole line past any node.
    stride: usize,
    sums: Vec<f64>,
    heights: Vec<f64>,
}

pub(super) fn sums(task: &Task, exec: &Exec) -> Result<Vec<f64>> {
    let (dims, points) = (task.axes.len(), task.columns[0].len());
    let pairs = Pairs::new(task.kernel, task.metric, dims, 1.0, task.budget.rough);
    // Past the last node, lines are filled up with nodes that no point reaches.
    let padded = |axis: &GridAxis| [axis.nodes(), vec![f64::INFINITY; LINE]].concat();
    let nodes: Vec<Vec<f64>> = task.axes.iter().map(padded).collect();
    let per_check =
        (POINTS_PER_CHECK as f64 * 1e3 * points as f64 / cost(task)).clamp(1.0, 1e6) as usize;
    let count = task.axes[0].count;
    // Cutting a line would change which nodes fill up the last vector of a point's row.
    let size = if dims == 1 { count } else { count.div_ceil(exec.threads()) };
    let slabs = exec.each((0..count).step_by(size), |start| {
        let mut ranges = [0..1, 0..1, 0..1];
        for (range, axis) in ranges[MAX_DIMS - dims..].iter_mut().zip(task.axes) {
            *range = 0..axis.count;
        }
        ranges[MAX_DIMS - dims] = start..count.min(start + size);
        let (rows, length) = (ranges[0].len() * ranges[1].len(), ranges[2].len());
        let stride = length + LINE;
        let mut slab =
            Slab { nodes: ranges, stride, sums: vec![0.0; rows * stride], heights: Vec::new() };
        for first in (0..points).step_by(per_check) {
            exec.check()?;
            add_points(task, &pairs, &nodes, first..points.min(first + per_check), &mut slab);
        }
        Ok(slab.sums.chunks_exact(stride).map(|row| &row[..length]).collect::<Vec<_>>().concat())
    })?;
    Ok(slabs.concat())
}

kernel! {
    fn add_points[simd]<'a>(
        task: &'a Task<'a>,
        pairs: &'a Pairs,
        nodes: &'a [Vec<f64>],
        points: Range<usize>,
        slab: &'a mut Slab,
    ) -> () {
        let first_axis = MAX_DIMS - task.axes.len();
        let mut scales = [(0.0, 0.0, 0.0); MAX_DIMS];
        for (scale, axis) in scales.iter_mut().zip(task.axes) {
            *scale = (axis.step().recip(), task.reach * axis.bandwidth / axis.step(), axis.bandwidth.recip());
        }
        'points: for point in points {
            let mut reached = [0..1, 0..1, 0..1];
            for (index, axis) in task.axes.iter().enumerate() {
                let ((per_step, radius, _), own) = (scales[index], &slab.nodes[first_axis + index]);
                let position = (task.columns[index][point] - axis.first) * per_step;
                let start = ((position - radius).ceil() as usize).max(own.start);
                let end = ((position + radius + 1.0) as usize).min(own.end);
                if start >= end {
                    continue 'points;
                }
                reached[first_axis + index] = start..end;
            }
            let [planes, rows, along] = reached;
            // A node's distance along an outer axis, in bandwidths.
            let offset = |axis: usize, node: usize| match axis.checked_sub(first_axis) {
                Some(index) => (nodes[index][node] - task.columns[index][point]) * scales[index].2,
                None => 0.0,
            };
            let (last, length) = (task.axes.len() - 1, along.len().next_multiple_of(LINE));
            let (x, scale) = (simd.splat_f64s(task.columns[last][point]), simd.splat_f64s(scales[last].2));
            let line = S::as_simd_f64s(&nodes[last][along.start..][..length]).0;
            let weight = task.weights.map_or(1.0, |weights| weights[point]);
            if slab.heights.len() < rows.len() * length {
                slab.heights.resize(rows.len() * length, 0.0);
            }
            let heights = &mut slab.heights[..rows.len() * length];
            for plane in planes {
                let outer = pairs.norm.join(simd, simd.splat_f64s(0.0), simd.splat_f64s(offset(0, plane)));
                let mut slots = S::as_mut_simd_f64s(heights).0.iter_mut();
                for row in rows.clone() {
                    let inner = pairs.norm.join(simd, outer, simd.splat_f64s(offset(1, row)));
                    for (&node, slot) in line.iter().zip(&mut slots) {
                        *slot = pairs.norm.join(simd, inner, simd.mul_f64s(simd.sub_f64s(node, x), scale));
                    }
                }
                pairs.arguments(simd, heights);
                pairs.heights(simd, 0.0, heights);
                let top = (plane - slab.nodes[0].start) * slab.nodes[1].len() + rows.start - slab.nodes[1].start;
                let left = along.start - slab.nodes[2].start;
                for row in 0..rows.len() {
                    let target = &mut slab.sums[(top + row) * slab.stride + left..][..length];
                    line_axpy(simd, weight, &heights[row * length..][..length], target);
                }
            }
        }
    }
}
