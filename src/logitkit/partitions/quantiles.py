"""Exact quantiles of partitioned finite numbers in bounded memory, by radix selection.

A pass totals the weight of the values that share their leading bits, using as many bits as a
bounded histogram has room for. The next looks only inside the bins that hold the wanted ranks,
until each of those holds one value. Two passes are usual, and one if the distinct values fit.
Each routine is a generator that yields what it needs from a pass, so that several can share one.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from logitkit.arrays import Floats
from logitkit.partitions.base import Partitions
from logitkit.partitions.hashing import group_by_hash
from logitkit.partitions.multipass import Multipass, Reduction, apply_to, fold, gather, run_passes

# Values, and their weights or None.
Weighted: TypeAlias = tuple[Floats, Floats | None]

# The least must be several times the number of ranks wanted, or a pass might narrow nothing.
_LEAST_BINS, _MOST_BINS = 2**12, 2**17


def quantiles(shares: Floats, partition_bytes: int | None) -> Multipass[Floats]:
    """R's default (type 7) quantiles of partitions `(x, weight)`, where weights count repeats.

    `shares` are the probabilities. `partition_bytes` bounds the histogram, unless it is None.
    The result does not depend on the partitioning if the weights come from `round_for_exact_sums`.
    """
    histogram = yield from _make_histogram(shares, partition_bytes)
    ranks, fraction = _ranks(histogram.weight.sum(), shares)
    while True:
        ends = np.cumsum(histogram.weight)
        bins = np.searchsorted(ends, ranks, side="right").clip(max=len(ends) - 1)
        if np.array_equal(histogram.low[bins], histogram.high[bins]):
            return _interpolate(histogram.low[bins], fraction)
        wanted, own = np.unique(bins, return_inverse=True)
        ranks = ranks - (ends[wanted] - np.cumsum(histogram.weight[wanted]))[own]
        inside = partial(_inside, histogram.low[wanted], histogram.high[wanted])
        histogram = yield from apply_to(inside, _make_histogram(shares, partition_bytes))


def distinct_quantiles(shares: Floats, partition_bytes: int | None) -> Multipass[Floats]:
    """The quantiles of the distinct values, of partitions that are arrays."""
    histogram = yield from apply_to(lambda x: (x, None), _make_histogram(shares, partition_bytes))
    if np.array_equal(histogram.low, histogram.high):
        ranks, fraction = _ranks(len(histogram.low), shares)
        return _interpolate(histogram.low.take(ranks.astype(np.intp), mode="clip"), fraction)
    values: list[Floats] = yield [_Distinct(np.unique, shares, int(histogram.weight.sum()))]
    return values[0]


def round_for_exact_sums(weight: Floats, total: float) -> Floats:
    """The weights, rounded in the last place of their `total`, so that every sum is exact."""
    unit = 2 * math.ulp(1.5 * total)
    return np.asarray(np.rint(weight / unit) * unit)


@dataclass(frozen=True)
class _Histogram:
    """Ascending bins, each of the values that differ only in their last `shift` bits."""

    low: Floats
    high: Floats
    weight: Floats
    shift: int
    max_bins: int | None

    @classmethod
    def of(cls, partition: Weighted, max_bins: int | None) -> _Histogram:
        x, weight = partition
        if weight is None:
            x, weight = np.sort(x), np.ones(len(x))
        else:
            order = np.argsort(x)
            x, weight = x[order], weight[order]
        x += 0.0  # turns -0.0 into 0.0
        return cls(x, x, weight, 0, max_bins)._merge_bins()

    def __add__(self, other: _Histogram) -> _Histogram:
        low = np.r_[self.low, other.low]
        order = np.argsort(low, kind="stable")
        high, weight = np.r_[self.high, other.high], np.r_[self.weight, other.weight]
        shift = max(self.shift, other.shift)
        joined = _Histogram(low[order], high[order], weight[order], shift, self.max_bins)
        return joined._merge_bins()

    def _merge_bins(self) -> _Histogram:
        bits, shift = self.low.view(np.uint64), self.shift
        changes = bits[1:] ^ bits[:-1]
        if self.max_bins is not None and len(bits) > self.max_bins:
            shift = max(
                shift, int(np.partition(changes, -self.max_bins)[-self.max_bins]).bit_length()
            )
        is_apart = changes >= 1 << shift
        if is_apart.all():
            return self
        starts = np.flatnonzero(np.r_[True, is_apart])
        high, weight = np.maximum.reduceat(self.high, starts), np.add.reduceat(self.weight, starts)
        return _Histogram(self.low[starts], high, weight, shift, self.max_bins)


def _make_histogram(shares: Floats, partition_bytes: int | None) -> Multipass[_Histogram]:
    max_bins = None
    if partition_bytes is not None:
        max_bins = max(min(partition_bytes // 24, _MOST_BINS), _LEAST_BINS, 8 * len(shares))
    return fold(partial(_Histogram.of, max_bins=max_bins), operator.add)


def _ranks(total: float, shares: Floats) -> tuple[Floats, Floats]:
    """The ranks below the shares and then those above, and how far between them each share is."""
    place = (total - 1) * shares
    # A share that stands for a whole rank must give that very value, or tied knots would differ.
    is_whole = np.abs(place - np.rint(place)) <= 4 * math.ulp(total)
    rank, fraction = np.divmod(np.where(is_whole, np.rint(place), place), 1)
    return np.r_[rank, rank + 1], fraction


def _interpolate(values: Floats, fraction: Floats) -> Floats:
    low, high = values.reshape(2, -1)
    return np.asarray(low + fraction * (high - low))


def _inside(low: Floats, high: Floats, partition: Weighted) -> Weighted:
    x, weight = partition
    before = np.searchsorted(low, x, side="right") - 1
    is_inside = (before >= 0) & (x <= high[before])
    return x[is_inside], None if weight is None else weight[is_inside]


@dataclass(frozen=True)
class _Distinct(Reduction):
    """Quantiles of distinct values. Equal values must meet, so they are shuffled by their hash."""

    shares: Floats
    rows: int

    @staticmethod
    def compute(partitions: Partitions[Any], reductions: Sequence[_Distinct]) -> list[Any]:
        assert partitions.partition_bytes is not None
        size = max(partitions.partition_bytes // 16, _LEAST_BINS)
        count = math.ceil(sum(r.rows for r in reductions) / size)
        groups = partitions.shuffle(
            partial(_split_by_hash, [r.task for r in reductions], count), count
        )
        routines = [
            apply_to(
                partial(_join_distinct, number),
                quantiles(reduction.shares, partitions.partition_bytes),
            )
            for number, reduction in enumerate(reductions)
        ]
        return run_passes(gather(*routines), groups)


def _split_by_hash(
    tasks: Sequence[Callable[[Any], Floats]], count: int, partition: object
) -> list[tuple[Floats, ...]]:
    pieces = []
    for task in tasks:
        x = task(partition) + 0.0  # turns -0.0 into 0.0
        pieces.append([x[rows] for rows in group_by_hash(x, count)])
    return list(zip(*pieces, strict=True))


def _join_distinct(number: int, group: Sequence[Sequence[Floats]]) -> Weighted:
    return np.unique(np.concatenate([pieces[number] for pieces in group])), None
