from typing import final

from knotwork._table import Table
from knotwork._types import Call, FloatArray, IntArray
from knotwork.signal._input import Signal

@final
class Partition:
    def table(self, values: FloatArray) -> Table: ...
    def labels(self, values: FloatArray) -> IntArray: ...

@final
class FusedPath:
    def steps(self) -> tuple[FloatArray, IntArray, FloatArray]: ...
    def values(self, fusions: list[float], sparsity: float) -> FloatArray: ...

def fused_signal(
    data: Signal,
    fusion: float | str,
    n_segments: int | None,
    sparsity: float,
    tol: float | None,
    call: Call,
) -> tuple[FloatArray, Partition, tuple[float, float, float, float, int, int, bool]]: ...
def fused_signal_path(data: Signal, call: Call) -> FusedPath: ...
