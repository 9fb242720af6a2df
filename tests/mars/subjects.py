"""The estimators of this family that the contract suite tests."""

from knotwork import Earth, EarthClassifier
from tests.subject import Subject

SLOW = {"rows": 200_000, "max_terms": 2000, "max_degree": 4, "thresh": 0}

SUBJECTS = [
    Subject(Earth(), slow=SLOW),
    Subject(Earth(max_degree=3)),
    Subject(Earth(max_degree=2, smooth=True, clip_inputs=True)),
    Subject(Earth(max_degree=2, basis="step")),
    Subject(EarthClassifier(max_degree=2), slow=SLOW),
]
