"""The coverage of bands, by simulation."""

import numpy as np
import pytest
from scipy import stats

from knotwork import KernelRegression, Loess
from tests.smoothing.samples import sample

POINTS = np.linspace(0.02, 0.98, 21)[:, None]


def coverage(model, spread, rows=150, repeats=300):
    """By thirds of the range, how often 90% bands hold the true line and a new response."""
    rng, hits = np.random.default_rng(0), []
    line = 1 + 2 * POINTS[:, 0]
    for _ in range(repeats):
        x = rng.random(rows)
        model.fit(x[:, None], 1 + 2 * x + spread(x) * rng.normal(size=rows))
        new = line + spread(POINTS[:, 0]) * rng.normal(size=len(line))
        bands = [model.predict_interval(POINTS, 0.9, kind) for kind in ("confidence", "prediction")]
        hits.append(
            [(b[:, 0] <= v) & (v <= b[:, 1]) for b, v in zip(bands, (line, new), strict=True)]
        )
    return np.mean(hits, axis=0).reshape(2, 3, -1).mean(axis=2)


@pytest.mark.parametrize(
    "model", [Loess(0.4), Loess(0.4, robust=True), KernelRegression(bandwidth=0.1)], ids=repr
)
def test_bands_cover_under_a_constant_variance(model):
    assert np.abs(coverage(model, lambda x: 0.3) - 0.9).max() < 0.035


@pytest.mark.parametrize(
    ("model", "rows"),
    [(Loess(0.3, 1), 300), (KernelRegression(bandwidth=0.05), 300), (Loess(0.3, 1), 3000)],
)
def test_only_a_local_variance_covers_growing_noise(model, rows):
    def spread(x):
        return 0.1 + x

    assert np.abs(coverage(model, spread, rows, repeats=50) - 0.9).max() > 0.08
    assert np.abs(coverage(model.set_params(variance="local"), spread, rows) - 0.9).max() < 0.035


def test_a_confidence_band_allows_for_the_error_of_the_mesh():
    X, y = sample(50_000, noise=1e-4)
    mesh, direct = (Loess(0.02, surface=surface).fit(X, y) for surface in ("auto", "direct"))
    low, high = mesh.predict_interval(X[:500], kind="confidence").T
    exact = direct.predict(X[:500])
    assert np.mean((low <= exact) & (exact <= high)) > 0.95


@pytest.mark.parametrize("rows", [5, 12, 40, 70, 400])
@pytest.mark.parametrize("level", [0.1, 0.9, 0.999999])
def test_bands_use_students_t(rows, level):
    X, y = sample(rows)
    model = KernelRegression(bandwidth=0.3).fit(X, y)
    value, std = model.predict(POINTS, return_std=True)
    half = stats.t.ppf(0.5 + level / 2, model.residual_dof_) * np.hypot(std, model.residual_std_)
    np.testing.assert_allclose(model.predict_interval(POINTS, level)[:, 1] - value, half, rtol=1e-6)


@pytest.mark.parametrize(
    ("model", "rows", "repeats"),
    [
        (KernelRegression(), 200, 100),
        (KernelRegression(2), 200, 100),
        (KernelRegression(keep_data=False), 2000, 40),
        (Loess("loo", 1), 200, 100),
    ],
    ids=repr,
)
def test_a_tuned_confidence_band_covers_the_true_curve_at_its_peaks(model, rows, repeats):
    rng, hits = np.random.default_rng(0), []
    peaks = np.array([[0.125], [0.375], [0.625], [0.875]])
    for _ in range(repeats):
        x = rng.random((rows, 1))
        model.fit(x, np.sin(4 * np.pi * x[:, 0]) + 0.3 * rng.normal(size=rows))
        low, high = model.predict_interval(peaks, 0.9, "confidence").T
        assert (low <= model.predict(peaks)).all()
        assert (model.predict(peaks) <= high).all()
        hits.append((low <= [1, -1, 1, -1]) & (high >= [1, -1, 1, -1]))
    assert 0.85 < np.mean(hits) < 0.95
