"""Plain gradient descent, as the textbooks give it, on the columns as given or z-scored.

    coef <- coef - learning_rate * gradient

It is here to learn from. It needs thousands of passes where Newton's method needs a handful,
and it stops near the optimum, not at it.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from logitkit.arrays import Floats
from logitkit.fitting.optimum import Optimum
from logitkit.fitting.penalties import Penalty, moments
from logitkit.fitting.problem import Problem
from logitkit.fitting.reparametrisation import Reparametrisation
from logitkit.fitting.settings import Settings
from logitkit.objective.loss import Loss
from logitkit.objective.penalties import Ridge
from logitkit.solvers.solution import Solution, Status


def fit_by_gradient_descent(
    problem: Problem, settings: Settings, reparam: Reparametrisation, penalty: Penalty
) -> Optimum:
    problem.require_finite()
    strength = penalty.ridge / settings.C
    loss = Loss(reparam.rows, Ridge(strength))
    shift = np.zeros(len(strength))
    spread: Floats = np.ones(len(strength))
    if settings.standardize:
        mean, spread = moments(problem, reparam)
        if problem.intercept:
            shift[1:] = (mean - reparam.centre)[1:]
    total_weight = loss.rows.total_weight

    def to_working(coef: Floats) -> Floats:
        working = coef.reshape(-1, len(spread)) / spread
        working[:, 0] -= working @ shift
        return working.ravel()

    def mean_loss(coef: Floats) -> tuple[float, Floats]:
        """Its value and gradient on columns (x - shift) / spread, which are never written out."""
        _, value, gradient = loss.evaluate(to_working(coef))
        gradient = gradient.reshape(-1, len(spread))
        gradient = (gradient - gradient[:, :1] * shift) / spread
        return value / total_weight, gradient.ravel() / total_weight

    solution = _descend(mean_loss, loss.rows.size, settings)
    history = [value * total_weight for value in solution.history]
    solution = replace(solution, coef=to_working(solution.coef), history=history)
    return Optimum(problem, settings, reparam, loss, solution)


def _descend(
    loss_and_gradient: Callable[[Floats], tuple[float, Floats]], size: int, settings: Settings
) -> Solution:
    """Descend from zero, until a step changes the loss by less than `tol`."""
    coef: Floats = np.zeros(size)
    step = coef
    loss, gradient = loss_and_gradient(coef)
    history, tol = [loss], settings.tolerance
    for number in range(1, settings.max_iter + 1):
        step = -settings.learning_rate * gradient
        expected_fall = -gradient @ step
        loss, gradient = loss_and_gradient(coef + step)
        if not np.isfinite(loss):
            return Solution(coef, Status.OVERSHOOTING, history, step)
        coef = coef + step
        history.append(loss)
        if settings.verbose and number % 100 == 0:
            print(f"step {number}: loss {loss:.8f}")
        if abs(history[-2] - loss) < tol:
            # Jumping across the valley to the same height also leaves the loss unchanged.
            status = Status.OVERSHOOTING if expected_fall > 1000 * tol else Status.CONVERGED
            return Solution(coef, status, history, step)
    recent = np.array(history[len(history) // 2 :])
    rose = loss > history[0] or np.any(recent[1:] > recent[:-1] * (1 + 1e-12))
    return Solution(coef, Status.OVERSHOOTING if rose else Status.ITERATION_LIMIT, history, step)
