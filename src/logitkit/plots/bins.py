"""The bins of one variable of a scorecard: their rows and their event rates."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from logitkit.model.results import Results
from logitkit.model.values import find_variable
from logitkit.plots.canvas import (
    COLOURS,
    GUIDE,
    check_fit,
    ensure_axes,
    escape_label,
    format_weight,
    shorten,
)

MOST_BINS = 25


def bins_plot(fit: Results, variable: str, *, ax: Axes | None = None) -> Axes:
    """Draw the event rate in each bin of a scorecard's variable, with the bin's rows.

    A line marks the overall rate. Of over 25 bins, the largest are drawn.
    """
    find_variable(check_fit(fit).model.encoder, variable)
    return draw_bins(fit.scorecard().loc[[variable]].droplevel(0), variable, ax)


def draw_bins(bins: pd.DataFrame, name: str, ax: Axes | None) -> Axes:
    ax, total = ensure_axes(ax), bins["rows"].sum()
    overall = bins["events"].sum() / total
    bins = bins[
        (bins["rows"] > 0) & (bins["rows"].rank(method="first", ascending=False) <= MOST_BINS)
    ]
    places, rates = np.arange(len(bins)), bins["event_rate"].to_numpy()
    bars = ax.barh(places, rates, 0.7, color=np.where(rates > overall, COLOURS[1], COLOURS[0]))
    ax.bar_label(
        bars, [f"n = {format_weight(own)}" for own in bins["rows"]], padding=3, fontsize="small"
    )
    ax.axvline(overall, **GUIDE)
    ax.set_yticks(places, [escape_label(shorten(label, 22)) for label in bins.index])
    ax.tick_params(axis="y", length=0)
    ax.xaxis.set_major_formatter(PercentFormatter(1.0, 0 if rates.max() > 0.1 else None))
    ax.locator_params(axis="x", nbins=4)
    ax.set(xlim=(0, 1.4 * rates.max()), ylim=(len(places) - 0.4, -0.6))
    ax.set(xlabel="Event rate", ylabel=escape_label(shorten(name, 26)))
    return ax
