"""The linear predictors, which are NULL in a row that cannot be scored."""

import itertools
from collections.abc import Iterator
from functools import reduce

import numpy as np

from logitkit.arrays import Floats
from logitkit.export.columns import Columns
from logitkit.export.steps import total
from logitkit.formula.encoding import Variable
from logitkit.formula.encoding.schema import Block, Factor, Numeric, Schema
from logitkit.formula.model import Model


def linear_predictors(model: Model, columns: Columns) -> list[str]:
    schema, estimates, sql = model.encoder.schema, model.result.estimates, columns.math
    start = int(estimates.intercept)
    coef = estimates.centred_coef
    constant = coef[:, :start].sum(axis=1)
    terms = _offsets(model, columns) or [[] for _ in coef]
    for block in schema.blocks:
        span = slice(start, start := start + schema.width(block))
        centre = estimates.centre[span]
        if any(isinstance(schema.components[index], Factor) for index, _ in block):
            constant -= coef[:, span] @ centre
            for parts, weights in zip(terms, coef[:, span], strict=True):
                parts += _factor_terms(columns, schema, block, weights)
            continue
        # Centred as in the fit: a far origin, such as a timestamp's, would cancel digits.
        products = _products(columns, schema, block)
        values = [sql.shifted(x, at) for x, at in zip(products, centre.tolist(), strict=True)]
        for parts, weights in zip(terms, coef[:, span].tolist(), strict=True):
            parts += [sql.term(w, x) for w, x in zip(weights, values, strict=True) if w]
    for component in schema.components:
        _require(columns, component)
    gaps = " ".join(f"WHEN {value} IS NULL THEN NULL" for value in columns.required)
    gate = [sql.let(f"CASE {gaps} ELSE {sql.zero} END")] if gaps else []
    sums = (
        total([sql.number(first), *gate, *parts], "\n      + ")
        for first, parts in zip(constant.tolist(), terms, strict=True)
    )
    return [sql.let(sql.dialect.without_nan(sql.let(eta))) for eta in sums]


def _require(columns: Columns, component: Factor | Numeric) -> None:
    """Even a component without columns, such as a factor of one level, can fail a row."""
    if isinstance(component, Factor):
        columns.code(component)
    else:
        columns.numeric(component)


def _offsets(model: Model, columns: Columns) -> list[list[str]]:
    sql = columns.math
    values = [columns.number(Variable(name, "number")) for name in model.roles.offset]
    if len(values) > 1:
        values = [sql.subtract(value, values[0]) for value in values[1:]]
    return [[sql.term(1.0, value)] for value in values]


def _products(columns: Columns, schema: Schema, block: Block) -> list[str]:
    """Every product of the block's numeric columns, the first varying fastest."""
    members = (schema.components[index] for index, _ in block)
    numbers = [columns.numeric(member) for member in members if isinstance(member, Numeric)]
    if len(numbers) <= 1:
        return numbers[0] if numbers else []
    sql = columns.math
    choices = itertools.product(*reversed(numbers))
    return [columns.require(sql.finite(reduce(sql.multiply, each[::-1]))) for each in choices]


def _factor_terms(columns: Columns, schema: Schema, block: Block, coef: Floats) -> Iterator[str]:
    """Contrasts are multiplied out, leaving a coefficient to look up for each cell of levels."""
    members = [(schema.components[index], reduced) for index, reduced in reversed(block)]
    table = coef.reshape([member.width(reduced) for member, reduced in members])
    axes: list[int] = []
    cell: list[str] = []
    for axis, (member, reduced) in enumerate(members):
        if isinstance(member, Factor):
            table = _by_level(table, axis, member) if reduced else table
            cell = [f"{part} * {table.shape[axis]}" for part in cell] + [columns.code(member)]
            axes.append(axis)
    sql, products = columns.math, _products(columns, schema, block)
    position = sql.let(" + ".join(cell))
    by_cell = np.moveaxis(table, axes, range(-len(axes), 0)).reshape(len(products) or 1, -1)
    if not products:
        yield sql.lookup(position, by_cell[0])
    for x, slopes in zip(products, by_cell, strict=False):
        yield sql.term(1.0, sql.multiply(sql.let(sql.lookup(position, slopes)), x))


def _by_level(table: Floats, axis: int, factor: Factor) -> Floats:
    if factor.contrast == "treatment":
        return np.insert(table, factor.base, 0.0, axis=axis)
    return np.moveaxis(np.tensordot(factor.contrast_matrix(), table, (1, axis)), 0, axis)
