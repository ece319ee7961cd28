"""Runs a package's contenders: a JSON request per line in, a JSON reply per line out.

Importing takes longer than most fits, so it is done once and each contender gets a fork.
"""

import ctypes
import json
import os
import re
import sys
import time
import traceback
import warnings
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.cases import RACES
from benchmarks.contenders import Contender
from benchmarks.handover import Data, Runner


def _resident(field: str) -> int:
    match = re.search(rf"{field}:\s+(\d+) kB", Path("/proc/self/status").read_text())
    assert match is not None
    return int(match[1]) * 1024


def _reset_peak() -> int:
    # Without the trim, a fit could reuse what an earlier one freed and seem to need nothing.
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    return _resident("VmRSS")


def _measure(runner: Runner, tol: float | None, memory: bool) -> tuple[Any, dict[str, Any]]:
    before = _reset_peak() if memory else 0
    start = time.perf_counter()
    outcome = runner.fit(tol)
    figures: dict[str, Any] = {"seconds": time.perf_counter() - start}
    if memory:
        peak = _resident("VmHWM")
        figures |= {"extra_bytes": peak - before, "peak_bytes": peak}
    return outcome, figures


def _reply(**message: Any) -> None:
    os.write(REPLIES, json.dumps(message).encode() + b"\n")


def _serve(contender: Contender, folder: Path) -> None:
    _reply(pid=os.getpid())
    runner = contender.prepare(Data(folder / "task"))
    _reply(version=version(contender.package.name))
    for line in sys.stdin:
        request = json.loads(line)
        if "repeats" in request:
            runs = (_measure(runner, request["tol"], False)[1] for _ in range(request["repeats"]))
            _reply(seconds=min(run["seconds"] for run in runs))
        else:
            outcome, figures = _measure(runner, request["tol"], request["memory"])
            _reply(**figures)
            answer = runner.read(outcome)
            del outcome
            np.savez(folder / "answer.npz", coefs=answer.coefs, intercepts=answer.intercepts)
            _reply(note=answer.note)


def _in_fork(case: str, name: str, folder: str) -> None:
    contender = RACES[case].contender(name)
    if contender.rehearses:
        # Before the fork, so that a contender that is cut off does not compile again.
        contender.prepare(Data(Path(folder, "rehearsal"))).fit(1e-8)
    if pid := os.fork():
        _reply(ended=os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
        return
    try:
        os.dup2(os.open(Path(folder, "log.txt"), os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 1)
        os.dup2(1, 2)
        _serve(contender, Path(folder))
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(1)


if __name__ == "__main__":
    # Some solvers print from compiled code, which must not reach the replies.
    REPLIES = os.dup(1)
    os.dup2(2, 1)
    warnings.simplefilter("ignore")
    import_module(sys.argv[1])
    for start in sys.stdin:
        _in_fork(*json.loads(start))
