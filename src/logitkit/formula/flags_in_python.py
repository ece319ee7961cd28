"""The readers' messages advise command-line flags. This says how to follow them in Python."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields

from logitkit.sources import ReadOptions

_OPTIONS = {"--" + field.name.replace("_", "-"): field.name for field in fields(ReadOptions)}


def python_spelling(message: str) -> str:
    """A sentence to follow the message, with a space before it; empty if it names no flag."""
    flags = dict.fromkeys(re.findall(r"(?<![\w'\"-])--[a-z-]+", message))
    ways = []
    if options := [f"{_OPTIONS[flag]}=..." for flag in flags if flag in _OPTIONS]:
        given = " or ".join(options)
        ways.append(f"pass logitkit.sources.open_table(data, ReadOptions({given})) as the data")
    if "--categorical" in flags:
        ways.append("for --categorical, write C(column) in the formula")
    return f" In Python, {'; '.join(ways)}." if ways else ""


@contextmanager
def explaining_flags() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        if spelling := python_spelling(str(error)):
            error.add_note(spelling.strip())
        raise
