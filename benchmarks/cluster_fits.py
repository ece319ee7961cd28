"""The fits on a loopback cluster, in dask-ml's environment. Prints an `Entry` for each contender.

python -m benchmarks.cluster_fits ROWS SEED QUICK
"""

import json
import math
import signal
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any, NoReturn

import dask
import dask.array as da
import dask_ml.linear_model
import numpy as np
from distributed import Client, LocalCluster, wait

import logitkit
from benchmarks import problems, traffic
from benchmarks.cluster import CHUNKS, COLUMNS, WORKERS
from benchmarks.race import CUT_OFF, NEAR_THE_FRONT
from benchmarks.results import Entry, versions
from benchmarks.search import Attempt, loosest

LIMIT, QUICK_LIMIT = 40.0, 15.0
# Where the search for each solver's tolerance starts, the likely winner first.
DIGITS = {"newton": 2, "lbfgs": 5}
_RUNS = 2


class CutOff(BaseException):
    """Not an `Exception`, which Dask might catch and retry."""


def _cut_off(*_: object) -> NoReturn:
    raise CutOff


def _persisted(client: Client, problem: Any, folder: Path) -> tuple[Any, Any]:
    """The workers load their chunks from files, so that no rows pass through the scheduler."""
    chunks = []
    # As one table, so that each chunk of y is on the worker that has its chunk of X.
    for number, chunk in enumerate(np.array_split(np.column_stack([problem.X, problem.y]), CHUNKS)):
        np.save(path := folder / f"{number}.npy", chunk)
        chunks.append(da.from_delayed(dask.delayed(np.load)(path), chunk.shape, chunk.dtype))
    table = da.concatenate(chunks)
    X, y = client.persist([table[:, :-1].map_blocks(np.array), table[:, -1].astype(np.int64)])
    wait([X, y])
    return X, y


class ClusterRace:
    def __init__(self, client: Client, problem: Any, folder: Path, limit: float) -> None:
        self.client, self.problem, self.first_limit = client, problem, limit
        self.data = _persisted(client, problem, folder)
        self.best = self.fastest = math.inf
        self.objectives: list[tuple[Entry, float]] = []

    def run(self) -> list[Entry]:
        entries = [self._ours()]
        for solver in DIGITS:
            entries.append(self._rival(f"dask-ml {solver}", self._at_loosest, solver))
        entries.append(self._rival("dask-ml at its defaults", self._at_defaults))
        for entry, objective in self.objectives:
            entry.gap = objective / self.best - 1
            if entry.time is None and not entry.note:
                entry.note = "short of the optimum"
        return entries

    def _ours(self) -> Entry:
        entry = Entry("logitkit", versions("logitkit", "dask"), runs=_RUNS)
        model = logitkit.LogisticRegression(C=self.problem.C)
        # The first fit imports logitkit on the workers.
        model.fit(*self.data)
        entry.seconds, objective = min(self._fit(model, 0) for _ in range(_RUNS))
        self.objectives.append((entry, objective))
        entry.figures = traffic.of_fit(self.client, lambda: model.fit(*self.data))
        entry.figures["rows"] = len(self.problem.y)
        return entry

    def _rival(self, name: str, enter: Callable[..., None], *arguments: str) -> Entry:
        entry = Entry(name, versions("dask-ml", "dask-glm"))
        try:
            enter(entry, min(self.first_limit, CUT_OFF * self.fastest + 0.5), *arguments)
        except Exception as error:
            entry.note = f"failed: {error!r}"
        self.fastest = min(self.fastest, entry.time or math.inf)
        return entry

    def _at_defaults(self, entry: Entry, limit: float) -> None:
        try:
            self._report(entry, *self._fit(dask_ml.linear_model.LogisticRegression(), limit))
        except CutOff:
            entry.stop(limit)

    def _at_loosest(self, entry: Entry, limit: float, solver: str) -> None:
        fits: dict[int, tuple[float, float]] = {}
        # L-BFGS bounds the gradient of the sum of the losses, not of their mean.
        unit = len(self.problem.y) if solver == "lbfgs" else 1

        def attempt(digits: int) -> Attempt:
            # The columns are standardised already, and doing so again would slow every pass.
            model = dask_ml.linear_model.LogisticRegression(
                C=self.problem.C,
                solver=solver,
                tol=unit * 10.0**-digits,
                solver_kwargs={"normalize": False},
            )
            try:
                seconds, objective = fits[digits] = self._fit(model, limit)
            except CutOff:
                return Attempt(digits, limit, None)
            # The same result thrice: something other than the tolerance is stopping it.
            is_stuck = sum(own == objective for _, own in fits.values()) > 2
            return Attempt(digits, math.inf if is_stuck else seconds, objective / self.best - 1)

        hopeless = min(NEAR_THE_FRONT * self.fastest, limit)
        found = loosest(attempt, DIGITS[solver], hopeless, cut_offs=1)
        entry.digits = found.digits
        if found.gap is None:
            entry.stop(limit)
        else:
            self._report(entry, *fits[found.digits])

    def _report(self, entry: Entry, seconds: float, objective: float) -> None:
        entry.seconds, entry.runs, entry.gap = seconds, 1, objective / self.best - 1
        self.objectives.append((entry, objective))

    def _fit(self, model: Any, limit: float) -> tuple[float, float]:
        """The seconds and the objective. A limit of zero is none."""
        # Tasks of a fit that was cut off must not slow the next.
        while any(self.client.run(lambda dask_worker: len(dask_worker.state.executing)).values()):
            time.sleep(0.1)
        signal.setitimer(signal.ITIMER_REAL, limit)
        try:
            start = time.perf_counter()
            model.fit(*self.data)
            seconds = time.perf_counter() - start
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
        objective = self.problem.objective(model.coef_, model.intercept_)
        self.best = min(self.best, objective)
        return seconds, objective


def main(rows: int, seed: int, quick: bool) -> None:
    warnings.simplefilter("ignore")
    signal.signal(signal.SIGALRM, _cut_off)
    problem = problems.workload("tall", seed, False, rows=rows, columns=COLUMNS)
    with (
        tempfile.TemporaryDirectory(prefix="logitkit-benchmark-") as scratch,
        LocalCluster(
            n_workers=WORKERS,
            threads_per_worker=1,
            memory_limit=0,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            local_directory=scratch,
        ) as cluster,
        Client(cluster) as client,
    ):
        race = ClusterRace(client, problem, Path(scratch), QUICK_LIMIT if quick else LIMIT)
        for entry in race.run():
            print(json.dumps(asdict(entry)), flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3] == "1")
