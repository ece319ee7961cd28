"""Truncated Newton steps by preconditioned conjugate gradients, for very large Hessians.

Each inner iteration is one pass over the rows. The preconditioner is the Hessian's diagonal.
See Nocedal and Wright, Numerical Optimization, section 7.1.
"""

from collections.abc import Callable

import numpy as np

from logitkit.arrays import Flags, Floats
from logitkit.objective.loss import Loss, Point
from logitkit.solvers.newton import Directions, Proposal

Operator = Callable[[Floats], Floats]


def conjugate_gradients(
    product: Operator,
    precondition: Operator,
    target: Floats,
    is_enough: Callable[[Floats, float, float], bool],
) -> tuple[Floats, Floats]:
    """Solve `product(x) = target` roughly, and return x with the residual.

    `is_enough` is asked after each product, given x so far, the share of the squared residual
    that is left, and the Newton decrement, `target @ x`.
    """
    x, residual = np.zeros_like(target), target.copy()
    direction = precondition(residual)
    size = first_size = float(residual @ direction)
    decrement = 0.0
    for _ in range(max(4 * len(x), 100) if size > 0 else 0):
        image = product(direction)
        curvature = float(direction @ image)
        if not curvature > 0:
            break
        x += size / curvature * direction
        residual -= size / curvature * image
        decrement += size / curvature * size
        scaled = precondition(residual)
        previous_size, size = size, float(residual @ scaled)
        if not size > 0 or is_enough(x, size / first_size, decrement):
            break
        direction = scaled + size / previous_size * direction
    return x, residual


def forcing_term(decrement: float, value: float, goal: float) -> float:
    """The share of the squared residual to leave: a solve need be no closer than its model."""
    return min(max(decrement / abs(value), goal / decrement), 0.05) if decrement > 0 else 0.05


class ConjugateDirections(Directions):
    """Newton-CG steps. After `budget` passes they report an infinite condition number, which ends
    a run of Newton's method that has a limit on it.
    """

    may_extend = True

    def __init__(self, loss: Loss, budget: float = np.inf) -> None:
        self._loss, self._budget = loss, budget
        self._inverse: Operator | None = None
        self._first: Floats | None = None  # the Hessian's diagonal at the start

    def propose(self, point: Point, goal: float) -> Proposal:
        curvature = self._loss.curvature(point.coef)
        damping = self._damping(point)
        if (inverse := self._inverse) is None:
            if not np.isfinite(diagonal := curvature.diagonal()).all():
                return Proposal(np.zeros_like(diagonal), np.nan, False, point.coef, np.inf)
            self._first = diagonal if self._first is None else self._first
            inverse = diagonal_inverse(
                self._loss, diagonal if damping is None else diagonal + damping
            )

        def product(vector: Floats) -> Floats:
            image = curvature.product(vector)
            return image if damping is None else image + damping * vector

        def precondition(vector: Floats) -> Floats:
            return self._loss.centre_classes(inverse(vector))

        def is_enough(_step: Floats, share: float, decrement: float) -> bool:
            self._budget -= 1
            return self._budget <= 0 or share <= forcing_term(decrement, point.value, goal)

        step, _ = conjugate_gradients(product, precondition, -point.gradient, is_enough)
        decrement = -float(point.gradient @ step)
        # Late steps are short, and leave the diagonal as it was.
        self._inverse = inverse if goal < decrement < 1e-2 * abs(point.value) else None
        return Proposal(step, decrement, True, point.coef, 1.0 if self._budget > 0 else np.inf)

    def _damping(self, point: Point) -> Floats | None:
        """With no ridge, a row far on its wrong side has a slope but no curvature. Levenberg and
        Marquardt's damping keeps the step finite, and fades with the gradient.
        """
        if self._loss.ridge is not None or self._first is None:
            return None
        size = float(point.gradient**2 @ reciprocal(self._first))
        return min(size / max(point.value, 1e-300), 1e-2) * self._first


def reciprocal(values: Floats) -> Floats:
    return np.asarray(np.divide(1.0, values, out=np.zeros_like(values), where=values > 0))


def diagonal_inverse(loss: Loss, diagonal: Floats, free: Flags | bool = True) -> Operator:
    """The inverse diagonal of the Hessian as it would be with every column centred.

    Sparse columns are stored uncentred, which ties them all to the intercept; undoing that here
    about halves the passes on text. Parameters that are not `free` are held at zero.
    """
    rows, diagonal = loss.rows, diagonal.copy()
    means, by_column = rows.means, rows.by_column(diagonal)
    np.maximum(by_column - means**2 * by_column[:, :1], by_column / 5, out=by_column)
    if loss.ridge is not None and loss.lasso is None and rows.columns > rows.count:
        # Most directions then have only the ridge's curvature. A floor in proportion to the
        # ridge keeps them alike, and so quick to solve.
        strength = loss.ridge.diagonal()
        ratios = by_column.mean(axis=0) * reciprocal(strength)
        rank = len(ratios) - 1 - rows.count // 2
        np.maximum(by_column, strength * np.partition(ratios, rank)[rank], out=by_column)
    inverse = reciprocal(diagonal) * free
    is_first_free = rows.by_column(inverse)[:, 0] > 0

    def solve(vector: Floats) -> Floats:
        solution = vector.copy()
        slopes = rows.by_column(solution)
        slopes -= slopes[:, :1] * means
        solution *= inverse
        slopes[:, 0] -= slopes @ means * is_first_free
        return solution

    return solve
