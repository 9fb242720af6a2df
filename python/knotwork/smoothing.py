"""Local regression: kernel regression with a fixed bandwidth, and LOESS with a span."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self, TypeVar, overload

from knotwork import _core
from knotwork._base import Fitted, Regressor
from knotwork._labelled import in_order
from knotwork._table import Table
from knotwork._types import Data, FloatArray, TableLike

__all__ = ["KernelRegression", "Loess"]

T = TypeVar("T")

Criterion = Literal["loo", "gcv"]
Surface = Literal["auto", "direct", "interpolate"]
Variance = Literal["constant", "local"]


class _Inferred(Fitted[T]):
    """A fitted attribute that is computed, on the estimator's threads, when it is first read."""

    def __get__(self, estimator: Any, owner: type) -> Any:
        if estimator is not None:
            estimator._prepare()
        return super().__get__(estimator, owner)


class _LocalRegression(Regressor):
    """What `KernelRegression` and `Loess` share."""

    _takes_categories = True

    surface_ = Fitted[Literal["direct", "interpolate"]]()
    vertices_ = Fitted[FloatArray | None]()
    mesh_error_ = Fitted[float | None]()
    mesh_coverage_ = Fitted[float | None]()
    cv_results_ = Fitted[Table | None]()
    cv_score_ = Fitted[float | None]()
    hat_diagonal_ = _Inferred[FloatArray | None]()
    effective_dof_ = _Inferred[float]()
    residual_dof_ = _Inferred[float]()
    residual_std_ = _Inferred[float | None]()

    @overload
    def predict(self, X: TableLike, return_std: Literal[False] = False) -> FloatArray: ...
    @overload
    def predict(self, X: TableLike, return_std: Literal[True]) -> tuple[FloatArray, FloatArray]: ...
    def predict(
        self, X: TableLike, return_std: bool = False
    ) -> FloatArray | tuple[FloatArray, FloatArray]:
        """Predict each row of ``X``. Named columns may come in any order.

        Parameters
        ----------
        X : array or data frame of shape (n_samples, n_features)
        return_std : bool, default False
            Also return the standard error of each prediction, as R's ``se.fit``.
        """
        if not return_std:
            return self._predict(X)
        values, std = self._evaluate(X, "value_and_std").T
        return values, std

    def predict_interval(
        self,
        X: TableLike,
        level: float = 0.9,
        kind: Literal["prediction", "confidence"] = "prediction",
    ) -> FloatArray:
        """Return a pointwise band, as an array of shape (n_samples, 2).

        Parameters
        ----------
        X : array or data frame of shape (n_samples, n_features)
        level : float, default 0.9
        kind : {"prediction", "confidence"}, default "prediction"
            A prediction band covers a new response of average weight. If the smoothing was tuned,
            a confidence band allows for its bias and covers the true curve. If it was given, the
            band is the prediction plus or minus t standard errors, and covers the expected fit.
        """
        _choose(kind, "prediction", "confidence")
        return self._evaluate(X, {"interval": (kind, float(level))})

    def predict_deriv(
        self, X: TableLike, kind: Literal["surface", "local"] = "surface"
    ) -> FloatArray:
        """Return derivatives, as an array of shape (n_samples, n_features).

        Columns are in the training order, and a category's is 0.

        Parameters
        ----------
        X : array or data frame of shape (n_samples, n_features)
        kind : {"surface", "local"}, default "surface"
            ``"surface"`` is the derivative of `predict`. A span's radius jitters from row to row,
            and only its trend is counted. ``"local"`` is the slope of the polynomial that is fitted
            at each point, which needs degree 1 or 2 and the training rows.
        """
        _choose(kind, "surface", "local")
        return self._evaluate(X, "gradient" if kind == "surface" else "local_slopes")

    def loo_residuals(self) -> FloatArray:
        """Return each training row's residual from a fit without that row and its copies.

        No refits are needed. A row of weight 0 gets NaN.
        """
        return _core.local_loo_residuals(self._model, (self.n_jobs, None))

    def summary(self) -> str:
        """Return the fitted model as text, in your own column names and units."""
        self._prepare()
        return super().summary()

    def _prepare(self) -> None:
        _core.local_prepare(self._model, (self.n_jobs, None))

    def _evaluate(self, X: TableLike, output: Any) -> FloatArray:
        return _core.local_evaluate(self._model, output, *self._rows(X))


def _choose(kind: str, first: str, second: str) -> None:
    if kind not in (first, second):
        raise ValueError(f"kind must be {first!r} or {second!r}, but is {kind!r}")


class KernelRegression(_LocalRegression):
    """Local polynomial regression with a fixed bandwidth.

    Degree 0 is the Nadaraya-Watson estimator. Where a neighbourhood is tied or too small for the
    degree, the degree is lowered; where a compact kernel reaches no row, the nearest one is used.

    Parameters
    ----------
    degree : {0, 1, 2}, default 1
    kernel : str, default "gaussian"
        Or "tophat", "epanechnikov", "exponential", "linear", "cosine", "tricube", "biweight".
    bandwidth : float, sequence of floats, "loo" or "gcv", default "loo"
        The Gaussian's standard deviation or a compact kernel's radius, in each column's own units.
        Two levels of a category are 1 apart. "loo" and "gcv" choose one for each column. A pandas
        Series or a dict is matched to the columns by name.
    surface : {"auto", "direct", "interpolate"}, default "auto"
        "direct" fits at every point. "interpolate" fits at the vertices of a mesh, for up to four
        columns, so that a prediction's cost does not depend on the number of rows. "auto" is direct
        where that is cheap or there are too many columns.
    tol : float, default 0.005
        How far the mesh may be from the exact fit, in standard deviations of y.
    variance : {"constant", "local"}, default "constant"
        Whether standard errors and bands assume one noise variance, or estimate it at each point.
    keep_data : bool, default True
        If false, the model is its mesh alone. Outside the mesh it then holds the value at the
        nearest point inside, where otherwise it makes an exact fit.
    n_jobs : int, optional
        The number of threads; by default all that are allowed.
    verbose : int, default 0
        1 shows a progress bar.

    Attributes
    ----------
    bandwidth_ : ndarray of shape (n_features,)
    cv_results_ : Table or None
        The cross-validation curve: ``score``, the mean squared error, against ``bandwidth``, or
        with several columns against ``factor``, a multiple of ``bandwidth_``.
    cv_score_ : float or None
        Its least score.
    hat_diagonal_ : ndarray of shape (n_samples,) or None
        Each training row's share in its own fitted value, if the rows are kept.
    effective_dof_ : float
        The sum of those shares.
    residual_std_ : float or None
        The noise's standard deviation, unless the fit passes through every row.
    residual_dof_ : float
        The degrees of freedom of that estimate.
    surface_ : {"direct", "interpolate"}
    vertices_ : ndarray of shape (n_vertices, n_features) or None
        The points at which the mesh holds an exact fit.
    mesh_error_ : float or None
        The largest error that tests of the mesh found, in y's units.
    mesh_coverage_ : float or None
        The share of the training rows that lie in the mesh.

    Examples
    --------
    >>> import numpy as np
    >>> from knotwork import KernelRegression
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(0, 6, (500, 1))
    >>> y = np.sin(X[:, 0]) + rng.normal(0, 0.1, 500)
    >>> model = KernelRegression().fit(X, y)
    >>> model.predict([[1.5], [4.5]]).round(1)
    array([ 1., -1.])
    >>> model.predict_interval([[1.5]], level=0.95).round(1)
    array([[0.8, 1.2]])
    """

    bandwidth_ = Fitted[FloatArray]()

    def __init__(
        self,
        degree: int = 1,
        kernel: str = "gaussian",
        bandwidth: float | Sequence[float] | Mapping[str, float] | FloatArray | Criterion = "loo",
        *,
        surface: Surface = "auto",
        tol: float = 0.005,
        variance: Variance = "constant",
        keep_data: bool = True,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.degree = degree
        self.kernel = kernel
        self.bandwidth = bandwidth
        self.surface = surface
        self.tol = tol
        self.variance = variance
        self.keep_data = keep_data
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _fit(self, data: Data, **settings: Any) -> Self:
        bandwidth = in_order(self.bandwidth, data[0][1], "bandwidth")
        return super()._fit(data, bandwidth=bandwidth, **settings)


class Loess(_LocalRegression):
    """Local polynomial regression on the nearest rows, with tricube weights.

    With ``surface="direct"`` its fits and standard errors are those of R's ``loess`` with
    ``surface="direct"`` and ``statistics="exact"``.

    Parameters
    ----------
    span : float, "loo" or "gcv", default 0.75
        The share of the rows in each neighbourhood, or how to choose it.
    degree : {0, 1, 2}, default 2
    robust : bool, default False
        Weigh down rows with large residuals, as R's ``family="symmetric"`` does.
    iterations : int, default 4
        The number of fits in a robust fit, the first included.
    normalize : bool, default True
        Divide each column by its 10% trimmed standard deviation before measuring distances.
    surface, tol, variance, keep_data, n_jobs, verbose
        As for `KernelRegression`.

    Attributes
    ----------
    span_ : float
    scale_ : ndarray of shape (n_features,)
        What each column is divided by.
    robustness_weights_ : ndarray of shape (n_samples,) or None
        The factor on each row's weight in a robust fit, from 0 for an outlier to 1.
    cv_results_ : Table or None
        ``score`` against ``span``. The score is the mean squared error, or in a robust fit the mean
        absolute error.
    cv_score_, hat_diagonal_, effective_dof_, residual_std_, residual_dof_
        As for `KernelRegression`.
    surface_, vertices_, mesh_error_, mesh_coverage_
        As for `KernelRegression`.

    Examples
    --------
    >>> import numpy as np
    >>> from knotwork import Loess
    >>> X = np.arange(30.0).reshape(-1, 1)
    >>> y = X[:, 0] ** 2
    >>> y[12] = 1000
    >>> model = Loess(robust=True).fit(X, y)
    >>> model.predict([[12]]).round(3), model.predict_deriv([[12]]).round(3)
    (array([144.]), array([[24.]]))
    """

    span_ = Fitted[float]()
    scale_ = Fitted[FloatArray]()
    robustness_weights_ = Fitted[FloatArray | None]()

    def __init__(
        self,
        span: float | Criterion = 0.75,
        degree: int = 2,
        robust: bool = False,
        *,
        iterations: int = 4,
        normalize: bool = True,
        surface: Surface = "auto",
        tol: float = 0.005,
        variance: Variance = "constant",
        keep_data: bool = True,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.span = span
        self.degree = degree
        self.robust = robust
        self.iterations = iterations
        self.normalize = normalize
        self.surface = surface
        self.tol = tol
        self.variance = variance
        self.keep_data = keep_data
        self.n_jobs = n_jobs
        self.verbose = verbose
