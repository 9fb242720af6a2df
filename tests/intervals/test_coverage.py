"""The intervals hold what they say, overall and locally."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.model_selection import (
    PredefinedSplit,
    RepeatedKFold,
    ShuffleSplit,
    TimeSeriesSplit,
    cross_val_predict,
)

from knotwork import M5, Cubist, Earth
from tests.reference import intervals as reference

TRAIN, TEST = slice(2000), slice(2000, None)
ROWS = 14_000


def covered(limits, y):
    return (limits[:, 0] <= y) & (y <= limits[:, 1])


def by_thirds(values, hits):
    """The coverage in each third of the range of ``values``."""
    third = np.digitize(values, np.linspace(values.min(), values.max(), 4)[1:3])
    return np.array([hits[third == at].mean() for at in range(3)])


def growing(seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(size=(ROWS, 4))
    mean = 10 * X[:, 0] + np.sin(6 * X[:, 1])
    return X, rng.normal(mean, 0.2 + 0.25 * (mean + 1))


def intervals(model, X, y, level=0.9, **options):
    model.fit(X[TRAIN], y[TRAIN]).calibrate(X[TRAIN], y[TRAIN], **options)
    return model.predict_interval(X[TEST], level)


@settings(max_examples=12)
@given(
    st.integers(0, 2**32),
    st.integers(60, 199),
    st.booleans(),
    st.floats(0, 5),
    st.floats(0.3, 0.95),
)
def test_limits_equal_the_reference(seed, rows, strays, growth, level):
    # Below 200 rows no score is thinned away.
    rng = np.random.default_rng(seed)
    X, new = rng.uniform(size=(rows, 2)), rng.uniform(-0.2, 1.2, size=(30, 2))
    X[:, 1] = X[:, 1].round(1)
    y = 8 * X[:, 0] + np.exp(growth * (X[:, 1] - 1)) * rng.gumbel(size=rows)
    X[:2, 0] += strays * np.array([2, -2])
    parts = np.arange(rows) % 3
    model = Earth(linvars=[0, 1]).fit(X, y).calibrate(X, y, PredefinedSplit(parts))
    held_out = cross_val_predict(model, X, y, cv=PredefinedSplit(parts))
    fitted, predicted = model.predict(X), model.predict(new)
    expected = reference.intervals(X, y, held_out, fitted, parts, new, predicted, level)
    np.testing.assert_allclose(model.predict_interval(new, level), expected, rtol=0, atol=1e-8)


@pytest.mark.parametrize("model", [Earth(), Cubist(n_committees=3, neighbors=5), M5()], ids=repr)
def test_coverage_holds_in_each_third_of_a_growing_variance(model):
    X, y = growing()
    hits = covered(intervals(model, X, y), y[TEST])
    assert abs(hits.mean() - 0.9) < 0.03
    assert np.abs(by_thirds(model.predict(X[TEST]), hits) - 0.9).max() < 0.06
    for level in (0.5, 0.8, 0.99):
        assert abs(covered(model.predict_interval(X[TEST], level), y[TEST]).mean() - level) < 0.03


@pytest.mark.parametrize(
    "cv",
    [
        RepeatedKFold(n_splits=3, n_repeats=3, random_state=0),
        ShuffleSplit(1, test_size=0.5, random_state=0),
        TimeSeriesSplit(4),
        12,
    ],
    ids=lambda cv: type(cv).__name__,
)
def test_any_splitter_serves(cv):
    X, y = growing(1)
    assert abs(covered(intervals(Earth(), X, y, cv=cv), y[TEST]).mean() - 0.9) < 0.03


def test_width_follows_columns_that_leave_the_mean_alone():
    rng = np.random.default_rng(2)
    X = pd.DataFrame(rng.uniform(size=(ROWS, 3)), columns=["signal", "depth", "gappy"])
    X["lab"] = rng.choice(["careful", "hasty"], ROWS)
    X.loc[X.gappy < 0.3, "gappy"] = np.nan
    sd = (0.2 + X.depth) * np.where(X.lab == "hasty", 3, 1) * np.where(X.gappy.isna(), 2, 1)
    y = rng.normal(5 * X.signal, sd)
    hits, X = covered(intervals(Earth(), X, y), y[TEST]), X[TEST]
    assert np.abs(by_thirds(X.depth, hits) - 0.9).max() < 0.06
    for rows in (X.lab == "hasty", X.lab != "hasty", X.gappy.isna()):
        assert abs(hits[rows].mean() - 0.9) < 0.04


def test_groups_make_the_intervals_hold_for_new_groups():
    rng = np.random.default_rng(3)
    site = np.arange(ROWS) // 10
    X = rng.uniform(size=(ROWS // 10, 3))[site] + rng.normal(0, 1e-3, (ROWS, 3))
    y = 3 * X[:, 0] + rng.normal(size=ROWS // 10)[site] + rng.normal(0, 0.1, ROWS)
    model = Cubist(neighbors=3)
    assert covered(intervals(model, X, y), y[TEST]).mean() < 0.5
    assert abs(covered(intervals(model, X, y, groups=site[TRAIN]), y[TEST]).mean() - 0.9) < 0.05


def test_a_gross_outlier_does_not_widen_the_intervals():
    X, y = growing(4)
    model = Earth().fit(X[TRAIN], y[TRAIN])
    split = [(np.arange(1000), np.arange(1000, 2000))]
    clean = np.diff(model.calibrate(X, y, split).predict_interval(X))
    y[1500] = 1e12
    assert np.abs(np.diff(model.calibrate(X, y, split).predict_interval(X)) / clean - 1).max() < 0.1


def test_counts_follow_their_exposure():
    rng = np.random.default_rng(5)
    X, offset = rng.uniform(size=(ROWS, 2)), rng.uniform(-1, 4, ROWS)
    y = rng.poisson(np.exp(2 * X[:, 0] + offset))
    model = Earth(family="poisson").fit(X[TRAIN], y[TRAIN], offset=offset[TRAIN])
    model.calibrate(X[TRAIN], y[TRAIN], offset=offset[TRAIN])
    limits = model.predict_interval(X[TEST], offset=offset[TEST])
    assert limits.min() == 0
    assert np.abs(by_thirds(offset[TEST], covered(limits, y[TEST])) - 0.9).max() < 0.06

    with_column = np.column_stack([X, offset])
    limits = intervals(Earth(family="poisson", offset=2), with_column, y)
    assert np.abs(by_thirds(offset[TEST], covered(limits, y[TEST])) - 0.9).max() < 0.06


@pytest.mark.parametrize("seed", [4, 6, 7])
@pytest.mark.parametrize("base", [-3.5, -2.5])
def test_rare_counts_keep_zero_inside(base, seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(size=(ROWS, 2))
    y = rng.poisson(np.exp(3 * X[:, 0] + base))
    limits = intervals(Earth(family="poisson"), X, y)
    hits = covered(limits, y[TEST])
    assert (limits[:, 0] == 0).mean() > 0.97
    assert abs(hits.mean() - 0.9) < 0.03
    assert np.abs(by_thirds(X[TEST, 0], hits) - 0.9).max() < 0.06


@pytest.mark.parametrize("sign", [1, -1])
def test_the_interval_of_a_stray_prediction_reaches_back(sign):
    # The response levels off, but one row in 200 lies far along the line that the model must fit.
    rng = np.random.default_rng(10)
    X = rng.uniform(size=(ROWS, 1))
    X[::200] = 2 + 2 * X[::200]
    y = sign * rng.normal(10 * np.minimum(X[:, 0], 1))
    hits = covered(intervals(Earth(linvars=[0]), X, y), y[TEST])
    assert hits[X[TEST, 0] > 1].mean() > 0.84
    assert abs(hits.mean() - 0.9) < 0.03


def test_misses_that_are_all_on_one_side_are_not_taken_for_strays():
    rng = np.random.default_rng(12)
    X = rng.uniform(size=(ROWS, 2))
    y = rng.exponential(1 + X[:, 0]) * (rng.random(ROWS) < 0.6)
    limits = intervals(Earth(), X, y)
    assert abs(covered(limits, y[TEST]).mean() - 0.9) < 0.015
    assert limits[X[TEST, 0] < 0.1, 1].mean() < 0.7 * limits[X[TEST, 0] > 0.9, 1].mean()


def test_a_model_that_has_its_rows_by_heart_keeps_its_coverage():
    X, y = growing(11)
    hits = covered(intervals(Cubist(neighbors=1), X, y, cv=2), y[TEST])
    assert abs(hits.mean() - 0.9) < 0.03


def test_amounts_stay_positive_and_lean_upwards():
    rng = np.random.default_rng(7)
    X = rng.uniform(size=(ROWS, 2))
    y = rng.gamma(1.5, np.exp(5 * X[:, 0]))
    model = Earth(family="gamma")
    limits = intervals(model, X, y)
    below, above = np.abs(limits.T - model.predict(X[TEST]))
    assert (limits > 0).all()
    assert (above > below).all()
    assert np.abs(by_thirds(X[TEST, 0], covered(limits, y[TEST])) - 0.9).max() < 0.06


def test_several_responses_each_get_their_own():
    X, y = growing(8)
    Y = np.column_stack([y, 1e6 * np.random.default_rng(8).normal(X[:, 2], 0.1)])
    limits = intervals(Earth(), X, Y)
    assert limits.shape == (ROWS - 2000, 2, 2)
    for output in range(2):
        assert abs(covered(limits[:, output], Y[TEST, output]).mean() - 0.9) < 0.03


def test_weights_say_whose_coverage_counts():
    rng = np.random.default_rng(9)
    X, noisy = rng.uniform(size=(4000, 1)), np.arange(4000) % 2 == 0
    y = rng.normal(5 * X[:, 0], np.where(noisy, 2, 0.2))
    weights = np.where(noisy, 1, 20)
    limits = Earth().fit(X, y, weights).calibrate(X, y, sample_weight=weights).predict_interval(X)
    assert abs(np.average(covered(limits, y), weights=weights) - 0.9) < 0.02


def test_a_few_gross_errors_on_one_side_do_not_widen_it():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(6500, 3))
    y = np.where(rng.random(6500) < 0.04, 0, 100 + 100 * X[:, 0] + rng.normal(size=6500))
    model = Earth().fit(X[:1500], y[:1500]).calibrate(X[:1500], y[:1500])
    low, high = model.predict_interval(X[1500:]).T
    assert np.mean((low <= y[1500:]) & (y[1500:] <= high)) == pytest.approx(0.9, abs=0.03)
    assert np.median(high - low) < 25
