"""The door for arrays, sparse matrices and frames, by scikit-learn's conventions."""

from logitkit.estimator.cross_validation import LogisticRegressionCV
from logitkit.estimator.path import LogisticPath, logistic_path
from logitkit.estimator.regression import LogisticRegression

__all__ = ["LogisticPath", "LogisticRegression", "LogisticRegressionCV", "logistic_path"]
