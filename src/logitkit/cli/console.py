"""Results go to standard output, and everything else to standard error, always as plain text."""

import io
import json
import math
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TextIO

WIDTH = 80
# Control characters, which start escape sequences, and the marks that reorder a line.
_ACTIVE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def show(text: str = "") -> None:
    _write(text, sys.stdout)


def say(text: str) -> None:
    _write(text, sys.stderr)


def show_json(record: object) -> None:
    show(json.dumps(_strict(record), indent=2, allow_nan=False))


@contextmanager
def working(activity: str, remark: Callable[[], str] = str) -> Iterator[None]:
    """A spinner while the block runs, if a terminal is there to see it.

    `remark` is asked at each turn for words to add.
    """
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.live import Live
    from rich.spinner import Spinner
    from rich.text import Text

    spinner = Spinner("dots")

    def turn() -> Spinner:
        spinner.update(text=Text(_inert(activity + remark())))
        return spinner

    console = Console(stderr=True, markup=False, highlight=False, emoji=False)
    with Live(get_renderable=turn, console=console, transient=True, redirect_stdout=False):
        yield


class InertBytes(io.BytesIO):
    """Passes whole lines of UTF-8 on to a terminal as plain text, and keeps nothing."""

    def __init__(self, terminal: TextIO) -> None:
        self._terminal = terminal

    def write(self, lines: Any, /) -> int:
        _write(bytes(lines).decode(), self._terminal, end="")
        return len(lines)


def _write(text: str, stream: TextIO, end: str = "\n") -> None:
    encoding = stream.encoding or "utf-8"
    print(_inert(text).encode(encoding, "backslashreplace").decode(encoding), file=stream, end=end)
    stream.flush()


def _inert(text: str) -> str:
    return _ACTIVE.sub(lambda match: ascii(match[0])[1:-1], text)


def _strict(value: object) -> object:
    """JSON has no NaN or infinity: they become null."""
    if isinstance(value, dict):
        return {str(key): _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    if hasattr(value, "tolist"):
        return _strict(value.tolist())
    return None if isinstance(value, float) and not math.isfinite(value) else value
