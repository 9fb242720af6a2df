"""The kernel density estimator."""

import operator
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import DensityMixin

from knotwork import _core, _params
from knotwork._base import Estimator, Fitted
from knotwork._frames import as_points
from knotwork._labelled import in_order
from knotwork._table import Table
from knotwork._types import Call, FloatArray, Frame, RandomState, TableLike, VectorLike
from knotwork.density._arguments import Bandwidth, Kernel, Metric


class KernelDensity(DensityMixin, Estimator):
    """Kernel density estimation, within a relative tolerance everywhere, far tails included.

    Parameters
    ----------
    bandwidth : str, float, array of shape (n_features,) or matrix, default="auto"
        A number is the Gaussian's standard deviation or a compact kernel's radius, as in
        scikit-learn. A matrix is in squared units, so it is a Gaussian's covariance. A rule
        follows each column's robust spread: ``"auto"``, ``"scott"``, ``"silverman"``,
        ``"sheather_jones"``, or the leave-one-out ``"loo"`` (likelihood) and ``"least_squares"``.
        A pandas Series, a data frame or a dict is matched to the columns by name.
    kernel : str, default="gaussian"
        ``"gaussian"``, ``"tophat"``, ``"epanechnikov"``, ``"exponential"``, ``"linear"``,
        ``"cosine"``, ``"tricube"`` or ``"biweight"``.
    metric : str, default="euclidean"
        ``"euclidean"``, ``"manhattan"``, ``"chebyshev"``, or ``"haversine"`` for latitude and
        longitude in radians. The density integrates to 1 under each.
    bounds : (low, high), or one such pair or None for each column, optional
        The density is 0 outside, and mass that would cross a bound is reflected. ``None`` or an
        infinity leaves a side open.
    rtol, atol : float, default=1e-6 and 0
        Each density f errs by at most ``rtol * f + atol``. ``rtol=0`` is exact to rounding.
    leaf_size : int, optional
        Points in a leaf of the tree, which affects only speed. The default suits the dimension.
    algorithm, breadth_first, metric_params
        Accepted for scikit-learn's sake. The method is always chosen from the data, and no
        metric here has parameters.
    n_jobs : int, optional
        Threads; by default all that are allowed.
    verbose : int, default=0
        Show the progress of a bandwidth search.

    Attributes
    ----------
    bandwidth_ : float or array
        The bandwidth used. On several columns a rule gives one for each.
    columns_ : Table
        Each column's bandwidth, range and bounds.
    cv_results_ : Table or None
        The curve of a leave-one-out search: each ``bandwidth`` tried (of the first column), as a
        ``multiple`` of the best, and its ``loss``.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(5000, 1))
    >>> kde = KernelDensity().fit(X)
    >>> kde.pdf([[0.0], [2.0]]).round(1)
    array([0.4, 0.1])
    >>> kde.ppf([0.025, 0.975]).round()
    array([-2.,  2.])
    >>> (x,), density = kde.grid(512)
    >>> round(float(density.sum() * (x[1] - x[0])), 4)
    1.0
    """

    bandwidth_ = Fitted[float | FloatArray]()
    columns_ = Fitted[Table]()
    cv_results_ = Fitted[Table | None]()

    def __init__(
        self,
        *,
        bandwidth: Bandwidth = "auto",
        kernel: Kernel = "gaussian",
        metric: Metric = "euclidean",
        bounds: Sequence[Any] | ArrayLike | None = None,
        rtol: float = 1e-6,
        atol: float = 0.0,
        leaf_size: int | None = None,
        algorithm: str = "auto",
        breadth_first: bool = True,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.bandwidth = bandwidth
        self.kernel = kernel
        self.metric = metric
        self.bounds = bounds
        self.rtol = rtol
        self.atol = atol
        self.leaf_size = leaf_size
        self.algorithm = algorithm
        self.breadth_first = breadth_first
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _settings(self) -> dict[str, Any]:
        settings = super()._settings()
        del settings["breadth_first"]
        if settings.pop("algorithm") not in ("auto", "kd_tree", "ball_tree"):
            accepted = "'auto', 'kd_tree' or 'ball_tree'"
            raise ValueError(f"algorithm must be {accepted}, but is {self.algorithm!r}")
        if settings.pop("metric_params"):
            raise ValueError(
                f"metric_params must be None, but is {self.metric_params!r}; to weight the "
                "columns, give a bandwidth for each or a matrix"
            )
        return settings

    def fit(self, X: TableLike, y: Any = None, sample_weight: VectorLike = None) -> Self:
        """Fit the density.

        Parameters
        ----------
        X : array or data frame of shape (n_samples, n_features)
        y : ignored
        sample_weight : array of shape (n_samples,), optional
            Relative weights. Weight 0 deletes a row.
        """
        data = self._data(X, None, sample_weight)
        return self._fit(data, bandwidth=in_order(self.bandwidth, data[0][1], "bandwidth"))

    def score_samples(self, X: TableLike) -> FloatArray:
        """Return the log density at each row of ``X``."""
        return self._predict(X)

    def score(self, X: TableLike, y: Any = None) -> float:
        """Return the total log density of the rows of ``X``."""
        return float(self._predict(X).sum())

    def pdf(self, X: TableLike) -> FloatArray:
        """Return the density at each row of ``X``. For one column, ``X`` may be a vector."""
        log = self._model.predict(*self._points(X))
        return np.exp(log, out=log)

    def cdf(self, X: TableLike) -> FloatArray:
        """Return the probability at or below each value, for a density of one column."""
        return _core.density_cdf(self._model, *self._points(X))

    def ppf(self, q: ArrayLike) -> FloatArray:
        """Return the quantile of each probability in ``q``, for a density of one column."""
        levels = np.asarray(q, dtype=np.float64)
        found = _core.density_ppf(self._model, levels.ravel().tolist(), (self.n_jobs, None))
        return found.reshape(levels.shape)

    def sample(self, n_samples: int = 1, random_state: RandomState = None) -> FloatArray:
        """Draw an array of shape (n_samples, n_features) from the density."""
        if not 0 <= operator.index(n_samples) < 2**63:
            raise ValueError(f"n_samples must be from 0 to 2**63 - 1, but is {n_samples}")
        seed = _params.seed(random_state)
        return _core.density_sample(self._model, n_samples, seed, (self.n_jobs, None))

    def grid(
        self, n: int | Sequence[int] | None = None, limits: ArrayLike | None = None
    ) -> tuple[tuple[FloatArray, ...], FloatArray]:
        """Evaluate a density of 1 to 3 columns on a regular grid.

        This is much quicker than `pdf` on large data. Its error is at most ``rtol`` times the
        density's peak, so use `score_samples` for the far tails.

        Parameters
        ----------
        n : int or one for each column, optional
            Nodes along an axis; by default 1,024, 256 or 64 for 1, 2 or 3 columns.
        limits : (low, high) for each column, optional
            The ends of the axes; by default they enclose the density's mass.

        Returns
        -------
        axes : tuple of arrays
            The nodes along each column.
        density : array
            ``density[i, j]`` is the density at ``(axes[0][i], axes[1][j])``.
        """
        settings = {
            "n": [] if n is None else np.atleast_1d(n).tolist(),
            "limits": [] if limits is None else np.atleast_2d(limits).tolist(),
        }
        axes, density = _core.density_grid(self._model, settings, (self.n_jobs, None))
        return tuple(axes), density

    def _points(self, X: TableLike) -> tuple[Frame, Call]:
        if self.n_features_in_ > 1:
            return self._rows(X)
        if np.isscalar(X) or getattr(X, "shape", None) == ():
            X = np.atleast_1d(X)
        return as_points(X, "X", self._names), (self.n_jobs, None)
