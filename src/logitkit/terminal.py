"""Text for a terminal: escapes, widths, and the console on which progress is drawn.

Rich is imported only where it is needed, so that plain output starts quickly.
"""

import re
import unicodedata
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console

WIDTH = 80
# Control characters but tab and newline, which start escape sequences; marks that reorder a line.
_ACTIVE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_UNUSUAL = re.compile(r"[^ -~]")


def escape_controls(text: str, *, only_active: bool = False) -> str:
    """Write out unprintable characters as escapes, so that no terminal or browser obeys them.

    `only_active` is for whole output: it keeps line breaks, and harmless marks such as joiners.
    """
    return (_ACTIVE if only_active else _UNUSUAL).sub(_escape, text)


def _escape(match: re.Match[str]) -> str:
    c = match[0]
    return c if c.isprintable() or unicodedata.category(c) == "Zs" else ascii(c)[1:-1]


def measure_width(text: str) -> int:
    """Count the terminal cells that printable text takes: two for a wide character."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


@cache
def get_console() -> "Console":
    """The one console on standard error. Sharing it stacks a bar below a live spinner."""
    from rich.console import Console

    return Console(stderr=True, markup=False, highlight=False, emoji=False)
