"""Held-out error of Earth and EarthClassifier beside R's earth, on real tables."""

import sys
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from benches.harness import run_r
from benches.tables import DESIGN, FOLDS, Source, held_out, read, rmse
from knotwork import Earth, EarthClassifier

# Further tables that the defaults were tuned on.
TUNING: list[Source] = [
    ("modeldata", "Sacramento", "price", ("city", "zip")),
    ("modeldata", "biomass", "HHV", ("sample", "dataset")),
    ("ISLR", "Credit", "Balance", ("ID",)),
    ("AER", "CASchools", "math", ("district", "school", "county", "read")),
    ("carData", "Prestige", "prestige", ("census",)),
    ("carData", "SLID", "wages", ()),
    ("mosaicData", "SaratogaHouses", "price", ()),
    ("Ecdat", "Computers", "price", ()),
    ("palmerpenguins", "penguins", "body_mass_g", ()),
    ("MASS", "mcycle", "accel", ()),
    ("MASS", "cpus", "perf", ("name", "estperf")),
    ("ISLR", "Auto", "mpg", ("name",)),
    ("ISLR", "Hitters", "Salary", ()),
    ("ISLR", "College", "Grad.Rate", ()),
    ("ISLR", "Carseats", "Sales", ()),
    ("datasets", "airquality", "Ozone", ()),
    ("datasets", "quakes", "mag", ()),
    ("AER", "CPS1985", "wage", ()),
    ("AER", "HousePrices", "price", ()),
    ("AER", "TeachingRatings", "eval", ("prof",)),
    ("AER", "Guns", "violent", ("state", "robbery")),
    ("AER", "CollegeDistance", "score", ()),
    ("carData", "Salaries", "salary", ()),
    ("DAAG", "ais", "pcBfat", ()),
    ("ggplot2", "mpg", "hwy", ("model", "cty")),
    ("openintro", "babies", "bwt", ("case",)),
    ("wooldridge", "hprice2", "lprice", ("price",)),
    ("mosaicData", "Galton", "height", ("family",)),
]

# Chosen after the defaults were settled.
CONFIRMATION: list[Source] = [
    ("AER", "Journals", "price", ("title", "publisher")),
    ("AER", "Fatalities", "fatal", ("state", "nfatal", "sfatal", "afatal")),
    ("carData", "Chile", "statusquo", ()),
    ("Ecdat", "Wages", "lwage", ()),
    ("MASS", "birthwt", "bwt", ("low",)),
    ("mosaicData", "RailTrail", "volume", ()),
    ("openintro", "bdims", "wgt", ()),
    ("wooldridge", "wage2", "lwage", ("wage",)),
]

CLASSES: list[Source] = [
    ("MASS", "Pima.te", "type", ()),
    ("ISLR", "Default", "default", ()),
    ("ISLR", "OJ", "Purchase", ()),
    ("modeldata", "credit_data", "Status", ()),
    ("modeldata", "mlc_churn", "churn", ()),
    ("modeldata", "attrition", "Attrition", ()),
]

EARTH = """
y <- c(y)
fold <- (seq_along(y) - 1) %% folds
predicted <- numeric(length(y))
for (k in unique(fold)) {
  family <- if (binomial) list(family = "binomial")
  train <- X[fold != k, , drop = FALSE]
  fit <- suppressWarnings(earth::earth(train, y[fold != k], degree = degree, glm = family))
  predicted[fold == k] <- predict(fit, X[fold == k, , drop = FALSE], type = "response")
}
answer(predicted = predicted)
"""


def earth(X: pd.DataFrame, y: pd.Series, degree: int, binomial: bool) -> NDArray[np.float64]:
    """R earth's held-out predictions, with its defaults."""
    inputs = {"X": X, "y": y.to_numpy(), "degree": degree, "folds": FOLDS, "binomial": binomial}
    return np.array(run_r(EARTH, **inputs)["predicted"])


def log_loss(probability: NDArray[np.float64], y: pd.Series) -> float:
    """The mean negative log-likelihood."""
    return float(-np.log(np.clip(np.where(y, probability, 1 - probability), 1e-15, 1)).mean())


def errors(source: Source, degree: int) -> tuple[float, float]:
    """Our held-out error and earth's: log loss for a target of text, otherwise RMSE."""
    X, y = read(source)
    if y.dtype.kind in "fiu":
        ours = held_out(lambda X, y, new: Earth(max_degree=degree).fit(X, y).predict(new), X, y)
        return rmse(ours, y), rmse(earth(X, y, degree, False), y)
    y, model = y == y.max(), EarthClassifier(max_degree=degree)
    ours = held_out(lambda X, y, new: model.fit(X, y).predict_proba(new)[:, 1], X, y)
    return log_loss(ours, y), log_loss(earth(X, y, degree, True), y)


def compare(sources: Sequence[Source]) -> None:
    """Print a Markdown table of errors and ratios at degrees 1 and 2."""
    print("| Table | Degree 1 | earth | Ratio | Degree 2 | earth | Ratio |\n" + "|---" * 7 + "|")
    ratios = []
    for source in sources:
        pairs = [errors(source, degree) for degree in (1, 2)]
        ratios.append([ours / theirs for ours, theirs in pairs])
        cells = [f"{ours:.5g} | {theirs:.5g} | {ours / theirs:.3f}" for ours, theirs in pairs]
        print(f"| {source[0]}/{source[1]} | {' | '.join(cells)} |", flush=True)
    first, second = np.exp(np.log(ratios).mean(axis=0))
    print(f"| Geometric mean | | | {first:.3f} | | | {second:.3f} |\n")


if __name__ == "__main__":
    groups = {"design": DESIGN, "tuning": TUNING, "confirmation": CONFIRMATION, "classes": CLASSES}
    for name, tables in groups.items():
        if name in (sys.argv[1:] or [name]):
            compare(tables)
