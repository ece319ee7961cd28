"""The one thread pool, and the rule that BLAS keeps to one thread beside it.

The kernels release the GIL and run here. They have no threads of their own, since OpenMP's do not
survive a fork.
"""

import contextvars
import functools
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from logitkit.partitions.overrides import Override

Item = TypeVar("Item")
Result = TypeVar("Result")

_inside_task = contextvars.ContextVar("inside_task", default=False)


@functools.cache
def _cores() -> int:
    # joblib knows about affinity masks and container quotas.
    import joblib

    return int(joblib.cpu_count())


def thread_count() -> int:
    """The cores at hand, within `OMP_NUM_THREADS`, which joblib also sets in its workers."""
    limit = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return min(_cores(), int(limit)) if limit.isdigit() and int(limit) > 0 else _cores()


@functools.cache
def _executor() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_cores(), thread_name_prefix="logitkit")


def split_evenly(length: int, entries: int) -> list[tuple[int, int]]:
    """The bounds of even runs of `range(length)`, for work on so many `entries` in all.

    They do not depend on the number of threads. Little work is not worth waking one for.
    """
    count = min(1 + entries // 2**18, 16)
    return list(pairwise(length * share // count for share in range(count + 1)))


def run(task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Apply `task` to every item on the thread pool. The results are in the items' order."""
    if len(items) == 1 or _inside_task.get():
        return [task(item) for item in items]
    results: list[Any] = [None] * len(items)
    unclaimed = iter(range(len(items)))

    def work() -> None:
        _inside_task.set(True)
        with _limit_blas(per_thread=True):
            for index in unclaimed:
                results[index] = task(items[index])

    with numeric_context():
        # The context carries NumPy's floating-point error state into the other threads.
        others = [
            _executor().submit(contextvars.copy_context().run, work)
            for _ in range(min(thread_count(), len(items)) - 1)
        ]
        try:
            contextvars.copy_context().run(work)
        finally:
            # After an error or Ctrl-C, the other threads must find nothing left to claim.
            for _ in unclaimed:
                pass
        for other in others:
            if not other.cancel():
                other.result()
    return results


def run_alone(task: Callable[[Item], Result], item: Item) -> Result:
    """Apply `task` on this thread only, for a caller that already has a task on every core."""

    def work() -> Result:
        _inside_task.set(True)
        with numeric_context():
            return task(item)

    return contextvars.copy_context().run(work)


def stream(task: Callable[[Item], Result], items: Iterable[Item], most: int) -> Iterator[Result]:
    """Yield `task` of each item in turn, with at most `most` running at once."""
    width = 1 if _inside_task.get() else min(thread_count(), most)
    if width <= 1:
        yield from (run_alone(task, item) for item in items)
        return
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            if len(pending) == width:
                yield pending.popleft().result()
            pending.append(
                _executor().submit(contextvars.copy_context().run, run_alone, task, item)
            )
        while pending:
            yield pending.popleft().result()
    finally:
        wait([future for future in pending if not future.cancel()])


@functools.cache
def _find_blas() -> dict[bool, list[Any]]:
    """The libraries, by whether their thread limit is each thread's own or the whole process's."""
    import scipy.linalg  # noqa: F401  (SciPy has a BLAS of its own, found only once loaded)
    from threadpoolctl import ThreadpoolController

    found: dict[bool, list[Any]] = {False: [], True: []}
    for library in ThreadpoolController().select(user_api="blas").lib_controllers:
        api = library.internal_api
        per_thread = api == "mkl" or (api == "openblas" and library.threading_layer == "openmp")
        found[per_thread].append(library)
    return found


@contextmanager
def _limit_blas(per_thread: bool) -> Iterator[None]:
    # Only what is lowered here is restored: a limit of 1 may be another thread's passing change.
    lowered = []
    try:
        for library in _find_blas()[per_thread]:
            if ((limit := library.get_num_threads()) or 1) > 1:
                # For OpenBLAS the public setter makes its first caller the limit's owner, and
                # ignores all other threads, the user's too, for as long as that one lives.
                setter = getattr(library, "_real_set_num_threads", library.set_num_threads)
                lowered.append((setter, limit))
                setter(1)
        yield
    finally:
        for setter, limit in lowered:
            setter(limit)


_process_limit = Override(lambda: _limit_blas(per_thread=False))


@contextmanager
def numeric_context() -> Iterator[None]:
    """Limit BLAS to one thread and silence floating-point warnings, for sums over rows.

    BLAS neither competes with the pool nor rounds by the number of cores. Overflow is expected
    in trial steps, and is judged by the results.
    """
    with _process_limit.hold(), _limit_blas(per_thread=True), np.errstate(all="ignore"):
        yield


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_executor.cache_clear)
