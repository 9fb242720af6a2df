"""The forms of the arguments that this family's functions share."""

from collections.abc import Mapping
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from knotwork._columns import as_column
from knotwork._frames import Wanted, as_frame
from knotwork._types import Frame

Kernel: TypeAlias = Literal[
    "gaussian", "tophat", "epanechnikov", "exponential", "linear", "cosine", "tricube", "biweight"
]
Metric: TypeAlias = Literal["euclidean", "manhattan", "chebyshev", "haversine"]
Bandwidth: TypeAlias = str | float | ArrayLike | Mapping[str, float]


def is_vector(values: Any) -> bool:
    """Whether ``values`` is one column rather than a table."""
    return not hasattr(values, "columns") and np.ndim(values) == 1


def as_points(values: Any, name: str, wanted: Wanted = lambda: None) -> Frame:
    """Convert a table, or a vector as its single column."""
    if is_vector(values):
        return [as_column(values, name)], None
    return as_frame(values, wanted, name)
