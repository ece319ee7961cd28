"""The distinct values of a column, gathered part by part."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from logitkit.sources.types.levels import Coded, encoded

_NOWHERE = 2**62
# What may be held of one column's values when they need not all be known.
HELD_BYTES = 2**21


@dataclass(frozen=True)
class Tally(Coded):
    """Stands in for a long column: value i is on `rows[i]` rows, the first being `firsts[i]`."""

    rows: NDArray[np.int64]
    firsts: NDArray[np.int64]

    @classmethod
    def listing(cls, values: pa.Array, rows: NDArray[np.int64], firsts: NDArray[np.int64]) -> Self:
        return cls(values, np.arange(len(values), dtype=np.int32), rows, firsts)

    @classmethod
    def of(cls, column: Coded) -> Self:
        firsts = np.full(len(column.values), _NOWHERE)
        np.minimum.at(firsts, column.codes, np.arange(len(column.codes)))
        return cls.listing(column.values, column.counts(), firsts)

    @classmethod
    def total(cls, tallies: Sequence[Self]) -> Self:
        """With each value once, in order of appearance."""
        values = encoded(pa.concat_arrays([tally.values for tally in tallies]))
        codes, count = values.indices.to_numpy(), len(values.dictionary)
        rows, firsts = np.zeros(count, np.int64), np.full(count, _NOWHERE)
        np.add.at(rows, codes, np.concatenate([tally.rows for tally in tallies]))
        np.minimum.at(firsts, codes, np.concatenate([tally.firsts for tally in tallies]))
        return cls.listing(values.dictionary, rows, firsts)

    @property
    def nbytes(self) -> int:
        return int(self.values.nbytes) + 20 * len(self.values)

    def counts(self) -> NDArray[np.int64]:
        return self.rows

    def first(self, among: NDArray[np.bool_]) -> tuple[int, str]:
        entry = int(np.argmin(np.where(among, self.firsts, 2 * _NOWHERE - 1)))
        return int(self.firsts[entry]), self.values[entry].as_py()

    def taken(self, entries: NDArray[np.intp]) -> Self:
        return self.listing(self.values.take(entries), self.rows[entries], self.firsts[entries])

    def abridged(self, kinds: NDArray[np.int64], most: int) -> Self:
        """With the first `most` values of each kind, the very first taking the others' rows."""
        order = np.lexsort((self.firsts, kinds))
        _, starts, sizes = np.unique(kinds[order], return_index=True, return_counts=True)
        dropped = np.arange(len(order)) - np.repeat(starts, sizes) >= most
        rows = self.rows.copy()
        rows[order[starts]] += np.add.reduceat(rows[order] * dropped, starts)
        return self.listing(self.values, rows, self.firsts).taken(np.sort(order[~dropped]))


class Census:
    """A running total of tallies. Whenever it passes `HELD_BYTES`, `shorten` cuts it down."""

    def __init__(self, shorten: Callable[[Tally], Tally] | None = None) -> None:
        self.is_complete = True
        self._shorten = shorten
        self._tallies: list[Tally] = []
        self._bytes = 0

    def __bool__(self) -> bool:
        return bool(self._tallies)

    def add(self, tally: Tally, start: int = 0) -> None:
        self._tallies.append(replace(tally, firsts=tally.firsts + start))
        self._bytes += tally.nbytes
        # Adding up only when the pile has doubled keeps the time linear.
        if self._bytes > 2 * self._tallies[0].nbytes:
            self.total()

    def total(self) -> Tally:
        total = Tally.total(self._tallies)
        if self._shorten and total.nbytes > HELD_BYTES:
            total, self.is_complete = self._shorten(total), False
        self._tallies, self._bytes = [total], total.nbytes
        return total
