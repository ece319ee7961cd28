"""`bs(x)` and `cr(x)`: B-splines and natural cubic splines, with knots at quantiles.

See de Boor (1978), A Practical Guide to Splines. `cr` is the cubic regression spline of Wood
(2017), Generalized Additive Models, whose parameters are its values at the knots.
"""

from __future__ import annotations

import math
import operator
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from logitkit.arrays import Flags, Floats
from logitkit.formula import limits
from logitkit.formula.moments import Extent, Mean
from logitkit.formula.transforms.base import (
    Basis,
    Options,
    Piecewise,
    TrainingSize,
    Weighted,
    count_or,
    register,
    require_whole,
)
from logitkit.partitions.multipass import Multipass, apply_to, fold, gather
from logitkit.partitions.quantiles import distinct_quantiles, quantiles, round_for_exact_sums


@register
class BSpline(Basis, frozen=True, tag="BSpline"):
    """B-splines but the first. `knots` has each boundary once; the end pieces continue beyond."""

    function = "bs"
    options = ("df", "knots", "degree", "include_intercept", "lower_bound", "upper_bound")
    is_differentiable = True

    knots: tuple[float, ...]
    degree: int

    @classmethod
    def estimate_width(cls, options: Options) -> int:
        return _estimate_width(options, count_or(options.get("degree"), 3))

    @classmethod
    def learn(cls, options: Options, size: TrainingSize) -> Multipass[BSpline]:
        if options.get("include_intercept"):
            raise ValueError("include_intercept is not supported; the model's intercept serves.")
        degree = require_whole("degree", options.get("degree", 3), 1, limits.DEGREE)
        df = require_whole("df", options.get("df", degree), degree, limits.SPLINE_COLUMNS)

        def select(values: Weighted) -> Weighted:
            rows = _is_within_bounds(values[0], options)
            return values[0][rows], round_for_exact_sums(values[1][rows], size.weight)

        inner = None
        if df > degree:
            inner = apply_to(select, quantiles(_even_shares(df - degree), size.partition_bytes))
        return cls((yield from _learn_knots(options, inner)), degree)

    @property
    def labels(self) -> range:
        return range(1, len(self.knots) + self.degree - 1)

    def apply(self, x: Floats) -> Floats:
        # Arrays that have crossed a network may be unaligned, which SciPy refuses.
        return np.asarray(self._to_scipy()(np.require(x, requirements="A")))

    def tabulate(self) -> Piecewise:
        knots = np.unique(self.knots)
        return Piecewise(
            knots[1:-1], knots[:-1], _taylor(self._to_scipy(), knots[:-1], self.degree)
        )

    def is_valid(self) -> bool:
        return _are_valid(self.knots) and 1 <= self.degree <= limits.DEGREE

    def _to_scipy(self) -> Any:
        from scipy import interpolate  # slow to import, and only splines need it

        # An inner knot tied with a boundary has a spline of no width: a column of zeros.
        below, above = (self.knots.count(self.knots[end]) - 1 for end in (0, -1))
        knots = np.pad(self.knots[below : len(self.knots) - above], self.degree, mode="edge")
        columns = np.eye(len(self.labels) + 1)[below : -above or None, 1:]
        return interpolate.BSpline(knots, columns, self.degree)


@register
class NaturalSpline(Basis, frozen=True, tag="NaturalSpline"):
    """Natural cubic splines, straight beyond the boundary. `values` is knots by columns."""

    function = "cr"
    options = ("df", "knots", "lower_bound", "upper_bound", "constraints")
    is_differentiable = True

    knots: tuple[float, ...]
    values: tuple[tuple[float, ...], ...]

    @classmethod
    def estimate_width(cls, options: Options) -> int:
        return _estimate_width(options, 2)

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
            find = distinct_quantiles(_even_shares(count), size.partition_bytes)
            inner = apply_to(partial(_select_within_bounds, options), find)
        knots = yield from _learn_knots(options, inner)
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

    def apply(self, x: Floats) -> Floats:
        spline, inside = self._to_scipy(), np.clip(x, self.knots[0], self.knots[-1])
        return np.asarray(spline(inside) + (x - inside)[:, None] * spline(inside, 1))

    def tabulate(self) -> Piecewise:
        origins = np.array([self.knots[0], *self.knots])
        taylor = _taylor(self._to_scipy(), origins, 3)
        taylor[2:, [0, -1]] = 0.0  # straight beyond the boundary
        return Piecewise(origins[1:], origins, taylor)

    @np.errstate(all="ignore")
    def is_valid(self) -> bool:
        knots, widths = self.knots, set(map(len, self.values))
        return (
            _are_valid(knots)
            and len(widths) == 1
            and len(self.values) == len(set(knots)) == len(knots) >= min(widths) > 0
            and bool(np.isfinite(self.apply(np.array(knots))).all())
        )

    def _to_scipy(self) -> Any:
        from scipy import interpolate

        return interpolate.CubicSpline(self.knots, np.array(self.values), bc_type="natural")

    @np.errstate(all="ignore")
    def _average(self, values: Weighted) -> Mean:
        return Mean.of(self.apply(values[0]), values[1])


def _learn_knots(options: Options, inner: Multipass[Floats] | None) -> Multipass[tuple[float, ...]]:
    """The bounds and, between them, the knots that the options list or that `inner` finds."""
    knots = options.get("knots", [])
    if "df" in options and "knots" in options:
        raise ValueError("give df or knots, not both.")
    if not isinstance(knots, list) or not all(
        isinstance(value, int | float)
        for value in (options.get("lower_bound", 0), options.get("upper_bound", 0), *knots)
    ):
        raise ValueError("the bounds must be numbers, and knots a list of numbers.")
    limits.check(len(knots), limits.SPLINE_COLUMNS, "knots")
    if inner is None:
        bounds = yield from _learn_bounds(options)
    else:
        bounds, knots = yield from gather(_learn_bounds(options), inner)
    return tuple(sorted(map(float, (*bounds, *knots))))


def _learn_bounds(options: Options) -> Multipass[tuple[float, float]]:
    extent = yield from fold(lambda v: Extent.of(_select_within_bounds(options, v)), operator.add)
    lower, upper = options.get("lower_bound", extent.low), options.get("upper_bound", extent.high)
    if lower >= upper or extent.low > extent.high:
        raise ValueError("a spline needs values that vary between its bounds.")
    if not all(lower <= knot <= upper for knot in options.get("knots", [])):
        raise ValueError(f"the knots must lie between {lower:g} and {upper:g}.")
    return lower, upper


def _is_within_bounds(x: Floats, options: Options) -> Flags | slice:
    if "lower_bound" not in options and "upper_bound" not in options:
        return slice(None)
    lower, upper = options.get("lower_bound", -np.inf), options.get("upper_bound", np.inf)
    return np.asarray((lower <= x) & (x <= upper))


def _select_within_bounds(options: Options, values: Weighted) -> Floats:
    return values[0][_is_within_bounds(values[0], options)]


def _even_shares(count: int) -> Floats:
    return np.linspace(0, 1, count + 2)[1:-1]


def _estimate_width(options: Options, without_knots: int) -> int:
    inner = len(knots) if isinstance(knots := options.get("knots"), list) else 0
    return count_or(options.get("df"), inner + without_knots)


def _taylor(spline: Any, origins: Floats, degree: int) -> Floats:
    return np.array([spline(origins, n) / math.factorial(n) for n in range(degree + 1)])


def _to_tuples(matrix: Floats) -> tuple[tuple[float, ...], ...]:
    return tuple(map(tuple, matrix.tolist()))


def _are_valid(knots: tuple[float, ...]) -> bool:
    limits.check(len(knots), limits.SPLINE_COLUMNS + 2, "knots")
    return len(set(knots)) > 1 and all(a <= b for a, b in pairwise(knots))
