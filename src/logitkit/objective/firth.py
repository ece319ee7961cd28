"""Firth's penalised likelihood: the loss less half the log determinant of the information.

Its gradient is that of the plain loss once every pair of classes in a row has been given half
its leverage as a count of each (Firth, Biometrika 1993; Kosmidis and Firth, Biometrika 2011).
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from logitkit.arrays import Floats
from logitkit.objective.blocks import Block
from logitkit.objective.cholesky import Cholesky
from logitkit.objective.classes import ClassLikelihood
from logitkit.objective.loss import Loss, Point

# Rows with less leverage than this hardly change the curvature.
_SLIGHT_LEVERAGE = 1e-3


class FirthLoss:
    """For an unpenalised binary or multinomial loss whose design has full rank."""

    hessian_is_exact = False
    hessian_cost = 0.5

    def __init__(self, loss: Loss) -> None:
        self.loss = loss
        self._latest: tuple[Floats, Floats, Floats] | None = None

    def evaluate(self, coef: Floats) -> Point:
        information = self.loss.hessian(coef)
        factor = Cholesky(information)
        if factor.condition == np.inf:
            return Point(coef, np.inf, np.zeros_like(coef))
        root = factor.inverse_root()
        covariance = root @ root.T
        parts = self.loss.rows.each(lambda block: _penalty_terms(block, coef, covariance))
        self._latest = coef, information, np.concatenate([leverage for _, leverage in parts])
        plain = self.loss.evaluate(coef)
        gradient = sum((pull for pull, _ in parts), plain.gradient)
        return Point(coef, plain.value - factor.log_determinant() / 2, gradient)

    def hessian(self, coef: Floats) -> Floats:
        """The Hessian with the added counts held fixed.

        The information alone is half the true curvature for a level with one row, and Newton's
        steps would swing for ever; this one is exact there.
        """
        if self._latest is None or not np.array_equal(self._latest[0], coef):
            self.evaluate(coef)
        assert self._latest is not None
        _, information, leverage = self._latest
        likelihood = self.loss.rows.likelihood
        assert isinstance(likelihood, ClassLikelihood)
        rows = np.flatnonzero(leverage > _SLIGHT_LEVERAGE * self.loss.rows.row_weights())
        if not len(rows):
            return information
        added = replace(likelihood.take(rows), weight=leverage[rows])
        return information + added.hessian(self.loss.rows.design.take(rows), coef)

    def moves_less_than(self, limit: float, start: Floats, end: Floats) -> bool:
        return self.loss.moves_less_than(limit, start, end)


def _penalty_terms(block: Block, coef: Floats, covariance: Floats) -> tuple[Floats, Floats]:
    """The penalty's gradient over a block, and each row's leverage."""
    design, likelihood, _ = block
    assert isinstance(likelihood, ClassLikelihood)
    probabilities = likelihood.probabilities(design, coef)
    added = np.zeros_like(probabilities)
    for (k, other, weight), contrast in zip(
        likelihood.pairs(probabilities), _pair_covariances(covariance, design.columns), strict=True
    ):
        half_leverage = weight * design.quadratic_forms(contrast) / 2
        added[k] += half_leverage
        added[other] += half_leverage
    leverage = added.sum(axis=0)
    return design.sums((leverage * probabilities - added)[1:]).ravel(), leverage


def _pair_covariances(covariance: Floats, columns: int) -> Iterator[Floats]:
    """The covariance of the difference between two classes' coefficients, pair by pair."""
    predictors = len(covariance) // columns
    grid = covariance.reshape(predictors, columns, predictors, columns)
    for other in range(predictors):
        yield grid[other, :, other]
    for k in range(predictors):
        for other in range(k + 1, predictors):
            yield grid[k, :, k] + grid[other, :, other] - grid[k, :, other] - grid[other, :, k]
