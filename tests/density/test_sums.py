"""The engine, through `kernel_sum`."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import logsumexp, softmax

from knotwork import kernel_sum
from tests.density.problems import assert_logs_close, problems
from tests.reference import density as reference

tolerances = st.sampled_from([1e-6, 0.0, 1e-3, 1e-9])
many = settings(max_examples=5 * settings().max_examples)


@many
@given(problems(), tolerances)
def test_log_sums_keep_the_tolerance_at_every_query(p, rtol):
    found = kernel_sum(p.X, p.queries, weights=p.weights, log=True, rtol=rtol, **p.settings)
    terms = reference.log_terms(p.X, p.queries, weights=p.weights, **p.settings)
    assert_logs_close(found, logsumexp(terms, axis=1), rtol + p.rounding)


@many
@given(problems(rows=(1, 2, 9, 70, 500), dims=(1, 1, 1, 2, 3, 6)), tolerances)
def test_leaving_one_out_keeps_the_tolerance_of_what_is_left(p, rtol):
    found = kernel_sum(
        p.X, weights=p.weights, leave_one_out=True, log=True, rtol=rtol, **p.settings
    )
    terms = reference.log_terms(p.X, None, weights=p.weights, **p.settings)
    assert_logs_close(found, logsumexp(terms, axis=1), rtol + p.rounding)


@many
@given(problems(dims=(1, 1, 2, 3, 7), decades=(-1.5, -1, 0, 1)), tolerances)
def test_value_columns_give_weighted_means_and_sums(p, rtol):
    values = np.random.default_rng(0).uniform(-1, 1, (len(p.X), 3))
    arguments = {"weights": p.weights, "values": values, "rtol": rtol, **p.settings}
    terms = reference.log_terms(p.X, p.queries, weights=p.weights, **p.settings)
    reached = np.isfinite(terms).any(axis=1)
    means = kernel_sum(p.X, p.queries, mean=True, **arguments)
    assert np.isnan(means[~reached]).all()
    expected = softmax(terms[reached], axis=1) @ values
    np.testing.assert_allclose(means[reached], expected, atol=rtol + 1e-8)
    error = np.abs(kernel_sum(p.X, p.queries, **arguments) - np.exp(terms) @ values)
    assert (error <= (rtol + 1e-8) * np.exp(terms).sum(axis=1, keepdims=True) + 1e-300).all()


@given(problems(forms=(0,)), st.sampled_from([1e-8, 1e-2]))
def test_absolute_tolerance(p, atol):
    found = kernel_sum(p.X, p.queries, rtol=0, atol=atol, **p.settings)
    expected = np.exp(reference.log_terms(p.X, p.queries, **p.settings)).sum(axis=1)
    np.testing.assert_allclose(found, expected, rtol=1e-10, atol=atol)


@pytest.mark.parametrize("kernel", reference.KERNELS)
@pytest.mark.parametrize(("rows", "d"), [(30_000, 1), (30_000, 2), (40_000, 3), (2000, 9)])
def test_crowded_data_are_exact_to_rounding_and_the_same_in_any_batch(kernel, rows, d):
    rng = np.random.default_rng(d)
    X, queries = rng.uniform(size=(rows, d)), rng.uniform(-0.5, 1.5, (12, d))
    expected = logsumexp(reference.log_terms(X, queries, 0.12 * d, kernel), axis=1)
    options = {"bandwidth": 0.12 * d, "kernel": kernel, "log": True}
    np.testing.assert_allclose(kernel_sum(X, queries, rtol=0, **options), expected, atol=1e-12)
    found = kernel_sum(X, queries, **options)
    np.testing.assert_allclose(found, expected, atol=1e-6)
    assert kernel_sum(X, queries[5:6], n_jobs=1, **options) == found[5]


@given(st.sampled_from(reference.KERNELS), st.sampled_from([0.003, 0.1, 0.9, 5.0]))
def test_haversine(kernel, bandwidth):
    rng = np.random.default_rng(0)
    X = rng.uniform([-np.pi / 2, -np.pi], [np.pi / 2, np.pi], (900, 2))
    queries = X[:20] + rng.normal(0, 0.001, (20, 2))
    options = {"bandwidth": bandwidth, "kernel": kernel, "metric": "haversine"}
    expected = logsumexp(reference.log_terms(X, queries, **options), axis=1)
    assert_logs_close(kernel_sum(X, queries, log=True, **options), expected, 1e-6)


@pytest.mark.parametrize(("d", "radius"), [(1, 3.0), (1, 10.0), (2, 5.0), (2, np.sqrt(2))])
def test_tophat_counts_points_strictly_within_the_radius(d, radius):
    X = np.random.default_rng(0).integers(40, size=(3000, d))
    expected = (np.linalg.norm(X[:50, None] - X, axis=2) < radius).sum(axis=1)
    found = kernel_sum(X, X[:50], bandwidth=radius, kernel="tophat")
    np.testing.assert_allclose(found, expected, rtol=1e-14)


def test_sliding_sums_survive_a_long_range_and_an_offset():
    x = 1.7e9 + np.random.default_rng(0).uniform(0, 1000, (200_000, 1))
    expected = np.exp(reference.log_terms(x, x[:10], 1.0, "tricube")).sum(axis=1)
    np.testing.assert_allclose(kernel_sum(x, x[:10], kernel="tricube", rtol=0), expected, 1e-12)


def test_a_point_of_weight_zero_is_only_a_query():
    found = kernel_sum(
        [0, 1, 2], weights=[2, 0, 5], kernel="tophat", bandwidth=9, leave_one_out=True
    )
    np.testing.assert_allclose(found, [5, 7, 2])


def test_named_queries_are_matched_by_name():
    X = pd.DataFrame({"a": [0.0, 1.0], "b": [5.0, 9.0]})
    np.testing.assert_array_equal(kernel_sum(X, X[["b", "a"]].assign(c="text")), kernel_sum(X))
    assert kernel_sum(X, X[:0]).shape == (0,)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": []}, "at least one row"),
        ({"X": [0.0, np.nan]}, "points hold NaN in row 1"),
        ({"X": ["a", "b"]}, "categories"),
        ({"queries": [np.inf]}, "queries hold inf"),
        ({"queries": [[1.0, 2.0]]}, "2 columns"),
        ({"weights": [1.0, -1.0]}, "every weight"),
        ({"weights": [0.0, 0.0]}, "not all zero"),
        ({"values": [1.0]}, "values have 1 rows"),
        ({"values": [1.0, 2.0], "log": True}, "log=True"),
        ({"mean": True}, "needs values"),
        ({"queries": [1.0], "leave_one_out": True}, "queries must be None"),
        ({"bandwidth": "scott"}, "bandwidth must be a number"),
        ({"bandwidth": 0}, "bandwidth must be positive"),
        ({"metric": "haversine"}, "2 columns"),
        ({"kernel": "box"}, "kernel"),
        ({"rtol": -1}, "rtol"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        kernel_sum(**{"X": [0.0, 1.0]} | arguments)


@pytest.mark.parametrize("d", [1, 2, 5])
def test_tophat_counts_are_whole_numbers(d):
    X = np.random.default_rng(d).normal(size=(400, d))
    counts = (np.linalg.norm(X[:, None] - X, axis=2) < 1).sum(axis=1)
    np.testing.assert_array_equal(kernel_sum(X, kernel="tophat"), counts)


def test_a_large_value_makes_up_for_a_kernel_that_underflows():
    found = kernel_sum([0.0], [39.0], values=[-1e300])
    np.testing.assert_allclose(found, -np.exp(np.log(1e300) - 39**2 / 2), rtol=1e-6)


def test_a_frame_of_covariances_serves_as_the_bandwidth_matrix():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 2)), columns=["a", "b"])
    expected = kernel_sum(X, bandwidth=X.cov().to_numpy())
    np.testing.assert_array_equal(kernel_sum(X, bandwidth=X.cov()), expected)


@pytest.mark.parametrize("d", [2, 3])
def test_a_wide_epanechnikov_kernel_sums_whole_nodes_exactly(d):
    rng = np.random.default_rng(0)
    X, values = 1e6 + rng.normal(size=(6000, d)), rng.normal(size=6000)
    settings = {"kernel": "epanechnikov", "bandwidth": 2.5, "values": values}
    heights = np.maximum(1 - ((X[:50, None] - X) ** 2).sum(axis=2) / 2.5**2, 0)
    np.testing.assert_allclose(kernel_sum(X, X[:50], **settings), heights @ values, atol=1e-10)
    found = kernel_sum(X, leave_one_out=True, **settings)[:50]
    np.testing.assert_allclose(found, heights @ values - values[:50], atol=1e-10)
