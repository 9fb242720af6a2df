"""The grid from one fit a fold, against a fit for every cell."""

import pickle

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GroupKFold, ShuffleSplit

import knotwork
from knotwork import Cubist, CubistCV, TreeClassifier, TreeRegressor
from tests.trees.tables import mixed

X, y = mixed(0, 300, gaps=0.05)
BLOCKS = np.arange(300) // 20
GRID = {"n_committees": (4, 1), "neighbors": (0, 2, 9)}


@pytest.mark.parametrize(
    ("cv", "groups"),
    [(GroupKFold(3), BLOCKS), (3, BLOCKS), (ShuffleSplit(2, test_size=0.3, random_state=0), None)],
)
def test_each_cell_equals_its_own_fits(cv, groups):
    w = np.random.default_rng(0).choice([0, 1, 2.5], len(y))
    model = CubistCV(**GRID, cv=cv, bounds=(-1, 3)).fit(X, y, w, groups)
    kept, splitter = np.flatnonzero(w), GroupKFold(3) if cv == 3 else cv
    pairs = splitter.split(kept, groups=None if groups is None else groups[kept])
    folds = [(kept[a], kept[b]) for a, b in pairs]
    tested = np.concatenate([test for _, test in folds])
    results = model.cv_results_.to_pandas()
    assert len(results) == 6
    for cell in results.itertuples():
        own = Cubist(n_committees=cell.n_committees, neighbors=cell.neighbors, bounds=(-1, 3))
        parts = [own.fit(X.iloc[a], y[a], w[a]).predict(X.iloc[b]) for a, b in folds]
        errors = np.concatenate(parts) - y[tested]
        assert_allclose(cell.rmse**2, np.average(errors**2, weights=w[tested]))
        assert_allclose(cell.mae, np.average(np.abs(errors), weights=w[tested]))

    assert model.best_params_ == results.loc[results.rmse.idxmin(), list(GRID)].to_dict()
    refit = Cubist(**model.best_params_, bounds=(-1, 3)).fit(X, y, w)
    assert_array_equal(model.predict(X), refit.predict(X))


def test_folds_travel_to_the_workers_of_a_joblib_backend():
    sent = []

    class Remote(joblib.parallel.ThreadingBackend):
        def submit(self, func, callback=None):
            sent.append(pickle.dumps(func.items))
            func.items = pickle.loads(sent[-1])
            return super().submit(func, callback)

    expected = CubistCV(**GRID).fit(X, y)
    with joblib.parallel_config(backend=Remote(), n_jobs=2):
        model = CubistCV(**GRID).fit(X, y)
    assert len(sent) == 5
    assert_array_equal(model.cv_results_["rmse"], expected.cv_results_["rmse"])


def test_the_results_are_saved(tmp_path):
    model = CubistCV(**GRID).fit(X, y)
    model.save(tmp_path / "model.json")
    loaded = knotwork.load(tmp_path / "model.json")
    assert loaded.best_params_ == model.best_params_
    assert loaded.cv_results_.to_pandas().equals(model.cv_results_.to_pandas())


def test_a_tie_goes_to_the_simplest_model():
    model = CubistCV(**GRID).fit(X, np.ones(len(y)))
    assert model.best_params_ == {"n_committees": 1, "neighbors": 0}


@pytest.mark.parametrize(
    "params",
    [
        {"n_committees": ()},
        {"n_committees": (0, 5)},
        {"neighbors": (3, 10)},
        {"cv": [([0, 1], [300])]},
        {"cv": [([0, 1], [])]},
    ],
    ids=str,
)
def test_a_bad_grid_or_fold_is_named(params):
    with pytest.raises(ValueError, match=next(iter(params))):
        CubistCV(**params).fit(X, y)


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize(
    "model", [CubistCV(**GRID), TreeRegressor(ccp_alpha="cv"), TreeClassifier(ccp_alpha="cv")]
)
def test_rows_of_weight_zero_take_no_place_in_the_folds(model, grouped):
    w, target = np.random.default_rng(0).choice([0, 1, 2.5], len(y)), y.round()
    padded, deleted = (
        model.fit(X[rows], target[rows], w[rows], BLOCKS[rows] if grouped else None).cv_results_
        for rows in (w >= 0, w > 0)
    )
    assert_allclose(padded.to_pandas(), deleted.to_pandas())
