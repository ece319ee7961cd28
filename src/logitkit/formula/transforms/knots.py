"""Where a spline's knots go: as its options list them, or at quantiles of the training rows."""

import operator
from functools import partial
from itertools import pairwise

import numpy as np

from logitkit.arrays import Flags, Floats
from logitkit.formula import limits
from logitkit.formula.moments import Extent
from logitkit.formula.transforms.base import (
    Options,
    TrainingSize,
    Weighted,
    count_or,
    find_distinct,
)
from logitkit.partitions.multipass import Multipass, apply_to, fold, gather
from logitkit.partitions.quantiles import quantiles, round_for_exact_sums

# In Harrell's rule, a value that holds this share of the rows is a heavy tie.
_TIED = 0.05


def learn_knots(options: Options, inner: Multipass[Floats] | None) -> Multipass[tuple[float, ...]]:
    """The bounds and, between them, the knots that the options list or that `inner` finds."""
    if isinstance(knots := options.get("knots", []), int | float):
        options = {**options, "knots": (knots := [knots])}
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
    extent = yield from fold(lambda v: Extent.of(select_within_bounds(options, v)), operator.add)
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


def select_within_bounds(options: Options, values: Weighted) -> Floats:
    return values[0][_is_within_bounds(values[0], options)]


def space_evenly(count: int) -> Floats:
    """So many shares between 0 and 1, with equal gaps."""
    return np.linspace(0, 1, count + 2)[1:-1]


def find_quantile_knots(
    count: int, options: Options, size: TrainingSize
) -> Multipass[Floats] | None:
    """Knots that cut the rows within the bounds into equal groups; None if `count` is zero."""

    def select(values: Weighted) -> Weighted:
        rows = _is_within_bounds(values[0], options)
        return values[0][rows], round_for_exact_sums(values[1][rows], size.weight)

    return apply_to(select, quantiles(space_evenly(count), size.partition_bytes)) if count else None


def find_harrell_knots(count: int, size: TrainingSize) -> Multipass[list[float]]:
    """The knots of `rcspline.eval` in R's Hmisc, which may repeat.

    They are evenly spaced quantiles that keep clear of the tails. With few distinct values, all but
    the two extremes are knots. A heavy tie at an extreme, such as zero, gets a knot beside it.
    """

    def between(low: float, high: float, values: Weighted) -> Weighted:
        rows = (low < values[0]) & (values[0] < high)
        return values[0][rows], round_for_exact_sums(values[1][rows], size.weight)

    # Every heavy tie of two rows or more is one of these quantiles.
    shares, rows = np.linspace(0, 1, int(2 / _TIED) + 1), partial(between, -np.inf, np.inf)
    distinct, grid = yield from gather(
        find_distinct(count + 3), apply_to(rows, quantiles(shares, size.partition_bytes))
    )
    if len(distinct) <= count + 2:
        return list(distinct[1:-1])
    grid = np.unique(grid)
    (*ties, total), inner = yield from gather(
        fold(lambda values: _weigh_ties(grid, *rows(values)), operator.add),
        fold(lambda values: Extent.of(between(grid[0], grid[-1], values)[0]), operator.add),
    )
    is_heavy = np.array(ties) / total >= _TIED
    has_inner_tie = is_heavy[1:-1].any() or 1 / total >= _TIED
    first = [inner.low] * bool(is_heavy[0] and not has_inner_tie)
    last = [inner.high] * bool(is_heavy[-1] and not has_inner_tie)
    if first or last:
        rows = partial(between, max([-np.inf, *first]), min([np.inf, *last]))
        total = yield from fold(lambda values: rows(values)[1].sum(), operator.add)

    outer, rest = 0.1 if count == 3 else 0.05 if count < 7 else 0.025, count - len(first + last)
    usual = np.linspace(outer if rest > 2 else 0.5, 1 - outer, rest)
    fifth = min(4 / max(total - 1, 1), 1.0)  # the share of the fifth smallest value
    shares = np.concatenate([usual, np.linspace(outer, 1 - outer, 2 * rest), [fifth, 1 - fifth]])
    found = yield from apply_to(rows, quantiles(shares, size.partition_bytes))
    knots, denser, extremes = np.split(found, [rest, -2])
    if len(set(knots)) < min(rest, 3):
        knots = denser
    if total < 100 and rest > 1:
        knots[0] = knots[0] if first else extremes[0]
        knots[rest - 1] = knots[rest - 1] if last else extremes[1]
    return [*first, *knots, *last]


def _weigh_ties(values: Floats, x: Floats, weight: Floats) -> Floats:
    """The weight of the rows that have each of some ascending values, and then that of all."""
    place = np.searchsorted(values, x)
    return np.append(np.bincount(place, weight * (values[place] == x), len(values)), weight.sum())


def count_columns(options: Options, without_knots: int) -> int:
    """The columns that `df` or `knots` asks for, for the memory estimate."""
    inner = len(knots) if isinstance(knots := options.get("knots"), list) else 0
    return count_or(options.get("df"), inner + without_knots)


def are_valid(knots: tuple[float, ...]) -> bool:
    limits.check(len(knots), limits.SPLINE_COLUMNS + 2, "knots")
    return len(set(knots)) > 1 and all(a <= b for a, b in pairwise(knots))
