"""Dates and measurements held as text are refused, by one rule at every entry point."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest

import logitkit as lk

ROWS = 600
RNG = np.random.default_rng(8)
Y = RNG.integers(2, size=ROWS)
AMOUNTS = pd.Series(RNG.lognormal(7, 1, ROWS))
STEPS = pd.Series(np.arange(ROWS) % 5)
DAYS = pd.Timestamp("2024-01-01") + pd.to_timedelta(STEPS, "D")
MANY = pd.Series(np.arange(ROWS) % 60)

TIMES = {
    "timestamps": DAYS,
    "zoned": DAYS.dt.tz_localize("UTC"),
    "dates": DAYS.dt.date,
    "durations": DAYS - DAYS[0],
    "times": (DAYS + pd.to_timedelta(MANY, "min")).dt.time,
    "ISO text": DAYS.astype(str),
    "US text with a word": DAYS.dt.strftime("%m/%d/%Y").mask(STEPS == 0, "never"),
    "with a weekday": DAYS.dt.strftime("%a %d %b %Y"),
    "as ctime writes them": DAYS.dt.strftime("%a %b %d %H:%M:%S %Y"),
    "many quarters": MANY.map(lambda k: f"{1981 + k // 4} Q{k % 4 + 1}"),
    "durations as text": pd.to_timedelta(STEPS, "h").astype(str),
    "many times as text": MANY.map("08:{:02}".format),
}
MEASUREMENTS = {
    "fractions": AMOUNTS.round(2).astype(str),
    "objects": AMOUNTS.round(2).astype(str).astype(object),
    "whole numbers": AMOUNTS.round().astype(int).astype(str),
    "ages": (18 + MANY).astype(str),
    "pressures": (110 + MANY).astype(str),
    "stray words": (MANY / 10).astype(str).mask(MANY < 2, "?").mask(MANY == 2, "unknown"),
    "units": MANY.map("{} kg".format),
    "joined units": (MANY / 2).map("{}kg/m2".format),
    "percentages": MANY.map("{}%".format),
    "thousands": AMOUNTS.map("${:,.0f}".format),
    "decimal commas": AMOUNTS.map("{:.1f}".format).str.replace(".", ","),
}
FACTORS = {
    "few numerals": (STEPS / 2).astype(str),
    "few amounts": (12 * STEPS).map("{} months".format),
    "a numbering": MANY.astype(str),
    "leading zeros": MANY.map("0{}.9".format),
    "one width": (10_000 + 37 * MANY).astype(str),
    "seats": MANY.map(lambda k: f"{k // 6 + 1}{'ABCDEF'[k % 6]}"),
    "bands": MANY.map(lambda k: f"{k}-{k + 1}"),
    "few months": STEPS.map("2024-0{}".format),
}


def entry_points(frame, folder):
    """Calls that fit `y` on `v`, each giving the number of coefficients for `v`."""
    X, estimator = frame[["v"]], lk.LogisticRegression()
    frame.to_parquet(path := folder / "rows.parquet")
    lazy = dd.from_pandas(frame, 2)
    return [
        lambda: estimator.fit(X, Y).coef_.size,
        lambda: estimator.fit(pl.from_pandas(X), Y).coef_.size,
        lambda: estimator.fit(lazy[["v"]], lazy.y).coef_.size,
        lambda: len(estimator.infer(X, Y).coef) - 1,
        lambda: len(lk.fit("y ~ v", frame, C=1).coef) - 1,
        lambda: len(lk.fit("y ~ v", path, C=1, memory="40kB").coef) - 1,
    ]


@pytest.mark.parametrize("kind", [*TIMES, *MEASUREMENTS])
def test_refused_everywhere_with_remedies_that_work(kind, tmp_path):
    column = (TIMES | MEASUREMENTS)[kind]
    frame = pd.DataFrame({"v": column, "y": Y})
    cause = "dates or" if kind in TIMES else "numbers as text"
    for call in entry_points(frame, tmp_path):
        with pytest.raises(ValueError, match=rf"Column 'v' holds {cause}.* (into|to) (a )?number"):
            call()
    levels, declared = column.nunique(), frame.astype({"v": "category"})
    assert len(lk.fit("y ~ C(v)", frame, C=1).coef) == 1 + levels
    assert len(lk.fit("y ~ v", declared, C=1).coef) == 1 + levels
    assert lk.LogisticRegression().fit(declared[["v"]], Y).coef_.size == levels


@pytest.mark.parametrize("kind", FACTORS)
def test_codes_stay_factors(kind, tmp_path):
    frame = pd.DataFrame({"v": FACTORS[kind], "y": Y})
    assert {call() for call in entry_points(frame, tmp_path)} == {frame.v.nunique()}


def test_a_small_table_of_measurements_is_refused():
    frame = pd.DataFrame({"v": MEASUREMENTS["fractions"], "y": Y})[:12]
    with pytest.raises(ValueError, match="numbers as text"):
        lk.fit("y ~ v", frame, C=1)


def test_dates_in_a_file_are_refused_only_as_a_term(tmp_path):
    pd.DataFrame({"v": DAYS, "y": Y}).to_csv(path := tmp_path / "rows.csv", index=False)
    with pytest.raises(ValueError, match="dates or times, such as '2024-01-01'"):
        lk.fit("y ~ v", path)
    assert len(lk.fit("y ~ I(v == '2024-01-02')", path).coef) == 2
    assert len(lk.fit("y ~ 1", path, cluster="v").coef) == 1


def test_the_name_tells_small_counts_from_a_numbering():
    frame = pd.DataFrame({"age": MANY.astype(str), "site": (110 + MANY).astype(str), "y": Y})
    assert len(lk.fit("y ~ site", frame, C=1).coef) == 61
    with pytest.raises(ValueError, match="'age' holds numbers as text"):
        lk.fit("y ~ age", frame, C=1)
