"""The odds-ratio curve: how the odds change along a number, against one value of it."""

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from logitkit.diagnoses import NotValid
from logitkit.model.comparisons import format_values
from logitkit.model.results import Results
from logitkit.plots.canvas import (
    COLOURS,
    GUIDE,
    add_legend,
    check_fit,
    ensure_axes,
    escape_label,
    find_ratio_span,
    mark_ratios,
    shorten,
)


def odds_ratio_curve(
    fit: Results,
    variable: str,
    *,
    at: object = None,
    reference: float | None = None,
    by: str | None = None,
    data: object = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a number's odds ratio against its `reference`, with Wald's 95% band, on a log scale.

    The options are those of `odds_ratios(of=variable)`. Each group and class gets a curve, up to
    eight in all.
    """
    known = check_fit(fit).model.encoder.variables.get(variable)
    if known is not None and (known.kind == "factor" or known.binary):
        raise NotValid(f"No curve: {variable!r} has levels. forest_plot draws their odds ratios.")
    ratios = fit.odds_ratios(
        of=variable, at=at, reference=reference, by=by, method="wald", data=data
    )
    return draw_odds_ratios(ratios, ax)


def draw_odds_ratios(ratios: pd.DataFrame, ax: Axes | None) -> Axes:
    """Draw a table from `odds_ratios(of=...)`."""
    *groups, name = ratios.index.names
    curves = (
        list(ratios.groupby(level=[*range(len(groups))], sort=False)) if groups else [((), ratios)]
    )
    if len(curves) > len(COLOURS):
        raise NotValid(
            f"No curves: there would be {len(curves):,}, and the limit is {len(COLOURS)}."
        )
    ax, lines = ensure_axes(ax), list[Artist]()
    with np.errstate(divide="ignore"):
        low, high = find_ratio_span(
            np.log(ratios.filter(["odds_ratio", "lower", "upper"]).to_numpy())
        )
    ax.set(yscale="log", ylim=np.exp([low, high]))
    for (_, curve), colour in zip(curves, COLOURS, strict=False):
        curve = curve.set_axis(curve.index.get_level_values(-1)).sort_index()
        lines += ax.plot(curve.index, curve["odds_ratio"], color=colour)
        if "lower" in curve:
            band = curve[["lower", "upper"]].clip(np.exp(low - 1), np.exp(high + 1)).to_numpy().T
            ax.fill_between(curve.index, *band, color=colour, alpha=0.16, linewidth=0)
    ax.axhline(1, **GUIDE)
    (reference,) = format_values([ratios.attrs["reference"]])
    ax.set(xlabel=escape_label(shorten(name, 40)), ylabel=f"Odds ratio against {reference}")
    mark_ratios(ax.yaxis, high - low, most=7)
    if groups:
        keys = (key if isinstance(key, tuple) else (key,) for key, _ in curves)
        labels = (", ".join(f"{n} = {v}" for n, v in zip(groups, key, strict=True)) for key in keys)
        add_legend(ax, lines, (shorten(label, 40) for label in labels), "best")
    return ax
