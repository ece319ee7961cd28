"""Names, labels and levels stay what they are, or are refused."""

import sqlite3

import duckdb
import numpy as np
import pandas as pd
import pytest

import logitkit as lk
from logitkit.cli import main
from logitkit.sources import ReadOptions, open_table

AWKWARD = ["it's", 'say "hi"', "back\\slash\\", "$1 $$ v1", "'; --", "两\r\n行"]


def test_text_stays_text(engine, train):
    rows = pd.DataFrame(
        {
            AWKWARD[0]: train.x,
            AWKWARD[1]: train.z,
            "v1": np.resize(AWKWARD, len(train)),
            AWKWARD[2] + AWKWARD[3]: train.h,
            "y": train.kind.map(dict(zip(["low", "mid", "high"], AWKWARD[1:], strict=False))),
        }
    )
    if engine.name == "postgres":
        engine.connection.execute("SET standard_conforming_strings = off")
    assert engine.agrees(lk.fit("y ~ .", rows), rows.head(12), table='my "t"\'; $x').all()


def test_levels_match_exactly_whatever_the_collation(engine, train):
    kind = "TEXT COLLATE NOCASE"
    if engine.name == "postgres":
        engine.connection.execute(
            "CREATE COLLATION IF NOT EXISTS nocase "
            "(provider = icu, locale = 'und-u-ks-level2', deterministic = false)"
        )
    rows = train.assign(g=pd.Categorical(train.g.map({"a": "Aa", "b": "aa", "c": "AA", "d": "é"})))
    new = rows.head(5).assign(g=["aa", "Aa", "AA", "aA", "e"])
    scored = engine.agrees(lk.fit("y ~ g", rows), new, types={"g": kind})
    assert scored.tolist() == [True, True, True, False, False]


def test_columns_of_other_types(engine, train):
    rows = train.assign(
        x=train.x.round(2), h=train.n.map(str), n=train.n + 2**60, z=(train.z // 3 + 1) / 10
    )
    fit = lk.fit(
        "y ~ x + C(n) + C(z) + flag + h",
        rows.assign(h=rows.h.sample(frac=1, random_state=0).values),
    )
    types = {"x": "DECIMAL(9, 2)", "z": "REAL", "h": "INTEGER"}
    assert engine.agrees(fit, rows.head(20), types=types).all()


def test_a_word_in_a_sqlite_column_of_numbers_is_not_zero(train):
    query = lk.fit("y ~ x", train).to_sql("t", "sqlite")
    connection = sqlite3.connect(":memory:")
    connection.executescript("CREATE TABLE t (x); INSERT INTO t VALUES (1), ('1.0'), ('NA'), ('')")
    chances = [row[-1] for row in connection.execute(query)]
    connection.close()
    assert 0 < chances[0] == chances[1]
    assert chances[2:] == [None, None]


def test_a_misspelt_column_is_an_error(engine, train):
    engine.load(train.head(3).rename(columns={"g": "gg"}))
    with pytest.raises(Exception, match=r"(?i)column|key"):
        engine.query(lk.fit("y ~ x + g", train).to_sql("rows", engine.name))


def test_a_view_in_a_schema_with_a_column_named_prediction(engine, train):
    rows = train.head(4).rename(columns={"x": "prediction"})
    engine.load(rows, "base")
    schema = "pg_temp" if engine.name == "postgres" else "temp"
    engine.connection.execute("CREATE TEMP VIEW part AS SELECT prediction FROM base")
    fit = lk.fit("y ~ prediction", train.rename(columns={"x": "prediction"}))
    query = fit.to_sql(f"{schema}.part", engine.name)
    found = engine.query(f"SELECT * FROM ({query}) AS scored WHERE probability_1_2 > 0")
    assert list(found) == ["prediction", "prediction_2", "probability_0_2", "probability_1_2"]
    np.testing.assert_allclose(found.iloc[:, 2:].astype(float), fit.predict_proba(rows))


@pytest.mark.parametrize(
    ("dialect", "columns", "words"),
    [
        ("duckdb", {"x": "Z"}, "'Z' and 'z'"),
        ("sqlite", {"x": "Prediction"}, "'Prediction' and 'prediction'"),
        ("postgresql", {"x": "é" * 32}, "éé.*63 bytes"),
        ("sqlite", {"x": "a\0b"}, r"U\+0000"),
        ("oracle", {}, "'oracle'.*duckdb, sqlite or postgres"),
    ],
)
def test_refusals(train, dialect, columns, words):
    fit = lk.fit("y ~ .", train[["y", "x", "z"]].rename(columns=columns))
    with pytest.raises(ValueError, match=words):
        fit.to_sql("t", dialect)


def test_labels_that_make_impossible_names_are_refused(train):
    labels = pd.Categorical(train.y.map({0: "a" * 52, 1: "A" * 52}))
    with open_table(train.assign(y=labels), ReadOptions(keep_case="y")) as table:
        fit = lk.fit("y ~ x", table)
    for dialect, words in {"duckdb": "letter case", "postgres": "63 bytes"}.items():
        with pytest.raises(ValueError, match=f"probability_.*{words}"):
            fit.to_sql("t", dialect)


def test_the_command(train, tmp_path, monkeypatch, capsys):
    def run(line):
        with pytest.raises(SystemExit) as ended:
            main(line.split())
        return ended.value.code, *capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    lk.fit("kind ~ x + g", train).save("model.json")
    train.to_csv("rows.csv", index=False)
    command = "export model.json --table rows --sql"
    status, query, _ = run(f"{command} duckdb")
    assert (status, run("predict model.json rows.csv -o scored.csv")[0]) == (0, 0)
    with duckdb.connect() as connection:
        connection.execute("CREATE TABLE rows AS FROM 'rows.csv'")
        found = connection.execute(query).df()
    pd.testing.assert_frame_equal(found, pd.read_csv("scored.csv"), check_dtype=False, rtol=1e-9)

    assert run(f"{command} duckdb --output query.sql")[:2] == (0, "")
    assert run(f"{command} oracle --output query.sql")[0] == 1
    assert (tmp_path / "query.sql").read_text() == query
    assert "it is the input" in run(f"{command} duckdb --output model.json")[2]


@pytest.mark.parametrize(("false", "true"), [("FALSE", "TRUE"), ("no", "Yes"), ("F", "T")])
def test_words_for_truth_match_a_boolean_column(engine, train, false, true):
    train["flag"] = np.where(train["flag"], true, false)
    fit = lk.fit("y ~ flag", train)
    expected = fit.predict_proba(pd.DataFrame({"flag": [false, true]}))[1].tolist()
    engine.connection.execute("CREATE TEMP TABLE truths (n INTEGER, flag BOOLEAN)")
    engine.connection.execute("INSERT INTO truths VALUES (1, FALSE), (2, TRUE), (3, NULL)")
    query = f"SELECT probability_1 FROM ({fit.to_sql('truths', engine.name)}) AS s ORDER BY n"
    found = [row[0] for row in engine.connection.execute(query).fetchall()]
    assert found == [*(pytest.approx(p, rel=1e-9) for p in expected), None]
    words = pd.DataFrame({"flag": [true, false, "1", "other"]})
    assert engine.agrees(fit, words).tolist() == [True, True, False, False]


# SQLite 3.40 reads each of these as the float next to the right one.
MISREAD = [32.488232, 77.044041, 41.230518, -0.2635315478341341]


def test_numbers_keep_their_last_bit(engine, train):
    rows = train.assign(dose=np.resize(MISREAD, len(train)))
    for formula in ("y ~ C(dose)", "y ~ I(dose > 32.488232) + I(dose == 77.044041)"):
        assert engine.agrees(lk.fit(formula, rows), rows.head(4)).all()


def test_levels_match_numbers_that_the_engine_read_from_text(engine, train):
    rows = train.assign(dose=np.resize(MISREAD, len(train)))
    fit, typed = lk.fit("y ~ C(dose)", rows), ", ".join(f"('{dose}')" for dose in MISREAD)
    engine.connection.execute("CREATE TEMP TABLE typed (dose DOUBLE PRECISION)")
    engine.connection.execute(f"INSERT INTO typed VALUES {typed}")
    found = engine.query(fit.to_sql("typed", engine.name)).sort_values("dose")
    expected = fit.predict_proba(rows.head(4).sort_values("dose"))
    np.testing.assert_allclose(found.iloc[:, 2:].astype(float), expected, rtol=1e-9)


def test_a_stratum_may_be_called_nan(engine, train):
    fit = lk.fit("y ~ x", train.assign(s=train.index // 4), strata="s")
    rows = train.head(8).assign(s=["Nan", "NaN", "Lampang", None] * 2)
    assert engine.agrees(fit, rows).tolist() == [True, True, True, False] * 2
