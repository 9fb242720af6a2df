//! Cubic binning for a grid on a line.
//!
//! Each bin keeps Σ w sᵏ for k = 0 to 3, where s is a point's place in the bin, and a node's sum is
//! those moments times the kernel's Taylor terms. The bins are cut wherever some node's kernel has
//! a kink or an edge, so the error falls as (width / bandwidth)⁴ for every kernel, and is zero for
//! one of degree 3 or less. Linear binning would need a hundred times as many bins.

use std::ops::Range;

use super::grid::Task;
use crate::kernel::Kernel;
use crate::num::simd;
use crate::{Exec, Result};

const MOMENTS: usize = 4;
/// The most bins; more would not stay in the cache.
const MAX_BINS: f64 = 5e5;

pub(super) struct Binning {
    /// Cells between neighbouring nodes, and within the kernel's reach.
    per_step: usize,
    margin: usize,
    cells: usize,
    width: f64,
    /// Where a compact kernel's two edges cut every cell into three bins.
    cuts: Option<[f64; 2]>,
}

impl Binning {
    pub fn new(task: &Task) -> Option<Self> {
        let &[axis] = task.axes else { return None };
        // A bound on the kernel's fourth derivative, relative to a typical height.
        let curvature = match task.kernel {
            Kernel::Tophat | Kernel::Linear | Kernel::Epanechnikov => 0.0,
            Kernel::Gaussian | Kernel::Exponential => 4.0,
            Kernel::Cosine | Kernel::Biweight => 50.0,
            Kernel::Tricube => 4000.0,
        };
        let widest = 2.0 * (24.0 * 2.0 * task.budget.share / curvature).powf(0.25);
        let per_step = (axis.step() / (widest.min(1.0) * axis.bandwidth)).ceil();
        let width = axis.step() / per_step;
        let margin = (task.reach * axis.bandwidth / width).ceil();
        let cells = (axis.count - 1) as f64 * per_step + 2.0 * margin;
        let edge = (axis.bandwidth / width).fract();
        let cuts = task.kernel.is_compact().then(|| [edge.min(1.0 - edge), edge.max(1.0 - edge)]);
        let (per_step, margin) = (per_step as usize, margin as usize);
        let binning = Self { per_step, margin, cells: cells as usize, width, cuts };
        (cells * binning.bins_per_cell() as f64 <= MAX_BINS).then_some(binning)
    }

    fn bins_per_cell(&self) -> usize {
        if self.cuts.is_some() { 3 } else { 1 }
    }

    /// The time in nanoseconds, roughly.
    pub fn cost(&self, points: f64, nodes: f64) -> f64 {
        let (bins, window) = (self.cells as f64, 2.0 * self.margin as f64);
        2.0 * points + self.bins_per_cell() as f64 * (8.0 * bins + window * (40.0 + 0.4 * nodes))
    }

    pub fn sums(&self, task: &Task, exec: &Exec) -> Result<Vec<f64>> {
        let (axis, per_cell) = (task.axes[0], self.bins_per_cell());
        // One more bin takes the points that reach no node.
        let empty = || vec![[0.0; MOMENTS]; self.cells * per_cell + 1];
        let add = |bins: &mut Vec<_>, run| self.add(task, run, bins);
        let merge = |total: &mut Vec<[f64; MOMENTS]>, part: &Vec<[f64; MOMENTS]>| {
            simd::axpy(1.0, part.as_flattened(), total.as_flattened_mut());
        };
        let bins = task.in_parts((64 * self.cells * per_cell) as f64, exec, empty, add, merge)?;
        let taps = self.taps(task.kernel, self.width / axis.bandwidth);
        let mut sums = vec![0.0; axis.count];
        exec.sized(0.1 * (axis.count * taps.len()) as f64).chunks(
            &mut sums,
            256,
            |first, sums| {
                for (node, sum) in (first..).zip(sums) {
                    let window = bins[node * self.per_step * per_cell..].as_flattened();
                    *sum = simd::dot(&taps, &window[..taps.len()]).max(0.0);
                }
            },
        )?;
        Ok(sums)
    }

    fn add(&self, task: &Task, run: Range<usize>, bins: &mut [[f64; MOMENTS]]) {
        /// Short enough that fetching the next tile from memory overlaps the work on this one.
        const TILE: usize = 32;
        /// Adding this to a whole number from 0 to 2³² leaves that number in the low bits.
        const TO_BITS: f64 = (1u64 << 52) as f64;
        let (first, scale, margin) = (task.axes[0].first, self.width.recip(), self.margin as f64);
        let (cells, per_cell) = (self.cells as f64, self.bins_per_cell() as f64);
        let [lower, upper] = self.cuts.unwrap_or([f64::INFINITY; 2]);
        let (mut places, mut powers) = ([0u64; TILE], [[0.0; MOMENTS]; TILE]);
        simd::vectorize(
            #[inline(always)]
            || {
                for (start, points) in
                    run.clone().step_by(TILE).zip(task.columns[0][run].chunks(TILE))
                {
                    let weights =
                        task.weights.map_or(&[1.0; TILE][..], |weights| &weights[start..]);
                    // Finding the bins is vectorised; only adding to them has to go one by one.
                    let slots = places.iter_mut().zip(&mut powers);
                    for ((place, powers), (x, &weight)) in slots.zip(points.iter().zip(weights)) {
                        let position = (x - first) * scale;
                        let (cell, within) =
                            (position.floor() + margin, position - position.floor());
                        let past = |cut: f64| if within >= cut { 1.0 } else { 0.0 };
                        let inside = (cell >= 0.0) & (cell < cells);
                        let bin = cell * per_cell + past(lower) + past(upper);
                        *place = (if inside { bin } else { cells * per_cell } + TO_BITS).to_bits();
                        let s = within - 0.5;
                        *powers = [weight, weight * s, weight * s * s, weight * s * s * s];
                    }
                    for (&place, powers) in places.iter().zip(&powers[..points.len()]) {
                        let bin = &mut bins[place as u32 as usize];
                        *bin = std::array::from_fn(|k| bin[k] + powers[k]);
                    }
                }
            },
        );
    }

    /// The Taylor terms for each bin of a node's window. A cell is `width` bandwidths wide.
    fn taps(&self, kernel: Kernel, width: f64) -> Vec<f64> {
        let middles =
            self.cuts.map_or(vec![0.5], |[lower, upper]| vec![0.5 * lower, 0.5, 0.5 + 0.5 * upper]);
        let mut taps = Vec::with_capacity(2 * self.margin * middles.len() * MOMENTS);
        for start in (0..2 * self.margin).map(|cell| cell as f64 - self.margin as f64) {
            let centre = (start + 0.5) * width;
            let (terms, height) =
                (kernel.series(centre, width), (-kernel.decay(centre.abs())).exp());
            for middle in &middles {
                let inside = !kernel.is_compact() || (start + middle).abs() * width < 1.0;
                taps.extend(
                    terms[..MOMENTS].iter().map(|term| if inside { height * term } else { 0.0 }),
                );
            }
        }
        taps
    }
}
