"""The estimators of this family that the contract suite tests."""

from knotwork import M5, Cubist, CubistCV, TreeClassifier, TreeRegressor
from tests.subject import Subject

SUBJECTS = [
    Subject(Cubist(), slow={"rows": 200_000, "n_committees": 100}),
    Subject(Cubist(n_committees=3, neighbors=3)),
    Subject(CubistCV(n_committees=(1, 3), neighbors=(0, 3), cv=3), order_free=False),
    Subject(M5()),
    Subject(
        TreeRegressor(max_depth=6),
        counts_rows=False,
        slow={"rows": 500_000, "ccp_alpha": "cv", "cv": 50, "max_depth": None},
    ),
    Subject(TreeClassifier(max_depth=4), counts_rows=False),
    Subject(TreeClassifier(criterion="entropy", ccp_alpha="cv"), order_free=False),
]
