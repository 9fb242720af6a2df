"""Cubist beside the ``cubist`` package, and the plain trees beside scikit-learn's."""

from collections.abc import Callable
from typing import Any

import cubist
import numpy as np
import pandas as pd
from sklearn.datasets import make_classification, make_friedman1
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import knotwork
from benches.harness import Result, main, timed
from benches.tables import DESIGN, read, rmse

# One test set decides each comparison of answers, so it allows for that much chance.
CHANCE = 1.02
TEST_ROWS = 5_000

Rows = tuple[pd.DataFrame, pd.Series]


def friedman(rows: int, columns: int = 12, seed: int = 0) -> Rows:
    X, y = make_friedman1(rows, columns, noise=1.0, random_state=seed)
    return pd.DataFrame(X).add_prefix("x"), pd.Series(y)


def spectra(rows: int, seed: int) -> Rows:
    """Mixtures of 30 overlapping peaks on 700 bands, with a sloping baseline and noise."""
    fixed, rng = np.random.default_rng(0), np.random.default_rng(seed)
    bands = np.linspace(0, 1, 700)
    centres, widths = fixed.uniform(size=(30, 1)), fixed.uniform(0.01, 0.08, size=(30, 1))
    amounts = rng.lognormal(sigma=0.4, size=(rows, 30))
    X = amounts @ np.exp(-(((bands - centres) / widths) ** 2))
    X += rng.normal(size=(rows, 2)) @ [np.ones(700), bands] + rng.normal(0, 0.01, X.shape)
    y = amounts[:, 0] * amounts[:, 1] + 2 * np.log(amounts[:, 2]) + rng.normal(0, 0.1, rows)
    return pd.DataFrame(X).add_prefix("band"), pd.Series(y)


def compared(work: str, target: float, peer: str, runs: list[tuple[float, float]]) -> Result:
    """The result for our (seconds, error) and then the peer's."""
    (ours, error), (theirs, peer_error) = runs
    answers = f"held-out error {error:.4g} against {peer_error:.4g}"
    return Result(work, ours, {peer: theirs}, target, answers, error <= CHANCE * peer_error)


def cubist_fit(work: str, target: float, train: Rows, test: Rows, **params: Any) -> Result:
    runs = []
    for model in (knotwork.Cubist(100, **params), cubist.Cubist(100, **params)):
        seconds, _ = timed(lambda model=model: model.fit(*train), 0.5)
        runs.append((seconds, rmse(model.predict(test[0]), test[1])))
    return compared(work, target, "cubist", runs)


def cubist_predict(work: str, target: float, rows: int, **params: Any) -> Result:
    train, (X, y), runs = friedman(5_000), friedman(rows, seed=1), []
    for model in (knotwork.Cubist(100, **params), cubist.Cubist(100, **params)):
        model.fit(*train)
        seconds, predicted = timed(lambda model=model: model.predict(X), 0.5)
        runs.append((seconds, rmse(predicted, y)))
    return compared(work, target, "cubist", runs)


def fit() -> Result:
    work = "Cubist fit, Friedman 1, 20,000 × 12, 5 committees"
    return cubist_fit(work, 10, friedman(20_000), friedman(TEST_ROWS, seed=1), n_committees=5)


def fit_small() -> Result:
    work = "Cubist fit, Friedman 1, 500 × 12, 20 committees"
    return cubist_fit(work, 5, friedman(500), friedman(TEST_ROWS, seed=1), n_committees=20)


def fit_spectra() -> Result:
    work = "Cubist fit, spectra, 800 × 700, 5 committees"
    return cubist_fit(work, 5, spectra(800, 1), spectra(1_000, 2), n_committees=5)


def fit_diamonds() -> Result:
    X, y = read(DESIGN[-1])
    X = X.rename(columns={"y": "width"})  # The peer refuses a column named y.
    test = np.arange(len(y)) % 5 == 0
    work = "Cubist fit, diamonds, 43,152 × 9 with text, 5 committees"
    return cubist_fit(work, 5, (X[~test], y[~test]), (X[test], y[test]), n_committees=5)


def predict() -> Result:
    return cubist_predict(
        "Cubist predict, 200,000 rows, 10 committees", 50, 200_000, n_committees=10
    )


def neighbours() -> Result:
    work = "Cubist predict, 20,000 rows, 10 committees, 5 neighbours among 5,000"
    return cubist_predict(work, 30, 20_000, n_committees=10, neighbors=5)


def tree_fit(work: str, models: list[Any], X: Any, y: Any, error: Callable[..., float]) -> Result:
    runs = []
    for model in models:
        seconds, _ = timed(lambda model=model: model.fit(X[:100_000], y[:100_000]), 0.5)
        runs.append((seconds, error(model.predict(X[100_000:]), y[100_000:])))
    return compared(work, 2, "scikit-learn", runs)


def regressor() -> Result:
    X, y = friedman(200_000, 20)
    models = [knotwork.TreeRegressor(), DecisionTreeRegressor(random_state=0)]
    return tree_fit("TreeRegressor fit, 100,000 × 20", models, X.to_numpy(), y, rmse)


def regressor_predict() -> Result:
    (X, y), (new, truth) = friedman(30_000), friedman(500_000, seed=1)
    runs = []
    for model in (knotwork.TreeRegressor(), DecisionTreeRegressor(random_state=0)):
        model.fit(X, y)
        seconds, predicted = timed(lambda model=model: model.predict(new), 0.5)
        runs.append((seconds, rmse(predicted, truth)))
    return compared("TreeRegressor predict, 500,000 × 12", 2, "scikit-learn", runs)


def classifier(criterion: str = "gini", classes: int = 2) -> Result:
    X, y = make_classification(200_000, n_informative=8, n_classes=classes, random_state=0)
    peer = DecisionTreeClassifier(criterion=criterion, random_state=0)
    work = f"TreeClassifier fit, 100,000 × 20, {classes} classes, {criterion}"
    models = [knotwork.TreeClassifier(criterion=criterion), peer]
    return tree_fit(work, models, X, y, lambda found, truth: float(np.mean(found != truth)))


def classifier_entropy() -> Result:
    return classifier("entropy", 5)


if __name__ == "__main__":
    cubist_cases = [fit, fit_small, fit_spectra, fit_diamonds, predict, neighbours]
    main([*cubist_cases, regressor, regressor_predict, classifier, classifier_entropy])
