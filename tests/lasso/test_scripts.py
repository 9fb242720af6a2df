"""Ordinary scikit-learn scripts give the same results with only their import changed."""

import pickle

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import linear_model
from sklearn.compose import TransformedTargetRegressor
from sklearn.datasets import load_diabetes
from sklearn.ensemble import BaggingRegressor, StackingRegressor
from sklearn.feature_selection import RFE, RFECV, SelectFromModel
from sklearn.model_selection import GridSearchCV, GroupKFold, TimeSeriesSplit, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

import knotwork as kw

TIGHT = {"tol": 1e-12, "max_iter": 100_000}
FRAME, SERIES = load_diabetes(return_X_y=True, as_frame=True)
X, y = FRAME.to_numpy(), SERIES.to_numpy()


def unchecked(lib):
    model = lib.ElasticNet(0.01, **TIGHT)
    return [model.fit(np.asfortranarray(X), y.copy(), check_input=False).coef_]


def column_target(lib):
    model = pickle.loads(pickle.dumps(lib.Lasso(0.1, **TIGHT).fit(FRAME, SERIES.to_frame())))
    path = lib.lasso_path(X, y[:, None], alphas=5, **TIGHT)
    return model.coef_, model.intercept_, model.predict(FRAME), *path[:2]


def several_targets(lib):
    model = lib.Lasso(0.1, **TIGHT).fit(X, np.c_[y, np.sqrt(y)])
    return model.coef_, model.intercept_, model.predict(X), model.sparse_coef_.toarray()


def precomputed(lib):
    centred = X - X.mean(axis=0)
    gram = centred.T @ centred
    model = lib.ElasticNet(0.01, fit_intercept=False, precompute=gram, **TIGHT).fit(centred, y)
    path = lib.enet_path(centred, y, alphas=5, precompute=gram, Xy=centred.T @ y, **TIGHT)
    return model.coef_, path[1]


def warm_starts(lib):
    model = lib.Lasso(warm_start=True, selection="random", random_state=0, positive=True, **TIGHT)
    rows = sparse.coo_matrix(X)
    return [model.set_params(alpha=alpha).fit(rows, y).coef_.copy() for alpha in (1, 0.1)]


def grid_search(lib):
    pipeline = make_pipeline(PolynomialFeatures(), StandardScaler(), lib.Lasso(**TIGHT))
    search = GridSearchCV(pipeline, {"lasso__alpha": np.logspace(0, 1, 3)}, cv=3).fit(FRAME, y)
    return [search.cv_results_["mean_test_score"]]


def selectors(lib):
    chosen = [
        SelectFromModel(lib.Lasso(0.2)),
        SelectFromModel(lib.LassoCV(**TIGHT)),
        SelectFromModel(lib.ElasticNetCV(l1_ratio=[0.5, 1], **TIGHT)),
        RFE(lib.Lasso(0.01, **TIGHT), n_features_to_select=4),
        RFECV(lib.ElasticNet(0.001, **TIGHT), cv=3),
    ]
    return [selector.fit(FRAME, SERIES).transform(FRAME) for selector in chosen]


def ensembles(lib):
    model = lib.Lasso(0.01, **TIGHT)
    wholes = [
        BaggingRegressor(model, 3, random_state=0),
        StackingRegressor([("lasso", model)], lib.LassoCV(cv=TimeSeriesSplit(3), **TIGHT)),
        TransformedTargetRegressor(model, func=np.log, inverse_func=np.exp),
    ]
    return [whole.fit(X, y).predict(X) for whole in wholes]


def routed_metadata(lib):
    weights, groups = 1 + np.arange(len(y)) % 3, np.arange(len(y)) % 7
    with sklearn.config_context(enable_metadata_routing=True):
        model = lib.Lasso(0.1, **TIGHT).set_fit_request(sample_weight=True)
        model.set_score_request(sample_weight=False)
        scores = cross_validate(model, X, y, params={"sample_weight": weights})["test_score"]
        return scores, lib.LassoCV(cv=GroupKFold(3), **TIGHT).fit(X, y, groups=groups).mse_path_


SCRIPTS = [unchecked, column_target, several_targets, precomputed, warm_starts, grid_search]


@pytest.mark.parametrize("script", [*SCRIPTS, selectors, ensembles, routed_metadata])
def test_a_script_needs_only_its_import_changed(script):
    for ours, theirs in zip(script(kw), script(linear_model), strict=True):
        assert np.shape(ours) == np.shape(theirs)
        assert_allclose(ours, theirs, rtol=1e-5, atol=1e-5)


def test_a_column_target_survives_a_file(tmp_path):
    kw.Lasso(0.1).fit(X, y[:, None]).save(tmp_path / "model.json")
    assert kw.load(tmp_path / "model.json").intercept_.shape == (1,)
