"""Paths, globs, standard input, workbooks and tables in memory."""

import datetime
import io
import sys
import tempfile
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter
from shared_data import SHARED, needs_shared

from logitkit.sources import ReadOptions, open_table

pytestmark = pytest.mark.usefixtures("also_streamed")


def test_glob_joins_files_by_column_name(tmp_path, values, parser):
    (tmp_path / "1.csv").write_text("a,b\n1,x\n")
    (tmp_path / "2.csv").write_text("b;a\ny;2.5\n")
    table = open_table(str(tmp_path / "*.csv"))
    assert values(table.read()) == {"a": [1, 2.5], "b": ["x", "y"]}
    assert table.paths == (tmp_path / "1.csv", tmp_path / "2.csv")
    assert table.place(1) == f"line 2 of {tmp_path / '2.csv'}"
    (tmp_path / "3.csv").write_text("a,c\n1,x\n")
    with pytest.raises(ValueError, match="differ in their columns: 'b', 'c'"):
        open_table(str(tmp_path / "*.csv"))


def test_existing_file_is_not_a_glob(opened, parser):
    opened("a,b\n1,2\n", name="d1.csv")
    assert opened("a,b\n3,4\n", name="d[1].csv").read()["a"].tolist() == [3]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("absent.csv", "absent.csv does not exist"),
        ("absent*.csv", "No file matches"),
        (".", "is a folder"),
        ("scheme://name/data.csv", "is a URL"),
        ([1, 2], "not list"),
        (pd.DataFrame({"a": []}), "no rows"),
    ],
)
def test_what_cannot_be_opened(data, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match=message):
        open_table(data)


def test_standard_input_can_be_read_twice_and_leaves_no_file(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"a,b\n1,2\n")))
    with open_table("-") as table:
        assert [table.read([name])[name][0] for name in "ab"] == [1, 2]
        assert table.paths == ()
    assert not list(tmp_path.iterdir())


def test_workbook(tmp_path, values):
    path = tmp_path / "book.xlsx"
    exact = [0.1234567890123456, 1.5e-12]
    with xlsxwriter.Workbook(path) as book:
        book.add_worksheet("Notes").write("A1", "Read me")
        sheet = book.add_worksheet("Loans")
        sheet.write("A2", "Title")
        rows = [["id", "x", "n"], ["007", exact[0], 1], ["008", exact[1], "?"]]
        for i, row in enumerate(rows):
            sheet.write_row(3 + i, 0, row)
    table = open_table(path)
    assert values(table.read(["id", "x"], text=["id"])) == {"id": ["007", "008"], "x": exact}
    assert "sheet 'Loans'" in table.notes[0]
    with pytest.raises(ValueError, match=r"'\?' on row 6 of"):
        open_table(path, ReadOptions(sheet="Loans")).read()
    with pytest.raises(ValueError, match="sheet takes 'Notes', 'Loans'"):
        open_table(path, ReadOptions(sheet="Other"))


@pytest.mark.parametrize("start", [b"PK\x03\x04", b"PAR1\x15"])
def test_damaged_binary_file(start, opened):
    with pytest.raises(ValueError, match="Cannot read"):
        opened(start + bytes(100))


@pytest.mark.parametrize("storage", ["polars", "arrow", "parquet"])
def test_typed_tables_keep_their_types(storage, tmp_path, values):
    frame = pl.DataFrame(
        {
            "x": [1.5, float("nan"), None],
            "X": pl.Series([1, 2, 3], dtype=pl.UInt8),
            "grade": pl.Series(["low", "high", None], dtype=pl.Enum(["low", "mid", "high"])),
            "kind": pl.Series(["z", "a", None], dtype=pl.Categorical),
            "code": ["007", "NA", None],
            "flag": [True, False, None],
            "day": [datetime.date(2024, 1, 31), None, None],
        }
    )
    frame.write_parquet(tmp_path / "t.parquet")
    data = {"polars": frame, "arrow": frame.to_arrow(), "parquet": tmp_path / "t.parquet"}[storage]
    read = open_table(data).read()
    assert values(read) == {
        "x": [1.5, None, None],
        "X": [1, 2, 3],
        "grade": ["low", "high", None],
        "kind": ["z", "a", None],
        "code": ["007", "NA", None],
        "flag": [True, False, None],
        "day": ["2024-01-31", None, None],
    }
    assert read["X"].dtype == np.int64
    assert read["grade"].dtype == pd.CategoricalDtype(["low", "mid", "high"], ordered=True)
    assert list(read["kind"].cat.categories) == ["a", "z"]


def test_arrow_dictionary_keeps_its_order():
    levels = pa.DictionaryArray.from_arrays([1, 0], ["z", "a"])
    column = open_table(pa.table({"k": levels})).read()["k"]
    assert (list(column.cat.categories), column.cat.ordered) == (["z", "a"], False)


def test_parquet_glob_widens_types(tmp_path, values):
    pd.DataFrame({"a": [1], "b": ["x"]}).to_parquet(tmp_path / "1.parquet")
    pd.DataFrame({"b": ["y"], "a": [2.5]}).to_parquet(tmp_path / "2.parquet")
    assert values(open_table(str(tmp_path / "*.parquet")).read()) == {
        "a": [1, 2.5],
        "b": ["x", "y"],
    }


def test_pandas_frame_is_neither_copied_nor_changed():
    frame = pd.DataFrame({"x": [0.5, 1.5], 3: [1, 2], "s": ["Yes", "yes"]}, index=[7, 7])
    before = frame.copy()
    read = open_table(frame, ReadOptions(merge_case=("s",), na=("2",))).read()
    assert np.shares_memory(read["x"].to_numpy(), frame["x"].to_numpy())
    assert list(read.index) == [7, 7]
    assert read["s"].nunique() == 1
    pd.testing.assert_frame_equal(frame, before)


def test_demands_on_a_frame(values):
    frame = pd.DataFrame(
        {
            "level": [1.0, np.nan, 2.5],
            "coded": pd.Categorical([2, 1, 2]),
            "digits": ["1.5", None, "2"],
            "flag": [True, False, True],
            "money": [Decimal("1.25"), None, Decimal(2)],
            "nullable": pd.array([1, None, 3], dtype="Int32"),
        }
    )
    read = open_table(frame).read(text=["level", "coded"], numbers=["digits", "flag"])
    assert values(read) == {
        "level": ["1", None, "2.5"],
        "coded": ["2", "1", "2"],
        "digits": [1.5, None, 2],
        "flag": [1, 0, 1],
        "money": [1.25, None, 2],
        "nullable": [1, None, 3],
    }
    with pytest.raises(ValueError, match="'x' on row 3 of the table"):
        open_table(pd.DataFrame({"a": [1, 2.5, "x"]})).read()


@needs_shared
@pytest.mark.parametrize("name", ["mroz", "vehicle", "titanic"])
def test_real_files_read_as_in_pandas(name, parser):
    path = SHARED / "reference" / "data" / f"{name}.csv"
    read, expected = open_table(path).read(), pd.read_csv(path)
    read = read.astype(dict.fromkeys(read.select_dtypes("category"), object))
    pd.testing.assert_frame_equal(read, expected, check_dtype=False, rtol=1e-15, atol=0)


def test_workbook_errors_and_dates_read_as_the_sheet_shows_them(tmp_path, values):
    path = tmp_path / "book.xlsx"
    errors = ["#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"]
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        dated = book.add_format({"num_format": "yyyy-mm-dd hh:mm"})
        sheet.write_row("C3", ["x", "error", "day", "time", "both"])
        for i, error in enumerate(errors):
            sheet.write(3 + i, 2, i)
            sheet.write_formula(3 + i, 3, "=1/0", None, error)
            sheet.write_row(3 + i, 4, [45322, 0.5, 45322 + i / 2], dated)
        sheet.write_formula("C5", "=1/0", None, "#DIV/0!")
    with pytest.raises(ValueError, match=r"'#DIV/0!' on row 5 of .* na='#DIV/0!'"):
        open_table(path).read(["x"])
    read = values(open_table(path, ReadOptions(na=("#DIV/0!",))).read())
    assert read["x"] == [0, None, 2, 3, 4, 5, 6]
    assert read["error"] == [None, *errors[1:]]
    first = [read[name][0] for name in ("day", "time", "both")]
    assert first == ["2024-01-31", "12:00:00", "2024-01-31 00:00:00"]
