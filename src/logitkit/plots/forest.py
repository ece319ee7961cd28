"""Odds ratios and their intervals, a line for each term."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from logitkit.arrays import Floats
from logitkit.diagnoses import NotValid
from logitkit.inference.intervals import tabulate
from logitkit.model.results import Results, recall_of
from logitkit.plots.canvas import COLOURS, GUIDE, given_or_new, literal, room, shortened
from logitkit.plots.predictions import checked, commonest

MOST_TERMS = 40
# The axis goes no further than this in log odds, so that one term cannot flatten the others.
_REACH = math.log(1e4)


def forest_plot(fit: Results, *, data: object = None, ax: Axes | None = None) -> Axes:
    """Draw each term's odds ratio, with the 95% interval that `summary` gives, if it has one.

    Of more than 40 terms, the strongest are drawn. `data` is a loaded fit's training table.
    """
    return draw_forest(Forest.of(fit, data), ax)


def strength(fit: Results) -> Floats:
    """Each coefficient's claim to a place where not all fit; `criterion` puts it in words."""
    result, estimates = fit.model.result, fit.model.result.estimates
    with np.errstate(all="ignore"):
        size = np.abs(estimates.coef / (estimates.se if result.no_errors is None else 1.0))
    size[np.isnan(size)] = -1.0
    size[list(estimates.infinite)] = np.inf
    return np.asarray(size)


def criterion(fit: Results) -> str:
    return "largest " + ("|z|" if fit.model.result.no_errors is None else "|coefficient|")


@dataclass(frozen=True)
class Forest:
    """In log odds. A name is a term, after its class if any. `total` could have been drawn."""

    names: list[tuple[object, ...]]
    coef: Floats
    limits: Floats | None
    total: int

    @classmethod
    def of(cls, fit: Results, data: object) -> Forest:
        result, estimates = checked(fit).model.result, fit.model.result.estimates
        terms, coef = (
            np.tile(estimates.terms, estimates.predictors),
            estimates.coef[: estimates.n_coef],
        )
        candidates = np.flatnonzero(np.isin(terms, fit.model.encoder.names) & ~np.isnan(coef))
        if not len(candidates):
            raise NotValid("No forest plot: no term but the intercept has an estimate.")
        kept = candidates[commonest(strength(fit)[candidates], MOST_TERMS)]
        limits = None
        if result.no_errors is None:
            recall_of(fit).profile_for_display(data)
            limits = tabulate(result).limits[kept]
        names = [x if isinstance(x, tuple) else (x,) for x in result.index[kept]]
        return cls(names, coef[kept], limits, len(candidates))

    @property
    def runs_off(self) -> bool:
        low, high = _span(self)
        return bool(((self.ends < low) | (self.ends > high)).any())

    @property
    def ends(self) -> Floats:
        """A row for each term: its estimate and any limits."""
        return np.column_stack([self.coef, *([] if self.limits is None else [self.limits])])


def draw_forest(forest: Forest, ax: Axes | None) -> Axes:
    ax = given_or_new(ax)
    places, (low, high) = np.arange(len(forest.names)), _span(forest)
    ax.set_xscale("log")
    is_inside = (low <= forest.coef) & (forest.coef <= high)
    ax.plot(np.exp(forest.coef[is_inside]), places[is_inside], "o", color=COLOURS[0], markersize=5)
    ends = forest.ends
    if forest.limits is not None:
        lower, upper = np.exp(np.clip(forest.limits, low, high)).T
        ax.hlines(places, lower, upper, color=COLOURS[0], linewidth=1.6)
    for edge, beyond, marker in ((low, ends < low, "<"), (high, ends > high, ">")):
        if len(rows := places[beyond.any(axis=1)]):
            at_edge = np.full(len(rows), math.exp(edge))
            ax.plot(at_edge, rows, marker, color=COLOURS[1], markersize=6, clip_on=False)
    ax.axvline(1, **GUIDE)
    ax.set_yticks(places, [_label(name, room(ax, 0.5)) for name in forest.names])
    ax.tick_params(axis="y", length=0)
    label = "Odds ratio" if forest.limits is None else "Odds ratio, 95% interval"
    if len(places) < forest.total:
        label += f" ({len(places)} of {forest.total:,})"
    ax.set(xlabel=label, xlim=np.exp([low, high]), ylim=(len(places) - 0.4, -0.6))
    _mark_ratios(ax, (high - low) / math.log(10))
    return ax


def _label(name: tuple[object, ...], width: int) -> str:
    prefix = "".join(f"{shortened(label, width // 3)}: " for label in name[:-1])
    return literal(prefix + shortened(name[-1], width - len(prefix)))


def _span(forest: Forest) -> tuple[float, float]:
    values = forest.ends
    values = np.append(np.clip(values[np.isfinite(values)], -_REACH, _REACH), 0.0)
    margin = 0.06 * np.ptp(values) if np.ptp(values) > 1e-9 else 1.0
    return float(values.min() - margin), float(values.max() + margin)


def _mark_ratios(ax: Axes, decades: float) -> None:
    most = room(ax, 0.45) // 7 + 1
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
