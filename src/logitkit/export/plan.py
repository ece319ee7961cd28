"""A model's linear predictors as sums of plain tables and products, which every exporter follows.

Contrasts are multiplied out, so that a factor's effect is looked up by its level.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from logitkit.arrays import Floats
from logitkit.formula.schema import Block, Factor, Numeric, Schema
from logitkit.model.model import Model


class Summand(NamedTuple):
    """A block of columns: each product of the `numbers`' columns, the first varying fastest, less
    its `centre` and times its entry in `table`.

    The table has an axis for those products (of length one if there are no numbers), and then one
    for each of the `factors`. Those end with a zero, for an unseen level.
    """

    numbers: list[Numeric]
    factors: list[Factor]
    table: Floats
    centre: Floats


class Sum(NamedTuple):
    constant: float
    summands: list[Summand]


def plan_predictors(model: Model) -> list[Sum]:
    """Each linear predictor, without any offset."""
    estimates, start = model.result.estimates, int(model.result.estimates.intercept)
    return [
        _plan_sum(model.encoder.schema, own[:start].sum(), own[start:], estimates.centre[start:])
        for own in estimates.centred_coef
    ]


def plan_collinearities(model: Model) -> Iterator[tuple[Sum, float]]:
    """The sums that were zero in all the training rows, each with its tolerance."""
    if (found := model.result.estimates.collinearities) is None:
        return
    for k, (constant, tolerance) in enumerate(zip(found.constant, found.tolerance, strict=True)):
        weights = found.weights[[k]].toarray()[0]
        yield _plan_sum(model.encoder.schema, constant, weights, found.centre), float(tolerance)


def list_open_factors(model: Model) -> frozenset[str]:
    """The factors in which an unseen level has no effect, and is coded after the others."""
    return model.encoder.schema.open_factors if model.result.is_penalised else frozenset()


def _plan_sum(schema: Schema, constant: float, coef: Floats, centre: Floats) -> Sum:
    """`constant + coef @ (x - centre)`.

    Numbers are centred as in the fit: a far origin, such as a timestamp's, would cancel digits.
    """
    summands, start = [], 0
    for block in schema.blocks:
        span = slice(start, start := start + schema.width(block))
        numbers = [own for i, _ in block if isinstance(own := schema.components[i], Numeric)]
        if len(numbers) == len(block):
            summands.append(Summand(numbers, [], coef[span], centre[span]))
        else:
            constant -= float(coef[span] @ centre[span])
            factors, table = _tabulate(schema, block, coef[span])
            summands.append(Summand(numbers, factors, table, np.zeros(len(table))))
    return Sum(float(constant), summands)


def _tabulate(schema: Schema, block: Block, coef: Floats) -> tuple[list[Factor], Floats]:
    members = [(schema.components[index], reduced) for index, reduced in reversed(block)]
    table = coef.reshape([member.width(reduced) for member, reduced in members])
    factors: dict[int, Factor] = {}
    for axis, (member, reduced) in enumerate(members):
        if isinstance(member, Factor):
            table = member.undo_contrast(table, axis) if reduced else table
            table = np.insert(table, table.shape[axis], 0.0, axis=axis)
            factors[axis] = member
    table = np.moveaxis(table, list(factors), range(-len(factors), 0))
    return list(factors.values()), table.reshape(-1, *table.shape[-len(factors) :])
