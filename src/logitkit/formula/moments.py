"""Means, ranges and variances of weighted numbers, as summaries that add across partitions.

They keep their precision however far the numbers are from zero. Variances are combined as in
Chan, Golub and LeVeque (1983), Algorithms for computing the sample variance.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from logitkit.arrays import Floats


@dataclass(frozen=True)
class Mean:
    """The weighted mean of some numbers, or of each column of a matrix."""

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
    """The least and the greatest of some numbers."""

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
