"""Models go from Python to Rust and back, and give the same bits."""

import json
import subprocess

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import knotwork
from tests.contracts.subjects import every, mixed_table
from tests.deploy.soil import points
from tests.subject import scores


@pytest.fixture
def run(examples, tmp_path):
    """Give lines of text to the `predict` example."""

    def run(model, lines, *arguments):
        model.save(tmp_path / "model.json")
        command = [examples["predict"], tmp_path / "model.json", *arguments]
        return subprocess.run(command, input="\n".join(lines), capture_output=True, text=True)

    return run


@pytest.fixture
def answers(run):
    """What Rust says of each row of a frame."""

    def answers(model, table, *arguments):
        rows = table.astype(object).where(table.notna(), None).to_dict("records")
        done = run(model, [json.dumps(row, default=str) for row in rows], *arguments)
        assert done.returncode == 0, done.stderr
        return [json.loads(line) for line in done.stdout.splitlines()]

    return answers


@every
@pytest.mark.filterwarnings("ignore:column")
def test_rust_scores_a_python_model_bit_for_bit(subject, answers):
    X, y = mixed_table(subject)
    new = mixed_table(subject, rows=40, seed=5)[0]
    if subject.tags.input_tags.string:
        new.loc[3, "soil"] = "Löss"
    if subject.tags.input_tags.allow_nan:
        X.loc[::9, "v1"] = new.loc[::4, "v1"] = new.loc[::5, "v0"] = np.nan
        new = new.reindex(range(41))
    model = subject.new().fit(X, y)
    found = answers(model, new.iloc[:, ::-1].assign(id="unused"))
    if hasattr(model, "predict_proba"):
        shares = [[row["probabilities"][label] for label in model.classes_] for row in found]
        assert_array_equal(shares, model.predict_proba(new))
        assert_array_equal([row["prediction"] for row in found], model.predict(new))
    elif hasattr(model, "predict"):
        assert_array_equal(np.array(found, dtype=float), model.predict(new))
    else:
        assert_array_equal([row["log_density"] for row in found], model.score_samples(new))
        np.testing.assert_allclose([row["density"] for row in found], model.pdf(new), rtol=1e-15)


@pytest.mark.parametrize("name", ["Earth", "Cubist", "M5", "Loess", "KernelRegression"])
def test_intervals_are_the_same(name, answers):
    X, y = points()
    model = getattr(knotwork, name)()
    if hasattr(model, "calibrate"):
        model.fit(X, y).calibrate(X, y)
    else:
        model.fit(X[["height", "rain"]], y)
    found = answers(model, X, "0.8")
    assert_array_equal([row["interval"] for row in found], model.predict_interval(X, level=0.8))
    assert_array_equal([row["prediction"] for row in found], model.predict(X))


def test_dates_and_several_responses_are_the_same(answers):
    X, y = points()
    X["day"] = pd.Timestamp("2020-01-01", tz="Asia/Kolkata") + pd.to_timedelta(y.round(3), "D")
    X["day"] = X["day"].dt.round("ms")
    model = knotwork.Earth().fit(X, np.c_[y, y**2]).calibrate(X, np.c_[y, y**2])
    assert "day" in model.summary()
    found = answers(model, X, "0.9")
    assert_array_equal([row["prediction"] for row in found], model.predict(X))
    assert_array_equal([row["interval"] for row in found], model.predict_interval(X, level=0.9))


def test_python_scores_a_rust_model_of_each_family_bit_for_bit(examples, tmp_path):
    done = subprocess.run([examples["fit"], tmp_path], capture_output=True, check=True)
    printed = json.loads(done.stdout)
    rows = pd.DataFrame(printed["rows"])
    families = set()
    for name, expected in printed["predictions"].items():
        model = knotwork.load(tmp_path / f"{name}.json")
        assert type(model) is getattr(knotwork, name)
        assert_array_equal(scores(model, rows).ravel(), expected)
        families.add(type(model).__module__.split(".")[1])
    assert families == {"mars", "trees", "density", "smoothing", "lasso", "signal"}


def test_the_example_warns_once_and_stops_at_a_bad_line(run):
    model = knotwork.Earth().fit(*points())
    unseen = '{"height": 1, "rain": 500, "cover": 77}'
    done = run(model, [unseen, "", unseen, '{"height": 1, "rain": "wet", "cover": 1}', unseen])
    assert done.returncode == 1
    assert len(done.stdout.splitlines()) == 2
    warning, error = done.stderr.splitlines()
    assert warning.startswith('warning: column "cover"')
    assert error.startswith('error: line 4: column "rain"')


def test_json_rows_as_other_programs_write_them(run):
    policies = [2**60 + 1, 2**60 + 2]
    X = pd.DataFrame({"policy": pd.Categorical(policies), "start": pd.Timestamp("2020-01-01")})
    model = knotwork.TreeRegressor().fit(X, [1, 2])
    rows = [json.dumps({"policy": policy, "start": "2020-01-01"}) for policy in policies]
    done = run(model, ["\ufeff" + rows[0] + "\r", rows[1]])
    assert (done.stdout.split(), done.stderr) == (["1.0", "2.0"], "")
    for start, message in [
        (1577836800000, 'column "start" has 1577836800000; an ISO 8601 date'),
        (np.nan, "write null for a gap"),
    ]:
        assert message in run(model, [json.dumps({"policy": 1, "start": start})]).stderr
