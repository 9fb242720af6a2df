"""The interpolated surface: its tolerance, its continuity, and models without their rows."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from knotwork import KernelRegression, Loess
from tests.smoothing.samples import in_box, sample

CASES = {
    "few rows": (Loess(0.3), 130, 1, "uniform"),
    "skewed": (Loess(0.1, 1), 5000, 1, "skewed"),
    "robust": (Loess(0.2, robust=True), 3000, 1, "normal"),
    "tight": (KernelRegression(2, bandwidth=0.05, tol=1e-7), 2000, 1, "uniform"),
    "nadaraya-watson": (KernelRegression(0, bandwidth=0.02), 2000, 1, "normal"),
    "2-d span": (Loess(0.1), 5000, 2, "uniform"),
    "2-d normal": (Loess(0.3), 3000, 2, "normal"),
    "2-d gaussian": (KernelRegression(bandwidth=[0.05, 0.2]), 3000, 2, "uniform"),
    "2-d compact": (KernelRegression(1, "biweight", 0.25), 3000, 2, "uniform"),
    "3-d": (Loess(tol=0.01), 3000, 3, "uniform"),
    "4-d": (KernelRegression(bandwidth=0.3), 1000, 4, "uniform"),
}


@pytest.fixture(scope="module", params=CASES)
def case(request):
    """The mesh model, its direct twin, and their data."""
    model, rows, columns, shape = CASES[request.param]
    X, y = sample(rows, columns, shape=shape)
    fit = [clone(model).set_params(surface=s).fit(X, y) for s in ("interpolate", "direct")]
    return *fit, X, y


def test_the_tolerance_holds_and_the_reported_error_is_near_the_truth(case):
    mesh, direct, X, y = case
    points = np.vstack([X[:2000], in_box(X, 4000)])
    error = np.abs(mesh.predict(points) - direct.predict(points)).max()
    assert 0 < error <= mesh.tol * y.std()
    assert error / 2.5 <= mesh.mesh_error_ <= mesh.tol * y.std()
    assert (mesh.surface_, mesh.mesh_coverage_) == ("interpolate", 1)
    assert (direct.surface_, direct.vertices_, direct.mesh_error_) == ("direct", None, None)


def test_vertices_and_points_outside_are_fitted_exactly(case):
    mesh, direct, X, _ = case
    assert mesh.vertices_.shape[1] == X.shape[1]
    points = np.vstack([mesh.vertices_[:2000], X.max(axis=0) + 1e-9, X.min(axis=0) - 0.05])
    # A robust fit on a mesh takes its weights from residuals on a mesh.
    allowed = 1e-3 if getattr(mesh, "robust", False) else 1e-9
    assert_allclose(mesh.predict(points), direct.predict(points), rtol=0, atol=allowed)


def assert_continuous(mesh, X):
    """Steps could only be at the cuts, which lie at binary fractions of the box."""
    low, extent = X.min(axis=0), np.ptp(X, axis=0)
    rng = np.random.default_rng(3)
    for axis in range(X.shape[1]):
        points = in_box(X, 20_000, axis)
        cuts = 2 ** rng.integers(1, 8, len(points))
        points[:, axis] = low[axis] + extent[axis] * rng.integers(1, cuts) / cuts
        step = 1e-11 * extent[axis] * np.eye(X.shape[1])[axis]
        assert_allclose(mesh.predict(points + step), mesh.predict(points - step), rtol=0, atol=1e-8)


def test_the_surface_is_continuous(case):
    mesh, _, X, _ = case
    assert_continuous(mesh, X)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("keep_data", [True, False])
def test_the_surface_is_continuous_where_the_mesh_has_gaps(keep_data):
    X, y = sample(60, 2)
    mesh = Loess(0.5, 1, surface="interpolate", tol=0.002, keep_data=keep_data).fit(X, y)
    assert "gaps" in mesh.summary()
    assert_continuous(mesh, X)


def test_derivatives_are_those_of_the_mesh(case):
    mesh, _, X, _ = case
    points = in_box(X, 20)
    for axis, step in enumerate(1e-7 * np.eye(X.shape[1])):
        change = (mesh.predict(points + step) - mesh.predict(points - step)) / 2e-7
        assert_allclose(mesh.predict_deriv(points)[:, axis], change, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("variance", ["constant", "local"])
@pytest.mark.parametrize(
    ("model", "columns"),
    [(Loess(0.2), 1), (Loess(0.3, 1, robust=True), 2), (KernelRegression(bandwidth=0.03), 1)],
)
def test_standard_errors_on_a_mesh_are_near_the_exact_ones(model, columns, variance):
    X, y = sample(5000, columns)
    weights = np.random.default_rng(1).uniform(0.5, 2, len(y))
    mesh = clone(model).set_params(variance=variance).fit(X, y, weights)
    direct = clone(mesh).set_params(surface="direct").fit(X, y, weights)
    points = in_box(X, 500)
    assert mesh.surface_ == "interpolate"
    found, exact = (fit.predict(points, return_std=True)[1] for fit in (mesh, direct))
    assert_allclose(found, exact, rtol=0.02 if variance == "constant" else 0.06)
    assert_allclose(mesh.hat_diagonal_, direct.hat_diagonal_, rtol=0.05)
    assert mesh.effective_dof_ == pytest.approx(direct.effective_dof_, rel=0.01)
    assert_allclose(mesh.loo_residuals(), direct.loo_residuals(), atol=2 * mesh.tol * y.std())


@pytest.mark.parametrize("model", [KernelRegression(), Loess(0.3, robust=True)], ids=repr)
@pytest.mark.parametrize("columns", [1, 2])
def test_a_mesh_ignores_threads_row_order_and_units(model, columns):
    X, y = sample(8000, columns)
    points, order = in_box(X, 300), np.random.default_rng(0).permutation(len(y))

    def outputs(X, y, points, **params):
        fit = pickle.loads(pickle.dumps(clone(model).set_params(**params).fit(X, y)))
        assert fit.surface_ == "interpolate"
        return np.array(fit.predict(points, return_std=True))

    usual = outputs(X, y, points, n_jobs=2)
    assert_array_equal(outputs(X, y, points, n_jobs=1), usual)
    assert_allclose(outputs(X[order], y[order], points), usual, rtol=0, atol=1e-9)
    units = np.array([1e-9, 1e9])[:columns]
    moved = outputs((X + 1e3) * units, y * 1e-9, (points + 1e3) * units)
    assert_allclose(moved * 1e9, usual, rtol=0, atol=1e-8)


def test_a_robust_mesh_does_not_mistake_its_own_error_for_outliers():
    X, y = sample(5000, noise=1e-4)
    y[::50] += 1e4
    mesh, direct = (Loess(0.05, robust=True, surface=s).fit(X, y) for s in ("auto", "direct"))
    assert mesh.surface_ == "interpolate"
    assert_allclose(mesh.predict(X), direct.predict(X), rtol=0, atol=0.005)


@pytest.mark.parametrize(
    ("rows", "columns", "surface"),
    [(300, 1, "direct"), (5000, 1, "interpolate"), (1000, 2, "direct"), (20_000, 5, "direct")],
)
def test_auto_is_direct_where_that_is_cheap_or_a_mesh_is_impossible(rows, columns, surface):
    assert Loess().fit(*sample(rows, columns)).surface_ == surface


@pytest.mark.parametrize(
    "model", [Loess(), Loess(0.1, 1), KernelRegression(bandwidth=0.016)], ids=repr
)
def test_the_tolerance_holds_on_a_lattice_of_tied_rows(model):
    X, y = sample(30_000, 2)
    X = X.round(1)
    mesh, direct = (clone(model).set_params(surface=s).fit(X, y) for s in ("auto", "direct"))
    points = np.vstack([np.unique(X, axis=0), in_box(X, 1500)])
    assert mesh.surface_ == "interpolate"
    assert_allclose(mesh.predict(points), direct.predict(points), rtol=0, atol=mesh.tol * y.std())


def test_rough_and_empty_regions_fall_back_on_exact_fits():
    X, y = sample(20_000, 2, shape="skewed")
    X[0] = [1e9, -1e9]
    mesh = KernelRegression(bandwidth=0.05).fit(X, y)
    direct = clone(mesh).set_params(surface="direct").fit(X, y)
    points = np.vstack([X[:2000], in_box(X[1:], 2000), in_box(X, 10)])
    assert 0.9 < mesh.mesh_coverage_ < 1
    assert_allclose(mesh.predict(points), direct.predict(points), rtol=0, atol=mesh.tol * y.std())


@pytest.mark.parametrize("variance", ["constant", "local"])
def test_a_model_without_rows_is_small_and_predicts_the_same(variance):
    X, y = sample(50_000, 2)
    full = Loess(0.5, 1, surface="interpolate", variance=variance).fit(X, y)
    slim = pickle.loads(pickle.dumps(clone(full).set_params(keep_data=False).fit(X, y)))
    assert len(pickle.dumps(slim)) < len(pickle.dumps(full)) / 10
    points = in_box(X, 200)
    assert_array_equal(slim.predict(points, return_std=True), full.predict(points, return_std=True))
    assert_array_equal(slim.predict_interval(points), full.predict_interval(points))
    assert_array_equal(slim.predict_deriv(points), full.predict_deriv(points))
    assert (slim.effective_dof_, slim.hat_diagonal_) == (full.effective_dof_, None)
    assert "the nearest value inside" in slim.summary()


def test_a_model_without_rows_holds_its_edge_value_outside():
    X, y = sample(500, 2)
    slim = Loess(keep_data=False).fit(X, y)
    outside = np.array([[5.0, 0.5], [-3.0, 1e12]])
    nearest = np.clip(outside, X.min(axis=0), X.max(axis=0))
    assert_allclose(slim.predict(outside), slim.predict(nearest), rtol=1e-12)
    assert_array_equal(slim.predict_deriv(outside) == 0, [[True, False], [True, True]])
    for needs_rows in (slim.loo_residuals, lambda: slim.predict_deriv(outside, "local")):
        with pytest.raises(ValueError, match="keep_data=True"):
            needs_rows()


def test_a_model_without_rows_warns_where_the_fit_is_too_rough():
    X, y = sample(2000, 2)
    with pytest.warns(ConvergenceWarning, match="does not reach tol"):
        KernelRegression(0, "tophat", 0.05, keep_data=False).fit(X, y)


@pytest.mark.parametrize("columns", [2, 3])
@pytest.mark.parametrize("model", [Loess(), KernelRegression(bandwidth=0.2)], ids=repr)
def test_a_mesh_follows_nearly_collinear_columns(model, columns):
    X, y = sample(12_000, columns)
    X[:, -1] = 2 * X[:, 0] + 0.02 * X[:, -1] + 1000
    mesh, direct = (clone(model).set_params(surface=s).fit(X, y) for s in ("auto", "direct"))
    assert mesh.mesh_coverage_ > 0.9
    points = np.vstack([X[:300], X[:100] + 0.01, in_box(X, 100)])
    assert_allclose(mesh.predict(points), direct.predict(points), atol=mesh.tol * y.std())
    assert_allclose(mesh.predict(mesh.vertices_), direct.predict(mesh.vertices_), atol=1e-6)
    assert_array_equal(pickle.loads(pickle.dumps(mesh)).predict(points), mesh.predict(points))
    steps = 1e-7 * np.eye(columns)
    slopes = [(mesh.predict(X[:50] + s) - mesh.predict(X[:50] - s)) / 2e-7 for s in steps]
    assert_allclose(mesh.predict_deriv(X[:50]), np.transpose(slopes), atol=1e-3)
    if columns == 2:
        assert_allclose(*(m.predict(X[:300], True)[1] for m in (mesh, direct)), rtol=0.03)
