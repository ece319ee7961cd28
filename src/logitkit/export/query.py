"""The SELECT around the calculation: the table's columns, then `predict`'s and no others."""

import itertools

from logitkit.export.arithmetic import Arithmetic
from logitkit.export.columns import ROW, Columns
from logitkit.export.dialects import DUCKDB, SQLITE, Dialect, dialect_named
from logitkit.export.linear import linear_predictors
from logitkit.export.probabilities import class_probabilities
from logitkit.export.steps import Steps
from logitkit.export.strata import Strata
from logitkit.formula.model import Model
from logitkit.inference.family import Family


def to_sql(model: Model, table: str, dialect: str) -> str:
    """Dots in `table` separate a schema from a name; all else in it is taken literally."""
    engine, family = dialect_named(dialect), model.result.family
    source = f"{'.'.join(map(engine.identifier, table.split('.')))} AS {ROW}"
    stratum = model.roles.strata
    inputs = [*model.encoder.variables, *model.roles.offset, *filter(None, [stratum])]
    names = _added_names(engine, family, inputs)
    steps = Steps(engine)
    columns = Columns(steps, model.encoder.variables)
    strata = None if stratum is None else Strata(columns, stratum)
    eta = linear_predictors(model, columns)
    probabilities = class_probabilities(columns.math, model.result, eta, strata)
    choice = _choice(columns.math, family, probabilities)
    values = [choice, *probabilities]
    outputs = [_label(engine, family, choice), *probabilities]
    if engine is SQLITE:
        source += "" if strata is None else strata.as_join(source)
        added = [_correlated(steps, *pair) for pair in zip(values, outputs, strict=True)]
        return _select(f"{ROW}.*", added, names, source)
    # The whole row travels through the steps as one value, and is unpacked at the end.
    row = steps.read(ROW)
    chain, last = steps.chain([row, *values], source)
    kept = f"{row}.*" if engine is DUCKDB else f"({row}).*"
    return f"{chain}\n{_select(kept, outputs, names, last)}"


def _correlated(steps: Steps, value: str, output: str) -> str:
    """SQLite can neither pack a row nor drop a column from `*`, so each value is a subquery."""
    chain, last = steps.chain([value], None)
    return f"({chain} SELECT {output} FROM {last})"


def _select(kept: str, values: list[str], names: list[str], source: str) -> str:
    added = "".join(f",\n  {value} AS {name}" for value, name in zip(values, names, strict=True))
    return f"SELECT {kept}{added}\nFROM {source}"


def _added_names(dialect: Dialect, family: Family, inputs: list[str]) -> list[str]:
    """Quoted, and all with a suffix, as in `predict`, if the model reads a column of that name."""
    plain = ["prediction", *(f"probability_{label}" for label in family.classes)]
    suffixes = itertools.chain([""], (f"_{copy}" for copy in itertools.count(2)))
    suffix = next(s for s in suffixes if not any(name + s in inputs for name in plain))
    names = [name + suffix for name in plain]
    dialect.check_distinct([*inputs, *names])
    return [dialect.identifier(name) for name in names]


def _choice(sql: Arithmetic, family: Family, probabilities: list[str]) -> str:
    """The position of the predicted class."""
    if (event := family.event) is not None:
        p = probabilities[event]
        return sql.let(f"CASE WHEN {p} >= 0.5 THEN {event} WHEN {p} < 0.5 THEN {1 - event} END")
    arms = " ".join(f"WHEN {p} THEN {position}" for position, p in enumerate(probabilities))
    return sql.let(f"CASE {sql.greatest(probabilities)} {arms} END")


def _label(dialect: Dialect, family: Family, choice: str) -> str:
    mixed = len({type(label) for label in family.classes}) > 1
    labels = (dialect.label(str(label) if mixed else label) for label in family.classes)
    return f"CASE {choice} {' '.join(f'WHEN {i} THEN {x}' for i, x in enumerate(labels))} END"
