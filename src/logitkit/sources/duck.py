"""DuckDB as a fast splitter of text into cells. Its guesses are all off: they lose data."""

import glob
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from logitkit.sources.layout import Layout
from logitkit.sources.levels import blanked
from logitkit.sources.table import batch_rows

CONFIG = {
    "autoinstall_known_extensions": "false",
    "autoload_known_extensions": "false",
    "enable_external_file_cache": "false",
    "temp_directory": "",
    # One thread splits as fast as the caller converts; more only add work and memory.
    "threads": "1",
}


class IrregularError(Exception):
    """The file departs from strict CSV somewhere after the rows given so far."""


def strict_batches(path: Path, layout: Layout, positions: Sequence[int]) -> Iterator[pa.Table]:
    """These columns as text, then each row's first value, which is null in an empty row."""
    import duckdb

    try:
        with duckdb.connect(config={**CONFIG}) as connection, ThreadPoolExecutor(1) as ahead:
            connection.execute("SET enable_progress_bar = false")
            rows = connection.sql(_query(path, layout, positions))
            reader = rows.to_arrow_reader(batch_rows(len(positions)))
            batch = _below_header(next(reader, None), layout, positions)
            while batch is not None:
                # The next batch is split while the caller converts this one.
                coming = ahead.submit(next, reader, None)
                *columns, first = batch.columns
                first = blanked(pc.utf8_trim_whitespace(first), [""])
                yield pa.table([*columns, first], names=batch.schema.names)
                batch = coming.result()
    except (duckdb.Error, pa.ArrowException, OSError) as error:
        raise IrregularError from error


def _below_header(
    batch: pa.RecordBatch | None, layout: Layout, positions: Sequence[int]
) -> pa.RecordBatch | None:
    """Quotes in a title can throw DuckDB's count of lines, so check where it started."""
    names = [cell.strip() for cell in layout.header.cells]
    expected = [*(names[i] for i in positions), next(filter(None, names))]
    if not batch or [(cells[0].as_py() or "").strip() for cells in batch.columns] != expected:
        raise IrregularError
    return batch[1:]


def _query(path: Path, layout: Layout, positions: Sequence[int]) -> str:
    names = [f"c{i}" for i in range(len(layout.names))]
    types = ", ".join(f"{name}: 'VARCHAR'" for name in names)
    chosen = "".join(f"{names[i]}, " for i in positions)
    cells = ", ".join(names)
    # Trimming every cell would cost more than parsing it, so only doubtful rows are looked into.
    return f"""
        SELECT {chosen} CASE
            WHEN lead < '!' OR lead[1] IN ('\u00a0', '\u3000') THEN concat({cells})
            ELSE lead END AS first_value
        FROM (SELECT *, coalesce({cells}) AS lead FROM read_csv(
            {_literal(glob.escape(str(path.absolute())))}, columns = {{{types}}},
            auto_detect = false, strict_mode = true, hive_partitioning = false,
            header = false, skip = {layout.header.line - 1}, compression = 'none',
            delim = {_literal(layout.separator)}, quote = '"', escape = '"', comment = '',
            buffer_size = {1 << 22}))
    """


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
