"""A schema as the model file's structs, and back. Reading checks that the fields agree."""

from __future__ import annotations

import sys
from itertools import pairwise
from typing import Any, Literal, TypeAlias, assert_never

import numpy as np

from logitkit.formula import limits
from logitkit.formula.bases import Basis, BSpline, NaturalSpline, Polynomial, Powers
from logitkit.formula.expressions import OPERATIONS, Expression
from logitkit.formula.levels import Level
from logitkit.formula.schema import Coding, Component, Factor, Numeric, Schema, Variable
from logitkit.model.file.structs import (
    Count,
    Label,
    Numbers,
    Struct,
    copy_fields,
    from_data,
    require,
    to_data,
)


class SavedVariable(Struct, tag_field="type", tag="Variable"):
    name: str
    kind: Literal["number", "factor"]
    levels: tuple[Label, ...]
    reference: Label | None
    binary: bool
    fill: float | None
    missing_level: bool


class SavedPowers(Struct, tag_field="type", tag="Powers"):
    degree: int


class SavedPolynomial(Struct, tag_field="type", tag="Polynomial"):
    alpha: Numbers
    norm: Numbers


class SavedBSpline(Struct, tag_field="type", tag="BSpline"):
    knots: Numbers
    degree: int


class SavedNaturalSpline(Struct, tag_field="type", tag="NaturalSpline"):
    knots: Numbers
    values: tuple[Numbers, ...]


SavedBasis: TypeAlias = SavedPowers | SavedPolynomial | SavedBSpline | SavedNaturalSpline


class SavedNumeric(Struct, tag_field="type", tag="Numeric"):
    name: str
    expression: Expression
    basis: SavedBasis | None


class SavedFactor(Struct, tag_field="type", tag="Factor"):
    name: str
    expression: Expression
    levels: tuple[Label, ...]
    missing_level: bool
    contrast: Literal["treatment", "sum", "helmert", "diff", "poly"]
    base: Count


class SavedCoding(Struct, tag_field="type", tag="Coding"):
    members: tuple[Count, ...]
    blocks: tuple[tuple[tuple[Count, bool], ...], ...]


class SavedEncoding(Struct):
    intercept: bool
    variables: list[SavedVariable]
    components: list[SavedNumeric | SavedFactor]
    codings: list[SavedCoding]


_BASES: dict[type[Basis], type[SavedBasis]] = {
    Powers: SavedPowers,
    Polynomial: SavedPolynomial,
    BSpline: SavedBSpline,
    NaturalSpline: SavedNaturalSpline,
}


def write_schema(schema: Schema) -> Any:
    saved = SavedEncoding(
        schema.intercept,
        [copy_fields(own, SavedVariable) for own in schema.variables.values()],
        [_write_component(component) for component in schema.components],
        [SavedCoding(coding.members, coding.blocks) for coding in schema.codings],
    )
    return to_data(saved)


def _write_component(component: Component) -> SavedNumeric | SavedFactor:
    if isinstance(component, Factor):
        return copy_fields(component, SavedFactor)
    basis = None
    if component.basis is not None:
        kind = _BASES[type(component.basis)]
        basis = copy_fields(component.basis, kind)
    return SavedNumeric(component.name, component.expression, basis)


def read_schema(data: object) -> Schema:
    saved = from_data(data, SavedEncoding)
    for name in ("variables", "components", "codings"):
        limits.check(len(getattr(saved, name)), limits.EXPANSION, name)
    variables = {variable.name: _variable(variable) for variable in saved.variables}
    require(len(variables) == len(saved.variables), "the list of variables")
    components = tuple(_component(component, variables) for component in saved.components)
    codings = tuple(_coding(coding, len(components)) for coding in saved.codings)
    schema = Schema(variables, components, codings, saved.intercept)
    schema.check_size()
    require(len(set(schema.names)) == len(schema.names), "the list of coded columns")
    return schema


def _is_number(value: object) -> bool:
    return type(value) in (int, float) and abs(value) <= sys.float_info.max  # type: ignore[arg-type]


def _check_levels(levels: tuple[Level, ...]) -> None:
    limits.check(len(levels), limits.LEVELS, "levels")
    are_usable = all(isinstance(level, str | bool) or _is_number(level) for level in levels)
    require(are_usable and len(set(levels)) == len(levels) > 0, "a list of levels")


def _variable(saved: SavedVariable) -> Variable:
    if saved.kind == "number":
        return Variable(saved.name, "number", binary=saved.binary, fill=saved.fill)
    _check_levels(saved.levels)
    require(saved.reference in saved.levels, f"variable {saved.name!r}")
    return copy_fields(saved, Variable, binary=False, fill=None)


def _component(saved: SavedNumeric | SavedFactor, variables: dict[str, Variable]) -> Component:
    if isinstance(saved, SavedNumeric):
        basis = None if saved.basis is None else _basis(saved.basis)
        return Numeric(saved.name, _expression(saved.expression, variables), basis)
    _check_levels(saved.levels)
    match expression := saved.expression:
        case ["column", str(column)] if column in variables:
            own = variables[column]
            agrees = (own.levels, own.missing_level) == (saved.levels, saved.missing_level)
        case _:
            expression = _expression(expression, variables)
            numbers = {float(level) for level in saved.levels if isinstance(level, int | float)}
            agrees = len(numbers) == len(saved.levels) and not saved.missing_level
    require(agrees and saved.base < len(saved.levels), f"factor {saved.name!r}")
    return copy_fields(saved, Factor, expression=expression)


def _expression(item: object, variables: dict[str, Variable], depth: int = 0) -> Expression:
    # Learning turns each scale() into two operations.
    limits.check(depth, 2 * limits.NESTING, "nested operations")
    match item:
        case ["number", int() | float() as value] if _is_number(value):
            return ("number", float(value))
        case [_, str(name), *_] if name not in variables:
            pass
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


def _basis(saved: SavedBasis) -> Basis:
    match saved:
        case SavedPowers(degree):
            require(1 <= degree <= limits.DEGREE, "a degree")
            return Powers(degree)
        case SavedPolynomial(alpha, norm):
            require(
                1 <= len(alpha) == len(norm) - 1 <= limits.DEGREE and min(norm) > 0, "a polynomial"
            )
            return Polynomial(alpha, norm)
        case SavedBSpline(knots, degree):
            _check_knots(knots)
            require(1 <= degree <= limits.DEGREE, "a degree")
            return BSpline(knots, degree)
        case SavedNaturalSpline(knots, values):
            _check_knots(knots)
            width, *others = set(map(len, values)) or {0}
            require(len(values) == len(set(knots)) == len(knots) >= width > 0, "a spline")
            spline = NaturalSpline(knots, values)
            with np.errstate(all="ignore"):
                require(not others and np.isfinite(spline(np.array(knots))).all(), "a spline")
            return spline
        case _:
            assert_never(saved)


def _check_knots(knots: tuple[float, ...]) -> None:
    limits.check(len(knots), limits.SPLINE_COLUMNS + 2, "knots")
    require(len(set(knots)) > 1 and all(a <= b for a, b in pairwise(knots)), "a list of knots")


def _coding(saved: SavedCoding, components: int) -> Coding:
    members = set(saved.members)
    limits.check(len(members), limits.INTERACTION_ORDER, "components in a term")
    require(0 < len(members) == len(saved.members) and max(members) < components, "a term")
    limits.check(len(saved.blocks), 2 ** len(members), "blocks in a term")
    for block in saved.blocks:
        require(0 < len(dict(block)) == len(block) and dict(block).keys() <= members, "a block")
    return Coding(saved.members, saved.blocks)
