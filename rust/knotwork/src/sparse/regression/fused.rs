//! Fused-lasso regression on a chain or graph of columns.

use serde::Deserialize;

use super::problem::design::Design;
use super::problem::reduce::Usage;
use super::search::{self, Folds, Search};
use super::solve::freedom;
use super::solve::fusion::{Fusion, Solver};
use super::source::{Purpose, Regression, Source, check_penalty, stopping, to_fit};
use super::{Label, Model, Penalty};
use crate::error::require;
use crate::sparse::path::{Penalties, Rule};
use crate::sparse::prox::Graph;
use crate::{Exec, Result};

/// The fusions that are tried with listed `alphas`, if none are listed.
const FUSIONS: usize = 10;

/// Minimises `RSS / 2n + alpha ‖b‖₁ + fusion Σ weight · |b_i − b_j|` over the edges `(i, j)`.
///
/// The [module's example](super) shows one.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FusedLasso {
    /// The strength of the l1 term.
    pub alpha: f64,
    /// The strength of the differences.
    pub fusion: f64,
    /// Pairs of neighbouring columns. By default each column and the next, unless one of them is a
    /// category.
    pub edges: Option<Vec<[Label; 2]>>,
    /// The weight of each edge.
    pub edge_weights: Option<Vec<f64>>,
    /// Whether to fit an unpenalised constant.
    pub fit_intercept: bool,
    /// The method.
    pub solver: Solver,
    /// The duality gap that is accepted, relative to the variance of the target.
    pub tol: f64,
    /// The most iterations at one pair of penalties.
    pub max_iter: usize,
}

impl Default for FusedLasso {
    fn default() -> Self {
        Self {
            alpha: 1.0,
            fusion: 1.0,
            edges: None,
            edge_weights: None,
            fit_intercept: true,
            solver: Solver::Auto,
            tol: 1e-9,
            max_iter: 20_000,
        }
    }
}

impl Regression for FusedLasso {
    const PURPOSE: Purpose = Purpose::Target;

    fn check(&self) -> Result<()> {
        check_penalty("alpha", self.alpha)?;
        check_penalty("fusion", self.fusion)?;
        stopping(self.tol, self.max_iter).map(drop)
    }

    fn fit_source(&self, source: Source, exec: &Exec) -> Result<Model> {
        let graph = self.graph(&source)?;
        let design =
            Design::prepare(exec, &source.table(self.fit_intercept), Usage::new(20, true))?;
        self.fit_design(exec, source, (&design, &graph), [self.alpha, self.fusion], None)
    }
}

impl FusedLasso {
    /// The graph of the terms. The levels of a category have no order, so they have no neighbours.
    fn graph(&self, source: &Source) -> Result<Graph> {
        let (width, weights) = (source.schema.width(), self.edge_weights.as_deref());
        let columns = match &self.edges {
            None => Graph::chain(width, weights)?,
            Some(edges) => {
                let ends = |[from, to]: &[Label; 2]| {
                    Ok([from.column(&source.schema, "edges")?, to.column(&source.schema, "edges")?])
                };
                Graph::new(width, &edges.iter().map(ends).collect::<Result<Vec<_>>>()?, weights)?
            }
        };
        if source.terms.len() == width {
            return Ok(columns);
        }
        let first = |column: usize| source.terms.partition_point(|term| term.feature < column);
        let (mut edges, mut weights) = (Vec::new(), Vec::new());
        for (from, to, weight) in columns.edges() {
            match [from, to].into_iter().find(|&column| first(column + 1) - first(column) > 1) {
                Some(category) => {
                    let name = source.schema.features()[category].name();
                    require(
                        self.edges.is_none(),
                        "edges",
                        "between numeric columns",
                        format_args!("joined to the category {name:?}"),
                    )?;
                }
                None => {
                    edges.push([first(from), first(to)]);
                    weights.push(weight);
                }
            }
        }
        if self.edges.is_some() {
            return Graph::new(source.terms.len(), &edges, Some(&weights));
        }
        let mut links = vec![0.0; source.terms.len() - 1];
        edges.iter().zip(weights).for_each(|(edge, weight)| links[edge[0]] = weight);
        Graph::chain(source.terms.len(), Some(&links))
    }

    fn solver<'a>(&self, exec: &Exec, design: &'a Design, graph: &'a Graph) -> Result<Fusion<'a>> {
        Fusion::new(exec, design, graph, self.solver, stopping(self.tol, self.max_iter)?)
    }

    fn fit_design(
        &self,
        exec: &Exec,
        source: Source,
        (design, graph): (&Design, &Graph),
        [alpha, fusion]: [f64; 2],
        search: Option<Search>,
    ) -> Result<Model> {
        let mut solver = self.solver(exec, design, graph)?;
        let outcome = solver.solve(exec, alpha, fusion)?;
        let df = freedom::rank(exec, design, solver.blocks())?;
        let fit = to_fit(design, solver.coef(), outcome, df, self.fit_intercept)?;
        let block_of =
            graph.regions(&fit.coefficients).of.iter().map(|&block| block as usize).collect();
        source.into_model(design, Penalty::Fused { alpha, fusion, block_of }, vec![fit], search)
    }
}

/// A fused lasso whose `alpha` and `fusion` are chosen by cross-validation.
///
/// If `alphas` or `fusions` are listed, there is a path in `alpha` for each fusion. Otherwise there
/// is one for each of `l1_ratios`, along which both penalties fall together.
///
/// ```
/// use knotwork::sparse::regression::FusedLassoCv;
/// use knotwork::{Estimator, Frame};
///
/// let values: Vec<f64> = (0..120).map(|at| f64::from(at * at % 23)).collect();
/// let y: Vec<f64> = values.chunks(6).map(|row| row[0] + row[1] + row[2]).collect();
/// let model = FusedLassoCv::default().fit(&Frame::from_rows(&values, 6)?, &y)?;
/// assert!((model.fits()[0].coefficients[1] - 1.0).abs() < 0.01);
/// # Ok::<(), knotwork::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FusedLassoCv {
    /// Everything but `alpha` and `fusion`, which are searched.
    pub model: FusedLasso,
    /// The number of steps on each path, or the values of `alpha`.
    pub alphas: Penalties,
    /// The values of `fusion`, or their number.
    pub fusions: Option<Penalties>,
    /// The values of `alpha / (alpha + fusion)`.
    #[serde(rename = "l1_ratio")]
    pub l1_ratios: Vec<f64>,
    /// The ratio of the last to the first penalty of a grid, if only their number is given.
    pub eps: f64,
    /// The folds.
    pub cv: Folds,
    /// How the penalties are chosen.
    pub rule: Rule,
}

impl Default for FusedLassoCv {
    fn default() -> Self {
        let (alphas, cv, l1_ratios) =
            (Penalties::Count(30), Folds::Count(5), vec![0.0, 0.1, 0.5, 0.9]);
        Self {
            model: FusedLasso::default(),
            alphas,
            fusions: None,
            l1_ratios,
            eps: 1e-4,
            cv,
            rule: Rule::Min,
        }
    }
}

/// The values of `alpha` and of `fusion` along one path.
type Grids = (Vec<f64>, Vec<f64>);

impl FusedLassoCv {
    fn paths(&self, exec: &Exec, solver: &mut Fusion) -> Result<Vec<Grids>> {
        if self.fusions.is_none() && matches!(self.alphas, Penalties::Count(_)) {
            let ray = |&ratio: &f64| {
                let totals = search::grid(
                    &self.alphas,
                    solver.largest_multiple(exec, ratio, 1.0 - ratio)?,
                    self.eps,
                );
                Ok(totals.iter().map(|total| (total * ratio, total * (1.0 - ratio))).unzip())
            };
            return self.l1_ratios.iter().map(ray).collect();
        }
        let fusions = self.fusions.as_ref().unwrap_or(&Penalties::Count(FUSIONS));
        let fusions = search::grid(fusions, solver.largest_multiple(exec, 0.0, 1.0)?, self.eps);
        let path = |&fusion: &f64| {
            let alphas = search::grid(&self.alphas, solver.largest_alpha(exec, fusion)?, self.eps);
            Ok(alphas.iter().map(|&alpha| (alpha, fusion)).unzip())
        };
        fusions.iter().map(path).collect()
    }
}

impl Regression for FusedLassoCv {
    const PURPOSE: Purpose = Purpose::Search;

    fn check(&self) -> Result<()> {
        self.model.check()?;
        search::check_grid(&self.alphas, self.eps)?;
        search::check_ratios(&self.l1_ratios)?;
        self.fusions.as_ref().map_or(Ok(()), |fusions| fusions.check("fusions"))
    }

    fn fit_source(&self, source: Source, exec: &Exec) -> Result<Model> {
        let model = &self.model;
        let (graph, table) = (model.graph(&source)?, source.table(model.fit_intercept));
        let usage = Usage::new(10 * search::steps(&self.alphas), true);
        let splits = self.cv.split(exec, source.training, &table, usage)?;
        let design = splits.train(exec, None)?;
        let (alphas, fusions): (Vec<_>, Vec<_>) =
            self.paths(exec, &mut model.solver(exec, &design, &graph)?)?.into_iter().unzip();
        let search =
            Search::run(exec, (&splits, self.rule), alphas.clone(), &|design, path, visit| {
                let mut solver = model.solver(exec, design, &graph)?;
                alphas[path].iter().zip(&fusions[path]).try_for_each(|(&alpha, &fusion)| {
                    let outcome = solver.solve(exec, alpha, fusion)?;
                    visit(solver.coef(), outcome)
                })
            })?;
        let chosen = [search.alpha(), fusions[search.chosen[0]][search.chosen[1]]];
        model.fit_design(
            exec,
            source,
            (&design, &graph),
            chosen,
            Some(Search { fusions: Some(fusions), ..search }),
        )
    }
}
