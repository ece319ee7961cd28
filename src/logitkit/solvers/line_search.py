"""A backtracking Armijo line search (Nocedal and Wright, Numerical Optimization, chapter 3)."""

import math
from collections.abc import Callable

from logitkit.arrays import Floats
from logitkit.objective.loss import Point

# The Armijo condition: the objective must fall by this share of what its slope promises.
_ARMIJO = 1e-4
# Two values of the objective closer than this, relatively, may differ by rounding alone.
_ROUNDING = 1e-11
_MOST_TRIALS = 80


def line_search(
    evaluate: Callable[[Floats], Point], point: Point, step: Floats, slope: float, extend: bool
) -> Point | None:
    """A better point along `step`, or None. With `extend`, it may lie beyond the step's end.

    `slope` is the objective's along the step, a lasso's change included.
    """
    noise = _ROUNDING * abs(point.value)
    # A nearly flat Hessian can promise a fall far larger than the whole loss.
    length = min(1.0, 100 * abs(point.value) / -slope) if slope < 0 and point.value > 0 else 1.0
    for failures in range(_MOST_TRIALS):
        trial = evaluate(point.coef + length * step)
        rise = trial.value - point.value
        end_slope = slope + float((trial.gradient - point.gradient) @ step)
        # Near the optimum the values are all rounding, but the slopes still tell.
        is_level = failures < 3 and rise <= noise and end_slope <= -slope
        if rise <= _ARMIJO * length * slope < 0 or is_level:
            if extend and length == 1.0 and end_slope < 0.3 * slope:
                return _extend(evaluate, trial, step, noise)
            return trial
        if failures >= 3 and length * -slope < noise:
            break
        # The estimate assumes convexity, which Firth's objective may lack, so trust it by degrees.
        least = 0.1 ** min(1 + failures, 6)
        length *= max(_shortening(length * slope, rise, length * end_slope), least)
    return None


def _shortening(slope: float, rise: float, end_slope: float) -> float:
    if not (math.isfinite(rise) and math.isfinite(end_slope) and slope < min(rise, end_slope)):
        return 0.05
    # Far out a log loss is straight, so its minimum is near where the two tangents cross.
    crossing = (end_slope - rise) / (end_slope - slope)
    if crossing < 0.3:
        return crossing
    parabola = slope / (2 * (slope - rise))
    return min(max(parabola, 0.1), 0.5)


def _extend(evaluate: Callable[[Floats], Point], point: Point, step: Floats, noise: float) -> Point:
    """Keep doubling the step: on the loss's exponential tail it gains only one unit of margin."""
    for doublings in range(8):
        trial = evaluate(point.coef + 2**doublings * step)
        if not (trial.value <= point.value + noise and trial.gradient @ step < 0):
            break
        point = trial
    return point
