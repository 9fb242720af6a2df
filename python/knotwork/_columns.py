"""Turns one column of any library into numbers, seconds or labelled codes."""

import datetime
import sys
from decimal import Decimal
from numbers import Real
from typing import Any, Literal

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from knotwork._types import Column, FloatArray, VectorLike

_BOOLEANS = ["False", "True"]
# Labelling this many levels that no row has costs as much as dropping them first.
_SPARE_LEVELS = 300


def as_column(values: VectorLike, name: str) -> Column:
    """Convert a one-dimensional container; ``name`` stands for it in errors."""
    if not isinstance(values, np.ndarray):
        pandas = sys.modules.get("pandas")
        if pandas and isinstance(values, pandas.api.extensions.ExtensionArray | pandas.Index):
            values = pandas.Series(values)
        if pandas and isinstance(values, pandas.Series):
            return from_pandas(values, name)
        series = nw.from_native(values, series_only=True, pass_through=True)
        if isinstance(series, nw.Series):
            return from_narwhals(series, name)
    array = as_array(values)
    if array.ndim != 1:
        raise ValueError(f"{name} must have one dimension, but has the shape {array.shape}")
    return from_numpy(array, name)


def as_array(values: Any) -> NDArray[Any]:
    """Like ``np.asarray``, but masked values become gaps, and numbers beside text stay numbers."""
    if isinstance(values, np.ma.MaskedArray):
        numeric = values.dtype.kind in "fiu"
        return np.where(np.ma.getmaskarray(values), np.nan if numeric else None, values.data)  # type: ignore[arg-type]
    array = np.asarray(values)
    if array.dtype.kind in "US" and not isinstance(values, np.ndarray):
        return np.asarray(values, dtype=object)
    return array


def from_numpy(values: NDArray[Any], name: str) -> Column:
    """Convert a NumPy vector."""
    kind = values.dtype.kind
    if kind in "fiu":
        return values, None
    if kind == "b":
        return values.view(np.uint8), _BOOLEANS
    if kind in "Mm":
        return _seconds(values), "date" if kind == "M" else "duration"
    if kind == "c":
        raise ValueError(f"Complex data not supported, but {name} is complex")
    objects = values.tolist()
    types = set(map(type, objects))
    if types <= {float, int, type(None)}:
        return values.astype(np.float64), None
    for each in types:
        if each.__hash__ is None:
            raise _unreadable(each, name)
    places = {value: place for place, value in enumerate(dict.fromkeys(objects))}
    codes = np.fromiter(map(places.__getitem__, objects), np.int64, len(objects))
    return _from_objects(codes, list(places), name)


def from_pandas(series: Any, name: str) -> Column:
    """Convert a pandas series."""
    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return from_numpy(series.to_numpy(), name)
    if dtype.name == "category":
        values = series.array
        if len(dtype.categories) > len(values) + _SPARE_LEVELS:
            values = values.remove_unused_categories()
        return values.codes, [label(level) for level in values.categories.tolist()]
    if dtype.kind in "fiu":
        return series.to_numpy(np.float64, na_value=np.nan), None
    if hasattr(dtype, "pyarrow_dtype"):
        return as_column(series.array.__arrow_array__(), name)
    if dtype.kind == "M":
        return from_numpy(series.dt.tz_convert(None).to_numpy(), name)
    if dtype.name.startswith("period"):
        return from_numpy(series.dt.to_timestamp().to_numpy(), name)
    try:
        codes, distinct = series.factorize()
    except TypeError:
        return from_numpy(series.to_numpy(), name)
    return _from_objects(codes, distinct.tolist(), name)


def from_narwhals(series: "nw.Series[Any]", name: str) -> Column:
    """Convert a polars or Arrow column."""
    dtype = series.dtype
    if dtype == nw.Boolean:
        return series.cast(nw.Int8).fill_null(-1).to_numpy(), _BOOLEANS
    if dtype.is_numeric():
        wide = dtype.is_decimal() or dtype in (nw.Int128, nw.UInt128)
        return (series.cast(nw.Float64) if wide else series).to_numpy(), None
    if dtype not in (nw.String, nw.Categorical, nw.Enum):
        return from_numpy(series.to_numpy(), name)
    native = series.to_native()
    if series.implementation.is_polars():
        import polars as pl

        levels = native.drop_nulls().unique().cast(pl.String)
        codes = native.cast(pl.Enum(levels)).to_physical()
        return codes.to_numpy(), levels.to_list()
    encoded = series.to_arrow().dictionary_encode()
    levels = encoded.dictionary.to_pylist()
    return _from_objects(encoded.indices.cast("int64").fill_null(-1).to_numpy(), levels, name, True)


def label(level: Any) -> str:
    """The text by which a level is matched. Whole numbers read alike whatever their type."""
    if type(level) is str:
        return level
    if isinstance(level, float | np.floating) and float(level).is_integer():
        return str(int(level))
    return level.decode() if isinstance(level, bytes) else str(level)


def _seconds(times: NDArray[Any]) -> FloatArray:
    """Whole seconds plus the fraction, so that every unit gives the same bits."""
    whole = times.astype(f"{times.dtype.kind}8[s]")
    fraction = (times - whole) / np.timedelta64(1, "s") if times.dtype > whole.dtype else 0.0
    return np.where(np.isnat(times), np.nan, whole.view(np.int64) + fraction)


def _is_gap(value: Any) -> bool:
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def _sort_of(value: Any, name: str) -> Literal["text", "number", "date", "duration"]:
    if isinstance(value, str | bytes | bool | np.bool_):
        return "text"
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return "duration"
    if isinstance(value, Real | Decimal):
        return "number"
    if isinstance(value, datetime.date | np.datetime64):
        return "date"
    raise _unreadable(type(value), name)


def _unreadable(kind: type, name: str) -> TypeError:
    return TypeError(
        f"{name} holds a {kind.__name__}; each value of the argument must be "
        "a string, a number, a boolean, a date or a duration"
    )


def _time(value: Any) -> Any:
    """A NumPy date or duration. Dates without a time zone count as UTC."""
    if hasattr(value, "to_numpy"):
        return value.to_numpy()
    if getattr(value, "tzinfo", None) is not None:
        value = value.astimezone(datetime.UTC).replace(tzinfo=None)
    duration = isinstance(value, datetime.timedelta | np.timedelta64)
    return np.timedelta64(value) if duration else np.datetime64(value)


def _from_objects(
    codes: NDArray[Any], distinct: list[Any], name: str, categorical: bool = False
) -> Column:
    """The column whose row i holds ``distinct[codes[i]]``, or a gap if the code is -1."""
    if set(map(type, distinct)) == {str}:
        return codes, distinct
    present = [place for place, value in enumerate(distinct) if not _is_gap(value)]
    values = [distinct[place] for place in present]
    sorts = {"text" if categorical else _sort_of(value, name): value for value in values}
    if len(sorts) > 1:
        found = " and ".join(f"{sort} ({value!r})" for sort, value in sorts.items())
        raise ValueError(f"{name} mixes {found}; convert it to one type, or make it categorical")
    lookup = np.full(len(distinct) + 1, np.nan)
    if "text" in sorts:
        lookup[present] = np.arange(len(values))
        return lookup[codes], [label(value) for value in values]
    if sorts.keys() <= {"number"}:
        lookup[present] = [float(value) for value in values]
        return lookup[codes], None
    lookup[present], kind = from_numpy(np.array([_time(value) for value in values]), name)
    return lookup[codes], kind
