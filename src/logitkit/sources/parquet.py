"""Parquet files: whole, a few rows at a time, or by row groups on a cluster's workers."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from logitkit.kernels.pool import thread_count
from logitkit.parts import Budget, Parts, Streamed
from logitkit.sources.conversion import arrow_as_text, from_arrow, undeclared_dictionaries
from logitkit.sources.grades import is_agreed, joined_order
from logitkit.sources.options import Demand, ReadOptions
from logitkit.sources.origin import Origin
from logitkit.sources.settling import Slice, in_runs
from logitkit.sources.table import Size, batch_rows, shared_order
from logitkit.sources.typed_tables import ColumnarTable
from logitkit.sources.wording import shown

# Without a buffer, Arrow reads a row group's whole column at once.
_BUFFER_BYTES = 2**16
# Text that repeats is stored once, so a file says little about its size in memory.
_TEXT_BYTES = 64


class _Span(NamedTuple):
    """Consecutive row groups of a file, which begin at row `start` of the table."""

    label: str
    path: Path
    groups: list[int]
    start: int
    rows: int


class ParquetTable(ColumnarTable):
    def __init__(
        self, origin: Origin, files: dict[str, Path], options: ReadOptions, budget: Budget
    ) -> None:
        self._origin, self._files = origin, files
        self._schemas, self._footers = [], {}
        for label, path in files.items():
            with _opened(label, path) as file:
                self._schemas.append(file.schema_arrow)
                self._footers[label] = file.metadata
        self._rows = [footer.num_rows for footer in self._footers.values()]
        names = self._schemas[0].names
        super().__init__(origin.name, names, sum(self._rows), options, budget, origin.paths)
        self.incidental_orders = set().union(*map(undeclared_dictionaries, self._schemas))
        self._orders = [
            shared_order(names, schema.names, (next(iter(files)), label))
            for label, schema in zip(files, self._schemas, strict=True)
        ]

    def place(self, row: int) -> str:
        part = int(np.searchsorted(np.cumsum(self._rows), row, side="right"))
        return f"row {row - sum(self._rows[:part]) + 1} of {list(self._files)[part]}"

    def close(self) -> None:
        self._origin.close()

    def as_written(self) -> Iterator[list[pa.Array]]:
        for (label, path), order in zip(self._files.items(), self._orders, strict=True):
            with _opened(label, path, self._footers[label]) as file:
                for batch in file.iter_batches(batch_rows(len(self.columns))):
                    yield [arrow_as_text(batch.column(i)) for i in order]

    def _labels(self) -> "pd.Index[Any]":
        return pd.RangeIndex(sum(self._rows))

    def _series(self, name: str) -> "pd.Series[Any]":
        tables = []
        for label, path in self._files.items():
            with _opened(label, path, self._footers[label], buffer_bytes=0) as file:
                tables.append(file.read([name]).select([name]))
        with _reading(f"column {shown(name)} of {self.name}"):
            table = pa.concat_tables(tables, promote_options="permissive")
            series = from_arrow(table)
        dtype, chunks = series.dtype, table.column(0).chunks
        if not isinstance(dtype, pd.CategoricalDtype) or len(chunks) < 2:
            return series
        orders = (tuple(chunk.dictionary.to_pandas()) for chunk in chunks)
        if dtype.ordered:
            return series.cat.reorder_categories(joined_order(name, orders))
        if not is_agreed(dtype.categories, orders):
            self.incidental_orders.add(name)
        return series

    def _field(self, name: str) -> pa.Field:
        """With the type that holds the column of every file."""
        own = [pa.schema([schema.field(name)]) for schema in self._schemas]
        with _reading(f"column {shown(name)} of {self.name}"):
            return pa.unify_schemas(own, promote_options="permissive").field(0)

    def _chunks(self, name: str) -> Iterator[Any]:
        """The footers' entries for this column."""
        for footer, leaves in zip(self._footers.values(), self._leaves, strict=True):
            for group in range(footer.num_row_groups) if name in leaves else ():
                yield footer.row_group(group).column(leaves[name])

    @cached_property
    def _leaves(self) -> list[dict[str, int]]:
        return [
            {footer.schema.column(i).path: i for i in range(footer.num_columns)}
            for footer in self._footers.values()
        ]

    def _is_uniform(self, name: str, demand: Demand) -> bool:
        kind = self._field(name).type
        if demand == "text" or not pa.types.is_signed_integer(kind) or self.options.na:
            return demand != "text" and pa.types.is_floating(kind)
        statistics = (chunk.statistics for chunk in self._chunks(name))
        return all(own is not None and own.null_count == 0 for own in statistics)

    def _fits(self, demands: dict[str, Demand], extra_row_bytes: int) -> bool:
        return self._origin.client is None and super()._fits(demands, extra_row_bytes)

    def _must_stream(self) -> bool:
        return self._origin.client is not None or super()._must_stream()

    def _size(self, demands: dict[str, Demand]) -> Size:
        rows, row_bytes = sum(self._rows), 0
        for name, demand in demands.items():
            kind = self._schemas[0].field(name).type
            is_number = pa.types.is_integer(kind) or pa.types.is_floating(kind)
            if (is_number and demand != "text") or pa.types.is_boolean(kind):
                row_bytes += 8
            else:
                stored = sum(chunk.total_uncompressed_size for chunk in self._chunks(name))
                row_bytes += _TEXT_BYTES + 4 * stored // rows
        return Size(rows, row_bytes)

    def _narrowed(self, slices: Parts[Slice], names: Sequence[str], rows: int) -> Parts[Slice]:
        return self._slices(names, rows) if names else slices

    def _slices(self, names: Sequence[str], rows: int) -> Parts[Slice]:
        fields, spans = [self._field(name) for name in names], list(self._spans(rows))
        if self._origin.client is not None:
            loaders = [partial(_whole_span, span, fields) for span in spans]
            return self._origin.on_workers(loaders)
        counts = [-(-span.rows // rows) for span in spans]
        at_once = min(thread_count(), self.budget.parts_at_once)

        def start_pass() -> Iterator[Any]:
            for span, count in zip(spans, counts, strict=True):
                footer = self._footers[span.label]
                cursor = _Cursor(span, footer, fields, -(-span.rows // count), at_once)
                yield from (partial(cursor.load, number) for number in range(count))

        return Streamed(start_pass, sum(counts), self.budget)

    def _spans(self, rows: int) -> Iterator[_Span]:
        """Small row groups are joined, up to this many rows."""
        starts = accumulate(self._rows, initial=0)
        for (label, path), start in zip(self._files.items(), starts, strict=False):
            footer = self._footers[label]
            groups: list[int] = []
            count = 0
            for group in range(footer.num_row_groups):
                own = footer.row_group(group).num_rows
                if count and count + own > rows:
                    yield _Span(label, path, groups, start, count)
                    groups, start, count = [], start + count, 0
                groups.append(group)
                count += own
            if count:
                yield _Span(label, path, groups, start, count)


class _Cursor:
    """Runs of a span's rows. A row group can be decoded only from its start, so threads take
    turns, and the runs passed on the way are left for the threads that may be about to ask.
    """

    def __init__(
        self, span: _Span, footer: Any, fields: list[pa.Field], rows: int, at_once: int
    ) -> None:
        self._start = partial(_runs, span, fields, rows, footer)
        self._span, self._fields, self._rows, self._at_once = span, fields, rows, at_once
        self._lock = threading.Lock()
        self._runs, self._next = self._start(), 0
        self._passed: dict[int, pa.Table] = {}

    def load(self, number: int) -> Slice:
        with self._lock:
            if number < self._next and number not in self._passed:
                self._runs, self._next = self._start(), 0
            while number not in self._passed:
                self._passed[self._next] = next(self._runs)
                self._passed.pop(self._next - self._at_once, None)
                self._next += 1
            table = self._passed.pop(number)
        return _as_slice(table, self._fields, self._span, number * self._rows)


def _whole_span(span: _Span, fields: list[pa.Field]) -> Slice:
    (table,) = _runs(span, fields, span.rows)
    return _as_slice(table, fields, span, 0)


def _runs(span: _Span, fields: list[pa.Field], rows: int, footer: Any = None) -> Iterator[pa.Table]:
    with _opened(span.label, span.path, footer) as file:
        # Without a column, Arrow's tables lose count of their rows.
        names = [field.name for field in fields] or file.schema_arrow.names[:1]
        batches = file.iter_batches(rows, span.groups, names, use_threads=thread_count() > 1)
        yield from in_runs((pa.Table.from_batches([batch]) for batch in batches), rows)


def _as_slice(table: pa.Table, fields: list[pa.Field], span: _Span, offset: int) -> Slice:
    columns = {}
    for field in fields:
        column = table.column(field.name)
        with _reading(f"column {shown(field.name)} of {span.label}"):
            column = column if column.type == field.type else column.cast(field.type)
            columns[field.name] = from_arrow(pa.table([column], schema=pa.schema([field])))
    start = span.start + offset
    return Slice(columns, pd.RangeIndex(start, start + len(table)))


@contextmanager
def _opened(
    label: str, path: Path, footer: Any = None, buffer_bytes: int = _BUFFER_BYTES
) -> Iterator[Any]:
    import pyarrow.parquet as pq

    with _reading(label), pa.OSFile(os.fsencode(path)) as stream:
        yield pq.ParquetFile(stream, metadata=footer, buffer_size=buffer_bytes, pre_buffer=False)


@contextmanager
def _reading(what: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"Cannot read {what} as Parquet: {error}") from None
