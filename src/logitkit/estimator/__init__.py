"""The entry point for arrays, sparse matrices and frames, by scikit-learn's conventions."""

from logitkit.estimator.cv import LogisticRegressionCV
from logitkit.estimator.logistic import LogisticRegression
from logitkit.estimator.path import LogisticPath, logistic_path

__all__ = ["LogisticPath", "LogisticRegression", "LogisticRegressionCV", "logistic_path"]
