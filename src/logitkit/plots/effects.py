"""The effect of one variable on the probability."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from logitkit.model.results import Results
from logitkit.plots.canvas import COLOURS, add_legend, given_or_new, literal, room, shortened
from logitkit.plots.profiles import Profile, Profiler


def effect_plot(
    fit: Results, variable: str, *, data: object = None, ax: Axes | None = None
) -> Axes:
    """Draw the training rows' mean probability, with `variable` set to each value in turn.

    The variable acts through all its interactions and transforms, while the others keep their
    values. `data` is a loaded fit's training table.
    """
    profile = Profiler(fit, data).profile(variable)
    ax = given_or_new(ax)
    lines = draw_effect(profile, ax)
    name_axis = ax.set_xlabel if profile.levels is None else ax.set_ylabel
    name_axis(literal(shortened(variable, 40) + levels_drawn(profile)))
    if len(lines) > 1:
        add_legend(ax, lines, (shortened(name, 24) for name in profile.classes), "best")
    return ax


def levels_drawn(profile: Profile) -> str:
    if profile.levels in (None, len(profile.values)):
        return ""
    return f" (commonest {len(profile.values)} of {profile.levels:,} levels)"


def draw_effect(profile: Profile, ax: Axes, top: float | None = None) -> list[Artist]:
    """An artist for each class. `top` ends the axis of probability."""
    label = "Probability"
    if len(profile.classes) == 1:
        label += f" of {literal(shortened(profile.classes[0], 14))}"
    if profile.levels is None:
        lines = _along_numbers(profile, ax)
        ax.set(ylabel=label, ylim=(0, top))
    else:
        lines = _by_level(profile, ax)
        ax.set(xlabel=label, xlim=(0, top))
    return lines


def _along_numbers(profile: Profile, ax: Axes) -> list[Artist]:
    x, lines = profile.values, list[Artist]()
    for probability, colour in zip(profile.probability, COLOURS, strict=False):
        lines += ax.plot(x, probability, color=colour, marker="o" * (len(x) <= 12), markersize=4)
    if profile.limits is not None:
        ax.fill_between(x, *profile.limits, color=COLOURS[0], alpha=0.16, linewidth=0)
    is_whole = all(value.is_integer() for value in x)
    ax.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=is_whole))
    return lines


def _by_level(profile: Profile, ax: Axes) -> list[Artist]:
    places, lines = np.arange(len(profile.values)), list[Artist]()
    for probability, colour in zip(profile.probability, COLOURS, strict=False):
        lines += ax.plot(probability, places, "o", color=colour, markersize=5, clip_on=False)
    if profile.limits is not None:
        ax.hlines(places, *profile.limits, color=COLOURS[0], linewidth=1.6)
    ax.set_yticks(places, [literal(shortened(level, room(ax, 0.36))) for level in profile.values])
    ax.set_ylim(len(places) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)
    return lines
