"""The report as a whole: its sections in order, and which rows its figures describe."""

import os
from collections.abc import Iterator
from contextlib import ExitStack
from importlib.resources import files

from logitkit.diagnoses import NeedsMemory, NotValid
from logitkit.files import write_atomically
from logitkit.messages import pluralise
from logitkit.metrics.performance import Performance
from logitkit.model.page import Page
from logitkit.model.results import Results
from logitkit.plots.canvas import format_weight, shorten
from logitkit.report import model
from logitkit.report.html import Html, join, left_out, tag
from logitkit.report.performance import describe_performance, headline
from logitkit.report.scorecard import describe_scorecard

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
    page, has_test = fit.summary().page, test is not None
    overview, measured = _measure(fit, test)
    facts = ((tag("dt", a), tag("dd", shorten(b, _MOST_CHARACTERS))) for a, b in page.facts)
    sections = {
        "Model": [tag("dl", *map(join, facts), kind="facts")],
        "Scorecard": list(describe_scorecard(fit, test)),
        "Odds ratios": list(model.odds_ratios(fit, page)),
        "Performance": measured,
        "Effects": _from_rows(fit, "effects on the probability", model.effects(fit)),
        "Influential rows": _from_rows(
            fit, "influence measures", model.influential_rows(fit, has_test)
        ),
    }
    sections = {title: content for title, content in sections.items() if content}
    anchors = {title: title.lower().replace(" ", "-") for title in sections}
    title = f"Model of {shorten(fit.response, 120)}"
    body = tag(
        "main",
        tag("header", tag("p", page.title, kind="kicker"), tag("h1", title)),
        _diagnosis(page),
        *overview,
        tag("nav", *(tag("a", name, href=f"#{anchor}") for name, anchor in anchors.items())),
        *(tag("section", tag("h2", n), *content, id=anchors[n]) for n, content in sections.items()),
        tag("footer", "Made with logitkit"),
    )
    style = Html(files("logitkit.report").joinpath("style.css").read_text(encoding="utf-8"))
    head = tag("head", _HEAD, tag("title", title), tag("style", style))
    document = tag("html", head, tag("body", body), lang="en")
    write_atomically(path, f"<!DOCTYPE html>\n{document}\n".encode())


def _diagnosis(page: Page) -> Html:
    if not page.diagnoses:
        return tag("p", "The fit converged, with no warnings.", kind="diagnosis clear")
    return join(tag("p", text, kind="diagnosis") for text in page.diagnoses)


def _from_rows(fit: Results, what: str, content: Iterator[Html]) -> list[Html]:
    """Run the generator of a section that needs the training rows, or say why it is left out."""
    if not fit.has_training_data:
        return [left_out(f"No {what}: {_NO_ROWS}.")]
    try:
        return list(content)
    except (NotValid, NeedsMemory) as reason:
        return [left_out(reason)]


def _measure(fit: Results, test: object) -> tuple[list[Html], list[Html]]:
    """Build the headline figures and the performance section. Each names the rows it describes."""
    if test is None and not fit.has_training_data:
        return [], [left_out(f"No performance figures: {_NO_ROWS}, or held-out rows as test=.")]
    with ExitStack() as stack:
        try:
            performance = stack.enter_context(fit.performance(test))
        except (NotValid, NeedsMemory) as reason:
            return [], [left_out(reason)]
        basis = _describe_rows(performance)
        overview = [basis, headline(performance)]
        if performance.no_interval is not None:
            overview.append(left_out(performance.no_interval))
        return overview, [basis, *describe_performance(performance)]


def _describe_rows(performance: Performance) -> Html:
    totals, family = performance.totals, performance.family
    rows = pluralise(totals.rows, "row")
    if is_held := not performance.in_sample:
        badge, text = "Held out", f"Measured on {rows} set aside for testing."
    else:
        badge = "In sample"
        text = f"Measured on {rows} that the model was fitted to, so new rows may do worse."
    text = f"{text} {family.probability_note}".strip()
    if performance.skipped:
        causes = filter(None, ["with no prediction or no outcome", family.unevaluable_note])
        text += f" Skipped {pluralise(performance.skipped, 'row')} {', or '.join(causes)}."
    if totals.unit is not None:
        text += f" Rows count by their {totals.unit}, {format_weight(totals.weights.sum())} in all."
    return tag("p", tag("b", badge, kind="held" * is_held), " ", text, kind="basis")
