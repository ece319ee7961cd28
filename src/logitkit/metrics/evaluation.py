"""How well probabilities match outcomes: discrimination, calibration and loss.

The AUC is the Mann-Whitney statistic, and its standard error comes from DeLong's placement values.
The calibration slope and intercept are Cox's (Biometrika 1958). A case is a row with one label:
a row of several trials has a case for its successes and another for its failures.
"""

import math
from dataclasses import dataclass, field
from functools import partial, reduce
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
from logitkit.metrics.confusion import Confusion
from logitkit.metrics.score_counts import ScoreCounts, ScoreSample, group_by_score
from logitkit.partitions import Partitions
from logitkit.partitions.threads import numeric_context


@dataclass(frozen=True)
class Evaluation:
    """Accuracy, loss, AUC and calibration on some rows, from `Fit.evaluate`. A figure that the
    rows cannot give, such as the AUC of one class, is NaN.

    With more than two classes, `brier` sums over the classes, while the AUC and calibration are
    means over them, each against the rest; `by_class` has each class's own. The AUC's error
    allows for a model's clusters. A conditional model's `accuracy` is the hit rate: the share of
    strata whose likeliest row is the event.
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
    """Some rows' outcomes and linear predictors, and their `choices` if they come in sets."""

    outcomes: Outcomes
    eta: Floats
    choices: Choices | None = None


class _CaseTotals(NamedTuple):
    """Sums over cases: the observations in each class, the log loss and the squared error."""

    copies: Floats
    loss: float
    squares: float
    nobs: float
    rows: int


class _ScoredCases(NamedTuple):
    """The cases of one partition, with their scores counted."""

    labels: Integers
    given: Floats | None  # the weights, or None if all are one
    weight: Floats
    copies: Floats  # how many observations each case stands for
    cluster: Integers | None
    counts: list[ScoreCounts]  # for each class evaluated
    entries: list[Integers]  # each case's position in those
    sums: _CaseTotals
    confusion: Confusion


@numeric_context()
def evaluate(
    family: Family, forecasts: Partitions[Forecasts], skipped: int, with_error: bool = True
) -> Evaluation:
    """Evaluate the forecasts. No partition may be empty, and all have clusters or none does."""
    scored, notes = forecasts.map(partial(_score_cases, family)).persist(
        lambda own: (own.sums, own.confusion, ScoreSample.of(own.counts), own.cluster is not None)
    )
    own_sums, confusions, samples, have_clusters = zip(*notes, strict=True)
    sums = _CaseTotals._make(map(sum, zip(*own_sums, strict=True)))
    confusion = reduce(Confusion.plus, confusions)
    weights = confusion.observed
    total, evaluated = float(weights.sum()), _evaluated_classes(family)
    has_auc = (weights[evaluated] > 0) & (np.count_nonzero(weights) > 1)
    with_auc = {j: evaluated[j] for j in np.flatnonzero(has_auc).tolist()}

    figures, se, df = {}, np.nan, math.inf
    if with_auc:
        placements = _find_placements(scored, list(samples), with_auc, weights)
        areas, means = _areas(placements, list(with_auc.values()), weights)
        for (j, k), area in zip(with_auc.items(), areas, strict=True):
            figures[family.classes[k]] = (area, *_calibration(scored, j, k))
        if with_error and all(have_clusters):
            se, df = _obuchowski_error(placements, means)
        elif with_error and family.has_independent_rows:
            # DeLong's error is for independent rows, which those of a stratum are not.
            se = _delong_error(placements, means, sums.copies)
    names = ["auc", "calibration_slope", "calibration_intercept"]
    index = pd.Index(list(figures), name="class")
    by_class = pd.DataFrame(list(figures.values()), index, names, float)
    auc, slope, intercept = map(float, by_class.mean(skipna=False))
    lower, upper = np.clip(auc + critical_value(0.95, df) * np.array([-se, se]), 0, 1).tolist()
    return Evaluation(
        accuracy=confusion.accuracy(family),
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


def _evaluated_classes(family: Family) -> list[int]:
    return list(range(len(family.classes))) if family.event is None else [family.event]


@numeric_context()
def _score_cases(family: Family, forecasts: Forecasts) -> _ScoredCases:
    outcomes, eta, choices = forecasts
    row, labels, given = outcomes.cases
    weight = np.ones(len(row)) if given is None else given
    copies = weight / (outcomes.weights / outcomes.repeats)[row]
    probabilities, log_odds = family.probabilities(eta)[:, row], family.log_odds(eta)[:, row]
    evaluated, own = _evaluated_classes(family), (labels, np.arange(len(row)))
    counted = [
        ScoreCounts.of(log_odds[k], probabilities[k], labels == k, weight) for k in evaluated
    ]
    confusion = Confusion.of(family, labels, weight, family.most_likely(probabilities), choices)
    probabilities[own] -= 1.0
    by_class = np.bincount(labels, copies, len(family.classes))
    loss = float(weight @ np.logaddexp(0.0, -log_odds[own]))
    squares = float(np.square(probabilities[evaluated]).sum(axis=0) @ weight)
    nobs = float(outcomes.repeats.sum())
    sums = _CaseTotals._make([by_class, loss, squares, nobs, len(outcomes)])
    counts, entries = map(list, zip(*counted, strict=True))
    cluster = outcomes.case_units
    return _ScoredCases(labels, given, weight, copies, cluster, counts, entries, sums, confusion)


class _Placements(NamedTuple):
    """DeLong's placement values for the cases of one partition.

    `wins` is, for each class, the weight of its cases times the share of others that they beat.
    `influence` is the derivative of the mean AUC in a case's weight, less a constant per label.
    """

    labels: Integers
    weight: Floats
    copies: Floats
    cluster: Integers | None
    wins: Floats
    influence: Floats


def _find_placements(
    scored: Partitions[_ScoredCases],
    samples: list[ScoreSample],
    with_auc: dict[int, int],
    totals: Floats,
) -> Partitions[_Placements]:
    """Sort the scores into ranges, and send each one's rank back to the cases that have it."""
    groups = group_by_score(scored.map(lambda cases: [cases.counts[j] for j in with_auc]), samples)
    places = groups.shuffle(_weights_ahead, len(scored))
    sides = {j: (k, totals[k], np.delete(totals, k).sum()) for j, k in with_auc.items()}
    return scored.zip(places).map(lambda pair: _place(sides, *pair))


def _weights_ahead(group: list[list[ScoreCounts]]) -> list[list[Floats]]:
    """The weight that outscores each entry, ties counting half, by partition and class."""
    by_class = []
    for pieces in zip(*group, strict=True):
        merged, entry = ScoreCounts.merge(pieces)
        ahead = (merged.cumulative() - merged.weights / 2).take(entry, axis=1)
        by_class.append(np.hsplit(ahead, np.cumsum([len(own.score) for own in pieces])[:-1]))
    return [list(own) for own in zip(*by_class, strict=True)]


def _place(
    sides: dict[int, tuple[int, float, float]], cases: _ScoredCases, places: list[list[Floats]]
) -> _Placements:
    wins, influence = [], np.zeros(len(cases.labels))
    for (j, (k, events, others)), pieces in zip(
        sides.items(), zip(*places, strict=True), strict=True
    ):
        events_ahead, others_ahead = np.hstack(pieces)
        beaten, entry = 1 - others_ahead / others, cases.entries[j]
        wins.append(cases.counts[j].weights[0] @ beaten)
        if_event, if_other = beaten / events, events_ahead / events / others
        influence += np.where(cases.labels == k, if_event[entry], if_other[entry])
    influence /= len(sides)
    return _Placements(
        cases.labels, cases.weight, cases.copies, cases.cluster, np.array(wins), influence
    )


def _areas(
    placements: Partitions[_Placements], classes: list[int], totals: Floats
) -> tuple[Floats, Floats]:
    """The area under each class's curve, and the mean influence of each label."""

    def sums(cases: _Placements) -> Floats:
        by_label = np.bincount(cases.labels, cases.weight * cases.influence, len(totals))
        return np.append(cases.wins, by_label)

    wins, influences = np.split(placements.total(sums), [len(classes)])
    return np.clip(wins / totals[classes], 0, 1), influences / totals


def _delong_error(placements: Partitions[_Placements], means: Floats, counts: Floats) -> float:
    """DeLong, DeLong and Clarke-Pearson (Biometrics 1988): the classes are separate samples."""
    if ((counts > 0) & (counts <= 1)).any():
        return np.nan
    inflation = counts / (counts - 1)

    def variance(cases: _Placements) -> float:
        squares = np.square(cases.weight * (cases.influence - means[cases.labels])) / cases.copies
        return float(squares @ inflation[cases.labels])

    return float(np.sqrt(placements.total(variance)))


def _obuchowski_error(placements: Partitions[_Placements], means: Floats) -> tuple[float, float]:
    """Obuchowski (Biometrics 1997): DeLong's terms, summed within each cluster and class.

    The degrees of freedom come with it: one less than the clusters.
    """
    classes = len(means)

    def by_case(cases: _Placements) -> ClusterSums:
        """A column for each class's deviations, and another that counts its cases."""
        assert cases.cluster is not None
        rows = len(cases.labels)
        values = np.column_stack(
            [cases.weight * (cases.influence - means[cases.labels]), np.ones(rows)]
        )
        columns = cases.labels[:, None] + [0, classes]
        entries = values.ravel(), columns.ravel(), 2 * np.arange(rows + 1)
        return ClusterSums(cases.cluster, sparse.csr_array(entries, (rows, 2 * classes)))

    def totals(sums: sparse.csr_array) -> Floats:
        """For each class and then for all together: the squares, and the clusters."""
        deviations, is_present = sums[:, :classes], sums[:, classes:] > 0
        squares = np.append(deviations.power(2).sum(axis=0), np.sum(deviations.sum(axis=1) ** 2))
        return np.array([squares, np.append(is_present.sum(axis=0), sums.shape[0])])

    squares, counts = whole_clusters(placements.map(by_case)).total(totals)
    if (counts == 1).any():
        return np.nan, math.inf
    # A class's own squares take its own correction; products of two classes take that of all.
    inflation = counts / (counts - 1)
    variance = inflation[-1] * squares[-1] + (inflation[:-1] - inflation[-1]) @ squares[:-1]
    return float(np.sqrt(variance)), float(counts[-1] - 1)


def _calibration(
    scored: Partitions[_ScoredCases], position: int, event: int
) -> tuple[float, float]:
    """The slope of the outcome on the log odds, and the shift that would make their mean right."""

    def build_cases(has_slope: bool, cases: _ScoredCases) -> Cases:
        score = cases.counts[position].score[cases.entries[position]]
        labels, offset = (cases.labels == event).astype(np.int32), None if has_slope else score
        features = Features.from_dense(score[:, None][:, : int(has_slope)])
        return Cases(features, class_likelihood(labels, 2, cases.given, offset))

    def last_coefficient(has_slope: bool) -> float:
        problem = Problem.from_partitions(scored.map(partial(build_cases, has_slope)), True, str)
        optimum = fit(problem, Settings(), predicts=False)
        exists = optimum.separation is None and not len(optimum.aliased)
        return float(optimum.coef[0, -1]) if exists and optimum.solution.converged else np.nan

    return last_coefficient(True), last_coefficient(False)
