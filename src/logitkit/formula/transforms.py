"""Learns the state of transforms, as inquiries into parts of the form `(x, weight)`."""

from __future__ import annotations

import operator
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from logitkit.arrays import Flags, Floats
from logitkit.formula import limits
from logitkit.formula.bases import Basis, BSpline, NaturalSpline, Polynomial, Powers
from logitkit.formula.column_stats import TableStats
from logitkit.formula.moments import Extent, Mean, Moments, Recurrence
from logitkit.partitions.multipass import Multipass, apply_to, fold, gather
from logitkit.partitions.quantiles import distinct_quantiles, quantiles, round_for_exact_sums

Column: TypeAlias = tuple[Floats, Floats]
Options: TypeAlias = dict[str, Any]


def learn_scaling(center: float, scale: float, ddof: float) -> Multipass[tuple[float, float]]:
    """The centre and the scale, of which those given as True are learned."""
    extent, moments = yield from gather(
        fold(lambda part: Extent.of(part[0]), operator.add),
        fold(lambda part: Moments.of(*part), operator.add),
    )
    if not np.isfinite([extent.low, extent.high]).all():
        raise ValueError("the values to centre or scale include inf or NaN.")
    with np.errstate(all="ignore"):
        center = float(moments.mean if center is True else center)
        if scale is True:
            if extent.low == extent.high:
                raise ValueError("a constant cannot be scaled: every value would be NaN.")
            scale = np.sqrt(moments.about(center).second / (moments.weight - ddof))
    if not np.isfinite([center, float(scale)]).all():
        raise ValueError("the centre or scale is inf or NaN.")
    return center, float(scale)


def some_distinct(count: int) -> Multipass[Floats]:
    """The distinct values in order: all of them, or at least `count`."""

    def found(part: Column) -> Floats:
        first = pd.unique(part[0][: 16 * count])
        is_enough = len(first) >= count or len(part[0]) <= 16 * count
        # Adding zero turns -0.0 into 0.0.
        return np.sort((first if is_enough else pd.unique(part[0]))[:count] + 0.0)

    return fold(found, lambda a, b: np.union1d(a, b)[:count])


def learn_basis(
    coding: str, options: Options, census: TableStats, partition_bytes: int | None
) -> Multipass[Basis]:
    given = {name: value for name, value in options.items() if value is not None}
    if coding == "poly":
        return _poly(given)
    if coding == "bs":
        return _bs(given, max(census.weight, census.rows), partition_bytes)
    return _cr(given, partition_bytes)


def _poly(options: Options) -> Multipass[Basis]:
    degree = _whole("degree", options.get("degree", 1), 1, limits.DEGREE)
    if options.get("raw"):
        return Powers(degree)
    distinct, recurrence = yield from gather(
        some_distinct(degree + 1),
        fold(lambda part: Recurrence.of(part[0], part[1], degree), operator.add),
    )
    if len(distinct) <= degree:
        raise ValueError("the degree must be less than the number of distinct values.")
    if not all(0 < norm < np.inf for norm in recurrence.norm):
        raise ValueError("the values are so large or small that their powers are inf or NaN.")
    return Polynomial.of(recurrence)


def _bs(options: Options, total_weight: float, partition_bytes: int | None) -> Multipass[Basis]:
    if options.get("include_intercept"):
        raise ValueError("include_intercept is not supported; the model's intercept serves.")
    degree = _whole("degree", options.get("degree", 3), 1, limits.DEGREE)
    df = _whole("df", options.get("df", degree), degree, limits.SPLINE_COLUMNS)

    def inside(part: Column) -> Column:
        rows = _within(part[0], options)
        return part[0][rows], round_for_exact_sums(part[1][rows], total_weight)

    inner = (
        apply_to(inside, quantiles(_shares(df - degree), partition_bytes)) if df > degree else None
    )
    return BSpline((yield from _knots(options, inner)), degree)


def _cr(options: Options, partition_bytes: int | None) -> Multipass[Basis]:
    if options.get("constraints", "center") != "center":
        raise ValueError("constraints must be 'center' or None.")
    if "df" not in options and "knots" not in options:
        raise ValueError("give df or knots.")
    centred = "constraints" in options
    df = _whole("df", options.get("df", 2), 2 - centred, limits.SPLINE_COLUMNS)
    inner = None
    if "df" in options and (count := df - 2 + centred):
        inner = apply_to(
            partial(_inside, options), distinct_quantiles(_shares(count), partition_bytes)
        )
    knots = yield from _knots(options, inner)
    if len(set(knots)) < len(knots):
        raise ValueError("the knots must differ from each other and from the bounds.")
    spline = _natural(knots, np.eye(len(knots)))
    if not centred:
        return spline
    means = yield from fold(partial(_means, spline), operator.add)
    return _natural(knots, np.linalg.qr(means.value[:, None], mode="complete").Q[:, 1:])


def _natural(knots: tuple[float, ...], values: Floats) -> NaturalSpline:
    return NaturalSpline(knots, tuple(map(tuple, values.tolist())))


@np.errstate(all="ignore")
def _means(spline: NaturalSpline, part: Column) -> Mean:
    return Mean.of(spline(part[0]), part[1])


def _knots(options: Options, inner: Multipass[Floats] | None) -> Multipass[tuple[float, ...]]:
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
        bounds = yield from _bounds(options)
    else:
        bounds, knots = yield from gather(_bounds(options), inner)
    return tuple(sorted(map(float, (*bounds, *knots))))


def _bounds(options: Options) -> Multipass[tuple[float, float]]:
    extent = yield from fold(lambda part: Extent.of(_inside(options, part)), operator.add)
    lower, upper = options.get("lower_bound", extent.low), options.get("upper_bound", extent.high)
    if lower >= upper or extent.low > extent.high:
        raise ValueError("a spline needs values that vary between its bounds.")
    if not all(lower <= knot <= upper for knot in options.get("knots", [])):
        raise ValueError(f"the knots must lie between {lower:g} and {upper:g}.")
    return lower, upper


def _within(x: Floats, options: Options) -> Flags | slice:
    if "lower_bound" not in options and "upper_bound" not in options:
        return slice(None)
    lower, upper = options.get("lower_bound", -np.inf), options.get("upper_bound", np.inf)
    return np.asarray((lower <= x) & (x <= upper))


def _inside(options: Options, part: Column) -> Floats:
    return part[0][_within(part[0], options)]


def _shares(count: int) -> Floats:
    return np.linspace(0, 1, count + 2)[1:-1]


def _whole(name: str, value: object, least: int, most: int) -> int:
    if type(value) is not int or not least <= value <= most:
        raise ValueError(f"{name} must be a whole number from {least} to {most}.")
    return value
