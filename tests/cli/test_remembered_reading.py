"""A model reads new rows as it read its training file."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import logitkit as lk


@pytest.fixture
def fitted(run):
    def fitted(frame, flags="", **layout):
        frame.to_csv("train.csv", index=False, **layout)
        outcome = run(f"fit train.csv --target bad -o model.json {flags}")
        assert outcome.status == 0, outcome.err
        return lk.load("model.json")

    return fitted


@pytest.fixture
def scores(run):
    def scores(text, *flags):
        Path("new.csv").write_text(text, encoding="utf-8")
        outcome = run("predict model.json new.csv", *flags)
        assert outcome.status == 0, outcome.err
        return pd.read_csv(io.StringIO(outcome.out))["probability_yes"].to_numpy()

    return scores


def chances(fit, **columns):
    return fit.predict_proba(pd.DataFrame(columns))["yes"].to_numpy()


@pytest.mark.parametrize("flags", ["", "--memory 10kB --test-size 0.2"])
def test_what_means_missing_is_remembered(loans, fitted, scores, run, flags):
    loans.loc[:9, "income"], loans.loc[10:14, "region"] = -999, "?"
    fit = fitted(loans, f"--na -999 --na ? {flags}")
    text = "income,region\n50,east\n-999.0,east\n50,?\nNA,east\n77,east\n"
    assert np.isnan(scores(text)).tolist() == [False, True, True, True, False]
    text = text.replace("NA", "")
    assert np.isnan(scores(text, "--na", "77")).tolist() == [False, True, True, True, True]
    assert run("evaluate model.json train.csv --json").json["n_skipped"] == 15
    for memory in (None, "10kB"):
        with pytest.warns(lk.DataWarning, match="missing in 10 rows; 'region' is missing in 5"):
            assert fit.predict(loans, memory=memory).isna().sum() == 15


def test_a_level_called_na_is_remembered(loans, fitted, scores):
    fit = fitted(loans.replace("north", "NA"), "--na=")
    expected = [*chances(fit, income=[50], region=["NA"]), np.nan]
    np.testing.assert_allclose(scores("income,region\n50,NA\nNA,east\n"), expected)
    assert np.isnan(scores("income,region\n50,NA\n", "--na", "NA")).all()


def test_a_percentage_needs_its_sign(loans, fitted, scores, run):
    fit = fitted(loans[["bad"]].assign(income=loans.income.map("{}%".format)))
    np.testing.assert_allclose(scores("income\n45%\n0\n"), chances(fit, income=[0.45, 0]))
    Path("new.csv").write_text("income\n0\n45\n")
    for flags in ("", "--memory 10kB"):
        run(f"predict model.json new.csv {flags}").refused("'income'", "'45' on line 3", "%")
    with pytest.raises(ValueError, match=r"'income' holds '45'.*%"):
        chances(fit, income=["45"])
    pd.DataFrame({"income": [0.45, 0.5], "note": "a"}).to_excel("new.xlsx", index=False)
    np.testing.assert_allclose(fit.predict_proba("new.xlsx")["yes"], scores("income\n45%\n50%\n"))


@pytest.mark.parametrize(("trained", "scored"), [("{}", "45%"), ("${}", "€45")])
def test_another_unit_is_refused(loans, fitted, scores, run, trained, scored):
    fitted(loans[["bad"]].assign(income=loans.income.map(trained.format)))
    assert scores("income\n45\n") == scores("income\n$45\n")
    Path("new.csv").write_text(f"income\n{scored}\n", encoding="utf-8")
    run("predict model.json new.csv").refused("'income'", scored, "learned it from")


def test_the_decimal_mark_settles_only_what_a_file_leaves_open(loans, fitted, scores):
    fit = fitted(loans[["income", "bad"]], sep=";", decimal=",")
    np.testing.assert_allclose(scores('income\n"45,125"\n'), chances(fit, income=[45.125]))
    np.testing.assert_allclose(scores("income\n45.5\n"), chances(fit, income=[45.5]))
    found = scores("income\n45.125\n", "--decimal", ".")
    np.testing.assert_allclose(found, chances(fit, income=[45.125]))
    fit = fitted(loans[["bad"]].assign(income=(loans.income * 100).map("{:,.1f}".format)))
    np.testing.assert_allclose(scores('income\n"4,125"\n'), chances(fit, income=[4125]))


def test_merged_case_is_remembered(loans, fitted):
    loans.loc[:20, "region"] = loans.region[:21].str.upper()
    fit = fitted(loans[["region", "bad"]], "--merge-case region")
    assert len(set(chances(fit, region=["east", "EAST", "East"]))) == 1


def test_kept_case_is_remembered(loans, fitted, scores):
    genotypes = loans.region.map({"east": "AA", "north": "Aa", "west": "BB"})
    fitted(loans[["bad"]].assign(gene=genotypes), "--keep-case gene")
    assert np.isnan(scores("gene\nAa\nBB\nbb\n")).tolist() == [False, False, True]
    assert len(set(scores("gene\nBB\nbb\n", "--merge-case", "gene"))) == 1


@pytest.mark.parametrize("flags", ["", "--memory 10kB"])
def test_held_out_clusters_keep_their_spelling(loans, run, flags):
    wards = loans.index % 20 + 1
    outputs = []
    for labels in (wards, wards.map("3.{}".format), 10**19 + wards.astype(object)):
        loans.assign(ward=labels).to_csv("d.csv", index=False)
        outputs.append(run(f"fit d.csv --target bad --cluster ward --test-size 0.3 {flags}").out)
    assert "Held out 60 of 200" in outputs[0]
    assert outputs[0] == outputs[1] == outputs[2]


def test_target_refuses_measurements_as_text_and_leaves_out_durations(loans, run):
    loans["wait"] = pd.to_timedelta(loans.index % 3, "D")
    loans.astype({"income": str}).to_parquet("d.parquet")
    run("fit d.parquet --target bad").refused("'income' holds numbers as text", "--categorical")
    outcome = run("fit d.parquet --target bad --categorical income --C 1")
    assert outcome.status == 0
    assert "Left out 'wait'" in outcome.err
