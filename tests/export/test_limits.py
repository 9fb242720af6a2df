"""Models larger than an engine's limits on depth and arguments, and those that are refused."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

import knotwork as kw
from tests.export.engines import DIALECTS, TARGETS, check, select
from tests.export.tables import survey

everywhere = pytest.mark.parametrize("target", TARGETS)


@cache
def committee():
    X, y = survey(gaps=True)
    X = X[["depth", "slope", "visits", "soil"]]
    return kw.Cubist(n_committees=100).fit(X, y), X


@everywhere
def test_a_hundred_committees(target):
    model, X = committee()
    assert len(model.rules_["rule"]) > 200
    check(target, model, X)


def test_duckdb_reads_each_column_of_a_large_committee_once():
    X, y = survey(gaps=True)
    # The subquery's own names must hide no column.
    X = X.rename(columns={"slope": "v0", "visits": "V_1"})
    model = kw.Cubist(n_committees=100).fit(X, y)
    sql = model.to_sql()
    assert sql.startswith("(SELECT")
    assert sql.count('"v0"') <= 3
    rows = pd.concat([X[:150], X[:50], X[:1].reindex([-1])], ignore_index=True)
    check("duckdb", model, rows)
    assert "SELECT" not in kw.Cubist(n_committees=3).fit(X, y).to_sql()


@everywhere
def test_more_terms_than_an_expression_may_be_deep(target):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(20, 1200)), dtype=np.float32).add_prefix("band")
    model = kw.ElasticNet(1.0, l1_ratio=0.0).fit(X, rng.normal(size=20))
    assert model.coef_.all()
    check(target, model, X)


@everywhere
def test_a_tree_as_deep_as_it_has_rows(target):
    X = pd.DataFrame({"x": np.arange(1200.0)})
    model = kw.TreeRegressor().fit(X, np.arange(1200) % 2)
    assert model.depth_ > 1000
    check(target, model, X)


@everywhere
def test_a_full_tree_on_dates(target):
    X = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=512)})
    model = kw.TreeRegressor().fit(X, np.arange(512))
    assert (model.depth_, model.n_leaves_) == (9, 512)
    check(target, model, X)


# DuckDB does not limit the number of arguments.
@pytest.mark.parametrize("dialect", [each for each in DIALECTS if each != "duckdb"])
def test_more_classes_than_a_function_has_arguments(dialect, tmp_path):
    # Class k scores k x - k² / 2, which is greatest for the k nearest to x.
    X, path, count = pd.DataFrame({"x": np.arange(150.0)}), tmp_path / "model.json", 150
    kw.EarthClassifier(linvars=["x"]).fit(X, X.x // 50).save(path)
    document = json.loads(path.read_text())
    k = np.arange(count)
    document["model"] |= {
        "outputs": k.astype(str).tolist(),
        "priors": [1 / count] * count,
        "coefficients": [*(-(k**2) / 2), *k.tolist()],
        "effects": [],
    }
    document["python"] |= {"classes": k.tolist(), "classes_dtype": "l"}
    path.write_text(json.dumps(document))
    model = kw.load(path)
    labels, shares = select(dialect, [model.to_sql(dialect, output=at) for at in (None, 140)], X)
    assert labels == model.predict(X).tolist() == k.tolist()
    np.testing.assert_allclose(shares, model.predict_proba(X)[:, 140], rtol=1e-12, atol=1e-300)


@pytest.mark.parametrize("method", ["to_sql", "to_python"])
@pytest.mark.parametrize(
    ("model", "message"),
    [
        (kw.Cubist(neighbors=3), r"neighbour correction \(neighbors=3\)"),
        (kw.CubistCV(n_committees=(1,), neighbors=(5,), cv=2), r"neighbors=5"),
        (kw.KernelDensity(), "KernelDensity has no formula"),
        (kw.Loess(), "Loess has no formula"),
    ],
)
def test_models_that_need_their_training_rows_are_refused(model, message, method):
    X, y = survey(gaps=False)
    with pytest.raises(ValueError, match=message):
        getattr(model.fit(X[["depth"]], y), method)()


def test_bad_arguments_are_named():
    X, y = survey(gaps=False)
    X = X[["depth"]]
    one, two = kw.Earth().fit(X, y), kw.Earth().fit(X, np.column_stack([y, -y]))
    classes = kw.TreeClassifier(max_depth=1).fit(X, np.where(y > 10, "a", "b"))
    for model, arguments, message in [
        (one, {"dialect": "oracle"}, 'dialect must be "duckdb", .* but is "oracle"'),
        (one, {"output": 1}, "output must be .* but is 1"),
        (one, {"output": -1}, "output must be .* but is -1"),
        (two, {}, "one of the model's 2 outputs"),
        (classes, {"output": 0}, "output must be one of the classes"),
        (one, {"columns": {"dept": "d"}}, 'columns must be .* but is "dept"'),
        (one, {"columns": {"depth": ""}}, 'no name ""'),
        (one, {"table": "a\0"}, "no name"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.to_sql(**arguments)
    with pytest.raises(TypeError, match="columns must map"):
        one.to_sql(columns=["depth"])
    with pytest.raises(NotFittedError):
        kw.Earth().to_sql()
