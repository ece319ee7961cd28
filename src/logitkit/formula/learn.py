"""Learning a schema from the training rows.

The first pass's statistics decide the variables. Transforms and computed factors read the rows
again, and share their passes: each is a generator, as `partitions/multipass.py` describes.
"""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

import numpy as np
import pandas as pd
from msgspec import structs

from logitkit.arrays import Floats
from logitkit.formula import limits
from logitkit.formula.calls import Operand
from logitkit.formula.column_stats import TableStats, TrainingRows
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
    evaluate,
    nodes,
    plain_column,
)
from logitkit.formula.frames import Scan
from logitkit.formula.levels import Level
from logitkit.formula.parser import Formula
from logitkit.formula.rank import full_rank_codings
from logitkit.formula.schema import Coding, Component, Factor, Numeric, Schema, Variable
from logitkit.formula.transforms.base import (
    Basis,
    Cut,
    Inline,
    TrainingSize,
    Weighted,
    find_distinct,
    find_transform,
)
from logitkit.formula.transforms.woe import Evidence, Woe
from logitkit.formula.variables import (
    find_level,
    find_reference,
    learn_variable,
    require_true_factor,
)
from logitkit.partitions import Partitions
from logitkit.partitions.multipass import Multipass, apply_to, fold, gather, run_passes

# One partition's variables, frequency weights and any outcomes.
_Partition: TypeAlias = tuple[ComponentValues, Floats, Floats | None]

_KEEP_WHOLE = {"+", "-", "*", "//", "%", "negative", "abs", "minimum", "maximum", "clip"}


def training_rows(
    formula: Formula, frame: pd.DataFrame, missing: str, weights: Floats | None
) -> TrainingRows:
    """The rows of a frame to learn from, for a caller that has checked its weights."""
    present = np.ones(len(frame), dtype=bool) if weights is None else weights > 0
    required = formula.required_variables if missing == "drop" else ()
    rows = TrainingRows.of(Scan(frame, formula.variables), required, present, weights)
    if not rows.count:
        most = max(rows.gaps, key=rows.gaps.__getitem__, default=None)
        cause = "" if most is None else f": column {most!r} is missing most often"
        raise ValueError(f"There are no complete rows of positive weight to learn from{cause}.")
    return rows


def learn_schema(
    formula: Formula, stats: TableStats, partitions: Partitions[TrainingRows], all_levels: bool
) -> Schema:
    """Learn a schema. `stats` are those of all the partitions.

    `all_levels` codes every level of each factor, for penalised fits.
    """
    for operand in formula.operands:
        may_be_factor = operand.call is None or operand.basis is Woe
        if may_be_factor and (name := plain_column(operand.expression)) is not None:
            require_true_factor(name, stats.columns[name], stats.rows)
    variables = {
        name: learn_variable(
            name,
            stats.columns[name],
            formula.factor_options.get(name, ()),
            name in formula.binned_variables,
        )
        for name in formula.variables
    }
    components = _learn_components(formula, variables, stats, partitions)
    position = {operand: index for index, operand in enumerate(formula.operands)}
    terms = [tuple(position[operand] for operand in term) for term in formula.terms]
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
    if partitions.in_memory:
        # Elsewhere this would cost a pass, so it is left to the one that encodes.
        require_finite(schema, partitions.results(partial(_count_not_finite, schema)))
    return _make_names_distinct(schema)


def _learn_components(
    formula: Formula,
    variables: dict[str, Variable],
    stats: TableStats,
    partitions: Partitions[TrainingRows],
) -> list[Component]:
    names = {n for own in formula.operands if _needs_rows(own) for n in columns_of(own.expression)}
    # Weights that average less than one cannot be counts, and would leave no degrees of freedom.
    unit = min(stats.weight / stats.rows, 1.0)
    size = TrainingSize(max(stats.weight, stats.rows), partitions.partition_bytes)

    def read(rows: TrainingRows) -> _Partition:
        columns = {name: rows.series(name) for name in names}
        return (
            ComponentValues(rows.count, variables, columns),
            rows.frequencies() / unit,
            rows.outcomes,
        )

    routines = map(_ComponentLearner(variables, stats, size).learn, formula.operands)
    return run_passes(gather(*routines), partitions.map(read) if names else partitions)


def _count_not_finite(schema: Schema, rows: TrainingRows) -> list[Unscorable]:
    """Count the rows in which a term is not finite. Only computed or multiplied numbers can be."""
    numbers = {i: c for i, c in enumerate(schema.components) if isinstance(c, Numeric)}
    products = [numbers.keys() & coding.members for coding in schema.codings]
    multiplied = {index for members in products if len(members) > 1 for index in members}
    doubtful = {
        index: c
        for index, c in numbers.items()
        if index in multiplied
        or not (c.basis is None or c.woe)
        or plain_column(c.expression) is None
    }
    names = {name for c in doubtful.values() for name in columns_of(c.expression)}
    table = ComponentValues(rows.count, schema.variables, {n: rows.series(n) for n in names})
    table.check_products(schema, {index: table.compute(c) for index, c in doubtful.items()})
    return table.unscorable


def _make_names_distinct(schema: Schema) -> Schema:
    """Put in backticks a column whose name is taken, such as one called `Intercept`."""
    taken = Counter(["Intercept", *schema.names])
    shared = Counter(component.name for component in schema.components)
    if max(taken.values()) == 1 and len(shared) == len(schema.components):
        return schema
    components = tuple(
        structs.replace(c, name=f"`{c.name}`")
        if c.name == plain_column(c.expression) and max(taken[c.name], shared[c.name]) > 1
        else c
        for c in schema.components
    )
    schema = replace(schema, components=components)
    name, count = Counter(["Intercept", *schema.names]).most_common(1)[0]
    if count > 1:
        raise ValueError(f"Two coded columns would be named {name!r}. Rename a column or level.")
    return schema


def _needs_rows(operand: Operand) -> bool:
    """Whether the operand can need more from the rows than the first pass finds."""
    if plain_column(operand.expression) is not None:
        return operand.basis is not None or operand.cut is not None
    is_inline = any(node[0] == "transform" for node in nodes(operand.expression))
    return is_inline or operand.call is not None


@dataclass(frozen=True)
class _ComponentLearner:
    """Turns operands into components, given what the first pass found."""

    variables: dict[str, Variable]
    stats: TableStats
    size: TrainingSize

    def learn(self, operand: Operand) -> Multipass[Component]:
        name = plain_column(operand.expression)
        if name is not None and operand.call is None and self.stats.columns[name].is_number(name):
            # Still a number here, even if C() makes a factor of it elsewhere.
            return Numeric(operand.name, operand.expression)
        try:
            if operand.basis is Woe:
                woe = yield from learn_woe(operand, self.variables[str(name)], self.size)
                return Numeric(operand.name, operand.expression, woe)
            if name is not None and not (operand.basis or operand.cut):
                own = self.variables[name]
                return _make_factor(operand, operand.expression, own.levels, own.missing_level)
            expression = yield from self._resolve(operand.expression)
            if operand.call is None:
                return Numeric(operand.name, expression)
            _, component = yield from gather(
                apply_to(partial(_evaluate, expression), _require_finite(operand.name)),
                apply_to(partial(_evaluate_finite, expression), self._code(operand, expression)),
            )
        except NotFinite:
            raise
        except ValueError as error:
            raise ValueError(f"In the formula's {operand.name!r}: {error}") from None
        assert isinstance(component, Numeric | Factor)
        return component

    def _code(self, operand: Operand, expression: Expression) -> Multipass[Component]:
        if operand.cut is not None:
            cut = yield from operand.cut.learn(operand.options, self.size)
            assert isinstance(cut, Cut)
            position = partial(_evaluate_on, cut.apply(("column", "")))
            found = (
                (yield from apply_to(position, find_distinct(limits.LEVELS))).astype(int).tolist()
            )
            names = tuple(cut.labels[own] for own in found)
            return Factor(
                operand.name, cut.apply(expression), (*found,), False, "treatment", 0, names
            )
        if operand.basis is None:
            levels = yield from self._learn_levels(operand)
            return _make_factor(operand, expression, levels, missing_level=False)
        basis = yield from operand.basis.learn(operand.options, self.size)
        assert isinstance(basis, Basis)
        return Numeric(operand.name, expression, basis)

    def _learn_levels(self, operand: Operand) -> Multipass[tuple[Level, ...]]:
        """The levels of a computed factor, typed as Python's arithmetic would type them."""
        if operand.options.get("levels") is not None:
            raise ValueError("levels can be listed only for a column.")
        values = (yield from find_distinct(limits.LEVELS + 1)).tolist()
        limits.check(len(values), limits.LEVELS, "levels")
        if operand.expression[0] in (*TESTS, "is"):
            return tuple(map(bool, values))
        whole = all(
            node[0] in _KEEP_WHOLE
            or (node[0] == "number" and node[1].is_integer())
            or (node[0] == "column" and self.stats.columns[node[1]].stored in ("i", "u"))
            for node in nodes(operand.expression)
        )
        return tuple(map(int, values) if whole else values)

    def _resolve(self, expression: Expression) -> Multipass[Expression]:
        """Check the expression's levels, and replace its inline transforms by arithmetic."""
        operation, *arguments = expression
        if operation in COLUMN_LEAVES:
            return _resolve_leaf(expression, self.variables[expression[1]])
        if operation == "number":
            return expression
        if operation != "transform":
            return (operation, *(yield from gather(*map(self._resolve, arguments))))
        inner, call = (yield from self._resolve(arguments[0])), arguments[1]
        kind = find_transform(call.function)
        assert kind is not None
        inline = yield from apply_to(partial(_evaluate, inner), kind.learn(call.options, self.size))
        assert isinstance(inline, Inline)
        return inline.apply(inner)


def learn_woe(operand: Operand, variable: Variable, size: TrainingSize) -> Multipass[Woe]:
    def read(rows: _Partition) -> Evidence:
        if rows[2] is None:
            raise ValueError("woe() needs a response with two classes.")
        return rows[0].read_with_gaps(variable.name), rows[2]

    return apply_to(read, Woe.learn(operand.options, size, variable.levels))


def _resolve_leaf(leaf: Expression, variable: Variable) -> Expression:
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


def _evaluate(expression: Expression, rows: _Partition) -> Weighted:
    return rows[0].evaluate(expression), rows[1]


def _evaluate_on(expression: Expression, values: Weighted) -> Weighted:
    return evaluate(expression, lambda _: values[0]), values[1]


def _evaluate_finite(expression: Expression, rows: _Partition) -> Weighted:
    """The finite values only. The others are refused once the pass has counted them."""
    x, weight = _evaluate(expression, rows)
    finite = np.isfinite(x)
    return (x, weight) if finite.all() else (x[finite], weight[finite])


def _require_finite(name: str) -> Multipass[None]:
    def count(values: Weighted) -> list[Unscorable]:
        table = ComponentValues(len(values[0]), {}, {})
        table.check_finite(name, values[0], table.scorable)
        return table.unscorable

    if found := (yield from fold(count, lambda a, b: add_counts([a, b]))):
        raise NotFinite(f"The term {found[0]}.")


def _make_factor(
    operand: Operand, expression: Expression, levels: tuple[Level, ...], missing_level: bool
) -> Factor:
    contrast = operand.options.get("contrast", "treatment").replace("SAS", "treatment")
    base = find_reference(levels, operand.options)
    return Factor(operand.name, expression, levels, missing_level, contrast, base)
