"""Every estimator through every container, at two sizes and on one and two threads.

This compares knotwork with itself; each family's benchmark has the peers.
"""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from sklearn.base import clone, is_classifier

import knotwork as kw
from benches.harness import timed
from benches.mars import friedman

BUDGET = 0.05

CONTAINERS: dict[str, Callable[[Any], Any]] = {
    "Fortran": np.asfortranarray,
    "float32": lambda x: x.astype(np.float32),
    "pandas": pd.DataFrame,
    "polars": lambda x: pl.DataFrame(x, orient="row"),
}

# An estimator, the columns that it gets, and the rows of its large case.
CASES: list[tuple[Any, int, int]] = [
    (kw.Earth(max_degree=2), 10, 100_000),
    (kw.EarthClassifier(), 10, 100_000),
    (kw.Cubist(), 10, 100_000),
    (kw.CubistCV(), 10, 2000),
    (kw.M5(), 10, 100_000),
    (kw.TreeRegressor(), 10, 100_000),
    (kw.TreeClassifier(), 10, 100_000),
    (kw.KernelDensity(), 2, 200_000),
    (kw.KernelDensityClassifier(), 2, 100_000),
    (kw.KernelNB(), 10, 100_000),
    (kw.KernelRegression(), 1, 50_000),
    (kw.Loess(), 2, 100_000),
    (kw.Lasso(alpha=0.01), 100, 100_000),
    (kw.ElasticNetCV(), 100, 50_000),
    (kw.GroupLasso(alpha=0.01, groups=5), 100, 100_000),
    (kw.FusedLasso(alpha=0.01, fusion=0.01), 100, 100_000),
    (kw.GeneralizedLasso(np.diff(np.eye(100), axis=0), alpha=0.01), 100, 100_000),
    (kw.TrendFilter(fusion=1.0), 1, 100_000),
]


def seconds(work: Callable[[], object]) -> float:
    return timed(work, BUDGET)[0]


def measure(model: Any, columns: int, rows: int) -> list[str]:
    """One row of the table."""
    x, _, y = friedman(rows, max(columns, 5), seed=4)
    x, y = x[:, :columns].copy(), y > 14 if is_classifier(model) else y
    score = getattr(model, "predict_proba", None) or getattr(model, "predict", None)
    score = score or model.score_samples

    def whole(estimator: Any, X: Any, count: int = rows) -> float:
        method = getattr(estimator, score.__name__)
        return seconds(lambda: (estimator.fit(X, y[:count]), method(X)))

    small, tenth = (whole(model, x[:count], count) for count in (200, rows // 10))
    serial, both = whole(clone(model).set_params(n_jobs=1), x), whole(model, x)
    predict, one_row = seconds(partial(score, x)), seconds(partial(score, x[:1]))
    tables = [convert(x) for convert in CONTAINERS.values()]
    worst_predict = max(seconds(partial(score, table)) for table in tables)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.json")
        save, load = seconds(partial(model.save, path)), seconds(partial(kw.load, path))
    worst = max(whole(model, table) for table in tables)
    return [
        f"`{type(model).__name__}`",
        f"{rows:,} × {columns}",
        *(f"{time * 1e3:.3g}" for time in (small, both, predict, one_row * 1e3, save, load)),
        *(
            f"{r:.1f}×"
            for r in (both / tenth, serial / both, worst / both, worst_predict / predict)
        ),
    ]


def main() -> None:
    heads = ["Estimator", "Large case", "200 rows, ms", "Large, ms", "Predict, ms", "One row, µs"]
    heads += ["Save, ms", "Load, ms", "Growth", "Two threads", "Containers", "Containers, predict"]
    print("| " + " | ".join(heads) + " |\n" + "|---" * len(heads) + "|")
    for case in CASES:
        if type(case[0]).__name__ in (sys.argv[1:] or [type(case[0]).__name__]):
            print("| " + " | ".join(measure(*case)) + " |", flush=True)
    for module in ("sklearn.linear_model", "knotwork"):
        run = partial(subprocess.run, [sys.executable, "-c", f"import {module}"], check=True)
        print(f"\nStarting Python and importing {module} takes {timed(run, 2)[0]:.2f} s.")


if __name__ == "__main__":
    main()
