"""The family of ordered classes: proportional odds."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from logitkit.arrays import Floats, Integers
from logitkit.families.base import Family, Label
from logitkit.objective.likelihoods.base import Likelihood
from logitkit.objective.likelihoods.ordinal import Ordinal, log_probabilities
from logitkit.objective.rows import Block


@dataclass(frozen=True)
class Ordered(Family):
    """`classes` run from low to high. One set of coefficients serves every threshold, and `eta`
    has a row for each threshold: the log odds of a class above it.
    """

    classes: tuple[Label, ...]

    @property
    def name(self) -> str:
        return "ordinal"

    @property
    def predictors(self) -> tuple[Label, ...]:
        return ("higher",)

    @property
    def thresholds(self) -> tuple[str, ...]:
        return tuple(f"{low}|{high}" for low, high in pairwise(self.classes))

    def describe(self) -> str:
        return " < ".join(map(str, self.classes))

    def likelihood(
        self, labels: Integers, weight: Floats | None, offset: Floats | None
    ) -> Likelihood:
        offset = None if offset is None else np.repeat(offset, 2, axis=0)
        return Ordinal(labels.astype(np.int32), weight, offset, len(self.classes))

    def probabilities(self, eta: Floats) -> Floats:
        return np.exp(log_probabilities(eta))

    def _log_rest(self, eta: Floats) -> Floats:
        """For each class, the log probability of any other."""
        eta = np.clip(eta, -1e300, 1e300)
        lower = np.insert(-np.logaddexp(0.0, eta), 0, -np.inf, axis=0)
        higher = np.insert(-np.logaddexp(0.0, -eta), len(eta), -np.inf, axis=0)
        return np.asarray(np.logaddexp(lower, higher))

    def log_odds(self, eta: Floats) -> Floats:
        return log_probabilities(eta) - self._log_rest(eta)

    def _signs(self, position: int) -> Floats:
        """A class's probability is that of passing the threshold below, less the one above."""
        return np.diff(np.eye(1, len(self.classes), position)).T

    def log_odds_gradient(self, eta: Floats, position: int) -> Floats:
        signs, variance = self._signs(position), log_probabilities(eta) + self._log_rest(eta)
        logs = np.where(signs != 0, _log_density(eta) - variance[position], -np.inf)
        return np.asarray(signs * np.exp(logs))

    def slope_gradient(self, eta: Floats, position: int, change: Floats) -> Floats:
        bend = -np.exp(_log_density(eta)) * np.tanh(eta / 2)
        return np.asarray(self._signs(position) * bend * change)

    def row_scores(self, block: Block, coef: Floats) -> Floats:
        likelihood, rows = _ordinal(block), np.arange(block.design.rows)
        below, above = likelihood.margin_scores(block.design, coef)
        scores = np.zeros((len(self.classes) + 1, len(rows)))
        scores[likelihood.labels, rows], scores[likelihood.labels + 1, rows] = below, -above
        return scores[1:-1]

    def row_information(self, block: Block, coef: Floats) -> Floats:
        likelihood, rows = _ordinal(block), np.arange(block.design.rows)
        own, across = likelihood.margin_information(block.design, coef)
        low, high = likelihood.labels, likelihood.labels + 1
        information = np.zeros((len(self.classes) + 1, len(self.classes) + 1, len(rows)))
        information[low, low, rows], information[high, high, rows] = own
        information[low, high, rows] = information[high, low, rows] = -across
        return information[1:-1, 1:-1]

    def by_predictor(self, working: Floats) -> Floats:
        columns = len(working) - len(self.classes) + 2
        spread = np.repeat(working[None, :columns], len(self.classes) - 1, axis=0)
        spread[1:, 0] -= working[columns:]
        return spread.reshape(-1, *working.shape[1:])


def _log_density(eta: Floats) -> Floats:
    size = np.minimum(np.abs(eta), 1e300)
    return np.asarray(-size - 2 * np.log1p(np.exp(-size)))


def _ordinal(block: Block) -> Ordinal:
    assert isinstance(block.likelihood, Ordinal)
    return block.likelihood
