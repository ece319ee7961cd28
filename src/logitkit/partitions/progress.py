"""Progress reports for passes over partitions that are not in memory."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import TypeAlias

# Told the number of the pass, from 1, and the share of it that is done: 0 first and 1 last.
Watcher: TypeAlias = Callable[[int, float], None]

_watchers: ContextVar[tuple[tuple[Watcher, Iterator[int]], ...]] = ContextVar("watch", default=())


def watch_passes(watcher: Watcher) -> AbstractContextManager[None]:
    """Report the passes made within the block to `watcher`."""
    return _watched_by(*_watchers.get(), (watcher, itertools.count(1)))


def hide_passes() -> AbstractContextManager[None]:
    """Report nothing within the block, such as a look at a single partition."""
    return _watched_by()


@contextmanager
def _watched_by(*watchers: tuple[Watcher, Iterator[int]]) -> Iterator[None]:
    token = _watchers.set(watchers)
    try:
        yield
    finally:
        _watchers.reset(token)


def is_watched() -> bool:
    return bool(_watchers.get())


def start_pass() -> Callable[[float], None]:
    """Announce a pass, and return the function that reports how much of it is done."""
    numbered = [(watcher, next(numbers)) for watcher, numbers in _watchers.get()]

    def report(share: float) -> None:
        for watcher, number in numbered:
            watcher(number, share)

    report(0.0)
    return report
