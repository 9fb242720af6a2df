"""Cross-validation folds from any scikit-learn splitter, and work on them through joblib."""

import reprlib
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np
from sklearn.utils.parallel import Parallel, delayed

from knotwork._frames import as_frame, height
from knotwork._types import Column, IntArray, TableLike, VectorLike

Split = tuple[IntArray, IntArray]
Item = TypeVar("Item")
Result = TypeVar("Result")


def splits(
    cv: Any,
    X: TableLike,
    y: VectorLike,
    groups: VectorLike = None,
    weights: Column | None = None,
    seed: int | None = None,
) -> list[Split]:
    """The (train, test) rows of each fold.

    A number of folds keeps any ``groups`` whole; without them, a ``seed`` shuffles the rows.
    A number and scikit-learn's splitters divide only the rows of positive weight. Other folds may
    be tied to the rows' positions, so they are taken as they come.
    """
    from sklearn.model_selection import GroupKFold, KFold, PredefinedSplit

    rows = X.shape[0] if hasattr(X, "shape") else height(as_frame(X))
    if groups is not None and len(groups) != rows:
        raise ValueError(f"groups has {len(groups)} rows, but X has {rows}")
    kept = np.arange(rows)
    # The crate names what is wrong with any other weights, or with y.
    if weights is not None and len(weights[0]) == rows and weights[0].any():
        kept = np.flatnonzero(weights[0])

    splitter = cv
    if cv is None or isinstance(cv, int | np.integer):
        count = 5 if cv is None else int(cv)
        if count < 2:
            raise ValueError(f"cv must be at least 2 folds, but is {cv}")
        plain = KFold(count, shuffle=seed is not None, random_state=seed and seed % 2**32)
        splitter = plain if groups is None else GroupKFold(count)
    elif isinstance(cv, str) or not hasattr(cv, "split"):
        return _pairs(cv)
    elif isinstance(cv, PredefinedSplit) or not type(cv).__module__.startswith("sklearn."):
        return _pairs(cv.split(X, y, groups))
    y, groups = (v[kept] if v.shape[:1] == (rows,) else None for v in map(np.asarray, (y, groups)))
    try:
        return [(kept[train], kept[test]) for train, test in splitter.split(kept, y, groups)]
    except (TypeError, ValueError) as error:
        raise ValueError(f"cv={cv!r} cannot split these {len(kept)} rows: {error}") from error


def _pairs(folds: Any) -> list[Split]:
    accepted = "cv must be a number of folds, a splitter, or (train, test) pairs of row numbers"
    if isinstance(folds, str) or not isinstance(folds, Iterable):
        raise ValueError(f"{accepted}, but is {folds!r}")
    pairs = []
    for at, fold in enumerate(folds):
        sides = [np.asarray(side) for side in fold] if isinstance(fold, Iterable) else []
        are_rows = all(s.ndim == 1 and (s.dtype.kind in "biu" or not s.size) for s in sides)
        if len(sides) != 2 or not are_rows:
            raise ValueError(f"{accepted}, but its item {at} is {reprlib.repr(fold)}")
        train, test = (np.flatnonzero(s) if s.dtype == bool else s.astype(np.int64) for s in sides)
        pairs.append((train, test))
    return pairs


def map_folds(work: Callable[[Item], Result], folds: Iterable[Item]) -> list[Result]:
    """Run ``work``, which must be picklable, on each fold.

    The folds run in turn, each on all of knotwork's threads, unless ``joblib.parallel_config``
    names a backend such as Dask's.
    """
    return list(Parallel()(delayed(work)(fold) for fold in folds))
