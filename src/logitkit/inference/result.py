"""A finished fit without its rows, and which statistics are valid for it."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from logitkit.arrays import Floats
from logitkit.diagnoses import NotValid
from logitkit.families.base import Family
from logitkit.families.survey import DesignSize
from logitkit.inference.estimates import Estimates
from logitkit.inference.numerics import critical_value

COVARIANCES = ("model", "HC0", "HC1", "HC3")
BOUNDS_ALONE = "bounds alone"


@dataclass(frozen=True)
class Result:
    """The estimates of a fit, how they were found, and its goodness of fit.

    `ungrouped_loglik`, `null_loglik` and `saturated` are the log-likelihoods of the fitted, null
    and saturated models with each trial as a row of its own. Grouping the trials adds
    `log_orderings`, the logarithm of the binomial coefficients.
    """

    family: Family
    estimates: Estimates
    method: str  # "ml", "firth" or "penalized", which includes a fit with bounds
    penalty: str  # in words
    converged: bool
    no_errors: str | None  # why there are no standard errors
    covariance: str  # one of `COVARIANCES`, or "survey"
    n_clusters: int | None
    sampling: bool  # whether the weights are sampling weights
    n_rows: int
    nobs: float  # the rows, each counted as often as its frequency weight
    total_weight: float  # of all trials
    ungrouped_loglik: float
    null_loglik: float
    saturated: float
    log_orderings: float
    firth_penalty: float | None  # the peak of Firth's objective, less `ungrouped_loglik`
    diagnoses: tuple[str, ...] = ()  # the text of each warning
    # The name, chi-square and degrees of freedom for all terms together, and then for each.
    proportional_odds: tuple[tuple[str, float, int], ...] = ()
    # Profiling takes the rows, so what it has found is kept: by coefficient, and limits at 95%.
    profile_limits: dict[int, tuple[float, float]] = field(default_factory=dict)
    profile_p_values: dict[int, float] = field(default_factory=dict)
    # The positions of the intercepts that were refitted by maximum likelihood after Firth's fit.
    refitted_intercepts: tuple[int, ...] = ()
    fractional_weights: bool = False  # whether some count of repeats is not whole
    design: DesignSize | None = None  # of a survey

    @property
    def df(self) -> float:
        """The degrees of freedom of Wald's tests: a survey's, clusters less one, or infinity."""
        if self.design is not None:
            return self.design.df
        return math.inf if self.n_clusters is None else self.n_clusters - 1

    def critical_value(self, level: float) -> float:
        """How many standard errors a two-sided Wald interval reaches."""
        return critical_value(level, self.df)

    def p_values(self, ratio: Floats) -> Floats:
        """The two-sided p-values of estimates that are these multiples of their standard errors."""
        tail = special.ndtr if math.isinf(self.df) else partial(special.stdtr, self.df)
        return np.asarray(2 * tail(-np.abs(ratio)))

    @property
    def is_penalised(self) -> bool:
        """Whether a ridge or a lasso draws the coefficients towards zero."""
        return self.method == "penalized" and self.penalty != BOUNDS_ALONE

    @property
    def n_params(self) -> int:
        self._require_rank("count of parameters")
        estimates = self.estimates
        return estimates.size - estimates.predictors * len(estimates.aliased)

    @property
    def loglik(self) -> float:
        return self.ungrouped_loglik + self.log_orderings

    @property
    def deviance(self) -> float:
        return 2 * (self.saturated - self.ungrouped_loglik)

    @property
    def null_deviance(self) -> float:
        return 2 * (self.saturated - self.null_loglik)

    @property
    def is_robust(self) -> bool:
        return self.sampling or self.covariance != "model"

    def _information_criterion(self, name: str, per_parameter: float) -> float:
        if self.method == "penalized":
            raise NotValid(f"No {name}: a penalised fit has no plain count of parameters.")
        if self.method == "firth":
            raise NotValid(f"No {name}: Firth's fit does not maximise the likelihood.")
        if self.sampling:
            raise NotValid(f"No {name}: sampling weights give only a pseudo-likelihood.")
        if not self.converged:
            raise NotValid(f"No {name}: the fit did not converge.")
        self._require_rank(name)
        return -2 * self.loglik + per_parameter * self.n_params

    def _require_rank(self, what: str) -> None:
        """Refuse a fit with no covariance, since only forming one finds the aliased columns."""
        # With `unmeasured` coefficients, one was formed but had no robust form.
        if self.no_errors is not None and not self.estimates.unmeasured:
            raise NotValid(
                f"No {what}: the rank of the columns was not checked, so some may be aliased. "
                f"This fit has no standard errors either, since {self.no_errors}."
            )

    def pseudo_r2(self) -> dict[str, float]:
        """Three pseudo R². Every trial counts as an observation, so grouping changes nothing."""
        with np.errstate(all="ignore"):
            fitted, null = np.array([self.ungrouped_loglik, self.null_loglik]) / self.total_weight
            cox_snell = -np.expm1(2 * (null - fitted))
            return {
                "mcfadden": float(1 - fitted / null),
                "cox_snell": float(cox_snell),
                "nagelkerke": float(cox_snell / -np.expm1(2 * null)),
            }

    @property
    def aic(self) -> float:
        return self._information_criterion("AIC", 2.0)

    @property
    def bic(self) -> float:
        self.family.require("BIC")
        return self._information_criterion("BIC", math.log(self.nobs))

    def require_errors(self, what: str) -> None:
        """Raise NotValid, naming `what` was asked for, if there are no standard errors."""
        if self.no_errors is not None:
            raise NotValid(f"No {what}: {self.no_errors}.")

    def require_likelihood(self, what: str) -> None:
        """Raise NotValid unless the likelihood describes the data, as its ratio tests need."""
        self.require_errors(what)
        if self.is_robust:
            cause = "sampling weights" if self.sampling else "robust covariance"
            raise NotValid(
                f"No {what}: with {cause}, the likelihood does not describe the data. "
                "Use Wald's tests and intervals: wald_tests() and confint()."
            )

    def require_finite(self, what: str) -> None:
        """Raise NotValid if some coefficients are infinite."""
        if self.family.divergence_note and not self.converged:
            raise NotValid(f"No {what}: the fit has found no finite optimum.")
        if self.estimates.unbounded is not None:
            lacks_firth = self.is_robust or not self.family.has_firth
            raise NotValid(
                f"No {what}: the data are separated and some coefficients are infinite. Merge the "
                "levels that separate with others, or leave their terms out"
                + ("." if lacks_firth else ", or use firth=True.")
            )

    @property
    def index(self) -> pd.Index[Any]:
        """The parameters' names, as (class, term) if there are several linear predictors."""
        terms = pd.Index(self.estimates.terms + self.family.extras, name="term")
        if self.estimates.predictors == 1:
            return terms
        return pd.MultiIndex.from_product([self.family.predictors, terms], names=["class", "term"])

    def label(self, values: Floats, name: str) -> pd.Series | pd.DataFrame:
        """A value for each coefficient: a series, or a frame with a column for each predictor."""
        terms = pd.Index(self.estimates.terms, name="term")
        if self.estimates.predictors == 1:
            return pd.Series(values[: len(terms)], terms, name=name, copy=True)
        columns = pd.Index(self.family.predictors, name="class")
        return pd.DataFrame(values.reshape(len(columns), -1).T, terms, columns, copy=True)
