"""What all plots share: axes, literal text, and a few marks."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.cm import ScalarMappable
from numpy.typing import NDArray

from knotwork._types import FloatArray, IntArray

GREY = "0.55"
ACCENT = "C3"
# More points than this only blacken a plot and slow it down.
MOST_POINTS = 20_000
_MOST_TICKS = 40
_LONGEST_TEXT = 40
_LETTERS_PER_INCH = 14
_SLANTED_TICKS_PER_INCH = 5


def literal(text: object) -> str:
    """``text`` as matplotlib must be given it, to draw no formula between dollar signs."""
    return str(text).replace("$", r"\$") if rcParams["text.parse_math"] else str(text)


def axes(ax: Axes | None, size: tuple[float, float] | None = None) -> Axes:
    """The given axes, or those of a new figure."""
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt

    return plt.subplots(figsize=size, layout="constrained")[1]


def listing(ax: Axes | None, rows: int, width: float = 6.4) -> Axes:
    """Axes for ``rows`` labelled rows."""
    return axes(ax, (width, max(2.4, 1.4 + 0.25 * min(rows, _MOST_TICKS))))


def panels(ax: Any, count: int, height: float) -> NDArray[Any]:
    """``count`` of the given axes, or a new figure's, which share their vertical scale."""
    if ax is not None:
        given = np.ravel(ax)
        if len(given) < count:
            raise ValueError(f"ax has {len(given)} axes, but there are {count} panels to draw")
        return given[:count]
    import matplotlib.pyplot as plt

    across = 2 if count == 4 else min(count, 3)
    down = -(-count // across)
    size = 0.8 + 2.8 * across, 0.3 + height * down
    _, grid = plt.subplots(down, across, figsize=size, sharey=True, layout="constrained")
    grid = np.ravel(grid)
    for spare in grid[count:]:
        spare.remove()
    return grid[:count]


def shortened(text: str, most: int = _LONGEST_TEXT) -> str:
    """``text`` without its middle, if it is too long. Similar names tend to differ at the end."""
    tail = (most - 1) // 3
    return text if len(text) <= most else f"{text[: most - 1 - tail]}…{text[-tail:]}"


def name_axis(axis: Axis, name: str) -> None:
    """Label an axis, with as much of ``name`` as it has room for."""
    axis.set_label_text(literal(shortened(name, max(int(_LETTERS_PER_INCH * _inches(axis)), 24))))


def name_ticks(axis: Axis, names: Iterable[object]) -> None:
    """Label the positions 0, 1, ... of an axis, or every so many of a long list."""
    across = axis is axis.axes.xaxis
    # Slanted text takes its room from the height of the plot.
    texts = [shortened(str(name) or '""', _LONGEST_TEXT // (1 + across)) for name in names]
    room = max(int(_SLANTED_TICKS_PER_INCH * _inches(axis)), 1) if across else _MOST_TICKS
    step = max(1, -(-len(texts) // room))
    crowded = across and len(texts) * max(map(len, texts), default=0) > 24
    slant: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
    shown = [literal(text) for text in texts[::step]]
    axis.set_ticks(range(0, len(texts), step), shown, **(slant if crowded else {}))


def _inches(axis: Axis) -> float:
    box = axis.axes.bbox
    return (box.width if axis is axis.axes.xaxis else box.height) / axis.axes.figure.dpi


def bars(ax: Axes | None, names: Sequence[Any], values: FloatArray, top: int) -> Axes:
    """Horizontal bars for the ``top`` largest values that are not 0, the largest first."""
    order = largest(values, top)
    ax = listing(ax, len(order))
    ax.barh(range(len(order)), values[order], color=np.where(values[order] < 0, ACCENT, "C0"))
    ax.axvline(0, color="black", linewidth=0.8)
    name_ticks(ax.yaxis, [names[at] for at in order])
    ax.yaxis.set_inverted(True)
    return ax


def largest(values: FloatArray, top: int) -> IntArray:
    """The places of the ``top`` values of greatest size, without zeros."""
    if top < 1:
        raise ValueError(f"top must be at least 1, but is {top}")
    sizes = np.abs(np.nan_to_num(values))
    return np.argsort(-sizes, kind="stable")[: min(top, np.count_nonzero(sizes))]


def sample(count: int, most: int = MOST_POINTS) -> IntArray:
    """All of ``count`` rows, or the same ``most`` random ones each time, in order."""
    return np.sort(np.random.default_rng(0).choice(count, min(count, most), replace=False))


def points(ax: Axes, x: NDArray[Any], y: NDArray[Any], **style: Any) -> Any:
    """Data as dots, which are smaller and fainter the more there are."""
    rows = sample(len(x))
    weight = float(np.clip(15 / np.sqrt(max(len(rows), 1)), 0.15, 0.8))
    style = {"color": GREY, "s": 2 + 16 * weight, "alpha": weight, "linewidths": 0, **style}
    return ax.scatter(x[rows], y[rows], **style)


def rug(ax: Axes, x: NDArray[Any], color: str = "black") -> None:
    """Ticks along the bottom, where the data are."""
    shown = x[sample(len(x), 500)]
    style: dict[str, Any] = {"color": color, "alpha": 0.25, "linewidth": 0.7}
    ax.plot(shown, np.zeros(len(shown)), "|", transform=ax.get_xaxis_transform(), ms=10, **style)


def chosen(ax: Axes, value: float, name: str) -> Any:
    """A vertical line at the value that a search chose."""
    return ax.axvline(value, color=GREY, linestyle="--", linewidth=1, label=f"{name} = {value:.4g}")


def legend(ax: Axes, handles: Sequence[Any], names: Iterable[object] = (), **style: Any) -> None:
    """A legend of ``names``, or of the handles' own labels."""
    texts = list(names) or [handle.get_label() for handle in handles]
    # matplotlib leaves out a label that starts with an underscore, so the texts go in afterwards.
    box = ax.legend(handles, [" "] * len(handles), fontsize="small", **style)
    for slot, text in zip(box.get_texts(), texts, strict=True):
        slot.set_text(literal(text))


def colour_bar(ax: Axes, drawn: ScalarMappable, name: str, **style: Any) -> None:
    """A labelled key to the colours."""
    ax.figure.colorbar(drawn, ax=ax, label=literal(name), **style)


def needed(model: Any, attribute: str, what: str) -> Any:
    """A fitted attribute, or an error that says ``what`` the plot is for."""
    if hasattr(model, "fit"):
        from sklearn.utils.validation import check_is_fitted

        check_is_fitted(model)
    if not hasattr(model, attribute):
        raise TypeError(f"this plot is for {what}, but was given {type(model).__name__}")
    return getattr(model, attribute)
