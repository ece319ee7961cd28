"""The figures of a bootstrap validation: one set of predictions, under several sets of weights.

They are defined as in `evaluation.py`, but for the calibration intercept. As in R's package rms,
that one is fitted together with the slope.
"""

import numpy as np

from logitkit.arrays import Flags, Floats, Integers
from logitkit.families.base import Family
from logitkit.metrics.calibration import fit_line
from logitkit.metrics.evaluation import list_evaluated

FIGURES = ("auc", "brier", "calibration_slope", "calibration_intercept")


def measure(family: Family, eta: Floats, labels: Integers, weights: Floats) -> Floats:
    """The `FIGURES` of some cases, in a row for each row of `weights`."""
    present = np.bincount(labels, minlength=len(family.classes)) > 0
    evaluated, log_odds = list_evaluated(family), family.log_odds(eta)
    is_event = labels == np.array(evaluated)[:, None]
    squares = np.square(family.probabilities(eta)[evaluated] - is_event).sum(axis=0)
    by_class = [
        [
            _find_areas(log_odds[k], own, weights),
            *np.transpose([fit_line(log_odds[k], own, w) for w in weights]),
        ]
        for k, own in zip(evaluated, is_event, strict=True)
        if present[k]
    ]
    auc, intercept, slope = np.mean(by_class, axis=0)
    return np.column_stack([auc, weights @ squares / weights.sum(axis=1), slope, intercept])


def _find_areas(score: Floats, is_event: Flags, weights: Floats) -> Floats:
    """The Mann-Whitney AUC under each row of weights, with ties counting half."""
    order = np.argsort(score)
    starts = np.flatnonzero(np.diff(score[order], prepend=np.nan))
    ordered = weights.take(order, axis=1)
    events = np.add.reduceat(ordered * is_event[order], starts, axis=1)
    others = np.add.reduceat(ordered * ~is_event[order], starts, axis=1)
    wins = (events * (np.cumsum(others, axis=1) - others / 2)).sum(axis=1)
    return np.asarray(wins / events.sum(axis=1) / others.sum(axis=1))
