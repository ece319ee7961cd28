"""Matching values to a factor's levels, however each was stored: 1, 1.0, "1" or True."""

import re
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import TypeAlias

import numpy as np
import pandas as pd

Level: TypeAlias = str | int | float | bool
MISSING_LABEL = "(missing)"

_NUMBER = re.compile(r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]{1,3})?")
_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d[\d:.]* ?(Z|UTC|[-+][\d:]+)?)?")
_DURATION = re.compile(r"-?\d+ days( \+?\d\d:[\d:.]+)?")
_TRUTH = {"false": Decimal(0), "true": Decimal(1)}


class Verbatim(str):
    """Text that matches only the level that is spelled the same."""

    __slots__ = ()


def as_level(value: object) -> Level:
    """The value as a type that JSON holds exactly; an interval or the like becomes its text."""
    if isinstance(value, np.bool_ | np.number | np.str_):
        value = value.item()
    if isinstance(value, Decimal):
        is_long = value.is_finite() and abs(value) >= 2**53
        if is_long and value == value.to_integral_value():
            return int(value)
        return (
            float(value) if value.is_nan() or Decimal(repr(float(value))) == value else str(value)
        )
    return value if isinstance(value, str | int | float) else str(value)


def as_number(value: Level, *, truth_words: bool = True) -> Decimal | None:
    """The number that a value spells, exactly, so that long identifiers stay distinct."""
    if not isinstance(value, str):
        return Decimal(repr(value)) if isinstance(value, float) else Decimal(value)
    if _NUMBER.fullmatch(value):
        return Decimal(value)
    return _TRUTH.get(value.lower()) if truth_words else None


def as_time(value: Level) -> pd.Timestamp | pd.Timedelta | None:
    """The time or duration that a text spells, at whatever precision, or None."""
    with suppress(ValueError):
        if isinstance(value, str) and _TIMESTAMP.fullmatch(value):
            return pd.Timestamp(value)
        if isinstance(value, str) and _DURATION.fullmatch(value):
            return pd.Timedelta(value)
    return None


def match_levels(
    values: Sequence[Level], levels: Sequence[Level]
) -> tuple[list[int], dict[int, Level]]:
    """Each value's position in `levels`, or -1; and, by value, the levels matched despite case.

    A number or boolean matches the one level that spells it (1, 1.0, "1"; True, "true"). Two
    texts are never compared as numbers: "01" is not "1". A time matches at any precision.
    """
    if tuple(values) == tuple(levels):
        return list(range(len(levels))), {}
    exact = {level: position for position, level in enumerate(levels)}
    positions = [exact.get(value, -1) for value in values]
    recased: dict[int, Level] = {}
    if -1 not in positions:
        return positions, recased
    by_number = _unambiguous(as_number(level) for level in levels)
    by_case = _unambiguous(level.casefold() if isinstance(level, str) else None for level in levels)
    by_time = _unambiguous(map(as_time, levels))
    for index, value in enumerate(values):
        if positions[index] >= 0 or isinstance(value, Verbatim):
            continue
        if isinstance(value, str) and value.casefold() in by_case:
            positions[index] = by_case[value.casefold()]
            recased[index] = levels[positions[index]]
        elif by_time and (time := as_time(value)) in by_time:
            positions[index] = by_time[time]
        elif (position := by_number.get(as_number(value))) is not None and not (
            isinstance(value, str) and isinstance(levels[position], str)
        ):
            positions[index] = position
    return positions, recased


def _unambiguous(keys: Iterable[Hashable]) -> dict[Hashable, int]:
    positions: dict[Hashable, int] = {}
    for position, key in enumerate(keys):
        positions[key] = -1 if key in positions else position
    return {key: at for key, at in positions.items() if at >= 0 and key is not None}
