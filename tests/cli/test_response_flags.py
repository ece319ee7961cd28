"""The flags for the response and for gaps, and advice that names flags."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest


@pytest.fixture
def rows(loans):
    row = np.arange(len(loans))
    loans = loans.assign(
        bad=pd.Categorical(loans.bad.mask(row < 4, "no"), ["yes", "no"]),
        grade=pd.Categorical(loans.region, ["west", "north", "east"], ordered=True),
        rare=np.where(row < 4, "a", "b"),
        gappy=loans.income.mask(row % 3 > 0) ** 2,
        w=1 + row % 2 / 2,
        site=row % 10,
    )
    loans.to_parquet("t.parquet")
    return loans


@pytest.fixture
def fit(run, rows):
    return lambda line: run(f"fit t.parquet {line}")


@pytest.mark.parametrize("more", ["", "--test-size 0.2", "--memory 10kB", "--categorical bad"])
def test_a_declared_order_is_kept_and_an_incidental_one_is_not(run, rows, fit, more):
    assert fit(f"--formula bad~income --json {more}").json["positive"] == "no"
    labels = pa.array(["yes", *rows.bad[1:]]).dictionary_encode()
    pq.write_table(pa.table({"bad": labels, "income": rows.income}), "t.parquet")
    assert fit(f"--formula bad~income --json {more}").json["positive"] == "yes"


def test_reference_and_no_order(fit):
    fit("--formula grade~income --reference north").refused("--reference does not", "--no-order")
    record = fit("--formula grade~income --reference north --no-order --json").json
    assert [row["class"] for row in record["coefficients"]] == ["west"] * 2 + ["east"] * 2
    fit("--formula grade~income --no-order --order a,b").refused("not both")
    fit("--formula region~income --positive east").refused("set by --reference")


@pytest.mark.parametrize("more", ["", "--json", "--test-size 0.2 --report r.html"])
def test_gaps_are_refused_and_then_warned_of_once(fit, more):
    line = f"--formula bad~income+gappy {more}"
    fit(line).refused("gappy: ", "--missing drop", "--missing indicator")
    result = fit(f"{line} --missing drop")
    assert (result.status, result.err.count("Warning: Dropped")) == (0, 1)


def test_a_column_of_gaps_can_be_dropped(run, rows):
    rows[["bad", "income", "gappy"]].to_csv("t.csv", index=False)
    run("fit t.csv --target bad").refused("--drop")
    assert run("fit t.csv --target bad --drop gappy --json").json["nobs"] == 200


def test_fractional_weights_name_the_other_flag(fit):
    assert "--sampling-weights" in "".join(fit("--formula bad~income --weights w").out.split())


def test_advice_on_separation_names_flags_that_work(fit):
    line = "--formula bad~income+rare --json"
    (diagnosis,) = fit(f"{line} --no-firth").json["diagnoses"]
    assert "rare = 'a' has only events in its 4 rows" in diagnosis
    assert "set --C (--C 1, say) or --firth" in diagnosis
    for flags in ("--C 1", "--firth"):
        assert None not in [row["coef"] for row in fit(f"{line} {flags}").json["coefficients"]]
    assert "--" not in fit(f"{line} --cluster site").json["diagnoses"][0]


def test_classes_that_differ_in_case(run, rows):
    rows.assign(y=rows.region.map({"east": "Aa", "north": "aa", "west": "bb"})).to_csv("t.csv")
    line = "fit t.csv --formula y~income --json"
    run(line).refused("--merge-case", "--keep-case")
    assert len(run(f"{line} --keep-case y").json["classes"]) == 3
    assert len(run(f"{line} --merge-case y").json["classes"]) == 2
