"""What the plots share: the axes to draw on, colours, and labels that stay text."""

import itertools
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes

from logitkit.model.page import escape_controls

# Blue and orange come first: they differ for every kind of colour blindness.
COLOURS = ("#1f62a8", "#d9701a", "#1f8f6b", "#b8407f", "#6f55b5", "#8a6a3b", "#2ba5c9", "#555f6b")
GUIDE: dict[str, Any] = {"color": "#8b95a1", "linewidth": 0.9, "linestyle": "--", "zorder": 1}


def given_or_new(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    # pyplot picks a backend and keeps its figures alive: callers with their own axes need neither.
    from matplotlib import pyplot

    return pyplot.figure(layout="constrained").add_subplot()


def literal(label: object) -> str:
    """Text that matplotlib shows as written; it reads a pair of dollar signs as mathematics."""
    return escape_controls(str(label)).replace("$", r"\$")


def shortened(label: object, width: int) -> str:
    """The label within `width` narrow characters. Labels tend to differ at one end or the other."""
    text = escape_controls(str(label))
    widths = [2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text]
    if sum(widths) <= width:
        return text
    head, tail = (
        sum(total <= (width - 1) / 2 for total in itertools.accumulate(side))
        for side in (widths, reversed(widths))
    )
    return f"{text[:head]}…{text[len(text) - tail :]}"


def room(ax: Axes, share: float) -> int:
    """About how many characters fit across this share of the figure."""
    return max(int(share * 13 * ax.figure.bbox.width / ax.figure.dpi), 12)


def amount(weight: float) -> str:
    """A count, or a sum of weights."""
    return f"{weight:,.0f}" if weight >= 1000 else f"{weight:.4g}"


def add_legend(
    ax: Axes, handles: Sequence[Artist], labels: Iterable[object], loc: Any = "upper right"
) -> None:
    """A legend that keeps every label; matplotlib drops those that start with an underscore."""
    legend = ax.legend(handles, ["label"] * len(handles), loc=loc)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(literal(label))
