"""Parameters that hold a number for each column or class, by name."""

from collections.abc import Mapping, Sequence
from typing import Any

from knotwork._types import Frame


def in_order(value: Any, names: Sequence[Any] | None, parameter: str) -> Any:
    """A mapping, or a pandas object with labels, as a list in the order of ``names``.

    Anything else is positional, and is returned as it is.
    """
    if isinstance(value, Mapping):
        labels, values = list(value), list(value.values())
    elif hasattr(value, "iloc") and names is not None:
        labels, values = value.index.tolist(), value.to_numpy().tolist()
        if labels == list(range(len(labels))) and set(labels) != set(names):
            return value
        if value.ndim == 2:
            values = [in_order(row, names, parameter) for _, row in value.iterrows()]
    else:
        return value
    if names is None:
        raise ValueError(f"{parameter} is given by name, but the columns of X have no names")
    found = dict(zip(labels, values, strict=True))
    found |= {str(label): item for label, item in found.items()}
    if len(set(labels)) < len(labels) or any(name not in found for name in names):
        raise ValueError(f"{parameter} must name each of {list(names)} once, but names {labels}")
    return [found[name] for name in names]


def numeric_names(frame: Frame) -> list[str] | None:
    """The names of the columns that are not categories, if they have names."""
    columns, names = frame
    if names is None or not isinstance(columns, list):
        return names
    pairs = zip(names, columns, strict=True)
    return [name for name, (_, kind) in pairs if not isinstance(kind, list)]
