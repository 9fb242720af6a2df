"""Random kernel problems, shaped to reach every method of the engine."""

from dataclasses import dataclass

import numpy as np
from hypothesis import strategies as st

from tests.reference.density import KERNELS, NORMS

SHAPES = {
    "normal": lambda rng, size: rng.normal(size=size),
    "uniform": lambda rng, size: rng.uniform(-1, 1, size),
    "heavy": lambda rng, size: rng.standard_cauchy(size),
    "rounded": lambda rng, size: rng.normal(size=size).round(),
    "clusters": lambda rng, size: rng.normal(size=size) + 300 * rng.integers(3, size=(size[0], 1)),
    "atom": lambda rng, size: rng.normal(size=size) * (rng.uniform(size=(size[0], 1)) < 0.2),
}


@dataclass
class Problem:
    X: np.ndarray
    queries: np.ndarray
    weights: np.ndarray | None
    bandwidth: float | np.ndarray
    kernel: str
    metric: str

    @property
    def settings(self):
        return {"bandwidth": self.bandwidth, "kernel": self.kernel, "metric": self.metric}

    @property
    def rounding(self):
        """The error that centring and rescaling the points may cause, unless h is a scalar."""
        if np.ndim(self.bandwidth) == 0:
            return 0.0
        h = self.bandwidth if np.ndim(self.bandwidth) == 1 else np.diag(self.bandwidth) ** 0.5
        return 1e-14 * (np.ptp(self.X, axis=0) / h).max()


@st.composite
def problems(
    draw,
    dims=(1, 1, 1, 2, 2, 3, 4, 5, 8, 13, 20),
    rows=(1, 2, 9, 70, 700, 5000),
    kernels=("gaussian", "gaussian", *KERNELS),
    metrics=("euclidean", *NORMS),
    forms=(0, 0, 1, 2),
    decades=(-4, -1.5, -1, -0.5, 0, 0.5, 4),
):
    # One seed makes all the choices: drawn one by one, they would mostly be the first of each.
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n, d = rng.choice(rows), rng.choice(dims)
    X = SHAPES[rng.choice(list(SHAPES))](rng, (n, d))
    h = 10 ** (rng.choice(decades) + rng.uniform(-0.25, 0.25)) * np.sqrt(d)
    mixing = rng.normal(size=(d, 2 * d + 2))
    bandwidth = [h, h * rng.uniform(0.5, 2, d), h**2 * mixing @ mixing.T / (2 * d)]
    weights = [None, rng.uniform(0.1, 2, n), np.exp(rng.normal(0, 6, n))]
    # From on top of a point to a thousand bandwidths away.
    distance = h * np.append([0, 0], np.geomspace(0.05, 1000, 22))[:, None] / np.sqrt(d)
    queries = X[rng.integers(n, size=24)] + distance * rng.normal(size=(24, d))
    kernel, metric = str(rng.choice(kernels)), str(rng.choice(metrics))
    return Problem(
        X, queries, weights[rng.integers(3)], bandwidth[rng.choice(forms)], kernel, metric
    )


def assert_logs_close(found, expected, rtol):
    """Logs agree to ``rtol``, plus the rounding of distances and of the logs themselves."""
    np.testing.assert_allclose(found, expected, atol=rtol + 1e-9, rtol=1e-9)
