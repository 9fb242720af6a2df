"""Class labels: scikit-learn's ``classes_`` for Python, codes and text for the crate."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import column_or_1d

from knotwork._columns import as_array, as_column, label
from knotwork._types import Frame


def encode_classes(y: Any) -> tuple[NDArray[Any], Frame | None]:
    """The sorted classes, and the target as positions among them. Gaps are left to the crate."""
    if y is None:
        return np.array([]), None
    original = as_array(y)
    if original.ndim != 1:
        y = original = column_or_1d(original, warn=True)
    values, kind = as_column(y, "y")
    present = np.flatnonzero(values >= 0 if isinstance(kind, list) else np.isfinite(values))
    distinct, first, codes = np.unique(values[present], return_index=True, return_inverse=True)
    if kind is None and np.any(distinct % 1):
        raise ValueError("Unknown label type: y is continuous, but a classifier needs classes")
    classes = original[present[first]]
    if classes.dtype == object and not all(isinstance(value, str) for value in classes):
        classes = np.array(classes.tolist())
    order = np.argsort(classes, kind="stable")
    target = np.full(len(values), -1)
    target[present] = np.argsort(order)[codes]
    return classes[order], ([(target, [label(value) for value in classes[order]])], None)
