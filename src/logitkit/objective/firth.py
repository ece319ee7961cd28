"""Firth's penalised likelihood: the loss less half the log determinant of the information.

Its gradient is that of the plain loss once every pair of classes in a row has been given half
its leverage as a count of each (Firth, Biometrika 1993; Kosmidis and Firth, Biometrika 2011).
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from logitkit.arrays import Floats
from logitkit.objective.blocks import Block
from logitkit.objective.cholesky import Cholesky
from logitkit.objective.classes import ClassLikelihood
from logitkit.objective.loss import Loss, Point

# Rows with less leverage than this hardly change the curvature.
_SLIGHT_LEVERAGE = 1e-3
# The exact Hessian needs the whole hat matrix, which has a row for each row and pair of classes.
_LARGEST_HAT = 600
# Beyond this the determinant is mostly rounding, and far larger than it should be.
_WORST_CONDITION = 1e13


class _Evaluation(NamedTuple):
    coef: Floats
    information: Floats
    root: Floats  # of the information's inverse
    leverage: Floats


class FirthLoss:
    """For an unpenalised binary or multinomial loss whose design has full rank."""

    hessian_cost = 0.5

    def __init__(self, loss: Loss) -> None:
        assert isinstance(loss.rows.likelihood, ClassLikelihood)
        self.loss, self._design, self._likelihood = loss, loss.rows.design, loss.rows.likelihood
        pairs = self._likelihood.classes * (self._likelihood.classes - 1) // 2
        self.hessian_is_exact = self._design.rows * pairs <= _LARGEST_HAT
        self._latest: _Evaluation | None = None

    def evaluate(self, coef: Floats) -> Point:
        information = self.loss.hessian(coef)
        factor = Cholesky(information)
        if factor.condition > _WORST_CONDITION:
            return Point(coef, np.inf, np.zeros_like(coef))
        root = factor.inverse_root()
        covariance = root @ root.T
        parts = self.loss.rows.each(lambda block: _penalty_terms(block, coef, covariance))
        leverage = np.concatenate([leverage for _, leverage in parts])
        self._latest = _Evaluation(coef, information, root, leverage)
        plain = self.loss.evaluate(coef)
        gradient = sum((pull for pull, _ in parts), plain.gradient)
        return Point(coef, plain.value - factor.log_determinant() / 2, gradient)

    def hessian(self, coef: Floats) -> Floats:
        """Exact for small problems, where it is positive definite; otherwise an upper bound.

        The bound holds the added counts fixed. The information alone would not do: it is half the
        true curvature for a level with one row, and Newton's steps would swing for ever.
        """
        if self._latest is None or not np.array_equal(self._latest.coef, coef):
            self.evaluate(coef)
        assert self._latest is not None
        _, bound, root, leverage = self._latest
        slight = 0.0 if self.hessian_is_exact else _SLIGHT_LEVERAGE * self.loss.rows.row_weights()
        if len(rows := np.flatnonzero(leverage > slight)):
            added = replace(self._likelihood.take(rows), weight=leverage[rows])
            bound = bound + added.hessian(self._design.take(rows), coef)
        if self.hessian_is_exact:
            excess = self._excess(coef, root)
            for share in (1.0, 0.9, 0.7, 0.4):
                if not lapack.dpotrf(bound - share * excess)[1]:
                    return bound - share * excess
        return bound

    def _excess(self, coef: Floats, root: Floats) -> Floats:
        """How far the bound exceeds the Hessian, because the leverages move with `coef`."""
        X, unit = self._design.toarray(), np.eye(self._likelihood.classes)
        probabilities = self._likelihood.probabilities(self._design, coef)
        contrasts, drifts = [], []
        for k, other, weight in self._likelihood.pairs(probabilities):
            contrasts.append(_by_class(np.sqrt(weight)[:, None] * (unit[k] - unit[other]), X))
            drifts.append(_by_class(unit[k] + unit[other] - 2 * probabilities.T, X))
        whitened, drift = np.vstack(contrasts) @ root, np.vstack(drifts)
        shared = np.square(whitened @ whitened.T)
        excess: Floats = drift.T @ (shared.sum(axis=1)[:, None] * drift - shared @ drift) / 2
        return excess

    def moves_less_than(self, limit: float, start: Floats, end: Floats) -> bool:
        return self.loss.moves_less_than(limit, start, end)


def _by_class(values: Floats, X: Floats) -> Floats:
    """Each row of X times its value for each class but the first, side by side."""
    return (values[:, 1:, None] * X[:, None, :]).reshape(len(X), -1)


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
