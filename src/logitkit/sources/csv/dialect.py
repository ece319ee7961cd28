"""A text file's dialect (its separator and quoting): finding it, and splitting lines by it.

The dialect chosen is the one that gives most rows the same number of fields. Lines are split with
the csv module, which forgives what Arrow does not.
"""

import importlib.util
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import pyarrow as pa

from logitkit.sources.csv.headers import holds_numbers, is_header, may_be_missing
from logitkit.sources.options import MAX_LINE_CHARACTERS
from logitkit.sources.types.cells import is_numeral
from logitkit.sources.types.levels import match_cells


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
    """The fields of one row as written, which may span several lines."""

    line: int
    """Where it starts, from 1."""
    cells: list[str]

    def filled(self) -> set[int]:
        return {i for i, cell in enumerate(self.cells) if cell.strip()}


@dataclass(frozen=True)
class CsvDialect:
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
        return '"' not in text or bool(
            match_cells(pa.array([text]), f"{cell}(?:[{ends}]{cell})*")[0]
        )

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


# The last is Ctrl-A, which Hive writes.
SEPARATORS = ",\t;|\x01"
_SPACES = (CsvDialect(" "), CsvDialect(" ", padded=True))
_LONGEST_COMPARED = 1 << 20


class _DialectScore(NamedTuple):
    """How well one dialect splits the first lines."""

    dialect: CsvDialect
    records: list[Record]
    width: int
    """The commonest number of fields above one, or 0."""
    score: float
    """How many records have that width. A header that leaves room for row names counts half."""

    @property
    def rows(self) -> list[list[str]]:
        return [cells for _, cells in self.records if len(cells) == self.width]


def find_dialect(lines: Sequence[str], separator: str | None) -> CsvDialect:
    """The dialect that gives most rows the same width, with this separator if one is given."""
    dialect, text = _find_separator(lines, separator), "".join(lines)
    if '\\"' not in text:
        # Quotes between spaces are nearly always R's, so expect its escapes further down.
        return replace(dialect, escaped=dialect.separator == " ")
    doubled = text.replace('\\"', '""')
    escaped = not dialect.has_sound_quotes(text) and dialect.has_sound_quotes(doubled)
    return replace(dialect, escaped=escaped)


def _find_separator(lines: Sequence[str], separator: str | None) -> CsvDialect:
    short = [line for line in lines if len(line) < _LONGEST_COMPARED]
    short = short or [line[: _LONGEST_COMPARED // 16] for line in lines[:1]]
    if separator == " ":
        return _try_spaces(short).dialect
    if separator is None:
        scores = (
            _try(CsvDialect(s, padded=True), short) for s in SEPARATORS if s in "".join(short)
        )
        usual = max(scores, key=lambda t: (t.score, t.width), default=None)
        if spaces := _prefer_spaces(short, usual if usual and usual.score else None):
            return spaces
        separator = usual.dialect.separator if usual and usual.score else ","
    plain, padded = CsvDialect(separator), CsvDialect(separator, padded=True)
    is_padded = any(re.search(' "', line) for line in lines) and (
        _trim(read_records(plain, lines)) != _trim(read_records(padded, lines))
    )
    return padded if is_padded else plain


def read_records(dialect: CsvDialect, lines: Sequence[str], first: int = 1) -> list[Record]:
    """The records that are not empty. The last may be cut short, with the lines."""
    records = dialect.split(lines, first, checked=False)
    return [record for record in records if any(map(str.strip, record.cells))]


def is_quoted_name(line: str) -> bool:
    """Whether the line is one name in quotes, as R writes it above a single column."""
    return re.fullmatch(r'"[^"]*"\s*', line) is not None


def _trim(records: list[Record]) -> list[list[str]]:
    return [[cell.strip() for cell in record.cells] for record in records]


def _try(dialect: CsvDialect, lines: Sequence[str]) -> _DialectScore:
    records = read_records(replace(dialect, escaped=dialect.separator.isspace()), lines)
    widths = [len(record.cells) for record in records]
    common = [(n, width) for width, n in Counter(widths).items() if width > 1]
    rows, width = max(common, default=(0, 0))
    # In a file of one column, a few cells may hold a separator by chance.
    if not widths or (widths[0] == 1 and 2 * rows < len(widths)):
        return _DialectScore(dialect, records, 0, 0)
    is_short = widths[0] == width - 1 and (width > 2 or is_quoted_name(lines[0]))
    return _DialectScore(dialect, records, width, rows + 0.5 * is_short)


def _try_spaces(lines: Sequence[str]) -> _DialectScore:
    """Score single spaces, of which two enclose a missing value, or runs that align columns."""
    single, runs = (_try(dialect, lines) for dialect in _SPACES)
    has_gaps = single.score >= runs.score and all(map(any, zip(*single.rows, strict=True)))
    return single if has_gaps and not any("\t" in line for line in lines) else runs


def _prefer_spaces(lines: Sequence[str], usual: _DialectScore | None) -> CsvDialect | None:
    """A dialect of spaces, if it explains the lines better than the best usual separator."""
    if usual is not None:
        separator = usual.dialect.separator
        # One stray separator on each line leaves several numbers in a cell.
        is_packed = all(any(map(_is_packed, cells)) for cells in usual.rows[1:] or usual.rows)
        if usual.score == len(usual.records) and not is_packed:
            return None
        if separator == "\t" and 2 * usual.score > len(usual.records):
            # Tabs count as spaces too, so the words of a title must not tip the balance.
            lines = [line for line in lines if "\t" in line]
        elif 2 * sum(f"{separator} " in re.sub('"[^"]*"', "", line) for line in lines) > len(lines):
            return None
    spaces = _try_spaces(lines)
    if usual is not None and spaces.score + 0.25 * is_packed <= usual.score:
        return None
    return spaces.dialect if _is_table(spaces, lines) else None


def _is_packed(cell: str) -> bool:
    """Whether a cell holds several numbers with spaces between them."""
    words = [word for word in cell.split() if not may_be_missing(word)]
    return len(words) > 1 and all(map(is_numeral, words)) and not is_numeral(cell)


def _is_table(spaces: _DialectScore, lines: Sequence[str]) -> bool:
    """Whether the words on these lines are fields, and not one column of text such as names."""
    rows, first = spaces.rows, spaces.records[0].cells if spaces.records else []
    if 2 * len(rows) <= len(spaces.records):
        return False
    if 2 * sum(bool(re.search(r'" | "', line)) for line in lines) >= len(rows):
        return True
    if len(rows) > 1 and is_header(rows[0], rows[1:]) and len(first) != spaces.width:
        return True
    if len(first) == 1 and not first[0].startswith("#"):
        return False
    columns = list(zip(*rows[1:] or rows, strict=True))
    numeric = sum(map(holds_numbers, columns))
    if numeric > 1:
        return True
    if len(rows) < 0.9 * (len(spaces.records) - 1):
        return False
    distinct = [len(set(column)) for column in columns]
    if numeric:
        # A unit, as in "36 months", is the same on every line.
        return spaces.width > 2 or min(distinct) > 1 or len(rows) == 2
    # The levels of separate columns occur in several combinations.
    return spaces.dialect.padded or len(set(map(tuple, rows[1:]))) > max(distinct)
