"""The path of every fold, and its held-out scores."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from logitkit.arrays import Floats, Integers
from logitkit.diagnoses import DataWarning, LogitkitWarning
from logitkit.estimator.classes import Classes, among_all
from logitkit.estimator.folds import Fold, Folds
from logitkit.estimator.scorers import OnRows, rows_of, score_of
from logitkit.estimator.training import Training
from logitkit.fitting.checks import require_finite
from logitkit.fitting.path import held_out_losses, map_folds, trace_path
from logitkit.fitting.settings import Settings


class Search(NamedTuple):
    """By fold, l1_ratio and C. `coefs` go on by class and column, the intercept first."""

    scores: Floats
    coefs: Floats
    iterations: Integers
    findings: list[LogitkitWarning]


def require_finite_rows(training: Training) -> None:
    """A bad value must be found by its row in X, even if it is only ever held out."""
    problem = training.problem.without_absent_rows()
    with np.errstate(all="ignore"):
        total = problem.features.matvec(np.ones((1, problem.features.shape[1]))).sum()
    if not np.isfinite(total):
        require_finite(problem.features, problem.name)


def search_folds(
    folds: Folds, splits: list[Fold], candidates: list[Settings], Cs: Floats
) -> Search:
    problem, classes = folds.problem, folds.likelihood.classes
    shape = len(splits), len(candidates), len(Cs)
    model = 1 if classes == 2 else classes, problem.intercept + problem.features.shape[1]
    scores, coefs = np.full(shape, np.nan), np.empty((*shape, *model))
    iterations = np.zeros(shape, np.int32)

    def run(index: int) -> list[LogitkitWarning]:
        fold = splits[index]
        if not fold.has_class.all():
            coefs[index] = np.nan
        if fold.has_class.sum() < 2:
            return [DataWarning("A fold with one class in its training rows was left out.")]
        training, held_out = folds.training(fold), folds.held_out(fold)
        found: list[LogitkitWarning] = []
        for ratio, settings in enumerate(candidates):
            path = trace_path(training, settings, Cs)
            is_whole = fold.has_class.all()
            coefs[index, ratio] = path.coefs if is_whole else among_all(path.coefs, fold.has_class)
            iterations[index, ratio] = path.iterations
            if held_out is not None:
                scores[index, ratio] = -held_out_losses(path, held_out)
            found += path.findings
        return found

    by_fold = map_folds(run, range(len(splits)), problem)
    first_of_kind = {type(finding): finding for found in by_fold[::-1] for finding in found}
    return Search(scores, coefs, iterations, list(first_of_kind.values()))


def scores_by(
    scorer: Any, coefs: Floats, training: Training, folds: Folds, fold: Fold, X: Any, offset: Any
) -> Floats:
    """The scorer's verdict on one fold's models, by l1_ratio and C."""
    # Classes without weight are in no held-out row, so the scorer is not shown them.
    classes = training.classes
    training = replace(training, classes=Classes.of(classes.labels[classes.present]))
    held_out = rows_of(X, fold.given)
    labels = training.classes.labels[folds.likelihood.labels[fold.test]]
    model = OnRows()
    if (shift := classes.fitted_offset(offset, folds.rows)) is not None:
        model._offset = shift[fold.given]
    scores = np.empty(coefs.shape[:2])
    for place in np.ndindex(scores.shape):
        model._keep(held_out, training, np.nan_to_num(coefs[place]), offset)
        if not fold.has_class.all():
            # No chance at all, yet finite for the metrics that read decision_function.
            model.intercept_[~fold.has_class] = -1e100
        scores[place] = score_of(scorer, model, held_out, labels, folds.given_weight(fold.test))
    return scores
