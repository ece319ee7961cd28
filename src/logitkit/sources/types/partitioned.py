"""One type for a column in all its parts, from a survey of each part's draft of it."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from logitkit.partitions import Partitions
from logitkit.sources.options import ReadOptions
from logitkit.sources.types.cells import CellReader
from logitkit.sources.types.counts import Census, Tally
from logitkit.sources.types.disguises import undeclared
from logitkit.sources.types.infer import abridged
from logitkit.sources.types.levels import (
    MOST_COMPARED,
    Coded,
    Column,
    is_agreed,
    join_orders,
    level_counts,
)

# What one part alone makes of a column: numbers, declared levels, text yet to be judged, or None
# for nothing but missing values of no type.
Draft: TypeAlias = "Column | Coded | None"
Judge: TypeAlias = Callable[[Coded], tuple[Column, CellReader]]


class Slice(NamedTuple):
    """Some rows of a table, with columns in any form."""

    columns: dict[str, Any]
    labels: "pd.Index[Any]"


class Declared(NamedTuple):
    dtype: pd.CategoricalDtype
    rows: NDArray[np.int64]


Summary: TypeAlias = "np.dtype[Any] | Declared | Tally"


@dataclass(frozen=True)
class Numbers:
    dtype: "np.dtype[Any]"
    read: CellReader | None = None

    def __call__(self, draft: Any, rows: int) -> NDArray[Any]:
        if draft is None:
            return np.full(rows, np.nan)
        values = self.read(draft.values)[draft.codes] if self.read else draft
        return np.asarray(values, self.dtype)


@dataclass(frozen=True)
class Levels:
    """Key i, a text as written or a declared level, is `column[i]` and is on `rows[i]` rows."""

    keys: "pa.Array | pd.Index[Any]"
    column: pd.Categorical
    rows: NDArray[np.int64]
    firsts: NDArray[np.int64] | None = None

    def __call__(self, draft: Any, rows: int) -> pd.Categorical:
        if draft is None:
            codes = np.full(rows, -1)
        elif isinstance(draft, Coded):
            entries = pc.index_in(draft.values, value_set=self.keys).to_numpy()
            codes = self.column.codes[entries][draft.codes]
        else:
            own = self.column.codes[self.keys.get_indexer(draft.categories)]
            codes = np.append(own, -1)[draft.codes]
        return pd.Categorical.from_codes(codes, dtype=self.column.dtype, validate=False)


@dataclass(frozen=True)
class PlainText:
    """For a column whose levels are too many to hold."""

    read: CellReader

    def __call__(self, draft: Any, rows: int) -> Any:
        cells = pa.nulls(rows) if draft is None else self.read(draft.values).take(draft.codes)
        return pd.arrays.ArrowStringArray(cells.cast(pa.large_string()))


Verdict: TypeAlias = Numbers | Levels | PlainText


def summary(draft: "Column | Coded") -> Summary:
    if isinstance(draft, Coded):
        return Tally.of(draft)
    if isinstance(draft, pd.Categorical):
        return Declared(draft.dtype, level_counts(draft))
    return draft.dtype


class Survey:
    """What the parts hold of one column. Unless `keeps_all`, it takes bounded memory."""

    def __init__(self, name: str, options: ReadOptions, keeps_all: bool) -> None:
        self._name = name
        self._orders: set[tuple[Any, ...]] = set()
        self._census = Census(None if keeps_all else partial(abridged, options=options))
        self._dtypes: set[np.dtype[Any]] = set()
        self._declared: Declared | None = None
        self._differ, self._sorted = False, True
        self.order_is_incidental = False

    def add(self, found: Summary, start: int) -> None:
        if isinstance(found, Tally):
            self._census.add(found, start)
        elif isinstance(found, Declared):
            self._add_levels(found)
        else:
            self._dtypes.add(found)

    def verdict(
        self, judge: Judge, again: Callable[[], Iterable[Tally]] | None, sorts: bool = False
    ) -> Verdict:
        """
        Args:
            again: Goes over the parts once more, if levels were let go that prove to be needed.
                Without it, such a column is left as plain text.
            sorts: Whether sorted levels that differ between parts make a sorted whole.
        """
        if self._declared is not None:
            dtype, rows = self._declared
            keys = dtype.categories
            if sorts and self._differ and self._sorted and not dtype.ordered:
                dtype = pd.CategoricalDtype(keys.sort_values())
            if self._differ and dtype.ordered:
                dtype = pd.CategoricalDtype(join_orders(self._name, self._orders), ordered=True)
            elif self._differ:
                self.order_is_incidental = not is_agreed(dtype.categories, self._orders)
            codes = dtype.categories.get_indexer(keys)
            return Levels(keys, pd.Categorical.from_codes(codes, dtype=dtype), rows)
        if not self._census:
            return Numbers(np.result_type(*self._dtypes))
        tally = self._census.total()
        column, read = judge(tally)
        if not isinstance(column, pd.Categorical):
            return Numbers(np.result_type(column.dtype, *self._dtypes), read)
        if not self._census.is_complete:
            if again is None:
                return PlainText(read)
            census = Census()
            for own in again():
                census.add(own)
            tally = census.total()
            origin = cast("str | None", column.categories.name)
            column = undeclared(Coded(read(tally.values), tally.codes).categorical(), origin)
        return Levels(tally.values, column, tally.rows, tally.firsts)

    def _add_levels(self, found: Declared) -> None:
        levels = found.dtype.categories
        if found.dtype.ordered or len(levels) <= MOST_COMPARED:
            self._orders.add(tuple(levels))
        self._sorted &= levels.is_monotonic_increasing
        dtype, rows = self._declared or Declared(found.dtype, 0 * found.rows)
        if not dtype.categories.equals(levels):
            self._differ = True
            new = levels[dtype.categories.get_indexer(levels) < 0]
            if len(new):
                joined = dtype.categories.append(new) if len(rows) else new
                dtype = pd.CategoricalDtype(joined, found.dtype.ordered)
                rows = np.append(rows, np.zeros(len(new), np.int64))
        rows[dtype.categories.get_indexer(levels)] += found.rows
        self._declared = Declared(dtype, rows)


def tallies(drafts: Partitions[Slice], name: str) -> Iterator[Tally]:
    """Each part's tally of a text column, with rows counted from the table's first."""
    start = 0
    for found, rows in drafts.results(partial(_tally, name)):
        if found is not None:
            yield replace(found, firsts=found.firsts + start)
        start += rows


def _tally(name: str, part: Slice) -> tuple[Tally | None, int]:
    draft = part.columns[name]
    return None if draft is None else Tally.of(draft), len(part.labels)


def finished(verdicts: Mapping[str, Verdict], part: Slice) -> pd.DataFrame:
    """A column without a verdict is one whose drafts are all of one type already."""
    columns = {
        name: verdicts[name](draft, len(part.labels)) if name in verdicts else draft
        for name, draft in part.columns.items()
    }
    return pd.DataFrame(columns, index=part.labels, copy=False)


def in_runs(tables: Iterable[pa.Table], rows: int) -> Iterator[pa.Table]:
    """The same rows, `rows` at a time but for the last run, without a copy."""
    waiting, count = [], 0
    for table in tables:
        waiting.append(table)
        count += len(table)
        while count >= rows:
            joined, count = pa.concat_tables(waiting), count - rows
            waiting = [joined.slice(rows)] if count else []
            yield joined.slice(0, rows)
    if count:
        yield pa.concat_tables(waiting)
