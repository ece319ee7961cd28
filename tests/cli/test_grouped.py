"""Surveys, subsets and random intercepts from the command line."""

import pandas as pd
import pytest
from grouped_support import ROWS, in_r
from paper_support import close

import logitkit as lk


@pytest.fixture(autouse=True)
def _write(tmp_path):
    ROWS.to_csv(tmp_path / "rows.csv", index=False)


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("fpc", "--survey-strata s --psu p --fpc N"),
        ("lonely", "--survey-strata alone --psu p --lonely center"),
        ("domain_of_rows", "--survey-strata s --subset age>=70"),
        ("brr", "--replicates half* --kind brr --mse --subset age>=40"),
        ("jackknife", "--scale 0.9 " + " ".join(f"--replicates jk{k}" for k in range(10))),
    ],
)
def test_the_flags_of_a_survey(run, name, flags):
    record = run(f"fit rows.csv --formula y~x+age+g --survey-weights w {flags} --json").json
    close(pd.DataFrame(record["coefficients"])[["coef", "se", "p_value"]], in_r(name), 1e-6)
    assert record["design"]["df"] > 0


def test_a_target_leaves_the_design_out_and_keeps_the_subsets_column(run):
    ROWS[["y", "x", "w", "s", "p", "age"]].to_csv("few.csv", index=False)
    flags = "--survey-weights w --survey-strata s --psu p --subset age>=70 --drop age"
    assert run(f"fit few.csv --target y {flags} --json").json["formula"] == "y ~ x"


def test_refusals_name_the_flags(run):
    line = "fit rows.csv --formula y~x"
    run(f"{line} --survey-strata alone --psu p").refused("--lonely center")
    run(f"{line} --strata s --sampling-weights w").refused("--survey-strata")
    run(f"{line} --psu site --test-size 0.2").refused("--test-size")


def test_a_random_intercept_is_fitted_saved_and_used(run):
    record = run("fit rows.csv --formula y~x+g+(1|site) -o model.json --json").json
    close(record["random_intercept"]["sd"]["estimate"], in_r("mixed")[-1, 0], 1e-5)
    assert run("predict model.json rows.csv -o scored.csv").status == 0
    close(pd.read_csv("scored.csv").probability_1[29::30], in_r("mixed_known"), 1e-5)


def test_a_holdout_keeps_the_groups_whole(run):
    run("fit rows.csv --formula y~x+(1|site) -o model.json --test-size 0.3")
    fit = lk.load("model.json")
    assert fit.nobs == ROWS.site.isin(fit.random_effects().index).sum() < len(ROWS)
