"""The members of `Fit` that only read what the fit found."""

from __future__ import annotations

from typing import Any

import pandas as pd

from logitkit.arrays import Floats
from logitkit.formula.model import Model
from logitkit.inference.family import Label
from logitkit.inference.result import NotValid
from logitkit.inference.strata import StrataCounts
from logitkit.kernels.pool import arithmetic


class Figures:
    """None of these takes any rows, so a loaded or a streamed fit gives them all at once."""

    def __init__(self, model: Model) -> None:
        self.model, self._result = model, model.result

    @property
    def formula(self) -> str:
        """The formula that was fitted."""
        return self.model.formula

    @property
    def family(self) -> str:
        """One of "binary", "multinomial", "ordinal" and "conditional"."""
        return self._result.family.name

    @property
    def method(self) -> str:
        """One of "ml", "firth" and "penalized"."""
        return self._result.method

    @property
    def converged(self) -> bool:
        """Whether the solver reached the optimum. If not, `diagnoses` says why."""
        return self._result.converged

    @property
    def diagnoses(self) -> list[str]:
        """The text of each warning about the fit."""
        return list(self._result.diagnoses)

    @property
    def classes(self) -> list[Label]:
        """The response's labels, in the order of `predict_proba`'s columns."""
        return list(self._result.family.classes)

    @property
    def positive(self) -> Label | None:
        """The event's label, where there are two classes."""
        family = self._result.family
        return None if family.event is None else family.classes[family.event]

    @property
    def aliased(self) -> list[str]:
        """The terms that repeat what earlier ones hold, and so have no estimate."""
        return [self._result.estimates.terms[j] for j in self._result.estimates.aliased]

    @property
    def infinite(self) -> dict[Any, Any]:
        """`{term: sign}` where maximum likelihood is infinite; multinomial: that for each class."""
        estimates = self._result.estimates
        if estimates.predictors == 1:
            return {self._result.index[j]: sign for j, sign in estimates.infinite.items()}
        by_class: dict[Label, dict[str, int]] = {}
        for position, sign in estimates.infinite.items():
            k, j = divmod(position, len(estimates.terms))
            by_class.setdefault(self._result.family.predictors[k], {})[estimates.terms[j]] = sign
        return by_class

    @property
    def coef(self) -> pd.Series | pd.DataFrame:
        """By term; multinomial: a column for each class but the first. NaN where aliased."""
        return self._result.labelled(self._result.estimates.coef, "coef")

    @property
    def se(self) -> pd.Series | pd.DataFrame:
        """The standard errors, shaped like `coef`."""
        self._result.require_errors("standard errors")
        return self._result.labelled(self._result.estimates.se, "se")

    @property
    def thresholds(self) -> pd.Series:
        """An ordinal fit's cut points, by "low|high": P(Y <= low) = expit(threshold - terms)."""
        return self._by_threshold(self._result.estimates.coef, "thresholds")

    @property
    def thresholds_se(self) -> pd.Series:
        """The standard errors of `thresholds`."""
        self._result.require_errors("standard errors")
        return self._by_threshold(self._result.estimates.se, "thresholds_se")

    @property
    def strata(self) -> StrataCounts | None:
        """For a conditional fit: how many `strata`, `informative` ones and `informative_rows`."""
        return self._result.strata

    @property
    def cov(self) -> pd.DataFrame:
        """The covariance of the coefficients, and then any thresholds, that `se` comes from."""
        self._result.require_errors("covariance")
        root, index = self._result.estimates.coef_root, self._result.index
        with arithmetic():
            return pd.DataFrame(root @ root.T, index, index)

    @property
    def loglik(self) -> float:
        """The log-likelihood at the estimates, without any penalty."""
        return self._result.loglik

    @property
    def penalized_loglik(self) -> float:
        """The peak that Firth's fit reached: the log-likelihood plus half the information's log
        determinant, before any refit of the intercepts.
        """
        if self._result.firth_penalty is None:
            raise NotValid("No penalized_loglik: it belongs to a converged Firth fit.")
        return self.loglik + self._result.firth_penalty

    @property
    def deviance(self) -> float:
        """Twice the log-likelihood by which the model falls short of a saturated one."""
        return self._result.deviance

    @property
    def null_deviance(self) -> float:
        """The `deviance` of the model with no predictors."""
        return self._result.null_deviance

    @property
    def aic(self) -> float:
        """Akaike's criterion: `-2 * loglik + 2 * n_params`."""
        return self._result.aic

    @property
    def bic(self) -> float:
        """Schwarz's criterion: as `aic`, with `log(nobs)` in place of 2."""
        return self._result.bic

    @property
    def pseudo_r2(self) -> pd.Series:
        """`mcfadden`, `cox_snell` and `nagelkerke`."""
        return pd.Series(self._result.pseudo_r2(), name="pseudo_r2")

    @property
    def nobs(self) -> float:
        """The rows used, each counted as often as its frequency weight."""
        return self._result.nobs

    @property
    def n_params(self) -> int:
        """How many parameters were estimated: thresholds count, and aliased terms do not.

        A fit whose rank was not checked, such as a penalised one, raises `NotValid`.
        """
        return self._result.n_params

    @property
    def n_missing(self) -> int:
        """The rows dropped for missing values."""
        return self.model.dropped.missing

    def _by_threshold(self, values: Floats, name: str) -> pd.Series:
        estimates = self._result.estimates
        if not estimates.thresholds:
            advice = " Give order=." if self.family == "multinomial" else ""
            raise NotValid(f"No thresholds: this fit is {self.family}, not ordinal.{advice}")
        index = pd.Index(estimates.thresholds, name="threshold")
        return pd.Series(values[estimates.n_coef :], index, name=name, copy=True)
