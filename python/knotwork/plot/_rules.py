"""The rules and coefficients of a model."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm

from knotwork._table import Table
from knotwork._types import IntArray
from knotwork.plot import _canvas as canvas
from knotwork.plot._variables import Variable, Variables

# The share of its cell that a column's whole range takes.
_CELL = 0.88


def rule_coverage(model: Any, committee: int = 1, *, top: int = 12, ax: Axes | None = None) -> Axes:
    """Draw, for each rule of a Cubist model, the part of each column's range that it covers.

    A category's range is its levels, in sorted order. A cell is blank if the rule does not test it.

    Parameters
    ----------
    model : fitted Cubist or CubistCV
    committee : int, default=1
        The member, counted from 1.
    top : int, default=12
        The most columns to show; the most often tested are kept.
    ax : axes, optional
    """
    splits, variables = canvas.needed(model, "splits_", "Cubist"), Variables(model)
    rules = model.rules_
    own = _member(rules, committee)
    tests = np.flatnonzero((splits["committee"] == committee) & (splits["dir"] != ""))
    counts = np.array([np.sum(splits["variable"][tests] == v.name) for v in variables], float)
    shown = [variables[at] for at in canvas.largest(counts, top)]
    ax = canvas.listing(ax, len(own) + 3, max(4.8, 2.4 + 0.8 * len(shown)))
    for across, variable in enumerate(shown):
        tested = tests[splits["variable"][tests] == variable.name]
        start = across - _CELL / 2
        for rule in np.unique(splits["rule"][tested]):
            spans = _covered(variable, splits, tested[splits["rule"][tested] == rule])
            band = rule - 1.3, 0.6
            ax.broken_barh([(start, _CELL)], band, color="0.88", linewidth=0)
            # The edge keeps a single value in sight.
            parts = [(start + _CELL * low, _CELL * (high - low)) for low, high in spans]
            ax.broken_barh(parts, band, color="C0", linewidth=0.8)
    canvas.name_ticks(ax.xaxis, [variable.name for variable in shown])
    sizes = zip(rules["rule"][own], rules["rows"][own], strict=True)
    canvas.name_ticks(ax.yaxis, [f"{rule} ({rows:,})" for rule, rows in sizes])
    ax.set(xlim=(-0.5, max(len(shown), 1) - 0.5), ylim=(len(own) - 0.5, -0.5))
    ax.set(xlabel="covered part of each column's range", ylabel="rule (rows)")
    return ax


def coefficients(model: Any, committee: int = 1, *, top: int = 20, ax: Axes | None = None) -> Axes:
    """Draw the slopes in each rule of Cubist or each leaf of M5, or a linear model's coefficients.

    A rule's slope is multiplied by its column's training range, so that columns compare.

    Parameters
    ----------
    model : fitted Cubist, CubistCV, M5, or member of the lasso family with one response
    committee : int, default=1
        Cubist's member, counted from 1.
    top : int, default=20
        The most columns or terms to show; those with the largest effects are kept.
    ax : axes, optional
    """
    variables = Variables(model)
    if hasattr(model, "sparse_coef_") and "coefficient" in (terms := model.terms_):
        ax = canvas.bars(ax, terms["term"], terms["coefficient"], top)
        ax.set_xlabel("coefficient")
        return ax
    table = canvas.needed(model, "coeffs_", "Cubist, M5 or a linear model of one response")
    is_cubist = hasattr(model, "splits_")
    slopes = np.column_stack([table[v.name] * (v.high - v.low) for v in variables])
    slopes = slopes[_member(model.rules_, committee)] if is_cubist else slopes
    shown = np.sort(canvas.largest(np.nansum(np.abs(slopes), axis=0), top))
    ax = canvas.listing(ax, len(slopes) + 6, max(4.8, 2.4 + 0.4 * len(shown)))
    if len(shown):
        # A rule that covers a sliver of a column can have a slope that would wash out the others.
        reach = np.nanquantile(np.abs(slopes[:, shown]), 0.95)
        style: dict[str, Any] = {"cmap": "coolwarm", "aspect": "auto", "interpolation": "nearest"}
        drawn = ax.imshow(slopes[:, shown], norm=CenteredNorm(halfrange=reach), **style)
        canvas.colour_bar(ax, drawn, "slope × column's range", extend="both")
    canvas.name_ticks(ax.xaxis, [variables[at].name for at in shown])
    canvas.name_ticks(ax.yaxis, range(1, len(slopes) + 1))
    ax.set_ylabel("rule" if is_cubist else "leaf")
    return ax


def _member(rules: Table, committee: int) -> IntArray:
    own = np.flatnonzero(rules["committee"] == committee)
    if not len(own):
        raise ValueError(
            f"committee must be from 1 to {rules['committee'][-1]}, but is {committee}"
        )
    return own


def _covered(variable: Variable, splits: Table, tests: IntArray) -> list[tuple[float, float]]:
    """The spans of a column, as shares of its range, that pass all ``tests``."""
    low, high, levels = variable.low, variable.high, set(variable.levels or ())
    for at in tests:
        match splits["dir"][at]:
            case "<=":
                high = min(high, splits["value"][at])
            case ">":
                low = max(low, splits["value"][at])
            case "in":
                levels &= set(splits["category"][at])
            case "not in":
                levels -= set(splits["category"][at])
            case "is missing":
                return []
    if variable.levels:
        count = len(variable.levels)
        passing = [at for at, level in enumerate(variable.levels) if level in levels]
        return [(at / count, (at + 1) / count) for at in passing]
    width = variable.high - variable.low
    return [((low - variable.low) / width, (high - variable.low) / width) if width else (0, 1)]
