"""Tables whose columns have types already: pandas, Arrow and Dask, and the base for files."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate, chain
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from logitkit.partitions import Budget, Partitions, Streamed
from logitkit.partitions.progress import hide_passes
from logitkit.sources.options import Demand, ReadOptions
from logitkit.sources.origin import Origin
from logitkit.sources.table import Size, Table, batch_rows
from logitkit.sources.types.arrow import arrow_as_text
from logitkit.sources.types.cells import CellReader, spellings
from logitkit.sources.types.infer import infer_type
from logitkit.sources.types.levels import Column, DictionaryColumn, without_blanks
from logitkit.sources.types.non_factors import TEXT, TIMES, mark_undeclared
from logitkit.sources.types.partitioned import (
    ColumnType,
    Slice,
    Summary,
    TypeInference,
    apply_types,
    summarise,
)
from logitkit.sources.types.typed import (
    Contents,
    as_text,
    find_contents,
    from_arrow,
    join_contents,
    to_raw_column,
    undeclared_dictionaries,
    unwrap_arrow,
)

_ALL = slice(None)


class TypedTable(Table):
    """A table whose values come as pandas series, and need no parsing.

    `demands` maps each column to what it must be read as, or to None if that is to be inferred. A
    series first becomes a *raw* column: numbers, a categorical, or dictionary-encoded text whose
    type is still open. `Contents` describes a series' values; its default means plain numbers.
    """

    _sorts_joined_levels = False  # whether levels that partitions declare apart end up sorted

    def __init__(
        self, origin: Origin, columns: Iterable[object], options: ReadOptions, budget: Budget
    ) -> None:
        super().__init__(origin, [str(name) for name in columns], options, budget)
        if not self.columns:
            raise ValueError(f"{self.name} has no columns.")

    @abstractmethod
    def _slices(self, demands: Mapping[str, Demand], rows: int) -> Partitions[Slice]:
        """These columns as series, in partitions of about `rows` rows."""

    def _is_uniform(self, name: str, demand: Demand) -> bool:
        """Whether every partition is known to give the same type, which saves a pass."""
        return False

    def _convert_whole(
        self, demands: dict[str, Demand], load: Callable[[str], "pd.Series[Any]"], index: Any
    ) -> pd.DataFrame:
        """Convert one column at a time, in little more memory than the result takes."""
        columns = {name: self._convert(name, load(name), own) for name, own in demands.items()}
        return pd.DataFrame(columns, index=index, copy=False)

    def _convert(self, name: str, series: "pd.Series[Any]", demand: Demand) -> Column:
        if isinstance(series.dtype, pd.CategoricalDtype):
            self._declared.add(name)
        is_uniform = is_plain(series.dtype, demand, self.options)
        contents = Contents() if is_uniform else find_contents(series, demand)
        raw = to_raw_column(name, series, demand, contents, self.options)
        if not isinstance(raw, DictionaryColumn):
            return raw
        return self._convert_text(name, demand, [contents], raw)[0]

    def _convert_text(
        self, name: str, demand: Demand, all_contents: Sequence[Contents], column: DictionaryColumn
    ) -> tuple[Column, CellReader]:
        """Text is taken as it is: not trimmed, and read as numbers only if mixed or demanded."""
        kind = next((own.kind for own in all_contents if own.kind in ("mixed", "time")), "text")
        if demand == "numbers" or (kind == "mixed" and demand != "text"):
            context = replace(self._context(), has_typed_numbers=kind == "mixed")
            return infer_type(name, column, demand, context)
        read = partial(without_blanks, missing=spellings(self.options.na or ()))
        levels = replace(column, values=read(column.values)).categorical()
        # A formula refuses dates and measurements only in a factor that the user did not declare.
        origin = TIMES if kind == "time" else TEXT
        return levels if demand else mark_undeclared(levels, origin), read

    def _infer_types(
        self, demands: dict[str, Demand], rows: int, candidates: Collection[str]
    ) -> tuple[Partitions[Slice], dict[str, ColumnType]]:
        """Find one type for each column across all the partitions, and return those still raw.

        `candidates` may prove to be identifiers, so their levels need not all be held.
        """
        slices = self._slices(demands, rows)
        unknown = {name: own for name, own in demands.items() if not self._is_uniform(name, own)}
        # The first pass reads only the columns that need it.
        narrow = self._slices(unknown, rows) if 0 < len(unknown) < len(demands) else slices
        inferences, all_contents = self._summarise_all(narrow, unknown, {}, candidates)
        shared = {name: whole for name in unknown if (whole := join_contents(all_contents[name]))}
        # Columns whose partitions hold different kinds are summarised again, as one kind.
        again = {name: unknown[name] for name in shared}
        inferences |= self._summarise_all(narrow, again, shared, candidates)[0]
        types = {}
        for name, demand in unknown.items():
            found = [shared[name]] if name in shared else []
            infer_text = partial(self._convert_text, name, demand, found + all_contents[name])
            own = narrow.map(partial(_to_raw, {name: demand}, shared, self.options))
            types[name] = inferences[name].infer(
                infer_text, own, name in candidates, self._sorts_joined_levels
            )
            if inferences[name].order_is_incidental:
                self.incidental_orders.add(name)
        known = {name: Contents() for name in demands if name not in unknown} | shared
        return slices.map(partial(_to_raw, demands, known, self.options)), types

    def _summarise_all(
        self,
        slices: Partitions[Slice],
        demands: dict[str, Demand],
        shared: dict[str, Contents],
        candidates: Collection[str],
    ) -> tuple[dict[str, TypeInference], dict[str, list[Contents]]]:
        inferences = {
            name: TypeInference(name, self.options, demand != "numbers" and name not in candidates)
            for name, demand in demands.items()
        }
        all_contents: dict[str, list[Contents]] = {name: [] for name in demands}
        start = 0
        task = partial(_summarise, demands, shared, self.options)
        for rows, found in slices.results(task) if demands else ():
            for name, (own, contents) in found.items():
                inferences[name].add(own, start)
                all_contents[name].append(contents)
                if contents.kind == "categorical":
                    self._declared.add(name)
            start += rows
        return inferences, all_contents


def _convert_each(
    demands: Mapping[str, Demand], known: Mapping[str, Contents], options: ReadOptions, rows: Slice
) -> Iterator[tuple[str, "Column | DictionaryColumn", Contents]]:
    """Each column's name, raw form and contents, which are found here unless they are `known`."""
    for name, demand in demands.items():
        contents = known.get(name) or find_contents(rows.columns[name], demand)
        yield name, to_raw_column(name, rows.columns[name], demand, contents, options), contents


def _to_raw(
    demands: Mapping[str, Demand], known: Mapping[str, Contents], options: ReadOptions, rows: Slice
) -> Slice:
    found = _convert_each(demands, known, options, rows)
    return Slice({n: None if own.kind == "empty" else raw for n, raw, own in found}, rows.labels)


def _summarise(
    demands: Mapping[str, Demand], known: Mapping[str, Contents], options: ReadOptions, rows: Slice
) -> tuple[int, dict[str, tuple[Summary, Contents]]]:
    found = _convert_each(demands, known, options, rows)
    return len(rows.labels), {name: (summarise(raw), own) for name, raw, own in found}


class _InMemoryTable(TypedTable):
    """A table that is in memory already, and so streams only if the user gave a budget."""

    def __init__(
        self, columns: Iterable[object], index: Any, options: ReadOptions, budget: Budget
    ) -> None:
        super().__init__(Origin(), columns, options, budget)
        self._index = index
        if not len(index):
            raise ValueError(f"{self.name} has no rows.")

    @abstractmethod
    def _series(self, name: str, rows: slice = _ALL) -> "pd.Series[Any]": ...

    def _read(self, demands: dict[str, Demand]) -> pd.DataFrame:
        return self._convert_whole(demands, self._series, self._index)

    def _fits(self, demands: dict[str, Demand], extra_row_bytes: int) -> bool:
        # A table in memory is streamed only under a budget that the user gave.
        return not self.budget.is_given or super()._fits(demands, extra_row_bytes)

    def _size(self, demands: dict[str, Demand]) -> Size:
        return Size(len(self._index), 8 * len(demands))

    def _slices(self, demands: Mapping[str, Demand], rows: int) -> Partitions[Slice]:
        def load(start: int) -> Slice:
            run = slice(start, start + rows)
            return Slice({name: self._series(name, run) for name in demands}, self._index[run])

        return Streamed.of(
            [partial(load, k) for k in range(0, len(self._index), rows)], self.budget
        )


class FrameTable(_InMemoryTable):
    def __init__(self, frame: pd.DataFrame, options: ReadOptions, budget: Budget) -> None:
        super().__init__(frame.columns, frame.index, options, budget)
        self._frame = frame

    def _series(self, name: str, rows: slice = _ALL) -> "pd.Series[Any]":
        return unwrap_arrow(self._frame.iloc[rows, self._position[name]])

    def _is_uniform(self, name: str, demand: Demand) -> bool:
        return is_plain(self._series(name).dtype, demand, self.options)

    def as_written(self) -> Iterator[list[pa.Array]]:
        return frame_as_text(self._frame)


class ArrowTable(_InMemoryTable):
    def __init__(self, table: pa.Table, options: ReadOptions, budget: Budget) -> None:
        super().__init__(table.column_names, pd.RangeIndex(len(table)), options, budget)
        self._table = table
        self.incidental_orders = undeclared_dictionaries(table.schema)

    def _series(self, name: str, rows: slice = _ALL) -> "pd.Series[Any]":
        return from_arrow(self._table.select([name])[rows])

    def _is_uniform(self, name: str, demand: Demand) -> bool:
        return demand != "text" and pa.types.is_floating(self._table.field(name).type)

    def as_written(self) -> Iterator[list[pa.Array]]:
        for batch in self._table.to_batches(batch_rows(len(self.columns))):
            yield [arrow_as_text(column) for column in batch.columns]


def is_plain(dtype: Any, demand: Demand, options: ReadOptions) -> bool:
    """Whether any rows of this dtype give numbers of one type."""
    whole = isinstance(dtype, np.dtype) and dtype.kind == "i" and not options.na
    return demand != "text" and (dtype.kind == "f" or whole)


def frame_as_text(frame: pd.DataFrame) -> Iterator[list[pa.Array]]:
    step = batch_rows(frame.shape[1])
    for start in range(0, len(frame), step):
        yield [as_text(series) for _, series in frame.iloc[start : start + step].items()]


class _UncountedTable(TypedTable):
    """A table in partitions whose rows are not counted until they are read. It always streams."""

    def _fits(self, demands: dict[str, Demand], extra_row_bytes: int) -> bool:
        return False

    def _size(self, demands: dict[str, Demand]) -> Size:
        return Size(0, 8 * len(demands))

    def _read(self, demands: dict[str, Demand]) -> pd.DataFrame:
        raws, types = self._infer_types(demands, 0, ())
        return pd.concat(raws.results(partial(apply_types, types)))


class PartitionsTable(_UncountedTable):
    """Partitions that another table gave. They keep their dtypes, sizes and index."""

    def __init__(
        self, frames: Partitions[pd.DataFrame], options: ReadOptions, budget: Budget
    ) -> None:
        with hide_passes():
            (dtypes,) = frames.select([0]).each(attrgetter("dtypes"))
        super().__init__(Origin(), dtypes.index, options, budget)
        self._frames, self._dtypes = frames, dtypes

    def as_written(self) -> Iterator[list[pa.Array]]:
        return chain.from_iterable(self._frames.results(_as_text))

    def _must_stream(self) -> bool:
        return not isinstance(self._frames, Streamed) or super()._must_stream()

    def _slices(self, demands: Mapping[str, Demand], rows: int) -> Partitions[Slice]:
        names = list(demands)
        return self._frames.map(lambda frame: Slice({n: frame[n] for n in names}, frame.index))

    def _is_uniform(self, name: str, demand: Demand) -> bool:
        dtype = self._dtypes.iloc[self._position[name]]
        if isinstance(dtype, pd.CategoricalDtype):
            return demand != "numbers" and name not in self.options.merge_case
        return is_plain(dtype, demand, self.options)


class DaskTable(_UncountedTable):
    """A Dask frame. Rows are numbered from 0, since its own index often restarts.

    Its dtypes are not trusted: Dask only guesses them, and a partition may differ.
    """

    # `astype("category")` sorts the levels that each partition happens to hold.
    _sorts_joined_levels = True

    def __init__(self, origin: Origin, frame: Any, options: ReadOptions, budget: Budget) -> None:
        super().__init__(origin, frame.columns, options, budget)
        self._frame = frame

    def as_written(self) -> Iterator[list[pa.Array]]:
        return chain.from_iterable(self._partitions(self._frame).results(_as_text))

    def _must_stream(self) -> bool:
        return True

    def _partitions(self, frame: Any) -> Partitions[pd.DataFrame]:
        from logitkit.partitions.cluster import Distributed

        return Distributed.of_collection(frame.to_delayed(), self._origin.client)

    def _slices(self, demands: Mapping[str, Demand], rows: int) -> Partitions[Slice]:
        names = list(demands)
        chosen = self._frame[[self._frame.columns[self._position[name]] for name in names]]
        frames = self._partitions(chosen)
        lengths = frames.each(len)
        if not sum(lengths):
            raise ValueError(f"{self.name} has no rows.")
        starts = list(accumulate(lengths, initial=0))[:-1]
        filled = [number for number, length in enumerate(lengths) if length]
        return frames.with_values(starts).select(filled).map(partial(_number_rows, names))


def _as_text(frame: pd.DataFrame) -> list[list[pa.Array]]:
    return list(frame_as_text(frame))


def _number_rows(names: Sequence[str], partition: tuple[pd.DataFrame, int]) -> Slice:
    frame, start = partition
    columns = {name: unwrap_arrow(frame.iloc[:, k]) for k, name in enumerate(names)}
    return Slice(columns, pd.RangeIndex(start, start + len(frame)))
