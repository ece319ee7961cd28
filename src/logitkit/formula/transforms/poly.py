"""`poly(x, degree)`: plain powers, or polynomials that are orthonormal on the training rows.

The latter's three-term recurrence comes from the Lanczos process, which needs only one pass over
the rows (Gautschi, 2004, Orthogonal Polynomials: Computation and Approximation).
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from logitkit.arrays import Floats
from logitkit.formula import limits
from logitkit.formula.transforms.base import (
    Basis,
    Monomials,
    Options,
    Recurrence,
    TrainingSize,
    count_or,
    find_distinct,
    register,
    require_whole,
)
from logitkit.partitions.multipass import Multipass, fold, gather


class _Poly(Basis, frozen=True):
    function = "poly"
    options = ("degree", "raw")
    is_differentiable = True

    @classmethod
    def estimate_width(cls, options: Options) -> int:
        return count_or(options.get("degree"), 1)

    @classmethod
    def learn(cls, options: Options, size: TrainingSize) -> Multipass[Basis]:
        degree = require_whole("degree", options.get("degree", 1), 1, limits.DEGREE)
        if options.get("raw"):
            return Powers(degree)
        distinct, matrix = yield from gather(
            find_distinct(degree + 1),
            fold(lambda values: JacobiMatrix.of(values[0], values[1], degree), operator.add),
        )
        if len(distinct) <= degree:
            raise ValueError("the degree must be less than the number of distinct values.")
        if not all(0 < norm < np.inf for norm in matrix.norm):
            raise ValueError("the values are so large or small that their powers are inf or NaN.")
        return Polynomial.of(matrix)


@register
class Powers(_Poly, frozen=True, tag="Powers"):
    """x, x², ... up to `degree`."""

    degree: int

    @property
    def labels(self) -> range:
        return range(self.degree)

    def apply(self, x: Floats) -> Floats:
        return np.column_stack([x**power for power in range(1, self.degree + 1)])

    def tabulate(self) -> Monomials:
        return Monomials(self.degree)

    def is_valid(self) -> bool:
        return 1 <= self.degree <= limits.DEGREE


@register
class Polynomial(_Poly, frozen=True, tag="Polynomial"):
    """Orthonormal polynomials, without the constant, by the coefficients of their recurrence."""

    alpha: tuple[float, ...]
    norm: tuple[float, ...]

    @classmethod
    def of(cls, matrix: JacobiMatrix) -> Polynomial:
        return cls(tuple((matrix.origin + matrix.alpha).tolist()), tuple(matrix.norm.tolist()))

    @property
    def labels(self) -> range:
        return range(1, len(self.alpha) + 1)

    def apply(self, x: Floats) -> Floats:
        p = [np.zeros_like(x), np.full_like(x, 1 / self.norm[0])]
        for k, alpha in enumerate(self.alpha):
            p.append(((x - alpha) * p[-1] - self.norm[k] * p[-2]) / self.norm[k + 1])
        return np.column_stack(p[2:])

    def tabulate(self) -> Recurrence:
        return Recurrence(self.alpha, self.norm)

    def is_valid(self) -> bool:
        return 1 <= len(self.alpha) == len(self.norm) - 1 <= limits.DEGREE and min(self.norm) > 0


@dataclass(frozen=True)
class JacobiMatrix:
    """The tridiagonal matrix of the polynomials that are orthonormal on some weighted values.

    `alpha` is its diagonal, measured from `origin`, and `norm[1:]` lies beside it. It has the
    values' moments up to twice the degree, so two partitions are added by running the Lanczos
    process on their matrices in place of their values.
    """

    origin: float
    alpha: Floats
    norm: Floats

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, x: Floats, weight: Floats, degree: int) -> JacobiMatrix:
        # No value is further from this origin than from zero, so none loses digits.
        origin = float(np.clip(0.0, x.min(), x.max())) if len(x) else 0.0
        return cls(origin, *_lanczos((x - origin).__mul__, np.sqrt(weight), degree))

    @np.errstate(all="ignore")
    def __add__(self, other: JacobiMatrix) -> JacobiMatrix:
        if not (self.norm[0] and other.norm[0]):
            return self if self.norm[0] else other
        origin, degree = sorted([self.origin, 0.0, other.origin])[1], len(self.alpha)
        diagonal = np.r_[self._diagonal(origin), other._diagonal(origin)]
        beside = np.r_[self.norm[1:], 0.0, other.norm[1:]]
        matrix = np.diag(diagonal) + np.diag(beside, 1) + np.diag(beside, -1)
        start = np.zeros(len(matrix))
        start[[0, degree + 1]] = self.norm[0], other.norm[0]
        return JacobiMatrix(origin, *_lanczos(matrix.__matmul__, start, degree))

    def _diagonal(self, origin: float) -> Floats:
        # The last entry bears only on higher moments.
        return np.append(self.alpha, self.alpha[-1]) + (self.origin - origin)


def _lanczos(times: Callable[[Floats], Any], start: Floats, degree: int) -> tuple[Floats, Floats]:
    alpha, norm = np.zeros(degree), np.zeros(degree + 1)
    basis, following = np.zeros((degree, len(start))), start
    norm[0] = np.sqrt(np.sum(start**2))
    for k in range(degree):
        if norm[k] == 0:
            break
        current = np.divide(following, norm[k], out=basis[k])
        following = times(current)
        alpha[k] = np.sum(following * current)
        following -= alpha[k] * current
        # Against all the earlier vectors, since a long tail soon costs them their orthogonality.
        if k:
            following -= norm[k] * basis[k - 1]
            following -= (basis[: k + 1] @ following) @ basis[: k + 1]
        norm[k + 1] = np.sqrt(np.sum(following**2))
    return alpha, norm
