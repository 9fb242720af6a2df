"""The estimators of this family that the contract suite tests."""

SUBJECTS = []
