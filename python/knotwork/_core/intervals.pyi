from typing import Any

from knotwork._core import Model
from knotwork._types import Call, Column, Data, FloatArray, Frame, IntArray

def hold_out(
    model: Model,
    settings: dict[str, Any],
    data: Data,
    offset: Column | None,
    fold: tuple[IntArray, IntArray],
    call: Call,
) -> tuple[IntArray, FloatArray]: ...
def calibrate(
    model: Model, data: Data, folds: list[tuple[IntArray, FloatArray]], call: Call
) -> Model: ...
def predict_interval(
    model: Model, x: Frame, call: Call, level: float, offset: Column | None
) -> FloatArray: ...
