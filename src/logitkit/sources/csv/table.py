"""A table whose types must be worked out from text: CSV files and sheets."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import accumulate
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from logitkit.messages import option, pluralise, quote, quote_all
from logitkit.partitions import Budget, Partitions, Streamed
from logitkit.partitions.disk import Spool
from logitkit.partitions.progress import new_pass
from logitkit.sources.csv.columns import ColumnReader, Guess
from logitkit.sources.csv.layout import ROW_NAMES
from logitkit.sources.csv.reader import DelimitedFile, Stretch, stretches
from logitkit.sources.csv.totals import TAIL_ROWS, find_totals
from logitkit.sources.options import LABELS, MISSING, Demand, ReadOptions
from logitkit.sources.origin import Origin
from logitkit.sources.table import Gap, Size, Table, shared_order
from logitkit.sources.types.cells import CellReader, narrowed, numbers_in, without_sentinels
from logitkit.sources.types.infer import Context, judged
from logitkit.sources.types.levels import Coded, encoded
from logitkit.sources.types.numbers import is_numeral, marks_shown
from logitkit.sources.types.partitioned import Slice, Survey, Verdict, in_runs, summary, tallies

_SIZED_ROWS = 50
_PLAIN = re.compile(r"[-+0-9.,eE]{0,24}")


class TextTable(Table):
    is_text = True

    def __init__(
        self, origin: Origin, files: Sequence[DelimitedFile], options: ReadOptions, budget: Budget
    ) -> None:
        files = _with_rows(files, origin.name)
        super().__init__(origin.name, files[0].layout.names, options, budget, origin.paths)
        self._origin, self._files = origin, files
        self._keeps_text = False
        self._may_have_totals = options.footer != 0
        self._text: list[Callable[[], pa.RecordBatch]] = []
        self._position = {name: i for i, name in enumerate(self.columns)}
        self._orders = [
            shared_order(self.columns, file.layout.names, (files[0].name, file.name))
            for file in files
        ]
        for file in files:
            self._note_layout(file)

    def place(self, row: int) -> str:
        for file in self._files[:-1]:
            if row < file.rows:
                return file.place(row)
            row -= file.rows
        return self._files[-1].place(row)

    def advise_separator(self) -> str:
        file = self._files[0]
        if len(self.columns) > 2 or file.unit == "row":
            return ""
        return (
            f" Its lines were split at {file.layout.dialect.separator!r}; if that is wrong, pass "
            + option("separator", ...)
            + " with a character, 'tab' or 'space'."
        )

    def keep_text(self) -> None:
        self._keeps_text = True

    def as_written(self) -> Iterator[list[pa.Array]]:
        return (batch.columns for batch in self._batches(range(len(self.columns))))

    def gaps(self) -> Iterator[Gap]:
        starts = accumulate([file.rows for file in self._files], initial=0)
        found = list(zip([file.gaps() for file in self._files], starts, strict=False))
        return (Gap(start + above, fields) for gaps, start in found for above, fields in gaps)

    def close(self) -> None:
        self._text.clear()
        self._origin.close()

    def _context(self) -> Context:
        context = super()._context()
        return replace(
            context,
            marks=self._marks(context.options) or context.marks,
            point_is_usual=all(file.layout.dialect.separator != ";" for file in self._files),
            has_typed_numbers=any(file.unit == "row" for file in self._files),
            has_several_writers=len(self._files) > 1,
        )

    @cached_property
    def _likely_rows(self) -> int:
        return sum(file.likely_rows() for file in self._files)

    def _fits(self, demands: dict[str, Demand], extra_row_bytes: int) -> bool:
        return self._origin.client is None and super()._fits(demands, extra_row_bytes)

    def _must_stream(self) -> bool:
        return self._origin.client is not None or super()._must_stream()

    def _size(self, demands: dict[str, Demand]) -> Size:
        sample = self._files[0].layout.sample[:_SIZED_ROWS]
        rows = [record.cells for record in sample if len(record.cells) >= len(self.columns)]
        row_bytes = 0
        for name, demand in demands.items():
            cells = {row[self._position[name]].strip() for row in rows}.difference(MISSING)
            if demand != "text" and any(cells) and all(map(_PLAIN.fullmatch, cells)):
                row_bytes += 8
            else:
                # Judging text takes several copies of each distinct value.
                row_bytes += 16 + 5 * sum(len(cell) + 8 for cell in cells) // max(len(rows), 1)
        return Size(self._likely_rows, row_bytes)

    def _guesses(self, demands: dict[str, Demand]) -> dict[str, Guess]:
        context = self._context()
        return {name: Guess(name, context, demand) for name, demand in demands.items()}

    def _second_looks(self, guesses: dict[str, Guess]) -> dict[str, Guess]:
        misjudged = [guess for guess in guesses.values() if guess.misjudged]
        return {own.name: Guess(own.name, own.context, own.demand, False) for own in misjudged}

    def _read(self, demands: dict[str, Demand]) -> pd.DataFrame:
        guesses = self._guesses(demands)
        readers = self._collected(guesses)
        if again := self._second_looks(guesses):
            readers |= self._collected(again)
        columns = {name: readers.pop(name).finish() for name in demands}
        # Arrow would otherwise keep the batches' memory for itself, through the whole fit.
        pa.default_memory_pool().release_unused()
        rows = pd.RangeIndex(sum(file.rows for file in self._files))
        return pd.DataFrame(columns, index=rows, copy=False)

    def _collected(self, guesses: dict[str, Guess]) -> dict[str, ColumnReader]:
        readers = {name: ColumnReader(guess, self._likely_rows) for name, guess in guesses.items()}
        for batch in self._batches([self._position[name] for name in readers]):
            for reader, cells in zip(readers.values(), batch.columns, strict=True):
                reader.add(cells)
        return readers

    def _drafts(
        self, demands: dict[str, Demand], rows: int, screened: Collection[str]
    ) -> tuple[Partitions[Slice], dict[str, Verdict]]:
        spool, guesses = Spool(), self._guesses(demands)
        try:
            drafts, surveys = self._spooled(spool, guesses, rows)
            if again := self._second_looks(guesses):
                mended, more = self._spooled(spool, again, rows)
                drafts, surveys = drafts.zip(mended).map(_mended), surveys | more
            if self._origin.client is not None:
                drafts = self._on_workers(guesses, rows)
            verdicts = {}
            for name, demand in demands.items():
                guesses[name].note_habits()
                judge = partial(judged, name, demand=demand, context=guesses[name].context)
                recount = None if name in screened else partial(tallies, drafts, name)
                verdicts[name] = surveys[name].verdict(judge, recount)
        except BaseException:
            # Not `freed_on_error`, which would also close the stored text that a retry reads.
            spool.close()
            raise
        pa.default_memory_pool().release_unused()
        return drafts, verdicts

    def _spooled(
        self, spool: Spool, guesses: dict[str, Guess], rows: int
    ) -> tuple[Partitions[Slice], dict[str, Survey]]:
        surveys = {
            name: Survey(name, own.context.options, own.demand in ("text", *LABELS))
            for name, own in guesses.items()
        }
        parts = self._surveyed(guesses, surveys, rows)
        # With a cluster, this reading only checks the files and settles their types.
        loaders = [spool.add(part) for part in parts if self._origin.client is None]
        return Streamed.of(loaders, self.budget), surveys

    def _on_workers(self, guesses: dict[str, Guess], rows: int) -> Partitions[Slice]:
        readers: dict[str, CellReader | None] = {
            name: partial(numbers_in, own.context.options, own.mark) if own.mark else None
            for name, own in guesses.items()
        }
        loaders, start = [], 0
        for file, order in zip(self._files, self._orders, strict=True):
            positions = [order[self._position[name]] for name in readers]
            for stretch in stretches(file, rows):
                loaders.append(partial(_loaded, stretch, positions, readers, start))
                start += stretch.rows
        return self._origin.on_workers(loaders).persist(len)[0]

    def _surveyed(
        self, guesses: dict[str, Guess], surveys: dict[str, Survey], rows: int
    ) -> Iterator[Slice]:
        report, start = new_pass(), 0
        for run in in_runs(self._guessed(guesses), rows):
            drafts = {name: _draft(run.column(name), self.options) for name in guesses}
            for name, draft in drafts.items():
                surveys[name].add(summary(draft), start)
            yield Slice(drafts, pd.RangeIndex(start, start := start + len(run)))
            report(min(start / self._likely_rows, 0.99))
        report(1.0)

    def _guessed(self, guesses: dict[str, Guess]) -> Iterator[pa.Table]:
        """Batches in which the columns that look like numbers have been converted."""
        positions = [self._position[name] for name in guesses]
        is_due = self._keeps_text and not self._text
        for batch in self._stored(positions) if is_due else self._batches(positions):
            # No column has an empty name, and this one counts the rows if there is no other.
            columns = {"": pa.nulls(len(batch))}
            for (name, guess), cells in zip(guesses.items(), batch.columns, strict=True):
                values = guess.numbers(cells)
                values = np.zeros(len(cells)) if guess.misjudged else values
                columns[name] = cells.cast(pa.large_string()) if values is None else values
            yield pa.table(columns)

    def _stored(self, positions: Sequence[int]) -> Iterator[pa.RecordBatch]:
        """`_batches`, while every column is put on disk."""
        spool, text = Spool(), []
        for batch in self._parsed(range(len(self.columns))):
            text.append(spool.add(batch))
            yield batch.select(positions)
        self._text[:] = text

    def _batches(self, positions: Sequence[int]) -> Iterator[pa.RecordBatch]:
        if self._text:
            return (load().select(list(positions)) for load in self._text)
        return self._parsed(positions)

    def _parsed(self, positions: Sequence[int]) -> Iterator[pa.RecordBatch]:
        indices, joint_tail = range(len(self._files)), None
        for index in indices:
            tail = None
            for rows in self._rows([index]):
                if self._may_have_totals:
                    tail, joint_tail = _keep_tail(tail, rows), _keep_tail(joint_tail, rows)
                yield from filter(len, rows.select(positions).to_batches())
            self._refuse_totals([index], tail)
        if not any(file.rows for file in self._files):
            raise ValueError(f"{self.name} has a header but no rows of data.")
        if len(indices) > 1:
            self._refuse_totals(indices, joint_tail)
        self._may_have_totals = False

    def _rows(self, indices: Sequence[int]) -> Iterator[pa.Table]:
        """The text of these files, with the columns in the table's order."""
        for index in indices:
            order = self._orders[index]
            for rows in self._files[index].batches(self.note):
                is_same = order == sorted(order)
                yield rows if is_same else rows.select(order).rename_columns(rows.column_names)

    def _refuse_totals(self, indices: Sequence[int], tail: pa.Table | None) -> None:
        """Refuse these files if a row among their last ones holds their sums."""
        if tail is None:
            return
        files = [self._files[index] for index in indices]
        rows = sum(file.rows for file in files)
        read_all = partial(self._rows, indices) if rows > len(tail) else None
        mark = "," if files[-1].layout.dialect.separator == ";" else "."
        if (found := find_totals(tail, read_all, self.options, mark)) is None:
            return
        above = sum(file.rows for file in self._files[: indices[0]])
        cells = [column[-found.from_end].as_py() or "" for column in tail.columns[:20]]
        footer = option("footer", found.footer + (self.options.footer or 0))
        remedy = "Pass " + footer + " to leave it out"
        remedy += f" with the other {pluralise(found.footer - 1, 'row')}" * (found.footer > 1)
        if len(self._files) > 1:
            remedy = "Remove it, or pass " + footer + " if every file ends in the same way"
        raise ValueError(
            f"The row {quote(', '.join(cells))} on {self.place(above + rows - found.from_end)} "
            "looks like totals of the rows above it. "
            + remedy
            + ". If it is data, "
            + ("remove the rows below it and pass " if self.options.footer else "pass ")
            + option("footer", 0)
            + "."
        )

    def _note_layout(self, file: DelimitedFile) -> None:
        layout = file.layout
        if title := layout.title:
            top, line = ("header", layout.header.line) if layout.header else ("data", layout.line)
            self.note(
                f"Skipped {pluralise(line - 1, file.unit)} above the {top} of {file.name}, "
                f"starting {quote(title[0].cells[min(title[0].filled())])}; "
                + option("skip", ...)
                + " overrides."
            )
        if layout.has_row_names:
            self.note(
                f"The header of {self.name} is one name short, as R writes it, so the first "
                f"column is called {quote(ROW_NAMES)}."
            )

    def _marks(self, options: ReadOptions) -> frozenset[str]:
        """The decimal marks proved by the first rows of all numeric columns, read or not."""
        missing = {"", *(MISSING if options.na is None else options.na)}
        cells: list[str] = []
        for file in self._files:
            width = len(self.columns)
            rows = [record.cells for record in file.layout.sample if len(record.cells) >= width]
            for column in zip(*rows, strict=False):
                values = {cell.strip() for cell in column} - missing
                if all(map(is_numeral, values)):
                    cells += values
        return frozenset(marks_shown(pa.array(cells, pa.string())))


def _with_rows(files: Sequence[DelimitedFile], name: str) -> list[DelimitedFile]:
    """The files, less those that are empty or hold only the table's header."""
    kept = [file for file in files if file.layout.sample]
    if not kept:
        if any(file.layout.names for file in files):
            raise ValueError(
                f"{name} has a header but no rows of data. If its one line is a row of data, pass "
                + option("header", False)
                + "."
            )
        skip = files[0].options.skip
        below = f" below the {pluralise(skip, 'line')} skipped" if skip else ""
        raise ValueError(f"{name} is empty{below}.")
    # A lone line may be a row of data. It cannot show its separator, so compare word by word.
    words = set(" ".join(kept[0].layout.names).split())
    for file in files:
        if not file.layout.sample and not words.issuperset(" ".join(file.layout.names).split()):
            raise ValueError(
                f"The only line of {file.name}, {quote_all(file.layout.names)}, is not the header "
                f"of {kept[0].name}."
            )
    return kept


def _keep_tail(tail: pa.Table | None, rows: pa.Table) -> pa.Table:
    joined = rows if tail is None or len(rows) >= TAIL_ROWS else pa.concat_tables([tail, rows])
    return joined.slice(max(len(joined) - TAIL_ROWS, 0))


def _draft(column: pa.ChunkedArray, options: ReadOptions) -> "NDArray[Any] | Coded":
    if pa.types.is_floating(column.type):
        return narrowed(without_sentinels(column.to_numpy(), options))
    return Coded.join([encoded(column.combine_chunks())])


def _loaded(
    stretch: Stretch, positions: Sequence[int], readers: dict[str, CellReader | None], start: int
) -> Slice:
    drafts = {
        name: read(cells) if read else Coded.join([encoded(cells)])
        for (name, read), cells in zip(readers.items(), stretch.cells(positions), strict=True)
    }
    return Slice(drafts, pd.RangeIndex(start, start + stretch.rows))


def _mended(parts: tuple[Slice, Slice]) -> Slice:
    first, second = parts
    return Slice(first.columns | second.columns, first.labels)
