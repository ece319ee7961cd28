"""A seeded split of the rows that keeps the share of each class, and keeps clusters whole.

The split is the same however the rows are cut into parts. Beyond memory it takes about a byte
for each row.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from logitkit.arrays import Flags, Integers
from logitkit.partitions import Partitions
from logitkit.partitions.disk import Spool
from logitkit.sources.table import FILE_POSITION

_RUN = 2**17

# Each row's position among its part's distinct values, or -1, and those values.
_Coded: TypeAlias = "tuple[Integers, pd.Index[Any]]"
# A part's outcomes, and its clusters if there are any.
Keys: TypeAlias = "tuple[pd.Series[Any], pd.Series[Any] | None]"


class Split(NamedTuple):
    """The rows to fit on keep their positions, by which a report names the influential ones."""

    rest: Partitions[pd.DataFrame]
    held: Partitions[pd.DataFrame]
    n_rest: int
    n_held: int


def split(
    frames: Partitions[pd.DataFrame], keys: Callable[[pd.DataFrame], Keys], share: float, seed: int
) -> Split:
    """A row without an outcome or a cluster is never held out.

    Rows, or clusters, are drawn within the rarest class that each contains. Every such stratum
    keeps one to fit on and, if it has two, gives one to test on.
    """
    units = _Units(frames.map(lambda frame: [_coded(x) for x in keys(frame) if x is not None]))
    shuffled = _shuffled(units.count, seed, frames.in_memory)
    strata, drawn = units.strata(), units.n_strata
    _draw(strata, shuffled, share, drawn)
    marks = [np.packbits((strata[unit] == drawn) & known) for _, unit, known in units]
    n_held = sum(int(np.bitwise_count(own).sum()) for own in marks)
    marked = frames.with_values(marks)
    rest, held = (marked.map(partial(_side, is_held)) for is_held in (False, True))
    return Split(rest, held, sum(units.lengths) - n_held, n_held)


def _side(is_held: bool, part: tuple[pd.DataFrame, NDArray[np.uint8]]) -> pd.DataFrame:
    frame, marks = part
    is_taken: Flags = np.unpackbits(marks, count=len(frame)) == is_held
    return frame[is_taken].rename_axis(FILE_POSITION)


def _coded(column: "pd.Series[Any]") -> _Coded:
    codes, values = pd.factorize(column)
    # All parts share their categories, so the codes stand for them.
    return codes, pd.Index(values.codes if isinstance(values, pd.CategoricalIndex) else values)


class _Numbering:
    """Numbers for values, in the order in which they first appear in any part."""

    def __init__(self) -> None:
        self.values: pd.Index[Any] = pd.Index([], dtype=np.int64)

    def __call__(self, coded: _Coded) -> Integers:
        codes, values = coded
        numbers = self.values.get_indexer(values)
        if (is_new := numbers < 0).any():
            numbers[is_new] = len(self.values) + np.arange(np.count_nonzero(is_new))
            self.values = self.values.append(values[is_new]) if len(self.values) else values
        return np.append(numbers, -1)[codes]


class _Units:
    """What is drawn: clusters or, without them, rows."""

    def __init__(self, coded: Partitions[list[_Coded]]) -> None:
        self._coded, self.lengths = coded.persist(lambda own: len(own[0][0]))
        self._classes, self._clusters = _Numbering(), _Numbering()
        sizes, self.count = np.zeros(0, np.intp), 1
        for classes, units, known in self:
            earlier, sizes = sizes, np.bincount(classes[known], None, len(self._classes.values))
            sizes[: len(earlier)] += earlier
            self.count = max(self.count, int(units.max(initial=0)) + 1)
        self._rarity = sizes.argsort(kind="stable").argsort()
        # The last stratum is of the units with no outcome.
        self.n_strata = len(sizes) + 1

    def __iter__(self) -> Iterator[tuple[Integers, Integers, Flags]]:
        """For each part: its rows' classes and units, and whether both are known."""
        first = 0
        for outcome, *cluster in self._coded.results(list):
            classes = self._classes(outcome)
            units = self._clusters(*cluster) if cluster else first + np.arange(len(classes))
            first += len(classes)
            yield classes, units, (classes >= 0) & (units >= 0)

    def strata(self) -> Integers:
        """Each unit's, in the narrowest type that can also hold `n_strata`."""
        strata = np.full(self.count, self.n_strata - 1, np.min_scalar_type(self.n_strata))
        for classes, units, known in self:
            np.minimum.at(strata, units[known], self._rarity[classes[known]].astype(strata.dtype))
        return strata


def _runs(count: int) -> list[slice]:
    return [slice(first, min(first + _RUN, count)) for first in range(0, count, _RUN)]


def _shuffled(count: int, seed: int, in_memory: bool) -> Iterable[Integers]:
    """`permutation(count)` of the seed, in runs.

    A shuffle makes the same swaps whatever it moves. So beyond memory the positions are shuffled
    one byte at a time, and each byte is put on disk until all are known.
    """
    if in_memory:
        return [np.random.default_rng(seed).permutation(count)]
    spool, digits, stored = Spool(), np.empty(count, np.uint8), {}
    for shift in range(0, count.bit_length(), 8):
        for run in _runs(count):
            digits[run] = (np.arange(run.start, run.stop) >> shift) & 255
        np.random.default_rng(seed).shuffle(digits)
        stored[shift] = [spool.add(digits[run]) for run in _runs(count)]
    return (
        np.sum([loads[k]().astype(np.intp) << shift for shift, loads in stored.items()], axis=0)
        for k in range(len(_runs(count)))
    )


def _draw(strata: Integers, shuffled: Iterable[Integers], share: float, drawn: int) -> None:
    """Overwrite with `drawn` the units of each stratum that come first in `shuffled`."""
    sizes = np.sum([np.bincount(strata[run], None, drawn) for run in _runs(len(strata))], axis=0)
    wanted = np.minimum(np.maximum(np.rint(share * sizes), 1), sizes - 1)
    for units in shuffled:
        own = strata[units]
        counts = np.bincount(own, None, drawn)
        place_in_stratum = np.arange(len(units)) - np.repeat(counts.cumsum() - counts, counts)
        ordered = units[own.argsort(kind="stable")]
        strata[ordered[place_in_stratum < np.repeat(wanted, counts)]] = drawn
        wanted -= counts
