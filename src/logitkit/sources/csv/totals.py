"""Finding a row of sums near the end of a table of text, so that it is not taken for data.

The last rows are always looked at. Only if one of them is large enough to be a sum is the table
read again and added up, so ordinary files pay almost nothing.
"""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from logitkit.arrays import Floats
from logitkit.sources.options import ReadOptions
from logitkit.sources.types.cells import (
    NUMERAL,
    find_marks,
    parse_floats,
    tidy_cells,
    without_sentinels,
)
from logitkit.sources.types.levels import match_cells

TAIL_ROWS = 200
# Rows with numbers that may follow the sums, and rows such as means that may come before them.
_FOLLOWING, _PRECEDING = 10, 3
_MOST_COLUMNS = 60
# Sums are often rounded, or are sums of values that were rounded afterwards.
_TOLERANCE = 0.01
# The odds against chance at which a row is taken for sums.
_ODDS = 1e3
_LABEL = re.compile(r"(grand |sub)?(totals?|sum|summe|gesamt|totale?|合计|合計|总计)\s*:?", re.I)


class Totals(NamedTuple):
    """Where a row of sums lies."""

    from_end: int
    """1 for the last row."""
    footer: int
    """How many rows lie below the data, this one among them."""


def find_totals(
    tail: pa.Table,
    read_all: Callable[[], Iterable[pa.Table]] | None,
    options: ReadOptions,
    usual_mark: str,
) -> Totals | None:
    """A row that holds the sums of the rows above it, or else a last one that is called a total.

    Args:
        tail: The last rows, as text.
        read_all: Reads all the rows again. None if the tail is the whole table.
        usual_mark: The decimal mark, unless the options or the numbers show another.
    """
    step = -(-tail.num_columns // _MOST_COLUMNS)
    columns = sorted({*range(0, tail.num_columns, step), tail.num_columns - 1})
    cells = _flatten(tail.select(columns), options)
    marks = find_marks(cells)
    mark = options.decimal or (marks.pop() if len(marks) == 1 else usual_mark)
    values = _parse(cells, mark, options).reshape(len(columns), -1).T
    # Notes may hold numbers too, so the mostly empty rows at the end do not count as rows.
    filled = np.asarray(cells.is_valid()).reshape(len(columns), -1).sum(axis=0)
    last_full = int(np.flatnonzero(2 * filled > filled.max()).max(initial=0))
    numeric = np.flatnonzero(~np.isnan(values).all(axis=1))
    data, notes = numeric[numeric <= last_full][-_FOLLOWING - 1 :], numeric[numeric > last_full]
    rows = sorted(
        {*data.tolist(), *notes[: _PRECEDING + 1].tolist(), *numeric[-_FOLLOWING - 1 :].tolist()}
    )
    candidates = [row for row in rows if row >= 2 and _is_large(values[:row], values[row])]
    earlier = np.zeros(len(columns))
    if candidates and read_all:
        for batch in read_all():
            numbers = _parse(_flatten(batch.select(columns), options), mark, options)
            earlier += np.nansum(numbers.reshape(len(columns), -1), axis=1)
        earlier -= np.nansum(values, axis=0)
    for row in candidates:
        # Sums are seldom followed by more numbers, and often lack a label or have a new one.
        needed = _ODDS * 3 ** int((data > row).sum())
        needed /= 30 if _stands_apart(tail.select(columns), values, row) else 1
        for end in range(row, max(row - _PRECEDING, 2) - 1, -1):
            if _odds(values[:end], earlier, values[row]) >= needed * (1 if end == row else _ODDS):
                return Totals(len(tail) - row, len(tail) - end)
    last = rows[-1] if rows else len(tail) - 1
    for row in sorted({last_full, *notes[:1].tolist(), last, len(tail) - 1}):
        if row >= 2 and _is_called_total(tail, row):
            return Totals(len(tail) - row, len(tail) - row)
    return None


def _flatten(table: pa.Table, options: ReadOptions) -> pa.Array:
    chunks = [chunk for column in table.columns for chunk in column.chunks]
    return tidy_cells(pa.concat_arrays(chunks), options)


def _parse(cells: pa.Array, mark: str, options: ReadOptions) -> Floats:
    """The numbers, with NaN for anything else."""
    values = parse_floats(pc.if_else(match_cells(cells, NUMERAL[mark]), cells, None), mark)
    if values is None:
        return np.full(len(cells), np.nan)
    # Beyond this, sums and odds could overflow.
    return without_sentinels(np.where(np.abs(values) < 1e100, values, np.nan), options)


def _is_large(above: Floats, row: Floats) -> bool:
    """Whether a quarter of the row's numbers could be sums of these rows and of earlier ones."""
    above, size = np.nan_to_num(above), np.abs(row)
    largest = np.abs(above).max(axis=0)
    least = np.where(_is_signed(above), 2 * largest, 0.5 * np.abs(above.sum(axis=0)))
    is_sum = _are_close(row, above.sum(axis=0)) & (largest > 0)
    large = is_sum | ((size >= least) & (size > largest))
    return bool(4 * large.sum() >= (~np.isnan(row)).sum())


def _stands_apart(tail: pa.Table, values: Floats, row: int) -> bool:
    """Whether the row leaves a full column empty, or has a new word among few levels."""
    for column, numbers in zip(tail.columns, values.T, strict=True):
        above, cell = set(column[:row].to_pylist()), column[row].as_py()
        is_new = np.isnan(numbers[row]) and cell not in above
        if is_new and (cell is None or 2 * len(above) <= row):
            return True
    return False


def _is_signed(values: Floats) -> NDArray[np.bool_]:
    return np.asarray((values > 0).any(axis=0) & (values < 0).any(axis=0))


def _are_close(written: Floats, sums: Floats) -> NDArray[np.bool_]:
    rounding = np.select([written == np.round(written, d) for d in (0, 1)], [0.5, 0.05], 0.005)
    return np.asarray(np.abs(written - sums) <= np.maximum(rounding, _TOLERANCE * np.abs(sums)))


def _odds(above: Floats, earlier: Floats, row: Floats) -> float:
    """Rough odds against a row of data coming this close to the sums of the rows above it.

    A column counts for more the more digits agree, and the further the sum exceeds every value.
    So 1 below a single 1, or 3 below 1 and 2, counts for next to nothing.
    """
    above = np.nan_to_num(above)
    sums, largest = earlier + above.sum(axis=0), np.abs(above).max(axis=0)
    agrees = _are_close(row, sums)
    odds = (1 / 3) ** int((~agrees & ~np.isnan(row)).sum())
    for j in np.flatnonzero(agrees & (row != 0)):
        column, size = above[:, j], abs(row[j])
        # In a series that doubles, such as dilutions, every value is near the sum of those above.
        doubles = len(column) >= 5 and abs(2 * column[-1] - sums[j]) < 0.1 * abs(sums[j])
        if doubles or row[j] in column or (np.count_nonzero(column) < 2 and not earlier[j]):
            continue
        unit = _resolution(np.append(column, row[j]))
        precision = size / max(2 * abs(row[j] - sums[j]), unit)
        # Values of both signs have a sum of their own size, which many of them come close to.
        chance = 100 if _is_signed(column) else 1
        excess = min(max(size / max(largest[j], unit), 1), 100)
        odds = min(odds * max(precision * excess**3 / chance, 1), 1e100)
    return odds


def _resolution(values: Floats) -> float:
    """The greatest common divisor, to a millionth: 50 for doses of 100, 150 and 250."""
    if (largest := np.abs(values).max()) > 1e12:
        return float(largest / 1e12)
    return max(int(np.gcd.reduce(np.round(values * 1e6).astype(np.int64))), 1) / 1e6


def _is_called_total(tail: pa.Table, row: int) -> bool:
    """Whether the row starts with such a word, and no other row has it there."""
    for column in tail.itercolumns():
        if label := (column[row].as_py() or "").strip():
            return (
                bool(_LABEL.fullmatch(label)) and column.to_pylist().count(column[row].as_py()) == 1
            )
    return False
