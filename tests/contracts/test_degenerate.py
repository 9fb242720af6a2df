"""Degenerate tables give finite results or a clear refusal: no panic and no silent NaN."""

import re
import warnings
from itertools import product

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import is_classifier

import knotwork
from tests.contracts.subjects import every, subjects, with_categories
from tests.subject import scores

SHAPES = {
    "plain": lambda z: z,
    "constant": np.ones_like,
    "two values": np.sign,
    "mostly zero": lambda z: np.maximum(z - 0.8, 0),
    "outlier": lambda z: np.where(np.arange(len(z)) == 0, 1e9, z),
    "offset": lambda z: 1e9 + z,
}
shapes = st.sampled_from(list(SHAPES))
scales = st.sampled_from([1, 1, 1, 1e-150, 1e150, 1e-9, 1e9])
EXTREMES = [
    0,
    -1,
    2**31,
    2**64 - 1,
    5e-324,
    1e-30,
    1 - 1e-16,
    1e30,
    np.inf,
    np.nan,
    [],
    (np.nan, 1),
]


def assert_sound(model, X, folder):
    result = scores(model, X)
    assert np.isfinite(result).all()
    assert model.summary()
    model.save(folder / "model.json")
    np.testing.assert_array_equal(scores(knotwork.load(folder / "model.json"), X), result)


@every
@given(data=st.data())
def test_degenerate_tables(subject, data, tmp_path):
    rng = np.random.default_rng(data.draw(st.integers(0, 99), label="seed"))
    rows = data.draw(st.sampled_from([1, 2, 3, 6, 30]), label="rows")
    X = subject.table(rows=rows)[0]
    for name in X:
        shape, scale = data.draw(st.tuples(shapes, scales), label=name)
        X[name] = SHAPES[shape](rng.normal(size=rows)) * scale
    if subject.columns >= 4 and data.draw(st.booleans(), label="wide"):
        X = X.join(pd.DataFrame(rng.normal(size=(rows, 32))).add_prefix("more"))
    if subject.tags.input_tags.string and data.draw(st.booleans(), label="levels"):
        X.insert(
            1, "soil", rng.integers(data.draw(st.sampled_from([1, 2, 99])), size=rows).astype(str)
        )
    if subject.tags.input_tags.allow_nan and data.draw(st.booleans(), label="gaps"):
        X = X.mask(rng.uniform(size=X.shape) < 0.4)
    if data.draw(st.booleans(), label="duplicate"):
        X[X.columns[-1]] = X.v0
    y = SHAPES[data.draw(shapes, label="y")](rng.normal(size=rows)) * data.draw(
        scales, label="y scale"
    )
    y = rng.integers(0, 3, rows) if is_classifier(subject.estimator) else y
    weights = 10 ** rng.uniform(-6, 6, rows) if data.draw(st.booleans(), label="weighted") else None
    with warnings.catch_warnings(action="ignore"):
        try:
            model = subject.new().fit(X, y, sample_weight=weights)
        except ValueError:
            return
    assert_sound(model, X, tmp_path)


@every
def test_extreme_parameters(subject, tmp_path):
    X, y = subject.table(rows=30)
    for name, value in product(subject.estimator.get_params(deep=False), EXTREMES):
        if name in ("n_jobs", "verbose"):
            continue
        with warnings.catch_warnings(action="ignore"):
            try:
                model = subject.new(**{name: value}).fit(X, y)
            except (ValueError, TypeError) as error:
                assert name.removeprefix("n_") in str(error), value  # noqa: PT017
            else:
                assert_sound(model, X, tmp_path)


@with_categories
def test_a_column_of_identifiers(subject):
    X, y = subject.table(rows=400)
    X["id"] = pd.Series(range(400)).astype(str)
    with warnings.catch_warnings(action="ignore"):
        assert np.isfinite(scores(subject.new().fit(X, y), X)).all()


@subjects(lambda s: s.tags.input_tags.string and s.order_free)
def test_a_hundred_thousand_levels(subject, tmp_path):
    X, y = subject.table(rows=100_000)
    X["id"] = pd.Categorical(range(100_000))
    try:
        model = subject.new().fit(X, y)
    except ValueError as error:
        assert re.search("limit|memory", str(error))  # noqa: PT017
    else:
        assert_sound(model, X[:50], tmp_path)
