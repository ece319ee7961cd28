import pytest

from logitkit.sources import ReadOptions, delimited, open_table, table


@pytest.fixture(params=["duckdb", "csv module"])
def parser(request, monkeypatch):
    """Large files go through DuckDB and small ones do not; both must give the same answer."""
    limit = 0 if request.param == "duckdb" else 1 << 60
    monkeypatch.setattr(delimited, "SMALL_FILE_BYTES", limit)


@pytest.fixture
def small_batches(monkeypatch):
    """Batches of 2,048 rows."""
    monkeypatch.setattr(table, "BATCH_CELLS", 1)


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
