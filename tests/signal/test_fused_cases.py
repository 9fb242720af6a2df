"""Small cases with known answers, the containers that users bring, and bad input."""

import pickle
import signal
import threading

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from knotwork import fused_signal

Y = np.array([1.0, 5, 2, 8])
PATH = np.array([[2, 1], [0, 1], [3, 2]])
FORMS = {
    "chain": {"y": Y},
    "list": {"y": [1, 5, 2, 8]},
    "column view": {"y": np.column_stack([Y, Y])[:, 0]},
    "column": {"y": Y[:, None]},
    "image": {"y": Y[None, :]},
    "graph": {"y": Y, "edges": PATH},
    "edge list": {"y": Y, "edges": [(0, 1), (1, 2), (2, 3)]},
    "adjacency": {"y": Y, "edges": sparse.diags_array([np.ones(3)] * 2, offsets=[1, -1])},
    "one triangle": {"y": Y, "edges": sparse.csr_matrix(np.eye(4, k=-1))},
    "bytes": {"y": Y.astype(np.uint8)},
    "big-endian": {"y": Y.astype(">f4")},
    "read-only": {"y": np.broadcast_to(Y, 4)},
    "pandas": {"y": pd.Series(Y, index=[3, 2, 1, 0]).astype("Int64")},
    "frame": {"y": pd.DataFrame({"y": Y})},
    "polars": {"y": pl.Series(Y)},
    "arrow": {"y": pa.array(Y)},
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_one_signal(form):
    def values(fusion, **more):
        return fused_signal(fusion=fusion, **FORMS[form], **more).values.ravel()

    assert_allclose(values(1), [2, 3.5, 3.5, 7], rtol=1e-15)
    assert_allclose(values(1, weights=[1, 3, 1, 1]), [2, 13 / 3, 4, 7], rtol=1e-15)
    assert_array_equal(values(0), Y)
    for enormous in (1e17, 1e308, np.inf):
        assert_allclose(values(enormous), 4, rtol=1e-15)
        assert fused_signal(fusion=enormous, **FORMS[form]).objective == pytest.approx(15)


def test_where_coordinate_descent_stalls():
    assert_array_equal(fused_signal([2, 4], sparsity=1, fusion=4).values, [2, 2])
    assert_array_equal(fused_signal([2, 3, 4], sparsity=1, fusion=6).values, [2, 2, 2])


def test_an_image_in_any_order():
    y = np.random.default_rng(0).normal(size=(9, 5))
    expected = fused_signal(y, 0.4).values
    assert_array_equal(fused_signal(np.asfortranarray(y), 0.4).values, expected)
    assert_allclose(fused_signal(y.T, 0.4).values.T, expected, atol=1e-14)
    assert_allclose(fused_signal(y, np.inf).values, y.mean())
    assert fused_signal(np.ones((200, 200)), 1).n_segments == 1


@pytest.mark.parametrize(
    "groups",
    [
        [1, 1, 2, 2],
        list("aabb"),
        [0.0, -0.0, 0.5, 0.5],
        pd.Categorical(list("XXYY")),
        pl.Series(list("aabb")),
    ],
)
def test_groups_never_fuse(groups):
    for fusion in (10, np.inf):
        assert_array_equal(fused_signal([0, 0, 5, 5], fusion, groups=groups).values, [0, 0, 5, 5])
    for fusion in (1, "bic"):
        assert_array_equal(fused_signal([5] * 4, fusion, groups=groups).segments["stop"], [2, 4])


def test_gaps_carry_no_weight():
    nan = np.nan
    holed = [nan, 1, nan, nan, 5, 2, nan, 8, nan]
    masked = np.ma.masked_array(np.nan_to_num(holed), np.isnan(holed))
    for y in (holed, masked, pd.Series(holed).astype("Int64"), pl.Series(holed).fill_nan(None)):
        fit = fused_signal(y, 1)
        assert_array_equal(fit.values, [2, 2, 2, 3.5, 3.5, 3.5, 7, 7, 7])
        assert_array_equal(fit.segments["mean"], [1, 3.5, 8])
    lost = fused_signal([1, 3, nan, nan], 5, groups=[0, 0, 1, 1])
    assert (lost.n_segments, lost.df) == (2, 1)
    assert_array_equal(lost.values, [2, 2, 2, 2])


def test_a_result_owns_its_data_and_pickles():
    y = Y.copy()
    fit = fused_signal(y, 1)
    y[:] = 0
    twin = pickle.loads(pickle.dumps(fit))
    assert_array_equal(twin.refitted, [1, 3.5, 3.5, 8])
    assert twin.summary() == fit.summary()
    assert "segments 3" in fit.summary()
    assert fused_signal(np.arange(100), 0).summary().endswith("and 60 more")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"y": []}, "y is empty"),
        ({"y": np.zeros((3, 0))}, "y is empty"),
        ({"y": np.broadcast_to(np.int8(1), (10**7, 10**7))}, "would take"),
        ({"y": 3}, "y must be an array"),
        ({"y": [1, np.inf]}, "inf at point 1"),
        ({"y": [np.nan] * 2}, "at least one must be observed"),
        ({"y": ["a", "b"]}, "y must hold numbers"),
        ({"y": [1j, 2]}, "complex"),
        ({"fusion": -1}, "fusion must be at least 0"),
        ({"fusion": np.nan}, "fusion must be at least 0"),
        ({"fusion": "aic"}, "'bic' or 'sure'"),
        ({"sparsity": -1}, "sparsity"),
        ({"tol": -1}, "tol"),
        ({"weights": [1, 1]}, r"weights has the shape \(2,\)"),
        ({"weights": [1, -1, 1, 1]}, "point 1 has -1"),
        ({"weights": [1, np.nan, 1, 1]}, "point 1 has NaN"),
        ({"weights": [0] * 4}, "weight zero"),
        ({"groups": [1, 2]}, "groups has the shape"),
        ({"groups": ["a", None, "b", "b"]}, "groups is missing at point 1"),
        ({"edges": [[0, 4]]}, "edge 0 joins 0 and 4"),
        ({"edges": [[0, -1]]}, "one is -1"),
        ({"edges": [[0.5, 1]]}, "whole numbers"),
        ({"edges": [0, 1, 2]}, "shape"),
        ({"edges": sparse.eye_array(3)}, "4 points"),
        ({"edge_weights": [1, 1]}, "2 values, but there are 3 edges"),
        ({"edge_weights": [1, -1, 1]}, "edge 1 has -1"),
        ({"n_segments": 2}, "not both"),
        ({"fusion": None, "n_segments": 0}, "n_segments"),
        (
            {"fusion": None, "n_segments": 1, "groups": [0, 0, 1, 1]},
            "n_segments must be at least 2",
        ),
    ],
)
def test_bad_input_names_its_cause(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        fused_signal(**{"y": Y, "fusion": 1} | arguments)


def test_ctrl_c_stops_the_cuts():
    y = np.random.default_rng(0).normal(size=(1200, 1200))
    timer = threading.Timer(0.3, signal.raise_signal, [signal.SIGINT])
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            fused_signal(y, n_segments=50, tol=0)
    finally:
        timer.cancel()


@pytest.mark.parametrize("first", [1e14, 9.97e36])
def test_change_points_after_a_huge_first_value(first):
    y = np.repeat([0, 2, 0.0], 200) + np.random.default_rng(0).normal(scale=0.3, size=600)
    assert list(fused_signal(np.r_[first, y]).segments["start"]) == [0, 1, 201, 401]
