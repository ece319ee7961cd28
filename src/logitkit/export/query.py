"""The SELECT around the calculation: the table's columns, then `predict`'s and no others."""

import itertools

from logitkit.export.arithmetic import Arithmetic
from logitkit.export.columns import ROW, Columns
from logitkit.export.dialects import DUCKDB, POSTGRES, SQLITE, Dialect, dialect_named
from logitkit.export.linear import linear_predictors
from logitkit.export.probabilities import class_probabilities
from logitkit.export.steps import Steps
from logitkit.export.strata import Strata
from logitkit.families.base import Family
from logitkit.model.model import Model

_SCORES = "logitkit_scores"


def to_sql(model: Model, table: str, dialect: str) -> str:
    """Dots in `table` separate a schema from a name; all else in it is taken literally."""
    engine, family = dialect_named(dialect), model.result.family
    source = f"{'.'.join(map(engine.identifier, table.split('.')))} AS {ROW}"
    stratum = model.roles.strata
    inputs = [*model.encoder.variables, *model.roles.offset, *filter(None, [stratum])]
    names = _added_names(engine, family, inputs)
    steps = Steps(engine)
    columns = Columns(steps, model)
    strata = None if stratum is None else Strata(columns, stratum)
    eta = linear_predictors(model, columns, strata)
    probabilities = class_probabilities(columns.math, model.result, eta, strata)
    # A conditional model's prediction is made last, from the stratum and the probabilities.
    first = _choice(columns.math, family, probabilities) if strata is None else strata.key
    values = [first, *probabilities]
    order: list[str]
    if engine is SQLITE:
        source += "" if strata is None else strata.as_join(source)
        chain, kept, order = "", f"{ROW}.*", []
        values = [_correlated(steps, value) for value in values]
    elif engine is POSTGRES and strata is None:
        # The steps stop a filter, so the table stays outside them, where a filter can reach it.
        steps_of_row, last = steps.chain(values, None)
        source += f",\nLATERAL ({steps_of_row}\nSELECT * FROM {last}) AS {_SCORES}"
        chain, kept, order = "", f"{ROW}.*", []
        values = [steps.qualify(value, _SCORES) for value in values]
    else:
        # The whole row travels through the steps as one value, and is unpacked at the end.
        row = steps.read(ROW)
        # These engines' sorts are not stable, and a tie goes to the row that was read first.
        order = [] if strata is None else [steps.read("row_number() OVER ()")]
        chain, source = steps.chain([row, *values, *order], source)
        chain, kept = f"{chain}\n", f"{row}.*" if engine is DUCKDB else f"({row}).*"
    first, *probabilities = values
    choice = first if strata is None else _one_event(family, first, probabilities, order)
    return chain + _select(kept, [_label(engine, family, choice), *probabilities], names, source)


def _correlated(steps: Steps, value: str) -> str:
    """SQLite can neither pack a row nor drop a column from `*`, so each value is a subquery."""
    chain, last = steps.chain([value], None)
    return f"({chain} SELECT {value} FROM {last})"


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


def _one_event(family: Family, stratum: str, probabilities: list[str], order: list[str]) -> str:
    """The position of the predicted class: the event in each stratum's likeliest row alone."""
    assert family.event is not None
    event, p = family.event, probabilities[family.event]
    keys = ", ".join([f"{p} DESC NULLS LAST", *order])
    is_first = f"row_number() OVER (PARTITION BY {stratum} ORDER BY {keys}) = 1"
    return f"CASE WHEN {p} IS NULL THEN NULL WHEN {is_first} THEN {event} ELSE {1 - event} END"


def _label(dialect: Dialect, family: Family, choice: str) -> str:
    mixed = len({type(label) for label in family.classes}) > 1
    labels = (dialect.label(str(label) if mixed else label) for label in family.classes)
    return f"CASE {choice} {' '.join(f'WHEN {i} THEN {x}' for i, x in enumerate(labels))} END"
