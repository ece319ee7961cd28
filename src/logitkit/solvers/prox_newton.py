"""Proximal Newton steps, for a lasso or bounds (Lee, Sun and Saunders, SIAM J. Optim. 2014).

Each step minimises a quadratic model plus the lasso by an active-set method, like Moré and
Toraldo's for bounds. The active set holds the parameters that are not stuck at a kink, which is
zero or a bound. The lasso is linear in them, so conjugate gradients apply. A parameter that reaches
a kink is held exactly there until the minimum on the rest is found. Unlike coordinate descent, this
does not slow down on correlated or unscaled columns.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, lapack

from logitkit.arrays import Flags, Floats
from logitkit.objective.cholesky import Cholesky
from logitkit.objective.costs import CHEAP_LASSO_HESSIAN, LARGEST_PRECONDITIONER
from logitkit.objective.loss import Loss, Point
from logitkit.objective.penalties import Lasso
from logitkit.solvers.diagonal import Operator, diagonal_inverse, reciprocal
from logitkit.solvers.newton import Directions, Proposal
from logitkit.solvers.newton_cg import conjugate_gradients, forcing_term

_MOST_ROUNDS = 200
_ROUGH_ROUNDS, _ROUGH_SHARE = 10, 0.04
_MOST_PRODUCTS = 400


@dataclass
class ProximalDirections(Directions):
    """Proximal Newton steps. `rough` ones are cheap, and only head the right way."""

    loss: Loss
    lasso: Lasso
    preconditioner: Preconditioner
    rough: bool
    may_extend = False

    def propose(self, point: Point, goal: float) -> Proposal:
        model = _Subproblem(self, point, goal)
        solved = model.minimise(_ROUGH_ROUNDS if self.rough else _MOST_ROUNDS) and not self.rough
        step = model.coef - point.coef
        decrement = -float(point.gradient @ step) - self.lasso.change(point.coef, step)
        return Proposal(step, decrement, solved, point.coef, 1.0)


class _Subproblem:
    """The quadratic model around a point, and the best `coef` found on it so far."""

    def __init__(self, method: ProximalDirections, point: Point, goal: float) -> None:
        self.loss, self.lasso, self.preconditioner = (
            method.loss,
            method.lasso,
            method.preconditioner,
        )
        self.rough, self.goal = method.rough, goal
        self.coef, self.value, self.gradient = point
        self._undamped = self.preconditioner.product_at(self.loss, point.coef)
        slope, diagonal = self.lasso.slope(self.coef, self.gradient), self.preconditioner.diagonal
        # Rows far on their wrong side have a slope but no curvature. No parameter can gain more
        # than the whole objective, which sets a floor on its curvature.
        lack = np.fmax(slope * (slope / max(2 * point.value, 1e-300)) - diagonal, 0.0)
        self.inverse = reciprocal(diagonal + lack)
        # A parameter that is all but at a kink has little to gain, however steep its slope.
        move = (self.coef - slope * self.inverse).clip(*self.lasso.linear_range(self.coef, slope))
        self.first_size = max(float(slope @ (self.coef - move)), 1e-12 * self._size(slope))
        # An active set may have more columns than there are rows. Damping that fades with the slope
        # keeps its steps finite without slowing the last ones.
        strength = min(max(self.first_size / max(abs(point.value), 1e-300), 1e-13), 1e-2)
        self.damping: Floats = strength * diagonal + lack
        self.decrement = 0.0

    def share(self, decrement: float) -> float:
        """The share of the squared slope that may be left."""
        return _ROUGH_SHARE if self.rough else forcing_term(decrement, self.value, self.goal)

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
            direction, image = self._newton_step(active, slope, lower, upper)
            blocked = self._advance(direction, image, slope, lower, upper)
            held = held | blocked if blocked.any() else blocked
        return False

    def _newton_step(
        self, active: Flags, slope: Floats, lower: Floats, upper: Floats
    ) -> tuple[Floats, Floats]:
        """The step towards the minimum on the active set, and the Hessian's product with it."""
        if not slope.any():
            return slope, slope
        products, progress = 0, self._size(slope) / self.first_size

        def is_enough(step: Floats, share: float, decrement: float) -> bool:
            nonlocal products
            products += 1
            allowed = self.share(self.decrement + decrement)
            if share * min(progress, 1.0) <= allowed / 2 or products >= _MOST_PRODUCTS:
                return True
            # It is no use to solve more closely than the kinks will then let the step be taken.
            end = self.coef + step
            excess = np.square(end - end.clip(lower, upper)) @ self.preconditioner.diagonal
            return bool(share * progress * self.first_size < excess)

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


class Preconditioner:
    """An approximate inverse Hessian for a lasso's changing active set.

    It is the diagonal at first, and a whole Hessian once the passes spent would have paid for one.
    It may be old, and may serve one loss after another on the same columns.
    """

    def __init__(self, expected_passes: int) -> None:
        self.diagonal: Floats = np.empty(0)
        self._hessian: Floats | None = None
        self._passes = expected_passes
        self._base: tuple[Flags, Cholesky] | None = None
        self._active: tuple[Flags, Operator] | None = None

    def product_at(self, loss: Loss, coef: Floats) -> Operator:
        """The Hessian's exact product at `coef`; the preconditioner is renewed first if due."""
        cost = loss.hessian_cost
        is_due = cost < CHEAP_LASSO_HESSIAN or self._passes > cost / 2
        if is_due and len(coef) <= LARGEST_PRECONDITIONER:
            self._hessian = loss.hessian(coef, invertible=False)
            self.diagonal, self._passes = self._hessian.diagonal(), 0
            self._base = self._active = None
            return self._hessian.dot
        curvature = loss.curvature(coef)
        if self._hessian is None:
            self.diagonal = curvature.diagonal()

        def product(vector: Floats) -> Floats:
            self._passes += 1
            return curvature.product(vector)

        return product

    def restrict(self, loss: Loss, free: Flags, damping: Floats) -> Operator:
        """The solver for these parameters, the others held at zero."""
        if self._hessian is None:
            inverse = diagonal_inverse(loss, self.diagonal + damping, free)
            return lambda vector: inverse(vector * free)
        if self._active is None or not np.array_equal(self._active[0], free):
            room = free.sum() - 100
            if self._base is None or 10 * np.count_nonzero(free != self._base[0]) > room:
                self._base = free, Cholesky(_block(self._hessian, free, damping))
            self._active = free, _border_factor(self._hessian, damping, *self._base, free)
        return self._active[1]


def _block(hessian: Floats, chosen: Flags, damping: Floats) -> Floats:
    block = hessian.compress(chosen, axis=0).compress(chosen, axis=1)
    np.einsum("jj->j", block)[...] += damping[chosen]
    return block


def _border_factor(
    hessian: Floats, damping: Floats, base: Flags, factor: Cholesky, free: Flags
) -> Operator:
    """Solve on `free` with the factor for `base`, through a small Schur complement.

    Its border has a column for each parameter that has joined, and a multiplier for each that
    has left.
    """
    rows, joined = np.flatnonzero(base), np.flatnonzero(free & ~base)
    left = np.flatnonzero(~free[rows])
    border = np.zeros((len(joined) + len(left), len(rows)))
    border[: len(joined)] = hessian[joined].take(rows, axis=1)
    border[len(joined) + np.arange(len(left)), left] = 1.0
    if len(border):
        border = blas.dtrsm(1.0, factor.lower, border.T, lower=True).T
        schur = -border @ border.T
        schur[: len(joined), : len(joined)] += _block(hessian, free & ~base, damping)
        packed, pivots, _ = lapack.dgetrf(schur)

    def solve(vector: Floats) -> Floats:
        solution = np.zeros(len(free))
        half = factor.forward((vector * free)[rows])
        if len(border):
            target = -border @ half
            target[: len(joined)] += vector[joined]
            small = lapack.dgetrs(packed, pivots, target)[0]
            solution[joined] = small[: len(joined)]
            half -= small @ border
        solution[rows] = factor.backward(half)
        return solution * free

    return solve
