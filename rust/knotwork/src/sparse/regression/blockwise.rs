//! Fits, paths and searches under a penalty on blocks, which the elastic net and the group lasso share.

use super::problem::design::{Design, nonzero};
use super::problem::reduce::Usage;
use super::problem::table::Table;
use super::search::{self, Folds, Plan, Search, Visit};
use super::solve::blocks::Block;
use super::solve::certificate::Stopping;
use super::solve::freedom;
use super::solve::separable::Separable;
use super::source::{intercept, to_fit};
use super::{Fit, describe};
use crate::num::memory;
use crate::sparse::path::{Penalties, Rule};
use crate::{Exec, Result, Training};

/// How a design is used by `steps` solves, of which the smallest has the penalty `least`.
pub(super) fn usage(blocks: &[Block], least: f64, steps: usize) -> Usage {
    Usage::new(steps, blocks.iter().any(|block| least * (block.l1 + block.l2 + block.ridge) == 0.0))
}

/// The same for a grid.
fn path_usage(blocks: &[Block], alphas: &Penalties) -> Usage {
    usage(blocks, alphas.grid(1.0, 1.0).last().copied().unwrap_or(1.0), search::steps(alphas))
}

/// The fit at one penalty.
pub(super) fn fit(
    exec: &Exec,
    design: &Design,
    (blocks, alpha): (&[Block], f64),
    stopping: Stopping,
    centred: bool,
) -> Result<Fit> {
    let mut solver = Separable::new(exec, design, blocks, stopping, 1)?;
    let outcome = solver.solve_from_afar(exec, alpha)?;
    let df = match solver.known_rank() {
        Some(rank) => rank as f64,
        None => freedom::of_blocks(exec, design, blocks, alpha, solver.coef())?,
    };
    to_fit(design, solver.coef(), outcome, df, centred)
}

/// Visits the solution at each of the falling `alphas`.
fn walk(exec: &Exec, solver: &mut Separable, alphas: &[f64], visit: Visit) -> Result<()> {
    alphas.iter().enumerate().try_for_each(|(step, &alpha)| {
        let outcome = if step == 0 {
            solver.solve_from_afar(exec, alpha)?
        } else {
            solver.solve(exec, alpha)?
        };
        visit(solver.coef(), outcome)
    })
}

/// Solutions along falling penalties.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Path {
    /// The falling penalties.
    pub alphas: Vec<f64>,
    /// The coefficients of every term, one penalty after another.
    pub coefficients: Vec<f64>,
    /// The intercept at each penalty.
    pub intercepts: Vec<f64>,
    /// The duality gap at each penalty.
    pub gaps: Vec<f64>,
    /// The iterations at each penalty.
    pub iterations: Vec<usize>,
    /// What to tell the user if some solve stopped short.
    pub warning: Option<String>,
}

pub(super) fn path(
    exec: &Exec,
    table: &Table,
    blocks: &[Block],
    (alphas, eps): (&Penalties, f64),
    stopping: Stopping,
) -> Result<Path> {
    let (steps, width) = (search::steps(alphas), table.columns.len());
    let mut path =
        Path { coefficients: memory::matrix(steps, width, "the path")?, ..Path::default() };
    let design = Design::prepare(exec, table, None, path_usage(blocks, alphas))?;
    let mut solver = Separable::new(exec, &design, blocks, stopping, steps)?;
    let (alphas, mut unconverged) = (search::grid(alphas, solver.largest(), eps), 0);
    exec.plan(steps);
    walk(exec, &mut solver, &alphas, &mut |coef, outcome| {
        let out = &mut path.coefficients[path.gaps.len() * width..][..width];
        nonzero(coef).into_iter().for_each(|(j, value)| out[j] = value);
        path.intercepts.push(if table.centred { intercept(&design, coef) } else { 0.0 });
        path.gaps.push(outcome.gap);
        path.iterations.push(outcome.iterations);
        unconverged += usize::from(!outcome.converged);
        exec.advance(1);
        Ok(())
    })?;
    Ok(Path { alphas, warning: describe::unconverged(unconverged), ..path })
}

/// A cross-validation over one path for each of several penalties.
pub(super) struct Tuning<'a> {
    pub penalties: &'a [Vec<Block>],
    pub alphas: &'a Penalties,
    pub eps: f64,
    pub folds: &'a Folds,
    pub rule: Rule,
    pub stopping: Stopping,
}

impl Tuning<'_> {
    /// The search, and the fit to all rows at the penalty that it chose.
    pub fn run(&self, exec: &Exec, training: &Training, table: &Table) -> Result<(Search, Fit)> {
        let usage = path_usage(&self.penalties[0], self.alphas);
        let design = Design::prepare(exec, table, None, usage)?;
        let grid = |blocks: &Vec<Block>| {
            Ok(search::grid(
                self.alphas,
                Separable::new(exec, &design, blocks, self.stopping, 0)?.largest(),
                self.eps,
            ))
        };
        let grids: Vec<Vec<f64>> = self.penalties.iter().map(grid).collect::<Result<_>>()?;
        let plan = Plan { training, table, usage, folds: self.folds, rule: self.rule };
        let search = Search::run(exec, &plan, grids.clone(), &|design, path, visit| {
            let mut solver = Separable::new(
                exec,
                design,
                &self.penalties[path],
                self.stopping,
                grids[path].len(),
            )?;
            walk(exec, &mut solver, &grids[path], visit)
        })?;
        let chosen = (&self.penalties[search.chosen[0]][..], search.alpha());
        let fit = fit(exec, &design, chosen, self.stopping, table.centred)?;
        Ok((search, fit))
    }
}
