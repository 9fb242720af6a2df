//! The lasso and the elastic net: one fit, a path, and cross-validation.

use serde::Deserialize;

use super::blockwise::{self, Path, Tuning};
use super::problem::design::Design;
use super::search::{self, Folds};
use super::solve::blocks::Block;
use super::source::{Purpose, Source, check_penalty, check_share, regression, stopping};
use super::{Model, Penalty, SparseMatrix};
use crate::error::require;
use crate::sparse::path::{Penalties, Rule};
use crate::{Data, Exec, Result};

/// Minimises `RSS / 2n + alpha Σ factor · (l1_ratio |b| + (1 − l1_ratio) b² / 2)`, for each target.
///
/// ```
/// use knotwork::sparse::regression::ElasticNet;
/// use knotwork::{Estimator, Frame};
///
/// let x = Frame::new().with("dose", &[0.0, 1.0, 2.0]).with("noise", &[1.0, 0.0, 1.0]);
/// let model = ElasticNet::lasso(0.1).fit(&x, &[0.0, 1.0, 2.0])?;
/// let fit = &model.fits()[0];
/// assert!((fit.coefficients[0] - 0.85).abs() < 1e-12 && fit.coefficients[1] == 0.0);
/// # Ok::<(), knotwork::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ElasticNet {
    /// The strength of the penalty.
    pub alpha: f64,
    /// The share of the l1 term: 1 is the lasso and 0 is ridge regression.
    pub l1_ratio: f64,
    /// Whether to fit an unpenalised constant.
    pub fit_intercept: bool,
    /// Whether coefficients must be at least 0.
    pub positive: bool,
    /// A multiplier of the penalty for each column; 0 leaves it unpenalised.
    pub penalty_factor: Option<Vec<f64>>,
    /// The duality gap that is accepted, relative to the variance of the target.
    pub tol: f64,
    /// The most iterations at one penalty.
    pub max_iter: usize,
}

impl Default for ElasticNet {
    fn default() -> Self {
        Self {
            alpha: 1.0,
            l1_ratio: 0.5,
            fit_intercept: true,
            positive: false,
            penalty_factor: None,
            tol: 1e-4,
            max_iter: 1000,
        }
    }
}

regression!(ElasticNet, Targets);

impl ElasticNet {
    /// The lasso.
    pub fn lasso(alpha: f64) -> Self {
        Self { alpha, l1_ratio: 1.0, ..Self::default() }
    }

    fn check(&self) -> Result<()> {
        check_penalty("alpha", self.alpha)?;
        check_share("l1_ratio", self.l1_ratio)?;
        self.penalty_factor
            .iter()
            .flatten()
            .try_for_each(|&factor| check_penalty("penalty_factor", factor))?;
        stopping(self.tol, self.max_iter).map(drop)
    }

    fn blocks(&self, source: &Source, l1_ratio: f64) -> Result<Vec<Block>> {
        let factors = match &self.penalty_factor {
            Some(factors) => source.by_term("penalty_factor", factors)?,
            None => vec![1.0; source.terms.len()],
        };
        Ok(factors
            .iter()
            .enumerate()
            .map(|(j, &factor)| Block::single(j, factor, l1_ratio, self.positive))
            .collect())
    }

    fn fit_source(&self, source: Source, exec: &Exec) -> Result<Model> {
        let (blocks, stopping) =
            (self.blocks(&source, self.l1_ratio)?, stopping(self.tol, self.max_iter)?);
        exec.plan(source.targets());
        let fit = |target| {
            let table = source.table(target, self.fit_intercept);
            let design =
                Design::prepare(exec, &table, None, blockwise::usage(&blocks, self.alpha, 1))?;
            blockwise::fit(exec, &design, (&blocks, self.alpha), stopping, self.fit_intercept)
                .inspect(|_| exec.advance(1))
        };
        let fits = (0..source.targets()).map(fit).collect::<Result<_>>()?;
        source.into_model(
            Penalty::ElasticNet { alpha: self.alpha, l1_ratio: self.l1_ratio },
            fits,
            None,
        )
    }
}

/// Ridge regression has no penalty at which the coefficients vanish, so no grid can start there.
fn check_ratio(l1_ratio: f64, alphas: &Penalties) -> Result<()> {
    require(
        l1_ratio > 0.0 || matches!(alphas, Penalties::Values(_)),
        "l1_ratio",
        "above 0 unless alphas are listed",
        l1_ratio,
    )
}

/// The solutions of an elastic net along falling penalties.
///
/// ```
/// use knotwork::sparse::regression::ElasticNetPath;
/// use knotwork::{Data, Exec, Frame};
///
/// let x = Frame::new().with("dose", &[0.0, 1.0, 2.0]);
/// let path = ElasticNetPath::default().run(None, &Data::new(&x).target(&[0.0, 1.0, 2.0]), &Exec::default())?;
/// assert_eq!((path.alphas.len(), path.coefficients[0]), (100, 0.0));
/// assert!(path.coefficients[99] > 0.99);
/// # Ok::<(), knotwork::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ElasticNetPath {
    /// Everything but `alpha`, which the path replaces. By default the lasso.
    pub model: ElasticNet,
    /// The penalties.
    pub alphas: Penalties,
    /// The ratio of the last to the first of them, if only their number is given.
    pub eps: f64,
}

impl Default for ElasticNetPath {
    fn default() -> Self {
        Self { model: ElasticNet::lasso(1.0), alphas: Penalties::Count(100), eps: 1e-3 }
    }
}

impl ElasticNetPath {
    /// Solves the path for the predictors in `sparse`, or else for those of `data`.
    pub fn run(
        &self,
        sparse: Option<&SparseMatrix<'_>>,
        data: &Data<'_>,
        exec: &Exec,
    ) -> Result<Path> {
        self.model.check()?;
        search::check_grid(&self.alphas, self.eps)?;
        check_ratio(self.model.l1_ratio, &self.alphas)?;
        let Self { model, alphas, eps } = self;
        Source::with(sparse, data, Purpose::Target, exec, |source| {
            let (blocks, table) =
                (model.blocks(&source, model.l1_ratio)?, source.table(0, model.fit_intercept));
            blockwise::path(
                exec,
                &table,
                &blocks,
                (alphas, *eps),
                stopping(model.tol, model.max_iter)?,
            )
        })
    }
}

/// An elastic net whose `alpha` and `l1_ratio` are chosen by cross-validation.
///
/// ```
/// use knotwork::sparse::regression::ElasticNetCv;
/// use knotwork::{Estimator, Frame};
///
/// let dose: Vec<f64> = (0..20).map(f64::from).collect();
/// let model = ElasticNetCv::default().fit(&Frame::new().with("dose", &dose), &dose)?;
/// assert_eq!(model.search().map(|search| search.chosen), Some([0, 99]));
/// # Ok::<(), knotwork::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ElasticNetCv {
    /// Everything but `alpha` and `l1_ratio`, which are searched.
    pub model: ElasticNet,
    /// One path for each. By default the lasso alone.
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

impl Default for ElasticNetCv {
    fn default() -> Self {
        let ElasticNetPath { model, alphas, eps } = ElasticNetPath::default();
        Self { model, l1_ratios: vec![1.0], alphas, eps, cv: Folds::Count(5), rule: Rule::Min }
    }
}

regression!(ElasticNetCv, Search);

impl ElasticNetCv {
    fn check(&self) -> Result<()> {
        self.model.check()?;
        search::check_grid(&self.alphas, self.eps)?;
        search::check_ratios(&self.l1_ratios)?;
        self.l1_ratios.iter().try_for_each(|&ratio| check_ratio(ratio, &self.alphas))
    }

    fn fit_source(&self, source: Source, exec: &Exec) -> Result<Model> {
        let Self { model, l1_ratios, alphas, eps, cv, rule } = self;
        let penalties: Vec<_> =
            l1_ratios.iter().map(|&ratio| model.blocks(&source, ratio)).collect::<Result<_>>()?;
        let stopping = stopping(model.tol, model.max_iter)?;
        let tuning =
            Tuning { penalties: &penalties, alphas, eps: *eps, folds: cv, rule: *rule, stopping };
        let (search, fit) =
            tuning.run(exec, source.training, &source.table(0, model.fit_intercept))?;
        let penalty =
            Penalty::ElasticNet { alpha: search.alpha(), l1_ratio: l1_ratios[search.chosen[0]] };
        source.into_model(penalty, vec![fit], Some(search))
    }
}
