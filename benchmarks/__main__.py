"""Race logitkit against its peers, and write the results into docs/benchmarks.md."""

import argparse

from threadpoolctl import threadpool_limits

from benchmarks import families, results, startup, whole_command
from benchmarks.cases import CASES
from benchmarks.environments import interpreter
from benchmarks.problems import SHARED
from benchmarks.publish import publish
from benchmarks.race import Race
from benchmarks.tables import markdown

NAMES = [*CASES, *families.FAMILIES, whole_command.WHOLE_COMMAND, startup.STARTUP]


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"default: {', '.join(NAMES)}")
    parser.add_argument("--quick", action="store_true", help="shrink the workloads, write nothing")
    parser.add_argument("--seed", type=int, default=0, help="of the generated workloads")
    options = parser.parse_args()
    if unknown := [name for name in options.cases if name not in NAMES]:
        parser.error(f"no case named {unknown[0]}; choose from {', '.join(NAMES)}")
    if not (SHARED / "workloads.py").exists():
        parser.error(f"the workloads are missing: {SHARED / 'workloads.py'}")
    return options


def main() -> int:
    options = _options()
    names = [name for name in NAMES if name in (options.cases or NAMES)]
    for rival in (rival for name in names if name in CASES for rival in CASES[name].rivals):
        interpreter(rival.package.environment)
    stored = {name: record for name, record in results.load().items() if name in NAMES}
    measured = {}
    for name in names:
        if name == startup.STARTUP:
            measured[name] = startup.measure()
        elif name == whole_command.WHOLE_COMMAND:
            measured[name] = whole_command.measure(options.seed, options.quick)
        elif name in families.FAMILIES:
            measured[name] = families.measure(name, options.seed, options.quick)
        else:
            measured[name] = Race(name, options.seed, options.quick, stored.get(name)).run()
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
