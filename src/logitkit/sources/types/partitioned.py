"""Type inference for a column that is read in several partitions.

A first pass summarises each partition's raw column. `TypeInference` adds up the summaries and
chooses one `ColumnType`, which then converts every partition alike.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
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
from logitkit.sources.types.counts import RunningCounts, ValueCounts
from logitkit.sources.types.infer import abridge
from logitkit.sources.types.levels import (
    MOST_COMPARED,
    Column,
    DictionaryColumn,
    is_agreed,
    join_orders,
    level_counts,
)
from logitkit.sources.types.non_factors import mark_undeclared

InferText: TypeAlias = Callable[[DictionaryColumn], tuple[Column, CellReader]]


class Slice(NamedTuple):
    """A partition whose columns do not have their final types yet.

    They start as series, and are then made raw: numbers, a categorical, dictionary-encoded text,
    or None for nothing but missing values.
    """

    columns: dict[str, Any]
    labels: "pd.Index[Any]"


class DeclaredLevels(NamedTuple):
    """The dtype of a categorical, and the number of rows at each level."""

    dtype: pd.CategoricalDtype
    rows: NDArray[np.int64]


Summary: TypeAlias = "np.dtype[Any] | DeclaredLevels | ValueCounts"


@dataclass(frozen=True)
class NumberType:
    """Converts a raw column to numbers. `read` parses it if it is text."""

    dtype: "np.dtype[Any]"
    read: CellReader | None = None

    def __call__(self, raw: Any, rows: int) -> NDArray[Any]:
        if raw is None:
            return np.full(rows, np.nan)
        values = self.read(raw.values)[raw.codes] if self.read else raw
        return np.asarray(values, self.dtype)


@dataclass(frozen=True)
class FactorType:
    """Converts a raw column to a categorical.

    Key i, a text as written or a declared level, becomes `column[i]` and is on `rows[i]` rows.
    """

    keys: "pa.Array | pd.Index[Any]"
    column: pd.Categorical
    rows: NDArray[np.int64]
    firsts: NDArray[np.int64] | None = None

    def __call__(self, raw: Any, rows: int) -> pd.Categorical:
        if raw is None:
            codes = np.full(rows, -1)
        elif isinstance(raw, DictionaryColumn):
            entries = pc.index_in(raw.values, value_set=self.keys).to_numpy()
            codes = self.column.codes[entries][raw.codes]
        else:
            own = self.column.codes[self.keys.get_indexer(raw.categories)]
            codes = np.append(own, -1)[raw.codes]
        return pd.Categorical.from_codes(codes, dtype=self.column.dtype, validate=False)


@dataclass(frozen=True)
class TextType:
    """Converts a raw column to plain strings, because its levels are too many to hold."""

    read: CellReader

    def __call__(self, raw: Any, rows: int) -> Any:
        cells = pa.nulls(rows) if raw is None else self.read(raw.values).take(raw.codes)
        return pd.arrays.ArrowStringArray(cells.cast(pa.large_string()))


ColumnType: TypeAlias = NumberType | FactorType | TextType


def summarise(raw: "Column | DictionaryColumn") -> Summary:
    if isinstance(raw, DictionaryColumn):
        return ValueCounts.of(raw)
    if isinstance(raw, pd.Categorical):
        return DeclaredLevels(raw.dtype, level_counts(raw))
    return raw.dtype


class TypeInference:
    """Adds up one column's summaries. Unless `keeps_all`, it takes bounded memory."""

    def __init__(self, name: str, options: ReadOptions, keeps_all: bool) -> None:
        self._name = name
        self._orders: set[tuple[Any, ...]] = set()
        self._counts = RunningCounts(None if keeps_all else partial(abridge, options=options))
        self._dtypes: set[np.dtype[Any]] = set()
        self._declared: DeclaredLevels | None = None
        self._differ, self._sorted = False, True
        self.order_is_incidental = False

    def add(self, found: Summary, start: int) -> None:
        if isinstance(found, ValueCounts):
            self._counts.add(found, start)
        elif isinstance(found, DeclaredLevels):
            self._add_levels(found)
        else:
            self._dtypes.add(found)

    def infer(
        self, infer_text: InferText, raws: Partitions[Slice], may_be_text: bool, sorts: bool = False
    ) -> ColumnType:
        """The type of the whole column.

        Args:
            raws: The column's partitions, to count again if values that were dropped are levels.
            may_be_text: Whether such a column is left as plain text instead.
            sorts: Whether sorted levels that differ between partitions make a sorted whole.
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
            return FactorType(keys, pd.Categorical.from_codes(codes, dtype=dtype), rows)
        if not self._counts:
            return NumberType(np.result_type(*self._dtypes))
        tally = self._counts.total()
        column, read = infer_text(tally)
        if not isinstance(column, pd.Categorical):
            return NumberType(np.result_type(column.dtype, *self._dtypes), read)
        if not self._counts.is_complete:
            if may_be_text:
                return TextType(read)
            counts, start = RunningCounts(), 0
            for own, length in raws.results(partial(_count, self._name)):
                if own is not None:
                    counts.add(own, start)
                start += length
            tally = counts.total()
            origin = cast("str | None", column.categories.name)
            column = mark_undeclared(
                DictionaryColumn(read(tally.values), tally.codes).categorical(), origin
            )
        return FactorType(tally.values, column, tally.rows, tally.firsts)

    def _add_levels(self, found: DeclaredLevels) -> None:
        levels = found.dtype.categories
        if found.dtype.ordered or len(levels) <= MOST_COMPARED:
            self._orders.add(tuple(levels))
        self._sorted &= levels.is_monotonic_increasing
        dtype, rows = self._declared or DeclaredLevels(found.dtype, 0 * found.rows)
        if not dtype.categories.equals(levels):
            self._differ = True
            new = levels[dtype.categories.get_indexer(levels) < 0]
            if len(new):
                joined = dtype.categories.append(new) if len(rows) else new
                dtype = pd.CategoricalDtype(joined, found.dtype.ordered)
                rows = np.append(rows, np.zeros(len(new), np.int64))
        rows[dtype.categories.get_indexer(levels)] += found.rows
        self._declared = DeclaredLevels(dtype, rows)


def _count(name: str, partition: Slice) -> tuple[ValueCounts | None, int]:
    raw = partition.columns[name]
    return None if raw is None else ValueCounts.of(raw), len(partition.labels)


def apply_types(types: Mapping[str, ColumnType], partition: Slice) -> pd.DataFrame:
    """Convert a raw partition to a frame. A column without a type needs no conversion."""
    columns = {
        name: types[name](raw, len(partition.labels)) if name in types else raw
        for name, raw in partition.columns.items()
    }
    return pd.DataFrame(columns, index=partition.labels, copy=False)


def rebatch(tables: Iterable[pa.Table], rows: int) -> Iterator[pa.Table]:
    """The same rows in batches of `rows`, but for the last, without a copy."""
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
