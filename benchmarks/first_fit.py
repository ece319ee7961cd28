"""The first fit and prediction of a new process, beside those of scikit-learn's default."""

import json
import pickle
import tempfile
from pathlib import Path

from benchmarks import problems
from benchmarks.children import Failed, launch
from benchmarks.formats import duration, ratio, table, verdict
from benchmarks.results import Entry, Record, versions

FIRST_FIT = "first_fit"
TARGET_SPEEDUP = 2
# Each problem's workload, its sizes, and what sets it apart.
_PROBLEMS = [
    ("tall", {"rows": 100_000, "columns": 20}, ""),
    ("multiclass", {"rows": 30_000, "classes": 5}, ", five classes"),
    ("text", {"rows": 10_000, "words": 20_000}, ", sparse"),
    ("wide", {"rows": 500, "columns": 5_000}, ", lasso"),
    ("tall", {}, ""),
]
_MODULES = {"logitkit": "logitkit", "scikit-learn": "sklearn.linear_model"}
_PROCESSES = 3

_SCRIPT = """
import importlib, json, pickle, sys, time

with open("problem.pickle", "rb") as file:
    X, y, options = pickle.load(file)
LogisticRegression = importlib.import_module(sys.argv[1]).LogisticRegression
times = []
for _ in range(2):
    start = time.perf_counter()
    LogisticRegression(**options).fit(X, y).predict_proba(X)
    times.append(time.perf_counter() - start)
with open("times.json", "w") as file:
    json.dump(times, file)
"""


def measure(seed: int, quick: bool) -> Record:
    """The entries are ours and the rival's for each problem in turn."""
    entries = []
    with tempfile.TemporaryDirectory(prefix="logitkit-benchmark-") as scratch:
        folder = Path(scratch)
        for workload, sizes, about in _PROBLEMS:
            task = problems.as_given(problems.workload(workload, seed, quick, **sizes))
            problem = task.problem
            # scikit-learn's default solver takes no lasso. To logitkit, all solvers are one.
            solver = "liblinear" if problem.l1_ratio else "lbfgs"
            options = {"C": problem.C, "l1_ratio": problem.l1_ratio, "solver": solver}
            (folder / "problem.pickle").write_bytes(pickle.dumps((problem.X, problem.y, options)))
            pair = {
                module: Entry(task.shape + about, versions(name))
                for name, module in _MODULES.items()
            }
            for _ in range(1 if quick else _PROCESSES):
                for module, entry in pair.items():
                    _run(entry, module, folder)
            entries += pair.values()
    return Record(entries, seed)


def _run(entry: Entry, module: str, folder: Path) -> None:
    """Time one more process, and keep its figures if its first fit is the quickest."""
    try:
        launch(["-c", _SCRIPT, module], folder)
    except Failed as error:
        entry.note = f"failed: {error}"
        return
    first, second = json.loads((folder / "times.json").read_text())
    if entry.seconds is None or first < entry.seconds:
        entry.seconds, entry.figures = first, {"second": second}
    entry.runs += 1


def markdown(record: Record) -> str:
    def row(ours: Entry, rival: Entry) -> list[str]:
        speedup = rival.seconds / ours.seconds if ours.seconds and rival.seconds else 0
        return [
            ours.name,
            duration(ours.seconds) or ours.note,
            duration(ours.figures.get("second")),
            duration(rival.seconds) or rival.note,
            ratio(speedup) if speedup else "",
            verdict(f"{TARGET_SPEEDUP}x", speedup >= TARGET_SPEEDUP),
        ]

    header = "Problem, logitkit, Its second, scikit-learn's default, We are, Target"
    return table(header, map(row, record.entries[::2], record.entries[1::2]))
