"""Wald and profile-likelihood intervals and p-values, for coefficients and contrasts, and
delta-method intervals for probabilities.
"""

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from logitkit.arrays import Flags, Floats
from logitkit.diagnoses import DataWarning, LogitkitWarning, NotValid
from logitkit.families.base import Prediction
from logitkit.fitting.optimum import Optimum
from logitkit.inference.estimates import (
    UNMEASURED,
    centred_design,
    is_unbounded,
    predictor_covariances,
)
from logitkit.inference.numerics import chi_square_test, critical_value, norms
from logitkit.inference.profile import Profiler, search_cost
from logitkit.inference.result import Result
from logitkit.objective.costs import hessian_work
from logitkit.partitions.threads import numeric_context

USUAL_LEVEL = 0.95
# The most work, in multiplications or so per evaluation, spent unasked on profiling.
_WORK_ON_EVERY_TERM = 3e7
_WORK_ON_INFINITE_TERMS = 1e8
_ODDS_RATIO = ("odds_ratio", "odds_ratio_lower", "odds_ratio_upper")
_CONTRAST = ("estimate", "se", "lower", "upper", "p_value", *_ODDS_RATIO)


class Significance(NamedTuple):
    """A p-value and a 95% interval for each parameter, both by the same method."""

    p_values: Floats
    limits: Floats
    is_profiled: Flags


@numeric_context()
def tabulate(result: Result) -> Significance:
    """What a table of estimates shows: Wald's numbers, or a Firth fit's profiled ones if known."""
    p_values, limits = _wald_p_values(result), _wald_limits(result, USUAL_LEVEL)
    is_profiled = np.zeros(len(p_values), dtype=bool)
    if result.method == "firth":
        for position in result.profile_limits.keys() & result.profile_p_values.keys():
            p_values[position] = result.profile_p_values[position]
            limits[position], is_profiled[position] = result.profile_limits[position], True
    return Significance(p_values, limits, is_profiled)


def _wald_p_values(result: Result) -> Floats:
    return result.p_values(result.estimates.coef / result.estimates.se)


def _wald_limits(result: Result, level: float) -> Floats:
    estimates, z = result.estimates, result.critical_value(level)
    return np.asarray(estimates.coef[:, None] + estimates.se[:, None] * [-z, z])


@dataclass(frozen=True)
class CoefficientInference:
    """The intervals, p-values and contrasts of one fit.

    `profiler` is called only when something must be profiled, since that takes the rows.
    """

    result: Result
    profiler: Callable[[], Profiler]
    has_rows: bool = True

    def _unit(self, position: int) -> Floats:
        estimates = self.result.estimates
        return estimates.to_engine(np.eye(1, estimates.size, position).ravel())

    def _is_profiled(self, method: str | None, positions: Sequence[int]) -> bool:
        if method not in (None, "wald", "profile"):
            raise ValueError(f"method must be 'wald' or 'profile'; got {method!r}.")
        if method == "profile":
            self.result.require_likelihood("profile intervals")
        # A refitted intercept is not at the optimum of the penalised likelihood.
        if set(positions) & set(self.result.refitted_intercepts):
            return False
        return self.result.method == "firth" if method is None else method == "profile"

    def check(self, level: float, method: str | None) -> None:
        """Refuse a level or a method that no interval of this fit could have."""
        critical_value(level)
        self._is_profiled(method, [])

    def _to_profile(self, method: str | None) -> list[int]:
        estimates = self.result.estimates
        estimated = np.flatnonzero(estimates.is_estimated[: estimates.n_coef]).tolist()
        return [position for position in estimated if self._is_profiled(method, [position])]

    def _falls_back(self, method: str | None, positions: Sequence[int]) -> bool:
        """Whether a fit without its rows gives Wald's numbers here, which it then warns of."""
        is_separating = not self.result.estimates.infinite.keys().isdisjoint(positions)
        if self.has_rows or method is not None or is_separating or not positions:
            return False
        warnings.warn(
            "This Firth fit holds no training rows, so the intervals that were not saved with it "
            "are Wald's. Pass the rows as data= to profile them, or set method='wald'.",
            LogitkitWarning,
            stacklevel=5,
        )
        return True

    def profile_limits(self, position: int, level: float = USUAL_LEVEL) -> tuple[float, float]:
        known = self.result.profile_limits if level == USUAL_LEVEL else {}
        if position not in known:
            known[position] = self.profiler().limits(self._unit(position), critical_value(level))
        return known[position]

    def profile_p_value(self, position: int) -> float:
        known = self.result.profile_p_values
        if position not in known:
            rise = self.profiler().rise(self._unit(position)[None])
            known[position] = chi_square_test(rise, 1)["p_value"]
        return known[position]

    @numeric_context()
    def limits(self, level: float, method: str | None) -> Floats:
        """A row of lower and upper for each coefficient, but not for extra parameters."""
        self.result.require_errors("intervals")
        limits, profiled = _wald_limits(self.result, level), self._to_profile(method)
        known = self.result.profile_limits if level == USUAL_LEVEL else {}
        if self._falls_back(method, [position for position in profiled if position not in known]):
            profiled = [position for position in profiled if position in known]
        for position in profiled:
            limits[position] = self.profile_limits(position, level)
        return limits[: self.result.estimates.n_coef]

    @numeric_context()
    def p_values(self) -> Floats:
        self.result.require_errors("p-values")
        p_values = _wald_p_values(self.result)
        for position in self._to_profile(None):
            p_values[position] = self.profile_p_value(position)
        return p_values

    @numeric_context()
    def contrast(self, weights: Floats, level: float, method: str | None) -> dict[str, float]:
        self.result.require_errors("contrasts")
        estimates, used = self.result.estimates, np.flatnonzero(weights)
        z = self.result.critical_value(level)
        assert estimates.root is not None
        for position in used.tolist():
            if position in estimates.infinite and not estimates.is_estimated[position]:
                term = self.result.index[position]
                raise NotValid(f"No contrast: {term!r} is infinite, so it has no estimate.")
        centred = estimates.family.centre_contrast(weights, estimates.centre)
        if not estimates.is_estimable(centred):
            warnings.warn(
                "The fit cannot determine this contrast: it involves an empty cell of an "
                "interaction, or tells apart columns that are collinear in the training rows.",
                DataWarning,
                stacklevel=4,
            )
            return dict.fromkeys(_CONTRAST, np.nan)
        if estimates.is_unmeasured(centred) or (
            estimates.unmeasured_directions is None
            and set(used.tolist()) <= set(estimates.unmeasured)
        ):
            raise NotValid(
                "No contrast: it rests on a single cluster, or on rows that the fit matches "
                "exactly, so it has no robust standard error."
            )
        estimate, se = float(centred @ estimates.centred), float(norms(centred @ estimates.root))
        if self._is_profiled(method, used.tolist()) and not self._falls_back(method, used.tolist()):
            weights = estimates.to_engine(weights)
            lower, upper = self.profiler().limits(weights, z)
            p_value = chi_square_test(self.profiler().rise(weights[None]), 1)["p_value"]
        else:
            lower, upper = estimate - z * se, estimate + z * se
            p_value = float(self.result.p_values(np.divide(estimate, se)))
        values = estimate, se, lower, upper, p_value, *np.exp([estimate, lower, upper]).tolist()
        return dict(zip(_CONTRAST, values, strict=True))

    def profile_for_display(self, optimum: Optimum, only_if_quick: bool = False) -> None:
        """Profile what a table of Firth's estimates should show, as far as time allows."""
        estimates, loss = self.result.estimates, optimum.loss
        work = hessian_work(loss.rows) * loss.rows.entries + 1e5 * estimates.predictors**2
        work *= search_cost(optimum)
        positions = self._to_profile(None)
        if work * len(positions) > _WORK_ON_EVERY_TERM:
            positions = [position for position in positions if position in estimates.infinite]
        if work * len(positions) > (
            _WORK_ON_EVERY_TERM if only_if_quick else _WORK_ON_INFINITE_TERMS
        ):
            return
        for position in positions:
            # The table then shows Wald's numbers in this row, and says so.
            with suppress(NotValid):
                self.profile_limits(position)
                self.profile_p_value(position)


COLUMNS = ("prob", "lower", "upper", "link", "link_se")


@numeric_context()
def probability_intervals(result: Result, prediction: Prediction, z: float) -> Floats:
    """Wald intervals on the log odds, mapped to probabilities: classes by `COLUMNS` by rows.

    A row has no interval if its log odds are infinite, or rest on a single cluster.
    """
    family, estimates = result.family, result.estimates
    features, eta = prediction.gradients(), prediction.eta
    assert estimates.root is not None
    if not features.shape[0]:
        return np.empty((len(family.classes), len(COLUMNS), 0))
    design = centred_design(estimates, features)

    def errors(root: Floats) -> Floats:
        covariances = predictor_covariances(design, estimates.expand(root))
        gradients = (family.log_odds_gradient(eta, k) for k in range(len(family.classes)))
        return np.asarray(
            np.sqrt([np.einsum("ki,kli,li->i", g, covariances, g) for g in gradients])
        )

    se = np.hypot(errors(estimates.root), np.sqrt(prediction.variance))
    if estimates.unmeasured_directions is not None:
        se[errors(estimates.unmeasured_directions) > UNMEASURED * se] = np.nan
    link = family.log_odds(eta)
    unbounded = is_unbounded(estimates, design)
    se[:, unbounded] = link[:, unbounded] = np.nan
    lower, upper = special.expit(link - z * se), special.expit(link + z * se)
    return np.stack([family.probabilities(eta), lower, upper, link, se], axis=1)
