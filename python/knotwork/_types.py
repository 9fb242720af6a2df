"""Type aliases, and the plain forms in which data and settings reach the extension."""

from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

FloatArray: TypeAlias = NDArray[np.float64]
IntArray: TypeAlias = NDArray[np.int64]
RandomState: TypeAlias = int | np.random.RandomState | np.random.Generator | None

TableLike: TypeAlias = Any
"""A 2-D array, a list of rows, or a pandas, polars or Arrow table."""
VectorLike: TypeAlias = Any
"""A 1-D array, a list, or a pandas, polars or Arrow column."""

Kind: TypeAlias = Literal["date", "duration"] | list[str] | None
"""What a column holds: times, the labels of a category, or plain numbers."""
Column: TypeAlias = tuple[NDArray[Any], Kind]
"""Numbers, seconds, or positions in a list of labels. NaN and negative positions are gaps."""
Frame: TypeAlias = tuple[NDArray[Any] | list[Column], list[str] | None]
"""A numeric matrix or a list of columns, and their names."""
Data: TypeAlias = tuple[Frame, Frame | None, Column | None]
"""Predictors, targets and weights."""
Call: TypeAlias = tuple[int | None, Callable[[int, int], None] | None]
"""``n_jobs``, and a function that is told the steps done and planned."""
