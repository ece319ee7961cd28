"""Summaries of weighted numbers that add up over parts, however far the numbers are from zero."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from logitkit.arrays import Floats


@dataclass(frozen=True)
class Mean:
    """Of numbers, or of each column of a matrix."""

    weight: float = 0.0
    value: Any = 0.0

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, x: Floats, weight: Floats) -> Mean:
        total = float(weight.sum())
        return cls(total, np.sum(x.T * (weight / total), axis=-1))

    @np.errstate(all="ignore")
    def __add__(self, other: Mean) -> Mean:
        if not (self.weight and other.weight):
            return self if self.weight else other
        total = self.weight + other.weight
        share = np.divide(other.weight, total)
        return Mean(total, self.value + (share * other.value - share * self.value))


@dataclass(frozen=True)
class Extent:
    low: float
    high: float

    @classmethod
    def of(cls, x: Floats) -> Extent:
        """NaN if any value is; with no values, `low` is above `high`."""
        return cls(float(x.min(initial=np.inf)), float(x.max(initial=-np.inf)))

    def __add__(self, other: Extent) -> Extent:
        return Extent(
            float(np.minimum(self.low, other.low)), float(np.maximum(self.high, other.high))
        )


@dataclass(frozen=True)
class Moments:
    """Weighted sums of the distances from `origin`, which is near the mean, and of their squares.

    The first sum holds what rounding took from the mean.
    """

    weight: float = 0.0
    origin: float = 0.0
    first: float = 0.0
    second: float = 0.0

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, x: Floats, weight: Floats) -> Moments:
        if not len(x):
            return cls()
        origin = float(np.average(x, weights=weight))
        distance = x - origin
        first, second = np.sum(weight * distance), np.sum(weight * distance**2)
        return cls(float(weight.sum()), origin, float(first), float(second))

    @property
    def mean(self) -> float:
        return self.origin + self.first / self.weight

    def about(self, origin: float) -> Moments:
        step = self.origin - origin
        first = self.first + self.weight * step
        return Moments(self.weight, origin, first, self.second + step * (self.first + first))

    @np.errstate(all="ignore")
    def __add__(self, other: Moments) -> Moments:
        if not (self.weight and other.weight):
            return self if self.weight else other
        weight = self.weight + other.weight
        origin = self.origin + (other.origin - self.origin) * (other.weight / weight)
        a, b = self.about(origin), other.about(origin)
        return Moments(weight, origin, a.first + b.first, a.second + b.second)


@dataclass(frozen=True)
class Recurrence:
    """That of the polynomials orthonormal on some rows, with `alpha` measured from `origin`.

    Its tridiagonal matrix has the moments of the rows up to twice the degree, so two recurrences
    are added by running the same process on their matrices in place of the rows.
    """

    origin: float
    alpha: Floats
    norm: Floats

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, x: Floats, weight: Floats, degree: int) -> Recurrence:
        # No value is further from this origin than from zero, so none loses digits.
        origin = float(np.clip(0.0, x.min(), x.max())) if len(x) else 0.0
        return cls(origin, *_lanczos((x - origin).__mul__, np.sqrt(weight), degree))

    @np.errstate(all="ignore")
    def __add__(self, other: Recurrence) -> Recurrence:
        if not (self.norm[0] and other.norm[0]):
            return self if self.norm[0] else other
        origin, degree = sorted([self.origin, 0.0, other.origin])[1], len(self.alpha)
        diagonal = np.r_[self._diagonal(origin), other._diagonal(origin)]
        beside = np.r_[self.norm[1:], 0.0, other.norm[1:]]
        matrix = np.diag(diagonal) + np.diag(beside, 1) + np.diag(beside, -1)
        start = np.zeros(len(matrix))
        start[[0, degree + 1]] = self.norm[0], other.norm[0]
        return Recurrence(origin, *_lanczos(matrix.__matmul__, start, degree))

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
