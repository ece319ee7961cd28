"""What the plots share: the axes to draw on, and labels that stay text."""

from collections.abc import Iterable, Sequence

from matplotlib.artist import Artist
from matplotlib.axes import Axes


def given_or_new(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    # pyplot picks a backend and keeps its figures alive: callers with their own axes need neither.
    from matplotlib import pyplot

    return pyplot.figure(layout="constrained").add_subplot()


def literal(label: object) -> str:
    """Text that matplotlib shows as written; it reads a pair of dollar signs as mathematics."""
    return str(label).replace("$", r"\$")


def add_legend(ax: Axes, handles: Sequence[Artist], labels: Iterable[object]) -> None:
    """A legend that keeps every label; matplotlib drops those that start with an underscore."""
    legend = ax.legend(handles, ["label"] * len(handles), loc="upper right")
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(literal(label))
