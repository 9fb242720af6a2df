from typing import Any

from knotwork._core import Model
from knotwork._types import Call, Data, FloatArray
from knotwork.lasso._linear import Sparse

def fit_linear(
    name: str, settings: dict[str, Any], sparse: Sparse | None, data: Data, call: Call
) -> Model: ...
def linear_path(
    grouped: bool, settings: dict[str, Any], sparse: Sparse | None, data: Data, call: Call
) -> tuple[list[FloatArray], list[int], str | None]: ...
def predict_sparse(model: Model, x: Sparse, call: Call) -> FloatArray: ...
