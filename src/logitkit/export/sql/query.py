"""The whole scoring query: the table's columns, then the prediction and the probabilities."""

import itertools
from collections.abc import Iterable

from logitkit.export.sql.columns import ROW, SqlEncoder
from logitkit.export.sql.cte import Steps
from logitkit.export.sql.dialects import DUCKDB, POSTGRES, SQLITE, SqlDialect, find_dialect
from logitkit.export.sql.linear import linear_predictors
from logitkit.export.sql.points import award_points
from logitkit.export.sql.probabilities import SqlConditional, SqlFamily, SqlNominal, SqlOrdinal
from logitkit.families.base import Family
from logitkit.model.model import Model
from logitkit.model.scorecard import build_card

_SCORES = "logitkit_scores"
_FAMILIES: dict[str, type[SqlFamily]] = {
    "nominal": SqlNominal,
    "ordinal": SqlOrdinal,
    "conditional": SqlConditional,
}


def to_sql(model: Model, table: str, dialect: str, reasons: int | None = None) -> str:
    """Write a query that scores `table`. Dots in its name separate a schema from a table.

    Unless `reasons` is None, it adds a scorecard's points and so many reasons.
    """
    engine, family = find_dialect(dialect), model.result.family
    if family.kind not in _FAMILIES:
        raise ValueError(f"A model of the {family.name} kind cannot be written in SQL.")
    source = f"{'.'.join(map(engine.identifier, table.split('.')))} AS {ROW}"
    inputs = [*model.encoder.variables, *model.roles.offset, *family.columns]
    card = [] if reasons is None else build_card(model, {})
    more = ["score", *(f"reason_{k + 1}" for k in range(reasons or 0))] if card else []
    names = _added_names(engine, family, inputs, more)
    steps = Steps(engine)
    columns = SqlEncoder(steps, model)
    scoring, sql = _FAMILIES[family.kind](model, columns), columns.math
    eta = linear_predictors(model, columns, scoring)
    # So that the difference of two linear predictors is finite.
    eta = [sql.clip(own, sql.number(-1e300), sql.number(1e300)) for own in eta]
    probabilities = scoring.probabilities(eta)
    values = [scoring.choose_class(probabilities), *probabilities]
    values += award_points(columns, card, reasons or 0, eta[0]) if card else []
    chain, kept = "", f"{ROW}.*"
    order: list[str] = []
    if engine is SQLITE:
        source += scoring.join_windows(source)
        values = [_as_subquery(steps, value) for value in values]
    elif engine is POSTGRES and not scoring.has_windows:
        # The steps stop a filter, so the table stays outside them, where a filter can reach it.
        steps_of_row, last = steps.chain(values, None)
        source += f",\nLATERAL ({steps_of_row}\nSELECT * FROM {last}) AS {_SCORES}"
        values = [steps.qualify(value, _SCORES) for value in values]
    else:
        # The whole row travels through the steps as one value, and is unpacked at the end.
        row = steps.read(ROW)
        # These engines' sorts are not stable, and a tie goes to the row that was read first.
        order = [steps.read("row_number() OVER ()")] if scoring.has_windows else []
        chain, source = steps.chain([row, *values, *order], source)
        chain, kept = f"{chain}\n", f"{row}.*" if engine is DUCKDB else f"({row}).*"
    first, *rest = values
    probabilities, points = rest[: len(family.classes)], rest[len(family.classes) :]
    variables = [engine.label(own.binning.name) for own in card]
    points[1:] = [_choose(own, variables) for own in points[1:]]
    choice = scoring.finish_choice(first, probabilities, order)
    outputs = zip([_label(engine, family, choice), *probabilities, *points], names, strict=True)
    added = "".join(f",\n  {value} AS {name}" for value, name in outputs)
    return f"{chain}SELECT {kept}{added}\nFROM {source}"


def _as_subquery(steps: Steps, value: str) -> str:
    """SQLite can neither pack a row nor drop a column from `*`, so each value is a subquery."""
    chain, last = steps.chain([value], None)
    return f"({chain} SELECT {value} FROM {last})"


def _added_names(
    dialect: SqlDialect, family: Family, inputs: list[str], more: list[str]
) -> list[str]:
    """The new columns' quoted names. As in `predict`, all get a suffix if one is taken."""
    plain = ["prediction", *(f"probability_{label}" for label in family.classes), *more]
    suffixes = itertools.chain([""], (f"_{copy}" for copy in itertools.count(2)))
    suffix = next(s for s in suffixes if not any(name + s in inputs for name in plain))
    names = [name + suffix for name in plain]
    dialect.check_distinct([*inputs, *names])
    return [dialect.identifier(name) for name in names]


def _label(dialect: SqlDialect, family: Family, choice: str) -> str:
    mixed = len({type(label) for label in family.classes}) > 1
    labels = (dialect.label(str(label) if mixed else label) for label in family.classes)
    return _choose(choice, labels)


def _choose(position: str, values: Iterable[str]) -> str:
    return f"CASE {position} {' '.join(f'WHEN {i} THEN {x}' for i, x in enumerate(values))} END"
