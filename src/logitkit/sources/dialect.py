"""Splitting lines of text into records with the csv module, which forgives what Arrow does not."""

import importlib.util
import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import pyarrow as pa

from logitkit.sources.levels import matching
from logitkit.sources.options import MAX_LINE_CHARACTERS


def _load_own_csv() -> Any:
    """A second instance of the csv module's parser, with a limit on fields of its own.

    The usual limit, 131,072 characters, is less than a long comment, and the user's to set.
    """
    spec = importlib.util.find_spec("_csv")
    assert spec
    assert spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(MAX_LINE_CHARACTERS)
    return module


_csv = _load_own_csv()


class LongLineError(Exception):
    """A line has more than `MAX_LINE_CHARACTERS`."""


class OpenQuoteError(Exception):
    """A quote is not closed properly. The argument is the line on which its record starts."""


class Record(NamedTuple):
    line: int
    """Where it starts, from 1."""
    cells: list[str]

    def filled(self) -> set[int]:
        return {i for i, cell in enumerate(self.cells) if cell.strip()}


@dataclass(frozen=True)
class Dialect:
    """How a file writes its fields."""

    separator: str
    padded: bool = False
    """Whether spaces before a field mean nothing. Between spaces, a run is then one separator."""
    escaped: bool = False
    """Whether a quote in a value follows a backslash, as in R's write.table, and is not doubled."""

    def has_sound_quotes(self, text: str) -> bool:
        """Whether every quoted field of these records is closed, and ends there."""
        ends = rf"\x{{{ord(self.separator):x}}}\r\n"
        cell = f'(?:"(?:[^"]|"")*"|[^"{ends}][^{ends}]*)?'
        return '"' not in text or bool(matching(pa.array([text]), f"{cell}(?:[{ends}]{cell})*")[0])

    def split(self, lines: Iterable[str], first: int = 1, checked: bool = True) -> Iterator[Record]:
        """The records, for which no line is read ahead. `first` is the first line's number."""
        taken: list[str] = []

        def take() -> Iterator[str]:
            for line in map(self._standardise, lines):
                taken.append(line)
                yield line
            # Only a record with an open quote reads on past the end.
            taken.append("")

        form = {"delimiter": self.separator, "skipinitialspace": self.padded}
        try:
            for cells in _csv.reader(take(), **form):
                if checked and len(taken) > 1:
                    # A stray quote would otherwise swallow the rows up to the next quote.
                    list(_csv.reader(taken, strict=True, **form))
                yield Record(first, cells)
                first += len(taken)
                taken.clear()
        except _csv.Error:
            if checked:
                raise OpenQuoteError(first) from None

    def _standardise(self, line: str) -> str:
        if self.escaped:
            line = line.replace('\\"', '""')
        if self.padded and self.separator == " ":
            if "\t" in line:
                line = re.sub(r'("[^"]*")|\t', lambda found: found[1] or " ", line)
            line = line.rstrip(" \r\n") + "\n"
        return line


def open_text(path: Path, offset: int) -> TextIO:
    """The file from this offset in bytes, with its line ends as they are."""
    file = path.open("rb")
    file.seek(offset)
    return io.TextIOWrapper(file, encoding="utf-8", newline="")


def read_lines(file: TextIO) -> Iterator[str]:
    """The lines, of which one that is too long is refused before it is held whole."""
    while line := file.readline(MAX_LINE_CHARACTERS + 1):
        if len(line) > MAX_LINE_CHARACTERS:
            raise LongLineError
        yield line
