"""Learns what one column holds."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from logitkit.formula.encoding import limits
from logitkit.formula.encoding.census import Values
from logitkit.formula.encoding.levels import Level, match_levels
from logitkit.formula.encoding.schema import Variable
from logitkit.sources.disguises import (
    TIMES,
    date_among,
    dates_refused,
    measurement_among,
    measurements_refused,
)
from logitkit.sources.variety import SAMPLED_LEVELS

_LEVELS_SHOWN = 10


def learn_variable(name: str, values: Values, declared: Sequence[dict[str, Any]]) -> Variable:
    """`declared` has the options of each `C(name, ...)` in the formula."""
    if not values.is_number(name) or declared:
        return _factor(name, values, declared)
    if values.is_infinite:
        raise _infinite(name)
    if values.has_gaps and not values.mean.weight:
        raise _empty(name)
    fill = float(values.mean.value) if values.has_gaps else None
    return Variable(name, "number", binary=values.is_binary, fill=fill)


def require_true_factor(name: str, values: Values, rows: int) -> None:
    """Refuse, as a term outside `C()`, text that holds dates or measurements."""
    if values.origin is None or not (count := len(values.levels)) or values.is_number(name):
        return
    # Sorted, so that the sample is the same however the rows come.
    levels = sorted(map(str, values.levels.values()))
    sample = levels[:: max(1, count // SAMPLED_LEVELS)]
    if date := sample[0] if values.origin == TIMES else date_among(sample, count):
        raise dates_refused(name, date)
    if amount := measurement_among(name, sample, count, rows):
        raise measurements_refused(name, amount, count)


def _factor(name: str, values: Values, declared: Sequence[dict[str, Any]]) -> Variable:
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
