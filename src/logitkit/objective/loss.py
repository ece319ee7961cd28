"""The function that solvers minimise: a likelihood's loss over all blocks, plus a ridge."""

from __future__ import annotations

from typing import NamedTuple, Protocol

import numpy as np

from logitkit.arrays import Floats, Integers
from logitkit.objective.blocks import Block, Blocks
from logitkit.objective.likelihood import Curvature
from logitkit.objective.penalty import Ridge

# Beyond this margin exp underflows, and a row has no part in any sum.
_SATURATED = 700.0


class Point(NamedTuple):
    coef: Floats
    value: float
    gradient: Floats


class Objective(Protocol):
    """All that a solver knows of the data."""

    @property
    def hessian_cost(self) -> float:
        """Roughly how many evaluations take as long as forming and factorising the Hessian."""

    @property
    def hessian_is_exact(self) -> bool: ...

    def evaluate(self, coef: Floats) -> Point:
        """Value and gradient, from one pass over the rows."""

    def hessian(self, coef: Floats) -> Floats: ...

    def moves_less_than(self, limit: float, start: Floats, end: Floats) -> bool:
        """Whether every margin that matters changes by less than `limit` between two points."""


class Loss:
    """`pinned` names a parameter for each direction in which the loss is flat; steps leave those
    parameters where they are.
    """

    hessian_is_exact = True

    def __init__(
        self, rows: Blocks, ridge: Ridge | None = None, pinned: Integers | None = None
    ) -> None:
        self.rows, self.ridge, self.pinned = rows, ridge, pinned
        self._shape = (rows.likelihood.predictors, rows.design.columns)
        self._slopes = self._shape[0] * self._shape[1]

    @property
    def hessian_cost(self) -> float:
        design, predictors = self.rows.design, self._shape[0]
        # In multiplications at the speed of a pass. BLAS is faster, scattered writes are slower.
        is_dense = design.row_entries > design.columns / 2
        gram = design.rows * design.row_entries * (2 + design.row_entries / (20 if is_dense else 3))
        hessian = gram * predictors * (predictors + 1) / 2 + self.rows.size**3 / 30
        overhead = 100_000
        return (hessian + overhead) / (self.rows.entries * (1 + predictors) / 2 + overhead)

    def evaluate(self, coef: Floats) -> Point:
        def sums(block: Block) -> Floats:
            value, gradient = block.likelihood.evaluate(block.design, coef)
            return np.concatenate((gradient, (value,)))

        total = self.rows.total(sums, len(coef))
        value, gradient = float(total[-1]), total[:-1]
        return Point(coef, value + self._add_ridge(coef, gradient), gradient)

    def _add_ridge(self, coef: Floats, gradient: Floats) -> float:
        if self.ridge is None:
            return 0.0
        value, pull = self.ridge.evaluate(coef[: self._slopes].reshape(self._shape))
        gradient[: self._slopes] += pull.ravel()
        return value

    def hessian(self, coef: Floats) -> Floats:
        hessian = self.rows.total(lambda b: b.likelihood.hessian(b.design, coef), len(coef) ** 2)
        if self.ridge is not None:
            for first in range(0, self._slopes, self._shape[1]):
                own = slice(first, first + self._shape[1])
                self.ridge.add_to(hessian[own, own])
        if self.pinned is not None:
            diagonal = hessian[self.pinned, self.pinned]
            hessian[self.pinned, self.pinned] = np.where(diagonal > 0, 2 * diagonal, 1.0)
        return hessian

    def curvature(self, coef: Floats) -> Curvature:
        """The Hessian's diagonal and its product with a vector, for when it is too big to form."""
        parts = self.rows.each(lambda block: block.likelihood.curvature(block.design, coef))
        diagonal = sum((part[0] for part in parts), np.zeros(len(coef)))
        if self.ridge is not None:
            diagonal[: self._slopes] += np.tile(self.ridge.diagonal(), self._shape[0])

        def product(vector: Floats) -> Floats:
            result = self.rows.total_over(lambda part: part[1](vector), parts, len(coef))
            self._add_ridge(vector, result)
            return result

        return diagonal, product

    def moves_less_than(self, limit: float, start: Floats, end: Floats) -> bool:
        def holds(block: Block) -> bool:
            design, likelihood, _ = block
            change = likelihood.margins(design, end - start, with_offset=False)
            if np.abs(change).max(initial=0.0) < limit:
                return True
            before = likelihood.margins(design, start, with_offset=True)
            matters = ~(np.minimum(before, before + change) > _SATURATED)
            return bool(np.abs(change[matters]).max(initial=0.0) < limit)

        return all(self.rows.each(holds))
