//! Degrees of freedom: the divergence of the fitted values, `tr((G + H)⁺ G)`, where `G` is the Gram
//! matrix of the directions in which the solution can move and `H` the penalty's curvature there
//! (Tibshirani and Taylor, 2012; Vaiter et al., 2017).
//!
//! Where that would take far longer than the fit, blocks count as if they were orthogonal, which
//! gives an upper bound.

use super::blocks::{Block, norm};
use super::newton::smaller_gram;
use crate::num::linalg::{Llt, Matrix};
use crate::num::simd::{axpy, dot};
use crate::sparse::regression::problem::design::{Design, Direction};
use crate::sparse::regression::problem::span::Span;
use crate::{Exec, Result};

/// The most multiplications, `rows × directions × the smaller of the two`, for an exact value.
const MOST_WORK: f64 = 2e9;
/// Directions whose pivots all keep this share of their square are surely independent.
const INDEPENDENT: f64 = 1e-10;
/// Added to the diagonal, relatively, so that a dependent direction counts as none.
const JITTER: f64 = 1e-12;

/// Whether the exact value is found for this many directions.
pub fn is_affordable(design: &Design, directions: usize) -> bool {
    let (rows, directions) = (design.n_rows() as f64, directions as f64);
    rows * directions * rows.min(directions) <= MOST_WORK
        && rows * directions <= 1e7 + design.stored as f64
}

/// The dimension of the image of independent `directions`.
pub fn rank(exec: &Exec, design: &Design, directions: Vec<Direction>) -> Result<f64> {
    let count = directions.len();
    if !is_affordable(design, count) {
        return Ok(count.min(design.n_rows()) as f64);
    }
    if count <= design.n_rows() {
        let gram = smaller_gram(exec, &design.images(exec, &directions)?)?;
        let size = |k: usize| {
            directions[k].iter().map(|&(j, value)| value.abs() * design.norms[j]).sum::<f64>()
        };
        let sound =
            |llt: Llt| (0..count).all(|k| (llt.lower()[(k, k)] / size(k)).powi(2) > INDEPENDENT);
        if Llt::new(exec, gram)?.is_some_and(sound) {
            return Ok(count as f64);
        }
    }
    Ok(Span::new(exec, design, directions)?.rank() as f64)
}

/// The degrees of freedom of a solution under a penalty on blocks.
pub fn of_blocks(
    exec: &Exec,
    design: &Design,
    blocks: &[Block],
    alpha: f64,
    coef: &[f64],
) -> Result<f64> {
    let active: Vec<Block> = blocks.iter().copied().filter(|block| block.is_active(coef)).collect();
    let moving = || active.iter().flat_map(Block::columns).filter(|&j| coef[j] != 0.0);
    if active.iter().all(|block| alpha * (block.l2 + block.ridge) == 0.0) {
        return rank(exec, design, moving().map(|j| vec![(j, 1.0)]).collect());
    }
    let count = moving().count();
    if is_affordable(design, count) && active.iter().all(|block| block.ridge > 0.0) {
        // Scaled so that H is the identity, the smaller Gram matrix gives the same trace.
        let scaled = |block: &Block| vec![(block.start, 1.0 / (alpha * block.ridge).sqrt())];
        let mut gram = smaller_gram(
            exec,
            &design.images(exec, &active.iter().map(scaled).collect::<Vec<_>>())?,
        )?;
        let mut added = Vec::new();
        for at in 0..gram.rows {
            added.push(1.0 + JITTER * gram[(at, at)]);
            gram[(at, at)] += added[at];
        }
        return Ok(trace(exec, gram, &added)?.0);
    }
    if (count as f64).powi(2) * count.max(design.n_rows()) as f64 <= MOST_WORK {
        return together(exec, design, &active, alpha, coef);
    }
    let alone = |block: &Block| match block.len {
        1 => Ok(design.squares[block.start] / (design.squares[block.start] + alpha * block.ridge)),
        len if is_affordable(design, len) && len <= design.n_rows() => {
            together(exec, design, &[*block], alpha, coef)
        }
        len => Ok(len as f64),
    };
    Ok(active.iter().map(alone).sum::<Result<f64>>()?.min(design.n_rows() as f64))
}

/// For `matrix = G + diag(added) + …`, its size less `tr(matrix⁻¹ diag(added))`, and the inverse of
/// its Cholesky factor.
fn trace(exec: &Exec, matrix: Matrix, added: &[f64]) -> Result<(f64, Matrix)> {
    let size = matrix.rows;
    let inverse = Llt::new(exec, matrix)?
        .map_or_else(|| Matrix::zeros(size, size), |llt| llt.inverse_lower());
    let lost: f64 = (0..size).map(|j| added[j] * dot(inverse.col(j), inverse.col(j))).sum();
    Ok((size as f64 - lost, inverse))
}

/// A group's curvature is `c (I − uuᵀ)`, with `u` its direction and `c` its threshold over its norm.
fn together(
    exec: &Exec,
    design: &Design,
    blocks: &[Block],
    alpha: f64,
    coef: &[f64],
) -> Result<f64> {
    let (mut columns, mut added, mut radials) = (Vec::new(), Vec::new(), Vec::<Direction>::new());
    for block in blocks {
        let length = norm(&coef[block.columns()]);
        let curvature = alpha * block.l2 / length;
        let mut radial = Vec::new();
        for j in block.columns().filter(|&j| coef[j] != 0.0) {
            radial.push((columns.len(), curvature.sqrt() * coef[j] / length));
            added.push(
                curvature * (1.0 + JITTER) + alpha * block.ridge + JITTER * design.squares[j],
            );
            columns.push(j);
        }
        radials.push(radial);
    }
    let mut matrix = design.cross(exec, &columns, &columns)?;
    added.iter().enumerate().for_each(|(at, added)| matrix[(at, at)] += added);
    for radial in &radials {
        radial.iter().for_each(|&(i, a)| radial.iter().for_each(|&(j, b)| matrix[(i, j)] -= a * b));
    }
    let (mut total, inverse) = trace(exec, matrix, &added)?;
    for radial in &radials {
        let mut image = vec![0.0; columns.len()];
        radial.iter().for_each(|&(at, value)| axpy(value, inverse.col(at), &mut image));
        total += dot(&image, &image);
    }
    Ok(total)
}
