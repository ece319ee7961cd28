"""A table of Stata, SPSS or SAS files, in which value labels make factors."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from itertools import accumulate
from typing import Self, TypeAlias

import pandas as pd
import pyarrow as pa

from logitkit.messages import option
from logitkit.parts import Budget, Parts, Streamed
from logitkit.parts.spool import Spool
from logitkit.sources.arrow_types import arrow_as_text
from logitkit.sources.conventions import Conventions
from logitkit.sources.conversion import from_arrow
from logitkit.sources.options import Demand, ReadOptions
from logitkit.sources.origin import Origin
from logitkit.sources.settling import Slice
from logitkit.sources.stats_files import StatsFile
from logitkit.sources.table import Size, batch_rows, shared_order
from logitkit.sources.typed_tables import TypedTable
from logitkit.sources.value_labels import Code, LabelledColumn, apply_levels, spell
from logitkit.sources.wording import shown

# pyreadstat makes a Python object of each value.
_OBJECT_BYTES = 48
_LARGEST_BATCH = 2**29
_FEWEST_BATCH_ROWS = 2048
_FEW_NAMED = 4

_Loader: TypeAlias = Callable[[], pa.Table]


class StatsTable(TypedTable):
    """The files are decoded once for each reading; what does not fit in memory waits on disk."""

    def __init__(
        self, origin: Origin, files: Sequence[StatsFile], options: ReadOptions, budget: Budget
    ) -> None:
        super().__init__(origin.name, files[0].columns, None, options, budget, origin.paths)
        self._origin, self._files = origin, files
        self._is_scored = False
        for file in files:
            shared_order(self.columns, file.columns, (files[0].name, file.name))
            for name in sorted(file.text_widths.keys() ^ files[0].text_widths.keys()):
                raise ValueError(
                    f"Column {shown(name)} is text in only one of {files[0].name} and {file.name}."
                )
            if file.catalog is not None:
                self.note(f"Took the value labels from {file.catalog}.")

    def following(self, learned: Conventions, words: Mapping[str, Collection[str]]) -> Self:
        table = super().following(learned, words)
        # A model asks for the labels that it knows, whichever codes these rows happen to have.
        table._is_scored = True
        return table

    def place(self, row: int) -> str:
        for file in self._files[:-1]:
            if row < file.rows:
                return f"row {row + 1} of {file.name}"
            row -= file.rows
        return f"row {row + 1} of {self._files[-1].name}"

    def close(self) -> None:
        self._origin.close()

    def as_written(self) -> Iterator[list[pa.Array]]:
        demands: dict[str, Demand] = dict.fromkeys(self.columns)
        batches, labelled = self._decode(demands, Spool().add, ())
        levels = {name: own.levels() for name, own in labelled.items() if own.is_factor}
        for load, _ in batches:
            for batch in _label(load(), levels).to_batches(batch_rows(len(demands))):
                yield [arrow_as_text(column) for column in batch.columns]

    def _size(self, demands: dict[str, Demand]) -> Size:
        widths = self._files[0].text_widths
        row_bytes = sum(16 + 4 * widths.get(name, 0) for name in demands)
        return Size(sum(file.rows for file in self._files), row_bytes)

    def _is_uniform(self, name: str, demand: Demand) -> bool:
        return False

    def _read(self, demands: dict[str, Demand]) -> pd.DataFrame:
        batches, levels = self._load(demands, lambda batch: lambda: batch)
        tables = [_label(load(), levels) for load, _ in batches]
        table = pa.concat_tables(tables, promote_options="permissive")
        columns = {
            name: self._convert(name, from_arrow(table.select([name])), demand)
            for name, demand in demands.items()
        }
        return pd.DataFrame(columns, index=pd.RangeIndex(len(table)), copy=False)

    def _slices(self, demands: Mapping[str, Demand], rows: int) -> Parts[Slice]:
        batches, levels = self._load(demands, Spool().add)

        def load_slice(load: _Loader, start: int, offset: int) -> Slice:
            table, first = _label(load().slice(offset, rows), levels), start + offset
            columns = {name: from_arrow(table.select([name])) for name in demands}
            return Slice(columns, pd.RangeIndex(first, first + len(table)))

        starts = accumulate((count for _, count in batches), initial=0)
        loaders = [
            partial(load_slice, load, start, offset)
            for (load, count), start in zip(batches, starts, strict=False)
            for offset in range(0, count, rows)
        ]
        return Streamed.of(loaders, self.budget)

    def _load(
        self, demands: Mapping[str, Demand], store: Callable[[pa.Table], _Loader]
    ) -> tuple[list[tuple[_Loader, int]], dict[str, dict[Code, str]]]:
        """The stored batches with their lengths, and the levels of the factors."""
        batches, labelled = self._decode(demands, store, self.options.na or ())
        for name, column in labelled.items():
            if column.named and not column.is_factor:
                self._note_numbers(name, column.named)
        return batches, {name: own.levels() for name, own in labelled.items() if own.is_factor}

    def _decode(
        self,
        demands: Mapping[str, Demand],
        store: Callable[[pa.Table], _Loader],
        na: tuple[str, ...],
    ) -> tuple[list[tuple[_Loader, int]], dict[str, LabelledColumn]]:
        widths, labelled = self._files[0].text_widths, {}
        for name, demand in demands.items():
            is_forced = demand in ("text", "labels") or name in widths
            is_open = demand != "numbers" and not self._is_scored
            if (is_forced or is_open) and (labels := self._join_labels(name)):
                labelled[name] = LabelledColumn(labels, is_forced, na)
        row_bytes = sum(_OBJECT_BYTES + 2 * widths.get(name, 0) for name in demands)
        room = min(self.budget.bytes // 2, _LARGEST_BATCH)
        rows, batches = max(room // max(row_bytes, _OBJECT_BYTES), _FEWEST_BATCH_ROWS), []
        for file in self._files:
            for batch in file.batches(list(demands), rows):
                for name, column in labelled.items():
                    column.add(batch.column(name))
                batches.append((store(batch), len(batch)))
        if not batches:
            raise ValueError(f"{self.name} has no rows.")
        return batches, labelled

    def _join_labels(self, name: str) -> dict[Code, str]:
        labels: dict[Code, str] = {}
        for file in self._files:
            for code, label in file.labels.get(name, {}).items():
                if labels.setdefault(code, label) != label:
                    raise ValueError(
                        f"Code {spell(code)} of {shown(name)} is {shown(label)} in {file.name}, "
                        f"but {shown(labels[code])} in an earlier file. Give them the same labels."
                    )
        return labels

    def _note_numbers(self, name: str, named: dict[Code, str]) -> None:
        examples = [f"{spell(code)} is {shown(label)}" for code, label in named.items()]
        self.note(
            f"Read {shown(name)} as numbers, since only some of its values have labels "
            f"({', '.join(examples[-_FEW_NAMED:])}). If a code means missing, pass it as "
            + option("na", ...)
            + "; if the column is a factor, pass "
            + option("categorical", name)
            + "."
        )


def _label(table: pa.Table, levels: Mapping[str, Mapping[Code, str]]) -> pa.Table:
    columns = {name: table.column(name) for name in table.column_names}
    return pa.table(
        columns | {name: apply_levels(columns[name], own) for name, own in levels.items()}
    )
