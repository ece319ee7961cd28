"""Tables that carry their own types, and those of them that are in memory."""

from abc import abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from itertools import accumulate
from pathlib import Path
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
from logitkit.sources.types.levels import Coded, Column
from logitkit.sources.types.partitioned import (
    Draft,
    Slice,
    Summary,
    Survey,
    Verdict,
    finished,
    summary,
    tallies,
)
from logitkit.sources.types.typed import (
    TIME_KINDS,
    Nature,
    as_text,
    drafted,
    from_arrow,
    judged_as_typed,
    nature_of,
    shared_nature,
    undeclared_dictionaries,
    unwrap_arrow,
)


class TypedTable(Table):
    _sorts_joined_levels = False

    def __init__(
        self,
        name: str,
        columns: Sequence[str],
        rows: int | None,
        options: ReadOptions,
        budget: Budget,
        paths: Sequence[Path] = (),
    ) -> None:
        super().__init__(name, columns, options, budget, paths)
        if rows == 0 or not columns:
            raise ValueError(f"{name} has no {'rows' if columns else 'columns'}.")
        self._position = {name: i for i, name in enumerate(self.columns)}
        self._declared: set[str] = set()

    @abstractmethod
    def _slices(self, demands: Mapping[str, Demand], rows: int) -> Partitions[Slice]:
        """These columns as series, about `rows` at a time."""

    @abstractmethod
    def _is_uniform(self, name: str, demand: Demand) -> bool:
        """Whether every slice is known to give the same type, so that no survey is needed."""

    def _narrowed(
        self, slices: Partitions[Slice], demands: Mapping[str, Demand], rows: int
    ) -> Partitions[Slice]:
        """The same slices, of which only these columns will be used."""
        return slices

    def _declares_levels(self, name: str) -> bool:
        return name in self._declared

    def _convert(self, name: str, series: "pd.Series[Any]", demand: Demand) -> Column:
        """A whole column, as `read` gives it."""
        if isinstance(series.dtype, pd.CategoricalDtype):
            self._declared.add(name)
        is_uniform = is_plain(series.dtype, demand, self.options)
        nature = Nature() if is_uniform else nature_of(series, demand)
        draft = drafted(name, series, demand, nature, self.options)
        if not isinstance(draft, Coded):
            return draft
        context, na = self._context(), self.options.na
        return judged_as_typed(name, draft, demand, nature.kind, context, na)[0]

    def _drafts(
        self, demands: dict[str, Demand], rows: int, screened: Collection[str]
    ) -> tuple[Partitions[Slice], dict[str, Verdict]]:
        slices = self._slices(demands, rows)
        open_ = {name: wish for name, wish in demands.items() if not self._is_uniform(name, wish)}
        narrow = self._narrowed(slices, open_, rows)
        surveys, natures = self._survey(narrow, open_, {}, screened)
        shared = {name: whole for name in open_ if (whole := shared_nature(natures[name]))}
        again, _ = self._survey(narrow, {name: open_[name] for name in shared}, shared, screened)
        surveys |= again
        verdicts = {}
        for name, demand in open_.items():
            kinds = [nature.kind for nature in (shared.get(name, Nature()), *natures[name])]
            kind = next((own for own in kinds if own.startswith("mixed") or own in TIME_KINDS), "")
            judge = partial(
                judged_as_typed,
                name,
                demand=demand,
                kind=kind,
                context=self._context(),
                na=self.options.na,
            )
            own = narrow.map(partial(_drafted, {name: demand}, shared, self.options))
            recount = None if name in screened else partial(tallies, own, name)
            verdicts[name] = surveys[name].verdict(judge, recount, self._sorts_joined_levels)
            if surveys[name].order_is_incidental:
                self.incidental_orders.add(name)
        known = {name: Nature() for name in demands if name not in open_} | shared
        return slices.map(partial(_drafted, demands, known, self.options)), verdicts

    def _survey(
        self,
        slices: Partitions[Slice],
        demands: dict[str, Demand],
        shared: dict[str, Nature],
        screened: Collection[str],
    ) -> tuple[dict[str, Survey], dict[str, list[Nature]]]:
        surveys = {
            name: Survey(name, self.options, demand != "numbers" and name not in screened)
            for name, demand in demands.items()
        }
        natures: dict[str, list[Nature]] = {name: [] for name in demands}
        start = 0
        task = partial(_summaries, demands, shared, self.options)
        for rows, found in slices.results(task) if demands else ():
            for name, (own, nature) in found.items():
                surveys[name].add(own, start)
                natures[name].append(nature)
                if nature.kind == "categorical":
                    self._declared.add(name)
            start += rows
        return surveys, natures


def _drafted(
    demands: Mapping[str, Demand], natures: Mapping[str, Nature], options: ReadOptions, part: Slice
) -> Slice:
    drafts: dict[str, Draft] = {}
    for name, demand in demands.items():
        series = part.columns[name]
        nature = natures.get(name) or nature_of(series, demand)
        is_blank = nature.kind == "empty"
        drafts[name] = None if is_blank else drafted(name, series, demand, nature, options)
    return Slice(drafts, part.labels)


def _summaries(
    demands: Mapping[str, Demand], natures: Mapping[str, Nature], options: ReadOptions, part: Slice
) -> tuple[int, dict[str, tuple[Summary, Nature]]]:
    found = {}
    for name, demand in demands.items():
        series = part.columns[name]
        nature = natures.get(name) or nature_of(series, demand)
        found[name] = summary(drafted(name, series, demand, nature, options)), nature
    return len(part.labels), found


class ColumnarTable(TypedTable):
    """Gives any column whole, so that reading takes little more memory than the result."""

    @abstractmethod
    def _labels(self) -> "pd.Index[Any]": ...

    @abstractmethod
    def _series(self, name: str) -> "pd.Series[Any]": ...

    def _read(self, demands: dict[str, Demand]) -> pd.DataFrame:
        columns = {
            name: self._convert(name, self._series(name), demand)
            for name, demand in demands.items()
        }
        return pd.DataFrame(columns, index=self._labels(), copy=False)


class _HeldTable(ColumnarTable):
    """Its rows are in memory already, so only a budget that the user gave makes it stream."""

    @abstractmethod
    def _slice(self, names: Sequence[str], rows: slice) -> dict[str, "pd.Series[Any]"]: ...

    def _series(self, name: str) -> "pd.Series[Any]":
        return self._slice([name], slice(None))[name]

    def _fits(self, demands: dict[str, Demand], extra_row_bytes: int) -> bool:
        return not self.budget.is_given or super()._fits(demands, extra_row_bytes)

    def _size(self, demands: dict[str, Demand]) -> Size:
        return Size(len(self._labels()), 8 * len(demands))

    def _slices(self, demands: Mapping[str, Demand], rows: int) -> Partitions[Slice]:
        names, labels = list(demands), self._labels()

        def load(start: int) -> Slice:
            run = slice(start, start + rows)
            return Slice(self._slice(names, run), labels[run])

        return Streamed.of([partial(load, k) for k in range(0, len(labels), rows)], self.budget)


class FrameTable(_HeldTable):
    def __init__(self, frame: pd.DataFrame, options: ReadOptions, budget: Budget) -> None:
        names = [str(name) for name in frame.columns]
        super().__init__("the table", names, len(frame), options, budget)
        self._frame = frame

    def _labels(self) -> "pd.Index[Any]":
        return self._frame.index

    def _series(self, name: str) -> "pd.Series[Any]":
        return unwrap_arrow(self._frame.iloc[:, self._position[name]])

    def _slice(self, names: Sequence[str], rows: slice) -> dict[str, "pd.Series[Any]"]:
        return {name: unwrap_arrow(self._frame.iloc[rows, self._position[name]]) for name in names}

    def _is_uniform(self, name: str, demand: Demand) -> bool:
        return is_plain(self._series(name).dtype, demand, self.options)

    def as_written(self) -> Iterator[list[pa.Array]]:
        return frame_as_text(self._frame)


class ArrowTable(_HeldTable):
    def __init__(self, table: pa.Table, options: ReadOptions, budget: Budget) -> None:
        super().__init__("the table", table.column_names, len(table), options, budget)
        self._table = table
        self.incidental_orders = undeclared_dictionaries(table.schema)

    def _labels(self) -> "pd.Index[Any]":
        return pd.RangeIndex(len(self._table))

    def _slice(self, names: Sequence[str], rows: slice) -> dict[str, "pd.Series[Any]"]:
        return {name: from_arrow(self._table.select([name])[rows]) for name in names}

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


class _PartedTable(TypedTable):
    """Its rows are not counted until they are read, so they are never taken to fit."""

    def _fits(self, demands: dict[str, Demand], extra_row_bytes: int) -> bool:
        return False

    def _size(self, demands: dict[str, Demand]) -> Size:
        return Size(0, 8 * len(demands))

    def _read(self, demands: dict[str, Demand]) -> pd.DataFrame:
        drafts, verdicts = self._drafts(demands, 0, ())
        return pd.concat(drafts.results(partial(finished, verdicts)))


class PartsTable(_PartedTable):
    """Frames that all have the same dtypes. They keep their sizes and their index."""

    def __init__(
        self, frames: Partitions[pd.DataFrame], options: ReadOptions, budget: Budget
    ) -> None:
        with hide_passes():
            (dtypes,) = frames.select([0]).each(_dtypes)
        super().__init__("the table", list(dtypes), None, options, budget)
        self._frames, self._dtypes = frames, dtypes

    def as_written(self) -> Iterator[list[pa.Array]]:
        for batches in self._frames.results(_as_text):
            yield from batches

    def _must_stream(self) -> bool:
        return not isinstance(self._frames, Streamed) or super()._must_stream()

    def _slices(self, demands: Mapping[str, Demand], rows: int) -> Partitions[Slice]:
        names = list(demands)
        return self._frames.map(lambda frame: Slice({n: frame[n] for n in names}, frame.index))

    def _is_uniform(self, name: str, demand: Demand) -> bool:
        dtype = self._dtypes[name]
        if isinstance(dtype, pd.CategoricalDtype):
            return demand != "numbers" and name not in self.options.merge_case
        return is_plain(dtype, demand, self.options)


class DaskTable(_PartedTable):
    """Rows are numbered from 0, since a Dask frame's own index often restarts in each part."""

    # `astype("category")` sorts the levels that each partition happens to hold.
    _sorts_joined_levels = True

    def __init__(self, origin: Origin, frame: Any, options: ReadOptions, budget: Budget) -> None:
        super().__init__(origin.name, [str(name) for name in frame.columns], None, options, budget)
        self._origin, self._frame = origin, frame

    def close(self) -> None:
        self._origin.close()

    def as_written(self) -> Iterator[list[pa.Array]]:
        for batches in self._partitions(self._frame).results(_as_text):
            yield from batches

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
        return frames.with_values(starts).select(filled).map(partial(_numbered, names))

    def _is_uniform(self, name: str, demand: Demand) -> bool:
        # The dtypes that a Dask frame declares are a guess, which a partition may break.
        return False


def _dtypes(frame: pd.DataFrame) -> dict[str, Any]:
    return {str(name): dtype for name, dtype in frame.dtypes.items()}


def _as_text(frame: pd.DataFrame) -> list[list[pa.Array]]:
    return list(frame_as_text(frame))


def _numbered(names: Sequence[str], part: tuple[pd.DataFrame, int]) -> Slice:
    frame, start = part
    columns = {name: unwrap_arrow(frame.iloc[:, k]) for k, name in enumerate(names)}
    return Slice(columns, pd.RangeIndex(start, start + len(frame)))
