import pandas as pd
import pytest

from logitkit.partitions import Budget
from logitkit.sources import ReadOptions, Table, open_table, table
from logitkit.sources.csv import reader as blocks
from logitkit.sources.types import counts


@pytest.fixture(params=["arrow", "csv module"])
def parser(request, monkeypatch):
    """Regular files go through Arrow and others do not; both must give the same answer."""
    if request.param == "csv module":
        monkeypatch.setattr(blocks, "_split_regular", lambda *_: None)


@pytest.fixture
def small_batches(monkeypatch):
    """Batches of about 2,048 rows."""
    monkeypatch.setattr(table, "BATCH_CELLS", 1)


@pytest.fixture
def joined():
    def joined(parts):
        frames = parts.each(lambda frame: frame)
        for frame in frames:
            pd.testing.assert_frame_equal(frame[:0], frames[0][:0], check_index_type=False)
        return pd.concat(frames)

    return joined


@pytest.fixture
def few_held(monkeypatch):
    """Even a short column has too many distinct values to hold."""
    monkeypatch.setattr(counts, "HELD_BYTES", 100)


@pytest.fixture
def also_streamed(monkeypatch, joined, few_held):
    """Every `read` is checked against the parts: in values, dtypes, notes and errors."""
    read = Table.read

    def outcome(table, reader, notes):
        table.notes = list(notes)
        try:
            return reader(), None
        except ValueError as error:
            return None, error

    def checked(table, *columns, **demands):
        notes = table.notes
        with monkeypatch.context() as patch:
            patch.setattr(type(table), "_fits", lambda *_: False)
            patch.setattr(table, "budget", Budget(10_000))
            rows = table._size({}).rows
            patch.setattr("logitkit.sources.table._FEWEST_PARTITION_ROWS", 1 + rows // 8)
            patch.setattr(Budget, "partition_bytes", 1)
            parts, fault = outcome(
                table, lambda: joined(table.partitions(*columns, **demands)), notes
            )
        told = table.notes
        whole, error = outcome(table, lambda: read(table, *columns, **demands), notes)
        assert str(fault) == str(error)
        if error:
            raise error
        assert told == table.notes
        pd.testing.assert_frame_equal(parts, whole, check_exact=True)
        return whole

    monkeypatch.setattr(Table, "read", checked)


@pytest.fixture
def opened(tmp_path):
    def opened(content, name="data.csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return open_table(path, ReadOptions(**options))

    return opened


@pytest.fixture
def values():
    def values(frame):
        cells = frame.astype(object).where(frame.notna(), None)
        return {name: column.tolist() for name, column in cells.items()}

    return values
