"""The coverage of 90% prediction intervals on rows that neither fit nor calibration saw."""

import warnings
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from benches.tables import DESIGN, Source, held_out, read
from knotwork import M5, Cubist, Earth

LEVEL = 0.9
MODELS = [Earth(), Earth(max_degree=2), Cubist(), Cubist(n_committees=5, neighbors=5), M5()]
# Enough to measure coverage to half a point; more rows only take longer.
MOST_ROWS = 5000
SEEDS = 5
# These were not used to set the method's constants.
FURTHER: list[Source] = [
    ("AER", "Journals", "price", ("title", "publisher")),
    ("mosaicData", "RailTrail", "volume", ()),
    ("DAAG", "ais", "pcBfat", ("lbm",)),
    ("palmerpenguins", "penguins", "body_mass_g", ()),
    ("openintro", "bdims", "wgt", ()),
    ("wooldridge", "wage2", "lwage", ("wage",)),
    ("ISLR", "College", "Grad.Rate", ()),
    ("AER", "PhDPublications", "articles", ()),
    ("Ecdat", "Cigar", "sales", ()),
]

Floats = NDArray[np.float64]
Noise = Callable[[np.random.Generator, Floats, Floats], Floats]
NOISES: dict[str, Noise] = {
    "normal, sd in step with the mean": lambda rng, X, mean: rng.normal(0, 0.2 + 0.25 * mean),
    "skewed, sd exponential in the mean": lambda rng, X, mean: (
        0.1 * np.exp(0.3 * mean) * (rng.exponential(size=len(X)) - 1)
    ),
    "t(3), sd by the mean and another column": lambda rng, X, mean: (
        (0.1 + 0.1 * mean) * (0.3 + 2 * X[:, 2]) * rng.standard_t(3, len(X))
    ),
}


def _hits(limits: Floats, y: Floats) -> NDArray[np.bool_]:
    return (limits[:, 0] <= y) & (y <= limits[:, 1])


def _header(first: str) -> None:
    print(f"\n| {first} | " + " | ".join(f"`{model}`" for model in MODELS) + " |")
    print("|---" * (1 + len(MODELS)) + "|")


def real_tables(sources: list[Source]) -> None:
    """Five outer folds, each with its own fit and calibration."""
    _header("Table (rows)")
    for source in sources:
        X, y = read(source)
        rows = np.sort(np.random.default_rng(0).permutation(len(y))[:MOST_ROWS])
        X, y, cells = X.iloc[rows], y.iloc[rows], []
        for model in MODELS:
            limits = held_out(
                lambda X, y, new, model=model: (
                    clone(model).fit(X, y).calibrate(X, y).predict_interval(new, LEVEL)
                ),
                X,
                y,
            )
            cells.append(f"{100 * _hits(limits, y.to_numpy()).mean():.1f}")
        print(f"| {source[1]} ({len(y):,}) | {' | '.join(cells)} |", flush=True)


def _thirds(fitted: Floats, hits: NDArray[np.bool_], span: Floats) -> list[float]:
    """The coverage in each third of ``span``; rows beyond it join the nearest third."""
    third = np.digitize(fitted, np.linspace(*span, 4)[1:3])
    return [100 * hits[third == part].mean() for part in range(3)]


def growing_variance() -> None:
    """The least and greatest coverage in any third of the fitted values, over all seeds."""
    _header("Noise; thirds of")
    for name, noise in NOISES.items():
        thirds = np.zeros((2, len(MODELS), SEEDS, 3))
        for seed in range(SEEDS):
            rng = np.random.default_rng(seed)
            X = rng.uniform(size=(22_000, 5))
            mean = 1 + 10 * X[:, 0] + np.sin(6 * X[:, 1])
            y = mean + noise(rng, X, mean)
            for at, model in enumerate(MODELS):
                model = clone(model).fit(X[:2000], y[:2000]).calibrate(X[:2000], y[:2000])
                hits = _hits(model.predict_interval(X[2000:], LEVEL), y[2000:])
                fitted = model.predict(X[2000:])
                spans = [np.quantile(values, [0.001, 0.999]) for values in (mean, fitted)]
                thirds[:, at, seed] = [_thirds(fitted, hits, span) for span in spans]
        for span, found in zip(("the true range", "the fitted range"), thirds, strict=True):
            cells = [f"{each.min():.1f} to {each.max():.1f}" for each in found]
            print(f"| {name}; {span} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "column .* has a level")
    real_tables(DESIGN)
    real_tables(FURTHER)
    growing_variance()
