"""The multinomial logistic likelihood: P(label k) = exp(eta_k) / sum of exp(eta)."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache
from typing import Self, cast

import numpy as np

from logitkit.arrays import Flags, Floats
from logitkit.design.base import Design
from logitkit.design.compiled import Compiled
from logitkit.objective.likelihoods.base import Curvature
from logitkit.objective.likelihoods.classes import CERTAIN, ClassLikelihood

# Rows with less than this share of the mean curvature are left out of rough products.
_NEGLIGIBLE = 3e-3


def softmax(eta: Floats) -> Floats:
    """Probabilities from scores, both with a row for each class."""
    odds = np.exp(eta - eta.max(axis=0))
    return np.asarray(odds / odds.sum(axis=0))


@dataclass(frozen=True)
class Multinomial(ClassLikelihood):
    """Three or more classes. A row's margins are its own class's score less each other's.

    Class 0 is the reference and scores zero, unless the model is `symmetric`, as penalties and
    gradient descent need: then every class has coefficients. `offset` has a row for each class.
    """

    symmetric: bool = False

    @property
    def predictors(self) -> int:  # type: ignore[override]
        return self.classes if self.symmetric else self.classes - 1

    def _eta(self, design: Design, coef: Floats, with_offset: bool = True) -> Floats:
        eta = design.matvec(coef.reshape(self.predictors, -1))
        if not self.symmetric:
            eta = np.vstack([np.zeros(design.rows), eta])
        return eta + self.offset if with_offset and self.offset is not None else eta

    def _other_classes(self) -> Flags:
        """Rows by classes: where the margins are."""
        return np.asarray(self.labels[:, None] != np.arange(self.classes))

    def start(self, columns: int, intercept: bool) -> Floats:
        coef = np.zeros((self.predictors, columns))
        totals = self.class_weights()
        if intercept and totals.all():
            level = np.log(totals)
            if self.offset is not None:
                level -= np.median(self.offset, axis=1)
            coef[:, 0] = level - level.mean() if self.symmetric else level[1:] - level[0]
        return coef.ravel()

    def evaluate(self, design: Design, coef: Floats) -> tuple[float, Floats]:
        by_class = coef.reshape(self.predictors, -1)
        outcomes = self.labels, self.weight, self.offset
        value, gradient, kept = cast(Compiled, design).multinomial_loss(
            by_class, self.classes, *outcomes
        )
        self.keep(design, coef, kept)
        return value, gradient

    def residuals(self, design: Design, coef: Floats) -> Floats:
        residuals = softmax(self._eta(design, coef))
        own = (self.labels, np.arange(design.rows))
        # Summing the other classes keeps 1 - p exact where p is nearly one.
        residuals[own] = 0.0
        residuals[own] = -residuals.sum(axis=0)
        return self.weighted(residuals[-self.predictors :])

    def probabilities(self, design: Design, coef: Floats) -> Floats:
        kept = self.kept(design, coef)
        return softmax(self._eta(design, coef)) if kept is None else kept

    def hessian(self, design: Design, coef: Floats) -> Floats:
        return self.pair_gram(design, self.pairs(self.probabilities(design, coef)))

    def curvature(self, design: Design, coef: Floats) -> Curvature:
        probabilities = self.probabilities(design, coef)

        def variances() -> Floats:
            return self.weighted(probabilities * (1.0 - probabilities))[-self.predictors :]

        def diagonal() -> Floats:
            return np.concatenate([design.gram_diagonal(variance) for variance in variances()])

        def product(vector: Floats) -> Floats:
            return self._multiply(design, probabilities, vector, single=False)

        @cache
        def curved_rows() -> tuple[Multinomial, Design, Floats]:
            """A copy of the rows that have curvature, if enough others have none."""
            totals = self.weighted(1.0 - np.einsum("ki,ki->i", probabilities, probabilities))
            rows = np.flatnonzero(totals >= _NEGLIGIBLE * totals.mean())
            if not 0 < len(rows) < 0.7 * design.rows:
                return self, design, probabilities
            return self.take(rows), design.take(rows), probabilities.take(rows, axis=1)

        def rough_product(vector: Floats) -> Floats:
            own, rows, chances = curved_rows()
            # Eight doubles fill a cache line, so singles would be no quicker for fewer classes.
            return own._multiply(rows, chances, vector, single=self.predictors > 8)

        return Curvature(diagonal, product, variances, rough_product)

    def _multiply(self, design: Design, chances: Floats, vector: Floats, single: bool) -> Floats:
        by_class = vector.reshape(self.predictors, -1)
        return cast(Compiled, design).multinomial_product(chances, self.weight, by_class, single)

    def margins(self, design: Design, coef: Floats, with_offset: bool) -> Floats:
        eta = self._eta(design, coef, with_offset)
        return np.asarray((eta[self.labels, np.arange(design.rows)] - eta).T[self._other_classes()])

    def _by_class(self, flags: Flags) -> Flags:
        grid = np.zeros((len(self.labels), self.classes), dtype=bool)
        grid[self._other_classes()] = flags
        return grid.T

    def margin_gram(self, design: Design, chosen: Flags) -> Floats:
        against = self._by_class(chosen)
        pairs = (
            (k, other, 1.0 * (against[k] & (self.labels == other) | against[other] & own))
            for k in range(self.classes)
            for own in [self.labels == k]
            for other in range(k + 1, self.classes)
        )
        return self.pair_gram(design, pairs)

    def in_limit(self, separated: Flags) -> Self:
        offset = 0.0 if self.offset is None else self.offset
        limit = np.where(self._by_class(separated), -CERTAIN, offset)
        return replace(self, offset=np.ascontiguousarray(limit))
