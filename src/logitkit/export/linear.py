"""The linear predictors, which are NULL in a row that cannot be scored."""

import itertools
from collections.abc import Iterator
from functools import reduce
from typing import cast

import numpy as np

from logitkit.arrays import Floats
from logitkit.export.arithmetic import Arithmetic
from logitkit.export.columns import Columns
from logitkit.export.steps import total
from logitkit.export.strata import Strata
from logitkit.families.nominal import Nominal
from logitkit.fitting.collinearity import ROUNDING, Collinearities
from logitkit.formula.schema import Block, Factor, Numeric, Schema, Variable
from logitkit.model.model import Model


def linear_predictors(model: Model, columns: Columns, strata: Strata | None) -> list[str]:
    schema, estimates, sql = model.encoder.schema, model.result.estimates, columns.math
    start, coef = int(estimates.intercept), estimates.centred_coef
    centre, offsets = estimates.centre[start:], _offsets(model, columns) or [[] for _ in coef]
    sums = [
        _summands(columns, schema, own[:start].sum(), own[start:], centre) + offset
        for own, offset in zip(coef, offsets, strict=True)
    ]
    for component in schema.components:
        _require(columns, component)
    if strata is not None:
        columns.require(strata.key)
    gate = _gate(sql, [f"{value} IS NULL" for value in columns.required])
    if estimates.collinearities is not None:
        breaks = _breaks(columns, schema, estimates.collinearities, strata, gate)
        gate += _gate(sql, list(breaks))
    etas = (total([*gate, *parts], "\n      + ") for parts in sums)
    return [sql.let(sql.dialect.without_nan(sql.let(eta))) for eta in etas]


def _gate(sql: Arithmetic, faults: list[str]) -> list[str]:
    """A summand that is NULL if any of these conditions holds, and otherwise zero."""
    arms = " ".join(f"WHEN {fault} THEN NULL" for fault in faults)
    return [sql.let(f"CASE {arms} ELSE {sql.zero} END")] if faults else []


def _summands(
    columns: Columns, schema: Schema, constant: float, coef: Floats, centre: Floats
) -> list[str]:
    """The parts of `constant + coef @ (x - centre)`."""
    sql, start = columns.math, 0
    parts: list[str] = []
    for block in schema.blocks:
        span = slice(start, start := start + schema.width(block))
        if any(isinstance(schema.components[index], Factor) for index, _ in block):
            constant -= float(coef[span] @ centre[span])
            # Even with no weight, a product that overflows leaves its row unscored.
            products = _products(columns, schema, block)
            if coef[span].any():
                parts += _factor_terms(columns, schema, block, coef[span], products)
            continue
        # Centred as in the fit: a far origin, such as a timestamp's, would cancel digits.
        terms = zip(
            coef[span].tolist(),
            _products(columns, schema, block),
            centre[span].tolist(),
            strict=True,
        )
        parts += [sql.term(weight, sql.shifted(x, at)) for weight, x, at in terms if weight]
    return [sql.number(float(constant)), *parts]


def _breaks(
    columns: Columns, schema: Schema, found: Collinearities, strata: Strata | None, gate: list[str]
) -> Iterator[str]:
    """For each collinearity of the training rows, the condition that a row breaks it."""
    sql = columns.math
    for k, (constant, tolerance) in enumerate(zip(found.constant, found.tolerance, strict=True)):
        parts = _summands(columns, schema, constant, found.weights[[k]].toarray()[0], found.centre)
        value, size = total([*gate, *parts]), total([*gate, *(f"abs({part})" for part in parts)])
        if strata is not None:
            # Only differences within a stratum count, and each bears on all its rows.
            value, size = sql.let(value), strata.aggregate("max", sql.let(size))
            value = f"{strata.aggregate('max', value)} - {strata.aggregate('min', value)}"
        yield f"abs({value}) > {sql.number(tolerance)} + {sql.term(ROUNDING, size)}"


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
        baseline = values.pop(cast(Nominal, model.result.family).baseline)
        values = [sql.subtract(value, baseline) for value in values]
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


def _factor_terms(
    columns: Columns, schema: Schema, block: Block, coef: Floats, products: list[str]
) -> Iterator[str]:
    """Contrasts are multiplied out, leaving a coefficient to look up for each cell of levels."""
    members = [(schema.components[index], reduced) for index, reduced in reversed(block)]
    table = coef.reshape([member.width(reduced) for member, reduced in members])
    axes: list[int] = []
    cell: list[str] = []
    for axis, (member, reduced) in enumerate(members):
        if isinstance(member, Factor):
            table = _by_level(table, axis, member) if reduced else table
            # The code of an unseen level is one past the others.
            table = np.insert(table, table.shape[axis], 0.0, axis=axis)
            cell = [f"{part} * {table.shape[axis]}" for part in cell] + [columns.code(member)]
            axes.append(axis)
    sql = columns.math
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
