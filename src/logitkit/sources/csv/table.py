"""The table of CSV files and sheets, whose column types are inferred from their text."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from logitkit.messages import option, pluralise, quote, quote_all
from logitkit.partitions import Budget, Partitions, Streamed
from logitkit.partitions.disk import Spool
from logitkit.partitions.progress import start_pass
from logitkit.sources.csv.columns import ColumnReader, NumberParser
from logitkit.sources.csv.layout import ROW_NAMES
from logitkit.sources.csv.reader import DelimitedFile, RowRange, split_rows
from logitkit.sources.csv.totals import TAIL_ROWS, find_totals
from logitkit.sources.options import LABELS, MISSING, Demand, ReadOptions
from logitkit.sources.origin import Origin
from logitkit.sources.table import EmptyRow, Size, Table, find_file, shared_order
from logitkit.sources.types.cells import (
    CellReader,
    find_marks,
    is_numeral,
    narrow_to_integers,
    read_numerals,
    without_sentinels,
)
from logitkit.sources.types.infer import Context
from logitkit.sources.types.levels import DictionaryColumn, encode_cells
from logitkit.sources.types.partitioned import ColumnType, Slice, TypeInference, rebatch, summarise

_SIZED_ROWS = 50
_PLAIN = re.compile(r"[-+0-9.,eE]{0,24}")


class TextTable(Table):
    """One or more text files with the same columns."""

    is_text = True

    def __init__(
        self, origin: Origin, files: Sequence[DelimitedFile], options: ReadOptions, budget: Budget
    ) -> None:
        files = _drop_empty_files(files, origin.name)
        super().__init__(origin, files[0].names, options, budget)
        self._files = files
        self._keeps_text = False
        self._may_have_totals = options.footer != 0
        self._text: list[Callable[[], pa.RecordBatch]] = []
        self._orders = [shared_order(self.columns, f.names, (files[0].name, f.name)) for f in files]
        for file in files:
            self._note_layout(file)

    def place(self, row: int) -> str:
        index, row = find_file([file.rows for file in self._files], row)
        return self._files[index].place(row)

    def advise_separator(self) -> str:
        file = self._files[0]
        if len(self.columns) > 2 or file.unit == "row":
            return ""
        return (
            f" Its lines were split at {file.layout.dialect.separator!r}; if that is wrong, pass "
            + option("separator", ...)
            + " with a character, 'tab' or 'space'."
        )

    def keep_text(self) -> None:
        self._keeps_text = True

    def as_written(self) -> Iterator[list[pa.Array]]:
        return (batch.columns for batch in self._batches(range(len(self.columns))))

    def empty_rows(self) -> Iterator[EmptyRow]:
        start = 0
        for file in self._files:
            yield from (EmptyRow(start + above, fields) for above, fields in file.empty_rows())
            start += file.rows

    def close(self) -> None:
        self._text.clear()
        super().close()

    def _context(self) -> Context:
        context = super()._context()
        return replace(
            context,
            marks=self._marks(context.options) or context.marks,
            point_is_usual=all(file.layout.dialect.separator != ";" for file in self._files),
            has_typed_numbers=any(file.unit == "row" for file in self._files),
            has_several_writers=len(self._files) > 1,
        )

    @cached_property
    def _likely_rows(self) -> int:
        return sum(file.likely_rows() for file in self._files)

    def _size(self, demands: dict[str, Demand]) -> Size:
        rows = self._files[0].sample[:_SIZED_ROWS]
        row_bytes = 0
        for name, demand in demands.items():
            cells = {row[self._position[name]].strip() for row in rows}.difference(MISSING)
            if demand != "text" and any(cells) and all(map(_PLAIN.fullmatch, cells)):
                row_bytes += 8
            else:
                # Inferring a type takes several copies of each distinct value.
                row_bytes += 16 + 5 * sum(len(cell) + 8 for cell in cells) // max(len(rows), 1)
        return Size(self._likely_rows, row_bytes)

    def _make_parsers(self, demands: dict[str, Demand]) -> dict[str, NumberParser]:
        context = self._context()
        return {name: NumberParser(name, context, demand) for name, demand in demands.items()}

    def _retry_as_text(self, parsers: dict[str, NumberParser]) -> dict[str, NumberParser]:
        failed = {name: parser for name, parser in parsers.items() if parser.has_failed}
        for parser in failed.values():
            parser.has_failed = False
        return failed

    def _read(self, demands: dict[str, Demand]) -> pd.DataFrame:
        parsers = self._make_parsers(demands)
        readers = self._collect(parsers)
        if again := self._retry_as_text(parsers):
            readers |= self._collect(again)
        columns = {name: readers.pop(name).finish() for name in demands}
        # Arrow would otherwise keep the batches' memory for itself, through the whole fit.
        pa.default_memory_pool().release_unused()
        rows = pd.RangeIndex(sum(file.rows for file in self._files))
        return pd.DataFrame(columns, index=rows, copy=False)

    def _collect(self, parsers: dict[str, NumberParser]) -> dict[str, ColumnReader]:
        readers = {
            name: ColumnReader(parser, self._likely_rows) for name, parser in parsers.items()
        }
        for batch in self._batches([self._position[name] for name in readers]):
            for reader, cells in zip(readers.values(), batch.columns, strict=True):
                reader.add(cells)
        return readers

    def _infer_types(
        self, demands: dict[str, Demand], rows: int, candidates: Collection[str]
    ) -> tuple[Partitions[Slice], dict[str, ColumnType]]:
        spool, parsers = Spool(), self._make_parsers(demands)
        try:
            raws, inferences = self._spool(spool, parsers, rows)
            if again := self._retry_as_text(parsers):
                as_text, more = self._spool(spool, again, rows)
                raws, inferences = raws.zip(as_text).map(_merge_columns), inferences | more
            if self._origin.client is not None:
                raws = self._on_workers(parsers, rows)
            types = {}
            for name, parser in parsers.items():
                parser.note_formats()
                types[name] = inferences[name].infer(parser.infer, raws, name in candidates)
        except BaseException:
            # Not `free_on_error`, which would also close the stored text that a retry reads.
            spool.close()
            raise
        pa.default_memory_pool().release_unused()
        return raws, types

    def _spool(
        self, spool: Spool, parsers: dict[str, NumberParser], rows: int
    ) -> tuple[Partitions[Slice], dict[str, TypeInference]]:
        inferences = {
            name: TypeInference(name, own.context.options, own.demand in ("text", *LABELS))
            for name, own in parsers.items()
        }
        report, start, loaders = start_pass(), 0, []
        for run in rebatch(self._parse_numbers(parsers), rows):
            raws = {name: _to_raw_column(run.column(name), self.options) for name in parsers}
            for name, raw in raws.items():
                inferences[name].add(summarise(raw), start)
            # With a cluster, this reading only checks the files and infers their types.
            if self._origin.client is None:
                loaders.append(spool.add(Slice(raws, pd.RangeIndex(start, start + len(run)))))
            start += len(run)
            report(min(start / self._likely_rows, 0.99))
        report(1.0)
        return Streamed.of(loaders, self.budget), inferences

    def _on_workers(self, parsers: dict[str, NumberParser], rows: int) -> Partitions[Slice]:
        readers: dict[str, CellReader | None] = {
            name: partial(read_numerals, own.context.options, own.mark) if own.mark else None
            for name, own in parsers.items()
        }
        loaders, start = [], 0
        for file, order in zip(self._files, self._orders, strict=True):
            positions = [order[self._position[name]] for name in parsers]
            for row_range in split_rows(file, rows):
                loaders.append(partial(_load_range, row_range, positions, readers, start))
                start += row_range.rows
        return self._origin.on_workers(loaders).persist(len)[0]

    def _parse_numbers(self, parsers: dict[str, NumberParser]) -> Iterator[pa.Table]:
        """Batches in which the columns that look like numbers have been converted."""
        positions = [self._position[name] for name in parsers]
        is_due = self._keeps_text and not self._text
        for batch in self._parse_and_store(positions) if is_due else self._batches(positions):
            # No column has an empty name, and this one counts the rows if there is no other.
            columns = {"": pa.nulls(len(batch))}
            for (name, parser), cells in zip(parsers.items(), batch.columns, strict=True):
                values = parser.numbers(cells)
                values = np.zeros(len(cells)) if parser.has_failed else values
                columns[name] = cells.cast(pa.large_string()) if values is None else values
            yield pa.table(columns)

    def _parse_and_store(self, positions: Sequence[int]) -> Iterator[pa.RecordBatch]:
        """`_batches`, while every column is put on disk."""
        spool, text = Spool(), []
        for batch in self._parse(range(len(self.columns))):
            text.append(spool.add(batch))
            yield batch.select(positions)
        self._text[:] = text

    def _batches(self, positions: Sequence[int]) -> Iterator[pa.RecordBatch]:
        if self._text:
            return (load().select(list(positions)) for load in self._text)
        return self._parse(positions)

    def _parse(self, positions: Sequence[int]) -> Iterator[pa.RecordBatch]:
        indices, joint_tail = range(len(self._files)), None
        for index in indices:
            tail = None
            for rows in self._rows([index]):
                if self._may_have_totals:
                    tail, joint_tail = _keep_tail(tail, rows), _keep_tail(joint_tail, rows)
                yield from filter(len, rows.select(positions).to_batches())
            self._refuse_totals([index], tail)
        if not any(file.rows for file in self._files):
            raise ValueError(f"{self.name} has a header but no rows of data.")
        if len(indices) > 1:
            self._refuse_totals(indices, joint_tail)
        self._may_have_totals = False

    def _rows(self, indices: Sequence[int]) -> Iterator[pa.Table]:
        """The text of these files, with the columns in the table's order."""
        for index in indices:
            order = self._orders[index]
            for rows in self._files[index].batches(self.note):
                is_same = order == sorted(order)
                yield rows if is_same else rows.select(order).rename_columns(rows.column_names)

    def _refuse_totals(self, indices: Sequence[int], tail: pa.Table | None) -> None:
        """Refuse these files if a row among their last ones holds their sums."""
        if tail is None:
            return
        files = [self._files[index] for index in indices]
        rows = sum(file.rows for file in files)
        read_all = partial(self._rows, indices) if rows > len(tail) else None
        mark = "," if files[-1].layout.dialect.separator == ";" else "."
        if (found := find_totals(tail, read_all, self.options, mark)) is None:
            return
        above = sum(file.rows for file in self._files[: indices[0]])
        cells = [column[-found.from_end].as_py() or "" for column in tail.columns[:20]]
        footer = option("footer", found.footer + (self.options.footer or 0))
        remedy = "Pass " + footer + " to leave it out"
        remedy += f" with the other {pluralise(found.footer - 1, 'row')}" * (found.footer > 1)
        if len(self._files) > 1:
            remedy = "Remove it, or pass " + footer + " if every file ends in the same way"
        raise ValueError(
            f"The row {quote(', '.join(cells))} on {self.place(above + rows - found.from_end)} "
            "looks like totals of the rows above it. "
            + remedy
            + ". If it is data, "
            + ("remove the rows below it and pass " if self.options.footer else "pass ")
            + option("footer", 0)
            + "."
        )

    def _note_layout(self, file: DelimitedFile) -> None:
        layout = file.layout
        if title := layout.title:
            top, line = ("header", layout.header.line) if layout.header else ("data", layout.line)
            self.note(
                f"Skipped {pluralise(line - 1, file.unit)} above the {top} of {file.name}, "
                f"starting {quote(title[0].cells[min(title[0].filled())])}; "
                + option("skip", ...)
                + " overrides."
            )
        if layout.has_row_names:
            self.note(
                f"The header of {self.name} is one name short, as R writes it, so the first "
                f"column is called {quote(ROW_NAMES)}."
            )

    def _marks(self, options: ReadOptions) -> frozenset[str]:
        """The decimal marks proved by the first rows of all numeric columns, read or not."""
        missing = {"", *(MISSING if options.na is None else options.na)}
        cells: list[str] = []
        for file in self._files:
            for column in zip(*file.sample, strict=True):
                values = {cell.strip() for cell in column} - missing
                if all(map(is_numeral, values)):
                    cells += values
        return frozenset(find_marks(pa.array(cells, pa.string())))


def _drop_empty_files(files: Sequence[DelimitedFile], name: str) -> list[DelimitedFile]:
    """The files, less those that are empty or hold only the table's header."""
    kept = [file for file in files if file.layout.sample]
    if not kept:
        if any(file.layout.names for file in files):
            raise ValueError(
                f"{name} has a header but no rows of data. If its one line is a row of data, pass "
                + option("header", False)
                + "."
            )
        skip = files[0].options.skip
        below = f" below the {pluralise(skip, 'line')} skipped" if skip else ""
        raise ValueError(f"{name} is empty{below}.")
    # A lone line may be a row of data. It cannot show its separator, so compare word by word.
    words = set(" ".join(kept[0].layout.names).split())
    for file in files:
        if not file.layout.sample and not words.issuperset(" ".join(file.layout.names).split()):
            raise ValueError(
                f"The only line of {file.name}, {quote_all(file.layout.names)}, is not the header "
                f"of {kept[0].name}."
            )
    return kept


def _keep_tail(tail: pa.Table | None, rows: pa.Table) -> pa.Table:
    joined = rows if tail is None or len(rows) >= TAIL_ROWS else pa.concat_tables([tail, rows])
    return joined.slice(max(len(joined) - TAIL_ROWS, 0))


def _to_raw_column(
    column: pa.ChunkedArray, options: ReadOptions
) -> "NDArray[Any] | DictionaryColumn":
    if pa.types.is_floating(column.type):
        return narrow_to_integers(without_sentinels(column.to_numpy(), options))
    return DictionaryColumn.join([encode_cells(column.combine_chunks())])


def _load_range(
    row_range: RowRange, positions: Sequence[int], readers: dict[str, CellReader | None], start: int
) -> Slice:
    raws = {
        name: read(cells) if read else DictionaryColumn.join([encode_cells(cells)])
        for (name, read), cells in zip(readers.items(), row_range.cells(positions), strict=True)
    }
    return Slice(raws, pd.RangeIndex(start, start + row_range.rows))


def _merge_columns(partitions: tuple[Slice, Slice]) -> Slice:
    first, second = partitions
    return Slice(first.columns | second.columns, first.labels)
