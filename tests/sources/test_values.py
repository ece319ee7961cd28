"""Text becomes numbers or levels, exactly and never silently."""

import numpy as np
import pytest

from logitkit.sources import ReadOptions

pytestmark = pytest.mark.usefixtures("small_batches", "also_streamed")


def column(*cells):
    return "k\tx\n" + "".join(f"a\t{cell}\n" for cell in cells)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,234", "1,234,567"], [1234, 1234567]),
        (["1,234", "0,5"], [1.234, 0.5]),
        (["1.234", "2,5"], [1234, 2.5]),
        (["1.234", "2.345"], [1.234, 2.345]),
        (["1'234.5", "12,34,567"], [1234.5, 1234567]),
        (["$1,200.50", "-$3", "4"], [1200.5, -3, 4]),
        (["13.7%", "0"], [0.137, 0]),
        (["\u22122.5", "+1e3", "inf", "NaN"], [-2.5, 1000, np.inf, None]),
        (["9007199254740993", "1"], [9007199254740993, 1]),
        (["12345678901234567890123", "1"], ["12345678901234567890123", "1"]),
        (["0x10", "0x11"], ["0x10", "0x11"]),
        (["inf", "sup"], ["inf", "sup"]),
        (["north\0\0", "north"], ["north", "north"]),
        (["12\0", "\0\0", "3"], [12, None, 3]),
        (["None", "Some", "1"], ["None", "Some", "1"]),
    ],
)
def test_spellings(cells, expected, opened, values):
    assert values(opened(column(*cells)).read())["x"] == expected


@pytest.mark.parametrize("mark", ".,")
def test_floats_are_correctly_rounded(mark, opened, parser):
    rng = np.random.default_rng(0)
    cells = [f"{x:.25g}" for x in rng.normal(size=5000) * 10.0 ** rng.integers(-30, 12, 5000)]
    cells += ["2.2250738585072011e-308", "1.00000000000000011102230246251565404236316680908203126"]
    frame = opened(column(*(cell.replace(".", mark) for cell in cells))).read()
    assert frame["x"].tolist() == [float(cell) for cell in cells]


@pytest.mark.parametrize(
    ("early", "late", "expected"),
    [
        ("1", "2.7", [1, 2.7]),
        ("1", "2,7", [1, 2.7]),
        ("1", "NA", [1, None]),
        ("1.500", "1.500,5", [1500, 1500.5]),
        ("1,500", "1,500.5", [1500, 1500.5]),
        ("", "word", [None, "word"]),
        ("1", "9007199254740993", [1, 9007199254740993]),
    ],
)
def test_last_row_counts_as_much_as_the_first(early, late, expected, opened, values, parser):
    found = values(opened(column(*[early] * 5000, late)).read())["x"]
    assert found == [expected[0]] * 5000 + [expected[1]]


def test_codes_that_turn_into_words_keep_their_spelling(opened):
    cells = ["01"] * 3000 + ["A"] * 4000
    assert opened(column(*cells)).read()["x"].tolist() == cells


@pytest.mark.parametrize(
    ("content", "as_point", "as_comma"),
    [('k,x\na,7\nb,"1,234"\n', 1234, 1.234), ("k;x\na;7\nb;1.234\n", 1.234, 1234)],
)
def test_lone_separator_is_ambiguous(content, as_point, as_comma, opened):
    with pytest.raises(ValueError, match=r"'x' holds '1.234' on line 3.*decimal="):
        opened(content).read()
    assert opened(content, decimal=".").read()["x"][1] == as_point
    assert opened(content, decimal=",").read()["x"][1] == as_comma


def test_another_column_settles_the_decimal_mark(opened):
    assert opened("r;x\n0,5;1.234\n").read(["x"])["x"][0] == 1234
    assert opened('r,x\n0.5,"1,234"\n').read(["x"])["x"][0] == 1234


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1", "2", "n.a.", "3"], "'n.a.' on line 4.*na=.*categorical="),
        (["?"] * 50 + list(range(20)), r"'\?' on line 2"),
        (["1.5", "2.5", "3,5"], "'3,5' on line 4.*decimal mark"),
        (["12%", "13"], "mixes units"),
        (["$12", "€13"], "mixes units"),
        ([f"{i} kg" for i in range(50)], "'0 kg' on line 2"),
        ([f"({i}.5)" for i in range(50)] + [1], r"'\(0.5\)' on line 2"),
    ],
)
def test_unclear_numbers_are_refused_unless_read_as_text(cells, message, opened):
    table = opened(column(*cells))
    with pytest.raises(ValueError, match=message):
        table.read()
    assert table.read(text=["x"])["x"].tolist() == [str(cell) for cell in cells]


def test_demands(opened):
    table = opened("id,word\n007,b\n010,B\n2,é\n")
    frame = table.read(text=["id"], scoring=True)
    assert frame["id"].tolist() == ["007", "010", "2"]
    assert list(frame["word"].cat.categories) == ["B", "b", "é"]
    assert table.read(["id"])["id"].tolist() == [7, 10, 2]
    assert "leading zeros" in table.notes[0]
    with pytest.raises(ValueError, match="'word' must hold numbers, but 'b' on line 2"):
        table.read(numbers=["word"])


def test_na_replaces_the_usual_spellings(opened, values):
    content = "country,x\nNA,-999.0\n?,1\n,?\n"
    assert values(opened(content, na=("?", "-999")).read()) == {
        "country": ["NA", None, None],
        "x": [None, 1, None],
    }
    table = opened(content)
    assert values(table.read(["country"])) == {"country": [None, "?", None]}
    assert "'NA' in 'country' as missing" in table.notes[0]


def test_levels_that_differ_in_case_need_a_decision(opened, values):
    content = "smoke,gene\nYes,Aa\nyes,aa\nyes,AA\n,aa\nno,aa\n"
    with pytest.raises(ValueError, match=r"'yes', 'Yes'.*line 2.*merge_case=.*keep_case="):
        opened(content).read()
    table = opened(content, merge_case=("smoke",), keep_case=("gene",))
    frame = table.read()
    assert values(frame)["smoke"] == ["yes", "yes", "yes", None, "no"]
    assert list(frame["smoke"].cat.categories) == ["no", "yes"]
    assert list(frame["gene"].cat.categories) == ["AA", "Aa", "aa"]
    assert "Merged" in table.notes[0]


def test_case_in_free_text_is_not_asked_about(opened):
    cells = [f"note {i}" for i in range(50)] + ["Note 1"]
    assert opened(column(*cells)).read()["x"].tolist() == cells


@pytest.mark.parametrize(
    "options",
    [{"separator": ";;"}, {"decimal": ";"}, {"skip": -1}, {"encoding": "klingon"}],
)
def test_bad_option_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        ReadOptions(**options)


def test_more_rows_than_the_first_lines_suggest(opened):
    content = "k,x\n" + f"{'a' * 200},0\n" * 500 + "".join(f"a,{i}\n" for i in range(9000))
    assert opened(content).read()["x"].tolist() == [0] * 500 + list(range(9000))


@pytest.mark.parametrize("pattern", ["{:02}.01.2023", "10.0.0.{}", "1.{}.0"])
def test_dotted_dates_and_codes_are_text(opened, pattern):
    cells = [pattern.format(i) for i in range(1, 29)]
    assert opened(column(*cells)).read()["x"].tolist() == cells


@pytest.mark.parametrize(("na", "is_told"), [(("?",), True), (("",), False), (("NA",), False)])
def test_a_usual_spelling_that_na_turns_into_a_level_is_told(opened, na, is_told):
    table = opened(column("east", "NA", "?"), na=na)
    table.read()
    assert any("'NA' in 'x' as text" in note for note in table.notes) == is_told


def test_a_repeated_header_is_not_a_row(opened, parser):
    with pytest.raises(ValueError, match="header comes again on line 4"):
        opened("y,a\nu,v\ny,w\ny,a\nw,v\n").read()
    assert opened("y,a\nu,v\ny,w\n").read()["y"].tolist() == ["u", "y"]
    assert len(opened("y,a\nu,v\ny,w\ny,a\n", footer=1).read()) == 2
