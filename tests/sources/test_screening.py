import numpy as np
import pandas as pd
import pytest

from logitkit.sources import find_unfit_columns, identifiers, open_table
from logitkit.sources.types import counts

ROWS = np.arange(1000)
DAYS = pd.date_range("2020-01-01", periods=1000)


@pytest.fixture
def reason(monkeypatch):
    """The found in memory, which streamed rows must share, with their levels held or not."""

    def reason(name, cells):
        frame = pd.DataFrame({name: cells})
        found = find_unfit_columns(open_table(frame).partitions(), [name])
        for held in (counts.HELD_BYTES, 100):
            monkeypatch.setattr(counts, "HELD_BYTES", held)
            monkeypatch.setattr(identifiers, "HELD_BYTES", 5000)
            table = open_table(frame, memory="100kB")
            monkeypatch.setattr(
                "logitkit.sources.table._FEWEST_PARTITION_ROWS", 1 + len(frame) // 4
            )
            frames = table.partitions(candidates=[name], extra_row_bytes=100_000)
            assert not frames.in_memory
            assert find_unfit_columns(frames, [name]) == found
        return found.get(name)

    return reason


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("id", ROWS[:10], "an identifier"),
        ("CustomerID", ROWS * 7 % 1009, "an identifier"),
        ("patient_id", ROWS // 4, "an identifier"),
        ("Unnamed: 0", ROWS, "an identifier"),
        ("row.names", [1, 2, 5, 90], "an identifier"),
        ("Passengerid", ROWS + 1, "an identifier"),
        ("Passengerid", ROWS[ROWS % 5 > 0], "an identifier"),
        ("Unnamed: 0.1", ROWS, "an identifier"),
        ("Unnamed: 0", ROWS % 300, "an identifier"),
        ("Unnamed: 0", [1, 1.1, 2, 5], "an identifier"),
        ("Index", ROWS[ROWS % 7 > 2], "an identifier"),
        *((name, ROWS + 1, "an identifier") for name in ("#", "...1", "V1", "S.No", "rownum")),
        ("account_no", ROWS + 10**9, "an identifier"),
        ("ref", [f"L{i}" for i in ROWS], "an identifier"),
        (
            "remark",
            [f"called on day {i} of term" if i % 5 == 0 else "none" for i in ROWS],
            "free text",
        ),
        ("opened", DAYS, "a date"),
        ("opened", DAYS[:3].strftime("%d/%m/%Y"), "a date"),
        ("opened", DAYS.strftime("%b %d, %Y"), "a date"),
        ("opened", DAYS.strftime("%Y-%m-%dT%H:%M:%SZ"), "a date"),
        ("start_date", DAYS.strftime("%Y%m%d").astype(int), "a date"),
        ("spare", [np.nan] * 5, "empty"),
    ],
)
def test_ruinous_column_is_named(name, cells, kind, reason):
    assert reason(name, cells).startswith(kind)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("age", np.arange(18, 90)),
        ("dose", ROWS + 1),
        ("year", np.arange(1950, 2024)),
        ("paid", ROWS * 13),
        ("price_index", ROWS),
        ("index", ROWS**2 * 3),
        ("lipid", ROWS % 300),
        ("V1", ROWS % 90),
        ("reynolds_number", ROWS * 37),
        ("has_id", ROWS % 2),
        ("days_since_date", ROWS),
        ("branch", [f"B{i % 100}" for i in ROWS]),
        ("department", list("ABCDEF")),
        ("state", [f"S{i % 12}" for i in range(20)]),
        ("band", ["25-34", "35-44", "10-19"] * 9),
        ("month", ["May", "June"] * 9),
    ],
)
def test_real_predictor_is_kept(name, cells, reason):
    assert reason(name, cells) is None


@pytest.mark.parametrize("name", ["X", "_c0", "Column1", "X1", "SEQN", "_n", "rn", "Patient"])
def test_first_column_that_numbers_the_rows(name):
    def left_out(columns, rows=ROWS, held_out=0):
        frame = pd.DataFrame({own: ROWS % 7 if own == "z" else ROWS + 1 for own in columns})
        frames = open_table(frame.iloc[rows]).partitions()
        return list(find_unfit_columns(frames, columns, held_out, first=columns[0]))

    assert left_out([name, "z"]) == [name]
    assert left_out([name, "z"], ROWS[200:], held_out=200) == [name]
    assert left_out([name]) == []
    assert left_out(["dose_mg", "z"]) == []
    assert left_out(["X.1", "X", "z"], ROWS[ROWS % 3 > 0]) == ["X.1", "X"]
