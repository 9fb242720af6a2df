"""The parameters that shape a model, and what a fitted one reports."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline

from knotwork import Earth
from tests.mars.problems import friedman, rms

X, Y = friedman(500)


@pytest.mark.parametrize("limit", [1, 2, 3, 8, 21])
def test_max_terms_counts_real_terms(limit):
    model = Earth(max_terms=limit, max_degree=2, thresh=0, enable_pruning=False).fit(X, Y)
    assert model.coef_.shape == (1, limit)
    assert "max_terms" in model.stop_reason_


def test_the_default_limit_does_not_bind():
    assert "max_terms" not in Earth(max_degree=2).fit(X, Y).stop_reason_


def test_max_degree_and_allowed_interactions():
    assert Earth(max_degree=1).fit(X, Y).terms_["degree"].max() == 1
    assert ["x0", "x1"] in Earth(max_degree=2).fit(X, Y).anova_["variables"].tolist()
    model = Earth(max_degree=3, interactions=[[0, 2], ["x1", "x3"]], enable_pruning=False).fit(X, Y)
    pairs = {tuple(names) for names in model.anova_["variables"] if len(names) > 1}
    assert pairs <= {("x0", "x2"), ("x1", "x3")}
    assert ["x4"] in model.anova_["variables"].tolist()


def test_linvars_enter_as_lines():
    for model in (Earth(linvars=[3, "x4"]).fit(X, Y), Earth().fit(X, Y, linvars=[3, 4])):
        factors = model.factors_.to_pandas()
        assert factors[factors.variable.isin(["x3", "x4"])].kind.tolist() == ["linear"] * 2
    everything = Earth(linvars=range(10), thresh=0, enable_pruning=False).fit(X, Y)
    assert_allclose(everything.predict(X), LinearRegression().fit(X, Y).predict(X))


def test_without_linear_terms_a_line_is_a_hinge():
    x = np.arange(50.0).reshape(-1, 1)
    model = Earth(allow_linear=False).fit(x, 2 * x[:, 0])
    assert_allclose(model.predict([[-5], [60]]), [0, 120], atol=1e-10)


def test_spans_bound_the_knots():
    x = np.arange(100.0).reshape(-1, 1)
    y = np.random.default_rng(0).normal(size=100)
    model = Earth(endspan=20, minspan=7, thresh=0, enable_pruning=False).fit(x, y)
    knots = np.unique(model.factors_["knot"])
    assert knots[0] >= 20
    assert knots[-1] <= 79
    assert_array_equal(np.diff(knots), 7)
    assert Earth(endspan=-1, minspan=-1).fit(X, Y).summary() == Earth().fit(X, Y).summary()


def test_nprune_caps_the_pruned_size():
    assert Earth(nprune=5).fit(X, Y).coef_.size == 5


def test_the_fast_queue_is_close_and_with_room_for_all_exact():
    full = Earth(max_degree=2).fit(X, Y)
    assert Earth(max_degree=2, use_fast=True, fast_K=999).fit(X, Y).gcv_ == full.gcv_
    assert Earth(max_degree=2, use_fast=True, fast_K=3).fit(X, Y).gcv_ < 1.2 * full.gcv_


def test_cross_validation_equals_real_refits():
    folds = KFold(4, shuffle=True, random_state=0)
    settings = {"max_terms": 9, "thresh": 0, "max_degree": 2}
    trace = Earth(cv=folds, **settings).fit(X, Y).pruning_trace()
    errors = np.zeros(len(trace["terms"]))
    for train, test in folds.split(X):
        for at, size in enumerate(trace["terms"]):
            model = Earth(nprune=size, enable_pruning=False, **settings).fit(X[train], Y[train])
            errors[at] += np.sum((model.predict(X[test]) - Y[test]) ** 2)
    assert_allclose(trace["cv_rsq"], 1 - errors / errors[-1], atol=1e-10)
    assert trace["selected"].argmax() == errors.argmin()


def test_grouped_folds_see_through_repeated_rows():
    x, y, groups = (np.repeat(each, 5, axis=0) for each in (X[:100], Y[:100], np.arange(100)))
    assert Earth(cv=5).fit(x, y, groups=groups).coef_.size < Earth(cv=5).fit(x, y).coef_.size


def test_bounds_and_held_inputs():
    far = 10 * X - 5
    free = Earth(max_degree=2).fit(X, Y)
    bounded = Earth(max_degree=2, bounds=(0, 25)).fit(X, Y)
    assert_array_equal(bounded.predict(far), np.clip(free.predict(far), 0, 25))
    held = Earth(max_degree=2, clip_inputs=True).fit(X, Y)
    assert_array_equal(held.predict(far), free.predict(np.clip(far, X.min(axis=0), X.max(axis=0))))
    assert_array_equal(held.predict_deriv(X + 2), 0)
    assert_allclose(sum(bounded.contributions(far).values()), bounded.predict(far), atol=1e-9)


def test_steps_fit_a_tree():
    x = np.random.default_rng(0).integers(0, 10, (800, 3)).astype(float)
    y = np.where(x[:, 0] > 6, 10.0, np.where(x[:, 1] > 3, 2, 0))
    model = Earth(basis="step", max_degree=2).fit(x, y)
    assert model.terms_["term"].tolist() == ["(intercept)", "[x0 > 6]", "[x0 <= 6] * [x1 > 3]"]
    assert_allclose(model.predict(x), y, atol=1e-12)


def test_smoothing_makes_the_derivative_continuous():
    x = np.linspace(0, 6, 300).reshape(-1, 1)
    fine = np.linspace(-1, 7, 20_000).reshape(-1, 1)
    rough, smooth = (Earth(smooth=flag).fit(x, np.sin(x[:, 0])) for flag in (False, True))
    assert np.abs(np.diff(rough.predict_deriv(fine).ravel())).max() > 0.1
    assert np.abs(np.diff(smooth.predict_deriv(fine).ravel())).max() < 0.005
    assert rms(smooth.predict(x) - np.sin(x[:, 0])) < 0.05


def test_importance_finds_the_columns_that_matter():
    model = Earth(max_degree=2, feature_importance_type=("gcv", "rss", "nb_subsets")).fit(X, Y)
    for shares in model.feature_importances_.values():
        assert shares.sum() == pytest.approx(1)
        assert set(np.argsort(shares)[-5:]) == set(range(5))
    assert_array_equal(
        Earth(max_degree=2).fit(X, Y).feature_importances_, model.importances_["gcv"]
    )


def test_a_py_earth_script_runs():
    model = Earth(max_degree=2, max_terms=30, penalty=3.0, minspan_alpha=0.5, verbose=0)
    model.fit(X, Y, xlabels=list("abcdefghij"))
    assert_allclose(model.transform(X) @ model.coef_[0], model.predict(X))
    assert model.rsq_ == pytest.approx(model.score(X, Y))
    assert model.predict_deriv(X, ["a", 3]).shape == (500, 2, 1)
    assert model.stop_reason_ in model.trace()
    assert "h(d - " in model.summary()
    pipeline = make_pipeline(Earth(), LinearRegression()).set_output(transform="pandas")
    assert pipeline.fit(X, Y)[-1].feature_names_in_[0] == "(intercept)"


def test_dates_print_as_dates_and_take_knots():
    frame = pd.DataFrame({"day": pd.date_range("2021-01-01", periods=200)})
    y = np.maximum(np.arange(200) - 59.0, 0)
    model = Earth(knots={"day": pd.to_datetime(["2021-03-01"])}).fit(frame, y)
    assert "h(day - 2021-03-01)" in model.summary()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("max_terms", 0), ("max_terms", 10**9), ("max_degree", -1), ("penalty", -1)],
        *[("thresh", np.nan), ("endspan_alpha", 1), ("minspan", 0), ("cv", 1), ("cv", 501)],
        *[("bounds", (2, 1)), ("bounds", (np.nan, 1)), ("knots", {0: [np.inf]}), ("basis", "x")],
        *[("linvars", ["absent"]), ("interactions", [[0, 99]]), ("offset", "absent")],
    ],
)
def test_bad_parameters_are_named(name, value):
    with pytest.raises(ValueError, match=name):
        Earth(**{name: value}).fit(X, Y)
