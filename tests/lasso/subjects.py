"""The estimators of this family that the contract suite tests."""

import knotwork as kw
from tests.subject import Subject

# A penalty is in the units of the data, and the default folds follow the order of the rows.
FIXED = {"scale_free": False, "counts_rows": False}
SEARCHED = FIXED | {"order_free": False}

SUBJECTS = [
    Subject(kw.Lasso(0.01), **FIXED),
    Subject(kw.ElasticNet(0.01), **FIXED),
    Subject(kw.GroupLasso(0.01, groups=2), **FIXED),
    Subject(kw.FusedLasso(0.01, 0.01), **FIXED),
    Subject(kw.GeneralizedLasso(alpha=0.01), **FIXED),
    Subject(kw.LassoCV(alphas=8, cv=3), **SEARCHED),
    Subject(kw.ElasticNetCV(alphas=8, cv=3), **SEARCHED),
    Subject(kw.GroupLassoCV(groups=2, alphas=8, cv=3), **SEARCHED),
    Subject(
        kw.FusedLassoCV(alphas=5, l1_ratio=(0, 0.5), cv=3),
        slow={"rows": 20_000, "alphas": 20_000, "cv": 50},
        **SEARCHED,
    ),
]
