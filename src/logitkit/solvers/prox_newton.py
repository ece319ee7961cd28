"""Proximal Newton steps, for a lasso or bounds (Lee, Sun and Saunders, SIAM J. Optim. 2014).

Each step minimises a quadratic model plus the lasso by an active-set method, like Moré and
Toraldo's for bounds. The active set holds the parameters that are not stuck at a kink, which is
zero or a bound. The lasso is linear in them, so conjugate gradients apply. A parameter that reaches
a kink is held exactly there until the minimum on the rest is found. Unlike coordinate descent, this
does not slow down on correlated or unscaled columns.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from logitkit.arrays import Flags, Floats
from logitkit.objective.loss import Loss, Point
from logitkit.objective.penalties import Lasso
from logitkit.solvers.newton import Proposal
from logitkit.solvers.newton_cg import conjugate_gradients, forcing_term
from logitkit.solvers.preconditioners import Preconditioner, reciprocal

_MOST_ROUNDS = 200
_ROUGH_ROUNDS, _ROUGH_SHARE = 10, 0.04
_MOST_PRODUCTS = 400


class ProximalDirections:
    """Proximal Newton steps. `rough` ones are cheap, and only head the right way."""

    may_extend = False

    def __init__(
        self, loss: Loss, lasso: Lasso, preconditioner: Preconditioner, rough: bool
    ) -> None:
        self._loss, self._lasso, self._preconditioner = loss, lasso, preconditioner
        self._rough = rough

    def propose(self, point: Point, goal: float) -> Proposal:
        def share(decrement: float) -> float:
            return _ROUGH_SHARE if self._rough else forcing_term(decrement, point.value, goal)

        model = _Subproblem(self._loss, self._lasso, self._preconditioner, point, share)
        solved = model.minimise(_ROUGH_ROUNDS if self._rough else _MOST_ROUNDS) and not self._rough
        step = model.coef - point.coef
        decrement = -float(point.gradient @ step) - self._lasso.change(point.coef, step)
        return Proposal(step, decrement, solved, point.coef, 1.0)

    def forget(self) -> bool:
        return False


class _Subproblem:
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
        # An active set may have more columns than there are rows. Damping that fades with the slope
        # keeps its steps finite without slowing the last ones.
        strength = min(max(self.first_size / max(abs(point.value), 1e-300), 1e-13), 1e-2)
        self.damping: Floats = strength * preconditioner.diagonal
        self.decrement = 0.0

    def _size(self, slope: Floats) -> float:
        return float(slope**2 @ self.inverse)

    def product(self, vector: Floats) -> Floats:
        return self._undamped(vector) + self.damping * vector

    def minimise(self, rounds: int) -> bool:
        """Minimise the model; False if that takes more than `rounds` active sets."""
        held = np.zeros(len(self.coef), dtype=bool)
        for _ in range(rounds):
            slope = self.lasso.slope(self.coef, self.gradient)
            if self._size(slope) <= self.share(self.decrement) * self.first_size:
                return True
            lower, upper = self.lasso.linear_range(self.coef, slope)
            active = ((slope != 0) | (lower < self.coef) & (self.coef < upper)) & ~held
            slope *= active
            direction, image = self._newton_step(active, slope)
            blocked = self._advance(direction, image, slope, lower, upper)
            held = held | blocked if blocked.any() else blocked
        return False

    def _newton_step(self, active: Flags, slope: Floats) -> tuple[Floats, Floats]:
        """The step to the minimum on the active set, and the Hessian's product with it."""
        if not slope.any():
            return slope, slope
        products, progress = 0, self._size(slope) / self.first_size

        def is_enough(share: float, decrement: float) -> bool:
            nonlocal products
            products += 1
            allowed = self.share(self.decrement + decrement)
            return share * min(progress, 1.0) <= allowed / 2 or products >= _MOST_PRODUCTS

        precondition = self.preconditioner.restrict(self.loss, active, self.damping)
        direction, residual = conjugate_gradients(self.product, precondition, -slope, is_enough)
        return direction, -slope - residual

    def _advance(
        self, direction: Floats, image: Floats, slope: Floats, lower: Floats, upper: Floats
    ) -> Flags:
        """Move along `direction`, bent at the kinks, and say which parameters they stopped."""
        kink = np.where(direction < 0, lower, upper)
        reach = np.where(direction != 0, (kink - self.coef) / direction, np.inf)
        first, length = min(reach.min(), 1.0), 1.0
        while True:
            blocked: Flags = reach <= length
            target = np.where(blocked, kink, self.coef + length * direction)
            move = target - self.coef
            moved = image * length if length == first else self.product(move)
            fall = -2 * float(slope @ move) - float(move @ moved)
            if length == first or fall > 0:
                break
            length = max(length / 4, first) if length > 0.02 else first
        self.coef, self.gradient = target, self.gradient + moved
        self.decrement += fall
        return blocked
