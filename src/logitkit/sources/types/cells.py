"""Converting cells of text to values, once the type of their column is known."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from logitkit.sources.options import MISSING, ReadOptions
from logitkit.sources.types.levels import Column, normalise_cells, null_out
from logitkit.sources.types.numbers import parse_floats, plain_floats

# From any cells of a column of known type, to their numbers or their clean text.
CellReader: TypeAlias = Callable[[pa.Array], Any]

EXACT_INTEGERS = 2.0**53


def tidy_cells(cells: pa.Array, options: ReadOptions) -> pa.Array:
    """Trim the cells, and make null of those that spell a missing value."""
    missing = MISSING if options.na is None else spellings(options.na)
    # Fixed-width exports pad their values with NULs.
    return null_out(pc.utf8_trim_whitespace(pc.utf8_rtrim(cells, "\0")), ["", *missing])


def clean_text(options: ReadOptions, cells: pa.Array) -> pa.Array:
    return normalise_cells(tidy_cells(cells, options))


def numbers_in(options: ReadOptions, mark: str | None, cells: pa.Array) -> NDArray[Any]:
    """The values of cells that are known to be numerals, or to be integers if there is no mark."""
    cells = tidy_cells(cells, options)
    values = plain_integers(cells) if mark is None else parse_floats(cells, mark)
    if values is None:
        raise ValueError("The data changed while they were being read.")
    return without_sentinels(values, options)


def narrow_to_integers(values: NDArray[np.float64]) -> NDArray[Any]:
    """The values as int64 if all are whole numbers, and otherwise as they are."""
    for part in (values[:64], values):
        if not ((np.abs(part) < EXACT_INTEGERS) & (part == np.trunc(part))).all():
            return values
    return values.astype(np.int64)


def without_sentinels(values: Column, options: ReadOptions) -> NDArray[np.float64]:
    """The values, with NaN for numbers listed under `na`, however written (-999, -999.0)."""
    numbers = np.asarray(values)
    for sentinel in sentinels(options.na or ()):
        if (absent := numbers == sentinel).any():
            numbers = np.where(absent, np.nan, numbers)
    return numbers


@cache
def sentinels(na: tuple[str, ...]) -> tuple[float, ...]:
    """The numbers among these spellings of missing."""
    found = (plain_floats(pa.array([spelling])) for spelling in na if spelling)
    return tuple(float(own[0]) for own in found if own is not None and not np.isnan(own[0]))


@cache
def spellings(na: tuple[str, ...]) -> tuple[str, ...]:
    """These spellings of missing, and other ways to write the whole numbers among them."""
    whole = [f"{value:.0f}" for value in sentinels(na) if value.is_integer()]
    endings = ["", *(mark + "0" * digits for mark in ".," for digits in (1, 2))]
    return (*na, *(number + ending for number in whole for ending in endings))


def plain_integers(cells: pa.Array) -> NDArray[np.int64] | None:
    try:
        return np.asarray(pc.cast(cells, pa.int64()).to_numpy())
    except pa.ArrowInvalid:
        return None
