"""Run `python -m benches.surface [PART ...] [ESTIMATOR ...] [TABLE ...]`; the default is all."""

import sys
import warnings
from collections.abc import Collection

from benches.surface import containers, inputs, methods, ratios, scaling
from benches.surface.subjects import SUBJECTS

PARTS = {"ratios": ratios, "containers": containers, "scaling": scaling, "methods": methods}


def chosen(names: Collection[str]) -> list[str]:
    return [name for name in names if name in sys.argv[1:]] or list(names)


if unknown := set(sys.argv[1:]) - {*PARTS, *SUBJECTS, *inputs.TABLES}:
    sys.exit(f"unknown names: {', '.join(unknown)}")
# Some peers stop short, and say so.
warnings.simplefilter("ignore")
for part in chosen(PARTS):
    print(f"\n## {part.title()}\n")
    PARTS[part].main({name: SUBJECTS[name] for name in chosen(SUBJECTS)}, chosen(inputs.TABLES))
