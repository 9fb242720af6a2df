"""The forms of the arguments that this family's functions share."""

from collections.abc import Mapping
from typing import Literal, TypeAlias

from numpy.typing import ArrayLike

Kernel: TypeAlias = Literal[
    "gaussian", "tophat", "epanechnikov", "exponential", "linear", "cosine", "tricube", "biweight"
]
Metric: TypeAlias = Literal["euclidean", "manhattan", "chebyshev", "haversine"]
Bandwidth: TypeAlias = str | float | ArrayLike | Mapping[str, float]
