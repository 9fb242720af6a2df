"""Each peer, as a function from a table to its `Run`, or to None if it cannot take that table.

A peer that needs its categories coded or its gaps filled gets them so before the clock starts, in
the container that knotwork gets.
"""

from typing import Any, Self

import cubist
import kernelsmooth
import numpy as np
import pandas as pd
from scipy.stats import gaussian_kde
from sklearn.base import clone

from benches.harness import run_r
from benches.surface.inputs import Table
from benches.surface.timing import BUDGET, METHODS, Run, run

IN_R = """
if (is.null(dim(X))) { X <- matrix(X); new <- matrix(new) }
y <- c(y); row <- new[1, , drop = FALSE]
if (length(w)) w <- c(w)
fit <- timed(suppressWarnings(%s), budget)
score <- function(x) { model <- fit$value; c(%s) }
one <- timed(score(row), budget)$seconds
answer(seconds = c(fit$seconds + one, timed(score(X), budget)$seconds, one), new = score(new))
"""


def in_r(table: Table, fit: str, predict: str) -> Run:
    table = table.plain()
    inputs = {"X": table.X, "y": table.y, "new": table.new, "w": table.weights}
    found = run_r(IN_R % (fit, predict), budget=BUDGET, **inputs)
    seconds = dict(zip(METHODS, found["seconds"], strict=True))
    return Run(seconds, pd.to_numeric(pd.Series(found["new"]), errors="coerce").to_numpy())


def one_hot(table: Table) -> Table:
    return table.map(lambda X: pd.get_dummies(X, dtype=float).copy())


def earth(table: Table, options: str) -> Run | None:
    # With weights it refits at every knot, which takes hours.
    if table.weights is not None or table.X.size > 1_100_000:
        return None
    table = one_hot(table).map(lambda X: X.fillna(0))
    return in_r(table, f"earth::earth(X, y, {options})", 'predict(model, x, type = "response")')


def loess(table: Table) -> Run:
    control = 'loess.control(statistics = "none", trace.hat = "approximate")'
    fit = f"loess(y ~ X, weights = w, control = {control})"
    return in_r(table, fit, "predict(model, x)")


def by_cubist(table: Table, model: Any = None) -> Run | None:
    if table.X.size > 3_000_000:
        return None
    table = table.map(lambda X: X.astype(dict.fromkeys(X.select_dtypes("category"), str)))
    return run(clone(model or cubist.Cubist()), table)


def by_tree(table: Table, model: Any) -> Run:
    def codes(X: pd.DataFrame) -> pd.DataFrame:
        return X.apply(lambda column: column.cat.codes if column.dtype == "category" else column)

    return run(clone(model), table.map(codes) if table.has_levels else table.plain())


def by_linear(table: Table, model: Any) -> Run:
    return run(clone(model), one_hot(table) if table.has_levels else table.plain())


class Density:
    """kernelsmooth, or with weights SciPy, in scikit-learn's shape and by Scott's rule."""

    def fit(self, X: np.ndarray, y: object, sample_weight: np.ndarray | None = None) -> Self:
        if sample_weight is None:
            model = kernelsmooth.KernelDensity(
                bandwidth=len(X) ** (-1 / (X.shape[1] + 4)), diag_cov=True
            )
            model.fit(X)
            self.predict = lambda X: model.pdf(X, normalize=True)
        else:
            model = gaussian_kde(X.T, weights=sample_weight)
            self.predict = lambda X: model(X.T)
        return self


def density(table: Table) -> Run | None:
    return run(Density(), table.plain()) if len(table.y) <= 20_000 else None


class LocalLinear(kernelsmooth.LocalLinearRegression):
    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        super().fit(X, y)
        return self


def local_linear(table: Table) -> Run | None:
    small = len(table.y) <= 3000 and table.weights is None
    return run(LocalLinear(diag_cov=True), table.plain()) if small else None


def no_peer(table: Table) -> None:
    return None
