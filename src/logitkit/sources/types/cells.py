"""Reading cells of text as missing values and as numbers.

Numbers may be written as people write them: 1234.5, 1,234.5, 1.234,5, 1 234,5, $12 and 12%.
A `mark` is the decimal mark, "." or ",". Cells are tidy once `tidy_cells` has trimmed them.
"""

import re
from collections.abc import Callable
from functools import cache
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from logitkit.sources.options import MISSING, ReadOptions
from logitkit.sources.types.levels import Column, match_cells, normalise_cells, null_out

# From any cells of a column of known type, to their numbers or their clean text.
CellReader: TypeAlias = Callable[[pa.Array], Any]

EXACT_INTEGERS = 2.0**53
_GAP = " \u00a0\u202f\u2009'\u2019"
_SPACE = "[ \u00a0\u202f]?"
_MINUS = "\u2212"
CURRENCY = "$€£¥₹"
DECIMAL_COMMAS = "decimal commas"
LEADING_ZEROS = "leading zeros (007 is 7)"
THOUSANDS = "thousands separators"
UNIT = f"[%{CURRENCY}]"
NOT_FINITE = "[+-]?(?i:inf|infinity|nan)"
# Found in a numeral whose spelling says more than its number does: 007, 3.10 or 2E1.
CODE = "^[-+]?0[0-9]|[.][0-9]*[1-9][0-9]*0$|[eE][0-9]"


def _numeral(mark: str) -> str:
    other = "," if mark == "." else "."
    grouped = rf"[1-9][0-9]{{0,2}}(?:[{other}{_GAP}][0-9]{{3}})+"
    lakhs = r"|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}" if mark == "." else ""
    digits = rf"(?:(?:[0-9]+|{grouped}{lakhs})(?:[{mark}][0-9]*)?|[{mark}][0-9]+)"
    money = f"[{CURRENCY}]"
    signed = f"[-+{_MINUS}]?"
    return (
        rf"{signed}{digits}(?:[eE][-+]?[0-9]+|{_SPACE}(?:%|{money}))?"
        rf"|(?:{signed}{money}{_SPACE}|{money}{_SPACE}{signed}){digits}"
    )


NUMERAL = {mark: _numeral(mark) for mark in ".,"}
_ANY_NUMERAL = re.compile("|".join(NUMERAL.values()))


def tidy_cells(cells: pa.Array, options: ReadOptions) -> pa.Array:
    """Trim the cells, and make null of those that spell a missing value."""
    missing = MISSING if options.na is None else spellings(options.na)
    # Fixed-width exports pad their values with NULs.
    return null_out(pc.utf8_trim_whitespace(pc.utf8_rtrim(cells, "\0")), ["", *missing])


def clean_text(options: ReadOptions, cells: pa.Array) -> pa.Array:
    return normalise_cells(tidy_cells(cells, options))


def read_numerals(options: ReadOptions, mark: str | None, cells: pa.Array) -> NDArray[Any]:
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


def is_numeral(cell: str) -> bool:
    return _ANY_NUMERAL.fullmatch(cell.strip()) is not None


def find_marks(cells: pa.Array) -> set[str]:
    """The decimal marks proved by cells that can be read in one way only, like 12,5."""
    point, comma = match_cells(cells, NUMERAL["."]), match_cells(cells, NUMERAL[","])
    return {mark for mark, only in ((".", point & ~comma), (",", comma & ~point)) if only.any()}


def plain_floats(cells: pa.Array, mark: str = ".") -> NDArray[np.float64] | None:
    """The correctly rounded values, if every cell is null or spelled as programs spell numbers."""
    if mark == ",":
        if pc.match_substring(cells, ".").true_count:
            return None
        cells = pc.replace_substring(cells, ",", ".")
    try:
        # A failing cast is slow, so let a column of words fail on a few cells.
        for cell in filter(None, cells[:8].to_pylist()):
            float(cell)
        return np.asarray(pc.cast(cells, pa.float64()).to_numpy(zero_copy_only=False))
    except ValueError:
        return None


def plain_integers(cells: pa.Array) -> NDArray[np.int64] | None:
    try:
        return np.asarray(pc.cast(cells, pa.int64()).to_numpy())
    except pa.ArrowInvalid:
        return None


def parse_floats(cells: pa.Array, mark: str) -> NDArray[np.float64] | None:
    """The values of trimmed cells under this decimal mark, if every one is null or a numeral."""
    if (values := plain_floats(cells, mark)) is not None:
        return values
    if match_cells(cells, f"{NUMERAL[mark]}|{NOT_FINITE}").sum() < len(cells) - cells.null_count:
        return None
    other = "," if mark == "." else "."
    cells = pc.replace_substring_regex(cells, f"[{other}{_GAP}{CURRENCY}]", "")
    for written, plain in ((mark, "."), (_MINUS, "-"), ("%", "e-2")):
        cells = pc.replace_substring(cells, written, plain)
    return plain_floats(cells)


def number_formats(cells: pa.Array, mark: str) -> list[str]:
    """The special formats among these numerals, each as words for a note."""
    if match_cells(cells, r"-?(0|[1-9][0-9]*)" + (r"(\.[0-9]+)?" if mark == "." else "")).all():
        return []
    signs = format_patterns(mark)
    return [form for form, sign in signs.items() if sign and match_cells(cells, sign).any()]


def format_patterns(mark: str) -> dict[str, str | None]:
    other = "," if mark == "." else "."
    return {
        DECIMAL_COMMAS: ".*,.*" if mark == "," else None,
        THOUSANDS: f".*[0-9][{other}{_GAP}][0-9].*",
        "a currency sign, which was left off": f".*[{CURRENCY}].*",
        "percent signs (12% is 0.12)": ".*%",
        LEADING_ZEROS: "0[0-9]+",
    }
