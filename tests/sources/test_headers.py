"""A first row of data is never taken for names, and names are not taken for data."""

import itertools

import numpy as np
import pytest
import xlsxwriter

from logitkit.sources import ReadOptions, open_table

RNG = np.random.default_rng(0)
N = 60


def lines(*columns, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in zip(*columns, strict=True))


def floats():
    return RNG.normal(5, 1, N).round(3)


def counts():
    return RNG.integers(1, 6, N)


def levels(*names):
    return RNG.choice(names, N)


HEADERLESS = {
    "numbers": lines(counts(), floats(), counts()),
    "numbers and a label": lines(floats(), floats(), np.repeat(["setosa", "virginica"], N // 2)),
    "padded, with gaps": "39, ?, ?\n" + lines(counts(), levels("a", "?"), floats(), separator=", "),
    "codes between spaces": lines(levels("A11", "A12"), counts(), counts(), separator=" "),
    "all text": lines(levels("p", "e"), levels("x", "b", "s"), levels("t", "f")),
    "a sorted grid": "".join(
        ",".join(row) + "\n" for row in itertools.product(["hi", "lo"], "245", ["2", "more"], "ab")
    ),
    "an identifier first": lines(range(842302, 842302 + N), levels("M", "B"), floats()),
    "a label and free text": lines(levels("ham", "spam"), [f"text {i}" for i in range(N)]),
    "dates": lines([f"p{'x' * i}" for i in range(N)], np.datetime64("2024-01-01") + np.arange(N)),
    "zeros first": "0,0,0\n" + lines(floats(), floats(), floats()),
    "counting first": "1,2,3\n" + lines(counts(), counts(), counts()),
    "years": lines(range(1950, 1950 + N), levels("a", "b")),
    "a word among numbers": "unknown,3,1,2\n" + lines(counts(), counts(), counts(), counts()),
    "a word among levels": "43,refused,m,no\n"
    + lines(range(20, 20 + N), range(N), "mf" * 30, ["no", "yes"] * 30),
    "a word after rising numbers": "1,34,lost,no\n"
    + lines(range(2, 2 + N), range(N), range(N), ["no", "yes"] * 30),
    "a missing word alone": "unknown,m\n" + lines(range(N), "mf" * 30),
    "a byte-order mark": "\ufeff" + lines(counts(), levels("a", "b")),
}


@pytest.mark.parametrize("form", HEADERLESS)
def test_first_row_of_data_is_refused_and_then_kept(form, opened, parser):
    text = HEADERLESS[form]
    with pytest.raises(ValueError, match=r"no header: line 1 .*header=False.*skip=0"):
        opened(text)
    table = opened(text, header=False)
    assert table.columns == tuple(f"V{i + 1}" for i in range(len(table.columns)))
    first = table.read(["V1"], text=["V1"])["V1"]
    assert len(first) == text.count("\n")
    assert text.lstrip("\ufeff").startswith(first[0])


@pytest.mark.parametrize(
    ("names", "columns"),
    [
        ("x1,x2,y", [floats(), counts(), levels("a", "b")]),
        ("1,2,3", [floats(), floats(), floats()]),
        ("0,1,2", [floats(), floats(), levels(0, 1)]),
        ("y,1,2,3", [counts(), counts(), counts(), counts()]),
        ("group,1,2,3", [levels("a", "b"), counts(), counts(), counts()]),
        ("country,2019,2020", [[f"c{i}" for i in range(N)], counts(), counts()]),
        ("1991,1992,1994", [counts() * 500, counts() * 500, counts() * 500]),
        ("2020,2010,2000", [floats(), floats(), floats()]),
        ("y,4.5,5.0,5.5", [levels(0, 1), floats(), floats(), floats()]),
        ("age,smoker", [counts(), levels("smoker", "never")]),
        ("smoker,sex,died", [levels("smoker", "never"), levels("m", "f"), levels("yes", "no")]),
    ],
)
def test_names_are_kept(names, columns, opened):
    table = opened(names + "\n" + lines(*columns))
    assert table.columns == tuple(names.split(","))
    assert len(table.read()) == N


def test_names_that_cannot_be_told_from_data(opened):
    assert opened(HEADERLESS["counting first"], skip=0).columns == ("1", "2", "3")


def test_title_above_data_without_a_header(opened, also_streamed):
    text = "|1x3 Cross validator\n" + lines(counts(), levels("a", "b"), counts(), separator=", ")
    for skip in (None, 1):
        with pytest.raises(ValueError, match=r"line 2 .*header=False"):
            opened(text, skip=skip)
        assert opened(text, skip=skip, header=False).read().shape == (N, 3)


def test_sparse_first_row_is_no_title(opened, values):
    assert values(opened("1,,\n2,a,b\n", header=False).read())["V1"] == [1, 2]
    with pytest.raises(ValueError, match=r"too few fields on line 3.* first row on line 1 has 2"):
        opened("1,2\n3,4\n5\n6,7\n", header=False).read()


def test_workbook_without_a_header(tmp_path, values):
    with xlsxwriter.Workbook(path := tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column("A1", [1, 2, 3])
        sheet.write_column("B1", ["a", "b", "a"])
    with pytest.raises(ValueError, match="header=False"):
        open_table(path)
    read = open_table(path, ReadOptions(header=False)).read()
    assert values(read) == {"V1": [1, 2, 3], "V2": ["a", "b", "a"]}


@pytest.mark.parametrize(("delimiter", "fmt"), [(" ", "%g"), (" ", "%.18e"), (",", "%.18e")])
@pytest.mark.parametrize("title", ["", "A trial of the new drug\n"])
def test_header_of_savetxt(delimiter, fmt, title, tmp_path):
    rows = np.column_stack([counts(), floats(), counts()])
    header = title + delimiter.join(["age", "bmi", "y"])
    np.savetxt(path := tmp_path / "t.txt", rows, fmt, delimiter, header=header)
    frame = open_table(path).read()
    assert list(frame) == ["age", "bmi", "y"]
    np.testing.assert_array_equal(frame, rows)


def test_name_that_starts_with_a_number_sign(opened):
    assert opened("# visits,y\n" + lines(counts(), counts())).columns == ("# visits", "y")


def test_lone_row_names_the_option(opened):
    with pytest.raises(ValueError, match="header=False"):
        opened("1,43,27.0\n")


@pytest.mark.parametrize("first", [range(N), range(1, N + 1), [f'"r{i}"' for i in range(N)]])
def test_short_header_above_an_empty_last_column(first, opened):
    rows = lines(first, floats(), [""] * N)
    with pytest.raises(ValueError, match=r"row names.*skip=0"):
        opened("bmi,spare\n" + rows)
    assert opened("bmi,spare\n" + rows, skip=0).columns == ("bmi", "spare")
    assert opened("id,bmi\n" + rows).columns == ("id", "bmi")


def test_remark_beyond_the_header_does_not_shift_the_names(opened):
    remarks = ["check" if i == 5 else "" for i in range(N)]
    with pytest.raises(ValueError, match="too many fields on line 7"):
        opened("code,bmi\n" + lines(range(1001, 1001 + N), floats(), remarks)).read()
