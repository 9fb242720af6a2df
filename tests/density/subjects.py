"""The estimators of this family that the contract suite tests."""

from knotwork import KernelDensity, KernelDensityClassifier, KernelNB
from tests.subject import Subject

SLOW = {"bandwidth": "loo", "kernel": "exponential", "rows": 400_000}

SUBJECTS = [
    Subject(KernelDensity(), columns=6, tolerance=1e-6, slow=SLOW),
    Subject(KernelDensity(bandwidth="loo"), columns=2, tolerance=1e-6),
    Subject(KernelDensityClassifier(), tolerance=1e-6, slow=SLOW),
    Subject(KernelNB(), tolerance=1e-6, slow=SLOW),
]
