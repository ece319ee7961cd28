"""The three engines, each behind the same few calls."""

import os
import shutil
import socket
import sqlite3
import subprocess
import tempfile
import warnings
from contextlib import closing
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest

from logitkit.diagnoses import DataWarning

TYPES = {"f": "DOUBLE PRECISION", "i": "BIGINT", "b": "BOOLEAN"}


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


class Engine:
    def __init__(self, name, connection):
        self.name, self.connection = name, connection

    def load(self, frame, table="rows", types=None):
        """NaN in a column of floats stays NaN; other gaps become NULL."""
        kinds = {name: TYPES.get(dtype.kind, "TEXT") for name, dtype in frame.dtypes.items()}
        columns = ", ".join(f"{quoted(n)} {kind}" for n, kind in (kinds | (types or {})).items())
        self.connection.execute(f"DROP TABLE IF EXISTS {quoted(table)} ")
        self.connection.execute(f"CREATE TABLE {quoted(table)} ({columns})")
        cells = [
            column.tolist()
            if column.dtype == np.float64
            else column.astype(object).where(column.notna(), None).tolist()
            for _, column in frame.items()
        ]
        row = f"({', '.join(['%s' if self.name == 'postgres' else '?'] * len(cells))})"
        self.connection.execute(
            f"INSERT INTO {quoted(table)} VALUES {', '.join([row] * len(frame))}",
            [cell for row in zip(*cells, strict=True) for cell in row],
        )

    def query(self, sql):
        cursor = self.connection.execute(sql)
        names = [column[0] for column in cursor.description]
        return pd.DataFrame(cursor.fetchall(), columns=names, dtype=object)

    def agrees(self, fit, frame, table="rows", types=None):
        """Check the query against `predict`, and return which rows were scored."""
        frame = frame.assign(place=np.arange(len(frame)))
        self.load(frame, table, types)
        found = self.query(fit.to_sql(table, self.name)).sort_values("place")
        with warnings.catch_warnings(action="ignore", category=DataWarning):
            expected, labels = fit.predict_proba(frame), fit.predict(frame)
        added = [f"probability_{label}" for label in fit.classes]
        assert list(found.columns) == [*frame.columns, "prediction", *added]
        scored = expected.notna().all(axis=1).to_numpy()
        for name in ("prediction", *added):
            assert [cell is not None for cell in found[name]] == scored.tolist()
        np.testing.assert_allclose(found[added].astype(float), expected, rtol=1e-9, atol=1e-13)
        assert found["prediction"][scored].tolist() == labels[scored].tolist()
        return scored


def postgres_programs():
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), shutil.which("initdb")]
    if found := [path for path in found if path]:
        return Path(found[-1]).resolve().parent
    absent = pytest.fail if os.environ.get("CI") else pytest.skip
    return absent("PostgreSQL is not installed: no initdb on the PATH or in /usr/lib/postgresql.")


@pytest.fixture(scope="session")
def postgres():
    """A server of its own for each test process, on the loopback address."""
    programs = postgres_programs()
    import psycopg

    user = "nobody" if os.geteuid() == 0 else None  # the server refuses to run as root
    with tempfile.TemporaryDirectory(prefix="logitkit-postgres-") as folder:
        password = os.urandom(16).hex()
        Path(folder, "password").write_text(password)
        if user:
            shutil.chown(folder, user)
            shutil.chown(Path(folder, "password"), user)

        def run(program, *arguments):
            command = [programs / program, "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, timeout=120)

        login = ("-U", "tester", "-A", "scram-sha-256", "--pwfile", "password")
        run("initdb", *login, "-E", "UTF8", "--no-locale", "--no-sync")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        settings = f"-h 127.0.0.1 -p {port} -k '' -F"
        run("pg_ctl", "-w", "-l", "log", "-o", settings, "start")
        try:
            yield lambda: psycopg.connect(
                f"host=127.0.0.1 port={port} dbname=postgres user=tester password={password}",
                autocommit=True,
            )
        finally:
            run("pg_ctl", "-w", "-m", "immediate", "stop")


@pytest.fixture(params=["duckdb", "sqlite", "postgres"])
def engine(request):
    if request.param == "postgres":
        connection = request.getfixturevalue("postgres")()
    elif request.param == "sqlite":
        connection = sqlite3.connect(":memory:")
    else:
        connection = duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})
    with closing(connection):
        yield Engine(request.param, connection)


@pytest.fixture
def train():
    rng, size = np.random.default_rng(11), 400
    x, z = rng.normal(size=size), rng.uniform(0.5, 9, size)
    g, h = rng.choice(list("abcd"), size), rng.choice(["u", "v", "w"], size)
    score = x - 0.2 * z + (g == "b") + 1 + rng.logistic(size=size)
    return pd.DataFrame(
        {
            **{"x": x, "z": z, "g": g, "h": h, "n": rng.integers(1, 6, size)},
            "flag": rng.random(size) < 0.4,
            "y": (score > 0).astype(int),
            "kind": np.array(["low", "mid", "high"])[np.digitize(score, [-0.7, 1])],
        }
    )


@pytest.fixture
def new(train):
    """Ordinary rows, rows beyond the training range, then gaps and unknown levels."""
    rows = train.head(30).copy()
    rows.loc[10:15, "x"] = [-6, 7, 0, -0.5, 1, 4.25]
    rows.loc[16:19, "z"] = [0, -1, 12, 1000]
    rows.loc[20:22, "x"] = [np.nan, np.inf, -np.inf]
    rows.loc[23:25, "g"] = [None, "other", "a "]
    rows["n"] = rows["n"].astype("Int64")
    rows.loc[26:28, "n"] = [None, 9, 0]
    return rows
