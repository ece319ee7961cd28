"""Pieces of HTML. Any string that is not already `Html` is escaped on its way in."""

from __future__ import annotations

import html
from collections.abc import Collection, Iterable, Sequence

from logitkit.model.page import escape_controls


class Html(str):
    """Markup that is safe to include as it is."""


def joined(parts: Iterable[str]) -> Html:
    return Html(
        "".join(p if isinstance(p, Html) else html.escape(escape_controls(p)) for p in parts)
    )


def tag(name: str, *content: str, **attributes: str) -> Html:
    """`kind` is the element's class."""
    written = "".join(
        f" {'class' if key == 'kind' else key.replace('_', '-')}="
        f'"{html.escape(escape_controls(value))}"'
        for key, value in attributes.items()
        if value
    )
    return Html(f"<{name}{written}>{joined(content)}</{name}>")


def note(text: str) -> Html:
    return tag("p", text, kind="note")


def left_out(reason: object) -> Html:
    return tag("p", str(reason), kind="left-out")


def table(
    headings: Sequence[str],
    rows: Iterable[Sequence[str]],
    caption: str = "",
    marked: Collection[int] = (),
) -> Html:
    """Each row starts with its name. A table too wide for the page scrolls by itself."""
    head = tag("tr", *(tag("th", heading, scope="col") for heading in headings))
    body = (
        tag(
            "tr",
            tag("th", name, scope="row"),
            *(tag("td", cell) for cell in cells),
            kind="marked" * (number in marked),
        )
        for number, (name, *cells) in enumerate(rows)
    )
    whole = tag("div", tag("table", tag("thead", head), tag("tbody", *body)), kind="scroll")
    return joined([tag("h3", caption), whole]) if caption else whole
