"""Fits to multiply imputed data, pooled by Rubin's rules as in `pool` of R's package mice.

The degrees of freedom are those of Barnard and Rubin (Biometrika 1999).
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from logitkit.arrays import Floats
from logitkit.diagnoses import NotValid
from logitkit.formula.schema import Numeric
from logitkit.inference.numerics import critical_value
from logitkit.inference.result import Result
from logitkit.messages import quote_all
from logitkit.model.contrasts import parse_per
from logitkit.model.model import Model
from logitkit.model.page import Page, Summary
from logitkit.model.reading import warn_of
from logitkit.model.results import Results
from logitkit.model.summary import HEADINGS, describe_covariance, lay_out_coefficients
from logitkit.partitions.threads import numeric_context


class Combined(NamedTuple):
    """Some estimates, pooled. `fmi` is each one's fraction of missing information."""

    estimate: Floats
    se: Floats
    df: Floats
    fmi: Floats

    @classmethod
    @numeric_context()
    def of(cls, estimates: Floats, errors: Floats, complete_df: float) -> "Combined":
        """Pool along the first axis, given the degrees of freedom of complete data."""
        count = len(estimates)
        between = (1 + 1 / count) * estimates.var(axis=0, ddof=1)
        total = np.square(errors).mean(axis=0) + between
        share = between / total
        observed = (complete_df + 1) / (complete_df + 3) * complete_df * (1 - share)
        df = 1 / (share**2 / (count - 1) + 1 / observed)
        return cls(estimates.mean(axis=0), np.sqrt(total), df, share + 2 * (1 - share) / (df + 3))

    @property
    @numeric_context()
    def p_value(self) -> Floats:
        return np.asarray(2 * special.stdtr(self.df, -np.abs(self.estimate / self.se)))

    def find_limits(self, level: float) -> tuple[Floats, Floats]:
        critical_value(level)  # which refuses a bad level
        reach = -special.stdtrit(self.df, (1 - level) / 2) * self.se
        return self.estimate - reach, self.estimate + reach


def find_complete_df(results: Sequence[Result]) -> float:
    """The degrees of freedom with no gaps: observations less parameters, or clusters less one."""
    return max(min(min(own.df, own.nobs - own.n_params) for own in results), 1)


class Pooled:
    """The pooled estimates of one model on several imputed tables, from `pool`.

    Tests and intervals are Wald's, from t on each coefficient's own degrees of freedom.
    """

    __module__ = "logitkit"  # what pickles name, wherever the class lives

    def __init__(self, fits: Iterable[Results]) -> None:
        self._fits = _check_fits(fits)
        self._model = self._fits[0].model
        self._result = self._model.result

    def __repr__(self) -> str:
        return f"<Pooled {self._model.formula[:200]!r}: {len(self._fits)} imputations>"

    @property
    def fits(self) -> list[Results]:
        """The fits that were pooled."""
        return list(self._fits)

    @property
    def _combined(self) -> Combined:
        each = [fit.model.result.estimates for fit in self._fits]
        coefs, errors = np.array([(own.coef, own.se) for own in each]).swapaxes(0, 1)
        return Combined.of(
            coefs, errors, find_complete_df([fit.model.result for fit in self._fits])
        )

    @property
    def coef(self) -> pd.Series | pd.DataFrame:
        """The mean coefficients, shaped as in a `Fit`."""
        return self._result.label(self._combined.estimate, "coef")

    @property
    def se(self) -> pd.Series | pd.DataFrame:
        """The standard errors, from the variance within and between the imputations."""
        return self._result.label(self._combined.se, "se")

    @property
    def p_value(self) -> pd.Series | pd.DataFrame:
        """The p-values, shaped like `coef`."""
        return self._result.label(self._combined.p_value, "p_value")

    @property
    def df(self) -> pd.Series | pd.DataFrame:
        """Barnard and Rubin's degrees of freedom."""
        return self._result.label(self._combined.df, "df")

    @property
    def fmi(self) -> pd.Series | pd.DataFrame:
        """The fraction of information about each coefficient that the gaps have cost."""
        return self._result.label(self._combined.fmi, "fmi")

    def confint(self, level: float = 0.95) -> pd.DataFrame:
        """Confidence intervals of the coefficients, as `lower` and `upper`."""
        limits = np.column_stack(self._combined.find_limits(level))
        return pd.DataFrame(limits, self._result.index, ["lower", "upper"])[
            : self._result.estimates.n_coef
        ]

    @numeric_context()
    def odds_ratios(
        self, per: Mapping[str, float] | None = None, level: float = 0.95
    ) -> pd.DataFrame:
        """`odds_ratio`, `lower` and `upper`. `per` is as in `Fit.odds_ratios`."""
        units = parse_per(self._result, {} if per is None else per, self._model.encoder)
        combined = self._combined
        logs = np.array([combined.estimate, *combined.find_limits(level)])[:, : len(units)] * units
        logs[1:].sort(axis=0)
        index = self._result.index[: len(units)]
        return pd.DataFrame(np.exp(logs).T, index, ["odds_ratio", "lower", "upper"])

    @numeric_context()
    def coef_table(self) -> pd.DataFrame:
        """The numbers of `summary`, as in `Fit.coef_table`, with `df` and `fmi`."""
        combined, estimates = self._combined, self._result.estimates
        # An extra parameter has no odds ratio, and zero is no special value for it.
        blank = np.where(np.arange(estimates.size) < estimates.n_coef, 0.0, np.nan)
        lower, upper = combined.find_limits(0.95) + blank
        columns = {
            "coef": combined.estimate,
            "se": combined.se,
            "p_value": combined.p_value + blank,
        }
        columns |= {"lower": lower, "upper": upper, "odds_ratio": np.exp(combined.estimate + blank)}
        columns |= {"odds_ratio_lower": np.exp(lower), "odds_ratio_upper": np.exp(upper)}
        return pd.DataFrame(columns | {"df": combined.df, "fmi": combined.fmi}, self._result.index)

    def summary(self) -> Summary:
        """The facts of the pooled fits and their odds ratios, for a terminal or notebook."""
        result, table, count = self._result, self.coef_table(), len(self._fits)
        facts = [*self._model.facts(), ("Method", f"Rubin's rules over {count} imputations")]
        facts += [("Covariance", describe_covariance(result))]
        facts += [("Missing", f"up to {table['fmi'].max():.0%} of a coefficient's information")]
        notes = [
            result.family.coefficient_note,
            "P-values and the odds ratios' intervals are Wald's, from t on Barnard and Rubin's "
            "degrees of freedom.",
        ]
        if firths := sum(fit.method == "firth" for fit in self._fits):
            notes.append(f"{firths} of the {count} fits are Firth's, whose Wald limits are rough.")
        page = Page(
            title=f"{result.family.name.capitalize()} logistic regression, pooled",
            diagnoses=list(dict.fromkeys(text for fit in self._fits for text in fit.diagnoses)),
            facts=facts,
            headings=HEADINGS,
            tables=lay_out_coefficients(
                self._model, table.assign(separates=False, inference="wald"), False
            ),
            notes=[*filter(None, notes)],
        )
        return Summary(page)


def _check_fits(given: Any) -> Sequence[Results]:
    fits = (
        list(given) if isinstance(given, Iterable) and not isinstance(given, Mapping) else [given]
    )
    for fit in fits:
        if not isinstance(fit, Results):
            raise ValueError(f"pool takes a list of Fits, and found a {type(fit).__name__}.")
    if len(fits) < 2:
        raise ValueError("pool needs two fits or more: one to each imputed table.")
    for number, fit in enumerate(fits, 1):
        fit.model.result.require_errors(f"pooling of fit {number}")
        fit.model.result.require_finite(f"pooling of fit {number}")
        if difference := _find_difference(fits[0].model, fit.model):
            raise NotValid(f"Fits 1 and {number} cannot be pooled: they differ in {difference}.")
    if len(sizes := {fit.nobs for fit in fits}) > 1:
        span = f"from {min(sizes):,.10g} to {max(sizes):,.10g} observations"
        warn_of([f"The pooled fits have {span}. Imputations of one table should have the same."])
    return fits


def _find_difference(one: Model, other: Model) -> str | None:
    """What keeps the coefficients of two models from meaning the same."""
    first, second = one.result, other.result
    if (one.roles, first.covariance) != (other.roles, second.covariance):
        return "their response, weights, offsets, groups or kind of covariance"
    if len({(own.name, own.classes, own.predictors) for own in (first.family, second.family)}) > 1:
        return "their kind of model, their classes or their baseline"
    terms = first.estimates.terms, second.estimates.terms
    if terms[0] != terms[1]:
        unshared = sorted({*terms[0]} ^ {*terms[1]})
        return f"the terms {quote_all(unshared)}" if unshared else "the order of their terms"
    if aliased := {*first.estimates.aliased} ^ {*second.estimates.aliased}:
        return f"whether {quote_all(terms[0][j] for j in sorted(aliased))} has an estimate"
    for own, theirs in zip(
        one.encoder.schema.components, other.encoder.schema.components, strict=True
    ):
        if own != theirs and (knots := getattr(getattr(own, "basis", None), "knots", None)):
            listed = ", ".join(f"{knot:.6g}" for knot in knots)
            return (
                f"the knots of {own.name!r}, which were learned from imputed values. Give the same "
                f"knots, and any bounds, in every formula; the first fit's are {listed}"
            )
        if own != theirs and isinstance(own, Numeric):
            return f"what {own.name!r} learned from the rows. Write that term with fixed numbers"
        if own != theirs:
            return f"the levels or the reference of {own.name!r}"
    return None
