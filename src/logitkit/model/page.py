"""A page of facts and tables, as 80 columns of text and as HTML. Users' text stays text in both."""

from __future__ import annotations

import html
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

WIDTH = 80
_GAP = "  "


@dataclass(frozen=True)
class Page:
    """`tables` maps a caption to rows, each a name and then a cell under each other heading."""

    title: str
    diagnoses: Sequence[str]
    facts: Sequence[tuple[str, str]]
    headings: Sequence[str]
    tables: dict[str, list[list[str]]]
    notes: Sequence[str]


class Summary(str):
    """Text for a terminal that a notebook shows as tables."""

    page: Page

    def __new__(cls, page: Page) -> Self:
        summary = super().__new__(cls, "\n".join(line.rstrip() for line in _lines(page)))
        summary.page = page
        return summary

    def __reduce__(self) -> tuple[type[Self], tuple[Page]]:
        return type(self), (self.page,)

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return "\n".join(_html(self.page))


def escape_controls(text: str) -> str:
    """Control and direction characters written out as escapes, so that no terminal obeys them."""
    return "".join(
        c if c.isprintable() or unicodedata.category(c) == "Zs" else ascii(c)[1:-1] for c in text
    )


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    visible = (c for c in text if unicodedata.category(c) not in ("Mn", "Me"))
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in visible)


def _wrapped(text: str, first: str = "", rest: str = "") -> Iterator[str]:
    """Lines broken at spaces, or anywhere within a word that is longer than a line."""
    line, is_empty = first, True
    for word in escape_controls(text).split(" "):
        if not is_empty and _width(line) + 1 + _width(word) > WIDTH:
            yield line
            line, is_empty = rest, True
        for character in word if is_empty else " " + word:
            if _width(line + character) > WIDTH:
                yield line
                line = rest
            line += character
        is_empty = False
    yield line


def _lines(page: Page) -> Iterator[str]:
    for diagnosis in page.diagnoses:
        yield from _wrapped(diagnosis)
        yield ""
    yield from _wrapped(page.title)
    indent = max(len(label) for label, _ in page.facts) + len(_GAP)
    for label, fact in page.facts:
        yield from _wrapped(fact, label.ljust(indent), " " * indent)
    rows = [page.headings, *(row for table in page.tables.values() for row in table)]
    widths = [
        max(_width(escape_controls(row[j])) for row in rows) for j in range(len(page.headings))
    ]
    cells = sum(widths[1:]) + len(_GAP) * len(widths[1:])
    widths[0] = min(widths[0], WIDTH - cells)
    for caption, table in page.tables.items():
        yield ""
        if caption:
            yield from _wrapped(caption)
        yield from _row(page.headings, widths)
        yield "-" * (widths[0] + cells)
        for row in table:
            yield from _row(row, widths)
    if page.notes:
        yield ""
    for note in page.notes:
        yield from _wrapped(note)


def _row(row: Sequence[str], widths: Sequence[int]) -> Iterator[str]:
    name = escape_controls(row[0])
    if _width(name) > widths[0]:
        yield from _wrapped(row[0], rest=_GAP)
        name = ""
    cells = (cell.rjust(width) for cell, width in zip(row[1:], widths[1:], strict=True))
    yield _GAP.join([name + " " * (widths[0] - _width(name)), *cells])


def _tag(name: str, text: str, attributes: str = "") -> str:
    # A notebook would typeset whatever lies between two dollar signs.
    content = html.escape(escape_controls(text)).replace("$", "<span>$</span>")
    return f"<{name}{attributes}>{content}</{name}>"


def _html(page: Page) -> Iterator[str]:
    left = ' style="text-align:left"'
    yield '<div class="tex2jax_ignore mathjax_ignore">'
    yield from (f"<p>{_tag('strong', diagnosis)}</p>" for diagnosis in page.diagnoses)
    yield f"<table>{_tag('caption', page.title, left)}"
    for label, fact in page.facts:
        yield f"<tr>{_tag('th', label, left)}{_tag('td', fact, left)}</tr>"
    yield "</table>"
    for caption, table in page.tables.items():
        yield f"<table>{_tag('caption', caption, left)}"
        yield f"<thead><tr>{''.join(_tag('th', text) for text in page.headings)}</tr></thead>"
        for name, *cells in table:
            yield f"<tr>{_tag('th', name, left)}{''.join(_tag('td', c) for c in cells)}</tr>"
        yield "</table>"
    yield from (_tag("p", note) for note in page.notes)
    yield "</div>"
