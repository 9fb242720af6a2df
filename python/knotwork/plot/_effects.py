"""How a prediction depends on one column, or on two."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from knotwork._types import FloatArray, TableLike
from knotwork.plot import _canvas as canvas
from knotwork.plot._variables import ColumnRef, Variable, Variables, checked_output

_MOST_PANELS = 9
# An average over this many rows is steady enough to look at.
_AVERAGED_ROWS = 100


def effects(
    model: Any,
    X: TableLike = None,
    columns: ColumnRef | Iterable[ColumnRef] | None = None,
    *,
    ax: Any = None,
) -> NDArray[Any]:
    """Draw the prediction along each column, with the knots of a MARS model as dots.

    Parameters
    ----------
    model : fitted regressor or classifier
    X : array or data frame, optional
        Average over a sample of these rows (partial dependence), and mark where they lie.
        Otherwise the other columns stay at their training mean or commonest level.
    columns : name or position, or a list of them, optional
        By default, up to nine that the model uses, the most important first.
    ax : axes, one for each column, optional

    Returns
    -------
    array of axes
    """
    variables = Variables(model)
    shown = _important(model, variables) if columns is None else variables.pick(columns)
    if not shown:
        raise ValueError("columns is empty")
    data = None if X is None else variables.read(X)
    names = output_names(model)
    # The first of two classes mirrors the second.
    first = int(hasattr(model, "classes_") and len(names) == 2)
    has_long_ticks = any(len(level) > 8 for variable in shown for level in variable.levels or ())
    drawn = canvas.panels(ax, len(shown), 3.2 if has_long_ticks else 2.4)
    for panel, variable in zip(drawn, shown, strict=True):
        knots = _knots(model, variable)
        # A value just past each knot keeps a step upright.
        beside = knots + 1e-9 * (variable.high - variable.low)
        grid = np.unique(np.concatenate([variable.grid(100), knots, beside]))
        curves = dependence(model, variables, data, {variable.position: grid})[:, first:]
        lines = panel.plot(variable.placed(grid), curves, "s" if variable.levels else "-")
        for line, curve in zip(lines, curves.T, strict=True):
            at_knots = curve[np.searchsorted(grid, knots)]
            panel.plot(variable.placed(knots), at_knots, "o", ms=5, mfc="white", c=line.get_color())
        if variable.levels:
            panel.set_xlim(-0.5, len(grid) - 0.5)
        elif data is not None:
            canvas.rug(panel, variable.placed(data[:, variable.position]))
        variable.label(panel.xaxis)
        panel.grid(axis="y", alpha=0.3)
        place = panel.get_subplotspec()
        if place is None or place.is_first_col() or panel is drawn[0]:
            several = "probability" if hasattr(model, "classes_") else "prediction"
            panel.set_ylabel(several if len(lines) > 1 else canvas.literal(names[-1]))
        if len(lines) > 1 and panel is drawn[0]:
            canvas.legend(panel, lines, names)
    return drawn


def surface(
    model: Any,
    X: TableLike = None,
    columns: Sequence[ColumnRef] | None = None,
    *,
    output: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the prediction over a pair of columns.

    Parameters
    ----------
    model : fitted regressor or classifier
    X : array or data frame, optional
        As for `effects`.
    columns : two names or positions, optional
        By default the strongest interaction of a MARS model, or the two most important columns.
    output : int, optional
        The response or class; by default the first, or the second of two classes.
    ax : axes, optional
    """
    variables = Variables(model)
    pair = _strongest_pair(model, variables) if columns is None else variables.pick(columns)
    if len(pair) != 2 or pair[0] is pair[1]:
        raise ValueError(f"a surface needs two columns, but has {[v.name for v in pair]}")
    names, data = output_names(model), None if X is None else variables.read(X)
    if output is None:
        output = int(hasattr(model, "classes_") and len(names) == 2)
    checked_output(output, len(names))
    x, y, values = plane(model, variables, data, pair, 100 if data is None else 30)
    ax, values = canvas.axes(ax), values[..., output]
    drawn: Any
    if any(variable.levels for variable in pair):
        drawn = ax.pcolormesh(x, y, values, shading="nearest")
    else:
        drawn = ax.contourf(x, y, values, levels=14)
        if data is not None:
            places = [variable.placed(data[:, variable.position]) for variable in pair]
            canvas.points(ax, *places, color="white", s=4)
    canvas.colour_bar(ax, drawn, names[output])
    pair[0].label(ax.xaxis)
    pair[1].label(ax.yaxis)
    return ax


def dependence(
    model: Any, variables: Variables, data: FloatArray | None, values: dict[int, FloatArray]
) -> FloatArray:
    """Each output at each place in ``values``, averaged over ``data`` or at the typical row."""
    rows = variables.typical() if data is None else data[canvas.sample(len(data), _AVERAGED_ROWS)]
    score = model.predict_proba if hasattr(model, "classes_") else model.predict
    scores = score(variables.vary(rows, values))
    averages: FloatArray = scores.reshape(-1, len(rows), scores.size // len(scores)).mean(axis=1)
    return averages


def plane(
    model: Any, variables: Variables, data: FloatArray | None, pair: list[Variable], count: int
) -> tuple[NDArray[Any], NDArray[Any], FloatArray]:
    """The two axes of a grid, and `dependence` on it, of shape (down, across, outputs)."""
    across, down = (variable.grid(count) for variable in pair)
    meshes = zip(pair, np.meshgrid(across, down), strict=True)
    values = dependence(model, variables, data, {v.position: mesh.ravel() for v, mesh in meshes})
    return pair[0].placed(across), pair[1].placed(down), values.reshape(len(down), len(across), -1)


def output_names(model: Any) -> list[str]:
    """What each of a model's outputs is called."""
    canvas.needed(model, "predict", "a regressor or classifier")
    if hasattr(model, "classes_"):
        return [f"P({name})" for name in model.classes_]
    headings = list(getattr(model, "terms_", ()))
    several = [name.partition(": ")[2] for name in headings if name.startswith("coefficient: ")]
    count = np.size(getattr(model, "intercept_", 0))
    return several or (["prediction"] if count == 1 else [f"y{at}" for at in range(count)])


def _important(model: Any, variables: Variables) -> list[Variable]:
    order = canvas.largest(importances(model, variables), _MOST_PANELS)
    return [variables[at] for at in order] or variables[:1]


def importances(model: Any, variables: Variables) -> FloatArray:
    """The model's importances by its first criterion, or all alike if it has none.

    In a linear model they are how far each column can move the prediction.
    """
    if hasattr(model, "sparse_coef_"):
        ends = np.cumsum([len(variable.levels or "1") for variable in variables])
        parts = zip(variables, np.split(np.atleast_2d(model.coef_), ends[:-1], axis=1), strict=True)
        spans = [np.ptp(b, axis=1) if v.levels else abs(b) * (v.high - v.low) for v, b in parts]
        return np.array([span.sum() for span in spans])
    found = getattr(model, "feature_importances_", np.ones(len(variables)))
    return np.asarray(next(iter(found.values())) if isinstance(found, dict) else found)


def _strongest_pair(model: Any, variables: Variables) -> list[Variable]:
    if anova := getattr(model, "anova_", None):
        sizes = sum(column for name, column in anova.items() if name.startswith("sd"))
        for at in np.argsort(-sizes):
            if len(set(anova["variables"][at])) == 2:
                return variables.pick(anova["variables"][at])
    order = np.argsort(-importances(model, variables), kind="stable")
    return [variables[at] for at in order[:2]]


def _knots(model: Any, variable: Variable) -> FloatArray:
    if not hasattr(model, "factors_"):
        return np.empty(0)
    factors = model.factors_
    own = (factors["variable"] == variable.name) & (factors["kind"] != "linear")
    return np.unique(factors["knot"][own & np.isfinite(factors["knot"])])
