"""`fused_signal` against the reference, cvxpy and the optimality conditions."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

from knotwork import fused_signal
from tests.reference import signal as reference

seeds = st.integers(0, 2**32 - 1)
fusions = st.sampled_from([0.05, 0.3, 1.0, 2.5, 20.0])
sparsities = st.sampled_from([0.0, 0.0, 0.4, 1.5])
kinds = st.sampled_from(["chain", "image", "volume", "graph"])


def problem(seed, kind, least_weight):
    """Arguments of `fused_signal`, then the data, weights, edges and edge weights in effect."""
    rng = np.random.default_rng(seed)
    highest = {"chain": [30], "image": [7, 7], "volume": [4, 4, 4], "graph": [16]}[kind]
    shape = tuple(rng.integers(1, highest))
    # Whole numbers make ties and degenerate flows common.
    y = np.round(3 * rng.normal(size=shape), rng.choice([0, 12]))
    given, w, edges = {"y": y}, np.ones(y.size), reference.grid_edges(shape)
    if kind == "graph":
        given["edges"] = edges = rng.integers(y.size, size=(rng.integers(3 * y.size), 2))
    c = np.ones(len(edges))
    if least_weight == 0 or rng.random() < 0.5:
        w = np.r_[1, rng.choice([least_weight, 0.5, 1, 3], y.size - 1)]
        given["weights"] = w.reshape(shape)
    if rng.random() < 0.4:
        given["edge_weights"] = c = rng.choice([0, 0.3, 1, 2], len(edges))
    if rng.random() < 0.3:
        given["groups"] = groups = np.sort(rng.integers(3, size=y.size))
        c = c * (groups[edges[:, 0]] == groups[edges[:, 1]])
    return given, y.ravel(), w, edges, c


@pytest.mark.parametrize("kind", ["chain", "image", "volume", "graph"])
@given(seeds, fusions, sparsities)
def test_fits_and_regions_equal_the_reference(kind, seed, fusion, sparsity):
    given, y, w, edges, c = problem(seed, kind, 0.1)
    fit = fused_signal(fusion=fusion, sparsity=sparsity, **given)
    D = reference.fused_penalty(len(y), edges, c, fusion, sparsity, w > 0)
    best, b = reference.solve(y, w, D), fit.values.ravel()
    assert fit.values.shape == given["y"].shape
    assert_allclose(b, best, atol=1e-9)
    assert fit.exact
    assert 0 <= fit.gap < 1e-20
    assert fit.objective == pytest.approx(reference.objective(b, y, w, D), abs=1e-10)
    assert fit.rss == pytest.approx(w @ (y - b) ** 2, abs=1e-10)

    labels = reference.regions(best, edges[c > 0], 1e-9)
    assert_array_equal(fit.labels.ravel(), labels)
    assert_allclose(
        fit.segments["mean"], np.bincount(labels, w * y) / np.bincount(labels, w), atol=1e-12
    )
    assert_array_equal(fit.segments["size"], np.bincount(labels))
    assert_array_equal(fit.segments["value"][labels], b)
    assert fit.n_segments == labels.max() + 1
    assert fit.df == len(set(labels[b != 0] if sparsity else labels))


@given(seeds, kinds, fusions, sparsities)
def test_gaps_agree_with_cvxpy(seed, kind, fusion, sparsity):
    given, y, w, edges, c = problem(seed, kind, 0)
    D = reference.fused_penalty(len(y), edges, c, fusion, sparsity, w > 0)
    b = cp.Variable(len(y))
    cp.Problem(cp.Minimize(w @ cp.square(y - b) / 2 + cp.norm1(D @ b))).solve(cp.CLARABEL)
    fit = fused_signal(fusion=fusion, sparsity=sparsity, **given)
    values = fit.values.ravel()
    ours, theirs = (reference.objective(each, y, w, D) for each in (values, b.value))
    assert ours - theirs <= fit.gap + 1e-12 * (1 + ours)
    assert 0 <= fit.gap < 1e-11
    assert fit.objective == pytest.approx(ours, abs=1e-10)

    # A segment without data arises only where nothing joins it to any.
    parts = reference.regions(np.zeros(len(y)), edges[c > 0])
    assert_array_equal(np.isnan(fit.refitted.ravel()), np.bincount(parts, w)[parts] == 0)
    holed = given | {"y": np.where(given["weights"] > 0, given["y"], np.nan)}
    holed["weights"] = np.where(given["weights"] > 0, given["weights"], 7)
    assert_array_equal(fused_signal(fusion=fusion, sparsity=sparsity, **holed).values, fit.values)


SIGNALS = {
    "steps": lambda t, noise: np.floor(40 * t) % 3 + noise,
    "counts": lambda t, noise: np.round(2 * noise),
    "walk": lambda t, noise: np.cumsum(noise),
    "noise": lambda t, noise: noise,
    "ramp": lambda t, noise: t,
    "noisy ramp": lambda t, noise: t + 0.1 * noise,
    "wave": lambda t, noise: np.sin(30 * t) + 0.01 * noise,
}


@pytest.mark.parametrize("name", SIGNALS)
@pytest.mark.parametrize("weighted", [False, True])
def test_long_chains_are_optimal_on_any_threads(name, weighted):
    rng, n = np.random.default_rng(0), 150_000
    y = SIGNALS[name](np.linspace(0, 1, n), rng.normal(size=n))
    w, c = (rng.uniform(0.2, 3, n), rng.choice([0.5, 1, 4], n - 1)) if weighted else (None, None)
    for fusion in (0.1, 1, 5, 100, 1500):
        fit = fused_signal(y, fusion, weights=w, edge_weights=c)
        ones = [1 if each is None else each for each in (w, c)]
        scale = n * np.abs(y).max()
        assert reference.chain_violation(fit.values, y, ones[0], fusion * ones[1]) < 1e-14 * scale
        assert fit.gap < 1e-15 * fit.objective
        assert_array_equal(fit.segments["start"][1:], np.flatnonzero(np.diff(fit.values)) + 1)
        alone = fused_signal(y, fusion, weights=w, edge_weights=c, n_jobs=1)
        assert_array_equal(alone.values, fit.values)
        assert (alone.gap, alone.objective) == (fit.gap, fit.objective)


@given(seeds, st.sampled_from([0.1, 0.5, 1, 2]), st.booleans(), st.booleans())
def test_short_segments_are_optimal_and_their_ties_exact(seed, fusion, weighted, uneven):
    rng = np.random.default_rng(seed)
    y = np.round(2 * rng.normal(size=rng.integers(20, 400))) / 10
    w = rng.choice([0.5, 1, 3], len(y)) if weighted else None
    c = rng.choice([0, 0.5, 1, 1, 1, 2], len(y) - 1) if uneven else None
    fit = fused_signal(y, fusion / 10, weights=w, edge_weights=c)
    backwards = reference.grid_edges(y.shape)[:, ::-1]
    cuts = fused_signal(y, fusion / 10, weights=w, edge_weights=c, edges=backwards)
    assert_allclose(fit.values, cuts.values, atol=1e-14)
    assert_array_equal(fit.labels, cuts.labels)


def phantom(rows, columns, seed=0):
    down, right = np.ogrid[: 1 : rows * 1j, : 1 : columns * 1j]
    truth = 2.0 * (np.hypot(down - 0.4, right - 0.4) < 0.25) + (down + right > 1.4)
    return truth, truth + np.random.default_rng(seed).normal(scale=0.5, size=truth.shape)


@pytest.mark.parametrize("shape", [(131, 150), (3, 6001), (5000, 4)])
@pytest.mark.parametrize(("fusion", "sparsity"), [(0.1, 0), (0.6, 0), (5, 0.3)])
def test_a_large_image_keeps_its_tolerance(shape, fusion, sparsity):
    _, y = phantom(*shape)
    exact = fused_signal(y, fusion, sparsity, tol=0)
    listed = fused_signal(y, fusion, sparsity, edges=reference.grid_edges(shape))
    assert exact.exact
    assert exact.gap < 1e-20 * exact.objective
    assert_allclose(exact.values, listed.values, atol=1e-11)
    assert_array_equal(exact.labels, listed.labels)
    for tol in (None, 1e-2, 1e-7):
        fit = fused_signal(y, fusion, sparsity, tol=tol)
        assert fit.objective - exact.objective <= fit.gap + 1e-12 * exact.objective
        assert fit.gap <= (tol or 1e-4) * fit.objective
    assert_array_equal(fused_signal(y, fusion, sparsity, tol=tol, n_jobs=1).values, fit.values)


@pytest.mark.parametrize("kind", ["weights", "edges", "groups", "gaps", "hole"])
@pytest.mark.parametrize(("fusion", "sparsity"), [(0.1, 0), (0.6, 0), (3, 0.3)])
def test_so_does_one_with_weights_or_gaps(kind, fusion, sparsity):
    rng, y = np.random.default_rng(0), phantom(131, 150)[1]
    edges, block = reference.grid_edges(y.shape), np.ones(y.shape)
    block[30:70, 20:60] = 0
    given = {
        "weights": {"weights": rng.lognormal(size=y.shape)},
        "edges": {"edge_weights": rng.choice([0, 0.3, 1, 2], len(edges))},
        "groups": {"groups": block},
        "gaps": {"weights": rng.random(y.shape) < 0.8},
        "hole": {"weights": block},
    }[kind]
    best = fused_signal(y, fusion, sparsity, edges=edges, **given).objective
    for tol in (0, 1e-2, None):
        fit = fused_signal(y, fusion, sparsity, tol=tol, **given)
        assert -1e-12 * best <= fit.objective - best <= fit.gap + 1e-12 * best
        assert fit.gap <= {0: 1e-12, None: 1e-4}.get(tol, tol) * fit.objective
    assert_array_equal(fused_signal(y, fusion, sparsity, n_jobs=1, **given).values, fit.values)


@pytest.mark.parametrize("shape", [(400,), (20, 20)])
@pytest.mark.parametrize(("factor", "shift"), [(1e-150, 0), (1e-9, 0), (1e150, 0), (1, 2.0**30)])
def test_units_do_not_matter(shape, factor, shift):
    y = np.round(phantom(20, 20)[1].reshape(shape) * 2**16) / 2**16
    for fusion in (0.7, "bic"):
        plain = fused_signal(y, fusion)
        fit = fused_signal(y * factor + shift, fusion if fusion == "bic" else fusion * factor)
        assert_allclose((fit.values - shift) / factor, plain.values, atol=1e-12 + 1e-15 * shift)
        assert_array_equal(fit.labels, plain.labels)


@given(seeds, kinds, st.integers(0, 12))
def test_a_number_of_segments_stands_in_for_fusion(seed, kind, extra):
    given = problem(seed, kind, 0.1)[0]
    most = fused_signal(fusion=np.inf, **given).n_segments + extra
    fit = fused_signal(n_segments=most, **given)
    assert fit.n_segments <= most
    assert_allclose(fused_signal(fusion=fit.fusion, **given).values, fit.values, atol=1e-12)
    if fit.fusion > 0 and kind == "chain" and "edge_weights" not in given:
        assert fused_signal(fusion=fit.fusion / 1.011, **given).n_segments > most


def test_bic_finds_change_points():
    rng = np.random.default_rng(1)
    truth = np.repeat([0, 2, -1, 1], [300, 200, 100, 400])
    y = truth + rng.normal(scale=0.3, size=1000)
    for data in (y, np.where(np.arange(1000) % 2, np.nan, y)):
        fit = fused_signal(data)
        assert fit.n_segments == 4
        assert np.abs(fit.segments["start"][:, None] - [300, 500, 600]).min(axis=0).max() <= 1
        means = np.select(
            [truth == t for t in set(truth)], [np.nanmean(data[truth == t]) for t in set(truth)]
        )
        assert np.median(np.abs(fit.refitted - means)) < 0.005
    assert fused_signal(rng.normal(size=1000)).n_segments == 1
    assert_allclose(fused_signal(truth).refitted, truth, atol=1e-15)


@pytest.mark.parametrize("correlation", [0, 0.6])
@pytest.mark.parametrize("levels", [[0] * 6, [0, 4, 8, 12, 16, 20], [0, 5, -3, 2, 2, -2]])
def test_bic_keeps_no_extra_segments(levels, correlation):
    truth, right = np.repeat(levels, 100), 0
    for seed in range(20):
        shocks = np.random.default_rng(seed).normal(size=len(truth))
        noise = lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], shocks)
        right += fused_signal(truth + noise).n_segments == 1 + np.count_nonzero(np.diff(truth))
    assert right >= 17


def test_bic_finds_a_short_segment_and_whole_regions():
    y = np.random.default_rng(0).normal(size=20_000)
    y[7000:7004] += 6
    assert_array_equal(fused_signal(y).segments["start"], [0, 7000, 7004])
    assert fused_signal(phantom(60, 60)[1]).n_segments == 3


@given(seeds, kinds, sparsities)
def test_bic_is_optimal_among_fits_with_its_borders(seed, kind, sparsity):
    given, y, w, edges, c = problem(seed, kind, 0.1)
    y = y + 20 * (np.arange(len(y)) > len(y) / 2)
    fit = fused_signal(sparsity=sparsity, **given | {"y": y.reshape(given["y"].shape)})
    members = np.eye(fit.n_segments)[fit.labels.ravel()]
    D = reference.fused_penalty(len(y), edges, c, fit.fusion, sparsity, w > 0)
    best = members @ reference.solve(fit.segments["mean"], w @ members, D @ members)
    assert_allclose(fit.values.ravel(), best, atol=1e-8)
    assert fit.objective == pytest.approx(reference.objective(best, y, w, D))


@pytest.mark.parametrize("shape", [(3600,), (60, 60)])
def test_sure_is_nearly_the_best_penalty(shape):
    truth, y = (each.reshape(shape) for each in phantom(60, 60))
    errors = [np.mean((fused_signal(y, f).values - truth) ** 2) for f in np.geomspace(0.05, 5, 20)]
    assert np.mean((fused_signal(y, "sure").values - truth) ** 2) < 1.15 * min(errors)
