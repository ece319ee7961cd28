"""The rows of one UTF-8 text file, as batches of text."""

import re
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from logitkit.messages import option
from logitkit.sources.blocks import Block, read_blocks
from logitkit.sources.dialect import LongLineError, OpenQuoteError, Record, open_text, read_lines
from logitkit.sources.layout import find_layout
from logitkit.sources.options import MAX_LINE_CHARACTERS, ReadOptions
from logitkit.sources.table import Gap
from logitkit.sources.wording import counted, shown

_PROBES, _PROBE_BYTES = 16, 2**16


class DelimitedFile:
    """One file, with its layout worked out. Empty rows are not rows.

    Attributes:
        rows: How many it has, once it has been read.
        starts: Some places between rows, each as the rows and the bytes above it. Likewise.
    """

    def __init__(self, path: Path, name: str, options: ReadOptions, unit: str = "line") -> None:
        self.path, self.name, self.options, self.unit = path, name, options, unit
        self.rows = self._empty = 0
        self.starts: list[tuple[int, int]] = []
        with self._explain_faults():
            self.layout = find_layout(path, name, options)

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
                raise self._ragged(self._record(ragged))
            held = pa.concat_tables([held, block.rows]) if held else block.rows
            if (ready := len(held) - footer) > 0:
                yield held[:ready]
                held = held[ready:]
        self.rows, self.starts, self._empty = max(count - footer, 0), starts, empty
        if empty:
            note(f"Skipped {counted(empty, 'empty row')} in {self.name}.")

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

    def gaps(self) -> Iterator[Gap]:
        """The empty rows, less those that end the file as blank lines or lead to a footer."""
        return self._gaps(self.rows) if self._empty else iter(())

    def _gaps(self, rows: int) -> Iterator[Gap]:
        above = 0
        for _, cells in self._records():
            has_fields = len(cells) > 1
            if self.layout.is_row(cells):
                above += 1
            elif above < rows or (has_fields and not self.options.footer):
                yield Gap(above, has_fields)

    def _at(self, line: int) -> str:
        return f"{self.unit} {line} of {self.name}"

    def _blocks(self) -> Iterator[Block]:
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
            raise self._not_utf8() from None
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

    def _ragged(self, record: Record) -> ValueError:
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
            f"{top} on line {line} has {width}. It reads {shown(separator.join(record.cells))}. "
            f"{remedy}. Pass "
            + option("separator", ...)
            + f" if {separator!r} is not the separator, "
            + option("skip", ...)
            + f" if that is not the {top}, or "
            + option("footer", ...)
            + " with the number of rows below the data."
        )

    def _not_utf8(self) -> ValueError:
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
