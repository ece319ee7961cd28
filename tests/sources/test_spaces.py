"""Spaces as separators, and R's row names."""

import pandas as pd
import pytest

import logitkit as lk
from logitkit.sources import write_scored

pytestmark = pytest.mark.usefixtures("parser", "also_streamed")

EXPECTED = {"x": [1.5, -20.0, 3.0], "y": [0, 1, 0], "city": ["Oslo", "New York", "Rome"]}
SINGLE = 'x y city\n1.5 0 Oslo\n-20 1 "New York"\n3 0 Rome\n'
R = '"x" "y" "city"\n"a" 1.5 0 "Oslo"\n"b" -20 1 "New York"\n"c" 3 0 "Rome"\n'


@pytest.mark.parametrize(
    "text",
    [
        SINGLE,
        SINGLE.replace("\n", " \r\n"),
        SINGLE.replace(" 0 ", " 0\t").replace(" 1 ", "  1\t").replace("y ", "y\t"),
        SINGLE.replace("1.5", "1,5"),
        "Results of a survey\n\n" + SINGLE,
        '    x  y  city\n  1.5  0  Oslo  \n\n  -20  1  "New York"\n    3  0  Rome\n',
    ],
)
@pytest.mark.parametrize("separator", [None, "space"])
def test_spaces_separate(text, separator, opened, values):
    assert values(opened(text, separator=separator).read()) == EXPECTED


@pytest.mark.parametrize(
    "text",
    [
        R,
        R.replace("1.5", "1,5").replace("-20", "-20,0").replace(" 3 ", " 3,0 "),
        *(R.replace(" ", mark).replace(f"New{mark}", "New ") for mark in ",;\t"),
        '    x y       city\na 1.5 0       Oslo\nb -20 1 "New York"\nc   3 0       Rome\n',
    ],
)
def test_row_names(text, opened, values):
    assert values(opened(text).read()) == {"row.names": ["a", "b", "c"], **EXPECTED}


def test_row_names_beside_one_column(opened, values):
    table = opened('"x"\n"1" 5\n"2" 7\n')
    assert values(table.read()) == {"row.names": [1, 2], "x": [5, 7]}
    with pytest.raises(ValueError, match="too many fields"):
        opened("x\n1,5\n2,5\n").read()


def test_two_single_spaces_enclose_a_missing_value(opened, values):
    table = opened("a b c\n1  3\n 5 6\n7 8 \n1 2 3\n")
    assert values(table.read()) == {
        "a": [1, None, 7, 1],
        "b": [None, 5, 8, 2],
        "c": [3, 6, None, 3],
    }


@pytest.mark.parametrize("separator", " \t")
def test_quotes_as_r_escapes_them(separator, opened):
    rows = ['"n"|"said"', r'"1"|4|"a \"b\" c"', r'"2"|5|"6\""', r'"3"|6|"C:\d"']
    frame = opened("\n".join(rows).replace("|", separator)).read()
    assert frame["said"].tolist() == ['a "b" c', '6"', "C:\\d"]


@pytest.mark.parametrize(
    "cells",
    [
        ["name", "Ann Lee", "Bo Chan", "Al Ray"],
        ["full name", "Ann Lee", "Bo Chan", "Ann Ray"],
        ["home city", "New York", "Oslo", "San Jose", "New York"],
        ["loan term", "36 months", "60 months", "36 months"],
        ["day", "31 Jan 2024", "1 Feb 2024"],
        ["your own comment", "not at all good", "it was fine", "we liked it", "no"],
    ],
)
def test_one_column_of_text_is_not_split(cells, opened, values):
    assert values(opened("\n".join(cells)).read()) == {cells[0]: cells[1:]}


def test_columns_of_words_are_split(opened):
    assert opened("sex died\nm yes\nm no\nf yes\nf no\n").columns == ("sex", "died")


def test_words_of_a_title_do_not_make_tabs_spaces(opened):
    assert opened("Loans by city\nk\tx\ty\na\t1\t2\nb\t3\t4\n").columns == ("k", "x", "y")


def test_scored_copy_is_csv(opened, capsys):
    table = opened(R.replace("Rome", r"Rome, \"I\""))
    write_scored(table, [pd.DataFrame({"p": table.read()["x"]})])
    assert capsys.readouterr().out.splitlines() == [
        "row.names,x,y,city,p",
        "a,1.5,0,Oslo,1.5",
        "b,-20,1,New York,-20",
        'c,3,0,"Rome, ""I""",3',
    ]


def test_aligned_numbers_with_a_tab_before_a_name(opened, values):
    table = opened('18.0   8   130.0\t"a b"\n25.0   4   ?    \t"c"\n' * 3, header=False, na="?")
    assert values(table.read())["V3"] == [130, None] * 3


def test_separator_of_hive(opened, values):
    table = opened("1\x01a, b\x01\\N\n2\x01c, d\x015\n", header=False)
    assert values(table.read()) == {"V1": [1, 2], "V2": ["a, b", "c, d"], "V3": [None, 5]}


def test_missing_column_names_the_separator(opened):
    with pytest.raises(ValueError, match=r"no column 'y'.*separator="):
        opened("x:y\n1:0\n2:1\n").read(["y"])
    with pytest.raises(ValueError, match=r"no column 'died'.*separator="):
        lk.fit("died ~ age", opened("age:sex:smoker:died\n1:m:0:1\n2:f:1:0\n"))
