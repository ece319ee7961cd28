"""Learns a schema from the training rows: kinds, levels, means, knots and columns."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from logitkit.arrays import Floats
from logitkit.formula import limits
from logitkit.formula.calls import Piece
from logitkit.formula.column_stats import ColumnStats, TableStats, TrainingRows
from logitkit.formula.components import (
    ComponentValues,
    NotFinite,
    Unscorable,
    add_counts,
    require_finite,
)
from logitkit.formula.expressions import (
    COLUMN_LEAVES,
    TESTS,
    Expression,
    columns_of,
    nodes,
    plain_column,
)
from logitkit.formula.frames import Scan
from logitkit.formula.levels import Level, match_levels
from logitkit.formula.parser import Formula
from logitkit.formula.rank import full_rank_codings
from logitkit.formula.schema import Coding, Component, Factor, Numeric, Schema, Variable
from logitkit.formula.transforms import Column, learn_basis, learn_scaling, some_distinct
from logitkit.messages import option
from logitkit.partitions import Partitions
from logitkit.partitions.multipass import Multipass, apply_to, fold, gather, run_passes
from logitkit.sources.identifiers import SAMPLED_LEVELS
from logitkit.sources.types.disguises import (
    TIMES,
    find_date,
    find_measurement,
    make_dates_error,
    make_measurements_error,
)


def check_missing(missing: str) -> None:
    if missing not in ("drop", "indicator"):
        raise ValueError(option("missing") + f" must be 'drop' or 'indicator', not {missing!r}.")


def training_rows(
    formula: Formula, frame: pd.DataFrame, missing: str, weights: Floats | None
) -> TrainingRows:
    check_missing(missing)
    present = np.ones(len(frame), dtype=bool)
    weight = None if weights is None else np.asarray(weights, dtype=np.float64)
    if weight is not None and not (
        weight.shape == present.shape and np.all(np.isfinite(weight) & (weight >= 0))
    ):
        raise ValueError("The weights must be one finite, non-negative number for each row.")
    scan = Scan(frame, formula.variables)
    used, gaps = scan.complete(formula.variables if missing == "drop" else (), present)
    if weight is not None:
        used &= weight > 0
        weight = weight[used]
    if not used.any():
        cause = (
            f": column {max(gaps, key=gaps.__getitem__)!r} is missing most often" if gaps else ""
        )
        raise ValueError(f"There are no complete rows of positive weight to learn from{cause}.")
    return TrainingRows(scan, used, int(np.count_nonzero(used)), weight)


def learn_schema(
    formula: Formula, census: TableStats, parts: Partitions[TrainingRows], all_levels: bool
) -> Schema:
    """`census` is the total of the parts, which are read again only for transforms with state."""
    for piece in formula.pieces:
        if piece.coding is None and (name := plain_column(piece.expression)) is not None:
            require_true_factor(name, census.columns[name], census.rows)
    variables = {
        name: learn_variable(name, census.columns[name], formula.factor_options.get(name, ()))
        for name in formula.variables
    }
    components = _components(formula, Known(variables, census, parts.partition_bytes), parts)
    position = {piece: index for index, piece in enumerate(formula.pieces)}
    terms = [tuple(position[piece] for piece in term) for term in formula.terms]
    flags = [
        Numeric(f"{name}[missing]", ("missing", name))
        for name, variable in variables.items()
        if variable.fill is not None
    ]
    terms += [(index,) for index in range(len(components), len(components) + len(flags))]
    components += flags

    if all_levels:
        codings = [Coding(term, (tuple((index, False) for index in term),)) for term in terms]
    else:
        codings = list(full_rank_codings(terms, components, formula.intercept))
    schema = Schema(variables, tuple(components), tuple(codings), formula.intercept)
    schema.check_size()
    if parts.in_memory:
        # Elsewhere this would cost a pass, so it is left to the one that encodes.
        require_finite(schema, parts.results(partial(_not_finite, schema)))
    return _with_distinct_names(schema)


def _components(formula: Formula, known: Known, parts: Partitions[TrainingRows]) -> list[Component]:
    names = {
        n for piece in formula.pieces if has_state(piece) for n in columns_of(piece.expression)
    }
    variables = [known.variables[name] for name in names]
    # Weights that average less than one cannot be counts, and would leave no degrees of freedom.
    unit = min(known.census.weight / known.census.rows, 1.0)

    def read(rows: TrainingRows) -> Rows:
        return _table(variables, rows), rows.repeats() / unit

    inquiries = [learn_component(piece, known) for piece in formula.pieces]
    return run_passes(gather(*inquiries), parts.map(read) if names else parts)


def _table(variables: Sequence[Variable], rows: TrainingRows) -> ComponentValues:
    table = ComponentValues(rows.count)
    for variable in variables:
        table.add(variable, rows.series(variable.name))
    return table


def _not_finite(schema: Schema, rows: TrainingRows) -> list[Unscorable]:
    """Only numbers that are computed or multiplied can fail."""
    numbers = {i: c for i, c in enumerate(schema.components) if isinstance(c, Numeric)}
    products = [numbers.keys() & coding.members for coding in schema.codings]
    multiplied = {index for members in products if len(members) > 1 for index in members}
    doubtful = {
        index: c
        for index, c in numbers.items()
        if index in multiplied or c.basis is not None or plain_column(c.expression) is None
    }
    names = {name for c in doubtful.values() for name in columns_of(c.expression)}
    table = _table([schema.variables[name] for name in names], rows)
    table.check_products(schema, {index: table.component(c) for index, c in doubtful.items()})
    return table.unscorable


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


_LEVELS_SHOWN = 10


def learn_variable(name: str, values: ColumnStats, declared: Sequence[dict[str, Any]]) -> Variable:
    """`declared` has the options of each `C(name, ...)` in the formula."""
    if not values.is_number(name) or declared:
        return _learn_factor(name, values, declared)
    if values.is_infinite:
        raise _infinite(name)
    if values.has_gaps and not values.mean.weight:
        raise _empty(name)
    fill = float(values.mean.value) if values.has_gaps else None
    return Variable(name, "number", binary=values.is_binary, fill=fill)


def require_true_factor(name: str, values: ColumnStats, rows: int) -> None:
    """Refuse, as a term outside `C()`, text that holds dates or measurements."""
    if values.origin is None or not (count := len(values.levels)) or values.is_number(name):
        return
    # Sorted, so that the sample is the same however the rows come.
    levels = sorted(map(str, values.levels.values()))
    sample = levels[:: max(1, count // SAMPLED_LEVELS)]
    if date := sample[0] if values.origin == TIMES else find_date(sample, count):
        raise make_dates_error(name, date)
    if amount := find_measurement(name, sample, count, rows):
        raise make_measurements_error(name, amount, count)


def _learn_factor(name: str, values: ColumnStats, declared: Sequence[dict[str, Any]]) -> Variable:
    levels = [values.levels[key] for key in sorted(values.levels)]
    limits.check(len(levels), limits.LEVELS, f"levels in column {name!r}")
    if not levels:
        raise _empty(name)
    if any(isinstance(level, float) and math.isinf(level) for level in levels):
        raise _infinite(name)
    try:
        for options in declared:
            if options.get("levels") is not None:
                levels = _as_listed(levels, options["levels"])
        reference = levels[base_level(levels, declared[0] if declared else {})]
    except ValueError as error:
        raise ValueError(f"For column {name!r}, {error}") from None
    return Variable(name, "factor", tuple(levels), reference, missing_level=values.has_gaps)


def base_level(levels: Sequence[Level], options: dict[str, Any]) -> int:
    if options.get("base") is not None:
        return find_level(options["base"], levels)
    return len(levels) - 1 if options.get("contrast") == "SAS" else 0


def find_level(value: object, levels: Sequence[Level]) -> int:
    """The position of a level that the formula names."""
    if isinstance(value, str | int | float):
        (position,), recased = match_levels([value], levels)
        if position >= 0 and not recased:
            return position
    shown = ", ".join(map(repr, levels[:_LEVELS_SHOWN]))
    more = ", ..." if len(levels) > _LEVELS_SHOWN else ""
    raise ValueError(f"{value!r} is not among the levels ({shown}{more}).")


def _as_listed(levels: list[Level], listed: object) -> list[Level]:
    if not isinstance(listed, list) or not all(isinstance(v, str | int | float) for v in listed):
        raise ValueError("levels must be a list of numbers or quoted texts.")
    return sorted(levels, key=lambda level: find_level(level, listed))


def _infinite(name: str) -> ValueError:
    return ValueError(f"Column {name!r} holds an infinite value (inf).")


def _empty(name: str) -> ValueError:
    return ValueError(f"Column {name!r} is missing in every row.")


Rows: TypeAlias = tuple[ComponentValues, Floats]

_KEEP_WHOLE = {"+", "-", "*", "//", "%", "negative", "abs", "minimum", "maximum", "clip"}


@dataclass(frozen=True)
class Known:
    """What the first pass has settled."""

    variables: dict[str, Variable]
    census: TableStats
    partition_bytes: int | None


def has_state(piece: Piece) -> bool:
    """Whether the piece can need more from the rows than the first pass finds."""
    if plain_column(piece.expression) is not None:
        return piece.coding not in (None, "C")
    return piece.coding is not None or any(node[0] == "scale" for node in nodes(piece.expression))


def learn_component(piece: Piece, known: Known) -> Multipass[Component]:
    name = plain_column(piece.expression)
    if name is not None and piece.coding is None and known.census.columns[name].is_number(name):
        # Still a number here, even if C() makes a factor of it elsewhere.
        return Numeric(piece.name, piece.expression)
    try:
        if name is not None and piece.coding in (None, "C"):
            variable = known.variables[name]
            return _factor(piece, piece.expression, variable.levels, variable.missing_level)
        expression = yield from _settled(piece.expression, known.variables)
        if piece.coding is None:
            return Numeric(piece.name, expression)
        _, component = yield from gather(
            apply_to(partial(_column, expression), _require_finite(piece.name)),
            apply_to(partial(_finite_column, expression), _coded(piece, expression, known)),
        )
    except NotFinite:
        raise
    except ValueError as error:
        raise ValueError(f"In the formula's {piece.name!r}: {error}") from None
    assert isinstance(component, Numeric | Factor)
    return component


def _coded(piece: Piece, expression: Expression, known: Known) -> Multipass[Component]:
    assert piece.coding is not None
    if piece.coding == "C":
        return _factor(piece, expression, (yield from _computed_levels(piece, known.census)), False)
    basis = yield from learn_basis(piece.coding, piece.options, known.census, known.partition_bytes)
    return Numeric(piece.name, expression, basis)


def _column(expression: Expression, rows: Rows) -> Column:
    return rows[0].values(expression), rows[1]


def _finite_column(expression: Expression, rows: Rows) -> Column:
    """Other values are refused once the pass has counted them."""
    x, weight = _column(expression, rows)
    finite = np.isfinite(x)
    return (x, weight) if finite.all() else (x[finite], weight[finite])


def _require_finite(name: str) -> Multipass[None]:
    def faults(part: Column) -> list[Unscorable]:
        table = ComponentValues(len(part[0]))
        table.check_finite(name, part[0], table.scorable)
        return table.unscorable

    if found := (yield from fold(faults, lambda a, b: add_counts([a, b]))):
        raise NotFinite(f"The term {found[0]}.")


def _factor(
    piece: Piece, expression: Expression, levels: tuple[Level, ...], missing_level: bool
) -> Factor:
    contrast = piece.options.get("contrast", "treatment").replace("SAS", "treatment")
    base = base_level(levels, piece.options)
    return Factor(piece.name, expression, levels, missing_level, contrast, base)


def _computed_levels(piece: Piece, census: TableStats) -> Multipass[tuple[Level, ...]]:
    if piece.options.get("levels") is not None:
        raise ValueError("levels can be listed only for a column.")
    values = (yield from some_distinct(limits.LEVELS + 1)).tolist()
    limits.check(len(values), limits.LEVELS, "levels")
    if piece.expression[0] in (*TESTS, "is"):
        return tuple(map(bool, values))
    whole = all(
        node[0] in _KEEP_WHOLE
        or (node[0] == "number" and node[1].is_integer())
        or (node[0] == "column" and census.columns[node[1]].stored in ("i", "u"))
        for node in nodes(piece.expression)
    )
    return tuple(map(int, values) if whole else values)


def _settled(expression: Expression, variables: dict[str, Variable]) -> Multipass[Expression]:
    """The expression with its levels checked and its centres and scales as numbers."""
    operation, *arguments = expression
    if operation in COLUMN_LEAVES:
        return _settled_leaf(expression, variables[expression[1]])
    if operation == "number":
        return expression
    if operation != "scale":
        return (operation, *(yield from gather(*(_settled(a, variables) for a in arguments))))
    inner = yield from _settled(arguments[0], variables)
    center, scale = yield from apply_to(partial(_column, inner), learn_scaling(*arguments[1:]))
    centred = ("-", inner, ("number", center))
    return centred if arguments[2] is False else ("/", centred, ("number", scale))


def _settled_leaf(leaf: Expression, variable: Variable) -> Expression:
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
