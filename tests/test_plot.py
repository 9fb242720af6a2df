"""Each plot draws the model's own numbers, under the user's own names."""

import io
import subprocess
import sys

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import knotwork as kw
from knotwork import plot

# As formulas, these would not even parse.
COST, DEPTH, SOIL, TARGET = r"$\cost_$", r"_$\depth^$", r"$\soil{$", r"$\y_$"
NUMBERS = [COST, DEPTH]

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.uniform(size=(300, 2)), columns=NUMBERS)
X[SOIL] = rng.choice([r"$\clay^$", "_loam"], 300)
y = 5 * abs(X[COST] - 0.4) + 4 * X[COST] * X[DEPTH] + (X[SOIL] == "_loam")
y = (y + rng.normal(0, 0.1, 300)).rename(TARGET)
classes = np.where(y > 2.5, r"$\high_$", "_low")


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.fixture(scope="module")
def earth():
    return kw.Earth(max_degree=2, cv=3).fit(X, y).calibrate(X, y)


def texts(ax):
    """The text that a reader sees, once the figure is drawn."""
    ax.figure.savefig(io.BytesIO(), format="raw", dpi=30)
    return "\n".join(text.get_text().replace(r"\$", "$") for text in ax.figure.findobj(Text))


PLOTS = {
    "surface": lambda ax: plot.surface(kw.Earth(max_degree=2).fit(X, y), X, ax=ax),
    "surface of levels": lambda ax: plot.surface(kw.M5().fit(X, y), None, [COST, SOIL], ax=ax),
    "shuffled importance": lambda ax: plot.importance(kw.Lasso(0.01).fit(X, y), X, y, ax=ax),
    "smoother": lambda ax: plot.fit(kw.Loess().fit(X[[COST]], y), X, y, ax=ax),
    "rule coverage": lambda ax: plot.rule_coverage(kw.Cubist().fit(X, y), ax=ax),
    "rule slopes": lambda ax: plot.coefficients(kw.Cubist().fit(X, y), ax=ax),
    "leaf slopes": lambda ax: plot.coefficients(kw.M5().fit(X, y), ax=ax),
    "lasso": lambda ax: plot.coefficients(kw.Lasso(0.01).fit(X, y), ax=ax),
    "2-D density": lambda ax: plot.density(kw.KernelDensity().fit(X[NUMBERS]), X, ax=ax),
    "2-D classes": lambda ax: plot.posteriors(kw.KernelNB().fit(X, classes), X, classes, ax=ax),
    "trend": lambda ax: plot.segments(kw.TrendFilter().fit(X[COST], y), X[COST], y, ax=ax),
    "fused lasso": lambda ax: plot.segments(kw.FusedLasso(0.01).fit(X[NUMBERS], y), ax=ax),
}


@pytest.mark.parametrize("name", PLOTS)
def test_a_plot_uses_the_given_axes_and_the_users_names(name, ax):
    assert PLOTS[name](ax) is ax
    assert ax.has_data()
    assert COST in texts(ax)


def test_a_signals_path_ends_at_its_mean(ax):
    plot.path(kw.fused_signal_path([0.0, 1.0, 5.0]), ax=ax)
    assert_allclose([line.get_ydata()[-1] for line in ax.lines], [2, 2, 2])


def test_matplotlib_is_imported_only_for_a_plot():
    check = "assert ('matplotlib' in sys.modules) is"
    code = f"import sys, knotwork; {check} False; knotwork.plot.fit; {check} True"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_effects_pass_through_the_predictions_at_the_knots():
    matplotlib.use("agg")
    model = kw.Earth().fit(X, y)
    panels = plot.effects(model, columns=[COST, SOIL])
    knots, values = panels[0].lines[1].get_data()
    assert set(knots) == set(model.factors_["knot"][model.factors_["variable"] == COST])
    typical = pd.DataFrame({COST: knots, DEPTH: X[DEPTH].mean(), SOIL: X[SOIL].mode()[0]})
    assert_allclose(values, model.predict(typical))
    assert "_loam" in texts(panels[1])
    matplotlib.pyplot.close(panels[0].figure)


def test_effects_average_over_the_given_rows(earth, ax):
    plot.effects(earth, X[:50], SOIL, ax=ax)
    means = [earth.predict(X[:50].assign(**{SOIL: soil})).mean() for soil in sorted(set(X[SOIL]))]
    assert_allclose(ax.lines[0].get_ydata(), means)


def test_gcv_marks_the_chosen_size(earth, ax):
    plot.gcv(earth, ax=ax)
    assert_array_equal(ax.lines[0].get_ydata(), earth.pruning_trace()["gcv"])
    assert ax.lines[-1].get_xdata()[0] == len(earth.terms_["term"])


def test_residuals_are_those_of_the_model(earth, ax):
    plot.residuals(earth, X, y, DEPTH, ax=ax)
    assert_allclose(ax.collections[0].get_offsets(), np.c_[X[DEPTH], y - earth.predict(X)])


def test_importances_descend(earth, ax):
    plot.importance(earth, ax=ax)
    assert [bar.get_width() for bar in ax.patches] == sorted(earth.feature_importances_)[::-1]


def test_the_band_is_the_prediction_interval(earth, ax):
    plot.fit(earth, X, y, level=0.8, ax=ax)
    band = ax.collections[1].get_paths()[0].vertices[:, 1]
    assert set(band) == set(earth.predict_interval(X, 0.8).ravel())
    assert {"80% interval", TARGET} <= set(texts(ax).splitlines())


def test_dates_are_drawn_as_dates(ax):
    days = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=300)})
    model = kw.Earth().fit(days, np.abs(np.arange(300.0) - 100))
    x, values = plot.fit(model, days, ax=ax).lines[0].get_data()
    assert_allclose(values, model.predict(pd.DataFrame({"day": x})), atol=1e-6)
    assert "Jul" in texts(ax)


def test_a_rule_covers_its_side_of_the_threshold(ax):
    x = np.linspace(0, 10, 201)[:, None]
    plot.rule_coverage(kw.Cubist().fit(x, np.where(x[:, 0] < 2.5, x[:, 0], 50 - x[:, 0])), ax=ax)
    widths = [np.ptp(each.get_paths()[0].vertices[:, 0]) for each in ax.collections]
    assert_allclose(sorted(np.divide(widths[1::2], widths[::2])), [0.25, 0.75], atol=0.01)


def test_the_tuning_grid_circles_the_best(ax):
    model = kw.CubistCV(n_committees=(1, 3), neighbors=(0, 5), cv=2).fit(X, y)
    best = plot.tuning_grid(model, ax=ax).lines[-1].get_xydata()
    assert_allclose(best, [[model.n_committees_, model.cv_results_["rmse"].min()]])


def test_a_density_has_area_one_and_posteriors_sum_to_one():
    first, second = Figure().subplots(2)
    x, height = plot.density(kw.KernelDensity().fit(X[[COST]]), ax=first).lines[0].get_data()
    assert height.sum() * (x[1] - x[0]) == pytest.approx(1, abs=1e-3)
    plot.posteriors(kw.KernelNB().fit(X, classes), columns=COST, ax=second)
    assert_allclose(sum(line.get_ydata() for line in second.lines), 1)
    assert "_low" in texts(second)


def test_contributions_add_up(earth):
    first, second = Figure().subplots(2)
    bayes = kw.KernelNB().fit(X, classes)
    plot.contributions(bayes, X, 7, ax=first)
    odds = np.ptp(bayes.predict_log_proba(X[7:8]))
    assert sum(bar.get_width() for bar in first.patches) == pytest.approx(odds)
    plot.contributions(earth, X, 7, ax=second)
    change = earth.predict(X)[7] - earth.predict(X).mean()
    assert sum(bar.get_width() for bar in second.patches) == pytest.approx(change)


@pytest.mark.parametrize(
    ("model", "best"),
    [
        (kw.KernelDensity(bandwidth="loo"), lambda model: model.bandwidth_),
        (kw.KernelRegression(), lambda model: model.bandwidth_[0]),
        (kw.LassoCV(), lambda model: model.alpha_),
        (kw.FusedLassoCV(), lambda model: model.alpha_ + model.fusion_),
        (kw.TrendFilter(), lambda model: model.fusion_),
        (kw.TreeRegressor(ccp_alpha="cv"), lambda model: model.ccp_alpha_),
    ],
)
def test_a_cv_curve_marks_the_choice(model, best, ax):
    plot.cv_curve(model.fit(X[NUMBERS if hasattr(model, "positive") else [COST]], y), ax=ax)
    assert ax.lines[-1].get_xdata()[0] == pytest.approx(best(model))


def test_paths_and_segments_show_their_values():
    first, second = Figure().subplots(2)
    result = kw.lasso_path(X[NUMBERS], y)
    plot.path(result, NUMBERS, ax=first)
    assert {tuple(line.get_ydata()) for line in first.lines} == set(map(tuple, result[1]))
    assert DEPTH in texts(first)
    data = np.repeat([0.0, 3.0], 50)
    plot.segments(kw.fused_signal(data, 5.0), y=data, ax=second)
    assert_allclose(second.lines[0].get_xydata(), [[0, 0.1], [49, 0.1], [50, 2.9], [99, 2.9]])


def test_levels_are_in_a_readers_order(ax):
    zones = pd.DataFrame({"zone": ["z10", "z2", "z2", "z1"] * 30, "x": np.arange(120.0)})
    model = kw.TreeRegressor().fit(zones, zones.zone.str[1:].astype(float))
    plot.effects(model, None, "zone", ax=ax)
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["z1", "z2", "z10"]
    assert_allclose(ax.lines[0].get_ydata(), [1, 2, 10])
    assert_allclose(plot.fit(model, column="x", ax=Figure().subplots()).lines[0].get_ydata(), 2)


def test_long_names_leave_room_for_the_plot():
    matplotlib.use("agg")
    long = X.assign(**{SOIL: "a long level " * 9 + X[SOIL]}).add_prefix("a long name " * 9)
    panel, *_ = plot.effects(kw.Earth().fit(long, y), columns=[2, 0])
    texts(panel)
    assert panel.get_position().height > 0.4
    assert len({tick.get_text() for tick in panel.get_xticklabels()}) == 2
    matplotlib.pyplot.close(panel.figure)


def test_a_linear_model_shows_the_columns_that_it_uses():
    wide = pd.concat([pd.DataFrame(np.eye(300, 12)).add_prefix("unused"), X], axis=1)
    model = kw.Lasso(0.01).fit(wide, 3 * X[DEPTH] + (X[SOIL] == "_loam"))
    panels = plot.effects(model, ax=Figure().subplots(9))
    assert [panel.get_xlabel().replace(r"\$", "$") for panel in panels] == [DEPTH, SOIL]


def test_numbers_as_text_are_drawn_at_their_values(earth, ax):
    plot.residuals(earth, X.astype({DEPTH: str}), y, DEPTH, ax=ax)
    assert_allclose(ax.collections[0].get_offsets()[:, 0], X[DEPTH])


def test_counts_are_not_drawn_below_zero(ax):
    counts = np.random.default_rng(0).poisson(np.exp(4 * X[DEPTH] + X[COST] - 2))
    plot.fit(kw.Earth(family="poisson").fit(X, counts), X, counts, COST, ax=ax)
    assert_array_equal(np.sign(ax.collections[0].get_offsets()[:, 1]), np.sign(counts))


def test_a_pipeline_is_a_regressor():
    first, second = Figure().subplots(2)
    model = make_pipeline(StandardScaler(), kw.Earth()).fit(X[NUMBERS], y)
    line = plot.fit(model, X[NUMBERS], y, ax=first).lines[0]
    assert_allclose(line.get_ydata(), np.sort(model.predict(X[NUMBERS])))
    assert COST in texts(plot.importance(model, X[NUMBERS], y, ax=second))


def test_a_model_of_a_constant_still_draws():
    flat, rules = kw.Earth().fit(X, 0 * y), kw.Cubist().fit(X, 0 * y)
    for draw, model in [
        (plot.effects, flat),
        (plot.gcv, flat),
        (plot.importance, flat),
        (plot.rule_coverage, rules),
        (plot.coefficients, rules),
    ]:
        draw(model, ax=(ax := Figure().subplots()))
        assert texts(ax).strip()


def test_misuse_is_named(earth, ax):
    for error, message, draw in [
        (NotFittedError, "not fitted", lambda: plot.gcv(kw.Earth(), ax=ax)),
        (TypeError, "for Cubist, but was given Earth", lambda: plot.rule_coverage(earth, ax=ax)),
        (ValueError, "no column 'pH'", lambda: plot.effects(earth, columns="pH", ax=ax)),
        (ValueError, "ax has 1 axes", lambda: plot.effects(earth, ax=ax)),
        (ValueError, "needs X or column", lambda: plot.fit(earth, ax=ax)),
        (ValueError, "y has 5 rows", lambda: plot.residuals(earth, X, y[:5], ax=ax)),
        (ValueError, "made no search", lambda: plot.cv_curve(kw.M5().fit(X, y), ax=ax)),
    ]:
        with pytest.raises(error, match=message):
            draw()
