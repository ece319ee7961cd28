"""From a table, a path, a glob or standard input to an opened `Table`."""

import codecs
import glob
import gzip
import os
import re
import shutil
import sys
import tempfile
import weakref
import zlib
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import pandas as pd
import pyarrow as pa

from logitkit.sources.delimited import DelimitedFile
from logitkit.sources.options import ReadOptions
from logitkit.sources.sheets import sheet_as_csv
from logitkit.sources.table import Table
from logitkit.sources.text_table import TextTable
from logitkit.sources.typed_tables import ArrowTable, FrameTable, ParquetTable
from logitkit.sources.wording import shown

_GZIP, _PARQUET = b"\x1f\x8b", b"PAR1\x15"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def open_table(data: object, options: ReadOptions | None = None) -> Table:
    """Open a pandas, polars or Arrow table, a path, a glob, or "-" for standard input.

    Files may be CSV, TSV, Parquet or .xlsx, gzipped or not; their content tells which. The
    result has `columns` at once, and `read` gives the values. Bad input raises a ValueError.
    """
    options = options or ReadOptions()
    if isinstance(data, pd.DataFrame):
        return FrameTable(data, options)
    if isinstance(data, str | os.PathLike):
        scratch = _Scratch()
        try:
            return _open_files(os.fsdecode(data), options, scratch)
        except BaseException as error:
            scratch.remove()
            if isinstance(error, OSError):
                raise ValueError(f"Cannot read {data}: {error.strerror or error}.") from None
            raise
    if hasattr(data, "__arrow_c_stream__"):
        return ArrowTable(pa.table(data), options)
    raise ValueError(
        f"The data must be a pandas, polars or Arrow table, or a path, not {type(data).__name__}."
    )


class _Scratch:
    """Private temporary files, removed on request, when unreferenced, or at exit."""

    def __init__(self) -> None:
        self._paths: list[Path] = []
        weakref.finalize(self, _unlink, self._paths)

    def new(self) -> Path:
        descriptor, name = tempfile.mkstemp(prefix="logitkit-")
        os.close(descriptor)
        self._paths.append(Path(name))
        return Path(name)

    def copy(self, stream: BinaryIO | gzip.GzipFile) -> Path:
        path = self.new()
        with path.open("wb") as copy:
            shutil.copyfileobj(stream, copy)
        return path

    def remove(self) -> None:
        _unlink(self._paths)


def _unlink(paths: list[Path]) -> None:
    while paths:
        paths.pop().unlink(missing_ok=True)


def _open_files(pattern: str, options: ReadOptions, scratch: _Scratch) -> Table:
    if pattern == "-":
        name, paths = "standard input", []
        files = {name: scratch.copy(sys.stdin.buffer)}
    else:
        name, paths = pattern, _matches(pattern)
        files = {str(path): path for path in paths}
    files = {label: _unpacked(path, label, scratch) for label, path in files.items()}
    parquet = [label for label, path in files.items() if _starts(path, _PARQUET)]
    if options.sheet is not None and not any(_starts(p, _WORKBOOKS) for p in files.values()):
        raise ValueError(f"--sheet is for workbooks, and {name} is not one.")
    if len(parquet) == len(files):
        return ParquetTable(name, files, options, paths, scratch.remove)
    if parquet:
        raise ValueError(f"{name} matches both Parquet ({parquet[0]}) and other files.")
    notes: list[str] = []
    parts = [_text_file(path, label, options, scratch, notes) for label, path in files.items()]
    table = TextTable(name, parts, options, paths, scratch.remove)
    table.notes[:0] = notes
    return table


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


def _unpacked(path: Path, name: str, scratch: _Scratch) -> Path:
    """A plain file that can be read more than once, which a pipe cannot."""
    if not path.is_file():
        with path.open("rb") as pipe:
            path = scratch.copy(pipe)
    if not _starts(path, _GZIP):
        return path
    try:
        with gzip.open(path) as packed:
            return scratch.copy(packed)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ValueError(f"{name} is a damaged or incomplete gzip file: {error}.") from None


def _text_file(
    path: Path, name: str, options: ReadOptions, scratch: _Scratch, notes: list[str]
) -> DelimitedFile:
    if _starts(path, _WORKBOOKS):
        copy = scratch.new()
        notes += sheet_as_csv(path, name, options.sheet, copy)
        return DelimitedFile(copy, name, replace(options, separator=","), unit="row")
    marked = _starts(path, (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    encoding = options.encoding or ("utf-16" if marked else "utf-8")
    if codecs.lookup(encoding).name in ("utf-8", "utf-8-sig") or _starts(path, codecs.BOM_UTF8):
        return DelimitedFile(path, name, options)
    copy = scratch.new()
    try:
        with (
            path.open(encoding=encoding, newline="") as source,
            copy.open("w", encoding="utf-8", newline="") as target,
        ):
            shutil.copyfileobj(source, target)
    except UnicodeError as error:
        raise ValueError(f"{name} is not {encoding} text ({error}). Check --encoding.") from None
    return DelimitedFile(copy, name, options)
