"""Partitions streamed from files, and the temporary file in which a pass can store them."""

from __future__ import annotations

import mmap
import pickle
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import partial
from io import FileIO
from typing import Any, TypeAlias

from logitkit.partitions import threads
from logitkit.partitions.base import Other, Partition, Partitions, Result
from logitkit.partitions.budget import Budget
from logitkit.partitions.progress import start_pass

_ALIGNMENT = 64
# Each mapping takes a file descriptor, so small records are read instead.
_LEAST_MAPPED = 2**20

_closers: ContextVar[list[Callable[[], object]]] = ContextVar("closers")


Loader: TypeAlias = Callable[[], Partition]


class Streamed(Partitions[Partition]):
    """Partitions that are loaded anew in each pass, a few at a time, within a memory budget.

    `loaders()` starts a pass. It is iterated on the caller's thread, and gives `count` functions
    that each load a partition, on any thread.
    """

    is_resident = False

    def __init__(
        self, loaders: Callable[[], Iterable[Loader[Partition]]], count: int, budget: Budget
    ) -> None:
        self._loaders, self._count, self.budget = loaders, count, budget
        self.partition_bytes = budget.partition_bytes

    @classmethod
    def of(cls, loaders: Sequence[Loader[Other]], budget: Budget) -> Streamed[Other]:
        return Streamed(lambda: loaders, len(loaders), budget)

    def __len__(self) -> int:
        return self._count

    def map(self, change: Callable[[Partition], Other]) -> Partitions[Other]:
        def compose(load: Loader[Partition]) -> Loader[Other]:
            return lambda: change(load())

        return Streamed(lambda: map(compose, self._loaders()), self._count, self.budget)

    def zip(self, other: Partitions[Other]) -> Partitions[tuple[Partition, Other]]:
        assert isinstance(other, Streamed)

        def loaders() -> Iterator[Loader[tuple[Partition, Other]]]:
            for first, second in zip(self._loaders(), other._loaders(), strict=True):
                yield partial(lambda first, second: (first(), second()), first, second)

        return Streamed(loaders, self._count, self.budget)

    def with_values(self, values: Sequence[Other]) -> Partitions[tuple[Partition, Other]]:
        loaders = [partial(values.__getitem__, k) for k in range(len(values))]
        return self.zip(self.of(loaders, self.budget))

    def select(self, numbers: Sequence[int]) -> Partitions[Partition]:
        wanted = set(numbers)

        def loaders() -> Iterator[Loader[Partition]]:
            return (load for number, load in enumerate(self._loaders()) if number in wanted)

        return Streamed(loaders, len(wanted), self.budget)

    def results(self, task: Callable[[Partition], Result]) -> Iterator[Result]:
        report = start_pass()
        results = threads.stream(
            lambda load: task(load()), self._loaders(), self.budget.partitions_at_once
        )
        for done, result in enumerate(results, 1):
            report(done / self._count)
            yield result

    def persist(
        self, note: Callable[[Partition], Result]
    ) -> tuple[Partitions[Partition], list[Result]]:
        stored = self._store_each(lambda spool, partition: (note(partition), spool.add(partition)))
        return self.of([load for _, load in stored], self.budget), [own for own, _ in stored]

    def shuffle(
        self, split: Callable[[Partition], Sequence[Other]], count: int
    ) -> Partitions[list[Other]]:
        stored = self._store_each(
            lambda spool, partition: [spool.add(piece) for piece in split(partition)]
        )

        def group(number: int) -> list[Other]:
            return [loaders[number]() for loaders in stored]

        return self.of([partial(group, number) for number in range(count)], self.budget)

    def _store_each(self, store: Callable[[Spool, Partition], Result]) -> list[Result]:
        with free_on_error():
            return self.each(partial(store, Spool()))


class Spool:
    """A temporary store of objects, whose arrays are mapped back into memory without a copy.

    Its files have no names, so no one else can open them, and they go with its last reference or
    with the process, however that ends. Each thread that writes has a file of its own.
    """

    def __init__(self) -> None:
        self._files = ExitStack()
        self.close = weakref.finalize(self, self._files.close)
        _closers.get([]).append(self.close)
        self._idle = [self._new_file()]

    def _new_file(self) -> _File:
        with name_disk_errors():
            file = tempfile.TemporaryFile(prefix="logitkit-", buffering=0)  # noqa: SIM115
        return _File(self._files.enter_context(file))

    def add(self, value: Other) -> Callable[[], Other]:
        """Store the value, and return the function that loads it, with read-only arrays."""
        buffers: list[pickle.PickleBuffer] = []
        head = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
        try:
            file = self._idle.pop()
        except IndexError:
            file = self._new_file()
        start, spans = file.append([memoryview(head), *(buffer.raw() for buffer in buffers)])
        self._idle.append(file)
        return partial(self._load, file, start, spans)

    def _load(self, file: _File, start: int, spans: list[slice]) -> Any:
        record = file.read(start, spans[-1].stop)
        return pickle.loads(record[spans[0]], buffers=[record[span] for span in spans[1:]])


class _File:
    def __init__(self, file: FileIO) -> None:
        self._file, self._lock, self._end = file, threading.Lock(), 0

    def append(self, pieces: list[memoryview]) -> tuple[int, list[slice]]:
        """Write a record. Returns where it starts, and where each piece lies within it."""
        spans, length = [], 0
        with self._lock, name_disk_errors():
            start = self._end
            for data in pieces:
                first = _round_up(length, _ALIGNMENT) if len(data) else length
                spans.append(slice(first, length := first + len(data)))
                self._file.seek(start + first)
                while data := data[self._file.write(data) :]:
                    pass
            self._end = _round_up(start + length, _ALIGNMENT)
        return start, spans

    def read(self, start: int, length: int) -> memoryview:
        lead, access = start % mmap.ALLOCATIONGRANULARITY, mmap.ACCESS_READ
        # On Windows, mapping moves the file's position too.
        with self._lock:
            if length < _LEAST_MAPPED:
                self._file.seek(start)
                return memoryview(self._file.read(length))
            descriptor = self._file.fileno()
            pages = mmap.mmap(descriptor, lead + length, access=access, offset=start - lead)
        return memoryview(pages)[lead:]


def _round_up(position: int, unit: int) -> int:
    return -(-position // unit) * unit


@contextmanager
def free_on_error() -> Iterator[None]:
    """Close the spools made in a block that fails. A notebook's traceback would keep them open."""
    made: list[Callable[[], object]] = []
    token = _closers.set(made)
    try:
        yield
    except BaseException:
        for close in made:
            close()
        raise
    finally:
        _closers.reset(token)
        _closers.get([]).extend(made)


@contextmanager
def name_disk_errors() -> Iterator[None]:
    """Turn a failure to write a temporary file into an error that says what to do."""
    try:
        yield
    except OSError as error:
        raise ValueError(
            f"Cannot write a temporary file in {tempfile.gettempdir()}: {error.strerror or error}. "
            "Free some disk space there, or set TMPDIR to a folder that has more."
        ) from None
