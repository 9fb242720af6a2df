"""Ties, degenerate data, categories, and bad input."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from knotwork import KernelRegression, Loess
from tests.smoothing.samples import in_box, sample

MODELS = [
    KernelRegression(),
    KernelRegression(2, "epanechnikov", 0.3),
    Loess(),
    Loess("loo", robust=True, variance="local"),
    Loess(surface="interpolate", tol=0.05),
]


@pytest.mark.parametrize("surface", ["direct", "interpolate"])
@pytest.mark.parametrize("columns", [1, 2])
def test_a_tied_group_larger_than_the_span_gives_its_mean(surface, columns):
    X, y = sample(200, columns)
    X[:120] = 0.4
    model = Loess(0.5, surface=surface, tol=0.05).fit(X, y)
    assert model.predict(X[:1]) == pytest.approx(y[:120].mean(), rel=1e-12)
    points = np.vstack([X, in_box(X, 500)])
    assert np.isfinite(model.predict(points, return_std=True)).all()
    assert np.isfinite(model.predict_deriv(points)).all()


def test_too_few_distinct_places_lower_the_degree():
    X, y = np.repeat([[0.0], [1.0]], 10, axis=0), np.arange(20.0)
    model = KernelRegression(2, bandwidth=1.0).fit(X, y)
    assert_allclose(model.predict([[0], [0.25], [1], [2]]), [4.5, 7, 14.5, 24.5])


def test_too_few_rows_lower_the_degree():
    X, y = sample(5, 2)
    fits = [KernelRegression(degree, bandwidth=1.0).fit(X, y).predict(X) for degree in (2, 1)]
    assert_array_equal(*fits)


def test_where_a_kernel_reaches_no_row_the_nearest_stands_in():
    X, y = np.array([[0.0], [1.0], [1.0], [9.0]]), [5.0, 1.0, 2.0, 7.0]
    for model in (KernelRegression(1, "tricube", 0.1), KernelRegression(0, bandwidth=0.01)):
        assert_allclose(model.fit(X, y).predict([[-1e6], [3], [5], [8]]), [5, 1.5, 10 / 3, 7])


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_constant_and_copied_columns_add_nothing(model):
    X, y = sample(100)
    model = clone(model)
    alone = model.fit(X, y).predict(X)
    padded = np.column_stack([np.full(100, 7.0), X])
    assert_allclose(model.fit(padded, y).predict(padded), alone, atol=1e-12)
    doubled = np.column_stack([X, 2 * X])
    assert np.abs(model.fit(doubled, y).predict(doubled) - alone).max() < 0.3 * y.std()


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize("rows", [1, 2, 3, 7])
@pytest.mark.parametrize("columns", [1, 3])
def test_tiny_and_constant_data_give_finite_predictions(model, rows, columns):
    X, y = sample(rows, columns)
    points = np.vstack([X, X + 0.1, X * 1e300, -X * 1e300])
    model = clone(model)
    assert np.isfinite(model.fit(X, y).predict(points)).all()
    assert np.isfinite(model.predict_deriv(points)).all()
    assert_allclose(model.fit(X * 0, y).predict(points), y.mean(), atol=y.std() + 1e-12)
    assert_array_equal(model.fit(X, y * 0 + 3).predict(points), 3)
    assert model.summary()


@pytest.mark.parametrize("bandwidth", [1e-300, 1e300])
def test_extreme_bandwidths_interpolate_or_give_least_squares(bandwidth):
    X, y = sample(50)
    expected = y if bandwidth < 1 else np.polyval(np.polyfit(X[:, 0], y, 1), X[:, 0])
    assert_allclose(KernelRegression(bandwidth=bandwidth).fit(X, y).predict(X), expected)


def test_a_robust_fit_ignores_a_single_spike_in_zeros():
    X, y = np.arange(50.0)[:, None], np.zeros(50)
    y[20] = 1
    assert_allclose(Loess(0.3, robust=True).fit(X, y).predict(X), 0, atol=1e-12)


def wave(rows):
    """Two columns, a noisy wave in the first, and points inside with the wave's values there."""
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 6, (rows, 2))
    points = np.column_stack([np.linspace(0.5, 5.5, 30), np.full(30, 3.0)])
    return X, np.sin(X[:, 0]) + rng.normal(0, 0.1, rows), points, np.sin(points[:, 0])


@pytest.mark.parametrize("fill", [-999_999, 1e20, -3.4e38])
@pytest.mark.parametrize("columns", [1, 2])
@pytest.mark.parametrize(
    ("model", "filled"), [(Loess(0.3), 1), (KernelRegression(), 1), (KernelRegression(), 120)]
)
def test_fill_values_in_a_column_leave_the_other_rows_their_curve(model, filled, columns, fill):
    X, y, points, truth = wave(400)
    X[:filled, 0] = fill
    fitted = clone(model).fit(X[:, :columns], y)
    assert_allclose(fitted.predict(points[:, :columns]), truth, atol=0.1)


@pytest.mark.parametrize("fill", [1e9, 1e20, -3.4e38])
@pytest.mark.parametrize("rows", [400, 3000])
@pytest.mark.parametrize("span", [0.6, "loo"])
def test_a_robust_fit_ignores_a_fill_value_in_y(span, rows, fill):
    X, y, points, truth = wave(rows)
    y[0] = fill
    model = Loess(span, robust=True).fit(X[:, :1], y)
    assert_allclose(model.predict(points[:, :1]), truth, atol=0.1)
    assert model.residual_std_ == pytest.approx(0.1, rel=0.1)


@pytest.mark.parametrize("sizes", [[300], [1e15], [1e30, -1e20, 1e10, 1e4], [1e9] * 8], ids=str)
@pytest.mark.parametrize(("rows", "span"), [(400, 0.05), (400, 0.2), (3000, 0.05)])
@pytest.mark.parametrize("degree", [1, 2])
def test_a_robust_fit_sheds_huge_outliers_under_a_small_span(degree, rows, span, sizes):
    X, y, _, _ = wave(rows)
    X, spoilt = X[:, :1], np.concatenate([sizes, y[len(sizes) :]])
    model = Loess(span, degree, robust=True)
    expected = model.fit(X[len(sizes) :], y[len(sizes) :]).predict(X)
    assert_allclose(model.fit(X, spoilt).predict(X), expected, atol=0.1)


@pytest.mark.parametrize("fill", [1e15, -3.4e38])
@pytest.mark.parametrize("filled", [1, 120])
@pytest.mark.parametrize("model", [KernelRegression(bandwidth=0.3), Loess(0.2)], ids=repr)
def test_a_mesh_resolves_the_rows_beside_a_far_outlier(model, filled, fill):
    X, y, _, _ = wave(2000)
    X = X[:, :1]
    X[:filled] = fill
    exact = clone(model).set_params(surface="direct").fit(X, y).predict(X)
    for keep_data in (True, False):
        meshed = clone(model).set_params(keep_data=keep_data).fit(X, y)
        assert meshed.mesh_coverage_ > 0.9
        assert_allclose(meshed.predict(X), exact, atol=meshed.tol * y.std())


def test_a_fill_value_in_y_leaves_the_rows_out_of_its_reach_alone():
    X, y, points, truth = wave(400)
    X[0], y[0] = -5, -3.4e38
    assert_allclose(Loess(0.3).fit(X[:, :1], y).predict(points[:, :1]), truth, atol=0.1)


def test_bandwidths_are_matched_by_name():
    X, y = sample(50, 2)
    table = pd.DataFrame(X, columns=["a", "b"])
    model = KernelRegression(bandwidth=pd.Series({"b": 0.5, "a": 0.1})).fit(table, y)
    assert model.bandwidth_.tolist() == [0.1, 0.5]


def test_values_too_far_apart_to_compute_with_are_named():
    X, y, _, _ = wave(50)
    y[0] = 1e100
    with pytest.raises(ValueError, match="y holds 1e100"):
        Loess(robust=True).fit(X, y)
    X[0, 1] = -1e200
    with pytest.raises(ValueError, match='column "x1" holds -1e200'):
        KernelRegression().fit(X, y)


def test_a_notebook_view_starts_no_long_computation():
    model = Loess().fit(*sample(4000, 5))
    assert "not computed yet" in model._repr_html_()
    assert "Residual standard deviation" in model.summary()
    assert "Residual standard deviation" in model._repr_html_()


def test_each_level_of_a_category_gets_its_own_curve():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.random(900), "site": rng.choice(["a", "b", "c"], 900)})
    signal = np.sin(table["x"] * table["site"].map({"a": 2, "b": 6, "c": -9}))
    y = signal + rng.normal(0, 0.1, 900)
    for model in (KernelRegression(), Loess(0.1)):
        assert np.std(model.fit(table, y).predict(table) - signal) < 0.04
        assert_array_equal(model.predict_deriv(table)[:, 1], 0)


def test_per_row_results_keep_the_places_of_rows_without_weight():
    X, y = sample(40)
    weights = 1.0 * (np.arange(40) % 3 > 0)
    model, kept = Loess(robust=True).fit(X, y, weights), weights > 0
    twin = Loess(robust=True).fit(X[kept], y[kept])
    assert_array_equal(model.hat_diagonal_[kept], twin.hat_diagonal_)
    assert_array_equal(model.robustness_weights_[kept], twin.robustness_weights_)
    assert_array_equal(model.hat_diagonal_[~kept], 0)
    assert_array_equal(np.isnan(model.loo_residuals()), ~kept)


@pytest.mark.parametrize("surface", ["direct", "interpolate"])
@pytest.mark.parametrize(("rows", "columns"), [(300, 1), (150, 2), (3000, 2)])
def test_a_row_gives_the_same_bits_in_any_batch(rows, columns, surface):
    X, y = sample(rows, columns, shape="skewed")
    model = Loess(0.2, 1, surface=surface, variance="local", tol=0.05).fit(X, y)
    points = np.vstack([X[:30], 1.5 * in_box(X, 30)])
    for method in (model.predict, model.predict_deriv, model.predict_interval):
        assert_array_equal(method(points), np.concatenate([method(p[None]) for p in points]))
    assert_array_equal(model.predict(points, return_std=True)[0], model.predict(points))


def test_standard_errors_at_40_000_rows_take_linear_memory():
    script = """
import resource, numpy as np
from knotwork import Loess
rng = np.random.default_rng(0)
X, y = rng.random((40_000, 1)), rng.normal(size=40_000)
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
stds = [Loess(0.3, surface=s).fit(X, y).predict(X[:80], True)[1] for s in ("direct", "auto")]
assert np.allclose(*stds, rtol=0.02) and 0.01 < stds[0].min() < 0.02
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / before)
"""
    growth = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout
    assert float(growth) < 1.5


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Loess(span=0), "span must be positive"),
        (Loess(span="best"), "span has the invalid value 'best'"),
        (Loess(degree=3), "degree must be 0, 1 or 2"),
        (Loess(iterations=0), "iterations must be between"),
        (Loess(tol=0), "tol must be between"),
        (Loess(surface="direct", keep_data=False), "when keep_data is false"),
        (Loess(surface="interpolate"), "at most 4 columns"),
        (KernelRegression(bandwidth=np.nan), "bandwidth must be positive"),
        (KernelRegression(bandwidth=[1, 2]), "one for each of the 5 columns"),
        (KernelRegression(kernel="box"), "kernel has the invalid value 'box'"),
    ],
)
def test_bad_parameters_are_named(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*sample(30, 5))


def test_impossible_requests_are_named():
    X, y = sample(30)
    model = KernelRegression(0, bandwidth=1e-9).fit(X, y)
    for request, message in [
        (lambda: model.predict(X, return_std=True), "passes through every row"),
        (lambda: model.predict_interval(X, level=95), "level must be above 0 and below 1"),
        (lambda: model.predict_interval(X, kind="both"), "kind must be"),
        (lambda: model.predict_deriv(X, "local"), "1 or 2 for local slopes"),
        (lambda: Loess().fit(X[:1], y[:1]).loo_residuals(), "two or more places"),
        (lambda: Loess().fit(*sample(3000, 60)), "1891 terms; the limit is 1000"),
    ]:
        with pytest.raises(ValueError, match=message):
            request()


def test_a_steep_tail_is_no_spike():
    rng = np.random.default_rng(3)
    x = np.sort(rng.lognormal(size=100))[:, None]
    y = x[:, 0] ** 2.5 + 0.1 * rng.normal(size=100)
    assert Loess(robust=True).fit(x, y).predict(x[-1:]) == pytest.approx(y[-1], rel=1e-3)


@pytest.mark.parametrize("code", [-9999, -3.4e38])
def test_outliers_do_not_swamp_the_rows_at_a_code(code):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(6000, 1))
    y = np.sin(2 * x[:, 0]) + 0.2 * rng.normal(size=6000)
    y[:2] += 1e3
    x[:120] = code
    assert abs(Loess(0.3, degree=1, robust=True).fit(x, y).predict([[code]])[0]) < 1
