"""The commands' output. Results go to standard output and all else to standard error."""

import io
import json
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TextIO

from logitkit.terminal import escape_controls, get_console, measure_width


def show(text: str = "") -> None:
    """Print a result."""
    _write(text, sys.stdout)


def say(text: str) -> None:
    """Print a note, a warning or an error."""
    _write(text, sys.stderr)


def show_json(record: object) -> None:
    """Print a record. JSON has no NaN or infinity, so they become null."""
    loose = json.dumps(record, default=lambda number: number.tolist())
    show(json.dumps(json.loads(loose, parse_constant=lambda _: None), indent=2))


@contextmanager
def working(activity: str, remark: Callable[[], str] = str) -> Iterator[None]:
    """Show a spinner while the block runs, if a terminal is there to see it.

    `remark` is asked at each turn for words to add.
    """
    if not sys.stderr.isatty():
        yield
        return
    from rich.live import Live
    from rich.spinner import Spinner
    from rich.text import Text

    spinner = Spinner("dots")

    def turn() -> Spinner:
        spinner.update(text=Text(escape_controls(activity + remark())))
        return spinner

    with Live(get_renderable=turn, console=get_console(), transient=True, redirect_stdout=False):
        yield


class EscapingStream(io.BytesIO):
    """A byte stream that passes whole lines of UTF-8 to a terminal, with controls escaped."""

    def __init__(self, terminal: TextIO) -> None:
        self._terminal = terminal

    def write(self, lines: Any, /) -> int:
        _write(bytes(lines).decode(), self._terminal, end="")
        return len(lines)


def _write(text: str, stream: TextIO, end: str = "\n") -> None:
    encoding = stream.encoding or "utf-8"
    text = escape_controls(text, only_active=True)
    print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, end=end)
    stream.flush()


def format_table(headings: list[str], rows: Iterable[list[str]]) -> str:
    """Lay out columns of text, the first to the left and the others to the right."""
    lines = [[*map(escape_controls, own)] for own in (headings, *rows)]
    widths = [max(map(measure_width, own)) for own in zip(*lines, strict=True)]

    def pad(cells: list[str]) -> str:
        first, *rest = (" " * (w - measure_width(c)) for c, w in zip(cells, widths, strict=True))
        return "  ".join([cells[0] + first, *map(str.__add__, rest, cells[1:])]).rstrip()

    return "\n".join(map(pad, lines))
