"""A schema as JSON types and back. Reading trusts nothing."""

from __future__ import annotations

import math
from dataclasses import fields, is_dataclass
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from logitkit.formula.encoding import limits
from logitkit.formula.encoding.bases import Basis, BSpline, NaturalSpline, Polynomial, Powers
from logitkit.formula.encoding.expressions import OPERATIONS, Expression
from logitkit.formula.encoding.levels import Level
from logitkit.formula.encoding.schema import (
    CONTRASTS,
    Coding,
    Component,
    Factor,
    Numeric,
    Schema,
    Variable,
)

T = TypeVar("T")


def write_schema(schema: Schema) -> dict[str, Any]:
    return {
        "intercept": schema.intercept,
        "variables": _plain(tuple(schema.variables.values())),
        "components": _plain(schema.components),
        "codings": _plain(schema.codings),
    }


def _plain(value: Any) -> Any:
    if is_dataclass(value):
        content = {field.name: _plain(getattr(value, field.name)) for field in fields(value)}
        return {"type": type(value).__name__, **content}
    return [_plain(item) for item in value] if isinstance(value, tuple) else value


def read_schema(data: object) -> Schema:
    try:
        return _schema(_typed(data, dict, "the encoding"))
    except KeyError as error:
        raise ValueError(f"The model's encoding is malformed: {error} is absent.") from None
    except ValueError as error:
        raise ValueError(f"The model's encoding is malformed: {error}") from None


def _require(condition: object, what: str) -> None:
    if not condition:
        raise ValueError(f"{what} is not valid.")


def _typed(value: object, kind: type[T], what: str) -> T:
    if not isinstance(value, kind) or (isinstance(value, bool) and kind is not bool):
        raise ValueError(f"{what} has the wrong type.")
    return value


def _items(value: object, limit: int, what: str) -> list[Any]:
    items = _typed(value, list, what)
    limits.check(len(items), limit, what)
    return items


def _index(value: object, least: int, most: int, what: str) -> int:
    index = _typed(value, int, what)
    _require(least <= index <= most, what)
    return index


def _number(value: Any) -> float:
    _require(type(value) in (int, float) and abs(value) <= math.nextafter(math.inf, 0), "a number")
    return float(value)


def _numbers(values: object) -> tuple[float, ...]:
    return tuple(map(_number, _items(values, limits.SPLINE_COLUMNS + 2, "numbers in a basis")))


def _levels(values: object) -> tuple[Level, ...]:
    levels = tuple(_items(values, limits.LEVELS, "levels"))
    for level in levels:
        if not isinstance(level, str | bool):
            _number(level)
    _require(levels and len(set(levels)) == len(levels), "a list of levels")
    return levels


def _schema(data: dict[str, Any]) -> Schema:
    listed = [_variable(item) for item in _items(data["variables"], limits.EXPANSION, "variables")]
    variables = {variable.name: variable for variable in listed}
    _require(len(variables) == len(listed), "the list of variables")
    components = tuple(
        _component(item, variables)
        for item in _items(data["components"], limits.EXPANSION, "components")
    )
    codings = tuple(
        _coding(item, components) for item in _items(data["codings"], limits.EXPANSION, "terms")
    )
    schema = Schema(variables, components, codings, _typed(data["intercept"], bool, "intercept"))
    schema.check_size()
    _require(len(set(schema.names)) == len(schema.names), "the list of coded columns")
    return schema


def _variable(item: object) -> Variable:
    data = _typed(item, dict, "a variable")
    name = _typed(data["name"], str, "a variable's name")
    if data["kind"] == "number":
        fill = None if data["fill"] is None else _number(data["fill"])
        return Variable(name, "number", binary=_typed(data["binary"], bool, "binary"), fill=fill)
    levels = _levels(data["levels"])
    _require(data["kind"] == "factor" and data["reference"] in levels, f"variable {name!r}")
    missing_level = _typed(data["missing_level"], bool, "missing_level")
    return Variable(name, "factor", levels, data["reference"], missing_level=missing_level)


def _component(item: object, variables: dict[str, Variable]) -> Component:
    data = _typed(item, dict, "a component")
    name = _typed(data["name"], str, "a component's name")
    if data["type"] == "Numeric":
        basis = None if data["basis"] is None else _basis(_typed(data["basis"], dict, "a basis"))
        return Numeric(name, _expression(data["expression"], variables), basis)
    what = f"factor {name!r}"
    _require(data["type"] == "Factor" and data["contrast"] in CONTRASTS, what)
    levels, gaps = _levels(data["levels"]), _typed(data["missing_level"], bool, "missing_level")
    match data["expression"]:
        case ["column", str(column)]:
            expression: Expression = ("column", column)
            _require(
                (variables[column].levels, variables[column].missing_level) == (levels, gaps), what
            )
        case other:
            expression = _expression(other, variables)
            numbers = {float(level) for level in levels if not isinstance(level, str)}
            _require(len(numbers) == len(levels) and not gaps, what)
    base = _index(data["base"], 0, len(levels) - 1, "a reference level")
    return Factor(name, expression, levels, gaps, data["contrast"], base)


def _expression(item: object, variables: dict[str, Variable], depth: int = 0) -> Expression:
    # Learning turns each scale() into two operations.
    limits.check(depth, 2 * limits.NESTING, "nested operations")
    match item:
        case ["number", value]:
            return ("number", _number(value))
        case ["column", str(name)] if not any(isinstance(v, str) for v in variables[name].levels):
            return ("column", name)
        case ["missing", str(name)] if variables[name].fill is not None:
            return ("missing", name)
        case ["is", str(name), level] if level in variables[name].levels:
            return ("is", name, level)
        case [str(operation), *arguments] if (
            operation in OPERATIONS and len(arguments) == OPERATIONS[operation][0]
        ):
            return (operation, *(_expression(part, variables, depth + 1) for part in arguments))
    raise ValueError("an expression is not valid.")


def _basis(data: dict[str, Any]) -> Basis:
    if data["type"] == "Powers":
        return Powers(_index(data["degree"], 1, limits.DEGREE, "a degree"))
    if data["type"] == "Polynomial":
        alpha, norm = _numbers(data["alpha"]), _numbers(data["norm"])
        _require(alpha and len(norm) == len(alpha) + 1 and min(norm) > 0, "a polynomial")
        return Polynomial(alpha, norm)
    knots = _numbers(data["knots"])
    _require(len(set(knots)) > 1 and all(a <= b for a, b in pairwise(knots)), "a list of knots")
    if data["type"] == "BSpline":
        return BSpline(knots, _index(data["degree"], 1, limits.DEGREE, "a degree"))
    values = tuple(map(_numbers, _items(data["values"], len(knots), "spline values")))
    rectangular = len(values) == len(set(knots)) == len(knots) and len(set(map(len, values))) == 1
    _require(data["type"] == "NaturalSpline" and rectangular and values[0], "a spline")
    spline = NaturalSpline(knots, values)
    with np.errstate(all="ignore"):
        _require(np.isfinite(spline(np.array(knots))).all(), "a spline")
    return spline


def _coding(item: object, components: tuple[Component, ...]) -> Coding:
    data = _typed(item, dict, "a term")
    members = tuple(
        _index(member, 0, len(components) - 1, "a term's component")
        for member in _items(data["members"], limits.INTERACTION_ORDER, "components in a term")
    )
    _require(members and len(set(members)) == len(members), "a term")
    blocks = []
    for entries in _items(data["blocks"], 2 ** len(members), "blocks in a term"):
        block = []
        for entry in _items(entries, len(members), "components in a block"):
            _require(isinstance(entry, list) and len(entry) == 2 and entry[0] in members, "a block")
            block.append((_typed(entry[0], int, "a block"), _typed(entry[1], bool, "a block")))
        _require(block and len(dict(block)) == len(block), "a block")
        blocks.append(tuple(block))
    return Coding(members, tuple(blocks))
