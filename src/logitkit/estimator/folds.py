"""A splitter's folds, as problems that learn nothing from their held-out rows."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import StratifiedGroupKFold, check_cv

from logitkit.arrays import Flags, Floats, Integers
from logitkit.estimator.classes import offset_among
from logitkit.estimator.targets import balancing_weights, class_weighted, label_array
from logitkit.estimator.training import Training
from logitkit.fitting.checks import check_weights
from logitkit.fitting.problem import Problem, class_likelihood
from logitkit.objective.likelihoods.classes import ClassLikelihood


@dataclass(frozen=True)
class Fold:
    """`train` and `test` are rows of the problem, and `given` is where `test` lies in X."""

    train: Integers
    test: Integers
    given: Integers
    has_class: Flags  # in the training rows


def _for_splitter(values: Any, name: str) -> Any:
    labels = label_array(values, name)
    # scikit-learn's splitters take no integers beyond 64 bits.
    is_long = labels.dtype == object and labels.size and type(labels.flat[0]) is int
    return labels.astype(str) if is_long else labels


def _has_gaps(labels: NDArray[Any]) -> bool:
    if labels.dtype.kind in "biuU":
        return False
    import pandas as pd

    return bool(pd.isna(labels).any())


class Folds:
    def __init__(self, training: Training, rows: int, sample_weight: Any, balanced: bool) -> None:
        self.problem, self.rows, self.balanced = training.problem, rows, balanced
        assert isinstance(self.problem.likelihood, ClassLikelihood)
        self.likelihood = self.problem.likelihood
        held = np.arange(rows) if training.rows is None else training.rows
        self.sample_weight = None
        if sample_weight is not None:
            self.sample_weight = check_weights(sample_weight, "sample_weight", rows)[held]
        # Each row of X's place in the problem; -1 for a row of no weight.
        self._places = np.full(rows, -1)
        is_present = self.likelihood.weighted(np.ones(len(held))) > 0
        self._places[held[is_present]] = np.flatnonzero(is_present)

    def split(self, cv: Any, X: Any, y: Any, groups: Any) -> list[Fold]:
        labels = _for_splitter(y, "y").ravel()
        groups = None if groups is None else _for_splitter(groups, "groups")
        if groups is not None and np.shape(groups) != labels.shape:
            raise ValueError(f"groups has shape {np.shape(groups)}, but needs one label per row.")
        if groups is not None and _has_gaps(groups):
            raise ValueError("groups has missing values. Fill them, or leave out their rows.")
        if isinstance(cv, Integral) and int(cv) < 2:
            raise ValueError(f"cv must be 2 folds or more; got {cv!r}.")
        if groups is not None and (cv is None or isinstance(cv, Integral)):
            cv = StratifiedGroupKFold(5 if cv is None else cv)
        splits = check_cv(cv, labels, classifier=True).split(X, labels, groups)
        if not (folds := [self._fold(train, test) for train, test in splits]):
            raise ValueError("cv gave no splits. A generator serves one fit only: pass a list.")
        return folds

    def _fold(self, train: Any, test: Any) -> Fold:
        everything = np.arange(len(self._places))
        try:
            train, test = (
                everything[list(rows) if isinstance(rows, tuple) else rows]
                for rows in (train, test)
            )
        except (IndexError, TypeError) as error:
            raise ValueError(f"cv must give pairs of lists of rows of X: {error}") from None
        train, test = (rows[self._places[rows] >= 0] for rows in (train, test))
        counts = np.bincount(
            self.likelihood.labels[self._places[train]], None, self.likelihood.classes
        )
        return Fold(self._places[train], self._places[test], test, counts > 0)

    def training(self, fold: Fold) -> Problem:
        weight = self.likelihood.take(fold.train).weight
        if self.balanced:
            labels, weight = self.likelihood.labels[fold.train], self.given_weight(fold.train)
            by_class = balancing_weights(labels, weight, self.likelihood.classes)
            weight = class_weighted(weight, by_class, labels)
        return self._part(fold.train, weight, fold.has_class)

    def held_out(self, fold: Fold) -> Problem | None:
        """Without rows of a class that was not trained on, whose loss is infinite at every C."""
        rows = fold.test[fold.has_class[self.likelihood.labels[fold.test]]]
        return self._part(rows, self.given_weight(rows), fold.has_class) if len(rows) else None

    def given_weight(self, rows: Integers) -> Floats | None:
        return None if self.sample_weight is None else self.sample_weight[rows]

    def _part(self, rows: Integers, weight: Floats | None, has_class: Flags) -> Problem:
        part, classes = self.likelihood.take(rows), int(has_class.sum())
        offset = part.offset
        if offset is not None and part.classes > 2:
            offset = offset_among(offset.T, has_class)
        labels = (np.cumsum(has_class) - 1)[part.labels]
        likelihood = class_likelihood(labels, classes, weight, offset)
        return self.problem.with_rows(self.problem.features.take(rows), likelihood)
