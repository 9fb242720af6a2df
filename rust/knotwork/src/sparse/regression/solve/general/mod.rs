//! The solver of the generalized lasso, `½‖y − Xb‖² + alpha ‖Db‖₁`.
//!
//! Every step solves `Xᵀr = Dᵀu` for both `b` and `u`, so each iterate carries a dual point and the
//! null space of `D` needs no special care. ADMM runs first, and once the signs of `Db` settle, the
//! problem with those signs is solved exactly. Where they do not settle, an interior-point method
//! takes over; where its Cholesky factors have too few digits, it runs again on better ones.

mod echelon;
mod interior;
mod penalty;
mod problem;
mod rotations;
mod splitting;
mod system;
mod wide;

use echelon::Echelon;
pub use penalty::Penalty;
use problem::Problem;
use system::System;

use super::certificate::{Gap, Outcome, Stopping};
use super::freedom;
use crate::sparse::regression::problem::design::{Design, nonzero};
use crate::sparse::regression::problem::span::Span;
use crate::{Error, Exec, Result};

/// The iterations of ADMM, before it hands over.
const MOST_ADMM: usize = 480;
/// The largest entry of a null-space basis that is trusted.
const TAME: f64 = 1e3;

/// The coefficients, how the solve ended, and the degrees of freedom.
pub fn solve(
    exec: &Exec,
    design: &Design,
    penalty: &Penalty,
    stopping: Stopping,
) -> Result<(Vec<f64>, Outcome, f64)> {
    if penalty.rows.is_empty() {
        return least_squares(exec, design, stopping);
    }
    let (system, is_wide) = match System::wide(design, &penalty.rows)? {
        Some(system) => (system, true),
        None => (System::new(exec, design, &penalty.rows)?, false),
    };
    let mut problem = Problem::new(design, penalty, system, stopping.target(design));
    let budget = stopping.max_iter;
    let (mut iterations, coef) =
        splitting::solve(exec, &mut problem, MOST_ADMM.min(budget.div_ceil(2)))?;
    if !problem.is_done() {
        iterations += interior::solve(exec, &mut problem, coef, budget - iterations)?;
    }
    for is_precise in [false, true].into_iter().filter(|&is_precise| is_precise || is_wide) {
        if problem.is_done() || iterations >= budget {
            break;
        }
        let make = if is_precise { System::precise } else { System::new };
        let earlier = match make(exec, design, &penalty.rows) {
            Err(Error::TooLarge(_)) => continue,
            system => std::mem::replace(&mut problem.system, system?),
        };
        problem.target = if is_precise { 0.0 } else { problem.target };
        let start = vec![0.0; design.n_cols()];
        iterations += interior::solve(exec, &mut problem, start, budget - iterations)?;
        if is_precise {
            // The degrees of freedom need the Gram matrix.
            problem.system = earlier;
        }
    }
    let (coef, gap, echelon) = problem.conclude(exec)?;
    let mut outcome = Outcome::new(gap, iterations, stopping, design);
    outcome.gap += penalty.blur(&coef);
    Ok((coef, outcome, degrees_of_freedom(exec, &problem, &echelon)?))
}

/// The last of those methods alone: its coefficients, gap and iterations.
pub fn solve_precisely(
    exec: &Exec,
    design: &Design,
    penalty: &Penalty,
    budget: usize,
) -> Result<(Vec<f64>, Gap, usize)> {
    let system = System::precise(exec, design, &penalty.rows)?;
    let mut problem = Problem::new(design, penalty, system, 0.0);
    let iterations = interior::solve(exec, &mut problem, vec![0.0; design.n_cols()], budget)?;
    let (coef, gap, _) = problem.conclude(exec)?;
    Ok((coef, gap, iterations))
}

/// The dimension of the image of the null space of the rows that are held at zero.
fn degrees_of_freedom(exec: &Exec, problem: &Problem, echelon: &Echelon) -> Result<f64> {
    let (design, nullity) = (problem.design, echelon.nullity());
    if !freedom::is_affordable(design, nullity) {
        return Ok(nullity.min(design.n_rows()) as f64);
    }
    let basis = echelon.basis();
    if basis.iter().flatten().all(|term| term.1.abs() <= TAME) {
        return freedom::rank(exec, design, basis);
    }
    // That basis has lost its digits, so count the directions that neither X nor those rows see.
    let held: Vec<f64> =
        problem.signs.iter().map(|&sign| if sign == 0 { problem.ordinary } else { 0.0 }).collect();
    Ok(nullity.saturating_sub(problem.system.deficiency(&held).unwrap_or(0)).min(design.n_rows())
        as f64)
}

fn least_squares(
    exec: &Exec,
    design: &Design,
    stopping: Stopping,
) -> Result<(Vec<f64>, Outcome, f64)> {
    let span = Span::new(exec, design, (0..design.n_cols()).map(|j| vec![(j, 1.0)]).collect())?;
    let (mut coef, mut dual) = (vec![0.0; design.n_cols()], design.y.clone());
    span.absorb(&mut coef, &mut dual);
    let terms = nonzero(&coef);
    let gap = Gap::new(&design.residual(exec, &terms)?, &dual, 1.0, 0.0, design.magnitude(&terms));
    Ok((coef, Outcome::new(gap, 1, stopping, design), span.rank() as f64))
}
