"""The estimators of this family that the contract suite tests."""

from knotwork import KernelRegression, Loess
from tests.subject import Subject

SUBJECTS = [
    Subject(KernelRegression(), columns=2, counts_rows=False, slow={"rows": 500_000}),
    Subject(Loess(), columns=3, slow={"rows": 200_000, "robust": True, "surface": "direct"}),
    Subject(Loess("loo", degree=1, robust=True), columns=2),
]
