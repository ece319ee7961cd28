"""Messages that name options, so that Python can print `na="?"` and the command line `--na ?`.

    raise ValueError(f"{name} is not UTF-8. Pass " + option("encoding", "cp1252") + ".")
    raise ValueError(mention("{firth} cannot go with {cluster}.", firth=True))

Join the pieces with `+`. An f-string or `str.join` would keep only Python's spelling.
"""

from __future__ import annotations

from collections.abc import Iterable
from string import Formatter
from typing import NamedTuple, Self


class Option(NamedTuple):
    """An argument's name, and the value to show with it: None for none, or `...` for any."""

    name: str
    value: object
    in_python: str


class Message(str):
    """Text as Python shows it. `parts` holds the same text with each option as data."""

    parts: tuple[str | Option, ...]

    def __new__(cls, *pieces: str | Option) -> Self:
        parts = tuple(part for piece in pieces for part in getattr(piece, "parts", [piece]))
        text = "".join(part.in_python if isinstance(part, Option) else part for part in parts)
        message = super().__new__(cls, text)
        message.parts = parts
        return message

    def __add__(self, other: str) -> Message:
        return Message(self, other)

    def __radd__(self, other: str) -> Message:
        return Message(other, self)

    def __reduce__(self) -> tuple[type[Self], tuple[str | Option, ...]]:
        return type(self), self.parts


def option(name: str, value: object = None, *, in_python: str | None = None) -> Message:
    """An option within a message. `in_python` stands in for a flag that is no argument there."""
    if in_python is None:
        shown = "..." if value is ... else repr(value)
        in_python = name if value is None else f"{name}={shown}"
    return Message(Option(name, value, in_python))


def mention(template: str, /, **values: object) -> Message:
    """A message from fixed text, never the user's, whose fields are the names of options."""
    pieces = []
    for text, name, _, _ in Formatter().parse(template):
        pieces += [text] if name is None else [text, option(name, values.get(name))]
    return Message(*pieces)


def message_of(problem: BaseException | str) -> str:
    """The text of an error or warning. Unlike `str`, this keeps its options."""
    if isinstance(problem, str):
        return problem
    return next((text for text in problem.args if isinstance(text, Message)), str(problem))


def quote(value: object) -> str:
    """Quoted, cut to a readable length, and with control characters escaped."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def quote_all(values: Iterable[object], most: int = 8) -> str:
    items = list(values)
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(quote(item) for item in items[:most]) + rest


def pluralise(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
