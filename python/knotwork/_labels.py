"""Class labels: scikit-learn's ``classes_`` for Python, codes and text for the crate."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import column_or_1d

from knotwork import _core
from knotwork._columns import as_array, as_column, label
from knotwork._types import Data, Frame


def encode_classes(y: Any) -> tuple[NDArray[Any], Frame | None]:
    """The sorted classes, and the target as positions among them. Gaps are left to the crate."""
    if y is None:
        return np.array([]), None
    original = as_array(y)
    if original.ndim != 1:
        y = original = column_or_1d(original, warn=True)
    _core.check_memory(48 * len(original), "coding the classes")
    values, kind = as_column(y, "y")
    present = np.flatnonzero(values >= 0 if isinstance(kind, list) else np.isfinite(values))
    known = values[present]
    distinct = np.unique(known)
    if kind is None and np.any(distinct % 1):
        raise ValueError("Unknown label type: y is continuous, but a classifier needs classes")
    codes, example = distinct.searchsorted(known), np.empty(len(distinct), np.intp)
    example[codes] = present
    classes = original[example]
    if classes.dtype == object and not all(isinstance(value, str) for value in classes):
        classes = np.array(classes.tolist())
    order = np.argsort(classes, kind="stable")
    target = np.full(len(values), -1)
    target[present] = np.argsort(order)[codes]
    return classes[order], ([(target, [label(value) for value in classes[order]])], None)


def weigh_classes(data: Data, classes: NDArray[Any], class_weight: Any) -> Data:
    """Multiply the weights in ``data``, whose target is from `encode_classes`, by the classes'."""
    frame, target, weights = data
    if class_weight is None or target is None:
        return data
    codes = target[0][0][0]
    rows = np.ones(len(codes)) if weights is None else weights[0]
    if len(rows) != len(codes) or not np.all(np.isfinite(rows) & (rows >= 0)) or np.any(codes < 0):
        return data  # The crate names the row at fault.
    if isinstance(class_weight, Mapping):
        given = {label(key): value for key, value in class_weight.items()}
        factors = np.array([given.pop(label(each), 1) for each in classes], dtype=float)
        if (given and len(class_weight) - len(given) < len(classes)) or not np.all(factors >= 0):
            raise ValueError(f"class_weight must give {classes} weights >= 0, not {class_weight}")
    elif class_weight == "balanced":
        totals = np.bincount(codes, rows)
        factors = 1 / np.where(totals > 0, totals, 1)
    else:
        raise ValueError(f'class_weight must be a dict or "balanced", but is {class_weight!r}')
    return frame, target, (rows * factors[codes], None)
