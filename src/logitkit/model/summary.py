"""What a summary says: any diagnosis, how the fit was made, and the table of estimates."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from logitkit.diagnoses import NotValid
from logitkit.inference.intervals import Significance, tabulate
from logitkit.inference.numerics import chi_square_test
from logitkit.inference.result import Result
from logitkit.model.page import Page, Summary
from logitkit.partitions.threads import numeric_context

_HEADINGS = ("Term", "Coef", "SE", "p", "Odds ratio", "95% lower", "95% upper")
_PROFILED = "*"


@numeric_context()
def summarise(result: Result, facts: Sequence[tuple[str, str]]) -> Summary:
    """`facts` are what the caller knows of the data, as labels and text."""
    estimates, family = result.estimates, result.family
    tables, table = {}, tabulate(result) if result.no_errors is None else None
    for k, label in enumerate(family.predictors):
        first, caption = k * len(estimates.terms), f"Class {label}" * (estimates.predictors > 1)
        rows = enumerate(estimates.terms, first)
        tables[caption] = [[term, *_cells(result, table, position)] for position, term in rows]
    if extras := list(enumerate(family.extras, estimates.n_coef)):
        tables[family.extras_title] = [
            [name, *_extra_cells(result, table, j)] for j, name in extras
        ]
    page = Page(
        title=f"{family.name.capitalize()} logistic regression",
        diagnoses=result.diagnoses,
        facts=[*facts, *_facts(result)],
        headings=_HEADINGS if result.no_errors is None else ("Term", "Coef", "Odds ratio"),
        tables={caption: rows for caption, rows in tables.items() if rows},
        notes=[*filter(None, [family.coefficient_note]), *_notes(result, table)],
    )
    return Summary(page)


def _number(value: float) -> str:
    if not math.isfinite(value):
        return "" if math.isnan(value) else str(value)
    if value == 0 or 1000 <= abs(value) < 1e6:
        return f"{value:.0f}"
    return f"{value:#.4g}" if 1e-3 <= abs(value) < 1000 else f"{value:.2e}"


def _p_value(value: float) -> str:
    if math.isnan(value):
        return ""
    return f"{value:.4f}" if value >= 1e-4 else f"{value:.0e}" if value >= 1e-99 else "<1e-99"


def _cells(result: Result, table: Significance | None, position: int) -> list[str]:
    estimates = result.estimates
    coef = estimates.coef[position]
    shown, ratio = _number(coef), _number(np.exp(coef))
    if math.isnan(coef):
        shown = "+/-inf" if position in estimates.infinite else "aliased"
    if table is None:
        return [shown, ratio]
    mark = _PROFILED if table.is_profiled[position] else " " * (result.method == "firth")
    p_value = _p_value(table.p_values[position]) + mark
    limits = (_number(limit) + mark for limit in np.exp(table.limits[position]))
    return [shown, _number(estimates.se[position]), p_value, ratio, *limits]


def _extra_cells(result: Result, table: Significance | None, position: int) -> list[str]:
    """An extra parameter has no odds ratio, and zero is no special value for it."""
    cells, shown = _cells(result, table, position), 1 if table is None else 2
    return cells[:shown] + [""] * len(cells[shown:])


def _facts(result: Result) -> Iterator[tuple[str, str]]:
    methods = {
        "ml": "maximum likelihood",
        "firth": "Firth's penalised likelihood",
        "penalized": f"penalised likelihood ({result.penalty})",
    }
    method = methods[result.method]
    if result.refitted_intercepts:
        method += f", {_intercepts(result)} refitted"
    yield "Method", method + ("" if result.converged else ", not converged")
    if result.no_errors is None:
        yield "Covariance", _covariance(result)
    name = "pseudo log-likelihood" if result.sampling else "log-likelihood"
    figures = [f"{name} {result.loglik:.2f}"]
    with suppress(NotValid):
        figures.append(f"AIC {result.aic:.2f}")
        figures.append(f"BIC {result.bic:.2f}")
    yield "Fit", ", ".join(figures)
    share = f"McFadden's pseudo R2 {result.pseudo_r2()['mcfadden']:z.3f}"
    yield "Deviance", f"{result.deviance:z.2f}, null {result.null_deviance:z.2f}; {share}"
    for _, chisq, df in result.proportional_odds[:1]:
        p_value = _p_value(chi_square_test(chisq, df)["p_value"]) or "undefined"
        test = f"chi-square {chisq:.2f} on {df} df, p {p_value}"
        yield "Assumption", f"score test of proportional odds: {test}"


def _covariance(result: Result) -> str:
    if result.n_clusters is not None:
        return f"cluster-robust ({result.covariance}), {result.n_clusters:,} clusters"
    if result.covariance != "model":
        return f"robust ({result.covariance})"
    return "model-based" + (", which is not valid for sampling weights" if result.sampling else "")


def _intercepts(result: Result) -> str:
    return "intercepts" if len(result.refitted_intercepts) > 1 else "intercept"


def _notes(result: Result, table: Significance | None) -> Iterator[str]:
    if table is None:
        yield "No standard errors, p-values or intervals: " + (result.no_errors or "") + "."
    elif table.is_profiled.any():
        yield (
            f"{_PROFILED} From the penalised likelihood: a likelihood-ratio p-value and profile "
            "limits. Unmarked rows are Wald's."
        )
    else:
        student = f", from t on {result.df:,} degrees of freedom" * math.isfinite(result.df)
        yield f"P-values and the odds ratios' intervals are Wald's{student}."
    if result.refitted_intercepts:
        yield (
            f"Firth's slopes were kept and the {_intercepts(result)} refitted by maximum "
            "likelihood (FLIC), so that the mean probabilities match the observed rates."
        )
    separating = list(result.estimates.infinite.keys() - result.refitted_intercepts)
    if result.method == "firth" and table is not None and not table.is_profiled[separating].all():
        yield (
            "Wald's are unreliable for the separating terms. Profiling those takes the "
            "training rows and some time: in Python, call confint() and p_values()."
        )
