//! Fits, paths and searches under a penalty on blocks, which the elastic net and the group lasso share.

use serde::Deserialize;

use super::problem::design::{Design, nonzero};
use super::problem::reduce::Usage;
use super::search::{self, Folds, Search, Visit};
use super::solve::blocks::Block;
use super::solve::certificate::Stopping;
use super::solve::freedom;
use super::solve::separable::Separable;
use super::source::{Purpose, Regression, Source, intercept, to_fit};
use super::{Fit, Model, Penalty, SparseMatrix, describe};
use crate::error::require;
use crate::num::memory;
use crate::sparse::path::{Penalties, Rule};
use crate::{Data, Exec, Result};

/// Targets that share one design. Its Gram matrix holds their products with each other too.
const TARGETS: usize = 64;

/// The parameters of a single fit.
pub(super) trait Blockwise {
    const PURPOSE: Purpose;
    /// Whether `l1_ratio = 0` is ridge regression, whose coefficients vanish at no penalty.
    const IS_RIDGE_AT_ZERO: bool;

    fn check(&self) -> Result<()>;

    /// May sort the columns of `source`.
    fn setup(&self, source: &mut Source) -> Result<Setup>;
}

/// How the penalty falls on the columns of a source.
pub(super) enum Layout {
    Columns { factors: Vec<f64>, positive: bool },
    Groups { labels: Vec<String>, group_of: Vec<usize>, sizes: Vec<usize>, weights: Vec<f64> },
}

impl Layout {
    fn blocks(&self, l1_ratio: f64) -> Vec<Block> {
        let (sizes, weights) = match self {
            Self::Columns { factors, positive } => {
                let single = |(j, &factor)| Block::single(j, factor, l1_ratio, *positive);
                return factors.iter().enumerate().map(single).collect();
            }
            Self::Groups { sizes, weights, .. } => (sizes, weights),
        };
        let (mut blocks, mut start) = (Vec::new(), 0);
        for (&size, &weight) in sizes.iter().zip(weights) {
            let (l1, l2) = (if weight > 0.0 { l1_ratio } else { 0.0 }, (1.0 - l1_ratio) * weight);
            // Without the group term, columns have nothing to do with each other.
            let len = if l2 > 0.0 { size } else { 1 };
            blocks.extend(
                (start..start + size)
                    .step_by(len)
                    .map(|first| Block::group(first..first + len, l1, l2)),
            );
            start += size;
        }
        blocks
    }

    fn into_penalty(self, alpha: f64, l1_ratio: f64) -> Penalty {
        match self {
            Self::Columns { .. } => Penalty::ElasticNet { alpha, l1_ratio },
            Self::Groups { labels, group_of, .. } => {
                Penalty::Group { alpha, l1_ratio, labels, group_of }
            }
        }
    }
}

/// Parameters, resolved against a source.
pub(super) struct Setup {
    pub layout: Layout,
    pub alpha: f64,
    pub l1_ratio: f64,
    pub centred: bool,
    pub stopping: Stopping,
}

impl Setup {
    fn fit(&self, exec: &Exec, design: &Design, blocks: &[Block], alpha: f64) -> Result<Fit> {
        let mut solver = Separable::new(exec, design, blocks, self.stopping, 1)?;
        let outcome = solver.solve_from_afar(exec, alpha)?;
        let df = match solver.known_rank() {
            Some(rank) => rank as f64,
            None => freedom::of_blocks(exec, design, blocks, alpha, solver.coef())?,
        };
        to_fit(design, solver.coef(), outcome, df, self.centred)
    }
}

/// How a design is used by `steps` solves, of which the smallest has the penalty `least`.
fn usage(blocks: &[Block], least: f64, steps: usize) -> Usage {
    Usage::new(steps, blocks.iter().any(|block| least * (block.l1 + block.l2 + block.ridge) == 0.0))
}

/// The same for a grid.
fn path_usage(blocks: &[Block], alphas: &Penalties) -> Usage {
    usage(blocks, alphas.grid(1.0, 1.0).last().copied().unwrap_or(1.0), search::steps(alphas))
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

fn check_path<M: Blockwise>(model: &M, ratios: &[f64], alphas: &Penalties, eps: f64) -> Result<()> {
    model.check()?;
    search::check_grid(alphas, eps)?;
    let has_start = !(M::IS_RIDGE_AT_ZERO && ratios.contains(&0.0));
    require(
        has_start || matches!(alphas, Penalties::Values(_)),
        "l1_ratio",
        "above 0 unless alphas are listed",
        0.0,
    )
}

impl<M: Blockwise> Regression for M {
    const PURPOSE: Purpose = <M as Blockwise>::PURPOSE;

    fn check(&self) -> Result<()> {
        Blockwise::check(self)
    }

    fn fit_source(&self, mut source: Source, exec: &Exec) -> Result<Model> {
        let setup = self.setup(&mut source)?;
        let (blocks, count) = (setup.layout.blocks(setup.l1_ratio), source.targets());
        let (mut fits, mut designs) = (Vec::new(), Vec::new());
        exec.plan(count);
        for targets in (0..count).step_by(TARGETS).map(|first| first..count.min(first + TARGETS)) {
            // A further target costs about as much as five steps of a path.
            let usage = usage(&blocks, setup.alpha, 1 + 5 * (targets.len() - 1));
            let table = source.table_of(targets, setup.centred);
            designs.clear();
            designs = Design::prepare_each(exec, &table, &table.all(), usage)?;
            fits.extend(exec.each(&designs, |design| {
                setup.fit(exec, design, &blocks, setup.alpha).inspect(|_| exec.advance(1))
            })?);
        }
        source.into_model(
            &designs[0],
            setup.layout.into_penalty(setup.alpha, setup.l1_ratio),
            fits,
            None,
        )
    }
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

/// A request for a [`Path`]: an [`ElasticNetPath`](super::ElasticNetPath) or a
/// [`GroupLassoPath`](super::GroupLassoPath).
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PathOf<M> {
    /// Everything but `alpha`, which the path replaces. By default the lasso or the plain group lasso.
    pub model: M,
    /// The penalties.
    pub alphas: Penalties,
    /// The ratio of the last to the first of them, if only their number is given.
    pub eps: f64,
}

impl<M> PathOf<M> {
    pub(super) fn of(model: M) -> Self {
        Self { model, alphas: Penalties::Count(100), eps: 1e-3 }
    }
}

#[expect(private_bounds, reason = "only this module's two models have paths")]
impl<M: Blockwise> PathOf<M> {
    /// Solves the path for the predictors in `sparse`, or else for those of `data`.
    pub fn run(
        &self,
        sparse: Option<&SparseMatrix<'_>>,
        data: &Data<'_>,
        exec: &Exec,
    ) -> Result<Path> {
        Source::with(sparse, data, Purpose::Target, exec, |source| self.solve(source, exec))
    }

    fn solve(&self, mut source: Source, exec: &Exec) -> Result<Path> {
        let Self { model, alphas, eps } = self;
        let Setup { layout, l1_ratio, centred, stopping, .. } = model.setup(&mut source)?;
        check_path(model, &[l1_ratio], alphas, *eps)?;
        let (blocks, steps, width) =
            (layout.blocks(l1_ratio), search::steps(alphas), source.terms.len());
        let mut path =
            Path { coefficients: memory::matrix(steps, width, "the path")?, ..Path::default() };
        let design = Design::prepare(exec, &source.table(centred), path_usage(&blocks, alphas))?;
        let mut solver = Separable::new(exec, &design, &blocks, stopping, steps)?;
        let (alphas, mut unconverged) = (search::grid(alphas, solver.largest(), *eps), 0);
        exec.plan(steps);
        walk(exec, &mut solver, &alphas, &mut |coef, outcome| {
            let out = &mut path.coefficients[path.gaps.len() * width..][..width];
            nonzero(coef).into_iter().for_each(|(j, value)| out[j] = value);
            source.restore(out);
            path.intercepts.push(if centred { intercept(&design, coef) } else { 0.0 });
            path.gaps.push(outcome.gap);
            path.iterations.push(outcome.iterations);
            unconverged += usize::from(!outcome.converged);
            exec.advance(1);
            Ok(())
        })?;
        Ok(Path { alphas, warning: describe::unconverged(unconverged), ..path })
    }
}

/// A choice of `alpha` and `l1_ratio` by cross-validation: an [`ElasticNetCv`](super::ElasticNetCv)
/// or a [`GroupLassoCv`](super::GroupLassoCv).
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Cv<M> {
    /// Everything but `alpha` and `l1_ratio`, which are searched.
    pub model: M,
    /// One path for each. By default the lasso or the plain group lasso alone.
    #[serde(rename = "l1_ratio")]
    pub l1_ratios: Vec<f64>,
    /// The penalties of each path.
    pub alphas: Penalties,
    /// The ratio of the last to the first of them, if only their number is given.
    pub eps: f64,
    /// The folds.
    pub cv: Folds,
    /// How the penalty is chosen.
    pub rule: Rule,
}

impl<M> Cv<M> {
    pub(super) fn along(PathOf { model, alphas, eps }: PathOf<M>, l1_ratio: f64) -> Self {
        Self { model, l1_ratios: vec![l1_ratio], alphas, eps, cv: Folds::Count(5), rule: Rule::Min }
    }
}

impl<M: Blockwise> Regression for Cv<M> {
    const PURPOSE: Purpose = Purpose::Search;

    fn check(&self) -> Result<()> {
        search::check_ratios(&self.l1_ratios)?;
        check_path(&self.model, &self.l1_ratios, &self.alphas, self.eps)
    }

    fn fit_source(&self, mut source: Source, exec: &Exec) -> Result<Model> {
        let setup = self.model.setup(&mut source)?;
        let penalties: Vec<_> =
            self.l1_ratios.iter().map(|&ratio| setup.layout.blocks(ratio)).collect();
        let (table, usage) = (source.table(setup.centred), path_usage(&penalties[0], &self.alphas));
        let splits = self.cv.split(exec, source.training, &table, usage)?;
        let (design, stopping) = (splits.train(exec, None)?, setup.stopping);
        let grid = |blocks: &Vec<Block>| {
            let largest = Separable::new(exec, &design, blocks, stopping, 0)?.largest();
            Ok(search::grid(&self.alphas, largest, self.eps))
        };
        let grids: Vec<Vec<f64>> = penalties.iter().map(grid).collect::<Result<_>>()?;
        let search =
            Search::run(exec, (&splits, self.rule), grids.clone(), &|design, path, visit| {
                let (blocks, alphas) = (&penalties[path], &grids[path]);
                walk(
                    exec,
                    &mut Separable::new(exec, design, blocks, stopping, alphas.len())?,
                    alphas,
                    visit,
                )
            })?;
        let (path, alpha) = (search.chosen[0], search.alpha());
        let fit = setup.fit(exec, &design, &penalties[path], alpha)?;
        let penalty = setup.layout.into_penalty(alpha, self.l1_ratios[path]);
        source.into_model(&design, penalty, vec![fit], Some(search))
    }
}
