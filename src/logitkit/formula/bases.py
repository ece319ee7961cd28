"""Polynomials and splines: several columns from one number."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from logitkit.arrays import Floats
from logitkit.formula.moments import Recurrence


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
    def of(cls, recurrence: Recurrence) -> Polynomial:
        alpha = recurrence.origin + recurrence.alpha
        return cls(tuple(alpha.tolist()), tuple(recurrence.norm.tolist()))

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
        # Arrays that have crossed a network may be unaligned, which SciPy refuses.
        x = np.require(x, requirements="A")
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
