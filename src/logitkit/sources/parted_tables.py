"""Tables that come in parts already: Dask frames, and what `Table.parts` gave."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import accumulate
from typing import Any

import pandas as pd
import pyarrow as pa

from logitkit.parts import Budget, Parts, Streamed
from logitkit.parts.progress import unwatched
from logitkit.sources.conversion import unwrap_arrow
from logitkit.sources.options import Demand, ReadOptions
from logitkit.sources.origin import Origin
from logitkit.sources.settling import Slice, finished
from logitkit.sources.table import Size
from logitkit.sources.typed_tables import TypedTable, frame_as_text, is_plain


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

    def __init__(self, frames: Parts[pd.DataFrame], options: ReadOptions, budget: Budget) -> None:
        with unwatched():
            (dtypes,) = frames.picked([0]).each(_dtypes)
        super().__init__("the table", list(dtypes), None, options, budget)
        self._frames, self._dtypes = frames, dtypes

    def as_written(self) -> Iterator[list[pa.Array]]:
        for batches in self._frames.results(_as_text):
            yield from batches

    def _must_stream(self) -> bool:
        return not isinstance(self._frames, Streamed) or super()._must_stream()

    def _slices(self, demands: Mapping[str, Demand], rows: int) -> Parts[Slice]:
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

    def _partitions(self, frame: Any) -> Parts[pd.DataFrame]:
        from logitkit.parts.cluster import Distributed

        return Distributed.of_collection(frame.to_delayed(), self._origin.client)

    def _slices(self, demands: Mapping[str, Demand], rows: int) -> Parts[Slice]:
        names = list(demands)
        chosen = self._frame[[self._frame.columns[self._position[name]] for name in names]]
        frames = self._partitions(chosen)
        lengths = frames.each(len)
        if not sum(lengths):
            raise ValueError(f"{self.name} has no rows.")
        starts = list(accumulate(lengths, initial=0))[:-1]
        filled = [number for number, length in enumerate(lengths) if length]
        return frames.beside(starts).picked(filled).map(partial(_numbered, names))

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
