"""The ROC, precision-recall, gains and calibration curves of one class against the rest.

The rows may not fit in memory. Their scores are sorted into ranges, each range is thinned to the
cutoffs worth keeping, and the ranges are joined from the highest score down.
"""

import math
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
# Where `Ranking.gains` and `Ranking.at` are exact, however many rows there are.
SHARES = np.arange(1, 101) / 100
THRESHOLDS = np.append([0.001, 0.002, 0.005, 0.01, 0.02, 0.05], np.arange(1, 10) / 10)
# A thinned curve stays within 2 / _STEPS of the whole one, in true and false positive rate.
_STEPS = 300


class CalibrationBins(NamedTuple):
    """Groups of rows of about equal weight, from the least probable to the most."""

    predicted: Floats
    observed: Floats
    weight: Floats


@dataclass(frozen=True)
class Ranking:
    """The true and false positives at each cutoff of one class's probability.

    A cutoff flags the rows whose probability is at least its `threshold`; the first flags nothing.
    `events` and `others` are the weights of the true and false positives. Of many cutoffs, only
    those that a curve or a table reads are kept. `auc`, `average_precision` and `bins` come from
    all the `distinct` scores.
    """

    threshold: Floats
    events: Floats
    others: Floats
    distinct: int
    auc: float
    average_precision: float
    bins: CalibrationBins

    @property
    def total(self) -> float:
        return float(self.events[-1] + self.others[-1])

    @property
    def rate(self) -> float:
        """The share of the rows that are events."""
        return float(self.events[-1]) / self.total

    @property
    def has_both(self) -> bool:
        """Whether there are events and others to tell apart."""
        return bool(self.events[-1] > 0 and self.others[-1] > 0)

    @property
    def recall(self) -> Floats:
        return np.asarray(self.events / self.events[-1])

    @property
    def false_positive_rate(self) -> Floats:
        return np.asarray(self.others / self.others[-1])

    @property
    def flagged(self) -> Floats:
        return (self.events + self.others) / self.total

    @property
    def precision(self) -> Floats:
        """Flagging nothing has no precision of its own, so it repeats the next cutoff's."""
        precision = self.events[1:] / (self.events[1:] + self.others[1:])
        return np.append(precision[0], precision)

    @property
    def ks_position(self) -> int:
        """The cutoff at which the true and false positive rates differ most."""
        return int(np.abs(self.recall - self.false_positive_rate).argmax())

    @property
    def ks(self) -> float:
        """The Kolmogorov-Smirnov distance between the scores of events and of others."""
        return float(np.abs(self.recall - self.false_positive_rate).max())

    @property
    def ks_threshold(self) -> float:
        """The threshold of fewest digits that flags the same rows as the one that attains KS."""
        exact, below = np.append(self.threshold, 0.0)[self.ks_position :][:2].tolist()
        shorter = (math.floor(exact * 10**places) / 10**places for places in range(1, 16))
        return float(next((value for value in shorter if below < value <= exact), exact))

    def gains(self, shares: Floats) -> Floats:
        """The share of events in these top shares of the rows. Tied rows are taken pro rata."""
        return np.asarray(np.interp(shares, self.flagged, self.recall))

    @property
    def drawn_points(self) -> Integers:
        """The positions of the cutoffs that suffice to draw the curves."""
        last = len(self.threshold) - 1
        if self.distinct < 2 * _STEPS:
            return np.arange(last + 1)
        before = _before_steps(self.recall, self.false_positive_rate)
        return np.unique(np.concatenate([[0, self.ks_position, last], before, before + 1]))

    def at(self, thresholds: Floats) -> pd.DataFrame:
        """The confusion counts, and the rates that follow from them, at each threshold."""
        cutoff = np.searchsorted(-self.threshold[1:], -thresholds, side="right")
        hits, alarms = self.events[cutoff], self.others[cutoff]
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


def rank_classes(counts: Partitions[list[ScoreCounts]]) -> list[Ranking]:
    """Build a ranking for each class, from its score counts in every partition."""
    counts, notes = counts.persist(
        lambda own: (np.array([one.weights.sum(axis=1) for one in own]), ScoreSample.of(own))
    )
    totals = np.sum([own for own, _ in notes], axis=0)
    groups = group_by_score(counts, [sample for _, sample in notes])
    return [
        _join(own) for own in zip(*groups.each(partial(_summarise_ranges, totals)), strict=True)
    ]


class _ScoreRange(NamedTuple):
    """The cutoffs kept from one range of scores, and its terms in the sums over all scores."""

    cutoffs: Floats  # threshold, events and others
    distinct: int
    areas: Floats  # under the ROC and the precision-recall curve
    bins: Floats  # weighted probability, events and weight


def _summarise_ranges(totals: Floats, group: list[list[ScoreCounts]]) -> list[_ScoreRange]:
    by_class = zip(zip(*group, strict=True), totals, strict=True)
    # A class that no row has, or every row, has no curves.
    with np.errstate(invalid="ignore"):
        return [_summarise_range(ScoreCounts.merge(pieces)[0], own) for pieces, own in by_class]


def _summarise_range(counts: ScoreCounts, totals: Floats) -> _ScoreRange:
    threshold, cumulative = np.minimum.accumulate(counts.probability), counts.cumulative()
    (events, others), weight = counts.weights, counts.weights.sum(axis=0)
    flagged, rates = cumulative.sum(axis=0), cumulative / totals[:, None]
    auc = (others / totals[1]) @ (rates[0] - events / totals[0] / 2)
    precision = (events / totals[0]) @ (cumulative[0] / flagged)
    # Tied rows stay together, in the bin of their middle.
    below = 1 - (flagged - weight / 2) / totals.sum()
    group = np.clip((below * BINS).astype(np.intp), 0, BINS - 1)
    summed = (weight * threshold, events, weight)
    bins = np.array([np.bincount(group, x, BINS) for x in summed], np.float64)
    kept = _choose_cutoffs(threshold, rates, flagged / totals.sum())
    cutoffs = np.vstack([threshold[kept], cumulative[:, kept]])
    return _ScoreRange(cutoffs, len(threshold), np.array([auc, precision]), bins)


def _choose_cutoffs(threshold: Floats, rates: Floats, flagged: Floats) -> Integers:
    """Keep the first and last, the one that attains KS, and those around each exact point."""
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


def _before_steps(recall: Floats, false_positive_rate: Floats) -> Integers:
    """The last cutoff before the sum of the two rates passes each multiple of 2 / _STEPS."""
    return np.flatnonzero(np.diff(np.floor((recall + false_positive_rate) * (_STEPS / 2))))


def _join(ranges: Sequence[_ScoreRange]) -> Ranking:
    cutoffs, distinct, areas, bins = zip(*ranges, strict=True)
    threshold, *flagged = np.hstack([[[1.0], [0.0], [0.0]], *cutoffs])
    # Rounding must not turn a curve back where two ranges meet.
    events, others = np.maximum.accumulate(flagged, axis=1)
    auc, precision = np.sum(areas, axis=0).tolist()
    sums = np.sum(bins, axis=0)
    sums = sums[:, sums[2] > 0]
    predicted, observed = np.clip(sums[:2] / sums[2], 0, 1)
    threshold = np.minimum.accumulate(threshold)
    groups = CalibrationBins(predicted, observed, sums[2])
    return Ranking(threshold, events, others, sum(distinct), auc, precision, groups)
