"""Free memory, within the limits of this process's control group (cgroup) on Linux.

Containers, Slurm and systemd set such limits, which psutil does not see.
"""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_MEMBERSHIP = Path("/proc/self/cgroup")
_MOUNT = Path("/sys/fs/cgroup")

# Each lists the names in version 2, then in version 1. Above `memory.high` a group is throttled.
_LIMITS = ("memory.max", "memory.high", "memory.limit_in_bytes")
_USAGE = ("memory.current", "memory.usage_in_bytes")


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
    """Skips a file that is absent or says "max"."""
    texts = (_read(group / name).strip() for name in names)
    return (int(text) for text in texts if text.isdigit())


def _read(path: Path) -> str:
    with suppress(OSError):
        return path.read_text(errors="surrogateescape")
    return ""
