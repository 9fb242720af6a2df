"""Densities, and the probabilities of classes."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib import colormaps, rcParams
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.patches import Patch
from numpy.typing import NDArray

from knotwork._columns import as_column, label
from knotwork._types import FloatArray, TableLike, VectorLike
from knotwork.plot import _canvas as canvas
from knotwork.plot._effects import dependence, plane
from knotwork.plot._variables import ColumnRef, Variable, Variables

# How strongly a certain class tints the plane, leaving the points room to stand out.
_TINT = 0.45


def density(model: Any, X: TableLike = None, *, ax: Axes | None = None) -> Axes:
    """Draw a density of one column as a curve, or of two as contours.

    Parameters
    ----------
    model : fitted KernelDensity
    X : array or data frame, optional
        Rows to mark.
    ax : axes, optional
    """
    grid, variables = canvas.needed(model, "grid", "KernelDensity"), Variables(model)
    if len(variables) > 2:
        raise ValueError(f"a density of 1 or 2 columns can be drawn, but this has {len(variables)}")
    (nodes, values), data = grid(), None if X is None else variables.read(X)
    places = [variable.placed(own) for variable, own in zip(variables, nodes, strict=True)]
    marks = [] if data is None else [v.placed(data[:, v.position]) for v in variables]
    ax = canvas.axes(ax)
    if len(variables) == 1:
        (line,) = ax.plot(places[0], values)
        ax.fill_between(places[0], values, color=line.get_color(), alpha=0.2, linewidth=0)
        ax.set(ylabel="density", ylim=(0, max(ax.get_ylim()[1], 1.05 * values.max())))
        for mark in marks:
            canvas.rug(ax, mark)
    else:
        canvas.colour_bar(ax, ax.contourf(*places, values.T, levels=10, cmap="Blues"), "density")
        if marks:
            canvas.points(ax, *marks, color="black", s=4)
        variables[1].label(ax.yaxis)
    variables[0].label(ax.xaxis)
    return ax


def posteriors(
    model: Any,
    X: TableLike = None,
    y: VectorLike = None,
    columns: ColumnRef | Iterable[ColumnRef] | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """Draw the class probabilities along one column, or as a blend of colours over two.

    Parameters
    ----------
    model : fitted classifier
    X, y : rows to mark, and their classes, optional
    columns : one or two names or positions, optional
        The first two by default. Any others stay at their training mean or commonest level.
    ax : axes, optional
    """
    classes, variables = canvas.needed(model, "classes_", "a classifier"), Variables(model)
    shown = variables[:2] if columns is None else variables.pick(columns)
    if len(shown) not in (1, 2):
        raise ValueError(f"columns must name one or two columns, but names {len(shown)}")
    shown = [_widened(variable) for variable in shown]
    colours = _colours(len(classes))
    groups: list[tuple[FloatArray, Any]] = []
    if X is not None:
        data = variables.read(X)
        groups = [(data, "black")] if y is None else _by_class(data, y, classes, colours)
    ax = canvas.axes(ax)
    if len(shown) == 1:
        (variable,) = shown
        grid = variable.grid(400)
        curves = dependence(model, variables, None, {variable.position: grid})
        for curve, colour in zip(curves.T, colours, strict=True):
            ax.plot(variable.placed(grid), curve, "s" if variable.levels else "-", color=colour)
        for rows, colour in [] if variable.levels else groups:
            canvas.rug(ax, variable.placed(rows[:, variable.position]), colour)
        ax.set(ylabel="probability", ylim=(-0.06, 1.03))
    else:
        across, down, shares = plane(model, variables, None, shown, 200)
        blend = np.clip(1 - _TINT * (1 - shares @ colours[:, :3]), 0, 1)
        ax.pcolormesh(across, down, blend, shading="nearest", rasterized=True)
        for rows, colour in groups:
            places = [variable.placed(rows[:, variable.position]) for variable in shown]
            canvas.points(ax, *places, color=colour, alpha=0.9, edgecolors="white", linewidths=0.3)
        shown[1].label(ax.yaxis)
    shown[0].label(ax.xaxis)
    canvas.legend(ax, [Patch(color=colour) for colour in colours], classes)
    return ax


def contributions(
    model: Any, X: TableLike, row: int = 0, *, top: int = 20, ax: Axes | None = None
) -> Axes:
    """Draw what each column adds to one row's result.

    For `KernelNB` that is the log odds of the likeliest class against the next. For MARS it is the
    prediction on the link scale, of the first response or the likeliest of three or more classes.

    Parameters
    ----------
    model : fitted KernelNB, Earth or EarthClassifier
    X : array or data frame
    row : int, default=0
        The row's position in ``X``.
    top : int, default=20
        The most parts to show; the largest are kept.
    ax : axes, optional
    """
    explain = canvas.needed(model, "contributions", "KernelNB or MARS")
    variables = Variables(model)
    data = variables.read(X)
    if not -len(data) <= row < len(data):
        raise ValueError(f"row must be below the {len(data)} rows of X, but is {row}")
    rows, classes = variables.vary(data[[row]], {}), getattr(model, "classes_", ())
    ranked = np.argsort(-model.predict_proba(rows)[0], kind="stable") if len(classes) else [0]
    if hasattr(model, "anova_"):
        parts = explain(rows, int(ranked[0]) if len(classes) > 2 else 0)
        baseline = parts.pop("(baseline)")[0]
        names, values = list(parts), np.array([part[0] for part in parts.values()])
        subject = f" for {classes[ranked[0] if len(classes) > 2 else 1]}" if len(classes) else ""
        measure = f"change from the baseline{subject}, {baseline:.4g}"
    else:
        each = explain(rows)[0]
        each = np.column_stack([0 * each, each]) if each.ndim == 1 else each
        each = np.vstack([each, np.log(model.class_prior_)])
        names = [*(_stated(v, data[row, v.position]) for v in variables), "(priors)"]
        values = each[:, ranked[0]] - each[:, ranked[1]]
        measure = f"log odds of {classes[ranked[0]]} against {classes[ranked[1]]}"
    ax = canvas.bars(ax, names, values, top)
    ax.set_xlabel(canvas.literal(measure))
    return ax


def _stated(variable: Variable, coded: float) -> str:
    value = variable.raw(np.array([coded]))[0]
    if np.isnan(coded):
        return f"{variable.name} missing"
    return f"{variable.name} = {value:{'.4g' if variable.kind is None else ''}}"


def _widened(variable: Variable) -> Variable:
    """With a margin, so that no point lies on the edge."""
    margin = 0.04 * (variable.high - variable.low)
    return replace(variable, low=variable.low - margin, high=variable.high + margin)


def _colours(count: int) -> FloatArray:
    if count <= len(rcParams["axes.prop_cycle"]):
        return to_rgba_array([f"C{at}" for at in range(count)])
    return np.asarray(colormaps["turbo"](np.linspace(0, 1, count)))


def _by_class(
    data: FloatArray, y: VectorLike, classes: NDArray[Any], colours: FloatArray
) -> list[tuple[FloatArray, Any]]:
    codes = Variable(0, "y", [label(name) for name in classes]).code(as_column(y, "y"))
    if len(codes) != len(data):
        raise ValueError(f"y has {len(codes)} rows, but X has {len(data)}")
    return [(data[codes == at], colour) for at, colour in enumerate(colours)]
