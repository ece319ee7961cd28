"""An approximate inverse Hessian for one face of a lasso after another."""

from __future__ import annotations

import numpy as np
from scipy.linalg import blas, lapack

from logitkit.arrays import Flags, Floats
from logitkit.objective.cholesky import Cholesky
from logitkit.objective.loss import Loss
from logitkit.solvers.diagonal import Operator, diagonal_inverse

_LARGEST_FACTOR = 3000


class Preconditioner:
    """The Hessian's diagonal at first; a whole Hessian once the passes spent would have paid for
    one. It may be old, and may serve one loss after another on the same columns.
    """

    def __init__(self, expected_passes: int) -> None:
        self.diagonal: Floats = np.empty(0)
        self._hessian: Floats | None = None
        self._passes = expected_passes
        self._base: tuple[Flags, Cholesky] | None = None
        self._face: tuple[Flags, Operator] | None = None

    def product_at(self, loss: Loss, coef: Floats) -> Operator:
        """The Hessian's exact product at `coef`; the preconditioner is renewed first if due."""
        cost = loss.hessian_cost
        if len(coef) <= _LARGEST_FACTOR and (cost < 4 or self._passes > cost / 2):
            self._hessian = loss.hessian(coef, invertible=False)
            self.diagonal, self._passes = self._hessian.diagonal(), 0
            self._base = self._face = None
            return self._hessian.dot
        curvature = loss.curvature(coef)
        if self._hessian is None:
            self.diagonal = curvature.diagonal()

        def product(vector: Floats) -> Floats:
            self._passes += 1
            return curvature.product(vector)

        return product

    def on(self, loss: Loss, free: Flags, damping: Floats) -> Operator:
        """The solver for these parameters, the others held at zero."""
        if self._hessian is None:
            inverse = diagonal_inverse(loss, self.diagonal + damping)
            return lambda vector: inverse(vector * free) * free
        if self._face is None or not np.array_equal(self._face[0], free):
            if (
                self._base is None
                or 10 * np.count_nonzero(free != self._base[0]) > free.sum() - 100
            ):
                self._base = free, Cholesky(_block(self._hessian, free, damping))
            self._face = free, _bordered(self._hessian, damping, *self._base, free)
        return self._face[1]


def _block(hessian: Floats, chosen: Flags, damping: Floats) -> Floats:
    block = hessian.compress(chosen, axis=0).compress(chosen, axis=1)
    np.einsum("jj->j", block)[...] += damping[chosen]
    return block


def _bordered(
    hessian: Floats, damping: Floats, base: Flags, factor: Cholesky, free: Flags
) -> Operator:
    """Solve on `free` with the factor for `base`, through a small Schur complement.

    Its border has a column for each parameter that has joined, and a multiplier for each that
    has left.
    """
    rows, joined = np.flatnonzero(base), np.flatnonzero(free & ~base)
    left = np.flatnonzero(~free[rows])
    border = np.zeros((len(joined) + len(left), len(rows)))
    border[: len(joined)] = hessian[joined].take(rows, axis=1) * factor.scale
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
