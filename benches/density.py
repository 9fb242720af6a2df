"""Kernel densities beside the fastest peers. Each time covers the fit and the evaluation."""

from collections.abc import Callable

import numpy as np
from KDEpy import FFTKDE
from kernelsmooth import KernelDensity as Kernelsmooth
from numpy.typing import NDArray
from scipy.stats import gaussian_kde
from sklearn.neighbors import KernelDensity as Sklearn

from benches.harness import Result, main, timed
from knotwork import KernelDensity, KernelNB
from knotwork.density._arguments import Kernel

Floats = NDArray[np.float64]
Case = Callable[[], Result]

BUDGET = 0.3
CHECKED = 200
"""Queries that are compared with an exact sum."""


def normal(rows: int, d: int, seed: int = 0) -> Floats:
    return np.random.default_rng(seed).normal(size=(rows, d))


def named(name: str, case: Case) -> Case:
    case.__name__ = name
    return case


def count(rows: int) -> str:
    return f"{rows:,}"


def worst(found: Floats, exact: Floats) -> float:
    """The largest error of log densities; equal infinities agree."""
    differ = found[:CHECKED] != exact
    return float(np.abs(found[:CHECKED][differ] - exact[differ]).max(initial=0))


def scattered(kernel: Kernel, rows: int, d: int, target: float) -> Result:
    X, queries = normal(rows, d), normal(rows, d, 1)
    X /= X.std(axis=0, ddof=1)
    h = rows ** (-1 / (d + 4)) * (1 if kernel in ("gaussian", "exponential") else np.sqrt(d + 4))
    ours, found = timed(
        lambda: KernelDensity(bandwidth=h, kernel=kernel).fit(X).score_samples(queries), BUDGET
    )
    # With one leaf, scikit-learn sums every term.
    direct = Sklearn(bandwidth=h, kernel=kernel, leaf_size=rows).fit(X)
    error = worst(found, direct.score_samples(queries[:CHECKED]))

    def kernelsmooth() -> Floats:
        peer = Kernelsmooth(bandwidth=h, diag_cov=True)
        peer.fit(X)
        return peer.pdf(queries, normalize=True)

    def scipy() -> Floats:
        return gaussian_kde(X.T, h)(queries.T)

    def sklearn() -> Floats:
        return Sklearn(bandwidth=h, kernel=kernel, rtol=1e-6).fit(X).score_samples(queries)

    # On large Gaussian problems the other two take longer than kernelsmooth.
    gaussian = [kernelsmooth] if rows > 5000 else [kernelsmooth, scipy, sklearn]
    peers = {
        p.__name__: timed(p, BUDGET)[0] for p in (gaussian if kernel == "gaussian" else [sklearn])
    }
    work = f"{kernel.title()}, {count(rows)} points at as many queries, {d}-D"
    return Result(work, ours, peers, target, f"relative error {error:.0e}", error <= 1e-6)


def one_query(rows: int, d: int) -> Result:
    X, query, h = normal(rows, d), normal(1, d, 1), rows ** (-1 / (d + 4))
    model, direct = KernelDensity(bandwidth=h).fit(X), Sklearn(bandwidth=h, leaf_size=rows).fit(X)
    peer, scipy = Kernelsmooth(bandwidth=h, diag_cov=True), gaussian_kde(X.T, h)
    peer.fit(X)
    ours, found = timed(lambda: model.score_samples(query), BUDGET)
    peers = {
        "kernelsmooth": timed(lambda: peer.pdf(query, normalize=True), BUDGET)[0],
        "scipy": timed(lambda: scipy(query.T), BUDGET)[0],
    }
    error = worst(found, direct.score_samples(query))
    work = f"One query of a fitted Gaussian, {count(rows)} points, {d}-D"
    return Result(work, ours, peers, 1, f"relative error {error:.0e}", error <= 1e-6)


def grid(
    kernel: Kernel, rows: int, d: int, nodes: int, target: float, rule: bool = False
) -> Result:
    X = normal(rows, d)
    sd = 0.9 * rows ** (-1 / (d + 4))
    # KDEpy's bandwidth is the standard deviation of the kernel on a line.
    name = "epa" if kernel == "epanechnikov" else kernel
    radius = {"gaussian": 1, "epa": np.sqrt(5), "exponential": np.sqrt(0.5)}[name]
    model = KernelDensity(bandwidth="auto" if rule else sd * radius, kernel=kernel)
    ours, (axes, density) = timed(lambda: model.fit(X).grid(nodes), BUDGET)
    theirs, (places, rival) = timed(lambda: FFTKDE(kernel=name, bw=sd).fit(X)((nodes,) * d), BUDGET)

    def error(points: Floats, found: Floats, bandwidth: float | Floats) -> float:
        exact = KernelDensity(bandwidth=bandwidth, kernel=kernel, rtol=0).fit(X)
        some = slice(None, None, len(points) // 1000 | 1)
        return float(np.abs(exact.pdf(points[some]) - found[some]).max() / found.max())

    mesh = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, d)
    errors = (
        error(mesh, density.ravel(), model.bandwidth_),
        error(places.reshape(-1, d), rival, sd * radius),
    )
    work = f"{kernel.title()}, {count(rows)} points on a grid of {' × '.join([count(nodes)] * d)}"
    answers = "error {:.0e} of the peak, against {:.0e}".format(*errors)
    work += ", with our default rule" if rule else ""
    return Result(work, ours, {"KDEpy": theirs}, target, answers, errors[0] <= 1e-6)


def selection() -> Result:
    X = normal(3000, 1)
    ours, model = timed(lambda: KernelDensity(bandwidth="loo").fit(X), BUDGET)
    peer = Kernelsmooth(bandwidth="mlcv")
    peers = {"kernelsmooth": timed(lambda: peer.fit(X), BUDGET)[0]}
    large = timed(lambda: KernelDensity(bandwidth="loo").fit(normal(1_000_000, 1)), BUDGET)[0]
    theirs = float(np.ravel(peer.bandwidth)[0] * X.std(ddof=1))
    answers = f"{model.bandwidth_:.3f} against {theirs:.3f}; 1,000,000 points take {large:.1f} s"
    close = abs(model.bandwidth_ / theirs - 1) < 0.05
    return Result("Leave-one-out bandwidth, 3,000 points", ours, peers, 1, answers, close)


def naive_bayes() -> Result:
    """The "peer" is the same model trained on a hundredth of the rows."""

    def seconds(rows: int) -> tuple[float, float]:
        y, truth = np.arange(rows) % 2, np.arange(100_000) % 2
        model, queries = KernelNB().fit(normal(rows, 8) + y[:, None], y), normal(len(truth), 8, 1)
        queries += truth[:, None]
        time, found = timed(lambda: model.predict(queries), BUDGET)
        return time, float(np.mean(found == truth))

    (small, before), (large, after) = seconds(10_000), seconds(1_000_000)
    work = "`KernelNB` on 100,000 × 8, trained on 1,000,000 rows"
    answers = f"accuracy {after:.3f} against {before:.3f}"
    return Result(work, large, {"trained on 10,000:": small}, 0.8, answers, after > before - 0.002)


CASES = [
    named("line", lambda: scattered("gaussian", 50_000, 1, 300)),
    named("plane", lambda: scattered("gaussian", 50_000, 2, 50)),
    named("eight", lambda: scattered("gaussian", 20_000, 8, 10)),
    named("grid", lambda: grid("gaussian", 5_000_000, 1, 1024, 2)),
    named("grid", lambda: grid("gaussian", 5_000_000, 1, 1024, 2, rule=True)),
    named("more", lambda: scattered("gaussian", 20_000, 3, 1)),
    named("more", lambda: scattered("gaussian", 5_000, 30, 1)),
    named("more", lambda: scattered("epanechnikov", 20_000, 1, 1)),
    named("more", lambda: scattered("epanechnikov", 20_000, 2, 1)),
    named("more", lambda: scattered("tophat", 20_000, 3, 1)),
    named("more", lambda: scattered("exponential", 5_000, 2, 1)),
    named("small", lambda: scattered("gaussian", 200, 1, 1)),
    named("small", lambda: scattered("gaussian", 200, 5, 1)),
    named("small", lambda: one_query(200, 1)),
    named("small", lambda: one_query(50_000, 2)),
    named("small", lambda: one_query(20_000, 8)),
    named("grids", lambda: grid("epanechnikov", 5_000_000, 1, 1024, 1)),
    named("grids", lambda: grid("gaussian", 200, 1, 1024, 1)),
    named("grids", lambda: grid("gaussian", 1_000_000, 2, 256, 1)),
    named("grids", lambda: grid("epanechnikov", 1_000_000, 2, 256, 1)),
    named("grids", lambda: grid("gaussian", 50_000, 3, 64, 1)),
    named("grids", lambda: grid("exponential", 50_000, 2, 256, 1)),
    named("grids", lambda: grid("exponential", 50_000, 3, 64, 1)),
    selection,
    naive_bayes,
]

if __name__ == "__main__":
    main(CASES)
