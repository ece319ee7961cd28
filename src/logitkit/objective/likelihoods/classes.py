"""What the binary and multinomial likelihoods share: one label per row, out of a few classes."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from logitkit.arrays import Floats, Integers
from logitkit.design.base import Design
from logitkit.objective.likelihoods.base import Likelihood

# An offset that makes an outcome certain, yet leaves arithmetic finite.
CERTAIN = 1e100
_RUN = 2**15

# Two classes k < l, and a weight for each row.
Pair = tuple[int, int, Floats]


@dataclass(frozen=True)
class ClassLikelihood(Likelihood):
    """A likelihood with `labels` from 0 to `classes - 1`. The last axis of `offset` is the rows.

    A row's curvature is a sum over pairs of classes of weight * p_k * p_l * (e_k - e_l)^2. That
    form has no differences to cancel as probabilities near 0 or 1.
    """

    labels: NDArray[np.int32]
    weight: Floats | None = None
    offset: Floats | None = None
    classes: int = 2

    def take(self, rows: slice | Integers) -> Self:
        return replace(
            self,
            labels=self.labels[rows],
            weight=None if self.weight is None else self.weight[rows],
            offset=None if self.offset is None else np.ascontiguousarray(self.offset[..., rows]),
        )

    @property
    def margin_count(self) -> int:
        return len(self.labels) * (self.classes - 1)

    def class_rows(self) -> Integers:
        if self.classes > 2:
            return np.bincount(self.labels, minlength=self.classes)
        events = np.count_nonzero(self.labels)  # far quicker than `bincount`
        return np.array([len(self.labels) - events, events])

    def class_weights(self) -> Floats:
        if self.weight is None:
            return self.class_rows().astype(np.float64)
        return np.bincount(self.labels, self.weight, self.classes).astype(np.float64)

    def sampling_rates(self, size: int, counts: Integers | None) -> Floats:
        """For each class, a row's chance per unit of weight of joining a sample of this size.

        Rare classes carry most of the curvature, so each gets an equal share, or all it has.
        `counts` are the classes' rows, where these rows only stand in for them.
        """
        counts = self.class_rows() if counts is None else counts
        smallest_first = np.sort(counts)
        left = size - np.cumsum(smallest_first) + smallest_first
        share = np.max(left / np.arange(self.classes, 0, -1))
        totals = counts if self.weight is None else self.class_weights()
        return np.asarray(share / np.maximum(totals, np.finfo(np.float64).tiny))

    def subsample(self, rates: Floats, seed: int) -> tuple[Integers, Self]:
        """Draw a Poisson sample: its rows, and their likelihood reweighted to stand for all."""
        random, picks = np.random.default_rng(seed), []
        # In runs that stay in cache.
        for first in range(0, len(self.labels), _RUN):
            run = self.take(slice(first, first + _RUN))
            chance = run.weighted(rates.take(run.labels))
            picks.append(first + np.flatnonzero(random.random(len(chance), np.float32) < chance))
        sample = self.take(rows := np.concatenate(picks))
        chance = sample.weighted(rates.take(sample.labels))
        return rows, replace(sample, weight=sample.weighted(1 / np.minimum(chance, 1)))

    def concatenate(self, parts: Sequence[Self]) -> Self:
        """The rows of all these likelihoods, which are of this one's kind."""

        def field(name: str) -> Any:
            values = [getattr(partition, name) for partition in parts]
            return None if values[0] is None else np.concatenate(values, axis=-1)

        return replace(self, labels=field("labels"), weight=field("weight"), offset=field("offset"))

    @cached_property
    def _latest(self) -> list[tuple[Design, Floats, Floats]]:
        return []

    def keep(self, design: Design, coef: Floats, values: Floats | None) -> None:
        """Keep what an evaluation found for each row: a Hessian there usually follows."""
        self._latest[:] = [] if values is None else [(design, coef, values)]

    def kept(self, design: Design, coef: Floats) -> Floats | None:
        """The values of the last evaluation, if it was at this very point. Do not change them."""
        return next((own for X, at, own in self._latest[:] if X is design and at is coef), None)

    def weighted(self, values: Floats) -> Floats:
        return values if self.weight is None else values * self.weight

    @abstractmethod
    def probabilities(self, design: Design, coef: Floats) -> Floats:
        """A row for each class."""

    def pairs(self, probabilities: Floats) -> Iterator[Pair]:
        for k in range(self.classes - 1):
            weighted = self.weighted(probabilities[k, :])
            for other in range(k + 1, self.classes):
                yield k, other, weighted * probabilities[other, :]

    def pair_gram(self, design: Design, pairs: Iterable[Pair]) -> Floats:
        """The sum over pairs of (e_k - e_l)(e_k - e_l)' times X' diag(weight) X."""
        grid = np.zeros((self.classes, design.columns, self.classes, design.columns))
        for k, other, weight in pairs:
            gram = design.gram(weight)
            grid[k, :, k] += gram
            grid[other, :, other] += gram
            grid[k, :, other] = grid[other, :, k] = -gram
        skipped = self.classes - self.predictors
        return grid[skipped:, :, skipped:].reshape((self.predictors * design.columns,) * 2)

    def row_curvature(self, design: Design, coef: Floats) -> Floats:
        pairs = self.pairs(self.probabilities(design, coef))
        return sum((weight for _, _, weight in pairs), np.zeros(design.rows))
