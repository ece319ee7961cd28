"""Partitions on a Dask cluster, where each pass is a graph of tasks."""

from __future__ import annotations

import math
import pickle
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial, reduce
from itertools import pairwise
from operator import itemgetter
from types import SimpleNamespace
from typing import Any, NamedTuple, NoReturn, TypeAlias

from logitkit.partitions import threads
from logitkit.partitions.base import Other, Partition, Partitions, Result
from logitkit.partitions.budget import Budget
from logitkit.partitions.connection import Client, find_client, override_dask
from logitkit.partitions.disk import Spool, Streamed, free_on_error
from logitkit.partitions.progress import start_pass

# A `distributed.Future`, and the name of a task within a graph.
Future: TypeAlias = Any
Key: TypeAlias = tuple[str, int]

# A larger function travels to each worker once, not with every task.
_LARGEST_INLINE = 64 * 2**10
# The warning advises against rows in a graph; what is large here is a model.
_allow_large_graphs = override_dask({"distributed.admin.large-graph-warning-threshold": "1TB"})
# How many results are combined in one place, and so the most that the client holds in a pass.
_FAN_IN = 8


class _Recipe(NamedTuple):
    """What one partition is made from: a small value of its own, and futures on the workers."""

    own: Any
    inputs: tuple[Future, ...]


class Distributed(Partitions[Partition]):
    """Partitions on a Dask cluster, each computed as `make(own, input values)` from its recipe.

    `map` composes its function into `make`, so that a pass takes one task per partition.
    """

    def __init__(
        self,
        client: Client,
        make: Callable[[Any, list[Any]], Partition],
        recipes: Sequence[_Recipe],
        partition_bytes: int | None,
    ) -> None:
        self._client, self._make, self._recipes = client, make, recipes
        self.partition_bytes = partition_bytes

    @staticmethod
    def of(
        loaders: Sequence[Callable[[], Other]],
        client: Client | None = None,
        check: Callable[[], None] = lambda: None,
    ) -> Partitions[Other]:
        """Partitions that the workers load in each pass, or this process if there is no client.

        A worker calls `check` before each loader.
        """

        def make(load: Callable[[], Other], _: object) -> Other:
            check()
            return load()

        budget = Budget.of(None)
        if (client := find_client(client)) is None:
            return Streamed.of(loaders, budget)
        recipes = [_Recipe(load, ()) for load in loaders]
        return Distributed(client, make, recipes, budget.partition_bytes)

    @staticmethod
    def of_collection(delayeds: Iterable[Any], client: Client | None = None) -> Partitions[Any]:
        """A partition for each of Dask's delayed objects; see `Stored`."""
        return Stored(delayeds, client).partitions()

    def __reduce__(self) -> NoReturn:
        raise TypeError("Partitions on a cluster cannot be pickled, so no task may refer to them.")

    def __len__(self) -> int:
        return len(self._recipes)

    def map(self, change: Callable[[Partition], Other]) -> Partitions[Other]:
        return self._derive(self._compose(change), self._recipes)

    def zip(self, other: Partitions[Other]) -> Partitions[tuple[Partition, Other]]:
        assert isinstance(other, Distributed)
        first, second = self._make, other._make

        def make(own: Any, inputs: list[Any]) -> tuple[Partition, Other]:
            left, right, cut = own
            return first(left, inputs[:cut]), second(right, inputs[cut:])

        recipes = [
            _Recipe((left.own, right.own, len(left.inputs)), left.inputs + right.inputs)
            for left, right in zip(self._recipes, other._recipes, strict=True)
        ]
        return self._derive(make, recipes)

    def with_values(self, values: Sequence[Other]) -> Partitions[tuple[Partition, Other]]:
        return self.zip(self._derive(lambda own, _: own, [_Recipe(value, ()) for value in values]))

    def select(self, numbers: Sequence[int]) -> Partitions[Partition]:
        return self._derive(self._make, [self._recipes[number] for number in numbers])

    def results(self, task: Callable[[Partition], Result]) -> Iterator[Result]:
        report, done = start_pass(), 0
        # Enough to keep the workers busy, yet not to fill them when the reader is slow.
        wave = max(_FAN_IN, 2 * sum(self._client.nthreads().values()))
        waves = (self._recipes[start : start + wave] for start in range(0, len(self), wave))
        pending: deque[Future] = deque()
        with _Graph(self._client) as graph:
            add = graph.step("pass", self._compose(task))
            while done < len(self):
                if len(pending) <= wave and (recipes := next(waves, None)):
                    pending += graph.start([add(own, *inputs) for own, inputs in recipes])
                    continue
                for value in graph.values([pending.popleft() for _ in list(pending)[:_FAN_IN]]):
                    report((done := done + 1) / len(self))
                    yield value

    def each(self, task: Callable[[Partition], Result]) -> list[Result]:
        with _Graph(self._client) as graph:
            futures = graph.start(self._tasks(graph, "pass", task))
            graph.wait(futures)
            return graph.values(futures)

    def fold(
        self, task: Callable[[Partition], Result], combine: Callable[[Result, Result], Result]
    ) -> Result:
        """A tree reduction, whose shape and rounding depend only on the number of partitions."""
        with _Graph(self._client) as graph:
            join = graph.step("combine", lambda _, results: reduce(combine, results))
            futures = graph.start(_build_tree(self._tasks(graph, "pass", task), join))
            graph.wait(futures)
            result: Result = reduce(combine, graph.values(futures))
            return result

    def persist(
        self, note: Callable[[Partition], Result]
    ) -> tuple[Partitions[Partition], list[Result]]:
        with _Graph(self._client) as graph:
            add_note = graph.step("note", lambda _, inputs: note(inputs[0]))
            keys = self._tasks(graph, "partition", lambda partition: partition)
            futures = graph.start(keys + [add_note(None, key) for key in keys])
            partitions, notes = futures[: len(self)], futures[len(self) :]
            graph.wait(notes)
            noted = graph.values(notes)
            return self._hold(graph, partitions), noted

    def shuffle(
        self, split: Callable[[Partition], Sequence[Other]], count: int
    ) -> Partitions[list[Other]]:
        with _Graph(self._client) as graph:
            # A task for each piece, so that only the piece travels.
            piece = graph.step("piece", lambda number, inputs: inputs[0][number])
            group = graph.step("group", lambda _, pieces: pieces)
            splits = self._tasks(graph, "split", split)
            groups = graph.start(
                [group(None, *(piece(number, key) for key in splits)) for number in range(count)]
            )
            graph.wait(groups)
            return self._hold(graph, groups)

    def _derive(self, make: Callable[..., Other], recipes: Sequence[_Recipe]) -> Partitions[Other]:
        return Distributed(self._client, make, recipes, self.partition_bytes)

    def _hold(self, graph: _Graph, futures: Sequence[Future]) -> Partitions[Any]:
        graph.keep(futures)
        return self._derive(lambda _, inputs: inputs[0], [_Recipe(None, (f,)) for f in futures])

    def _compose(self, change: Callable[[Partition], Other]) -> Callable[[Any, list[Any]], Other]:
        make = self._make
        return lambda own, inputs: change(make(own, inputs))

    def _tasks(self, graph: _Graph, name: str, task: Callable[[Partition], Any]) -> list[Key]:
        add = graph.step(name, self._compose(task))
        return [add(own, *inputs) for own, inputs in self._recipes]


class Stored:
    """The values of Dask's delayed objects, kept on the workers or, with no client, on disk.

    They are computed once and together: a shuffle is costly, and orders the rows differently each
    time. For that reason, what belongs together (X and y) must be stored in one call.
    A persisted collection must outlive the call, as its delayed objects do not hold its data.
    """

    def __init__(self, delayeds: Iterable[Any], client: Client | None = None) -> None:
        from dask.highlevelgraph import HighLevelGraph

        self._budget, self._client, delayeds = Budget.of(None), find_client(client), list(delayeds)
        if self._client is None:
            self._values = _compute_to_disk(delayeds)
        else:
            graph = HighLevelGraph.merge(*(each.dask for each in delayeds))
            self._values = self._client.get(graph, [each.key for each in delayeds], sync=False)

    def partitions(self) -> Partitions[Any]:
        return self.grouped([[number] for number in range(len(self._values))]).map(itemgetter(0))

    def grouped(self, groups: Iterable[Iterable[int]]) -> Partitions[list[Any]]:
        """A partition per group, listing the values with its numbers. Put the largest first."""
        members = [tuple(self._values[number] for number in group) for group in groups]
        if self._client is None:
            loaders: list[Any] = [partial(list, own) for own in members]
            return Streamed.of(loaders, self._budget).map(lambda own: [load() for load in own])
        recipes = [_Recipe(None, own) for own in members]
        return Distributed(self._client, lambda _, own: own, recipes, self._budget.partition_bytes)


def _build_tree(keys: list[Key], join: Callable[..., Key]) -> list[Key]:
    """At most `_FAN_IN` tasks, each of which combines a run of the keys."""
    if len(keys) <= _FAN_IN:
        return keys
    count = min(_FAN_IN, math.ceil(len(keys) / _FAN_IN))
    cuts = pairwise(len(keys) * number // count for number in range(count + 1))
    return [join(None, *_build_tree(keys[start:stop], join)) for start, stop in cuts]


def _compute_to_disk(delayeds: list[Any]) -> list[Callable[[], Any]]:
    """Compute the values into a temporary file, freeing each once written. Returns loaders."""
    from dask.base import compute
    from dask.delayed import delayed

    report = start_pass()
    with free_on_error():
        store = delayed(Spool().add, pure=False)
        loaders = compute(*map(store, delayeds), scheduler="threads")
    report(1.0)
    return list(loaders)


class _Graph:
    """Builds, submits and releases the tasks of one pass.

    Every task is `function(own, values of its inputs)`. Nothing is scattered, so the scheduler can
    recompute whatever is lost with a worker.
    """

    def __init__(self, client: Client) -> None:
        self._client, self._token = client, uuid.uuid4().hex
        self._count = 0
        self._tasks: dict[Key, Any] = {}
        # The input beside which a task should run, where Dask could be in doubt.
        self._anchors: dict[Key, Future] = {}
        self._futures: list[Future] = []

    def __enter__(self) -> _Graph:
        return self

    def __exit__(self, *_: object) -> None:
        # This also cancels what has not started. A traceback would keep the futures alive.
        for future in self._futures:
            future.release()

    def step(self, name: str, function: Callable[[Any, list[Any]], Any]) -> Callable[..., Key]:
        """Return `add(own, *inputs)`, which adds a task of `function`. Inputs: keys or futures."""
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
        """Pin tasks to their rows, which Dask might else send to the shared function's worker."""
        if not self._anchors:
            return None
        holders = self._client.who_has(list(self._anchors.values()))
        homes = {key: list(holders.get(own.key, ())) for key, own in self._anchors.items()}
        return {"workers": homes.get, "allow_other_workers": True}

    def keep(self, futures: Sequence[Future]) -> None:
        """Let these futures outlast the graph."""
        kept = {future.key for future in futures}
        self._futures = [future for future in self._futures if future.key not in kept]

    def wait(self, futures: Sequence[Future]) -> None:
        """Wait for the futures, reporting them as a pass, and raise the first error to occur."""
        from distributed import as_completed

        report = start_pass()
        for done, future in enumerate(as_completed(futures, loop=self._client.loop), 1):
            if future.status in ("error", "cancelled"):
                self._client.gather([future])
            report(done / len(futures))

    def values(self, futures: Sequence[Future]) -> list[Any]:
        """Fetch the results from the workers, which then drop them."""
        fetched = self._client.gather(list(futures))
        for future in futures:
            future.release()
        return [each.value for each in fetched]


class _Sized:
    """A task's value with its size in bytes.

    Dask decides by size what to spill and what to move, and takes an object of an unknown class for
    a few dozen bytes.
    """

    def __init__(self, value: Any) -> None:
        import cloudpickle

        self.value, self._bytes = value, 0

        def count(data: Any) -> None:
            self._bytes += memoryview(data).nbytes

        cloudpickle.dump(value, SimpleNamespace(write=count), protocol=5, buffer_callback=count)

    def __sizeof__(self) -> int:
        return self._bytes


def _run(own: bytes, code: bytes, *inputs: Any) -> _Sized:
    values = [each.value if isinstance(each, _Sized) else each for each in inputs]
    return _Sized(threads.run_alone(partial(pickle.loads(code), pickle.loads(own)), values))
