"""A table whose types must be worked out from text: CSV files and sheets."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import pandas as pd
import pyarrow as pa

from logitkit.sources.collecting import ColumnReader
from logitkit.sources.columns import Context
from logitkit.sources.delimited import DelimitedFile
from logitkit.sources.numerals import is_numeral, marks_shown
from logitkit.sources.options import MISSING, ReadOptions
from logitkit.sources.table import Demand, Gap, Table, shared_order
from logitkit.sources.wording import counted, shown


class TextTable(Table):
    def __init__(
        self,
        name: str,
        files: Sequence[DelimitedFile],
        options: ReadOptions,
        paths: Sequence[Path],
        clean_up: Callable[[], object],
    ) -> None:
        super().__init__(name, files[0].layout.names, options, paths)
        self._files = files
        self._clean_up = clean_up
        self._orders = [
            shared_order(self.columns, file.layout.names, (files[0].name, file.name))
            for file in files
        ]
        for file in files:
            if title := file.layout.title:
                start = shown(title[0].cells[min(title[0].filled())])
                self.note(
                    f"Skipped {counted(file.layout.header.line - 1, file.unit)} above the header "
                    f"of {file.name}, starting {start}; --skip overrides."
                )

    def place(self, row: int) -> str:
        for file in self._files[:-1]:
            if row < file.rows:
                return file.place(row)
            row -= file.rows
        return self._files[-1].place(row)

    def as_written(self) -> Iterator[list[pa.Array]]:
        return self._batches(range(len(self.columns)))

    def gaps(self) -> list[Gap]:
        gaps, start = [], 0
        for file in self._files:
            gaps += [Gap(start + above, has_fields) for above, has_fields in file.gaps()]
            start += file.rows
        return gaps

    def close(self) -> None:
        self._clean_up()

    def _read(self, demands: dict[str, Demand]) -> pd.DataFrame:
        semicolons = any(file.layout.separator == ";" for file in self._files)
        context = Context(self.options, self.place, self.note, self._marks(), not semicolons)
        room = sum(file.likely_rows() for file in self._files)
        readers = {
            name: ColumnReader(name, demand, context, room) for name, demand in demands.items()
        }
        self._fill(readers)
        if again := [name for name, reader in readers.items() if reader.misjudged]:
            readers |= {n: ColumnReader(n, demands[n], context, room, guess=False) for n in again}
            self._fill({name: readers[name] for name in again})
        columns = {name: readers.pop(name).finish() for name in demands}
        # Arrow would otherwise keep the batches' memory for itself, through the whole fit.
        pa.default_memory_pool().release_unused()
        rows = pd.RangeIndex(sum(file.rows for file in self._files))
        return pd.DataFrame(columns, index=rows, copy=False)

    def _fill(self, readers: dict[str, ColumnReader]) -> None:
        position = {name: i for i, name in enumerate(self.columns)}
        for batch in self._batches([position[name] for name in readers]):
            for reader, cells in zip(readers.values(), batch, strict=True):
                reader.add(cells)

    def _batches(self, positions: Sequence[int]) -> Iterator[list[pa.Array]]:
        for file, order in zip(self._files, self._orders, strict=True):
            for rows in file.batches([order[i] for i in positions], self.note):
                for batch in rows.to_batches():
                    yield batch.columns[:-1]

    def _marks(self) -> frozenset[str]:
        """The decimal marks proved by the first rows of all numeric columns, read or not."""
        missing = {"", *(MISSING if self.options.na is None else self.options.na)}
        cells: list[str] = []
        for file in self._files:
            width = len(self.columns)
            rows = [record.cells for record in file.layout.sample if len(record.cells) >= width]
            for column in zip(*rows, strict=False):
                values = {cell.strip() for cell in column} - missing
                if all(map(is_numeral, values)):
                    cells += values
        return frozenset(marks_shown(pa.array(cells, pa.string())))
