"""The forest plot: odds ratios and their intervals, a line for each term."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from logitkit.arrays import Floats
from logitkit.diagnoses import NotValid
from logitkit.model.results import Results
from logitkit.model.summary import find_strongest
from logitkit.plots.canvas import (
    COLOURS,
    GUIDE,
    check_fit,
    count_characters,
    ensure_axes,
    escape_label,
    shorten,
)

MOST_TERMS = 40
# The axis goes no further than this in log odds, so that one term cannot flatten the others.
_REACH = math.log(1e4)


def forest_plot(fit: Results, *, data: object = None, ax: Axes | None = None) -> Axes:
    """Draw each term's odds ratio, with the 95% interval that `summary` gives, if it has one.

    Of more than 40 terms, the strongest are drawn. `data` is a loaded fit's training table.
    """
    return draw_forest(Forest.of(check_fit(fit).coef_table(data=data)), ax)


@dataclass(frozen=True)
class Forest:
    """The rows of a coefficient table that a forest plot draws, in log odds."""

    names: list[tuple[object, ...]]  # each a term, after its class if any
    ends: Floats  # a row for each term: its estimate, and its limits if it has any
    total: int  # how many terms could have been drawn

    @classmethod
    def of(cls, table: pd.DataFrame) -> Forest:
        terms = table[(table["kind"] == "term") & table["coef"].notna()]
        if terms.empty:
            raise NotValid("No forest plot: no term but the intercept has an estimate.")
        kept = terms.iloc[find_strongest(terms, MOST_TERMS)[0]]
        names = [name if isinstance(name, tuple) else (name,) for name in kept.index]
        return cls(names, kept.filter(["coef", "lower", "upper"]).to_numpy(), len(terms))

    @property
    def runs_off(self) -> bool:
        """Whether an estimate or a limit lies beyond the axis."""
        low, high = self.span
        return bool(((self.ends < low) | (self.ends > high)).any())

    @property
    def span(self) -> tuple[float, float]:
        """The ends of the axis."""
        values = np.append(np.clip(self.ends[np.isfinite(self.ends)], -_REACH, _REACH), 0.0)
        margin = 0.06 * np.ptp(values) if np.ptp(values) > 1e-9 else 1.0
        return float(values.min() - margin), float(values.max() + margin)


def draw_forest(forest: Forest, ax: Axes | None) -> Axes:
    ax = ensure_axes(ax)
    places, (low, high) = np.arange(len(forest.names)), forest.span
    ax.set_xscale("log")
    ends, coef, limits = forest.ends, forest.ends[:, 0], forest.ends[:, 1:]
    is_inside = (low <= coef) & (coef <= high)
    ax.plot(np.exp(coef[is_inside]), places[is_inside], "o", color=COLOURS[0], markersize=5)
    if limits.size:
        lower, upper = np.exp(np.clip(limits, low, high)).T
        ax.hlines(places, lower, upper, color=COLOURS[0], linewidth=1.6)
    for edge, beyond, marker in ((low, ends < low, "<"), (high, ends > high, ">")):
        if len(rows := places[beyond.any(axis=1)]):
            at_edge = np.full(len(rows), math.exp(edge))
            ax.plot(at_edge, rows, marker, color=COLOURS[1], markersize=6, clip_on=False)
    ax.axvline(1, **GUIDE)
    ax.set_yticks(places, [_label(name, count_characters(ax, 0.5)) for name in forest.names])
    ax.tick_params(axis="y", length=0)
    label = "Odds ratio, 95% interval" if limits.size else "Odds ratio"
    if len(places) < forest.total:
        label += f" ({len(places)} of {forest.total:,})"
    ax.set(xlabel=label, xlim=np.exp([low, high]), ylim=(len(places) - 0.4, -0.6))
    _mark_ratios(ax, (high - low) / math.log(10))
    return ax


def _label(name: tuple[object, ...], width: int) -> str:
    prefix = "".join(f"{shorten(label, width // 3)}: " for label in name[:-1])
    return escape_label(prefix + shorten(name[-1], width - len(prefix)))


def _mark_ratios(ax: Axes, decades: float) -> None:
    most = count_characters(ax, 0.45) // 7 + 1
    if decades < 0.7:
        ax.xaxis.set_major_locator(MaxNLocator(most - 1, steps=[1, 2, 5, 10]))
    elif 3 * decades <= most + 1:
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5), numticks=99))
    elif 2 * decades <= most + 1:
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 3), numticks=99))
    else:
        ax.xaxis.set_major_locator(LogLocator(10.0 ** math.ceil(decades / most), numticks=99))
    ax.xaxis.set_minor_locator(NullLocator())
    ax.xaxis.set_major_formatter("{x:,.10g}")
