"""What the plots share: the axes to draw on, colours, axes of ratios, and labels that stay text."""

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from logitkit.arrays import Floats
from logitkit.model.results import Results
from logitkit.terminal import escape_controls, measure_width

# Blue and orange come first: they differ for every kind of colour blindness.
COLOURS = ("#1f62a8", "#d9701a", "#1f8f6b", "#b8407f", "#6f55b5", "#8a6a3b", "#2ba5c9", "#555f6b")
GUIDE: dict[str, Any] = {"color": "#8b95a1", "linewidth": 0.9, "linestyle": "--", "zorder": 1}
# An axis goes no further than this in log odds, so that one ratio cannot flatten the others.
_REACH = math.log(1e4)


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


def find_ratio_span(logs: Floats) -> tuple[float, float]:
    """The ends, in log odds, of an axis that shows these log odds ratios and zero."""
    values = np.append(np.clip(logs[np.isfinite(logs)], -_REACH, _REACH), 0.0)
    margin = 0.06 * np.ptp(values) if np.ptp(values) > 1e-9 else 1.0
    return float(values.min() - margin), float(values.max() + margin)


def mark_ratios(axis: Axis, span: float, most: int) -> None:
    """Put at `most` about so many round numbers on a log axis, whose `span` is in log odds."""
    decades = span / math.log(10)
    if decades < 0.7:
        axis.set_major_locator(MaxNLocator(most - 1, steps=[1, 2, 5, 10]))
    elif 3 * decades <= most + 1:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5), numticks=99))
    elif 2 * decades <= most + 1:
        axis.set_major_locator(LogLocator(subs=(1, 3), numticks=99))
    else:
        axis.set_major_locator(LogLocator(10.0 ** math.ceil(decades / most), numticks=99))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter("{x:,.10g}")
