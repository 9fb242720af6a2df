"""Every other public method of a fitted model, and the import."""

import inspect
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone

import knotwork as kw
from benches.harness import timed
from benches.surface.inputs import Table, simulated
from benches.surface.subjects import Subject
from benches.surface.timing import duration, fit, print_head, print_row

ROWS = 20_000
# `ratios` times the first of these, and the others only add scikit-learn's own work to them.
ELSEWHERE = ("fit", "predict", "predict_proba", "score_samples")
ELSEWHERE += ("fit_transform", "score", "predict_log_proba", "get_feature_names_out")


def calls(model: Any, table: Table, path: Path) -> Iterator[tuple[str, Callable[[], object]]]:
    """Each method, with its required arguments, in the order of the alphabet."""
    given = {"X": table.X, "y": table.y, "path": path, "q": np.linspace(0, 1, ROWS)}
    for name in dir(model):
        own = not (name.startswith(("_", "set_")) or hasattr(BaseEstimator, name))
        if own and name not in ELSEWHERE and callable(getattr(type(model), name, None)):
            method = getattr(model, name)
            wanted = inspect.signature(method).parameters
            yield name, partial(method, **{key: given[key] for key in given if key in wanted})
    if "return_std" in inspect.signature(getattr(model, "predict", len)).parameters:
        yield "return_std", partial(model.predict, table.X, return_std=True)
    yield "load", partial(kw.load, path)
    yield "pickle and back", lambda: pickle.loads(pickle.dumps(model))


def main(subjects: dict[str, Subject], _: list[str]) -> None:
    print_head("Estimator", "First call of each method")
    whole = simulated(ROWS, 8)
    for name, subject in subjects.items():
        table, model, cells = subject.part(whole).plain(), clone(subject.model), []
        fit(model, table.X, table)
        with tempfile.TemporaryDirectory() as folder:
            for method, call in calls(model, table, Path(folder, "model.json")):
                # Some models have no formula, and some methods need fewer columns.
                try:
                    cells.append(f"`{method}` {duration(timed(call, 1e-9)[0])}")
                except (ValueError, TypeError):
                    continue
        print_row(name, ", ".join(cells))
    for module in ("sklearn.linear_model", "knotwork"):
        start = partial(subprocess.run, [sys.executable, "-c", f"import {module}"], check=True)
        print(f"\nStarting Python and importing {module} takes {duration(timed(start, 3)[0])}.")
