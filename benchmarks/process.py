"""The race's end of a contender's process."""

import json
import os
import select
import signal
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.contenders import Contender, Package
from benchmarks.environments import interpreter
from benchmarks.problems import ROOT, Task

# For what is not being raced: importing, compiling, repeating a fit that has finished before.
PATIENCE = 300.0


class Crashed(Exception):
    """The process ended by itself. The message is the last line it printed."""


@dataclass(frozen=True)
class Run:
    seconds: float
    # One per step of the task; none where the case compares no objectives.
    objectives: Any
    note: str
    extra_bytes: int | None = None
    peak_bytes: int | None = None


@cache
def _worker(package: Package) -> subprocess.Popen[bytes]:
    """It sleeps between contenders, and ends when our end of its pipe closes."""
    python = interpreter(package.environment)
    command = [str(python), "-m", "benchmarks.worker", package.preload]
    # Unbuffered, or select would wait for a line that has already been read.
    pipe = subprocess.PIPE
    return subprocess.Popen(command, cwd=ROOT, stdin=pipe, stdout=pipe, bufsize=0)


class Process:
    """Starts on the first request, and again after a fit has been cut off."""

    def __init__(self, case: str, contender: Contender, task: Task, folder: Path) -> None:
        self.worker = _worker(contender.package)
        self.start = [case, contender.name, str(folder)]
        self.task, self.folder = task, folder
        self.pid: int | None = None
        self.version = ""

    def run(self, tol: float | None, *, memory: bool = False, limit: float = PATIENCE) -> Run:
        """Fit once, or raise TimeoutError after `limit` seconds."""
        self._send(tol=tol, memory=memory)
        figures = self._receive(limit) | self._receive(PATIENCE)
        with np.load(self.folder / "answer.npz") as answer:
            coefs, intercepts = answer["coefs"], answer["intercepts"]
        objectives = self.task.objectives(coefs, intercepts) if len(coefs) else np.empty(0)
        return Run(objectives=objectives, **figures)

    def best_of(self, repeats: int, tol: float | None) -> float:
        self._send(tol=tol, repeats=repeats)
        return float(self._receive(PATIENCE)["seconds"])

    def close(self) -> None:
        if self.pid is not None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)
            self.pid = None
            while "ended" not in self._read():
                pass

    def _send(self, **request: Any) -> None:
        if self.pid is None:
            self._write(self.start)
            self.pid = self._read()["pid"]
            self.version = self._receive(PATIENCE)["version"]
        self._write(request)

    def _receive(self, limit: float) -> Any:
        assert self.worker.stdout is not None
        if not select.select([self.worker.stdout], [], [], limit)[0]:
            self.close()
            raise TimeoutError(f"no reply in {limit:.3g} s")
        reply = self._read()
        if "ended" not in reply:
            return reply
        self.pid = None
        printed = (self.folder / "log.txt").read_text().strip().splitlines()
        raise Crashed(printed[-1] if printed else f"exit status {reply['ended']}")

    def _write(self, message: Any) -> None:
        assert self.worker.stdin is not None
        self.worker.stdin.write(json.dumps(message).encode() + b"\n")

    def _read(self) -> Any:
        assert self.worker.stdout is not None
        if line := self.worker.stdout.readline():
            return json.loads(line)
        raise SystemExit(f"The process that runs {self.start[1]} has ended.")
