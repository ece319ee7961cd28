"""The rows of a text file as cells of text, block by block.

Arrow splits a block that is regular CSV, and is left nothing to guess. Any other block goes to the
csv module.
"""

import io
import re
from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TextIO

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from logitkit.messages import option, pluralise, quote
from logitkit.sources.csv.dialect import (
    CsvDialect,
    LongLineError,
    OpenQuoteError,
    Record,
    open_text,
    read_lines,
)
from logitkit.sources.csv.layout import Layout, find_layout
from logitkit.sources.options import MAX_LINE_CHARACTERS, ReadOptions
from logitkit.sources.table import EmptyRow, batch_rows
from logitkit.sources.types.levels import null_out


class CsvBlock(NamedTuple):
    """Some consecutive rows of a file."""

    end: int
    """The offset in bytes from which reading can go on."""
    rows: pa.Table
    first_values: pa.Array
    empty: int
    """How many empty rows were left out."""
    ragged: int | None
    """The first row with too many or too few fields. Such a row is all in its first cell."""


def read_blocks(path: Path, layout: Layout, offset: int) -> Iterator[CsvBlock]:
    """The blocks from this offset in bytes, at which a row starts, to the end of the file."""
    with open_text(path, offset) as file, ThreadPoolExecutor(1) as ahead:
        blocks = _split_file(file, layout, offset)
        coming = ahead.submit(next, blocks, None)
        while (block := coming.result()) is not None:
            # The next block is split while the caller converts this one.
            coming = ahead.submit(next, blocks, None)
            yield block


def _split_file(file: TextIO, layout: Layout, offset: int) -> Iterator[CsvBlock]:
    row = sum(len(cell) + 1 for each in layout.sample for cell in each.cells) / len(layout.sample)
    size = min(int(row * batch_rows(len(layout.names))), MAX_LINE_CHARACTERS)
    lines = read_lines(file)
    while text := file.read(size):
        text, is_sound = _complete(text + next(lines, ""), lines, layout.dialect)
        data, ragged = text.encode(), None
        offset += len(data)
        if not is_sound or (columns := _split_regular(data, layout)) is None:
            columns, ragged, beyond = _split_irregular(text, lines, layout)
            offset += beyond
        rows = pa.table(columns, names=[f"c{i}" for i in range(len(columns))])
        first = _first_values(rows)
        if empty := first.null_count if len(columns) > 1 else 0:
            rows, first = rows.filter(first.is_valid()), first.drop_null()
        yield CsvBlock(offset, rows, first, empty, ragged)


def _complete(text: str, lines: Iterator[str], dialect: CsvDialect) -> tuple[str, bool]:
    """The text with the rest of a quoted value that it ends in, and whether its quotes are sound.

    Arrow would let a stray quote swallow the rows up to the next one.
    """
    if dialect.escaped and '\\"' in text:
        return text, False
    if dialect.has_sound_quotes(text):
        return text, True
    parts, size = [text], 0
    for line in lines:
        parts.append(line)
        size += len(line)
        if line.count('"') % 2 or size > len(text):
            break
    text = "".join(parts)
    return text, dialect.has_sound_quotes(text)


def _split_regular(data: bytes, layout: Layout) -> list[pa.ChunkedArray] | None:
    separator, width = layout.dialect.separator, len(layout.names)
    # Arrow would drop a byte-order mark that starts a block.
    if layout.dialect.padded or not separator.isascii() or data.startswith("\ufeff".encode()):
        return None
    # Trailing separators make columns beyond the named ones, which must stay empty.
    names = [f"c{i}" for i in range(max(width, len(layout.sample[0].cells)))]
    with suppress(pa.ArrowInvalid):
        columns: list[pa.ChunkedArray] = csv.read_csv(
            pa.py_buffer(data),
            csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
            csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, ignore_empty_lines=False
            ),
            csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        ).columns
        if all(extra.null_count == len(extra) for extra in columns[width:]):
            return columns[:width]
    return None


def _split_irregular(
    text: str, following: Iterator[str], layout: Layout
) -> tuple[list[pa.Array], int | None, int]:
    """The columns, the first ragged row, and the bytes of `following` that ended the last row."""
    own, width = io.StringIO(text, newline=""), len(layout.names)
    rows: list[list[str]] = []
    ragged, empty, beyond = None, 0, 0

    def lines() -> Iterator[str]:
        nonlocal beyond
        yield from read_lines(own)
        for line in following:
            beyond += len(line.encode())
            yield line

    for _, cells in layout.dialect.split(lines()):
        if not layout.is_row(cells):
            empty += 1
        elif 0 < len(cells) < width or "".join(cells[width:]).strip():
            ragged = len(rows) - empty if ragged is None else ragged
            cells = [layout.dialect.separator.join(cells)]
        rows.append(cells if len(cells) == width else (cells + [""] * width)[:width])
        if own.tell() == len(text):
            break
    columns = [null_out(pa.array(cells, pa.string()), [""]) for cells in zip(*rows, strict=True)]
    return columns, ragged, beyond


def _first_values(rows: pa.Table) -> pa.Array:
    """Each row's first value, trimmed, or null for an empty row."""
    columns = (cells.combine_chunks() for cells in rows.itercolumns())
    trimmed = (null_out(pc.utf8_trim_whitespace(cells), [""]) for cells in columns)
    first = next(trimmed)
    while first.null_count and (following := next(trimmed, None)) is not None:
        first = pc.coalesce(first, following)
    return first


_PROBES, _PROBE_BYTES = 16, 2**16


class DelimitedFile:
    """One text file, with its layout worked out. Empty rows do not count as rows.

    Attributes:
        names: Its columns, followed by the Hive partition columns in `keys` that it lacks.
        rows: How many it has, once it has been read.
        starts: Some places between rows, each as the rows and the bytes above it. Likewise.
    """

    def __init__(
        self, path: Path, name: str, options: ReadOptions, keys: Mapping[str, str | None], unit: str
    ) -> None:
        self.path, self.name, self.options, self.unit = path, name, options, unit
        self.rows = self._empty = 0
        self.starts: list[tuple[int, int]] = []
        with self._explain_faults():
            self.layout = find_layout(path, name, options)
        self._keys = {key: value for key, value in keys.items() if key not in self.layout.names}
        self.names = [*self.layout.names, *self._keys]

    @property
    def sample(self) -> list[list[str]]:
        """The first complete rows, with a cell for each of `names`."""
        width, keys = len(self.layout.names), [value or "" for value in self._keys.values()]
        return [cells[:width] + keys for _, cells in self.layout.sample if len(cells) >= width]

    def batches(self, note: Callable[[str], None]) -> Iterator[pa.Table]:
        """Every column of the rows above the footer."""
        footer, header = self.options.footer or 0, self.layout.header
        # In a single column, a value may well be the column's name.
        first_name = header.cells[min(header.filled())] if header and header.cells[1:] else None
        starts, held, ragged, count, empty = [(0, self.layout.offset)], None, None, 0, 0
        for block in self._blocks():
            if ragged is None and block.ragged is not None:
                ragged = count + block.ragged
            count, empty = count + len(block.rows), empty + block.empty
            starts.append((count, block.end))
            if first_name and pc.any(pc.equal(block.first_values, first_name.strip())).as_py():
                self._refuse_repeated_header()
                first_name = None
            if ragged is not None and ragged < count - footer:
                raise self._ragged_error(self._record(ragged))
            held = pa.concat_tables([held, block.rows]) if held else block.rows
            if (ready := len(held) - footer) > 0:
                rows, held = held[:ready], held[ready:]
                for key, value in self._keys.items():
                    rows = rows.append_column(key, pa.repeat(pa.scalar(value, pa.string()), ready))
                yield rows
        self.rows, self.starts, self._empty = max(count - footer, 0), starts, empty
        if empty:
            note(f"Skipped {pluralise(empty, 'empty row')} in {self.name}.")

    def likely_rows(self) -> int:
        """A generous estimate, from where the lines are shortest among some places in the file."""
        size, density = self.path.stat().st_size, 0.0
        with self.path.open("rb") as file:
            for start in range(0, size, max(size // _PROBES, _PROBE_BYTES)):
                file.seek(max(min(start, size - _PROBE_BYTES), 0))
                data = file.read(_PROBE_BYTES)
                density = max(density, (max(map(data.count, b"\r\n")) + 1) / max(len(data), 1))
        return int(1.1 * size * density)

    def place(self, row: int) -> str:
        return self._at(self._record(row).line)

    def empty_rows(self) -> Iterator[EmptyRow]:
        """The empty rows, less those that end the file as blank lines or lead to a footer."""
        above = 0
        for _, cells in self._records() if self._empty else ():
            has_fields = len(cells) > 1
            if self.layout.is_row(cells):
                above += 1
            elif above < self.rows or (has_fields and not self.options.footer):
                yield EmptyRow(above, has_fields)

    def _at(self, line: int) -> str:
        return f"{self.unit} {line} of {self.name}"

    def _blocks(self) -> Iterator[CsvBlock]:
        with self._explain_faults():
            try:
                yield from read_blocks(self.path, self.layout, self.layout.offset)
            except OpenQuoteError:
                # A block does not know its place in the file, so meet the fault again from the top.
                deque(self._records(), maxlen=0)
                raise

    def _records(self) -> Iterator[Record]:
        with self._explain_faults(), open_text(self.path, self.layout.offset) as file:
            yield from self.layout.dialect.split(read_lines(file), self.layout.line)

    def _rows(self) -> Iterator[Record]:
        return (record for record in self._records() if self.layout.is_row(record.cells))

    def _record(self, row: int) -> Record:
        return next(islice(self._rows(), row, None))

    @contextmanager
    def _explain_faults(self) -> Iterator[None]:
        try:
            yield
        except UnicodeDecodeError:
            raise self._encoding_error() from None
        except OpenQuoteError as error:
            raise ValueError(
                f"A quote on {self._at(error.args[0])} is not closed properly. Close it, or write "
                'a quote inside a quoted value as "".'
            ) from None
        except LongLineError:
            raise ValueError(
                f"{self.name} has a line of more than {MAX_LINE_CHARACTERS:,} characters, which "
                "is the limit. Check that it is a table with one row on each line."
            ) from None

    def _ragged_error(self, record: Record) -> ValueError:
        layout = self.layout
        width, separator = len(layout.names), layout.dialect.separator
        if len(record.cells) > width:
            cause, remedy = "too many", f"Put quotes around a value that holds {separator!r}"
        else:
            cause, remedy = "too few", "Complete the row, or check that the file is not cut short"
        top = "header" if layout.header and not layout.has_row_names else "first row"
        line = layout.header.line if layout.header and top == "header" else layout.sample[0].line
        return ValueError(
            f"There are {cause} fields on {self._at(record.line)}: {len(record.cells)}, where the "
            f"{top} on line {line} has {width}. It reads {quote(separator.join(record.cells))}. "
            f"{remedy}. Pass "
            + option("separator", ...)
            + f" if {separator!r} is not the separator, "
            + option("skip", ...)
            + f" if that is not the {top}, or "
            + option("footer", ...)
            + " with the number of rows below the data."
        )

    def _encoding_error(self) -> ValueError:
        line = 1
        with self.path.open(encoding="utf-8", errors="surrogateescape") as file:
            for text in iter(lambda: file.read(_PROBE_BYTES), ""):
                found = re.search("[\udc80-\udcff]", text)
                line += text.count("\n", 0, found.start() if found else None)
                if found:
                    break
        byte = f"the byte 0x{ord(found[0]) - 0xDC00:02X}" if found else "changed"
        return ValueError(
            f"{self.name} is not UTF-8 text: line {line} has {byte}. Pass its encoding, such as "
            + option("encoding", "cp1252")
            + " (Western Windows), gb18030 or shift_jis, or save it as UTF-8."
        )

    def _refuse_repeated_header(self) -> None:
        assert self.layout.header
        names, rows = [cell.strip() for cell in self.layout.header.cells], self._rows()
        waiting = deque(islice(rows, self.options.footer or 0))
        for record in rows:
            waiting.append(record)
            record = waiting.popleft()
            if [cell.strip() for cell in record.cells] == names:
                raise ValueError(
                    f"The header comes again on {self._at(record.line)}. Remove it or, if files "
                    "were joined, give them as a quoted glob such as 'loans/*.csv'."
                )


class RowRange(NamedTuple):
    """Rows for a Dask worker to read: `rows` of them, `skip` rows after the byte `offset`."""

    path: Path
    layout: Layout
    offset: int
    skip: int
    rows: int

    def cells(self, positions: Sequence[int]) -> list[pa.Array]:
        tables, count = [], 0
        try:
            for block in read_blocks(self.path, self.layout, self.offset):
                tables.append(block.rows.select(positions))
                if (count := count + len(block.rows)) >= self.skip + self.rows:
                    columns = pa.concat_tables(tables).slice(self.skip, self.rows).columns
                    return [column.cast(pa.large_string()).combine_chunks() for column in columns]
        except OSError as error:
            raise ValueError(f"Cannot read {self.path}: {error.strerror or error}.") from None
        raise ValueError(f"{self.path} changed while it was being read.")


def split_rows(file: DelimitedFile, rows: int) -> Iterator[RowRange]:
    """Split a file that has been read into ranges of this many rows."""
    starts = file.starts
    # A range is sent to a worker, which needs the sample only to size its blocks.
    layout = replace(file.layout, title=[], sample=file.layout.sample[:5])
    for first in range(0, file.rows, rows):
        above, offset = starts[bisect_right(starts, first, key=lambda start: start[0]) - 1]
        yield RowRange(file.path, layout, offset, first - above, min(rows, file.rows - first))
