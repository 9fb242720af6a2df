"""`fused_signal_path` against the reference."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from knotwork import fused_signal, fused_signal_path
from tests.reference import signal as reference


@given(st.integers(0, 2**32 - 1), st.integers(1, 14), st.booleans(), st.booleans())
def test_every_step_and_what_lies_between(seed, n, weighted, grouped):
    rng = np.random.default_rng(seed)
    y = np.round(2 * rng.normal(size=n), rng.choice([0, 1, 12]))
    w = rng.choice([0.3, 1, 2], n) if weighted else np.ones(n)
    groups = np.sort(rng.integers(1 + 2 * grouped, size=n))
    path = fused_signal_path(y, w if weighted else None, groups if grouped else None)
    edges = reference.grid_edges((n,))[np.diff(groups) == 0]
    assert path.fusions[-1] == 0
    assert path.n_segments[0] == len(set(groups))
    assert (np.diff(path.fusions) < 0).all()

    def best(fusion):
        return reference.solve(y, w, fusion * reference.incidence(n, edges))

    above = np.r_[2 * path.fusions[0] + 1, path.fusions[:-1]]
    for step, (knot, upper) in enumerate(zip(path.fusions, above, strict=True)):
        assert path.rss[step] == pytest.approx(w @ (y - best(knot)) ** 2, abs=1e-9)
        for fusion in (knot, (knot + upper) / 2):
            assert_allclose(path.values(fusion), best(fusion), atol=1e-9)
            assert path.n_segments[step] == reference.regions(best(fusion), edges, 1e-9).max() + 1


def test_the_path_starts_at_the_largest_fusion():
    y = np.random.default_rng(0).normal(size=20_000)
    y[::7] = np.nan
    path, seen = fused_signal_path(y), y[~np.isnan(y)]
    assert path.fusions[0] == pytest.approx(np.abs(np.cumsum(seen - seen.mean())).max(), rel=1e-11)
    assert_array_equal(path.n_segments, np.arange(len(seen)) + 1)
    fusions = [0.1, 3, 40, np.inf]
    expected = [fused_signal(y, fusion, 0.05).values for fusion in fusions]
    assert_allclose(path.values(fusions, 0.05), expected, atol=1e-12)


@pytest.mark.parametrize("decimals", [0, 12])
def test_a_long_weighted_path_on_any_threads(decimals):
    rng, n = np.random.default_rng(0), 40_000
    y = np.round(rng.normal(size=n) + np.cumsum(rng.normal(scale=0.3, size=n)), decimals)
    given = {"weights": rng.choice([0.5, 1, 4], n), "groups": np.arange(n) // 7000}
    path = fused_signal_path(y, **given)
    for fusion in np.geomspace(0.013, 1e4, 9):
        fit = fused_signal(y, fusion, **given)
        assert_allclose(path.values(fusion), fit.values, atol=1e-10)
        assert path.n_segments[np.sum(path.fusions > fusion)] == fit.n_segments
    assert_array_equal(fused_signal_path(y, **given, n_jobs=1).rss, path.rss)


@pytest.mark.parametrize("unit", [0.1, 1 / 3, 1e-140])
def test_rounded_data_have_the_same_segments_in_any_unit(unit):
    """Whole numbers tie exactly, and their multiples only to within rounding."""
    y = np.round(np.random.default_rng(0).normal(size=100_000))
    for fusion in (0.5, 1, 3):
        whole, fit = fused_signal(y, fusion), fused_signal(y * unit, fusion * unit)
        assert_array_equal(fit.labels, whole.labels)
        assert fit.gap < 1e-20 * fit.objective
    for scale in (1, unit):
        path = fused_signal_path(y * scale)
        assert path.n_segments[np.sum(path.fusions > 3.000001 * scale)] == whole.n_segments


def test_a_path_owns_its_data_and_pickles():
    y = np.array([1.0, 5, 2, 8])
    path = fused_signal_path(y)
    y[:] = 0
    assert_array_equal(pickle.loads(pickle.dumps(path)).values(1), [2, 3.5, 3.5, 7])


def test_what_would_not_be_exact_is_refused():
    with pytest.raises(ValueError, match="needs a chain"):
        fused_signal_path(np.eye(3))
    with pytest.raises(ValueError, match="with weights"):
        fused_signal_path([1, 2], weights=[1, 2]).values(1, sparsity=1)
    with pytest.raises(ValueError, match="fusion must be at least 0"):
        fused_signal_path([1, 2]).values(-1)
