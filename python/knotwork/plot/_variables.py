"""A model's columns as the axes of a plot, and made-up rows to score along them.

Values here are coded as in the crate: seconds for times, and positions for levels. The levels are
in a reader's order, though, with 2 before 10.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, TypeAlias

import numpy as np
from matplotlib.axis import Axis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from numpy.typing import NDArray

from knotwork._columns import label
from knotwork._frames import as_points, as_target
from knotwork._types import Column, FloatArray, Frame, Kind, TableLike, VectorLike
from knotwork.plot._canvas import name_axis, name_ticks, needed

ColumnRef: TypeAlias = int | str


@dataclass(frozen=True)
class Variable:
    """One training column."""

    position: int
    name: str
    kind: Kind
    typical: float = 0.0
    low: float = 0.0
    high: float = 0.0

    @property
    def levels(self) -> list[str] | None:
        return self.kind if isinstance(self.kind, list) else None

    def grid(self, count: int) -> FloatArray:
        """Every level, or ``count`` values across the training range."""
        if self.levels:
            return np.arange(float(len(self.levels)))
        margin = 0.0 if self.high > self.low else max(abs(self.low), 1.0) / 2
        return np.linspace(self.low - margin, self.high + margin, count)

    def placed(self, coded: FloatArray) -> NDArray[Any]:
        """Coded values as positions on an axis."""
        return _times(coded, "M8[us]") if self.kind == "date" else coded

    def raw(self, coded: FloatArray) -> NDArray[Any]:
        """Coded values as a model takes them."""
        if self.levels:
            codes = np.nan_to_num(coded, nan=-1).astype(int)
            return np.array([*self.levels, None], dtype=object).take(codes)
        if self.kind is None:
            return coded
        return _times(coded, "M8[us]" if self.kind == "date" else "m8[us]").astype(object)

    def label(self, axis: Axis) -> None:
        """Give ``axis`` this column's name and ticks."""
        name_axis(axis, self.name + (" (s)" if self.kind == "duration" else ""))
        if self.levels:
            name_ticks(axis, self.levels)
        elif self.kind == "date":
            axis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=7))  # type: ignore[no-untyped-call]
            axis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]

    def code(self, column: Column) -> FloatArray:
        """A column of the user's, coded. Unseen levels are gaps."""
        values, kind = column
        if not self.levels and not isinstance(kind, list):
            return values.astype(np.float64)
        if not isinstance(kind, list):
            distinct, values = np.unique(values, return_inverse=True)
            kind = [label(value) for value in distinct]
        if self.levels:
            codes = {level: float(code) for code, level in enumerate(self.levels)}
            known = [codes.get(level, np.nan) for level in kind]
        else:
            known = [self._spelt(text) for text in kind]
        return np.array([*known, np.nan]).take(np.nan_to_num(values, nan=-1).astype(int))

    def _spelt(self, text: str) -> float:
        """The number or date that ``text`` spells."""
        try:
            if self.kind != "date":
                return float({"False": "0", "True": "1"}.get(text, text))
            time = datetime.fromisoformat(text)
            return time.replace(tzinfo=time.tzinfo or UTC).timestamp()
        except ValueError:
            wanted = f"{self.kind or 'number'}s"
            raise ValueError(f"column {self.name!r} has {text!r}, but held {wanted}") from None


def _reading_order(level: str) -> list[Any]:
    """Text and numbers by turns."""
    parts = re.split(r"((?:(?<!\w)-)?[0-9]+(?:\.[0-9]+)?)", level)
    return [float(part) if at % 2 else part for at, part in enumerate(parts)]


def _times(seconds: FloatArray, dtype: str) -> NDArray[Any]:
    return np.round(seconds * 1e6).astype(dtype)


def _columns(frame: Frame) -> list[Column]:
    values = frame[0]
    return [(column, None) for column in values.T] if isinstance(values, np.ndarray) else values


class Variables(list[Variable]):
    """The columns of a fitted model."""

    def __init__(self, model: Any) -> None:
        core = needed(model, "_model", "a knotwork estimator")
        names, self.named = core.features
        for name, (kind, typical, ends) in zip(names, core.columns, strict=True):
            if isinstance(kind, list):
                commonest, kind = kind[int(typical)], sorted(kind, key=_reading_order)
                typical = kind.index(commonest)
            self.append(Variable(len(self), name, kind, typical, *ends))

    def find(self, column: ColumnRef) -> Variable:
        """The column with this name or position."""
        for variable in self:
            if variable.name == str(column):
                return variable
        if isinstance(column, int | np.integer) and 0 <= column < len(self):
            return self[column]
        raise ValueError(f"the model has no column {column!r}")

    def pick(self, columns: ColumnRef | Iterable[ColumnRef]) -> list[Variable]:
        """One column or several."""
        several = [columns] if isinstance(columns, str | int | np.integer) else columns
        return [self.find(column) for column in several]

    def read(self, X: TableLike) -> FloatArray:
        """The user's rows, coded, with the columns in the model's order."""
        wanted = [variable.name for variable in self]
        frame = as_points(X, "X", lambda: wanted)
        columns, names = _columns(frame), frame[1]
        if names and self.named:
            if absent := set(wanted) - set(names):
                raise ValueError(f"X lacks the column {min(absent)!r}")
            columns = [columns[names.index(name)] for name in wanted]
        if len(columns) != len(self):
            raise ValueError(f"X has {len(columns)} columns, but the model has {len(self)}")
        return np.column_stack([v.code(column) for v, column in zip(self, columns, strict=True)])

    def typical(self) -> FloatArray:
        """One coded row of means and commonest levels."""
        return np.array([[variable.typical for variable in self]])

    def vary(self, rows: FloatArray, values: Mapping[int, FloatArray]) -> NDArray[Any]:
        """Raw rows: for each place in the vectors of ``values``, all ``rows`` with those values."""
        count = max(map(len, values.values()), default=1)
        plain = all(variable.kind is None for variable in self)
        raw = np.empty((count, len(rows), len(self)), dtype=float if plain else object)
        for at, variable in enumerate(self):
            own = values.get(at)
            raw[:, :, at] = variable.raw(rows[:, at]) if own is None else variable.raw(own)[:, None]
        return raw.reshape(-1, len(self))


def response(y: VectorLike, rows: int, output: int = 0) -> tuple[FloatArray, str]:
    """One response as numbers, and its name."""
    frame = as_target(y, multi_output=True)
    columns = _columns(frame)
    values = columns[checked_output(output, len(columns))][0].astype(np.float64)
    if len(values) != rows:
        raise ValueError(f"y has {len(values)} rows, but X has {rows}")
    return values, frame[1][output] if frame[1] else "y"


def checked_output(output: int, count: int) -> int:
    """``output``, if it is one of ``count``."""
    if not 0 <= output < count:
        raise ValueError(f"output must be from 0 to {count - 1}, but is {output}")
    return output
