"""SQL for a model's linear predictors. They are NULL in a row that cannot be scored."""

import itertools
from collections.abc import Iterator
from functools import reduce
from typing import cast

from logitkit.arrays import Floats
from logitkit.export.plan import Sum, plan_collinearities, plan_predictors
from logitkit.export.sql.columns import SqlEncoder
from logitkit.export.sql.cte import add_up
from logitkit.export.sql.expressions import Arithmetic
from logitkit.export.sql.probabilities import SqlFamily
from logitkit.families.nominal import Nominal
from logitkit.fitting.collinearity import ROUNDING
from logitkit.formula.schema import Factor, Numeric, Variable
from logitkit.model.model import Model


def linear_predictors(model: Model, columns: SqlEncoder, family: SqlFamily) -> list[str]:
    """For each linear predictor, offset included, the name of the query's value that holds it."""
    sql, plans = columns.math, plan_predictors(model)
    offsets = _offsets(model, columns) or [[] for _ in plans]
    sums = [_summands(columns, own) + offset for own, offset in zip(plans, offsets, strict=True)]
    # Even a component without columns, such as a factor of one level, can fail a row.
    for component in columns.schema.components:
        if isinstance(component, Factor):
            columns.code(component)
        else:
            columns.numeric(component)
    guard = _guard(sql, [f"{value} IS NULL" for value in (*columns.required, *family.required)])
    guard += _guard(sql, list(_violations(model, columns, family, guard)))
    etas = (add_up([*guard, *summands], "\n      + ") for summands in sums)
    return [sql.let(sql.dialect.without_nan(sql.let(eta))) for eta in etas]


def _guard(sql: Arithmetic, faults: list[str]) -> list[str]:
    """A summand that is NULL if any of these conditions holds, and otherwise zero."""
    arms = " ".join(f"WHEN {fault} THEN NULL" for fault in faults)
    return [sql.let(f"CASE {arms} ELSE {sql.zero} END")] if faults else []


def _summands(columns: SqlEncoder, plan: Sum) -> list[str]:
    sql, summands = columns.math, []
    for numbers, factors, table, centre in plan.summands:
        # Even with no weight, a product that overflows leaves its row unscored.
        products = _products(columns, numbers)
        if not factors:
            terms = zip(table.tolist(), products, centre.tolist(), strict=True)
            summands += [sql.term(slope, sql.shift(x, at)) for slope, x, at in terms if slope]
        elif table.any():
            summands += _look_up(columns, factors, table, products)
    return [sql.number(plan.constant), *summands]


def _products(columns: SqlEncoder, numbers: list[Numeric]) -> list[str]:
    """Every product of these components' columns, the first varying fastest."""
    values, sql = [columns.numeric(number) for number in numbers], columns.math
    if len(values) <= 1:
        return values[0] if values else []
    choices = itertools.product(*reversed(values))
    return [columns.require(sql.finite(reduce(sql.multiply, each[::-1]))) for each in choices]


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
    model: Model, columns: SqlEncoder, family: SqlFamily, guard: list[str]
) -> Iterator[str]:
    """For each collinearity of the training rows, the condition that a row breaks it."""
    sql = columns.math
    for plan, tolerance in plan_collinearities(model):
        summands = _summands(columns, plan)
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
