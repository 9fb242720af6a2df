"""`KernelDensity` with a given bandwidth: densities, bounds, grids, quantiles and samples."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from scipy import integrate, stats
from sklearn import neighbors
from sklearn.model_selection import GridSearchCV

import knotwork
from knotwork import KernelDensity
from tests.density.problems import assert_logs_close, problems
from tests.reference import density as reference
from tests.reference.density import KERNELS, NORMS

OPEN = np.inf
BOUNDS = [[(0, 1)], [(0, OPEN)], [(-OPEN, 1)], [(0, 1), (0, OPEN)], [(-OPEN, OPEN), (0, 1)]]


def fit(p, **more):
    return KernelDensity(**p.settings, **more).fit(p.X, sample_weight=p.weights)


def uniform(rows, d, seed=0):
    return np.random.default_rng(seed).uniform(size=(rows, d))


def nodes(axes):
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))


def integral(axes, density):
    for axis in reversed(axes):
        density = integrate.trapezoid(density, axis)
    return density


@settings(max_examples=3 * settings().max_examples)
@given(problems())
def test_log_density_matches_the_reference(p):
    expected = reference.log_density(p.X, p.queries, weights=p.weights, **p.settings)
    model = fit(p)
    found = model.score_samples(p.queries)
    assert_logs_close(found, expected, 1e-6)
    assert [model.score_samples(row[None])[0] for row in p.queries] == found.tolist()


def test_the_sphere_takes_one_bandwidth():
    with pytest.raises(ValueError, match="one angle"):
        KernelDensity(bandwidth=[1, 2], metric="haversine").fit(uniform(9, 2))


def test_far_tails_in_five_dimensions():
    rng = np.random.default_rng(0)
    X, queries = rng.normal(size=(2000, 5)), 3 * rng.normal(size=(200, 5))
    found = KernelDensity(bandwidth=0.3, rtol=0).fit(X).score_samples(queries)
    np.testing.assert_allclose(found, reference.log_density(X, queries, 0.3), rtol=1e-13)


@pytest.mark.parametrize("kernel", ["gaussian", "tophat", "epanechnikov", "exponential", "linear"])
def test_a_script_for_scikit_learn_gives_its_numbers(kernel):
    X, arguments = uniform(200, 3), {"bandwidth": 0.4, "kernel": kernel, "leaf_size": 500}
    theirs = neighbors.KernelDensity(**arguments).fit(X)
    ours = KernelDensity(algorithm="ball_tree", breadth_first=False, **arguments).fit(X)
    np.testing.assert_allclose(ours.score_samples(X), theirs.score_samples(X), atol=1e-6)
    assert ours.score(X) == pytest.approx(theirs.score(X), abs=1e-4)


def test_grid_search_picks_the_middle_bandwidth():
    search = GridSearchCV(KernelDensity(), {"bandwidth": np.array([0.001, 0.1, 10])})
    assert search.fit(uniform(200, 1)).best_estimator_.bandwidth_ == 0.1


@pytest.mark.parametrize("scale", [1e-150, 1e150])
@pytest.mark.parametrize("bandwidth", [0.2, np.array([0.1, 0.3])])
def test_extreme_units(scale, bandwidth):
    X = uniform(300, 2)
    found = KernelDensity(bandwidth=scale * bandwidth).fit(scale * X).score_samples(scale * X)
    assert_logs_close(found + 2 * np.log(scale), reference.log_density(X, X, bandwidth), 1e-6)


@pytest.mark.parametrize(("kernel", "metric"), list(itertools.product(KERNELS, NORMS)))
@pytest.mark.parametrize("d", [1, 2, 3])
def test_densities_integrate_to_one(kernel, metric, d):
    model = KernelDensity(bandwidth=0.5, kernel=kernel, metric=metric).fit(uniform(20, d))
    assert integral(*model.grid()) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("bandwidth", [0.3, 2.0])
def test_densities_on_the_sphere_integrate_to_one(kernel, bandwidth):
    X = uniform(10, 2)
    model = KernelDensity(bandwidth=bandwidth, kernel=kernel, metric="haversine").fit(X)
    axes, density = model.grid(150, [(-np.pi / 2, np.pi / 2), (-np.pi, np.pi)])
    assert integral(axes, density * np.cos(axes[0])[:, None]) == pytest.approx(1, abs=0.01)
    expected = reference.log_density(X, X, bandwidth, kernel, "haversine")
    assert_logs_close(model.score_samples(X), expected, 1e-6)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("bounds", BOUNDS, ids=str)
@pytest.mark.parametrize("bandwidth", [0.05, 1.3])
def test_bounds_reflect(kernel, bounds, bandwidth):
    X, queries = uniform(40, len(bounds)), uniform(20, len(bounds), seed=1)
    queries[:2] = [[0], [1]]
    model = KernelDensity(bandwidth=bandwidth, kernel=kernel, bounds=bounds).fit(X)
    expected = reference.reflected_log_density(X, queries, bandwidth, kernel, bounds)
    assert_logs_close(model.score_samples(queries), expected, 1e-6)
    axes, density = model.grid(14, [(-0.47, 1.61)] * len(bounds))
    peak = model.pdf(X).max()
    np.testing.assert_allclose(density.ravel(), model.pdf(nodes(axes)), atol=2e-6 * peak)


def test_uniform_data_keep_their_height_at_the_bounds():
    model = KernelDensity(bounds=(0, 1)).fit(uniform(10_000, 1))
    np.testing.assert_allclose(model.pdf([0, 0.5, 1]), 1, atol=0.1)
    assert model.pdf([-1e-9, 1 + 1e-9]).tolist() == [0, 0]
    (x,), density = model.grid()
    assert (x[0], x[-1]) == (0, 1)
    assert integral([x], density) == pytest.approx(1, abs=1e-6)


@settings(max_examples=3 * settings().max_examples)
@given(problems(dims=(1, 1, 2, 3), rows=(1, 70, 700, 5000), decades=(-1.5, -1, -0.5, 0, 1)))
def test_grids_keep_the_tolerance_of_the_peak(p):
    d = p.X.shape[1]
    limits = None if len(p.X) < 100 else [(-2.03, 3.01)] * d
    axes, density = fit(p).grid([[101], [13, 9], [6, 5, 7]][d - 1], limits)
    assert density.shape == tuple(map(len, axes))
    exact = fit(p, rtol=0)
    assert (density >= 0).all()
    expected = exact.pdf(nodes(axes))
    peak = max(expected.max(), exact.pdf(p.X).max())
    np.testing.assert_allclose(density.ravel(), expected, rtol=0, atol=1e-6 * peak)


@pytest.mark.parametrize("d", [1, 2, 3])
@pytest.mark.parametrize("kernel", ["gaussian", "tricube", "exponential"])
def test_a_large_grid_is_accurate_and_the_same_on_one_thread(d, kernel):
    X = np.random.default_rng(0).normal(size=(20_000, d))
    model = KernelDensity(kernel=kernel).fit(X)
    axes, density = model.grid([512, 96, 48][d - 1])
    expected = model.pdf(nodes(axes)[::97])
    np.testing.assert_allclose(density.ravel()[::97], expected, atol=2e-6 * density.max())
    np.testing.assert_array_equal(model.set_params(n_jobs=1).grid(len(axes[0]))[1], density)


@given(problems(dims=(1,), forms=(0,), rows=(1, 9, 70, 3000)))
def test_cdf_matches_the_reference_and_ppf_inverts_it(p):
    model, weights = fit(p), np.ones(len(p.X)) if p.weights is None else p.weights
    expected = reference.cdf(p.X[:, 0], p.queries[:, 0], p.bandwidth, p.kernel, weights)
    np.testing.assert_allclose(model.cdf(p.queries), expected, rtol=1e-9, atol=1e-13)
    levels = np.array([1e-6, 0.01, 0.3, 0.5, 0.9, 1 - 1e-6])
    np.testing.assert_allclose(model.cdf(model.ppf(levels)), levels, atol=1e-8)


@pytest.mark.parametrize("rtol", [1e-6, 1e-9])
@pytest.mark.parametrize("steps", [0.6, 0.9, 1.5, 3, 10])
@pytest.mark.parametrize("counts", [(90, 70), (34, 30, 32)], ids=str)
@pytest.mark.parametrize("heap", [False, True])
def test_a_fine_exponential_grid_keeps_the_tolerance(heap, counts, steps, rtol):
    # The nodes are whole numbers. The worst place for a point is the middle of a cell.
    rng = np.random.default_rng(0)
    X = rng.uniform(-8, np.add(counts, 8), (1500, len(counts)))
    X = np.full_like(X, 12.5) if heap else X
    model = KernelDensity(bandwidth=steps, kernel="exponential", rtol=rtol)
    weights = rng.uniform(1, 2, len(X))
    model.fit(X, sample_weight=weights)
    axes, density = model.grid(counts, [(0, count - 1) for count in counts])
    expected = model.set_params(rtol=0).fit(X, sample_weight=weights).pdf(nodes(axes))
    peak = max(expected.max(), model.pdf(X).max())
    np.testing.assert_allclose(density.ravel(), expected, rtol=0, atol=rtol * peak)


@pytest.mark.parametrize("bandwidth", ["auto", 1.0])
@pytest.mark.parametrize("d", [1, 2])
def test_the_grid_of_a_huge_constant_column_holds_its_density(d, bandwidth):
    X = np.column_stack([np.full(50, 1e18), uniform(50, 1)])[:, :d]
    model = KernelDensity(bandwidth=bandwidth).fit(X)
    axes, density = model.grid(65)
    assert density.max() > 0
    np.testing.assert_allclose(density.ravel(), model.pdf(nodes(axes)), atol=2e-6 * density.max())
    if bandwidth == "auto":
        assert integral(axes, density) == pytest.approx(1, abs=0.01)


def test_bandwidths_are_matched_by_name():
    X = pd.DataFrame(uniform(30, 2) * [1, 9], columns=["a", "b"])
    for bandwidth, expected in [
        (X.std()[::-1], X.std()),
        ({"b": 2, "a": 1}, [1, 2]),
        (X[["b", "a"]].cov(), X.cov()),
        (pd.Series([3, 4]), [3, 4]),
    ]:
        np.testing.assert_allclose(KernelDensity(bandwidth=bandwidth).fit(X).bandwidth_, expected)
    with pytest.raises(ValueError, match="bandwidth must name each of"):
        KernelDensity(bandwidth=pd.Series({"a": 1, "c": 2})).fit(X)


def test_a_grid_has_no_nan_where_the_peak_overflows():
    model = KernelDensity(bandwidth=1e-150).fit(uniform(9, 3) * [1, 1, 0] + 1e9)
    assert not np.isnan(model.grid(5)[1]).any()


def test_quantiles_in_the_far_tail_and_at_the_ends():
    model = KernelDensity(bandwidth=2).fit([[5.0]])
    levels = [0, 1e-200, 0.5, 1]
    np.testing.assert_allclose(model.ppf(levels), stats.norm(5, 2).ppf(levels))
    assert model.set_params(kernel="linear").fit([[5.0]]).ppf([0, 1]).tolist() == [3, 7]


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("bounds", [None, (0, 1), (0, None), (None, 1)], ids=str)
def test_samples_cdf_and_density_agree_on_a_line(kernel, bounds):
    model = KernelDensity(bandwidth=0.7, kernel=kernel, bounds=bounds)
    model.fit([[0.1], [0.8]], sample_weight=[1, 3])
    assert stats.kstest(model.sample(5000, random_state=0)[:, 0], model.cdf).pvalue > 1e-3
    x = np.linspace(*model.ppf([1e-9, 0.8]), 5001)
    assert integral([x], model.pdf(x)) == pytest.approx(0.8, abs=1e-3)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("metric", [*NORMS, "haversine"])
def test_sampled_distances_follow_the_kernel(kernel, metric):
    if metric == "haversine":
        X, bandwidth, shell = np.array([[0.7, 3.0]]), 0.8, lambda u: np.sin(0.8 * u)
        end = np.pi / 0.8
    else:
        X, bandwidth = np.ones((1, 3)), np.array([[2, 1, 0], [1, 2, 1], [0, 1, 2.0]])
        shell, end = np.square, 30
    model = KernelDensity(bandwidth=bandwidth, kernel=kernel, metric=metric).fit(X)
    drawn = reference.scaled_distances(X, model.sample(5000, 1), bandwidth, metric)[:, 0]
    u = np.linspace(0, 1 if kernel in reference.COMPACT else end, 4000)
    mass = np.cumsum(shell(u) * np.exp(reference.log_kernel(kernel, u)))
    assert stats.kstest(drawn, lambda x: np.interp(x, u, mass / mass[-1])).pvalue > 1e-3


def test_samples_depend_on_the_seed_alone():
    model = KernelDensity().fit(uniform(50, 2))
    first = model.sample(10_000, random_state=3)
    np.testing.assert_array_equal(model.set_params(n_jobs=1).sample(10_000, 3), first)
    assert (model.sample(10_000, 4) != first).all()
    assert model.sample(0).shape == (0, 2)


def test_a_saved_model_keeps_its_bounds_and_refuses_damage(tmp_path):
    X, path = uniform(100, 2), tmp_path / "model.json"
    model = KernelDensity(bandwidth="loo", bounds=[(0, np.inf), None]).fit(X)
    model.save(path)
    np.testing.assert_array_equal(knotwork.load(path).score_samples(X), model.score_samples(X))
    assert "lower bound" in knotwork.load(path).summary()
    document = json.loads(path.read_text())
    document["model"]["density"]["points"]["values"].pop()
    path.write_text(json.dumps(document))
    with pytest.raises(ValueError, match="one value for each row"):
        knotwork.load(path)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"bandwidth": -1}, "bandwidth must be positive"),
        ({"bandwidth": np.nan}, "bandwidth must be positive"),
        ({"bandwidth": "thumb"}, "sheather_jones"),
        ({"bandwidth": [1, 2, 3]}, "2 positive numbers"),
        ({"bandwidth": [[1, 2], [2, 4]]}, "singular or indefinite at column 1"),
        ({"bandwidth": [[1, 0.5], [0, 1]]}, "not symmetric"),
        ({"metric": "haversine"}, "radians"),
        ({"bounds": (0.5, 9)}, r'column "x0" has .* in row \d+, outside the bounds'),
        ({"bounds": (9, 0)}, "ascending"),
        ({"bounds": [(0, 9)]}, "each of 2 columns"),
        ({"bounds": (0, 9), "bandwidth": np.eye(2)}, "scalar or per-column"),
        ({"bounds": (0, 9), "bandwidth": 1e6}, "reflections"),
        ({"atol": -1}, "atol"),
        ({"leaf_size": 0}, "leaf_size"),
        ({"algorithm": "fft"}, "algorithm"),
        ({"metric_params": {"p": 3}}, "metric_params"),
    ],
)
def test_bad_parameters_are_refused(params, message):
    with pytest.raises(ValueError, match=message):
        KernelDensity(**params).fit(5 * uniform(30, 2))


@pytest.mark.parametrize(
    ("d", "call", "message"),
    [
        (2, lambda model: model.cdf([[0, 0]]), "1 column"),
        (1, lambda model: model.ppf(1.5), "from 0 to 1"),
        (4, lambda model: model.grid(), "1 to 3 columns"),
        (1, lambda model: model.grid(1), "at least 2"),
        (1, lambda model: model.grid(9, (1, 0)), "ascending"),
        (3, lambda model: model.grid(10**6), "GB of memory"),
        (1, lambda model: model.sample(10**15), "GB of memory"),
        (1, lambda model: model.sample(-1), "n_samples"),
    ],
)
def test_bad_requests_are_refused(d, call, message):
    with pytest.raises(ValueError, match=message):
        call(KernelDensity().fit(uniform(30, d)))


def test_cdf_takes_back_the_single_quantile_that_ppf_gives():
    model = KernelDensity().fit([[0.0], [1.0], [3.0]])
    np.testing.assert_allclose(model.cdf(model.ppf(0.3)), [0.3])
