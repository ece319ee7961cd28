"""Newton's method with a line search: the one loop behind every fit but gradient descent.

Small gradients do not show convergence. Separated data, or one far outlier, make the gradient
and the Newton decrement tiny while the coefficients still have far to go. So a fit ends when a
Newton step hardly moves any row's margin, which no scale of columns or weights affects. That
also proves the maximum finite: if no margin moves by a whole unit, the residuals that the step
predicts keep their signs and sum to zero against every column, and by Stiemke's theorem no
separating direction exists.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from logitkit.arrays import Floats
from logitkit.objective.loss import Function, Point
from logitkit.partitions.progress import report_step
from logitkit.solvers.line_search import line_search
from logitkit.solvers.solution import Solution, Status

# A decrement this small beside the first value is worth a look for separation.
_FAINT = 1e-7
# Margins that move by less than this leave every row's curvature much as it was.
_SHORT_MOVE = 0.5
_MOST_IDLE_STEPS = 60


class Proposal(NamedTuple):
    step: Floats
    decrement: float  # twice the fall in the objective that the step should bring
    fresh: bool  # from the exact Hessian at this very point
    anchor: Floats | None  # where the Hessian was taken; None if a sample has vouched for it
    condition: float


class Directions(Protocol):
    """A way to find Newton steps: Cholesky, conjugate gradients or a proximal method."""

    may_extend: bool  # whether it is safe to go beyond a step's end

    def propose(self, point: Point, goal: float) -> Proposal:
        """A Newton step, more or less; a decrement below `goal` is not worth resolving."""

    def forget(self) -> bool:
        """Discard whatever is out of date; False if nothing was."""
        return False


@dataclass(frozen=True)
class Stopping:
    """When Newton's method stops. `tol` bounds the root of the Newton decrement over the loss."""

    tol: float
    max_iter: int
    # With a limit, the solver is wary: it gives up early on a worse Hessian, or on divergence.
    condition_limit: float | None = None
    negligible: float = 0.0  # a decrement that ends the fit however long the step
    is_strict: bool = False  # whether `tol` is the user's own, and so is never widened

    def for_iterative_steps(self, size: int, entries: float) -> Stopping:
        """Widen `tol` with the number of coefficients, where each digit costs long passes."""
        widening = max(min(size / 30, (entries / 1e5) ** 2, 30.0), 1.0)
        return self if self.is_strict else replace(self, tol=self.tol * widening)

    def for_limit(self, total_weight: float) -> Stopping:
        """For data that may be separated: stop once the probabilities are at their limits."""
        return replace(self, negligible=1e-2 * self.tol**2 * total_weight)


def newton(
    objective: Function, directions: Directions, start: Floats | Point, stopping: Stopping
) -> Solution:
    """Minimise the objective from `start`, with a line search along each step proposed."""
    wary = stopping.condition_limit is not None
    point = start if isinstance(start, Point) else objective.evaluate(start)
    history, idle_steps = [point.value], 0
    step: Floats = np.zeros(len(point.coef))
    if not math.isfinite(point.value + point.gradient.sum()):
        return Solution(point.coef, Status.ILL_CONDITIONED, history, step)

    status = Status.ITERATION_LIMIT
    while len(history) <= stopping.max_iter:
        goal = stopping.tol**2 * abs(point.value)
        proposal = directions.propose(point, goal)
        step = proposal.step
        report_step(len(history), _measure_progress(proposal.decrement, point.value, goal))
        if proposal.condition > (stopping.condition_limit or np.inf):
            status = Status.ILL_CONDITIONED
            break
        if proposal.fresh and abs(proposal.decrement) < stopping.negligible:
            status = Status.CONVERGED
            break
        if _is_last(objective, point, proposal, stopping.tol):
            if _curvature_holds(objective, point, proposal):
                history.append(point.value - proposal.decrement / 2)
                return Solution(point.coef + step, Status.CONVERGED, history, step)
            directions.forget()
            continue
        if wary and _is_diverging(objective, point, proposal, history):
            status = Status.DIVERGING
            break
        idle_steps += proposal.decrement <= goal
        on_tail = proposal.fresh and proposal.decrement < _FAINT * abs(point.value)
        extend = on_tail and directions.may_extend and not (wary or stopping.negligible)
        better = line_search(objective.evaluate, point, step, -proposal.decrement, extend)
        if better is not None and idle_steps < _MOST_IDLE_STEPS:
            point = better
            history.append(point.value)
        elif not directions.forget():
            is_there = _is_rounding(objective, point, proposal, goal)
            status = Status.CONVERGED if is_there else Status.STALLED
            break
    return Solution(point.coef, status, history, step)


def _measure_progress(decrement: float, value: float, goal: float) -> float:
    """How far the decrement has fallen from the value to the goal, on a log scale."""
    if not 0 < goal < decrement < value:
        return float(decrement <= goal)
    return math.log(decrement / value) / math.log(goal / value)


def _is_last(objective: Function, point: Point, proposal: Proposal, tol: float) -> bool:
    # An exact step squares the error, so it may be as long as the root of the error allowed.
    length = 0.3 * math.sqrt(tol) if proposal.fresh else tol
    if not proposal.decrement <= length**2 * abs(point.value):
        return False
    if proposal.anchor is None:
        return True
    move = min(length if proposal.fresh else 30 * length, _SHORT_MOVE)
    return objective.moves_less_than(move, point.coef, point.coef + proposal.step)


def _is_rounding(objective: Function, point: Point, proposal: Proposal, goal: float) -> bool:
    """Whether a step that will not shrink is only the gradient's rounding, on a very flat loss."""
    if not (proposal.fresh and abs(proposal.decrement) <= goal):
        return False
    return objective.moves_less_than(_SHORT_MOVE / 50, point.coef, point.coef + proposal.step)


def _curvature_holds(objective: Function, point: Point, proposal: Proposal) -> bool:
    """Whether the Hessian behind a step, if it was taken elsewhere, still describes this point."""
    if proposal.anchor is None or proposal.anchor is point.coef:
        return True
    return objective.moves_less_than(_SHORT_MOVE, proposal.anchor, point.coef)


def _is_diverging(
    objective: Function, point: Point, proposal: Proposal, history: list[float]
) -> bool:
    # A runaway gains a steady share of its last fall, and a fit that converges far less.
    last_fall = history[-2] - history[-1] if len(history) > 1 else 0.0
    if not (proposal.fresh and last_fall / 1000 <= proposal.decrement <= _FAINT * history[0]):
        return False
    return not objective.moves_less_than(_SHORT_MOVE, point.coef, point.coef + proposal.step)
