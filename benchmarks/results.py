"""The current figures, one record per case, kept in results.json."""

import json
import os
import platform
import re
from dataclasses import asdict, dataclass, field
from importlib.metadata import version
from pathlib import Path

from benchmarks.search import GAP

RESULTS = Path(__file__).with_name("results.json")


@dataclass
class Entry:
    """One contender in one case. It has `seconds` only if it finished."""

    name: str
    package: str
    seconds: float | None = None
    runs: int = 0
    digits: int | None = None
    gap: float | None = None
    extra_bytes: int | None = None
    peak_bytes: int | None = None
    note: str = ""
    cut_off: float | None = None  # seconds after which it was stopped unfinished
    # What else its case measures, such as passes or bytes moved.
    figures: dict[str, float] = field(default_factory=dict)

    def stop(self, limit: float) -> None:
        self.cut_off, self.note = limit, f"cut off at {limit:.3g} s"

    @property
    def time(self) -> float | None:
        """The seconds that count: none for a fit that is short of the optimum."""
        return self.seconds if self.gap is None or self.gap <= GAP else None


def versions(*packages: str) -> str:
    return ", ".join(f"{name} {version(name)}" for name in packages)


def hardware() -> str:
    # The peers' environments import this module too, and lack logitkit.
    from logitkit.kernels.library import choose_variant

    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    blas = os.environ.get("OPENBLAS_CORETYPE")
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    return (
        f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} cores, "
        f"{choose_variant()} kernels, {memory:.0f} GiB, "
        f"{platform.system()}, Python {platform.python_version()}"
        + (f", OpenBLAS held to its {blas} kernels" if blas else "")
    )


@dataclass
class Record:
    """In a race, our entry comes first."""

    entries: list[Entry]
    seed: int = 0
    shape: str = ""
    stored_bytes: int = 0
    read_seconds: float | None = None  # of one read of X
    machine: str = field(default_factory=hardware)

    @property
    def fastest_rival(self) -> Entry | None:
        finished = [entry for entry in self.entries[1:] if entry.time is not None]
        return min(finished, key=lambda entry: entry.time or 0, default=None)

    @property
    def speedup(self) -> float | None:
        ours, rival = self.entries[0], self.fastest_rival
        return rival.time / ours.time if rival and rival.time and ours.time else None

    @property
    def least_speedup(self) -> float | None:
        """The speedup or, if no rival finished, the bound on it that their cut-offs give."""
        ours, limits = self.entries[0], [each.cut_off for each in self.entries[1:] if each.cut_off]
        return self.speedup or (min(limits) / ours.time if limits and ours.time else None)


def load() -> dict[str, Record]:
    stored = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    return {
        name: Record(**record | {"entries": [Entry(**entry) for entry in record["entries"]]})
        for name, record in stored.items()
    }


def save(records: dict[str, Record]) -> None:
    """One line per case, so that a change shows which cases were run."""
    lines = [f"{json.dumps(name)}: {json.dumps(asdict(each))}" for name, each in records.items()]
    RESULTS.write_text("{\n" + ",\n".join(lines) + "\n}\n")
