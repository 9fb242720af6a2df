"""The choice of a bandwidth or a span."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from knotwork import KernelRegression, Loess
from tests.reference.smoothing import KERNELS, Smoother
from tests.smoothing.samples import in_box, sample, truth


def exact_score(model, X, y):
    return np.mean(model.set_params(surface="direct").fit(X, y).loo_residuals() ** 2)


@pytest.mark.parametrize("criterion", ["loo", "gcv"])
@pytest.mark.parametrize("degree", [0, 1, 2])
def test_the_curve_equals_its_definition(criterion, degree):
    X, y = sample(60)
    weights = np.random.default_rng(0).uniform(0.5, 2, 60)
    model = KernelRegression(degree, bandwidth=criterion).fit(X, y, weights)
    curve = model.cv_results_
    best = curve["score"].argmin()
    assert (curve["bandwidth"][best], curve["score"][best]) == (
        model.bandwidth_[0],
        model.cv_score_,
    )
    for at in (best, best + 3, -1):
        reference = Smoother(X, weights, degree, curve["bandwidth"][at], "gaussian")
        matrix = reference.rows(X)
        errors = {
            "loo": reference.refit_residuals(y),
            "gcv": (y - matrix @ y) / (1 - matrix.trace() / 60),
        }[criterion]
        assert curve["score"][at] == pytest.approx(np.average(errors**2, weights=weights), rel=1e-8)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("rows", [300, 3000])
def test_no_bandwidth_scores_clearly_better(kernel, rows):
    X, y = sample(rows, shape="normal")
    model = KernelRegression(kernel=kernel).fit(X, y)
    factors = [1, 0.25, 0.5, 0.8, 1.25, 2, 4]
    fixed = [KernelRegression(1, kernel, model.bandwidth_ * factor) for factor in factors]
    scores = [exact_score(other, X, y) for other in fixed]
    # One degree of freedom is worth 1 / rows of the score. A mesh rounds off a kernel's cusp.
    freedom = 0.5 if kernel == "exponential" else 0.1
    assert model.cv_score_ == pytest.approx(scores[0], rel=freedom / rows)
    assert scores[0] <= min(scores) * (1 + 0.5 / rows)


@pytest.mark.parametrize(("rows", "columns"), [(200, 1), (4000, 1), (4000, 2)])
def test_no_span_scores_clearly_better(rows, columns):
    X, y = sample(rows, columns)
    model = Loess("loo").fit(X, y)
    scores = [exact_score(Loess(model.span_ * factor), X, y) for factor in (1, 0.4, 0.7, 1.4, 2.5)]
    assert scores[0] <= min(scores) * (1 + 2 / rows)
    assert model.cv_results_["span"][model.cv_results_["score"].argmin()] == model.span_


def test_fine_structure_is_found_beyond_a_flat_stretch_of_the_curve():
    rng = np.random.default_rng(0)
    X = rng.random((5000, 1))
    signal = np.sin(600 * X[:, 0])
    for model in (KernelRegression(), Loess("gcv")):
        model.fit(X, signal + rng.normal(0, 0.3, 5000))
        assert np.std(model.predict(X) - signal) < 0.15


@pytest.mark.parametrize(("rows", "columns"), [(500, 3), (5000, 2)])
def test_an_irrelevant_column_gets_a_wide_bandwidth(rows, columns):
    X, _ = sample(rows, columns)
    y = np.sin(12 * X[:, 0]) + np.random.default_rng(1).normal(0, 0.2, rows)
    model = KernelRegression().fit(X, y)
    assert (model.bandwidth_[1:] > 8 * model.bandwidth_[0]).all()
    assert model.cv_results_["factor"][model.cv_results_["score"].argmin()] == 1


@pytest.mark.parametrize("criterion", ["loo", "gcv"])
def test_copied_rows_do_not_shrink_the_choice(criterion):
    X, y = sample(150)
    X = X.round(2)
    once = KernelRegression(bandwidth=criterion).fit(X, y).bandwidth_
    twice = KernelRegression(bandwidth=criterion).fit(np.tile(X, (2, 1)), np.tile(y, 2)).bandwidth_
    assert_allclose(twice, once, rtol=1e-9)
    X, y = sample(150)
    drawn = np.random.default_rng(0).integers(0, 150, 150)
    assert KernelRegression(bandwidth=criterion).fit(X[drawn], y[drawn]).bandwidth_ > once / 2
    assert Loess(criterion).fit(X[drawn], y[drawn]).span_ > Loess(criterion).fit(X, y).span_ / 2


def test_replicates_at_a_few_places_give_their_means():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 5, (20_000, 1))
    y = rng.random(len(X)) < np.array([0.1, 0.9, 0.2, 0.7, 0.3])[X[:, 0]]
    means = [y[X[:, 0] == place].mean() for place in range(5)]
    found = KernelRegression().fit(X, y).predict(np.arange(5)[:, None])
    assert_allclose(found, means, atol=0.005)


@pytest.mark.parametrize("far", [3.0, 1e9])
@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov"])
def test_an_isolated_row_does_not_steer_the_choice(kernel, far):
    X, y = sample(200)
    usual = KernelRegression(kernel=kernel).fit(X, y).bandwidth_
    model = KernelRegression(kernel=kernel).fit(np.vstack([X, [far]]), np.append(y, 0.0))
    assert_allclose(model.bandwidth_, usual, rtol=0.1)
    assert np.isfinite(model.loo_residuals()).all()


def test_an_isolated_row_is_refitted_where_the_shortcut_is_zero_over_zero():
    X, y = np.array([[0.0], [0.5], [1.0], [21.0]]), np.array([1.0, 2.0, 3.0, 9.0])
    model = KernelRegression(0, bandwidth=1.0).fit(X, y)
    assert model.hat_diagonal_[-1] == 1
    expected = Smoother(X, np.ones(4), 0, 1.0, "gaussian").refit_residuals(y)
    assert_allclose(model.loo_residuals(), expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize("columns", [1, 2])
def test_the_bandwidth_scales_with_the_column_and_ignores_a_shift(columns):
    X, y = sample(1500, columns)
    usual = KernelRegression().fit(X, y).bandwidth_
    assert_allclose(KernelRegression().fit(20 * X, y).bandwidth_, 20 * usual, rtol=1e-9)
    assert_allclose(KernelRegression().fit(X + 1.7e9, y * 1e-9).bandwidth_, usual, rtol=1e-4)


def test_outliers_do_not_steer_a_robust_span():
    X, y = sample(400, noise=0.05)
    y[::10] += 30
    points = in_box(X, 200)
    model = Loess("loo", robust=True).fit(X, y)
    assert np.abs(model.predict(points) - truth(points)).mean() < 0.02
    assert "mean absolute error" in model.summary()
