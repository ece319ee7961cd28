"""Polynomials and splines: several columns from one number.

Weights count repeats of a row, and total at least the number of rows.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from logitkit.arrays import Floats
from logitkit.formula.encoding import limits


@dataclass(frozen=True)
class Powers:
    """x, x², ... up to `degree`."""

    degree: int

    @property
    def labels(self) -> range:
        return range(self.degree)

    def __call__(self, x: Floats) -> Floats:
        return np.column_stack([x**power for power in range(1, self.degree + 1)])


@dataclass(frozen=True)
class Polynomial:
    """Orthonormal polynomials: p[k + 1] = ((x - alpha[k]) p[k] - norm[k] p[k - 1]) / norm[k + 1].

    The first, p[0] = 1 / norm[0], is constant and is left out.
    """

    alpha: tuple[float, ...]
    norm: tuple[float, ...]

    @property
    def labels(self) -> range:
        return range(1, len(self.alpha) + 1)

    @classmethod
    def learn(cls, x: Floats, weight: Floats, degree: int) -> Polynomial:
        alpha, norm = [], [float(np.sqrt(weight.sum()))]
        previous, current = np.zeros_like(x), np.full_like(x, 1 / norm[0])
        for _ in range(degree):
            alpha.append(float(np.sum(weight * x * current**2)))
            following = (x - alpha[-1]) * current - norm[-1] * previous
            norm.append(float(np.sqrt(np.sum(weight * following**2))))
            previous, current = current, following / norm[-1]
        return cls(tuple(alpha), tuple(norm))

    def __call__(self, x: Floats) -> Floats:
        p = [np.zeros_like(x), np.full_like(x, 1 / self.norm[0])]
        for k, alpha in enumerate(self.alpha):
            p.append(((x - alpha) * p[-1] - self.norm[k] * p[-2]) / self.norm[k + 1])
        return np.column_stack(p[2:])


@dataclass(frozen=True)
class BSpline:
    """B-splines but the first. `knots` has each boundary once; the end pieces continue beyond."""

    knots: tuple[float, ...]
    degree: int

    @property
    def labels(self) -> range:
        return range(1, len(self.knots) + self.degree - 1)

    def __call__(self, x: Floats) -> Floats:
        from scipy import interpolate  # slow to import, and only splines need it

        # An inner knot tied with a boundary has a spline of no width: a column of zeros.
        below, above = self.knots.count(self.knots[0]) - 1, self.knots.count(self.knots[-1]) - 1
        knots = np.pad(self.knots[below : len(self.knots) - above], self.degree, mode="edge")
        size = len(self.labels) + 1
        splines = np.eye(size)[below : size - above, 1:]
        return np.asarray(interpolate.BSpline(knots, splines, self.degree)(x))


@dataclass(frozen=True)
class NaturalSpline:
    """Natural cubic splines, straight beyond the boundary; `values` is knots by columns."""

    knots: tuple[float, ...]
    values: tuple[tuple[float, ...], ...]

    @property
    def labels(self) -> range:
        return range(1, len(self.values[0]) + 1)

    def __call__(self, x: Floats) -> Floats:
        from scipy import interpolate

        spline = interpolate.CubicSpline(self.knots, np.array(self.values), bc_type="natural")
        inside = np.clip(x, self.knots[0], self.knots[-1])
        return np.asarray(spline(inside) + (x - inside)[:, None] * spline(inside, 1))


Basis: TypeAlias = Powers | Polynomial | BSpline | NaturalSpline


def learn_basis(coding: str, x: Floats, weight: Floats, options: dict[str, Any]) -> Basis:
    given = {name: value for name, value in options.items() if value is not None}
    with np.errstate(all="ignore"):
        return {"poly": _poly, "bs": _bs, "cr": _cr}[coding](x, weight, given)


def _poly(x: Floats, weight: Floats, options: dict[str, Any]) -> Basis:
    degree = _whole("degree", options.get("degree", 1), 1, limits.DEGREE)
    if options.get("raw"):
        return Powers(degree)
    if len(np.unique(x)) <= degree:
        raise ValueError("the degree must be less than the number of distinct values.")
    polynomial = Polynomial.learn(x, weight, degree)
    if not all(0 < norm < np.inf for norm in polynomial.norm):
        raise ValueError("the values are so large or small that their powers are inf or NaN.")
    return polynomial


def _bs(x: Floats, weight: Floats, options: dict[str, Any]) -> Basis:
    if options.get("include_intercept"):
        raise ValueError("include_intercept is not supported; the model's intercept serves.")
    degree = _whole("degree", options.get("degree", 3), 1, limits.DEGREE)
    df = _whole("df", options.get("df", degree), degree, limits.SPLINE_COLUMNS)
    return BSpline(_knots(x, weight, df - degree, options), degree)


def _cr(x: Floats, weight: Floats, options: dict[str, Any]) -> Basis:
    if options.get("constraints", "center") != "center":
        raise ValueError("constraints must be 'center' or None.")
    if "df" not in options and "knots" not in options:
        raise ValueError("give df or knots.")
    centred = "constraints" in options
    df = _whole("df", options.get("df", 2), 2 - centred, limits.SPLINE_COLUMNS)
    distinct = np.unique(x)
    knots = _knots(distinct, np.ones(len(distinct)), df - 2 + centred, options)
    if len(set(knots)) < len(knots):
        raise ValueError("the knots must differ from each other and from the bounds.")
    values: Floats = np.eye(len(knots))
    if centred:
        means = np.average(_natural(knots, values)(x), axis=0, weights=weight)
        values = np.linalg.qr(means[:, None], mode="complete").Q[:, 1:]
    return _natural(knots, values)


def _natural(knots: tuple[float, ...], values: Floats) -> NaturalSpline:
    return NaturalSpline(knots, tuple(map(tuple, values.tolist())))


def _knots(x: Floats, weight: Floats, inner: int, options: dict[str, Any]) -> tuple[float, ...]:
    lower = options.get("lower_bound", float(x.min()))
    upper = options.get("upper_bound", float(x.max()))
    knots = options.get("knots", [])
    if "df" in options and "knots" in options:
        raise ValueError("give df or knots, not both.")
    if not isinstance(knots, list) or not all(
        isinstance(value, int | float) for value in (lower, upper, *knots)
    ):
        raise ValueError("the bounds must be numbers, and knots a list of numbers.")
    limits.check(len(knots), limits.SPLINE_COLUMNS, "knots")
    within = (lower <= x) & (x <= upper)
    if lower >= upper or not within.any():
        raise ValueError("a spline needs values that vary between its bounds.")
    if not all(lower <= knot <= upper for knot in knots):
        raise ValueError(f"the knots must lie between {lower:g} and {upper:g}.")
    if "df" in options:
        knots = _quantiles(x[within], weight[within], np.linspace(0, 1, inner + 2)[1:-1]).tolist()
    return tuple(sorted(map(float, (lower, *knots, upper))))


def _quantiles(x: Floats, weight: Floats, shares: Floats) -> Floats:
    """R's default quantiles of the data with each row repeated `weight` times."""
    order = np.argsort(x)
    ends = np.cumsum(weight[order])
    rank, fraction = np.divmod((ends[-1] - 1) * shares, 1)
    low, high = x[order.take(np.searchsorted(ends, [rank, rank + 1], side="right"), mode="clip")]
    return np.asarray(low + fraction * (high - low))


def _whole(name: str, value: object, least: int, most: int) -> int:
    if type(value) is not int or not least <= value <= most:
        raise ValueError(f"{name} must be a whole number from {least} to {most}.")
    return value
