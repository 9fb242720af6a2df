"""Turns a signal and its graph into the flat arrays that the extension borrows."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from knotwork import _core
from knotwork._columns import as_array, as_column
from knotwork._types import Column, FloatArray, IntArray

Signal: TypeAlias = tuple[
    FloatArray, FloatArray | None, IntArray | None, NDArray[np.uintp] | None, FloatArray | None
]
"""The values in their own shape, then flat weights, groups, edges and edge weights."""


def as_signal(
    y: ArrayLike, weights: Any, groups: Any, edges: Any = None, edge_weights: Any = None
) -> Signal:
    """Convert the data arguments of `fused_signal`."""
    given = (y, weights, groups, edges, edge_weights)
    _core.check_memory(8 * sum(map(_copied_size, given)), "converting the signal")
    values = _numbers(y, "y")
    if sparse.issparse(edges):
        if edge_weights is not None:
            raise ValueError("a sparse matrix of edges holds their weights; omit edge_weights")
        edges, edge_weights = _from_adjacency(edges, values.size)
    return (
        values,
        None if weights is None else _flat(_numbers(weights, "weights"), values, "weights"),
        None if groups is None else _flat(_codes(groups), values, "groups"),
        None if edges is None else _edges(edges),
        None if edge_weights is None else _numbers(edge_weights, "edge_weights").ravel(),
    )


def _copied_size(array: Any) -> int:
    """A broadcast or narrow array can take far less memory than its copy as float64."""
    if not isinstance(array, np.ndarray):
        return 0
    return 0 if array.dtype == np.float64 and array.flags.c_contiguous else array.size


def _column(values: Any, name: str) -> tuple[Column, tuple[int, ...]]:
    """A container of any dimensions as one column, and its shape."""
    if isinstance(values, list | tuple) or np.ndim(values) != 1:
        array = as_array(values)
        if not array.ndim:
            raise ValueError(f"{name} must be an array, but is {values!r}")
        return as_column(array.ravel(), name), array.shape
    column = as_column(values, name)
    return column, column[0].shape


def _numbers(values: Any, name: str) -> FloatArray:
    if not (type(values) is np.ndarray and values.ndim and values.dtype.kind in "fiub"):
        (values, kind), shape = _column(values, name)
        if kind == ["False", "True"]:
            values = np.where(values >= 0, values, np.nan)
        elif isinstance(kind, list):
            raise ValueError(f"{name} must hold numbers, but has the categories {kind[:3]}")
        values = values.reshape(shape)
    array = np.ascontiguousarray(values, np.float64)
    return array if array.flags.aligned else array.copy()


def _codes(groups: Any) -> IntArray:
    """Whole numbers that are equal where the labels are."""
    (labels, kind), shape = _column(groups, "groups")
    missing = ~(labels >= 0) if isinstance(kind, list) else labels != labels
    if missing.any():
        raise ValueError(f"groups is missing at point {missing.argmax()}")
    if labels.dtype.kind == "f":
        # Adding zero leaves one zero, so that equal numbers have equal bits.
        labels = (labels.astype(np.float64) + 0.0).view(np.int64)
    return np.require(labels, np.int64, ["C", "A"]).reshape(shape)


def _flat(array: NDArray[Any], y: FloatArray, name: str) -> NDArray[Any]:
    if array.squeeze().shape != y.squeeze().shape and array.shape != (y.size,):
        raise ValueError(f"{name} has the shape {array.shape}, but y has the shape {y.shape}")
    return array.ravel()


def _edges(edges: Any) -> NDArray[np.uintp]:
    pairs = np.asarray(edges)
    if pairs.size and (pairs.ndim != 2 or pairs.shape[1] != 2 or pairs.dtype.kind not in "iu"):
        raise ValueError(
            f"edges must be whole numbers of shape (n_edges, 2), but are {pairs.dtype} of shape "
            f"{pairs.shape}"
        )
    if (pairs < 0).any():
        raise ValueError(f"edges count points from 0, but one is {pairs.min()}")
    return pairs.astype(np.uintp).ravel()


def _from_adjacency(matrix: Any, points: int) -> tuple[IntArray, FloatArray]:
    """Each pair once, with the larger weight of its two directions."""
    if matrix.shape != (points, points):
        raise ValueError(f"edges has the shape {matrix.shape}, but y has {points} points")
    matrix = sparse.csr_array(matrix, dtype=np.float64)
    if not (matrix.data >= 0).all():
        raise ValueError("the weights in edges must be numbers, and not negative")
    upper = sparse.triu(matrix.maximum(matrix.T), 1, format="coo")
    return np.column_stack([upper.row, upper.col]), upper.data
