"""The direct surface against weighted least squares in NumPy, and against R."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from knotwork import KernelRegression, Loess
from tests.reference.smoothing import KERNELS, Smoother, monomials
from tests.smoothing.samples import in_box, sample

FIXTURES = json.loads((Path(__file__).parent / "loess_fixtures.json").read_text())


@st.composite
def problems(draw, rows=(40, 400), columns=5, kernels=tuple(KERNELS)):
    """A fitted model, its reference, and its response."""
    seed, width = draw(st.integers(0, 10**6)), draw(st.integers(1, columns))
    degree, rng = draw(st.integers(0, 2)), np.random.default_rng(seed)
    X, y = sample(draw(st.integers(*rows)), width, seed)
    units = 10.0 ** rng.integers(-3, 4, width)
    X = X * units
    weights = rng.uniform(0.1, 5, len(y)) if draw(st.booleans()) else np.ones(len(y))
    variance = draw(st.sampled_from(["constant", "local"]))
    kernel = draw(st.sampled_from([*kernels, *["span"] * 4]))
    if kernel == "span":
        span = draw(st.floats(0.1 * width + 0.2, 1.3))
        model = Loess(span, degree, surface="direct", variance=variance)
        reference = Smoother.loess(X, weights, degree, span)
    else:
        soft = kernel in ("gaussian", "exponential")
        scale = units * rng.uniform(0.3, 0.6, width) * width**0.75 / (4 if soft else 1)
        model = KernelRegression(degree, kernel, scale, surface="direct", variance=variance)
        reference = Smoother(X, weights, degree, scale, kernel)
    return model.fit(X, y, weights), reference, y


def posed(reference, count=12):
    points = [*in_box(reference.X, count), *reference.X[:3]]
    points = np.array([point for point in points if reference.is_well_posed(point)])
    assume(len(points))
    return points


@given(problems())
def test_fits_and_local_slopes_equal_least_squares(problem):
    model, reference, y = problem
    points = posed(reference)
    assert_allclose(model.predict(points), reference.rows(points) @ y, rtol=1e-8, atol=1e-8)
    if reference.degree:
        expected = [reference.slopes(point, y) for point in points]
        found, extents = model.predict_deriv(points, "local"), np.ptp(reference.X, axis=0)
        assert_allclose(found * extents, expected * extents, rtol=1e-7, atol=1e-7)


@given(st.integers(0, 10**6), st.integers(1, 3), st.integers(0, 2), st.floats(0.3, 1.2))
@pytest.mark.parametrize("rows", [90, 250, 6000])
def test_tied_tables_equal_least_squares(rows, seed, columns, degree, span):
    X, y = sample(rows, columns, seed)
    X, weights = X.round(1), np.random.default_rng(seed).uniform(0.5, 2, rows)
    reference = Smoother.loess(X, weights, degree, span)
    points = posed(reference, 5)
    found = Loess(span, degree, surface="direct").fit(X, y, weights).predict(points)
    assert_allclose(found, reference.rows(points) @ y, rtol=1e-8, atol=1e-8)


@given(problems(rows=(60, 80), columns=3))
def test_standard_errors_and_hat_diagonal_equal_the_smoother_matrix(problem):
    model, reference, y = problem
    assume(all(map(reference.is_well_posed, reference.X)))
    hat = np.diag(reference.rows(reference.X))
    assume(hat.max() < 0.99)
    points = posed(reference)
    expected = reference.std(points, y, local=model.variance == "local")
    assert_allclose(model.predict(points, return_std=True)[1], expected, rtol=1e-7)
    assert_allclose(model.hat_diagonal_, hat, rtol=1e-8)
    assert model.effective_dof_ == pytest.approx(hat.sum(), rel=1e-8)


@given(problems(rows=(50, 70), columns=2))
def test_the_leave_one_out_shortcut_equals_real_refits(problem):
    model, reference, y = problem
    assume(reference.stretch == 1)
    assume(all(reference.without(i).is_well_posed(x) for i, x in enumerate(reference.X)))
    assert_allclose(model.loo_residuals(), reference.refit_residuals(y), rtol=1e-7, atol=1e-7)


@given(problems(kernels=[name for name in KERNELS if name != "tophat"]))
def test_derivatives_follow_predictions_under_a_fixed_bandwidth(problem):
    model, reference, _ = problem
    assume(isinstance(model, KernelRegression))
    points = posed(reference)[:3]
    steps = 1e-7 * np.diag(np.ptp(reference.X, axis=0))
    for axis, step in enumerate(steps):
        change = (model.predict(points + step) - model.predict(points - step)) / 2e-7
        found = model.predict_deriv(points)[:, axis] * step[axis] / 1e-7
        assert_allclose(found, change, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("columns", [1, 2])
def test_derivatives_follow_the_trend_of_predictions_under_a_span(columns):
    X, y = sample(20_000, columns, shape="normal")
    model = Loess(0.6, degree=1, surface="direct").fit(X, y)
    points, step = X[:100], np.eye(columns)[0] * 0.004
    change = (model.predict(points + step) - model.predict(points - step)) / 0.008
    error = np.abs(model.predict_deriv(points)[:, 0] - change).mean()
    assert error < 0.1 * np.abs(model.predict_deriv(points, "local")[:, 0] - change).mean()


@given(st.integers(0, 2), st.integers(1, 3), st.sampled_from(["direct", "interpolate"]))
def test_polynomials_up_to_the_degree_are_reproduced(degree, columns, surface):
    X, _ = sample(150, columns)
    coefficients = np.random.default_rng(2).normal(size=monomials(X, degree).shape[1])
    points = np.vstack([in_box(X, 50), X.max(axis=0) + 0.3])
    expected = monomials(points, degree) @ coefficients
    for model in [
        KernelRegression(degree, surface=surface),
        KernelRegression(degree, bandwidth=0.3, surface=surface),
        Loess(0.5, degree, surface=surface),
        Loess("loo", degree, robust=True, surface=surface),
    ]:
        model.fit(X, monomials(X, degree) @ coefficients)
        assert_allclose(model.predict(points), expected, atol=1e-9)


@given(st.integers(0, 10**6), st.integers(1, 2), st.integers(2, 5))
def test_robust_fits_equal_reweighted_least_squares(seed, columns, iterations):
    X, y = sample(61 + seed % 2, columns, seed)
    y[:4] += [4, -5, 9, 3]
    reference = Smoother.loess(X, np.ones(len(y)), 1, 0.6).robust(y, iterations)
    model = Loess(0.6, 1, robust=True, iterations=iterations).fit(X, y)
    assert_allclose(model.robustness_weights_, reference.weights, atol=1e-9)
    assert_allclose(model.predict(X), reference.rows(X) @ y, atol=1e-9)


def fit_like_r(name):
    case = {key: np.array(value) for key, value in FIXTURES[name].items()}
    model = Loess(**FIXTURES[name]["params"], surface="direct")
    return model.fit(case["x"], case["y"], case["weights"]), case


@pytest.mark.parametrize("name", FIXTURES)
def test_fitted_values_and_statistics_equal_r(name):
    model, case = fit_like_r(name)
    assert_allclose(model.predict(case["x"]), case["fitted"], rtol=0, atol=1e-8)
    assert_allclose([model.residual_dof_, model.effective_dof_], [case["dof"], case["trace"]], 1e-8)
    assert_allclose(model.residual_std_ * case["weights"].mean() ** 0.5, case["s"], rtol=1e-8)


# R's `predict` forgets the prior weights of a robust fit, and so contradicts its own fitted values.
@pytest.mark.parametrize("name", sorted(FIXTURES.keys() - {"robust_weighted"}))
def test_predictions_and_standard_errors_equal_r(name):
    model, case = fit_like_r(name)
    values, std = model.predict(case["new"], return_std=True)
    assert_allclose(values, case["predicted"], rtol=0, atol=1e-8)
    assert_allclose(std, case["std"], rtol=1e-8)
    half = stats.t.ppf(0.975, case["dof"]) * case["std"]
    band = model.predict_interval(case["new"], 0.95, "confidence")
    assert_allclose(band - case["predicted"][:, None], np.outer(half, [-1, 1]), rtol=1e-6)
