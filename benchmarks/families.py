"""Ordinal and conditional fits against statsmodels, and our own time at ten times the rows."""

from dataclasses import dataclass

from benchmarks.children import run_module
from benchmarks.environments import interpreter
from benchmarks.family_fits import COLUMNS
from benchmarks.results import Entry, Record

TARGET_SPEEDUP = 20
GROWTH = 10
LIMIT, QUICK_LIMIT = 40.0, 10.0


@dataclass(frozen=True)
class FamilyCase:
    rows: int
    about: str
    rival: str


FAMILIES = {
    "ordinal": FamilyCase(200_000, "five levels", "statsmodels OrderedModel"),
    "conditional": FamilyCase(100_000, "strata of five", "statsmodels ConditionalLogit"),
}


def measure(name: str, seed: int, quick: bool) -> Record:
    """The entries are ours, the rival's, and ours on more rows."""
    case = FAMILIES[name]
    rows, limit = (case.rows // 100, QUICK_LIMIT) if quick else (case.rows, LIMIT)
    ours, rival = Entry("logitkit", "logitkit"), Entry(case.rival, "statsmodels")
    larger = Entry(f"logitkit, {GROWTH} times the rows", "logitkit")
    losses = [time_fit(entry, name, rows, seed, limit) for entry in (ours, rival)]
    time_fit(larger, name, GROWTH * rows, seed, limit)
    best = min((loss for loss in losses if loss is not None), default=1.0)
    for entry, loss in zip((ours, rival), losses, strict=True):
        entry.gap = None if loss is None else loss / best - 1
    return Record([ours, rival, larger], seed, f"{rows:,} x {COLUMNS[name]}")


def time_fit(entry: Entry, case: str, rows: int, seed: int, limit: float) -> float | None:
    """Fills in the entry, and returns the figure that its fit gave."""
    python = interpreter({"statsmodels": "peers", "gpboost": "gpboost"}.get(entry.package))
    child = run_module(python, "family_fits", case, entry.package, rows, seed, limit)
    entry.package = " ".join([entry.package, *child.lines[:1]])
    if runs := child.lines[1:]:
        (entry.seconds, figure), entry.runs = min(runs), len(runs)
        return float(figure)
    child.explain(entry, limit)
    return None
