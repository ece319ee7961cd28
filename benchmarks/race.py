"""One case: we run first, which gives the objective to reach, then each rival in turn."""

import math
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import handover
from benchmarks.cases import RACES
from benchmarks.contenders import Contender
from benchmarks.formats import duration
from benchmarks.process import Crashed, Process, Run
from benchmarks.reading import read_seconds
from benchmarks.results import Entry, Record
from benchmarks.search import Attempt, loosest

# Multiples of the fastest rival so far. Beyond the first a rival is neither repeated nor searched
# further; at the second, plus half a second for a cold start, its fit is cut off.
NEAR_THE_FRONT = 1.3
CUT_OFF = 2.0
QUICK_LIMIT = 3.0
# A fit under this many seconds is cheap enough to search and repeat wherever it places.
CHEAP = 0.3
# One over this many is timed once, with no warm-up.
LONG = 10.0


class Race:
    def __init__(self, name: str, seed: int, quick: bool, previous: Record | None) -> None:
        self.name, self.seed, self.quick = name, seed, quick
        self.case = RACES[name]
        self.task = self.case.task(seed, quick)
        self.previous = {entry.name: entry for entry in previous.entries} if previous else {}
        self.fastest, self.first_limit = math.inf, self.case.first_limit
        self.best: Any = None
        self.reported: list[tuple[Entry, Run]] = []

    def run(self) -> Record:
        with tempfile.TemporaryDirectory(prefix="logitkit-benchmark-") as scratch:
            folder = Path(scratch)
            handover.write(self.task, folder / "task")
            if any(rival.rehearses for rival in self.case.rivals):
                handover.write(self.case.task(self.seed, quick=True), folder / "rehearsal")
            entries = [self._enter(self.case.entrant, folder)]
            if entries[0].seconds is not None:
                # A cut-off must never come before a rival could have kept us from the target.
                times = max(CUT_OFF, self.case.target or 0)
                self.first_limit = max(self.first_limit, times * entries[0].seconds)
                for rival in sorted(self.case.rivals, key=self._previous_time):
                    entries.append(self._enter(rival, folder))
                    self.fastest = min(self.fastest, entries[-1].time or math.inf)
        # A later contender may have lowered the best objective.
        for entry, run in self.reported:
            entry.gap = self._gap(run)
            if entry.time is None and not entry.note:
                entry.note = "short of the optimum"
        task, seed = self.task, self.seed
        return Record(entries, seed, task.shape, task.stored_bytes, read_seconds(task.arrays))

    def _previous_time(self, rival: Contender) -> float:
        entry = self.previous.get(rival.name)
        return (entry and entry.time) or math.inf

    def _enter(self, contender: Contender, folder: Path) -> Entry:
        start = time.perf_counter()
        entry = Entry(contender.name, contender.package.name)
        with closing(Process(self.name, contender, self.task, folder)) as process:
            try:
                if contender.digits is None:
                    self._at_defaults(process, entry)
                else:
                    self._at_loosest(process, entry, contender.digits)
                self._repeat(process, entry)
            except (Crashed, TimeoutError) as error:
                entry.seconds, entry.note = None, f"failed: {error}"
            entry.package = f"{contender.package.name} {process.version}".strip()
        outcome = duration(entry.time) or entry.note
        spent = time.perf_counter() - start
        print(f"{self.name}, {contender.name}: {outcome} ({spent:.0f} s in all)", file=sys.stderr)
        return entry

    def _at_defaults(self, process: Process, entry: Entry) -> None:
        run = process.run(None, memory=self.case.memory)
        if entry.package == "logitkit" and run.seconds < LONG:
            # Fresh memory is slow, so the warm-up needs the whole problem.
            run = process.run(None, memory=self.case.memory)
        self._report(entry, run)

    def _at_loosest(self, process: Process, entry: Entry, digits: int) -> None:
        limit = QUICK_LIMIT if self.quick else min(self.first_limit, CUT_OFF * self.fastest + 0.5)
        runs: dict[int, Run] = {}

        def attempt(digits: int) -> Attempt:
            try:
                run = runs[digits] = process.run(
                    10.0**-digits, memory=self.case.memory, limit=limit
                )
            except TimeoutError:
                return Attempt(digits, limit, None)
            gap = self._gap(run)
            if gap is None:
                raise Crashed("returned no coefficients")
            return Attempt(digits, run.seconds, gap)

        previous, cut_offs = self.previous.get(entry.name), 2
        if previous and previous.digits is not None:
            # A tolerance at which it was cut off has been loosened already: once more settles it.
            digits, cut_offs = previous.digits, 2 if previous.seconds else 1
        found = loosest(attempt, digits, math.inf if self.quick else self._front, cut_offs)
        entry.digits = found.digits
        if found.gap is None:
            entry.stop(limit)
            return
        self._report(entry, runs[found.digits])
        if found.missed:
            gave_up = found.seconds > self._front and not self.quick
            entry.note = "stopped: too slow already" if gave_up else "never reaches the optimum"

    @property
    def _front(self) -> float:
        return max(NEAR_THE_FRONT * self.fastest, CHEAP)

    def _report(self, entry: Entry, run: Run) -> None:
        entry.seconds, entry.runs, entry.gap, entry.note = run.seconds, 1, self._gap(run), run.note
        entry.extra_bytes, entry.peak_bytes = run.extra_bytes, run.peak_bytes
        self.reported.append((entry, run))

    def _repeat(self, process: Process, entry: Entry) -> None:
        if entry.time is None or entry.time > min(self._front, LONG):
            return
        repeats = 1 if self.quick or entry.time > 2 else min(max(int(1 / entry.time), 2), 3000)
        tol = None if entry.digits is None else 10.0**-entry.digits
        entry.seconds = min(entry.time, process.best_of(repeats, tol))
        entry.runs += repeats

    def _gap(self, run: Run) -> float | None:
        """The worst relative excess over the best objective so far, this run's included."""
        if not len(run.objectives):
            return None
        if not np.isfinite(run.objectives).all():
            return math.inf
        self.best = run.objectives if self.best is None else np.minimum(self.best, run.objectives)
        return float(np.max(run.objectives / self.best - 1))
