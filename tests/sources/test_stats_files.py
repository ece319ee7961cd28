"""Stata, SPSS and SAS files."""

import datetime as dt
import sys
from functools import partial

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import logitkit as lk
from logitkit.diagnoses import DataWarning
from logitkit.sources import ReadOptions, open_table, write_scored

WRITERS = {
    "dta": pyreadstat.write_dta,
    "old dta": partial(pyreadstat.write_dta, version=10),
    "sav": partial(pyreadstat.write_sav, row_compress=True),
    "zsav": partial(pyreadstat.write_sav, compress=True),
    "por": pyreadstat.write_por,
    "xpt": partial(pyreadstat.write_xport, file_format_version=5),
    "xpt8": pyreadstat.write_xport,
}
PARTY = {1: "Labour", 2: "Conservative", 3: "Green"}


@pytest.fixture
def save(tmp_path):
    def save(columns, kind="sav", labels=None, name="data", **more):
        more |= {"variable_value_labels": labels} if labels else {}
        WRITERS[kind](pd.DataFrame(columns), tmp_path / name, **more)
        return tmp_path / name

    return save


@pytest.fixture
def survey():
    rng = np.random.default_rng(1)
    columns = {"Y": (0, 2), "PARTY": (1, 4), "AGE": (18, 90), "W": (1, 3)}
    return pd.DataFrame({name: rng.integers(*ends, 5000) for name, ends in columns.items()})


@pytest.mark.filterwarnings("ignore:Dropped")
@pytest.mark.parametrize("kind", WRITERS)
def test_each_format_fits_as_the_frame(kind, save, survey):
    frame = survey.assign(
        TEXT=np.resize(["a", "b", ""], 5000), AGE=survey.AGE.mask(survey.index > 4990)
    )
    path, expected = save(frame, kind), lk.fit("Y ~ .", frame, missing="drop").coef.to_dict()
    for memory in (None, "500kB"):
        assert open_table(path, memory=memory).partitions(extra_row_bytes=128).in_memory == (
            memory is None
        )
        fit = lk.fit("Y ~ .", path, missing="drop", memory=memory)
        assert fit.coef.to_dict() == pytest.approx(expected)


@pytest.mark.usefixtures("also_streamed")
@pytest.mark.parametrize("kind", ["dta", "sav"])
@pytest.mark.parametrize(
    ("codes", "labels", "expected"),
    [
        ([3, 1, 2], PARTY, ["Labour", "Conservative", "Green"]),
        ([1, 2, 0], PARTY, ["0", "Labour", "Conservative"]),
        ([9, 8, 1], {1: "a", 8: "other", 9: "other"}, ["a", "other (8)", "other (9)"]),
        ([8, 1], {1: "a", 8: "other", 9: "other"}, ["a", "other (8)"]),
        ([1, 2, 3], {1: "a", 2: "3"}, ["a", "3 (2)", "3 (3)"]),
        ([20, 30, 40, 99], {99: "refused"}, None),
        ([0, 1, 2], {0: "under a year", 1: "1", 2: "2"}, None),
        ([0, 1], {1: "yes"}, None),
    ],
)
def test_which_labels_make_a_factor(kind, codes, labels, expected, save):
    table = open_table(save({"k": codes}, kind, {"k": labels}))
    column = table.read()["k"]
    if expected is None:
        assert column.tolist() == codes
        assert "only some of its values have labels" in table.notes[0]
    else:
        assert column.dtype == pd.CategoricalDtype(expected)
        assert list(column.cat.categories) == expected
        assert column.cat.codes.tolist() == np.argsort(np.argsort(codes)).tolist()
    assert table.read(numbers=["k"])["k"].tolist() == codes


@pytest.mark.usefixtures("also_streamed")
def test_declared_missing_values(save, values):
    labels = {"k": {1: "a", 8: "unsure", 9: "refused"}, "s": {"m": "male"}}
    ranges = {"k": [{"lo": 8, "hi": 9}], "n": [-1], "s": ["x"]}
    spss = save(
        {"k": [1, 8, 9], "n": [-1, 2, 3], "s": [*"mxf"]}, "sav", labels, missing_ranges=ranges
    )
    expected = {"k": ["a", None, None], "n": [None, 2, 3], "s": ["male", None, "f"]}
    assert values(open_table(spss).read()) == expected
    tags = {"missing_user_values": {"n": ["a", "z"]}}
    stata = save({"n": [1, "a", "z"]}, "dta", {"n": {"a": "refused"}}, **tags)
    assert values(open_table(stata).read()) == {"n": [1, None, None]}


@pytest.mark.usefixtures("also_streamed")
@pytest.mark.parametrize("na", ["3", "Green"])
def test_na_takes_a_code_or_a_label(na, save, values):
    table = open_table(save({"k": [1, 3]}, "dta", {"k": PARTY}), ReadOptions(na=(na,)))
    assert values(table.read()) == {"k": ["Labour", None]}


def test_labels_in_fit_and_predict(save, survey):
    labels = {
        "Y": {0: "stay", 1: "leave"},
        "PARTY": PARTY,
        "AGE": {89: "89+"},
        "W": {1: "a", 2: "b"},
    }
    with pytest.warns(DataWarning, match=r"89 is '89\+'"):
        fit = lk.fit("Y ~ PARTY + AGE", save(survey, "dta", labels), weights="W")
    coded = lk.fit("Y ~ C(PARTY) + AGE", survey, weights="W")
    assert fit.positive == "leave"
    assert list(fit.coef.index[1:3]) == ["PARTY[T.Conservative]", "PARTY[T.Green]"]
    np.testing.assert_allclose(fit.coef, coded.coef)
    # Alone, these rows would make a factor of the age.
    oldest = survey[survey.AGE == 89]
    for model in (fit, coded):
        found = model.predict_proba(save(oldest, "dta", labels))
        np.testing.assert_allclose(found, coded.predict_proba(oldest))


def test_counts_with_labels(save):
    counts = {"x": [0, 0, 1, 1], "k": [0, 1, 1, 2], "n": [2, 2, 2, 2]}
    words = {0: "none", 1: "one", 2: "two"}
    fit = lk.fit("k ~ x", save(counts, "sav", {"k": words, "n": words}), trials="n")
    assert fit.coef["x"] == pytest.approx(np.log(9))


@pytest.mark.parametrize(
    ("kind", "display", "stored", "text"),
    [
        ("dta", "%tdDD/NN/CCYY", 366, "1961-01-01"),
        ("dta", "%tc", 1500, "1960-01-01 00:00:01.500"),
        ("sav", "ADATE10", 86_400, "1582-10-15"),
        ("sav", "TIME8", 90_000, "1 days 01:00:00"),
        ("xpt", "MONYY7.", -1, "1959-12-31"),
        ("xpt", "DATETIME20.", 61, "1960-01-01 00:01:01"),
    ],
)
def test_dates(kind, display, stored, text, save, values):
    path = save({"D": [stored, np.nan], "X": 1}, kind, variable_format={"D": display})
    assert values(open_table(path).read(["D"])) == {"D": [text, None]}


def test_rows_are_copied_with_their_labels(tmp_path, capsys):
    frame = pd.DataFrame(
        {"k": [2, 1], "x": np.float32([1.1, np.nan]), "d": dt.datetime(2024, 1, 31)}
    )
    path = tmp_path / "d.dta.gz"
    frame.to_stata(path, write_index=False, value_labels={"k": PARTY}, convert_dates={"d": "td"})
    write_scored(open_table(path), [pd.DataFrame({"p": [0.5, 0.25]})])
    lines = ["k,x,d,p", "Conservative,1.1,2024-01-31,0.5", "Labour,,2024-01-31,0.25"]
    assert capsys.readouterr().out.split() == lines


@pytest.mark.usefixtures("also_streamed")
def test_glob_joins_labels(save, tmp_path, values):
    save({"k": [2], "x": [1]}, "dta", {"k": {2: "b"}}, "1")
    save({"x": [0.5], "k": [1]}, "sav", {"k": {1: "a"}}, "2")
    assert values(open_table(tmp_path / "*").read()) == {"k": ["b", "a"], "x": [1, 0.5]}
    save({"x": [0.5], "k": [1]}, "sav", {"k": {1: "c"}}, "3")
    with pytest.raises(ValueError, match="Code 1 of 'k' is 'c'"):
        open_table(tmp_path / "*").read()


@pytest.mark.parametrize("kind", WRITERS)
def test_a_file_cut_short_is_refused(kind, save, survey):
    path = save(survey, kind)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2 + 3])
    with pytest.raises(ValueError, match="Cannot read"):
        open_table(path).read()


def test_transport_file_with_two_data_sets(save):
    path = save({"X": [1.0]}, "xpt")
    path.write_bytes(path.read_bytes() + path.read_bytes()[240:])
    with pytest.raises(ValueError, match="several data sets"):
        open_table(path)


def test_encoding(save, values):
    path = save({"S": ["caf#"]}, "xpt")
    path.write_bytes(path.read_bytes().replace(b"caf#", b"caf\xe9"))
    with pytest.raises(ValueError, match="encoding='cp1252'"):
        open_table(path).read()
    assert values(open_table(path, ReadOptions(encoding="latin-1")).read()) == {"S": ["café"]}


def test_without_the_extra(save, monkeypatch):
    path = save({"x": [1]})
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(ValueError, match=r"SPSS format.*logitkit\[stats\]"):
        open_table(path)
