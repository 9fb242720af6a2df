"""Plain kernel sums."""

import numpy as np
from numpy.typing import ArrayLike

from knotwork import _core, _params
from knotwork._columns import as_column
from knotwork._frames import as_points, is_vector
from knotwork._labelled import in_order
from knotwork._types import FloatArray, TableLike, VectorLike
from knotwork.density._arguments import Kernel, Metric


def kernel_sum(
    X: TableLike,
    queries: TableLike = None,
    *,
    bandwidth: float | ArrayLike = 1.0,
    kernel: Kernel = "gaussian",
    metric: Metric = "euclidean",
    weights: VectorLike = None,
    values: TableLike = None,
    leave_one_out: bool = False,
    mean: bool = False,
    log: bool = False,
    rtol: float = 1e-6,
    atol: float = 0.0,
    n_jobs: int | None = None,
) -> FloatArray:
    """Sum ``weights[i] * K(distance(query, X[i]) / bandwidth) * values[i]`` for each query.

    The kernel is 1 at distance 0, and the sum is not normalised.

    Parameters
    ----------
    X : array or data frame of shape (n_points, n_features), or vector
    queries : array or data frame of shape (n_queries, n_features), or vector, optional
        By default, the points themselves. Named columns are matched to those of ``X``.
    bandwidth : float, array of shape (n_features,) or matrix, default=1.0
    kernel : str, default="gaussian"
    metric : str, default="euclidean"
        All three as in `KernelDensity`, except that the bandwidth cannot be a rule.
    weights : array of shape (n_points,), optional
        Not negative, and used as they are.
    values : array of shape (n_points,) or (n_points, n_values), optional
        Numbers of any sign, with one sum for each column.
    leave_one_out : bool, default=False
        Sum at each point over the other points. There are then no ``queries``.
    mean : bool, default=False
        Return the kernel-weighted mean of ``values``, which stays accurate where the sums
        underflow. It is NaN where a compact kernel reaches no point.
    log : bool, default=False
        Return the log of the sum, which does not underflow. There are then no ``values``.
    rtol, atol : float, default=1e-6 and 0
        Each sum S errs by at most ``rtol * S + atol``. With ``values``, multiply that by the
        largest absolute value.
    n_jobs : int, optional
        Threads; by default all that are allowed.

    Returns
    -------
    array of shape (n_queries,), or (n_queries, n_values) if ``values`` is a table

    Examples
    --------
    >>> kernel_sum([0.0, 1.0, 2.0], bandwidth=1.5, kernel="tophat", leave_one_out=True)
    array([1., 2., 1.])
    >>> kernel_sum([0.0, 1.0], [0.5, 1000.0], values=[10.0, 20.0], mean=True)
    array([15., 20.])
    """
    if leave_one_out and queries is not None:
        raise ValueError("leave_one_out sums at the points themselves, so queries must be None")
    if log and values is not None:
        raise ValueError("log=True takes no values, which may be negative; use weights or mean")
    if mean and values is None:
        raise ValueError("mean=True needs values to take the mean of")
    points = as_points(X, "X")
    at = points if queries is None else as_points(queries, "queries", lambda: points[1])
    bandwidth = in_order(bandwidth, points[1], "bandwidth")
    settings = {"bandwidth": bandwidth, "kernel": kernel, "metric": metric}
    rows = _core.kernel_sum(
        _params.plain(settings | {"rtol": rtol, "atol": atol}),
        (
            points,
            None if values is None else as_points(values, "values"),
            None if weights is None else as_column(weights, "weights"),
        ),
        None if leave_one_out else at,
        (n_jobs, None),
    )
    result: FloatArray
    if values is None:
        result = rows[:, 0] if log else np.exp(rows[:, 0])
        # A count comes back from its log as 4.999999999999999, which a cast would make 4.
        return np.rint(result) if kernel == "tophat" and weights is None and not log else result
    result = rows[:, 1:]
    if not mean:
        # In two halves, since a large value can make up for a sum that underflows.
        root = np.exp(rows[:, :1] / 2)
        result = root * np.nan_to_num(result) * root
    return np.ascontiguousarray(result[:, 0] if is_vector(values) else result)
