"""Seeded tables for the tests of trees and rules."""

import numpy as np
import pandas as pd
from hypothesis import strategies as st

from tests.reference.trees import Rows

seeds = st.integers(0, 2**32 - 1)
LEVELS = np.array(list("abcde"), dtype=object)


def mixed(seed, rows=200, numeric=3, levels=4, gaps=0.0, decimals=None):
    """A frame of numbers and, unless ``levels`` is 0, the category ``soil``; and a noisy target."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=(rows, numeric))
    x = x if decimals is None else x.round(decimals)
    X = pd.DataFrame(x).add_prefix("v")
    y = 6 * np.abs(x[:, 0] - 0.4) + 3 * x[:, 0] * x[:, -1] - 2 + 0.1 * rng.standard_t(3, rows)
    if levels:
        codes = rng.integers(levels, size=rows)
        X["soil"] = LEVELS[codes]
        y += rng.normal(size=levels)[codes] * x[:, -1]
    if gaps:
        holes = rng.uniform(size=X.shape) < gaps
        # No row is empty, and the first two are whole.
        holes[:2] = holes[holes.all(axis=1)] = False
        X, y = X.mask(holes), y + 2 * holes[:, 0]
    return X, y


def weights(seed, rows, weighted):
    w = np.random.default_rng(seed).uniform(0.2, 3, rows) if weighted else np.ones(rows)
    return w / w.mean()


def coded(X, w):
    """The frame as the references take it."""
    if "soil" not in X:
        return Rows(X.to_numpy(), w)
    codes = X.soil.map({level: code for code, level in enumerate(LEVELS)})
    return Rows(X.assign(soil=codes).to_numpy(float), w, (X.shape[1] - 1,))
