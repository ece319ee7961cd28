"""Newton steps by conjugate gradients, for Hessians too large to form.

Each inner iteration is one pass over the rows. The preconditioner is the Hessian's diagonal.
"""

from __future__ import annotations

import numpy as np

from logitkit.objective.loss import Loss, Point
from logitkit.solvers.newton import Proposal


class ConjugateDirections:
    """Once `budget` passes are spent, the proposals report an infinite condition number."""

    def __init__(self, loss: Loss, budget: float = np.inf) -> None:
        self._loss, self._budget = loss, budget

    def propose(self, point: Point, goal: float) -> Proposal:
        diagonal, product = self._loss.curvature(point.coef)
        inverse = np.divide(1.0, diagonal, out=np.zeros_like(diagonal), where=diagonal > 0)
        step, residual = np.zeros_like(point.coef), -point.gradient
        direction = inverse * residual
        size = first_size = float(residual @ direction)
        decrement = 0.0
        for _ in range(max(4 * len(step), 100)):
            if size <= 0 or self._budget <= 0:
                break
            self._budget -= 1
            image = product(direction)
            curvature = float(direction @ image)
            if not curvature > 0:
                break
            step += size / curvature * direction
            residual -= size / curvature * image
            decrement += size**2 / curvature
            scaled = inverse * residual
            previous_size, size = size, float(residual @ scaled)
            if size / first_size <= _share_to_leave(decrement, abs(point.value), goal):
                break
            direction = scaled + size / previous_size * direction
        usable = self._budget > 0 and np.isfinite(diagonal).all()
        return Proposal(step, decrement, True, point.coef, 1.0 if usable else np.inf)

    def forget(self) -> bool:
        return False


def _share_to_leave(decrement: float, value: float, goal: float) -> float:
    """Solving more closely than the quadratic model fits the loss is wasted."""
    return min(max(decrement / value, goal / decrement), 0.05)
