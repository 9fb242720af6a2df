"""The group lasso."""

from typing import Any

from knotwork import _params
from knotwork._base import Fitted
from knotwork._table import Table
from knotwork._types import FloatArray, TableLike, VectorLike
from knotwork.lasso._linear import Linear, LinearCV, Numbers, Rule
from knotwork.lasso._path import solve_path


class GroupLasso(Linear):
    """Linear regression that keeps or drops whole groups of columns.

    It minimises ``RSS / 2n + alpha Σ (l1_ratio ‖b‖₁ + (1 − l1_ratio) weight ‖b‖₂)``, with the sum
    over the groups. The levels of a categorical column always belong to one group.

    Parameters
    ----------
    alpha : float, default=1.0
        The strength of the penalty. 0 gives least squares.
    groups : int, list of labels or list of lists, optional
        The size of runs of columns, a label for each column, or the columns (names or
        positions) of each group. A column left out is a group, and so by default are all.
    group_weights : array of shape (n_groups,), optional
        In the order of ``groups_``; by default the root of each size. 0 lifts all penalty.
    l1_ratio : float, default=0.0
        The share of the l1 term, which makes groups sparse inside.
    fit_intercept, tol, max_iter, n_jobs, verbose
        As in `Lasso`.

    Attributes
    ----------
    groups_ : Table
        The label, size and coefficient norm of each group.
    coef_, intercept_, terms_, dual_gap_, df_, n_iter_
        As in `Lasso`.

    Examples
    --------
    >>> from knotwork import GroupLasso
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> groups = ["person"] * 2 + ["body"] * 2 + ["serum"] * 6
    >>> table = GroupLasso(1.0, groups=groups).fit(X, y).groups_
    >>> table["group"][table["norm"] > 0].tolist()
    ['body']
    """

    groups_ = Fitted[Table]()

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        groups: Any = None,
        group_weights: Numbers | None = None,
        l1_ratio: float = 0.0,
        fit_intercept: bool = True,
        tol: float = 1e-4,
        max_iter: int = 1000,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.alpha = alpha
        self.groups = groups
        self.group_weights = group_weights
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.verbose = verbose

    def path(
        self,
        X: TableLike,
        y: VectorLike,
        sample_weight: VectorLike = None,
        *,
        alphas: int | Numbers = 100,
        eps: float = 1e-3,
    ) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]:
        """Solve along falling penalties, with every other parameter of this estimator.

        The arguments are those of `lasso_path`.

        Returns
        -------
        alphas : array of shape (n_alphas,)
        coefs : array of shape (n_terms, n_alphas)
        dual_gaps, intercepts : array of shape (n_alphas,)
        """
        settings = self._settings() | _params.plain({"alphas": alphas, "eps": eps})
        with self._call() as call:
            grid, coefs, gaps, _, intercepts = solve_path(settings, (X, y, sample_weight), call)
        return grid, coefs, gaps, intercepts


class GroupLassoCV(LinearCV):
    """A `GroupLasso` whose ``alpha`` and ``l1_ratio`` are chosen by cross-validation.

    Parameters
    ----------
    l1_ratio : float or list, default=0.0
        The shares of the l1 term to try.
    groups, group_weights
        As in `GroupLasso`.
    alphas, eps, cv, rule
        As in `LassoCV`.
    fit_intercept, tol, max_iter, n_jobs, verbose
        As in `Lasso`.

    Attributes
    ----------
    alpha_, l1_ratio_ : float
        The chosen penalty.
    alphas_ : array of shape (n_alphas,) or (n_l1_ratios, n_alphas)
    mse_path_ : array of shape (n_alphas, n_folds) or (n_l1_ratios, n_alphas, n_folds)
        The held-out errors.
    groups_ : Table
        The label, size and coefficient norm of each group.
    coef_, intercept_, terms_, dual_gap_, df_, n_iter_
        As in `Lasso`.

    Examples
    --------
    >>> from knotwork import GroupLassoCV
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> GroupLassoCV(groups=2).fit(X, y).mse_path_.shape
    (100, 5)
    """

    groups_ = Fitted[Table]()
    l1_ratio_ = Fitted[float]()

    def __init__(
        self,
        *,
        groups: Any = None,
        group_weights: Numbers | None = None,
        l1_ratio: float | Numbers = 0.0,
        alphas: int | Numbers | None = 100,
        eps: float = 1e-3,
        cv: Any = None,
        rule: Rule = "min",
        fit_intercept: bool = True,
        tol: float = 1e-4,
        max_iter: int = 1000,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.groups = groups
        self.group_weights = group_weights
        self.l1_ratio = l1_ratio
        self.alphas = alphas
        self.eps = eps
        self.cv = cv
        self.rule = rule
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.verbose = verbose
