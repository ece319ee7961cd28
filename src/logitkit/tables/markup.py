"""A table's cells as plain text, Markdown, HTML and LaTeX. Names stay text in each."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice

from logitkit.model.page import tag, wrap
from logitkit.tables.layout import Grid
from logitkit.terminal import measure_width

_GAP = "  "
_LATEX_NAME = 26  # the characters after which a name wraps
_MARKDOWN = re.compile(r"[\\`*_\[\]<>|&~$#!@^{}]|:(?=[/\w])|(?<=www)\.|^[-+=]|(?<=^\d)[.)](?= )")
_LATEX = {
    **{character: "\\" + character for character in "{}$&#_%"},
    **{character: "{" + character + "}" for character in "[]*-,'"},  # no option, and no ligature
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}",
    "≤": r"$\leq$",
    "≥": r"$\geq$",
}
_LATEX_ACTIVE = re.compile(r"""[{}$&#_%\\^~<>|`"≤≥]|^[\[*]|([-,'])(?=\1)""")


def write_text(grid: Grid) -> Iterator[str]:
    rows = [[_GAP * row.depth + row.name, *row.cells] for row in grid.rows]
    widths = grid.widths
    spans, first = [], 0
    for title, count in grid.titles:
        span = sum(widths[first : first + count]) + len(_GAP) * (count - 1)
        widths[first] += max(measure_width(title) - span, 0)
        spare, first = max(span - measure_width(title), 0), first + count
        spans.append(" " * (spare // 2) + title + " " * (spare - spare // 2))

    def write_row(cells: Sequence[str]) -> str:
        name, *pads = (" " * (w - measure_width(c)) for c, w in zip(cells, widths, strict=True))
        return _GAP.join([cells[0] + name, *map(str.__add__, pads, cells[1:])]).rstrip()

    if grid.has_titles:
        yield _GAP.join(spans).rstrip()
    yield write_row(grid.headings)
    yield "-" * (sum(widths) + len(_GAP) * (len(widths) - 1))
    yield from map(write_row, rows)
    yield ""
    for note in grid.notes:
        yield from wrap(note)


def write_markdown(grid: Grid) -> Iterator[str]:
    def escape(text: str) -> str:
        return _MARKDOWN.sub(r"\\\g<0>", text)

    # Markdown has no cells that span, so a title goes into each of its headings.
    titles = [title for title, count in grid.titles for _ in range(count)]
    headings = [f"{title} {own}".strip() for title, own in zip(titles, grid.headings, strict=True)]
    yield f"| {' | '.join(map(escape, headings))} |"
    yield "|:---|" + "---:|" * (len(headings) - 1)
    for row in grid.rows:
        yield f"| {'&emsp;' * row.depth}{' | '.join(map(escape, [row.name, *row.cells]))} |"
    yield ""
    yield " ".join(map(escape, grid.notes))


def write_html(grid: Grid) -> Iterator[str]:
    """A fragment with its styles inline, since a notebook may drop a style sheet."""

    def style(side: str, more: str = "") -> str:
        return f' style="text-align:{side};padding:3px 10px;{more}"'

    rule = "1px solid currentColor"
    yield '<div class="tex2jax_ignore mathjax_ignore">'
    yield f'<table style="border-collapse:collapse;border-top:{rule};border-bottom:{rule}"><thead>'
    if grid.has_titles:
        spans = (
            tag("th", title, f' colspan="{count}"{style("center")}') for title, count in grid.titles
        )
        yield f"<tr>{''.join(spans)}</tr>"
    sides = ["left", *["right"] * (len(grid.headings) - 1)]
    cells = (
        tag("th", own, style(side, f"border-bottom:{rule}"))
        for own, side in zip(grid.headings, sides, strict=True)
    )
    yield f"<tr>{''.join(cells)}</tr></thead><tbody>"
    for name, depth, numbers in grid.rows:
        first = tag(
            "th",
            name,
            ' scope="row"'
            + style("left", "font-weight:normal;" + f"padding-left:{10 + 16 * depth}px"),
        )
        cells = (tag("td", own, style("right", "white-space:nowrap")) for own in numbers)
        yield f"<tr>{first}{''.join(cells)}</tr>"
    yield "</tbody></table>"
    yield tag("p", " ".join(grid.notes), ' style="font-size:smaller;max-width:60em"')
    yield "</div>"


def write_page(grid: Grid) -> Iterator[str]:
    yield '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8"><title>Odds ratios</title>'
    yield from ["</head><body>", *write_html(grid), "</body></html>"]


def write_latex(grid: Grid) -> Iterator[str]:
    """A tabular and its notes, for `\\input` within a table. It needs no package."""

    def escape(text: str) -> str:
        return _LATEX_ACTIVE.sub(lambda found: _LATEX[found[0]], text)

    def fold(text: str, room: float, place: str, style: str) -> str:
        """The text, in a box that wraps it if it has over `room` characters."""
        box = rf"\parbox[{place}]{{{room / 2:.1f}em}}{{{style}\strut {escape(text)}\strut}}"
        return box if measure_width(text) > room else escape(text)

    # These sizes keep up to two models within about six inches.
    widths = [min(grid.widths[0], _LATEX_NAME), *grid.widths[1:]]
    width = sum(widths) + 1.5 * len(widths)
    size = "small" if width <= 80 else "footnotesize" if width <= 95 else "scriptsize"
    yield rf"\begingroup\{size}"
    yield r"\setlength{\tabcolsep}{4pt}\renewcommand{\arraystretch}{1.15}"
    yield rf"\begin{{tabular}}{{l{'r' * (len(grid.headings) - 1)}}}"
    yield r"\hline"
    if grid.has_titles:
        columns = iter(widths)
        titles = (
            rf"\multicolumn{{{n}}}{{c}}{{%s}}"
            % fold(t, sum(islice(columns, n)), "b", r"\centering")
            for t, n in grid.titles
        )
        yield " & ".join(titles) + r" \\"
    yield " & ".join(map(escape, grid.headings)) + r" \\"
    yield r"\hline"
    for name, depth, cells in grid.rows:
        first = r"\quad " * depth + fold(name, _LATEX_NAME - 2 * depth, "t", r"\raggedright")
        yield " & ".join([first, *map(escape, cells)]) + r" \\"
    yield from [r"\hline", r"\end{tabular}", r"\par\smallskip"]
    yield from map(escape, grid.notes)
    yield r"\par\endgroup"
