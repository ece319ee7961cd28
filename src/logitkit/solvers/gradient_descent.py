"""Plain gradient descent, as the textbooks give it.

    coef <- coef - learning_rate * gradient

It is here to learn from. It needs thousands of passes where Newton's method needs a handful,
and it stops near the optimum, not at it.
"""

from collections.abc import Callable

import numpy as np

from logitkit.arrays import Floats
from logitkit.solvers.solution import Solution, Status


def gradient_descent(
    loss_and_gradient: Callable[[Floats], tuple[float, Floats]],
    size: int,
    learning_rate: float,
    tol: float,
    max_iter: int,
    verbose: bool,
) -> Solution:
    """Descend from zero, until a step changes the loss by less than `tol`."""
    coef: Floats = np.zeros(size)
    step = coef
    loss, gradient = loss_and_gradient(coef)
    history = [loss]
    for number in range(1, max_iter + 1):
        step = -learning_rate * gradient
        expected_fall = -gradient @ step
        loss, gradient = loss_and_gradient(coef + step)
        if not np.isfinite(loss):
            return Solution(coef, Status.OVERSHOOTING, history, step)
        coef = coef + step
        history.append(loss)
        if verbose and number % 100 == 0:
            print(f"step {number}: loss {loss:.8f}")
        if abs(history[-2] - loss) < tol:
            # Jumping across the valley to the same height also leaves the loss unchanged.
            status = Status.OVERSHOOTING if expected_fall > 1000 * tol else Status.CONVERGED
            return Solution(coef, status, history, step)
    recent = np.array(history[len(history) // 2 :])
    rose = loss > history[0] or np.any(recent[1:] > recent[:-1] * (1 + 1e-12))
    return Solution(coef, Status.OVERSHOOTING if rose else Status.ITERATION_LIMIT, history, step)
