"""Statistics of the training columns, from the first pass: types, levels, gaps and means.

Each partition gives its own, and they are added with `+`. A gap is a missing value. An error in a
column is recorded as its `fault`, and raised once the partitions have been added.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from logitkit.arrays import Flags, Floats
from logitkit.formula import limits
from logitkit.formula.frames import (
    Scan,
    as_levels,
    factorize,
    is_missing,
    kind_of,
    mixed_column,
    read_numbers,
    used_codes,
)
from logitkit.formula.levels import Level
from logitkit.formula.moments import Mean
from logitkit.formula.parser import Formula
from logitkit.sources.types.non_factors import TEXT, is_declared

_TOO_LONG = (
    "Column {!r} holds numbers of 16 digits or more. A formula calculates in floats, which would "
    "lose their last digits. Calculate the term in a column of its own."
)


@dataclass(frozen=True)
class TrainingRows:
    """The rows of a partition that `used` marks, without a copy. `weight` has one for each."""

    scan: Scan  # the partition's columns, and which of them are wholly finite
    used: Flags
    count: int
    weight: Floats | None
    gaps: dict[str, int]  # the rows left out for a missing value, by column
    # For `woe`: each row's weight of non-events and of events, and the observations in those.
    outcomes: Floats | None = None

    @classmethod
    def of(
        cls, scan: Scan, required: Sequence[str], present: Flags, weight: Floats | None
    ) -> TrainingRows:
        """The `present` rows that have a value in each `required` column."""
        used, gaps = scan.complete(required, present)
        weight = None if weight is None else weight[used].astype(np.float64, copy=False)
        return cls(scan, used, int(np.count_nonzero(used)), weight, gaps)

    def series(self, name: str) -> pd.Series:
        column = self.scan.columns[name]
        return column if self.count == len(self.used) else column[self.used]

    def frequencies(self) -> Floats:
        return np.ones(self.count) if self.weight is None else self.weight


@dataclass(frozen=True)
class ColumnStats:
    """The statistics of one column. The defaults are those of no rows.

    `levels` are in the order met, under keys that sort them, and stop at one more than `most`.
    `kinds` maps "number" or "factor" to the name of a Python type seen, for messages.
    """

    kinds: dict[str, str] = field(default_factory=dict)
    stored: str = ""  # the kind of the dtype
    fault: str = ""  # an error message, which `is_number` raises
    has_gaps: bool = False
    levels: dict[Any, Level] = field(default_factory=dict)
    most: int = 0
    is_infinite: bool = False
    is_binary: bool = True
    mean: Mean = field(default_factory=Mean)
    origin: str | None = None  # TEXT or TIMES, for a factor that no categorical type declares

    def __add__(self, other: ColumnStats) -> ColumnStats:
        most, levels = max(self.most, other.most), self.levels
        if len(levels) <= most and not other.levels.keys() <= levels.keys():
            levels = levels | {key: v for key, v in other.levels.items() if key not in levels}
        return ColumnStats(
            other.kinds | self.kinds,
            self.stored or other.stored,
            self.fault or other.fault,
            self.has_gaps or other.has_gaps,
            levels,
            most,
            self.is_infinite or other.is_infinite,
            self.is_binary and other.is_binary,
            self.mean + other.mean,
            self.origin or other.origin,
        )

    def is_number(self, name: str) -> bool:
        if self.fault:
            raise ValueError(self.fault)
        if len(self.kinds) > 1:
            raise mixed_column(name, self.kinds.values())
        return "factor" not in self.kinds


@dataclass(frozen=True)
class TableStats:
    """The number and total weight of the training rows, and the statistics of each predictor."""

    rows: int
    weight: float
    columns: dict[str, ColumnStats]

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, rows: TrainingRows, formula: Formula, missing: str) -> TableStats:
        weight = rows.frequencies() if missing == "indicator" else None
        columns = {
            name: _summarise(name, rows, formula.factor_options, weight)
            for name in formula.variables
        }
        for name in formula.exact_variables:
            if rows.count and columns[name].kinds.keys() == {"number"}:
                size = np.abs(read_numbers(name, rows.series(name)), dtype=np.float64)
                if ((size >= 2**53) & (size < 1e20)).any():
                    columns[name] = ColumnStats(fault=_TOO_LONG.format(name))
        total = rows.count if rows.weight is None else rows.weight.sum()
        return cls(rows.count, float(total), columns)

    def __add__(self, other: TableStats) -> TableStats:
        columns = {name: own + other.columns[name] for name, own in self.columns.items()}
        return TableStats(self.rows + other.rows, self.weight + other.weight, columns)


def levels_of(name: str, series: pd.Series, most: int) -> ColumnStats:
    """The statistics of a column taken as a factor, with up to one more than `most` levels."""
    try:
        kinds = _find_kinds(name, series)
        codes, distinct = factorize(name, series)
    except ValueError as error:
        return ColumnStats(fault=str(error))
    keys: Sequence[Any]
    if isinstance(series.dtype, pd.CategoricalDtype):
        used = used_codes(codes, len(distinct))[: most + 1]
        keys, levels = used.tolist(), as_levels(distinct[used])
        origin = None if is_declared(series.dtype) else str(series.cat.categories.name)
    else:
        keys = levels = as_levels(distinct[: most + 1])
        origin = TEXT if "factor" in kinds else None
    has_gaps = bool(codes.min(initial=0) < 0)
    found = dict(zip(keys, levels, strict=True))
    return ColumnStats(kinds, series.dtype.kind, "", has_gaps, found, most, origin=origin)


def _summarise(
    name: str, rows: TrainingRows, factors: Collection[str], weight: Floats | None
) -> ColumnStats:
    """The statistics of one predictor. `weight` is given only if its mean is wanted."""
    if not rows.count:
        return ColumnStats()
    column = rows.scan.columns[name]
    if name in rows.scan.finite and name not in factors and weight is None:
        x = column.to_numpy()
        is_binary = x[rows.used.argmax()] in (0, 1) and _is_binary(x[rows.used])
        return ColumnStats({"number": ""}, column.dtype.kind, is_binary=is_binary)
    series = rows.series(name)
    try:
        kinds = {} if name in factors else _find_kinds(name, series)
    except ValueError as error:
        return ColumnStats(fault=str(error))
    if name in factors or "factor" in kinds:
        return levels_of(name, series, limits.LEVELS)
    x = read_numbers(name, series)
    has_gaps = is_infinite = False
    if name not in rows.scan.finite and not np.isfinite(x).all():
        known = ~np.isnan(x)
        has_gaps, is_infinite = not known.all(), bool(np.isinf(x).any())
        x, weight = x[known], None if weight is None else weight[known]
    return ColumnStats(
        kinds,
        series.dtype.kind,
        has_gaps=has_gaps,
        is_infinite=is_infinite,
        is_binary=not len(x) or (x[0] in (0, 1) and _is_binary(x)),
        mean=Mean() if weight is None else Mean.of(x, weight),
    )


def _find_kinds(name: str, series: pd.Series) -> dict[str, str]:
    """Whether the column is a number or a factor: by its dtype, or else by its known values."""
    kind = kind_of(name, series)
    if series.dtype.kind in "biuf" or isinstance(
        series.dtype, pd.CategoricalDtype | pd.StringDtype
    ):
        return {kind: ""}
    known = ~is_missing(series)
    return {kind: type(series.iloc[int(known.argmax())]).__name__} if known.any() else {}


def _is_binary(x: Floats) -> bool:
    return bool(np.all((x == 0) | (x == 1)))
