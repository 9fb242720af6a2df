//! The normal equations of a polynomial with more sums than there are registers.
//!
//! The monomials of a block of rows are written to the nearest cache, and their products are then
//! summed one small tile of the matrix at a time, as in a matrix multiplication.

use super::{Smoother, Work, pairs, terms};
use crate::num::simd::kernel;

/// The side of a tile.
const TILE: usize = 4;
/// The vectors of rows in a block.
const BLOCK: usize = 12;

kernel! {
    /// Fills the polynomial's matrix with Σ wK φφᵀ and its coefficients with Σ wK φy.
    pub fn normal_equations[simd]<'a>(smoother: &'a Smoother, work: &'a mut Work) -> () {
        let Work { window, polynomial, spill } = work;
        let (dims, size) = (smoother.dims(), terms(smoother.dims(), polynomial.degree));
        // The response follows the monomials, as one more of them.
        let groups = (size + 1).div_ceil(TILE);
        let (strips, tiles) = (groups * TILE, groups * (groups + 1) / 2);
        let len = (2 * strips * BLOCK + tiles * TILE * TILE) * S::F64_LANES;
        spill.make_room(len);
        spill[..len].fill(0.0);
        let (blocks, sums) = S::as_mut_simd_f64s(&mut spill[..len]).0.split_at_mut(2 * strips * BLOCK);
        let (plain, weighed) = blocks.as_chunks_mut::<BLOCK>().0.split_at_mut(strips);
        let sums = sums.as_chunks_mut::<TILE>().0.as_chunks_mut::<TILE>().0;
        plain[0] = [simd.splat_f64s(1.0); BLOCK];
        let (y, weights) = (S::as_simd_f64s(&smoother.y).0, S::as_simd_f64s(&window.weights).0);
        for (places, weights) in window.vectors.chunks(BLOCK).zip(weights.chunks(BLOCK)) {
            for axis in 0..dims.min(size - 1) {
                let column = S::as_simd_f64s(smoother.tree.padded(axis, &(0..smoother.rows()))).0;
                let (centre, unit) = (simd.splat_f64s(polynomial.centre[axis]), simd.splat_f64s(polynomial.unit[axis]));
                for (to, &place) in plain[1 + axis].iter_mut().zip(places) {
                    *to = simd.mul_f64s(simd.sub_f64s(column[place as usize], centre), unit);
                }
            }
            for (term, (a, b)) in (1 + dims..size).zip(pairs(dims)) {
                let (linear, rest) = plain.split_at_mut(term);
                for (to, (&a, &b)) in rest[0].iter_mut().zip(linear[1 + a].iter().zip(&linear[1 + b])) {
                    *to = simd.mul_f64s(a, b);
                }
            }
            for (to, &place) in plain[size].iter_mut().zip(places) {
                *to = y[place as usize];
            }
            for (weighed, plain) in weighed.iter_mut().zip(&plain[..=size]) {
                for (to, (&value, &weight)) in weighed.iter_mut().zip(plain.iter().zip(weights)) {
                    *to = simd.mul_f64s(value, weight);
                }
            }
            for (group, left) in weighed.as_chunks::<TILE>().0.iter().enumerate() {
                let tiles = &mut sums[group * (group + 1) / 2..][..=group];
                for (tile, right) in tiles.iter_mut().zip(plain.as_chunks::<TILE>().0) {
                    let mut held = *tile;
                    for row in 0..places.len().min(BLOCK) {
                        for a in 0..TILE {
                            for b in 0..TILE {
                                held[a][b] = simd.mul_add_e_f64s(left[a][row], right[b][row], held[a][b]);
                            }
                        }
                    }
                    *tile = held;
                }
            }
        }
        for a in 0..=size {
            let tiles = &sums[a / TILE * (a / TILE + 1) / 2..];
            let row = if a < size { &mut polynomial.matrix[a * size..][..=a] } else { &mut polynomial.coefficients[..] };
            for (b, to) in row.iter_mut().enumerate() {
                *to = simd.reduce_sum_f64s(tiles[b / TILE][a % TILE][b % TILE]);
            }
        }
    }
}
