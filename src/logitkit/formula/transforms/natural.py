"""Natural cubic splines, which are straight beyond their outer knots: `cr`, `ns` and `rcs`.

With the same knots all three span the same curves. They differ in their columns, and in where they
put the knots. `cr` is the cubic regression spline of Wood (2017), Generalized Additive Models,
whose parameters are its values at the knots. `ns` is that of R's package splines, and `rcs` is the
restricted cubic spline of Harrell (2015), Regression Modeling Strategies.
"""

from __future__ import annotations

import operator
from abc import abstractmethod
from collections import Counter
from functools import partial
from typing import Any

import numpy as np

from logitkit.arrays import Floats
from logitkit.formula import limits
from logitkit.formula.moments import Mean
from logitkit.formula.transforms.base import (
    Options,
    Piecewise,
    TrainingSize,
    count_or,
    register,
    require_whole,
)
from logitkit.formula.transforms.knots import (
    are_valid,
    count_columns,
    find_harrell_knots,
    find_quantile_knots,
    learn_knots,
    select_within_bounds,
    space_evenly,
)
from logitkit.formula.transforms.splines import Spline, expand_taylor
from logitkit.inference.numerics import restricted_cubic
from logitkit.partitions.multipass import Multipass, apply_to, fold
from logitkit.partitions.quantiles import distinct_quantiles


class _Natural(Spline, frozen=True):
    @abstractmethod
    def _to_scipy(self) -> Any:
        """The columns between the outer knots."""

    def apply(self, x: Floats) -> Floats:
        spline, inside = self._to_scipy(), np.clip(x, self.knots[0], self.knots[-1])
        return np.asarray(spline(inside) + (x - inside)[:, None] * spline(inside, 1))

    def tabulate(self) -> Piecewise:
        origins = np.append(self.knots[0], np.unique(self.knots))
        taylor = expand_taylor(self._to_scipy(), origins, 3)
        taylor[2:, [0, -1]] = 0.0  # straight beyond the boundary
        return Piecewise(origins[1:], origins, taylor)

    @np.errstate(all="ignore")
    def _is_finite(self) -> bool:
        return bool(np.isfinite(self.apply(np.array(self.knots))).all())


@register
class NaturalSpline(_Natural, frozen=True, tag="NaturalSpline"):
    """Wood's spline. `values` is knots by columns."""

    function = "cr"
    options = ("df", "knots", "lower_bound", "upper_bound", "constraints")

    values: tuple[tuple[float, ...], ...]

    @classmethod
    def estimate_width(cls, options: Options) -> int:
        return count_columns(options, 2)

    @classmethod
    def learn(cls, options: Options, size: TrainingSize) -> Multipass[NaturalSpline]:
        if options.get("constraints", "center") != "center":
            raise ValueError("constraints must be 'center' or None.")
        if "df" not in options and "knots" not in options:
            raise ValueError("give df or knots.")
        centred = "constraints" in options
        df = require_whole("df", options.get("df", 2), 2 - centred, limits.SPLINE_COLUMNS)
        inner = None
        if "df" in options and (count := df - 2 + centred):
            find = distinct_quantiles(space_evenly(count), size.partition_bytes)
            inner = apply_to(partial(select_within_bounds, options), find)
        knots = yield from learn_knots(options, inner)
        if len(set(knots)) < len(knots):
            raise ValueError("the knots must differ from each other and from the bounds.")
        values = np.eye(len(knots))
        if centred:
            # Keep the combinations of columns whose training mean is zero.
            means = yield from fold(cls(knots, _to_tuples(values))._average, operator.add)
            values = np.linalg.qr(means.value[:, None], mode="complete").Q[:, 1:]
        return cls(knots, _to_tuples(values))

    @property
    def labels(self) -> range:
        return range(1, len(self.values[0]) + 1)

    def is_valid(self) -> bool:
        knots, widths = self.knots, set(map(len, self.values))
        return (
            are_valid(knots)
            and len(widths) == 1
            and len(self.values) == len(set(knots)) == len(knots) >= min(widths) > 0
            and self._is_finite()
        )

    def _to_scipy(self) -> Any:
        return _interpolate(self.knots, np.array(self.values))

    @np.errstate(all="ignore")
    def _average(self, values: tuple[Floats, Floats]) -> Mean:
        return Mean.of(self.apply(values[0]), values[1])


@register
class NaturalBSpline(_Natural, frozen=True, tag="NaturalBSpline"):
    """R's `ns`: the combinations of B-splines but the first that do not bend at either boundary."""

    function = "ns"
    options = ("df", "knots", "lower_bound", "upper_bound")

    @classmethod
    def estimate_width(cls, options: Options) -> int:
        return count_columns(options, 1)

    @classmethod
    def learn(cls, options: Options, size: TrainingSize) -> Multipass[NaturalBSpline]:
        df = require_whole("df", options.get("df", 1), 1, limits.SPLINE_COLUMNS)
        lower, *inner, upper = yield from learn_knots(
            options, find_quantile_knots(df - 1, options, size)
        )
        # As in R, a quantile that ties with a boundary moves an eighth of the way to the next knot.
        if "df" in options and (inside := [knot for knot in inner if lower < knot < upper]):
            moved = {
                lower: lower + (inside[0] - lower) / 8,
                upper: upper - (upper - inside[-1]) / 8,
            }
            inner = [moved.get(knot, knot) for knot in inner]
        if not (spline := cls((lower, *inner, upper))).is_valid():
            raise ValueError(
                "too many knots are tied with a bound or with each other. Give a lower df, or list "
                "knots that lie between the bounds."
            )
        return spline

    @property
    def labels(self) -> range:
        return range(1, len(self.knots))

    def is_valid(self) -> bool:
        ties = Counter(self.knots)
        return (
            are_valid(self.knots)
            # At a fourfold knot a cubic would jump.
            and ties[self.knots[0]] == ties[self.knots[-1]] == 1 <= max(ties.values()) <= 3
            and self._is_finite()
        )

    def _to_scipy(self) -> Any:
        from scipy import interpolate  # slow to import, and only splines need it

        knots = np.pad(self.knots, 3, mode="edge")
        columns = np.eye(len(self.knots) + 2)[:, 1:]
        bends = interpolate.BSpline(knots, columns, 3)(knots[[0, -1]], 2)
        # Householder's reflections give R's columns, if no zero is negative.
        unbent = np.linalg.qr(bends.T + 0.0, mode="complete").Q[:, 2:]
        return interpolate.BSpline(knots, columns @ unbent, 3)


@register
class RestrictedCubic(_Natural, frozen=True, tag="RestrictedCubic"):
    """Harrell's `rcs`: x itself, and then a truncated cubic for each knot but the last two."""

    function = "rcs"
    options = ("knots",)

    @classmethod
    def estimate_width(cls, options: Options) -> int:
        knots = options.get("knots")
        return count_or(len(knots) if isinstance(knots, list) else knots, 5)

    @classmethod
    def learn(cls, options: Options, size: TrainingSize) -> Multipass[RestrictedCubic]:
        if isinstance(knots := options.get("knots", 5), list):
            if not all(isinstance(knot, int | float) for knot in knots):
                raise ValueError("knots must be a count, or a list of numbers.")
            lacking = "list three different knots or more."
        else:
            count = require_whole("the number of knots", knots, 3, limits.SPLINE_COLUMNS)
            knots = yield from find_harrell_knots(count, size)
            lacking = (
                "the values are too few or too often tied to place three knots. List the knots."
            )
        if not (spline := cls(tuple(sorted({float(knot) for knot in knots})))).is_valid():
            raise ValueError(lacking)
        return spline

    @property
    def labels(self) -> range:
        return range(1, len(self.knots))

    def apply(self, x: Floats) -> Floats:
        return restricted_cubic(x, np.array(self.knots))

    def is_valid(self) -> bool:
        knots = self.knots
        return are_valid(knots) and len(set(knots)) == len(knots) >= 3 and self._is_finite()

    def _to_scipy(self) -> Any:
        return _interpolate(self.knots, self.apply(np.array(self.knots)))


def _interpolate(knots: tuple[float, ...], values: Floats) -> Any:
    from scipy import interpolate

    return interpolate.CubicSpline(knots, values, bc_type="natural")


def _to_tuples(matrix: Floats) -> tuple[tuple[float, ...], ...]:
    return tuple(map(tuple, matrix.tolist()))
