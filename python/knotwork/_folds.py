"""Cross-validation folds from any scikit-learn splitter, and work on them through joblib."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np
from sklearn.utils.parallel import Parallel, delayed

from knotwork._types import IntArray, TableLike, VectorLike

Split = tuple[IntArray, IntArray]
Item = TypeVar("Item")
Result = TypeVar("Result")


def splits(
    cv: Any, X: TableLike, y: VectorLike, groups: VectorLike = None, classifier: bool = False
) -> list[Split]:
    """The (train, test) rows of each fold. A number of folds keeps any ``groups`` whole."""
    from sklearn.model_selection import GroupKFold, check_cv

    if groups is not None and (cv is None or isinstance(cv, int | np.integer)):
        cv = GroupKFold(5 if cv is None else int(cv))
    pairs = check_cv(cv, y, classifier=classifier).split(X, y, groups)
    return [(_rows(train), _rows(test)) for train, test in pairs]


def _rows(chosen: Any) -> IntArray:
    rows = np.asarray(chosen)
    return np.flatnonzero(rows) if rows.dtype == bool else rows.astype(np.int64)


def map_folds(work: Callable[[Item], Result], folds: Iterable[Item]) -> list[Result]:
    """Run ``work``, which must be picklable, on each fold.

    The folds run in turn, each on all of knotwork's threads, unless ``joblib.parallel_config``
    names a backend such as Dask's.
    """
    return list(Parallel()(delayed(work)(fold) for fold in folds))
