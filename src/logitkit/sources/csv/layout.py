"""Finding the header and the first row from the first lines of a text file."""

import codecs
import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from logitkit.messages import option, quote
from logitkit.sources.csv.dialect import (
    SEPARATORS,
    CsvDialect,
    Record,
    find_dialect,
    is_quoted_name,
    read_lines,
    read_records,
)
from logitkit.sources.csv.headers import holds_numbers, is_data, is_header, may_be_data
from logitkit.sources.identifiers import may_name_rows
from logitkit.sources.options import MAX_LINE_CHARACTERS, ReadOptions, check_width
from logitkit.sources.types.cells import is_numeral
from logitkit.sources.types.levels import normalise_text

ROW_NAMES = "row.names"
_HEAD_CHARACTERS = 1 << 16
_HEAD_LINES, _FEWEST_HEAD_LINES, _MOST_HEAD_LINES = 400, 20, 100_000


@dataclass(frozen=True)
class Layout:
    """Where the table lies in a file. Without any rows, the sample is empty."""

    dialect: CsvDialect
    names: list[str]
    header: Record | None
    title: list[Record]
    """What lies above the table and was not asked to be skipped."""
    sample: list[Record]
    """The first rows of data."""
    line: int = 1
    """The line on which the data start, from 1."""
    offset: int = 0
    """The bytes above that line."""

    def is_row(self, cells: list[str]) -> bool:
        # With one column, a blank line is how a missing value is written.
        return len(self.names) == 1 or any(map(str.strip, cells))

    @property
    def has_row_names(self) -> bool:
        """Whether the header is one field short, as R writes it."""
        return self.header is not None and len(self.header.cells) < len(self.names)


def find_layout(path: Path, name: str, options: ReadOptions) -> Layout:
    """Find a file's dialect, title, header and first rows. `name` is for messages."""
    skip = options.skip or 0
    lines = _read_head(path, name, skip)
    declared = re.fullmatch(r'"?sep=(.)"?\W*', lines[0], re.IGNORECASE) if lines else None
    if declared:
        lines, skip = lines[1:], skip + 1
    if lines and not options.separator:
        # Counting costs no memory, as splitting a line of millions of fields would.
        check_width(max(map(lines[0].count, SEPARATORS)) + 1, name)
    dialect = find_dialect(lines, options.separator or (declared[1] if declared else None))
    records = read_records(dialect, lines, skip + 1)
    if not records:
        return Layout(dialect, [], None, [], [])
    check_width(max(len(record.cells) for record in records), name)
    if options.header:
        _uncomment_header(records)
    start = 0 if options.skip is not None else _skip_title(records, options.header)
    top, below = records[start], [record.cells for record in records[start + 1 :]]
    if not options.header:
        sample, header, line = records[start:], None, top.line if start else skip + 1
        names = [f"V{i + 1}" for i in range(min(len(top.cells), _filled_width(sample)))]
    else:
        sample, header = records[start + 1 :], top
        line = top.line + 1 + len(re.findall(r"\r\n?|\n", " ".join(top.cells)))
        cells = top.cells[: _filled_width(records[start:])]
        if _has_row_names(top.cells, below, lines[top.line - skip - 1]):
            cells = [ROW_NAMES, *top.cells]
        elif below:
            _check_header(top, below, name, dialect, options.skip)
            if options.skip is None:
                _check_alignment(top, below, lines[sample[0].line - skip - 1], name)
        names = [normalise_text(cell.strip()) or f"Unnamed: {i}" for i, cell in enumerate(cells)]
    return Layout(dialect, names, header, records[:start], sample, line, _offset(path, line))


def _read_head(path: Path, name: str, skip: int) -> list[str]:
    with path.open("rb") as start:
        if b"\0" in start.read(8):
            raise ValueError(
                f"{name} is not a CSV, TSV, gzip, Parquet or .xlsx file. If it is UTF-16 text, "
                "pass " + option("encoding", "utf-16-le") + "."
            )
    lines: list[str] = []
    size = filled = 0
    with path.open(encoding="utf-8-sig", newline="") as file:
        for line in islice(read_lines(file), skip, None):
            lines.append(line)
            size += len(line)
            filled += bool(line.strip(SEPARATORS + ' "\r\n'))
            if filled >= (_HEAD_LINES if size < _HEAD_CHARACTERS else _FEWEST_HEAD_LINES):
                break
            if size > MAX_LINE_CHARACTERS or len(lines) > _MOST_HEAD_LINES:
                if filled > 1:
                    break
                raise ValueError(f"{name} has no rows of data in its first {len(lines):,} lines.")
    return lines


def _offset(path: Path, line: int) -> int:
    with path.open(encoding="utf-8", newline="") as file:
        if line == 1:
            return len(codecs.BOM_UTF8) if file.read(1) == "\ufeff" else 0
        return sum(len(text.encode()) for text in islice(file, line - 1))


def _filled_width(records: list[Record]) -> int:
    """The number of columns, less the empty ones that trailing separators make."""
    width = 0
    for _, cells in records:
        width = next((i for i in range(len(cells), width, -1) if cells[i - 1].strip()), width)
    return width


def _uncomment_header(records: list[Record]) -> None:
    """Take the "# " off the names that numpy.savetxt writes above its numbers."""
    top = next((i for i, (_, cells) in enumerate(records) if not cells[0].startswith("#")), 0)
    if top and holds_numbers(row := records[top].cells):
        line, (first, *names) = records[top - 1]
        # A name such as "# visits" is kept, unless the numbers are in savetxt's own format.
        if first != "#" and re.fullmatch(r"-?\d\.\d{18}e[-+]\d+", row[0]):
            names.insert(0, first[1:])
        elif first != "#":
            return
        if len(names) == len(row):
            records[top - 1] = Record(line, names)


def _skip_title(records: list[Record], has_header: bool) -> int:
    """The position of the table's first record. A title fills too few of the columns in use."""
    body = records[len(records) // 2 :]
    width = Counter(len(record.cells) for record in body).most_common(1)[0][0]
    full = [record for record in records if len(record.cells) == width]
    top = records.index(full[0])
    if not has_header:
        titles = (len(cells) == 1 or cells[0].startswith("#") for _, cells in records[:top])
        return top if all(titles) else 0
    if top and is_header(full[0].cells, [record.cells for record in full[1:]]):
        return top + _skip_title(records[top:], has_header)
    used = set().union(*(record.filled() for record in body if len(record.cells) == width))
    for position, record in enumerate(records):
        filled = record.filled()
        numerals = sum(map(is_numeral, record.cells))
        # pandas and R leave the first column, of row names, unnamed.
        if filled >= used - {0} and len(record.cells) >= width:
            lone_titles = all(len(above.filled()) == 1 for above in records[:position])
            if position == 1 and width == 2 and len(records[0].cells) == 1:
                return int(not may_be_data(record.cells, [row.cells for row in records[2:]]))
            if not numerals or (lone_titles and numerals < len(filled)):
                return position
            break
        is_comment = record.cells[0].startswith("#") and len(record.cells) != width
        # A header that lacks a name or two must not be passed over for the row below it.
        adjoins = any(row.line == record.line + 1 for row in records[position + 1 : position + 2])
        nearly_full = len(filled) == 2 and len(used) == 3 and not numerals and adjoins
        if (len(filled) > max(2, len(used) // 2) or nearly_full) and not is_comment:
            return position
    return next((i for i, record in enumerate(records[:20]) if len(record.filled()) > 1), 0)


def _has_row_names(header: list[str], below: list[list[str]], line: str) -> bool:
    """R's rule: the rows have one field more than the header, and each starts differently."""
    rows = [cells for cells in below if len(cells) == len(header) + 1]
    names = {cells[0].strip() for cells in rows} - {""}
    # A last field that is seldom filled may be a remark without a name, unless R quoted the names.
    is_like_r = line.startswith('"') and not may_name_rows(header[0])
    return (
        len(names) == len(rows) > len(below) / 2
        and sum(bool(cells[-1].strip()) for cells in rows) > (0 if is_like_r else len(rows) / 2)
        # One name above "1,5" is more likely a column with decimal commas.
        and (len(header) > 1 or is_quoted_name(line))
        and not is_data(header, rows)
    )


def _check_alignment(header: Record, below: list[list[str]], first_line: str, name: str) -> None:
    """Refuse rows that may either end in a separator, or have row names and an empty column."""
    if any(len(cells) != len(header.cells) + 1 or cells[-1].strip() for cells in below[:-1]):
        return
    firsts = [cells[0].strip() for cells in below]
    is_counted = all(cell == str(i) for i, cell in enumerate(firsts, firsts[0] != "0"))
    is_like_r = len(set(firsts)) == len(firsts) > 3 and (is_counted or first_line.startswith('"'))
    if is_like_r and not may_name_rows(header.cells[0]):
        raise ValueError(
            f"The rows of {name} have one field more than its header, and the last is empty. If "
            "the first field holds row names, add a name for it to the header. If it is the column "
            f"{quote(header.cells[0])}, pass " + option("skip", header.line - 1) + "."
        )


def _check_header(
    header: Record, below: list[list[str]], name: str, dialect: CsvDialect, skip: int | None
) -> None:
    """Refuse a header that looks like data. Below skipped lines, only if there is no doubt."""
    if skip == 0 or not (is_data if skip else may_be_data)(header.cells, below):
        return
    message = (
        f"{name} seems to have no header: line {header.line} looks like a row of data, "
        f"{quote(dialect.separator.join(header.cells))}. Pass "
        + option("header", False)
        + " to call the columns V1, V2 and so on, or "
    )
    if header.line > 1 and is_data(header.cells, below):
        raise ValueError(message + "give them names that differ from their values.")
    raise ValueError(message + option("skip", header.line - 1) + " if these are the names.")
