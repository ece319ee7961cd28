"""The values at which a variable is examined: those that the user gives, or typical ones."""

import math
from collections.abc import Iterable, Sequence
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from logitkit.arrays import Flags, Floats
from logitkit.formula.components import ComponentValues
from logitkit.formula.encoder import Encoder
from logitkit.formula.expressions import Expression, columns_of
from logitkit.formula.frames import is_missing, suggest
from logitkit.formula.levels import MISSING_LABEL, as_level
from logitkit.formula.schema import Variable
from logitkit.formula.transforms.base import Weighted, find_distinct
from logitkit.formula.variables import find_level
from logitkit.model.prepare import CodedRows
from logitkit.model.training_data import TrainingData
from logitkit.partitions.multipass import apply_to, gather, run_passes
from logitkit.partitions.quantiles import quantiles, round_for_exact_sums

_MOST_VALUES = 10_000
# So many expressions share their passes over rows that are not in memory.
_BATCH = 64


def find_variable(encoder: Encoder, name: object) -> Variable:
    if not (isinstance(name, str) and name in encoder.variables):
        raise ValueError(
            f"The model has no variable {name!r}.{suggest(str(name), encoder.variables)}"
        )
    return encoder.variables[name]


def list_levels(variable: Variable) -> list[Any]:
    """A factor's levels, with None for its gaps; 0 and 1 for a binary number; otherwise none."""
    return [0, 1] if variable.binary else [*variable.levels, *[None] * variable.missing_level]


def label_values(values: Iterable[Any]) -> list[Any]:
    return [MISSING_LABEL if value is None else value for value in values]


def check_values(variable: Variable, given: object, option: str) -> list[Any]:
    """One value or several, as a list of distinct finite numbers or of the factor's own levels."""
    is_many = isinstance(given, Iterable) and not isinstance(given, str) and np.ndim(given) != 0  # type: ignore[arg-type]
    values = list(given) if is_many or isinstance(given, set) else [given]  # type: ignore[call-overload]
    if not 0 < len(values) <= _MOST_VALUES:
        raise ValueError(f"{option} must have from 1 to {_MOST_VALUES:,} values.")
    try:
        return list(dict.fromkeys(_check_value(variable, as_level(value)) for value in values))
    except ValueError as error:
        raise ValueError(f"In {option} for {variable.name!r}, {error}") from None


def _check_value(variable: Variable, value: Any) -> Any:
    if variable.kind == "factor":
        is_gap = variable.missing_level and value in (MISSING_LABEL, "None")
        return None if is_gap else variable.levels[find_level(value, variable.levels)]
    if not (isinstance(value, Real) and math.isfinite(value)):
        raise ValueError(f"{value!r} is not a finite number.")
    return value


def find_quantiles(
    training: TrainingData, expressions: Sequence[Expression], shares: Sequence[float]
) -> list[Floats]:
    """The quantiles of each expression, by weight, over the training rows with no gap in it."""
    partitions, found = training.partitions, []
    batch = 1 if partitions.in_memory else _BATCH
    for first in range(0, len(expressions), batch):
        routines = (
            apply_to(
                _reader(training, own), quantiles(np.array(shares), partitions.partition_bytes)
            )
            for own in expressions[first : first + batch]
        )
        found += run_passes(gather(*routines), partitions)
    return found


def find_few_values(training: TrainingData, name: str, most: int) -> list[float]:
    """The distinct values of a number in the training rows; none if there are over `most`."""
    routine = apply_to(_reader(training, ("column", name)), find_distinct(most + 1))
    distinct = run_passes(routine, training.partitions)
    return list(distinct.tolist()) if len(distinct) <= most else []


def _reader(training: TrainingData, expression: Expression) -> partial[Weighted]:
    # Sampling weights, and any that average less than one, are no counts of rows.
    result = training.model.result
    mean = result.total_weight / result.n_rows
    unit = mean if result.sampling else min(mean, 1.0)
    return partial(_read, expression, unit, result.total_weight / unit)


def _read(expression: Expression, unit: float, total: float, rows: CodedRows) -> Weighted:
    table, is_observed = read_expression(expression, rows)
    weight = round_for_exact_sums(rows.outcomes.totals / unit, total)
    is_observed &= np.isfinite(x := table.evaluate(expression))
    return x[is_observed], weight[is_observed]


def read_expression(expression: Expression, rows: CodedRows) -> tuple[ComponentValues, Flags]:
    """The columns that an expression reads, and the rows in which none of them has a gap."""
    columns = {name: rows.frame[name] for name in columns_of(expression)}
    has_gap = np.any([is_missing(column) for column in columns.values()], axis=0)
    return ComponentValues(len(rows.frame), rows.encoder.variables, columns), ~has_gap
