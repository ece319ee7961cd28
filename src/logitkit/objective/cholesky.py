"""Cholesky factors that do not depend on the scale of any column."""

from __future__ import annotations

import numpy as np
from scipy.linalg import lapack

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
        in_range = SAFE_RANGE[0] < diagonal.min() and diagonal.max() < SAFE_RANGE[1]
        self.scale = (diagonal if in_range else np.where(diagonal > 0, diagonal, 1.0)) ** -0.5
        unit = matrix * self.scale * self.scale[:, None]
        self.upper, failed = lapack.dpotrf(unit.T)
        reciprocal = lapack.dpocon(self.upper, 1.0)[0] if in_range and not failed else 0.0
        self.condition = 1 / reciprocal if reciprocal > 0 else np.inf
        shift = 1e-14
        while failed and shift < 1e3:
            self.upper, failed = lapack.dpotrf(unit + shift * np.eye(len(unit)))
            shift *= 100

    def solve(self, vector: Floats) -> Floats:
        solution: Floats = lapack.dpotrs(self.upper, vector * self.scale)[0] * self.scale
        return solution

    def inverse_root(self) -> Floats:
        """R such that R R' is the inverse."""
        root: Floats = lapack.dtrtri(self.upper)[0] * self.scale[:, None]
        return root

    def log_determinant(self) -> float:
        return 2 * float(np.log(self.upper.diagonal() / self.scale).sum())
