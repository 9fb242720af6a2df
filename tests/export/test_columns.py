"""Names, levels, labels and column types."""

import datetime as dt
import subprocess
import sys
from contextlib import closing
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import knotwork as kw
from tests.export.engines import DIALECTS, TARGETS, check, connect, functions, run, select

pytestmark = pytest.mark.filterwarnings("ignore:column .* has a:UserWarning")
everywhere = pytest.mark.parametrize("target", TARGETS)

AWKWARD = [
    *["it's", 'a "b"', "`c`", "[d]", "back\\slash", "ends\\", "new\nline", "tab\t", " pad "],
    *["select", "true", "NULL", "-- e", "/* f", "g;", "100%", "%s", "?", ":h", "$1", "$$", "{i}"],
    *["Größe", "土壌", "🌱", "no\u00a0break", "line\u2028end", "a.b", "row", "cell", '"""'],
]


def memoriser(values):
    """A frame of ``values``, and a tree that predicts the position of each."""
    X = pd.DataFrame({"c": values})
    return X, kw.TreeRegressor().fit(X, np.arange(len(X)))


def score(dialect, model, values):
    """The model on SQL ``values`` that no frame can hold."""
    with closing(connect(dialect)) as database:
        query = f"SELECT {model.to_sql(dialect)} FROM (SELECT {{}} AS c) AS t"
        return [database.execute(query.replace("{}", value)).fetchone()[0] for value in values]


@everywhere
def test_awkward_names(target):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(80, len(AWKWARD))), columns=AWKWARD)
    model = kw.Lasso(1e-3).fit(X, X.sum(axis=1))
    assert model.coef_.all()
    check(target, model, X)


@everywhere
def test_awkward_levels_and_labels(target):
    levels = [*AWKWARD, "", "a", "A", "a ", "nan", "NaN", "1", "01", "1.0", "True"]
    # With one row for each level, the column would be an identifier, and not be split.
    X = pd.DataFrame({"c": levels * 2})
    model = kw.TreeClassifier().fit(X, X.c)
    assert model.predict(X).tolist() == levels * 2
    check(target, model, pd.DataFrame({"c": [*levels, "unseen", "001", "TRUE", None]}))


@everywhere
@settings(max_examples=10)
@given(st.lists(st.text(st.characters(codec="utf-8", min_codepoint=1), min_size=1), min_size=2))
def test_any_text(target, texts):
    X = pd.DataFrame({texts[0]: texts})
    check(target, kw.TreeRegressor().fit(X, np.arange(len(X))), X)


@everywhere
def test_a_null_character_in_a_level(target):
    X, model = memoriser(["a", "a\0b", "\0", "b"])
    check(target, model, X.iloc[[0, 3]] if target == "postgresql" else X)


@everywhere
@pytest.mark.parametrize("labels", [[-3, 10, 2], [False, True], [0.0, 1.0], ["1", "2"]], ids=str)
@pytest.mark.parametrize("estimator", [kw.TreeClassifier, kw.EarthClassifier])
def test_labels_keep_their_type(estimator, labels, target):
    X = pd.DataFrame({"x": np.arange(120.0)})
    check(target, estimator().fit(X, np.repeat(labels, 120 // len(labels))), X)


@everywhere
@pytest.mark.parametrize(
    ("trained", "given"),
    [
        (pd.Categorical([1, 2, 10]), [10, 2, 1, 7]),
        (pd.Categorical([1, 2, 10]), [10.0, 2.0, 1.0, 1.5, np.nan]),
        (pd.Categorical([1, 2, 10]), ["10", "2", "1", "02", "10.0"]),
        (pd.Categorical([0.1, 0.25, 1e-7]), [1e-7, 0.25, 0.1, 0.3]),
        (pd.Categorical([2**60, 2**60 + 1, 5]), pd.Categorical([2**60 + 1, 2**60, 5])),
        (["007", "010", "x"], [10, 7, 8]),
        (["007", "010", "x"], ["10", "010", "x"]),
        (["a", "b", "c"], pd.Categorical(["c", "z", "b"])),
        ([False, True], [1, 0, 2]),
        ([False, True], ["True", "False", "true"]),
        (np.arange(4) + 0.5, np.arange(6, dtype=np.int16)),
        (np.arange(4) / 10, (np.arange(8) / 20).astype(np.float32)),
        (2**60 + 1024 * np.arange(3), 2**60 + 50 * np.arange(40)),
    ],
)
def test_columns_of_another_type(trained, given, target):
    check(target, memoriser(trained)[1], pd.DataFrame({"c": given}))


@everywhere
@pytest.mark.parametrize("zone", [None, "Asia/Kolkata"])
def test_dates_to_the_microsecond(zone, target):
    steps = pd.to_timedelta(np.arange(999_990, 1_000_010), "us")
    days = ["1950-03-01", "1969-12-31 23:59:59", "2024-02-29 23:59:59"]
    X, model = memoriser(np.concatenate([pd.Timestamp(day, tz=zone) + steps for day in days]))
    check(target, model, X)


@pytest.mark.parametrize("target", ["duckdb", "sqlite", "python"])
def test_dates_to_the_nanosecond(target):
    X, model = memoriser(pd.to_datetime(10**18 + 400 * np.arange(20), unit="ns"))
    check(target, model, X)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_plain_dates_decimals_and_nan(dialect):
    typed = dialect != "sqlite"
    _, model = memoriser(pd.to_datetime(["2020-01-01", "2020-01-02", "9999-12-31"]))
    days = [f"{'DATE' * typed} '{day}'" for day in ("2020-01-02", "2020-01-01", "9999-12-31")]
    assert score(dialect, model, days) == [1, 0, 2]
    _, model = memoriser(pd.Categorical([1, 2, 2.5]))
    assert score(dialect, model, ["2.50", "2.00", "1.000"]) == [2, 1, 0]
    nan = "CAST('NaN' AS float8)" if typed else "NULL"
    assert score(dialect, model, [nan]) == [None]
    _, model = memoriser([1, 2, 2.5, np.nan])
    assert score(dialect, model, ["2.50", "2.00", "1.000", nan]) == [2, 1, 0, 3]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_levels_that_are_single_floats_match(dialect):
    X = pd.DataFrame({"c": pd.Categorical(np.float32([0.1, 0.2, 0.3]))})
    check(dialect, kw.TreeRegressor().fit(X, [0, 1, 2]), X)


def test_empty_text_among_numbers_is_a_gap_in_sqlite():
    # SQLite's shell imports the gaps of a CSV file so.
    model = kw.TreeRegressor().fit(pd.DataFrame({"c": [0, 1, np.nan]}), [0, 1, 2])
    rows = pd.DataFrame({"c": ["0", "1", ""]})
    assert select("sqlite", [model.to_sql("sqlite")], rows) == [[0, 1, 2]]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_an_absent_column_is_an_error(dialect):
    with pytest.raises(Exception, match=r"no such column|not found|does not exist"):
        select(dialect, [memoriser([1, 2])[1].to_sql(dialect)], pd.DataFrame({"other": [1]}))


@pytest.mark.parametrize("dialect", DIALECTS)
def test_names_that_the_engine_confuses_are_refused_until_renamed(dialect):
    names = ["x" * 63 + end for end in "ab"] if dialect == "postgresql" else ["ph", "pH"]
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 2)), columns=names)
    model = kw.Lasso(1e-3).fit(X, X @ [1, 2])
    with pytest.raises(ValueError, match="cannot tell the column"):
        model.to_sql(dialect)
    renamed = {names[1]: "second"}
    [found] = select(dialect, [model.to_sql(dialect, columns=renamed)], X.rename(columns=renamed))
    np.testing.assert_allclose(found, model.predict(X), rtol=1e-12)


def test_python_reads_plain_and_numpy_values():
    predict = functions(memoriser(pd.to_datetime(["2020-01-01", "2020-01-02"]))[1])["predict"]
    late = dt.datetime(2020, 1, 1, 5, tzinfo=dt.timezone(dt.timedelta(hours=-10)))
    for value in (dt.date(2020, 1, 2), late, "2020-01-02", np.datetime64("2020-01-02"), 1.6e9):
        assert predict([value]) == 1
    predict = functions(memoriser(pd.to_timedelta([-1.5, 2.5], "s"))[1])["predict"]
    values = (dt.timedelta(seconds=0.5), np.timedelta64(501, "ms"))
    assert [predict([value]) for value in values] == [0, 1]
    predict = functions(memoriser([1.0, 2.0])[1])["predict"]
    assert predict([Decimal("1.6")]) == predict(np.array([2])) == predict(pd.Series({"c": 2})) == 1
    with pytest.raises(ValueError, match="'c' has inf"):
        predict([np.float32("inf")])
    for text in ("inf", "n/a"):
        with pytest.raises(ValueError, match=f"'c' has '{text}'"):
            predict([text])
    with pytest.raises(ValueError, match="lacks the column 'c'"):
        predict({"d": 1})
    with pytest.raises(ValueError, match="the row has 2 values"):
        predict([1, 2])


def test_python_source_needs_no_packages(tmp_path):
    X, model = memoriser(["clay", "Größe"])
    script = tmp_path / "model.py"
    script.write_text(model.to_python() + "print(predict({'c': 'Größe'}))", encoding="utf-8")
    printed = subprocess.check_output([sys.executable, "-I", "-S", script])
    assert float(printed) == run("python", model, X)[0][1, 0] == 1
