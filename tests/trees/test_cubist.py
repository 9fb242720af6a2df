"""Cubist's options and tables, and the inputs that trouble other implementations."""

import json
import pickle
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_friedman1

from knotwork import M5, Cubist, Table, load
from tests.trees.tables import mixed

X, y = mixed(0, 600)
NEW = mixed(1, 100)[0]


def rmse(model, X, y):
    return np.sqrt(np.mean((model.predict(X) - y) ** 2))


def test_one_unseen_level_leaves_the_other_rows_alone():
    model = Cubist(n_committees=3, neighbors=3).fit(X, y)
    with pytest.warns(UserWarning, match="soil") as caught:
        predicted = model.predict(NEW.assign(soil=["z", *NEW.soil[1:]]))
    assert len(caught) == 1
    assert_array_equal(predicted[1:], model.predict(NEW)[1:])
    assert predicted[0] == model.predict(NEW.assign(soil=X.soil.mode()[0]))[0]


def test_awkward_names_and_levels_change_nothing():
    names = {"v0": "y", "v1": "sample_id", "v2": "case weight", "soil": "rule"}
    levels = dict(zip("abcde", ["a,b", "Löss", "?", "N/A", ""], strict=True))
    plain, target = mixed(2, 600, levels=5)
    awkward = plain.assign(soil=plain.soil.map(levels)).rename(columns=names)
    model = Cubist(n_committees=3, neighbors=3).fit(awkward, target)
    expected = Cubist(n_committees=3, neighbors=3).fit(plain, target).predict(plain)
    assert_allclose(model.predict(awkward), expected, atol=1e-12)
    assert list(model.coeffs_) == ["(Intercept)", *names.values(), "committee", "rule_"]
    assert '"a,b"' in model.summary()


@pytest.mark.parametrize(
    ("x_times", "x_plus", "y_times"), [(1, 0, 1e-3), (1e-3, 0, 1), (1, 1e4, 1)]
)
def test_units_do_not_change_the_model(x_times, x_plus, y_times):
    numbers, target = make_friedman1(2000, noise=0.3, random_state=0)
    numbers = numbers.round(2)
    expected = Cubist(n_committees=10, neighbors=5).fit(numbers[:1500], target[:1500])
    moved = numbers * x_times + x_plus
    model = Cubist(n_committees=10, neighbors=5).fit(moved[:1500], target[:1500] * y_times)
    assert_array_equal(model.rules_["rows"], expected.rules_["rows"])
    assert_allclose(model.predict(moved) / y_times, expected.predict(numbers), atol=1e-7)


@pytest.mark.parametrize("rows", [5, 100])
def test_rules_without_conditions_are_in_every_table(rows):
    x = np.arange(float(rows))[:, None]
    model = Cubist(n_committees=3).fit(x, 2 * x[:, 0])
    for table in (model.rules_, model.splits_, model.coeffs_):
        assert table["committee"].tolist() == [1, 2, 3]
    assert model.splits_["variable"].tolist() == [""] * 3
    assert model.summary().count("if always") == 3
    assert model.rule_membership(x).all()
    assert_allclose(model.predict(x), 2 * x[:, 0], atol=1e-9)


@pytest.mark.parametrize("neighbors", [0, 1, 9])
def test_other_sizes_need_no_refit(neighbors):
    expected = Cubist(n_committees=3, neighbors=neighbors).fit(X, y).predict(NEW)
    for fitted_with in (None, 5):
        model = Cubist(n_committees=10, neighbors=fitted_with).fit(X, y)
        assert_array_equal(model.predict(NEW, n_committees=3, neighbors=neighbors), expected)
    loaded = pickle.loads(pickle.dumps(model))
    assert_array_equal(loaded.predict(NEW, n_committees=3, neighbors=neighbors), expected)


def test_a_file_holds_training_rows_only_for_neighbours():
    plain, corrected = (pickle.dumps(Cubist(3, neighbors=k).fit(X, y)) for k in (None, 1))
    cell = repr(float(X.v1[7])).encode()
    assert cell in corrected
    assert cell not in plain
    with pytest.raises(ValueError, match="training rows"):
        pickle.loads(plain).predict(NEW, neighbors=1)


@pytest.mark.parametrize(
    "sizes", [{"n_committees": 3}, {"n_committees": 0}, {"neighbors": 10}, {"neighbors": -1}]
)
def test_sizes_out_of_range_are_refused(sizes):
    with pytest.raises(ValueError, match=next(iter(sizes))):
        Cubist(n_committees=2).fit(X, y).predict(NEW, **sizes)


@pytest.mark.parametrize(
    "params",
    [
        {"n_rules": 0},
        {"n_committees": 101},
        {"neighbors": 10},
        {"neighbors": 3, "auto": True},
        {"extrapolation": 1.5},
        {"extrapolation": np.nan},
        {"sample": 0.0},
        {"bounds": (2, 1)},
        {"bounds": (np.nan, 1)},
        {"bounds": (0, 1, 2)},
        {"unbiased": "no"},
    ],
    ids=str,
)
def test_parameters_out_of_range_are_named(params):
    with pytest.raises((ValueError, TypeError), match=next(iter(params))):
        Cubist(**params).fit(X, y)


def test_a_sample_follows_its_seed():
    first, again, other = (Cubist(sample=0.5, random_state=s).fit(X, y) for s in (1, 1, 2))
    assert_array_equal(first.predict(X), again.predict(X))
    assert np.isfinite(first.predict(X)).all()
    assert not np.allclose(first.predict(X), other.predict(X))
    assert Cubist(1, sample=0.5).fit(X, y).rules_["rows"].tolist() == [300]


@pytest.mark.parametrize("limit", [1, 2, 5])
def test_the_rule_limit_holds_in_each_member(limit):
    counts = np.bincount(Cubist(limit, n_committees=4).fit(X, y).rules_["committee"])
    assert counts.max() == limit


@pytest.mark.parametrize("estimator", [Cubist(n_committees=3, neighbors=3), M5()], ids=str)
@pytest.mark.parametrize("bounds", [(0, 1), (None, 1.0), (0.0, np.inf)])
def test_bounds_clip_the_final_prediction(estimator, bounds):
    free = estimator.set_params(bounds=None).fit(X, y).predict(NEW)
    model = pickle.loads(pickle.dumps(estimator.set_params(bounds=bounds).fit(X, y)))
    assert_array_equal(model.predict(NEW), np.clip(free, *bounds))


@pytest.mark.parametrize(("share", "expected"), [(0, [1, 100]), (0.5, [0, 149.5])])
def test_extrapolation_is_clamped_and_keeps_the_sign(share, expected):
    x = np.arange(1.0, 101)[:, None]
    for sign in (1, -1):
        model = Cubist(extrapolation=share).fit(x, sign * x[:, 0])
        assert_allclose(sign * model.predict([[-1e3], [1e3]]), expected)


def test_unbiased_centres_a_skewed_target_on_its_mean():
    skewed = X.v0 + np.random.default_rng(0).exponential(size=len(X))
    bias = [np.mean(Cubist(unbiased=u).fit(X, skewed).predict(X) - skewed) for u in (False, True)]
    assert bias[0] < -0.2
    assert abs(bias[1]) < 0.02


def test_auto_takes_neighbours_only_where_they_help():
    rng = np.random.default_rng(0)
    x = rng.uniform(size=(1500, 2))
    wavy = np.sin(9 * x[:, 0]) * np.sin(9 * x[:, 1])
    model = Cubist(5, auto=True).fit(x, wavy)
    assert model.neighbors_ > 0
    assert_array_equal(
        model.predict(x), Cubist(5, neighbors=model.neighbors_).fit(x, wavy).predict(x)
    )
    assert Cubist(auto=True).fit(x, x[:, 0] + rng.normal(size=1500)).neighbors_ == 0


@pytest.mark.parametrize("estimator", [Cubist(), M5(smoothing=0, sd_fraction=0)], ids=str)
def test_a_gap_can_mean_something_of_its_own(estimator):
    rng = np.random.default_rng(0)
    x = np.c_[rng.uniform(-1, 1, 1000), rng.uniform(size=1000)]
    x[:200, 0] = np.nan
    estimator.fit(x, np.nan_to_num(np.abs(x[:, 0]), nan=5))
    assert_allclose(
        estimator.predict([[np.nan, 0.5], [0.0, 0.5], [0.6, 0.5]]), [5, 0, 0.6], atol=0.1
    )
    assert "x0 is missing" in estimator.summary()


def test_outliers_do_not_bend_a_rule():
    x = np.linspace(0, 1, 1000)[:, None]
    spoiled = 2 * x[:, 0] + np.random.default_rng(0).normal(scale=0.1, size=1000)
    spoiled[800::20] += 5
    assert np.polyfit(x[:, 0], spoiled, 1)[0] > 2.2
    assert_allclose(Cubist(1).fit(x, spoiled).coeffs_["x0"], 2, atol=0.03)


def test_committees_predict_better_than_one_member():
    numbers, target = make_friedman1(3000, noise=0.3, random_state=0)
    errors = [
        rmse(
            Cubist(n_committees=n).fit(numbers[:1000], target[:1000]), numbers[1000:], target[1000:]
        )
        for n in (1, 20)
    ]
    assert errors[1] < 0.85 * errors[0]


def test_usage_counts_the_rows_of_the_rules_that_use_a_column():
    model = Cubist(n_committees=3).fit(X, y)
    rules, splits, coeffs = model.rules_.to_pandas(), model.splits_, model.coeffs_
    usage = model.usage_.to_pandas().set_index("Variable").loc[list(X)]
    for name in X:
        tested = (splits.variable == name).groupby([splits.committee, splits.rule]).any()
        expected = [
            100 * np.average(used, weights=rules.rows) for used in (tested, coeffs[name].notna())
        ]
        assert_allclose(usage.loc[name], expected)
    assert_allclose(model.feature_importances_, usage.sum(axis=1) / usage.to_numpy().sum())


def test_printed_thresholds_are_exact():
    model = Cubist(target_label="sand").fit(X, y)
    cuts = model.splits_.dropna(subset="value")
    assert len(cuts)
    assert all(
        f"{cut.variable} {cut.dir} {cut.value!r}" in model.summary() for cut in cuts.itertuples()
    )
    assert "then sand = " in model.output_


def test_thousands_of_levels():
    rng = np.random.default_rng(0)
    codes = rng.integers(3000, size=20_000)
    frame = pd.DataFrame({"site": pd.Categorical(codes), "x": rng.uniform(size=20_000)})
    target = 10 * (codes % 3) + frame.x
    assert rmse(Cubist(neighbors=3).fit(frame, target), frame, target) < 1e-9


def test_splits_and_coeffs_are_frames_as_in_the_cubist_package():
    model = Cubist(n_committees=2).fit(X, y)
    splits, coeffs = model.splits_, model.coeffs_
    assert len(coeffs) == len(model.rules_["rule"])
    joined = splits[splits.committee == 2].merge(coeffs, on=["committee", "rule"])
    assert joined.rule.nunique() == (model.rules_["committee"] == 2).sum()
    assert splits.to_csv(index=False).startswith("committee,rule,variable,dir,value,category,type")


def test_splits_and_coeffs_need_no_pandas(monkeypatch):
    model = Cubist().fit(X, y)
    frames = model.splits_, model.coeffs_
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "pandas", None)
        tables = model.splits_, model.coeffs_
    for table, frame in zip(tables, frames, strict=True):
        assert isinstance(table, Table)
        assert table.to_pandas().equals(frame)


def test_rules_count_their_rows_in_a_column_of_sixty_decades():
    # Centring such a column rounds some thresholds onto the values next to them.
    for seed in range(1, 150, 2):
        power = np.random.default_rng(seed).uniform(size=100)
        x = 10 ** (60 * power[:, None] - 50)
        target = np.sin(20 * power) + power.argsort().argsort() // 10 % 2 * 5
        model = Cubist(n_committees=2).fit(x, target)
        assert_array_equal(model.rule_membership(x).sum(axis=0), model.rules_["rows"])


def test_a_column_too_large_for_distances_is_named():
    depth = np.linspace(0, 1, 400)
    with pytest.raises(ValueError, match=r'^distances .* overflow in column "depth"'):
        Cubist(neighbors=3).fit(pd.DataFrame({"depth": depth * 1e308}), depth.round())


def test_a_file_whose_neighbours_weights_would_overflow_is_refused(tmp_path):
    path = tmp_path / "model.json"
    Cubist(neighbors=2).fit(X, y).save(path)
    stored = json.loads(path.read_text())
    stored["model"]["correction"]["instances"]["weights"][0] = 1e308
    path.write_text(json.dumps(stored))
    with pytest.raises(ValueError, match="weights of training rows"):
        load(path)
