"""A formula's schema as it is stored in model files and pickles.

The keys here and in the schema's own structs are the format, and must never change. Reading
checks that the fields agree with each other.
"""

import sys
from typing import Any

from msgspec.structs import replace

from logitkit.formula import limits
from logitkit.formula.expressions import OPERATIONS, Expression
from logitkit.formula.levels import Level
from logitkit.formula.schema import Coding, Component, Factor, Numeric, Schema, Variable
from logitkit.formula.transforms.base import TRANSFORMS, Basis
from logitkit.formula.transforms.woe import Woe
from logitkit.messages import quote
from logitkit.model.file.envelope import NeedsUpgrade
from logitkit.model.file.structs import Struct, from_data, require, to_data


class SavedNumeric(Numeric, frozen=True, tag="Numeric"):
    basis: Any  # its struct is found by its tag, among the registered transforms


class SavedEncoding(Struct):
    intercept: bool
    variables: list[Variable]
    components: list[SavedNumeric | Factor]
    codings: list[Coding]


def write_schema(schema: Schema) -> Any:
    """The schema as lists, dicts and scalars."""
    variables = [*schema.variables.values()]
    components: Any = list(schema.components)
    return to_data(SavedEncoding(schema.intercept, variables, components, list(schema.codings)))


def read_schema(data: object) -> Schema:
    """The reverse of `write_schema`. Data that are not valid raise a ValueError."""
    saved = from_data(data, SavedEncoding)
    for name in ("variables", "components", "codings"):
        limits.check(len(getattr(saved, name)), limits.EXPANSION, name)
    variables = {variable.name: _read_variable(variable) for variable in saved.variables}
    require(len(variables) == len(saved.variables), "the list of variables")
    components = tuple(_read_component(component, variables) for component in saved.components)
    for coding in saved.codings:
        _check_coding(coding, len(components))
    schema = Schema(variables, components, tuple(saved.codings), saved.intercept)
    schema.check_size()
    require(len(set(schema.names)) == len(schema.names), "the list of coded columns")
    return schema


def _is_number(value: object) -> bool:
    return type(value) in (int, float) and abs(value) <= sys.float_info.max  # type: ignore[arg-type]


def _check_levels(levels: tuple[Level, ...]) -> None:
    limits.check(len(levels), limits.LEVELS, "levels")
    are_usable = all(isinstance(level, str | bool) or _is_number(level) for level in levels)
    require(are_usable and len(set(levels)) == len(levels) > 0, "a list of levels")


def _read_variable(saved: Variable) -> Variable:
    if saved.kind == "number":
        number = Variable.number(saved.name, saved.binary, saved.fill)
        return replace(number, is_binned=saved.is_binned)
    _check_levels(saved.levels)
    require(saved.reference in saved.levels, f"variable {saved.name!r}")
    return replace(saved, binary=False, fill=None)


def _read_component(saved: SavedNumeric | Factor, variables: dict[str, Variable]) -> Component:
    if isinstance(saved, SavedNumeric):
        basis = None if saved.basis is None else _read_basis(saved.basis)
        match basis, saved.expression:
            case Woe(breaks=breaks), ["column", str(name)] if name in variables:
                require((breaks is None) == (variables[name].kind == "factor"), "a term of woe()")
                return Numeric(saved.name, ("column", name), basis)
        require(not isinstance(basis, Woe), "a term of woe()")
        return Numeric(saved.name, _read_expression(saved.expression, variables), basis)
    _check_levels(saved.levels)
    match expression := saved.expression:
        case ["column", str(column)] if column in variables:
            own = variables[column]
            agrees = (own.levels, own.missing_level) == (saved.levels, saved.missing_level)
        case _:
            expression = _read_expression(expression, variables)
            numbers = {float(level) for level in saved.levels if isinstance(level, int | float)}
            agrees = len(numbers) == len(saved.levels) and not saved.missing_level
    agrees &= len(saved.names) in (0, len(saved.levels))
    require(agrees and saved.base < len(saved.levels), f"factor {saved.name!r}")
    return replace(saved, expression=expression)


def _read_expression(item: object, variables: dict[str, Variable], depth: int = 0) -> Expression:
    # Learning turns each scale() into two operations.
    limits.check(depth, 2 * limits.NESTING, "nested operations")
    match item:
        case ["number", int() | float() as value] if _is_number(value):
            return ("number", float(value))
        case [_, str(name), *_] if name not in variables or variables[name].is_binned:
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
            return (operation, *(_read_expression(own, variables, depth + 1) for own in arguments))
    raise ValueError("an expression is not valid.")


def _read_basis(data: object) -> Basis:
    tag = data.get("type") if isinstance(data, dict) else None
    for kind in TRANSFORMS:
        if issubclass(kind, Basis) and kind.__struct_config__.tag == tag:
            basis = from_data(data, kind)
            require(basis.is_valid(), f"a term of {kind.function}()")
            return basis
    if isinstance(tag, str):
        raise NeedsUpgrade(f"it has a term of the kind {quote(tag)}.")
    raise ValueError("a basis is not valid.")


def _check_coding(saved: Coding, components: int) -> None:
    members = set(saved.members)
    limits.check(len(members), limits.INTERACTION_ORDER, "components in a term")
    require(0 < len(members) == len(saved.members) and max(members) < components, "a term")
    limits.check(len(saved.blocks), 2 ** len(members), "blocks in a term")
    for block in saved.blocks:
        require(0 < len(dict(block)) == len(block) and dict(block).keys() <= members, "a block")
