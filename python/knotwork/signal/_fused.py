"""Piecewise constant signals on chains, images and graphs."""

from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from knotwork import _core
from knotwork._table import Table
from knotwork._types import FloatArray, IntArray, VectorLike
from knotwork.signal._input import Signal, as_signal

_PRINTED_SEGMENTS = 40


@dataclass(frozen=True, eq=False)
class FusedSignal:
    """The result of `fused_signal`.

    Attributes
    ----------
    values : ndarray
        The fit, in the shape of ``y``. It is finite in gaps too.
    fusion : float
        The penalty on differences, as given or chosen.
    gap : float
        The duality gap: ``objective`` is at most this far above its minimum.
    objective : float
    rss : float
        The weighted residual sum of squares.
    df : int
        Degrees of freedom: the segments that hold data and that sparsity has not set to zero.
    n_segments : int
    exact : bool
        Whether this is the optimum up to rounding, with its true regions. Only an image that
        ``tol`` stopped is not.
    """

    values: FloatArray = field(repr=False)
    _partition: _core.Partition = field(repr=False)
    fusion: float
    gap: float
    objective: float
    rss: float
    df: int
    n_segments: int
    exact: bool

    @cached_property
    def segments(self) -> Table:
        """One row for each connected set on which the fit is constant.

        ``start`` is its first point, counted in row-major order, and on a chain ``stop`` is one
        past its last. ``size`` counts its points. ``value`` is the fit, and ``mean`` the weighted
        mean of its data, which the penalty has not shrunk.
        """
        return self._partition.table(self.values.ravel())

    @cached_property
    def labels(self) -> IntArray:
        """Each point's row in `segments`, in the shape of ``y``."""
        return self._partition.labels(self.values.ravel()).reshape(self.values.shape)

    @property
    def refitted(self) -> FloatArray:
        """The mean of each point's segment, in the shape of ``y``."""
        return self.segments["mean"][self.labels]

    def summary(self) -> str:
        """Return the fit and its first segments as text."""
        shown = Table({name: column[:_PRINTED_SEGMENTS] for name, column in self.segments.items()})
        hidden = self.n_segments - _PRINTED_SEGMENTS
        return (
            f"Fused signal: fusion {self.fusion:g}, segments {self.n_segments}, degrees of freedom "
            f"{self.df}, duality gap {self.gap:.3g}\n\n{shown}"
        ) + (f"\n\nand {hidden} more" if hidden > 0 else "")

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"segments": self.segments, "labels": self.labels, "_partition": None}


def fused_signal(
    y: ArrayLike,
    fusion: float | Literal["bic", "sure"] | None = None,
    sparsity: float = 0.0,
    weights: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    edges: Any = None,
    edge_weights: ArrayLike | None = None,
    tol: float | None = None,
    *,
    n_segments: int | None = None,
    n_jobs: int | None = None,
) -> FusedSignal:
    """Fit a piecewise constant signal: the fused lasso, or total variation denoising.

    Minimises ``sum(weights * (y - b)**2) / 2 + sparsity * sum(abs(b)) + fusion * sum(edge_weights *
    abs(b[i] - b[j]))``, where the last sum runs over pairs of neighbours.

    Parameters
    ----------
    y : array
        One dimension is a chain, two an image, and more a volume: each point neighbours the next
        along every axis. NaN is a gap, which is in neither of the first two sums.
    fusion : float, "bic" or "sure", optional
        The penalty on differences, in the units of ``y``; it may be infinite. "sure" chooses it to
        remove most noise. "bic", the default without ``n_segments``, finds change points: it keeps
        the jumps that Schwarz's criterion supports, and minimises over fits that have no others.
    sparsity : float, default=0
        The penalty on the size of the values.
    weights : array in the shape of ``y``, optional
        Used as given, so doubling them halves the penalties. Weight 0 makes a gap.
    groups : array in the shape of ``y``, optional
        Labels such as chromosomes. Neighbours in different groups never fuse.
    edges : int array of shape (n_edges, 2), or sparse adjacency matrix, optional
        The pairs of neighbours, as positions in the flattened ``y``, in place of the chain or grid.
    edge_weights : array of shape (n_edges,), optional
        A grid's edges are those of ``np.diff`` along each axis in turn, flattened.
    tol : float, optional
        The duality gap, as a share of the objective, at which an image may stop. By default it is
        0, which is exact, up to 16,384 pixels, and 1e-4 above. Everything else is always exact.
    n_segments : int, optional
        In place of ``fusion``: use the least that leaves at most this many segments.
    n_jobs : int, optional
        The number of threads; all allowed cores by default.

    Returns
    -------
    FusedSignal

    Examples
    --------
    >>> fit = fused_signal([1, 5, 2, 8], fusion=1)
    >>> fit.values
    array([2. , 3.5, 3.5, 7. ])
    >>> fit.segments
    start  stop  size  value  mean
        0     1     1      2     1
        1     3     2    3.5   3.5
        3     4     1      7     8
    >>> fused_signal([0, 1, np.nan, 9, 8, 10], n_segments=2).refitted
    array([0.5, 0.5, 9. , 9. , 9. , 9. ])
    """
    if n_segments is not None:
        if fusion is not None:
            raise ValueError("give fusion or n_segments, but not both")
        if not isinstance(n_segments, Integral) or not 0 < n_segments < 2**32:
            raise ValueError(f"n_segments must be a positive whole number, but is {n_segments!r}")
    signal = as_signal(y, weights, groups, edges, edge_weights)
    values, partition, figures = _core.fused_signal(
        signal, "bic" if fusion is None else fusion, n_segments, sparsity, tol, (n_jobs, None)
    )
    return FusedSignal(values.reshape(signal[0].shape), partition, *figures)


class FusedPath:
    """The result of `fused_signal_path`. Between two of its ``fusions`` the fit is linear.

    Attributes
    ----------
    fusions : ndarray
        The penalties at which segments merge, falling from the least that leaves no jump to 0.
    n_segments : ndarray
        The segments that hold data at each of those, which are also the degrees of freedom.
    rss : ndarray
        The weighted residual sum of squares at each.
    """

    def __init__(self, signal: Signal, n_jobs: int | None = None) -> None:
        self._signal = signal
        self._path = _core.fused_signal_path(signal, (n_jobs, None))
        self.fusions, self.n_segments, self.rss = self._path.steps()

    def values(self, fusion: float | VectorLike, sparsity: float = 0.0) -> FloatArray:
        """Return the fit at one penalty, or a row for each of several.

        ``sparsity`` is as in `fused_signal`, for a path without weights.
        """
        fusions = np.asarray(fusion, np.float64)
        rows = self._path.values(fusions.ravel().tolist(), sparsity)
        return rows.reshape(fusions.shape + self._signal[0].shape)

    def __reduce__(self) -> tuple[type["FusedPath"], tuple[Signal]]:
        return FusedPath, (self._signal,)

    def __repr__(self) -> str:
        return f"FusedPath(steps={len(self.fusions)}, largest_fusion={self.fusions[0]:g})"


def fused_signal_path(
    y: VectorLike,
    weights: VectorLike = None,
    groups: VectorLike = None,
    *,
    n_jobs: int | None = None,
) -> FusedPath:
    """Compute the exact fit of a chain at every fusion, by merging neighbouring blocks.

    Parameters
    ----------
    y : array of shape (n_points,)
    weights, groups : array of shape (n_points,), optional
        As in `fused_signal`.
    n_jobs : int, optional
        The number of threads; all allowed cores by default.

    Returns
    -------
    FusedPath

    Examples
    --------
    >>> path = fused_signal_path([1, 5, 2, 8])
    >>> path.fusions, path.n_segments
    (array([4.  , 2.5 , 0.75, 0.  ]), array([1, 2, 3, 4]))
    >>> path.values(1.0)
    array([2. , 3.5, 3.5, 7. ])
    """
    # The path keeps its data, for pickling.
    values, kept, labels, *_ = as_signal(y, weights, groups)
    return FusedPath((values.copy(), _copy(kept), _copy(labels), None, None), n_jobs)


def _copy(array: Any) -> Any:
    return None if array is None else array.copy()
