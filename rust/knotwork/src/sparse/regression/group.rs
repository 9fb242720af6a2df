//! The group lasso, with an optional l1 share.

use std::fmt;

use serde::Deserialize;

use super::blockwise::{self, Path, Tuning};
use super::problem::design::Design;
use super::search::{self, Folds, Search};
use super::solve::blocks::Block;
use super::source::{Purpose, Source, check_penalty, check_share, regression, stopping};
use super::{Fit, Model, Penalty, SparseMatrix};
use crate::error::require;
use crate::sparse::path::{Penalties, Rule};
use crate::{Data, Exec, Result, Schema};

/// A whole number or a name: the label of a group, or a column by position or name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(untagged, expecting = "an integer or a name")]
pub enum Label {
    /// A number.
    Number(i64),
    /// A name.
    Name(String),
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Name(name) => name.fmt(f),
        }
    }
}

impl Label {
    /// The position of the column that this names; `parameter` is where it came from.
    pub(super) fn column(&self, schema: &Schema, parameter: &'static str) -> Result<usize> {
        let found = match self {
            Self::Number(number) => usize::try_from(*number).ok().filter(|&at| at < schema.width()),
            Self::Name(name) => schema.position(name),
        };
        let accepted = "made of the names or positions of columns of X";
        require(found.is_some(), parameter, accepted, format_args!("partly {self}"))?;
        Ok(found.unwrap_or_default())
    }
}

/// Which columns form a group. The levels of a category always stay together.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(untagged, expecting = "None, a size, a label for each column, or lists of columns")]
pub enum Groups {
    /// Each column is a group.
    #[default]
    Columns,
    /// Runs of this many columns; the last may be shorter.
    Size(usize),
    /// A label for each column. Groups are in the sorted order of their labels.
    Labels(Vec<Label>),
    /// The columns of each group. Each column left out follows as a group of its own.
    Members(Vec<Vec<Label>>),
}

impl Groups {
    /// The name of each group, and the group of each term.
    fn resolve(&self, source: &Source) -> Result<(Vec<String>, Vec<usize>)> {
        let features = source.schema.features();
        let numbers = |count: usize| (0..count).map(|group| group.to_string()).collect::<Vec<_>>();
        let (mut names, by_column): (Vec<String>, Vec<Option<usize>>) = match self {
            Self::Columns => (Vec::new(), vec![None; features.len()]),
            Self::Size(size) => {
                require(*size >= 1, "groups", "a size of at least 1", size)?;
                (
                    numbers(features.len().div_ceil(*size)),
                    (0..features.len()).map(|at| Some(at / size)).collect(),
                )
            }
            Self::Labels(labels) => {
                let mut sorted: Vec<&Label> = labels.iter().collect();
                sorted.sort();
                sorted.dedup();
                let places: Vec<usize> = labels
                    .iter()
                    .map(|label| sorted.partition_point(|known| *known < label))
                    .collect();
                return Ok((
                    sorted.iter().map(ToString::to_string).collect(),
                    source.by_term("groups", &places)?,
                ));
            }
            Self::Members(groups) => {
                let mut by_column = vec![None; features.len()];
                for (group, members) in groups.iter().enumerate() {
                    require(
                        !members.is_empty(),
                        "groups",
                        "free of empty groups",
                        format_args!("empty at {group}"),
                    )?;
                    for member in members {
                        let first = by_column[member.column(&source.schema, "groups")?]
                            .replace(group)
                            .is_none();
                        require(
                            first,
                            "groups",
                            "disjoint",
                            format_args!("overlapping in column {member}"),
                        )?;
                    }
                }
                (numbers(groups.len()), by_column)
            }
        };
        let mut alone = |name: &str| {
            names.push(name.to_owned());
            names.len() - 1
        };
        let by_column: Vec<usize> = by_column
            .iter()
            .zip(features)
            .map(|(group, feature)| group.unwrap_or_else(|| alone(feature.name())))
            .collect();
        Ok((names, source.by_term("groups", &by_column)?))
    }
}

/// Minimises `RSS / 2n + alpha Σ (l1_ratio ‖b‖₁ + (1 − l1_ratio) weight ‖b‖₂)` over the groups.
///
/// ```
/// use knotwork::sparse::regression::GroupLasso;
/// use knotwork::{Column, Estimator, Frame};
///
/// let x = Frame::new()
///     .with("depth", &[0.0, 1.0, 2.0, 3.0])
///     .with("soil", Column::text(["loam", "clay", "clay", "loam"]));
/// let model = GroupLasso { alpha: 0.1, ..GroupLasso::default() }.fit(&x, &[0.0, 1.0, 2.0, 3.0])?;
/// assert_eq!(model.fits()[0].coefficients[1..], [0.0, 0.0]);
/// # Ok::<(), knotwork::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct GroupLasso {
    /// The strength of the penalty.
    pub alpha: f64,
    /// The groups.
    pub groups: Groups,
    /// The weight of each group; by default the root of its number of terms. Weight 0 leaves a
    /// group without any penalty.
    pub group_weights: Option<Vec<f64>>,
    /// The share of the l1 term, which makes groups sparse inside.
    pub l1_ratio: f64,
    /// Whether to fit an unpenalised constant.
    pub fit_intercept: bool,
    /// The duality gap that is accepted, relative to the variance of the target.
    pub tol: f64,
    /// The most iterations at one penalty.
    pub max_iter: usize,
}

impl Default for GroupLasso {
    fn default() -> Self {
        Self {
            alpha: 1.0,
            groups: Groups::Columns,
            group_weights: None,
            l1_ratio: 0.0,
            fit_intercept: true,
            tol: 1e-4,
            max_iter: 1000,
        }
    }
}

regression!(GroupLasso, Target);

/// The groups, with the columns of a source rearranged so that each lies together.
struct Layout {
    labels: Vec<String>,
    group_of: Vec<usize>,
    /// The term at each rearranged column.
    order: Vec<usize>,
    /// The size and weight of each group.
    groups: Vec<(usize, f64)>,
}

impl Layout {
    fn new(lasso: &GroupLasso, source: &mut Source) -> Result<Self> {
        let (labels, group_of) = lasso.groups.resolve(source)?;
        let mut order: Vec<usize> = (0..group_of.len()).collect();
        order.sort_by_key(|&term| group_of[term]);
        let sizes = order.chunk_by(|&a, &b| group_of[a] == group_of[b]).map(<[usize]>::len);
        let groups = match &lasso.group_weights {
            None => sizes.map(|size| (size, (size as f64).sqrt())).collect(),
            Some(weights) => {
                let accepted = format!("as long as there are groups ({})", labels.len());
                require(
                    weights.len() == labels.len(),
                    "group_weights",
                    &accepted,
                    format_args!("of length {}", weights.len()),
                )?;
                sizes.zip(weights.iter().copied()).collect()
            }
        };
        let mut columns: Vec<_> = source.columns.drain(..).zip(&group_of).collect();
        columns.sort_by_key(|column| column.1);
        source.columns.extend(columns.into_iter().map(|column| column.0));
        Ok(Self { labels, group_of, order, groups })
    }

    fn blocks(&self, l1_ratio: f64) -> Vec<Block> {
        let (mut blocks, mut start) = (Vec::new(), 0);
        for &(size, weight) in &self.groups {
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

    /// Puts coefficients back in the order of the terms.
    fn restore(&self, coef: &mut [f64]) {
        if !self.order.is_sorted() {
            let rearranged = coef.to_vec();
            self.order.iter().zip(rearranged).for_each(|(&term, value)| coef[term] = value);
        }
    }

    fn into_model(
        self,
        source: Source,
        [alpha, l1_ratio]: [f64; 2],
        mut fit: Fit,
        search: Option<Search>,
    ) -> Result<Model> {
        self.restore(&mut fit.coefficients);
        source.into_model(
            Penalty::Group { alpha, l1_ratio, labels: self.labels, group_of: self.group_of },
            vec![fit],
            search,
        )
    }
}

impl GroupLasso {
    fn check(&self) -> Result<()> {
        check_penalty("alpha", self.alpha)?;
        check_share("l1_ratio", self.l1_ratio)?;
        self.group_weights
            .iter()
            .flatten()
            .try_for_each(|&weight| check_penalty("group_weights", weight))?;
        stopping(self.tol, self.max_iter).map(drop)
    }

    fn fit_source(&self, mut source: Source, exec: &Exec) -> Result<Model> {
        let layout = Layout::new(self, &mut source)?;
        let (blocks, stopping) = (layout.blocks(self.l1_ratio), stopping(self.tol, self.max_iter)?);
        let usage = blockwise::usage(&blocks, self.alpha, 1);
        let design = Design::prepare(exec, &source.table(0, self.fit_intercept), None, usage)?;
        let fit =
            blockwise::fit(exec, &design, (&blocks, self.alpha), stopping, self.fit_intercept)?;
        layout.into_model(source, [self.alpha, self.l1_ratio], fit, None)
    }
}

/// The solutions of a group lasso along falling penalties.
///
/// ```
/// use knotwork::sparse::regression::GroupLassoPath;
/// use knotwork::{Column, Data, Exec, Frame};
///
/// let x = Frame::new().with("soil", Column::text(["loam", "clay", "clay", "loam"]));
/// let data = Data::new(&x).target(&[1.0, 3.0, 3.0, 1.0]);
/// let path = GroupLassoPath::default().run(None, &data, &Exec::default())?;
/// assert!(path.coefficients[..2] == [0.0, 0.0] && path.coefficients[198] > 0.99);
/// # Ok::<(), knotwork::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct GroupLassoPath {
    /// Everything but `alpha`, which the path replaces.
    pub model: GroupLasso,
    /// The penalties.
    pub alphas: Penalties,
    /// The ratio of the last to the first of them, if only their number is given.
    pub eps: f64,
}

impl Default for GroupLassoPath {
    fn default() -> Self {
        Self { model: GroupLasso::default(), alphas: Penalties::Count(100), eps: 1e-3 }
    }
}

impl GroupLassoPath {
    /// Solves the path for the predictors in `sparse`, or else for those of `data`.
    pub fn run(
        &self,
        sparse: Option<&SparseMatrix<'_>>,
        data: &Data<'_>,
        exec: &Exec,
    ) -> Result<Path> {
        let Self { model, alphas, eps } = self;
        model.check()?;
        search::check_grid(alphas, *eps)?;
        Source::with(sparse, data, Purpose::Target, exec, |mut source| {
            let layout = Layout::new(model, &mut source)?;
            let (blocks, table) =
                (layout.blocks(model.l1_ratio), source.table(0, model.fit_intercept));
            let mut path = blockwise::path(
                exec,
                &table,
                &blocks,
                (alphas, *eps),
                stopping(model.tol, model.max_iter)?,
            )?;
            path.coefficients.chunks_mut(layout.order.len()).for_each(|coef| layout.restore(coef));
            Ok(path)
        })
    }
}

/// A group lasso whose `alpha` and `l1_ratio` are chosen by cross-validation.
///
/// ```
/// use knotwork::sparse::regression::{GroupLassoCv, Groups};
/// use knotwork::{Estimator, Frame};
///
/// let values: Vec<f64> = (0..80).map(|at| f64::from(at * at % 17)).collect();
/// let y: Vec<f64> = values.chunks(4).map(|row| row[0] - row[1]).collect();
/// let mut search = GroupLassoCv::default();
/// search.model.groups = Groups::Size(2);
/// let model = search.fit(&Frame::from_rows(&values, 4)?, &y)?;
/// assert!((model.fits()[0].coefficients[0] - 1.0).abs() < 0.01);
/// # Ok::<(), knotwork::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct GroupLassoCv {
    /// Everything but `alpha` and `l1_ratio`, which are searched.
    pub model: GroupLasso,
    /// One path for each.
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

impl Default for GroupLassoCv {
    fn default() -> Self {
        let GroupLassoPath { model, alphas, eps } = GroupLassoPath::default();
        Self { model, l1_ratios: vec![0.0], alphas, eps, cv: Folds::Count(5), rule: Rule::Min }
    }
}

regression!(GroupLassoCv, Search);

impl GroupLassoCv {
    fn check(&self) -> Result<()> {
        self.model.check()?;
        search::check_grid(&self.alphas, self.eps)?;
        search::check_ratios(&self.l1_ratios)
    }

    fn fit_source(&self, mut source: Source, exec: &Exec) -> Result<Model> {
        let Self { model, l1_ratios, alphas, eps, cv, rule } = self;
        let layout = Layout::new(model, &mut source)?;
        let penalties: Vec<_> = l1_ratios.iter().map(|&ratio| layout.blocks(ratio)).collect();
        let stopping = stopping(model.tol, model.max_iter)?;
        let tuning =
            Tuning { penalties: &penalties, alphas, eps: *eps, folds: cv, rule: *rule, stopping };
        let (search, fit) =
            tuning.run(exec, source.training, &source.table(0, model.fit_intercept))?;
        layout.into_model(source, [search.alpha(), l1_ratios[search.chosen[0]]], fit, Some(search))
    }
}
