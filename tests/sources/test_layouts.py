"""Files as they are saved give the clean file's result, or a message that names the cause."""

import gzip
import random

import pytest

from logitkit.sources import MAX_COLUMNS, open_table
from logitkit.sources.csv import reader

pytestmark = pytest.mark.usefixtures("parser", "also_streamed")

CLEAN = "city,bad,rate\nZürich,1,2.5\nOslo,0,\nOslo,0,1250.75\n"
EXPECTED = {"city": ["Zürich", "Oslo", "Oslo"], "bad": [1, 0, 0], "rate": [2.5, None, 1250.75]}
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
SAVED = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no last line end": CLEAN.rstrip(),
    "bom": "\ufeff" + CLEAN,
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": EUROPEAN,
    "european thousands": EUROPEAN.replace("1250", "1.250"),
    "spaced thousands": EUROPEAN.replace("1250", "1\u00a0250"),
    "thousands": CLEAN.replace("1250.75", '"1,250.75"'),
    "sep line": "sep=;\n" + EUROPEAN,
    "title": "Loans\n\n" + CLEAN,
    "padded title": "Loans,,\n,,\n" + CLEAN,
    "title with a comma": "Loans, by city\n" + EUROPEAN,
    "title of two lines": '"Loans\nby city",,\n' + CLEAN,
    "export details": "Loans\nExported,2024\n\n" + CLEAN,
    "worded export details": "Author,Ann\n\n" + CLEAN,
    "empty rows": CLEAN.replace("\nOslo", "\n\n,,\n ,\t,\nOslo") + "\n\n,,\n",
    "line of spaces": CLEAN.replace("\nOslo", "\n   \nOslo"),
    "spaces": CLEAN.replace(",", " , "),
    "spaces before quotes": CLEAN.replace(",1,", ',  "1",').replace("bad", ' "bad"'),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "decomposed accent": CLEAN.replace("ü", "u\u0308"),
    **{f"missing {na}": CLEAN.replace(",\n", f",{na}\n") for na in ("NA", "#N/A", " null", '""')},
}


@pytest.mark.parametrize("form", SAVED)
def test_saved_form_gives_the_clean_result(form, opened, values):
    frame = opened(SAVED[form]).read()
    assert values(frame) == EXPECTED
    assert [str(dtype) for dtype in frame.dtypes] == ["category", "int64", "float64"]


def test_only_what_was_unusual_is_noted(opened):
    clean, untidy = opened(CLEAN, name="clean.csv"), opened("Loans;;\n" + EUROPEAN + ";;\n")
    clean.read()
    untidy.read()
    assert clean.notes == []
    for words in (
        "1 line above the header",
        "1 empty row",
        "'rate' as numbers with decimal commas",
    ):
        assert any(words in note for note in untidy.notes)


@pytest.mark.parametrize(
    ("content", "message", "remedy"),
    [
        (CLEAN.encode("cp1252"), "line 2 has the byte 0xFC.*encoding=", {"encoding": "cp1252"}),
        (CLEAN + "Total,1,1253.25\n", "'Total, .* line 5 .*footer=1", {"footer": 1}),
        (CLEAN + "\nSource: us\n", "too few fields on line 6.*footer=", {"footer": 1}),
        ("Loans,by,city\n" + CLEAN, "'bad' on line 2.*skip=", {"skip": 1}),
        (CLEAN.encode("utf-16-le"), "encoding='utf-16-le'", {"encoding": "utf-16-le"}),
    ],
)
def test_message_names_the_flag_that_settles_it(content, message, remedy, opened, values):
    with pytest.raises(ValueError, match=message):
        opened(content).read()
    assert values(opened(content, **remedy).read()) == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\n \n", "is empty"),
        ("a,b\n", "no rows"),
        ("a,b\n,\n", "no rows"),
        ("1.5,2\n3,4\n", "no header"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "too many fields on line 3"),
        ("a,b\n1,2,3\n1,5,6\n", "too many fields on line 2"),
        ("a,b\nr,x,y\nr,x,z\n", "too many fields on line 2"),
        ("a,b\n1,2\n3", "too few fields on line 3"),
        ('a,b\n1,x\n2,"y\n3,z\n', "quote on line 3"),
        ('a,b\n1,x\n2,"y\n3,z\n4,"w"\n', "quote on line 3"),
        ('a,b\n1,x\n2,"y', "quote on line 3"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "incomplete gzip"),
        ("a,b,a\n1,2,3\n", r"duplicate columns named 'a' \(columns 1, 3\)"),
        (("x," * MAX_COLUMNS + "x\n") * 2, "the limit is 20,000"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_broken_file_is_refused(content, message, opened):
    with pytest.raises(ValueError, match=message):
        opened(content).read()


def test_rows_that_start_with_a_hash_are_data(opened, values):
    table = opened("a,b\n#N/A,x\n1,y\n#N/A,z\n")
    assert values(table.read()) == {"a": [None, 1, None], "b": ["x", "y", "z"]}


def test_names_in_any_script_and_case_are_distinct(opened, values):
    table = opened('Max,max,年龄,"a ""b"", c\'"\n1,2,3,4\n')
    assert values(table.read()) == {"Max": [1], "max": [2], "年龄": [3], 'a "b", c\'': [4]}


def test_header_that_lacks_a_name_is_still_the_header(opened):
    assert opened(",a,b\n0,x,y\n1,x,z\n").columns == ("Unnamed: 0", "a", "b")
    assert opened("a,,b\nw,x,y\nw,x,z\n").columns == ("a", "Unnamed: 1", "b")


def test_unused_columns_cannot_stop_a_read(opened, values):
    table = opened('y,n,n,odd,case,big\n1,1,1,5,a,"1,234"\n0,2,2,?,A,5\n')
    assert values(table.read(["y"])) == {"y": [1, 0]}
    assert len(table.read([])) == 2


def test_blank_line_of_a_single_column_is_a_missing_value(opened, values):
    assert values(opened('x\n1\n\n""\n4\n').read()) == {"x": [1, None, None, 4]}


def test_unknown_column_gets_a_suggestion(opened):
    with pytest.raises(ValueError, match=r"no column 'Rates'\. Did you mean 'rate'"):
        opened(CLEAN).read(["Rates"])


@pytest.mark.parametrize(
    ("late", "message"),
    [
        (b"1,2,3\n", "too many fields on line 30003"),
        (b"1,\xe9\n", "line 30003 has the byte 0xE9"),
        (b"oops,x\n", "'oops' on line 30003"),
    ],
)
def test_late_fault_is_found_at_its_line(late, message, opened, small_batches):
    with pytest.raises(ValueError, match=message):
        opened(b"a,b\n\n" + b"1,x\n" * 30_000 + late + b"2,y\n").read()


def test_late_irregular_line_neither_drops_nor_repeats_rows(opened, small_batches):
    lines = [f"{i},x\n" + ",\n" * (i % 1000 == 0) for i in range(40_000)]
    lines[39_000] += "  \r\n"
    assert opened("a,b\n" + "".join(lines)).read()["a"].tolist() == list(range(40_000))


def test_awkward_cells_survive(opened):
    rng = random.Random(1)
    cells = [
        "a" + "".join(rng.choices(["x", ",", '"', "\n", "'", "\\", "#", ";", " "], k=4)) + "z"
        for _ in range(300)
    ]
    rows = "".join(f'{i},"{cell.replace(chr(34), chr(34) * 2)}"\n' for i, cell in enumerate(cells))
    assert opened("n,text\n" + rows).read()["text"].tolist() == cells


@pytest.mark.parametrize(
    "form", ["clean", "crlf", "bom", "title", "padded title", "trailing separator"]
)
@pytest.mark.parametrize("parser", ["arrow"], indirect=True)
def test_common_forms_stay_with_arrow(form, opened, values, monkeypatch):
    monkeypatch.delattr(reader, "_split_irregular")
    assert values(opened(SAVED[form], name="it's [a] *.csv").read()) == EXPECTED


@pytest.mark.parametrize("parser", ["arrow"], indirect=True)
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.usefixtures("small_batches")
def test_values_of_several_lines_cross_batches(end, opened, values, monkeypatch):
    monkeypatch.delattr(reader, "_split_irregular")
    notes = [f'say "{i}",{end}{end}0,then{end}stop' for i in range(9000)]
    rows = (f'{i},"{note.replace(chr(34), 2 * chr(34))}"' for i, note in enumerate(notes))
    frame = opened(end.join(["n,note", *rows])).read()
    assert values(frame) == {"n": list(range(9000)), "note": notes}


@pytest.mark.parametrize("parser", ["arrow"], indirect=True)
def test_both_splitters_agree_on_any_bytes(opened, monkeypatch):
    def outcome(content):
        try:
            with opened(content, separator=",", skip=0) as table:
                rows = [zip(*(c.to_pylist() for c in b), strict=True) for b in table.as_written()]
                return [row for batch in rows for row in batch], table.notes
        except ValueError as error:
            return str(error)

    rng = random.Random(0)
    cells = ["", "a", "b", " ", '"', '""', '"a"', '"a"b', 'a"', '"a\nb"', '"a,""', "\ufeff", "\0"]
    ends = [*["\n"] * 6, "\r\n", "\r", "\n\n", ",\n", ""]
    files = [
        rng.choice(["x,y\n", 'x,y"\n', 'x,"y\nz"\r\n'])
        + "".join(",".join(rng.choices(cells, k=2)) + rng.choice(ends) for _ in range(3))
        for _ in range(300)
    ]
    fast = [outcome(content) for content in files]
    monkeypatch.setattr(reader, "_split_regular", lambda *_: None)
    assert fast == [outcome(content) for content in files]
    assert 50 < sum(isinstance(found, str) for found in fast) < 250


@pytest.mark.parametrize("separator", ", ")
def test_parts_without_rows(separator, tmp_path, values):
    for number, text in enumerate(["", "a,b\n", "a,b\n1,2\n", "b,a", "\n", "a,b\n3,4\n"]):
        (tmp_path / f"{number}.csv").write_text(text.replace(",", separator))
    assert values(open_table(tmp_path / "*.csv").read()) == {"a": [1, 3], "b": [2, 4]}
    (tmp_path / "9.csv").write_text("5,6\n")
    with pytest.raises(ValueError, match=r"only line of .*9.csv"):
        open_table(tmp_path / "*.csv")
