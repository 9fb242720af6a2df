"""What every benchmark shares: timing, running R, and the table of ratios."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

T = TypeVar("T")

HERE = Path(__file__).parent
RSCRIPT = os.environ.get("RSCRIPT", str(HERE.parent / ".peers/r/bin/Rscript"))

# Gives a script its inputs by name, `timed(expression)` with the rule of `timed` below, and
# `answer(...)` to send results back.
R_PRELUDE = """
folder <- commandArgs(TRUE)[1]
inputs <- jsonlite::fromJSON(file.path(folder, "inputs.json"), simplifyVector = FALSE)
for (name in names(inputs)) {
  input <- inputs[[name]]
  path <- file.path(folder, name)
  assign(name, switch(input$form,
    value = unlist(input$value),
    table = read.csv(path, colClasses = unlist(input$classes), na.strings = "<gap>"),
    array = drop(array(readBin(path, "double", prod(unlist(input$shape))), unlist(input$shape)))))
}
timed <- function(expression, budget = 1) {
  call <- substitute(expression); caller <- parent.frame(); times <- c()
  while (sum(times) < budget && length(times) < 200) {
    start <- Sys.time(); value <- eval(call, caller)
    times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
  }
  list(seconds = median(times), value = value)
}
answer <- function(...) {
  jsonlite::write_json(list(...), file.path(folder, "answer.json"), digits = NA, auto_unbox = TRUE)
}
"""


def timed(work: Callable[[], T], budget: float = 1.0) -> tuple[float, T]:
    """The median seconds of as many runs as start within ``budget`` seconds, and the result."""
    times: list[float] = []
    while sum(times) < budget and len(times) < 200:
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return float(np.median(times)), result


def run_r(code: str, **inputs: Any) -> dict[str, Any]:
    """Run R ``code`` on arrays, data frames and plain values, and return what it gave `answer`."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        forms = {key: _write(folder / key, value) for key, value in inputs.items()}
        (folder / "inputs.json").write_text(json.dumps(forms))
        (folder / "script.R").write_text(R_PRELUDE + code)
        subprocess.run([RSCRIPT, str(folder / "script.R"), name], check=True)
        return dict(json.loads((folder / "answer.json").read_text()))


def _write(path: Path, value: Any) -> dict[str, Any]:
    if isinstance(value, pd.DataFrame):
        value.to_csv(path, index=False, na_rep="<gap>", float_format="%.17g")
        classes = ["numeric" if dtype.kind in "fiu" else "factor" for dtype in value.dtypes]
        return {"form": "table", "classes": classes}
    if isinstance(value, np.ndarray):
        value.astype(np.float64).T.tofile(path)
        return {"form": "array", "shape": value.shape}
    return {"form": "value", "value": value}


@dataclass(frozen=True)
class Result:
    """One piece of work, timed beside its peers."""

    work: str
    ours: float
    peers: Mapping[str, float]
    """Seconds by peer; the ratio is against the fastest."""
    target: float
    answers: str
    """How the answers compare, in a few words and figures."""
    correct: bool
    """Whether our answer is at least as good."""


def _seconds(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"


def main(cases: Iterable[Callable[[], Result]]) -> None:
    """Run the cases that the command line names, or all, and print a Markdown table."""
    print("| Work | knotwork | Fastest peer | Ratio | Target | Answers |\n" + "|---" * 6 + "|")
    wrong = False
    for case in cases:
        if sys.argv[1:] and case.__name__ not in sys.argv[1:]:
            continue
        result = case()
        peer, seconds = min(result.peers.items(), key=lambda item: item[1])
        ratio = seconds / result.ours
        wrong |= not result.correct
        print(
            f"| {result.work} | {_seconds(result.ours)} | {peer} {_seconds(seconds)} "
            f"| {ratio:.{int(ratio < 100)}f}× "
            f"| {result.target:g}×{'' if ratio >= result.target else ', missed'} "
            f"| {result.answers}{'' if result.correct else ' (worse)'} |",
            flush=True,
        )
    sys.exit(wrong)
