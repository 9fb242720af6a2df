"""Degenerate tables give finite results or a clear refusal: no panic and no silent NaN."""

import warnings

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import is_classifier

import knotwork
from tests.contracts.subjects import every, with_categories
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
scales = st.sampled_from([1, 1, 1, 1e-140, 1e140, 1e-9, 1e9])


@every
@given(data=st.data())
def test_degenerate_tables(subject, data, tmp_path):
    rng = np.random.default_rng(data.draw(st.integers(0, 99), label="seed"))
    rows = data.draw(st.sampled_from([1, 2, 3, 6, 30]), label="rows")
    X = subject.table(rows=rows)[0]
    for name in X:
        shape, scale = data.draw(st.tuples(shapes, scales), label=name)
        X[name] = SHAPES[shape](rng.normal(size=rows)) * scale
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
    result = scores(model, X)
    assert np.isfinite(result).all()
    assert model.summary()
    model.save(tmp_path / "model.json")
    np.testing.assert_array_equal(scores(knotwork.load(tmp_path / "model.json"), X), result)


@with_categories
def test_a_column_of_identifiers(subject):
    X, y = subject.table(rows=400)
    X["id"] = pd.Series(range(400)).astype(str)
    with warnings.catch_warnings(action="ignore"):
        assert np.isfinite(scores(subject.new().fit(X, y), X)).all()
