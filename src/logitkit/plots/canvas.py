"""What the plots share: the axes to draw on, colours, and labels that stay text."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes

from logitkit.model.results import Results
from logitkit.terminal import escape_controls, measure_width

# Blue and orange come first: they differ for every kind of colour blindness.
COLOURS = ("#1f62a8", "#d9701a", "#1f8f6b", "#b8407f", "#6f55b5", "#8a6a3b", "#2ba5c9", "#555f6b")
GUIDE: dict[str, Any] = {"color": "#8b95a1", "linewidth": 0.9, "linestyle": "--", "zorder": 1}


def check_fit(fit: object) -> Results:
    if not isinstance(fit, Results):
        raise ValueError(
            "This plot takes a Fit, from logitkit.fit, logitkit.load or LogisticRegression.infer; "
            f"got {type(fit).__name__}."
        )
    return fit


def ensure_axes(ax: Axes | None) -> Axes:
    """Return the given axes, or those of a new figure."""
    if ax is not None:
        return ax
    # pyplot picks a backend and keeps its figures alive: callers with their own axes need neither.
    from matplotlib import pyplot

    return pyplot.figure(layout="constrained").add_subplot()


def escape_label(label: object) -> str:
    """Escape a label for matplotlib, which reads a pair of dollar signs as mathematics."""
    return escape_controls(str(label)).replace("$", r"\$")


def shorten(label: object, width: int) -> str:
    """Cut a label to `width` narrow characters, keeping both ends, where labels differ."""
    text = escape_controls(str(label))
    widths = [measure_width(c) for c in text]
    if sum(widths) <= width:
        return text
    head, tail = (
        sum(total <= (width - 1) / 2 for total in itertools.accumulate(side))
        for side in (widths, reversed(widths))
    )
    return f"{text[:head]}…{text[len(text) - tail :]}"


def count_characters(ax: Axes, share: float) -> int:
    """Estimate how many characters fit across this share of the figure."""
    return max(int(share * 13 * ax.figure.bbox.width / ax.figure.dpi), 12)


def format_weight(weight: float) -> str:
    """Format a count, or a sum of weights."""
    return f"{weight:,.0f}" if weight >= 1000 else f"{weight:.4g}"


def add_legend(
    ax: Axes, handles: Sequence[Artist], labels: Iterable[object], loc: Any = "upper right"
) -> None:
    """Add a legend with every label; matplotlib drops those that start with an underscore."""
    legend = ax.legend(handles, ["label"] * len(handles), loc=loc)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(escape_label(label))
