//! Acceleration of coordinate descent: a Newton step in the span of its last few moves.
//!
//! On a quadratic this is the conjugate gradient method with the sweep as its preconditioner. Unlike
//! Anderson's extrapolation it does not need the same order in every sweep, and with the last steps
//! of the path among the moves it also predicts the next solution. Each move is kept with its change
//! of the residual, so a step reads no column unless a block crosses zero.

use super::blocks::{Block, norm};
use crate::num::cholesky;
use crate::num::simd::{axpy, dot, vectorize};
use crate::sparse::regression::problem::design::Design;

/// Moves that are kept: first steps of the path, then sweeps.
const MOVES: usize = 4;
const PATH_MOVES: usize = 2;
/// A move that is this close to a combination of the others adds nothing.
const REDUNDANT: f64 = 1e-10;

/// Coefficients and their residual.
pub type Iterate<'a> = (&'a mut [f64], &'a mut Vec<f64>);

/// Where a move began: the values of some columns, and the residual.
pub struct Mark {
    values: Vec<(usize, f64)>,
    residual: Vec<f64>,
}

impl Mark {
    /// The `columns` must include all that are not zero.
    pub fn new(columns: impl Iterator<Item = usize>, coef: &[f64], residual: &[f64]) -> Self {
        Self { values: columns.map(|j| (j, coef[j])).collect(), residual: residual.to_vec() }
    }
}

pub struct Momentum<'a> {
    design: &'a Design,
    blocks: &'a [Block],
    /// For each column, its part of each move.
    moves: Vec<[f64; MOVES]>,
    /// The fall of the residual along each move.
    images: [Vec<f64>; MOVES],
    /// The blocks on which some move is not zero.
    support: Vec<usize>,
    /// How many steps of the path and how many sweeps were recorded.
    counts: [usize; 2],
}

impl<'a> Momentum<'a> {
    pub fn new(design: &'a Design, blocks: &'a [Block]) -> Self {
        let images = std::array::from_fn(|_| vec![0.0; design.n_rows()]);
        Self {
            design,
            blocks,
            moves: vec![[0.0; MOVES]; design.n_cols()],
            images,
            support: Vec::new(),
            counts: [0; 2],
        }
    }

    /// Keeps the move from `mark` to `coef`, a step of the path or a sweep, in place of the oldest
    /// of its kind. `blocks` must include all that are not zero now.
    pub fn record(
        &mut self,
        is_path: bool,
        mark: &Mark,
        blocks: &[usize],
        coef: &[f64],
        residual: &[f64],
    ) {
        let count = &mut self.counts[usize::from(is_path)];
        let slot =
            if is_path { *count % PATH_MOVES } else { PATH_MOVES + *count % (MOVES - PATH_MOVES) };
        *count += 1;
        let active = |at: &usize| self.blocks[*at].is_active(coef);
        let before =
            std::mem::replace(&mut self.support, blocks.iter().copied().filter(active).collect());
        for j in before.iter().chain(&self.support).flat_map(|&at| self.blocks[at].columns()) {
            self.moves[j][slot] = coef[j];
        }
        let mut held: Vec<usize> = before
            .iter()
            .flat_map(|&at| self.blocks[at].columns())
            .filter(|&j| coef[j] == 0.0)
            .collect();
        for &(j, value) in mark.values.iter().filter(|term| term.1 != 0.0) {
            self.moves[j][slot] -= value;
            held.extend((coef[j] == 0.0).then_some(j));
        }
        self.images[slot]
            .iter_mut()
            .zip(mark.residual.iter().zip(residual))
            .for_each(|(out, (old, new))| *out = old - new);
        // A coefficient at zero sits on a kink, so no move may touch it.
        for (slot, image) in self.images.iter_mut().enumerate() {
            let terms: Vec<(usize, f64)> =
                held.iter().map(|&j| (j, -std::mem::take(&mut self.moves[j][slot]))).collect();
            self.design.add_columns(&terms, image);
        }
    }

    /// Steps within the span of the moves, if that lowers the objective.
    pub fn advance(&self, alpha: f64, (coef, residual): Iterate) {
        let shares = self.newton_step(alpha, coef, residual);
        let mut trial = residual.clone();
        self.images.iter().zip(shares).for_each(|(image, share)| axpy(-share, image, &mut trial));
        let (mut saved, mut clipped, mut rise) = (Vec::new(), Vec::new(), 0.0);
        for block in self.support.iter().map(|&at| &self.blocks[at]) {
            rise -= block.value(coef);
            let (first, mut agreement) = (saved.len(), 0.0);
            for j in block.columns() {
                let old = coef[j];
                coef[j] += (0..MOVES).map(|slot| shares[slot] * self.moves[j][slot]).sum::<f64>();
                agreement += old * coef[j];
                saved.push((j, old));
            }
            for &(j, old) in &saved[first..] {
                let crossed = (agreement < 0.0 && block.l2 > 0.0)
                    || (old * coef[j] < 0.0 && (block.l1 > 0.0 || block.positive));
                if crossed {
                    clipped.push((j, std::mem::take(&mut coef[j])));
                }
            }
            rise += block.value(coef);
        }
        self.design.add_columns(&clipped, &mut trial);
        if alpha * rise + 0.5 * (dot(&trial, &trial) - dot(residual, residual)) < 0.0 {
            *residual = trial;
        } else {
            saved.into_iter().for_each(|(j, old)| coef[j] = old);
        }
    }

    /// The multiple of each move that minimises the objective's quadratic model.
    fn newton_step(&self, alpha: f64, coef: &[f64], residual: &[f64]) -> [f64; MOVES] {
        let (mut slopes, mut hessian) = ([0.0; MOVES], [[0.0; MOVES]; MOVES]);
        vectorize(
            #[inline(always)]
            || {
                let mut add_square = |factor: f64, vector: &[f64; MOVES]| {
                    for (row, entry) in hessian.iter_mut().zip(vector) {
                        row.iter_mut()
                            .zip(vector)
                            .for_each(|(sum, other)| *sum += factor * entry * other);
                    }
                };
                for block in self.support.iter().map(|&at| &self.blocks[at]) {
                    let length = if block.l2 > 0.0 { norm(&coef[block.columns()]) } else { 0.0 };
                    let bend = alpha * if length > 0.0 { block.l2 / length } else { block.ridge };
                    let (mut radial, inverse) = ([0.0; MOVES], 1.0 / length);
                    for j in block.columns() {
                        let slope = alpha * block.l1.copysign(coef[j]) + bend * coef[j];
                        for slot in 0..MOVES {
                            slopes[slot] -= slope * self.moves[j][slot];
                            radial[slot] += coef[j] * inverse * self.moves[j][slot];
                        }
                        if bend > 0.0 {
                            add_square(bend, &self.moves[j]);
                        }
                    }
                    if length > 0.0 {
                        add_square(-bend, &radial);
                    }
                }
            },
        );
        // Damps a move so small that its image is mostly rounding error.
        let floor = f64::EPSILON * dot(residual, residual);
        for (slot, image) in self.images.iter().enumerate() {
            hessian[slot][slot] += floor;
            slopes[slot] += dot(image, residual);
            (0..=slot).for_each(|other| hessian[slot][other] += dot(image, &self.images[other]));
        }
        cholesky::factor(hessian.as_flattened_mut(), MOVES, REDUNDANT);
        cholesky::solve(hessian.as_flattened(), MOVES, &mut slopes);
        slopes
    }
}
