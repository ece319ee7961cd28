"""Measurements that need a new process."""

import json
import os
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.problems import ROOT
from benchmarks.results import Entry

# A child's peak memory starts from its parent's, so a small process stands between.
_LAUNCHER = """
import resource, subprocess, sys, time

start = time.perf_counter()
status = subprocess.run(sys.argv[1:], stdout=sys.stderr, timeout=300).returncode
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)
"""


class Failed(Exception):
    """The message is the last line that the process printed."""


@dataclass(frozen=True)
class Launch:
    seconds: float
    peak_bytes: int
    printed: str


def launch(arguments: list[str], folder: Path, **variables: str) -> Launch:
    """Run Python with these arguments in `folder`, from its start to its exit."""
    command = [sys.executable, "-c", _LAUNCHER, sys.executable, *arguments]
    # It keeps its bytecode, as after an install by pip.
    variables |= {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(folder / "bytecode")}
    done = subprocess.run(
        command, cwd=folder, env=os.environ | variables, capture_output=True, text=True, check=False
    )
    if done.returncode:
        raise Failed(_last_words(done))
    seconds, kibibytes = done.stdout.split()
    return Launch(float(seconds), 1024 * int(kibibytes), done.stderr)


@dataclass(frozen=True)
class Child:
    """A module that has run, and printed a line of JSON for each thing that it finished."""

    done: subprocess.CompletedProcess[str]

    @property
    def lines(self) -> list[Any]:
        return [json.loads(line) for line in self.done.stdout.splitlines()]

    def explain(self, entry: Entry, limit: float | None = None) -> None:
        """Note why the entry has no time. A child that has a limit ends itself by an alarm."""
        if limit and self.done.returncode == -signal.SIGALRM:
            entry.stop(limit)
        else:
            entry.note = f"failed: {_last_words(self.done)}"


def run_module(python: Path | str, module: str, *arguments: object) -> Child:
    command = [str(python), "-m", f"benchmarks.{module}", *map(str, arguments)]
    return Child(subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False))


def _last_words(done: subprocess.CompletedProcess[str]) -> str:
    printed = done.stderr.strip().splitlines()
    return printed[-1] if printed else f"exit status {done.returncode}"
