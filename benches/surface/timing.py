"""Times a model of scikit-learn's shape, ours or a peer's, and prints tables."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from benches.harness import timed
from benches.surface.inputs import Table

METHODS = ("fit", "predict", "one row")
BUDGET = 0.06
# BLAS threads keep spinning after a product, on the cores that the next call needs.
SETTLE = 0.1
UNITS = [("s", 1), ("ms", 1e-3), ("µs", 1e-6), ("ns", 1e-9)]


@dataclass(frozen=True)
class Run:
    """Seconds by method, and the predictions for the held-out rows."""

    seconds: dict[str, float]
    predicted: np.ndarray


def seconds(work: Callable[[], object]) -> float:
    """A quick call runs once more than is timed, as in a program that makes it often."""
    first = timed(work, 1e-9)[0]
    return first if first > 4 * BUDGET else timed(work, BUDGET)[0]


def scorer(model: Any) -> Callable[[Any], np.ndarray]:
    names = ("predict_proba", "predict", "score_samples")
    return next(getattr(model, name) for name in names if hasattr(model, name))


def fit(model: Any, X: Any, table: Table) -> None:
    """A fit and its first answer, so that work which a model puts off is counted."""
    weights = {} if table.weights is None else {"sample_weight": table.weights}
    scorer(model.fit(X, table.y, **weights))(X[:1])


def run(model: Any, table: Table) -> Run:
    time.sleep(SETTLE)
    X, row = table.X, table.new[:1]
    fitting, score = seconds(lambda: fit(model, X, table)), scorer(model)
    times = [fitting, seconds(lambda: score(X)), seconds(lambda: score(row))]
    predicted = np.reshape(score(table.new), (len(table.new), -1))[:, -1]
    return Run(dict(zip(METHODS, times, strict=True)), predicted)


def duration(seconds: float) -> str:
    rounded = float(f"{seconds:.2g}")
    unit, size = next(((unit, size) for unit, size in UNITS if rounded >= size), UNITS[-1])
    return f"{rounded / size:g} {unit}"


def times(ratio: float) -> str:
    return f"{ratio:.{int(ratio < 10)}f}×"


def print_head(*heads: str) -> None:
    print_row(*heads)
    print("|---" * len(heads) + "|")


def print_row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)
