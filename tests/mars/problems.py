"""Data for the MARS tests."""

import numpy as np
import pandas as pd
from hypothesis import strategies as st


def rms(errors):
    return np.sqrt(np.mean(np.square(errors)))


def friedman(rows, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=(rows, 10))
    y = 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2 + x[:, 3:5] @ [10, 5]
    return x, y + rng.normal(size=rows)


@st.composite
def problems(draw, responses=(1, 1, 2)):
    """A frame with ties, skew, gaps and levels as drawn, its responses, and weights or None."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
    rows = draw(st.integers(40, 130))
    makers = {
        "smooth": lambda: rng.normal(size=rows),
        "tied": lambda: rng.integers(0, 7, rows).astype(float),
        "binary": lambda: rng.integers(0, 2, rows).astype(float),
        "skewed": lambda: rng.lognormal(sigma=1.5, size=rows),
        "gaps": lambda: np.where(rng.uniform(size=rows) < 0.2, np.nan, rng.uniform(size=rows)),
        "levels": lambda: rng.choice(np.array([*"abcde", None]), rows),
    }
    kinds = draw(st.lists(st.sampled_from(list(makers)), min_size=1, max_size=3))
    X = pd.DataFrame({f"{kind}{at}": makers[kind]() for at, kind in enumerate(kinds)})
    ranks = X.rank(pct=True).fillna(0.3).to_numpy()
    count = draw(st.sampled_from(responses))
    y = np.sin(4 * ranks @ rng.normal(size=(len(kinds), count)))
    y += rng.normal(scale=0.2, size=y.shape)
    weights = rng.uniform(0.1, 4, rows) if draw(st.booleans()) else None
    return X, y, weights
