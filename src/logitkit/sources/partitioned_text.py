"""A text file in a partitioned folder, read as if it held its folders' columns too."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

import pyarrow as pa

from logitkit.sources.delimited import DelimitedFile
from logitkit.sources.table import Gap


class PartitionedFile(DelimitedFile):
    """Its layout has more columns than its bytes, so only `file` may parse them."""

    def __init__(self, file: DelimitedFile, keys: Mapping[str, str | None]) -> None:
        vars(self).update(vars(file))
        layout, self._file = file.layout, file
        self._keys = {name: value for name, value in keys.items() if name not in layout.names}
        width, values = len(layout.names), [value or "" for value in self._keys.values()]
        header = layout.header and layout.header._replace(cells=[*layout.header.cells, *self._keys])
        sample = [row._replace(cells=row.cells[:width] + values) for row in layout.sample]
        self.layout = replace(
            layout, names=[*layout.names, *self._keys], header=header, sample=sample
        )

    def batches(self, note: Callable[[str], None]) -> Iterator[pa.Table]:
        for rows in self._file.batches(note):
            for name, value in self._keys.items():
                cell = pa.scalar(value, rows.field(0).type)
                rows = rows.append_column(name, pa.repeat(cell, len(rows)))
            yield rows
        self.rows = self._file.rows

    def place(self, row: int) -> str:
        return self._file.place(row)

    def gaps(self) -> Iterator[Gap]:
        return self._file.gaps()
