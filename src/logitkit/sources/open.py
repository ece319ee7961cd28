"""The entry point for reading: recognises what the data are, and opens the `Table` for them."""

import codecs
import gzip
import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pandas as pd

from logitkit.messages import option, quote_all
from logitkit.partitions import Budget, Partitions, Streamed
from logitkit.partitions.connection import Client
from logitkit.partitions.dask_types import is_dask_frame
from logitkit.sources.csv.reader import DelimitedFile
from logitkit.sources.csv.table import TextTable
from logitkit.sources.excel import write_sheet_as_csv
from logitkit.sources.folders import Listing, list_files
from logitkit.sources.formats import GZIP, PARQUET, TEXT, WORKBOOK, detect_format
from logitkit.sources.frames import ArrowTable, DaskTable, FrameTable, PartitionsTable
from logitkit.sources.options import ReadOptions
from logitkit.sources.origin import Origin
from logitkit.sources.parquet import ParquetTable
from logitkit.sources.stats_files import READERS, StatsFile, StatsTable
from logitkit.sources.table import Table
from logitkit.sources.types.arrow import to_arrow_table

_LAYOUT_OPTIONS = {
    TEXT: ("encoding", "separator", "header", "skip", "footer"),
    WORKBOOK: ("sheet", "header", "skip", "footer"),
    PARQUET: (),
    GZIP: (),
    **dict.fromkeys(READERS, ("encoding",)),
}


def open_table(
    data: object,
    options: ReadOptions | None = None,
    *,
    memory: object = None,
    scheduler: str | Client | None = None,
) -> Table:
    """Open a pandas, polars, Arrow or Dask table, a file, folder or glob, or "-" for stdin.

    Files may be CSV, TSV, Parquet, .xlsx, Stata, SPSS or SAS, gzipped or not; their content tells
    which. The result has `columns` at once, and `read` or `partitions` gives the values.
    Partitions can be opened again as a table. Bad input raises a ValueError.

    Args:
        memory: What the rows may take, such as "500MB". Default: a share of what is free.
        scheduler: A Dask cluster's address or `Client`. Its workers then read and hold the rows.
    """
    options, budget = options or ReadOptions(), Budget.of(memory)
    if isinstance(data, str | os.PathLike):
        with _close_on_error(Origin(os.fsdecode(data))) as origin:
            return _open_files(origin, options, budget, scheduler)
    options.check_layout((), "a table that is not a file")
    if isinstance(data, Partitions):
        if not data.in_memory:
            inherited = memory is None and isinstance(data, Streamed) and data.budget
            return PartitionsTable(data, options, inherited or budget)
        held = data.each(lambda frame: frame)
        return FrameTable(pd.concat(held) if held[1:] else held[0], options, budget)
    if is_dask_frame(data):
        with _close_on_error(Origin()) as origin:
            if scheduler is not None:
                origin.connect(scheduler, {})
            return DaskTable(origin, data, options, budget)
    if not isinstance(data, pd.DataFrame) and not hasattr(data, "__arrow_c_stream__"):
        raise ValueError(
            "The data must be a pandas, polars, Arrow or Dask table, or a path, not "
            f"{type(data).__name__}."
        )
    if scheduler is not None:
        raise ValueError(
            option("scheduler") + " is for files and Dask frames, and this table is in memory. "
            "Leave it out, or spread the table with dask.dataframe.from_pandas."
        )
    if isinstance(data, pd.DataFrame):
        return FrameTable(data, options, budget)
    return ArrowTable(to_arrow_table(data), options, budget)


@contextmanager
def _close_on_error(origin: Origin) -> Iterator[Origin]:
    try:
        yield origin
    except BaseException as error:
        origin.close()
        if isinstance(error, OSError):
            raise ValueError(f"Cannot read {origin.name}: {error.strerror or error}.") from None
        raise


def _open_files(origin: Origin, options: ReadOptions, budget: Budget, address: str | None) -> Table:
    listing = Listing([], [])
    if origin.name == "-":
        origin.name = "standard input"
        if address is not None:
            raise ValueError("A cluster's workers cannot read standard input. Give a file.")
        files = {origin.name: origin.copy(sys.stdin.buffer)}
    else:
        listing = list_files(origin.name)
        origin.paths = listing.inputs
        files = {str(path): path.absolute() for path in listing.files}
    if address is not None:
        for label, path in files.items():
            _check_readable_in_place(path, label, options, bool(listing.keys))
        origin.connect(address, files)
    files = {label: _unpack(path, label, origin) for label, path in files.items()}
    kinds = {label: detect_format(path, label) for label, path in files.items()}
    applicable = {name for kind in kinds.values() for name in _LAYOUT_OPTIONS[kind]}
    options.check_layout(applicable, f"{origin.name} ({', '.join(sorted(set(kinds.values())))})")
    table = _open_by_format(origin, files, kinds, listing, options, budget)
    table.notes[:0] = listing.notes
    return table


def _open_by_format(
    origin: Origin,
    files: dict[str, Path],
    kinds: dict[str, str],
    listing: Listing,
    options: ReadOptions,
    budget: Budget,
) -> Table:
    examples = {kind: label for label, kind in kinds.items()}
    if examples.keys() == {PARQUET}:
        return ParquetTable(origin, files, listing.keys, options, budget)
    if listing.is_loose_folder and PARQUET not in examples:
        example = listing.files[0]
        raise ValueError(
            f"{origin.name} is a folder, and its files may be different tables. Name one, or join "
            f"them with a glob such as '{example.with_name('*' + example.suffix)}'."
        )
    if examples.keys() <= READERS.keys():
        if listing.keys:
            raise ValueError(
                f"The folders of {origin.name} name the columns {quote_all(listing.keys)}, which "
                "are read only beside Parquet and text files. Save the data in one of these "
                "formats."
            )
        own = [StatsFile(files[name], name, kind, options.encoding) for name, kind in kinds.items()]
        return StatsTable(origin, own, options, budget)
    if not examples.keys() <= {TEXT, WORKBOOK}:
        found = " and ".join(f"{kind} ({label})" for kind, label in examples.items())
        raise ValueError(
            f"{origin.name} has files of several formats: {found}. Give a glob for one."
        )
    notes: list[str] = []
    texts = []
    for label, path in files.items():
        keys = {name: values[label] for name, values in listing.keys.items()}
        if kinds[label] == WORKBOOK:
            workbook = path.read_bytes()
            with origin.new_copy() as copy:
                notes += write_sheet_as_csv(workbook, label, options.sheet, copy)
            texts.append(DelimitedFile(copy, label, replace(options, separator=","), keys, "row"))
        else:
            path = _recode(path, label, options, origin)
            texts.append(DelimitedFile(path, label, options, keys, "line"))
    table = TextTable(origin, texts, options, budget)
    table.notes[:0] = notes
    return table


def _check_readable_in_place(path: Path, name: str, options: ReadOptions, has_keys: bool) -> None:
    kind = detect_format(path, name) if path.is_file() else None
    if kind != PARQUET and (kind != TEXT or has_keys or _foreign_encoding(path, options)):
        raise ValueError(
            f"A cluster's workers cannot share the reading of {name}: they take Parquet files, and "
            "uncompressed UTF-8 text without partition columns. Save it as one of these, or leave "
            "out " + option("scheduler") + "."
        )


def _unpack(path: Path, name: str, origin: Origin) -> Path:
    """A plain file that can be read more than once, which a pipe cannot."""
    if not path.is_file():
        with path.open("rb") as pipe:
            path = origin.copy(pipe)
    if detect_format(path, name) != GZIP:
        return path
    try:
        with gzip.open(path) as packed:
            return origin.copy(packed)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ValueError(f"{name} is a damaged or incomplete gzip file: {error}.") from None


def _foreign_encoding(path: Path, options: ReadOptions) -> str | None:
    """The file's encoding, unless it is UTF-8."""
    with path.open("rb") as file:
        start = file.read(3)
    is_utf16 = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    encoding = options.encoding or ("utf-16" if is_utf16 else "utf-8")
    is_utf8 = start == codecs.BOM_UTF8 or codecs.lookup(encoding).name in ("utf-8", "utf-8-sig")
    return None if is_utf8 else encoding


def _recode(path: Path, name: str, options: ReadOptions, origin: Origin) -> Path:
    """The text as UTF-8: the file itself, or else a copy."""
    if (encoding := _foreign_encoding(path, options)) is None:
        return path
    try:
        with path.open(encoding=encoding, newline="") as source:
            return origin.copy(source)
    except UnicodeError as error:
        raise ValueError(
            f"{name} is not {encoding} text ({error}). Check " + option("encoding", ...) + "."
        ) from None
