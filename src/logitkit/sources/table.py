"""`Table`, the interface of every source of rows, and what all sources have in common."""

import difflib
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from logitkit.diagnoses import NeedsMemory
from logitkit.messages import option, quote, quote_all
from logitkit.partitions import Budget, InMemory, Partitions
from logitkit.sources.identifiers import explain_unfit_levels
from logitkit.sources.options import LABELS, MISSING, Conventions, Demand, ReadOptions, check_width
from logitkit.sources.origin import Origin
from logitkit.sources.types.infer import Context
from logitkit.sources.types.levels import case_variants, level_counts, merge_levels
from logitkit.sources.types.partitioned import ColumnType, FactorType, Slice, apply_types

BATCH_CELLS = 250_000
# The name of an index that gives each row's position, from 0, in the file that it was taken from.
FILE_POSITION = "position in the file"
# While a column is read, it exists in up to three more forms.
_READING_ROW_BYTES = 24
_FEWEST_PARTITION_ROWS = 16


class EmptyRow(NamedTuple):
    """An empty row of a file, which is not among the table's rows."""

    rows_above: int
    has_fields: bool
    """Whether it is written with separators, as a spreadsheet saves one, or is a blank line."""


class Size(NamedTuple):
    """A generous estimate of what some columns take in memory."""

    rows: int
    row_bytes: int


def batch_rows(width: int) -> int:
    """The rows in a batch: many even if the table is wide, since each column costs some calls."""
    return max(BATCH_CELLS // max(width, 1), 2048)


class Table(ABC):
    """An opened table. Use it in a `with` block, so that temporary copies go at once.

    Attributes:
        name: What messages call it.
        columns: Its column names, in order.
        paths: The resolved files behind it; none for standard input or a table in memory.
        budget: The memory that its rows may take.
        notes: Sentences worth telling the user. Reading and writing add to them.
        conventions: How its values have been read so far.
        incidental_orders: The categoricals read so far whose order of levels nobody declared.
    """

    shows_own_notes = False
    """Whether whoever opened it shows the `notes`. If not, they become warnings."""
    is_text = False
    """Whether its types are worked out from text, as a CSV file's are."""

    def __init__(
        self, origin: Origin, columns: Sequence[str], options: ReadOptions, budget: Budget
    ) -> None:
        check_width(len(columns), origin.name)
        self._origin, self.name, self.columns = origin, origin.name, tuple(columns)
        self.options, self.budget = options, budget
        self.paths = tuple(path.resolve() for path in origin.paths)
        self._position = {name: i for i, name in enumerate(self.columns)}
        self.notes: list[str] = []
        na = () if options.na is None else options.na or ("",)
        given = na, options.decimal, options.merge_case, options.keep_case
        width = None if options.header else len(columns)
        self.conventions = Conventions(
            *given, units={}, layout=options.layout, headerless_width=width
        )
        self.incidental_orders: set[str] = set()
        self._declared: set[str] = set()  # The columns read so far that were categorical already.
        self._learned = Conventions()
        self._words: Mapping[str, Collection[str]] = {}
        self._adds_usual_na = False
        self._marks_seen: set[str] = set()

    def read(
        self,
        columns: Iterable[str] | None = None,
        *,
        text: Collection[str] = (),
        numbers: Collection[str] = (),
        labels: Collection[str] = (),
        response: str | None = None,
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
            labels: Columns in which no two values may become one. Integers that a float cannot
                hold come as int64 or as exact categories. Numerals in text come as numbers only
                if none is spelled as `007` or `3.10` is; otherwise as text, in numeric order.
            response: A column of labels in which `1` is `1.0`, and a stray word is refused.
            scoring: Leave levels that differ only in case as they are, for a model to match.
                Otherwise they are refused unless the options settle them.
        """
        demands = self._demands(columns, text, numbers, labels, response)
        if not self._fits(demands, 0):
            rows, row_bytes = self._size(demands)
            if self._must_stream() or rows * row_bytes > self.budget.unpartitioned_bytes:
                raise NeedsMemory(f"reading {self.name} whole")
        return self._read_whole(demands, scoring)

    def partitions(
        self,
        columns: Iterable[str] | None = None,
        *,
        text: Collection[str] = (),
        numbers: Collection[str] = (),
        labels: Collection[str] = (),
        response: str | None = None,
        scoring: bool = False,
        extra_row_bytes: int = 0,
        candidates: Collection[str] = (),
    ) -> Partitions[pd.DataFrame]:
        """What `read` gives, in partitions that all have the same dtypes; in one if that fits.

        Args:
            extra_row_bytes: The memory that the caller's own work takes for each row.
            candidates: Columns that are bound for `find_unfit_columns`. Outside memory, one of them
                with very many levels comes as plain strings, so that they need not be held. If it
                stays, opening the partitions gives it its levels.
        """
        demands = self._demands(columns, text, numbers, labels, response)
        if self._fits(demands, extra_row_bytes):
            return InMemory([self._read_whole(demands, scoring)])
        own, room = max(self._size(demands).row_bytes, 8), self.budget.partition_bytes
        rows = max(min(room // own, 3 * room // (own + extra_row_bytes)), _FEWEST_PARTITION_ROWS)
        options = self.options
        needed = {*text, *options.categorical, *options.merge_case, *options.keep_case}
        raws, types = self._infer_types(demands, rows, set(candidates) - needed)
        for name, found in types.items():
            if isinstance(found, FactorType) and not scoring:
                column = self._resolve_case(name, found.column, found.rows, found.firsts)
                types[name] = replace(found, column=column)
        return raws.map(partial(apply_types, types))

    def with_conventions(self, learned: Conventions, words: Mapping[str, Collection[str]]) -> Self:
        """The same table, with its values read as a model's training rows were.

        Its own spellings of missing are added to the learned ones. Without any, the usual ones
        are, but for the `words` that the model knows as labels of each column. The learned decimal
        mark settles only what the table leaves open.
        """
        table, own = copy(self), self.options.na
        table._learned, table._words = learned, words if own is None else {}
        if learned.na:
            table.options = replace(self.options, na=(*learned.na, *(own or ())))
            table._adds_usual_na = own is None
        return table

    @property
    def row_labels(self) -> list[str]:
        """The columns in which pandas, Dask or R stored an index that has no name."""
        stored = ("__index_level_", "__null_dask_index__")
        return [name for name in self.columns if name.startswith(stored) or name == "row.names"]

    def note(self, sentence: str) -> None:
        if sentence not in self.notes:
            self.notes.append(sentence)

    def place(self, row: int) -> str:
        """Where the user finds this row (counted from 0), such as "line 7 of loans.csv"."""
        return f"row {row + 1} of {self.name}"

    def advise_separator(self) -> str:
        """A sentence for a message about a missing column, if the lines may be split wrongly."""
        return ""

    def keep_text(self) -> None:  # noqa: B027
        """Say that `as_written` will follow `partitions`, so that one parse may serve both."""

    @abstractmethod
    def as_written(self) -> Iterator[list[pa.Array]]:
        """Every column as text, in batches of rows."""

    def empty_rows(self) -> Iterator[EmptyRow]:
        """The empty rows, in order. They are known once the table has been read."""
        return iter(())

    def close(self) -> None:
        """Remove any temporary copies, and leave any cluster."""
        self._origin.close()

    def __repr__(self) -> str:
        return f"<Table of {self.name}, with the columns {quote_all(self.columns, 20)}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @abstractmethod
    def _read(self, demands: dict[str, Demand]) -> pd.DataFrame: ...

    @abstractmethod
    def _infer_types(
        self, demands: dict[str, Demand], rows: int, candidates: Collection[str]
    ) -> tuple[Partitions[Slice], dict[str, ColumnType]]:
        """Raw partitions of about this many rows, and the type of each column in all of them."""

    @abstractmethod
    def _size(self, demands: dict[str, Demand]) -> Size: ...

    def _fits(self, demands: dict[str, Demand], extra_row_bytes: int) -> bool:
        rows, own = self._size(demands)
        needed = rows * (own + max(extra_row_bytes, _READING_ROW_BYTES))
        return self._origin.client is None and needed <= self.budget.bytes

    def _must_stream(self) -> bool:
        """Whether rows that do not fit are refused to `read`."""
        return self.budget.is_given or self._origin.client is not None

    def _demands(
        self,
        columns: Iterable[str] | None,
        text: Collection[str],
        numbers: Collection[str],
        labels: Collection[str],
        response: str | None,
    ) -> dict[str, Demand]:
        names = list(dict.fromkeys(self.columns if columns is None else columns))
        self._check_names([*names, *self.options.categorical])
        demands: dict[str | None, Demand] = {response: "classes"}
        demands |= dict.fromkeys(labels, "labels")
        demands |= dict.fromkeys(numbers, "numbers")
        demands |= dict.fromkeys((*text, *self.options.categorical), "text")
        if self.is_text:
            spelled = [name for name in names if demands.get(name) in LABELS]
            self.conventions = replace(self.conventions, spelled=tuple(spelled))
        return {name: demands.get(name) for name in names}

    def _context(self) -> Context:
        options, learned = self.options, self._learned
        if self._adds_usual_na:
            options = replace(options, na=(*(options.na or ()), *MISSING))
        marks = frozenset(learned.decimal or "")
        return Context(
            options, self.place, self.note, self._remember, marks, learned.units, self._words
        )

    def _remember(self, name: str, mark: str | None, unit: str) -> None:
        known = self.conventions
        if unit:
            self.conventions = replace(known, units={**(known.units or {}), name: unit})
        if mark and not self.options.decimal:
            self._marks_seen = self._marks_seen | {mark}
            self.conventions = replace(known, decimal=mark if len(self._marks_seen) == 1 else None)

    def _read_whole(self, demands: dict[str, Demand], scoring: bool) -> pd.DataFrame:
        frame = self._read(demands)
        for name in () if scoring else demands:
            if isinstance(column := frame[name].array, pd.Categorical):
                settled = self._resolve_case(name, column)
                if settled is not column:
                    frame[name] = settled
        return frame

    def _check_names(self, names: list[str]) -> None:
        count = Counter(self.columns)
        for name in names:
            if count[name] > 1:
                places = [str(i + 1) for i, other in enumerate(self.columns) if other == name]
                raise ValueError(
                    f"{self.name} has duplicate columns named {quote(name)} "
                    f"(columns {', '.join(places[:8])}). Rename all but one."
                )
            if not count[name]:
                folded = {other.casefold(): other for other in self.columns}
                close = difflib.get_close_matches(str(name).casefold(), folded, n=1)
                hint = f" Did you mean {quote(folded[close[0]])}?" if close else ""
                raise ValueError(
                    f"{self.name} has no column {quote(name)}.{hint} "
                    f"Its columns are {quote_all(self.columns, 20)}." + self.advise_separator()
                )

    def _resolve_case(
        self,
        name: str,
        column: pd.Categorical,
        rows: NDArray[np.int64] | None = None,
        firsts: NDArray[np.int64] | None = None,
    ) -> pd.Categorical:
        """Merge, keep or refuse levels that differ only in case, as the options say.

        Entry i of the column is row i, or else stands for `rows[i]` rows from `firsts[i]`.
        """
        merge = name in self.options.merge_case
        if name in self.options.keep_case or (name in self._declared and not merge):
            return column
        groups = case_variants(column, rows)
        if not groups:
            return column
        spellings = quote_all(column.categories[groups[0]])
        if merge:
            self.note(f"Merged levels of {quote(name)} that differ only in case: {spellings}.")
            return merge_levels(column, groups)
        if explain_unfit_levels(name, column.dtype, level_counts(column, rows)):
            return column
        rarest = groups[0][-1]
        entries = np.flatnonzero(column.codes == rarest)
        first = int(entries[0] if firsts is None else firsts[entries].min())
        raise ValueError(
            f"Column {quote(name)} has levels that differ only in case: {spellings} "
            f"({quote(column.categories[rarest])} is first on {self.place(first)}). Pass "
            + option("merge_case", name)
            + " if they are one level, or "
            + option("keep_case", name)
            + " if they are different levels."
        )


def shared_order(first: Sequence[str], other: Sequence[str], names: tuple[str, str]) -> list[int]:
    """The position, in another file of a glob, of each column of its first file."""
    if list(first) == list(other):
        return list(range(len(first)))
    position = {name: i for i, name in enumerate(other)}
    if sorted(first) != sorted(position) or len(first) != len(other):
        odd = sorted(set(first) ^ set(other)) or [n for n, k in Counter(other).items() if k > 1]
        raise ValueError(f"{names[0]} and {names[1]} differ in their columns: {quote_all(odd)}.")
    return [position[name] for name in first]


def find_file(lengths: Sequence[int], row: int) -> tuple[int, int]:
    """Which of these joined files holds a row, and where. The last length need not be known."""
    index = int(np.searchsorted(np.cumsum(lengths[:-1]), row, side="right"))
    return index, row - sum(lengths[:index])
