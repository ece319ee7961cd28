"""`Partitions`, the interface to partitioned data, and its implementation in memory."""

from __future__ import annotations

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import Generic, TypeVar

Partition = TypeVar("Partition", covariant=True)
Other = TypeVar("Other")
Result = TypeVar("Result")


class Partitions(ABC, Generic[Partition]):
    """A sequence of partitions with map and reduce, in memory, on disk or on a cluster.

    The functions passed in may run later, again, on any thread or in another process. So they must
    be pure, must not write into a partition, and should refer to nothing large. Outside memory,
    each call that returns results is a pass over all the partitions.
    """

    # The most bytes in a partition, or in a sample or group drawn from all; None if in memory.
    partition_bytes: int | None = None
    # Whether persisted partitions stay in some machine's memory, so that a pass reads no disk.
    is_resident = True

    @property
    def in_memory(self) -> bool:
        return self.partition_bytes is None

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def map(self, change: Callable[[Partition], Other]) -> Partitions[Other]:
        """Apply `change` to each partition: at once in memory, and elsewhere anew in every pass."""

    @abstractmethod
    def zip(self, other: Partitions[Other]) -> Partitions[tuple[Partition, Other]]:
        """Pair each partition with that of `other`, which is of the same kind and length."""

    @abstractmethod
    def with_values(self, values: Sequence[Other]) -> Partitions[tuple[Partition, Other]]:
        """Pair each partition with a small value, such as its number or its first row."""

    @abstractmethod
    def select(self, numbers: Sequence[int]) -> Partitions[Partition]:
        """The partitions with these ascending numbers."""

    @abstractmethod
    def results(self, task: Callable[[Partition], Result]) -> Iterator[Result]:
        """Yield `task` of each partition in turn, holding only a few results at once."""

    @abstractmethod
    def persist(
        self, note: Callable[[Partition], Result]
    ) -> tuple[Partitions[Partition], list[Result]]:
        """Compute the partitions once, and store them for as long as they are referred to.

        Also returns a small `note` on each, from the same pass.
        """

    @abstractmethod
    def shuffle(
        self, split: Callable[[Partition], Sequence[Other]], count: int
    ) -> Partitions[list[Other]]:
        """Cut each partition into `count` pieces by `split`. Group k lists every piece k."""

    def each(self, task: Callable[[Partition], Result]) -> list[Result]:
        """`task` of every partition, as a list."""
        return list(self.results(task))

    def fold(
        self, task: Callable[[Partition], Result], combine: Callable[[Result, Result], Result]
    ) -> Result:
        """Reduce the results in order. `combine` is associative and changes neither argument."""
        return reduce(combine, self.results(task))

    def total(self, task: Callable[[Partition], Result]) -> Result:
        """The sum of `task` over the partitions."""
        add: Callable[[Result, Result], Result] = operator.add
        return self.fold(task, add)

    def whole(self) -> Partition:
        """The only partition, of data that are held in memory."""
        raise TypeError("These data are not in memory as one partition.")


class InMemory(Partitions[Partition]):
    """Partitions in a list. Data that fit in memory are usually just one."""

    def __init__(self, partitions: Sequence[Partition]) -> None:
        self._partitions = partitions

    def __len__(self) -> int:
        return len(self._partitions)

    def map(self, change: Callable[[Partition], Other]) -> Partitions[Other]:
        return InMemory([change(partition) for partition in self._partitions])

    def zip(self, other: Partitions[Other]) -> Partitions[tuple[Partition, Other]]:
        assert isinstance(other, InMemory)
        return self.with_values(other._partitions)

    def with_values(self, values: Sequence[Other]) -> Partitions[tuple[Partition, Other]]:
        return InMemory(list(zip(self._partitions, values, strict=True)))

    def select(self, numbers: Sequence[int]) -> Partitions[Partition]:
        return InMemory([self._partitions[number] for number in numbers])

    def results(self, task: Callable[[Partition], Result]) -> Iterator[Result]:
        return map(task, self._partitions)

    def persist(
        self, note: Callable[[Partition], Result]
    ) -> tuple[Partitions[Partition], list[Result]]:
        return self, self.each(note)

    def shuffle(
        self, split: Callable[[Partition], Sequence[Other]], count: int
    ) -> Partitions[list[Other]]:
        pieces = self.each(split)
        return InMemory([[own[number] for own in pieces] for number in range(count)])

    def whole(self) -> Partition:
        return self._partitions[0] if len(self._partitions) == 1 else super().whole()
