"""scikit-learn's scorers, applied to models that may have an offset or lack a class."""

from __future__ import annotations

import copy
import inspect
import warnings
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.utils.metadata_routing import get_routing_for_object

from logitkit.arrays import Integers
from logitkit.diagnoses import DataWarning
from logitkit.estimator import inputs
from logitkit.estimator.base import Classifier


class OnRows(Classifier):
    """A fitted model that knows the offset of the rows to be scored: scorers cannot pass one."""

    _offset: Any = None

    @classmethod
    def of(cls, model: Classifier, offset: Any) -> OnRows:
        bound = cls()
        bound.__dict__ = vars(model) | {"_offset": offset}
        return bound

    def _predictor(self, X: Any, offset: Any, needs_label: bool) -> Any:
        return super()._predictor(X, self._offset if offset is None else offset, needs_label)

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        return super().score(X, y, sample_weight, self._offset if offset is None else offset)


def checked_scorer(scoring: Any) -> Any:
    if not (callable(scoring) or (isinstance(scoring, str) and scoring in get_scorer_names())):
        raise ValueError(
            f"scoring must be None, a callable or a scikit-learn scorer's name; got {scoring!r}."
        )
    return get_scorer(scoring)


def score_of(scorer: Any, model: OnRows, X: Any, y: Any, weight: Any) -> float:
    metric = getattr(scorer, "_score_func", None)
    takes_labels = metric is not None and "labels" in inspect.signature(metric).parameters
    if takes_labels and len(np.unique(y)) < len(model.classes_):
        # Otherwise the metric takes the classes from these rows alone.
        scorer = copy.copy(scorer)
        scorer._kwargs = {"labels": model.classes_} | scorer._kwargs
    if weight is None or _declines_weights(scorer):
        return float(scorer(model, X, y))
    if not _takes_weights(metric or scorer):
        message = "The scorer takes no sample_weight, so its scores are unweighted."
        warnings.warn(message, DataWarning, stacklevel=3)
        return float(scorer(model, X, y))
    return float(scorer(model, X, y, sample_weight=weight))


def _declines_weights(scorer: Any) -> bool:
    """Whether it was told `set_score_request(sample_weight=False)`."""
    routing = get_routing_for_object(scorer)
    return hasattr(routing, "score") and routing.score.requests.get("sample_weight") is False


def _takes_weights(function: Any) -> bool:
    parameters = inspect.signature(function).parameters.values()
    return any(p.name == "sample_weight" or p.kind is p.VAR_KEYWORD for p in parameters)


def rows_of(X: Any, rows: Integers) -> Any:
    if hasattr(X, "tocsr"):
        return X.tocsr()[rows]
    if inputs.is_table(X):
        return (X if hasattr(X, "iloc") else inputs.as_frame(X)).iloc[rows]
    return np.asarray(X)[rows]
