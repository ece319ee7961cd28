"""The parts of the page that describe the model: odds ratios, effects and influential rows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd

from logitkit.arrays import Integers
from logitkit.diagnoses import NotValid
from logitkit.model.page import Page
from logitkit.model.results import Results, recall_of
from logitkit.plots.canvas import COLOURS, shortened
from logitkit.plots.effects import draw_effect, levels_drawn
from logitkit.plots.forest import Forest, criterion, draw_forest, strength
from logitkit.plots.influence import (
    counts_dropped_rows,
    draw_influence,
    most_influential,
    numbered_influence,
)
from logitkit.plots.predictions import commonest
from logitkit.plots.profiles import Profile, Profiler
from logitkit.report.figures import drawing, figure
from logitkit.report.html import Html, left_out, note, table, tag
from logitkit.sources.table import FILE_POSITION

MOST_COEFFICIENTS = 300
MOST_EFFECTS = 18
_MOST_VALUES = 6
# Multiplications, and numbers held at once, beyond which influence would hold up the page.
_INFLUENCE_WORK, _INFLUENCE_CELLS = 5e10, 2e7


def odds_ratios(fit: Results, page: Page) -> Iterator[Html]:
    yield note(
        "An odds ratio multiplies the odds for one more unit of a number, or for a level against "
        "its reference, with the other terms held fixed. A term in an interaction or a spline "
        "cannot be read alone."
    )
    try:
        yield from _forest(fit)
    except NotValid as reason:
        yield left_out(reason)
    size = strength(fit)
    dropped = set(range(len(size))) - set(commonest(size, MOST_COEFFICIENTS))
    first = 0
    for caption, rows in page.tables.items():
        if kept := [row for position, row in enumerate(rows, first) if position not in dropped]:
            yield _estimates(page.headings, kept, caption)
        first += len(rows)
    if dropped:
        yield note(
            f"The table has the {MOST_COEFFICIENTS} coefficients of {criterion(fit)}, out of "
            f"{len(size):,}. For all of them, call odds_ratios()."
        )
    yield from map(note, page.notes)


def _estimates(headings: Sequence[str], rows: list[list[str]], caption: str) -> Html:
    """The ratio and its limits come first, where a phone shows them. Empty columns are left out."""
    ratio = headings.index("Odds ratio")
    order = [0, *range(ratio, len(headings)), *range(1, ratio)]
    order = [j for j in order if any(row[j].strip() for row in rows)]
    cells = ([row[j].strip() for j in order] for row in rows)
    return table([headings[j] for j in order], cells, caption)


def _forest(fit: Results) -> Iterator[Html]:
    forest = Forest.of(fit, None)
    draw, height = partial(draw_forest, forest), 0.75 + 0.25 * len(forest.names)
    # One drawing would be too small to read on a phone, or too narrow for its labels on a desk.
    for kind, width in (("wide", 10.5), ("narrow", 3.9)):
        yield tag("div", drawing(draw, "Forest plot", (width, height)), kind=kind)
    if len(forest.names) < forest.total:
        yield note(
            f"The plot has the {len(forest.names)} terms of {criterion(fit)}, "
            f"out of {forest.total:,}."
        )
    if forest.runs_off:
        yield note("An arrow marks a ratio or a limit beyond the axis.")


def effects(fit: Results) -> Iterator[Html]:
    profiler, total = Profiler(fit, None), len(fit.model.encoder.variables)
    profiles = [profiler.profile(name) for name in profiler.strongest(MOST_EFFECTS)]
    if not profiles:
        raise NotValid("No effects on the probability: the model has no variables.")
    text = (
        "The mean probability of the training rows if one variable took each value, through all "
        "its interactions and transforms, while the others kept theirs. It describes the model, "
        "and is not proof of cause. A number with many values is shown over its middle 98%."
    )
    if profiles[0].limits is not None:
        text += " Bands and bars are 95% intervals."
    if len(profiler.rows) < len(profiler.weight):
        text += f" Means are over a random sample of {len(profiler.rows):,} rows."
    if len(profiles) < total:
        text += f" Shown are the {len(profiles)} of {total:,} variables that move the odds most."
    yield note(text)
    if len(classes := profiles[0].classes) > 1:
        keys = zip(classes, COLOURS, strict=False)
        items = (tag("li", tag("i", style=f"background:{colour}"), name) for name, colour in keys)
        yield tag("ul", *items, kind="key")
        if len(classes) < len(fit.classes):
            yield note(f"These are the commonest {len(classes)} of {len(fit.classes):,} classes.")
    top = min(1.06 * max(map(_highest, profiles)), 1.0)
    yield tag("div", *(_effect(profile, top) for profile in profiles), kind="grid")


def _highest(profile: Profile) -> float:
    values = np.append(profile.probability, [] if profile.limits is None else profile.limits)
    return float(np.nanmax(values, initial=1e-12))


def _effect(profile: Profile, top: float) -> Html:
    draw = partial(draw_effect, profile, top=top)
    gaps = np.isnan(profile.probability).any()
    return figure(
        profile.name + levels_drawn(profile),
        drawing(draw, f"Effect of {profile.name}", (3.9, 2.6)),
        "Values at which some row would have no probability are left out." if gaps else "",
    )


def influential_rows(fit: Results, has_test: bool) -> Iterator[Html]:
    result, training = fit.model.result, recall_of(fit).in_memory("influence measures", None)
    rows, side = result.n_rows, len(fit.classes) - 1
    is_slow = rows * (side * len(result.estimates.terms)) ** 2 > _INFLUENCE_WORK
    is_valid = result.no_errors is None and "influence measures" not in result.family.exclusions
    if is_valid and (is_slow or rows * side**2 > _INFLUENCE_CELLS):
        raise NotValid("No influence measures: they are slow at this size. Call influence().")
    measures, frame = numbered_influence(fit, None), training.sample.frame
    worst = most_influential(measures)
    counted = "training rows" if counts_dropped_rows(fit, frame.index) else "rows used"
    scope = ", without the held-out ones" * has_test
    if frame.index.name == FILE_POSITION:
        counted, scope = "file's rows", ", the held-out ones too"
    yield note(
        "The rows that move the coefficients most, by Cook's distance: check them for errors. "
        f"Numbers count the {counted} from 1{scope}."
    )
    plot = drawing(partial(draw_influence, measures), "Residuals against leverage")
    crowded = "The listed rows are orange. Where many others overlap, one is drawn."
    yield _listing(fit, measures.iloc[worst], frame, worst)
    yield tag("div", figure("Residuals against leverage", plot, crowded), kind="single")


def _listing(fit: Results, measures: pd.DataFrame, frame: pd.DataFrame, worst: Integers) -> Html:
    """Only the outcome and the predictors are quoted: a cluster or a stratum may be a person."""
    roles = fit.model.roles
    predictors = [name for name in fit.model.encoder.variables if name in frame.columns]
    names = [roles.response, *filter(None, [roles.trials]), *predictors[:_MOST_VALUES]]
    columns = [
        [f"{number:,}" for number in measures.index],
        *(
            ["n/a" if np.isnan(value) else f"{value:#.3g}" for value in measures[name]]
            for name in ("cooks_distance", "leverage", "resid_deviance")
        ),
        *([_value(value) for value in frame[name].iloc[worst]] for name in names),
    ]
    headings = ["Row", "Cook's D", "Leverage", "Residual", *(shortened(n, 24) for n in names)]
    more = f"Only the first {_MOST_VALUES} of {len(predictors):,} variables are listed."
    notes = [note(more)] if len(predictors) > _MOST_VALUES else []
    return tag("div", table(headings, zip(*columns, strict=True)), *notes, kind="numbers")


def _value(value: object) -> str:
    if isinstance(value, float | np.floating) and not np.isnan(value):
        return f"{value:,.0f}" if 1e4 <= abs(float(value)) < 1e15 else f"{value:.5g}"
    return "" if pd.isna(np.array(value, dtype=object)) else shortened(value, 24)
