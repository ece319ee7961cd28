"""The data of a fit: its features and outcomes, in memory or in partitions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import numpy as np

from logitkit.arrays import Flags, Floats, Integers
from logitkit.design.centring import choose_centre, weighted_median
from logitkit.design.features import Features
from logitkit.fitting.checks import find_not_finite, refuse_not_finite
from logitkit.objective.likelihoods.base import Likelihood
from logitkit.objective.likelihoods.binary import Binary
from logitkit.objective.likelihoods.classes import ClassLikelihood
from logitkit.objective.likelihoods.multinomial import Multinomial
from logitkit.partitions import InMemory, Partitions


class Cases(NamedTuple):
    """The features and outcomes of one partition. A row of weight zero is called absent."""

    features: Features
    likelihood: Likelihood

    def without_absent_rows(self) -> Cases:
        if (rows := self.likelihood.present_rows()) is None:
            return self
        return Cases(self.features.take(rows), self.likelihood.take(rows))


@dataclass(frozen=True)
class Problem:
    """The rows to fit. `name(j)` is what messages call column `j` of the features.

    Rows that are not in memory come with `stats`, and none of them is absent.
    """

    cases: Partitions[Cases]
    intercept: bool
    name: Callable[[int], str]
    stats: PartitionStats | None = None

    @classmethod
    def of(
        cls, features: Features, likelihood: Likelihood, intercept: bool, name: Callable[[int], str]
    ) -> Problem:
        return cls(InMemory([Cases(features, likelihood)]), intercept, name)

    @classmethod
    def from_partitions(
        cls, cases: Partitions[Cases], intercept: bool, name: Callable[[int], str]
    ) -> Problem:
        if cases.in_memory:
            return cls(cases, intercept, name)
        present = cases.map(Cases.without_absent_rows)
        # One pass stores the partitions and takes their statistics.
        cases, stats = present.persist(lambda own: PartitionStats.of(*own))
        return cls.from_stats(cases, stats, intercept, name)

    @classmethod
    def from_stats(
        cls,
        cases: Partitions[Cases],
        stats: Sequence[PartitionStats | None],
        intercept: bool,
        name: Callable[[int], str],
    ) -> Problem:
        """The problem of stored partitions. Those without statistics are empty, and left out."""
        filled = {number: own for number, own in enumerate(stats) if own is not None}
        merged = PartitionStats.merge([*filled.values()])
        return cls(cases.select([*filled]), intercept, name, merged)

    @property
    def features(self) -> Features:
        """The features, which must be in memory."""
        return self.cases.whole().features

    @property
    def likelihood(self) -> Likelihood:
        """The likelihood or, outside memory, a stand-in of the same kind and null model."""
        return self.cases.whole().likelihood if self.stats is None else self.stats.stand_in

    @property
    def columns(self) -> int:
        return self.features.shape[1] if self.stats is None else len(self.stats.centre)

    @property
    def single(self) -> Flags:
        """Which columns are stored as float32."""
        return self.features.single if self.stats is None else self.stats.single

    def term(self, column: int) -> str:
        """The name of a column of coefficients, where the intercept comes first."""
        return "Intercept" if column < self.intercept else self.name(column - self.intercept)

    def with_rows(self, features: Features, likelihood: Likelihood) -> Problem:
        return Problem.of(features, likelihood, self.intercept, self.name)

    def without_absent_rows(self) -> Problem:
        if self.stats is not None or self.likelihood.weight is None:
            return self
        return self.with_rows(*self.cases.whole().without_absent_rows())

    def select(self, columns: Integers) -> Problem:
        def choose(cases: Cases) -> Cases:
            features = cases.features.select(columns)
            if not len(columns):
                # The selection would still refer to all the stored columns.
                features = Features.from_dense(np.empty((features.shape[0], 0)))
            return Cases(features, cases.likelihood)

        stats = self.stats and self.stats.select(columns)
        cases = self.cases.map(choose)
        return Problem(cases, self.intercept, lambda j: self.name(int(columns[j])), stats)

    def symmetric(self) -> Problem:
        """The same problem; if it is multinomial, with coefficients for every class."""
        if not isinstance(self.likelihood, Multinomial):
            return self
        cases = self.cases.map(lambda own: Cases(own.features, _symmetric(own.likelihood)))
        stats = self.stats and replace(self.stats, stand_in=_symmetric(self.likelihood))
        return replace(self, cases=cases, stats=stats)

    def require_finite(self) -> None:
        rows = [0] if self.stats is None else self.stats.partition_rows
        partitions = self.cases.with_values((np.cumsum(rows) - rows).tolist())
        for entry in partitions.results(lambda own: find_not_finite(own[0].features, own[1])):
            refuse_not_finite(entry, self.name)


@dataclass(frozen=True)
class PartitionStats:
    """Counts and centres of rows outside memory, noted as they are stored so as to save a pass.

    `stand_in` has a row for each class, with its whole weight and a typical offset.
    """

    partition_rows: Integers
    class_rows: Integers
    entries: int  # the stored values of X
    stand_in: ClassLikelihood
    centre: Floats
    single: Flags  # the columns stored as float32

    @classmethod
    def of(cls, features: Features, likelihood: Likelihood) -> PartitionStats | None:
        """The statistics of one partition; None if it has no rows."""
        assert isinstance(likelihood, ClassLikelihood)
        if not (rows := features.shape[0]):
            return None
        classes, offset = np.arange(likelihood.classes, dtype=np.int32), likelihood.offset
        if offset is not None:
            offset = np.median(offset, axis=-1, keepdims=True).repeat(len(classes), axis=-1)
        return cls(
            np.array([rows]),
            likelihood.class_rows(),
            features.entries,
            replace(likelihood, labels=classes, weight=likelihood.class_weights(), offset=offset),
            choose_centre(features, likelihood.typical_rows),
            features.single,
        )

    @classmethod
    def merge(cls, stats: Sequence[PartitionStats]) -> PartitionStats:
        by_class = np.array([own.stand_in.weight for own in stats])
        weights, offset = by_class.sum(axis=1, keepdims=True), stats[0].stand_in.offset
        if offset is not None:
            offsets = np.array([np.ravel(own.stand_in.offset) for own in stats])  # type: ignore[arg-type]
            offset = weighted_median(offsets, weights).reshape(offset.shape)
        return cls(
            np.concatenate([own.partition_rows for own in stats]),
            np.sum([own.class_rows for own in stats], axis=0),
            sum(own.entries for own in stats),
            replace(stats[0].stand_in, weight=by_class.sum(axis=0), offset=offset),
            weighted_median(np.array([own.centre for own in stats]), weights),
            np.any([own.single for own in stats], axis=0),
        )

    def select(self, columns: Integers) -> PartitionStats:
        entries = min(self.entries, int(self.partition_rows.sum()) * len(columns))
        centre, single = self.centre[columns], self.single[columns]
        return replace(self, entries=entries, centre=centre, single=single)


def _symmetric(likelihood: Likelihood) -> Multinomial:
    return replace(cast(Multinomial, likelihood), symmetric=True)


def class_likelihood(
    labels: Integers, classes: int, weight: Floats | None = None, offset: Floats | None = None
) -> ClassLikelihood:
    """The binary or multinomial likelihood. A multinomial `offset` has a column for each class."""
    codes = labels.astype(np.int32, copy=False)
    if classes == 2:
        return Binary(codes, weight, offset)
    return Multinomial(codes, weight, None if offset is None else offset.T.copy(), classes)
