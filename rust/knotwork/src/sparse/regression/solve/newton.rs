//! The semismooth Newton augmented Lagrangian method (Li, Sun and Toh, 2018), for any penalty with
//! a proximal operator.
//!
//! The outer loop is the proximal point method with a growing step `σ`. Each of its subproblems has
//! a smooth dual in `θ`, with gradient `θ − y + X prox(b + σXᵀθ)` and Hessian `I + σ X J Xᵀ`. `J` is
//! the derivative of the proximal operator, whose rank is the number of nonzero blocks. A few dozen
//! steps reach rounding level however collinear the columns are.

use crate::num::linalg::{Llt, Matrix};
use crate::num::simd::{axpy, dot};
use crate::sparse::regression::problem::design::{Design, Direction, nonzero};
use crate::{Exec, Result};

/// The step for columns of unit norm: at first, at most, and its growth after an easy and a hard
/// subproblem.
pub const FIRST_STEP: f64 = 1.0;
const LARGEST_STEP: f64 = 1e13;
const GROWTH: [f64; 2] = [10.0, 3.0];
/// After a warm start, the first step is this share of the last one before.
const RESTART: f64 = 1e-3;
/// The usual number of iterations from a warm start.
pub const USUAL_STEPS: f64 = 12.0;
const EASY_STEPS: usize = 3;
const MOST_INNER_STEPS: usize = 30;
/// How often a subproblem gets that many steps again. A group's curved boundary can need hundreds.
const MOST_EXTENSIONS: usize = 30;
/// Subproblems at the largest step, after which only rounding is left.
const MOST_STALLS: usize = 8;
/// A subproblem is solved once its gradient is this small beside the move that it makes.
const INEXACT: f64 = 0.5;
/// The line search accepts slopes in this range, relative to the first one.
const SLOPES: [f64; 2] = [-0.4, 0.05];
const MOST_TRIALS: usize = 30;
/// Newton systems that take more multiplications to form are solved by conjugate gradients.
const MOST_DIRECT: f64 = 2e10;
const MOST_CG_STEPS: usize = 200;
const CG_TOLERANCE: f64 = 1e-2;

/// A penalised least-squares problem, as the proximal solvers see it.
pub trait Composite {
    /// The weight of each coefficient in distances: about its column's square, and positive.
    fn curvature(&self) -> &[f64];

    /// The proximal operator of `step` times the penalty, in those distances.
    fn prox(&mut self, point: &[f64], step: f64, out: &mut [f64]);

    /// Directions `B` with `B Bᵀ = J / curvature`, at the point whose proximal image is `image`.
    fn tangents(&self, image: &[f64], step: f64) -> Vec<Direction>;

    /// Takes an iterate and an estimate of the optimal residual, and says whether to stop.
    fn review(&mut self, exec: &Exec, coef: &[f64], dual: &[f64]) -> Result<bool>;
}

/// The square of each column, where an empty one counts as the least of the others.
pub fn curvature(design: &Design) -> Vec<f64> {
    let least = design.squares.iter().copied().filter(|&square| square > 0.0).reduce(f64::min);
    design.squares.iter().map(|square| square.max(least.unwrap_or(1.0))).collect()
}

/// The median of the squares of the columns that are not empty.
pub fn usual_square(design: &Design) -> f64 {
    let mut squares: Vec<f64> =
        design.squares.iter().copied().filter(|&square| square > 0.0).collect();
    match squares.len() {
        0 => 1.0,
        count => *squares.select_nth_unstable_by((count - 1) / 2, f64::total_cmp).1,
    }
}

/// The squared distance between two sets of coefficients.
pub fn moved(new: &[f64], old: &[f64], curvature: &[f64]) -> f64 {
    new.iter()
        .zip(old)
        .zip(curvature)
        .map(|((new, old), curvature)| curvature * (new - old) * (new - old))
        .sum()
}

/// The rough time of one step with `rank` nonzero blocks, in nanoseconds.
pub fn step_cost(design: &Design, rank: usize) -> f64 {
    let pass = design.pass_cost();
    let size = design.n_rows().min(rank) as f64;
    match is_direct(design, rank) {
        true => 3.0 * pass + 0.02 * size * (design.n_rows() * rank) as f64 + 0.012 * size.powi(3),
        false => 3.0 * pass + 60.0 * rank as f64 * design.column_cost(),
    }
}

/// Whether the system for `rank` blocks is formed and factored.
pub fn is_direct(design: &Design, rank: usize) -> bool {
    let entries = design.n_rows() as f64 * rank as f64;
    entries * design.n_rows().min(rank) as f64 <= MOST_DIRECT
        && entries <= 1e7 + design.stored as f64
}

/// Runs from `start` for at most `budget` iterations, and returns their number. `step` carries the
/// last step from one call to the next.
pub fn solve(
    exec: &Exec,
    design: &Design,
    problem: &mut dyn Composite,
    start: &[f64],
    step: &mut f64,
    budget: usize,
) -> Result<usize> {
    *step = (*step * RESTART).max(FIRST_STEP);
    let metric: Vec<f64> = problem.curvature().iter().map(|curvature| 1.0 / curvature).collect();
    let metric = &metric[..];
    let mut centre = start.to_vec();
    let mut dual = design.residual(exec, &nonzero(start))?;
    let mut image = centre.clone();
    let (mut iterations, mut stalls, mut extensions) = (0, 0, 0);
    let scaled = |correlations: Vec<f64>, step: f64| -> Vec<f64> {
        correlations
            .iter()
            .zip(metric)
            .map(|(correlation, metric)| step * metric * correlation)
            .collect()
    };
    loop {
        let mut point = scaled(design.correlations(exec, &dual)?, *step);
        axpy(1.0, &centre, &mut point);
        problem.prox(&point, *step, &mut image);
        let mut inner = 0;
        while inner < MOST_INNER_STEPS && iterations + inner < budget {
            let mut downhill = design.residual(exec, &nonzero(&image))?;
            axpy(-1.0, &dual, &mut downhill);
            let enough = INEXACT * INEXACT * moved(&image, &centre, problem.curvature()) / *step;
            if inner > 0 && dot(&downhill, &downhill) <= enough {
                break;
            }
            inner += 1;
            let direction =
                newton_direction(exec, design, &problem.tangents(&image, *step), *step, &downhill)?;
            let correlations = design.correlations(exec, &direction)?;
            let shift = scaled(correlations.clone(), *step);
            let (first_slope, square) = (dot(&direction, &downhill), dot(&direction, &direction));
            let (before, mut trial) = (image.clone(), point.clone());
            let length = search(|length| {
                trial.copy_from_slice(&point);
                axpy(length, &shift, &mut trial);
                problem.prox(&trial, *step, &mut image);
                let bend: f64 = image
                    .iter()
                    .zip(&before)
                    .zip(&correlations)
                    .map(|((new, old), c)| (new - old) * c)
                    .sum();
                (length * square + bend) / first_slope - 1.0
            });
            point = trial;
            axpy(length, &direction, &mut dual);
            if length * length * square <= f64::EPSILON.powi(2) * dot(&dual, &dual) {
                break;
            }
        }
        iterations += inner;
        let unsolved = inner == MOST_INNER_STEPS;
        stalls += usize::from(*step >= LARGEST_STEP);
        extensions += usize::from(unsolved);
        if problem.review(exec, &image, &dual)? || iterations >= budget || stalls == MOST_STALLS {
            return Ok(iterations);
        }
        // An unsolved subproblem can end anywhere, so it is carried on rather than built upon.
        if !unsolved || extensions > MOST_EXTENSIONS {
            centre.copy_from_slice(&image);
            *step = (*step * GROWTH[usize::from(inner > EASY_STEPS)]).min(LARGEST_STEP);
        }
    }
}

/// A length near the root of `slope`, which rises from −1 at 0, by the Illinois method. The last
/// call is for the length returned.
fn search(mut slope: impl FnMut(f64) -> f64) -> f64 {
    let (mut low, mut high) = ((0.0, -1.0), (1.0, slope(1.0)));
    let (mut length, mut was_low) = (1.0, false);
    for _ in 0..if high.1 > SLOPES[1] { MOST_TRIALS } else { 0 } {
        let secant = (low.0 * high.1 - high.0 * low.1) / (high.1 - low.1);
        // The slope often turns up sharply at a kink, from which secants alone would creep.
        length = f64::max(secant, low.0 + 0.1 * (high.0 - low.0));
        let found = slope(length);
        if found < SLOPES[0] {
            high.1 *= if was_low { 0.5 } else { 1.0 };
            (low, was_low) = ((length, found), true);
        } else if found > SLOPES[1] {
            low.1 *= if was_low { 1.0 } else { 0.5 };
            (high, was_low) = ((length, found), false);
        } else {
            break;
        }
    }
    length
}

/// Solves `(I + step · A Aᵀ) d = side` for `A = X · tangents`, on the smaller side of `A`.
fn newton_direction(
    exec: &Exec,
    design: &Design,
    tangents: &[Direction],
    step: f64,
    side: &[f64],
) -> Result<Vec<f64>> {
    if is_direct(design, tangents.len()) {
        let images = design.images(exec, tangents)?;
        let mut system = smaller_gram(exec, &images)?;
        (0..system.rows).for_each(|at| system[(at, at)] += 1.0 / step);
        if let Some(factor) = Llt::new(exec, system)? {
            let mut direction = side.to_vec();
            if images.cols <= images.rows {
                let mut shares = images.transposed_times(side);
                factor.solve(&mut shares);
                axpy(-1.0, &images.times(&shares), &mut direction);
            } else {
                factor.solve(&mut direction);
                direction.iter_mut().for_each(|value| *value /= step);
            }
            return Ok(direction);
        }
    }
    conjugate_gradients(exec, design, tangents, step, side)
}

/// The lower triangle of `AᵀA`, or of `AAᵀ` if that is smaller.
pub fn smaller_gram(exec: &Exec, matrix: &Matrix) -> Result<Matrix> {
    /// Rows or columns in one product, and the most parts that are summed.
    const SLAB: usize = 128;
    const MOST_PARTS: usize = 4;
    let (size, length) = (matrix.rows.min(matrix.cols), matrix.rows.max(matrix.cols));
    let share = length.div_ceil(MOST_PARTS).max(SLAB).max(size / 2);
    let share = length.div_ceil(length.div_ceil(share).max(1)).max(1);
    let exec = &exec.sized(0.02 * (size * size) as f64 * length as f64);
    let parts = exec.each((0..length).step_by(share), |first| {
        let (mut sum, range) = (Matrix::zeros(size, size), first..length.min(first + share));
        match matrix.cols <= matrix.rows {
            true => matrix.add_gram(exec, range, &mut sum)?,
            false => matrix.add_outer_gram(exec, range, &mut sum)?,
        }
        Ok(sum)
    })?;
    Ok(Matrix::sum(parts))
}

fn conjugate_gradients(
    exec: &Exec,
    design: &Design,
    tangents: &[Direction],
    step: f64,
    side: &[f64],
) -> Result<Vec<f64>> {
    let mut columns: Vec<usize> = tangents.iter().flatten().map(|term| term.0).collect();
    columns.sort_unstable();
    columns.dedup();
    let (mut solution, mut left, mut search) =
        (vec![0.0; side.len()], side.to_vec(), side.to_vec());
    let mut correlations = vec![0.0; design.n_cols()];
    let first = dot(side, side);
    let mut square = first;
    for _ in 0..MOST_CG_STEPS {
        if square <= CG_TOLERANCE * CG_TOLERANCE * first {
            break;
        }
        let found = design.correlations_of(exec, &columns, &search)?;
        columns.iter().zip(found).for_each(|(&j, found)| correlations[j] = found);
        let mut coef = vec![0.0; design.n_cols()];
        for tangent in tangents {
            let share: f64 = tangent.iter().map(|&(j, value)| value * correlations[j]).sum();
            tangent.iter().for_each(|&(j, value)| coef[j] += step * share * value);
        }
        let mut product = design.times(exec, &coef)?;
        axpy(1.0, &search, &mut product);
        let length = square / dot(&search, &product);
        axpy(length, &search, &mut solution);
        axpy(-length, &product, &mut left);
        let before = std::mem::replace(&mut square, dot(&left, &left));
        search
            .iter_mut()
            .zip(&left)
            .for_each(|(search, left)| *search = left + square / before * *search);
    }
    Ok(solution)
}
