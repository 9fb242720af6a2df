//! The group lasso, with an optional l1 share.

use serde::Deserialize;

use super::Groups;
use super::blockwise::{Blockwise, Cv, Layout, PathOf, Setup};
use super::source::{Purpose, Source, check_penalty, check_share, stopping};
use crate::Result;
use crate::error::require;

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

impl Blockwise for GroupLasso {
    const PURPOSE: Purpose = Purpose::Target;
    const IS_RIDGE_AT_ZERO: bool = false;

    fn check(&self) -> Result<()> {
        check_penalty("alpha", self.alpha)?;
        check_share("l1_ratio", self.l1_ratio)?;
        self.group_weights
            .iter()
            .flatten()
            .try_for_each(|&weight| check_penalty("group_weights", weight))?;
        stopping(self.tol, self.max_iter).map(drop)
    }

    fn setup(&self, source: &mut Source) -> Result<Setup> {
        let (labels, group_of) = self.groups.resolve(source)?;
        let mut sizes = vec![0; labels.len()];
        group_of.iter().for_each(|&group| sizes[group] += 1);
        let roots = || sizes.iter().map(|&size| (size as f64).sqrt()).collect();
        let weights = self.group_weights.clone().unwrap_or_else(roots);
        let accepted = format!("as long as there are groups ({})", labels.len());
        require(
            weights.len() == labels.len(),
            "group_weights",
            &accepted,
            format_args!("of length {}", weights.len()),
        )?;
        source.sort(&group_of);
        Ok(Setup {
            layout: Layout::Groups { labels, group_of, sizes, weights },
            alpha: self.alpha,
            l1_ratio: self.l1_ratio,
            centred: self.fit_intercept,
            stopping: stopping(self.tol, self.max_iter)?,
        })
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
pub type GroupLassoPath = PathOf<GroupLasso>;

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
pub type GroupLassoCv = Cv<GroupLasso>;

impl Default for GroupLassoPath {
    fn default() -> Self {
        Self::of(GroupLasso::default())
    }
}

impl Default for GroupLassoCv {
    fn default() -> Self {
        Self::along(GroupLassoPath::default(), 0.0)
    }
}
