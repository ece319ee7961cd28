"""A seeded train-test split, stratified by class, that keeps groups of rows whole.

A group is a cluster or a matched set. "Stratum" in this module always means a sampling stratum:
the units that share a class, and never the matched sets of `--strata`.

The split is the same however the rows are partitioned. Beyond memory it takes about a byte a row.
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

# Each row's position among its partition's distinct values, or -1, and those values.
_Coded: TypeAlias = "tuple[Integers, pd.Index[Any]]"
# A partition's outcomes, and its groups if there are any.
Keys: TypeAlias = "tuple[pd.Series[Any], pd.Series[Any] | None]"


class Split(NamedTuple):
    """The rows to fit on and those held out. Both keep their positions in the file."""

    rest: Partitions[pd.DataFrame]
    held: Partitions[pd.DataFrame]
    n_rest: int
    n_held: int


def split(
    frames: Partitions[pd.DataFrame], keys: Callable[[pd.DataFrame], Keys], share: float, seed: int
) -> Split:
    """Hold out `share` of the rows, but never one without an outcome or a group.

    Rows, or groups, are drawn within the rarest class that each contains. Every such sampling
    stratum keeps one to fit on and, if it has two, gives one to test on.
    """
    units = _Units(frames.map(lambda frame: [_factorize(x) for x in keys(frame) if x is not None]))
    shuffled = _permute(units.count, seed, frames.in_memory)
    strata, drawn = units.strata(), units.n_strata
    _draw(strata, shuffled, share, drawn)
    held_bits = [np.packbits((strata[unit] == drawn) & known) for _, unit, known in units]
    n_held = sum(int(np.bitwise_count(own).sum()) for own in held_bits)
    with_bits = frames.with_values(held_bits)
    rest, held = (with_bits.map(partial(_take_side, is_held)) for is_held in (False, True))
    return Split(rest, held, sum(units.lengths) - n_held, n_held)


def _take_side(is_held: bool, partition: tuple[pd.DataFrame, NDArray[np.uint8]]) -> pd.DataFrame:
    frame, held_bits = partition
    is_taken: Flags = np.unpackbits(held_bits, count=len(frame)) == is_held
    return frame[is_taken].rename_axis(FILE_POSITION)


def _factorize(column: "pd.Series[Any]") -> _Coded:
    codes, values = pd.factorize(column)
    # All partitions share their categories, so the codes stand for them.
    return codes, pd.Index(values.codes if isinstance(values, pd.CategoricalIndex) else values)


class _Numbering:
    """Numbers for values, in the order in which they first appear in any partition."""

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
    """The sampling units: groups or, without them, rows."""

    def __init__(self, coded: Partitions[list[_Coded]]) -> None:
        self._coded, self.lengths = coded.persist(lambda own: len(own[0][0]))
        self._classes, self._groups = _Numbering(), _Numbering()
        sizes, self.count = np.zeros(0, np.intp), 1
        for classes, units, known in self:
            earlier, sizes = sizes, np.bincount(classes[known], None, len(self._classes.values))
            sizes[: len(earlier)] += earlier
            self.count = max(self.count, int(units.max(initial=0)) + 1)
        self._rarity = sizes.argsort(kind="stable").argsort()
        # The last stratum is of the units with no outcome.
        self.n_strata = len(sizes) + 1

    def __iter__(self) -> Iterator[tuple[Integers, Integers, Flags]]:
        """For each partition: its rows' classes and units, and whether both are known."""
        first = 0
        for outcome, *group in self._coded.results(list):
            classes = self._classes(outcome)
            units = self._groups(*group) if group else first + np.arange(len(classes))
            first += len(classes)
            yield classes, units, (classes >= 0) & (units >= 0)

    def strata(self) -> Integers:
        """Each unit's sampling stratum, in the narrowest type that also holds `n_strata`."""
        strata = np.full(self.count, self.n_strata - 1, np.min_scalar_type(self.n_strata))
        for classes, units, known in self:
            np.minimum.at(strata, units[known], self._rarity[classes[known]].astype(strata.dtype))
        return strata


def _runs(count: int) -> list[slice]:
    return [slice(first, min(first + _RUN, count)) for first in range(0, count, _RUN)]


def _permute(count: int, seed: int, in_memory: bool) -> Iterable[Integers]:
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
