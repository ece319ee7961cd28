"""Numerals that label groups, levels or classes, of which no two may become one number."""

from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from logitkit.sources.types.cells import EXACT_INTEGERS
from logitkit.sources.types.levels import DictionaryColumn, match_cells
from logitkit.sources.types.numbers import CODE, parse_floats, plain_floats

_WHOLE = r"[-+]?[0-9]+(\.0*)?"


def is_lossy(series: "pd.Series[Any]") -> bool:
    """Whether some of these integers or decimals are too long for a float."""
    if series.dtype.kind in "iu":
        return bool(series.count()) and max(-int(series.min()), int(series.max())) >= 2**53
    return series.dtype.kind == "O" and any(map(_is_lossy, series.dropna().unique()))


def _is_lossy(value: object) -> bool:
    if isinstance(value, Decimal):
        return value.is_finite() and (abs(value) >= 2**53 or Decimal(repr(float(value))) != value)
    return isinstance(value, int | np.integer) and abs(int(value)) >= 2**53


def are_digits(cells: pa.Array) -> bool:
    """Whether every cell is null or digits without a leading zero. This takes no regex."""
    if pc.ascii_is_decimal(cells).false_count:
        return False
    is_long = pc.greater(pc.binary_length(cells), 1)
    return not is_long.true_count or not pc.and_(is_long, pc.starts_with(cells, "0")).true_count


def numeric_labels(cells: pa.Array, mark: str) -> NDArray[np.float64] | None:
    """The values of tidy numerals, unless a spelling such as 007, 3.10 or 5% says more."""
    if mark == ",":
        if pc.match_substring(cells, ".").true_count:
            return None
        cells = pc.replace_substring(cells, ",", ".")
    return None if pc.match_substring_regex(cells, CODE).true_count else plain_floats(cells)


def are_long_integers(cells: pa.Array, values: NDArray[np.float64]) -> bool:
    present = cells.drop_null()
    return bool((np.abs(values) >= EXACT_INTEGERS).any() and match_cells(present, _WHOLE).all())


def exact_integers(column: DictionaryColumn) -> pd.Categorical:
    """Whole numbers of any length, as sorted levels."""
    spellings = pc.unique(column.values).drop_null()
    numbers = [int(cell.partition(".")[0]) for cell in spellings.to_pylist()]
    levels: pd.Index[Any] = pd.Index(sorted(set(numbers)))
    rank = np.append(levels.get_indexer(pd.Index(numbers, dtype=levels.dtype)), -1)
    entries = pc.index_in(column.values, value_set=spellings).fill_null(-1).to_numpy()
    return pd.Categorical.from_codes(rank[entries][column.codes], levels)


def same_number(cells: pa.Array, values: NDArray[np.float64]) -> list[str]:
    """The spellings of the first number that has several, if any has."""
    known = ~np.isnan(values)
    if pc.count_distinct(cells.filter(known)).as_py() == len(np.unique(values[known])):
        return []
    spellings = pd.Series(cells.to_numpy(zero_copy_only=False), values)[known].drop_duplicates()
    return sorted(spellings[spellings.index[spellings.index.duplicated()].min()])


def in_numeric_order(column: pd.Categorical, mark: str) -> pd.Categorical:
    """Sort levels that are all numerals by their values, so that 9.50 comes before 10.50."""
    values = parse_floats(pa.array(column.categories.tolist(), pa.large_string()), mark)
    if values is None:
        return column
    return column.reorder_categories(column.categories[np.argsort(values, kind="stable")])
