"""The commands among files, pipes, signals and terminals."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import logitkit as lk

COMMAND = [sys.executable, "-m", "logitkit"]
posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and pseudo-terminals")


def imported_by(*lines):
    script = f"""
import sys
from logitkit.cli import main
for line in {lines!r}:
    try:
        main(line.split())
    except SystemExit as ended:
        assert not ended.code, line
print(*sys.modules)
"""
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    return set(output.splitlines()[-1].split())


def test_version(run):
    assert run("--version").out == f"logitkit {lk.__version__}\n"


def test_help_loads_no_numerical_library():
    assert not imported_by("--help", "fit --help") & {"numpy", "pandas", "pyarrow", "duckdb"}


def test_small_files_load_no_slow_library(run, loans):
    modules = imported_by(
        "fit loans.csv --target bad --test-size 0.2 --output model.json",
        "predict model.json loans.csv",
        "evaluate model.json loans.csv",
    )
    assert "pandas" in modules
    assert not modules & {"sklearn", "scipy.stats", "matplotlib"}


@pytest.mark.parametrize("link", [None, os.symlink, os.link])
@pytest.mark.parametrize(
    ("command", "victim"),
    [
        ("fit loans.csv --target bad", "loans.csv"),
        ("fit loans*.csv --target bad", "loans.csv"),
        ("predict model.json loans.csv", "loans.csv"),
        ("predict model.json loans.csv", "model.json"),
    ],
)
def test_no_command_overwrites_its_input(run, model, command, victim, link):
    before = Path(victim).read_bytes()
    if link:
        link(victim, "alias")
    run(command, "--output", "alias" if link else victim).refused("is the input")
    assert Path(victim).read_bytes() == before


def test_redirected_input_is_not_overwritten(run, loans):
    with Path("loans.csv").open() as source:
        line = ["fit", "-", "--target", "bad", "--output", "loans.csv"]
        result = subprocess.run([*COMMAND, *line], stdin=source, capture_output=True, text=True)
    assert (result.returncode, "is the input" in result.stderr) == (1, True)


@pytest.mark.parametrize("command", ["fit absent.csv --target y", "predict absent.json absent.csv"])
def test_the_output_is_checked_before_anything_is_read(run, command):
    run(command, "--output", "nowhere/out").refused("nowhere", "does not exist")
    run(command, "--output", ".").refused("is a folder")


@posix
@pytest.mark.parametrize("sign", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_write_leaves_the_old_output(run, model, monkeypatch, sign):
    Path("scored.csv").write_text("old")
    before = set(Path().iterdir())
    monkeypatch.setattr(os, "fsync", lambda descriptor: signal.raise_signal(sign))
    inherited = signal.signal(sign, signal.default_int_handler)
    try:
        result = run("predict model.json loans.csv --output scored.csv")
    finally:
        signal.signal(sign, inherited)
    assert (result.status, result.err) == (128 + sign, "")
    assert Path("scored.csv").read_text() == "old"
    assert set(Path().iterdir()) == before


@posix
@pytest.mark.parametrize(("ending", "status"), [("terminate", 143), ("kill", -9)])
def test_a_stopped_command_leaves_no_temporary_copy(tmp_path, ending, status):
    line, env = [*COMMAND, "fit", "-", "--target", "y"], os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(line, stdin=subprocess.PIPE, stderr=subprocess.PIPE, env=env) as process:
        # This is more than a pipe holds, so it returns only when the copying is under way.
        process.stdin.write(b"1,2\n" * 2**20)
        process.stdin.flush()
        getattr(process, ending)()
        assert (process.wait(), process.stderr.read()) == (status, b"")
    deadline = time.monotonic() + 30
    while list(tmp_path.iterdir()):
        assert time.monotonic() < deadline
        time.sleep(0.02)


@posix
def test_a_closed_pipe_ends_quietly(model):
    line = [*COMMAND, "predict", "model.json", "loans.csv"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


def test_text_stays_text_in_a_terminal(run, loans, monkeypatch):
    loans["region"] = loans.region.replace({"west": "w\x1b[31m", "north": "[bold]n:cat:"})
    loans.to_csv("t.csv", index=False)
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    for line in ["fit t.csv --target bad --output m.json", "predict m.json t.csv"]:
        shown = run(line).out
        assert "\x1b" not in shown
        assert "w\\x1b[31m" in shown
        assert "[bold]n:cat:" in shown
    run("fit --target y", "\x1b[2J.csv").refused("\\x1b[2J.csv")
