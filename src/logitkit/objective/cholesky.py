"""Cholesky factors that do not depend on the scale of any column."""

import math

import numpy as np
from scipy.linalg import blas, lapack

from logitkit.arrays import Floats

# Sums of squares outside this range are near overflow, or have lost terms to underflow.
SAFE_RANGE = (1e-200, 1e200)


class Cholesky:
    """The `lower` factor of a symmetric matrix.

    A solve loses about as many digits as `condition` has, which is that of the matrix scaled to a
    unit diagonal. A matrix that rounding has left singular is factorised with a larger diagonal,
    and its condition is infinite.
    """

    def __init__(self, matrix: Floats) -> None:
        # Lists are quicker than NumPy on a few numbers. Only the sum shows a NaN.
        self._diagonal: list[float] = matrix.diagonal().tolist()
        self._condition: float | None = None
        low, high = SAFE_RANGE
        failed = not (min(self._diagonal, default=1) > low and sum(self._diagonal) < high)
        if not failed:
            self.lower, failed = lapack.dpotrf(matrix.T, lower=True)
        self.is_sound, shift = not failed, 0.0
        while failed and shift < 1e3:
            sizes = self._sizes()
            unit = matrix / sizes / sizes.T + shift * np.eye(len(matrix))
            lower, failed = lapack.dpotrf(unit.T, lower=True)
            self.lower, shift = lower * sizes, max(100 * shift, 1e-14)

    def _sizes(self) -> Floats:
        """The roots of the diagonal, as a column."""
        diagonal = np.array(self._diagonal)[:, None]
        return np.sqrt(np.where(diagonal > 0, diagonal, 1.0))

    @property
    def condition(self) -> float:
        if self._condition is None:
            self._condition = self._estimate_condition() if self.is_sound else math.inf
        return self._condition

    def _estimate_condition(self) -> float:
        # The eigenvalues average 1, so the least is above the determinant over e. That bound
        # serves while it is small, and costs far less than LAPACK's estimate.
        pivots = zip(self.lower.diagonal().tolist(), self._diagonal, strict=True)
        reciprocal = math.prod([root * root / whole for root, whole in pivots]) / math.e
        if reciprocal < 1e-7 * len(self._diagonal):
            reciprocal = lapack.dpocon(self.lower / self._sizes(), 1.0, "L")[0]
        return 1 / reciprocal if reciprocal > 0 else math.inf

    def forward(self, vector: Floats) -> Floats:
        """R' vector, where R R' is the inverse."""
        return blas.dtrsv(self.lower, vector, lower=True)

    def backward(self, vector: Floats) -> Floats:
        """R vector, where R R' is the inverse."""
        return blas.dtrsv(self.lower, vector, lower=True, trans=True)

    def solve(self, vector: Floats) -> Floats:
        """Solve for a vector, or for each column of a matrix."""
        # LAPACK's one call is quicker unless it has a large factor to copy for a single vector.
        if vector.ndim == 1 and len(vector) > 50:
            return self.backward(self.forward(vector))
        solution: Floats = lapack.dpotrs(self.lower, vector, lower=True)[0]
        return solution

    def inverse_root(self) -> Floats:
        """R such that R R' is the inverse."""
        if not len(self.lower):
            return np.asarray(self.lower)
        return np.asarray(lapack.dtrtri(self.lower, lower=True)[0].T)

    def log_determinant(self) -> float:
        return 2 * float(np.log(self.lower.diagonal()).sum())
