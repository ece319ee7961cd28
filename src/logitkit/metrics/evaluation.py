"""How well probabilities match outcomes: discrimination, calibration and loss."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from logitkit.arrays import Floats, Integers
from logitkit.design.features import Features
from logitkit.families.base import Choices, Family
from logitkit.families.outcomes import Outcomes
from logitkit.fitting.fit import fit
from logitkit.fitting.problem import Cases, Problem, class_likelihood
from logitkit.fitting.settings import Settings
from logitkit.inference.clusters import ClusterSums, whole_clusters
from logitkit.inference.numerics import as_count, critical_value
from logitkit.metrics.score_counts import ScoreCounts, ScoreSample, group_by_score
from logitkit.partitions import Partitions
from logitkit.partitions.threads import numeric_context


@dataclass(frozen=True)
class Evaluation:
    """What `Fit.evaluate` returns. A figure that the rows cannot give, such as the AUC of one
    class, is NaN.

    With more than two classes, `brier` sums over the classes, while the AUC and calibration are
    means over them, each against the rest; `by_class` has the parts. The AUC's error allows for
    a model's clusters. A conditional model's `accuracy` is the hit rate: the share of strata whose
    likeliest row is the event.
    """

    __module__ = "logitkit"  # what pickles name, wherever the class lives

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


class Forecasts(NamedTuple):
    """Some rows' outcomes beside their linear predictors, and any choices among the rows."""

    outcomes: Outcomes
    eta: Floats
    choices: Choices | None = None


class _Sums(NamedTuple):
    """Over cases: the weight of each class, the observations in it, and weighted figures."""

    weight: Floats
    copies: Floats
    right: Floats  # by class too, so that a perfect accuracy is exactly one
    loss: float
    squares: float
    nobs: float
    rows: int


class _Ranked(NamedTuple):
    """A part's cases. Each class that is judged has a tally, and each case an entry in it."""

    labels: Integers
    given: Floats | None
    weight: Floats
    copies: Floats
    cluster: Integers | None
    tallies: list[ScoreCounts]
    entries: list[Integers]
    sums: _Sums


@numeric_context()
def evaluate(
    family: Family, forecasts: Partitions[Forecasts], skipped: int, with_error: bool = True
) -> Evaluation:
    """No part may be empty. For the AUC's error, every part has clusters or none does."""
    ranked, notes = forecasts.map(partial(_ranked, family)).persist(
        lambda part: (part.sums, ScoreSample.of(part.tallies), part.cluster is not None)
    )
    part_sums, spreads, have_clusters = zip(*notes, strict=True)
    sums = _Sums._make(map(sum, zip(*part_sums, strict=True)))
    total, judged = float(sums.weight.sum()), _judged_classes(family)
    is_contested = (sums.weight[judged] > 0) & (np.count_nonzero(sums.weight) > 1)
    contested = {j: judged[j] for j in np.flatnonzero(is_contested).tolist()}

    figures, se, df = {}, np.nan, math.inf
    if contested:
        placed = _placed(ranked, list(spreads), contested, sums.weight)
        areas, means = _areas(placed, list(contested.values()), sums.weight)
        for (j, k), area in zip(contested.items(), areas, strict=True):
            figures[family.classes[k]] = (area, *_calibration(ranked, j, k))
        if with_error and all(have_clusters):
            se, df = _obuchowski_error(placed, means)
        elif with_error and family.has_independent_rows:
            # DeLong's error is for independent rows, which those of a stratum are not.
            se = _delong_error(placed, means, sums.copies)
    names = ["auc", "calibration_slope", "calibration_intercept"]
    index = pd.Index(list(figures), name="class")
    by_class = pd.DataFrame(list(figures.values()), index, names, float)
    auc, slope, intercept = map(float, by_class.mean(skipna=False))
    lower, upper = np.clip(auc + critical_value(0.95, df) * np.array([-se, se]), 0, 1).tolist()
    counted = family.accuracy_classes
    return Evaluation(
        accuracy=float(sums.right[counted].sum() / sums.weight[counted].sum()),
        log_loss=sums.loss / total,
        auc=auc,
        auc_se=se,
        auc_ci=(lower, upper),
        brier=sums.squares / total,
        calibration_slope=slope,
        calibration_intercept=intercept,
        nobs=as_count(sums.nobs),
        n_used=sums.rows,
        n_skipped=skipped,
        by_class=by_class,
    )


def _judged_classes(family: Family) -> list[int]:
    return list(range(len(family.classes))) if family.event is None else [family.event]


@numeric_context()
def _ranked(family: Family, forecasts: Forecasts) -> _Ranked:
    outcomes, eta, choices = forecasts
    row, labels, given = outcomes.cases
    weight = np.ones(len(row)) if given is None else given
    copies = weight / (outcomes.weights / outcomes.repeats)[row]
    probabilities, log_odds = family.probabilities(eta)[:, row], family.log_odds(eta)[:, row]
    judged, own = _judged_classes(family), (labels, np.arange(len(row)))
    tallied = [ScoreCounts.of(log_odds[k], probabilities[k], labels == k, weight) for k in judged]
    if choices is None:
        right = weight * (family.most_likely(probabilities) == labels)
    else:
        right = weight * choices.shares * (labels == family.event)
    probabilities[own] -= 1.0
    by_class = (np.bincount(labels, x, len(family.classes)) for x in (weight, copies, right))
    loss = float(weight @ np.logaddexp(0.0, -log_odds[own]))
    squares = float(np.square(probabilities[judged]).sum(axis=0) @ weight)
    sums = _Sums._make([*by_class, loss, squares, float(outcomes.repeats.sum()), len(outcomes)])
    tallies, entries = map(list, zip(*tallied, strict=True))
    cluster = outcomes.case_units
    return _Ranked(labels, given, weight, copies, cluster, tallies, entries, sums)


class _Placed(NamedTuple):
    """`wins` is, for each class, the weight of its cases times the share of others that they
    beat. `pull` is the derivative of the mean area in a case's weight, less a constant for each
    label.
    """

    labels: Integers
    weight: Floats
    copies: Floats
    cluster: Integers | None
    wins: Floats
    pull: Floats


def _placed(
    ranked: Partitions[_Ranked],
    spreads: list[ScoreSample],
    contested: dict[int, int],
    totals: Floats,
) -> Partitions[_Placed]:
    """Scores go to their groups and their places come back, since a case has one in each class."""
    groups = group_by_score(ranked.map(lambda part: [part.tallies[j] for j in contested]), spreads)
    places = groups.shuffle(_weights_ahead, len(ranked))
    sides = {j: (k, totals[k], np.delete(totals, k).sum()) for j, k in contested.items()}
    return ranked.zip(places).map(lambda pair: _place(sides, *pair))


def _weights_ahead(group: list[list[ScoreCounts]]) -> list[list[Floats]]:
    """By part and class: the events and others that outscore each entry, ties counting half."""
    by_class = []
    for pieces in zip(*group, strict=True):
        tally, entry = ScoreCounts.merged(pieces)
        ahead = (tally.cumulative() - tally.weights / 2).take(entry, axis=1)
        by_class.append(np.hsplit(ahead, np.cumsum([len(own.score) for own in pieces])[:-1]))
    return [list(own) for own in zip(*by_class, strict=True)]


def _place(
    sides: dict[int, tuple[int, float, float]], part: _Ranked, places: list[list[Floats]]
) -> _Placed:
    wins, pull = [], np.zeros(len(part.labels))
    for (j, (k, events, others)), pieces in zip(
        sides.items(), zip(*places, strict=True), strict=True
    ):
        events_ahead, others_ahead = np.hstack(pieces)
        beaten, entry = 1 - others_ahead / others, part.entries[j]
        wins.append(part.tallies[j].weights[0] @ beaten)
        if_event, if_other = beaten / events, events_ahead / events / others
        pull += np.where(part.labels == k, if_event[entry], if_other[entry])
    pull /= len(sides)
    return _Placed(part.labels, part.weight, part.copies, part.cluster, np.array(wins), pull)


def _areas(
    placed: Partitions[_Placed], classes: list[int], totals: Floats
) -> tuple[Floats, Floats]:
    """The area under each class's curve, and the mean pull of each label."""

    def sums(part: _Placed) -> Floats:
        return np.append(part.wins, np.bincount(part.labels, part.weight * part.pull, len(totals)))

    wins, pulls = np.split(placed.total(sums), [len(classes)])
    return np.clip(wins / totals[classes], 0, 1), pulls / totals


def _delong_error(placed: Partitions[_Placed], means: Floats, counts: Floats) -> float:
    """DeLong, DeLong and Clarke-Pearson (Biometrics 1988): the classes are separate samples."""
    if ((counts > 0) & (counts <= 1)).any():
        return np.nan
    inflation = counts / (counts - 1)

    def variance(part: _Placed) -> float:
        squares = np.square(part.weight * (part.pull - means[part.labels])) / part.copies
        return float(squares @ inflation[part.labels])

    return float(np.sqrt(placed.total(variance)))


def _obuchowski_error(placed: Partitions[_Placed], means: Floats) -> tuple[float, float]:
    """Obuchowski (Biometrics 1997): DeLong's terms, summed within each cluster and class.

    The degrees of freedom come with it: one less than the clusters.
    """
    classes = len(means)

    def by_case(part: _Placed) -> ClusterSums:
        """A column for each class's deviations, and another that counts its cases."""
        assert part.cluster is not None
        rows = len(part.labels)
        values = np.column_stack([part.weight * (part.pull - means[part.labels]), np.ones(rows)])
        columns = part.labels[:, None] + [0, classes]
        entries = values.ravel(), columns.ravel(), 2 * np.arange(rows + 1)
        return ClusterSums(part.cluster, sparse.csr_array(entries, (rows, 2 * classes)))

    def totals(sums: sparse.csr_array) -> Floats:
        """For each class and then for all together: the squares, and the clusters."""
        deviations, is_present = sums[:, :classes], sums[:, classes:] > 0
        squares = np.append(deviations.power(2).sum(axis=0), np.sum(deviations.sum(axis=1) ** 2))
        return np.array([squares, np.append(is_present.sum(axis=0), sums.shape[0])])

    squares, counts = whole_clusters(placed.map(by_case)).total(totals)
    if (counts == 1).any():
        return np.nan, math.inf
    # A class's own squares take its own correction; products of two classes take that of all.
    inflation = counts / (counts - 1)
    variance = inflation[-1] * squares[-1] + (inflation[:-1] - inflation[-1]) @ squares[:-1]
    return float(np.sqrt(variance)), float(counts[-1] - 1)


def _calibration(ranked: Partitions[_Ranked], judged: int, event: int) -> tuple[float, float]:
    """The slope of the outcome on the log odds, and the shift that would make their mean right."""

    def cases(has_slope: bool, part: _Ranked) -> Cases:
        score = part.tallies[judged].score[part.entries[judged]]
        labels, offset = (part.labels == event).astype(np.int32), None if has_slope else score
        features = Features.from_dense(score[:, None][:, : int(has_slope)])
        return Cases(features, class_likelihood(labels, 2, part.given, offset))

    def last_coefficient(has_slope: bool) -> float:
        problem = Problem.from_partitions(ranked.map(partial(cases, has_slope)), True, str)
        optimum = fit(problem, Settings(), predicts=False)
        exists = optimum.separation is None and not len(optimum.aliased)
        return float(optimum.coef[0, -1]) if exists and optimum.solution.converged else np.nan

    return last_coefficient(True), last_coefficient(False)
