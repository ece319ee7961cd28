"""The function that solvers minimise: a likelihood's loss over all blocks, plus penalties."""

from __future__ import annotations

from typing import NamedTuple, Protocol

import numpy as np

from logitkit.arrays import Floats, Integers
from logitkit.objective.blocks import Block, Blocks
from logitkit.objective.likelihood import Curvature
from logitkit.objective.penalty import Lasso, Ridge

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
    parameters where they are. A lasso counts in the value but not in the derivatives.
    """

    hessian_is_exact = True

    def __init__(
        self,
        rows: Blocks,
        ridge: Ridge | None = None,
        pinned: Integers | None = None,
        lasso: Lasso | None = None,
    ) -> None:
        self.rows, self.ridge, self.pinned, self.lasso = rows, ridge, pinned, lasso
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

        if len(self.rows.blocks) == 1:
            value, gradient = self.rows.likelihood.evaluate(self.rows.design, coef)
        else:
            total = self.rows.total(sums, len(coef))
            value, gradient = float(total[-1]), total[:-1]
        if self.lasso is not None:
            value += self.lasso.value(coef)
        return Point(coef, value + self._add_ridge(coef, gradient), gradient)

    def _add_ridge(self, coef: Floats, gradient: Floats) -> float:
        if self.ridge is None:
            return 0.0
        value, pull = self.ridge.evaluate(self.rows.by_column(coef))
        gradient[: self._slopes] += pull.ravel()
        return value

    def hessian(self, coef: Floats, invertible: bool = True) -> Floats:
        hessian = self.rows.total(lambda b: b.likelihood.hessian(b.design, coef), len(coef) ** 2)
        if invertible and self.rows.likelihood.symmetric:
            # The loss is flat where every class shifts alike. Curvature that way leaves steps
            # as they were, with each column's sum over the classes kept at zero.
            shifts = np.einsum("kjlj->klj", hessian.reshape(self._shape * 2))
            shifts += np.einsum("kkj->j", shifts) / len(shifts) ** 2
        if self.ridge is not None:
            for first in range(0, self._slopes, self._shape[1]):
                own = slice(first, first + self._shape[1])
                self.ridge.add_to(hessian[own, own])
        if self.pinned is not None:
            diagonal = hessian[self.pinned, self.pinned]
            hessian[self.pinned, self.pinned] = np.where(diagonal > 0, 2 * diagonal, 1.0)
        return hessian

    def balanced(self, step: Floats) -> Floats:
        """A symmetric model's step, less the part that shifts every class alike."""
        if not self.rows.likelihood.symmetric:
            return step
        by_column = self.rows.by_column(step)
        balanced: Floats = (by_column - by_column.mean(axis=0)).ravel()
        return balanced

    def curvature(self, coef: Floats) -> Curvature:
        parts = self.rows.each(lambda block: block.likelihood.curvature(block.design, coef))

        def diagonal() -> Floats:
            result = self.rows.total_over(lambda part: part.diagonal(), parts, len(coef))
            if self.ridge is not None:
                result[: self._slopes] += np.tile(self.ridge.diagonal(), self._shape[0])
            return result

        def product(vector: Floats) -> Floats:
            result = self.rows.total_over(lambda part: part.product(vector), parts, len(coef))
            self._add_ridge(vector, result)
            return result

        return Curvature(diagonal, product)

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
