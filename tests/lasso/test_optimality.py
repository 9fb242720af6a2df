"""Every solver reaches the optimum, and never reports a gap below its true excess."""

import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import knotwork as kw
from tests.lasso.problems import problems, shares
from tests.reference import lasso as reference
from tests.reference.lasso import Penalty

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")


def assert_optimal(problem, model, penalty):
    """Also stops the model early, where its gap has something to bound."""
    model = problem.fit(model)
    rounding = 1e-13 * problem.scale
    assert problem.excess(penalty, model.coef_) <= model.dual_gap_ + rounding
    assert model.dual_gap_ <= 1e-7 * problem.scale
    residual = problem.y - model.predict(problem.X)
    if problem.centred:
        assert abs(np.average(residual, weights=problem.weights)) < 1e-8 * (1 + problem.scale)
    for max_iter in (1, 4):
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            early = problem.fit(clone(model).set_params(max_iter=max_iter))
        assert problem.excess(penalty, early.coef_, model.coef_) <= early.dual_gap_ + rounding
    return model.coef_


@given(problems, shares, st.sampled_from([1, 0.5, 0.02, 0]), st.booleans(), st.booleans())
def test_elastic_net(problem, share, l1_ratio, positive, uneven):
    alpha = share * problem.largest
    factors = problem.rng.choice([0, 0.5, 1, 3] if uneven else [1], problem.width)
    model = kw.ElasticNet(alpha, l1_ratio=l1_ratio, positive=positive, penalty_factor=factors)
    parts = alpha * factors * l1_ratio, alpha * factors * (1 - l1_ratio)
    penalty = Penalty(*parts, positive=positive)
    coef = assert_optimal(problem, model, penalty)
    assert reference.violation(problem.A, problem.t, penalty, coef) < 1e-6 * problem.largest
    assert not positive or coef.min() >= 0


@given(problems, shares, st.sampled_from([0, 0, 0.4, 1]))
def test_group_lasso(problem, share, l1_ratio):
    alpha = share * problem.largest
    labels = np.unique(problem.rng.integers(6, size=problem.width), return_inverse=True)[1]
    weights = problem.rng.choice([0, 1, 1, 2, 2.5], labels.max() + 1)
    model = kw.GroupLasso(alpha, groups=labels, group_weights=weights, l1_ratio=l1_ratio)
    groups = [
        (np.flatnonzero(labels == label), alpha * (1 - l1_ratio) * weight)
        for label, weight in enumerate(weights)
    ]
    penalty = Penalty(alpha * l1_ratio * (weights[labels] > 0), groups=groups)
    coef = assert_optimal(problem, model, penalty)
    assert reference.violation(problem.A, problem.t, penalty, coef) < 1e-5 * problem.largest


@given(problems, shares, shares)
def test_fused_chain(problem, share, fusion_share):
    alpha, fusion = share * problem.largest, fusion_share * problem.largest
    penalty = Penalty(alpha, D=fusion * np.diff(np.eye(problem.width), axis=0))
    coef = assert_optimal(problem, kw.FusedLasso(alpha, fusion), penalty)
    # These conditions hold only if zeros and ties are exact.
    found = reference.chain_violation(problem.A, problem.t, alpha, fusion, coef)
    assert found < 1e-6 * problem.largest


@given(problems, shares, shares)
def test_fused_graph(problem, share, fusion_share):
    alpha, fusion = share * problem.largest, fusion_share * problem.largest
    edges = problem.rng.integers(problem.width, size=(problem.rng.integers(40), 2))
    weights = problem.rng.choice([0, 0.5, 1, 2], len(edges))
    penalty = Penalty(alpha, D=fusion * reference.differences(edges, weights, problem.width))
    model = kw.FusedLasso(alpha, fusion, edges=edges, edge_weights=weights)
    assert_optimal(problem, model, penalty)


def penalty_matrix(rng, width, form):
    eye = np.eye(width)
    if form == "graph":
        edges = rng.integers(width, size=(2 * width, 2))
        return reference.differences(edges, rng.choice([0, 1, 2], len(edges)), width)
    if form == "low rank":
        return rng.normal(size=(width + 3, width // 2)) @ rng.normal(size=(width // 2, width))
    return {
        "bends": np.diff(eye, 2, axis=0),
        "cubic": np.diff(eye, 4, axis=0),
        "fused": np.vstack([eye, np.diff(eye, axis=0)]),
        "dense": rng.normal(size=(rng.integers(1, 2 * width + 1), width)),
    }[form]


@given(problems, shares, st.sampled_from(["bends", "cubic", "fused", "dense", "graph", "low rank"]))
def test_generalized_lasso(problem, share, form):
    alpha = share * problem.largest
    D = penalty_matrix(problem.rng, problem.width, form)
    model = kw.GeneralizedLasso(sparse.coo_array(D) if problem.seed % 2 else D, alpha)
    assert_optimal(problem, model, Penalty(D=alpha * D))


@given(problems.filter(lambda p: p.kind != "scales"), st.sampled_from([0, 0.02, 0.2]))
def test_solvers_agree(problem, share):
    alpha, fusion = share * problem.largest, 0.05 * problem.largest
    eye = np.eye(problem.width)
    D = np.vstack([alpha * eye, fusion * np.diff(eye, axis=0)])
    models = [kw.FusedLasso(alpha, fusion, solver=s) for s in ("auto", "fista", "admm")]
    auto, *others = (problem.A @ problem.fit(m).coef_ for m in [*models, kw.GeneralizedLasso(D)])
    for fitted in others:
        assert_allclose(fitted, auto, atol=1e-6 * np.sqrt(problem.scale))
