import pytest

from logitkit.sources import ReadOptions, delimited, open_table, table


@pytest.fixture(params=["arrow", "csv module"])
def parser(request, monkeypatch):
    """Regular files go through Arrow and others do not; both must give the same answer."""

    def give_up(*arguments):
        raise delimited.IrregularError

    if request.param == "csv module":
        monkeypatch.setattr(delimited, "strict_batches", give_up)


@pytest.fixture
def small_batches(monkeypatch):
    """Batches of about 2,048 rows."""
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
