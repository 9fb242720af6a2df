"""The estimators as a user meets them: beside scikit-learn's, and on hard cases."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GroupKFold, ShuffleSplit, cross_val_score

import knotwork as kw
from tests.lasso.problems import Problem
from tests.reference import lasso as reference

TIGHT = {"tol": 1e-13, "max_iter": 100_000}
MODELS = [
    kw.Lasso(0.05),
    kw.ElasticNet(0.05),
    kw.GroupLasso(0.05, groups=3),
    kw.GroupLasso(0.05, groups=3, l1_ratio=0.5),
    kw.FusedLasso(0.03, 0.05),
    kw.FusedLasso(0, 0.1),
    kw.GeneralizedLasso(np.diff(np.eye(12), 2, axis=0), 0.1),
]
every = pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)


@pytest.fixture
def problem():
    return Problem(0, 43, 12, "plain", weighted=True)


@pytest.mark.parametrize("name", ["Lasso", "ElasticNet"])
@pytest.mark.parametrize("options", [{}, {"positive": True}, {"fit_intercept": False}])
def test_fits_equal_scikit_learns(problem, name, options):
    Y = np.c_[problem.y, problem.y**2]
    ours = getattr(kw, name)(0.1, **options).fit(problem.X, Y, problem.weights)
    theirs = getattr(linear_model, name)(0.1, **options, **TIGHT).fit(problem.X, Y, problem.weights)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-8)
    assert_allclose(ours.sparse_coef_.toarray(), theirs.coef_, atol=1e-8)
    for X in (problem.X, sparse.csr_array(problem.X), sparse.csc_array(problem.X)):
        assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-7)
    assert ours.dual_gap_.shape == ours.df_.shape == ours.n_iter_.shape == (2,)


@pytest.mark.parametrize("name", ["lasso_path", "enet_path"])
@pytest.mark.parametrize("alphas", [7, [0.01, 1, 0.1]])
def test_paths_equal_scikit_learns(problem, name, alphas):
    ours = getattr(kw, name)(problem.X, problem.y, alphas=alphas, return_n_iter=True)
    theirs = getattr(linear_model, name)(problem.X, problem.y, alphas=alphas, **TIGHT)
    assert len(ours) == 4
    for left, right in zip(ours, theirs, strict=False):
        assert_allclose(left, right, atol=1e-8)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("LassoCV", {}),
        ("LassoCV", {"cv": ShuffleSplit(3, random_state=0), "alphas": [0.3, 0.01, 0.1]}),
        ("ElasticNetCV", {"l1_ratio": [0.2, 0.9], "cv": 4, "alphas": 10}),
    ],
)
@pytest.mark.parametrize("weighted", [False, True])
def test_searches_equal_scikit_learns(problem, name, options, weighted):
    inputs = problem.X, problem.y, problem.weights + 0.5 if weighted else None
    ours = getattr(kw, name)(**options).fit(*inputs)
    theirs = getattr(linear_model, name)(**options, **TIGHT).fit(*inputs)
    for attribute in ("alpha_", "alphas_", "mse_path_", "coef_", "intercept_"):
        assert_allclose(getattr(ours, attribute), getattr(theirs, attribute), rtol=1e-7, atol=1e-9)


def test_held_out_errors_are_those_of_single_fits(problem):
    X, y, sites = problem.X, problem.y, np.arange(43) % 7

    def errors(model):
        scoring = "neg_mean_squared_error"
        return -cross_val_score(model, X, y, groups=sites, cv=GroupKFold(3), scoring=scoring)

    for options in ({}, {"fusions": 3}, {"fusions": [0.1, 0], "alphas": [0, 0.1, 0.2, 1]}):
        search = kw.FusedLassoCV(cv=3, **{"alphas": 4} | options).fit(X, y, groups=sites)
        single = kw.FusedLasso(search.alphas_[1, 2], search.fusions_[1, 2])
        assert_allclose(search.mse_path_[1, 2], errors(single), rtol=1e-8)
        best = search.mse_path_.mean(axis=2).argmin()
        assert search.alpha_ == search.alphas_.flat[best]
        assert search.fusion_ == search.fusions_.flat[best]
        assert_allclose(search.coef_, kw.FusedLasso(search.alpha_, search.fusion_).fit(X, y).coef_)
    search = kw.GroupLassoCV(groups=[0, 1, 2] * 4, alphas=6, cv=3).fit(X, y, groups=sites)
    single = kw.GroupLasso(search.alphas_[2], groups=search.groups)
    assert_allclose(search.mse_path_[2], errors(single), rtol=1e-6)
    assert_allclose(search.coef_, single.set_params(alpha=search.alpha_).fit(X, y).coef_, atol=1e-7)


def test_one_standard_error_rule(problem):
    search = kw.LassoCV(rule="1se").fit(problem.X, problem.y)
    means, spreads = search.mse_path_.mean(axis=1), search.mse_path_.std(axis=1, ddof=1)
    near = means <= means.min() + spreads[means.argmin()] / np.sqrt(5)
    assert search.alpha_ == search.alphas_[near].max() > search.alphas_[means.argmin()]


@pytest.mark.parametrize("edges", [None, [(j, (j + k) % 12) for j in range(12) for k in (1, 3)]])
@pytest.mark.parametrize("options", [{}, {"fusions": [0.05, 0.01]}])
def test_fused_paths_start_at_the_true_largest_penalty(problem, edges, options):
    search = problem.fit(kw.FusedLassoCV(alphas=2, edges=edges, **options))
    for alpha, fusion in zip(search.alphas_[:, 0], search.fusions_[:, 0], strict=True):
        above, below = (
            problem.fit(kw.FusedLasso(alpha * k, fusion * (1 if options else k), edges=edges)).coef_
            for k in (1 + 1e-6, 1 - 1e-4)
        )
        assert np.ptp(above) == 0 < np.abs(below - above).max()
        assert alpha == 0 or not above.any()


@pytest.mark.parametrize(
    ("search", "single"),
    [
        (kw.LassoCV(penalty_factor=[0, 0.5, 2] * 4, positive=True), kw.Lasso),
        (kw.ElasticNetCV(penalty_factor=[0, 0.5, 2] * 4), kw.ElasticNet),
        (kw.GroupLassoCV(groups=4, group_weights=[0, 1, 3], l1_ratio=0.3), kw.GroupLasso),
    ],
)
def test_separable_paths_start_at_the_true_largest_penalty(problem, search, single):
    largest = problem.fit(search.set_params(alphas=2)).alphas_[0]
    shared = {k: v for k, v in search.get_params().items() if k in single().get_params()}
    above, at, below = (problem.fit(single(largest * k, **shared)).coef_ for k in (9, 1, 0.9999))
    assert_allclose(above, at, atol=1e-12)
    assert ((below != 0) & (at == 0)).any()


@every
@pytest.mark.parametrize("kind", ["plain", "repeated"])
def test_degrees_of_freedom_are_the_divergence(model, kind):
    p = Problem(5, 10, 12, kind)
    model = clone(model).set_params(tol=1e-15)
    expected = reference.divergence(lambda y: model.fit(p.X, y).predict(p.X), p.y, step=1e-4)
    assert model.fit(p.X, p.y).df_ == pytest.approx(expected, abs=1e-3)


@every
@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil", "int", "messy"])
def test_sparse_input_equals_dense(model, form):
    p = Problem(1, 60, 12, "sparse", weighted=True)
    dense = np.round(p.X * 4)
    dense[:, 3] += 1e6
    X = sparse.csr_matrix(dense, dtype=int if form == "int" else float)
    if form == "messy":
        # Every entry is stored twice, as two halves.
        twice = np.repeat(X.data / 2, 2), np.repeat(X.indices, 2).astype(np.int64), 2 * X.indptr
        X = sparse.csr_array(twice, X.shape)
    X = X.asformat(form) if form in ("csc", "coo", "lil") else X
    fitted, expected = (clone(model).fit(x, p.y, p.weights) for x in (X, dense))
    assert_allclose(fitted.coef_, expected.coef_, atol=1e-7)
    assert_allclose(fitted.predict(X), fitted.predict(dense), atol=1e-8)


@every
@pytest.mark.parametrize("factor", [1e-9, 1e9])
def test_units_change_only_the_penalty(problem, model, factor):
    expected = clone(model).fit(problem.X, problem.y).coef_
    names = {"alpha", "fusion"} & model.get_params().keys()
    scaled = clone(model).set_params(**{n: getattr(model, n) * factor**2 for n in names})
    assert_allclose(scaled.fit(problem.X * factor, problem.y * factor).coef_, expected, atol=1e-7)


@every
def test_a_huge_column_beside_ordinary_ones(problem, model):
    X = problem.X * np.where(np.arange(12) == 4, 1e8, 1)
    nearly = problem.X * np.where(np.arange(12) == 4, 1e5, 1)
    expected = clone(model).fit(nearly, problem.y).predict(nearly)
    assert_allclose(clone(model).fit(X, problem.y).predict(X), expected, atol=1e-3)


@pytest.mark.parametrize("solver", ["auto", "fista", "admm"])
@pytest.mark.parametrize(("y", "fusion"), [([2, 4], 4), ([2, 3, 4], 6)])
def test_where_coordinate_descent_stalls(solver, y, fusion):
    model = kw.FusedLasso(1 / len(y), fusion / len(y), fit_intercept=False, solver=solver)
    assert_allclose(model.fit(np.eye(len(y)), y).coef_, 2, rtol=1e-13)
    assert model.segments_["size"].tolist() == [len(y)]
    assert model.df_ == 1


def test_a_huge_fusion_leaves_one_coefficient(problem):
    total = problem.A.sum(axis=1)
    assert_allclose(problem.fit(kw.FusedLasso(0, 1e17)).coef_, total @ problem.t / (total @ total))


def test_a_group_of_weight_zero_gets_least_squares(problem):
    model = problem.fit(kw.GroupLasso(1e3, groups=4, group_weights=[1, 0, 1]))
    assert_allclose(model.coef_[4:8], np.linalg.lstsq(problem.A[:, 4:8], problem.t)[0])
    assert not model.coef_[:4].any()
    assert not model.coef_[8:].any()


@pytest.mark.parametrize("width", [12, 300])
def test_no_l1_share_is_ridge_regression(width):
    p = Problem(0, 40, width, "collinear")
    model = p.fit(kw.ElasticNet(0.1, l1_ratio=0))
    smoother = np.linalg.solve(p.A.T @ p.A + 0.1 * np.eye(width), p.A.T)
    assert_allclose(model.coef_, smoother @ p.t, atol=1e-7)
    assert model.df_ == pytest.approx(1 + np.trace(p.A @ smoother))


def test_categories_are_groups_and_are_never_fused():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.normal(size=90), "soil": rng.choice(["clay", "loam", "sand"], 90)})
    X = X.assign(b=rng.normal(size=90), wet=rng.random(90) < 0.5, site=rng.choice(list("pq"), 90))
    y = X.a + 2 * (X.soil == "loam") + X.wet
    model = kw.GroupLasso(0.05).fit(X, y)
    names = ["a", "soil=clay", "soil=loam", "soil=sand", "b", "wet=True", "site=p", "site=q"]
    assert model.terms_["term"].tolist() == names
    assert model.groups_["group"][model.groups_["norm"] > 0].tolist() == ["a", "soil", "wet"]
    assert "soil=loam" in model.summary()
    coded = pd.get_dummies(X).astype(float).iloc[:, [0, 3, 4, 5, 1, 2, 6, 7]].to_numpy()
    same = kw.GroupLasso(0.05, groups=[0, 1, 1, 1, 2, 3, 4, 4]).fit(coded, y)
    assert_allclose(model.predict(X), same.predict(coded))
    joined = kw.GroupLasso(0.05, groups=[["b", "soil"]]).fit(X, y)
    assert joined.groups_["size"].tolist() == [4, 1, 1, 2]
    assert kw.FusedLasso(0.01, 10).fit(X, y).segments_["size"].tolist() == [1, 1, 1, 1, 2, 1, 1]
    with pytest.raises(ValueError, match=r"edges.*soil"):
        kw.FusedLasso(edges=[("a", "soil")]).fit(X, y)


def test_a_sparse_penalty_matrix_survives_a_file(problem, tmp_path):
    model = problem.fit(kw.GeneralizedLasso(sparse.eye_array(5, 12), 0.1))
    model.save(tmp_path / "model.json")
    assert_array_equal(problem.fit(clone(kw.load(tmp_path / "model.json"))).coef_, model.coef_)


@every
def test_stopping_short_warns(model):
    p = Problem(0, 60, 12, "collinear")
    with pytest.warns(ConvergenceWarning, match="duality gap"):
        clone(model).set_params(alpha=1e-4, max_iter=1, tol=1e-12).fit(p.X, p.y)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (kw.Lasso(-1), "alpha must be finite and at least 0"),
        (kw.Lasso(penalty_factor=[1, 2]), r"penalty_factor.*\(12\).*length 2"),
        (kw.ElasticNetCV(l1_ratio=0), "l1_ratio must be above 0 unless"),
        (kw.LassoCV(cv=50), "cv must be.*43"),
        (kw.LassoCV(alphas=[1, np.nan]), "alphas"),
        (kw.GroupLasso(groups=[[0, 1], [1]]), "overlapping in column 1"),
        (kw.GroupLasso(groups=[[12]]), "groups.*12"),
        (kw.GroupLasso(groups=6, group_weights=[1]), r"group_weights.*\(2\)"),
        (kw.FusedLasso(edges=[(0, -1)]), "edges.*-1"),
        (kw.FusedLasso(edge_weights=[1]), "edge_weights"),
        (kw.FusedLasso(solver="cd"), "solver.*fista"),
        (kw.GeneralizedLasso(np.eye(3)), r"D must.*12.*\[3, 3\]"),
        (kw.GeneralizedLasso(np.full((1, 12), np.inf)), "D.*inf in row 0"),
    ],
)
def test_bad_parameters_are_explained(problem, model, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit(problem.X, problem.y)


def test_bad_sparse_input_is_explained(problem):
    model = kw.Lasso().fit(problem.X, problem.y)
    with pytest.raises(ValueError, match=r"11 features.*12"):
        model.predict(sparse.csr_array(problem.X[:, 1:]))
    problem.X[7, 2] = np.nan
    for use in (model.predict, lambda X: model.fit(X, problem.y)):
        with pytest.raises(ValueError, match="NaN in row 7, column 2"):
            use(sparse.csc_array(problem.X))


def test_the_path_method_takes_an_l1_ratio_as_in_scikit_learn():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(30, 5)), rng.normal(size=30)
    expected = linear_model.Lasso().path(X, y, l1_ratio=1, **TIGHT)[1]
    assert_allclose(kw.Lasso().path(X, y, l1_ratio=1)[1], expected, atol=1e-9)
    assert_allclose(kw.Lasso().path(X, y)[1], expected, atol=1e-9)


def test_penalty_factors_are_matched_by_name(tmp_path):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 3)), columns=["a", "b", "c"])
    y, named = X.sum(axis=1), pd.Series({"c": 0.0, "a": 9.0, "b": 1.0})
    for kind in (kw.Lasso, kw.ElasticNetCV):
        expected = kind(penalty_factor=[9, 1, 0]).fit(X, y).coef_
        kind(penalty_factor=named).fit(X, y).save(tmp_path / "model.json")
        loaded = kw.load(tmp_path / "model.json")
        np.testing.assert_array_equal(loaded.coef_, expected)
        np.testing.assert_array_equal(loaded.fit(X, y).coef_, expected)
    paths = [kw.lasso_path(X, y, penalty_factor=each)[1] for each in (named, [9, 1, 0])]
    np.testing.assert_array_equal(*paths)
