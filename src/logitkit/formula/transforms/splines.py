"""What all splines share, and `bs(x)`: B-splines.

See de Boor (1978), A Practical Guide to Splines.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from logitkit.arrays import Floats
from logitkit.formula import limits
from logitkit.formula.transforms.base import (
    Basis,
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
    find_quantile_knots,
    learn_knots,
)
from logitkit.partitions.multipass import Multipass


class Spline(Basis, frozen=True):
    """Polynomials that join at ascending `knots`, of which the outer two are the boundaries."""

    is_differentiable = True

    knots: tuple[float, ...]

    def find_linear_part(self) -> Floats:
        knots = np.unique(self.knots)
        x = np.interp(np.linspace(0, 1, 24 * len(knots)), np.linspace(0, 1, len(knots)), knots)
        columns = self.apply(x)
        line = np.linalg.qr(np.column_stack([np.ones(len(x)), x - x[0]])).Q
        columns = columns - columns[0]
        _, sizes, axes = np.linalg.svd(columns - line @ (line.T @ columns), full_matrices=False)
        return np.asarray(axes[sizes <= 1e-9 * np.linalg.norm(columns)].T)


@register
class BSpline(Spline, frozen=True, tag="BSpline"):
    """B-splines but the first. The end pieces continue beyond the boundaries."""

    function = "bs"
    options = ("df", "knots", "degree", "include_intercept", "lower_bound", "upper_bound")

    degree: int

    @classmethod
    def estimate_width(cls, options: Options) -> int:
        return count_columns(options, count_or(options.get("degree"), 3))

    @classmethod
    def learn(cls, options: Options, size: TrainingSize) -> Multipass[BSpline]:
        if options.get("include_intercept"):
            raise ValueError("include_intercept is not supported; the model's intercept serves.")
        degree = require_whole("degree", options.get("degree", 3), 1, limits.DEGREE)
        df = require_whole("df", options.get("df", degree), degree, limits.SPLINE_COLUMNS)
        inner = find_quantile_knots(df - degree, options, size)
        return cls((yield from learn_knots(options, inner)), degree)

    @property
    def labels(self) -> range:
        return range(1, len(self.knots) + self.degree - 1)

    def apply(self, x: Floats) -> Floats:
        # Arrays that have crossed a network may be unaligned, which SciPy refuses.
        return np.asarray(self._to_scipy()(np.require(x, requirements="A")))

    def tabulate(self) -> Piecewise:
        knots = np.unique(self.knots)
        return Piecewise(
            knots[1:-1], knots[:-1], expand_taylor(self._to_scipy(), knots[:-1], self.degree)
        )

    def is_valid(self) -> bool:
        return are_valid(self.knots) and 1 <= self.degree <= limits.DEGREE

    def _to_scipy(self) -> Any:
        from scipy import interpolate  # slow to import, and only splines need it

        # An inner knot tied with a boundary has a spline of no width: a column of zeros.
        below, above = (self.knots.count(self.knots[end]) - 1 for end in (0, -1))
        knots = np.pad(self.knots[below : len(self.knots) - above], self.degree, mode="edge")
        columns = np.eye(len(self.labels) + 1)[below : -above or None, 1:]
        return interpolate.BSpline(knots, columns, self.degree)


def expand_taylor(spline: Any, origins: Floats, degree: int) -> Floats:
    """The coefficients of a SciPy spline's pieces: powers by origins by columns."""
    return np.array([spline(origins, n) / math.factorial(n) for n in range(degree + 1)])
