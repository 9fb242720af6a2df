"""Growth with the rows, the gain from a second thread, and peak memory."""

import ctypes
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from sklearn.base import clone

from benches.surface.inputs import Table, simulated
from benches.surface.subjects import Subject
from benches.surface.timing import duration, fit, print_head, print_row, scorer, seconds, times

ROWS = 1_000_000
COLUMNS = 16


def resident(field: str) -> int:
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def peak(work: Callable[[], object]) -> int:
    """The bytes by which ``work`` raises the resident memory of this process, at their most."""
    # Memory that the allocator has kept from earlier work would be used again unseen.
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = resident("VmRSS")
    work()
    return resident("VmHWM") - before


def whole(model: Any, table: Table) -> None:
    fit(model, table.X, table)
    scorer(model)(table.X)


def main(subjects: dict[str, Subject], _: list[str]) -> None:
    print_head("Estimator", "Table", "Time", "Growth", "Two threads", "Peak, MB", "Allowed, MB")
    sizes = {min(ROWS, subject.rows) for subject in subjects.values()}
    tables = {rows: simulated(rows, COLUMNS) for size in sizes for rows in (size, size // 10)}
    for name, subject in subjects.items():
        rows, model = min(ROWS, subject.rows), subject.model
        large, tenth = (subject.part(tables[count]).plain() for count in (rows, rows // 10))
        memory = peak(partial(fit, clone(model), large.X, large))
        both, less = (seconds(partial(whole, clone(model), table)) for table in (large, tenth))
        serial = seconds(partial(whole, clone(model).set_params(n_jobs=1), large))
        allowed = 4 * (large.X.nbytes + large.y.nbytes) + 200e6
        cells = [duration(both), times(both / less), times(serial / both)]
        print_row(name, large.shape, *cells, f"{memory / 1e6:.0f}", f"{allowed / 1e6:.0f}")
