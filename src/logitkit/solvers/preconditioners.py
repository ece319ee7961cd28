"""Preconditioners for conjugate gradients: the Hessian's diagonal, or a Cholesky factor."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy.linalg import blas, lapack

from logitkit.arrays import Flags, Floats
from logitkit.objective.cholesky import Cholesky
from logitkit.objective.costs import CHEAP_LASSO_HESSIAN, LARGEST_PRECONDITIONER
from logitkit.objective.loss import Loss

Operator = Callable[[Floats], Floats]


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
            inverse = diagonal_inverse(loss, self.diagonal + damping)
            return lambda vector: inverse(vector * free) * free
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


def reciprocal(values: Floats) -> Floats:
    return np.asarray(np.divide(1.0, values, out=np.zeros_like(values), where=values > 0))


def diagonal_inverse(loss: Loss, diagonal: Floats) -> Operator:
    """The inverse diagonal of the Hessian as it would be with every column centred.

    Sparse columns are stored uncentred, which ties them all to the intercept; undoing that here
    about halves the passes on text.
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
    inverse = reciprocal(diagonal)

    def solve(vector: Floats) -> Floats:
        solution = vector.copy()
        slopes = rows.by_column(solution)
        slopes -= slopes[:, :1] * means
        solution *= inverse
        slopes[:, 0] -= slopes @ means
        return solution

    return solve
