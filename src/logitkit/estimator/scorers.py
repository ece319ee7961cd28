"""scikit-learn's scorers, applied to models that may have an offset or lack a class."""

from __future__ import annotations

import copy
import inspect
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.utils.metadata_routing import get_routing_for_object

from logitkit.arrays import Floats, Integers
from logitkit.diagnoses import DataWarning, warn
from logitkit.estimator import validation
from logitkit.estimator.base import Classifier
from logitkit.estimator.folds import FoldProblems, FoldRows
from logitkit.estimator.targets import Classes
from logitkit.estimator.training import TrainingSet


class WithOffset(Classifier):
    """A fitted model that knows the offset of the rows to be scored: scorers cannot pass one."""

    _offset: Any = None

    @classmethod
    def of(cls, model: Classifier, offset: Any) -> WithOffset:
        bound = cls()
        bound.__dict__ = vars(model) | {"_offset": offset}
        return bound

    def _linear_predictor(self, X: Any, offset: Any, needs_label: bool) -> Any:
        return super()._linear_predictor(X, self._offset if offset is None else offset, needs_label)

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        return super().score(X, y, sample_weight, self._offset if offset is None else offset)


def check_scorer(scoring: Any) -> Any:
    if not (callable(scoring) or (isinstance(scoring, str) and scoring in get_scorer_names())):
        raise ValueError(
            f"scoring must be None, a callable or a scikit-learn scorer's name; got {scoring!r}."
        )
    return get_scorer(scoring)


def apply_scorer(scorer: Any, model: WithOffset, X: Any, y: Any, weight: Any) -> float:
    # A scorer has no public way to show its metric, or whether its maker gave it `labels`.
    metric = getattr(scorer, "_score_func", None)
    takes_labels = metric is not None and "labels" in inspect.signature(metric).parameters
    if takes_labels and len(np.unique(y)) < len(model.classes_):
        # Otherwise the metric takes the classes from these rows alone.
        scorer = copy.copy(scorer)
        scorer._kwargs = {"labels": model.classes_} | scorer._kwargs
    # `set_score_request(sample_weight=False)` declines the weights.
    routing = None if weight is None else getattr(get_routing_for_object(scorer), "score", None)
    if weight is None or (routing and routing.requests.get("sample_weight") is False):
        return float(scorer(model, X, y))
    if not _takes_weights(metric or scorer):
        warn(DataWarning("The scorer takes no sample_weight, so its scores are unweighted."))
        return float(scorer(model, X, y))
    return float(scorer(model, X, y, sample_weight=weight))


def _takes_weights(function: Any) -> bool:
    parameters = inspect.signature(function).parameters.values()
    return any(p.name == "sample_weight" or p.kind is p.VAR_KEYWORD for p in parameters)


def _take_rows(X: Any, rows: Integers) -> Any:
    if hasattr(X, "tocsr"):
        return X.tocsr()[rows]
    if validation.is_table(X):
        return (X if hasattr(X, "iloc") else validation.as_frame(X)).iloc[rows]
    return np.asarray(X)[rows]


def score_fold(
    scorer: Any,
    coefs: Floats,
    training: TrainingSet,
    folds: FoldProblems,
    fold: FoldRows,
    X: Any,
    offset: Any,
) -> Floats:
    """Apply a scikit-learn scorer to one fold's models, by l1_ratio and C."""
    # Classes without weight are in no held-out row, so the scorer is not shown them.
    classes = training.classes
    training = replace(training, classes=Classes.of(classes.labels[classes.present]))
    held_out = _take_rows(X, fold.given)
    labels = training.classes.labels[folds.likelihood.labels[fold.test]]
    model = WithOffset()
    if (shift := classes.fitted_offset(offset, folds.rows)) is not None:
        model._offset = shift[fold.given]
    scores = np.empty(coefs.shape[:2])
    for place in np.ndindex(scores.shape):
        model._store_fit(held_out, training, np.nan_to_num(coefs[place]), offset)
        if not fold.has_class.all():
            # No chance at all, yet finite for the metrics that read decision_function.
            model.intercept_[~fold.has_class] = -1e100
        scores[place] = apply_scorer(scorer, model, held_out, labels, folds.given_weight(fold.test))
    return scores
