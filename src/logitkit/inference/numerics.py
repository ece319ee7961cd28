"""Norms, slices of rows, quantiles, chi-square tests and a spline, which the statistics share."""

import math
from numbers import Real

import numpy as np
from scipy import special

from logitkit.arrays import Floats

_RUN_ENTRIES = 2**19


def norms(matrix: Floats) -> Floats:
    """The length of each row, even where its square would overflow or vanish."""
    largest = np.abs(matrix).max(axis=-1, keepdims=True, initial=0.0)
    scaled = matrix / np.where(largest > 0, largest, 1.0)
    lengths: Floats = np.linalg.norm(scaled, axis=-1) * largest[..., 0]
    return lengths


def as_count(total: float) -> float:
    """A sum of weights, as an int where it is whole."""
    return int(total) if total.is_integer() else total


def runs(rows: int, width: int) -> list[slice]:
    """Slices of consecutive rows, each short enough to hold densely at this width."""
    length = max(_RUN_ENTRIES // max(width, 1), 64)
    return [slice(first, min(first + length, rows)) for first in range(0, rows, length)]


def critical_value(level: float, df: float = math.inf) -> float:
    """How many standard errors a two-sided interval reaches: the quantile of t, or the normal's."""
    if not (isinstance(level, Real) and 0 < level < 1):
        raise ValueError(f"level must lie between 0 and 1, as in 0.95; got {level!r}.")
    tail = (1 - level) / 2
    return -float(special.ndtri(tail) if math.isinf(df) else special.stdtrit(df, tail))


def chi_square_test(chisq: float, df: int, residual_df: float = math.inf) -> dict[str, float]:
    """A statistic with its p-value. With finite `residual_df`, that is from F = chisq / df."""
    chisq = float(np.maximum(chisq, 0.0)) if df > 0 else np.nan
    if math.isinf(residual_df):
        p_value = special.chdtrc(df, chisq)
    else:
        p_value = special.fdtrc(df, residual_df, chisq / max(df, 1))
    return {"chisq": chisq, "df": df, "p_value": float(p_value)}


def restricted_cubic(x: Floats, knots: Floats) -> Floats:
    """Harrell's basis of the natural cubic splines with these ascending knots: rows by columns.

    The first column is x. The others are divided by the square of the knots' range.
    """
    inside, span = np.minimum(x, knots[-1]), knots[-1] - knots[0]
    past = np.maximum(inside[:, None] - knots[:-1], 0.0) / span
    # Beyond the last knot each cubic is continued by its tangent, as there its terms would cancel.
    cubes = past**2 * (span * past + 3 * (x - inside)[:, None])
    shares = (knots[-1] - knots[:-2]) / (knots[-1] - knots[-2])
    return np.column_stack([x, cubes[:, :-1] - cubes[:, -1:] * shares])
