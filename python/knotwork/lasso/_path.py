"""Whole paths of the lasso and the elastic net."""

from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from knotwork import _core, _params
from knotwork._messages import progress, warn
from knotwork._types import Call, FloatArray, TableLike, VectorLike
from knotwork.lasso._linear import Numbers, as_input, effective, factors_in_order, is_column, nest


def solve_path(
    settings: dict[str, Any],
    inputs: tuple[TableLike, Any, VectorLike],
    call: Call,
    factors: Any = None,
) -> tuple[FloatArray, FloatArray, FloatArray, list[int], FloatArray]:
    """The penalties, coefficients, gaps, iterations and intercepts along a path."""
    grouped, (sparse, data) = "groups" in settings, as_input(*inputs, multi_output=True)
    settings = nest(settings | factors_in_order(factors, data), ("alphas", "eps"))
    arrays, n_iters, warning = _core.linear_path(grouped, settings, sparse, data, call)
    if warning:
        warn(warning, ConvergenceWarning)
    alphas, coefs, intercepts, gaps = arrays
    return alphas, np.reshape(coefs, (len(alphas), -1)).T, gaps, n_iters, intercepts


def enet_path(
    X: TableLike,
    y: VectorLike,
    *,
    l1_ratio: float = 0.5,
    alphas: int | Numbers | None = 100,
    eps: float = 1e-3,
    sample_weight: VectorLike = None,
    fit_intercept: bool = False,
    return_n_iter: bool = False,
    n_jobs: int | None = None,
    verbose: int = 0,
    **params: Any,
) -> tuple[Any, ...]:
    """Solve the elastic net along falling penalties.

    Parameters
    ----------
    X : array, data frame or SciPy sparse matrix of shape (n_samples, n_features)
    y : array or series of shape (n_samples,)
    l1_ratio : float, default=0.5
        The share of the l1 term. 0 needs listed ``alphas``.
    alphas : int or array, default=100
        The penalties, or how many, from the least that leaves every coefficient at zero.
    eps : float, default=1e-3
        The ratio of the last penalty to the first, if only their number is given.
    sample_weight : array of shape (n_samples,), optional
    fit_intercept : bool, default=False
        Whether to centre ``X`` and ``y``, also if ``X`` is sparse, and return the intercepts.
    return_n_iter : bool, default=False
    n_jobs : int, optional
    verbose : int, default=0
    **params
        ``positive``, ``penalty_factor``, ``tol``, ``max_iter`` and ``n_alphas``, as in
        `ElasticNetCV`. scikit-learn's hints to its solver are accepted, and have no effect.

    Returns
    -------
    alphas : array of shape (n_alphas,)
    coefs : array of shape (n_terms, n_alphas)
    dual_gaps : array of shape (n_alphas,)
    n_iters : list of int
        Only with ``return_n_iter``.
    intercepts : array of shape (n_alphas,)
        Only with ``fit_intercept``.

    Examples
    --------
    >>> from knotwork import enet_path
    >>> alphas, coefs, gaps = enet_path([[1, 0], [0, 1]], [4, 1], alphas=3, eps=0.01)
    >>> alphas.round(6)
    array([4.  , 0.4 , 0.04])
    """
    for hint in ("Xy", "coef_init", "check_input"):
        params.pop(hint, None)
    params.update(l1_ratio=l1_ratio, alphas=alphas, eps=eps, fit_intercept=fit_intercept)
    settings, factors = effective(_params.plain(params)), params.get("penalty_factor")
    with progress("path", verbose) as move:
        *found, n_iters, intercepts = solve_path(
            settings, (X, y, sample_weight), (n_jobs, move), factors
        )
    if is_column(y):
        found[1:] = [values[np.newaxis] for values in found[1:]]
    return *found, *[n_iters] * bool(return_n_iter), *[intercepts] * bool(fit_intercept)


def lasso_path(X: TableLike, y: VectorLike, **params: Any) -> tuple[Any, ...]:
    """Solve the lasso along falling penalties: `enet_path` with ``l1_ratio=1``.

    Parameters
    ----------
    X : array, data frame or SciPy sparse matrix of shape (n_samples, n_features)
    y : array or series of shape (n_samples,)
    **params
        Those of `enet_path`, such as ``alphas`` and ``eps``.

    Returns
    -------
    alphas : array of shape (n_alphas,)
    coefs : array of shape (n_terms, n_alphas)
    dual_gaps : array of shape (n_alphas,)

    Examples
    --------
    >>> from knotwork import lasso_path
    >>> alphas, coefs, gaps = lasso_path([[1, 0], [0, 1]], [4, 1], alphas=[2, 1, 0.25])
    >>> coefs.round(6)
    array([[0. , 2. , 3.5],
           [0. , 0. , 0.5]])
    """
    return enet_path(X, y, l1_ratio=1.0, **params)
