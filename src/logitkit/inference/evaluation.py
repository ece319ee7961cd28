"""How well probabilities match outcomes: discrimination, calibration and loss."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from logitkit.arrays import Flags, Floats, Integers
from logitkit.design.features import Features
from logitkit.fitting.fit import fit
from logitkit.fitting.problem import Problem, Settings, class_likelihood
from logitkit.inference.family import Family, Matched
from logitkit.inference.numerics import critical_value
from logitkit.inference.outcomes import Outcomes
from logitkit.kernels.pool import arithmetic


@dataclass(frozen=True)
class Evaluation:
    """A figure that these rows cannot give, such as the AUC of one class, is NaN.

    With more than two classes, `brier` sums over the classes, while the AUC and calibration are
    means over them, each against the rest; `by_class` has the parts.
    """

    accuracy: float
    log_loss: float
    auc: float
    auc_se: float
    auc_ci: tuple[float, float]  # 95%
    brier: float
    calibration_slope: float
    calibration_intercept: float  # with the slope held at one
    nobs: float
    n_used: int
    n_skipped: int
    by_class: pd.DataFrame = field(repr=False, compare=False)

    def to_dict(self) -> dict[str, Any]:
        """Every figure but `by_class`."""
        return {name: value for name, value in vars(self).items() if name != "by_class"}


@arithmetic()
def evaluate(family: Family, outcomes: Outcomes, eta: Floats, skipped: int) -> Evaluation:
    row, labels, given = outcomes.cases
    weight = np.ones(len(row)) if given is None else given
    share, own = weight / weight.sum(), (labels, np.arange(len(row)))
    probabilities, log_odds = family.probabilities(eta)[:, row], family.log_odds(eta)[:, row]
    is_right = family.most_likely(probabilities) == labels
    probabilities[own] -= 1.0
    positions = list(range(len(family.classes))) if family.event is None else [family.event]

    parts, pulls = {}, []
    for k in positions:
        if 0 < np.count_nonzero(is_event := labels == k) < len(row):
            area, pull = _area_under_curve(log_odds[k], is_event, weight)
            parts[family.classes[k]] = (area, *_calibration(log_odds[k], is_event, given))
            pulls.append(pull)
    names = ["auc", "calibration_slope", "calibration_intercept"]
    by_class = pd.DataFrame(list(parts.values()), pd.Index(list(parts), name="class"), names, float)
    auc, slope, intercept = map(float, by_class.mean(skipna=False))
    copies = weight / (outcomes.weights / outcomes.repeats)[row]
    # DeLong's error is for independent rows, which those of a stratum are not.
    has_error = pulls and not isinstance(family, Matched)
    se = _delong_error(np.mean(pulls, axis=0), labels, weight, copies) if has_error else np.nan
    lower, upper = np.clip(auc + critical_value(0.95) * np.array([-se, se]), 0, 1).tolist()
    return Evaluation(
        accuracy=float(weight[is_right].sum() / weight.sum()),
        log_loss=float(share @ np.logaddexp(0.0, -log_odds[own])),
        auc=auc,
        auc_se=se,
        auc_ci=(lower, upper),
        brier=float(np.square(probabilities[positions]).sum(axis=0) @ share),
        calibration_slope=slope,
        calibration_intercept=intercept,
        nobs=outcomes.nobs,
        n_used=len(outcomes),
        n_skipped=skipped,
        by_class=by_class,
    )


def _area_under_curve(score: Floats, is_event: Flags, weight: Floats) -> tuple[float, Floats]:
    """The area, ties counting half, and its derivative in each row's weight."""
    _, rank = np.unique(score, return_inverse=True)
    events, others = (np.bincount(rank, weight * side) for side in (is_event, ~is_event))
    beaten = (np.cumsum(others) - others / 2) / others.sum()
    beaten_by = 1 - (np.cumsum(events) - events / 2) / events.sum()
    area = float(events @ beaten / events.sum())
    if_event, if_other = (beaten - area) / events.sum(), (beaten_by - area) / others.sum()
    return area, np.where(is_event, if_event[rank], if_other[rank])


def _delong_error(pull: Floats, labels: Integers, weight: Floats, copies: Floats) -> float:
    """DeLong, DeLong and Clarke-Pearson (Biometrics 1988): the classes are separate samples."""
    counts = np.bincount(labels, copies)
    if (counts[labels] <= 1).any():
        return np.nan
    means = np.bincount(labels, weight * pull) / np.bincount(labels, weight)
    squares = np.square(weight * (pull - means[labels])) / copies
    return float(np.sqrt(squares @ (counts / (counts - 1))[labels]))


def _calibration(score: Floats, is_event: Flags, weight: Floats | None) -> tuple[float, float]:
    """The slope of the outcome on the log odds, and the shift that would make their mean right."""
    labels, column = is_event.astype(np.int32), score[:, None]

    def last_coefficient(columns: Floats, offset: Floats | None) -> float:
        likelihood = class_likelihood(labels, 2, weight, offset)
        optimum = fit(Problem(Features.from_dense(columns), likelihood, True, str), Settings())
        exists = optimum.separation is None and not len(optimum.aliased)
        return float(optimum.coef[0, -1]) if exists and optimum.solution.converged else np.nan

    return last_coefficient(column, None), last_coefficient(column[:, :0], score)
