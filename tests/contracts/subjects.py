"""Every family's subjects, and marks that run a test on those of them that it suits."""

import numpy as np
import pandas as pd
import pytest

from tests.density.subjects import SUBJECTS as DENSITY
from tests.lasso.subjects import SUBJECTS as LASSO
from tests.mars.subjects import SUBJECTS as MARS
from tests.signal.subjects import SUBJECTS as SIGNAL
from tests.smoothing.subjects import SUBJECTS as SMOOTHING
from tests.trees.subjects import SUBJECTS as TREES

SUBJECTS = [*MARS, *TREES, *DENSITY, *SMOOTHING, *LASSO, *SIGNAL]


def subjects(where=lambda subject: True):
    return pytest.mark.parametrize("subject", [s for s in SUBJECTS if where(s)], ids=str)


every = subjects()
supervised = subjects(lambda s: s.supervised)
with_gaps = subjects(lambda s: s.tags.input_tags.allow_nan)
without_gaps = subjects(lambda s: not s.tags.input_tags.allow_nan)
with_categories = subjects(lambda s: s.tags.input_tags.string)
without_categories = subjects(lambda s: not s.tags.input_tags.string)


def assert_same(subject, actual, expected):
    """Equal up to the subject's tolerance."""
    spread = max(np.nanstd(expected), 1e-3 * np.nanmax(np.abs(expected)))
    np.testing.assert_allclose(actual, expected, rtol=0, atol=subject.tolerance * spread)


def mixed_table(subject, rows=240, seed=0):
    """The subject's table, with a text and a boolean column that matter, if it takes those."""
    X, y = subject.table(rows, seed)
    if subject.tags.input_tags.string:
        rng = np.random.default_rng(seed + 1)
        rank = pd.Series(y).rank(pct=True).to_numpy() + rng.normal(scale=0.15, size=rows)
        X["soil"] = np.array(["q", "s", "p", "r"])[np.digitize(rank, [0.2, 0.5, 0.8])]
        X["wet"] = rank + rng.normal(scale=0.3, size=rows) > 0.5
    return X, y
