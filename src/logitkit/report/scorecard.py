"""The report's section on a scorecard: the card, each variable's bins and the score bands."""

import math
import warnings
from collections.abc import Iterator
from functools import partial

import pandas as pd

from logitkit.diagnoses import DataWarning, NotValid
from logitkit.model.results import Results
from logitkit.plots.bins import MOST_BINS, draw_bins
from logitkit.plots.canvas import format_weight, shorten
from logitkit.report.figures import figure, render_svg
from logitkit.report.html import Html, left_out, note, table, tag

_MOST_ROWS, _MOST_PLOTS = 600, 40


def describe_scorecard(fit: Results, test: object) -> Iterator[Html]:
    """The section's content; none unless the model is a scorecard with binned terms."""
    try:
        card = fit.scorecard() if fit.model.encoder.schema.has_bins else None
    except NotValid:
        card = None
    if card is None:
        return
    scale = fit.model.scale
    yield note(
        f"Add up the points of a row's bins. A score of {scale.points:g} means odds of "
        f"{scale.odds:g} to 1 against the event, and {scale.pdo:g} more points double them. A "
        "value in no bin gets the points of (other)."
    )
    yield from _describe_bands(fit, test)
    values = card["iv"].groupby(level=0, sort=False).sum()
    rows, starts = list[list[str]](), []
    for name, value in values.items():
        starts.append(len(rows))
        rows.append([str(name), "", "", "", "", f"{value:.3f}", ""])
        rows += [_format_bin(own) for own in card.loc[[name]].droplevel(0).itertuples()]
    headings = ["Variable and bin", "Rows", "Events", "Event rate", "WoE", "IV", "Points"]
    yield table(headings, rows[:_MOST_ROWS], "Points", marked=set(starts))
    if len(rows) > _MOST_ROWS:
        yield note(f"These are the first {_MOST_ROWS} rows. For all of them, call scorecard().")
    yield note("WoE is the weight of evidence against the event, and IV the information value.")
    if reasons := fit.model.left_out:
        yield table(["Variable", "Reason"], [*reasons.items()][:_MOST_ROWS], "Left out")
    yield tag("h3", "Bins")
    plots = (_plot(card, str(name), value) for name, value in values.nlargest(_MOST_PLOTS).items())
    yield tag("div", *plots, kind="grid")


def _format_bin(row: tuple[str, float, float, float, float, float, int]) -> list[str]:
    label, rows, events, rate, evidence, value, points = row
    counts = [*map(format_weight, (rows, events)), "" if math.isnan(rate) else f"{rate:.1%}"]
    return [
        f"\N{EM SPACE}{shorten(label, 80)}",
        *counts,
        f"{evidence:z.3f}",
        f"{value:.3f}",
        str(points),
    ]


def _plot(card: pd.DataFrame, name: str, value: float) -> Html:
    bins = card.loc[[name]].droplevel(0)
    size = 3.9, max(0.8 + 0.22 * min(len(bins), MOST_BINS), 2.4)
    drawing = render_svg(partial(draw_bins, bins, name), f"Bins of {name}", size)
    return figure(name, drawing, f"Information value {value:.3f}.")


def _describe_bands(fit: Results, test: object) -> Iterator[Html]:
    if test is None and not fit.has_training_data:
        yield left_out("No score bands: they need the training rows, or held-out rows as test=.")
        return
    try:
        # The performance figures have already said what is amiss in these rows.
        with warnings.catch_warnings(action="ignore", category=DataWarning):
            bands = fit.score_bands(test)
    except NotValid as reason:
        yield left_out(reason)
        return
    headings = ["Score", "Rows", "Events", "Event rate", "Expected", "Accepted", "Their event rate"]
    rows = (
        [label, *map(format_weight, (count, events)), *(f"{own:.1%}" for own in rates)]
        for label, count, events, *rates in bands.itertuples()
    )
    yield table(headings, rows, f"Score bands of the {'training' if test is None else 'test'} rows")
    yield note("The last two columns are for a cut-off that accepts this band and all above it.")
