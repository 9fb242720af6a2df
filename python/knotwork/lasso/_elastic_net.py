"""The lasso and the elastic net, with scikit-learn's parameters."""

from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.metadata_routing import UNUSED  # type: ignore[attr-defined]

from knotwork import _core
from knotwork._base import Fitted
from knotwork._types import RandomState, TableLike, VectorLike
from knotwork.lasso._linear import Factors, Linear, LinearCV, Numbers, Rule, is_column
from knotwork.lasso._path import enet_path, lasso_path


class _Single(Linear):
    """A fit at one penalty, to one target or several, as scikit-learn calls it."""

    _multi_output = True
    _is_column = False
    """Whether ``y`` was a table of one column, whose intercept scikit-learn keeps in an array."""
    __metadata_request__fit: ClassVar = {"check_input": UNUSED}

    def fit(
        self,
        X: TableLike,
        y: VectorLike,
        sample_weight: VectorLike = None,
        check_input: bool = True,
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array, data frame or SciPy sparse matrix of shape (n_samples, n_features)
            A categorical column gets a coefficient for each level.
        y : array, series or data frame of shape (n_samples,) or (n_samples, n_targets)
        sample_weight : array of shape (n_samples,), optional
            Relative weights. Weight 0 deletes a row.
        check_input : bool, default=True
            Accepted for scikit-learn's sake. Input is always checked, as it is read.
        """
        super().fit(X, y, sample_weight)
        self._is_column = is_column(y)
        return self

    @property
    def intercept_(self) -> Any:
        """The constant, or an array with one for each column of ``y``."""
        intercept = self._model.attribute("intercept")
        return np.atleast_1d(intercept) if self._is_column else intercept

    def _notes(self) -> dict[str, Any]:
        return super()._notes() | ({"column": True} if self._is_column else {})

    def _restore(self, model: _core.Model, notes: dict[str, Any]) -> None:
        super()._restore(model, notes)
        self._is_column = bool(notes.get("column"))


class Lasso(_Single):
    """Linear regression that minimises ``RSS / 2n + alpha ‖b‖₁``.

    With several targets, each attribute below has an entry for each.

    Parameters
    ----------
    alpha : float, default=1.0
        The strength of the penalty. 0 gives least squares.
    fit_intercept : bool, default=True
        Whether to fit an unpenalised constant.
    positive : bool, default=False
        Whether coefficients must be at least 0.
    penalty_factor : array of shape (n_features,), or series or dict by column name, optional
        A multiplier of the penalty for each column; 0 leaves it unpenalised.
    tol : float, default=1e-4
        The duality gap that is accepted, relative to the variance of ``y``.
    max_iter : int, default=1000
        The most iterations at one penalty.
    precompute, copy_X, warm_start, selection, random_state
        Accepted for scikit-learn's sake; they cannot change the solution, and have no effect.
    n_jobs : int, optional
        The number of threads; by default all that are allowed.
    verbose : int, default=0
        1 shows a progress bar.

    Attributes
    ----------
    coef_ : array of shape (n_terms,)
        One for each numeric column and each level of a category.
    intercept_ : float
    terms_ : Table
        The coefficients by name.
    dual_gap_ : float
        A bound on how far the objective lies above its minimum.
    df_ : float
        The degrees of freedom, counting the intercept.
    n_iter_ : int

    Examples
    --------
    >>> from knotwork import Lasso
    >>> model = Lasso(alpha=0.1).fit([[0, 1], [1, 0], [2, 1]], [0, 1, 2])
    >>> model.coef_.round(6)
    array([0.85, 0.  ])
    >>> model.df_
    2.0
    """

    _fitter = "ElasticNet"
    # scikit-learn's is `enet_path`, so its scripts pass l1_ratio.
    path = staticmethod(partial(enet_path, l1_ratio=1.0))

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        positive: bool = False,
        penalty_factor: Factors | None = None,
        tol: float = 1e-4,
        max_iter: int = 1000,
        precompute: Any = False,
        copy_X: bool = True,
        warm_start: bool = False,
        selection: str = "cyclic",
        random_state: RandomState = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.positive = positive
        self.penalty_factor = penalty_factor
        self.tol = tol
        self.max_iter = max_iter
        self.precompute = precompute
        self.copy_X = copy_X
        self.warm_start = warm_start
        self.selection = selection
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _settings(self) -> dict[str, Any]:
        return super()._settings() | {"l1_ratio": 1.0}


class ElasticNet(_Single):
    """Minimises ``RSS / 2n + alpha (l1_ratio ‖b‖₁ + (1 − l1_ratio) ‖b‖² / 2)``.

    Parameters
    ----------
    alpha : float, default=1.0
        The strength of the penalty. 0 gives least squares.
    l1_ratio : float, default=0.5
        The share of the l1 term: 1 is the lasso and 0 is ridge regression.
    fit_intercept, positive, penalty_factor, tol, max_iter, n_jobs, verbose
        As in `Lasso`.
    precompute, copy_X, warm_start, selection, random_state
        As in `Lasso`.

    Attributes
    ----------
    coef_, intercept_, terms_, dual_gap_, df_, n_iter_
        As in `Lasso`.

    Examples
    --------
    >>> from knotwork import ElasticNet
    >>> ElasticNet(alpha=0.1).fit([[0, 0], [1, 1], [2, 2]], [0, 1, 2]).coef_.round(4)
    array([0.4458, 0.4458])
    """

    path = staticmethod(enet_path)

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        positive: bool = False,
        penalty_factor: Factors | None = None,
        tol: float = 1e-4,
        max_iter: int = 1000,
        precompute: Any = False,
        copy_X: bool = True,
        warm_start: bool = False,
        selection: str = "cyclic",
        random_state: RandomState = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.positive = positive
        self.penalty_factor = penalty_factor
        self.tol = tol
        self.max_iter = max_iter
        self.precompute = precompute
        self.copy_X = copy_X
        self.warm_start = warm_start
        self.selection = selection
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose


class LassoCV(LinearCV):
    """A `Lasso` whose ``alpha`` is chosen by cross-validation.

    Parameters
    ----------
    alphas : int or array, default=100
        The penalties, or how many, from the largest that leaves a coefficient downwards.
    eps : float, default=1e-3
        The ratio of the last penalty to the first, if only their number is given.
    cv : int, splitter or list of splits, default=5
        The folds. A number makes runs of neighbouring rows.
    rule : {"min", "1se"}, default="min"
        Take the least held-out error, or the largest penalty within a standard error of it.
    n_alphas : int, optional
        The older name for a number of ``alphas``.
    fit_intercept, positive, penalty_factor, tol, max_iter, n_jobs, verbose
        As in `Lasso`.
    precompute, copy_X, selection, random_state
        As in `Lasso`.

    Attributes
    ----------
    alpha_ : float
        The chosen penalty.
    alphas_ : array of shape (n_alphas,)
    mse_path_ : array of shape (n_alphas, n_folds)
        The held-out errors.
    coef_, intercept_, terms_, dual_gap_, df_, n_iter_
        As in `Lasso`.

    Examples
    --------
    >>> from knotwork import LassoCV
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> int((LassoCV(rule="1se").fit(X, y).coef_ != 0).sum())
    6
    """

    _fitter = "ElasticNetCV"
    path = staticmethod(lasso_path)

    def __init__(
        self,
        *,
        alphas: int | Numbers | None = 100,
        eps: float = 1e-3,
        cv: Any = None,
        rule: Rule = "min",
        n_alphas: int | None = None,
        fit_intercept: bool = True,
        positive: bool = False,
        penalty_factor: Factors | None = None,
        tol: float = 1e-4,
        max_iter: int = 1000,
        precompute: Any = "auto",
        copy_X: bool = True,
        selection: str = "cyclic",
        random_state: RandomState = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.alphas = alphas
        self.eps = eps
        self.cv = cv
        self.rule = rule
        self.n_alphas = n_alphas
        self.fit_intercept = fit_intercept
        self.positive = positive
        self.penalty_factor = penalty_factor
        self.tol = tol
        self.max_iter = max_iter
        self.precompute = precompute
        self.copy_X = copy_X
        self.selection = selection
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose


class ElasticNetCV(LinearCV):
    """An `ElasticNet` whose ``alpha`` and ``l1_ratio`` are chosen by cross-validation.

    Parameters
    ----------
    l1_ratio : float or list, default=0.5
        The shares of the l1 term to try. 0 needs listed ``alphas``.
    alphas, eps, cv, rule, n_alphas
        As in `LassoCV`.
    fit_intercept, positive, penalty_factor, tol, max_iter, n_jobs, verbose
        As in `Lasso`.
    precompute, copy_X, selection, random_state
        As in `Lasso`.

    Attributes
    ----------
    alpha_, l1_ratio_ : float
        The chosen penalty.
    alphas_ : array of shape (n_alphas,) or (n_l1_ratios, n_alphas)
    mse_path_ : array of shape (n_alphas, n_folds) or (n_l1_ratios, n_alphas, n_folds)
        The held-out errors.
    coef_, intercept_, terms_, dual_gap_, df_, n_iter_
        As in `Lasso`.

    Examples
    --------
    >>> from knotwork import ElasticNetCV
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> ElasticNetCV(l1_ratio=[0.5, 1.0]).fit(X, y).l1_ratio_
    1.0
    """

    path = staticmethod(enet_path)

    l1_ratio_ = Fitted[float]()

    def __init__(
        self,
        *,
        l1_ratio: float | Numbers = 0.5,
        alphas: int | Numbers | None = 100,
        eps: float = 1e-3,
        cv: Any = None,
        rule: Rule = "min",
        n_alphas: int | None = None,
        fit_intercept: bool = True,
        positive: bool = False,
        penalty_factor: Factors | None = None,
        tol: float = 1e-4,
        max_iter: int = 1000,
        precompute: Any = "auto",
        copy_X: bool = True,
        selection: str = "cyclic",
        random_state: RandomState = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.l1_ratio = l1_ratio
        self.alphas = alphas
        self.eps = eps
        self.cv = cv
        self.rule = rule
        self.n_alphas = n_alphas
        self.fit_intercept = fit_intercept
        self.positive = positive
        self.penalty_factor = penalty_factor
        self.tol = tol
        self.max_iter = max_iter
        self.precompute = precompute
        self.copy_X = copy_X
        self.selection = selection
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose
