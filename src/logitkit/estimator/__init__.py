"""The door for arrays, sparse matrices and frames, by scikit-learn's conventions."""

from logitkit.estimator.regression import LogisticRegression

__all__ = ["LogisticRegression"]
