"""Proximal Newton steps: the minimum of a quadratic model plus a lasso, inside bounds.

The model is minimised face by face, as in Moré and Toraldo's method for bound constraints. On a
face, the parameters at a corner stay there and the lasso is linear in the rest, so conjugate
gradients apply. A parameter that reaches a corner stops exactly on it, and is held there until
the face's minimum is found. Unlike coordinate descent, this does not slow down on correlated or
unscaled columns.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from logitkit.arrays import Flags, Floats
from logitkit.objective.loss import Loss, Point
from logitkit.objective.penalties import Lasso
from logitkit.solvers.diagonal import reciprocal
from logitkit.solvers.newton import Proposal
from logitkit.solvers.newton_cg import conjugate_gradients, share_to_leave
from logitkit.solvers.preconditioner import Preconditioner

_MOST_FACES = 200
_ROUGH_FACES, _ROUGH_SHARE = 10, 0.04
_MOST_PRODUCTS_ON_A_FACE = 400


class ProximalDirections:
    """`rough` steps are cheap, and only head the right way."""

    may_extend = False

    def __init__(
        self, loss: Loss, lasso: Lasso, preconditioner: Preconditioner, rough: bool
    ) -> None:
        self._loss, self._lasso, self._preconditioner = loss, lasso, preconditioner
        self._rough = rough

    def propose(self, point: Point, goal: float) -> Proposal:
        def share(decrement: float) -> float:
            return _ROUGH_SHARE if self._rough else share_to_leave(decrement, point.value, goal)

        model = _Model(self._loss, self._lasso, self._preconditioner, point, share)
        solved = model.minimise(_ROUGH_FACES if self._rough else _MOST_FACES) and not self._rough
        step = model.coef - point.coef
        decrement = -float(point.gradient @ step) - self._lasso.change(point.coef, step)
        return Proposal(step, decrement, solved, point.coef, 1.0)

    def forget(self) -> bool:
        return False


class _Model:
    """The quadratic model around a point, and the best `coef` found on it so far."""

    def __init__(
        self,
        loss: Loss,
        lasso: Lasso,
        preconditioner: Preconditioner,
        point: Point,
        share: Callable[[float], float],
    ) -> None:
        self.lasso, self.preconditioner, self.share = lasso, preconditioner, share
        self.loss, self.coef, self.gradient = loss, point.coef, point.gradient
        self._undamped = preconditioner.product_at(loss, point.coef)
        self.inverse = reciprocal(preconditioner.diagonal)
        self.first_size = self._size(lasso.slope(self.coef, self.gradient))
        # A face may have more columns than there are rows. Damping that fades with the slope
        # keeps its steps finite without slowing the last ones.
        strength = min(max(self.first_size / max(abs(point.value), 1e-300), 1e-13), 1e-2)
        self.damping: Floats = strength * preconditioner.diagonal
        self.decrement = 0.0

    def _size(self, slope: Floats) -> float:
        return float(slope**2 @ self.inverse)

    def product(self, vector: Floats) -> Floats:
        return self._undamped(vector) + self.damping * vector

    def minimise(self, faces: int) -> bool:
        """False if it gave up with the model's minimum not yet reached."""
        held = np.zeros(len(self.coef), dtype=bool)
        for _ in range(faces):
            slope = self.lasso.slope(self.coef, self.gradient)
            if self._size(slope) <= self.share(self.decrement) * self.first_size:
                return True
            lower, upper = self.lasso.cell(self.coef, slope)
            free = ((slope != 0) | (lower < self.coef) & (self.coef < upper)) & ~held
            slope *= free
            direction, image = self._newton_step(free, slope)
            blocked = self._advance(direction, image, slope, lower, upper)
            held = held | blocked if blocked.any() else blocked
        return False

    def _newton_step(self, free: Flags, slope: Floats) -> tuple[Floats, Floats]:
        """The step to the face's minimum, and the Hessian's product with it."""
        if not slope.any():
            return slope, slope
        products, progress = 0, self._size(slope) / self.first_size

        def is_enough(share: float, decrement: float) -> bool:
            nonlocal products
            products += 1
            allowed = self.share(self.decrement + decrement)
            return share * min(progress, 1.0) <= allowed / 2 or products >= _MOST_PRODUCTS_ON_A_FACE

        precondition = self.preconditioner.on(self.loss, free, self.damping)
        direction, residual = conjugate_gradients(self.product, precondition, -slope, is_enough)
        return direction, -slope - residual

    def _advance(
        self, direction: Floats, image: Floats, slope: Floats, lower: Floats, upper: Floats
    ) -> Flags:
        """Move along `direction`, bent at the corners, and say which parameters they stopped."""
        corner = np.where(direction < 0, lower, upper)
        reach = np.where(direction != 0, (corner - self.coef) / direction, np.inf)
        first, length = min(reach.min(), 1.0), 1.0
        while True:
            blocked: Flags = reach <= length
            target = np.where(blocked, corner, self.coef + length * direction)
            move = target - self.coef
            moved = image * length if length == first else self.product(move)
            fall = -2 * float(slope @ move) - float(move @ moved)
            if length == first or fall > 0:
                break
            length = max(length / 4, first) if length > 0.02 else first
        self.coef, self.gradient = target, self.gradient + moved
        self.decrement += fall
        return blocked
