"""Counting a column's distinct values exactly, even if they are too many to hold."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from logitkit.partitions import Partitions
from logitkit.partitions.hashing import group_by_hash
from logitkit.sources.types.counts import HELD_BYTES, RunningCounts, ValueCounts
from logitkit.sources.types.levels import DictionaryColumn, encode_cells

SAMPLED_LEVELS = 200


class Cardinality(NamedTuple):
    """How many distinct values a column has."""

    levels: int
    singles: int
    """How many of the levels are on one row only."""
    sample: list[str]
    """Some levels, in order, from the first."""


def count_distinct(column: "pd.Series[Any]") -> ValueCounts:
    """Count each number or plain string in a column, leaving out missing values."""
    present = column.dropna()
    if column.dtype.kind in "iuf":
        # Adding zero makes one value of 0.0 and -0.0.
        values = encode_cells(pa.array(present.to_numpy(np.float64) + 0.0))
    else:
        values = encode_cells(pa.table({"text": present}).column(0).combine_chunks())
    return ValueCounts.of(DictionaryColumn(values.dictionary, values.indices.to_numpy()))


class CardinalityCounter:
    """Adds up value counts while they are small, and beyond that groups by hash on disk."""

    def __init__(self, frames: Partitions[pd.DataFrame], name: str) -> None:
        self._frames, self._name = frames, name
        self._counts = RunningCounts(None if frames.in_memory else _forget)
        self._bytes = 0

    def add(self, tally: ValueCounts) -> None:
        self._bytes += tally.nbytes
        if self._counts.is_complete:
            self._counts.add(tally)

    def total(self) -> Cardinality:
        total = self._counts.total()
        if self._counts.is_complete:
            return _summarise(total, SAMPLED_LEVELS)
        count = 1 + self._bytes // max((self._frames.partition_bytes or 0) // 2, HELD_BYTES)
        groups = self._frames.shuffle(partial(_by_hash, self._name, count), count)
        sampled = -(-SAMPLED_LEVELS // count)
        found = groups.each(lambda tallies: _summarise(ValueCounts.total(tallies), sampled))
        sample = sorted(level for own in found for level in own.sample)
        return Cardinality(
            sum(own.levels for own in found), sum(own.singles for own in found), sample
        )


def _forget(tally: ValueCounts) -> ValueCounts:
    return tally.take(np.arange(0))


def _summarise(tally: ValueCounts, sampled: int) -> Cardinality:
    levels, sample = len(tally.values), []
    if not pa.types.is_floating(tally.values.type):
        order = pc.sort_indices(tally.values)
        sample = tally.values.take(order[:: max(1, levels // sampled)]).to_pylist()
    return Cardinality(levels, int((tally.rows == 1).sum()), sample)


def _by_hash(name: str, count: int, frame: pd.DataFrame) -> list[ValueCounts]:
    tally = count_distinct(frame[name])
    groups = group_by_hash(tally.values.to_numpy(zero_copy_only=False), count)
    return [tally.take(entries) for entries in groups]


def count_levels(dtype: pd.CategoricalDtype, counts: NDArray[np.int64]) -> Cardinality:
    """The cardinality of a factor, from the rows that each of its levels has."""
    seen = np.flatnonzero(counts)
    sample = dtype.categories[seen[:: max(1, len(seen) // SAMPLED_LEVELS)]]
    return Cardinality(len(seen), int((counts == 1).sum()), [*map(str, sample)])
