"""Text and workbooks that are too large are refused, and the process is left as it was."""

import csv
import gzip

import pytest
import xlsxwriter

from logitkit.sources import ReadOptions, open_table
from logitkit.sources.options import MAX_LINE_CHARACTERS


@pytest.mark.parametrize("above", ["", "a,b\n" + "1,2\n" * 1000], ids=["first", "late"])
def test_endless_line(above, opened):
    with pytest.raises(ValueError, match="line of more than 16,777,216 characters"):
        opened(gzip.compress((above + "x" * 2 * MAX_LINE_CHARACTERS).encode(), 1)).read()


def test_long_value_leaves_the_limit_of_the_csv_module(opened, parser):
    before = csv.field_size_limit()
    assert len(opened(f'a,b\n1,"{"x" * 200_000}"\n').read()["b"][0]) == 200_000
    assert csv.field_size_limit() == before < 200_000


def test_stray_cell_in_a_workbook(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "t.xlsx") as book:
        for name, far in (("Stray", 1), ("Formatted", None)):
            sheet = book.add_worksheet(name)
            sheet.write_column("A1", ["y", 0, 1])
            sheet.write_column("B1", ["x", 5, 6])
            sheet.write("XFD1048576", far, book.add_format({"bold": True}))
    with pytest.raises(ValueError, match=r"column XFD and row 1,048,576.* limit is 5,000,000"):
        open_table(path)
    assert open_table(path, ReadOptions(sheet="Formatted")).read().shape == (2, 2)
