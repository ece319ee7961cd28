"""The bytes that Dask's processes write to their sockets, by link and by pass."""

import time
from collections import Counter
from collections.abc import Callable
from statistics import median
from typing import Any

CLIENT_SCHEDULER, CLIENT_WORKER = "client and scheduler", "client and workers"
SCHEDULER_WORKER, WORKER_WORKER = "scheduler and workers", "workers"
LINKS = [CLIENT_SCHEDULER, CLIENT_WORKER, SCHEDULER_WORKER, WORKER_WORKER]

# Of this process: when, from which address, to which, and how many bytes.
_messages: list[tuple[float, str, str, int]] = []
_unwrapped: list[Any] = []


def of_fit(client: Any, fit: Callable[[], object]) -> dict[str, float]:
    """Runs `fit` once. The scheduler must be in this process, as a `LocalCluster`'s is."""
    from logitkit.partitions.progress import watch_passes

    starts: list[float] = []
    client.run(_listen)
    _listen()
    begin = time.monotonic()
    with watch_passes(lambda _, share: None if share else starts.append(time.monotonic())):
        fit()
    end = time.monotonic()
    here, there = _heard(), [each for own in client.run(_heard).values() for each in own]
    workers = {source for _, source, _, _ in there}
    # Connections that the scheduler opens do not start from its own address.
    pool = client.cluster.scheduler.rpc
    opened = (
        comm for comms in [*pool.available.values(), *pool.occupied.values()] for comm in comms
    )
    scheduler = {client.scheduler.address, *(comm.local_address for comm in opened)}

    def moved(start: float, stop: float) -> Counter[str]:
        # On Linux all processes share the monotonic clock.
        counts: Counter[str] = Counter()
        for when, *ends, count in here + there:
            if start <= when < stop:
                counts[_link(ends, scheduler, workers)] += count
        return counts

    passes, whole = list(map(moved, starts, [*starts[1:], end])), moved(begin, end)
    figures: dict[str, float] = {"passes": len(passes)}
    for link in LINKS:
        figures[f"{link}, pass"] = median(counts[link] for counts in passes)
        figures[f"{link}, fit"] = whole[link]
    return figures


def _link(ends: list[str], scheduler: set[str], workers: set[str]) -> str:
    at_workers = sum(end in workers for end in ends)
    if scheduler.intersection(ends):
        return SCHEDULER_WORKER if at_workers else CLIENT_SCHEDULER
    return WORKER_WORKER if at_workers == 2 else CLIENT_WORKER


def _listen() -> None:
    from distributed.comm.tcp import TCP

    write = TCP.write

    async def counted(comm: Any, *arguments: Any, **options: Any) -> int:
        count: int = await write(comm, *arguments, **options)
        _messages.append((time.monotonic(), comm.local_address, comm.peer_address, count))
        return count

    _unwrapped.append(write)
    TCP.write = counted


def _heard() -> list[tuple[float, str, str, int]]:
    from distributed.comm.tcp import TCP

    TCP.write = _unwrapped.pop()
    messages = _messages.copy()
    _messages.clear()
    return messages
