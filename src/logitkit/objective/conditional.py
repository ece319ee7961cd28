"""Conditional logit: which rows of each stratum are its events, given how many are."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from logitkit.arrays import Flags, Floats, Integers
from logitkit.design.base import Design
from logitkit.objective.classes import CERTAIN
from logitkit.objective.likelihood import Likelihood
from logitkit.objective.subsets import ABSENT, ManyEvents, OneEvent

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
    """The rows are in order of `stratum`, each stratum's events first, and each has both outcomes.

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
        """By the number of columns, on which their size depends."""
        return {}

    def _batched(self, columns: int) -> list[_Batch]:
        if columns not in self._batches:
            self._batches[columns] = list(self._new_batches(columns))
        return self._batches[columns]

    def _new_batches(self, columns: int) -> Iterator[_Batch]:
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

    def _eta(self, design: Design, coef: Floats) -> Floats:
        eta: Floats = design.scores(coef[None])[0]
        return eta if self.offset is None else eta + self.offset

    def start(self, columns: int, intercept: bool) -> Floats:
        return np.zeros(columns)

    def _loss_and_residuals(self, design: Design, coef: Floats) -> tuple[float, Floats]:
        eta, loss, residuals = self._eta(design, coef), 0.0, np.zeros((1, design.rows))
        for batch in self._batched(design.columns):
            chances = batch.chances(eta)
            loss += float(chances.losses @ batch.weight)
            own = chances.residuals * (batch.sign * batch.weight)
            residuals[0, batch.rows[batch.is_real]] = own[batch.is_real]
        return loss, residuals

    def evaluate(self, design: Design, coef: Floats) -> tuple[float, Floats]:
        loss, residuals = self._loss_and_residuals(design, coef)
        return loss, design.sums(residuals)[0]

    def residuals(self, design: Design, coef: Floats) -> Floats:
        return self._loss_and_residuals(design, coef)[1]

    def row_curvature(self, design: Design, coef: Floats) -> Floats:
        miss = np.abs(self.residuals(design, coef)[0])
        share = miss if self.weight is None else miss / self.weight
        return np.asarray(miss * np.maximum(1.0 - share, 0.0))

    def hessian(self, design: Design, coef: Floats) -> Floats:
        eta, hessian = self._eta(design, coef), np.zeros((design.columns, design.columns))
        for batch in self._batched(design.columns):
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
        eta = self._eta(design, coef) if with_offset else design.scores(coef[None])[0]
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
