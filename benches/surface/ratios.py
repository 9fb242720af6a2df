"""Each estimator on each table, beside its fastest peer."""

import sys
from dataclasses import dataclass

import numpy as np
from sklearn.base import clone, is_classifier, is_regressor

from benches.surface.inputs import TABLES, Table
from benches.surface.subjects import Subject
from benches.surface.timing import METHODS, Run, duration, print_head, print_row, run, times

WORST = 15


@dataclass(frozen=True)
class Pair:
    ours: Run
    theirs: Run | None
    error: str
    """Our held-out RMSE over the peer's."""

    def cell(self, method: str) -> str:
        own = self.ours.seconds[method]
        return duration(own) + (f" ({times(self.ratio(method))})" if self.theirs else "")

    def ratio(self, method: str) -> float:
        return self.theirs.seconds[method] / self.ours.seconds[method]


def measure(subject: Subject, table: Table) -> Pair:
    ours, theirs = run(clone(subject.model), table.plain()), subject.peer(table)
    if not (theirs and (is_regressor(subject.model) or is_classifier(subject.model))):
        return Pair(ours, theirs, "")
    # R's loess does not extrapolate.
    known = np.isfinite(theirs.predicted)
    own, other = (np.linalg.norm((each.predicted - table.new_y)[known]) for each in (ours, theirs))
    return Pair(ours, theirs, f"{own / other:.2f}")


def main(subjects: dict[str, Subject], tables: list[str]) -> None:
    found = {}
    for table in tables:
        whole = TABLES[table]()
        for name, subject in subjects.items():
            if subject.takes(whole):
                found[name, table] = pair = measure(subject, subject.part(whole))
                print(name, table, *map(pair.cell, METHODS), pair.error, sep=", ", file=sys.stderr)
    print_worst(subjects, {key: pair for key, pair in found.items() if pair.theirs})
    for method in METHODS:
        print()
        print_head(method.capitalize(), *tables)
        for name in subjects:
            pairs = (found.get((name, table)) for table in tables)
            print_row(name, *(pair.cell(method) if pair else "" for pair in pairs))


def print_worst(subjects: dict[str, Subject], found: dict[tuple[str, str], Pair]) -> None:
    ranked = sorted((pair.ratio(how), key, how) for key, pair in found.items() for how in METHODS)
    if not ranked:
        return
    print(
        f"The lowest of {len(ranked)} ratios; the median is {times(ranked[len(ranked) // 2][0])}.\n"
    )
    print_head("Estimator", "Table", "Method", "knotwork", "Peer", "Ratio", "Error")
    for ratio, (name, table), method in ranked[:WORST]:
        pair = found[name, table]
        own = pair.ours.seconds[method]
        peer = f"{subjects[name].peer_name} {duration(own * ratio)}"
        print_row(name, table, method, duration(own), peer, times(ratio), pair.error)
