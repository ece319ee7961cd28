"""The rows of one UTF-8 text file, as batches of text."""

import csv
import glob
import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from logitkit.sources.layout import Record, dialect, find_layout
from logitkit.sources.options import ReadOptions
from logitkit.sources.table import batch_rows
from logitkit.sources.wording import counted, shown

_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|summe|gesamt|totale?|合计|合計|总计)\s*:?", re.I)
_DUCKDB_CONFIG: dict[str, str | bool | int | float | list[str]] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
}


class DelimitedFile:
    """One file, with its layout worked out. Empty rows are not rows."""

    def __init__(self, path: Path, name: str, options: ReadOptions, unit: str = "line") -> None:
        self.path, self.name, self.options, self.unit = path, name, options, unit
        self.rows = 0
        try:
            self.layout = find_layout(path, name, options)
        except UnicodeDecodeError:
            raise self._not_utf8() from None
        except csv.Error as error:
            raise ValueError(f"Cannot read {name}: {error}.") from None

    def batches(self, positions: Sequence[int], note: Callable[[str], None]) -> Iterator[pa.Table]:
        """These columns, then one more with each row's first value."""
        footer = self.options.footer or 0
        self.rows = empty = 0
        held = None
        for batch in self._raw_batches(positions):
            if batch.columns[-1].null_count and len(self.layout.names) > 1:
                empty += batch.columns[-1].null_count
                batch = batch.filter(batch.columns[-1].is_valid())
            if held is not None and len(batch) > footer:
                self.rows += len(held)
                yield held
                held = None
            held = batch if held is None else pa.concat_tables([held, batch])
        if held is None or len(held) <= footer:
            raise ValueError(f"{self.name} has a header but no rows of data.")
        self.rows += len(held) - footer
        if self.options.footer is None:
            self._refuse_total(held.columns[-1])
        if empty:
            note(f"Skipped {counted(empty, 'empty row')} in {self.name}.")
        yield held[: len(held) - footer]

    def place(self, row: int) -> str:
        rows = (record for record in self._records() if self._is_row(record))
        return self._at(next(islice(rows, row, None)).line)

    def _at(self, line: int) -> str:
        return f"{self.unit} {line} of {self.name}"

    def _is_row(self, record: Record) -> bool:
        return len(self.layout.names) == 1 or any(cell.strip() for cell in record.cells)

    def _raw_batches(self, positions: Sequence[int]) -> Iterator[pa.Table]:
        import duckdb

        done = 0
        try:
            with duckdb.connect(config=_DUCKDB_CONFIG) as connection:
                rows = connection.sql(self._query(positions))
                for batch in rows.to_arrow_reader(batch_rows(len(positions))):
                    blank = batch.columns[-1].null_count if len(self.layout.names) > 1 else 0
                    done += len(batch) - blank
                    yield pa.Table.from_batches([batch])
        except (duckdb.Error, pa.ArrowException, OSError):
            # DuckDB's strict reader stops at harmless things too, such as mixed line ends,
            # and its lax one loses data. Going on line by line tells the two apart.
            yield from self._careful_batches(positions, done)

    def _query(self, positions: Sequence[int]) -> str:
        width = range(len(self.layout.names))
        types = ", ".join(f"c{i}: 'VARCHAR'" for i in width)
        chosen = "".join(f"c{i}, " for i in positions)
        first_value = ", ".join(f"nullif(trim(c{i}, ' \t\u00a0'), '')" for i in width)
        return f"""
            SELECT {chosen} coalesce({first_value}) AS first_value
            FROM read_csv(
                {_literal(glob.escape(str(self.path.absolute())))}, columns = {{{types}}},
                auto_detect = false, strict_mode = true, hive_partitioning = false,
                header = true, skip = {self.layout.header.line - 1}, compression = 'none',
                delim = {_literal(self.layout.separator)}, quote = '"', escape = '"', comment = '',
                buffer_size = {1 << 22})
        """

    def _careful_batches(self, positions: Sequence[int], done: int) -> Iterator[pa.Table]:
        rows = islice(self._checked_rows(), done, None)
        names = [*(f"c{i}" for i in positions), "first_value"]
        while block := list(islice(rows, batch_rows(4 * len(self.layout.names)))):
            columns = [[cells[i] or None for cells in block] for i in positions]
            columns.append([next(filter(None, map(str.strip, cells)), None) for cells in block])
            yield pa.table([pa.array(column, pa.string()) for column in columns], names=names)

    def _checked_rows(self) -> Iterator[list[str]]:
        width = len(self.layout.names)
        waiting: deque[Record] = deque()
        for record in filter(self._is_row, self._records()):
            waiting.append(record)
            if len(waiting) > (self.options.footer or 0):
                record = waiting.popleft()
                cells = record.cells or [""]
                if len(cells) < width or "".join(cells[width:]).strip():
                    raise self._ragged(record)
                yield cells
        for record in waiting:
            yield record.cells + [""] * width

    def _records(self) -> Iterator[Record]:
        above = self.layout.header.line - 1
        line = above + 1
        with self.path.open(encoding="utf-8-sig", newline="") as file:
            lines = _Lines(islice(file, above, None))
            reader = csv.reader(lines, **dialect(self.layout.separator))
            try:
                for cells in reader:
                    if lines.exhausted:
                        raise csv.Error
                    if line > above + 1:
                        yield Record(line, cells)
                    line = above + reader.line_num + 1
            except csv.Error:
                raise ValueError(
                    f"A quote on {self._at(line)} is never closed. Close it, or write a quote "
                    'inside a quoted value as "".'
                ) from None
            except UnicodeDecodeError:
                raise self._not_utf8() from None

    def _ragged(self, record: Record) -> ValueError:
        width, separator = len(self.layout.names), self.layout.separator
        if len(record.cells) > width:
            cause, remedy = "too many", f"Put quotes around a value that holds {separator!r}"
        else:
            cause, remedy = "too few", "Complete the row, or check that the file is not cut short"
        return ValueError(
            f"There are {cause} fields on {self._at(record.line)}: {len(record.cells)}, where the "
            f"header on line {self.layout.header.line} has {width}. It reads "
            f"{shown(separator.join(record.cells))}. {remedy}. Pass --separator if {separator!r} "
            "is not the separator, --skip if that is not the header, or --footer with the number "
            "of rows below the data."
        )

    def _not_utf8(self) -> ValueError:
        with self.path.open(encoding="utf-8", errors="surrogateescape") as file:
            finds = enumerate((re.search("[\udc80-\udcff]", text) for text in file), 1)
            line, found = next((line, found) for line, found in finds if found)
        return ValueError(
            f"{self.name} is not UTF-8 text: line {line} has the byte "
            f"0x{ord(found[0]) - 0xDC00:02X}. Pass its encoding, such as --encoding cp1252 "
            "(Western Windows), gb18030 or shift_jis, or save it as UTF-8."
        )

    def _refuse_total(self, first_values: pa.ChunkedArray) -> None:
        last = first_values[-1].as_py() or ""
        alone = pc.sum(pc.equal(first_values, last)).as_py() == 1
        above = {cell.strip() for record in self.layout.sample[:-1] for cell in record.cells}
        if _TOTAL.fullmatch(last) and alone and self.rows > 2 and last not in above:
            raise ValueError(
                f"The last row, {self.place(self.rows - 1)}, starts with {shown(last)} and looks "
                "like totals. Pass --footer 1 to leave it out, or --footer 0 if it is data."
            )


class _Lines:
    """Tells when a record ran into the end of the file, as only an open quote does."""

    def __init__(self, lines: Iterator[str]) -> None:
        self._lines = lines
        self.exhausted = False

    def __iter__(self) -> Iterator[str]:
        yield from self._lines
        self.exhausted = True


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
