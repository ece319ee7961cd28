"""Rough Hessian products for a binary model with a ridge, from a 16-bit copy of a large dense X.

They take about a quarter as long as exact ones. Gradients stay exact, so the optimum is the same.
"""

from typing import cast

import numpy as np

from logitkit.arrays import Floats
from logitkit.design.compiled import Compiled
from logitkit.objective.costs import QUANTISED_ENTRIES
from logitkit.objective.likelihoods.binary import Binary
from logitkit.objective.loss import Loss
from logitkit.solvers.diagonal import Operator

# Rounding adds about 1e-8 of a column's curvature in every direction, which the ridge must exceed.
_MOST_CURVATURE = 1e6


class QuantisedHessian:
    """The copy that serves one fit. `diagonal` is the Hessian's, at any point."""

    def __init__(self, loss: Loss, diagonal: Floats) -> None:
        self._loss, self._whole = loss, loss.rows.partitions.whole()
        scale = 1 / np.sqrt(diagonal)
        self._products = self._whole.each(lambda own: cast(Compiled, own.design).quantise(scale))

    @staticmethod
    def suits(loss: Loss, diagonal: Floats) -> bool:
        """Whether a copy would be quicker, and close enough where the Hessian has this diagonal."""
        rows, ridge = loss.rows, loss.ridge
        if ridge is None or ridge.mix is not None or not isinstance(rows.likelihood, Binary):
            return False
        if not (rows.partitions.in_memory and rows.entries > QUANTISED_ENTRIES):
            return False
        design = rows.partitions.whole().design
        if not isinstance(design, Compiled) or design.features.indexed is not None:
            return False
        most = _MOST_CURVATURE / (1 + rows.columns / rows.count) * ridge.strength
        return bool(diagonal.min() > 0 and (diagonal < most)[int(design.intercept) :].all())

    def at(self, coef: Floats) -> Operator:
        """The product with the Hessian at `coef`."""
        whole, ridge = self._whole, self._loss.ridge
        assert ridge is not None
        weights = whole.each(lambda own: own.likelihood.row_curvature(own.design, coef))
        blocks = list(zip(self._products, weights, strict=True))

        def product(vector: Floats) -> Floats:
            image = whole.total_over(lambda own: own[0](own[1], vector), blocks, len(vector))
            return image + ridge.strength * vector

        return product
