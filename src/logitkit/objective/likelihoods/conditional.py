"""The conditional logistic likelihood, for matched sets or strata.

It is the chance that just these rows of a stratum are its events, given how many there are. Each
subset of that size has a chance in proportion to exp(sum of eta). Arrays have a row for each place
in a stratum and a column for each stratum. Shorter strata are padded with `ABSENT`.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from logitkit.arrays import Flags, Floats, Integers
from logitkit.design.base import Design
from logitkit.objective.likelihoods.base import Likelihood
from logitkit.objective.likelihoods.classes import CERTAIN

ABSENT = -1e200


class OneEvent:
    """Strata with one event, which is in the first place. Their likelihood is a softmax."""

    def __init__(self, eta: Floats) -> None:
        scores = eta - eta.max(axis=0)
        odds = np.exp(scores)
        # Summing the others apart keeps 1 - p exact where p is nearly one.
        others = odds[1:].sum(axis=0)
        self.losses: Floats = np.log1p(others + (odds[0] - 1.0)) - scores[0]
        self._chances = odds / (odds[0] + others)

    @property
    def residuals(self) -> Floats:
        return np.vstack([-self._chances[1:].sum(axis=0), self._chances[1:]])

    def covariance(self, columns: Floats, weight: Floats) -> Floats:
        """Of the events' sum of `columns` (columns by places by strata), summed over strata."""
        deviations = columns - np.einsum("jis,is->js", columns, self._chances)[:, None]
        deviations *= np.sqrt(self._chances * weight)
        flat: Floats = deviations.reshape(len(columns), -1)
        return flat @ flat.T


class ManyEvents:
    """Strata with several events, by Gail, Lubin and Rubinstein's recursion (Biometrika 1981).

    It is read as a walk down the stratum that takes or leaves each row, with odds that depend on
    how many events are still wanted. The loss, the residuals and the covariance are then sums of
    positive terms over the walk's steps, so they keep their digits however extreme the scores.
    """

    def __init__(self, eta: Floats, is_event: Flags) -> None:
        self._is_event, self._events = is_event, is_event.sum(axis=0)
        log_odds = _log_odds_of_taking(eta, int(self._events.max()))
        wanted = self._events - is_event.cumsum(axis=0) + is_event
        observed = np.take_along_axis(log_odds, wanted[:, None], axis=1)[:, 0]
        self.losses: Floats = np.logaddexp(0.0, np.where(is_event, -observed, observed)).sum(axis=0)
        # Beyond this exp overflows, and the lesser chance is nothing anyway.
        odds = np.exp(log_odds.clip(-705.0, 705.0, out=log_odds), out=log_odds)
        self._leave = 1.0 / (1.0 + odds)
        self._take = np.multiply(odds, self._leave, out=odds)
        self._take[self._take < 1e-300] = self._leave[self._leave < 1e-300] = 0.0

    @cached_property
    def _reach(self) -> Floats:
        """The chance of coming to each place with each number of events still wanted."""
        reach = np.zeros_like(self._take)
        reach[0, self._events, np.arange(len(self._events))] = 1.0
        for place in range(len(reach) - 1):
            np.multiply(reach[place], self._leave[place], out=reach[place + 1])
            reach[place + 1, :-1] += reach[place, 1:] * self._take[place, 1:]
        return reach

    @property
    def residuals(self) -> Floats:
        taken, left = (np.einsum("ims,ims->is", self._reach, c) for c in (self._take, self._leave))
        return np.asarray(np.where(self._is_event, -left, taken))

    def covariance(self, columns: Floats, weight: Floats) -> Floats:
        """Each step adds the variance of what it does to the expected sum."""
        spread = np.sqrt(self._reach * self._take * self._leave * weight)
        # What one more wanted event adds to the expected sum over the later rows.
        extra = np.zeros((len(columns), *self._take.shape[1:]))
        total = np.zeros((len(columns), len(columns)))
        for place in reversed(range(len(spread))):
            own, take = columns[:, place, None], self._take[place]
            gain = own - extra[:, 1:]
            kept = extra[:, 1:] * self._leave[place, 1:] + extra[:, :-1] * take[:-1]
            np.add(kept, own * (take[1:] - take[:-1]), out=extra[:, 1:])
            gain *= spread[place, 1:]
            flat = gain.reshape(len(columns), -1)
            total += flat @ flat.T
        return total


def _log_odds_of_taking(eta: Floats, most: int) -> Floats:
    """Places by events still wanted (0 to `most`) by strata."""
    log_odds = np.full((len(eta), most + 1, eta.shape[1]), ABSENT)
    # The log of the sum over subsets of the later rows, less that for subsets of one row fewer.
    # The sums themselves would lose every other row's digits beside one extreme score.
    ratios, spill = np.full(log_odds.shape[1:], ABSENT), np.zeros(log_odds.shape[1:])
    ratios[0] = -ABSENT
    for place in reversed(range(len(eta))):
        odds = np.subtract(eta[place], ratios[1:], out=log_odds[place, 1:])
        np.log1p(np.exp(-np.abs(odds)), out=spill[1:])
        middle = np.minimum(np.maximum(eta[place], ratios[1:]), ratios[:-1])
        np.add(middle, spill[1:] - spill[:-1], out=ratios[1:])
    return log_odds


# The most numbers in one array of a batch of strata, unless a single stratum needs more.
_BATCH_ENTRIES = 2**21


class _Batch(NamedTuple):
    """Strata of like shape, as places by strata. Where most rows are events, the others play
    their part, with the `sign` of the scores reversed.
    """

    rows: Integers
    is_real: Flags
    is_event: Flags
    sign: Floats
    weight: Floats

    def chances(self, eta: Floats) -> OneEvent | ManyEvents:
        scores = np.where(self.is_real, eta[self.rows] * self.sign, ABSENT)
        return ManyEvents(scores, self.is_event) if self.is_event[1].any() else OneEvent(scores)


@dataclass(frozen=True)
class Conditional(Likelihood):
    """Rows in strata that have both outcomes, sorted by `stratum` and then with events first.

    A margin is an event's score less that of another outcome in its stratum. `weight` is the same
    throughout a stratum. Rows whose every margin has gone to infinity are `certain`.
    """

    is_event: Flags
    stratum: Integers
    weight: Floats | None = None
    offset: Floats | None = None
    certain: Flags | None = None

    def take(self, rows: slice | Integers) -> Self:
        weight, offset = (None if a is None else a[rows] for a in (self.weight, self.offset))
        certain = None if self.certain is None else self.certain[rows]
        return type(self)(self.is_event[rows], self.stratum[rows], weight, offset, certain)

    def cuts(self, wanted: Integers) -> Integers:
        edges = np.append(self._shapes(slice(None))[0], len(self.stratum))
        return edges[np.searchsorted(edges, wanted)]

    def _shapes(self, rows: slice | Integers) -> tuple[Integers, Integers, Integers]:
        """Among these rows, where each stratum starts, its size and its number of events."""
        stratum = self.stratum[rows]
        starts = np.flatnonzero(np.diff(stratum, prepend=-1))
        events = np.add.reduceat(self.is_event[rows], starts, dtype=np.intp)
        return starts, np.diff(starts, append=len(stratum)), events

    @cached_property
    def _batches(self) -> dict[int, list[_Batch]]:
        """The batches for each number of columns, on which their size depends."""
        return {}

    def _get_batches(self, columns: int) -> list[_Batch]:
        if columns not in self._batches:
            self._batches[columns] = list(self._make_batches(columns))
        return self._batches[columns]

    def _make_batches(self, columns: int) -> Iterator[_Batch]:
        rows = np.arange(len(self.stratum))
        rows = rows if self.certain is None else rows[~self.certain]
        starts, sizes, events = self._shapes(rows)
        fewer = np.minimum(events, sizes - events)
        # Padding to the next of a few shapes costs less than a loop for every shape.
        shape = np.ceil(2 * np.log2(sizes)) * 100 + np.ceil(np.log2(np.maximum(fewer, 1)))
        for kind in np.unique(shape[fewer > 0]):
            alike = np.flatnonzero((shape == kind) & (fewer > 0))
            longest, most = int(sizes[alike].max()), int(fewer[alike].max())
            count = max(_BATCH_ENTRIES // (longest * max(most + 1, columns)), 1)
            place = np.arange(longest)[:, None]
            for some in np.split(alike, range(count, len(alike), count)):
                is_real, is_reversed = place < sizes[some], fewer[some] < events[some]
                within = np.where(is_reversed, sizes[some] - 1 - place, place) * is_real
                grid = rows[starts[some] + within]
                weight = np.ones(len(some)) if self.weight is None else self.weight[grid[0]]
                yield _Batch(grid, is_real, place < fewer[some], 1.0 - 2 * is_reversed, weight)

    def start(self, columns: int, intercept: bool) -> Floats:
        return np.zeros(columns)

    def _loss_and_residuals(self, design: Design, coef: Floats) -> tuple[float, Floats]:
        eta, loss, residuals = self._eta(design, coef), 0.0, np.zeros((1, design.rows))
        for batch in self._get_batches(design.columns):
            chances = batch.chances(eta)
            loss += float(chances.losses @ batch.weight)
            own = chances.residuals * (batch.sign * batch.weight)
            residuals[0, batch.rows[batch.is_real]] = own[batch.is_real]
        return loss, residuals

    def evaluate(self, design: Design, coef: Floats) -> tuple[float, Floats]:
        loss, residuals = self._loss_and_residuals(design, coef)
        return loss, design.rmatvec(residuals)[0]

    def residuals(self, design: Design, coef: Floats) -> Floats:
        return self._loss_and_residuals(design, coef)[1]

    def row_curvature(self, design: Design, coef: Floats) -> Floats:
        miss = np.abs(self.residuals(design, coef)[0])
        share = miss if self.weight is None else miss / self.weight
        return np.asarray(miss * np.maximum(1.0 - share, 0.0))

    def hessian(self, design: Design, coef: Floats) -> Floats:
        eta, hessian = self._eta(design, coef), np.zeros((design.columns, design.columns))
        for batch in self._get_batches(design.columns):
            columns = np.ascontiguousarray(design.take(batch.rows.ravel()).toarray().T)
            columns = columns.reshape(-1, *batch.rows.shape)
            # So that a column that is level among these rows adds exactly nothing.
            columns = columns - np.clip(0.0, columns.min(axis=1), columns.max(axis=1))[:, None]
            hessian += batch.chances(eta).covariance(columns, batch.weight)
        return hessian

    @property
    def margin_count(self) -> int:
        _, sizes, events = self._shapes(slice(None))
        return int(events @ (sizes - events))

    def _pairs(self) -> tuple[Integers, Integers]:
        """The two rows of each margin."""
        starts, sizes, events = self._shapes(slice(None))
        first, count = np.repeat(starts + events, events), np.repeat(sizes - events, events)
        others = np.repeat(first - count.cumsum() + count, count)
        others += np.arange(len(others))
        return np.repeat(np.flatnonzero(self.is_event), count), others

    def margins(self, design: Design, coef: Floats, with_offset: bool) -> Floats:
        eta = self._eta(design, coef, with_offset)
        if with_offset and self.certain is not None:
            eta = np.where(self.certain, np.where(self.is_event, CERTAIN, -CERTAIN), eta)
        events, others = self._pairs()
        return eta[events] - eta[others]

    def margin_gram(self, design: Design, chosen: Flags) -> Floats:
        events, others = (rows[chosen] for rows in self._pairs())
        gram, length = np.zeros((design.columns,) * 2), 1 + _BATCH_ENTRIES // design.columns
        for first in range(0, len(events), length):
            run = slice(first, first + length)
            differences = design.take(events[run]).toarray() - design.take(others[run]).toarray()
            gram += differences.T @ differences
        return gram

    def in_limit(self, separated: Flags) -> Self:
        certain = np.ones(len(self.stratum), dtype=bool)
        for rows in self._pairs():
            certain[rows[~separated]] = False
        return replace(self, certain=certain)
