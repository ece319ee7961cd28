"""Pieces of HTML. Any string that is not already `Html` is escaped on its way in."""

import html
from collections.abc import Collection, Iterable, Sequence

from logitkit.terminal import escape_controls


class Html(str):
    """Markup that is safe to include as it is."""


def join(parts: Iterable[str]) -> Html:
    return Html(
        "".join(p if isinstance(p, Html) else html.escape(escape_controls(p)) for p in parts)
    )


def tag(name: str, *content: str, **attributes: str) -> Html:
    """Build an element. The attribute `kind` is written as its class."""
    written = "".join(
        f" {'class' if key == 'kind' else key.replace('_', '-')}="
        f'"{html.escape(escape_controls(value))}"'
        for key, value in attributes.items()
        if value
    )
    return Html(f"<{name}{written}>{join(content)}</{name}>")


def note(text: str) -> Html:
    return tag("p", text, kind="note")


def left_out(reason: object) -> Html:
    """Build the paragraph that stands in for something left out, and says why."""
    return tag("p", str(reason), kind="left-out")


def table(
    headings: Sequence[str],
    rows: Iterable[Sequence[str]],
    caption: str = "",
    marked: Collection[int] = (),
) -> Html:
    """Build a table whose rows each start with a name. If too wide, it scrolls by itself."""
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
    return join([tag("h3", caption), whole]) if caption else whole
