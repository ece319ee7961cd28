"""Cross-validation: splits a problem into folds, and fits and scores each over the grid."""

from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold, check_cv

from logitkit.arrays import Flags, Floats, Integers
from logitkit.diagnoses import DataWarning, LogitkitWarning
from logitkit.estimator.targets import (
    balancing_weights,
    class_totals,
    expand_classes,
    label_array,
    select_offset,
)
from logitkit.estimator.training import TrainingSet
from logitkit.fitting.checks import check_weights
from logitkit.fitting.path import held_out_losses, map_folds, trace_path
from logitkit.fitting.problem import Problem, class_likelihood
from logitkit.fitting.settings import Settings
from logitkit.model.progress import bar
from logitkit.objective.likelihoods.classes import ClassLikelihood


@dataclass(frozen=True)
class FoldRows:
    """The rows of one fold. `train` and `test` index the problem; `given` is `test` within X."""

    train: Integers
    test: Integers
    given: Integers
    has_class: Flags  # in the training rows


def _splitter_labels(values: Any, name: str) -> Any:
    labels = label_array(values, name)
    # scikit-learn's splitters take no integers beyond 64 bits.
    is_long = labels.dtype == object and labels.size and type(labels.flat[0]) is int
    return labels.astype(str) if is_long else labels


class FoldProblems:
    """Splits a problem into folds, and builds each fold's training and held-out problems."""

    def __init__(
        self, training: TrainingSet, rows: int, sample_weight: Any, balanced: bool
    ) -> None:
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

    def split(self, cv: Any, X: Any, y: Any, groups: Any) -> list[FoldRows]:
        labels = _splitter_labels(y, "y").ravel()
        groups = None if groups is None else _splitter_labels(groups, "groups")
        if groups is not None and np.shape(groups) != labels.shape:
            raise ValueError(f"groups has shape {np.shape(groups)}, but needs one label per row.")
        if groups is not None and groups.dtype.kind not in "biuU":
            import pandas as pd

            if pd.isna(groups).any():
                raise ValueError("groups has missing values. Fill them, or leave out their rows.")
        if isinstance(cv, Integral) and int(cv) < 2:
            raise ValueError(f"cv must be 2 folds or more; got {cv!r}.")
        if groups is not None and (cv is None or isinstance(cv, Integral)):
            cv = StratifiedGroupKFold(5 if cv is None else cv)
        splits = check_cv(cv, labels, classifier=True).split(X, labels, groups)
        if not (folds := [self._fold(train, test) for train, test in splits]):
            raise ValueError("cv gave no splits. A generator serves one fit only: pass a list.")
        return folds

    def _fold(self, train: Any, test: Any) -> FoldRows:
        everything = np.arange(len(self._places))
        try:
            train, test = (
                everything[list(rows) if isinstance(rows, tuple) else rows]
                for rows in (train, test)
            )
        except (IndexError, TypeError) as error:
            raise ValueError(f"cv must give pairs of lists of rows of X: {error}") from None
        train, test = (rows[self._places[rows] >= 0] for rows in (train, test))
        train = self._places[train]
        counts = np.bincount(self.likelihood.labels[train], None, self.likelihood.classes)
        return FoldRows(train, self._places[test], test, counts > 0)

    def training(self, fold: FoldRows) -> Problem:
        """The fold's training problem. Balanced class weights are learnt from its own rows."""
        weight = self.likelihood.take(fold.train).weight
        if self.balanced:
            labels, weight = self.likelihood.labels[fold.train], self.given_weight(fold.train)
            by_class = balancing_weights(class_totals(labels, weight, self.likelihood.classes))
            weight = by_class[labels] * (1.0 if weight is None else weight)
        return self._subproblem(fold.train, weight, fold.has_class)

    def held_out(self, fold: FoldRows) -> Problem | None:
        """The held-out rows, less those of a class not trained on, whose loss is infinite."""
        rows = fold.test[fold.has_class[self.likelihood.labels[fold.test]]]
        if not len(rows):
            return None
        return self._subproblem(rows, self.given_weight(rows), fold.has_class)

    def given_weight(self, rows: Integers) -> Floats | None:
        """The user's `sample_weight` of these rows, without class weights."""
        return None if self.sample_weight is None else self.sample_weight[rows]

    def _subproblem(self, rows: Integers, weight: Floats | None, has_class: Flags) -> Problem:
        taken, classes = self.likelihood.take(rows), int(has_class.sum())
        offset = taken.offset
        if offset is not None and taken.classes > 2:
            offset = select_offset(offset.T, has_class)
        labels = (np.cumsum(has_class) - 1)[taken.labels]
        likelihood = class_likelihood(labels, classes, weight, offset)
        return self.problem.with_rows(self.problem.features.take(rows), likelihood)


class GridResults(NamedTuple):
    """The results of cross-validation, indexed by fold, l1_ratio and C.

    `coefs` has two more axes: the class, and the column with the intercept first.
    """

    scores: Floats
    coefs: Floats
    iterations: Integers
    warnings: list[LogitkitWarning]


def search_folds(
    folds: FoldProblems, splits: list[FoldRows], candidates: list[Settings], Cs: Floats
) -> GridResults:
    """Trace each fold's path for each candidate, and score it by the held-out log loss."""
    problem, classes = folds.problem, folds.likelihood.classes
    shape = len(splits), len(candidates), len(Cs)
    model = 1 if classes == 2 else classes, problem.intercept + problem.features.shape[1]
    scores, coefs = np.full(shape, np.nan), np.full((*shape, *model), np.nan)
    iterations = np.zeros(shape, np.int32)

    def run(index: int) -> list[LogitkitWarning]:
        fold = splits[index]
        if fold.has_class.sum() < 2:
            return [DataWarning("A fold with one class in its training rows was left out.")]
        training, held_out = folds.training(fold), folds.held_out(fold)
        found: list[LogitkitWarning] = []
        for ratio, settings in enumerate(candidates):
            path = trace_path(training, settings, Cs, partial(update, advance=1))
            coefs[index, ratio] = expand_classes(path.coefs, fold.has_class)
            iterations[index, ratio] = path.iterations
            if held_out is not None:
                scores[index, ratio] = -held_out_losses(path, held_out)
            found += path.warnings
        return found

    with bar("Cross-validating", len(splits) * len(candidates) * len(np.unique(Cs))) as update:
        by_fold = map_folds(run, range(len(splits)), problem)
    first_of_kind = {type(warning): warning for found in by_fold[::-1] for warning in found}
    return GridResults(scores, coefs, iterations, list(first_of_kind.values()))
