"""Collecting a column of text batch by batch, in little more memory than its values take."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from logitkit.sources.columns import (
    EXACT_INTEGERS,
    Context,
    narrowed,
    note_habits,
    typed,
    without_sentinels,
)
from logitkit.sources.levels import Coded, encoded
from logitkit.sources.numerals import (
    DECIMAL_COMMAS,
    UNIT,
    comma_floats,
    floats,
    habits,
    plain_floats,
)
from logitkit.sources.table import Column, Demand

_SAMPLE = 1000


class ColumnReader:
    """Collects one column. Numbers are converted as they come, so their text is not held.

    That rests on a guess from the first batch. If a later one breaks it, `misjudged` is set, and
    the column must be read again with `guess=False`, which judges it whole.
    """

    def __init__(
        self, name: str, demand: Demand, context: Context, rows: int, guess: bool = True
    ) -> None:
        """`rows` is an estimate; room that is never filled takes no memory."""
        self.name, self.demand, self.context = name, demand, context
        self.misjudged = False
        self._undecided = guess and demand != "text"
        self._mark: str | None = None
        self._plain = False
        self._habits: list[str] = []
        self._numbers = np.empty(rows if self._undecided else 0)
        self._filled = 0
        self._text: list[pa.DictionaryArray] = []

    def add(self, cells: pa.Array) -> None:
        if self.misjudged:
            return
        if self._undecided:
            self._guess(self.context.tidy(cells[:_SAMPLE]))
        if self._mark:
            values = self._convert(cells, self._mark)
            if values is not None and not (np.abs(values) >= EXACT_INTEGERS).any():
                self._append(values)
                return
            self._mark, self.misjudged = None, self._filled > 0
        self._text.append(encoded(cells))

    def finish(self) -> Column:
        if not self._mark:
            return typed(self.name, Coded.join(self._text), self.demand, self.context)
        note_habits(self.name, self._habits, self.context)
        self._numbers.resize(self._filled, refcheck=False)
        return narrowed(without_sentinels(self._numbers, self.context.options))

    def _append(self, values: NDArray[np.float64]) -> None:
        start, self._filled = self._filled, self._filled + len(values)
        if self._filled > len(self._numbers):
            self._numbers.resize(self._filled * 5 // 4, refcheck=False)
        self._numbers[start : self._filled] = values

    def _guess(self, sample: pa.Array) -> None:
        self._undecided = False
        context = self.context
        points = context.point_is_usual and "," not in context.marks
        # The common case spares a wide table some patterns per column.
        common = points and not context.options.decimal and plain_floats(sample) is not None
        self._mark = next(iter(context.marks), None) if common else context.mark(sample)
        if not self._mark and points:
            # Only plain numbers follow from this; a comma further down calls for a second look.
            self._mark, self._plain = ".", True
        self._habits = habits(sample, self._mark) if self._mark else []

    def _convert(self, cells: pa.Array, mark: str) -> NDArray[np.float64] | None:
        if mark == "." and (values := plain_floats(cells)) is not None:
            return values
        cells = self.context.tidy(cells)
        values = plain_floats(cells) if mark == "." else comma_floats(cells)
        if values is not None:
            if mark == "," and pc.match_substring(cells, ",").true_count:
                self._habits.append(DECIMAL_COMMAS)
            return values
        if self._plain or pc.match_substring_regex(cells, UNIT).true_count:
            return None
        self._habits += habits(cells, mark)
        return floats(cells, mark)
