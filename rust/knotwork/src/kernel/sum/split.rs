//! The exponential kernel on a grid in 2 or 3 dimensions, as a smooth part and a cusp.
//!
//! Within a few steps of the grid from its centre, exp(−r) is replaced by its Taylor polynomial in
//! r² about that radius. The result is smooth enough to be summed by B-splines and one convolution
//! (Essmann and others, 1995), and what it leaves out is added point by point to the few nodes
//! nearby. A point so costs the same whatever the bandwidth.

use pulp::Simd;

use super::convolution::{convolve, quick_length, transform};
use super::grid::Task;
use super::lattice::MAX_DIMS;
use super::pairs::{Pairs, line_axpy};
use super::{POINTS_PER_CHECK, splat};
use crate::kernel::{Kernel, Metric};
use crate::num::exp::polynomial;
use crate::num::memory;
use crate::num::simd::{self, kernel};
use crate::{Exec, Result};

const CORE_TERMS: usize = 10;
/// A B-spline covers this many nodes.
const ORDER: usize = 8;
/// With a core of this many steps, and at any bandwidth, one point's error is at most 2e-7 of its
/// peak, and its absolute errors sum to about `CORE_ERROR` of its mass at most.
const CORE_STEPS: f64 = 8.0;
const CORE_ERROR: f64 = 1e-6;
/// The cusp vanishes at the core's rim like the power `CORE_TERMS` of the depth, so it is
/// negligible in this share of the squared radius.
const RIM: f64 = 0.235;
/// The most nodes in the convolution, beyond a few times those of the grid itself.
const SPARE_NODES: f64 = 1.6e7;

/// For each power of a point's place in its cell, its coefficient in the spline at each node.
const SPLINE: [[f64; ORDER]; ORDER] = {
    let mut terms = [[0.0; ORDER]; ORDER];
    terms[0][0] = 1.0;
    // De Boor's recurrence, on polynomials.
    let mut degree = 1;
    while degree < ORDER {
        let (lower, mut at) = (terms, 0);
        while at < ORDER * ORDER {
            let (power, node) = (at / ORDER, at % ORDER);
            let mut sum = (node + 1) as f64 * lower[power][node];
            if node > 0 {
                sum += (degree as f64 - node as f64) * lower[power][node - 1];
            }
            if power > 0 {
                sum += if node > 0 { lower[power - 1][node - 1] } else { 0.0 };
                sum -= lower[power - 1][node];
            }
            terms[power][node] = sum / degree as f64;
            at += 1;
        }
        degree += 1;
    }
    terms
};

/// The smooth stand-in for the kernel near its centre. Distances are in bandwidths.
#[derive(Clone, Copy)]
pub(super) struct Core {
    squared_radius: f64,
    /// In powers of the squared radius less the squared distance. All are positive.
    terms: [f64; CORE_TERMS],
}

impl Core {
    fn new(radius: f64) -> Self {
        let (squared_radius, mut terms) = (radius * radius, [(-radius).exp(); CORE_TERMS]);
        terms[1] *= 0.5 / radius;
        // From 4 s f″ + 2 f′ = f, for f(s) = exp(−√s).
        for k in 2..CORE_TERMS {
            let sum = ((k - 1) * (4 * k - 6)) as f64 * terms[k - 1] + terms[k - 2];
            terms[k] = sum / (squared_radius * (4 * k * (k - 1)) as f64);
        }
        Self { squared_radius, terms }
    }

    /// The smooth part at a squared distance.
    fn smooth(&self, squared: f64) -> f64 {
        match self.squared_radius - squared {
            depth if depth > 0.0 => polynomial(pulp::Scalar::new(), &self.terms, depth),
            _ => (-squared.sqrt()).exp(),
        }
    }

    /// The kernel less its smooth part, at squared distances.
    #[inline(always)]
    pub fn cusp<S: Simd>(&self, simd: S, pairs: &Pairs, squared: S::f64s) -> S::f64s {
        let (depth, zero) =
            (simd.sub_f64s(simd.splat_f64s(self.squared_radius), squared), simd.splat_f64s(0.0));
        let rest = simd.sub_f64s(pairs.height(simd, squared), polynomial(simd, &self.terms, depth));
        simd.select_f64s(simd.greater_than_f64s(depth, zero), rest, zero)
    }
}

pub(super) struct Split<'a> {
    task: &'a Task<'a>,
    core: Core,
    /// The same sums, as far as the cusp matters.
    near: Task<'a>,
    /// The periodic grid of the convolution along each axis: its nodes before the task's first,
    before: Vec<usize>,
    /// and in all.
    shape: Vec<usize>,
}

impl<'a> Split<'a> {
    pub fn new(task: &'a Task<'a>) -> Option<Self> {
        let suits = (task.kernel, task.metric) == (Kernel::Exponential, Metric::Euclidean);
        let steps = CORE_STEPS * (CORE_ERROR / (4.0 * task.budget.share)).powf(0.125).max(1.0);
        let longest = task.axes.iter().map(|axis| axis.step() / axis.bandwidth).fold(0.0, f64::max);
        if !suits || task.axes.len() == 1 || steps * longest >= task.reach {
            return None;
        }
        let (mut before, mut shape) = (Vec::new(), Vec::new());
        for (axis, column) in task.axes.iter().zip(task.columns) {
            let ([low, high], reach) = (simd::range(column), task.reach * axis.bandwidth);
            let margins = [axis.first - low, high - axis.last]
                .map(|beyond| (beyond.clamp(0.0, reach) / axis.step()).ceil() + ORDER as f64);
            let beyond = margins[0].max(margins[1]);
            before.push(margins[0] as usize);
            shape.push(axis.count as f64 + beyond + beyond.max(reach / axis.step()));
        }
        let (radius, rim) = (steps * longest, RIM * CORE_STEPS / steps);
        let nodes: f64 = task.axes.iter().map(|axis| axis.count as f64).product();
        (shape.iter().product::<f64>() <= SPARE_NODES + 2.0 * nodes).then(|| Self {
            task,
            core: Core::new(radius),
            near: Task { reach: radius * (1.0 - rim).sqrt(), ..*task },
            before,
            shape: shape.iter().map(|&least| quick_length(least.ceil() as usize)).collect(),
        })
    }

    /// The nodes of the convolution.
    fn nodes(&self) -> usize {
        self.shape.iter().product()
    }

    /// The time in nanoseconds, roughly.
    pub fn cost(&self) -> f64 {
        1.5 * splat::cost(&self.near) + 2e5 + (8 * self.shape.len() * self.nodes()) as f64
    }

    pub fn sums(&self, exec: &Exec) -> Result<Vec<f64>> {
        memory::check((4 * self.nodes() * size_of::<f64>()) as f64, "the grid")?;
        let (far, near) =
            exec.join(|| self.far(exec), || splat::sums(&self.near, Some(&self.core), exec));
        let (far, mut sums, axes) = (far?, near?, self.task.axes);
        let last = axes.len() - 1;
        for (row, sums) in sums.chunks_exact_mut(axes[last].count).enumerate() {
            let (plane, row) = (row / axes[last - 1].count, row % axes[last - 1].count);
            let plane = if last == 2 { (plane + self.before[0]) * self.shape[1] } else { 0 };
            let start =
                (plane + row + self.before[last - 1]) * self.shape[last] + self.before[last];
            sums.iter_mut().zip(&far[start..]).for_each(|(sum, far)| *sum = (*sum + far).max(0.0));
        }
        Ok(sums)
    }

    /// The sums of the smooth part, on the periodic grid.
    fn far(&self, exec: &Exec) -> Result<Vec<f64>> {
        let (mut loads, points) = (vec![0.0; self.nodes()], self.task.columns[0].len());
        for first in (0..points).step_by(POINTS_PER_CHECK) {
            exec.check()?;
            spread(self, first..points.min(first + POINTS_PER_CHECK), &mut loads);
        }
        convolve(loads, &self.spectrum(exec)?, &self.shape, exec)
    }

    /// The transform of the smooth part, divided by that of the spline.
    fn spectrum(&self, exec: &Exec) -> Result<Vec<f64>> {
        let steps = self.task.axes.iter().map(|axis| axis.step() / axis.bandwidth);
        let squares = |(step, &size): (f64, &usize)| -> Vec<f64> {
            (0..size).map(|node| (node.min(size - node) as f64 * step).powi(2)).collect()
        };
        let squares: Vec<_> = steps.zip(&self.shape).map(squares).collect();
        let (mut heights, limit) = (outer(&squares, |a, b| a + b), self.task.reach.powi(2));
        heights
            .iter_mut()
            .for_each(|at| *at = if *at < limit { self.core.smooth(*at) } else { 0.0 });
        let mut spectrum = transform(heights, &self.shape, exec)?;
        let gains = |&size: &usize| -> Vec<f64> {
            let turn = std::f64::consts::TAU / size as f64;
            let wave = |k: usize, node: usize| (turn * k as f64 * (node as f64 - 3.0)).cos();
            let spline = |k| (0..ORDER).map(|node| SPLINE[0][node] * wave(k, node)).sum::<f64>();
            (0..size).map(|k| spline(k).recip()).collect()
        };
        let gains: Vec<_> = self.shape.iter().map(gains).collect();
        let (rows, along) =
            (outer(&gains[..gains.len() - 1], |a, b| a * b), &gains[gains.len() - 1]);
        for (row, gain) in spectrum.chunks_exact_mut(along.len()).zip(rows) {
            row.iter_mut().zip(along).for_each(|(term, along)| *term *= gain * along);
        }
        Ok(spectrum)
    }
}

/// Every combination of one number from each axis, the last varying fastest.
fn outer(axes: &[Vec<f64>], join: impl Fn(f64, f64) -> f64) -> Vec<f64> {
    axes[1..].iter().fold(axes[0].clone(), |rows, axis| {
        let mut all = Vec::with_capacity(rows.len() * axis.len());
        rows.iter().for_each(|&row| all.extend(axis.iter().map(|&at| join(row, at))));
        all
    })
}

kernel! {
    /// Adds each point's spline to the periodic grid. Points that it lacks room for are out of reach.
    fn spread[simd]<'a>(split: &'a Split<'a>, points: std::ops::Range<usize>, loads: &'a mut [f64]) -> () {
        let (task, shape) = (split.task, &split.shape[..]);
        let last = shape.len() - 1;
        let per_step: Vec<f64> = task.axes.iter().map(|axis| axis.step().recip()).collect();
        let mut splines = [[0.0; ORDER]; MAX_DIMS];
        'points: for point in points {
            let mut start = 0;
            for (at, axis) in task.axes.iter().enumerate() {
                let position = (task.columns[at][point] - axis.first) * per_step[at];
                let first = position.floor() + (split.before[at] + 1 - ORDER / 2) as f64;
                if !(0.0..=(shape[at] - ORDER) as f64).contains(&first) {
                    continue 'points;
                }
                start = start * shape[at] + first as usize;
                let within = simd.splat_f64s(position - position.floor());
                for (lane, spline) in S::as_mut_simd_f64s(&mut splines[at]).0.iter_mut().enumerate() {
                    *spline = simd.splat_f64s(0.0);
                    for terms in SPLINE.iter().rev() {
                        *spline = simd.mul_add_e_f64s(*spline, within, S::as_simd_f64s(terms).0[lane]);
                    }
                }
            }
            let weight = task.weights.map_or(1.0, |weights| weights[point]);
            for (plane, outer) in if last == 2 { &splines[0][..] } else { &[1.0] }.iter().enumerate() {
                for (row, inner) in splines[last - 1].iter().enumerate() {
                    let at = start + (plane * shape[last - 1] + row) * shape[last];
                    line_axpy(simd, weight * outer * inner, &splines[last], &mut loads[at..at + ORDER]);
                }
            }
        }
    }
}
