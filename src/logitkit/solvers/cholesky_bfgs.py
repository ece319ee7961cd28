"""Newton steps from a factorised Hessian, reused for as long as that pays.

Between factorisations, exact gradients correct the old Hessian by limited-memory BFGS updates
(Nocedal and Wright, Numerical Optimization, algorithm 7.4).
"""

import math
from collections import deque

from logitkit.arrays import Floats
from logitkit.objective.cholesky import Cholesky
from logitkit.objective.costs import CHEAP_HESSIAN
from logitkit.objective.loss import Objective, Point
from logitkit.solvers.newton import Directions, Proposal

_MOST_UPDATES = 30


class FactoredDirections(Directions):
    """Steps from a Cholesky factor. A given `factor` is from a sample whose own fit converged."""

    may_extend = True

    def __init__(self, objective: Objective, factor: Cholesky | None = None) -> None:
        self._objective, self._factor, self._cost = objective, factor, objective.hessian_cost
        self._anchor: Floats | None = None
        self._age = 0
        self._updates: deque[tuple[Floats, Floats, float]] = deque(maxlen=_MOST_UPDATES)
        self._previous: tuple[Point, float] | None = None

    @property
    def own_factor(self) -> Cholesky | None:
        """The factor in use, unless it is still the one that was given."""
        return None if self._anchor is None else self._factor

    def propose(self, point: Point, goal: float) -> Proposal:
        exact, cheap = self._objective.hessian_is_exact, self._cost < CHEAP_HESSIAN
        if self._previous is not None and not (exact and cheap and self._anchor is not None):
            self._add_update(self._previous[0], point)
        proposal = None
        if self._factor is not None and not (cheap and self._anchor is not None):
            proposal = self._solve(point, self._factor)
        if proposal is None or self._is_too_slow(proposal.decrement, goal):
            self._factor = Cholesky(self._objective.hessian(point.coef))
            self._anchor, self._age = point.coef, 0
            if exact:
                self._updates.clear()
            proposal = self._solve(point, self._factor)
        self._age += 1
        self._previous = point, proposal.decrement
        return proposal

    def forget(self) -> bool:
        was_stale = self._age > 1 or self._anchor is None or bool(self._updates)
        self._factor = self._previous = None
        self._updates.clear()
        return was_stale

    def _add_update(self, before: Point, after: Point) -> None:
        move, change = after.coef - before.coef, after.gradient - before.gradient
        if (curvature := float(move @ change)) > 0:
            self._updates.append((move, change, curvature))

    def _solve(self, point: Point, factor: Cholesky) -> Proposal:
        step, shares = -point.gradient, []
        for move, change, curvature in reversed(self._updates):
            shares.append(move @ step / curvature)
            step = step - shares[-1] * change
        step = factor.solve(step)
        for move, change, curvature in self._updates:
            step += (shares.pop() - change @ step / curvature) * move
        fresh = self._anchor is point.coef and self._objective.hessian_is_exact
        return Proposal(step, -float(point.gradient @ step), fresh, self._anchor, factor.condition)

    def _is_too_slow(self, decrement: float, goal: float) -> bool:
        """Whether, at the present rate, a new Hessian would finish sooner."""
        if self._previous is None or self._age < self._cost / 2:
            return False
        if not 0 < decrement < self._previous[1] or goal <= 0:
            return True
        rate = decrement / self._previous[1]
        # Slow progress is suspect even below the goal: the coefficients may be running away.
        steps_left = math.log(min(goal / decrement, 1e-3)) / math.log(rate)
        return steps_left > min(self._cost, self._age + 5) + 3
