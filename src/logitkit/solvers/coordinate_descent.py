"""Lasso steps by coordinate descent, for a binary model on a dense working set.

A sweep costs less than one product, and finds which coefficients are zero as it goes. It crawls
on strongly correlated columns, and then hands over to steps that do not.
"""

import numpy as np

from logitkit.kernels.calls import SingleColumns
from logitkit.objective.loss import Loss, Point
from logitkit.objective.penalties import Lasso
from logitkit.solvers.newton import Directions, Proposal

_ROUGH_SWEEPS, _MOST_SWEEPS = 16, 120


class CoordinateDirections(Directions):
    """Steps by coordinate descent. With no `successor` to hand over to, they are only rough."""

    may_extend = False

    def __init__(
        self, loss: Loss, lasso: Lasso, columns: SingleColumns, successor: Directions | None
    ) -> None:
        self._rows, self._lasso, self._successor = loss.rows.partitions.whole(), lasso, successor
        ridge = np.zeros(loss.rows.size) if loss.ridge is None else loss.ridge.strength
        self._penalty = np.stack([ridge, lasso.strength, lasso.lower, lasso.upper])
        self._columns = columns
        self.has_crawled = False
        self._was_own = False  # whether the last proposal came from sweeps

    def propose(self, point: Point, goal: float) -> Proposal:
        if self.has_crawled and self._successor is not None:
            self._was_own = False
            return self._successor.propose(point, goal)
        coef, value, gradient = point
        weight = self._rows.row_curvature(coef)
        sweeps = _ROUGH_SWEEPS if self._successor is None else _MOST_SWEEPS
        target, solved = self._columns.descend(
            weight, gradient, self._penalty, coef, value, goal, sweeps
        )
        step, self.has_crawled, self._was_own = target - coef, not solved, True
        decrement = -float(gradient @ step) - self._lasso.change(coef, step)
        if not (solved or 0 < decrement < np.inf) and self._successor is not None:
            return self.propose(point, goal)
        return Proposal(step, decrement, solved and self._successor is not None, coef, 1.0)

    def forget(self) -> bool:
        self.has_crawled = True
        return self._was_own and self._successor is not None
