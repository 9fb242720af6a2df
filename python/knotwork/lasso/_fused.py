"""The fused lasso and the generalized lasso."""

from typing import Any, Literal

import numpy as np
from scipy.sparse import csc_array, csr_array, issparse

from knotwork import _core, _params
from knotwork._base import Fitted
from knotwork._table import Table
from knotwork._types import FloatArray, IntArray
from knotwork.lasso._linear import Linear, LinearCV, Numbers, Rule, as_sparse


class FusedLasso(Linear):
    """Linear regression whose coefficients form flat blocks along a chain or graph of columns.

    It minimises ``RSS / 2n + alpha ‖b‖₁ + fusion Σ |b_i − b_j|``, with the sum over neighbouring
    columns. Zeros and ties are exact. The levels of a categorical column have no neighbours.

    Parameters
    ----------
    alpha : float, default=1.0
        The strength of the l1 term.
    fusion : float, default=1.0
        The strength of the penalty on differences between neighbours.
    edges : array of shape (n_edges, 2), optional
        Pairs of neighbouring columns, by position or name. By default each and the next.
    edge_weights : array of shape (n_edges,), optional
        The weight of each difference; 0 keeps two neighbours apart.
    solver : {"auto", "fista", "admm"}, default="auto"
        All reach the same solution. "auto" follows FISTA with a Newton method, which
        collinear columns do not slow.
    tol : float, default=1e-9
        The duality gap that is accepted, relative to the variance of ``y``.
    max_iter : int, default=20000
        The most iterations at one penalty.
    fit_intercept, n_jobs, verbose
        As in `Lasso`.

    Attributes
    ----------
    segments_ : Table
        The first and last term, size and coefficient of each block of equal neighbours.
    blocks_ : array of shape (n_terms,)
        The row of ``segments_`` for each coefficient.
    coef_, intercept_, terms_, dual_gap_, df_, n_iter_
        As in `Lasso`.

    Examples
    --------
    >>> from knotwork import FusedLasso
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(40, 60))
    >>> y = X[:, 20:30].sum(axis=1)
    >>> np.flatnonzero(FusedLasso(alpha=0.05, fusion=0.2).fit(X, y).coef_ > 0.5)
    array([20, 21, 22, 23, 24, 25, 26, 27, 28, 29])
    """

    segments_ = Fitted[Table]()
    blocks_ = Fitted[IntArray]()

    def __init__(
        self,
        alpha: float = 1.0,
        fusion: float = 1.0,
        *,
        edges: Any = None,
        edge_weights: Numbers | None = None,
        fit_intercept: bool = True,
        solver: Literal["auto", "fista", "admm"] = "auto",
        tol: float = 1e-9,
        max_iter: int = 20_000,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.alpha = alpha
        self.fusion = fusion
        self.edges = edges
        self.edge_weights = edge_weights
        self.fit_intercept = fit_intercept
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.verbose = verbose


class FusedLassoCV(LinearCV):
    """A `FusedLasso` whose ``alpha`` and ``fusion`` are chosen by cross-validation.

    By default both fall together, along one path for each ``l1_ratio``. With ``fusions``, or with
    listed ``alphas``, there is instead a path in ``alpha`` for each fusion.

    Parameters
    ----------
    alphas : int or array, default=30
        The number of steps on each path, or the values of ``alpha``.
    fusions : int or array, optional
        The values of ``fusion``, or how many. Each gets a path in ``alpha``.
    l1_ratio : float or list, default=(0, 0.1, 0.5, 0.9)
        The values of ``alpha / (alpha + fusion)``.
    eps : float, default=1e-4
        The ratio of the last penalty to the first, if only their number is given.
    cv, rule
        As in `LassoCV`.
    edges, edge_weights, solver, tol, max_iter
        As in `FusedLasso`.
    fit_intercept, n_jobs, verbose
        As in `Lasso`.

    Attributes
    ----------
    alpha_, fusion_ : float
        The chosen penalties.
    alphas_, fusions_ : array of shape (n_paths, n_steps)
    mse_path_ : array of shape (n_paths, n_steps, n_folds)
        The held-out errors.
    segments_ : Table
        The first and last term, size and coefficient of each block of equal neighbours.
    blocks_ : array of shape (n_terms,)
        The row of ``segments_`` for each coefficient.
    coef_, intercept_, terms_, dual_gap_, df_, n_iter_
        As in `Lasso`.

    Examples
    --------
    >>> from knotwork import FusedLassoCV
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(40, 60))
    >>> y = X[:, 20:30].sum(axis=1)
    >>> FusedLassoCV().fit(X, y).coef_[18:22].round(2) + 0
    array([0., 0., 1., 1.])
    """

    segments_ = Fitted[Table]()
    blocks_ = Fitted[IntArray]()
    fusion_ = Fitted[float]()
    fusions_ = Fitted[FloatArray]()

    def __init__(
        self,
        *,
        alphas: int | Numbers | None = 30,
        fusions: int | Numbers | None = None,
        l1_ratio: float | Numbers = (0.0, 0.1, 0.5, 0.9),
        eps: float = 1e-4,
        cv: Any = None,
        rule: Rule = "min",
        edges: Any = None,
        edge_weights: Numbers | None = None,
        fit_intercept: bool = True,
        solver: Literal["auto", "fista", "admm"] = "auto",
        tol: float = 1e-9,
        max_iter: int = 20_000,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.alphas = alphas
        self.fusions = fusions
        self.l1_ratio = l1_ratio
        self.eps = eps
        self.cv = cv
        self.rule = rule
        self.edges = edges
        self.edge_weights = edge_weights
        self.fit_intercept = fit_intercept
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.verbose = verbose


class GeneralizedLasso(Linear):
    """Linear regression that minimises ``RSS / 2n + alpha ‖Db‖₁``, for any matrix ``D``.

    Parameters
    ----------
    D : array or sparse matrix of shape (n_penalties, n_terms), optional
        The penalty matrix, with a column for each entry of ``coef_``. By default the identity.
    alpha : float, default=1.0
        The strength of the penalty. 0 gives least squares.
    tol : float, default=1e-8
        The duality gap that is accepted, relative to the variance of ``y``.
    max_iter : int, default=1000
        The most iterations at one penalty.
    fit_intercept, n_jobs, verbose
        As in `Lasso`.

    Attributes
    ----------
    coef_, intercept_, terms_, dual_gap_, df_, n_iter_
        As in `Lasso`.

    Examples
    --------
    >>> import numpy as np
    >>> from knotwork import GeneralizedLasso
    >>> bends = np.diff(np.eye(4), 2, axis=0)
    >>> model = GeneralizedLasso(bends, alpha=10, fit_intercept=False).fit(np.eye(4), [0, 2, 1, 3])
    >>> model.coef_.round(6)
    array([0.3, 1.1, 1.9, 2.7])
    """

    def __init__(
        self,
        D: Any = None,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        tol: float = 1e-8,
        max_iter: int = 1000,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.D = D
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _settings(self) -> dict[str, Any]:
        return super()._settings() | {"D": self._matrix()}

    def _matrix(self) -> dict[str, Any] | None:
        """``D`` as plain values."""
        if self.D is None:
            return None
        try:
            matrix = self.D if issparse(self.D) else csr_array(np.array(self.D, float, ndmin=2))
        except (TypeError, ValueError) as error:
            raise ValueError(f"D must be a matrix of numbers: {error}") from error
        fields = ("shape", "by_rows", "starts", "indices", "values")
        return dict(zip(fields, _params.plain(as_sparse(matrix, "D")), strict=True))

    def _notes(self) -> dict[str, Any]:
        return super()._notes() | ({"D": self._matrix()} if issparse(self.D) else {})

    def _restore(self, model: _core.Model, notes: dict[str, Any]) -> None:
        super()._restore(model, notes)
        if stored := notes.get("D"):
            layout = csr_array if stored["by_rows"] else csc_array
            self.D = layout(
                (stored["values"], stored["indices"], stored["starts"]), stored["shape"]
            )
            self.D.check_format()
