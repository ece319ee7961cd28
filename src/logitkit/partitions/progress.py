"""Progress reports for passes over partitions that are not in memory, and for Newton's steps."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import TypeAlias

# Told the number of the pass, from 1, and the share of it that is done: 0 first and 1 last.
# Or told the number of the step, and the share of the digits wanted that the fit has.
Watcher: TypeAlias = Callable[[int, float], None]

_watchers: ContextVar[tuple[tuple[Watcher, Iterator[int]], ...]] = ContextVar("watch", default=())
_step_watcher: ContextVar[Watcher | None] = ContextVar("steps", default=None)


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


@contextmanager
def watch_steps(watcher: Watcher | None) -> Iterator[None]:
    """Report the steps taken within the block to `watcher` alone."""
    token = _step_watcher.set(watcher)
    try:
        yield
    finally:
        _step_watcher.reset(token)


def report_step(number: int, share: float) -> None:
    if (watcher := _step_watcher.get()) is not None:
        watcher(number, share)
