"""What can be asked of a sequence of parts, wherever they are."""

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
    """Code written against this runs in memory, within a budget and on a cluster alike.

    The functions passed in may run later, again, on any thread or in another process. So they
    must be pure, must not write into a part, and should refer to nothing large. Outside memory,
    each call that returns results is a pass over all the parts.
    """

    # How large a part may be, and so a sample or a group drawn from all; None if in memory.
    partition_bytes: int | None = None
    # Whether kept parts stay in some machine's memory, so that a pass reads no disk.
    is_resident = True

    @property
    def in_memory(self) -> bool:
        return self.partition_bytes is None

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def map(self, change: Callable[[Partition], Other]) -> Partitions[Other]:
        """In memory this is done at once; elsewhere, anew in every pass."""

    @abstractmethod
    def zip(self, other: Partitions[Other]) -> Partitions[tuple[Partition, Other]]:
        """With parts of the same kind and number."""

    @abstractmethod
    def with_values(self, values: Sequence[Other]) -> Partitions[tuple[Partition, Other]]:
        """With a small value for each part, such as its number or its first row."""

    @abstractmethod
    def select(self, numbers: Sequence[int]) -> Partitions[Partition]:
        """The parts with these ascending numbers."""

    @abstractmethod
    def results(self, task: Callable[[Partition], Result]) -> Iterator[Result]:
        """`task` of each part in turn, with only a few results held at once."""

    @abstractmethod
    def persist(
        self, note: Callable[[Partition], Result]
    ) -> tuple[Partitions[Partition], list[Result]]:
        """The same parts, made once and stored for as long as they are referred to, and a small
        `note` on each from the same pass.
        """

    @abstractmethod
    def shuffle(
        self, split: Callable[[Partition], Sequence[Other]], count: int
    ) -> Partitions[list[Other]]:
        """`split` cuts each part into `count` pieces; new part k lists every part's piece k."""

    def each(self, task: Callable[[Partition], Result]) -> list[Result]:
        return list(self.results(task))

    def fold(
        self, task: Callable[[Partition], Result], combine: Callable[[Result, Result], Result]
    ) -> Result:
        """The results combined in order. `combine` is associative and changes neither argument."""
        return reduce(combine, self.results(task))

    def total(self, task: Callable[[Partition], Result]) -> Result:
        add: Callable[[Result, Result], Result] = operator.add
        return self.fold(task, add)

    def whole(self) -> Partition:
        """The only part, of data that are held in memory."""
        raise TypeError("These data are not in memory as one part.")


class InMemory(Partitions[Partition]):
    def __init__(self, parts: Sequence[Partition]) -> None:
        self._parts = parts

    def __len__(self) -> int:
        return len(self._parts)

    def map(self, change: Callable[[Partition], Other]) -> Partitions[Other]:
        return InMemory([change(part) for part in self._parts])

    def zip(self, other: Partitions[Other]) -> Partitions[tuple[Partition, Other]]:
        assert isinstance(other, InMemory)
        return self.with_values(other._parts)

    def with_values(self, values: Sequence[Other]) -> Partitions[tuple[Partition, Other]]:
        return InMemory(list(zip(self._parts, values, strict=True)))

    def select(self, numbers: Sequence[int]) -> Partitions[Partition]:
        return InMemory([self._parts[number] for number in numbers])

    def results(self, task: Callable[[Partition], Result]) -> Iterator[Result]:
        return map(task, self._parts)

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
        return self._parts[0] if len(self._parts) == 1 else super().whole()
