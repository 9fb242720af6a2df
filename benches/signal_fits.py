"""Fused signals beside prox-tv and condat-tv, and trend filtering beside cvxpy."""

from collections.abc import Callable

import condat_tv
import cvxpy as cp
import numpy as np
import prox_tv
from numpy.typing import NDArray
from scipy import sparse
from sklearn.datasets import load_sample_image

from benches.harness import Result, main, timed
from knotwork import TrendFilter, fused_signal

Array = NDArray[np.float64]
POINTS = 5_000_000
BUDGET = 0.4


def noise(*shape: int) -> Array:
    return np.random.default_rng(0).normal(size=shape)


def steps(length: int) -> Array:
    levels = 2 * np.random.default_rng(1).normal(size=POINTS // length)
    return np.repeat(levels, length) + noise(POINTS)


def fused_objective(values: Array, y: Array, fusion: float) -> float:
    variation = sum(np.abs(np.diff(values, axis=axis)).sum() for axis in range(y.ndim))
    return float(np.sum((y - values) ** 2) / 2 + fusion * variation)


def chain(work: str, y: Array, fusion: float, smooth: bool = False) -> Result:
    """condat-tv is quadratic on smooth data, so it sits those out."""
    ours, fit = timed(lambda: fused_signal(y, fusion), BUDGET)
    seconds, theirs = timed(lambda: prox_tv.tv1_1d(y, fusion), BUDGET)
    peers = {"prox-tv": seconds}
    if not smooth:
        peers["condat-tv"] = timed(lambda: condat_tv.tv_denoise(y, fusion), BUDGET)[0]
    excess = fused_objective(fit.values, y, fusion) / fused_objective(theirs, y, fusion) - 1
    answers = f"{fit.n_segments:,} segments; objective {excess:+.0e}"
    return Result(f"Chain, {work}, fusion {fusion:g}", ours, peers, 2, answers, excess < 1e-12)


def chain_steps() -> Result:
    return chain("steps of 1,000", steps(1000), 10)


def chain_short_steps() -> Result:
    return chain("steps of 50", steps(50), 2)


def chain_long_steps() -> Result:
    return chain("steps of 100,000", steps(100_000), 500)


def chain_light() -> Result:
    return chain("noise", noise(POINTS), 0.1)


def chain_moderate() -> Result:
    return chain("noise", noise(POINTS), 0.5)


def chain_heavy() -> Result:
    return chain("noise", noise(POINTS), 500)


def chain_walk() -> Result:
    return chain("random walk", np.cumsum(noise(POINTS)), 20)


def chain_wave() -> Result:
    y = np.sin(np.linspace(0, 100, POINTS)) + 0.3 * noise(POINTS)
    return chain("noisy wave", y, 1000, smooth=True)


def chain_ramp() -> Result:
    return chain("ramp", np.linspace(0, 1, POINTS), POINTS / 100, smooth=True)


def image(work: str, y: Array, fusion: float, tol: float | None = None) -> Result:
    """The target is for the default tolerance; an exact fit need only keep up."""
    ours, fit = timed(lambda: fused_signal(y, fusion, tol=tol), BUDGET)
    seconds, theirs = timed(lambda: prox_tv.tv1_2d(y, fusion, n_threads=2), BUDGET)
    excess = fused_objective(fit.values, y, fusion) / fused_objective(theirs, y, fusion) - 1
    work = f"Image, {work}, {y.shape[0]} × {y.shape[1]}, fusion {fusion:g}"
    answers = f"{fit.n_segments:,} regions; objective {excess:+.0e}"
    return Result(work, ours, {"prox-tv": seconds}, 1 if tol == 0 else 3, answers, excess < 1e-4)


def shapes(side: int) -> Array:
    down, right = np.ogrid[: 1 : side * 1j, : 1 : side * 1j]
    disc = np.hypot(down - 0.4, right - 0.4) < 0.25
    box = (np.abs(down - 0.7) < 0.15) & (np.abs(right - 0.7) < 0.2)
    return disc + 2 * box + 0.5 * noise(side, side)


def image_shapes() -> Result:
    return image("shapes", shapes(512), 0.5)


def image_exact() -> Result:
    return image("shapes, tol=0", shapes(512), 0.5, tol=0)


def image_light() -> Result:
    return image("shapes", shapes(512), 0.1)


def image_heavy() -> Result:
    return image("shapes", shapes(512), 8)


def image_photograph() -> Result:
    photograph = load_sample_image("china.jpg").mean(axis=2) / 255
    return image("photograph", photograph + 0.1 * noise(*photograph.shape), 0.1)


def image_large() -> Result:
    return image("shapes", shapes(1200), 1)


def image_small() -> Result:
    return image("shapes", shapes(100), 0.5)


def uneven_image(work: str, y: Array, weights: Array | None = None) -> Result:
    """No peer takes weights or gaps, so prox-tv solves the image without them."""
    ours, fit = timed(lambda: fused_signal(y, 0.5, weights=weights), BUDGET)
    plain = shapes(512)
    seconds = timed(lambda: prox_tv.tv1_2d(plain, 0.5, n_threads=2), BUDGET)[0]
    answers = f"{fit.n_segments:,} regions; gap {fit.gap / fit.objective:.0e}"
    work, sound = f"Image, shapes, {work}, 512 × 512, fusion 0.5", fit.gap <= 1e-4 * fit.objective
    return Result(work, ours, {"prox-tv, plain": seconds}, 3, answers, sound)


def image_weighted() -> Result:
    return uneven_image(
        "weighted", shapes(512), np.random.default_rng(1).uniform(0.5, 2, (512, 512))
    )


def image_gaps() -> Result:
    lost = np.random.default_rng(1).random((512, 512)) < 0.1
    return uneven_image("10% NaN", np.where(lost, np.nan, shapes(512)))


def trend(degree: int, fusion: float) -> Callable[[], Result]:
    def case() -> Result:
        n = 100_000
        x = np.arange(float(n))
        y = np.sin(4 / (x / n + 0.15)) + 0.2 * noise(n)
        D = sparse.eye_array(n, format="csr")
        for _ in range(degree + 1):
            D = D[1:] - D[:-1]

        def solve() -> Array:
            b = cp.Variable(n)
            cost = cp.sum_squares(y - b) / 2 + fusion * cp.norm1(D @ b)
            cp.Problem(cp.Minimize(cost)).solve(cp.CLARABEL)
            return np.asarray(b.value)

        def objective(b: Array) -> float:
            return float(np.sum((y - b) ** 2) / 2 + fusion * np.abs(D @ b).sum())

        ours, model = timed(lambda: TrendFilter(degree, fusion).fit(x, y), BUDGET)
        seconds, theirs = timed(solve, BUDGET)
        excess = objective(model.predict(x)) / objective(theirs) - 1
        work = f"Trend filter, 100,000 points, degree {degree}, fusion {fusion:g}"
        answers = f"{len(model.knots_):,} knots; objective {excess:+.0e}"
        return Result(work, ours, {"cvxpy": seconds}, 2, answers, excess < 1e-8)

    case.__name__ = f"trend_{degree}"
    return case


if __name__ == "__main__":
    named = [
        case for name, case in list(globals().items()) if name.startswith(("chain_", "image_"))
    ]
    main([*named, trend(1, 1e3), trend(2, 1e4), trend(3, 1e5)])
