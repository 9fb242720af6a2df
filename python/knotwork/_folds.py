"""Cross-validation folds from any scikit-learn splitter, and work on them through joblib."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np
from sklearn.utils.parallel import Parallel, delayed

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
    from sklearn.model_selection import GroupKFold, KFold, PredefinedSplit, check_cv

    if cv is None or isinstance(cv, int | np.integer):
        count = 5 if cv is None else int(cv)
        shuffled = KFold(count, shuffle=seed is not None, random_state=seed)
        cv = shuffled if groups is None else GroupKFold(count)
    is_stock = hasattr(cv, "split") and type(cv).__module__.startswith("sklearn.")
    if not is_stock or isinstance(cv, PredefinedSplit):
        return [(_rows(train), _rows(test)) for train, test in check_cv(cv).split(X, y, groups)]

    rows = X.shape[0] if hasattr(X, "shape") else len(X)
    if groups is not None and len(groups) != rows:
        raise ValueError(f"groups has {len(groups)} rows, but X has {rows}")
    kept = np.arange(rows)
    # The crate names what is wrong with any other weights, or with y.
    if weights is not None and len(weights[0]) == rows and weights[0].any():
        kept = np.flatnonzero(weights[0])
    y, groups = (np.asarray(v)[kept] if np.shape(v)[:1] == (rows,) else None for v in (y, groups))
    return [(kept[train], kept[test]) for train, test in cv.split(kept, y, groups)]


def _rows(chosen: Any) -> IntArray:
    rows = np.asarray(chosen)
    return np.flatnonzero(rows) if rows.dtype == bool else rows.astype(np.int64)


def map_folds(work: Callable[[Item], Result], folds: Iterable[Item]) -> list[Result]:
    """Run ``work``, which must be picklable, on each fold.

    The folds run in turn, each on all of knotwork's threads, unless ``joblib.parallel_config``
    names a backend such as Dask's.
    """
    return list(Parallel()(delayed(work)(fold) for fold in folds))
