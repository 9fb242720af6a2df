//! The passes over a node's rows: for residuals, cross-products, and the errors along the path.
//!
//! The last two copy a tile of centred rows into a buffer padded with rows of weight zero, so that their
//! inner loops stay in cache and have no remainders.

use pulp::Simd;

use super::Sample;
use super::path::Path;
use crate::num::lanes::{CHAINS, Lanes};
use crate::num::simd::{self, kernel};
use crate::trees::Linear;
use crate::{Exec, Result};

/// Rows in a tile.
const TILE: usize = 256;
/// Cross-products are formed in squares of this side, which fit in 16 vector registers.
const SQUARE: usize = 3;

kernel! {
    /// Writes the target minus the clamped fit.
    pub(super) fn residuals[simd]<'a>(sample: &'a Sample<'a>, model: &'a Linear, out: &'a mut Vec<f64>) -> () {
        out.resize(sample.target.len(), 0.0);
        model.fitted(simd, sample.columns, 0, out);
        for (value, target) in out.iter_mut().zip(sample.target) {
            *value = target - sample.clamp.apply(*value);
        }
    }
}

/// Weighted sums over a node, for each candidate and then the target.
#[derive(Default)]
pub(super) struct Moments {
    pub weight: f64,
    pub means: Vec<f64>,
    /// Mean absolute deviations.
    pub deviations: Vec<f64>,
    /// The upper triangle of the centred cross-products, in rows `stride` apart.
    pub products: Vec<f64>,
    pub stride: usize,
}

kernel! {
    pub(super) fn moments[simd]<'a>(
        sample: &'a Sample<'a>,
        out: &'a mut Moments,
        tile: &'a mut Vec<f64>,
        exec: &'a Exec,
    ) -> Result<()> {
        let (rows, lanes, zero) = (sample.target.len(), S::F64_LANES, Lanes::splat(simd, 0.0));
        let columns = || sample.columns.iter().copied().chain([sample.target]);
        let count = sample.columns.len() + 1;
        out.weight = simd::sum::with(simd, sample.weights);
        out.means.clear();
        for column in columns() {
            out.means.push(simd::dot::with(simd, column, sample.weights) / out.weight);
        }
        out.stride = count.next_multiple_of(SQUARE);
        for (sums, len) in [(&mut out.deviations, count), (&mut out.products, out.stride.pow(2))] {
            sums.clear();
            sums.resize(len, 0.0);
        }

        for start in (0..rows).step_by(TILE) {
            exec.check()?;
            let height = TILE.min(rows - start).next_multiple_of(lanes);
            let (roots, tile) = sized(tile, (out.stride + 1) * height).split_at_mut(height);
            for (offset, root) in (start..).step_by(lanes).zip(roots.chunks_exact_mut(lanes)) {
                Lanes::load_some(simd, &sample.weights[offset..]).sqrt().store(root);
            }
            for (index, column) in columns().enumerate() {
                let (mean, mut deviation) = (Lanes::splat(simd, out.means[index]), zero);
                let slots = tile[index * height..].chunks_exact_mut(lanes);
                let offsets = (start..).step_by(lanes);
                for ((root, slot), offset) in roots.chunks_exact(lanes).zip(slots).zip(offsets) {
                    let root = Lanes::load(simd, root);
                    let value = (Lanes::load_some(simd, &column[offset..]) - mean) * root;
                    deviation = value.abs().mul_add(root, deviation);
                    value.store(slot);
                }
                out.deviations[index] += deviation.sum() / out.weight;
            }
            tile[count * height..].fill(0.0);
            for first in (0..out.stride).step_by(SQUARE) {
                for second in (first..out.stride).step_by(SQUARE) {
                    let sums = &mut out.products[first * out.stride + second..];
                    let sides = [&tile[first * height..], &tile[second * height..]];
                    add_square(simd, sides, height, sums, out.stride);
                }
            }
        }
        Ok(())
    }
}

/// Adds the products of the first few columns of one side with those of the other.
#[inline(always)]
fn add_square<S: Simd>(simd: S, sides: [&[f64]; 2], height: usize, out: &mut [f64], stride: usize) {
    let zero = Lanes::splat(simd, 0.0);
    let mut sums = [[zero; SQUARE]; SQUARE];
    let vectors = height / S::F64_LANES;
    let mut columns: [[&[S::f64s]; SQUARE]; 2] = [[&[]; SQUARE]; 2];
    for (columns, side) in columns.iter_mut().zip(sides) {
        for (index, column) in columns.iter_mut().enumerate() {
            *column = &S::as_simd_f64s(&side[index * height..]).0[..vectors];
        }
    }
    for at in 0..vectors {
        for (sums, first) in sums.iter_mut().zip(columns[0]) {
            for (sum, second) in sums.iter_mut().zip(columns[1]) {
                *sum = Lanes(simd, first[at]).mul_add(Lanes(simd, second[at]), *sum);
            }
        }
    }
    for (index, sums) in sums.iter().enumerate() {
        for (total, sum) in out[index * stride..][..SQUARE].iter_mut().zip(sums) {
            *total += sum.sum();
        }
    }
}

kernel! {
    /// Writes the mean absolute error of each model on `path`, by number of slopes.
    pub(super) fn errors[simd]<'a>(
        sample: &'a Sample<'a>,
        moments: &'a Moments,
        path: &'a Path,
        tile: &'a mut Vec<f64>,
        out: &'a mut Vec<f64>,
        exec: &'a Exec,
    ) -> Result<()> {
        let (rows, lanes, variables) = (sample.target.len(), S::F64_LANES, path.variables());
        let height = CHAINS * lanes;
        let (totals, tile) = sized(tile, (variables.len() + 1) * (lanes + height))
            .split_at_mut((variables.len() + 1) * lanes);
        totals.fill(0.0);
        let mean = Lanes::splat(simd, moments.means[sample.columns.len()]);
        let low = Lanes::splat(simd, sample.clamp.low);
        let high = Lanes::splat(simd, sample.clamp.high);

        for start in (0..rows).step_by(height) {
            exec.check()?;
            let (target, weights) =
                (chains(simd, sample.target, start), chains(simd, sample.weights, start));
            for (&variable, slots) in variables.iter().zip(tile.chunks_exact_mut(height)) {
                let mean = Lanes::splat(simd, moments.means[variable]);
                let values = chains(simd, sample.columns[variable], start);
                for (value, slot) in values.into_iter().zip(slots.chunks_exact_mut(lanes)) {
                    (value - mean).store(slot);
                }
            }
            for (size, total) in totals.chunks_exact_mut(lanes).enumerate() {
                let mut fitted = [mean; CHAINS];
                for (&slope, values) in path.slopes(size).iter().zip(tile.chunks_exact(height)) {
                    let slope = Lanes::splat(simd, slope);
                    for (fitted, values) in fitted.iter_mut().zip(values.chunks_exact(lanes)) {
                        *fitted = slope.mul_add(Lanes::load(simd, values), *fitted);
                    }
                }
                let mut sum = Lanes::load(simd, total);
                for chain in 0..CHAINS {
                    let error = (target[chain] - fitted[chain].max(low).min(high)).abs();
                    sum = error.mul_add(weights[chain], sum);
                }
                sum.store(total);
            }
        }
        out.clear();
        for total in totals.chunks_exact(lanes) {
            out.push(Lanes::load(simd, total).sum() / moments.weight);
        }
        Ok(())
    }
}

/// The vectors of `values` from `start` on, with zeros past the end.
#[inline(always)]
fn chains<S: Simd>(simd: S, values: &[f64], start: usize) -> [Lanes<S>; CHAINS] {
    let mut vectors = [Lanes::splat(simd, 0.0); CHAINS];
    for (vector, offset) in vectors.iter_mut().zip((start..values.len()).step_by(S::F64_LANES)) {
        *vector = Lanes::load_some(simd, &values[offset..]);
    }
    vectors
}

/// `len` entries of a buffer that only ever grows, starting on a cache line.
fn sized(buffer: &mut Vec<f64>, len: usize) -> &mut [f64] {
    const LINE: usize = 64;
    if buffer.len() < len + LINE {
        buffer.resize(len + LINE, 0.0);
    }
    let skip = buffer.as_ptr().align_offset(LINE).min(LINE);
    &mut buffer[skip..][..len]
}
