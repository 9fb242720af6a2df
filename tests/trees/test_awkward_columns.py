"""Identifiers, codes for no data, and dummies."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone, is_classifier
from sklearn.datasets import make_friedman1
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from knotwork import M5, Cubist, TreeClassifier, TreeRegressor

X, y = make_friedman1(4000, 6, noise=1.0, random_state=0)
TABLE = pd.DataFrame(X).add_prefix("v")
HALF = len(y) // 2
MODELS = [Cubist(), M5(), TreeRegressor(), TreeClassifier()]


def held_out_score(model, table, y):
    y = np.digitize(y, [12, 17]) if is_classifier(model) else y
    return clone(model).fit(table[:HALF], y[:HALF]).score(table[HALF:], y[HALF:])


@pytest.mark.filterwarnings("ignore:.*'id'", 'ignore:.*"id"')
@pytest.mark.parametrize("model", MODELS, ids=str)
@pytest.mark.parametrize("levels", [10**9, 2000, 200])
def test_meaningless_levels_cost_nothing(model, levels):
    labels = np.random.default_rng(0).integers(levels, size=len(y)).astype(str)
    with_labels = held_out_score(model, TABLE.assign(id=labels), y)
    assert with_labels > held_out_score(model, TABLE, y) - 0.015


@pytest.mark.parametrize("model", MODELS, ids=str)
def test_many_levels_that_matter_are_used(model):
    rng = np.random.default_rng(0)
    codes = rng.integers(100, size=len(y))
    shifted = y + 8 * rng.normal(size=100)[codes]
    with_labels = held_out_score(model, TABLE.assign(id=codes.astype(str)), shifted)
    assert with_labels > held_out_score(model, TABLE, shifted) + 0.2


@pytest.mark.parametrize("model", [Cubist(), M5()], ids=str)
@pytest.mark.parametrize("code", [1e12, 1e300, -1.7e308])
@pytest.mark.parametrize("rows", [1, 100, 1200])
def test_a_code_for_no_data_leaves_the_rest_of_its_column_usable(model, code, rows):
    table = X.copy()
    table[:rows, 3] = code
    score = held_out_score(model, table, y)
    assert score > held_out_score(model, np.delete(X, 3, axis=1), y) + 0.1
    if rows <= 100:
        assert score > held_out_score(model, np.where(table == code, np.nan, X), y) - 0.04


@pytest.mark.parametrize("weighted", [False, True])
def test_dummies_split_as_in_scikit_learn(weighted):
    mixed = np.c_[X[:, :3] > [0.1, 0.5, 0.7], X[:, 3] > 0.8, X[:, 4].round(2)]
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y)) if weighted else None
    limits = {"max_depth": 4, "min_samples_leaf": 60}
    for ours, theirs, target in [
        (TreeRegressor, DecisionTreeRegressor, y),
        (TreeClassifier, DecisionTreeClassifier, np.digitize(y, [12, 17])),
    ]:
        expected = theirs(**limits).fit(mixed, target, weights).predict(mixed)
        assert_allclose(ours(**limits).fit(mixed, target, weights).predict(mixed), expected)
