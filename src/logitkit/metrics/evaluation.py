"""How well probabilities match outcomes: discrimination, calibration and loss.

The AUC is the Mann-Whitney statistic, and its standard error comes from DeLong's placement values.
A case is a row with one label: a row of several trials has a case for its successes and another for
its failures.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial, reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from logitkit.arrays import Floats, Integers
from logitkit.diagnoses import NotValid
from logitkit.families.base import Choices, Family
from logitkit.families.outcomes import Outcomes
from logitkit.inference.clusters import ClusterSums, whole_clusters
from logitkit.inference.numerics import as_count, chi_square_test, critical_value
from logitkit.metrics.calibration import Scores, find_slope_and_intercept
from logitkit.metrics.confusion import Confusion
from logitkit.metrics.score_counts import ScoreCounts, ScoreSample, group_by_score
from logitkit.partitions import InMemory, Partitions
from logitkit.partitions.threads import numeric_context


@dataclass(frozen=True)
class Evaluation:
    """Accuracy, loss, AUC and calibration on some rows, from `Fit.evaluate`. A figure that the
    rows cannot give, such as the AUC of one class, is NaN.

    With more than two classes, `brier` sums over the classes, while the AUC, KS and calibration are
    means over them, each against the rest; `by_class` has each class's own, and only those have
    intervals for the calibration. Errors allow for a model's clusters and sampling weights. A
    conditional model's `accuracy` is the hit rate: the share of strata whose likeliest row is the
    event.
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
    calibration_slope_ci: tuple[float, float] = (math.nan, math.nan)
    calibration_intercept_ci: tuple[float, float] = (math.nan, math.nan)
    gini: float = math.nan  # twice the AUC, less one
    ks: float = math.nan  # the widest gap between the distributions of the two outcomes' scores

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
    is_sampled: bool  # whether those are sampling weights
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
    ranked = _RankedCases(family, forecasts)
    sums, confusion, total = ranked.sums, ranked.confusion, float(ranked.weights.sum())
    # DeLong's error is for independent rows, which those of a stratum are not.
    with_error = with_error and family.has_independent_rows
    figures, se, df, ks = {}, np.nan, math.inf, np.nan
    if ranked.with_auc:
        (placements, areas, means), ks = ranked.place(), ranked.measure_ks()
        for (j, k), area in zip(ranked.with_auc.items(), areas, strict=True):
            scores = ranked.scored.map(partial(_select_scores, j, k))
            line = find_slope_and_intercept(scores, with_error)
            figures[family.classes[k]] = (area, *line[:, 0], *line[:, 1:].ravel())
        if with_error:
            se, df = ranked.find_error(placements, means)
    names = ["calibration_slope", "calibration_intercept"]
    names = ["auc", *names, *(f"{name}_{end}" for name in names for end in ("lower", "upper"))]
    index = pd.Index(list(figures), name="class")
    by_class = pd.DataFrame(list(figures.values()), index, names, float)
    auc, slope, intercept, *ends = map(float, by_class.mean(skipna=False))
    ends = ends if len(by_class) == 1 else [math.nan] * 4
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
        calibration_slope_ci=(ends[0], ends[1]),
        calibration_intercept_ci=(ends[2], ends[3]),
        gini=2 * auc - 1,
        ks=ks,
    )


@numeric_context()
def compare_areas(
    families: Sequence[Family], forecasts: Sequence[Forecasts], level: float
) -> dict[str, float]:
    """The paired test of two models' AUCs. Their forecasts must be for the same rows."""
    first, second = map(_RankedCases, families, (InMemory([own]) for own in forecasts))
    if not first.with_auc:
        raise NotValid("No comparison of AUCs: these rows all have the same outcome.")
    (one, areas, _), (other, others, _) = first.place(), second.place()
    paired = one.zip(other).map(lambda p: p[0]._replace(influence=p[0].influence - p[1].influence))
    _, means = _areas(paired, list(first.with_auc.values()), first.weights)
    se, df = first.find_error(paired, means)
    difference, reach = float(areas.mean() - others.mean()), critical_value(level, df) * se
    # Two models that rank alike may still differ in the last digit.
    is_same = abs(difference) < 1e-12 > se
    return {
        "auc_a": float(areas.mean()),
        "auc_b": float(others.mean()),
        "difference": difference,
        "se": se,
        "lower": difference - reach,
        "upper": difference + reach,
        "p_value": 1.0
        if is_same
        else chi_square_test(np.divide(difference, se) ** 2, 1, df)["p_value"],
    }


class _RankedCases:
    """The scored cases of some forecasts. `with_auc` has the evaluated classes that have an AUC."""

    def __init__(self, family: Family, forecasts: Partitions[Forecasts]) -> None:
        self.scored, notes = forecasts.map(partial(_score_cases, family)).persist(
            lambda own: (
                own.sums,
                own.confusion,
                ScoreSample.of(own.counts),
                own.cluster is not None,
            )
        )
        own_sums, confusions, self._samples, self._have_clusters = zip(*notes, strict=True)
        self.sums = _CaseTotals._make(map(sum, zip(*own_sums, strict=True)))
        self.confusion = reduce(Confusion.plus, confusions)
        self.weights, evaluated = self.confusion.observed, list_evaluated(family)
        has_auc = (self.weights[evaluated] > 0) & (np.count_nonzero(self.weights) > 1)
        self.with_auc = {j: evaluated[j] for j in np.flatnonzero(has_auc).tolist()}

    @cached_property
    def _groups(self) -> Partitions[list[list[ScoreCounts]]]:
        """The counts of the classes that have an AUC, sorted into ranges of scores."""
        chosen = list(self.with_auc)
        counts = self.scored.map(lambda cases: [cases.counts[j] for j in chosen])
        return group_by_score(counts, list(self._samples))

    def measure_ks(self) -> float:
        """Kolmogorov and Smirnov's statistic, as a mean over the classes."""
        events = self.weights[list(self.with_auc.values())]
        totals = np.column_stack([events, self.weights.sum() - events])

        def find_widest(group: list[list[ScoreCounts]]) -> Floats:
            merged = (ScoreCounts.merge(pieces)[0] for pieces in zip(*group, strict=True))
            shares = (c.cumulative() / own[:, None] for c, own in zip(merged, totals, strict=True))
            return np.array([np.abs(own[0] - own[1]).max(initial=0.0) for own in shares])

        return float(self._groups.fold(find_widest, lambda a, b: np.maximum(a, b)).mean())

    def place(self) -> tuple[Partitions[_Placements], Floats, Floats]:
        """The placement values, each class's AUC, and the mean influence of each label."""
        found = _find_placements(self.scored, self._groups, self.with_auc, self.weights)
        return found, *_areas(found, list(self.with_auc.values()), self.weights)

    def find_error(self, placements: Partitions[_Placements], means: Floats) -> tuple[float, float]:
        """The standard error that these influences give, and its degrees of freedom."""
        if all(self._have_clusters):
            return _obuchowski_error(placements, means)
        return _delong_error(placements, means, self.sums.copies), math.inf


def list_evaluated(family: Family) -> list[int]:
    """The positions of the classes that are set against the rest: the event, or else all."""
    return list(range(len(family.classes))) if family.event is None else [family.event]


@numeric_context()
def _score_cases(family: Family, forecasts: Forecasts) -> _ScoredCases:
    outcomes, eta, choices = forecasts
    row, labels, given = outcomes.cases
    weight = np.ones(len(row)) if given is None else given
    copies = outcomes.case_copies
    probabilities, log_odds = family.probabilities(eta)[:, row], family.log_odds(eta)[:, row]
    evaluated, own = list_evaluated(family), (labels, np.arange(len(row)))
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
    return _ScoredCases(
        labels, given, outcomes.sampling, weight, copies, cluster, counts, entries, sums, confusion
    )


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
    groups: Partitions[list[list[ScoreCounts]]],
    with_auc: dict[int, int],
    totals: Floats,
) -> Partitions[_Placements]:
    """Send each score's rank in the sorted `groups` back to the cases that have it."""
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


def _select_scores(position: int, event: int, cases: _ScoredCases) -> Scores:
    score = cases.counts[position].score[cases.entries[position]]
    copies = cases.copies if cases.is_sampled else None
    return Scores(score, cases.labels == event, cases.given, copies, cases.cluster)
