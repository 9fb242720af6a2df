"""scikit-learn's own checks."""

from sklearn.base import BaseEstimator
from sklearn.utils.estimator_checks import parametrize_with_checks

import knotwork
from tests.contracts.subjects import SUBJECTS

CHECKED = {repr(s.estimator): s for s in SUBJECTS}


def expected_failures(estimator):
    if not CHECKED[repr(estimator)].counts_rows:
        return {}
    reason = "weights are relative, and the number of rows enters the fit"
    return {f"check_sample_weight_equivalence_on_{k}_data": reason for k in ("dense", "sparse")}


@parametrize_with_checks(
    [subject.estimator for subject in CHECKED.values()], expected_failed_checks=expected_failures
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_every_estimator_is_a_subject():
    public = [getattr(knotwork, name) for name in dir(knotwork)]
    estimators = {c for c in public if isinstance(c, type) and issubclass(c, BaseEstimator)}
    assert estimators == {type(subject.estimator) for subject in SUBJECTS}
