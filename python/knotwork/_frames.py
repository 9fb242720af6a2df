"""Turns the tables, targets and weights that users pass into what the extension borrows."""

import re
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy.sparse import issparse
from sklearn.exceptions import DataConversionWarning

from knotwork._columns import as_array, as_column, from_narwhals, from_numpy, from_pandas
from knotwork._messages import warn
from knotwork._types import Column, Frame, TableLike, VectorLike

# Taking a column out of a frame costs as much as copying this many values, so the columns of a
# shorter numeric frame are copied together.
_COPY_ROWS = 8192
# The types that polars joins in one array without rounding any.
_PLAIN_POLARS = {
    "Float64",
    "Float32",
    "Int64",
    "Int32",
    "Int16",
    "Int8",
    "UInt32",
    "UInt16",
    "UInt8",
}
# Text with this many levels, nearly all decimal fractions, was most likely meant as numbers.
_MANY_LEVELS = 30
_FRACTION = re.compile(r"\s*[-+]?\d*[.,]\d+([eE][-+]?\d+)?\s*")

Wanted = Callable[[], Collection[str] | None]


def as_frame(X: TableLike, wanted: Wanted = lambda: None, name: str = "X") -> Frame:
    """Convert a table. If ``wanted()`` lists names, other named columns are not read,
    and a table of just those columns in that order comes without names.
    """
    if type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind in "fiu" and X.shape[1]:
        return X, None
    return _from_table(X, wanted) or _from_array(X, name)


def is_vector(values: Any) -> bool:
    """Whether ``values`` is one column rather than a table."""
    has_fields = isinstance(values, np.ndarray) and values.dtype.names is not None
    return not (has_fields or hasattr(values, "columns")) and np.ndim(values) == 1


def as_points(values: Any, name: str, wanted: Wanted = lambda: None) -> Frame:
    """Convert a table, or a vector as its single column."""
    if is_vector(values):
        return [as_column(values, name)], None
    return as_frame(values, wanted, name)


def as_target(y: Any, multi_output: bool = False) -> Frame:
    """Convert a target: a vector, or with ``multi_output`` also a table."""
    if not isinstance(y, list | tuple) and hasattr(y, "columns"):
        values, names = as_frame(y, name="y")
    elif np.ndim(y := as_array(y) if _is_plain(y) else y) == 2:
        values, names = _from_array(y, "y")
    else:
        name = getattr(y, "name", None)
        return [as_column(y, "y")], [name] if name and isinstance(name, str) else None
    if not multi_output and width((values, names)) == 1:
        warn("A column-vector y was passed when a 1d array was expected", DataConversionWarning)
    return values, names


def as_weights(weights: VectorLike, rows: int) -> Column | None:
    """Convert ``sample_weight``; a single number stands for all ``rows``."""
    if weights is None:
        return None
    if np.isscalar(weights):
        weights = np.broadcast_to(weights, rows)
    return as_column(weights, "sample_weight")


def warn_of_numbers_in_text(frame: Frame) -> None:
    """Name each column that is fitted as categories although it reads as measurements."""
    columns, names = frame
    for at, (_, levels) in enumerate(columns if isinstance(columns, list) else ()):
        if isinstance(levels, list) and len(levels) >= _MANY_LEVELS:
            sample = levels[:: len(levels) // _MANY_LEVELS]
            if sum(bool(_FRACTION.fullmatch(level)) for level in sample) > len(sample) / 2:
                warn(
                    f"column {names[at] if names else at!r} holds numbers as text, such as "
                    f"{sample[0]!r}, so each is a category; convert it if they are measurements"
                )


def height(frame: Frame) -> int:
    """The number of rows."""
    values = frame[0]
    return len(values) if isinstance(values, np.ndarray) else len(values[0][0])


def width(frame: Frame) -> int:
    """The number of columns."""
    values = frame[0]
    return values.shape[1] if isinstance(values, np.ndarray) else len(values)


def _is_plain(values: Any) -> bool:
    """Whether ``values`` is no column of a data frame library, whose types NumPy would lose."""
    return type(values).__module__.partition(".")[0] not in ("pandas", "polars", "pyarrow")


def _from_array(X: Any, name: str) -> Frame:
    if issparse(X):
        raise TypeError(f"{name} is sparse, but dense data is required; use {name}.toarray()")
    array = as_array(X)
    if array.ndim < 2 and array.size and array.dtype == object and not np.isscalar(array.flat[0]):
        found = type(X).__name__ + (f" of {type(array[0]).__name__}" if array.ndim else "")
        raise TypeError(f"{name} must be an array or a data frame, but is a {found}")
    if array.ndim != 2:
        raise ValueError(
            f"{name} must have 2 dimensions, but has the shape {array.shape}. Reshape your data "
            "with reshape(-1, 1) for a single feature, or reshape(1, -1) for a single row."
        )
    if not array.shape[1]:
        raise _no_columns(array.shape)
    if array.dtype.kind in "fiu":
        return array, None
    return [from_numpy(column, f"column {at} of {name}") for at, column in enumerate(array.T)], None


def _no_columns(shape: tuple[int, ...]) -> ValueError:
    return ValueError(f"Found 0 feature(s) (shape={shape}) while a minimum of 1 is required.")


def _from_table(X: Any, wanted: Wanted) -> Frame | None:
    pandas, polars = sys.modules.get("pandas"), sys.modules.get("polars")
    if pandas and isinstance(X, pandas.DataFrame):
        return _from_pandas(X, wanted)
    is_polars = polars and isinstance(X, polars.DataFrame)
    if is_polars and {type(dtype).__name__ for dtype in X.dtypes} <= _PLAIN_POLARS:
        places, names = _chosen(X.columns, X.shape, wanted())
        if len(places) == X.width:
            if len(X) < _COPY_ROWS:
                return X.to_numpy(), names
            return [(series.to_numpy(), None) for series in X.get_columns()], names
    if isinstance(X, np.ndarray) and X.dtype.names:
        X = {name: X[name] for name in X.dtype.names}
    # One of SciPy's sparse matrices is a dictionary too.
    if isinstance(X, Mapping) and not issparse(X):
        return _from_mapping(X, wanted)
    if type(X).__name__ == "RecordBatch":
        X = sys.modules["pyarrow"].Table.from_batches([X])
    table = nw.from_native(X, pass_through=True)
    if isinstance(table, nw.LazyFrame):
        raise TypeError("X is a lazy frame; collect or compute it first")
    if not isinstance(table, nw.DataFrame):
        return None
    if table.implementation.is_pandas_like():
        return _from_pandas(table.to_pandas(), wanted)
    labels = table.columns
    places, names = _chosen(labels, table.shape, wanted())
    read = (labels[at] for at in places)
    return [from_narwhals(table.get_column(name), f"column {name!r}") for name in read], names


def _from_mapping(X: Mapping[Any, Any], wanted: Wanted) -> Frame:
    labels = list(X)
    read = [labels[at] for at in _chosen(labels, (0, 0), wanted())[0]]
    indexes = [X[name].index for name in read if hasattr(X[name], "iloc")]
    if not all(index.equals(indexes[0]) for index in indexes):
        raise ValueError("the series in X have different indexes; join them in a data frame first")
    # NumPy would make numbers of a list of booleans with gaps.
    values = (np.array(X[name], object) if isinstance(X[name], list) else X[name] for name in read)
    columns = [as_column(own, f"column {name!r}") for name, own in zip(read, values, strict=True)]
    return columns, list(map(str, read))


def _chosen(
    labels: list[Any], shape: tuple[int, ...], wanted: Collection[str] | None
) -> tuple[Sequence[int], list[str] | None]:
    """The places of the columns to read, and their names unless their order says it all."""
    everything = range(len(labels))
    if not labels:
        raise _no_columns(shape)
    names = list(map(str, labels))
    if names == wanted:
        return everything, None
    keep = set(wanted or ())
    # Columns that are merely numbered, as when the frame wraps an array, have no names.
    numbered = all(isinstance(label, int) and label == at for at, label in enumerate(labels))
    if numbered and not (keep and keep <= set(names)):
        return everything, None
    # If none is wanted, all go on, for the crate to say what lacks.
    places = [at for at, name in enumerate(names) if name in keep] if keep else []
    return (places, [names[at] for at in places]) if places else (everything, names)


def _from_pandas(X: Any, wanted: Wanted) -> Frame:
    places, names = _chosen(X.columns.tolist(), X.shape, wanted())
    if len(places) < X.shape[1]:
        X = X.iloc[:, list(places)]
    if all(isinstance(dtype, np.dtype) and dtype.kind in "fiu" for dtype in set(X.dtypes.tolist())):
        if len(X) < _COPY_ROWS:
            return X.to_numpy(np.float64), names
        # A frame that wraps one array gives it back without a copy, as its first row shows.
        head = X.iloc[:1]
        if np.may_share_memory(head.to_numpy(), head.to_numpy()):
            return X.to_numpy(), names
    return [from_pandas(series, f"column {str(name)!r}") for name, series in X.items()], names
