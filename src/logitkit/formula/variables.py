"""Learning each column's `Variable` from its statistics: its kind, levels and reference."""

import math
from collections.abc import Sequence
from typing import Any

from logitkit.formula import limits
from logitkit.formula.column_stats import ColumnStats
from logitkit.formula.levels import Level, match_levels
from logitkit.formula.schema import Variable
from logitkit.sources.identifiers import SAMPLED_LEVELS
from logitkit.sources.types.non_factors import (
    TIMES,
    find_date,
    find_measurement,
    make_dates_error,
    make_measurements_error,
)

_LEVELS_SHOWN = 10


def learn_variable(
    name: str, stats: ColumnStats, declared: Sequence[dict[str, Any]], is_binned: bool
) -> Variable:
    """Decide a column's kind. `declared` has the options of each `C(name, ...)` in the formula."""
    is_number = stats.is_number(name) and not declared
    levels = [stats.levels[key] for key in sorted(stats.levels)]
    limits.check(len(levels), limits.LEVELS, f"levels in column {name!r}")
    if is_binned and (is_number or not levels):
        return Variable(name, "number", (), None, stats.is_binary, None, False, is_binned)
    if stats.is_infinite or any(isinstance(level, float) and math.isinf(level) for level in levels):
        raise ValueError(f"Column {name!r} holds an infinite value (inf).")
    if (stats.has_gaps and not stats.mean.weight) if is_number else not levels:
        raise ValueError(f"Column {name!r} is missing in every row.")
    if is_number:
        fill = float(stats.mean.value) if stats.has_gaps else None
        return Variable.number(name, stats.is_binary, fill)
    try:
        for options in declared:
            if options.get("levels") is not None:
                levels = _order_as_listed(levels, options["levels"])
        reference = levels[find_reference(levels, declared[0] if declared else {})]
    except ValueError as error:
        raise ValueError(f"For column {name!r}, {error}") from None
    return Variable(
        name, "factor", tuple(levels), reference, False, None, stats.has_gaps, is_binned
    )


def require_true_factor(name: str, stats: ColumnStats, rows: int) -> None:
    """Refuse, as a term outside `C()`, text that holds dates or measurements."""
    if stats.origin is None or not (count := len(stats.levels)) or stats.is_number(name):
        return
    # Sorted, so that the sample is the same however the rows come.
    levels = sorted(map(str, stats.levels.values()))
    sample = levels[:: max(1, count // SAMPLED_LEVELS)]
    if date := sample[0] if stats.origin == TIMES else find_date(sample, count):
        raise make_dates_error(name, date)
    if amount := find_measurement(name, sample, count, rows):
        raise make_measurements_error(name, amount, count)


def find_reference(levels: Sequence[Level], options: dict[str, Any]) -> int:
    """The position of the reference level, under the options of a `C()`."""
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


def _order_as_listed(levels: list[Level], listed: object) -> list[Level]:
    if not isinstance(listed, list) or not all(isinstance(v, str | int | float) for v in listed):
        raise ValueError("levels must be a list of numbers or quoted texts.")
    return sorted(levels, key=lambda level: find_level(level, listed))
