"""Partial dependence plots: the effect of one variable on the probability."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from logitkit.model.partial_dependence import PartialDependence
from logitkit.model.results import Results
from logitkit.plots.canvas import (
    COLOURS,
    add_legend,
    check_fit,
    count_characters,
    ensure_axes,
    escape_label,
    shorten,
)


def effect_plot(
    fit: Results, variable: str, *, data: object = None, ax: Axes | None = None
) -> Axes:
    """Draw the training rows' mean probability, with `variable` set to each value in turn.

    The variable acts through all its interactions and transforms, while the others keep their
    values. `data` is a loaded fit's training table.
    """
    effect = check_fit(fit).partial_dependence([variable], data=data)[variable]
    ax = ensure_axes(ax)
    lines = draw_effect(effect, ax)
    name_axis = ax.set_xlabel if effect.levels is None else ax.set_ylabel
    name_axis(escape_label(shorten(variable, 40) + describe_levels(effect)))
    if len(lines) > 1:
        add_legend(ax, lines, (shorten(name, 24) for name in effect.classes), "best")
    return ax


def describe_levels(effect: PartialDependence) -> str:
    """Say, after a variable's name, if only some of its levels are drawn."""
    if effect.levels in (None, len(effect.values)):
        return ""
    return f" (commonest {len(effect.values)} of {effect.levels:,} levels)"


def draw_effect(effect: PartialDependence, ax: Axes, top: float | None = None) -> list[Artist]:
    """Draw a number as curves or levels as dots, and return an artist for each class.

    `top` ends the axis of probability.
    """
    label = "Probability"
    if len(effect.classes) == 1:
        label += f" of {escape_label(shorten(effect.classes[0], 14))}"
    values, is_number, lines = effect.values, effect.levels is None, list[Artist]()
    places, marker = np.arange(len(values)), "o" * (len(values) <= 12)
    for probability, colour in zip(effect.probability, COLOURS, strict=False):
        if is_number:
            lines += ax.plot(values, probability, color=colour, marker=marker, markersize=4)
        else:
            lines += ax.plot(probability, places, "o", color=colour, markersize=5, clip_on=False)
    if is_number:
        if effect.limits is not None:
            ax.fill_between(values, *effect.limits, color=COLOURS[0], alpha=0.16, linewidth=0)
        is_whole = all(value.is_integer() for value in values)
        ax.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=is_whole))
        ax.set(ylabel=label, ylim=(0, top))
    else:
        if effect.limits is not None:
            ax.hlines(places, *effect.limits, color=COLOURS[0], linewidth=1.6)
        width = count_characters(ax, 0.36)
        ax.set_yticks(places, [escape_label(shorten(level, width)) for level in values])
        ax.tick_params(axis="y", length=0)
        ax.set(xlabel=label, xlim=(0, top), ylim=(len(places) - 0.5, -0.5))
    return lines
