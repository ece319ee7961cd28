"""The ridge penalty, and the lasso penalty with bounds."""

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
        slope = given * self.strength
        return 0.5 * float(np.vdot(slope, given)), slope if self.mix is None else slope @ self.mix

    def diagonal(self) -> Floats:
        return self.strength if self.mix is None else self.strength @ self.mix.power(2)

    def add_to(self, gram: Floats) -> None:
        """Add one predictor's Hessian to a square matrix."""
        if self.mix is None:
            np.einsum("jj->j", gram)[...] += self.strength
        else:
            gram += (self.mix.T @ self.mix.multiply(self.strength[:, None])).toarray()


@dataclass(frozen=True)
class Lasso:
    """The sum of `strength` times |coef|, inside bounds. Each array has a value per parameter.

    Zero and the bounds are its kinks; between kinks it is linear.
    """

    strength: Floats
    lower: Floats
    upper: Floats

    def value(self, coef: Floats) -> float:
        return float(self.strength @ np.abs(coef))

    def change(self, coef: Floats, step: Floats) -> float:
        """The change in value, exact even where it is far below the value's rounding."""
        end = coef + step
        same_side = np.sign(coef) == np.sign(end)
        return float(
            self.strength @ np.where(same_side, np.sign(coef) * step, abs(end) - abs(coef))
        )

    def slope(self, coef: Floats, gradient: Floats) -> Floats:
        """The objective's slope along each parameter, or zero where neither way leads down.

        It is zero throughout exactly when the KKT conditions hold.
        """
        rightward = gradient + np.where(coef < 0, -self.strength, self.strength)
        leftward = gradient + np.where(coef > 0, self.strength, -self.strength)
        slope: Floats = np.minimum(rightward, 0) * (coef < self.upper)
        slope += np.maximum(leftward, 0) * (coef > self.lower)
        return slope

    def linear_range(self, coef: Floats, slope: Floats) -> tuple[Floats, Floats]:
        """The kinks around each parameter. One that is at zero takes the side that leads down."""
        side = np.where(coef == 0, -slope, coef)
        has_kink = self.strength > 0
        lower = np.where(has_kink & (side >= 0), np.maximum(self.lower, 0), self.lower)
        upper = np.where(has_kink & (side <= 0), np.minimum(self.upper, 0), self.upper)
        return lower, upper
