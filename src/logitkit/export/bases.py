"""The columns of polynomials and splines."""

import math
from itertools import accumulate

import numpy as np

from logitkit.arrays import Floats
from logitkit.export.arithmetic import Arithmetic
from logitkit.formula.bases import Basis, BSpline, NaturalSpline, Polynomial, Powers


def basis_columns(sql: Arithmetic, basis: Basis, x: str) -> list[str]:
    if isinstance(basis, Powers):
        return list(accumulate([x] * basis.degree, sql.multiply))
    if isinstance(basis, Polynomial):
        return _orthonormal(sql, basis, x)
    pieces = _b_pieces(basis) if isinstance(basis, BSpline) else _natural_pieces(basis)
    return _piecewise(sql, x, *pieces)


def _orthonormal(sql: Arithmetic, basis: Polynomial, x: str) -> list[str]:
    norm = [sql.number(value) for value in basis.norm]
    p = [sql.zero, sql.number(1 / basis.norm[0])]
    for k, alpha in enumerate(basis.alpha):
        following = sql.multiply(sql.shifted(x, alpha), p[-1])
        if k:
            following = sql.subtract(following, sql.multiply(norm[k], p[-2]))
        p.append(sql.divide(following, norm[k + 1]))
    return p[2:]


def _b_pieces(basis: BSpline) -> tuple[Floats, Floats, Floats]:
    from scipy import interpolate  # slow to import, and only splines need it

    # Inner knots tied with a boundary give splines of no width, which are columns of zeros.
    below, above = (basis.knots.count(basis.knots[end]) - 1 for end in (0, -1))
    padded = np.pad(basis.knots[below : len(basis.knots) - above], basis.degree, mode="edge")
    columns = np.eye(len(basis.labels) + 1)[below : -above or None, 1:]
    knots, spline = np.unique(padded), interpolate.BSpline(padded, columns, basis.degree)
    taylor = [spline(knots[:-1], n) / math.factorial(n) for n in range(basis.degree + 1)]
    return knots[1:-1], knots[:-1], np.array(taylor)


def _natural_pieces(basis: NaturalSpline) -> tuple[Floats, Floats, Floats]:
    from scipy import interpolate

    knots = np.array(basis.knots)
    spline = interpolate.CubicSpline(knots, np.array(basis.values), bc_type="natural")
    origins = np.concatenate([knots[:1], knots])
    taylor = np.array([spline(origins, n) / math.factorial(n) for n in range(4)])
    taylor[2:, [0, -1]] = 0.0  # straight beyond the boundary
    return knots, origins, taylor


def _piecewise(
    sql: Arithmetic, x: str, breaks: Floats, origins: Floats, taylor: Floats
) -> list[str]:
    """`taylor` is powers by pieces by columns, each piece expanded about its origin."""
    arms = [f"WHEN {x} < {sql.number(end)} THEN {i}" for i, end in enumerate(breaks.tolist())]
    piece = sql.let(f"CASE {' '.join(arms)} ELSE {len(arms)} END") if arms else "0"
    distance = sql.subtract(x, sql.let(sql.lookup(piece, origins)))
    columns = []
    for coefs in taylor.transpose(2, 0, 1):
        value, *lower = (sql.let(sql.lookup(piece, by_piece)) for by_piece in coefs[::-1])
        for coef in lower:
            value = sql.add(sql.multiply(value, distance), coef)
        columns.append(value)
    return columns
