"""Rows ranked by one class's score: what ROC, precision, lift, KS and thresholds are read from."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from logitkit.arrays import Flags, Floats, Integers


class Bins(NamedTuple):
    """Each group's mean probability, share of events and weight."""

    predicted: Floats
    observed: Floats
    weight: Floats


@dataclass(frozen=True)
class Ranking:
    """Entry `i` is the rule that flags the `i` highest distinct scores, so entry 0 flags nothing.

    `events` and `others` are the weight flagged, and `threshold` the least probability flagged.
    """

    threshold: Floats
    events: Floats
    others: Floats

    @classmethod
    def of(cls, score: Floats, probability: Floats, is_event: Flags, weight: Floats) -> Ranking:
        """`score` orders the rows even where `probability` has rounded to 0 or 1."""
        order = np.argsort(-score)
        ends = np.flatnonzero(np.append(score[order][1:] != score[order][:-1], True))
        events, others = (np.cumsum((weight * side)[order])[ends] for side in (is_event, ~is_event))
        threshold = np.minimum.accumulate(np.append(1.0, probability[order[ends]]))
        return cls(threshold, np.append(0.0, events), np.append(0.0, others))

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
    def auc(self) -> float:
        return float(np.trapezoid(self.recall, self.false_alarms))

    @property
    def average_precision(self) -> float:
        return float(np.diff(self.recall) @ self.precision[1:])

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

    def outline(self, steps: int) -> Integers:
        """Entries that keep each curve within 2 / `steps` of itself in recall and false alarms."""
        if len(self.threshold) <= 2 * steps:
            return np.arange(len(self.threshold))
        travelled = np.floor((self.recall + self.false_alarms) * (steps / 2))
        before = np.flatnonzero(np.diff(travelled))
        return np.unique(np.concatenate([[0, self.widest, len(travelled) - 1], before, before + 1]))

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

    def bins(self, count: int) -> Bins:
        """Groups of about equal weight, from the least probable. Tied rows stay together."""
        events, weight = np.diff(self.events), np.diff(self.events + self.others)
        middle = (self.flagged[1:] + self.flagged[:-1]) / 2
        group = np.minimum(((1 - middle) * count).astype(np.intp), count - 1)
        sums = np.array([np.bincount(group, x) for x in (weight * self.threshold[1:], events)])
        sizes = np.bincount(group, weight)
        predicted, observed = np.clip(sums[:, sizes > 0] / sizes[sizes > 0], 0, 1)
        return Bins(predicted, observed, np.asarray(sizes[sizes > 0], dtype=np.float64))
