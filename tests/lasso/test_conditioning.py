"""Columns of very different scales, and penalty matrices that are nearly singular."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

import knotwork as kw
from tests.lasso.problems import Problem
from tests.reference import lasso as reference
from tests.reference.lasso import Penalty


@given(
    st.integers(0, 2**32),
    st.sampled_from([(60, 12), (20, 30)]),
    st.sampled_from([(1e7, 1e-7), (1e7, 1, 1e-7), (1e7, 1, 1, 1, 1, 1e-7), (1e4, 1e2, 1, 1e-3)]),
    st.sampled_from([0, 1e-9, 1e-2, 1e4]),
    st.sampled_from([1e-9, 1e-2, 1e5]),
)
def test_mixed_scales_reach_the_optimum(seed, shape, scales, alpha, fusion):
    p = Problem(seed, *shape, "plain")
    scales, eye = p.rng.choice(scales, p.width), np.eye(p.width)
    D = np.vstack([alpha * eye, fusion * np.diff(eye, axis=0)])
    A, t, penalty = p.A * scales, p.t, Penalty(D=D)
    models = [kw.FusedLasso(alpha, fusion), kw.GeneralizedLasso(D)]
    found = [reference.objective(A, t, penalty, m.fit(p.X * scales, p.y).coef_) for m in models]
    assert found[0] == pytest.approx(found[1], abs=1e-8 * p.scale)
    for model, value in zip(models, found, strict=True):
        # No coefficient, and no run of them, gains from moving together.
        for first, last in zip(*np.triu_indices(p.width), strict=True):
            run = eye[first : last + 1].sum(axis=0)
            steps = np.outer([-1e-3, 1e-3], run) / np.linalg.norm(A @ run)
            least = min(reference.objective(A, t, penalty, model.coef_ + step) for step in steps)
            assert value <= least + 1e-8 * p.scale


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("centred", [False, True])
@pytest.mark.parametrize(("size", "order"), [(200, 4), (400, 4)])
@pytest.mark.parametrize("share", [1e-3, 0.1, 10])
def test_high_differences_give_the_trend_filter(form, centred, size, order, share):
    x = np.arange(size)
    y = np.sin(9 * x / size) + np.random.default_rng(0).normal(scale=0.2, size=size)
    X, D = form(np.eye(size)), np.diff(np.eye(size), order, axis=0)
    strength = share * (size / 9) ** order
    model = kw.GeneralizedLasso(D, strength / size, fit_intercept=centred).fit(X, y)
    trend = kw.TrendFilter(order - 1, strength).fit(x[:, None], y)
    assert_allclose(model.predict(X), trend.predict(x[:, None]), atol=1e-4)


@pytest.mark.parametrize("kind", ["plain", "collinear", "sparse"])
@pytest.mark.parametrize("share", [0, 0.01])
def test_a_wide_generalized_lasso_is_the_fused_lasso(kind, share):
    p = Problem(0, 40, 600, kind)
    alpha, fusion, eye = share * p.largest, 0.05 * p.largest, np.eye(p.width)
    D = np.vstack([alpha * eye, fusion * np.diff(eye, axis=0)])
    model, fused = p.fit(kw.GeneralizedLasso(D)), p.fit(kw.FusedLasso(alpha, fusion))
    excess = p.excess(Penalty(D=D), model.coef_, fused.coef_)
    assert excess <= model.dual_gap_ <= 1e-8 * p.scale
    assert model.df_ == fused.df_


@pytest.mark.parametrize("noise", [0, 5e-7])
def test_least_squares_on_a_tall_table_tells_dependence_from_nearness(noise):
    p = Problem(0, 5000, 30, "plain")
    levels = np.eye(8)[p.rng.integers(8, size=p.rows)]
    extra = p.rng.normal(size=p.rows)
    X, y = np.c_[levels, p.X[:, 0] + noise * extra, p.X], p.y + 0.1 * extra
    model = kw.GroupLasso(1e3, groups=[list(range(38))], group_weights=[0, 1]).fit(X, y)
    A, t = reference.standard(X[:, :38], y)
    best, _, rank, _ = np.linalg.lstsq(A, t, rcond=1e-12)
    assert rank == 36 + (noise > 0)
    assert model.df_ == rank + 1
    assert_allclose(A @ model.coef_[:38], A @ best, atol=1e-6)


def test_levels_that_sum_to_one_cost_a_tall_fused_lasso_one_degree_of_freedom():
    p = Problem(0, 5000, 30, "plain")
    levels = np.eye(8)[p.rng.integers(8, size=p.rows)]
    X, y = np.c_[levels, p.X], p.y + levels @ np.arange(8)
    model = kw.FusedLasso(1e-4, 0).fit(X, y)
    assert model.df_ == 1 + np.linalg.matrix_rank((X - X.mean(axis=0))[:, model.coef_ != 0])


def two_timestamps(rows, apart):
    """Only the difference of the first two columns matters, in units of ``apart`` seconds."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 12))
    y = 2 * X[:, 1] + X[:, 2] + rng.normal(size=rows)
    X[:, 0] = 1.7e9 + rng.uniform(0, 3e7, rows)
    X[:, 1] = X[:, 0] + apart * X[:, 1]
    return X, y


def test_a_group_of_two_timestamps_converges():
    X, y = two_timestamps(200, 3600)
    assert kw.GroupLasso(0.01, groups=3).fit(X, y).score(X, y) > 0.81


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_tall_design_keeps_the_difference_of_two_timestamps():
    X, y = two_timestamps(12_000, 1)
    assert kw.Lasso(0.01).fit(X, y).score(X, y) > 0.8
