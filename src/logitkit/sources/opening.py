"""From a table, a path, a glob or standard input to an opened `Table`."""

import codecs
import glob
import gzip
import os
import re
import sys
import zlib
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pyarrow as pa

from logitkit.parts import Budget, Parts, Streamed
from logitkit.parts.connection import Client
from logitkit.sources.delimited import DelimitedFile
from logitkit.sources.options import ReadOptions
from logitkit.sources.origin import Origin
from logitkit.sources.parquet import ParquetTable
from logitkit.sources.parted_tables import DaskTable, PartsTable
from logitkit.sources.sheets import sheet_as_csv
from logitkit.sources.table import Table
from logitkit.sources.text_table import TextTable
from logitkit.sources.typed_tables import ArrowTable, FrameTable
from logitkit.sources.wording import shown

_GZIP, _PARQUET = b"\x1f\x8b", b"PAR1\x15"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def open_table(
    data: object,
    options: ReadOptions | None = None,
    *,
    memory: object = None,
    scheduler: str | Client | None = None,
) -> Table:
    """Open a pandas, polars, Arrow or Dask table, a path, a glob, or "-" for standard input.

    Files may be CSV, TSV, Parquet or .xlsx, gzipped or not; their content tells which. The
    result has `columns` at once, and `read` or `parts` gives the values. Frames that came from
    `parts` can be opened again. Bad input raises a ValueError.

    Args:
        memory: What the rows may take, such as "500MB". Default: a share of what is free.
        scheduler: A Dask cluster's address or `Client`. Its workers then read and hold the rows.
    """
    options = options or ReadOptions()
    if isinstance(data, Parts):
        return _open_parts(data, options, memory)
    budget = Budget.of(memory)
    if isinstance(data, str | os.PathLike) or _is_dask_frame(data):
        return _open_outside(data, options, budget, scheduler)
    if not isinstance(data, pd.DataFrame) and not hasattr(data, "__arrow_c_stream__"):
        raise ValueError(
            "The data must be a pandas, polars, Arrow or Dask table, or a path, not "
            f"{type(data).__name__}."
        )
    if scheduler is not None:
        raise ValueError(
            "scheduler is for files and Dask frames, and this table is in memory. Leave scheduler "
            "out, or spread the table with dask.dataframe.from_pandas."
        )
    if isinstance(data, pd.DataFrame):
        return FrameTable(data, options, budget)
    return ArrowTable(pa.table(data), options, budget)


def _is_dask_frame(data: object) -> bool:
    # Whoever has one has imported the module.
    return isinstance(data, getattr(sys.modules.get("dask.dataframe"), "DataFrame", ()))


def _open_parts(frames: Parts[pd.DataFrame], options: ReadOptions, memory: object) -> Table:
    if frames.in_memory:
        held = frames.each(lambda frame: frame)
        return FrameTable(pd.concat(held) if held[1:] else held[0], options, Budget.of(memory))
    inherited = memory is None and isinstance(frames, Streamed) and frames.budget
    return PartsTable(frames, options, inherited or Budget.of(memory))


def _open_outside(data: object, options: ReadOptions, budget: Budget, address: str | None) -> Table:
    is_path = isinstance(data, str | os.PathLike)
    origin = Origin(os.fsdecode(data) if isinstance(data, str | os.PathLike) else "the table")
    try:
        if is_path:
            return _open_files(origin, options, budget, address)
        if address is not None:
            origin.connect(address, {})
        return DaskTable(origin, data, options, budget)
    except BaseException as error:
        origin.close()
        if isinstance(error, OSError):
            raise ValueError(f"Cannot read {origin.name}: {error.strerror or error}.") from None
        raise


def _open_files(origin: Origin, options: ReadOptions, budget: Budget, address: str | None) -> Table:
    if origin.name == "-":
        origin.name = "standard input"
        if address is not None:
            raise ValueError("A cluster's workers cannot read standard input. Give a file.")
        files = {origin.name: origin.copy(sys.stdin.buffer)}
    else:
        origin.paths = _matches(origin.name)
        files = {str(path): path.absolute() for path in origin.paths}
    if address is not None:
        for label, path in files.items():
            _check_readable_in_place(path, label, options)
        origin.connect(address, files)
    files = {label: _unpacked(path, label, origin) for label, path in files.items()}
    parquet = [label for label, path in files.items() if _starts(path, _PARQUET)]
    if options.sheet is not None and not any(_starts(p, _WORKBOOKS) for p in files.values()):
        raise ValueError(f"--sheet is for workbooks, and {origin.name} is not one.")
    if len(parquet) == len(files):
        return ParquetTable(origin, files, options, budget)
    if parquet:
        raise ValueError(f"{origin.name} matches both Parquet ({parquet[0]}) and other files.")
    notes: list[str] = []
    parts = [_text_file(path, label, options, origin, notes) for label, path in files.items()]
    table = TextTable(origin, parts, options, budget)
    table.notes[:0] = notes
    return table


def _check_readable_in_place(path: Path, name: str, options: ReadOptions) -> None:
    is_plain = path.is_file() and not _starts(path, (_GZIP, *_WORKBOOKS))
    if not is_plain or (not _starts(path, _PARQUET) and _foreign_encoding(path, options)):
        raise ValueError(
            f"A cluster's workers cannot share the reading of {name}: they take Parquet files and "
            "uncompressed UTF-8 text. Save it as one of these, or leave out the scheduler."
        )


def _matches(pattern: str) -> list[Path]:
    if re.match(r"[A-Za-z][A-Za-z0-9+.-]+://", pattern):
        raise ValueError(
            f"{shown(pattern)} is a URL. Only local files are read: download it first."
        )
    path = Path(pattern) if Path(pattern).exists() else Path(os.path.expanduser(pattern))  # noqa: PTH111
    if path.is_dir():
        raise ValueError(f"{path} is a folder. Name a file, or a glob such as '{path / '*.csv'}'.")
    if path.exists():
        return [path]
    found = (Path(match) for match in glob.glob(str(path), recursive=True))  # noqa: PTH207
    if paths := sorted(match for match in found if match.is_file()):
        return paths
    if re.search(r"[*?]", pattern):
        raise ValueError(f"No file matches {pattern}.")
    raise ValueError(f"The file {pattern} does not exist.")


def _starts(path: Path, signature: bytes | tuple[bytes, ...]) -> bool:
    with path.open("rb") as file:
        return file.read(8).startswith(signature)


def _unpacked(path: Path, name: str, origin: Origin) -> Path:
    """A plain file that can be read more than once, which a pipe cannot."""
    if not path.is_file():
        with path.open("rb") as pipe:
            path = origin.copy(pipe)
    if not _starts(path, _GZIP):
        return path
    try:
        with gzip.open(path) as packed:
            return origin.copy(packed)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ValueError(f"{name} is a damaged or incomplete gzip file: {error}.") from None


def _foreign_encoding(path: Path, options: ReadOptions) -> str | None:
    marked = _starts(path, (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    encoding = options.encoding or ("utf-16" if marked else "utf-8")
    if codecs.lookup(encoding).name in ("utf-8", "utf-8-sig") or _starts(path, codecs.BOM_UTF8):
        return None
    return encoding


def _text_file(
    path: Path, name: str, options: ReadOptions, origin: Origin, notes: list[str]
) -> DelimitedFile:
    if _starts(path, _WORKBOOKS):
        workbook = path.read_bytes()
        with origin.new_copy() as copy:
            notes += sheet_as_csv(workbook, name, options.sheet, copy)
        return DelimitedFile(copy, name, replace(options, separator=","), unit="row")
    if encoding := _foreign_encoding(path, options):
        try:
            with path.open(encoding=encoding, newline="") as source:
                path = origin.copy(source)
        except UnicodeError as error:
            raise ValueError(
                f"{name} is not {encoding} text ({error}). Check --encoding."
            ) from None
    return DelimitedFile(path, name, options)
