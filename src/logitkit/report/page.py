"""The page as a whole: what it holds, in what order, and which rows its figures are of."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from importlib.resources import files

from logitkit.diagnoses import NeedsMemory, NotValid
from logitkit.files import replace_atomically
from logitkit.messages import pluralise
from logitkit.model.page import Page
from logitkit.model.results import Results, recall_of
from logitkit.plots.canvas import amount, shortened
from logitkit.plots.predictions import Predictions
from logitkit.report import model
from logitkit.report.html import Html, joined, left_out, tag
from logitkit.report.performance import headline, performance

_HEAD = Html(
    '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
    '<meta http-equiv="Content-Security-Policy" '
    "content=\"default-src 'none'; style-src 'unsafe-inline'\">"
)
_NO_ROWS = "a saved fit holds no training rows. Pass them as data="
_MOST_CHARACTERS = 600


def write_report(fit: Results, path: str | os.PathLike[str], test: object) -> None:
    """Write the page, with performance on the rows of `test` if it is given.

    An existing file is replaced only on success.
    """
    document = _document(fit, test)
    with replace_atomically(path) as draft:
        draft.write_text(document, encoding="utf-8")


def _document(fit: Results, test: object) -> str:
    page, has_test = fit.summary().page, test is not None
    overview, judged = _judgement(fit, test)
    sections = {
        "Model": [_facts(page)],
        "Odds ratios": list(model.odds_ratios(fit, page)),
        "Performance": judged,
        "Effects": _from_rows(fit, "effects on the probability", lambda: model.effects(fit)),
        "Influential rows": _from_rows(
            fit, "influence measures", lambda: model.influential_rows(fit, has_test)
        ),
    }
    anchors = {title: title.lower().replace(" ", "-") for title in sections}
    title = f"Model of {shortened(fit.model.roles.response, 120)}"
    body = tag(
        "main",
        tag("header", tag("p", page.title, kind="kicker"), tag("h1", title)),
        _diagnosis(page),
        *overview,
        tag("nav", *(tag("a", name, href=f"#{anchor}") for name, anchor in anchors.items())),
        *(tag("section", tag("h2", n), *parts, id=anchors[n]) for n, parts in sections.items()),
        tag("footer", "Made with logitkit"),
    )
    style = Html(files("logitkit.report").joinpath("style.css").read_text(encoding="utf-8"))
    head = tag("head", _HEAD, tag("title", title), tag("style", style))
    return f"<!DOCTYPE html>\n{tag('html', head, tag('body', body), lang='en')}\n"


def _diagnosis(page: Page) -> Html:
    if not page.diagnoses:
        return tag("p", "The fit converged, with no warnings.", kind="diagnosis clear")
    return joined(tag("p", text, kind="diagnosis") for text in page.diagnoses)


def _facts(page: Page) -> Html:
    pairs = ((tag("dt", a), tag("dd", shortened(b, _MOST_CHARACTERS))) for a, b in page.facts)
    return tag("dl", *map(joined, pairs), kind="facts")


def _from_rows(fit: Results, what: str, parts: Callable[[], Iterable[Html]]) -> list[Html]:
    if recall_of(fit).own is None:
        return [left_out(f"No {what}: {_NO_ROWS}.")]
    try:
        return list(parts())
    except (NotValid, NeedsMemory) as reason:
        return [left_out(reason)]


def _judgement(fit: Results, test: object) -> tuple[list[Html], list[Html]]:
    """The headline figures, and the section on performance. Each says which rows it is of."""
    if test is None and recall_of(fit).own is None:
        return [], [left_out(f"No performance figures: {_NO_ROWS}, or held-out rows as test=.")]
    with ExitStack() as stack:
        try:
            predictions = stack.enter_context(
                Predictions.of(fit, test, "performance figures", with_clusters=True)
            )
        except (NotValid, NeedsMemory) as reason:
            return [], [left_out(reason)]
        basis = _basis(predictions, test is not None and not _are_training_rows(fit, predictions))
        overview = [basis, headline(predictions)]
        if predictions.no_interval is not None:
            overview.append(left_out(predictions.no_interval))
        return overview, [basis, *performance(predictions)]


def _are_training_rows(fit: Results, predictions: Predictions) -> bool:
    """They are known by their count and likelihood, in any order."""
    result = fit.model.result
    known = result.n_rows, -result.ungrouped_loglik / result.total_weight
    if not result.family.has_independent_rows and recall_of(fit).own is not None:
        with suppress(NotValid), Predictions.of(fit, None, "performance figures") as own:
            known = own.census.rows, own.log_loss
    return predictions.census.rows == known[0] and math.isclose(predictions.log_loss, known[1])


def _basis(predictions: Predictions, is_held_out: bool) -> Html:
    census = predictions.census
    rows = pluralise(census.rows, "row")
    if is_held_out:
        badge, text = "Held out", f"Measured on {rows} set aside for testing."
    else:
        badge = "In sample"
        text = f"Measured on {rows} that the model was fitted to, so new rows may do worse."
    lacks = "with no prediction or no outcome"
    text = f"{text} {predictions.family.probability_note}".strip()
    lacks = ", or ".join(filter(None, [lacks, predictions.family.unevaluable_note]))
    if predictions.skipped:
        text += f" Skipped {pluralise(predictions.skipped, 'row')} {lacks}."
    if census.unit is not None:
        text += f" Rows count by their {census.unit}, {amount(census.weights.sum())} in all."
    return tag("p", tag("b", badge, kind="held" * is_held_out), " ", text, kind="basis")
