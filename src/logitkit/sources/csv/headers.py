"""Telling a row of names from a row of data, by comparing each cell with the column below it."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal, TypeAlias

from logitkit.sources.options import MISSING
from logitkit.sources.types.cells import NOT_FINITE, is_numeral

Cells: TypeAlias = Sequence[str]
# How a cell compares with its column:
#   name: a word above numbers      typical: a number like those below    odd: one unlike them
#   level: text that comes again    novel: text that does not, above text that repeats
Evidence: TypeAlias = Literal["name", "typical", "odd", "level", "novel", None]

_ALIKE: tuple[Evidence, ...] = ("typical", "level")
_UNLIKE: tuple[Evidence, ...] = ("odd", "novel")

# Not read as missing, but no sign of a header or of a column of text either.
_MISSING_SIGNS = rf"[-?.*]*|(?i:unknown|missing|none)|{NOT_FINITE}"
_MOST_COLUMNS = 200
_FEW_ROWS = 5
_YEARS = range(1800, 2101)


def is_header(row: Cells, below: Sequence[Cells]) -> bool:
    """Whether the row has words above most of the columns of numbers, which leaves no doubt."""
    found = _compare(row, below)
    return found.count("name") > found.count("typical") + found.count("odd")


def is_data(row: Cells, below: Sequence[Cells]) -> bool:
    """Whether nearly every cell is like those below it, which leaves no doubt."""
    found = _compare(row, below)
    alike, unlike = (sum(map(found.count, kinds)) for kinds in (_ALIKE, _UNLIKE))
    is_numbered = "level" not in found and _ascend(_numbers(row))
    return alike > 2 * unlike and "name" not in found and not is_numbered


def may_be_data(row: Cells, below: Sequence[Cells]) -> bool:
    """Whether there is too little reason to take the row for names."""
    found, numbers = _compare(row, below), _numbers(row)
    if "name" in found:
        # Items, doses and wavelengths as names come in order.
        is_alike = "typical" in found and sum(map(found.count, _ALIKE)) > found.count("name")
        return is_alike and ("level" in found or not _ascend(numbers))
    if not numbers:
        needed = max(found.count("novel"), 1) if len(below) >= _FEW_ROWS else len(found)
        return found.count("level") >= needed
    are_years = all(number in _YEARS for number in numbers) and len(set(numbers)) == len(numbers)
    steps = {b - a for a, b in pairwise(numbers)}
    are_counted = steps == {1} and len(below) >= _FEW_ROWS
    # Data hardly ever count up for so long. A run of years may skip one.
    if steps <= {1, 1 + are_years} and len(numbers) >= (3 if are_years else 10):
        return False
    stand_out = found.count("odd") > found.count("typical") or "novel" in found
    return "level" in found or not ((are_years or are_counted) and stand_out)


def holds_numbers(column: Cells) -> bool:
    """Whether most of the values in these trimmed cells are numerals."""
    values = [cell for cell in column if not may_be_missing(cell)]
    return 2 * sum(map(is_numeral, values)) > len(values)


def _compare(row: Cells, below: Sequence[Cells]) -> list[Evidence]:
    # Files that were joined repeat their header, which must not pass for a value in a column.
    others = [cells for cells in below if cells != row]
    return [
        _compare_cell(cell.strip(), [cells[i].strip() for cells in others if i < len(cells)])
        for i, cell in enumerate(row[:_MOST_COLUMNS])
    ]


def _compare_cell(cell: str, column: Cells) -> Evidence:
    if may_be_missing(cell):
        return None
    if cell in column:
        return "typical" if is_numeral(cell) else "level"
    if not holds_numbers(some := column[:: len(column) // 40 + 1]):
        # Dates and codes seldom come again, but their pattern does.
        pattern, patterns = _mask_digits(cell), [_mask_digits(other) for other in some]
        if pattern != cell and 2 * patterns.count(pattern) > len(patterns):
            return "level"
        return "novel" if 0 < 4 * len(set(column)) <= len(column) else None
    if not is_numeral(cell):
        return "name"
    return "odd" if _is_odd(cell, column) else "typical"


def _is_odd(numeral: str, column: Cells) -> bool:
    """Whether it is written as a whole number among fractions, or lies far from all the rest."""
    if numeral.isdigit() and not any(cell.lstrip("-").isdigit() for cell in column):
        return True
    values, own = _numbers(column), _numbers([numeral])
    if not (values and own):
        return False
    low, high = min(values), max(values)
    return not 2 * low - high <= own[0] <= 2 * high - low


def _mask_digits(cell: str) -> str:
    return re.sub(r"\d+", "#", cell)


def may_be_missing(cell: str) -> bool:
    """Whether a cell may stand for a missing value, with or without an option that says so."""
    return cell in MISSING or re.fullmatch(_MISSING_SIGNS, cell) is not None


def _numbers(cells: Cells) -> list[float]:
    """The numerals' rough values: any comma is taken for the decimal mark."""
    found = (re.search(r"-?\d*\.?\d+", c.replace(",", ".")) for c in cells if is_numeral(c))
    return [float(number[0]) for number in found if number]


def _ascend(numbers: Sequence[float]) -> bool:
    return len(numbers) > 1 and all(a < b for a, b in pairwise(numbers))
