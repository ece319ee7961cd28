"""Parquet files: whole, a few rows at a time, or by row groups on a cluster's workers."""

import importlib.util
import os
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from logitkit.messages import quote
from logitkit.partitions import Budget, Partitions, Streamed
from logitkit.partitions.threads import thread_count
from logitkit.sources.frames import TypedTable
from logitkit.sources.options import Demand, ReadOptions
from logitkit.sources.origin import Origin
from logitkit.sources.table import Size, batch_rows, find_file, shared_order
from logitkit.sources.types.arrow import arrow_as_text, narrow_polars, simplify
from logitkit.sources.types.cells import plain_floats
from logitkit.sources.types.levels import is_agreed, join_orders, match_cells
from logitkit.sources.types.partitioned import Slice, rebatch
from logitkit.sources.types.typed import from_arrow, undeclared_dictionaries

# Without a buffer, Arrow reads a row group's whole column at once.
_BUFFER_BYTES = 2**16
# Text that repeats is stored once, so a file says little about its size in memory.
_TEXT_BYTES = 64


class _RowGroups(NamedTuple):
    """Consecutive row groups of a file, which begin at row `start` of the table."""

    label: str
    path: Path
    groups: list[int]
    start: int
    rows: int
    keys: dict[str, pa.Array]
    """The one value of each partition column."""


class ParquetTable(TypedTable):
    """One or more Parquet files. `keys` has each Hive partition column's text for each file."""

    def __init__(
        self,
        origin: Origin,
        files: dict[str, Path],
        keys: Mapping[str, Mapping[str, str | None]],
        options: ReadOptions,
        budget: Budget,
    ) -> None:
        self._files, self._schemas, self._footers = {}, [], {}
        for label, given in files.items():
            path, schema, footer = _read_footer(label, given, origin)
            # A file with no rows may have other types than the rest, or no columns.
            if footer.num_rows:
                self._files[label], self._footers[label] = path, footer
                self._schemas.append(schema)
        if not self._files:
            raise ValueError(f"{origin.name} has no rows.")
        # polars and DuckDB may keep a partition column in the files too.
        stored = self._schemas[0]
        described = {own["name"]: own for own in (stored.pandas_metadata or {}).get("columns", ())}
        self._keys = {
            name: _type_key([values[label] for label in self._files], described.get(name, {}))
            for name, values in keys.items()
            if name not in stored.names
        }
        for name, values in self._keys.items():
            self._schemas = [own.append(pa.field(name, values.type)) for own in self._schemas]
        self._rows = [footer.num_rows for footer in self._footers.values()]
        names = self._schemas[0].names
        super().__init__(origin, names, options, budget)
        self.incidental_orders = set().union(*map(undeclared_dictionaries, self._schemas))
        self._orders = [
            shared_order(names, schema.names, (next(iter(self._files)), label))
            for label, schema in zip(self._files, self._schemas, strict=True)
        ]
        for name in self._keys:
            if pa.types.is_dictionary(self._keys[name].type):
                self.incidental_orders.add(name)
            if (described.get(name, {}).get("metadata") or {}).get("ordered"):
                self.note(
                    f"Column {quote(name)} was ordered, but folder names keep no order, so it is "
                    "read as unordered."
                )

    def place(self, row: int) -> str:
        index, row = find_file(self._rows, row)
        return f"row {row + 1} of {list(self._files)[index]}"

    def as_written(self) -> Iterator[list[pa.Array]]:
        keys = [arrow_as_text(values) for values in self._keys.values()]
        for number, (label, path) in enumerate(self._files.items()):
            rows = batch_rows(len(self.columns))
            for columns in _read_as_text(label, path, self._footers[label], rows):
                columns += [pa.repeat(values[number], len(columns[0])) for values in keys]
                yield [columns[i] for i in self._orders[number]]

    def _read(self, demands: dict[str, Demand]) -> pd.DataFrame:
        return self._convert_whole(demands, self._series, pd.RangeIndex(sum(self._rows)))

    def _series(self, name: str) -> "pd.Series[Any]":
        if name in self._keys:
            files = np.repeat(np.arange(len(self._rows), dtype=np.int32), self._rows)
            return from_arrow(pa.table({name: self._keys[name].take(files)}))
        tables = []
        for label, path in self._files.items():
            with _open_file(label, path, self._footers[label], buffer_bytes=0) as file:
                tables.append(file.read([name]).select([name]))
        with _name_errors(f"column {quote(name)} of {self.name}"):
            table = pa.concat_tables(tables, promote_options="permissive")
            series = from_arrow(table)
        dtype, chunks = series.dtype, table.column(0).chunks
        if not isinstance(dtype, pd.CategoricalDtype) or len(chunks) < 2:
            return series
        orders = (tuple(simplify(chunk.dictionary).to_pandas()) for chunk in chunks)
        if dtype.ordered:
            return series.cat.reorder_categories(join_orders(name, orders))
        if not is_agreed(dtype.categories, orders):
            self.incidental_orders.add(name)
        return series

    def _field(self, name: str) -> pa.Field:
        """A column's field, with a type that holds its values in every file."""
        own = [pa.schema([schema.field(name)]) for schema in self._schemas]
        with _name_errors(f"column {quote(name)} of {self.name}"):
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
        if name in self._keys:
            return not self._keys[name].null_count
        statistics = (chunk.statistics for chunk in self._chunks(name))
        return all(own is not None and own.null_count == 0 for own in statistics)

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

    def _slices(self, demands: Mapping[str, Demand], rows: int) -> Partitions[Slice]:
        fields, spans = [self._field(name) for name in demands], list(self._spans(rows))
        if self._origin.client is not None:
            loaders = [partial(_whole_span, span, fields) for span in spans]
            return self._origin.on_workers(loaders)
        counts = [-(-span.rows // rows) for span in spans]
        at_once = min(thread_count(), self.budget.partitions_at_once)

        def start_pass() -> Iterator[Any]:
            for span, count in zip(spans, counts, strict=True):
                footer = self._footers[span.label]
                cursor = _Cursor(span, footer, fields, -(-span.rows // count), at_once)
                yield from (partial(cursor.load, number) for number in range(count))

        return Streamed(start_pass, sum(counts), self.budget)

    def _spans(self, rows: int) -> Iterator[_RowGroups]:
        """The row groups, with small ones joined up to this many rows."""
        starts = accumulate(self._rows, initial=0)
        for number, (label, path) in enumerate(self._files.items()):
            footer, start = self._footers[label], next(starts)
            keys = {name: values.take([number]) for name, values in self._keys.items()}
            groups: list[int] = []
            count = 0
            for group in range(footer.num_row_groups):
                own = footer.row_group(group).num_rows
                if count and count + own > rows:
                    yield _RowGroups(label, path, groups, start, count, keys)
                    groups, start, count = [], start + count, 0
                groups.append(group)
                count += own
            if count:
                yield _RowGroups(label, path, groups, start, count, keys)


class _Cursor:
    """Reads some row groups in batches, for several threads.

    A row group can be decoded only from its start, so threads take turns, and the batches passed on
    the way are kept for the threads that may be about to ask.
    """

    def __init__(
        self, span: _RowGroups, footer: Any, fields: list[pa.Field], rows: int, at_once: int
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


def _whole_span(span: _RowGroups, fields: list[pa.Field]) -> Slice:
    (table,) = _runs(span, fields, span.rows)
    return _as_slice(table, fields, span, 0)


def _runs(
    span: _RowGroups, fields: list[pa.Field], rows: int, footer: Any = None
) -> Iterator[pa.Table]:
    with _open_file(span.label, span.path, footer) as file:
        # Without a column, Arrow's tables lose count of their rows.
        names = [field.name for field in fields if field.name not in span.keys]
        names = names or file.schema_arrow.names[:1]
        batches = file.iter_batches(rows, span.groups, names, use_threads=thread_count() > 1)
        yield from _rebatch(batches, rows)


def _rebatch(batches: Iterable[pa.RecordBatch], rows: int) -> Iterator[pa.Table]:
    return rebatch((pa.Table.from_batches([batch]) for batch in batches), rows)


def _as_slice(table: pa.Table, fields: list[pa.Field], span: _RowGroups, offset: int) -> Slice:
    columns = {}
    for field in fields:
        if field.name in span.keys:
            column = span.keys[field.name].take(np.zeros(len(table), np.int32))
        else:
            column = table.column(field.name)
        with _name_errors(f"column {quote(field.name)} of {span.label}"):
            column = column if column.type == field.type else column.cast(field.type)
            columns[field.name] = from_arrow(pa.table([column], schema=pa.schema([field])))
    start = span.start + offset
    return Slice(columns, pd.RangeIndex(start, start + len(table)))


def _type_key(values: Sequence[str | None], described: Mapping[str, Any]) -> pa.Array:
    """A partition column. pandas leaves a description of it in the files, as others do not."""
    cells = pa.array(values, pa.large_string())
    if {described.get("pandas_type"), described.get("numpy_type")} & {"unicode", "str", "string"}:
        return cells
    typed = _infer_key(cells)
    if described.get("pandas_type") != "categorical":
        return typed
    levels = pc.unique(typed).drop_null().sort()
    return pa.DictionaryArray.from_arrays(pc.index_in(typed, value_set=levels), levels)


def _infer_key(cells: pa.Array) -> pa.Array:
    """A partition column as numbers or booleans, unless that would lose a spelling such as 007."""
    present = cells.drop_null()
    if match_cells(present, "(?i:true|false)").all() and len(present):
        return cells.cast(pa.bool_())
    if match_cells(present, r"0|-?[1-9][0-9]{0,17}").all():
        return cells.cast(pa.int64())
    is_code = match_cells(present, r"-?0[0-9].*|-?[0-9]{16,}").any()
    numbers = None if is_code else plain_floats(cells)
    if numbers is None or len(set(numbers[cells.is_valid()])) < pc.count_distinct(cells).as_py():
        return cells
    return pa.array(numbers, from_pandas=True)


def _read_footer(label: str, path: Path, origin: Origin) -> tuple[Path, pa.Schema, Any]:
    """A file's path, schema and footer. A file with polars' 128-bit integers is copied first."""
    try:
        with _open_file(label, path) as file:
            return path, file.schema_arrow, file.metadata
    except ValueError as error:
        if "more than 64 bits" not in str(error):
            raise
    if origin.client is not None or importlib.util.find_spec("polars") is None:
        raise ValueError(
            f"{label} holds 128-bit integers, which Arrow cannot read. In polars, cast such "
            "columns to Int64 or String, or drop them, and save the file again."
        )
    import polars as pl

    with path.open("rb") as source, origin.new_copy() as copy, copy.open("wb") as target:
        narrow_polars(pl.scan_parquet(source)).sink_parquet(target)
    with _open_file(label, copy) as file:
        return copy, file.schema_arrow, file.metadata


def _read_as_text(label: str, path: Path, footer: Any, rows: int) -> Iterator[list[pa.Array]]:
    with (
        _open_file(label, path, footer) as file,
        _open_file(label, path, footer, int96="ns") as fine,
    ):
        leaves = (footer.schema.column(i) for i in range(footer.num_columns))
        int96 = {own.path for own in leaves if own.physical_type == "INT96"}
        names = [name for name in file.schema_arrow.names if name in int96]
        finer = _rebatch(fine.iter_batches(rows, columns=names), rows)
        for table in _rebatch(file.iter_batches(rows), rows):
            columns = [arrow_as_text(column) for column in table.columns]
            exact = next(finer) if names else {}
            for name in names:
                i = table.column_names.index(name)
                columns[i] = _restore_nanoseconds(columns[i], table.column(i), exact[name])
            yield columns


def _restore_nanoseconds(
    text: pa.Array, coarse: pa.ChunkedArray, fine: pa.ChunkedArray
) -> pa.Array:
    """Add the nanoseconds to INT96 times. Arrow's 64 bits hold those or far dates, not both."""
    micro, nano = (own.cast(pa.int64()).fill_null(0).to_numpy() for own in (coarse, fine))
    is_finer = (nano // 1000 == micro) & (nano % 1000 != 0)
    return pc.if_else(is_finer, arrow_as_text(fine), text) if is_finer.any() else text


@contextmanager
def _open_file(
    label: str, path: Path, footer: Any = None, buffer_bytes: int = _BUFFER_BYTES, int96: str = "us"
) -> Iterator[Any]:
    """Open a file, with INT96 times in microseconds: in nanoseconds, years after 2262 wrap."""
    import pyarrow.parquet as pq

    with _name_errors(label), pa.OSFile(os.fsencode(path)) as stream:
        yield pq.ParquetFile(
            stream,
            metadata=footer,
            buffer_size=buffer_bytes,
            pre_buffer=False,
            coerce_int96_timestamp_unit=int96,
        )


@contextmanager
def _name_errors(what: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"Cannot read {what} as Parquet: {error}") from None
