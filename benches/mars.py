"""MARS beside R's earth."""

import numpy as np
from numpy.typing import NDArray

from benches.harness import Result, main, run_r, timed
from knotwork import Earth, EarthClassifier

Array = NDArray[np.float64]

# Our error against the true function may exceed earth's by this factor, which is sampling noise.
SLACK = 1.05

FIT = """
arguments <- jsonlite::fromJSON(options)
if (!is.matrix(y)) y <- c(y)
if (length(weights)) arguments$weights <- c(weights)
if (classes) { y <- factor(y); arguments$glm <- list(family = binomial) }
if (!is.null(arguments$nfold)) set.seed(1)
fit <- timed(suppressWarnings(do.call(earth::earth, c(list(X, y), arguments))))
prediction <- timed(predict(fit$value, new, type = "response"), budget)
answer(fit = fit$seconds, predict = prediction$seconds, predicted = head(prediction$value, 20000))
"""


def friedman(rows: int, columns: int, seed: int) -> tuple[Array, Array, Array]:
    """Friedman's first test function: the predictors, the truth, and the truth plus unit noise."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=(rows, columns))
    truth = 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2
    truth += 10 * x[:, 3] + 5 * x[:, 4]
    return x, truth, truth + rng.normal(size=rows)


def earth(
    X: Array,
    y: Array,
    new: Array,
    options: str,
    weights: Array | None = None,
    classes: bool = False,
    budget: float = 1e-9,
) -> tuple[float, float, Array]:
    """earth's seconds to fit and to predict, and its first 20,000 predictions."""
    inputs = {"X": X, "y": y, "new": new, "weights": weights, "classes": classes, "budget": budget}
    answer = run_r(FIT, options=options, **inputs)
    return answer["fit"], answer["predict"], np.squeeze(answer["predicted"])


def result(work: str, seconds: tuple[float, float], target: float, errors: list[float]) -> Result:
    answers = f"error {errors[0]:.3f}, earth {errors[1]:.3f}"
    correct = errors[0] <= SLACK * errors[1]
    return Result(work, seconds[0], {"earth": seconds[1]}, target, answers, correct)


def against(truth: Array, *predictions: Array) -> list[float]:
    return [float(np.sqrt(np.mean((each - truth) ** 2))) for each in predictions]


def fit(
    work: str, target: float, rows: int, degree: int, terms: int, weighted: bool = False
) -> Result:
    X, _, y = friedman(rows, 12, seed=1)
    new, truth, _ = friedman(20_000, 12, seed=2)
    weights = np.random.default_rng(3).uniform(0.5, 2, rows) if weighted else None
    model = Earth(max_terms=terms, max_degree=degree, thresh=0)
    ours, _ = timed(lambda: model.fit(X, y, sample_weight=weights), budget=4)
    options = f'{{"degree": {degree}, "nk": {terms}, "thresh": 0}}'
    theirs, _, predicted = earth(X, y, new, options, weights)
    return result(work, (ours, theirs), target, against(truth, model.predict(new), predicted))


def large() -> Result:
    return fit("Fit 100,000 × 12, degree 2, 61 terms", 50, 100_000, 2, 61)


def additive() -> Result:
    return fit("Fit 100,000 × 12, degree 1, 41 terms", 30, 100_000, 1, 41)


def small() -> Result:
    return fit("Fit 500 × 12, degree 2, 21 terms", 10, 500, 2, 21)


def weighted() -> Result:
    return fit("Fit 2,000 × 12 weighted, degree 2, 21 terms", 1000, 2000, 2, 21, weighted=True)


def predict() -> Result:
    X, _, y = friedman(5000, 10, seed=1)
    new, truth, _ = friedman(500_000, 10, seed=2)
    model = Earth(max_terms=41, max_degree=2, thresh=0).fit(X, y)
    ours, own = timed(lambda: model.predict(new))
    _, theirs, predicted = earth(X, y, new, '{"degree": 2, "nk": 41, "thresh": 0}', budget=1)
    errors = against(truth[:20_000], own[:20_000], predicted)
    return result("Predict 500,000 × 10, grown to 41 terms", (ours, theirs), 20, errors)


def classification() -> Result:
    (X, sums, _), (new, truth, _) = friedman(50_000, 12, seed=1), friedman(20_000, 12, seed=2)
    chance, truth = (1 / (1 + np.exp((14 - each) / 2)) for each in (sums, truth))
    y = (np.random.default_rng(3).uniform(size=len(X)) < chance).astype(float)
    model = EarthClassifier(max_degree=2)
    ours, _ = timed(lambda: model.fit(X, y))
    theirs, _, predicted = earth(X, y, new, '{"degree": 2}', classes=True)
    errors = against(truth, model.predict_proba(new)[:, 1], predicted)
    return result("Two classes, 50,000 × 12, degree 2", (ours, theirs), 15, errors)


def responses() -> Result:
    def three(x: Array, truth: Array) -> Array:
        return np.c_[truth, 20 * np.abs(x[:, 5] - 0.3) + 8 * x[:, 0], 15 * x[:, 3] * x[:, 6]]

    (X, sums, _), (new, truth, _) = friedman(50_000, 12, seed=1), friedman(20_000, 12, seed=2)
    y = three(X, sums) + np.random.default_rng(3).normal(size=(len(X), 3))
    model = Earth(max_degree=2)
    ours, _ = timed(lambda: model.fit(X, y))
    theirs, _, predicted = earth(X, y, new, '{"degree": 2}')
    errors = against(three(new, truth), model.predict(new), predicted)
    return result("Three responses, 50,000 × 12, degree 2", (ours, theirs), 15, errors)


def cross_validated() -> Result:
    (X, _, y), (new, truth, _) = friedman(50_000, 12, seed=1), friedman(20_000, 12, seed=2)
    model = Earth(max_degree=2, cv=5)
    ours, _ = timed(lambda: model.fit(X, y))
    theirs, _, predicted = earth(X, y, new, '{"degree": 2, "pmethod": "cv", "nfold": 5}')
    errors = against(truth, model.predict(new), predicted)
    return result("Pruned by 5 folds, 50,000 × 12, degree 2", (ours, theirs), 15, errors)


if __name__ == "__main__":
    main([large, additive, small, weighted, predict, classification, responses, cross_validated])
