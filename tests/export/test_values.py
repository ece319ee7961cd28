"""The query reads values as `predict` does: what is missing, and which level a label is."""

import warnings

import numpy as np
import pandas as pd
import pytest

import logitkit as lk
from logitkit.sources import ReadOptions, open_table


@pytest.fixture
def fitted(tmp_path):
    def fitted(formula, frame, options=None, **arguments):
        frame.to_csv(path := tmp_path / "train.csv", index=False)
        with open_table(path, options) as table, warnings.catch_warnings(action="ignore"):
            return lk.fit(formula, table, **arguments)

    return fitted


@pytest.mark.parametrize("missing", ["drop", "indicator"])
def test_blanks_and_remembered_spellings_are_missing(engine, train, fitted, missing):
    train.loc[:19, "x"], train.loc[20:39, "g"] = -999, "?"
    fit = fitted("y ~ x + g", train, ReadOptions(na=("-999", "?")), missing=missing)
    new = pd.DataFrame({"x": [1, -999, 1, 1, 1, 1], "g": ["a", "a", "?", "", " \t\u00a0", "-999"]})
    text = new.assign(x=["1", "-999.0", "?", " ", "1", "1"])
    for rows in (new, text):
        assert engine.agrees(fit, rows).tolist() == [True, *[missing == "indicator"] * 5]


def test_a_code_is_not_its_number(engine, train, fitted):
    fit = fitted("y ~ C(k)", train.assign(k=np.resize([3.1, 4], len(train))))
    new = pd.DataFrame({"k": ["3.1", "4", "4.0", "3.10", "04"]})
    assert engine.agrees(fit, new).tolist() == [True, True, True, False, False]
    assert engine.agrees(fit, pd.DataFrame({"k": [3.1, 4]}), types={"k": "NUMERIC(5, 2)"}).all()


def test_a_number_matches_the_one_code_that_spells_it(engine, train, fitted):
    fit = fitted("y ~ C(k)", train.assign(k=np.resize(["0.50", "007", "3.1", "3.10"], len(train))))
    assert engine.agrees(fit, pd.DataFrame({"k": [0.5, 7, 3.1]})).tolist() == [True, True, False]
    new = pd.DataFrame({"k": ["3.1", "3.10", "7"]})
    assert engine.agrees(fit, new).tolist() == [True, True, False]


def test_strata_and_levels_follow_the_flags(engine, train, fitted):
    options = ReadOptions(na=("-9",), merge_case=("g", "s"))
    train["s"] = (train.index // 4).map("s{}".format)
    fit = fitted("y ~ x + g", train, options, strata="s")
    new = pd.DataFrame({"x": range(6), "g": list("aBcdab"), "s": ["s", "S", "t", "t", " ", "-9"]})
    assert engine.agrees(fit, new).tolist() == [True] * 4 + [False] * 2


@pytest.mark.parametrize("options", [{}, {"C": 1}])
def test_another_letter_case(engine, train, fitted, options):
    names = {"a": "Paris", "b": "Straße", "c": "Съешь же ещё этих мягких булок", "d": "οδός"}
    train["g"] = train.g.map(names)
    new = pd.DataFrame({"g": [f(x) for f in (str.upper, str.lower) for x in names.values()]})
    assert engine.agrees(lk.fit("y ~ g", train, **options), new).all()
    strict = fitted("y ~ g", train, ReadOptions(keep_case=("g",)))
    assert engine.agrees(strict, new).tolist() == [False] * 7 + [True]


def scores_of_file(engine, fit, cells, path):
    """The query's probabilities for a file that was loaded as text, and `predict`'s."""
    cells.to_csv(path, index=False)
    engine.load(cells.assign(place=cells.index))
    found = engine.query(fit.to_sql("rows", engine.name)).sort_values("place")
    with warnings.catch_warnings(action="ignore"):
        return found["probability_1"].astype(float), fit.predict_proba(path)[1]


@pytest.mark.parametrize("options", [{"missing": "indicator"}, {"C": 1}, {"strata": "s"}])
def test_a_file_loaded_as_text(engine, train, fitted, tmp_path, options):
    train = train.assign(g=train.g.replace({"b": "é b"}), s=(train.index // 5).map("s{}".format))
    train.loc[:19, "x"], train.loc[20:39, "g"] = np.nan, None
    fit = fitted("y ~ x + g + C(n)", train, **options)
    cells = {
        "x": [" 1", "2 ", "NA", "1", "1", "NULL", "3"],
        "g": [" a", "c\t", "a", "NA", "e\u0301\u00a0b", " d ", "a"],
        "n": [" 1", "2 ", "3", "4", "5", "1", "2"],
        "s": ["p", " p", "p", "q", "q ", "q", "NA"],
    }
    found, expected = scores_of_file(engine, fit, pd.DataFrame(cells), tmp_path / "new.csv")
    assert expected.notna()[[0, 1, 4]].all()
    np.testing.assert_allclose(found, expected, rtol=1e-9)


@pytest.mark.parametrize(
    "spell",
    [
        lambda x: f"${x * 400:,.2f}",
        lambda x: f"{x:.1f}%",
        lambda x: f"{x * 400:,.2f}".translate(str.maketrans(".,", ",.")),
    ],
)
def test_numerals_as_people_write_them(engine, train, fitted, tmp_path, spell):
    train["z"] = train.z.map(spell)
    fit = fitted("y ~ z", train)
    found, expected = scores_of_file(engine, fit, train[["z", "g"]][:20], tmp_path / "new.csv")
    np.testing.assert_allclose(found, expected, rtol=1e-9, equal_nan=False)


def test_a_stratum_is_its_number_however_many_zeros_follow(engine, train):
    fit = lk.fit("y ~ x", train.assign(s=train.index // 4), strata="s")
    engine.connection.execute("CREATE TEMP TABLE sets (x INTEGER, s NUMERIC)")
    engine.connection.execute("INSERT INTO sets VALUES (0, 1), (0, 1.0), (0, 10), (0, 10.00)")
    assert engine.query(fit.to_sql("sets", engine.name))["probability_1"].tolist() == [0.5] * 4


@pytest.mark.parametrize("kind", ["BIGINT", "TEXT", "NUMERIC(20)"])
@pytest.mark.parametrize("options", [{"strata": "s"}, {"C": 1}])
def test_long_identifiers_with_a_sentinel(engine, train, fitted, kind, options):
    train = train.assign(s=2**60 + train.index // 5, k=2**60 + train.n)
    fit = fitted("y ~ x + C(k)", train, ReadOptions(na=("-9",)), **options)
    new = train.head(15).copy()
    new.loc[0, "k"], new.loc[1, "k"], new.loc[2, "s"] = -9, 2**60 + 6, -9
    scored = engine.agrees(fit, new, types={"s": kind, "k": kind})
    assert np.flatnonzero(~scored).tolist() == ([0] if "C" in options else [0, 1, 2])
