"""One pass as a graph of Dask tasks: how they are sent, run and awaited."""

from __future__ import annotations

import pickle
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace
from typing import Any, TypeAlias

from logitkit.kernels import pool
from logitkit.parts.connection import Client, override_dask

# A `distributed.Future`, and the name of a task within a graph.
Future: TypeAlias = Any
Key: TypeAlias = tuple[str, int]

# A larger function travels to each worker once, not with every task.
_LARGEST_INLINE = 64 * 2**10
# The warning advises against rows in a graph; what is large here is a model.
_allow_large_graphs = override_dask({"distributed.admin.large-graph-warning-threshold": "1TB"})


class Sized:
    """A task's value. Dask decides by size what to spill and what is cheap to move, and takes an
    object of a class it does not know for a few dozen bytes.
    """

    def __init__(self, value: Any) -> None:
        import cloudpickle

        sizes = []

        def count(data: Any) -> None:
            sizes.append(memoryview(data).nbytes)

        cloudpickle.dump(value, SimpleNamespace(write=count), protocol=5, buffer_callback=count)
        self.value, self._bytes = value, sum(sizes)

    def __sizeof__(self) -> int:
        return self._bytes


def _run(own: bytes, code: bytes, *inputs: Any) -> Sized:
    values = [each.value if isinstance(each, Sized) else each for each in inputs]
    return Sized(pool.alone(partial(pickle.loads(code), pickle.loads(own)), values))


class Graph:
    """Every task is `function(own, values of its inputs)`. Nothing is scattered, so the scheduler
    can make again whatever a worker takes with it.
    """

    def __init__(self, client: Client) -> None:
        self._client, self._token = client, uuid.uuid4().hex
        self._count = 0
        self._tasks: dict[Key, Any] = {}
        # The input beside which a task should run, where Dask could be in doubt.
        self._anchors: dict[Key, Future] = {}
        self._futures: list[Future] = []

    def __enter__(self) -> Graph:
        return self

    def __exit__(self, *_: object) -> None:
        # This also cancels what has not started. A traceback would keep the futures alive.
        for future in self._futures:
            future.release()

    def step(self, name: str, function: Callable[[Any, list[Any]], Any]) -> Callable[..., Key]:
        """Returns `add(own, *inputs)`, which adds a task. Inputs are keys or futures."""
        import cloudpickle

        code = cloudpickle.dumps(function)
        shared = None
        if len(code) > _LARGEST_INLINE:
            [shared] = self.start([self._add("function", (partial(bytes, code),))])

        def add(own: Any, *inputs: Key | Future) -> Key:
            run = partial(_run, cloudpickle.dumps(own))
            if shared is None:
                return self._add(name, (partial(run, code), *inputs))
            key = self._add(name, (run, shared, *inputs))
            if inputs and not isinstance(inputs[0], tuple):
                self._anchors[key] = inputs[0]
            return key

        return add

    def _add(self, name: str, task: tuple[Any, ...]) -> Key:
        self._count += 1
        key = (f"logitkit-{name}-{self._token}", self._count)
        self._tasks[key] = task
        return key

    def start(self, keys: Sequence[Key]) -> list[Future]:
        """Send the tasks added so far. The futures last until the block ends."""
        from dask.highlevelgraph import HighLevelGraph, MaterializedLayer

        layer = MaterializedLayer(self._tasks, annotations=self._placement())
        graph = HighLevelGraph({self._token: layer}, {self._token: set()})
        with _allow_large_graphs.hold():
            futures: list[Future] = self._client.get(graph, list(keys), sync=False)
        self._tasks, self._anchors = {}, {}
        self._futures += futures
        return futures

    def _placement(self) -> dict[str, Any] | None:
        """Dask would also consider the worker with the shared function, and send it the rows."""
        if not self._anchors:
            return None
        holders = self._client.who_has(list(self._anchors.values()))
        homes = {key: list(holders.get(own.key, ())) for key, own in self._anchors.items()}
        return {"workers": homes.get, "allow_other_workers": True}

    @contextmanager
    def keeping(self, futures: Sequence[Future]) -> Iterator[None]:
        """These futures outlast the graph, if the block succeeds."""
        yield
        kept = {future.key for future in futures}
        self._futures = [future for future in self._futures if future.key not in kept]

    def wait(self, futures: Sequence[Future], report: Callable[[float], None]) -> None:
        """Raises the first error to occur."""
        import distributed

        as_completed: Any = distributed.as_completed
        for done, future in enumerate(as_completed(futures, loop=self._client.loop), 1):
            if future.status in ("error", "cancelled"):
                self._client.gather([future])
            report(done / len(futures))

    def values(self, futures: Sequence[Future]) -> list[Any]:
        """Fetched from the workers, which then drop them."""
        fetched = self._client.gather(list(futures))
        for future in futures:
            future.release()
        return [each.value for each in fetched]
