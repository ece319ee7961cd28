"""The sections of the report that describe the model: odds ratios, effects and influence."""

import warnings
from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np
import pandas as pd

from logitkit.diagnoses import DataWarning, NotValid
from logitkit.messages import quote_all
from logitkit.model.influential_rows import InfluentialRows
from logitkit.model.page import Page
from logitkit.model.partial_dependence import PartialDependence
from logitkit.model.results import Results
from logitkit.model.summary import find_strongest
from logitkit.plots.canvas import COLOURS, shorten
from logitkit.plots.effects import describe_levels, draw_effect
from logitkit.plots.forest import Forest, draw_forest
from logitkit.plots.influence import draw_influence
from logitkit.plots.odds_ratios import draw_odds_ratios
from logitkit.report.figures import figure, render_svg
from logitkit.report.html import Html, left_out, note, table, tag

MOST_COEFFICIENTS = 300
MOST_EFFECTS = 18
_MOST_VALUES = 6


def odds_ratios(fit: Results, page: Page) -> Iterator[Html]:
    yield note(
        "An odds ratio multiplies the odds, with the other variables held fixed. It compares a "
        "level with its reference, or the ends of a number's interquartile range (IQR)."
    )
    ratios = fit.forest_table()
    try:
        yield from _forest(Forest.of(ratios), ratios.attrs)
    except NotValid as reason:
        yield left_out(reason)
    yield from _curves(fit, list(ratios.index[ratios["is_curve"]].unique("variable")))
    yield tag("h3", "Coefficients")
    yield note(
        "Here a ratio is for one unit of a coded column. A term in an interaction cannot be read "
        "alone, and the columns of a spline or a polynomial have no ratio of their own."
    )
    coefficients = fit.coef_table()
    kept, criterion = find_strongest(coefficients, MOST_COEFFICIENTS)
    dropped = set(range(len(coefficients))) - set(kept)
    first = 0
    for caption, rows in page.tables.items():
        if shown := [row for position, row in enumerate(rows, first) if position not in dropped]:
            yield _tabulate_estimates(page.headings, shown, caption)
        first += len(rows)
    if dropped:
        yield note(
            f"The table has the {MOST_COEFFICIENTS} coefficients of {criterion}, out of "
            f"{len(coefficients):,}. For all of them, call odds_ratios()."
        )
    yield from map(note, page.notes)


def _tabulate_estimates(headings: Sequence[str], rows: list[list[str]], caption: str) -> Html:
    """Tabulate with the ratio and its limits first, for phones, and no empty columns."""
    ratio = headings.index("Odds ratio")
    order = [0, *range(ratio, len(headings)), *range(1, ratio)]
    order = [j for j in order if any(row[j].strip() for row in rows)]
    cells = ([row[j].strip() for j in order] for row in rows)
    return table([headings[j] for j in order], cells, caption)


def _forest(forest: Forest, remarks: Mapping[Hashable, list[str]]) -> Iterator[Html]:
    draw, count = partial(draw_forest, forest), len(forest.rows)
    # One drawing would be too small to read on a phone, or too narrow for its labels on a desk.
    for kind, width in (("wide", 10.5), ("narrow", 3.9)):
        yield tag("div", render_svg(draw, "Forest plot", (width, 0.75 + 0.25 * count)), kind=kind)
    if count < forest.total:
        yield note(
            f"The plot has the {count} ratios of {forest.criterion}, out of {forest.total:,}."
        )
    if forest.runs_off:
        yield note("An arrow marks a ratio or a limit beyond the axis.")
    if names := remarks["averaged"]:
        yield note(f"The ratios of {quote_all(names)} are averaged over their interactions.")
    if names := remarks["left_out"]:
        yield note(
            f"The plot lacks {quote_all(names)}: a curve takes one variable and the training rows."
        )


def _curves(fit: Results, names: list[str]) -> Iterator[Html]:
    """The odds-ratio curves. With more classes than colours, the forest plot must serve."""
    figures = []
    for name in names[: MOST_EFFECTS * (len(fit.classes) <= len(COLOURS))]:
        with warnings.catch_warnings(action="ignore", category=DataWarning):
            ratios = fit.odds_ratios(of=name, method="wald")
        drawing = render_svg(partial(draw_odds_ratios, ratios), f"Odds ratio of {name}", (3.9, 2.6))
        band = ", with a 95% band" * ("lower" in ratios)
        figures.append(figure(name, drawing, f"Against its median{band}."))
    if figures:
        yield tag("div", *figures, kind="grid")


def effects(fit: Results) -> Iterator[Html]:
    found = list(fit.partial_dependence(most=MOST_EFFECTS).values())
    total = len(fit.variables)
    if not found:
        raise NotValid("No effects on the probability: the model has no variables.")
    text = (
        "The mean probability of the training rows if one variable took each value, through all "
        "its interactions and transforms, while the others kept theirs. It describes the model, "
        "and is not proof of cause. A number with many values is shown over its middle 98%."
    )
    if found[0].limits is not None:
        text += " Bands and bars are 95% intervals."
    if (sampled := found[0].n_sampled) is not None:
        text += f" Means are over a random sample of {sampled:,} rows."
    if len(found) < total:
        text += f" Shown are the {len(found)} of {total:,} variables that move the odds most."
    yield note(text)
    if len(classes := found[0].classes) > 1:
        keys = zip(classes, COLOURS, strict=False)
        items = (tag("li", tag("i", style=f"background:{colour}"), name) for name, colour in keys)
        yield tag("ul", *items, kind="key")
        if len(classes) < len(fit.classes):
            yield note(f"These are the commonest {len(classes)} of {len(fit.classes):,} classes.")
    drawn = [x for effect in found for x in (effect.probability, effect.limits) if x is not None]
    top = min(1.06 * max(float(np.nanmax(x, initial=1e-12)) for x in drawn), 1.0)
    yield tag("div", *(_effect(effect, top) for effect in found), kind="grid")


def _effect(effect: PartialDependence, top: float) -> Html:
    draw = partial(draw_effect, effect, top=top)
    gaps = np.isnan(effect.probability).any()
    return figure(
        effect.name + describe_levels(effect),
        render_svg(draw, f"Effect of {effect.name}", (3.9, 2.6)),
        "Values at which some row would have no probability are left out." if gaps else "",
    )


def influential_rows(fit: Results, has_test: bool) -> Iterator[Html]:
    rows, scope = fit.influential_rows(only_if_quick=True), ", without the held-out ones" * has_test
    counted = {
        "file": "file's rows from 1, the held-out ones too",
        "training": f"training rows from 1{scope}",
        "used": f"rows used from 1{scope}",
    }
    yield note(
        "The rows that move the coefficients most, by Cook's distance: check them for errors. "
        f"Numbers count the {counted[rows.numbering]}."
    )
    plot = render_svg(partial(draw_influence, rows), "Residuals against leverage")
    crowded = "The listed rows are orange. Where many others overlap, one is drawn."
    yield _list_rows(fit, rows)
    yield tag("div", figure("Residuals against leverage", plot, crowded), kind="single")


def _list_rows(fit: Results, rows: InfluentialRows) -> Html:
    measures, frame = rows.measures.iloc[rows.worst], rows.values
    predictors = [name for name in fit.variables if name in frame.columns]
    names = [name for name in frame.columns if name not in predictors[_MOST_VALUES:]]
    columns = [
        [f"{number:,}" for number in measures.index],
        *(
            ["n/a" if np.isnan(value) else f"{value:#.3g}" for value in measures[name]]
            for name in ("cooks_distance", "leverage", "resid_deviance")
        ),
        *([_format_value(value) for value in frame[name]] for name in names),
    ]
    headings = ["Row", "Cook's D", "Leverage", "Residual", *(shorten(n, 24) for n in names)]
    more = f"Only the first {_MOST_VALUES} of {len(predictors):,} variables are listed."
    notes = [note(more)] if len(predictors) > _MOST_VALUES else []
    return tag("div", table(headings, zip(*columns, strict=True)), *notes, kind="numbers")


def _format_value(value: object) -> str:
    if isinstance(value, float | np.floating) and not np.isnan(value):
        return f"{value:,.0f}" if 1e4 <= abs(float(value)) < 1e15 else f"{value:.5g}"
    return "" if pd.isna(np.array(value, dtype=object)) else shorten(value, 24)
