"""The forest plot: odds ratios and their intervals, a line for each comparison."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from logitkit.arrays import Floats, Integers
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
    find_ratio_span,
    mark_ratios,
    shorten,
)

MOST_RATIOS = 40


def forest_plot(fit: Results, *, data: object = None, ax: Axes | None = None) -> Axes:
    """Draw the odds ratios of `forest_table`, with their 95% intervals if they have any.

    A number is shown over its interquartile range, and a spline as a curve through five of its
    percentiles. Of more than 40 ratios, the strongest are drawn. `data` is a loaded fit's training
    table.
    """
    return draw_forest(Forest.of(check_fit(fit).forest_table(data=data)), ax)


@dataclass(frozen=True)
class Forest:
    """The `rows` of a forest table that the plot draws, out of the `total` with an estimate."""

    rows: pd.DataFrame
    total: int
    criterion: str  # by which they were chosen

    @classmethod
    def of(cls, table: pd.DataFrame) -> Forest:
        if (known := table[table["coef"].notna()]).empty:
            if table.attrs["left_out"]:
                raise NotValid(
                    "No forest plot: a curve needs the training rows. Pass them as data=."
                )
            raise NotValid("No forest plot: no term but the intercept has an estimate.")
        # A curve is as strong as its strongest point, and is drawn whole or not at all.
        wholes = pd.Series(
            np.where(known["is_curve"], -1 - _number_variables(known), range(len(known)))
        )
        sizes = (known["coef"] / known.get("se", 1.0)).abs().mask(np.isinf(known["coef"]), np.inf)
        ranked = known.assign(coef=sizes.groupby(wholes.to_numpy()).transform("max").to_numpy())
        kept, criterion = find_strongest(
            ranked.assign(se=1) if "se" in known else ranked, MOST_RATIOS
        )
        return cls(known[~wholes.isin(wholes.drop(kept)).to_numpy()], len(known), criterion)

    @property
    def ends(self) -> Floats:
        """A row of log odds for each ratio: its estimate, and its limits if it has any."""
        with np.errstate(divide="ignore"):
            limits = np.log(self.rows.filter(["lower", "upper"]).to_numpy(np.float64))
        return np.column_stack([self.rows["coef"], limits])

    @property
    def runs_off(self) -> bool:
        """Whether an estimate or a limit lies beyond the axis."""
        low, high = find_ratio_span(self.ends)
        return bool(((self.ends < low) | (self.ends > high)).any())


def _number_variables(rows: pd.DataFrame) -> Integers:
    """A code for each row's variable, and class if it has one."""
    return pd.factorize(pd.Series([name[:-1] for name in rows.index]))[0]


def draw_forest(forest: Forest, ax: Axes | None) -> Axes:
    ax, ends, names = ensure_axes(ax), forest.ends, forest.rows.index
    places, (low, high) = np.arange(len(names)), find_ratio_span(ends)
    ax.set_xscale("log")
    coef, limits = ends[:, 0], ends[:, 1:]
    is_inside = (low <= coef) & (coef <= high)
    ax.plot(np.exp(coef[is_inside]), places[is_inside], "o", color=COLOURS[0], markersize=5)
    if limits.size:
        lower, upper = np.exp(np.clip(limits, low, high)).T
        ax.hlines(places, lower, upper, color=COLOURS[0], linewidth=1.6)
    for edge, beyond, marker in ((low, ends < low, "<"), (high, ends > high, ">")):
        if len(rows := places[beyond.any(axis=1)]):
            at_edge = np.full(len(rows), math.exp(edge))
            ax.plot(at_edge, rows, marker, color=COLOURS[1], markersize=6, clip_on=False)
    curves = np.where(forest.rows["is_curve"], _number_variables(forest.rows), -1)
    for rows in (places[curves == curve] for curve in np.unique(curves[curves >= 0])):
        ax.plot(np.exp(coef[rows].clip(low, high)), rows, color=COLOURS[0], linewidth=1, alpha=0.5)
    ax.axvline(1, **GUIDE)
    ax.set_yticks(places, [_label(name, count_characters(ax, 0.55)) for name in names])
    ax.tick_params(axis="y", length=0)
    label = "Odds ratio, 95% interval" if limits.size else "Odds ratio"
    if len(places) < forest.total:
        label += f" ({len(places)} of {forest.total:,})"
    ax.set(xlabel=label, xlim=np.exp([low, high]), ylim=(len(places) - 0.4, -0.6))
    mark_ratios(ax.xaxis, high - low, most=count_characters(ax, 0.45) // 7 + 1)
    return ax


def _label(name: tuple[object, ...], width: int) -> str:
    """Any class, the variable and the comparison, each cut only if together they are too long."""
    parts = [str(part) for part in name]
    spare = width - sum(min(len(part), width // len(parts)) + 2 for part in parts)
    return escape_label(
        ": ".join(shorten(part, width // len(parts) + max(spare, 0)) for part in parts)
    )
