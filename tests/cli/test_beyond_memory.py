"""Streamed and distributed commands against the same commands in memory."""

import errno
import gzip
import io
import re
import signal
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from parts_support import open_files_in
from sklearn.metrics import roc_auc_score

from logitkit.partitions.progress import watch_passes
from logitkit.sources.csv.reader import DelimitedFile

ROWS, SMALL = 2000, "--memory 200kB"
PROGRESS = re.compile(": pass |^Note: The data are (streamed|spread)")
PLAIN = "--formula y~a+group+gappy"


@pytest.fixture(autouse=True)
def rows(tmp_path):
    """Sorted by the outcome, with gaps, an identifier and a level that only the last row has."""
    random = np.random.default_rng(8)
    a, group = random.normal(size=ROWS).round(2), random.choice(list("pqr"), ROWS)
    score = a + 0.5 * (group == "q") + random.logistic(size=ROWS)
    frame = pd.DataFrame({"id": [f"c{k}" for k in range(ROWS)], "a": a, "group": group}).assign(
        gappy=np.where(random.random(ROWS) < 0.05, np.nan, random.normal(size=ROWS)),
        w=random.integers(0, 4, ROWS),
        clinic=random.integers(0, 50, ROWS),
        y=np.where(score > 0, "yes", "no"),
        grade=np.array(["low", "mid", "top"])[np.digitize(score, [-1, 1])],
    )
    frame = frame.sort_values("y", ignore_index=True)
    frame["late"] = np.where(frame.index == ROWS - 1, "z", frame["group"])
    frame.to_csv(tmp_path / "rows.csv", index=False)
    frame.to_parquet(tmp_path / "rows.parquet", row_group_size=600)
    return frame


@pytest.fixture
def remote(local_cluster):
    return f"{SMALL} --scheduler {local_cluster.scheduler_address}"


def assert_same(found, expected):
    if isinstance(expected, dict):
        assert list(found) == list(expected)
        found, expected = list(found.values()), list(expected.values())
    if isinstance(expected, list):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, rel=1e-8, abs=1e-10)
    else:
        assert found == expected


def in_both_ways(run, line, where):
    expected, found = run(line), run(f"{line} {where}")
    assert (expected.status, found.status) == (0, 0), found.err
    assert ": pass 1\n" in found.err
    told = [text for text in found.err.splitlines() if not PROGRESS.search(text)]
    assert told == expected.err.splitlines()
    return found, expected


def assert_commands_agree(run, file, flags, where):
    found, expected = in_both_ways(run, f"fit {file} {flags} --json -o model.json", where)
    assert_same(found.json, expected.json)
    found, expected = in_both_ways(run, f"evaluate model.json {file} --json", where)
    assert_same(found.json, expected.json)
    found, expected = in_both_ways(run, f"predict model.json {file}", where)
    assert found.out.splitlines() == expected.out.splitlines()


@pytest.mark.parametrize(
    "flags",
    [
        "--target y --drop grade --drop late --test-size 0.3 --seed 4",
        "--formula y~a+late --no-firth",
        "--formula y~bs(a,df=4)+gappy --missing indicator --weights w",
        "--formula grade~a+group --cluster clinic --test-size 0.3",
        "--formula grade~a+group --order low,mid,top --sampling-weights w --offset gappy",
    ],
)
def test_streamed_commands_give_the_results_in_memory(run, flags):
    assert_commands_agree(run, "rows.csv", flags, SMALL)


@pytest.mark.parametrize("file", ["rows.parquet", "rows.csv.gz", "piece*.csv", "piece*.parquet"])
def test_other_files_stream_too(run, rows, file):
    Path("rows.csv.gz").write_bytes(gzip.compress(Path("rows.csv").read_bytes()))
    for number, piece in enumerate([rows[:1], rows[1:900], rows[900:].iloc[:, ::-1]]):
        piece.to_csv(f"piece{number}.csv", index=False)
        piece.to_parquet(f"piece{number}.parquet", index=False)
    assert_commands_agree(run, file, PLAIN, SMALL)


@pytest.mark.parametrize("file", ["rows.csv", "rows.parquet"])
def test_a_cluster_gives_the_results_in_memory(run, remote, file):
    flags = "--target y --drop grade --drop late --weights w --test-size 0.3"
    assert_commands_agree(run, file, flags, remote.replace("200kB", "2MB"))


def test_a_lost_cluster_is_named(run, remote):
    from distributed.client import FutureCancelledError

    def lose(number, share):
        # What a client raises when its scheduler goes.
        if number == 4 and share:
            raise FutureCancelledError("task", "scheduler-connection-lost")

    with watch_passes(lose):
        run(f"fit rows.parquet {PLAIN} {remote} -o model.json").refused("cluster", "was lost")
    assert not Path("model.json").exists()


def test_standard_input_streams(run, monkeypatch):
    def piped(line):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        return run(line)

    data = Path("rows.csv").read_bytes()
    assert_commands_agree(piped, "-", PLAIN, SMALL)


def test_streamed_auc_counts_ties_across_partitions(run, rows):
    assert run("fit rows.csv --formula y~group -o model.json").status == 0
    rate = (rows["y"] == "yes").groupby(rows["group"]).transform("mean")
    auc = run(f"evaluate model.json rows.csv --json {SMALL}").json["auc"]
    assert auc == pytest.approx(roc_auc_score(rows["y"], rate), rel=1e-13)


def test_a_streamed_report_has_the_same_performance(run):
    pages = []
    for where in ("", SMALL):
        assert run(f"fit rows.csv {PLAIN} --weights w --report page.html {where}").status == 0
        pages.append(re.sub(r"<[^>]*>", " ", Path("page.html").read_text(encoding="utf-8")))
    (expected, _), (found, rest) = (page.rsplit(" Effects ", 1) for page in pages)
    assert "Calibration" in found
    assert found.split() == expected.split()
    assert "streamed or distributed data: influence measures" in rest


def test_each_command_parses_text_once(run, monkeypatch):
    parses, batches = [], DelimitedFile.batches
    monkeypatch.setattr(DelimitedFile, "batches", lambda *own: parses.append(1) or batches(*own))
    for count, line in enumerate(
        [
            "fit rows.csv --target y --drop grade --drop late --test-size 0.2 -o model.json",
            "evaluate model.json rows.csv",
            "predict model.json rows.csv",
        ],
        1,
    ):
        assert (run(f"{line} {SMALL}").status, len(parses)) == (0, count)


def test_passes_are_numbered_in_turn(run):
    lines = run(f"fit rows.csv {PLAIN} {SMALL}").err.splitlines()
    lines = [line for line in lines if "for missing values" not in line]
    assert lines[0] == "Note: The data are streamed, within 200 kB of memory."
    assert (lines[1], lines[-1].split(":")[0]) == ("Reading rows.csv: pass 1", "Fitting")
    assert [int(line.split()[-1]) for line in lines[1:]] == list(range(1, len(lines)))


@pytest.mark.parametrize(("flags", "name"), [("--strata clinic", "--strata"), ("--C cv", "--C cv")])
def test_what_needs_every_row_is_refused_before_any_pass(run, remote, flags, name):
    for where, advice in (("--memory 50kB", "Raise --memory"), (remote, "--scheduler")):
        result = run(f"fit rows.csv --formula y~a {flags} {where}")
        result.refused(name, advice)
        assert ": pass" not in result.err


@pytest.mark.parametrize("command", ["predict", "evaluate"])
def test_a_conditional_model_is_refused_rows_beyond_memory(run, command):
    assert run("fit rows.csv --formula y~a --strata clinic -o model.json").status == 0
    run(f"{command} model.json rows.csv --memory 50kB").refused("conditional model", "--memory")


@pytest.fixture(params=[f"fit rows.csv.gz {PLAIN} -o out", "predict model.json rows.csv.gz -o out"])
def command(request, run, tmp_path, monkeypatch):
    """One that makes a temporary copy, and whose output is there already."""
    Path("rows.csv.gz").write_bytes(gzip.compress(Path("rows.csv").read_bytes()))
    assert run(f"fit rows.csv {PLAIN} -o model.json").status == 0
    Path("out").write_text("old")
    Path("temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    return f"{request.param} {SMALL}"


@pytest.mark.skipif(not psutil.LINUX, reason="looks for unnamed files in /proc")
@pytest.mark.parametrize("status", [0, 1, 130])
def test_temporary_files_are_private_and_removed(run, command, status):
    modes = set()

    def look(number, share):
        if number != 2 or share:
            return
        unnamed = open_files_in(tempfile.tempdir)
        assert unnamed
        modes.update(path.stat().st_mode & 0o777 for path in [*unnamed, *Path().glob("temp*/*")])
        if status == 1:
            raise ValueError("Bad luck.")
        if status == 130:
            signal.raise_signal(signal.SIGINT)

    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with watch_passes(look):
            assert run(command).status == status
    finally:
        signal.signal(signal.SIGINT, inherited)
    assert modes == {0o600}
    assert not list(Path("temporary").iterdir())
    assert (Path("out").read_text() == "old") == bool(status)


def test_a_full_disk_is_named(run, command, monkeypatch):
    class Full(io.FileIO):
        def write(self, data):
            if self.tell() > 20_000:
                raise OSError(errno.ENOSPC, "No space left on device")
            return super().write(data)

    monkeypatch.setattr(
        tempfile, "TemporaryFile", lambda **_: Full(tempfile.mkstemp(dir=".")[0], "r+")
    )
    run(command).refused("temporary", "No space left on device", "TMPDIR")
    assert not list(Path("temporary").iterdir())
    assert Path("out").read_text() == "old"
