"""SQL for a model's linear predictors. They are NULL in a row that cannot be scored."""

import itertools
from collections.abc import Iterator
from functools import reduce
from typing import cast

import numpy as np

from logitkit.arrays import Floats
from logitkit.export.sql.columns import SqlEncoder
from logitkit.export.sql.cte import add_up
from logitkit.export.sql.expressions import Arithmetic
from logitkit.export.sql.probabilities import SqlFamily
from logitkit.families.nominal import Nominal
from logitkit.fitting.collinearity import ROUNDING, Collinearities
from logitkit.formula.schema import Block, Factor, Numeric, Schema, Variable
from logitkit.model.model import Model


def linear_predictors(model: Model, columns: SqlEncoder, family: SqlFamily) -> list[str]:
    """For each linear predictor, offset included, the name of the query's value that holds it."""
    estimates, sql = model.result.estimates, columns.math
    start, coef = int(estimates.intercept), estimates.centred_coef
    centre, offsets = estimates.centre[start:], _offsets(model, columns) or [[] for _ in coef]
    sums = [
        _summands(columns, own[:start].sum(), own[start:], centre) + offset
        for own, offset in zip(coef, offsets, strict=True)
    ]
    # Even a component without columns, such as a factor of one level, can fail a row.
    for component in columns.schema.components:
        if isinstance(component, Factor):
            columns.code(component)
        else:
            columns.numeric(component)
    guard = _guard(sql, [f"{value} IS NULL" for value in (*columns.required, *family.required)])
    if estimates.collinearities is not None:
        guard += _guard(sql, list(_violations(columns, estimates.collinearities, family, guard)))
    etas = (add_up([*guard, *summands], "\n      + ") for summands in sums)
    return [sql.let(sql.dialect.without_nan(sql.let(eta))) for eta in etas]


def _guard(sql: Arithmetic, faults: list[str]) -> list[str]:
    """A summand that is NULL if any of these conditions holds, and otherwise zero."""
    arms = " ".join(f"WHEN {fault} THEN NULL" for fault in faults)
    return [sql.let(f"CASE {arms} ELSE {sql.zero} END")] if faults else []


def _summands(columns: SqlEncoder, constant: float, coef: Floats, centre: Floats) -> list[str]:
    """The summands of `constant + coef @ (x - centre)`.

    Numbers are centred as in the fit: a far origin, such as a timestamp's, would cancel digits.
    """
    schema, sql = columns.schema, columns.math
    summands, start = [], 0
    for block in schema.blocks:
        span = slice(start, start := start + schema.width(block))
        numbers = [own for i, _ in block if isinstance(own := schema.components[i], Numeric)]
        # Even with no weight, a product that overflows leaves its row unscored.
        products = _products(columns, numbers)
        if len(numbers) == len(block):
            terms = zip(coef[span].tolist(), products, centre[span].tolist(), strict=True)
            summands += [sql.term(slope, sql.shift(x, at)) for slope, x, at in terms if slope]
        else:
            constant -= float(coef[span] @ centre[span])
            factors, table = _tabulate(schema, block, coef[span])
            if table.any():
                summands += _look_up(columns, factors, table, products)
    return [sql.number(float(constant)), *summands]


def _products(columns: SqlEncoder, numbers: list[Numeric]) -> list[str]:
    """Every product of these components' columns, the first varying fastest."""
    values, sql = [columns.numeric(number) for number in numbers], columns.math
    if len(values) <= 1:
        return values[0] if values else []
    choices = itertools.product(*reversed(values))
    return [columns.require(sql.finite(reduce(sql.multiply, each[::-1]))) for each in choices]


def _tabulate(schema: Schema, block: Block, coef: Floats) -> tuple[list[Factor], Floats]:
    """A block's factors, and its coefficients by level, with the contrasts multiplied out.

    The table has an axis for the products of the block's numbers (of length one if it has none),
    and then one for each factor. Those end with a zero, for an unseen level.
    """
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


def _look_up(
    columns: SqlEncoder, factors: list[Factor], table: Floats, products: list[str]
) -> list[str]:
    cell: list[str] = []
    for factor, size in zip(factors, table.shape[1:], strict=True):
        cell = [f"{code} * {size}" for code in cell] + [columns.code(factor)]
    sql = columns.math
    position, by_cell = sql.let(" + ".join(cell)), table.reshape(len(table), -1)
    if not products:
        return [sql.lookup(position, by_cell[0])]
    return [
        sql.term(1.0, sql.multiply(sql.let(sql.lookup(position, slopes)), x))
        for x, slopes in zip(products, by_cell, strict=True)
    ]


def _violations(
    columns: SqlEncoder, found: Collinearities, family: SqlFamily, guard: list[str]
) -> Iterator[str]:
    """For each collinearity of the training rows, the condition that a row breaks it."""
    sql = columns.math
    for k, (constant, tolerance) in enumerate(zip(found.constant, found.tolerance, strict=True)):
        summands = _summands(columns, constant, found.weights[[k]].toarray()[0], found.centre)
        value, size = family.measure_violation(
            add_up([*guard, *summands]), add_up([*guard, *(f"abs({x})" for x in summands)])
        )
        yield f"abs({value}) > {sql.number(tolerance)} + {sql.term(ROUNDING, size)}"


def _offsets(model: Model, columns: SqlEncoder) -> list[list[str]]:
    sql = columns.math
    values = [columns.number(Variable.number(name)) for name in model.roles.offset]
    if len(values) > 1:
        baseline = values.pop(cast(Nominal, model.result.family).baseline)
        values = [sql.subtract(value, baseline) for value in values]
    return [[sql.term(1.0, value)] for value in values]
