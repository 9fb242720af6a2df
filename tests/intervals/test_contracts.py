"""Calibration keeps the contracts of fitting."""

import json
import pickle

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GroupShuffleSplit, KFold, LeaveOneOut, PredefinedSplit

import knotwork
from knotwork import M5, Cubist, CubistCV, Earth

MODELS = [Earth(cv=KFold(3)), Cubist(neighbors=3), CubistCV(n_committees=(1, 2), cv=2), M5()]


@pytest.fixture(params=MODELS, ids=lambda model: type(model).__name__)
def model(request):
    return clone(request.param)


def table(rows=300):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(size=(rows, 2)), columns=["a", "b"])
    X["soil"] = rng.choice(["clay", "loam", "sand"], rows)
    y = rng.normal(8 * X.a + (X.soil == "clay"), 0.05 + X.b)
    X.loc[::9, "b"] = np.nan
    return X, y


def calibrated(model, X, y, **options):
    return model.fit(X, y).calibrate(X, y, **options)


def test_calibration_leaves_predictions_alone_until_a_refit_drops_it(model):
    X, y = table()
    with pytest.raises(NotFittedError, match="fit first"):
        model.calibrate(X, y)
    before = model.fit(X, y).predict(X)
    assert model.calibrate(X, y) is model
    low, high = model.predict_interval(X).T
    assert_array_equal(model.predict(X), before)
    assert ((low < before) & (before < high)).all()
    with pytest.raises(NotFittedError, match="call calibrate"):
        model.fit(X, y).predict_interval(X)


def test_files_pickles_rows_and_containers_give_the_same_bits(model, tmp_path):
    X, y = table()
    limits = calibrated(model, X, y).predict_interval(X, 0.8)
    model.save(tmp_path / "model.json")
    for copy in (knotwork.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(copy.predict_interval(X, 0.8), limits)
    assert_array_equal(model.predict_interval(X[9:10], 0.8), limits[9:10])
    other = pl.from_pandas(X[["soil", "b", "a"]].assign(unused=y))
    assert_array_equal(model.calibrate(other, y).predict_interval(other, 0.8), limits)


def test_threads_and_joblib_backends_change_nothing(model):
    X, y = table()
    limits = calibrated(model.set_params(n_jobs=1), X, y).predict_interval(X)
    with joblib.parallel_config(backend="threading", n_jobs=2):
        assert_array_equal(model.set_params(n_jobs=2).calibrate(X, y).predict_interval(X), limits)


def test_folds_run_in_other_processes():
    X, y = table()
    model = calibrated(Earth(), X, y)
    limits = model.predict_interval(X)
    with joblib.parallel_config(backend="loky", n_jobs=2):
        assert_array_equal(model.calibrate(X, y).predict_interval(X), limits)


def test_limits_keep_to_the_bounds(model):
    X, y = table()
    limits = calibrated(model.set_params(bounds=(0, 8)), X, y.clip(0, 8)).predict_interval(X)
    assert (limits.min(), limits.max()) == (0, 8)


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_units_do_not_matter(scale):
    X, y = table()
    limits = calibrated(Earth(), X, y).predict_interval(X)
    X = X.assign(b=(X.b + 5) / scale)
    scaled = calibrated(Earth(), X, (y + 100) * scale).predict_interval(X)
    assert_allclose(scaled / scale - 100, limits, atol=1e-7)


@pytest.mark.parametrize(
    ("cv", "grouped"),
    [(5, False), (4, True), (KFold(3), False), (GroupShuffleSplit(3, random_state=0), True)],
)
def test_weights_are_relative_and_zero_deletes_a_row(cv, grouped):
    X, y = table()
    weights = np.arange(len(y)) % 4.0 * (np.arange(len(y)) > 40)
    kept, sites = weights > 0, np.arange(len(y)) // 7
    groups, kept_groups = (sites, sites[kept]) if grouped else (None, None)
    model = Earth().fit(X, y, weights)
    model.calibrate(X, np.where(kept, y, np.nan), cv, groups=groups, sample_weight=weights)
    limits = model.predict_interval(X)
    model.calibrate(X[kept], y[kept], cv, groups=kept_groups, sample_weight=1e6 * weights[kept])
    assert_allclose(model.predict_interval(X), limits, atol=1e-9)


def test_folds_that_name_their_rows_keep_them_beside_rows_of_weight_zero():
    X, y = table()
    weights, parts = np.arange(len(y)) % 4.0, np.arange(len(y)) // 100
    kept, model = weights > 0, Earth().fit(X, y, weights)
    limits = model.calibrate(X, y, PredefinedSplit(parts), sample_weight=weights).predict_interval(
        X
    )
    model.calibrate(X[kept], y[kept], PredefinedSplit(parts[kept]), sample_weight=weights[kept])
    assert_allclose(model.predict_interval(X), limits, atol=1e-9)


def test_folds_get_the_arguments_of_fit():
    X, y = table()
    X, y = X[["a"]].to_numpy(), y + 20 * np.abs(X.a - 0.5)
    limits = calibrated(Earth(linvars=[0]), X, y).predict_interval(X)
    model = Earth().fit(X, y, xlabels=["dose"], linvars=["dose"])
    assert_array_equal(model.calibrate(X, y).predict_interval(X), limits)
    with pytest.raises(ValueError, match="needs an offset if fit had one"):
        Earth().fit(X, y, offset=y / 2).calibrate(X, y)


def test_empty_rows_and_rare_levels():
    X, y = table()
    X.loc[0, "soil"] = "peat"
    model = calibrated(Earth(), X, y)
    with pytest.warns(UserWarning, match="has a (gap|level)"):
        limits = model.predict_interval([[None, None, None], [0.5, 0.5, "silt"]])
    assert np.isnan(limits).tolist() == [[True, True], [False, False]]


@pytest.mark.parametrize("odd", [0.0, 1.0])
def test_an_exact_fit_has_no_width(model, odd):
    X, y = table()
    y = np.r_[odd, np.zeros(len(y) - 1)]
    assert np.median(np.diff(calibrated(model, X, y).predict_interval(X))) <= 0.05 * odd


def test_few_rows_limit_the_level():
    X, y = table(9)
    model = calibrated(Earth(), X, y, cv=LeaveOneOut())
    assert np.isfinite(model.predict_interval(X, 0.9)).all()
    with pytest.raises(ValueError, match=r"level must be at most 0\.9 unless"):
        model.predict_interval(X, 0.95)


def test_bad_input_names_its_cause_and_leaves_the_calibration():
    X, y = table()
    model = calibrated(M5(), X, y)
    limits = model.predict_interval(X)
    for level in (0, 1, 90, np.nan):
        with pytest.raises(ValueError, match="level must be between 0 and 1"):
            model.predict_interval(X, level)
    with pytest.raises(TypeError, match="level must be a number"):
        model.predict_interval(X, "90%")
    for arguments, message in [
        ({"y": np.where(np.arange(300) == 7, np.nan, y)}, "in row 7"),
        ({"y": y[:-1]}, "y has 299 rows"),
        ({"y": None}, "y is None"),
        ({"X": X.drop(columns="b")}, 'lacks the column "b"'),
        ({"X": X.assign(a=X.a.mask(X.index == 200, np.inf))}, "inf in row 200"),
        ({"sample_weight": -np.ones(300)}, "cannot be negative"),
        ({"offset": y}, "M5 takes no offset"),
        ({"cv": [([0, 1, 2], [2, 3])]}, "both fits and tests row 2"),
        ({"cv": [([0, 1], [300])]}, "cv names row 300"),
        ({"cv": [([0, 1], [-1])]}, "cv names row -1"),
        ({"cv": []}, "cv has no fold"),
        ({"cv": 1}, "cv must be at least 2 folds, but is 1"),
        ({"cv": 301}, "cv=301 cannot split these 300 rows"),
        ({"groups": np.arange(300) % 2}, "cv=5 cannot split .* groups: 2"),
        ({"groups": [1, 2]}, "groups has 2 rows, but X has 300"),
        ({"cv": "loo"}, "cv must be a number of folds, .* but is 'loo'"),
        ({"cv": 2.5}, "cv must be a number of folds, .* but is 2.5"),
        ({"cv": (1, 0)}, "cv must be .* its item 0 is 1"),
        ({"cv": [([0.5], [1])]}, "cv must be .* its item 0 is"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.calibrate(**{"X": X, "y": y} | arguments)
    assert_array_equal(model.predict_interval(X), limits)


@pytest.mark.parametrize(
    "damage",
    [
        lambda part: part.update(bands=[]),
        lambda part: part.update(bounds=[1, 0]),
        lambda part: part["bands"][0].update(trusted=["NaN", 1]),
        lambda part: part["bands"][0]["scores"].pop(),
        lambda part: part["bands"][0]["scores"].reverse(),
        lambda part: part["bands"][0]["spread"]["common"][0].update(feature=3),
        lambda part: part["bands"][0]["spread"]["common"][0].update(knots=[], factors=[]),
        lambda part: part["bands"][0]["spread"]["sides"][0].update(constant=-1),
    ],
)
def test_a_damaged_calibration_is_refused(damage, tmp_path):
    path = tmp_path / "model.json"
    calibrated(Earth(), *table()).save(path)
    document = json.loads(path.read_text())
    damage(document["intervals"])
    path.write_text(json.dumps(document))
    with pytest.raises(ValueError, match="invalid model file: expected"):
        knotwork.load(path)
