"""Cholesky factors that do not depend on the scale of any column."""

import numpy as np
from scipy.linalg import blas, lapack

from logitkit.arrays import Floats

# Sums of squares outside this range are near overflow, or have lost terms to underflow.
SAFE_RANGE = (1e-200, 1e200)


class Cholesky:
    """The factor of a symmetric matrix scaled to a unit diagonal.

    A solve loses about as many digits as `condition` has. A matrix that rounding has left
    singular is factorised with a larger diagonal, and its condition is infinite.
    """

    def __init__(self, matrix: Floats) -> None:
        diagonal = matrix.diagonal()
        values = diagonal.tolist()  # quicker than NumPy on a few; only the sum shows a NaN
        in_range = min(values, default=1) > SAFE_RANGE[0] and sum(values) < SAFE_RANGE[1]
        self.scale = (diagonal if in_range else np.where(diagonal > 0, diagonal, 1.0)) ** -0.5
        unit = matrix * self.scale
        unit *= self.scale[:, None]
        self.lower, failed = lapack.dpotrf(unit.T, lower=True)
        self.is_sound = in_range and not failed
        self._condition: float | None = None
        shift = 1e-14
        while failed and shift < 1e3:
            self.lower, failed = lapack.dpotrf(unit + shift * np.eye(len(unit)), lower=True)
            shift *= 100

    @property
    def condition(self) -> float:
        if self._condition is None:
            reciprocal = lapack.dpocon(self.lower, 1.0, "L")[0] if self.is_sound else 0.0
            self._condition = 1 / reciprocal if reciprocal > 0 else np.inf
        return self._condition

    def forward(self, vector: Floats) -> Floats:
        """R' vector, where R R' is the inverse."""
        return blas.dtrsv(self.lower, vector * self.scale, lower=True)

    def backward(self, vector: Floats) -> Floats:
        """R vector, where R R' is the inverse."""
        return np.asarray(blas.dtrsv(self.lower, vector, lower=True, trans=True) * self.scale)

    def solve(self, vector: Floats) -> Floats:
        return self.backward(self.forward(vector))

    def inverse_root(self) -> Floats:
        """R such that R R' is the inverse."""
        if not len(self.lower):
            return np.asarray(self.lower)
        return np.asarray(lapack.dtrtri(self.lower, lower=True)[0].T * self.scale[:, None])

    def log_determinant(self) -> float:
        return 2 * float(np.log(self.lower.diagonal() / self.scale).sum())
