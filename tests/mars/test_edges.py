"""Awkward names, extreme magnitudes, and arguments of the wrong shape."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import knotwork
from knotwork import Earth, EarthClassifier
from tests.mars.problems import friedman, rms

X, Y = friedman(300)
TABLE = pd.DataFrame(X[:, :4], columns=list("abcd"))


@pytest.mark.parametrize("labels", [list("pqrs"), list("badc"), list("bcde")])
@pytest.mark.parametrize(("estimator", "y"), [(Earth, Y), (EarthClassifier, Y > 14)])
def test_a_relabelled_frame_is_still_predicted(estimator, y, labels, tmp_path):
    expected = estimator().fit(TABLE, y).transform(TABLE)
    model = estimator().fit(TABLE, y, xlabels=labels)
    assert model.importances_["variable"].tolist() == labels
    model.save(tmp_path / "model.json")
    for copy in (model, knotwork.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        for rows in (TABLE, TABLE.iloc[:, ::-1], TABLE.assign(p=0, e=1, z=2), TABLE.to_numpy()):
            assert_array_equal(copy.transform(rows), expected)


def test_labels_serve_as_names_until_the_next_fit():
    model = Earth().fit(TABLE, Y, xlabels=list("pqrs")).calibrate(TABLE, Y)
    renamed = TABLE.set_axis(list("pqrs"), axis=1)
    assert_array_equal(model.predict_interval(renamed), model.predict_interval(TABLE))
    with pytest.raises(ValueError, match="lacks the column"):
        model.fit(renamed, Y).predict(TABLE)


@pytest.mark.parametrize("names", [["a", "b", "(baseline)", "a * b"], ["a", "b *", "* b", "a *"]])
def test_contributions_add_up_whatever_the_names(names):
    table = TABLE.set_axis(names, axis=1)
    model = Earth(max_degree=2).fit(table, Y)
    assert_allclose(sum(model.contributions(table).values()), model.predict(table))


def test_a_numeric_name_does_not_read_as_a_knot():
    dose = np.arange(100.0)
    model = Earth(minspan=1).fit(pd.DataFrame({850: dose}), np.maximum(dose - 40, 0))
    assert model.terms_["term"][1] == 'h("850" - 40)'


def test_the_summary_gives_the_unit_of_durations():
    assert "in seconds" in Earth().fit(TABLE.apply(pd.to_timedelta, unit="D"), Y).summary()


@pytest.mark.parametrize("unit", [1e-250, 1e250])
def test_r_squared_does_not_depend_on_the_unit(unit):
    plain, scaled = Earth().fit(X, Y), Earth().fit(X, Y * unit)
    assert (scaled.rsq_, scaled.grsq_) == pytest.approx((plain.rsq_, plain.grsq_))


@pytest.mark.parametrize("seed", range(4))
def test_amounts_that_span_many_powers_of_ten(seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=(1000, 4))
    truth = 20 * np.abs(x[:, 0] - 0.4) + 10 * x[:, 1]
    model = Earth(family="gamma").fit(x, rng.gamma(2, np.exp(truth) / 2))
    assert rms(np.log(model.predict(x)) - truth) < 0.15


def test_a_huge_penalty_gives_a_file_that_loads():
    model = Earth(penalty=1e308, thresh=0).fit(X, Y)
    assert_allclose(pickle.loads(pickle.dumps(model)).predict(X), Y.mean())


def test_a_file_whose_offset_is_a_category_is_refused(tmp_path):
    path = tmp_path / "model.json"
    Earth(offset="a").fit(TABLE.assign(high=Y > 14), Y).save(path)
    text = json.dumps(json.loads(path.read_text()))
    path.write_text(text.replace('"offset": 0', '"offset": 4'))
    with pytest.raises(ValueError, match="offset among the numeric"):
        knotwork.load(path)


@pytest.mark.parametrize(
    ("parameters", "arguments"),
    [
        ({"linvars": "ab"}, {}),
        ({"linvars": 0}, {}),
        ({"interactions": ["ab", "cd"]}, {}),
        ({"interactions": [0, 1]}, {}),
        ({}, {"linvars": "ab"}),
        ({}, {"xlabels": "pqrs"}),
    ],
)
def test_a_lone_name_is_not_read_as_a_list(parameters, arguments):
    (name,) = parameters | arguments
    with pytest.raises(TypeError, match=f"{name} must be a list"):
        Earth(**parameters).fit(TABLE, Y, **arguments)


def test_criteria_may_be_an_array():
    model = Earth(feature_importance_type=np.array(["gcv", "rss"])).fit(X, Y)
    assert list(model.feature_importances_) == ["gcv", "rss"]


def test_a_negative_output_is_refused():
    with pytest.raises(ValueError, match="output"):
        Earth().fit(X, Y).contributions(X, -1)


def test_amounts_too_far_apart_are_not_blamed_on_an_offset():
    with pytest.raises(ValueError, match="two values of y"):
        Earth(family="gamma").fit(X, np.r_[5e-324, Y[1:] ** 2])


@pytest.mark.parametrize("code", [-9999, 1e12, 1e300, -1.7e308])
@pytest.mark.parametrize("rows", [1, 1200])
def test_a_code_for_no_data_leaves_the_rest_of_its_column_usable(code, rows):
    x = np.random.default_rng(0).uniform(size=(2000, 2))
    y, coded = 10 * x[:, 0] + x[:, 1], x.copy()
    coded[:rows, 0] = code
    assert rms(Earth().fit(coded, y).predict(x) - y) < 0.5


def test_none_is_the_default_as_in_py_earth():
    names = "max_terms max_degree allow_missing penalty endspan_alpha endspan minspan_alpha minspan"
    names += " thresh allow_linear use_fast fast_K smooth enable_pruning verbose"
    for estimator, y in ((Earth, Y), (EarthClassifier, Y > 14)):
        model = estimator(**dict.fromkeys(names.split())).fit(X, y)
        assert_array_equal(pickle.loads(pickle.dumps(model)).coef_, estimator().fit(X, y).coef_)
        assert model.max_degree is None


@pytest.mark.parametrize("values", [(0, 1), (1, 0), (1e9 + 3, 1e9)])
@pytest.mark.parametrize("weighted", [False, True])
def test_dummies_fit_as_two_levels_do(values, weighted):
    rng = np.random.default_rng(0)
    flags = rng.uniform(size=(len(Y), 3)) < [0.1, 0.5, 0.8]
    y = flags @ [3, -2, 1] + 0.1 * rng.normal(size=len(Y))
    weights = rng.uniform(0.5, 2, len(y)) if weighted else None
    dummies, levels = np.where(flags, *values), pd.DataFrame(flags)
    expected = Earth().fit(levels, y, weights).predict(levels)
    assert_allclose(Earth().fit(dummies, y, weights).predict(dummies), expected)
