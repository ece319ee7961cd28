"""Finding a frame's columns by name, and reading them as numbers or as a factor's codes."""

import difflib
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence
from contextlib import suppress
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from logitkit.arrays import Flags, Integers
from logitkit.formula.levels import Level, as_level, as_number
from logitkit.messages import mention, quote_all
from logitkit.sources.types.levels import is_blank
from logitkit.sources.types.non_factors import make_dates_error
from logitkit.sources.types.typed import classify


def suggest(name: str, known: Collection[str]) -> str:
    """A sentence that offers the known names closest to a mistyped one, or an empty string."""
    folded = {other.casefold(): other for other in known}
    near = difflib.get_close_matches(name.casefold()[:200], folded)
    return f" Did you mean {' or '.join(repr(folded[n]) for n in near)}?" if near else ""


def unknown_column(name: str, columns: Collection[str]) -> ValueError:
    """The error for a name in a formula that is not among these columns."""
    hint = suggest(name, columns)
    if not hint and len(columns) <= 2:
        hint = f" It has only {quote_all(columns)}. " + mention(
            "If it is a text file with more columns, pass its {separator}.", separator=...
        )
    return ValueError(f"The data has no column {name!r}." + hint)


def duplicate_column(name: str) -> ValueError:
    return ValueError(f"The data has duplicate columns named {name!r}. Rename or drop one.")


def match_columns(
    names: Collection[str], columns: Iterable[Hashable]
) -> tuple[dict[str, Hashable], list[str]]:
    """The label in `columns` for each of a model's `names`, and notes on inexact matches.

    A label that differs from exactly one name only in letter case stands in for it. A name
    that is absent or duplicated raises a ValueError.
    """
    labels: dict[str, list[Hashable]] = defaultdict(list)
    folded: dict[str, list[Hashable]] = defaultdict(list)
    for label in columns:
        labels[str(label)].append(label)
        folded[str(label).casefold()].append(label)
    spellings = Counter(name.casefold() for name in names)
    found, notes = {}, []
    for name in names:
        candidates = labels.get(name, [])
        if len(candidates) > 1:
            raise duplicate_column(name)
        if not candidates:
            candidates = folded[name.casefold()]
            if len(candidates) != 1 or spellings[name.casefold()] > 1:
                hint = suggest(name, labels.keys() - set(names))
                raise ValueError(f"The data has no column {name!r}.{hint}")
            notes.append(
                f"Column {candidates[0]!r} was read as {name!r}, which differs only in letter case."
            )
        found[name] = candidates[0]
    return found, notes


def select(frame: pd.DataFrame, names: Sequence[str]) -> tuple[dict[str, pd.Series], list[str]]:
    labels, notes = match_columns(dict.fromkeys(names), frame.columns)
    return {name: frame[label] for name, label in labels.items()}, notes


def complete_cases(frame: pd.DataFrame, names: Sequence[str]) -> tuple[Flags, dict[str, int]]:
    """Which rows have a value in all these columns, and the count missing in each that has gaps."""
    return Scan(frame, names).complete(names, np.ones(len(frame), dtype=bool))


class Scan:
    """Some columns of a frame, by name. `finite` names those of numbers with no NaN or infinity."""

    def __init__(self, frame: pd.DataFrame, names: Sequence[str]) -> None:
        self.columns = select(frame, names)[0]
        self.finite = {name for name, series in self.columns.items() if _is_finite(series)}

    def complete(self, names: Sequence[str], among: Flags) -> tuple[Flags, dict[str, int]]:
        """Like `complete_cases`, for the rows marked in `among`."""
        complete, counts = among.copy(), {}
        for name in names:
            if name not in self.finite:
                gaps = among & is_missing(self.columns[name])
                if count := int(np.count_nonzero(gaps)):
                    counts[name] = count
                    complete &= ~gaps
        return complete, counts


def _is_finite(series: pd.Series) -> bool:
    kind = series.dtype.kind if isinstance(series.dtype, np.dtype) else "O"
    return kind in "biu" or (kind == "f" and bool(np.isfinite(series.to_numpy()).all()))


def is_missing(series: pd.Series) -> Flags:
    if series.dtype.kind == "f":
        # Arrow-backed columns hold NaN apart from null, and `isna` sees only the latter.
        return np.asarray(np.isnan(read_numbers("", series)))
    if series.dtype.kind in "OU":
        # A column that cannot be coded is refused later, by name.
        with suppress(ValueError):
            return factorize("", series)[0] < 0
    return series.isna().to_numpy(dtype=bool)


def kind_of(name: str, series: pd.Series) -> Literal["number", "factor"]:
    """How a formula uses a column by default. Times and mixed values are refused."""
    kind = classify(series)
    if kind in ("mixed", "other", "time") and series.dtype.kind not in "mM":
        # Blank text among numbers, and NaT anywhere, are only gaps.
        series = series[~is_missing(series)].astype(object)
        kind = classify(series)
    if kind in ("number", "boolean", "empty"):
        return "number"
    if kind in ("categorical", "text"):
        return "factor"
    if kind == "time":
        raise make_dates_error(name, next(iter(series.dropna()), "NaT"))
    raise mixed_column(name, {type(value).__name__ for value in series.dropna()})


def mixed_column(name: str, types: Iterable[str]) -> ValueError:
    held = ", ".join(sorted(types))
    return ValueError(f"Column {name!r} must hold only numbers or only text, but holds {held}.")


def read_numbers(name: str, series: pd.Series, *, binary: bool = False) -> NDArray[Any]:
    """The column with NaN where it is missing; a NumPy column keeps its type and is not copied."""
    if series.dtype.kind in "biuf":
        if isinstance(series.dtype, np.dtype):
            return series.to_numpy()
        single = series.dtype.kind == "f" and getattr(series.dtype, "itemsize", 8) == 4
        return series.to_numpy(dtype=np.float32 if single else np.float64, na_value=np.nan)
    codes, values = read_codes(name, series)
    numbers = np.full(len(values) + 1, np.nan)
    for code in np.unique(codes[codes >= 0]):
        value = values[code]
        number = as_number(value, truth_words=binary) if isinstance(value, str) else value
        if number is None:
            raise ValueError(f"Column {name!r} must hold numbers, but holds {value!r}.")
        numbers[code] = float(number)
    return numbers[codes]


def read_codes(name: str, series: pd.Series) -> tuple[Integers, list[Level]]:
    """Each row's position among the column's distinct values, or -1 where it is missing."""
    codes, distinct = factorize(name, series)
    return codes, as_levels(distinct)


def factorize(name: str, series: pd.Series) -> tuple[Integers, pd.Index]:
    """`read_codes`, with the values left as pandas holds them. Blank text is missing."""
    if series.dtype.kind == "f":
        return pd.factorize(pd.Series(read_numbers(name, series), copy=False))
    if isinstance(series.dtype, pd.CategoricalDtype):
        codes, distinct = series.cat.codes.to_numpy(), series.cat.categories
    else:
        try:
            codes, distinct = pd.factorize(series)
        except (TypeError, NotImplementedError):
            raise ValueError(f"Column {name!r} must hold only numbers or only text.") from None
    if not (blank := is_blank(distinct)).any():
        return codes, distinct
    return np.append(np.where(blank, -1, np.cumsum(~blank) - 1), -1)[codes], distinct[~blank]


def used_codes(codes: Integers, count: int) -> Integers:
    """Those of the `count` codes that some row has."""
    is_used = np.zeros(count + 1, dtype=bool)
    is_used[codes] = True
    return np.flatnonzero(is_used[:-1])


def as_levels(values: pd.Index) -> list[Level]:
    if values.dtype == np.float32:
        # By way of the shortest digits, so that 0.1 is the same level at either precision.
        return [float(str(value)) for value in values.to_numpy()]
    if isinstance(values.dtype, pd.StringDtype):
        return list(map(str, values.to_numpy(dtype=object)))
    return [value if type(value) in (str, int) else as_level(value) for value in values.tolist()]
