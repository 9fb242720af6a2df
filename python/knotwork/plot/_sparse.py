"""Paths of coefficients, and piecewise fits over their data."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from knotwork._columns import as_column
from knotwork._types import FloatArray, VectorLike
from knotwork.plot import _canvas as canvas
from knotwork.plot._regression import fit
from knotwork.plot._variables import Variable, Variables, response
from knotwork.signal import FusedPath, FusedSignal, TrendFilter

# The penalties at which a signal's path is drawn, and the most points that get a line.
_PATH_STEPS, _PATH_POINTS = 200, 500


def path(
    result: Any,
    names: Iterable[object] | None = None,
    *,
    chosen: float | None = None,
    top: int = 10,
    ax: Axes | None = None,
) -> Axes:
    """Draw each coefficient against the penalty.

    Parameters
    ----------
    result : what `lasso_path`, `enet_path` or `fused_signal_path` returned
    names : list, optional
        One for each coefficient, such as ``X.columns``, or with categories the ``terms_["term"]``
        of a model that was fitted to the same columns.
    chosen : float, optional
        A penalty to mark, such as ``LassoCV.alpha_``.
    top : int, default=10
        So many get a colour and a name: those that enter first.
    ax : axes, optional
    """
    if isinstance(result, FusedPath):
        merges = result.fusions[result.fusions > 0].tolist() or [1.0]
        tried = np.geomspace(merges[-1] / 2, merges[0] * 2, _PATH_STEPS)
        rows = canvas.sample(len(result.values(0.0)), _PATH_POINTS)
        values = np.array([result.values(fusion)[rows] for fusion in tried]).T
        penalty, measure, named = "fusion", "fitted value", []
    elif isinstance(result, tuple) and len(result) >= 2:
        tried, values = np.asarray(result[0]), np.asarray(result[1])
        penalty, measure = "alpha", "coefficient"
        steps_in = np.count_nonzero(values, axis=1).astype(float)
        named = canvas.largest(steps_in, top).tolist()
    else:
        raise TypeError(f"result must come from a path function, but is {type(result).__name__}")
    texts = [f"x{at}" for at in range(len(values))] if names is None else list(names)
    if len(texts) != len(values):
        raise ValueError(f"names has {len(texts)} names for {len(values)} coefficients")

    ax, others = canvas.axes(ax), np.setdiff1d(np.flatnonzero(values.any(axis=1)), named)
    ax.plot(tried, values[others].T, color="0.75" if named else "C0", linewidth=0.7)
    lines = [ax.plot(tried, values[at], label=str(texts[at]))[0] for at in named]
    lines += [] if chosen is None else [canvas.chosen(ax, chosen, penalty)]
    ax.set(xscale="log", xlabel=penalty, ylabel=measure)
    if lines:
        canvas.legend(ax, lines, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return ax


def segments(
    fitted: Any, X: VectorLike = None, y: VectorLike = None, *, ax: Axes | None = None
) -> Axes:
    """Draw a piecewise fit over its data.

    Parameters
    ----------
    fitted : result of `fused_signal`, or fitted TrendFilter, FusedLasso or FusedLassoCV
        A signal is drawn as steps, or as an image if it is one. A trend has its knots marked.
        A fused lasso shows its coefficients, in the order of its terms.
    X : array or series, optional
        The points' positions; for a signal, 0, 1, ... by default.
    y : array or series, optional
        The data.
    ax : axes, optional
    """
    if isinstance(fitted, TrendFilter):
        ax, variables = fit(fitted, X, y, ax=ax), Variables(fitted)
        if len(knots := fitted.knots_):
            values = fitted.predict(variables.vary(variables.typical(), {0: knots}))
            colour = ax.lines[-1].get_color()
            ax.plot(variables[0].placed(knots), values, "o", ms=5, mfc="white", color=colour)
        return ax
    if not isinstance(fitted, FusedSignal):
        canvas.needed(fitted, "segments_", "a fused signal, TrendFilter or FusedLasso")
        ax, terms = canvas.axes(ax), fitted.terms_
        ax.axhline(0, color="black", linewidth=0.8)
        ax.step(np.arange(len(terms["term"])), terms["coefficient"], where="mid")
        canvas.name_ticks(ax.xaxis, terms["term"])
        ax.set_ylabel("coefficient")
        return ax
    if fitted.values.ndim > 2:
        raise ValueError(f"a signal of 1 or 2 dimensions can be drawn, not {fitted.values.ndim}")
    ax = canvas.axes(ax)
    if fitted.values.ndim == 2:
        canvas.colour_bar(ax, ax.imshow(fitted.values, interpolation="nearest"), "fitted value")
    else:
        _steps(ax, fitted.values, X, y)
    return ax


def _steps(ax: Axes, values: FloatArray, X: VectorLike, y: VectorLike) -> None:
    column = as_column(np.arange(len(values)) if X is None else X, "X")
    if len(column[0]) != len(values):
        raise ValueError(f"X has {len(column[0])} rows, but the signal has {len(values)}")
    variable = Variable(0, getattr(X, "name", None) or "position", column[1])
    x, name = variable.placed(variable.code(column)), "y"
    if y is not None:
        observed, name = response(y, len(values))
        canvas.points(ax, x, observed)
    # Only the ends of each run matter, and a long signal has millions of points.
    jumps = np.flatnonzero(np.diff(values))
    ends = np.unique(np.concatenate([[0, len(values) - 1], jumps, jumps + 1]))
    ax.step(x[ends], values[ends], where="mid")
    variable.label(ax.xaxis)
    ax.set_ylabel(canvas.literal(name))
