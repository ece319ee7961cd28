"""What every source of rows offers."""

import difflib
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from logitkit.sources.levels import case_variants, merged
from logitkit.sources.options import ReadOptions, check_width
from logitkit.sources.screening import why_unfit
from logitkit.sources.wording import listed, shown

Column: TypeAlias = "NDArray[Any] | pd.Categorical"
Demand: TypeAlias = Literal["text", "numbers"] | None

BATCH_CELLS = 250_000
# The name of an index that gives each row's position, from 0, in the file that it was taken from.
FILE_POSITION = "position in the file"


class Gap(NamedTuple):
    """An empty row of a file, which is not among the table's rows."""

    rows_above: int
    has_fields: bool
    """Whether it is written with separators, as a spreadsheet saves one, or is a blank line."""


def batch_rows(width: int) -> int:
    """Each column of a batch costs some calls, so even a wide table takes many rows at once."""
    return max(BATCH_CELLS // max(width, 1), 2048)


class Table(ABC):
    """An opened table. Use it in a `with` block, so that temporary copies go at once.

    Attributes:
        name: What messages call it.
        columns: Its column names, in order.
        paths: The resolved files behind it; none for standard input or a table in memory.
        notes: Sentences worth telling the user. Reading and writing add to them.
    """

    def __init__(
        self, name: str, columns: Sequence[str], options: ReadOptions, paths: Sequence[Path] = ()
    ) -> None:
        check_width(len(columns), name)
        self.name = name
        self.columns = tuple(columns)
        self.options = options
        self.paths = tuple(path.resolve() for path in paths)
        self.notes: list[str] = []

    def read(
        self,
        columns: Iterable[str] | None = None,
        *,
        text: Collection[str] = (),
        numbers: Collection[str] = (),
        scoring: bool = False,
    ) -> pd.DataFrame:
        """These columns (default: all), one row per row of the table.

        Each is int64, float64 (NaN where missing) or categorical. Text has its categories in
        code-point order, and dates come as text. A typed source keeps the values, order and
        orderedness of its own categoricals, and its booleans get the categories False and True.
        A pandas frame keeps its index. Do not write into the result: it may share memory.

        Args:
            text: Columns to keep as text, as written (`007`); their categories are all `str`.
            numbers: Columns that must hold numbers.
            scoring: Leave levels that differ only in case as they are, for a model to match.
                Otherwise they are refused unless the options settle them.
        """
        names = list(dict.fromkeys(self.columns if columns is None else columns))
        self._check_names(names)
        demands: dict[str, Demand] = {
            name: "text" if name in text else "numbers" if name in numbers else None
            for name in names
        }
        frame = self._read(demands)
        if not scoring:
            for name in names:
                if isinstance(frame[name].dtype, pd.CategoricalDtype):
                    self._settle_case(frame, name)
        return frame

    def note(self, sentence: str) -> None:
        if sentence not in self.notes:
            self.notes.append(sentence)

    def place(self, row: int) -> str:
        """Where the user finds this row (counted from 0), such as "line 7 of loans.csv"."""
        return f"row {row + 1} of {self.name}"

    @abstractmethod
    def as_written(self) -> Iterator[list[pa.Array]]:
        """Every column as text, in batches of rows."""

    def gaps(self) -> list[Gap]:
        """The empty rows, in order. They are known once the table has been read."""
        return []

    def close(self) -> None:  # noqa: B027
        """Remove any temporary copies."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @abstractmethod
    def _read(self, demands: dict[str, Demand]) -> pd.DataFrame: ...

    def _declares_levels(self, name: str) -> bool:
        return False

    def _check_names(self, names: list[str]) -> None:
        count = Counter(self.columns)
        for name in names:
            if count[name] > 1:
                places = [str(i + 1) for i, other in enumerate(self.columns) if other == name]
                raise ValueError(
                    f"{self.name} has duplicate columns named {shown(name)} "
                    f"(columns {', '.join(places[:8])}). Rename all but one."
                )
            if not count[name]:
                folded = {other.casefold(): other for other in self.columns}
                close = difflib.get_close_matches(str(name).casefold(), folded, n=1)
                hint = f" Did you mean {shown(folded[close[0]])}?" if close else ""
                raise ValueError(
                    f"{self.name} has no column {shown(name)}.{hint} "
                    f"Its columns are {listed(self.columns, 20)}."
                )

    def _settle_case(self, frame: pd.DataFrame, name: str) -> None:
        merge = name in self.options.merge_case
        if name in self.options.keep_case or (self._declares_levels(name) and not merge):
            return
        column = pd.Categorical(frame[name])
        groups = case_variants(column)
        if not groups:
            return
        spellings = listed(column.categories[groups[0]])
        if merge:
            frame[name] = merged(column, groups)
            self.note(f"Merged levels of {shown(name)} that differ only in case: {spellings}.")
        elif not why_unfit(name, frame[name]):
            rarest = groups[0][-1]
            raise ValueError(
                f"Column {shown(name)} has levels that differ only in case: {spellings} "
                f"({shown(column.categories[rarest])} is first on "
                f"{self.place(int(np.argmax(column.codes == rarest)))}). Pass "
                f"--merge-case {shown(name)} if they are one level, or "
                f"--keep-case {shown(name)} if they are different levels."
            )


def shared_order(first: Sequence[str], other: Sequence[str], names: tuple[str, str]) -> list[int]:
    """Where each column of a glob's first file lies in another of its files."""
    if list(first) == list(other):
        return list(range(len(first)))
    position = {name: i for i, name in enumerate(other)}
    if sorted(first) != sorted(position) or len(first) != len(other):
        odd = sorted(set(first) ^ set(other)) or [n for n, k in Counter(other).items() if k > 1]
        raise ValueError(f"{names[0]} and {names[1]} differ in their columns: {listed(odd)}.")
    return [position[name] for name in first]
