"""Ranges of rows in a text file that has been read through once, for workers to read alone."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from logitkit.sources.blocks import read_blocks
from logitkit.sources.delimited import DelimitedFile
from logitkit.sources.layout import Layout


class Stretch(NamedTuple):
    """`rows` rows, which come `skip` rows after the one that starts at byte `offset`."""

    path: Path
    layout: Layout
    offset: int
    skip: int
    rows: int

    def cells(self, positions: Sequence[int]) -> list[pa.Array]:
        tables, count = [], 0
        try:
            for block in read_blocks(self.path, self.layout, self.offset):
                tables.append(block.rows.select(positions))
                if (count := count + len(block.rows)) >= self.skip + self.rows:
                    columns = pa.concat_tables(tables).slice(self.skip, self.rows).columns
                    return [column.cast(pa.large_string()).combine_chunks() for column in columns]
        except OSError as error:
            raise ValueError(f"Cannot read {self.path}: {error.strerror or error}.") from None
        raise ValueError(f"{self.path} changed while it was being read.")


def stretches(file: DelimitedFile, rows: int) -> Iterator[Stretch]:
    starts = file.starts
    # A stretch is sent to a worker, which needs the sample only to size its blocks.
    layout = replace(file.layout, title=[], sample=file.layout.sample[:5])
    for first in range(0, file.rows, rows):
        above, offset = starts[bisect_right(starts, first, key=lambda start: start[0]) - 1]
        yield Stretch(file.path, layout, offset, first - above, min(rows, file.rows - first))
