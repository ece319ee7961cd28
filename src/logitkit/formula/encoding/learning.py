"""Learns a schema from the training rows: kinds, levels, means, knots and columns."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from logitkit.arrays import Floats
from logitkit.formula.encoding.census import Census, TrainingRows
from logitkit.formula.encoding.columns import Scan
from logitkit.formula.encoding.components import Known, Rows, has_state, learn_component
from logitkit.formula.encoding.expressions import columns_of, plain_column
from logitkit.formula.encoding.formula import Formula
from logitkit.formula.encoding.rank import full_rank_codings
from logitkit.formula.encoding.schema import Coding, Component, Numeric, Schema, Variable
from logitkit.formula.encoding.scoring import Table, Unscorable, require_finite
from logitkit.formula.encoding.variables import learn_variable, require_true_factor
from logitkit.messages import option
from logitkit.parts import Parts
from logitkit.parts.questions import answered, together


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
    formula: Formula, census: Census, parts: Parts[TrainingRows], all_levels: bool
) -> Schema:
    """`census` is the total of the parts, which are read again only for transforms with state."""
    for piece in formula.pieces:
        if piece.coding is None and (name := plain_column(piece.expression)) is not None:
            require_true_factor(name, census.columns[name], census.rows)
    variables = {
        name: learn_variable(name, census.columns[name], formula.factor_options.get(name, ()))
        for name in formula.variables
    }
    components = _components(formula, Known(variables, census, parts.part_bytes), parts)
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


def _components(formula: Formula, known: Known, parts: Parts[TrainingRows]) -> list[Component]:
    names = {
        n for piece in formula.pieces if has_state(piece) for n in columns_of(piece.expression)
    }
    variables = [known.variables[name] for name in names]
    # Weights that average less than one cannot be counts, and would leave no degrees of freedom.
    unit = min(known.census.weight / known.census.rows, 1.0)

    def read(rows: TrainingRows) -> Rows:
        return _table(variables, rows), rows.repeats() / unit

    inquiries = [learn_component(piece, known) for piece in formula.pieces]
    return answered(together(*inquiries), parts.map(read) if names else parts)


def _table(variables: Sequence[Variable], rows: TrainingRows) -> Table:
    table = Table(rows.count)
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
