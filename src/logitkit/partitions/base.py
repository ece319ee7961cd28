"""What can be asked of a sequence of parts, wherever they are."""

from __future__ import annotations

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import Generic, TypeVar

Part = TypeVar("Part", covariant=True)
Other = TypeVar("Other")
Result = TypeVar("Result")


class Parts(ABC, Generic[Part]):
    """Code written against this runs in memory, within a budget and on a cluster alike.

    The functions passed in may run later, again, on any thread or in another process. So they
    must be pure, must not write into a part, and should refer to nothing large. Outside memory,
    each call that returns results is a pass over all the parts.
    """

    # How large a part may be, and so a sample or a group drawn from all; None if in memory.
    part_bytes: int | None = None
    # Whether kept parts stay in some machine's memory, so that a pass reads no disk.
    is_resident = True

    @property
    def in_memory(self) -> bool:
        return self.part_bytes is None

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def map(self, change: Callable[[Part], Other]) -> Parts[Other]:
        """In memory this is done at once; elsewhere, anew in every pass."""

    @abstractmethod
    def zip(self, other: Parts[Other]) -> Parts[tuple[Part, Other]]:
        """With parts of the same kind and number."""

    @abstractmethod
    def beside(self, values: Sequence[Other]) -> Parts[tuple[Part, Other]]:
        """With a small value for each part, such as its number or its first row."""

    @abstractmethod
    def picked(self, numbers: Sequence[int]) -> Parts[Part]:
        """The parts with these ascending numbers."""

    @abstractmethod
    def results(self, task: Callable[[Part], Result]) -> Iterator[Result]:
        """`task` of each part in turn, with only a few results held at once."""

    @abstractmethod
    def kept(self, note: Callable[[Part], Result]) -> tuple[Parts[Part], list[Result]]:
        """The same parts, made once and stored for as long as they are referred to, and a small
        `note` on each from the same pass.
        """

    @abstractmethod
    def regrouped(self, split: Callable[[Part], Sequence[Other]], count: int) -> Parts[list[Other]]:
        """`split` cuts each part into `count` pieces; new part k lists every part's piece k."""

    def each(self, task: Callable[[Part], Result]) -> list[Result]:
        return list(self.results(task))

    def fold(
        self, task: Callable[[Part], Result], combine: Callable[[Result, Result], Result]
    ) -> Result:
        """The results combined in order. `combine` is associative and changes neither argument."""
        return reduce(combine, self.results(task))

    def total(self, task: Callable[[Part], Result]) -> Result:
        add: Callable[[Result, Result], Result] = operator.add
        return self.fold(task, add)

    def whole(self) -> Part:
        """The only part, of data that are held in memory."""
        raise TypeError("These data are not in memory as one part.")


class Held(Parts[Part]):
    def __init__(self, parts: Sequence[Part]) -> None:
        self._parts = parts

    def __len__(self) -> int:
        return len(self._parts)

    def map(self, change: Callable[[Part], Other]) -> Parts[Other]:
        return Held([change(part) for part in self._parts])

    def zip(self, other: Parts[Other]) -> Parts[tuple[Part, Other]]:
        assert isinstance(other, Held)
        return self.beside(other._parts)

    def beside(self, values: Sequence[Other]) -> Parts[tuple[Part, Other]]:
        return Held(list(zip(self._parts, values, strict=True)))

    def picked(self, numbers: Sequence[int]) -> Parts[Part]:
        return Held([self._parts[number] for number in numbers])

    def results(self, task: Callable[[Part], Result]) -> Iterator[Result]:
        return map(task, self._parts)

    def kept(self, note: Callable[[Part], Result]) -> tuple[Parts[Part], list[Result]]:
        return self, self.each(note)

    def regrouped(self, split: Callable[[Part], Sequence[Other]], count: int) -> Parts[list[Other]]:
        pieces = self.each(split)
        return Held([[own[number] for own in pieces] for number in range(count)])

    def whole(self) -> Part:
        return self._parts[0] if len(self._parts) == 1 else super().whole()
