"""The scored CSV: every input row as written, then the added columns."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from logitkit.files import replace_atomically
from logitkit.messages import option, quote
from logitkit.sources.table import Table
from logitkit.sources.types.cells import plain_floats

_TEXT = pa.large_string()


def write_scored(
    table: Table, added: Iterable[pd.DataFrame], output: str | os.PathLike[str] | None = None
) -> None:
    """Write the table's rows with `added` beside them, as comma-separated UTF-8.

    Args:
        added: Frames of any lengths, which together have one row per row of the table. Float
            columns are written at full precision and others as labels; missing values are left
            empty. A name that the table already uses gets a suffix, `_2`, with a note.
        output: A path, replaced only on success, or None or "-" for standard output.
    """
    if output is None or output == "-":
        sys.stdout.flush()
        _write(table, added, sys.stdout.buffer.write)
        sys.stdout.buffer.flush()
        return
    if Path(output).is_file() and any(Path(output).samefile(path) for path in table.paths):
        raise ValueError(
            f"Cannot write {output}: it is the input. Choose another " + option("output") + "."
        )
    with replace_atomically(output) as temporary, temporary.open("wb") as file:
        _write(table, added, file.write)


def _write(table: Table, added: Iterable[pd.DataFrame], write: Callable[[Any], object]) -> None:
    frames = iter(added)
    # Making the first scores may be what reads the table, and so finds its empty rows.
    first = next(frames)
    own = [escape_formula(str(name)) for name in first.columns]
    names = [*table.columns, *_avoid_clashes(table, own)]
    write(_view_bytes(_lines([pa.array([name]) for name in names])))
    lines = map(_lines, _align_batches(table, chain([first], frames)))
    for batch in _restore_empty_rows(table, lines, len(names)):
        write(_view_bytes(batch))


def _align_batches(table: Table, frames: Iterator[pd.DataFrame]) -> Iterator[list[pa.Array]]:
    scores = ([_cells(column) for _, column in frame.items()] for frame in frames if len(frame))
    waiting: list[pa.Array] = []
    rows = scored = 0
    for batch in table.as_written():
        rows += len(batch[0])
        while len(batch[0]) and (waiting := waiting or next(scores, [])):
            count = min(len(batch[0]), len(waiting[0]))
            yield [column[:count] for column in (*batch, *waiting)]
            scored += count
            batch = [column[count:] for column in batch]
            waiting = [column[count:] for column in waiting if count < len(column)]
    scored += sum(len(columns[0]) for columns in chain([waiting], scores) if columns)
    if rows != scored:
        raise ValueError(f"{table.name} has {rows:,} rows, but {scored:,} were scored.")


def _restore_empty_rows(
    table: Table, batches: Iterable[pa.Array], width: int
) -> Iterator[pa.Array]:
    """Put the empty rows back among these lines, so that the scores line up with the sheet."""
    empty_rows, done = table.empty_rows(), 0
    if coming := next(empty_rows, None):
        table.note("Empty rows keep their place in the output, with no prediction.")
    for lines in batches:
        places, fillers = [], []
        while coming and coming.rows_above <= done + len(lines):
            places.append(coming.rows_above - done)
            fillers.append("," * (width - 1) * coming.has_fields + "\n")
            coming = next(empty_rows, None)
        done += len(lines)
        if places:
            order = np.insert(np.arange(len(lines)), places, len(lines) + np.arange(len(places)))
            lines = pa.concat_arrays([lines, pa.array(fillers, _TEXT)]).take(order)
        yield lines


def _avoid_clashes(table: Table, names: Sequence[str]) -> list[str]:
    """One suffix for all added columns, so that they still read as a set."""
    clashes = [name for name in names if name in table.columns]
    if not clashes:
        return list(names)
    copy = 2
    while any(f"{name}_{copy}" in table.columns for name in names):
        copy += 1
    table.note(
        f"{table.name} already has a column {quote(clashes[0])}, which is kept; "
        f"the added columns end in _{copy}."
    )
    return [f"{name}_{copy}" for name in names]


def _cells(column: "pd.Series[Any]") -> pa.Array:
    if column.dtype.kind == "f":
        return pa.array(column.to_numpy(np.float64, na_value=np.nan), from_pandas=True)
    codes, labels = pd.factorize(column)
    spelled = pa.array([escape_formula(str(label)) for label in labels], _TEXT)
    return pa.DictionaryArray.from_arrays(pa.array(codes, mask=codes < 0), spelled)


def escape_formula(label: str) -> str:
    """Prefix an apostrophe to a label that a spreadsheet would run as a formula."""
    if not label.lstrip().startswith(("=", "+", "-", "@")):
        return label
    number = plain_floats(pa.array([label]))
    return label if number is not None and np.isfinite(number[0]) else "'" + label


def _lines(columns: list[pa.Array]) -> pa.Array:
    fields = [_quote_cells(column.cast(_TEXT)).fill_null("") for column in columns]
    return _join(_join(*fields, between=","), "\n")


def _quote_cells(cells: pa.Array) -> pa.Array:
    # Most columns need no quotes, and searching their bytes at once is the quick way to know.
    text = _view_bytes(cells).to_pybytes()
    if not any(special in text for special in (b",", b'"', b"\n", b"\r")):
        return cells
    wrapped = _join('"', pc.replace_substring(cells, '"', '""'), '"')
    return pc.if_else(pc.match_substring_regex(cells, '[,"\r\n]'), wrapped, cells)


def _join(*parts: pa.Array | str, between: str = "") -> pa.Array:
    arguments = (pa.scalar(p, _TEXT) if isinstance(p, str) else p for p in (*parts, between))
    return pc.binary_join_element_wise(*arguments)


def _view_bytes(cells: pa.Array) -> pa.Buffer:
    """The bytes of all cells, end to end, as Arrow already holds them."""
    _, offsets, data = cells.buffers()
    ends = np.frombuffer(offsets, np.int64)
    return (data or pa.py_buffer(b""))[ends[cells.offset] : ends[cells.offset + len(cells)]]
