"""Rows ranked by one class's score: what ROC, precision, lift, KS and thresholds are read from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from logitkit.arrays import Floats, Integers
from logitkit.metrics.score_counts import ScoreCounts, ScoreSample, group_by_score
from logitkit.partitions import Partitions

BINS = 10
# Where `Ranking.captured` and `Ranking.at` are exact, however many rows there are.
SHARES = np.arange(1, 101) / 100
THRESHOLDS = np.append([0.001, 0.002, 0.005, 0.01, 0.02, 0.05], np.arange(1, 10) / 10)
# An outline keeps each curve within 2 / _STEPS of itself in recall and false alarms.
_STEPS = 300


class Bins(NamedTuple):
    """Each group's mean probability, share of events and weight."""

    predicted: Floats
    observed: Floats
    weight: Floats


@dataclass(frozen=True)
class Ranking:
    """Each entry is a rule that flags the rows from some score upward; entry 0 flags nothing.

    `events` and `others` are the weight flagged, and `threshold` the least probability flagged.
    Of many rules, only those that a curve or a table reads are kept. `auc`, `average_precision`
    and `bins`, of about equal weight from the least probable, are from all the `distinct` scores.
    """

    threshold: Floats
    events: Floats
    others: Floats
    distinct: int
    auc: float
    average_precision: float
    bins: Bins

    @property
    def total(self) -> float:
        return float(self.events[-1] + self.others[-1])

    @property
    def rate(self) -> float:
        return float(self.events[-1]) / self.total

    @property
    def has_both(self) -> bool:
        """Whether there are events and others to tell apart."""
        return bool(self.events[-1] > 0 and self.others[-1] > 0)

    @property
    def recall(self) -> Floats:
        return np.asarray(self.events / self.events[-1])

    @property
    def false_alarms(self) -> Floats:
        return np.asarray(self.others / self.others[-1])

    @property
    def flagged(self) -> Floats:
        return (self.events + self.others) / self.total

    @property
    def precision(self) -> Floats:
        """Flagging nothing has no precision of its own, so it repeats the next rule's."""
        precision = self.events[1:] / (self.events[1:] + self.others[1:])
        return np.append(precision[0], precision)

    @property
    def widest(self) -> int:
        """The rule that flags the most different shares of events and of others."""
        return int(np.abs(self.recall - self.false_alarms).argmax())

    @property
    def ks(self) -> float:
        return float(np.abs(self.recall - self.false_alarms).max())

    def captured(self, shares: Floats) -> Floats:
        """The share of events in these top shares of the rows. Tied rows are taken pro rata."""
        return np.asarray(np.interp(shares, self.flagged, self.recall))

    @property
    def outline(self) -> Integers:
        """The entries to draw."""
        last = len(self.threshold) - 1
        if self.distinct < 2 * _STEPS:
            return np.arange(last + 1)
        before = _before_steps(self.recall, self.false_alarms)
        return np.unique(np.concatenate([[0, self.widest, last], before, before + 1]))

    def at(self, thresholds: Floats) -> pd.DataFrame:
        """What follows from flagging each row whose probability is at least the threshold."""
        rule = np.searchsorted(-self.threshold[1:], -thresholds, side="right")
        hits, alarms = self.events[rule], self.others[rule]
        misses, passed = self.events[-1] - hits, self.others[-1] - alarms
        with np.errstate(invalid="ignore"):
            columns = {
                "flagged": (hits + alarms) / self.total,
                "true_positives": hits,
                "false_positives": alarms,
                "false_negatives": misses,
                "true_negatives": passed,
                "precision": hits / (hits + alarms),
                "recall": hits / (hits + misses),
                "specificity": passed / (passed + alarms),
                "f1": 2 * hits / (2 * hits + alarms + misses),
            }
        return pd.DataFrame(columns, pd.Index(thresholds, name="threshold"))


def rankings(tallies: Partitions[list[ScoreCounts]]) -> list[Ranking]:
    """A ranking for each class, from its tally in every part."""
    tallies, notes = tallies.persist(
        lambda own: (np.array([tally.weights.sum(axis=1) for tally in own]), ScoreSample.of(own))
    )
    totals = np.sum([own for own, _ in notes], axis=0)
    groups = group_by_score(tallies, [spread for _, spread in notes])
    return [_joined(own) for own in zip(*groups.each(partial(_stretches, totals)), strict=True)]


class _Stretch(NamedTuple):
    """The rules kept from one range of scores, and its part in the sums over all rules."""

    rules: Floats  # threshold, events and others
    distinct: int
    areas: Floats  # under the ROC and the precision-recall curve
    bins: Floats  # weighted probability, events and weight


def _stretches(totals: Floats, group: list[list[ScoreCounts]]) -> list[_Stretch]:
    by_class = zip(zip(*group, strict=True), totals, strict=True)
    # A class that no row has, or every row, has no curves.
    with np.errstate(invalid="ignore"):
        return [_stretch(ScoreCounts.merged(pieces)[0], own) for pieces, own in by_class]


def _stretch(tally: ScoreCounts, totals: Floats) -> _Stretch:
    threshold, cumulative = np.minimum.accumulate(tally.probability), tally.cumulative()
    (events, others), weight = tally.weights, tally.weights.sum(axis=0)
    flagged, rates = cumulative.sum(axis=0), cumulative / totals[:, None]
    auc = (others / totals[1]) @ (rates[0] - events / totals[0] / 2)
    precision = (events / totals[0]) @ (cumulative[0] / flagged)
    # Tied rows stay together, in the bin of their middle.
    below = 1 - (flagged - weight / 2) / totals.sum()
    group = np.clip((below * BINS).astype(np.intp), 0, BINS - 1)
    summed = (weight * threshold, events, weight)
    bins = np.array([np.bincount(group, x, BINS) for x in summed], np.float64)
    kept = _worth_keeping(threshold, rates, flagged / totals.sum())
    rules = np.vstack([threshold[kept], cumulative[:, kept]])
    return _Stretch(rules, len(threshold), np.array([auc, precision]), bins)


def _worth_keeping(threshold: Floats, rates: Floats, flagged: Floats) -> Integers:
    """The first and last rule, the widest, and those on both sides of every mark."""
    count = len(threshold)
    if count < 2 * _STEPS:
        return np.arange(count)
    marks: list[Integers] = [
        np.array([0, count - 1, np.abs(rates[0] - rates[1]).argmax()]),
        _before_steps(*np.nan_to_num(rates)),
        np.searchsorted(flagged, SHARES) - 1,
        np.searchsorted(-threshold, -THRESHOLDS, side="right") - 1,
    ]
    before = np.concatenate(marks)
    return np.unique(np.clip(np.append(before, before + 1), 0, count - 1))


def _before_steps(recall: Floats, false_alarms: Floats) -> Integers:
    return np.flatnonzero(np.diff(np.floor((recall + false_alarms) * (_STEPS / 2))))


def _joined(stretches: Sequence[_Stretch]) -> Ranking:
    rules, distinct, areas, bins = zip(*stretches, strict=True)
    threshold, *flagged = np.hstack([[[1.0], [0.0], [0.0]], *rules])
    # Rounding must not turn a curve back where two stretches meet.
    events, others = np.maximum.accumulate(flagged, axis=1)
    auc, precision = np.sum(areas, axis=0).tolist()
    sums = np.sum(bins, axis=0)
    sums = sums[:, sums[2] > 0]
    predicted, observed = np.clip(sums[:2] / sums[2], 0, 1)
    threshold, groups = np.minimum.accumulate(threshold), Bins(predicted, observed, sums[2])
    return Ranking(threshold, events, others, sum(distinct), auc, precision, groups)
