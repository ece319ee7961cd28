"""The weight of events and of others at each distinct score, put in order across parts.

This is a distribution sort. Each part merges its ties and is cut at the same scores, and the
pieces of one range of scores meet in a group. So a tie is never split, however heavy it is.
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
    """From the highest score down. `weights` has a row for events and a row for others, and
    `ahead` is what they sum to at scores above the first.
    """

    score: Floats
    probability: Floats
    weights: Floats
    ahead: Floats

    @classmethod
    def of(
        cls, score: Floats, probability: Floats, is_event: Flags, weight: Floats
    ) -> tuple[ScoreCounts, Integers]:
        """The tally of some rows, and the entry of each."""
        sides = (weight * is_event, weight * ~is_event)
        return _without_ties(score, probability, sides, np.zeros(2))

    @classmethod
    def merged(cls, pieces: Sequence[ScoreCounts]) -> tuple[ScoreCounts, Integers]:
        """One tally for a range of scores, and the entry of each of the pieces' entries."""
        if len(pieces) == 1:
            return pieces[0], np.arange(len(pieces[0].score))
        score, probability, weights, ahead = zip(*pieces, strict=True)
        sides = list(np.hstack(weights))
        return _without_ties(np.hstack(score), np.hstack(probability), sides, np.sum(ahead, axis=0))

    def cumulative(self) -> Floats:
        """`weights` at each score and above."""
        return np.asarray(self.ahead[:, None] + np.cumsum(self.weights, axis=1))

    def cut(self, edges: Floats) -> list[ScoreCounts]:
        """A piece above, between and below these descending scores."""
        ends = [0, *np.searchsorted(-self.score, -edges).tolist(), len(self.score)]
        pieces, ahead = [], self.ahead
        for run in (slice(*pair) for pair in pairwise(ends)):
            weights = np.ascontiguousarray(self.weights[:, run])
            pieces.append(ScoreCounts(self.score[run], self.probability[run], weights, ahead))
            ahead = ahead + weights.sum(axis=1)
        return pieces


def _without_ties(
    score: Floats, probability: Floats, sides: Sequence[Floats], ahead: Floats
) -> tuple[ScoreCounts, Integers]:
    negated, entry = np.unique(-score, return_inverse=True)
    weights = np.array([np.bincount(entry, side, len(negated)) for side in sides], np.float64)
    at_entry = np.empty(len(negated))
    at_entry[entry] = probability
    return ScoreCounts(-negated, at_entry, weights, ahead), entry


class ScoreSample(NamedTuple):
    """A small random sample of the scores in a part's tallies, and how many it was drawn from."""

    sample: Floats
    entries: int

    @classmethod
    def of(cls, tallies: Sequence[ScoreCounts]) -> ScoreSample:
        score = np.hstack([tally.score for tally in tallies])
        # Parts of one length must not all give the same quantiles.
        rng = np.random.default_rng(score[:4].view(np.uint64))
        return cls(rng.choice(score, min(len(score), _SAMPLED)), len(score))


def group_by_score(
    tallies: Partitions[list[ScoreCounts]], spreads: Sequence[ScoreSample]
) -> Partitions[list[list[ScoreCounts]]]:
    """From a tally for each class in every part, to groups from the highest scores down.

    A group holds every part's piece of each tally, by part and then by class.
    """
    edges = _edges(spreads, tallies.partition_bytes)
    return tallies.shuffle(partial(_pieces, edges), len(edges) + 1)


def _pieces(edges: Floats, tallies: list[ScoreCounts]) -> list[list[ScoreCounts]]:
    return [list(group) for group in zip(*(tally.cut(edges) for tally in tallies), strict=True)]


def _edges(spreads: Sequence[ScoreSample], partition_bytes: int | None) -> Floats:
    """Scores that cut the entries into even groups, never more of them than there are parts."""
    entries = sum(spread.entries for spread in spreads)
    wanted = 1 if partition_bytes is None else math.ceil(entries * _ENTRY_BYTES / partition_bytes)
    if (count := min(wanted, len(spreads))) <= 1:
        return np.empty(0)
    sample = np.hstack([spread.sample for spread in spreads])
    stands_for = np.hstack([np.full(len(own), n / max(len(own), 1)) for own, n in spreads])
    order = np.argsort(sample)
    places = np.searchsorted(np.cumsum(stands_for[order]), np.arange(1, count) * entries / count)
    return np.unique(sample[order][places])[::-1]
