"""Race logitkit against its peers, and write the results into docs/benchmarks.md."""

import argparse
import sys
import time
from collections.abc import Callable
from functools import partial

from threadpoolctl import threadpool_limits

from benchmarks import (
    cluster,
    families,
    first_fit,
    grouped,
    growth,
    prediction,
    problems,
    results,
    scorecards,
    serving,
    startup,
    streamed,
    validation,
    whole_command,
)
from benchmarks.cases import CASES, RACES, VARIANTS
from benchmarks.environments import interpreter
from benchmarks.problems import SHARED
from benchmarks.publish import publish
from benchmarks.race import Race
from benchmarks.results import Record
from benchmarks.tables import markdown


def _race(name: str, seed: int, quick: bool) -> Record:
    return Race(name, seed, quick, results.load().get(name)).run()


# Each takes the seed, and whether to shrink the workload.
MEASURES: dict[str, Callable[[int, bool], Record]] = {
    **{name: partial(_race, name) for name in RACES},
    **{name: partial(families.measure, name) for name in families.FAMILIES},
    grouped.MIXED: grouped.measure_mixed,
    grouped.SURVEY: grouped.measure_survey,
    scorecards.SCORECARD: scorecards.measure,
    serving.SERVING: serving.measure,
    whole_command.WHOLE_COMMAND: whole_command.measure,
    startup.STARTUP: lambda _seed, _quick: startup.measure(),
    first_fit.FIRST_FIT: first_fit.measure,
    prediction.PREDICTION: prediction.measure,
    validation.VALIDATION: validation.measure,
    streamed.STREAMED: streamed.measure,
    cluster.CLUSTER: cluster.measure,
    **{name: partial(growth.measure, name) for name in growth.GROWN},
}
GROUPS = {"races": CASES, "variants": VARIANTS, "growth": growth.GROWN}


def _options() -> argparse.Namespace:
    choices = f"{', '.join(MEASURES)}; or a group: {', '.join(GROUPS)}"
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"default: all of {choices}")
    parser.add_argument("--quick", action="store_true", help="shrink the workloads, write nothing")
    parser.add_argument("--seed", type=int, default=0, help="of the generated workloads")
    options = parser.parse_args()
    options.cases = [name for word in options.cases for name in GROUPS.get(word, [word])]
    if unknown := [name for name in options.cases if name not in MEASURES]:
        parser.error(f"no case named {unknown[0]}; choose from {choices}")
    if not (SHARED / "workloads.py").exists():
        parser.error(f"the workloads are missing: {SHARED / 'workloads.py'}")
    return options


def main() -> int:
    options = _options()
    names = list(dict.fromkeys(options.cases or MEASURES))
    for rival in (rival for name in names if name in RACES for rival in RACES[name].rivals):
        interpreter(rival.package.environment)
    stored = {name: record for name, record in results.load().items() if name in MEASURES}
    measured = {}
    for name in names:
        start = time.perf_counter()
        if name not in RACES:
            # The races' data would take memory that the largest cases need.
            problems.workload.cache_clear()
        measured[name] = MEASURES[name](options.seed, options.quick)
        print(f"{name}: done in {time.perf_counter() - start:.0f} s", file=sys.stderr)
        if not options.quick:
            # After every case, so that an interrupted run keeps what it has finished.
            results.save(stored | measured)
            publish(stored | measured)
    print(markdown(measured))
    ours = (e for record in measured.values() for e in record.entries if "logitkit" in e.package)
    return int(any(entry.time is None for entry in ours))


if __name__ == "__main__":
    # BLAS threads spin after a product, which would take a core from the contender being timed.
    with threadpool_limits(1):
        raise SystemExit(main())
