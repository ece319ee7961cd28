"""Lets routines that each need several passes share them.

An inquiry is a generator. It yields the questions for its next pass, is sent their answers, and
returns its result: `mean = yield from folded(Mean.of, operator.add)`.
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
    task: Callable[[Any], Any]

    @staticmethod
    @abstractmethod
    def answers(parts: Partitions[Any], questions: Sequence[Any]) -> list[Any]:
        """To several questions of this type, in the passes that one would take."""


Multipass: TypeAlias = Generator[list[Reduction], list[Any], Result]


@dataclass(frozen=True)
class _Combine(Reduction):
    combine: Callable[[Any, Any], Any]

    @staticmethod
    def answers(parts: Partitions[Any], questions: Sequence[_Combine]) -> list[Any]:
        tasks, combines = [q.task for q in questions], [q.combine for q in questions]
        return parts.fold(
            lambda part: [task(part) for task in tasks],
            lambda xs, ys: [f(x, y) for f, x, y in zip(combines, xs, ys, strict=True)],
        )


def fold(
    task: Callable[[Any], Result], combine: Callable[[Result, Result], Result]
) -> Multipass[Result]:
    """`Partitions.fold`, in a shared pass."""
    answers: list[Result] = yield [_Combine(task, combine)]
    return answers[0]


def apply_to(view: Callable[[Any], Any], inquiry: Multipass[Result]) -> Multipass[Result]:
    """The inquiry, made of `view(part)` in place of each part."""
    answers: Any = None
    while True:
        try:
            questions = inquiry.send(answers)
        except StopIteration as stop:
            result: Result = stop.value
            return result
        answers = yield [replace(q, task=partial(_of_view, q.task, view)) for q in questions]


def _of_view(task: Callable[[Any], Result], view: Callable[[Any], Any], part: object) -> Result:
    return task(view(part))


def gather(*inquiries: Multipass[Any]) -> Multipass[list[Any]]:
    """The results of them all. Of those that raise a ValueError, the first listed is heard."""
    results: list[Any] = [None] * len(inquiries)
    due: dict[int, Any] = dict.fromkeys(range(len(inquiries)))
    failure = None
    while due:
        asked = {}
        for number, answers in due.items():
            try:
                asked[number] = inquiries[number].send(answers)
            except StopIteration as stop:
                results[number] = stop.value
            except ValueError as error:
                failure = error
                break
        heard = iter((yield [q for own in asked.values() for q in own]) if asked else ())
        due = {number: list(islice(heard, len(own))) for number, own in asked.items()}
    if failure is not None:
        raise failure
    return results


def run_passes(inquiry: Multipass[Result], parts: Partitions[Any]) -> Result:
    answers: Any = None
    while True:
        try:
            questions = inquiry.send(answers)
        except StopIteration as stop:
            result: Result = stop.value
            return result
        by_type = {
            kind: iter(kind.answers(parts, [q for q in questions if type(q) is kind]))
            for kind in dict.fromkeys(type(q) for q in questions)
        }
        answers = [next(by_type[type(q)]) for q in questions]
