"""Recognising columns that would ruin a model: identifiers, row counters, dates, free text.

Most show by their number of distinct values, which is exact even if they are too many to hold.
"""

import math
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
from logitkit.partitions.hashing import group_by_hash
from logitkit.sources.types.counts import HELD_BYTES, RunningCounts, ValueCounts
from logitkit.sources.types.levels import DictionaryColumn, encode_cells, level_counts
from logitkit.sources.types.non_factors import (
    TIMES,
    find_date,
    find_measurement,
    is_declared,
    is_identifier_name,
    make_measurements_error,
    split_words,
)

SAMPLED_LEVELS = 200
# Dates written as 20240131, and as a spreadsheet's count of days.
_DATE_RANGES = ((19000101, 21001231), (10_000, 60_000))
# As the words of a name. R calls an unnamed column ...1, and a file without a header has V1.
_COUNTER_NAMES = re.compile(
    r"|1|v1|unnamed( \d+)+|index( level \d+)?|level 0|idx|obs|seq|serial|case|subject|record"
    r"|(row|line|obs|sl?|sr)? ?(no|nr|num|number|names?|index|idx)?"
)
# What pandas and R call a first column that had no name, after one or more round trips.
_PANDAS_INDEX, _R_INDEX = re.compile(r"Unnamed: 0(\.\d+)*"), re.compile(r"X(\.\d+)?")
# Quantities that a study may well vary in steps of one.
_QUANTITIES = re.compile(
    r"(dose|dosage|conc|concentration|age|time|t|year|yr|quarter|month|week|day|hour|minute|second"
    r"|period|wave|trial|rank|score|count|size|distance|temp|temperature)s?"
)
_SERIAL_WORDS = ("no", "nr", "num", "number", "key")
# Below this many rows, a real factor may well have a level for nearly every row.
_ENOUGH_ROWS = 20
_OWN_NUMBER = "an identifier: every row has its own number"


class _Cardinality(NamedTuple):
    """How many distinct values a column has."""

    levels: int
    singles: int
    """How many of the levels are on one row only."""
    sample: list[str]
    """Some levels, in order, from the first."""


class _WholeNumbers(NamedTuple):
    """The extent of a column of whole numbers."""

    first: int
    least: int
    greatest: int
    step: int
    """The greatest common divisor of their differences."""

    def merge(self, later: "_WholeNumbers") -> "_WholeNumbers":
        step = math.gcd(self.step, later.step, self.first - later.first)
        least, greatest = min(self.least, later.least), max(self.greatest, later.greatest)
        return _WholeNumbers(self.first, least, greatest, step)

    def is_dense(self, rows: int) -> bool:
        """Whether a measurement with this span would repeat by chance (the birthday problem)."""
        return rows**2 > 20 * (self.greatest - self.least + 1)


class _ColumnProfile(NamedTuple):
    """What some rows show of a column. Only what its name and type call for is filled in."""

    rows: int
    levels: tuple[pd.CategoricalDtype, NDArray[np.int64]] | None = None
    is_text: bool = False
    whole_numbers: _WholeNumbers | None = None

    def merge(self, later: "_ColumnProfile") -> "_ColumnProfile":
        if not (self.rows and later.rows):
            return self if self.rows else later
        levels = whole = None
        if self.levels and later.levels:
            levels = self.levels[0], self.levels[1] + later.levels[1]
        if self.whole_numbers and later.whole_numbers:
            whole = self.whole_numbers.merge(later.whole_numbers)
        return _ColumnProfile(self.rows + later.rows, levels, self.is_text, whole)


def find_unfit_columns(
    frames: Partitions[pd.DataFrame],
    names: Iterable[str],
    held_out: int = 0,
    first: str | None = None,
) -> dict[str, str]:
    """The columns that no model should take unasked, each with a reason that follows "it is".

    Measurements held as text raise a ValueError instead, since a model would miss them.

    Args:
        frames: From `Table.partitions`.
        names: The candidate predictors: not the target, nor columns that the user named.
        held_out: How many rows of the table are not among the frames.
        first: The table's first column, which is where writers put a row counter.
    """
    profiles = {name: _ColumnProfile(0) for name in names}
    leading = [name for name in profiles if name == first or _R_INDEX.fullmatch(name)]
    counters = {name: _CardinalityCounter(frames, name) for name in profiles}
    task = partial(_profile_columns, list(profiles), leading)
    for found in frames.results(task) if profiles else ():
        for name, (profile, tally) in found.items():
            profiles[name] = profiles[name].merge(profile)
            if tally is not None:
                counters[name].add(tally)
    reasons = {
        name: reason
        for name, profile in profiles.items()
        if (reason := _explain_unfit(name, profile, counters[name].total, held_out))
    }
    numbering = {
        name: _OWN_NUMBER
        for name in leading
        if name not in reasons
        and _is_row_counter(name, profiles[name], counters[name].total, held_out)
    }
    # Nobody means to fit a model without predictors, so a lone 1, 2, 3 is a predictor.
    return numbering | reasons if len(reasons) + len(numbering) < len(profiles) else reasons


def may_name_rows(name: str) -> bool:
    """Whether this is a usual name for an identifier, a row counter or a date."""
    return any(_read_name(name))


def explain_unfit_levels(
    name: str, dtype: pd.CategoricalDtype, counts: NDArray[np.int64]
) -> str | None:
    """Why a factor with these counts of its levels is no predictor, or None if it is one."""
    if not counts.any():
        return "empty"
    return _explain_text(name, int(counts.sum()), _count_levels(dtype, counts), bool(dtype.ordered))


def _profile_columns(
    names: Sequence[str], leading: Sequence[str], frame: pd.DataFrame
) -> dict[str, tuple[_ColumnProfile, ValueCounts | None]]:
    return {name: _profile(frame[name], name in leading or may_name_rows(name)) for name in names}


def _profile(
    column: "pd.Series[Any]", is_suspect: bool
) -> tuple[_ColumnProfile, ValueCounts | None]:
    rows = int(column.count())
    if isinstance(column.dtype, pd.StringDtype):
        return _ColumnProfile(rows, is_text=True), _count_distinct(column)
    if column.dtype.kind not in "iuf":
        levels = pd.Categorical(column)
        return _ColumnProfile(rows, (levels.dtype, level_counts(levels))), None
    if rows and is_suspect:
        values = column.dropna().to_numpy(np.float64)
        if (values == np.trunc(values)).all():
            whole = values.clip(-(2**61), 2**61).astype(np.int64)
            extent = whole[0], whole.min(), whole.max(), np.gcd.reduce(whole - whole[0])
            numbers = _WholeNumbers(*map(int, extent))
            return _ColumnProfile(rows, whole_numbers=numbers), _count_distinct(column)
    return _ColumnProfile(rows), None


def _is_row_counter(
    name: str, profile: _ColumnProfile, cardinality: Callable[[], _Cardinality], held_out: int
) -> bool:
    """Whether a leading column counts the rows from 0 or 1, and is not named as a quantity."""
    rows, whole = profile.rows, profile.whole_numbers
    if (
        not whole
        or rows + held_out < _ENOUGH_ROWS
        or any(map(_QUANTITIES.fullmatch, split_words(name)))
    ):
        return False
    is_complete = whole.least >= 0 and whole.greatest <= rows + held_out
    # R's row names keep their numbers when rows are removed.
    is_subset = bool(_R_INDEX.fullmatch(name)) and whole.step == 1 and whole.is_dense(rows)
    return (is_complete or is_subset) and cardinality().levels == rows


def _explain_unfit(
    name: str, profile: _ColumnProfile, cardinality: Callable[[], _Cardinality], held_out: int
) -> str | None:
    if not profile.rows:
        return "empty"
    if profile.levels or profile.is_text:
        dtype = profile.levels[0] if profile.levels else None
        found = _count_levels(*profile.levels) if profile.levels else cardinality()
        if dtype is not None and dtype.categories.name == TIMES:
            return f"a date, such as {quote(found.sample[0])}"
        # Bare digits that seldom repeat are as likely to be an identifier.
        amount = find_measurement(name, found.sample, found.levels, profile.rows)
        if amount and not (amount.isdecimal() or is_declared(dtype)):
            raise make_measurements_error(name, amount, found.levels)
        return _explain_text(name, profile.rows, found, bool(dtype and dtype.ordered))
    whole, reason = profile.whole_numbers, None
    if whole and may_name_rows(name):
        reason = _explain_numbers(name, profile.rows, whole, cardinality().levels, held_out)
    if not reason and _PANDAS_INDEX.fullmatch(name):
        # These restart where tables were joined, and R writes 1.1 for a row that was drawn twice.
        return "an identifier: a first column without a name holds row labels"
    return reason


def _read_name(name: str) -> tuple[bool, bool, bool, bool]:
    """Whether the name is that of an identifier, a counter, a serial number and a date."""
    words = split_words(name)
    counter = _COUNTER_NAMES.fullmatch(" ".join(words)) is not None
    numbered = bool(words) and (words[-1] in _SERIAL_WORDS or words[-1].endswith("id"))
    dated = bool({"date", "dob"} & {*words[:1], *words[-1:]}) and "to" not in words
    return is_identifier_name(name), counter, numbered, dated


def _explain_numbers(
    name: str, rows: int, whole: _WholeNumbers, distinct: int, held_out: int
) -> str | None:
    """Why whole numbers are no predictor. They may be a dose, so the name must agree."""
    identifier, counter, numbered, dated = _read_name(name)
    words, (first, least, greatest, step) = split_words(name), whole
    if dated and any(low <= least and greatest <= high for low, high in _DATE_RANGES):
        return f"a date, such as '{first}'"
    is_dense = greatest - least < rows + held_out or whole.is_dense(rows)
    is_long = least >= 10**6 and name.lower().endswith(_SERIAL_WORDS)
    serial = numbered and rows >= _ENOUGH_ROWS and ((is_dense and step == 1) or is_long)
    row_label = counter and (is_dense or not {"unnamed", "row", "level"}.isdisjoint(words))
    if distinct == rows > 2 and (identifier or serial or row_label):
        return _OWN_NUMBER
    if identifier and distinct > _ENOUGH_ROWS:
        return f"an identifier, by its name and its {distinct:,} different numbers"
    return None


def _explain_text(name: str, rows: int, cardinality: _Cardinality, is_ordered: bool) -> str | None:
    levels, singles, sample = cardinality
    if date := find_date(sample, levels):
        return f"a date, such as {quote(date)}"
    if is_ordered:
        return None
    identifier = is_identifier_name(name)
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


def _count_distinct(column: "pd.Series[Any]") -> ValueCounts:
    """Count each number or plain string in a column, leaving out missing values."""
    present = column.dropna()
    if column.dtype.kind in "iuf":
        # Adding zero makes one value of 0.0 and -0.0.
        values = encode_cells(pa.array(present.to_numpy(np.float64) + 0.0))
    else:
        values = encode_cells(pa.table({"text": present}).column(0).combine_chunks())
    return ValueCounts.of(DictionaryColumn(values.dictionary, values.indices.to_numpy()))


class _CardinalityCounter:
    """Adds up value counts while they are small, and beyond that groups by hash on disk."""

    def __init__(self, frames: Partitions[pd.DataFrame], name: str) -> None:
        self._frames, self._name = frames, name
        # Counts that grow too large are dropped, and `total` reads the column again.
        self._counts = RunningCounts(
            None if frames.in_memory else lambda own: own.take(np.arange(0))
        )
        self._bytes = 0

    def add(self, tally: ValueCounts) -> None:
        self._bytes += tally.nbytes
        if self._counts.is_complete:
            self._counts.add(tally)

    def total(self) -> _Cardinality:
        total = self._counts.total()
        if self._counts.is_complete:
            return _summarise(total, SAMPLED_LEVELS)
        count = 1 + self._bytes // max((self._frames.partition_bytes or 0) // 2, HELD_BYTES)
        groups = self._frames.shuffle(partial(_by_hash, self._name, count), count)
        sampled = -(-SAMPLED_LEVELS // count)
        found = groups.each(lambda tallies: _summarise(ValueCounts.total(tallies), sampled))
        sample = sorted(level for own in found for level in own.sample)
        return _Cardinality(
            sum(own.levels for own in found), sum(own.singles for own in found), sample
        )


def _summarise(tally: ValueCounts, sampled: int) -> _Cardinality:
    levels, sample = len(tally.values), []
    if not pa.types.is_floating(tally.values.type):
        order = pc.sort_indices(tally.values)
        sample = tally.values.take(order[:: max(1, levels // sampled)]).to_pylist()
    return _Cardinality(levels, int((tally.rows == 1).sum()), sample)


def _by_hash(name: str, count: int, frame: pd.DataFrame) -> list[ValueCounts]:
    tally = _count_distinct(frame[name])
    groups = group_by_hash(tally.values.to_numpy(zero_copy_only=False), count)
    return [tally.take(entries) for entries in groups]


def _count_levels(dtype: pd.CategoricalDtype, counts: NDArray[np.int64]) -> _Cardinality:
    """The cardinality of a factor, from the rows that each of its levels has."""
    seen = np.flatnonzero(counts)
    sample = dtype.categories[seen[:: max(1, len(seen) // SAMPLED_LEVELS)]]
    return _Cardinality(len(seen), int((counts == 1).sum()), [*map(str, sample)])
