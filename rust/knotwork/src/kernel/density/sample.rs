//! Drawing from a density: a training row by weight, plus a step drawn from the kernel.

use std::f64::consts::{PI, TAU};

use rand::RngExt;

use super::model::Model;
use super::space::Space;
use crate::kernel::metric::on_sphere;
use crate::kernel::{Kernel, Metric};
use crate::num::folds::{Rng, rng};
use crate::num::memory;
use crate::{Exec, Result};

/// Rows drawn from one stream of random numbers.
const ROWS_PER_STREAM: usize = 4096;

impl Model {
    /// `count` rows drawn from the density, row-major. They depend on `seed` alone.
    ///
    /// # Errors
    /// If they do not fit in memory, or the work is cancelled.
    pub fn sample(&self, count: usize, seed: u64, exec: &Exec) -> Result<Vec<f64>> {
        let (points, dims) = (&self.density.points, self.schema.width());
        let (kernel, metric, columns) =
            (self.settings.kernel, self.settings.metric, points.columns());
        let space = Space::new(self.bandwidth(), metric, &columns)?;
        let add =
            |total: &mut f64, weight: &f64| Some(*total + weight).inspect(|&sum| *total = sum);
        let cumulative: Option<Vec<f64>> =
            points.weights().map(|weights| weights.iter().scan(0.0, add).collect());
        let mut out = memory::matrix(count, dims, "the sample")?;
        let mut seeds = rng(seed);
        let streams = out.chunks_mut(ROWS_PER_STREAM * dims).map(|out| (out, rng(seeds.random())));
        exec.each(streams, |(out, mut rng)| {
            for point in out.chunks_exact_mut(dims) {
                let row = match &cumulative {
                    None => rng.random_range(0..points.rows),
                    Some(sums) => {
                        let target = rng.random::<f64>() * sums[points.rows - 1];
                        sums[..points.rows - 1].partition_point(|&sum| sum <= target)
                    }
                };
                if metric == Metric::Haversine {
                    let angle = angle(kernel, space.bandwidth, &mut rng);
                    point.copy_from_slice(&travel(
                        [columns[0][row], columns[1][row]],
                        angle,
                        TAU * rng.random::<f64>(),
                    ));
                    continue;
                }
                step(kernel, metric, &mut rng, point);
                space.stretch(point);
                for (axis, (x, column)) in point.iter_mut().zip(&columns).enumerate() {
                    *x += column[row];
                    *x = self.bounds.as_ref().map_or(*x, |region| region.fold(axis, *x));
                }
            }
            Ok(())
        })?;
        Ok(out)
    }
}

fn exponential(rng: &mut Rng) -> f64 {
    -rng.sample::<f64, _>(rand::distr::Open01).ln()
}

fn normal(rng: &mut Rng) -> f64 {
    (2.0 * exponential(rng)).sqrt() * (PI * rng.random::<f64>()).cos()
}

/// A step from the kernel with bandwidth 1: a direction, spread over the metric's unit ball, times
/// a radius.
fn step(kernel: Kernel, metric: Metric, rng: &mut Rng, step: &mut [f64]) {
    let mut length = 0.0;
    while length == 0.0 {
        step.fill_with(|| match metric {
            Metric::Manhattan => exponential(rng).copysign(rng.random::<f64>() - 0.5),
            Metric::Chebyshev => rng.random::<f64>() - 0.5,
            _ => normal(rng),
        });
        length = match metric {
            Metric::Manhattan => step.iter().map(|x| x.abs()).sum(),
            Metric::Chebyshev => step.iter().fold(0.0, |most: f64, x| most.max(x.abs())),
            _ => step.iter().map(|x| x * x).sum::<f64>().sqrt(),
        };
    }
    if (kernel, metric) != (Kernel::Gaussian, Metric::Euclidean) {
        let factor = radius(kernel, step.len(), rng) / length;
        step.iter_mut().for_each(|x| *x *= factor);
    }
}

/// A draw with density proportional to u^(d − 1) K(u).
fn radius(kernel: Kernel, dims: usize, rng: &mut Rng) -> f64 {
    if let Some((a, b)) = kernel.powers() {
        // uᵃ follows Beta(d/a, b + 1), which is a product of powers of uniform draws.
        let log: f64 =
            (0..=b as usize).map(|k| exponential(rng) / (dims as f64 / a + k as f64)).sum();
        return (-log / a).exp();
    }
    match kernel {
        Kernel::Gaussian => (0..dims).map(|_| normal(rng).powi(2)).sum::<f64>().sqrt(),
        Kernel::Exponential => (0..dims).map(|_| exponential(rng)).sum(),
        // The cosine lies just under the Epanechnikov kernel.
        _ => loop {
            let u = radius(Kernel::Epanechnikov, dims, rng);
            if rng.random::<f64>() * Kernel::Epanechnikov.at(u) <= kernel.at(u) {
                break u;
            }
        },
    }
}

/// A draw with density proportional to sin θ K(θ / h). The proposal is flat for a narrow kernel,
/// and even over the sphere for a wide one.
fn angle(kernel: Kernel, bandwidth: f64, rng: &mut Rng) -> f64 {
    loop {
        let (angle, chance) = if bandwidth < 1.0 {
            let angle = bandwidth * radius(kernel, 2, rng);
            (angle, if angle < PI { angle.sin() / angle } else { 0.0 })
        } else {
            let angle = (1.0 - 2.0 * rng.random::<f64>()).acos();
            (angle, kernel.at(angle / bandwidth))
        };
        if angle == 0.0 || rng.random::<f64>() < chance {
            return angle;
        }
    }
}

/// The place reached from `start` by going `angle` along a great circle, `bearing` east of north.
fn travel([latitude, longitude]: [f64; 2], angle: f64, bearing: f64) -> [f64; 2] {
    let [north, east, up] = on_sphere(0.5 * PI - angle, bearing);
    let (sin, cos) = latitude.sin_cos();
    let (outward, height) = (up * cos - north * sin, up * sin + north * cos);
    [height.atan2(outward.hypot(east)), (longitude + east.atan2(outward) + PI).rem_euclid(TAU) - PI]
}
