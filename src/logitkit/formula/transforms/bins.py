"""`bins(x)`, which cuts a number into a factor, and the round breaks that it shares with `woe`.

A break belongs to the bin on its right.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from decimal import Decimal
from itertools import pairwise
from typing import Any

import numpy as np

from logitkit.arrays import Floats
from logitkit.formula import limits
from logitkit.formula.expressions import Expression
from logitkit.formula.transforms.base import (
    Cut,
    Options,
    TrainingSize,
    Weighted,
    register,
    require_whole,
)
from logitkit.partitions.multipass import Multipass, apply_to
from logitkit.partitions.quantiles import quantiles, round_for_exact_sums


@register
class Bins(Cut, frozen=True):
    """So many bins of equal weight, or those between the given `breaks`."""

    function = "bins"
    options = ("count", "breaks")

    breaks: tuple[float, ...]

    @classmethod
    def learn(cls, options: Options, size: TrainingSize) -> Multipass[Bins]:
        if isinstance(options.get("count"), list) and "breaks" not in options:
            options = {"breaks": options["count"]}
        if "breaks" in options:
            if "count" in options:
                raise ValueError("give count or breaks, not both.")
            return cls(check_breaks(options["breaks"]))
        count = require_whole("count", options.get("count", 5), 2, limits.BINS)
        if not (breaks := (yield from find_equal_breaks(count, size))):
            raise ValueError("nearly all its values are the same. Give breaks.")
        return cls(breaks)

    @property
    def labels(self) -> list[str]:
        return label_intervals(self.breaks)

    def apply(self, x: Expression) -> Expression:
        return _count_passed(x, self.breaks)


def _count_passed(x: Expression, breaks: Sequence[float]) -> Expression:
    """The number of breaks at or below x, summed by halves so that the tree is shallow."""
    if not (half := len(breaks) // 2):
        return (">=", x, ("number", breaks[0]))
    return ("+", _count_passed(x, breaks[:half]), _count_passed(x, breaks[half:]))


def check_breaks(given: object) -> tuple[float, ...]:
    listed: list[Any] = given if isinstance(given, list) else [given]
    if not (listed and all(isinstance(own, int | float) for own in listed)):
        raise ValueError("breaks must be a list of numbers.")
    limits.check(len(listed), limits.BINS, "breaks")
    return tuple(sorted({float(own) for own in listed}))


def label_intervals(breaks: Sequence[float]) -> list[str]:
    ends = [format_number(own) for own in (-math.inf, *breaks, math.inf)]
    return [f"{'[' if k else '('}{low}, {high})" for k, (low, high) in enumerate(pairwise(ends))]


def format_number(value: float) -> str:
    return repr(value + 0.0).removesuffix(".0")


def find_equal_breaks(count: int, size: TrainingSize) -> Multipass[tuple[float, ...]]:
    """Breaks within a row of the quantiles, and past any ties, so that no bin is empty."""
    middles = np.arange(1, count) / count
    reach = 0.5 / max(size.weight - 1, count)
    shares = np.r_[0.0, middles - reach, middles + reach]
    least, *found = (yield from find_quantiles(shares, size)).tolist()
    windows = zip(found[: count - 1], found[count - 1 :], strict=True)
    breaks = {find_roundest(low, high) if low < high else high for low, high in windows}
    return tuple(sorted(own for own in breaks if own > least))


def find_quantiles(shares: Floats, size: TrainingSize) -> Multipass[Floats]:
    def weigh(values: Weighted) -> tuple[Floats, Floats | None]:
        x, weight = values
        # Values alone sort several times faster.
        return x, None if (weight == 1).all() else round_for_exact_sums(weight, size.weight)

    return apply_to(weigh, quantiles(shares, size.partition_bytes))


def find_roundest(low: float, high: float) -> float:
    """The number with the fewest digits that is above `low` and at most `high`."""
    if low < 0 <= high:
        return 0.0
    top = Decimal(repr(high))
    first = Decimal(max(abs(low), abs(high))).adjusted()
    steps = (Decimal(lead).scaleb(first - k) for k in range(16) for lead in (5, 1))
    candidates = (float(math.floor(top / step) * step) for step in steps)
    return next((own for own in candidates if own > low), high)
