"""Each stage of a fit against brute force."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from knotwork import Earth
from tests.mars.problems import problems
from tests.reference import mars as reference

degrees = st.integers(1, 3)
forms = st.sampled_from([{}, {"smooth": True}, {"basis": "step"}])


def ones_or(weights, X):
    return np.ones(len(X)) if weights is None else weights


@given(problems(), degrees, forms)
def test_basis_and_coefficients(problem, degree, form):
    X, y, weights = problem
    model = Earth(max_degree=degree, interaction_penalty=0, **form).fit(X, y, weights)
    columns = reference.basis(model.factors_, X)
    assert_allclose(model.transform(X), columns, rtol=1e-9, atol=1e-12)
    root = np.sqrt(ones_or(weights, X))[:, None]
    expected = np.linalg.lstsq(root * columns, root * y)[0]
    assert_allclose(model.coef_.T, expected, rtol=1e-6, atol=1e-9)
    assert_allclose(model.predict(X).reshape(y.shape), columns @ expected, atol=1e-8)
    errors = np.average((columns @ expected - y) ** 2, axis=0, weights=weights)
    assert model.mse_ == pytest.approx(errors.mean())


def parents(factors, columns, X, degree):
    """Each term that can take a factor, and for a set of levels the other levels too."""
    for term, values in enumerate(columns.T):
        own = factors[factors.term == term]
        if len(own) < degree:
            yield values, list(own.variable)
            if len(own) and own.kind.iloc[-1].startswith("levels"):
                parent = reference.basis(own.iloc[:-1].assign(term=0), X)[:, 0]
                yield parent - values, list(own.variable)


@given(problems())
def test_an_interaction_must_predict_and_clear_its_hurdle(problem):
    X, y, weights = problem
    model = Earth(20, 2, thresh=0, enable_pruning=False, interaction_penalty=2).fit(X, y, weights)
    weights = ones_or(weights, X)
    y = reference.standardised(y, weights)
    columns, sizes = model.transform(X), model.forward_trace()["terms"]
    for before, after in pairwise(sizes):
        if model.terms_["degree"][before] > 1 and after - before < 3:
            old, new = ((columns[:, :size], y, weights) for size in (before, after))
            assert reference.leave_one_out(*new) < reference.leave_one_out(*old)
            if "missing" not in model.terms_["term"][before].split(" * ")[1]:
                assert reference.rss(*new) < reference.rss(*old) * (1 - 4 / (len(X) - before))


@given(problems(), degrees)
def test_each_forward_step_is_the_best(problem, degree):
    X, y, weights = problem
    model = Earth(14, degree, thresh=0, enable_pruning=False, interaction_penalty=0)
    model.fit(X, y, weights)
    weights = ones_or(weights, X)
    y = reference.standardised(y, weights)
    columns, factors, trace = model.transform(X), model.factors_.to_pandas(), model.forward_trace()
    total = reference.rss(columns[:, :1], y, weights)
    for size, rsq in zip(trace["terms"], trace["rsq"][1:], strict=False):
        # A step can add three terms; with less room, not every candidate is allowed.
        if size <= 11:
            before = columns[:, :size]
            offered = parents(factors, before, X, degree)
            best = reference.best_rss(X, y, weights, before, offered)
            assert rsq == pytest.approx(1 - best / total, abs=1e-7)


@given(problems(), degrees, st.sampled_from([0, 2, 3.5]))
def test_pruning_and_gcv(problem, degree, penalty):
    X, y, weights = problem
    # Sets of levels carry charges of their own.
    X = X.select_dtypes("number").assign(row=np.arange(len(X)))
    settings = {"max_terms": 12, "max_degree": degree, "penalty": penalty}
    full = Earth(enable_pruning=False, **settings).fit(X, y, weights)
    columns, w = full.transform(X), ones_or(weights, X)
    stages = list(reference.elimination(columns, reference.standardised(y, w), w))
    variance = np.average((y - np.average(y, 0, w)) ** 2, 0, w).mean()
    mse = [variance * rss / stages[-1][1] for _, rss in stages]
    gcv = [reference.gcv(e, len(stages) - at, len(X), penalty) for at, e in enumerate(mse)]
    assert_allclose(full.pruning_trace()["mse"], mse, rtol=1e-7)
    assert_allclose(full.pruning_trace()["gcv"], gcv, rtol=1e-7)

    pruned = Earth(**settings).fit(X, y, weights)
    if (
        penalty
        and pruned.pruning_trace()["removed"].tolist() == full.pruning_trace()["removed"].tolist()
    ):
        chosen = stages[np.argmin(gcv)][0]
        assert_allclose(pruned.transform(X), columns[:, chosen])
    terms = pruned.coef_.shape[1]
    assert pruned.gcv_ == pytest.approx(reference.gcv(pruned.mse_, terms, len(X), penalty))


@given(problems(), degrees, st.data())
def test_units_row_order_and_threads(problem, degree, data):
    X, y, weights = problem
    model = Earth(max_degree=degree, interaction_penalty=1, n_jobs=1)
    expected = model.fit(X, y, weights).predict(X)
    scale, shift = 10.0 ** data.draw(st.integers(-9, 9)), data.draw(st.floats(-100, 100))
    moved = X.apply(lambda x: (x + shift) * scale if x.dtype.kind == "f" else x)
    order = np.random.default_rng(0).permutation(len(X))
    model.set_params(n_jobs=2)
    model.fit(moved.iloc[order], y[order] / scale, ones_or(weights, X)[order] * scale)
    assert_allclose(model.predict(moved) * scale, expected, atol=1e-7)


@given(problems(), degrees, st.booleans())
def test_derivatives(problem, degree, smooth):
    X, y, weights = problem
    model = Earth(max_degree=degree, interaction_penalty=0, smooth=smooth).fit(X, y, weights)
    # Away from the training values, which are where the knots are.
    X = X.apply(lambda x: x + 0.0123 if x.dtype.kind == "f" else x)
    for name in X.select_dtypes("number"):
        up, down = (model.predict(X.assign(**{name: X[name] + h})) for h in (1e-7, -1e-7))
        slopes = model.predict_deriv(X, name).reshape(up.shape)
        assert_allclose(slopes, (up - down) / 2e-7, rtol=1e-5, atol=1e-5)


@given(problems(), degrees)
def test_contributions_and_anova(problem, degree):
    X, y, weights = problem
    model = Earth(max_degree=degree, interaction_penalty=0).fit(X, y, weights)
    columns, terms, anova = model.transform(X), model.terms_, model.anova_
    parts = model.contributions(X)
    assert_allclose(sum(parts.values()), model.predict(X).reshape(y.shape)[:, 0], atol=1e-9)
    sds = anova["sd" if y.shape[1] == 1 else "sd: y0"]
    for effect, variables, sd in zip(anova["effect"], anova["variables"], sds, strict=True):
        own = [set(names) == set(variables) for names in terms["variables"]]
        values = columns[:, own] @ model.coef_[0, own]
        values -= np.average(values, weights=weights)
        assert_allclose(parts[effect], values, atol=1e-9)
        assert sd == pytest.approx(np.sqrt(np.average(values**2, weights=weights)), abs=1e-7)
