"""Average marginal effects on the probabilities, with standard errors by the delta method."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from logitkit.arrays import Floats, Integers
from logitkit.design.features import Features
from logitkit.inference.estimates import Estimates, centred_design, linear_predictors
from logitkit.inference.numerics import norms
from logitkit.inference.result import Result
from logitkit.partitions.threads import numeric_context

# Of a standard error, and so a hundredth of the variance.
_NOTICEABLE = 0.1


class Effect(NamedTuple):
    """An average for each class reported, with its gradient in every predictor's coefficients."""

    value: Floats
    gradient: Floats

    def less(self, other: Effect) -> Effect:
        return Effect(self.value - other.value, self.gradient - other.gradient)

    @numeric_context()
    def log_ratio(self, other: Effect) -> Effect:
        change = self.gradient / self.value[:, None] - other.gradient / other.value[:, None]
        return Effect(np.log(self.value / other.value), change)


def mean_errors(estimates: Estimates, gradients: Floats) -> Floats:
    """The standard errors of means over rows, from their gradients in every predictor's terms.

    A mean moves a little with every coefficient, so it lacks a robust error only where those that
    rest on a single cluster would add a noticeable share to it.
    """
    assert estimates.root is not None
    se = norms(gradients @ estimates.expand(estimates.root))
    if estimates.unmeasured_directions is None:
        return se
    unmeasured = norms(gradients @ estimates.expand(estimates.unmeasured_directions))
    return np.where(unmeasured > _NOTICEABLE * se, np.nan, se)


@dataclass(frozen=True)
class Averages:
    """Weighted means over the training rows, with their features altered. `share` must sum to
    one, as it does in those from `among`.
    """

    result: Result
    share: Floats
    offset: Floats | None

    @property
    def positions(self) -> list[int]:
        family = self.result.family
        return list(range(len(family.classes))) if family.event is None else [family.event]

    def among(self, rows: Integers) -> Averages:
        share, offset = self.share[rows], None if self.offset is None else self.offset[:, rows]
        return Averages(self.result, share / share.sum(), offset)

    def undefined(self) -> Effect:
        estimates = self.result.estimates
        shape = (len(self.positions), len(estimates.expand(estimates.centred)))
        return Effect(np.full(shape[0], np.nan), np.full(shape, np.nan))

    def _gradients(self, eta: Floats) -> Floats:
        """The derivative of each reported class's probability in each linear predictor."""
        family = self.result.family
        odds = np.exp(-np.abs(family.log_odds(eta)))
        variance = odds / np.square(1 + odds)
        return np.stack([variance[k] * family.log_odds_gradient(eta, k) for k in self.positions])

    def _mean(self, features: Features, factors: Floats) -> Floats:
        """The mean of each row's columns times its factors: classes by predictors by rows."""
        design = centred_design(self.result.estimates, features)
        sums = design.rmatvec((factors * self.share).reshape(-1, design.rows))
        return sums.reshape(len(factors), -1)

    @numeric_context()
    def probability(self, features: Features) -> Effect:
        eta = linear_predictors(self.result.estimates, features, self.offset)
        value = self.result.family.probabilities(eta)[self.positions] @ self.share
        return Effect(value, self._mean(features, self._gradients(eta)))

    @numeric_context()
    def slope(self, below: Features, at: Features, above: Features, width: Floats) -> Effect:
        """The mean derivative of the probabilities `at` some features, which lie between `below`
        and `above`. Only the columns are differenced, so a steep model costs no accuracy.
        """
        estimates, family = self.result.estimates, self.result.family
        eta = linear_predictors(estimates, at, self.offset)
        ends = [linear_predictors(estimates, features, None) for features in (below, above)]
        change, gradients = (ends[1] - ends[0]) / width, self._gradients(eta)
        curvatures = np.stack([family.slope_gradient(eta, k, change) for k in self.positions])
        direct = self._mean(above, gradients / width) - self._mean(below, gradients / width)
        return Effect(
            (gradients * change).sum(axis=1) @ self.share, direct + self._mean(at, curvatures)
        )

    @numeric_context()
    def table(self, effects: Mapping[Any, Effect], level: float, name: str) -> pd.DataFrame:
        """The effects with their errors, intervals and p-values, if the fit has standard errors.

        `name` is that of the index.
        """
        family, estimates = self.result.family, self.result.estimates
        z = self.result.critical_value(level)
        index: pd.Index = pd.Index(list(effects), name=name)
        if family.event is None:
            index = pd.MultiIndex.from_product([family.classes, index], names=["class", name])
        value = np.array([effect.value for effect in effects.values()]).T.ravel()
        if estimates.root is None:
            return pd.DataFrame({"estimate": value}, index)
        se = np.array([mean_errors(estimates, own.gradient) for own in effects.values()]).T.ravel()
        columns = {"estimate": value, "se": se, "lower": value - z * se, "upper": value + z * se}
        return pd.DataFrame({**columns, "p_value": self.result.p_values(value / se)}, index)
