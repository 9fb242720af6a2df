"""Warnings and progress bars."""

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn, pointing at the first caller outside this package."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("knotwork."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


@contextmanager
def progress(label: str, verbose: int) -> Iterator[Callable[[int, int], None] | None]:
    """Show a bar if ``verbose``, and yield the function that moves it."""
    if not verbose:
        yield None
        return
    from tqdm import tqdm

    with tqdm(desc=label, unit="step") as bar:

        def move(done: int, planned: int) -> None:
            bar.total = max(planned, done) or None
            bar.update(done - bar.n)

        yield move
        # A fit that stops early has still finished.
        bar.total = bar.n = max(bar.n, 1)
