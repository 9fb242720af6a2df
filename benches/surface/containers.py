"""The cost of each container, and of Rust's own interface, over that of a C-ordered array."""

import json
import subprocess
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from sklearn.base import clone, is_classifier

from benches.surface.inputs import Table, simulated
from benches.surface.subjects import Subject
from benches.surface.timing import BUDGET, duration, fit, print_head, print_row, scorer, seconds

ROWS = 200_000
WIDE = ("Earth", "Cubist", "TreeRegressor", "Lasso")
CONTAINERS = {
    "Fortran": np.asfortranarray,
    "float32": lambda x: x.astype(np.float32),
    "pandas": lambda x: pd.DataFrame(x).add_prefix("v"),
    "polars": lambda x: pl.DataFrame(x, orient="row"),
}
IN_RUST = ["cargo", "bench", "-q", "--locked", "-p", "knotwork", "--bench", "surface", "--"]


def in_python(model: Any, X: Any, table: Table) -> list[float]:
    return [seconds(partial(fit, model, X, table)), seconds(partial(scorer(model), X))]


def in_rust(model: Any, table: Table) -> list[float]:
    # Rust cross-validates a penalty that is left out.
    params = {name: value for name, value in model._settings().items() if value != "cv"}
    job = {"name": model._fitter, "params": params, "classes": is_classifier(model)}
    with tempfile.TemporaryDirectory() as folder:
        table.X.tofile(Path(folder, "x"))
        table.y.tofile(Path(folder, "y"))
        Path(folder, "job.json").write_text(json.dumps(job | {"budget": BUDGET}))
        return json.loads(subprocess.check_output([*IN_RUST, folder]))


def over(found: Sequence[float], base: Sequence[float]) -> str:
    return "; ".join(f"{own / other:.1f}" for own, other in zip(found, base, strict=True))


def measure(name: str, subject: Subject, whole: Table) -> None:
    table, model = subject.part(whole).plain(), clone(subject.model)
    base = in_python(model, table.X, table)
    found = [in_python(model, convert(table.X), table) for convert in CONTAINERS.values()]
    *rust, row = in_rust(model, table)
    ratios = (over(each, base) for each in (*found, rust))
    print_row(name, table.shape, "; ".join(map(duration, base)), *ratios, duration(row))


def main(subjects: dict[str, Subject], _: list[str]) -> None:
    print_head("Estimator", "Table", "Fit; predict", *CONTAINERS, "Rust", "One row in Rust")
    long, wide = simulated(ROWS, 16), simulated(2000, 2000)
    for name, subject in subjects.items():
        # A search reads its input as the estimator that it tunes does.
        if subject.takes(long) and not name.endswith("CV"):
            measure(name, subject, long)
        if name in WIDE:
            measure(name, subject, wide)
