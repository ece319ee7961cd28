"""Lets several multi-pass algorithms share their passes over the partitions.

Such a routine is a generator, of type `Multipass`. It yields the reductions for its next pass, is
sent their values, and returns its result: `mean = yield from fold(Mean.of, operator.add)`.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any, TypeAlias

from logitkit.partitions.base import Partitions, Result


@dataclass(frozen=True)
class Reduction(ABC):
    """A request for one value that is computed from `task` of every partition."""

    task: Callable[[Any], Any]

    @staticmethod
    @abstractmethod
    def compute(partitions: Partitions[Any], reductions: Sequence[Any]) -> list[Any]:
        """The values of several reductions of this type, in the passes that one would take."""


Multipass: TypeAlias = Generator[list[Reduction], list[Any], Result]


@dataclass(frozen=True)
class _Combine(Reduction):
    combine: Callable[[Any, Any], Any]

    @staticmethod
    def compute(partitions: Partitions[Any], reductions: Sequence[_Combine]) -> list[Any]:
        tasks, combines = [r.task for r in reductions], [r.combine for r in reductions]
        return partitions.fold(
            lambda partition: [task(partition) for task in tasks],
            lambda xs, ys: [f(x, y) for f, x, y in zip(combines, xs, ys, strict=True)],
        )


def fold(
    task: Callable[[Any], Result], combine: Callable[[Result, Result], Result]
) -> Multipass[Result]:
    """`Partitions.fold`, in a shared pass."""
    values: list[Result] = yield [_Combine(task, combine)]
    return values[0]


def apply_to(view: Callable[[Any], Any], routine: Multipass[Result]) -> Multipass[Result]:
    """The same routine, reading `view(partition)` in place of each partition."""
    values: Any = None
    while True:
        try:
            reductions = routine.send(values)
        except StopIteration as stop:
            result: Result = stop.value
            return result
        values = yield [replace(r, task=partial(_compose, r.task, view)) for r in reductions]


def _compose(
    task: Callable[[Any], Result], view: Callable[[Any], Any], partition: object
) -> Result:
    return task(view(partition))


def gather(*routines: Multipass[Any]) -> Multipass[list[Any]]:
    """Run the routines in step. If several raise a ValueError, that of the first listed wins."""
    results: list[Any] = [None] * len(routines)
    due: dict[int, Any] = dict.fromkeys(range(len(routines)))
    failure = None
    while due:
        asked = {}
        for number, values in due.items():
            try:
                asked[number] = routines[number].send(values)
            except StopIteration as stop:
                results[number] = stop.value
            except ValueError as error:
                failure = error
                break
        received = iter((yield [each for own in asked.values() for each in own]) if asked else ())
        due = {number: list(islice(received, len(own))) for number, own in asked.items()}
    if failure is not None:
        raise failure
    return results


def run_passes(routine: Multipass[Result], partitions: Partitions[Any]) -> Result:
    """Run a routine over the partitions, and return its result."""
    values: Any = None
    while True:
        try:
            reductions = routine.send(values)
        except StopIteration as stop:
            result: Result = stop.value
            return result
        by_type = {
            kind: iter(kind.compute(partitions, [r for r in reductions if type(r) is kind]))
            for kind in dict.fromkeys(type(r) for r in reductions)
        }
        values = [next(by_type[type(r)]) for r in reductions]
