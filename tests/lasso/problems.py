"""Random regressions, with the defects that trouble solvers."""

from dataclasses import dataclass

import numpy as np
from hypothesis import strategies as st
from scipy import sparse

from tests.reference import lasso as reference

KINDS = ["plain", "collinear", "repeated", "constant", "sparse", "constant sum", "scales"]


def columns(rng, rows, width, kind):
    X = rng.normal(size=(rows, width))
    if kind == "collinear":
        X = X.cumsum(axis=1).cumsum(axis=1) / width + 3
    elif kind == "repeated":
        X = X[:, rng.integers(max(1, width // 2), size=width)]
    elif kind == "constant":
        X[:, ::3] = rng.choice([0, 2.5], len(X.T[::3]))
    elif kind == "sparse":
        X *= rng.random(X.shape) < 0.15
    elif kind == "constant sum":
        X -= X.mean(axis=1, keepdims=True) - 1
    elif kind == "scales":
        X *= 10 ** rng.uniform(-1.5, 1.5, width)
    return X


@dataclass
class Problem:
    seed: int
    rows: int
    width: int
    kind: str
    weighted: bool = False
    centred: bool = True

    def __post_init__(self):
        self.rng = rng = np.random.default_rng(self.seed)
        self.X = columns(rng, self.rows, self.width, self.kind)
        truth = np.repeat(rng.choice([0, 0, 1, -2], self.width), 3)[: self.width]
        self.y = self.X @ truth / max(self.X.std(), 0.1) + rng.normal(size=self.rows) + 1
        self.weights = None
        if self.weighted:
            self.weights = np.append(1, rng.choice([0, 0.3, 1, 5], self.rows - 1))
        self.A, self.t = reference.standard(self.X, self.y, self.weights, self.centred)
        self.scale = self.t @ self.t + 1e-6
        self.largest = np.abs(self.A.T @ self.t).max() + 1e-6

    def fit(self, model):
        X = sparse.csr_array(self.X) if self.kind == "sparse" else self.X
        return model.set_params(fit_intercept=self.centred).fit(X, self.y, self.weights)

    def excess(self, penalty, coef, best=None):
        """How far ``coef`` lies above cvxpy's solution, or above ``best``."""
        best = reference.minimise(self.A, self.t, penalty) if best is None else best
        ours, theirs = (reference.objective(self.A, self.t, penalty, b) for b in (coef, best))
        return ours - theirs


problems = st.builds(
    Problem,
    seed=st.integers(0, 2**32),
    rows=st.integers(1, 30),
    width=st.integers(1, 24),
    kind=st.sampled_from(KINDS),
    weighted=st.booleans(),
    centred=st.booleans(),
)
shares = st.sampled_from([0.3, 0.03, 1e-3, 1e-5, 0, 2])
"""Penalties, as shares of the lasso's largest."""
