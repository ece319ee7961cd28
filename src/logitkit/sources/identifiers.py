"""Counting a column's distinct values exactly, even if they are too many to hold."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from logitkit.messages import quote
from logitkit.partitions import Partitions
from logitkit.sources.types.counts import HELD_BYTES, Census, Tally
from logitkit.sources.types.disguises import (
    TIMES,
    find_date,
    find_measurement,
    is_declared,
    make_measurements_error,
    named_as_identifier,
    words_of,
)
from logitkit.sources.types.levels import Coded, encoded, level_counts

SAMPLED_LEVELS = 200


class Variety(NamedTuple):
    levels: int
    singles: int
    """How many of the levels are on one row only."""
    sample: list[str]
    """Some levels, in order, from the first."""


def tally_of(column: "pd.Series[Any]") -> Tally:
    """Of the numbers or plain strings that are present."""
    present = column.dropna()
    if column.dtype.kind in "iuf":
        # Adding zero makes one value of 0.0 and -0.0.
        values = encoded(pa.array(present.to_numpy(np.float64) + 0.0))
    else:
        values = encoded(pa.table({"text": present}).column(0).combine_chunks())
    return Tally.of(Coded(values.dictionary, values.indices.to_numpy()))


class VarietyCount:
    """Adds up tallies while they are small. After that, it groups equal values on disk."""

    def __init__(self, frames: Partitions[pd.DataFrame], name: str) -> None:
        self._frames, self._name = frames, name
        self._census = Census(None if frames.in_memory else _forgotten)
        self._bytes = 0

    def add(self, tally: Tally) -> None:
        self._bytes += tally.nbytes
        if self._census.is_complete:
            self._census.add(tally)

    def total(self) -> Variety:
        total = self._census.total()
        if self._census.is_complete:
            return _summarise(total, SAMPLED_LEVELS)
        count = 1 + self._bytes // max((self._frames.partition_bytes or 0) // 2, HELD_BYTES)
        groups = self._frames.shuffle(partial(_by_hash, self._name, count), count)
        sampled = -(-SAMPLED_LEVELS // count)
        found = groups.each(lambda tallies: _summarise(Tally.total(tallies), sampled))
        sample = sorted(level for own in found for level in own.sample)
        return Variety(sum(own.levels for own in found), sum(own.singles for own in found), sample)


def _forgotten(tally: Tally) -> Tally:
    return tally.taken(np.arange(0))


def _summarise(tally: Tally, sampled: int) -> Variety:
    levels, sample = len(tally.values), []
    if not pa.types.is_floating(tally.values.type):
        order = pc.sort_indices(tally.values)
        sample = tally.values.take(order[:: max(1, levels // sampled)]).to_pylist()
    return Variety(levels, int((tally.rows == 1).sum()), sample)


def _by_hash(name: str, count: int, frame: pd.DataFrame) -> list[Tally]:
    tally = tally_of(frame[name])
    hashes = pd.util.hash_array(tally.values.to_numpy(zero_copy_only=False), categorize=False)
    groups = (hashes % count).astype(np.intp)
    ends = np.cumsum(np.bincount(groups, minlength=count))[:-1]
    return [tally.taken(entries) for entries in np.split(np.argsort(groups), ends)]


# Dates written as 20240131, and as a spreadsheet's count of days.
_DATE_RANGES = ((19000101, 21001231), (10_000, 60_000))
# As the words of a name. R calls an unnamed column ...1, and a file without a header has V1.
_COUNTER_NAMES = re.compile(
    r"|1|v1|unnamed \d+|index( level \d+)?|level 0|idx|obs|seq|serial|case|subject|record"
    r"|(row|line|obs|sl?|sr)? ?(no|nr|num|number|names?|index|idx)?"
)
_SERIAL_WORDS = ("no", "nr", "num", "number", "key")
# Below this many rows, a real factor may well have a level for nearly every row.
_ENOUGH_ROWS = 20


class _Sight(NamedTuple):
    """What some rows show of a column. Only what its name and type call for is filled in."""

    rows: int
    levels: tuple[pd.CategoricalDtype, NDArray[np.int64]] | None = None
    is_text: bool = False
    whole_numbers: tuple[float, float, float] | None = None
    """The first, least and greatest, if all are whole and the name is suspect."""

    def then(self, later: "_Sight") -> "_Sight":
        if not (self.rows and later.rows):
            return self if self.rows else later
        levels = whole = None
        if self.levels and later.levels:
            levels = self.levels[0], self.levels[1] + later.levels[1]
        if (one := self.whole_numbers) and (other := later.whole_numbers):
            whole = one[0], min(one[1], other[1]), max(one[2], other[2])
        return _Sight(self.rows + later.rows, levels, self.is_text, whole)


def find_unfit_columns(
    frames: Partitions[pd.DataFrame], names: Iterable[str], held_out: int = 0
) -> dict[str, str]:
    """Those of these columns, in frames from `Table.parts`, that no model should take unasked.

    Each name maps to a reason that follows "it is", such as "a date, such as '2024-01-31'".
    Pass only the candidate predictors: not the target, nor columns the user asked for by name.
    Measurements held as text are refused, since a model would miss them. `held_out` rows of the
    table are not among the frames.
    """
    sights = {name: _Sight(0) for name in names}
    counts = {name: VarietyCount(frames, name) for name in sights}
    for found in frames.results(partial(_look, list(sights))) if sights else ():
        for name, (sight, tally) in found.items():
            sights[name] = sights[name].then(sight)
            if tally is not None:
                counts[name].add(tally)
    reasons = {
        name: _why_unfit(name, sight, counts[name].total, held_out)
        for name, sight in sights.items()
    }
    return {name: reason for name, reason in reasons.items() if reason}


def why_levels_unfit(
    name: str, dtype: pd.CategoricalDtype, counts: NDArray[np.int64]
) -> str | None:
    if not counts.any():
        return "empty"
    return _why_text(name, int(counts.sum()), _variety(dtype, counts), bool(dtype.ordered))


def _variety(dtype: pd.CategoricalDtype, counts: NDArray[np.int64]) -> Variety:
    seen = np.flatnonzero(counts)
    sample = dtype.categories[seen[:: max(1, len(seen) // SAMPLED_LEVELS)]]
    return Variety(len(seen), int((counts == 1).sum()), [*map(str, sample)])


def _look(names: Sequence[str], frame: pd.DataFrame) -> dict[str, tuple[_Sight, Tally | None]]:
    return {name: _sight(name, frame[name]) for name in names}


def _sight(name: str, column: "pd.Series[Any]") -> tuple[_Sight, Tally | None]:
    rows = int(column.count())
    if isinstance(column.dtype, pd.StringDtype):
        return _Sight(rows, is_text=True), tally_of(column)
    if column.dtype.kind not in "iuf":
        levels = pd.Categorical(column)
        return _Sight(rows, (levels.dtype, level_counts(levels))), None
    if rows and any(_suspicions(name)):
        values = column.dropna().to_numpy(np.float64)
        if (values == np.trunc(values)).all():
            ends = values[0], values.min(), values.max()
            return _Sight(rows, whole_numbers=ends), tally_of(column)
    return _Sight(rows), None


def _why_unfit(
    name: str, sight: _Sight, variety: Callable[[], Variety], held_out: int
) -> str | None:
    if not sight.rows:
        return "empty"
    if sight.levels or sight.is_text:
        dtype = sight.levels[0] if sight.levels else None
        found = _variety(*sight.levels) if sight.levels else variety()
        if dtype is not None and dtype.categories.name == TIMES:
            return f"a date, such as {quote(found.sample[0])}"
        # Bare digits that seldom repeat are as likely to be an identifier.
        amount = find_measurement(name, found.sample, found.levels, sight.rows)
        if amount and not (amount.isdecimal() or is_declared(dtype)):
            raise make_measurements_error(name, amount, found.levels)
        return _why_text(name, sight.rows, found, bool(dtype and dtype.ordered))
    if sight.whole_numbers:
        return _why_numbers(name, sight.rows, sight.whole_numbers, variety().levels, held_out)
    return None


def _suspicions(name: str) -> tuple[bool, bool, bool, bool]:
    """Whether the name is that of an identifier, a counter, a serial number and a date."""
    words = words_of(name)
    counter = _COUNTER_NAMES.fullmatch(" ".join(words)) is not None
    numbered = bool(words) and (words[-1] in _SERIAL_WORDS or words[-1].endswith("id"))
    dated = bool({"date", "dob"} & {*words[:1], *words[-1:]}) and "to" not in words
    return named_as_identifier(name), counter, numbered, dated


def _why_numbers(
    name: str, rows: int, ends: tuple[float, float, float], distinct: int, held_out: int
) -> str | None:
    """Values alone cannot tell a row number from a dose or a year, so the name must agree."""
    identifier, counter, numbered, dated = _suspicions(name)
    words, (first, least, greatest) = words_of(name), ends
    if dated and any(low <= least and greatest <= high for low, high in _DATE_RANGES):
        return f"a date, such as '{first:.0f}'"
    span = greatest - least + 1
    consecutive = span <= rows + held_out
    is_long = least >= 10**6 and name.lower().endswith(_SERIAL_WORDS)
    serial = numbered and rows >= _ENOUGH_ROWS and (consecutive or is_long)
    # Rows may have been removed. Within so short a span, chance would still repeat a measurement.
    is_dense = consecutive or rows**2 > 20 * span
    row_label = counter and (is_dense or not {"unnamed", "row", "level"}.isdisjoint(words))
    if distinct == rows > 2 and (identifier or serial or row_label):
        return "an identifier: every row has its own number"
    if identifier and distinct > _ENOUGH_ROWS:
        return f"an identifier, by its name and its {distinct:,} different numbers"
    return None


def _why_text(name: str, rows: int, variety: Variety, is_ordered: bool) -> str | None:
    levels, singles, sample = variety
    if date := find_date(sample, levels):
        return f"a date, such as {quote(date)}"
    if is_ordered:
        return None
    identifier = named_as_identifier(name)
    thin = rows >= _ENOUGH_ROWS and levels > rows / 2 and (levels > 30 or levels > 0.9 * rows)
    # A comment field that mostly says "none" still has hundreds of values seen once.
    scattered = levels > 100 and singles > max(levels / 2, rows / 20)
    crowded = levels > 1000 and rows < 10 * levels
    named = identifier and (levels == rows > 2 or (levels > _ENOUGH_ROWS and rows < 10 * levels))
    if not (thin or scattered or crowded or named):
        return None
    wordy = np.mean([len(level.split()) >= 4 or len(level) > 40 for level in sample]) > 0.3
    kind = "free text" if wordy and not identifier else "an identifier"
    return f"{kind}: {levels:,} different values in {rows:,} rows"
