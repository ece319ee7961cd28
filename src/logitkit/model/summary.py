"""The coefficient table of a fit, and the summary that shows it beside the facts of the fit."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from logitkit.diagnoses import NotValid
from logitkit.inference.intervals import tabulate
from logitkit.inference.numerics import chi_square_test
from logitkit.inference.result import Result
from logitkit.metrics.performance import find_largest
from logitkit.model.model import Model
from logitkit.model.page import Page, Summary
from logitkit.model.random_intercepts import compare_with_none, describe_spread
from logitkit.partitions.threads import numeric_context

HEADINGS = ("Term", "Coef", "SE", "p", "Odds ratio", "95% lower", "95% upper")
_PROFILED = "*"
_WOE_NOTE = (
    "The errors of woe terms take the bins as given. Those were learned from the same outcomes, so "
    "these p-values are too small."
)


@numeric_context()
def tabulate_coefficients(result: Result) -> pd.DataFrame:
    """Build the table of `Fit.coef_table`, with whatever has been profiled so far."""
    estimates, positions = result.estimates, np.arange(result.estimates.size)
    is_extra = positions >= estimates.n_coef
    kind = np.where(is_extra, result.family.extras_kind, "term").astype(object)
    if estimates.intercept:
        kind[: estimates.n_coef : len(estimates.terms)] = "intercept"
    # An extra parameter has no odds ratio, and zero is no special value for it.
    blank = np.where(is_extra, np.nan, 0.0)
    columns = {
        "kind": kind,
        "separates": np.isin(positions, list(estimates.infinite)),
        "coef": estimates.coef,
        "odds_ratio": np.exp(estimates.coef + blank),
    }
    if result.no_errors is None:
        p_values, limits, is_profiled = tabulate(result)
        lower, upper = limits.T + blank
        columns |= {"se": estimates.se, "p_value": p_values + blank, "lower": lower, "upper": upper}
        columns |= {"odds_ratio_lower": np.exp(lower), "odds_ratio_upper": np.exp(upper)}
        columns["inference"] = np.where(is_profiled, "profile", "wald")
    return pd.DataFrame(columns, result.index)


def find_strongest(table: pd.DataFrame, most: int) -> tuple[list[int], str]:
    """Pick the rows of a coefficient table to show where not all fit, and name the criterion."""
    size = (table["coef"] / table.get("se", 1.0)).abs().fillna(-1.0)
    positions = find_largest(
        np.where(table.get("separates", np.isinf(table["coef"])), np.inf, size), most
    )
    return positions, "largest |z|" if "se" in table else "largest |coefficient|"


@numeric_context()
def summarise(model: Model, table: pd.DataFrame) -> Summary:
    """Lay out a coefficient table below the facts about the data and those of the fit."""
    result, family = model.result, model.result.family
    page = Page(
        title=f"{family.name.capitalize()} logistic regression",
        diagnoses=result.diagnoses,
        facts=[*model.facts(), *_describe_fit(result)],
        headings=HEADINGS if result.no_errors is None else ("Term", "Coef", "Odds ratio"),
        tables=lay_out_coefficients(model, table, result.method == "firth"),
        notes=[*filter(None, [family.coefficient_note]), *_write_notes(result, table)],
    )
    if model.encoder.schema.woe_terms and result.no_errors is None:
        page = replace(page, notes=[*page.notes, _WOE_NOTE])
    return Summary(page)


def lay_out_coefficients(
    model: Model, table: pd.DataFrame, may_profile: bool
) -> dict[str, list[list[str]]]:
    """The cells of a coefficient table, under a caption for each class and for any thresholds."""
    encoder, family, terms, tables = (
        model.encoder,
        model.result.family,
        model.result.estimates.terms,
        {},
    )
    # One column of a spline cannot change alone, so it has no odds ratio.
    bases = [j + encoder.intercept for term in encoder.terms if term.is_curve for j in term.columns]
    is_basis = np.isin(np.arange(len(table)) % max(len(terms), 1), bases)
    is_basis[model.result.estimates.n_coef :] = False
    table = table.assign(
        **table.filter(like="odds_ratio").mask(pd.Series(is_basis, table.index), axis=0)
    )
    cells = (_format_row(row, may_profile) for row in table.to_dict("records"))
    for label in family.predictors:
        caption = f"Class {label}" * (len(family.predictors) > 1)
        tables[caption] = [[term, *next(cells)] for term in terms]
    if family.extras:
        tables[family.extras_title] = [[name, *next(cells)] for name in family.extras]
    return {caption: rows for caption, rows in tables.items() if rows}


def _format_number(value: float) -> str:
    if not math.isfinite(value):
        return "" if math.isnan(value) else str(value)
    if value == 0 or 1000 <= abs(value) < 1e6:
        return f"{value:.0f}"
    return f"{value:#.4g}" if 1e-3 <= abs(value) < 1000 else f"{value:.2e}"


def _format_p_value(value: float) -> str:
    if math.isnan(value):
        return ""
    return f"{value:.4f}" if value >= 1e-4 else f"{value:.0e}" if value >= 1e-99 else "<1e-99"


def _format_row(row: dict[Any, Any], may_profile: bool) -> list[str]:
    coef, ratio = _format_number(row["coef"]), _format_number(row["odds_ratio"])
    if math.isnan(row["coef"]):
        coef = "+/-inf" if row["separates"] else "aliased"
    if "se" not in row:
        return [coef, ratio]
    mark = _PROFILED if row["inference"] == "profile" else " " * may_profile
    limits = (_format_number(row[end]) + mark for end in ("odds_ratio_lower", "odds_ratio_upper"))
    return [coef, _format_number(row["se"]), _format_p_value(row["p_value"]) + mark, ratio, *limits]


def _describe_fit(result: Result) -> Iterator[tuple[str, str]]:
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
        yield "Covariance", describe_covariance(result)
    name = "pseudo log-likelihood" if result.sampling else "log-likelihood"
    figures = [f"{name} {result.loglik:.2f}"]
    with suppress(NotValid):
        figures.append(f"AIC {result.aic:.2f}")
        figures.append(f"BIC {result.bic:.2f}")
    yield "Fit", ", ".join(figures)
    share = f"McFadden's pseudo R2 {result.pseudo_r2()['mcfadden']:z.3f}"
    yield "Deviance", f"{result.deviance:z.2f}, null {result.null_deviance:z.2f}; {share}"
    if result.family.known_groups:
        chisq, p_value = compare_with_none(result)
        test = f"against none, chi-square {chisq:.2f}, p {_format_p_value(p_value)}"
        yield "Spread", f"{describe_spread(result)}; {test}"
    for _, chisq, df in result.proportional_odds[:1]:
        p_value = _format_p_value(chi_square_test(chisq, df)["p_value"]) or "undefined"
        test = f"chi-square {chisq:.2f} on {df} df, p {p_value}"
        yield "Assumption", f"score test of proportional odds: {test}"


def describe_covariance(result: Result) -> str:
    if result.design is not None:
        return "design-based, " + (
            "linearised" if result.design.units else "from replicate weights"
        )
    if result.n_clusters is not None:
        return f"cluster-robust ({result.covariance}), {result.n_clusters:,} clusters"
    if result.covariance != "model":
        return f"robust ({result.covariance})"
    return "model-based" + (", which is not valid for sampling weights" if result.sampling else "")


def _intercepts(result: Result) -> str:
    return "intercepts" if len(result.refitted_intercepts) > 1 else "intercept"


def _write_notes(result: Result, table: pd.DataFrame) -> Iterator[str]:
    is_profiled = np.asarray(table.get("inference")) == "profile"
    if result.no_errors is not None:
        yield "No standard errors, p-values or intervals: " + result.no_errors + "."
    elif is_profiled.any():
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
    if result.method == "firth" and result.no_errors is None and not is_profiled[separating].all():
        yield (
            "Wald's are unreliable for the separating terms. Profiling those takes the "
            "training rows and some time: in Python, call confint() and p_values()."
        )
