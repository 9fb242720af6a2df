"""The estimators of this family that the contract suite tests."""

from knotwork import TrendFilter
from tests.subject import Subject

SUBJECTS = [
    Subject(TrendFilter(), columns=1, slow={"rows": 400_000, "degree": 3}),
    Subject(TrendFilter(degree=0, rule="1se", block=3), columns=1),
    # A given penalty has units.
    Subject(TrendFilter(degree=3, fusion=1e-4), columns=1, scale_free=False),
]
