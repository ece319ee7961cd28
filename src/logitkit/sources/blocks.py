"""The rows of a text file as cells of text, block by block.

Arrow splits a block that is regular CSV, and is left nothing to guess. Any other block goes to the
csv module.
"""

import io
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TextIO

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from logitkit.sources.dialect import Dialect, open_text, read_lines
from logitkit.sources.layout import Layout
from logitkit.sources.levels import blanked
from logitkit.sources.options import MAX_LINE_CHARACTERS
from logitkit.sources.table import batch_rows


class Block(NamedTuple):
    """Some consecutive rows of a file."""

    end: int
    """The offset in bytes from which reading can go on."""
    rows: pa.Table
    first_values: pa.Array
    empty: int
    """How many empty rows were left out."""
    ragged: int | None
    """The first row with too many or too few fields. Such a row is all in its first cell."""


def read_blocks(path: Path, layout: Layout, offset: int) -> Iterator[Block]:
    """The blocks from this offset in bytes, at which a row starts, to the end of the file."""
    with open_text(path, offset) as file, ThreadPoolExecutor(1) as ahead:
        blocks = _split_file(file, layout, offset)
        coming = ahead.submit(next, blocks, None)
        while (block := coming.result()) is not None:
            # The next block is split while the caller converts this one.
            coming = ahead.submit(next, blocks, None)
            yield block


def _split_file(file: TextIO, layout: Layout, offset: int) -> Iterator[Block]:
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
        yield Block(offset, rows, first, empty, ragged)


def _complete(text: str, lines: Iterator[str], dialect: Dialect) -> tuple[str, bool]:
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
    columns = [blanked(pa.array(cells, pa.string()), [""]) for cells in zip(*rows, strict=True)]
    return columns, ragged, beyond


def _first_values(rows: pa.Table) -> pa.Array:
    """Each row's first value, trimmed, or null for an empty row."""
    columns = (cells.combine_chunks() for cells in rows.itercolumns())
    trimmed = (blanked(pc.utf8_trim_whitespace(cells), [""]) for cells in columns)
    first = next(trimmed)
    while first.null_count and (following := next(trimmed, None)) is not None:
        first = pc.coalesce(first, following)
    return first
