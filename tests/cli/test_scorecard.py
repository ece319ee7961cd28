"""Scorecards, monitoring and Python export from the command line."""

import runpy
import sqlite3
from contextlib import closing

import pandas as pd
import pytest
from paper_support import close
from scorecard_support import LOANS

import logitkit as lk

FIT = "fit loans.csv --target bad --drop w --drop month --scorecard card.csv -o model.json"


@pytest.fixture(autouse=True)
def _write(tmp_path):
    LOANS.replace("rent", "=rent").to_csv(tmp_path / "loans.csv", index=False)


def test_from_a_file_to_points_in_a_database(run):
    record = run(f"{FIT} --base-points 500 --pdo 40 --json").json
    assert [*record["left_out"]] == ["noise"]
    fit, card = lk.load("model.json"), pd.read_csv("card.csv")
    close(card.iloc[:, 2:], fit.scorecard(500, 50, 40), 1e-9)
    assert not card.bin.str.startswith("=").any()
    assert card.bin.str.contains("=rent").any()
    assert run("predict model.json loans.csv --reasons 2 -o scored.csv").status == 0
    scored, expected = pd.read_csv("scored.csv"), fit.points("loans.csv", 2)
    query = run("export model.json --sql sqlite --table loans --reasons 2").out
    with closing(sqlite3.connect(":memory:")) as database:
        pd.read_csv("loans.csv").to_sql("loans", database)
        for found in (scored, pd.read_sql(query, database)):
            assert (
                found.iloc[:, -3:]
                .fillna("")
                .equals(expected.astype(object).fillna("").infer_objects())
            )


def test_held_out_rows_shape_no_bin(run):
    held = run(f"{FIT} --test-size 0.3 --json").json["holdout"]["rows"]
    assert lk.load("model.json").scorecard().loc["age"].rows.sum() == len(LOANS) - held


def test_monitoring(run):
    run(FIT)
    fit = lk.load("model.json")
    groups = run("evaluate model.json loans.csv --by month --json").json["groups"]
    close([own["ks"] for own in groups], fit.evaluate("loans.csv", by="month").ks)
    assert f"{groups[0]['gini']:.4f}" in run("evaluate model.json loans.csv --by month").out
    LOANS.to_csv("later.csv", index=False)
    shifts = run("stability model.json later.csv --json").json["stability"]
    close([own["psi"] for own in shifts], fit.stability(LOANS).psi)
    assert f"{shifts[3]['psi']:.4f}" in run("stability model.json later.csv").out


def test_export_to_python(run):
    run(FIT)
    assert run("export model.json --python -o score.py").status == 0
    row = pd.read_csv("loans.csv").iloc[0]
    found = runpy.run_path("score.py")["predict_proba"](row)
    close([*found.values()], lk.load("model.json").predict_proba(row).iloc[0])


def test_refusals(run):
    run("fit loans.csv --formula bad~age -o plain.json")
    run("fit loans.csv --target bad --pdo 30").refused("--scorecard")
    run("fit loans.csv --target bad --scorecard card.xlsx").refused(".csv")
    run("fit loans.csv --target bad --scorecard loans.csv").refused("loans.csv")
    run("predict plain.json loans.csv --points").refused("No scorecard", "--scorecard")
    run("stability plain.json loans.csv").refused("no counts", "--scorecard")
    assert (
        run("export plain.json").status == run("export plain.json --python --table t").status == 2
    )
