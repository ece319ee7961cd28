"""Truncated Newton steps by preconditioned conjugate gradients, for very large Hessians.

Each inner iteration is one pass over the rows. The preconditioner is the Hessian's diagonal, or for
many classes a block for each. See Nocedal and Wright, Numerical Optimization, section 7.1.
"""

from collections.abc import Callable
from typing import cast

import numpy as np

from logitkit.arrays import Floats
from logitkit.objective.costs import QUANTISED_PRODUCT
from logitkit.objective.loss import Loss, Point
from logitkit.objective.penalties import Ridge
from logitkit.solvers.class_blocks import ClassBlocks
from logitkit.solvers.diagonal import Operator, diagonal_inverse, reciprocal
from logitkit.solvers.newton import Directions, Proposal
from logitkit.solvers.quantised import QuantisedHessian

# At the start, damping brings a ridge up to this share of a typical column's curvature.
_FIRST_RIDGE = 0.01
# Steps whose decrement is a smaller share of the value than this are never damped so.
_UNDAMPED = 1e-6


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
        self._blocks = None if loss.ridge is None else ClassBlocks.of(loss.rows)
        self._inverse: Operator | None = None  # kept from the last step, if that was short
        self._first: Floats | None = None  # the Hessian's diagonal at the start
        self._weakness = 0.0 if self._blocks is None else _measure_weakness(loss)
        self._decrement = np.inf
        self._quantised: QuantisedHessian | None = None
        self._may_quantise = True

    def propose(self, point: Point, goal: float) -> Proposal:
        # Under a weak ridge, early steps send the coefficients of rare columns far out, where
        # they have no curvature. So the Hessian gets more ridge, in proportion to the last fall.
        extra = self._weakness * min(self._decrement, point.value)
        if extra > 0.3 and self._decrement > _UNDAMPED * point.value:
            proposal = self._solve(self._loss.with_ridge_times(1 + extra), point, goal)
            if proposal.decrement > _UNDAMPED * point.value:
                return proposal._replace(fresh=False)
            self._weakness, self._inverse = 0.0, None
        return self._solve(self._loss, point, goal)

    def forget(self) -> bool:
        was_rough, self._quantised, self._may_quantise = self._quantised is not None, None, False
        return was_rough

    def _solve(self, loss: Loss, point: Point, goal: float) -> Proposal:
        curvature, damping, blocks = loss.curvature(point.coef), self._damping(point), self._blocks
        inverse, multiply = self._inverse, curvature.product
        if blocks is not None and loss.ridge is not None:
            inverse = blocks.inverse(curvature, loss.ridge, is_stale=inverse is None) or inverse
            multiply = curvature.rough_product if blocks.allows_rough_products else multiply
        if inverse is None:
            if not np.isfinite(diagonal := curvature.diagonal()).all():
                return Proposal(np.zeros_like(diagonal), np.nan, False, point.coef, np.inf)
            self._first = diagonal if self._first is None else self._first
            inverse = diagonal_inverse(loss, diagonal if damping is None else diagonal + damping)
            if not QuantisedHessian.suits(loss, diagonal):
                self._quantised = None
            elif self._quantised is None and self._may_quantise:
                self._quantised = QuantisedHessian(loss, diagonal)
        if self._quantised is not None:
            multiply = self._quantised.at(point.coef)

        is_cut, is_exact = False, self._quantised is None

        def product(vector: Floats) -> Floats:
            image = multiply(vector)
            return image if damping is None else image + damping * vector

        def precondition(vector: Floats) -> Floats:
            return loss.centre_classes(inverse(vector))

        def is_enough(_step: Floats, share: float, decrement: float) -> bool:
            nonlocal is_cut
            self._budget -= 1 if is_exact else QUANTISED_PRODUCT
            is_solved = share <= forcing_term(decrement, point.value, goal)
            if blocks is not None:
                blocks.products += 1
                is_cut = blocks.is_overdue and not is_solved
            return is_solved or is_cut or self._budget <= 0

        step, _ = conjugate_gradients(product, precondition, -point.gradient, is_enough)
        decrement = self._decrement = -float(point.gradient @ step)
        # Late steps are short, and leave the curvature as it was.
        # Beside quantised products a new diagonal is costly, so only the longest steps get one.
        is_short = goal < decrement < (1e-2 if is_exact else 0.2) * abs(point.value)
        self._inverse = inverse if is_short and not is_cut else None
        condition = 1.0 if self._budget > 0 else np.inf
        return Proposal(step, decrement, is_exact and not is_cut, point.coef, condition)

    def _damping(self, point: Point) -> Floats | None:
        """With no ridge, a row far on its wrong side has a slope but no curvature. Levenberg and
        Marquardt's damping keeps the step finite, and fades with the gradient.
        """
        if self._loss.ridge is not None or self._first is None:
            return None
        size = float(point.gradient**2 @ reciprocal(self._first))
        return min(size / max(point.value, 1e-300), 1e-2) * self._first


def _measure_weakness(loss: Loss) -> float:
    """How many times the ridge must be taken to reach `_FIRST_RIDGE`, per unit of null loss."""
    rows, strength = loss.rows, cast(Ridge, loss.ridge).diagonal()
    squares = rows.partitions.total(lambda own: own.gram_diagonal(own.row_weights()))
    # A constant column, such as a picture's corner, is not typical.
    ratios = squares * reciprocal(strength)
    if not (ratios := ratios[(ratios > 0) & (ratios < np.inf)]).size:
        return 0.0
    classes = rows.likelihood.predictors
    return float(_FIRST_RIDGE * np.median(ratios) / classes / (rows.total_weight * np.log(classes)))
