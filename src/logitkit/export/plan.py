"""A linear predictor as plain tables, which an exporter can write in any language.

Contrasts are multiplied out, so a factor needs only a look-up by level. Polynomials and splines
give their own tables, through `Basis.tabulate`.
"""

from typing import NamedTuple

import numpy as np

from logitkit.arrays import Floats
from logitkit.formula.schema import Block, Factor, Numeric, Schema


class Slopes(NamedTuple):
    """The sum of `coef * (x - centre)`, over every product x of the columns of `numbers`.

    They are centred as in the fit: a far origin, such as a timestamp's, would cancel digits.
    """

    numbers: list[Numeric]
    coef: Floats
    centre: Floats


class Lookup(NamedTuple):
    """Coefficients that depend on the levels of `factors`.

    `table` has an axis for the products of the columns of `numbers` (of length one if there are
    none), and then one for each factor. Those end with a zero, for an unseen level.
    """

    numbers: list[Numeric]
    factors: list[Factor]
    table: Floats


def plan_predictor(
    schema: Schema, constant: float, coef: Floats, centre: Floats
) -> tuple[float, list[Slopes | Lookup]]:
    """`constant + coef @ (x - centre)`, as a constant and a summand for each block of columns.

    In a block's products, the columns of the first number vary fastest.
    """
    summands: list[Slopes | Lookup] = []
    start = 0
    for block in schema.blocks:
        span = slice(start, start := start + schema.width(block))
        numbers = [own for i, _ in block if isinstance(own := schema.components[i], Numeric)]
        if len(numbers) == len(block):
            summands.append(Slopes(numbers, coef[span], centre[span]))
        else:
            constant -= float(coef[span] @ centre[span])
            summands.append(Lookup(numbers, *_tabulate(schema, block, coef[span])))
    return float(constant), summands


def _tabulate(schema: Schema, block: Block, coef: Floats) -> tuple[list[Factor], Floats]:
    members = [(schema.components[index], reduced) for index, reduced in reversed(block)]
    table = coef.reshape([member.width(reduced) for member, reduced in members])
    factors: dict[int, Factor] = {}
    for axis, (member, reduced) in enumerate(members):
        if isinstance(member, Factor):
            table = _undo_contrast(table, axis, member) if reduced else table
            table = np.insert(table, table.shape[axis], 0.0, axis=axis)
            factors[axis] = member
    table = np.moveaxis(table, list(factors), range(-len(factors), 0))
    return list(factors.values()), table.reshape(-1, *table.shape[-len(factors) :])


def _undo_contrast(table: Floats, axis: int, factor: Factor) -> Floats:
    if factor.contrast == "treatment":
        return np.insert(table, factor.base, 0.0, axis=axis)
    return np.moveaxis(np.tensordot(factor.contrast_matrix(), table, (1, axis)), 0, axis)
