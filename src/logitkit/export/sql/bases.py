"""SQL for the columns of a basis, such as a polynomial's or a spline's, from its table."""

from itertools import accumulate
from typing import assert_never

from logitkit.export.sql.expressions import Arithmetic
from logitkit.formula.transforms.base import BasisTable, Monomials, Piecewise, Recurrence


def basis_columns(sql: Arithmetic, table: BasisTable, x: str) -> list[str]:
    match table:
        case Monomials():
            return list(accumulate([x] * table.degree, sql.multiply))
        case Recurrence():
            return _run_recurrence(sql, table, x)
        case Piecewise():
            return _evaluate_pieces(sql, table, x)
        case _:
            assert_never(table)


def _run_recurrence(sql: Arithmetic, table: Recurrence, x: str) -> list[str]:
    norm = [sql.number(value) for value in table.norm]
    p = [sql.zero, sql.number(1 / table.norm[0])]
    for k, alpha in enumerate(table.alpha):
        following = sql.multiply(sql.shift(x, alpha), p[-1])
        if k:
            following = sql.subtract(following, sql.multiply(norm[k], p[-2]))
        p.append(sql.divide(following, norm[k + 1]))
    return p[2:]


def _evaluate_pieces(sql: Arithmetic, table: Piecewise, x: str) -> list[str]:
    """Find the piece, look up its coefficients, and apply Horner's rule."""
    breaks, origins, taylor = table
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
