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
