"""Value counts of a text column, added up over its partitions in bounded memory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from logitkit.sources.types.levels import DictionaryColumn, encode_cells

_NOWHERE = 2**62
# What may be held of one column's values when they need not all be known.
HELD_BYTES = 2**21


@dataclass(frozen=True)
class ValueCounts(DictionaryColumn):
    """A column in summary: value i is on `rows[i]` rows, of which the first is `firsts[i]`."""

    rows: NDArray[np.int64]
    firsts: NDArray[np.int64]

    @classmethod
    def from_values(
        cls, values: pa.Array, rows: NDArray[np.int64], firsts: NDArray[np.int64]
    ) -> Self:
        return cls(values, np.arange(len(values), dtype=np.int32), rows, firsts)

    @classmethod
    def of(cls, column: DictionaryColumn) -> Self:
        firsts = np.full(len(column.values), _NOWHERE)
        np.minimum.at(firsts, column.codes, np.arange(len(column.codes)))
        return cls.from_values(column.values, column.counts(), firsts)

    @classmethod
    def total(cls, tallies: Sequence[Self]) -> Self:
        """Add up several counts. Values stay in order of first appearance."""
        values = encode_cells(pa.concat_arrays([tally.values for tally in tallies]))
        codes, count = values.indices.to_numpy(), len(values.dictionary)
        rows, firsts = np.zeros(count, np.int64), np.full(count, _NOWHERE)
        np.add.at(rows, codes, np.concatenate([tally.rows for tally in tallies]))
        np.minimum.at(firsts, codes, np.concatenate([tally.firsts for tally in tallies]))
        return cls.from_values(values.dictionary, rows, firsts)

    @property
    def nbytes(self) -> int:
        return int(self.values.nbytes) + 20 * len(self.values)

    def counts(self) -> NDArray[np.int64]:
        return self.rows

    def first(self, among: NDArray[np.bool_]) -> tuple[int, str]:
        entry = int(np.argmin(np.where(among, self.firsts, 2 * _NOWHERE - 1)))
        return int(self.firsts[entry]), self.values[entry].as_py()

    def take(self, entries: NDArray[np.intp]) -> Self:
        return self.from_values(self.values.take(entries), self.rows[entries], self.firsts[entries])

    def abridge(self, kinds: NDArray[np.int64], most: int) -> Self:
        """Keep the first `most` values of each kind. The very first takes the others' rows."""
        order = np.lexsort((self.firsts, kinds))
        _, starts, sizes = np.unique(kinds[order], return_index=True, return_counts=True)
        dropped = np.arange(len(order)) - np.repeat(starts, sizes) >= most
        rows = self.rows.copy()
        rows[order[starts]] += np.add.reduceat(rows[order] * dropped, starts)
        return self.from_values(self.values, rows, self.firsts).take(np.sort(order[~dropped]))


class RunningCounts:
    """A running total of value counts. When it passes `HELD_BYTES`, `shorten` cuts it down."""

    def __init__(self, shorten: Callable[[ValueCounts], ValueCounts] | None = None) -> None:
        self.is_complete = True
        self._shorten = shorten
        self._tallies: list[ValueCounts] = []
        self._bytes = 0

    def __bool__(self) -> bool:
        return bool(self._tallies)

    def add(self, tally: ValueCounts, start: int = 0) -> None:
        self._tallies.append(replace(tally, firsts=tally.firsts + start))
        self._bytes += tally.nbytes
        # Adding up only when the pile has doubled keeps the time linear.
        if self._bytes > 2 * self._tallies[0].nbytes:
            self.total()

    def total(self) -> ValueCounts:
        total = ValueCounts.total(self._tallies)
        if self._shorten and total.nbytes > HELD_BYTES:
            total, self.is_complete = self._shorten(total), False
        self._tallies, self._bytes = [total], total.nbytes
        return total
