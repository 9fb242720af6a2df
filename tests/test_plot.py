"""Every plot renders, shows the model's own numbers, and keeps the user's text as text."""

import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from numpy.testing import assert_allclose

import knotwork as kw
from knotwork import plot

# Read as mathtext, this name would raise when the figure is drawn.
NAME = r"$\cost{ $"
RNG = np.random.default_rng(0)
X = pd.DataFrame({NAME: RNG.uniform(size=300), "rain": RNG.uniform(size=300)})
Y = 4 * np.abs(X[NAME] - 0.4) * (1 + 3 * X.rain) + RNG.normal(scale=0.1, size=300)
CLASSES = np.where(Y.median() < Y, NAME, "_low")
LINE = X[[NAME]]
STEPS = np.repeat([0.0, 2, 1], 20) + RNG.normal(scale=0.2, size=60)


def earth():
    return kw.Earth(max_degree=2).fit(X, Y)


NAMED = {
    "effects": lambda ax: plot.effects(earth(), X, NAME, ax=ax)[0],
    "surface": lambda ax: plot.surface(earth(), X, ax=ax),
    "fit": lambda ax: plot.fit(kw.Loess().fit(LINE, Y), LINE, Y, ax=ax),
    "residuals": lambda ax: plot.residuals(earth(), X, Y, NAME, ax=ax),
    "importance": lambda ax: plot.importance(earth(), ax=ax),
    "shuffled importance": lambda ax: plot.importance(kw.Loess().fit(X, Y), X, Y, ax=ax),
    "coverage": lambda ax: plot.rule_coverage(kw.Cubist().fit(X, Y), ax=ax),
    "rule slopes": lambda ax: plot.coefficients(kw.Cubist().fit(X, Y), ax=ax),
    "leaf slopes": lambda ax: plot.coefficients(kw.M5().fit(X, Y), ax=ax),
    "coefficients": lambda ax: plot.coefficients(kw.Lasso(0.01).fit(X, Y), ax=ax),
    "density": lambda ax: plot.density(kw.KernelDensity().fit(LINE), LINE, ax=ax),
    "contours": lambda ax: plot.density(kw.KernelDensity().fit(X), X, ax=ax),
    "posteriors": lambda ax: plot.posteriors(kw.KernelNB().fit(X, CLASSES), X, CLASSES, ax=ax),
    "log-odds": lambda ax: plot.contributions(kw.KernelNB().fit(X, CLASSES), X, ax=ax),
    "contributions": lambda ax: plot.contributions(earth(), X, 3, ax=ax),
    "path": lambda ax: plot.path(kw.lasso_path(X, Y), X.columns, ax=ax),
    "trend": lambda ax: plot.segments(kw.TrendFilter().fit(LINE, Y), LINE, Y, ax=ax),
}
UNNAMED = {
    "gcv": lambda ax: plot.gcv(earth(), ax=ax),
    "grid": lambda ax: plot.tuning_grid(kw.CubistCV(n_committees=(1, 2)).fit(X, Y), ax=ax),
    "bandwidths": lambda ax: plot.cv_curve(kw.KernelRegression().fit(LINE, Y), ax=ax),
    "penalties": lambda ax: plot.cv_curve(kw.LassoCV(alphas=5).fit(X, Y), ax=ax),
    "fused path": lambda ax: plot.path(kw.fused_signal_path(STEPS), ax=ax),
    "segments": lambda ax: plot.segments(kw.fused_signal(STEPS, 1), y=STEPS, ax=ax),
}


@pytest.mark.parametrize("kind", NAMED | UNNAMED)
def test_a_plot_renders_on_the_given_axes(kind):
    ax = Figure().subplots()
    assert (NAMED | UNNAMED)[kind](ax) is ax
    assert ax.has_data()
    ax.figure.savefig(io.BytesIO(), dpi=30)
    if kind in NAMED:
        assert any("cost{" in text.get_text() for text in ax.figure.findobj(Text))


def test_the_fitted_curve_is_the_prediction():
    model = kw.Earth().fit(LINE, Y).calibrate(LINE, Y)
    ax = plot.fit(model, LINE, Y, ax=Figure().subplots())
    x, drawn = ax.lines[0].get_data()
    assert_allclose(drawn, model.predict(np.reshape(x, (-1, 1))))
    assert "90% interval" in [text.get_text() for text in ax.get_legend().get_texts()]


def test_the_gcv_curve_is_the_trace():
    model = earth()
    trace = model.pruning_trace()
    terms, drawn = plot.gcv(model, ax=Figure().subplots()).lines[0].get_data()
    assert dict(zip(terms, drawn, strict=True)) == dict(
        zip(trace["terms"], trace["gcv"], strict=True)
    )


def test_the_bars_are_the_importances():
    model = earth()
    bars = plot.importance(model, ax=Figure().subplots()).patches
    assert_allclose(sorted(bar.get_width() for bar in bars), sorted(model.feature_importances_))
