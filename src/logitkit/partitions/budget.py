"""The memory budget: the user's limit, or else a share of the free memory.

Free memory respects this process's control group (cgroup) on Linux. Containers, Slurm and systemd
set such limits, which psutil does not see.
"""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real
from pathlib import Path

from logitkit.messages import option

_MEMBERSHIP = Path("/proc/self/cgroup")
_MOUNT = Path("/sys/fs/cgroup")

# Each lists the names in version 2, then in version 1. Above `memory.high` a group is throttled.
_LIMITS = ("memory.max", "memory.high", "memory.limit_in_bytes")
_USAGE = ("memory.current", "memory.usage_in_bytes")

_UNITS = {"": 1} | {
    letter + binary: (1024 if binary else 1000) ** power
    for power, letter in enumerate("kmgt", 1)
    for binary in ("", "i")
}
_LEAST_BYTES = 10_000
# Larger partitions are no quicker.
_LARGEST_PARTITION = 32 * 2**20
_DEFAULT_SHARE = 0.5


@dataclass(frozen=True)
class Budget:
    """A memory limit. `is_given` tells the user's own from the default, half the free memory."""

    bytes: int
    is_given: bool = True

    @classmethod
    def of(cls, memory: object) -> Budget:
        """Parse a number of bytes, text such as "500MB" or "2 GiB", or None for the default."""
        if isinstance(memory, Budget):
            return memory
        if memory is None:
            return cls(max(int(_DEFAULT_SHARE * free_memory()), _LEAST_BYTES), is_given=False)
        size = math.nan
        if isinstance(memory, Real):
            size = float(memory)
        elif match := re.fullmatch(r"(\d*\.?\d+) *([kmgt]i?|)b?", str(memory).strip().lower()):
            size = float(match[1]) * _UNITS[match[2]]
        if not _LEAST_BYTES <= size < math.inf:
            raise ValueError(
                option("memory")
                + f" must be a size of at least 10kB, such as '500MB' or '4GB'; got {memory!r}."
            )
        return cls(int(size))

    @property
    def unpartitioned_bytes(self) -> int:
        """The limit for work that cannot be partitioned: by default, all the free memory."""
        return self.bytes if self.is_given else int(self.bytes / _DEFAULT_SHARE)

    @property
    def partition_bytes(self) -> int:
        """The most bytes of rows to put in one partition."""
        return min(self.bytes // 16, _LARGEST_PARTITION)

    @property
    def partitions_at_once(self) -> int:
        """How many partitions may be worked on at once. The work takes several copies of each."""
        return self.bytes // (6 * self.partition_bytes)

    def __str__(self) -> str:
        unit = "GB" if self.bytes >= 1e9 else "MB" if self.bytes >= 1e6 else "kB"
        return f"{self.bytes / _UNITS[unit[0].lower()]:.4g} {unit}"


def free_memory() -> int:
    """The bytes left on the machine, or under the tightest limit of a group, if that is less."""
    import psutil

    machine = psutil.virtual_memory()
    free = int(machine.available)
    for group in _find_groups():
        limit = min(_read_sizes(group, _LIMITS), default=machine.total)
        if limit < machine.total:
            if (usage := _read_usage(group)) is None:
                usage = psutil.Process().memory_info().rss
            free = min(free, limit - usage)
    return max(free, 0)


def _find_groups() -> Iterator[Path]:
    """The folders of this process's memory group and of its ancestors."""
    for line in _read(_MEMBERSHIP).splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        mount = _MOUNT / "memory" if controllers else _MOUNT
        names = [name for name in path.split("/") if name]
        # A container may be told the host's path, while its mount starts further down.
        while names and not os.path.isdir(mount.joinpath(*names)):  # noqa: PTH112
            del names[0]
        for depth in range(len(names) + 1):
            yield mount.joinpath(*names[:depth])


def _read_usage(group: Path) -> int | None:
    """The group's usage less its file cache, which the kernel reclaims before it kills."""
    usage = next(_read_sizes(group, _USAGE), None)
    if usage is None:
        return None
    counts = dict(re.findall(r"(\w+) (\d+)", _read(group / "memory.stat")))
    # Version 1 counts descendants under `total_`. Neither list holds shared memory or tmpfs.
    lists = ("active_file", "inactive_file")
    cache = sum(int(counts.get(f"total_{name}", counts.get(name, 0))) for name in lists)
    return max(usage - cache, 0)


def _read_sizes(group: Path, names: tuple[str, ...]) -> Iterator[int]:
    """The numbers in these files, skipping any that is absent or says "max"."""
    texts = (_read(group / name).strip() for name in names)
    return (int(text) for text in texts if text.isdigit())


def _read(path: Path) -> str:
    with suppress(OSError):
        return path.read_text(errors="surrogateescape")
    return ""
