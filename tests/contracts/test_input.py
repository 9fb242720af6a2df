"""A table as users really have it gives the result of a clean one."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from knotwork import Lasso
from tests.contracts.subjects import (
    assert_same,
    every,
    mixed_table,
    supervised,
    with_categories,
    without_categories,
)
from tests.subject import scores


def misaligned(x):
    shifted = np.zeros(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape)
    shifted[:] = x
    return shifted


ARRAYS = {
    "fortran": np.asfortranarray,
    "strided": lambda x: np.repeat(np.repeat(x, 2, axis=0), 3, axis=1)[::2, ::3],
    "reversed": lambda x: x[::-1, ::-1].copy()[::-1, ::-1],
    "read-only": lambda x: np.broadcast_to(x, x.shape),
    "misaligned": misaligned,
    "big-endian": lambda x: x.astype(">f8"),
    "masked": np.ma.masked_invalid,
    "list": lambda x: x.tolist(),
    **{t: lambda x, t=t: x.astype(t) for t in ["f2", "f4", "g", "i1", "i2", "i4", "i8", "u1", "O"]},
    "pandas": pd.DataFrame,
    "nullable": lambda x: pd.DataFrame(x).convert_dtypes(),
    "decimal": lambda x: pd.DataFrame(x).map(Decimal),
    "polars": lambda x: pl.DataFrame(x, orient="row"),
}

FRAMES = {
    "objects": lambda X: X.astype(object),
    "nullable": lambda X: X.convert_dtypes(),
    "arrow-backed": lambda X: X.convert_dtypes(dtype_backend="pyarrow"),
    "odd index": lambda X: X.set_axis(np.arange(len(X))[::-1] // 2),
    "records": lambda X: X.to_records(index=False),
    "dictionary": lambda X: X.to_dict("list"),
    "polars": pl.from_pandas,
    "arrow": pa.Table.from_pandas,
    "arrow batch": pa.RecordBatch.from_pandas,
    "arrow chunks": lambda X: pa.concat_tables(
        [pa.Table.from_pandas(part, preserve_index=False) for part in (X[:50], X[50:])]
    ),
}


@every
def test_arrays_of_any_type_and_layout(subject):
    X, y = subject.table()
    x = np.round(X.to_numpy() * 100)
    reference = subject.new().fit(x, y)
    expected = scores(reference, x)
    for name, convert in ARRAYS.items():
        assert_array_equal(scores(reference, convert(x)), expected, name)
        assert_array_equal(scores(subject.new().fit(convert(x), y), x), expected, name)


@every
def test_frames_of_any_library(subject):
    X, y = mixed_table(subject)
    if subject.tags.input_tags.allow_nan:
        X = X.mask(np.random.default_rng(0).uniform(size=X.shape) < 0.05)
    reference = subject.new().fit(X, y)
    expected = scores(reference, X)
    for name, convert in FRAMES.items():
        assert_array_equal(scores(reference, convert(X)), expected, name)
        assert_array_equal(scores(subject.new().fit(convert(X), y), X), expected, name)
    assert_array_equal(scores(reference, X.to_numpy()), expected)
    assert_array_equal(scores(reference, X.to_numpy().tolist()), expected)


@pytest.mark.parametrize("shape", [(9000, 5), (70, 3000)])
def test_long_and_wide_tables(shape):
    """Each size has its own way in."""
    x = np.random.default_rng(0).integers(-99, 99, shape).astype(float)
    X = pd.DataFrame(x).add_prefix("v")
    model = Lasso(0.1).fit(X, x[:, 0] - x[:, -1])
    expected = model.predict(x)
    np.testing.assert_allclose(expected, x @ model.coef_ + model.intercept_, atol=1e-9)
    mixed = X.astype({"v0": "int8", "v1": "float32", "v2": "int64"})
    for table in (X, X.astype("float32"), mixed, mixed.iloc[:, ::-1], mixed.assign(more="a")):
        assert_array_equal(model.predict(table), expected)
        assert_array_equal(model.predict(pl.from_pandas(table)), expected)
    x[-3, -2] = np.inf
    for table in (x, np.asfortranarray(x), pl.DataFrame(x, list(X), orient="row")):
        with pytest.raises(ValueError, match=rf'"v{shape[1] - 2}" has inf in row {shape[0] - 3}'):
            model.predict(table)


def test_what_is_no_table_is_named():
    with pytest.raises(TypeError, match="list of dict"):
        Lasso().fit([{"a": 1}, {"a": 2}], [1, 2])
    with pytest.raises(TypeError, match="generator"):
        Lasso().fit(([a] for a in (1, 2)), [1, 2])


@supervised
def test_targets_and_weights_of_any_library(subject):
    X, y = subject.table()
    weights = 1 + np.arange(len(y)) % 3
    expected = subject.new().fit(X, y, sample_weight=weights).predict(X)
    for convert in (np.ndarray.tolist, pd.Series, pl.Series, pa.array, pd.array):
        model = subject.new().fit(X, convert(y), sample_weight=convert(weights))
        assert_array_equal(model.predict(X), expected)


@every
def test_columns_are_matched_by_name(subject):
    X, y = mixed_table(subject)
    model = subject.new().fit(X, y)
    assert list(model.feature_names_in_) == list(X)
    assert model.n_features_in_ == X.shape[1]
    shuffled = X[X.columns[::-1]].assign(note=[[1]] * len(X))
    assert_array_equal(scores(model, shuffled), scores(model, X))
    assert_array_equal(scores(model, pl.from_pandas(shuffled)), scores(model, X))
    with pytest.raises(ValueError, match='lacks the column "v0"'):
        scores(model, X.rename(columns={"v0": "other"}))
    with pytest.raises(ValueError, match='two columns named "v0"'):
        scores(model, pd.concat([X, X[["v0"]]], axis=1))


@every
def test_numbered_columns_are_matched_too(subject):
    X, y = subject.table()
    for labels in (range(X.shape[1]), 1100 + 2 * np.arange(X.shape[1])):
        numbered = X.set_axis(labels, axis=1)
        model = subject.new().fit(numbered, y)
        assert_array_equal(scores(model, numbered.iloc[:, ::-1]), scores(model, X.to_numpy()))


@every
def test_any_name_or_level_works(subject):
    X, y = mixed_table(subject)
    names = ["y", "case weight", "", 'a"b\n<i>', "sample_id", "Löss", "x0", "?"]
    odd = X.replace({"p": "", "q": "?", "r": "N/A", "s": "a,b"})
    odd.columns = [*names, *X.columns[len(names) :]][: X.shape[1]]
    model = subject.new().fit(odd, y)
    assert_array_equal(scores(model, odd), scores(subject.new().fit(X, y), X))
    assert model.summary()


@with_categories
def test_levels_are_matched_by_label(subject):
    X, y = mixed_table(subject)
    model = subject.new().fit(X, y)
    expected = scores(model, X)
    levels = ["unused", "s", "r", "q", "p"]
    forms = [
        X.assign(soil=pd.Categorical(X.soil, levels)),
        X.assign(wet=X.wet.astype(int)),
        pl.from_pandas(X).cast({"soil": pl.Enum(levels)}),
        pl.from_pandas(X).cast({"soil": pl.Categorical}),
        pa.Table.from_pandas(X.assign(soil=pd.Categorical(X.soil, levels))),
    ]
    for form in forms:
        assert_array_equal(scores(model, form), expected)
    assert_array_equal(scores(subject.new().fit(forms[0], y), X), expected)

    codes = X.soil.map({"p": 10, "q": 20, "r": 30, "s": 40})
    coded = subject.new().fit(X.assign(soil=codes.astype("category")), y)
    for soil in (codes, codes.astype(float), codes.astype(float).astype("category")):
        assert_array_equal(scores(coded, X.assign(soil=soil)), expected)


@without_categories
def test_text_is_refused_by_name_where_numbers_are_needed(subject):
    X, y = subject.table()
    with pytest.raises(ValueError, match="v0"):
        subject.new().fit(X.assign(v0=np.where(X.v0 > 0.5, "a", "b")), y)


@every
def test_dates_and_durations_in_any_unit_or_zone(subject):
    X, y = subject.table()
    spans = pd.to_timedelta(np.round(X.v0 * 900), unit="D")
    dates = pd.Timestamp("2020-01-01") + spans
    dated = X.assign(v0=dates)
    model = subject.new().fit(dated, y)
    expected = scores(model, dated)
    seconds = X.assign(v0=(dates - pd.Timestamp(0)).dt.total_seconds())
    assert_array_equal(scores(subject.new().fit(seconds, y), seconds), expected)
    forms = [dates.dt.as_unit(unit) for unit in ("s", "ms", "us", "ns")]
    forms += [dates.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"), dates.dt.date]
    forms += [dates.dt.strftime("%Y-%m-%d")]
    for form in forms:
        frame = X.assign(v0=form)
        for each in (frame, pl.from_pandas(frame), pa.Table.from_pandas(frame)):
            assert_array_equal(scores(model, each), expected)
    with pytest.raises(ValueError, match=r"v0.*plain numbers.*dates"):
        scores(model, seconds)

    timed = subject.new().fit(X.assign(v0=spans), y)
    for form in (spans.dt.as_unit("ns"), [datetime.timedelta(days=s.days) for s in spans]):
        assert_same(subject, scores(timed, pl.from_pandas(X.assign(v0=form))), expected)


@every
def test_a_column_of_numbers_and_text_is_refused(subject):
    X, y = subject.table()
    X["v0"] = X.v0.astype(object).mask(X.index == 7, "n/a")
    with pytest.raises(ValueError, match=r"v0.*n/a"):
        subject.new().fit(X, y)


@with_categories
def test_numbers_stored_as_text_are_pointed_out(subject):
    X, y = subject.table(rows=60)
    with pytest.warns(UserWarning, match="'v0' holds numbers as text"):
        subject.new().fit(X.astype({"v0": str}), y)


@every
def test_input_is_left_unchanged(subject):
    X, y = mixed_table(subject)
    before = X.copy(deep=True)
    scores(subject.new().fit(X, y), X)
    pd.testing.assert_frame_equal(X, before)


def test_integer_labels_are_names_unless_they_count_from_zero():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 2)), columns=[1, 0])
    model = Lasso(0.01).fit(X, X[0])
    assert_array_equal(model.predict(X[[0, 1]]), model.predict(X))


def test_series_that_do_not_line_up_are_refused():
    column = pd.Series([1.0, 2.0, 3.0])
    with pytest.raises(ValueError, match="different indexes"):
        Lasso().fit({"a": column, "b": column[::-1]}, column)
