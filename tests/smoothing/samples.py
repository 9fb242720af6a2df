"""Seeded data for the tests of local regression."""

import numpy as np


def truth(X):
    return np.sin(5 * X[:, 0]) + np.cos(3 * X[:, -1]) * X.sum(axis=1)


def sample(rows, columns=1, seed=0, noise=0.2, shape="uniform"):
    rng = np.random.default_rng(seed)
    X = {
        "uniform": rng.random((rows, columns)),
        "normal": rng.normal(0.5, 0.2, (rows, columns)),
        "skewed": rng.lognormal(-1.5, 0.6, (rows, columns)),
    }[shape]
    return X, truth(X) + noise * rng.normal(size=rows)


def in_box(X, count, seed=1):
    """Points spread evenly over the box around the rows."""
    return np.random.default_rng(seed).uniform(X.min(axis=0), X.max(axis=0), (count, X.shape[1]))
