"""How long the command line takes to answer, straight after an install."""

import subprocess
import tempfile
import time
import tomllib
from pathlib import Path

from benchmarks.environments import pip_install, prepared
from benchmarks.problems import ROOT, SHARED
from benchmarks.results import Entry, Record

STARTUP = "startup"
FIRST_FIT = "`logitkit fit mroz.csv`, first run"
HELP = "`logitkit --help`"
TARGET_SECONDS = {FIRST_FIT: 3.0, HELP: 0.5}


def measure() -> Record:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    with tempfile.TemporaryDirectory(prefix="logitkit-benchmark-") as scratch:
        folder = Path(scratch)
        requirements = folder / "requirements.txt"
        requirements.write_text("\n".join(project["dependencies"]))
        python = prepared(STARTUP, requirements)
        pip_install(python, "--force-reinstall", "--no-deps", ROOT)
        program = str(python.with_name("logitkit"))
        mroz = str(SHARED / "reference" / "data" / "mroz.csv")
        fit = [program, "fit", mroz, "--target", "lfp", "--output", "model.json"]
        package = f"logitkit {project['version']}"
        return Record(
            [
                _time(Entry(FIRST_FIT, package, runs=1), fit, folder),
                _time(Entry(HELP, package, runs=5), [program, "--help"], folder),
            ]
        )


def _time(entry: Entry, command: list[str], folder: Path) -> Entry:
    times = []
    for _ in range(entry.runs):
        start = time.perf_counter()
        done = subprocess.run(command, cwd=folder, capture_output=True, check=False)
        times.append(time.perf_counter() - start)
        if done.returncode:
            entry.note = f"failed: exit status {done.returncode}"
            return entry
    entry.seconds = min(times)
    return entry
