"""One table of awkward inputs, through every way to fit and score.

Each must give the probabilities of a plain fit to the columns that were meant, or the same refusal.
"""

import sqlite3
import warnings
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from decimal import Decimal

import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import special

import logitkit as lk
from logitkit.cli import main

SIZE = 400
ROW = np.arange(SIZE)
X, Z = np.sin(ROW * 1.7) * 2, np.cos(ROW * 0.61)
GROUP = ROW % 3
EVENT = np.sin(ROW * ROW * 0.37) < (X + (GROUP == 1)) / 4
DUMMIES = np.eye(3)[GROUP]
NAMES = np.array(["a", "b", "c"], dtype=object)[GROUP]
EVERY_TENTH = ROW % 10 == 0


def plain_fit(*columns, rows=slice(None), new=None, ridge=0.0):
    """The event's probability in every row, by Newton's method on some of them."""
    design = np.column_stack([np.ones(SIZE), *columns])
    used, coef = design[rows], np.zeros(design.shape[1])
    penalty = ridge * np.diag(np.arange(len(coef)) > 0)
    for _ in range(25):
        p = special.expit(used @ coef)
        hessian = (used.T * p * (1 - p)) @ used + penalty
        coef += np.linalg.solve(hessian, used.T @ (EVENT[rows] - p) - penalty @ coef)
    return special.expit((design if new is None else np.column_stack([np.ones(SIZE), *new])) @ coef)


@dataclass
class Case:
    """The model takes all the `columns`, and is fitted on `rows`. Every row is then scored."""

    columns: dict
    expected: Callable | None = None
    refusal: str | None = None
    y: object = field(default_factory=lambda: 1 * EVENT)
    event: object = 1
    rows: object = field(default_factory=lambda: slice(None))
    C: float = np.inf
    # The estimator has no way to drop rows, and a text file no types.
    estimator_refusal: str | None = None
    is_typed: bool = False
    terms: str | None = None

    @property
    def table(self):
        return pd.DataFrame(self.columns).assign(y=self.y)

    @property
    def training(self):
        return self.table[self.rows].reset_index(drop=True)

    @property
    def formula(self):
        return "y ~ " + (self.terms or " + ".join(self.columns))


def without(rows, probabilities):
    return np.where(rows, np.nan, probabilities)


def labels(other, event):
    return np.array([other, event], dtype=object)[1 * EVENT]


CASES = {
    "a far origin": Case({"t": 1.7e9 + np.round(1000 * X)}, lambda: plain_fit(np.round(1000 * X))),
    "a fill value": Case(
        {"x": np.where(EVENT & (ROW < 6), 9.96921e36, X)},
        lambda: np.where(EVENT & (ROW < 6), 1, plain_fit(X, rows=~(EVENT & (ROW < 6)))),
    ),
    "long numbers as levels": Case(
        {"x": X, "g": pd.Categorical(10**17 + GROUP)},
        lambda: plain_fit(X, DUMMIES[:, 1:]),
        terms="x + C(g)",
    ),
    "long numbers as classes": Case(
        {"x": X}, lambda: plain_fit(X), y=10**17 + EVENT, event=10**17 + 1
    ),
    "unsigned classes": Case(
        {"x": X}, lambda: plain_fit(X), y=np.uint64(2**63) + EVENT, event=2**63 + 1
    ),
    "decimal classes": Case(
        {"x": X},
        lambda: plain_fit(X),
        y=labels(Decimal(10**17), Decimal(10**17 + 1)),
        event=10**17 + 1,
    ),
    "codes that are equal as numbers": Case(
        {"x": X, "g": pd.Categorical(np.array(["3.1", "3.10", "03.1"])[GROUP])},
        lambda: plain_fit(X, DUMMIES[:, 1:]),
        terms="x + C(g)",
    ),
    "a declared order, with an unused class": Case(
        {"x": X},
        lambda: plain_fit(X),
        y=pd.Categorical(labels("control", "case"), ["control", "lost", "case"], ordered=True),
        event="case",
    ),
    "a mistyped class": Case(
        {"x": X}, refusal="differ only in", y=np.where(ROW == 5, "Yes", labels("no", "yes"))
    ),
    "a date": Case(
        {"x": X, "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(ROW % 60, "D")},
        refusal="'day'.*date",
    ),
    "a duration": Case(
        {"x": X, "stay": pd.to_timedelta(ROW % 60, "h")}, refusal="'stay'", is_typed=True
    ),
    "measurements as text": Case({"x": X.round(3).astype(str)}, refusal="'x'", is_typed=True),
    "blank text": Case(
        {"x": X, "g": np.where(EVERY_TENTH, " ", NAMES)},
        lambda: without(EVERY_TENTH, plain_fit(X, DUMMIES[:, 1:], rows=~EVERY_TENTH)),
        estimator_refusal="'g' is missing",
    ),
    "a column that is mostly gaps": Case(
        {"x": X, "joint": np.where(EVERY_TENTH, Z, np.nan)}, refusal="joint"
    ),
    "a broken collinearity": Case(
        {"x": X, "z": Z, "total": X + Z + EVERY_TENTH},
        lambda: without(EVERY_TENTH, plain_fit(X, Z, rows=~EVERY_TENTH)),
        rows=~EVERY_TENTH,
    ),
    "factors that were nested": Case(
        {"g": NAMES, "h": np.where((GROUP == 0) | EVERY_TENTH, "u", "v")},
        lambda: without(EVERY_TENTH & (GROUP > 0), plain_fit(DUMMIES[:, 1:], rows=~EVERY_TENTH)),
        rows=~EVERY_TENTH,
    ),
    "a new level": Case(
        {"x": X, "g": NAMES},
        lambda: without(GROUP == 2, plain_fit(X, DUMMIES[:, 1], rows=GROUP < 2)),
        rows=GROUP < 2,
        estimator_refusal="unseen level",
    ),
    "a new level under a penalty": Case(
        {"x": X, "g": NAMES},
        lambda: plain_fit(X, DUMMIES[:, :2], rows=GROUP < 2, ridge=1.0),
        rows=GROUP < 2,
        C=1.0,
    ),
}


def estimator(case, wrap=lambda frame: frame):
    training, names = wrap(case.training), list(case.columns)
    model = lk.LogisticRegression(C=case.C).fit(training[names], training["y"])
    found = np.asarray(model.predict_proba(wrap(case.table)[names]))
    return found[:, list(map(str, model.classes_)).index(str(case.event))]


def in_partitions(frame):
    return dd.from_pandas(frame, 3)


def estimator_on_dask(case, folder):
    return estimator(case, in_partitions)


def estimator_in_memory(case, folder):
    return estimator(case)


def scored(fit, case, data=None, **options):
    assert str(fit.positive) == str(case.event)  # Dask turns decimals into text
    return np.asarray(fit.predict_proba(case.table if data is None else data, **options))[:, 1]


def infer(case, folder):
    training = case.training
    return scored(
        lk.LogisticRegression(C=case.C).infer(training.drop(columns="y"), training.y), case
    )


def pandas_frame(case, folder):
    return scored(lk.fit(case.formula, case.training, C=case.C), case)


def polars_frame(case, folder):
    fit = lk.fit(case.formula, pl.from_pandas(case.training), C=case.C)
    return np.asarray(fit.predict_proba(pl.from_pandas(case.table))[case.event])


def dask_frame(case, folder):
    fit = lk.fit(case.formula, in_partitions(case.training), C=case.C)
    return scored(fit, case, in_partitions(case.table))


def streamed_parquet(case, folder):
    case.training.to_parquet(folder / "training.parquet")
    case.table.to_parquet(folder / "new.parquet")
    fit = lk.fit(case.formula, folder / "training.parquet", C=case.C, memory="20kB")
    return scored(fit, case, folder / "new.parquet", memory="20kB")


def run(*words):
    with pytest.raises(SystemExit) as ended:
        main(list(map(str, words)))
    if ended.value.code:
        raise SystemError


def commands(case, folder, *flags):
    suffix = "parquet" if case.is_typed else "csv"
    training, new, model = folder / f"training.{suffix}", folder / f"new.{suffix}", folder / "model"
    getattr(case.training, f"to_{suffix}")(training, index=False)
    getattr(case.table, f"to_{suffix}")(new, index=False)
    run("fit", training, "--formula", case.formula, "--C", case.C, "-o", model, *flags)
    run("predict", model, new, "-o", folder / "scored.csv", *flags)
    return pd.read_csv(folder / "scored.csv")[f"probability_{case.event}"]


def streamed_commands(case, folder):
    return commands(case, folder, "--memory", "20kB")


def query(case, dialect):
    rows = case.table.drop(columns="y").assign(place=ROW)
    rows = rows.astype({n: t.categories.dtype for n, t in rows.dtypes.items() if t == "category"})
    sql = lk.fit(case.formula, case.training, C=case.C).to_sql("rows", dialect)
    return rows, f'SELECT "probability_{case.event}" FROM ({sql}) ORDER BY place'


def sqlite_query(case, folder):
    rows, sql = query(case, "sqlite")
    with closing(sqlite3.connect(":memory:")) as database:
        rows.to_sql("rows", database)
        return np.array(database.execute(sql).fetchall(), dtype=float).ravel()


def duckdb_query(case, folder):
    rows, sql = query(case, "duckdb")
    with duckdb.connect(config={"threads": 1}) as database:
        database.register("rows", rows)
        return np.array(database.execute(sql).fetchall(), dtype=float).ravel()


ESTIMATORS = [estimator_in_memory, estimator_on_dask]
FORMULAS = [infer, pandas_frame, polars_frame, dask_frame, streamed_parquet]
ELSEWHERE = [commands, streamed_commands, sqlite_query, duckdb_query]


@pytest.mark.parametrize("entry", ESTIMATORS + FORMULAS + ELSEWHERE)
@pytest.mark.parametrize("name", CASES)
def test_an_awkward_input(name, entry, tmp_path, capsys):
    case = CASES[name]
    refusal = case.refusal or (case.estimator_refusal if entry in ESTIMATORS else None)

    def result():
        with warnings.catch_warnings(action="ignore", category=lk.LogitkitWarning):
            try:
                return entry(case, tmp_path)
            except SystemError:
                raise ValueError(" ".join(capsys.readouterr().err.split())) from None

    if refusal is None:
        assert_allclose(result(), case.expected(), rtol=1e-6)
    else:
        with pytest.raises(ValueError, match=refusal):
            result()
