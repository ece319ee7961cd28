"""Reading a column of text batch by batch, in little more memory than its values take."""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from logitkit.sources.options import LABELS, Demand
from logitkit.sources.types.cells import (
    DECIMAL_COMMAS,
    EXACT_INTEGERS,
    UNIT,
    narrow_to_integers,
    number_formats,
    parse_floats,
    plain_floats,
    without_sentinels,
)
from logitkit.sources.types.infer import Context, infer_type, note_formats
from logitkit.sources.types.levels import Column, DictionaryColumn, encode_cells

_SAMPLE = 1000


class NumberParser:
    """Parses a column's numbers batch by batch, so that their text need not be held.

    The first batch decides whether the column holds numbers. If a later one does not, `has_failed`
    is set, and the column must be read again. The parser then leaves all of it to `infer_type`.
    """

    def __init__(self, name: str, context: Context, demand: Demand) -> None:
        self.name, self.context, self.demand = name, context.of_column(name), demand
        self.infer = partial(infer_type, name, demand=demand, context=self.context)
        self.has_failed = False
        self.mark: str | None = None
        # A column that must have a unit goes to `infer_type`, which can tell where one is lacking.
        self._undecided = demand != "text" and (context.units or {}).get(name) != "%"
        self._plain = self._begun = False
        self._formats: dict[str, None] = {}

    def numbers(self, cells: pa.Array) -> NDArray[np.float64] | None:
        if self._undecided:
            self._choose_mark(self.context.tidy(cells[:_SAMPLE]))
        if self.mark:
            values = self._convert(cells, self.mark)
            if values is not None and not (np.abs(values) >= EXACT_INTEGERS).any():
                self._begun |= len(values) > 0
                return values
            self.mark, self.has_failed = None, self._begun
        return None

    def note_formats(self) -> None:
        if self.mark:
            note_formats(self.name, list(self._formats), self.mark, self.context)

    def _choose_mark(self, sample: pa.Array) -> None:
        self._undecided = False
        context = self.context
        if self.demand in LABELS:
            self.mark = "."
            return
        points = context.point_is_usual and "," not in context.marks
        # The common case spares a wide table some patterns per column.
        common = points and not context.options.decimal and plain_floats(sample) is not None
        self.mark = next(iter(context.marks), None) if common else context.mark(sample)
        if not self.mark and points:
            # Only plain numbers follow from this; a comma further down calls for a second look.
            self.mark, self._plain = ".", True
        self._formats = dict.fromkeys(number_formats(sample, self.mark) if self.mark else [])

    def _convert(self, cells: pa.Array, mark: str) -> NDArray[np.float64] | None:
        if self.demand in LABELS:
            # Only bare digits are sure to have one spelling for each number, in every batch.
            is_bare = _are_digits(cells) or _are_digits(cells := self.context.tidy(cells))
            return plain_floats(cells) if is_bare else None
        if mark == "." and (values := plain_floats(cells)) is not None:
            return values
        cells = self.context.tidy(cells)
        values = plain_floats(cells, mark)
        if values is not None:
            if mark == "," and pc.match_substring(cells, ",").true_count:
                self._formats[DECIMAL_COMMAS] = None
            return values
        if self._plain or pc.match_substring_regex(cells, UNIT).true_count:
            return None
        self._formats |= dict.fromkeys(number_formats(cells, mark))
        return parse_floats(cells, mark)


class ColumnReader:
    """Collects one whole column."""

    def __init__(self, parser: NumberParser, rows: int) -> None:
        """`rows` is an estimate; room that is never filled takes no memory."""
        self.parser = parser
        self._numbers = np.empty(rows)
        self._filled = 0
        self._text: list[pa.DictionaryArray] = []

    def add(self, cells: pa.Array) -> None:
        if (values := self.parser.numbers(cells)) is not None:
            start, self._filled = self._filled, self._filled + len(values)
            if self._filled > len(self._numbers):
                self._numbers.resize(self._filled * 5 // 4, refcheck=False)
            self._numbers[start : self._filled] = values
        elif not self.parser.has_failed:
            self._text.append(encode_cells(cells))

    def finish(self) -> Column:
        parser = self.parser
        if not parser.mark:
            return parser.infer(DictionaryColumn.join(self._text))[0]
        parser.note_formats()
        self._numbers.resize(self._filled, refcheck=False)
        return narrow_to_integers(without_sentinels(self._numbers, parser.context.options))


def _are_digits(cells: pa.Array) -> bool:
    """Whether every cell is null or digits without a leading zero. This takes no regex."""
    if pc.ascii_is_decimal(cells).false_count:
        return False
    is_long = pc.greater(pc.binary_length(cells), 1)
    return not is_long.true_count or not pc.and_(is_long, pc.starts_with(cells, "0")).true_count
