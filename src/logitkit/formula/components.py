"""Evaluation of a schema's components on a frame, with counts of the rows where that fails."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from logitkit.arrays import Flags, Floats, Integers
from logitkit.formula.expressions import Expression, columns_of, evaluate, plain_column
from logitkit.formula.frames import as_levels, factorize, read_numbers, used_codes
from logitkit.formula.levels import Level, match_levels
from logitkit.formula.schema import Component, Factor, Numeric, Schema, Variable

Cause: TypeAlias = Literal["missing", "unseen level", "not finite", "undetermined", "no bin"]
_NOTES_PER_COLUMN = 5
_FEW_LEVELS = 256


@dataclass(frozen=True)
class Unscorable:
    """How many rows one column, or a term computed from it, leaves unscored, and why.

    `example` is the first unseen level, or "inf" or "NaN". A row can count under several columns.
    """

    column: str
    cause: Cause
    count: int
    example: Level | None = None

    def __str__(self) -> str:
        rows = f"{self.count:,} row{'' if self.count == 1 else 's'}"
        if self.cause == "missing":
            return f"{self.column!r} is missing in {rows}"
        if self.cause == "unseen level":
            return f"{self.column!r} has an unseen level, such as {self.example!r}, in {rows}"
        if self.cause == "no bin":
            return f"{self.column!r} in {rows}, such as {self.example}"
        if self.cause == "undetermined":
            return (
                f"the fit cannot determine {rows}, since the training rows had no such combination "
                f"of {self.column} (an empty cell, or a collinearity that these rows break)"
            )
        return f"{self.column!r} is not finite ({self.example}) in {rows}"


class NotFinite(ValueError):
    """A term is infinite or NaN in some training rows."""


def add_counts(partitions: Iterable[Iterable[Unscorable]]) -> list[Unscorable]:
    """Add the counts of several partitions by column and cause, keeping the first example."""
    totals: dict[tuple[str, Cause], Unscorable] = {}
    for counts in partitions:
        for own in counts:
            first = totals.get(key := (own.column, own.cause))
            totals[key] = own if first is None else replace(first, count=first.count + own.count)
    return list(totals.values())


def unseen_note(unseen: Sequence[Unscorable]) -> str:
    """Sentences on the values that were scored though training had none like them."""
    openings = {
        "unseen level": "New levels were scored with an effect of zero, as the penalty implies",
        "no bin": "Values that are in no bin were scored as neutral",
    }
    counts = {cause: [str(own) for own in unseen if own.cause == cause] for cause in openings}
    return " ".join(f"{openings[cause]}: {'; '.join(own)}." for cause, own in counts.items() if own)


def require_finite(schema: Schema, partitions: Iterable[Iterable[Unscorable]]) -> None:
    """Raise `NotFinite` for the first term of the formula that failed in any partition."""
    if found := add_counts(partitions):
        names = [*(c.name for c in schema.components), *map(schema.term_name, schema.codings)]
        place = {name: position for position, name in enumerate(dict.fromkeys(names))}
        raise NotFinite(f"The term {min(found, key=lambda own: place.get(own.column, -1))}.")


class ComponentValues:
    """Evaluates components on some rows, given the `columns` that they read.

    In the factors named by `open_factors`, an unseen level takes the position after the last
    level. Its rows stay scorable, and are counted in `unseen`, as are those that `woe` has no bin
    for.
    """

    def __init__(
        self,
        n_rows: int,
        variables: Mapping[str, Variable],
        columns: Mapping[str, pd.Series],
        open_factors: Collection[str] = (),
    ) -> None:
        self._variables, self._open_factors = variables, open_factors
        self.unseen: list[Unscorable] = []
        self.scorable: Flags = np.ones(n_rows, dtype=bool)
        self.unscorable: list[Unscorable] = []
        self.notes: list[str] = []
        self._values: dict[str, NDArray[Any]] = {}
        self._filled: dict[str, Flags] = {}
        self._examples: dict[str, Level] = {}  # an unseen level of each binned factor
        self._bad: dict[str, Flags] = {}
        for name, series in columns.items():
            read = self._read_numbers if variables[name].kind == "number" else self._read_codes
            self._values[name] = read(variables[name], series)

    def evaluate(self, expression: Expression) -> Floats:
        return np.broadcast_to(evaluate(expression, self._leaf), self.scorable.shape)

    def compute(self, component: Component) -> NDArray[Any]:
        """A factor's codes, or rows by columns of numbers; arbitrary on unscorable rows."""
        name = plain_column(component.expression)
        if isinstance(component, Factor):
            return self._compute_codes(component) if name is None else self._values[name]
        if component.woe is not None:
            return component.woe.values[self.locate(component), None]
        if name is not None and component.basis is None:
            return self._leaf(component.expression)[:, None]
        x = self.evaluate(component.expression)
        self.check_finite(component.name, x, self._readable(component))
        x = x if self.scorable.all() else np.where(np.isfinite(x), x, 0.0)
        if component.basis is None:
            return x[:, None]
        with np.errstate(all="ignore"):
            columns = component.basis.apply(x)
        self.check_finite(component.name, np.abs(columns).max(axis=1), self._readable(component))
        return columns

    def read_with_gaps(self, name: str) -> Floats:
        """A number, or the positions of a factor's levels, with NaN for a gap."""
        variable, x = self._variables[name], self._values[name].astype(np.float64, copy=False)
        if variable.kind == "factor":
            size = len(variable.levels)
            is_gap = (x < 0) | ((x == size) & variable.missing_level)
            return np.where(is_gap, np.nan, np.minimum(x, size))
        return x if variable.fill is None else np.where(self._filled[name], np.nan, x)

    def locate(self, component: Numeric) -> Integers:
        """The position of each row's bin in a term of `woe`."""
        woe, name = component.woe, component.expression[1]
        assert woe is not None
        x, levels = self.read_with_gaps(name), self._variables[name].levels
        places = woe.locate(x, levels)
        if (is_neutral := (places == woe.size) & self._readable(component)).any():
            first = x[is_neutral.argmax()]
            example = "a gap" if np.isnan(first) else f"{first:.15g}"
            if levels and not np.isnan(first):
                example = repr([*levels, self._examples.get(name)][int(first)])
            self.unseen.append(Unscorable(name, "no bin", int(is_neutral.sum()), example))
        return places

    def check_products(self, schema: Schema, values: Mapping[int, NDArray[Any]]) -> None:
        """Reject the rows in which an interaction of finite numbers overflows."""
        for coding in schema.codings:
            numbers = [i for i in coding.members if isinstance(schema.components[i], Numeric)]
            if len(numbers) > 1:
                sizes = [np.abs(values[i], dtype=np.float64).max(axis=1) for i in numbers]
                with np.errstate(all="ignore"):
                    largest = np.prod(sizes, axis=0)
                self.check_finite(schema.term_name(coding), largest, self.scorable)

    def _leaf(self, leaf: Expression) -> NDArray[Any]:
        variable, values = self._variables[leaf[1]], self._values[leaf[1]]
        if leaf[0] == "missing":
            return self._filled[variable.name]
        if leaf[0] == "is":
            return np.asarray(values == variable.levels.index(leaf[2]))
        if variable.kind == "factor":
            return np.asarray(np.array([*variable.levels, np.nan, np.nan], np.float64)[values])
        return values

    def _read_numbers(self, variable: Variable, series: pd.Series) -> NDArray[Any]:
        x = read_numbers(variable.name, series, binary=variable.binary)
        if variable.fill is not None:
            self._filled[variable.name] = np.isnan(x)
            x = np.where(np.isnan(x), np.float64(variable.fill), x)
        if x.dtype.kind == "f" and not (variable.is_binned or np.isfinite(x).all()):
            self._reject(variable.name, "missing", np.isnan(x))
            self._reject(variable.name, "not finite", np.isinf(x), "inf")
        return x

    def _read_codes(self, variable: Variable, series: pd.Series) -> Integers:
        codes, distinct = factorize(variable.name, series)
        # Matching is slow, and a partition may use few of a categorical's many levels.
        size = len(distinct)
        used = used_codes(codes, size) if size > _FEW_LEVELS else np.arange(size)
        values = as_levels(distinct[used] if len(used) < size else distinct)
        positions, recased = match_levels(values, variable.levels)
        # The last entry serves the code -1 of a missing value.
        gap = len(variable.levels) if variable.missing_level else -1
        by_code = np.full(size + 1, gap, dtype=np.int32)
        by_code[used] = positions
        matched = by_code[codes]
        if matched.min(initial=0) < 0:
            if not variable.is_binned:
                self._reject(variable.name, "missing", (matched < 0) & (codes < 0))
            if (unseen := (matched < 0) & (codes >= 0)).any():
                example = values[used.searchsorted(codes[unseen.argmax()])]
                self._count_unseen(variable.name, unseen, example)
                matched[unseen] = len(variable.levels) + variable.missing_level
        seen = used.searchsorted(used_codes(codes, size)).tolist() if recased else []
        if present := [i for i in seen if i in recased]:
            pairs = [f"{values[i]!r} as {recased[i]!r}" for i in present[:_NOTES_PER_COLUMN]]
            more = f" and {len(present) - len(pairs):,} more" if len(present) > len(pairs) else ""
            self.notes.append(
                f"In column {variable.name!r}, levels that differ only in letter case were "
                f"matched: {', '.join(pairs)}{more}."
            )
        return matched

    def _compute_codes(self, factor: Factor) -> Integers:
        x = self.evaluate(factor.expression)
        readable = self._readable(factor)
        self.check_finite(factor.name, x, readable)
        codes = pd.Index(np.array(factor.levels, dtype=np.float64)).get_indexer(pd.Index(x))
        if (unseen := (codes < 0) & np.isfinite(x) & readable).any():
            self._count_unseen(factor.name, unseen, float(x[unseen.argmax()]))
            codes[unseen] = len(factor.levels)
        return codes

    def _count_unseen(self, name: str, rows: Flags, example: Level) -> None:
        if name in self._variables and self._variables[name].is_binned:
            self._examples[name] = example
        elif name in self._open_factors:
            self.unseen.append(Unscorable(name, "unseen level", int(rows.sum()), example))
        else:
            self._reject(name, "unseen level", rows, example)

    def _readable(self, component: Component) -> Flags:
        """The rows not yet counted against this component or a column that it reads."""
        readable = np.ones_like(self.scorable)
        for name in (component.name, *columns_of(component.expression)):
            if name in self._bad:
                readable &= ~self._bad[name]
        return readable

    def check_finite(self, name: str, x: Floats, among: Flags) -> None:
        if (bad := among & ~np.isfinite(x)).any():
            self._reject(name, "not finite", bad, "NaN" if np.isnan(x[bad.argmax()]) else "inf")

    def _reject(self, name: str, cause: Cause, rows: Flags, example: Level | None = None) -> None:
        if count := int(np.count_nonzero(rows)):
            self.unscorable.append(Unscorable(name, cause, count, example))
            self._bad[name] = rows | self._bad.get(name, False)
            self.scorable &= ~rows
