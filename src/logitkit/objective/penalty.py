"""The smooth part of a penalty."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from logitkit.arrays import Floats


@dataclass(frozen=True)
class Ridge:
    """Half the sum of `strength` times the square of each coefficient, in every predictor.

    Where the design's columns are combinations of the user's, `mix` turns coefficients of the
    one into coefficients of the other, on which the penalty lies.
    """

    strength: Floats
    mix: sparse.csr_array | None = None

    def evaluate(self, coef: Floats) -> tuple[float, Floats]:
        """The penalty and its gradient, for coefficients with a row per predictor."""
        given = coef if self.mix is None else coef @ self.mix.T
        pull = given * self.strength
        return 0.5 * float(np.vdot(pull, given)), pull if self.mix is None else pull @ self.mix

    def diagonal(self) -> Floats:
        return self.strength if self.mix is None else self.strength @ self.mix.power(2)

    def add_to(self, gram: Floats) -> None:
        """Add one predictor's Hessian to a square matrix."""
        if self.mix is None:
            np.einsum("jj->j", gram)[...] += self.strength
        else:
            gram += (self.mix.T @ self.mix.multiply(self.strength[:, None])).toarray()
