"""Estimator parameters as plain values, for the extension and for the model file."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from knotwork._types import RandomState


def plain(value: Any) -> Any:
    """``value`` with NumPy and pandas containers and scalars replaced by Python's own."""
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, Mapping):
        return {plain(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset | range):
        return [plain(item) for item in value]
    if hasattr(value, "columns") and hasattr(value, "to_numpy"):
        value = value.to_numpy()
    return value.tolist() if hasattr(value, "tolist") else value


def seed(random_state: RandomState) -> int:
    """The crate's seed for scikit-learn's ``random_state``."""
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**32))
    if isinstance(random_state, int | np.integer) and 0 <= int(random_state) < 2**64:
        return int(random_state)
    try:
        return int(check_random_state(random_state).randint(2**32, dtype=np.int64))
    except ValueError as error:
        raise ValueError(
            "random_state must be None, a NumPy generator or an integer from 0 to 2**64 - 1, "
            f"but is {random_state!r}"
        ) from error


def encode(params: dict[str, Any]) -> dict[str, Any]:
    """The parameters that JSON can hold. Objects such as splitters and generators are left out."""
    encoded = {}
    for name, value in params.items():
        try:
            encoded[name] = _encode(value)
        except TypeError:
            continue
    return encoded


def _encode(value: Any) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list):
        return [_encode(item) for item in value]
    if isinstance(value, tuple | range):
        return {"tuple": _encode(list(value))}
    is_series = hasattr(value, "iloc") and value.ndim == 1
    if isinstance(value, Mapping) or (is_series and list(value.index) != list(range(len(value)))):
        return {"dict": [[_encode(key), _encode(item)] for key, item in value.items()]}
    if hasattr(value, "tolist"):
        return {"array": _encode(value.tolist())}
    raise TypeError(f"a {type(value).__name__} cannot be saved")


def decode(value: Any) -> Any:
    """The inverse of `encode`, for one parameter."""
    if isinstance(value, list):
        return [decode(item) for item in value]
    if not isinstance(value, dict):
        return value
    ((form, content),) = value.items()
    build = {"float": float, "tuple": tuple, "dict": dict, "array": np.array}[form]
    return build(decode(content))  # type: ignore[operator]
