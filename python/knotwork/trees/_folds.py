"""Folds in which a row of weight 0 takes no place."""

from typing import Any

import numpy as np

from knotwork._folds import Split, splits
from knotwork._frames import height
from knotwork._types import Data, TableLike, VectorLike


def weighted_splits(
    cv: Any, X: TableLike, y: VectorLike, groups: VectorLike, data: Data, seed: int | None = None
) -> list[Split]:
    """Like `splits`, but a number of folds divides only the rows of positive weight in ``data``.

    Without ``groups``, a ``seed`` draws those folds at random.
    """
    if cv is not None and not isinstance(cv, int | np.integer):
        return splits(cv, X, y, groups)
    if groups is None and seed is not None:
        from sklearn.model_selection import KFold

        cv = KFold(5 if cv is None else int(cv), shuffle=True, random_state=seed)
    frame, _, weights = data
    kept = np.arange(height(frame))
    if groups is not None and len(groups := np.asarray(groups)) != len(kept):
        raise ValueError(f"groups has {len(groups)} rows, but X has {len(kept)}")
    # The crate names what is wrong with any other weights.
    if weights is not None and len(weights[0]) == len(kept) and weights[0].any():
        kept = np.flatnonzero(weights[0])
    folds = splits(cv, kept, None, None if groups is None else np.asarray(groups)[kept])
    return [(kept[train], kept[test]) for train, test in folds]
