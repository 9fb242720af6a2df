"""Local regression beside its peers. Run `python -m benches.smoothing [CASE ...]`."""

import fastloess
import fastlowess
import kernelsmooth
import numpy as np
from statsmodels.nonparametric.smoothers_lowess import lowess

from benches.harness import Result, main, run_r, timed
from knotwork import KernelRegression, Loess

R_LOESS = """
control <- loess.control(surface = surface, trace.hat = "approximate", statistics = "none",
                         iterations = 4)
run <- timed(loess(y ~ x, span = span, degree = degree, family = family, control = control)$fitted)
answer(seconds = run$seconds, fitted = unname(run$value))
"""
R_LOWESS = "answer(seconds = timed(lowess(x, y, f = 0.2, iter = 3, delta = delta))$seconds)"


def sample(rows, columns, outliers=False):
    rng = np.random.default_rng(rows + columns)
    X = rng.random((rows, columns))
    truth = np.sin(9 * X[:, 0]) * np.cos(6 * X[:, 1:].sum(axis=1)) + X[:, -1]
    return X, truth + 0.3 * (rng.standard_t(2, rows) if outliers else rng.normal(size=rows))


def r_loess(X, y, model, surface):
    family = "symmetric" if model.robust else "gaussian"
    settings = {"span": model.span, "degree": model.degree, "family": family, "surface": surface}
    found = run_r(R_LOESS, x=X, y=y, **settings)
    return found["seconds"], np.array(found["fitted"])


def fast_lowess(x, y, delta):
    options = {"boundary_policy": "noboundary", "scaling_method": "mar"}
    return np.asarray(fastlowess.Lowess(0.2, iterations=3, delta=delta, **options).fit(x, y).y)


def gap(fitted, exact, y):
    """The largest distance from the exact fit, in standard deviations of y."""
    return np.abs(fitted - exact).max() / y.std()


def exact_fit(model, X, y, rows=slice(None)):
    return Loess(**model.get_params() | {"surface": "direct"}).fit(X, y).predict(X[rows])


def leave_one_out(columns=1, target=30):
    X, y = sample(3000, columns)
    ours, model = timed(lambda: KernelRegression().fit(X, y))
    peer = kernelsmooth.LocalLinearRegression(diag_cov=True)
    seconds, _ = timed(lambda: peer.fit(X, y))
    theirs = peer.bandwidth * peer.L
    scores = [
        np.mean(KernelRegression(bandwidth=h, surface="direct").fit(X, y).loo_residuals() ** 2)
        for h in (model.bandwidth_, theirs)
    ]
    answers = f"exact leave-one-out error {scores[0]:.6f} against {scores[1]:.6f}"
    work = f"Leave-one-out bandwidth, local linear, 3,000 × {columns}"
    return Result(
        work, ours, {"kernelsmooth": seconds}, target, answers, scores[0] < 1.0001 * scores[1]
    )


def leave_one_out_2d():
    return leave_one_out(2, target=2)


def loess_mesh(rows=200_000, span=0.05, target=3):
    X, y = sample(rows, 2)
    model, checked = Loess(span), slice(0, 5000)
    ours, fitted = timed(lambda: model.fit(X, y).predict(X))
    seconds, theirs = r_loess(X, y, model, "interpolate")
    exact = exact_fit(model, X, y, checked)
    errors = [gap(values[checked], exact, y) for values in (fitted, theirs)]
    answers = f"largest error {errors[0]:.4f} sd against {errors[1]:.4f}"
    work = f"LOESS, {rows:,} × 2, span {span}, degree 2, fit and fitted values"
    return Result(work, ours, {"R loess": seconds}, target, answers, errors[0] <= errors[1])


def loess_defaults():
    return loess_mesh(50_000, 0.75, target=1)


def loess_direct(rows=3000):
    X, y = sample(rows, 2)
    model = Loess(0.3, surface="direct")
    ours, fitted = timed(lambda: model.fit(X, y).predict(X))
    seconds, theirs = r_loess(X, y, model, "direct")
    options = {"degree": "quadratic", "dimensions": 2, "surface_mode": "direct", "iterations": 0}
    peer = fastloess.Loess(0.3, boundary_policy="noboundary", **options)
    peers = {"R loess": seconds, "fastloess": timed(lambda: peer.fit(X.ravel(), y))[0]}
    error = gap(fitted, theirs, y)
    work = f"LOESS, direct surface, {rows:,} × 2, span 0.3"
    return Result(work, ours, peers, 2, f"{error:.0e} sd from R", error < 1e-8)


def loess_small():
    return loess_direct(100)


def robust(rows):
    """Each peer interpolates as coarsely as it can without being further from the exact fit."""
    X, y = sample(rows, 1, outliers=True)
    x, model = X[:, 0].copy(), Loess(0.2, degree=1, robust=True)
    ours, fitted = timed(lambda: model.fit(X, y).predict(X))
    exact = exact_fit(model, X, y)
    error = gap(fitted, exact, y)
    deltas = [0.04 / 2**k for k in range(6)] if error else []
    delta = next((d for d in deltas if gap(fast_lowess(x, y, d), exact, y) <= error), 0.0)
    seconds, theirs = timed(lambda: fast_lowess(x, y, delta))
    peers = {
        "fastlowess": seconds,
        "statsmodels": timed(lambda: lowess(y, x, 0.2, 3, delta, return_sorted=False))[0],
        "R lowess": run_r(R_LOWESS, x=x, y=y, delta=delta)["seconds"],
    }
    others = ", ".join(f"{name} {seconds * 1e3:.3g} ms" for name, seconds in peers.items())
    answers = f"largest error {error:.4f} sd against {gap(theirs, exact, y):.4f}; {others}"
    work = f"Robust LOESS, {rows:,} × 1, span 0.2, degree 1"
    return Result(work, ours, peers, 2, answers, error <= model.tol)


def robust_large():
    return robust(50_000)


def robust_small():
    return robust(100)


def query_cost():
    """The "peer" is the same model, trained on a hundredth of the rows."""
    points = np.random.default_rng(0).uniform(0.01, 0.99, (1_000_000, 2))
    seconds, errors = {}, []
    for rows in (10_000, 1_000_000):
        X, y = sample(rows, 2)
        model = Loess(0.1, surface="interpolate").fit(X, y)
        seconds[rows] = timed(lambda model=model: model.predict(points))[0]
        errors.append(gap(model.predict(X[:300]), exact_fit(model, X, y, slice(300)), y))
    work = "1,000,000 interpolated queries after training on 1,000,000 × 2"
    peers = {"after 10,000 rows": seconds[10_000]}
    answers = f"largest error {errors[1]:.4f} sd against {errors[0]:.4f}"
    return Result(work, seconds[1_000_000], peers, 0.9, answers, max(errors) <= model.tol)


if __name__ == "__main__":
    main(
        [
            leave_one_out,
            leave_one_out_2d,
            loess_mesh,
            loess_defaults,
            loess_direct,
            loess_small,
            robust_large,
            robust_small,
            query_cost,
        ]
    )
