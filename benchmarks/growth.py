"""Our time on a race's problem and on ten times its rows, in a process of its own.

python -m benchmarks.growth CASE SEED QUICK
"""

import json
import signal
import sys
import time
import warnings
from types import SimpleNamespace
from typing import Any

from benchmarks import problems
from benchmarks.cases import CASES, Case
from benchmarks.children import run_module
from benchmarks.families import GROWTH
from benchmarks.formats import duration, table
from benchmarks.problems import Task
from benchmarks.results import Entry, Record, versions

# At ten times the rows, these would be near the limit or past it.
_LONG = ("raw_separated", "flights_inference", "wide_cv", "embeddings", "pixels", "topics")
GROWN = {f"{name}_x{GROWTH}": name for name in CASES if name not in _LONG}
LIMIT = 30.0
# Fits are repeated until they have taken this many seconds in all.
_ENOUGH = 2.0


def measure(name: str, seed: int, quick: bool) -> Record:
    """The entries are the race's size, then the larger."""
    child = run_module(sys.executable, "growth", GROWN[name], seed, int(quick))
    shapes = [line for line in child.lines if isinstance(line, str)]
    times = [line for line in child.lines if not isinstance(line, str)]
    entries = [Entry(size, versions("logitkit")) for size in ("as raced", "larger")]
    for number, entry in enumerate(entries):
        if runs := [seconds for own, seconds in times if own == number]:
            entry.seconds, entry.runs = min(runs), len(runs)
        else:
            child.explain(entry, LIMIT)
    return Record(entries, seed, "".join(shapes))


def markdown(records: dict[str, Record]) -> str:
    def row(name: str, record: Record) -> list[str]:
        raced, larger = record.entries
        times = [duration(entry.seconds) or entry.note for entry in record.entries]
        both = raced.seconds and larger.seconds
        growth = f"{larger.seconds / raced.seconds:.1f}x" if both else ""
        return [f"`{name}`", record.shape, *times, growth]

    rows = (row(name, records[name]) for name in GROWN if name in records)
    return table("Case, Larger problem, As raced, Larger, Growth", rows)


def _fit(case: Case, task: Task) -> Any:
    # Gigabytes are not worth a handover through files.
    data = SimpleNamespace(**vars(task.problem) | {"Cs": task.Cs, "C": task.Cs[-1]})
    return case.entrant.prepare(data).fit


def _time(number: int, fit: Any, enough: float) -> None:
    signal.setitimer(signal.ITIMER_REAL, LIMIT)
    times: list[float] = []
    # A first fit pays for fresh memory, so it stands alone only if it is long.
    while sum(times) <= (enough if len(times) > 1 else LIMIT / 5):
        start = time.perf_counter()
        fit(None)
        seconds = time.perf_counter() - start
        print(json.dumps([number, seconds]), flush=True)
        times.append(seconds)
    signal.setitimer(signal.ITIMER_REAL, 0)


def main(name: str, seed: int, quick: bool) -> None:
    from logitkit.diagnoses import ConvergenceWarning

    # No rival gives an objective to reach here, so the fit's own stopping test must pass.
    warnings.simplefilter("error", ConvergenceWarning)
    case, enough = CASES[name], 0 if quick else _ENOUGH
    problem = problems.workload(case.workload, seed, quick)
    fit = _fit(case, case.pose(problem))
    fit(None)
    _time(0, fit, enough / 2)
    larger = case.pose(problems.enlarged(case.workload, seed, problem, GROWTH))
    print(json.dumps(larger.shape), flush=True)
    _time(1, _fit(case, larger), enough)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), sys.argv[3] == "1")
