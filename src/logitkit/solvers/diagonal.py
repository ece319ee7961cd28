"""The diagonal preconditioner, which serves any model."""

from collections.abc import Callable

import numpy as np

from logitkit.arrays import Flags, Floats
from logitkit.objective.loss import Loss

Operator = Callable[[Floats], Floats]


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
