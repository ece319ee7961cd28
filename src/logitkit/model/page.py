"""The layout of a summary, as 80 columns of text and as HTML. Users' text stays text in both."""

import html
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from logitkit.terminal import WIDTH, escape_controls, measure_width

_GAP = "  "


@dataclass(frozen=True)
class Page:
    """The content of a summary. `tables` maps a caption to rows of cells, a name first."""

    title: str
    diagnoses: Sequence[str]
    facts: Sequence[tuple[str, str]]
    headings: Sequence[str]
    tables: dict[str, list[list[str]]]
    notes: Sequence[str]


class Summary(str):
    """A summary as text for a terminal, which a notebook shows as HTML tables."""

    page: Page

    def __new__(cls, page: Page) -> Self:
        summary = super().__new__(cls, "\n".join(line.rstrip() for line in _write_text(page)))
        summary.page = page
        return summary

    def __reduce__(self) -> tuple[type[Self], tuple[Page]]:
        return type(self), (self.page,)

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return "\n".join(_write_html(self.page))


def wrap(text: str, first: str = "", rest: str = "") -> Iterator[str]:
    """Break text at spaces, or anywhere within a word that is longer than a line."""
    line, is_empty = first, True
    for word in escape_controls(text).split(" "):
        if not is_empty and measure_width(line) + 1 + measure_width(word) > WIDTH:
            yield line
            line, is_empty = rest, True
        for character in word if is_empty else " " + word:
            if measure_width(line + character) > WIDTH:
                yield line
                line = rest
            line += character
        is_empty = False
    yield line


def _write_text(page: Page) -> Iterator[str]:
    for diagnosis in page.diagnoses:
        yield from wrap(diagnosis)
        yield ""
    yield from wrap(page.title)
    indent = max(len(label) for label, _ in page.facts) + len(_GAP)
    for label, fact in page.facts:
        yield from wrap(fact, label.ljust(indent), " " * indent)
    rows = [page.headings, *(row for table in page.tables.values() for row in table)]
    widths = [
        max(measure_width(escape_controls(row[j])) for row in rows)
        for j in range(len(page.headings))
    ]
    cells = sum(widths[1:]) + len(_GAP) * len(widths[1:])
    widths[0] = min(widths[0], WIDTH - cells)
    for caption, table in page.tables.items():
        yield ""
        if caption:
            yield from wrap(caption)
        yield from _write_row(page.headings, widths)
        yield "-" * (widths[0] + cells)
        for row in table:
            yield from _write_row(row, widths)
    if page.notes:
        yield ""
    for note in page.notes:
        yield from wrap(note)


def _write_row(row: Sequence[str], widths: Sequence[int]) -> Iterator[str]:
    name = escape_controls(row[0])
    if measure_width(name) > widths[0]:
        yield from wrap(row[0], rest=_GAP)
        name = ""
    cells = (cell.rjust(width) for cell, width in zip(row[1:], widths[1:], strict=True))
    yield _GAP.join([name + " " * (widths[0] - measure_width(name)), *cells])


def tag(name: str, text: str, attributes: str = "") -> str:
    """An element that holds text. The `attributes` are markup, and so never the user's."""
    # A notebook would typeset whatever lies between two dollar signs.
    content = html.escape(escape_controls(text)).replace("$", "<span>$</span>")
    return f"<{name}{attributes}>{content}</{name}>"


def _write_html(page: Page) -> Iterator[str]:
    left = ' style="text-align:left"'
    yield '<div class="tex2jax_ignore mathjax_ignore">'
    yield from (f"<p>{tag('strong', diagnosis)}</p>" for diagnosis in page.diagnoses)
    yield f"<table>{tag('caption', page.title, left)}"
    for label, fact in page.facts:
        yield f"<tr>{tag('th', label, left)}{tag('td', fact, left)}</tr>"
    yield "</table>"
    for caption, table in page.tables.items():
        yield f"<table>{tag('caption', caption, left)}"
        yield f"<thead><tr>{''.join(tag('th', text) for text in page.headings)}</tr></thead>"
        for name, *cells in table:
            yield f"<tr>{tag('th', name, left)}{''.join(tag('td', c) for c in cells)}</tr>"
        yield "</table>"
    yield from (tag("p", note) for note in page.notes)
    yield "</div>"
