"""Learns a schema from the training rows: kinds, levels, means, knots and columns."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from logitkit.arrays import Flags, Floats
from logitkit.formula.encoding import limits
from logitkit.formula.encoding.bases import learn_basis
from logitkit.formula.encoding.calls import Piece
from logitkit.formula.encoding.columns import complete_cases, kind_of, select
from logitkit.formula.encoding.expressions import (
    COLUMN_LEAVES,
    TESTS,
    Expression,
    nodes,
    plain_column,
)
from logitkit.formula.encoding.formula import Formula
from logitkit.formula.encoding.levels import Level
from logitkit.formula.encoding.rank import full_rank_codings
from logitkit.formula.encoding.schema import Coding, Component, Factor, Numeric, Schema
from logitkit.formula.encoding.scoring import Table
from logitkit.formula.encoding.variables import base_level, find_level, learn_factor, learn_number

_KEEP_WHOLE = {"+", "-", "*", "//", "%", "negative", "abs", "minimum", "maximum", "clip"}


def learn_schema(
    formula: Formula, frame: pd.DataFrame, all_levels: bool, missing: str, weights: Floats | None
) -> Schema:
    rows, weight = _training_rows(formula, frame, missing, weights)
    table, stored = _training_table(formula, frame, rows, weight)
    components = [_component(piece, table, weight, stored) for piece in formula.pieces]
    position = {piece: index for index, piece in enumerate(formula.pieces)}
    terms = [tuple(position[piece] for piece in term) for term in formula.terms]
    flags = [
        Numeric(f"{name}[missing]", ("missing", name))
        for name, variable in table.variables.items()
        if variable.fill is not None
    ]
    terms += [(index,) for index in range(len(components), len(components) + len(flags))]
    components += flags

    if all_levels:
        codings = [Coding(term, (tuple((index, False) for index in term),)) for term in terms]
    else:
        codings = list(full_rank_codings(terms, components, formula.intercept))
    schema = Schema(table.variables, tuple(components), tuple(codings), formula.intercept)
    schema.check_size()
    if any(len(term) > 1 for term in terms):
        table.check_products(schema, [table.component(component) for component in components])
        _require_finite(table)
    return _with_distinct_names(schema)


def _training_rows(
    formula: Formula, frame: pd.DataFrame, missing: str, weights: Floats | None
) -> tuple[Flags, Floats]:
    if missing not in ("drop", "indicator"):
        raise ValueError(f"missing must be 'drop' or 'indicator', not {missing!r}.")
    weight = np.ones(len(frame)) if weights is None else np.asarray(weights, dtype=np.float64)
    if weight.shape != (len(frame),) or not np.all(np.isfinite(weight) & (weight >= 0)):
        raise ValueError("The weights must be one finite, non-negative number for each row.")
    rows, gaps = complete_cases(frame, formula.variables if missing == "drop" else ())
    rows &= weight > 0
    if not rows.any():
        cause = (
            f": column {max(gaps, key=gaps.__getitem__)!r} is missing most often" if gaps else ""
        )
        raise ValueError(f"There are no complete rows of positive weight to learn from{cause}.")
    # Weights that average less than one cannot be counts, and would leave no degrees of freedom.
    return rows, weight[rows] / min(weight[rows].mean(), 1.0)


def _training_table(
    formula: Formula, frame: pd.DataFrame, rows: Flags, weight: Floats
) -> tuple[Table, dict[str, str]]:
    """The variables on these rows, and the dtype kind of each that is stored as numbers."""
    declared: dict[str | None, list[dict[str, Any]]] = defaultdict(list)
    for piece in formula.pieces:
        if piece.coding == "C":
            declared[plain_column(piece.expression)].append(piece.options)
    table = Table(len(weight))
    stored: dict[str, str] = {}
    for name, column in select(frame, formula.variables)[0].items():
        series = column if len(weight) == len(rows) else column[rows]
        if kind_of(name, series) == "number":
            stored[name] = series.dtype.kind
        if name in stored and not declared[name]:
            table.add(learn_number(name, series, weight), series)
        else:
            table.add(learn_factor(name, series, declared[name]), series)
    return table, stored


def _component(piece: Piece, table: Table, weight: Floats, stored: dict[str, str]) -> Component:
    name = plain_column(piece.expression)
    variable = None if name is None else table.variables[name]
    if name in stored and piece.coding is None:
        # Still a number here, even if C() makes a factor of it elsewhere.
        return Numeric(piece.name, piece.expression)
    try:
        if variable and piece.coding in (None, "C"):
            return _factor(piece, piece.expression, variable.levels, variable.missing_level)
        expression = _settled(piece.expression, table, weight)
        x = table.finite_values(piece.name, expression)
        component: Component = Numeric(piece.name, expression)
        if piece.coding == "C":
            component = _factor(piece, expression, _computed_levels(piece, x, stored), False)
        elif piece.coding and not table.unscorable:
            basis = learn_basis(piece.coding, x, weight, piece.options)
            component = Numeric(piece.name, expression, basis)
            table.component(component)
    except ValueError as error:
        raise ValueError(f"In the formula's {piece.name!r}: {error}") from None
    _require_finite(table)
    return component


def _require_finite(table: Table) -> None:
    if table.unscorable:
        raise ValueError(f"The term {table.unscorable[0]}.")


def _factor(
    piece: Piece, expression: Expression, levels: tuple[Level, ...], missing_level: bool
) -> Factor:
    contrast = piece.options.get("contrast", "treatment").replace("SAS", "treatment")
    base = base_level(levels, piece.options)
    return Factor(piece.name, expression, levels, missing_level, contrast, base)


def _computed_levels(piece: Piece, x: Floats, stored: dict[str, str]) -> tuple[Level, ...]:
    if piece.options.get("levels") is not None:
        raise ValueError("levels can be listed only for a column.")
    values = np.unique(x + 0.0).tolist()  # adding zero turns -0.0 into 0.0
    limits.check(len(values), limits.LEVELS, "levels")
    if piece.expression[0] in (*TESTS, "is"):
        return tuple(map(bool, values))
    whole = all(
        node[0] in _KEEP_WHOLE
        or (node[0] == "number" and node[1].is_integer())
        or (node[0] == "column" and stored.get(node[1]) in ("i", "u"))
        for node in nodes(piece.expression)
    )
    return tuple(map(int, values) if whole else values)


def _settled(expression: Expression, table: Table, weight: Floats) -> Expression:
    """The expression with its levels checked and its centres and scales as numbers."""
    operation, *arguments = expression
    if operation in COLUMN_LEAVES:
        return _settled_leaf(expression, table)
    if operation == "number":
        return expression
    if operation != "scale":
        return (operation, *(_settled(argument, table, weight) for argument in arguments))
    inner, center, scale, ddof = _settled(arguments[0], table, weight), *arguments[1:]
    x = table.values(inner)
    if not np.isfinite(x).all():
        raise ValueError("the values to centre or scale include inf or NaN.")
    with np.errstate(all="ignore"):
        center = float(np.average(x, weights=weight) if center is True else center)
        if scale is True:
            if x.min() == x.max():
                raise ValueError("a constant cannot be scaled: every value would be NaN.")
            scale = np.sqrt(np.sum(weight * (x - center) ** 2) / (weight.sum() - ddof))
    if not np.isfinite([center, float(scale)]).all():
        raise ValueError("the centre or scale is inf or NaN.")
    centred = ("-", inner, ("number", center))
    return centred if scale is False else ("/", centred, ("number", float(scale)))


def _settled_leaf(leaf: Expression, table: Table) -> Expression:
    variable = table.variables[leaf[1]]
    if leaf[0] == "is":
        if variable.kind == "number":
            raise ValueError(f"column {variable.name!r} holds numbers, not the text {leaf[2]!r}.")
        return ("is", variable.name, variable.levels[find_level(leaf[2], variable.levels)])
    for level in variable.levels:
        if isinstance(level, str):
            raise ValueError(
                f"column {variable.name!r} holds text, such as {level!r}, not numbers."
            )
    return leaf


def _with_distinct_names(schema: Schema) -> Schema:
    """Puts in backticks a column whose name is taken, such as one called `Intercept`."""
    taken = Counter(["Intercept", *schema.names])
    shared = Counter(component.name for component in schema.components)
    if max(taken.values()) == 1 and len(shared) == len(schema.components):
        return schema
    components = tuple(
        replace(c, name=f"`{c.name}`")
        if c.name == plain_column(c.expression) and max(taken[c.name], shared[c.name]) > 1
        else c
        for c in schema.components
    )
    schema = replace(schema, components=components)
    name, count = Counter(["Intercept", *schema.names]).most_common(1)[0]
    if count > 1:
        raise ValueError(f"Two coded columns would be named {name!r}. Rename a column or level.")
    return schema
