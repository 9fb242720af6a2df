"""Each family's export against its own `predict`."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone, is_classifier

import knotwork as kw
from tests.export.engines import DIALECTS, TARGETS, check, functions, run, select
from tests.export.tables import cuts, probes, survey

pytestmark = pytest.mark.filterwarnings("ignore:column .* has a:UserWarning")
everywhere = pytest.mark.parametrize("target", TARGETS)

MODELS = {
    "earth": kw.Earth(max_degree=2, max_terms=50),
    "smooth": kw.Earth(max_degree=2, smooth=True, clip_inputs=True),
    "steps": kw.Earth(max_degree=2, basis="step", bounds=(6, 15)),
    "lines": kw.Earth(linvars=["depth", "lag"], bounds=(None, 12), clip_inputs=True),
    "poisson": kw.Earth(family="poisson", offset="slope", clip_inputs=True),
    "gamma": kw.Earth(family="gamma", bounds=(1, 30)),
    "responses": kw.Earth(),
    "logistic": kw.EarthClassifier(max_degree=2),
    "softmax": kw.EarthClassifier(),
    "cubist": kw.Cubist(),
    "committee": kw.Cubist(n_committees=3, extrapolation=0.5, bounds=(6, 15)),
    "searched": kw.CubistCV(n_committees=(1, 2), neighbors=(0,), cv=2),
    "m5": kw.M5(bounds=(6, None)),
    "tree": kw.TreeRegressor(min_samples_leaf=3),
    "classes": kw.TreeClassifier(min_samples_leaf=4),
}
LINEAR = [
    kw.Lasso(0.01),
    kw.ElasticNetCV(alphas=5, cv=2),
    kw.GroupLasso(0.01),
    kw.FusedLasso(0.01, 0.01),
    kw.GeneralizedLasso(alpha=0.01),
]


@cache
def fitted(name, gaps):
    model, (X, y) = clone(MODELS[name]), survey(gaps)
    if is_classifier(model):
        y = y + np.random.default_rng(0).normal(size=len(y))
        bins = np.quantile(y, [0.4] if name == "logistic" else [0.3, 0.7])
        y = np.array(["low", "mid", "top"])[np.digitize(y, bins)]
    model.fit(X, np.column_stack([y, np.sqrt(y)]) if name == "responses" else y)
    assert cuts(model)
    return model, probes(model, X)


@everywhere
@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize("name", MODELS)
def test_export_agrees_with_predict(name, gaps, target):
    check(target, *fitted(name, gaps))


@everywhere
@pytest.mark.parametrize("model", LINEAR, ids=lambda model: type(model).__name__)
def test_linear_models(model, target):
    X, y = survey(gaps=False)
    X = X.drop(columns="sampled")
    model = clone(model).fit(X, y)
    check(target, model, probes(model, X, gaps=False))


@everywhere
def test_a_gap_that_predict_refuses_gives_no_number(target):
    X, y = survey(gaps=False)
    X = X[["depth", "soil"]]
    model = kw.Lasso(0.01).fit(X, y)
    rows = pd.DataFrame({"depth": [np.nan, 1.0], "soil": ["clay", None]})
    if target == "python":
        for row, name in zip(rows.to_dict("records"), rows, strict=True):
            with pytest.raises(ValueError, match=f"'{name}' has a missing value"):
                functions(model)["predict"](row)
    else:
        assert select(target, [model.to_sql(target)], rows) == [[None, None]]


@everywhere
@pytest.mark.parametrize("degree", range(4))
def test_trend_filter(degree, target):
    X, y = survey(gaps=False)
    model = kw.TrendFilter(degree=degree, fusion=0.1).fit(X[["depth"]], y)
    knots = model.knots_
    rows = np.concatenate([knots, np.nextafter(knots, np.inf), X.depth * 2 - 50])
    check(target, model, pd.DataFrame({"depth": rows}))


@everywhere
@pytest.mark.parametrize("model", [kw.Earth(), kw.Cubist(), kw.TreeClassifier()], ids=repr)
def test_empty_rows_and_columns_in_training(model, target):
    x = np.where(np.arange(200) % 5, np.arange(200.0), np.nan)
    X = pd.DataFrame({"x": x, "void": np.nan})
    model = clone(model).fit(X, np.nan_to_num(x // 50, nan=9))
    check(target, model, X.assign(void=np.where(np.arange(200) % 2, 1.0, np.nan)))


@everywhere
@pytest.mark.parametrize("model", [kw.Earth(), kw.Cubist(), kw.M5(), kw.Lasso()], ids=repr)
def test_constant_target(model, target):
    X = pd.DataFrame({"x": np.arange(30.0)})
    check(target, clone(model).fit(X, np.full(30, 2.5)), X)


@everywhere
def test_a_row_that_no_rule_covers_gets_the_mean(target, tmp_path):
    X, path = pd.DataFrame({"x": np.arange(200.0)}), tmp_path / "model.json"
    kw.Cubist().fit(X, np.abs(X.x - 80)).save(path)
    document = json.loads(path.read_text())
    del document["model"]["members"][0][1:]
    path.write_text(json.dumps(document))
    model = kw.load(path)
    assert document["model"]["mean"] in model.predict(X)
    check(target, model, X)


@everywhere
def test_a_log_link_far_out_raises_no_error(target):
    X = pd.DataFrame({"x": np.linspace(0, 3, 100)})
    model = kw.Earth(family="poisson", linvars=["x"]).fit(X, np.exp(X.x))
    numbers, _ = run(target, model, pd.DataFrame({"x": [-1e6, 1e6]}))
    assert numbers[0] < 1e-320
    assert numbers[1] > 1e308


@everywhere
@settings(max_examples=10)
@given(st.lists(st.floats(-1e300, 1e300), min_size=20, max_size=60, unique=True))
def test_thresholds_and_values_are_exact_at_any_size(target, values):
    x = np.unique(values)
    X = pd.DataFrame({"x": x})
    model = kw.TreeRegressor().fit(X, np.arange(len(x)) / 7)
    limits = np.array([limit for _, limit in cuts(model)])
    rows = pd.DataFrame({"x": [*x, *limits, *np.nextafter(limits, np.inf)]})
    np.testing.assert_array_equal(run(target, model, rows)[0][:, 0], model.predict(rows))


@pytest.mark.parametrize("dialect", DIALECTS)
def test_the_expression_is_one_operand_and_takes_a_table(dialect):
    X, y = survey(gaps=False)
    model = kw.Lasso(0.01).fit(X[["depth", "visits"]].to_numpy(), y)
    sql = model.to_sql(dialect, table="t", columns={"x0": "depth", "x1": "visits"})
    [doubled] = select(dialect, [f"(SELECT 2 * {sql} FROM (SELECT 0 AS depth) AS other)"], X)
    np.testing.assert_allclose(doubled, 2 * model.predict(X[["depth", "visits"]]), rtol=1e-12)
