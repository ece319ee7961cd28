"""Coordinate descent on a weighted least-squares lasso, in float32.

The gradient comes in float64, so each Newton step corrects the rounding of the one before.
"""

import numpy as np

from logitkit.arrays import Floats
from logitkit.kernels.jit import kernel, summing

# Columns at zero are visited only once in this many sweeps.
_SWEEPS_PER_VISIT = 4
# What is left to gain is taken as this many times the last sweep's gain.
_SWEEPS_TO_COME = 10


@summing
def _move_and_dot(unit: Floats, last: int, change: np.float32, j: int, moved: Floats) -> float:
    """Add column `last` times `change` to `moved`, while column `j` arrives for its product."""
    total = np.float32(0.0)
    for i in range(len(moved)):
        moved[i] += change * unit[last, i]
        total += unit[j, i] * moved[i]
    return float(total)


@summing
def _standardise(
    column: Floats, weight: Floats, total: float, root: Floats, out: Floats
) -> tuple[float, float]:
    """Write the column, centred, weighted and of unit length; return its mean and its length."""
    moment = squares = 0.0
    for i in range(len(column)):
        moment += weight[i] * column[i]
        squares += weight[i] * column[i] ** 2
    # The column is roughly centred already, so little cancels.
    mean = moment / total
    length = np.sqrt(max(squares - mean * moment, 1e-12 * squares))
    inverse = 1 / length if length > 0 else 0.0
    for i in range(len(column)):
        out[i] = (column[i] - mean) * root[i] * inverse
    return mean, length


@kernel
def descend_coordinates(
    columns: Floats,
    weight: Floats,
    gradient: Floats,
    penalty: Floats,
    start: Floats,
    value: float,
    goal: float,
    sweeps: int,
) -> tuple[Floats, bool]:
    """Lower the quadratic model around `start`, whose first coefficient is a free intercept.

    The rows of `penalty` are each column's ridge, lasso, lower bound and upper bound. Also says
    whether, within `sweeps`, the gains fell to the `goal` or to the model's own error.
    """
    count, rows = columns.shape
    unit, moved = np.empty((count, rows), np.float32), np.zeros(rows, np.float32)
    means, lengths, root = np.zeros(count), np.zeros(count), np.sqrt(weight)
    total = weight.sum()
    for j in range(1, count):
        means[j], lengths[j] = _standardise(columns[j], weight, total, root, unit[j])
    coef = start.copy()
    coef[0] -= gradient[0] / total
    gained, is_settled = gradient[0] ** 2 / total, False
    last, change, unit[0] = 0, np.float32(0.0), 0.0
    for sweep in range(sweeps):
        gain, visits_all = 0.0, is_settled or sweep % _SWEEPS_PER_VISIT == 0
        for j in range(1, count):
            if lengths[j] == 0 or (coef[j] == 0 and not visits_all):
                continue
            slope = gradient[j] - means[j] * gradient[0] + penalty[0, j] * (coef[j] - start[j])
            slope += lengths[j] * _move_and_dot(unit, last, change, j, moved)
            curvature = lengths[j] ** 2 + penalty[0, j]
            free, reach = coef[j] - slope / curvature, penalty[1, j] / curvature
            best = min(max(free - min(max(free, -reach), reach), penalty[2, j]), penalty[3, j])
            last, change = j, np.float32((best - coef[j]) * lengths[j])
            if best != coef[j]:
                coef[0] -= means[j] * (best - coef[j])
                gain += curvature * (best - coef[j]) ** 2
                coef[j] = best
        gained += gain
        is_settled = _SWEEPS_TO_COME * gain <= min(max(gained**2 / value, goal), gained / 20)
        if is_settled and visits_all:
            return coef, True
    return coef, False
