"""The weight of events and of non-events at each distinct score, sorted across partitions.

The method is a sample sort. Each partition merges its ties and is cut at the same scores, which
are quantiles of a sample. The pieces of one range of scores then meet in a group, so a tie is
never split, however many rows it holds.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from logitkit.arrays import Flags, Floats, Integers
from logitkit.partitions import Partitions

_SAMPLED = 64
# Four numbers an entry, and as many again while pieces are merged.
_ENTRY_BYTES = 64


class ScoreCounts(NamedTuple):
    """The weights at each distinct score of one class, from the highest score down.

    `weights` has a row for events and a row for non-events. `ahead` is their sum over all higher
    scores, which other pieces hold.
    """

    score: Floats
    probability: Floats
    weights: Floats
    ahead: Floats

    @classmethod
    def of(
        cls, score: Floats, probability: Floats, is_event: Flags, weight: Floats
    ) -> tuple[ScoreCounts, Integers]:
        """Count some rows, and give the position of each row's score in the result."""
        sides = (weight * is_event, weight * ~is_event)
        return _merge_ties(score, probability, sides, np.zeros(2))

    @classmethod
    def merge(cls, pieces: Sequence[ScoreCounts]) -> tuple[ScoreCounts, Integers]:
        """Join the pieces of one range of scores, and give each entry's new position."""
        if len(pieces) == 1:
            return pieces[0], np.arange(len(pieces[0].score))
        score, probability, weights, ahead = zip(*pieces, strict=True)
        sides = list(np.hstack(weights))
        return _merge_ties(np.hstack(score), np.hstack(probability), sides, np.sum(ahead, axis=0))

    def cumulative(self) -> Floats:
        """The weights at each score and above."""
        return np.asarray(self.ahead[:, None] + np.cumsum(self.weights, axis=1))

    def cut(self, edges: Floats) -> list[ScoreCounts]:
        """Cut into a piece above, between and below these descending scores."""
        ends = [0, *np.searchsorted(-self.score, -edges).tolist(), len(self.score)]
        pieces, ahead = [], self.ahead
        for run in (slice(*pair) for pair in pairwise(ends)):
            weights = np.ascontiguousarray(self.weights[:, run])
            pieces.append(ScoreCounts(self.score[run], self.probability[run], weights, ahead))
            ahead = ahead + weights.sum(axis=1)
        return pieces


def _merge_ties(
    score: Floats, probability: Floats, sides: Sequence[Floats], ahead: Floats
) -> tuple[ScoreCounts, Integers]:
    negated, entry = np.unique(-score, return_inverse=True)
    weights = np.array([np.bincount(entry, side, len(negated)) for side in sides], np.float64)
    at_entry = np.empty(len(negated))
    at_entry[entry] = probability
    return ScoreCounts(-negated, at_entry, weights, ahead), entry


class ScoreSample(NamedTuple):
    """A small random sample of a partition's scores, and how many it was drawn from."""

    sample: Floats
    entries: int

    @classmethod
    def of(cls, counts: Sequence[ScoreCounts]) -> ScoreSample:
        score = np.hstack([own.score for own in counts])
        # Partitions of one length must not all give the same quantiles.
        rng = np.random.default_rng(score[:4].view(np.uint64))
        return cls(rng.choice(score, min(len(score), _SAMPLED)), len(score))


def group_by_score(
    counts: Partitions[list[ScoreCounts]], samples: Sequence[ScoreSample]
) -> Partitions[list[list[ScoreCounts]]]:
    """Regroup each partition's counts into ranges of scores, the highest first.

    A group holds every partition's piece of that range, by partition and then by class.
    """
    edges = _choose_edges(samples, counts.partition_bytes)
    return counts.shuffle(partial(_cut_all, edges), len(edges) + 1)


def _cut_all(edges: Floats, counts: list[ScoreCounts]) -> list[list[ScoreCounts]]:
    return [list(group) for group in zip(*(own.cut(edges) for own in counts), strict=True)]


def _choose_edges(samples: Sequence[ScoreSample], partition_bytes: int | None) -> Floats:
    """Scores that cut the entries into even groups, never more groups than partitions."""
    entries = sum(own.entries for own in samples)
    wanted = 1 if partition_bytes is None else math.ceil(entries * _ENTRY_BYTES / partition_bytes)
    if (count := min(wanted, len(samples))) <= 1:
        return np.empty(0)
    sample = np.hstack([own.sample for own in samples])
    stands_for = np.hstack([np.full(len(own), n / max(len(own), 1)) for own, n in samples])
    order = np.argsort(sample)
    places = np.searchsorted(np.cumsum(stands_for[order]), np.arange(1, count) * entries / count)
    return np.unique(sample[order][places])[::-1]
