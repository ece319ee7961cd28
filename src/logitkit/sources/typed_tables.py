"""Tables that carry their own types: pandas, polars, Arrow and Parquet."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from logitkit.sources.columns import Context, typed, without_sentinels
from logitkit.sources.levels import Coded, blanked, encoded
from logitkit.sources.options import ReadOptions
from logitkit.sources.table import Column, Demand, Table, batch_rows, shared_order
from logitkit.sources.wording import shown

_NUMERIC_OBJECTS = ("integer", "floating", "mixed-integer-float", "decimal", "empty")


class TypedTable(Table):
    """Its text is taken as it is: not trimmed, not read as numbers unless they are demanded."""

    def __init__(
        self,
        name: str,
        columns: Sequence[str],
        index: "pd.Index[Any]",
        options: ReadOptions,
        paths: Sequence[Path] = (),
    ) -> None:
        super().__init__(name, columns, options, paths)
        if not len(index) or not columns:
            raise ValueError(f"{name} has no {'rows' if columns else 'columns'}.")
        self._index = index
        self._declared: set[str] = set()

    @abstractmethod
    def _series(self, position: int) -> "pd.Series[Any]": ...

    def _declares_levels(self, name: str) -> bool:
        return name in self._declared

    def _read(self, demands: dict[str, Demand]) -> pd.DataFrame:
        position = {name: i for i, name in enumerate(self.columns)}
        columns = {
            name: self._convert(name, self._series(position[name]), demand)
            for name, demand in demands.items()
        }
        return pd.DataFrame(columns, index=self._index, copy=False)

    def _convert(self, name: str, series: "pd.Series[Any]", demand: Demand) -> Column:
        kind = pd.api.types.infer_dtype(series) if series.dtype == object else ""
        if series.dtype.kind == "c" or kind == "complex":
            raise ValueError(f"Column {shown(name)} holds complex numbers.")
        if isinstance(series.dtype, pd.CategoricalDtype):
            self._declared.add(name)
            if demand != "numbers":
                return self._levels(pd.Categorical(series), demand)
        elif series.dtype.kind == "b" or kind == "boolean":
            flags = series.astype("boolean").astype("Int8")
            if demand == "numbers":
                return _numbers(flags)
            codes = flags.to_numpy(np.int8, na_value=-1)
            both = pd.CategoricalDtype([False, True])
            return self._levels(pd.Categorical.from_codes(codes, dtype=both), demand)
        elif (series.dtype.kind in "iuf" or kind in _NUMERIC_OBJECTS) and demand != "text":
            return without_sentinels(_numbers(series), self.options)
        column = _coded(series)
        if demand == "numbers" or (kind.startswith("mixed") and demand is None):
            return typed(name, column, demand, Context(self.options, self.place, self.note))
        return replace(column, values=blanked(column.values, self.options.na or ())).categorical()

    def _levels(self, column: pd.Categorical, demand: Demand) -> pd.Categorical:
        labels = [_spelled(level) for level in column.categories]
        if demand == "text":
            column = column.rename_categories(_spelled)
        absent = column.categories[[label in (self.options.na or ()) for label in labels]]
        return column.remove_categories(absent) if len(absent) else column


class FrameTable(TypedTable):
    def __init__(self, frame: pd.DataFrame, options: ReadOptions) -> None:
        super().__init__("the table", [str(name) for name in frame.columns], frame.index, options)
        self._frame = frame

    def _series(self, position: int) -> "pd.Series[Any]":
        return self._frame.iloc[:, position]

    def as_written(self) -> Iterator[list[pa.Array]]:
        step = batch_rows(len(self.columns))
        for start in range(0, len(self._frame), step):
            rows = self._frame.iloc[start : start + step]
            yield [_written(series) for _, series in rows.items()]


class ArrowTable(TypedTable):
    def __init__(self, table: pa.Table, options: ReadOptions) -> None:
        super().__init__("the table", table.column_names, pd.RangeIndex(len(table)), options)
        self._table = table

    def _series(self, position: int) -> "pd.Series[Any]":
        return _from_arrow(self._table.select([position]))

    def as_written(self) -> Iterator[list[pa.Array]]:
        for batch in self._table.to_batches(batch_rows(len(self.columns))):
            yield [_arrow_written(column) for column in batch.columns]


class ParquetTable(TypedTable):
    def __init__(
        self,
        name: str,
        files: dict[str, Path],
        options: ReadOptions,
        paths: Sequence[Path],
        clean_up: Callable[[], object],
    ) -> None:
        self._files = files
        self._clean_up = clean_up
        names, self._rows = [], []
        for file in self._opened():
            names.append(file.schema_arrow.names)
            self._rows.append(file.metadata.num_rows)
        super().__init__(name, names[0], pd.RangeIndex(sum(self._rows)), options, paths)
        self._orders = [
            shared_order(names[0], own, (next(iter(files)), label))
            for label, own in zip(files, names, strict=True)
        ]

    def place(self, row: int) -> str:
        part = int(np.searchsorted(np.cumsum(self._rows), row, side="right"))
        return f"row {row - sum(self._rows[:part]) + 1} of {list(self._files)[part]}"

    def close(self) -> None:
        self._clean_up()

    def _opened(self) -> Iterator[Any]:
        import pyarrow.parquet as pq

        for label, path in self._files.items():
            with _reading(label), path.open("rb") as stream:
                yield pq.ParquetFile(stream)

    def _series(self, position: int) -> "pd.Series[Any]":
        name = self.columns[position]
        with _reading(f"column {shown(name)} of {self.name}"):
            parts = [file.read([name]).select([name]) for file in self._opened()]
            return _from_arrow(pa.concat_tables(parts, promote_options="permissive"))

    def as_written(self) -> Iterator[list[pa.Array]]:
        with _reading(self.name):
            for file, order in zip(self._opened(), self._orders, strict=True):
                for batch in file.iter_batches(batch_rows(len(self.columns))):
                    yield [_arrow_written(batch.column(i)) for i in order]


@contextmanager
def _reading(what: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"Cannot read {what} as Parquet: {error}") from None


def _from_arrow(table: pa.Table) -> "pd.Series[Any]":
    """The only column of this table."""
    column, field = table.column(0), table.field(0)
    kind = column.type
    if pa.types.is_dictionary(kind):
        # polars gives unsigned indices and string views, which pandas does not take.
        values = pa.large_string() if pa.types.is_string_view(kind.value_type) else kind.value_type
        column = pa.chunked_array(
            [
                pa.DictionaryArray.from_arrays(
                    chunk.indices.cast(pa.int32()),
                    chunk.dictionary.cast(values),
                    ordered=kind.ordered,
                )
                for chunk in column.chunks
            ]
        )
    # Unlike an Enum, a polars Categorical has its levels in the order they happened to appear.
    unordered = any(key.startswith(b"_PL_CATEGORICAL") for key in field.metadata or ())
    if unordered or pa.types.is_string_view(kind):
        column = column.cast(pa.large_string())
    exact = {pa.int64(): pd.Int64Dtype()} if column.null_count else {}
    series: pd.Series[Any] = column.to_pandas(types_mapper=exact.get)
    return series


def _numbers(series: "pd.Series[Any]") -> Column:
    if series.dtype == object:
        series = series.infer_objects()
    if series.dtype.kind in "iu" and not series.hasnans and np.asarray(series).max() < 2**63:
        return series.to_numpy(np.int64)
    if series.dtype == np.float64:
        return series.to_numpy()
    return series.to_numpy(np.float64, na_value=np.nan)


def _coded(series: "pd.Series[Any]") -> Coded:
    if isinstance(series.dtype, pd.StringDtype):
        return Coded.join([encoded(_written(series))])
    try:
        codes, values = pd.factorize(series)
    except TypeError:  # Lists and dictionaries cannot be hashed.
        codes, values = pd.factorize(series.map(str, na_action="ignore"))
    labels = values.astype(str) if values.dtype.kind in "mM" else map(_spelled, values)
    cells = pa.array([*labels, None], pa.large_string())
    return Coded(cells, np.where(codes < 0, len(values), codes).astype(np.int32))


def _spelled(value: object) -> str:
    """A whole number has one spelling, whether or not a gap made its column float."""
    if isinstance(value, float | np.floating):
        number = float(value)
        if number.is_integer() and abs(number) < 2**53:
            return str(int(number))
    return str(value)


def _written(series: "pd.Series[Any]") -> pa.Array:
    if series.dtype.kind in "iuf" or isinstance(series.dtype, pd.StringDtype):
        cells = pa.array(series, from_pandas=True).cast(pa.large_string())
        return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
    column = _coded(series)
    return column.values.take(column.codes)


def _arrow_written(column: pa.Array) -> pa.Array:
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return column.cast(pa.large_string())
    return _written(_from_arrow(pa.table({"column": column})))
