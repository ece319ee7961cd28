"""The same data get the same scores, whatever type the database gives their column."""

import datetime as dt
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import logitkit as lk

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.DataWarning")


def stamps(*texts, tz=None):
    return [pd.Timestamp(text, tz=tz) for text in texts]


def fit_on(values, source, folder, **options):
    """Each of the three values has its own share of events: 1, 2 and 3 in 4."""
    rows = pd.DataFrame({"k": pd.Series(values).repeat(4), "y": np.tri(3, 4, dtype=int).ravel()})
    data = rows = rows.reset_index(drop=True)
    if source == "csv":
        rows.to_csv(data := folder / "rows.csv", index=False)
    elif source == "parquet":
        rows.to_parquet(data := folder / "rows.parquet")
    return lk.fit("y ~ C(k)", data, **options)


def score(engine, fit, kind, cells):
    """The database reads the cells from text, as it would from a file."""
    engine.load(pd.DataFrame({"n": range(len(cells)), "k": cells}), "cells")
    engine.connection.execute("DROP TABLE IF EXISTS typed")
    engine.connection.execute(f"CREATE TABLE typed (n INTEGER, k {kind})")
    value = "k" if engine.name == "sqlite" else f"CAST(k AS {kind.split(' COLLATE')[0]})"
    engine.connection.execute(f"INSERT INTO typed SELECT n, {value} FROM cells")
    query = fit.to_sql("typed", engine.name)
    found = engine.query(f"SELECT probability_1 FROM ({query}) AS scored ORDER BY n")
    return found["probability_1"].astype(float).tolist()


SHARES = pytest.approx([0.25, 0.5, 0.75, np.nan, np.nan], nan_ok=True)
DAYS = ["2024-01-10", "2024-02-01", "1999-12-31", "2024-01-01"]
CLOCKS = ["2024-01-10 00:00:00", "2024-07-01 10:30:00", "2024-07-01 10:30:20", "2024-07-01 10:31"]
FRACTIONS = [*CLOCKS[:2], "2024-07-01 10:30:00.25", "2024-07-01 10:30:00.250001"]
PARIS = ["2024-01-10 00:00:00+01", "2024-07-01T08:30:00Z", "2024-07-01 10:30:00.25+02:00"]
TIMES = ["09:00", "10:30:00", "10:30:00.25", "10:30:01"]
IDS = [str(uuid.UUID(int=0xABC << 100 | n)) for n in range(4)]
LONG = [f"0.1234567890123456789{n}" for n in range(1, 5)]
# The fit's values, the types that may hold them, and their cells, with an unseen one last.
CASES = {
    "dates": ([x.date() for x in stamps(*DAYS)], "DATE TIMESTAMP TIMESTAMPTZ TEXT", DAYS),
    "midnights": (stamps(*DAYS), "DATE TIMESTAMP TEXT", [f"{day} 00:00:00" for day in DAYS]),
    "seconds": (stamps(*CLOCKS), "TIMESTAMP TIMESTAMPTZ", CLOCKS),
    "with T": (stamps(*CLOCKS), "TEXT", [f"{x.isoformat()}.000000" for x in stamps(*CLOCKS)]),
    "fractions": (stamps(*FRACTIONS), "TIMESTAMP TIMESTAMPTZ TEXT", FRACTIONS),
    "zone": (
        stamps(*FRACTIONS, tz="Europe/Paris"),
        "TIMESTAMPTZ TEXT",
        [*PARIS, "2024-01-10 00:00:00+00"],
    ),
    "UTC": (stamps(*FRACTIONS, tz="UTC"), "TIMESTAMP TEXT", FRACTIONS),
    "day first": (["10/01/2024", "01/02/2024", "31/12/1999"], "DATE", DAYS),
    "month names": (["10 Jan 2024", "01 Feb 2024", "31 Dec 1999"], "DATE", DAYS),
    "times": (list(map(dt.time.fromisoformat, TIMES)), "TIME TEXT", TIMES),
    "uuid": (IDS, "UUID", IDS),
    "bare uuid": ([x.replace("-", "").upper() for x in IDS], "UUID", None),
    "decimals": (list(map(Decimal, ["1.50", "2.00", "10.25"])), "NUMERIC(9,3)", [1.5, 2, 10.25, 3]),
    "words": (["a", "bc", "v1 'x'", "d"], "CHAR(8) VARCHAR(8)", None),
    "padded": (["a   ", "bc  ", "defg", "x   "], "CHAR(4) CHAR(9) VARCHAR(4)", None),
}


@pytest.mark.parametrize("case", CASES)
def test_each_type_from_each_source(engine, tmp_path, case):
    values, kinds, cells = CASES[case]
    if engine.name != "sqlite":
        engine.connection.execute("SET TimeZone = 'Asia/Kolkata'")
    if engine.name == "postgres":
        engine.connection.execute("SET DateStyle = 'SQL, DMY'")
    for source in ("frame", "parquet", "csv"):
        fit = fit_on(values[:3], source, tmp_path)
        for kind in kinds.split():
            found = score(engine, fit, kind, [*map(str, cells or values), None])
            assert found == SHARES, (source, kind)


@pytest.mark.parametrize("engine", ["duckdb", "postgres"], indirect=True)
@pytest.mark.parametrize("source", ["frame", "parquet", "csv"])
def test_types_that_sqlite_lacks(engine, tmp_path, source):
    def check(values, kind, cells):
        assert score(engine, fit_on(values[:3], source, tmp_path), kind, [*cells, None]) == SHARES

    spans = pd.to_timedelta(["1 days", "90min", "-0.25s"])
    check(spans, "INTERVAL", ["24 hours", "01:30:00", "-00:00:00.25", "2 days"])
    check(list(map(Decimal, LONG)), "NUMERIC(30,25)", LONG)
    ids = [2**60, 2**60 + 1, 5, 2**60 + 2]
    check(ids, "NUMERIC(30,2)", map(str, ids))
    kinds = {"mood": "CREATE TYPE mood AS ENUM ('c', 'b', 'a', 'd')"}
    if engine.name == "postgres":
        engine.connection.execute("DROP TYPE IF EXISTS mood, code CASCADE")
        kinds["code"] = "CREATE DOMAIN code AS CHAR(3)"
        if len(engine.query("SELECT 1 FROM pg_available_extensions WHERE name = 'citext'")):
            kinds["citext"] = "CREATE EXTENSION IF NOT EXISTS citext"
    for kind, definition in kinds.items():
        engine.connection.execute(definition)
        check(["a  ", "b  ", "c  "] if kind == "code" else list("abc"), kind, "abcd")


@pytest.mark.parametrize(
    ("values", "kind", "cell", "cause"),
    [
        (stamps(*DAYS), "BIGINT", "1704844800", "holds numbers"),
        (pd.to_timedelta([1, 2, 3], "D"), "BIGINT", "86400", "holds numbers"),
        (["01/02/2024", "02/01/2024", "03/01/2024"], "DATE", "2024-01-02", "not clearly a time"),
        (["1 mon", "2 mons", "1 day"], "INTERVAL", "1 day", "not clearly a time"),
        (stamps(*CLOCKS, tz="Europe/Paris"), "TIMESTAMP", CLOCKS[0], "has no time zone"),
    ],
)
def test_a_type_that_leaves_the_level_open_is_an_error(engine, values, kind, cell, cause):
    fit = fit_on(values[:3], "frame", None)
    assert score(engine, fit, "TEXT", [str(values[0])]) == [pytest.approx(0.25)]
    if engine.name != "sqlite" or kind == "BIGINT":
        with pytest.raises(Exception, match=f"Column k .*{cause}"):
            score(engine, fit, kind, [cell])


def test_bytes_are_refused():
    with pytest.raises(ValueError, match="'k' holds bytes"):
        fit_on([b"a", b"b", b"c"], "frame", None).to_sql("t", "duckdb")


def test_text_that_is_nearly_a_date_is_unseen(engine):
    cells = ["2024-01-1", "2024-02-30", "2024-01-10 x", "2024-01-10 00:00:00+01", "soon"]
    assert np.isnan(score(engine, fit_on(stamps(*DAYS[:3]), "frame", None), "TEXT", cells)).all()


@pytest.mark.parametrize("values", [stamps(*FRACTIONS[:3]), pd.to_timedelta([24, 1, 1.0001], "h")])
def test_predict_knows_a_time_without_the_other_rows(values):
    fit = fit_on(values, "frame", None)
    alone = [fit.predict_proba(pd.DataFrame({"k": [value]}))[1].item() for value in values]
    assert alone == pytest.approx([0.25, 0.5, 0.75])
