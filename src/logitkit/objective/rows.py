"""The rows of a fit, as partitions that are cut into blocks for the threads."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from logitkit.arrays import Flags, Floats, Integers
from logitkit.design.base import Design
from logitkit.design.compiled import design_of
from logitkit.objective.likelihoods.base import Likelihood
from logitkit.objective.likelihoods.classes import ClassLikelihood
from logitkit.partitions import InMemory, Partitions, threads

Item = TypeVar("Item")
Result = TypeVar("Result")

# A block is enough work to be worth a thread, and few enough rows that its temporaries are small.
_LEAST_ENTRIES = 2**17
_LEAST_ROWS = 500
_MOST_ROWS = 2**16
_MOST_THREADS = 64


class Block(NamedTuple):
    """A run of consecutive rows: the work of one thread."""

    design: Design
    likelihood: Likelihood
    rows: slice


class Blocks:
    """One partition's design matrix and likelihood, cut into blocks.

    The cuts depend only on the shape, so sums have the same bits on any number of threads.
    """

    def __init__(self, design: Design, likelihood: Likelihood) -> None:
        self.design, self.likelihood = design, likelihood
        self.entries = design.rows * design.row_entries
        self._is_short = (self.entries + 30 * design.rows) * likelihood.predictors < 6e5
        self.blocks = [Block(design, likelihood, slice(0, design.rows))]
        if self.entries >= 2 * _LEAST_ENTRIES and not design.is_one_block:
            # Each block returns a gradient, which must be small beside the block itself.
            worthwhile = self.entries / max(_LEAST_ENTRIES, 16 * design.columns)
            count = min(int(worthwhile**0.6), _MOST_THREADS, design.rows // _LEAST_ROWS)
            count = max(count, design.rows // _MOST_ROWS, 2)
            count += count % 2
            cuts = np.unique(likelihood.cuts(np.arange(count + 1) * design.rows // count))
            runs = [slice(*ends) for ends in pairwise(cuts.tolist())]
            self.blocks = [Block(design.block(run), likelihood.take(run), run) for run in runs]

    def each(self, task: Callable[[Block], Result]) -> list[Result]:
        return self._run(task, self.blocks, size=1)

    def _run(
        self, task: Callable[[Item], Result], items: Sequence[Item], size: int
    ) -> list[Result]:
        # Waking a thread costs more than a short pass; only a matrix of sums is long work.
        if self._is_short and size < self.design.columns**2:
            return [task(item) for item in items]
        return threads.run(task, items)

    def concatenate(self, task: Callable[[Block], Floats]) -> Floats:
        """Results with a value per row, or per margin, joined along their last axis."""
        return np.concatenate(self.each(task), axis=-1)

    def total(self, task: Callable[[Block], Floats], size: int = 1) -> Floats:
        """The sum of `task` over the blocks; each result is a new array of `size` numbers."""
        return self.total_over(task, self.blocks, size)

    def total_over(
        self, task: Callable[[Item], Floats], items: Sequence[Item], size: int
    ) -> Floats:
        if len(items) == 1:
            return task(items[0])

        def subtotal(group: Sequence[Item]) -> Floats:
            result = task(group[0])
            for item in group[1:]:
                result += task(item)
            return result

        # Large results are summed in few groups, to hold few of them at once.
        count = min(len(items), 2 * max(int(self.entries // (32 * max(size, 1))), 1))
        cuts = [group * len(items) // count for group in range(count + 1)]
        groups = [items[start:stop] for start, stop in pairwise(cuts)]
        first, *rest = self._run(subtotal, groups, size)
        for other in rest:
            first += other
        return first

    def gram(self, weight: Floats) -> Floats:
        size = self.design.columns**2
        return self.total(lambda block: block.design.gram(weight[block.rows]), size)

    def gram_product(self, weight: Floats, vector: Floats) -> Floats:
        return self.total(lambda b: b.design.gram_product(weight[b.rows], vector), len(vector))

    def gram_diagonal(self, weight: Floats) -> Floats:
        return self.total(lambda block: block.design.gram_diagonal(weight[block.rows]))

    def matvec(self, coef: Floats) -> Floats:
        return self.concatenate(lambda block: block.design.matvec(coef))

    def rmatvec(self, residual: Floats) -> Floats:
        if self.design.shares_out_columns:
            return self.design.rmatvec(residual)
        size = len(residual) * self.design.columns
        return self.total(lambda block: block.design.rmatvec(residual[:, block.rows]), size)

    def residuals(self, coef: Floats) -> Floats:
        return self.concatenate(lambda block: block.likelihood.residuals(block.design, coef))

    def margins(self, coef: Floats, with_offset: bool = False) -> Floats:
        return self.concatenate(
            lambda block: block.likelihood.margins(block.design, coef, with_offset)
        )

    def row_curvature(self, coef: Floats) -> Floats:
        return self.concatenate(lambda block: block.likelihood.row_curvature(block.design, coef))

    def margin_gram(self, chosen: Flags) -> Floats:
        counts = [block.likelihood.margin_count for block in self.blocks]
        items = list(zip(self.blocks, np.split(chosen, np.cumsum(counts)[:-1]), strict=True))
        size = (self.likelihood.predictors * self.design.columns) ** 2
        return self.total_over(
            lambda i: i[0].likelihood.margin_gram(i[0].design, i[1]), items, size
        )

    def row_weights(self) -> Floats:
        weight = self.likelihood.weight
        return np.ones(self.design.rows) if weight is None else np.asarray(weight)


@dataclass(frozen=True, eq=False)
class Rows:
    """All the rows of a fit: in memory, on disk or on a cluster.

    Values for each row or margin come as `Partitions` that match `partitions`. Outside memory
    `likelihood` is a stand-in with the same kind and null model, and `class_rows` counts by class.
    """

    partitions: Partitions[Blocks]
    likelihood: Likelihood
    count: int
    columns: int
    row_entries: float
    class_rows: Integers | None = None

    @classmethod
    def of(cls, design: Design, likelihood: Likelihood) -> Rows:
        partitions = InMemory([Blocks(design, likelihood)])
        return cls(partitions, likelihood, design.rows, design.columns, design.row_entries)

    @cached_property
    def size(self) -> int:
        """The number of parameters."""
        return self.likelihood.predictors * self.columns + self.likelihood.extras

    @property
    def entries(self) -> float:
        return self.count * self.row_entries

    @cached_property
    def total_weight(self) -> float:
        weight = self.likelihood.weight
        return float(self.count if weight is None else weight.sum())

    def by_column(self, coef: Floats) -> Floats:
        """A view of the columns' coefficients, with a row per predictor."""
        return coef[: self.size - self.likelihood.extras].reshape(self.likelihood.predictors, -1)

    def places(self, columns: Integers) -> Integers:
        """Where these columns' coefficients, and then the extras, lie among all parameters."""
        slopes = np.add.outer(np.arange(self.likelihood.predictors) * self.columns, columns)
        return np.concatenate([slopes.ravel(), np.arange(-self.likelihood.extras, 0) + self.size])

    def total(self, task: Callable[[Block], Floats], size: int = 1) -> Floats:
        """The sum of `task` over all blocks; each result is a new array of `size` numbers."""
        return self.partitions.total(lambda partition: partition.total(task, size))

    def total_with(self, values: Partitions[Any], task: Callable[[Blocks, Any], Floats]) -> Floats:
        return self.partitions.zip(values).total(lambda pair: task(*pair))

    def weights(self) -> Partitions[Floats]:
        return self.partitions.map(Blocks.row_weights)

    def curvatures(self, coef: Floats) -> Partitions[Floats]:
        """How much each row weighs in the Hessian."""
        return self.partitions.map(lambda partition: partition.row_curvature(coef))

    @cached_property
    def means(self) -> Floats:
        """Each later column's slope on the first: its mean, where the first is the intercept."""
        first = np.eye(1, self.columns)[0]
        sums = self.partitions.total(lambda own: own.gram_product(own.row_weights(), first))
        return sums / sums[0] - first if sums[0] > 0 else np.zeros(len(first))

    def select(self, columns: Integers) -> Rows:
        if len(columns) == self.columns:
            return self
        chosen = self.with_designs(lambda design: design.select(columns))
        if self.partitions.in_memory:
            return chosen
        width = min(self.row_entries, len(columns))
        return replace(chosen, columns=len(columns), row_entries=width)

    def with_designs(self, change: Callable[[Design], Design]) -> Rows:
        return self._of(self.partitions.map(lambda own: Blocks(change(own.design), own.likelihood)))

    def with_likelihoods(self, change: Callable[[Any], Likelihood]) -> Rows:
        rows = self._of(self.partitions.map(lambda own: Blocks(own.design, change(own.likelihood))))
        in_memory = self.partitions.in_memory
        return rows if in_memory else replace(rows, likelihood=change(self.likelihood))

    def in_limit(self, separated: Partitions[Flags]) -> Rows:
        """The rows once these margins have gone to infinity."""
        return self._change_each(separated, lambda likelihood, flags: likelihood.in_limit(flags))

    def reweight(self, factors: Partitions[Floats]) -> Rows:
        return self._change_each(factors, lambda own, x: replace(own, weight=own.weighted(x)))

    def _change_each(
        self, values: Partitions[Any], change: Callable[[Any, Any], Likelihood]
    ) -> Rows:
        pairs = self.partitions.zip(values)
        return self._of(pairs.map(lambda p: Blocks(p[0].design, change(p[0].likelihood, p[1]))))

    def _of(self, partitions: Partitions[Blocks]) -> Rows:
        if not partitions.in_memory:
            return replace(self, partitions=partitions)
        design, likelihood = partitions.whole().design, partitions.whole().likelihood
        return Rows(partitions, likelihood, design.rows, design.columns, design.row_entries)

    @property
    def largest_sample(self) -> int:
        """How many rows may be brought into memory."""
        room = self.partitions.partition_bytes
        return self.count if room is None else 2 * room // (8 * self.columns)

    def sample(self, size: int) -> Rows | None:
        """About `size` rows in memory, reweighted to stand for all, if rows can be sampled."""
        if not isinstance(self.likelihood, ClassLikelihood):
            return None
        rates = self.likelihood.sampling_rates(size, self.class_rows)

        def draw(pair: tuple[Blocks, int]) -> tuple[Design, ClassLikelihood]:
            partition, seed = pair
            rows, likelihood = cast(ClassLikelihood, partition.likelihood).subsample(rates, seed)
            return partition.design.take(rows), likelihood

        return _collect(self.partitions.with_values(range(len(self.partitions))).map(draw))

    def gather_if_few(self, chosen: Partitions[Flags]) -> Rows:
        """The chosen rows in memory, if they are few; otherwise all the rows."""
        if not 0 < chosen.total(np.count_nonzero) <= min(self.count // 2, self.largest_sample):
            return self

        def take(pair: tuple[Blocks, Flags]) -> tuple[Design, Likelihood]:
            rows = np.flatnonzero(pair[1])
            return pair[0].design.take(rows), pair[0].likelihood.take(rows)

        return _collect(self.partitions.zip(chosen).map(take))

    def gather(self) -> Rows:
        """All the rows in memory: for when they are known to be few."""
        if self.partitions.in_memory:
            return self
        return _collect(self.partitions.map(lambda own: (own.design, own.likelihood)))


def _collect(partitions: Partitions[tuple[Design, Any]]) -> Rows:
    if partitions.in_memory:
        return Rows.of(*partitions.whole())
    columns, likelihoods = zip(*partitions.each(lambda p: (p[0].toarray().T, p[1])), strict=True)
    return Rows.of(design_of(np.hstack(columns).T), likelihoods[0].concatenate(likelihoods))
