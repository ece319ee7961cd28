"""Stata, SPSS and SAS files, read by pyreadstat, with their value labels as factors."""

import codecs
import mmap
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from logitkit.messages import option, quote
from logitkit.partitions import Budget, Partitions, Streamed
from logitkit.partitions.disk import Spool
from logitkit.sources import formats
from logitkit.sources.frames import TypedTable
from logitkit.sources.options import Conventions, Demand, ReadOptions
from logitkit.sources.origin import Origin
from logitkit.sources.table import Size, batch_rows, find_file, shared_order
from logitkit.sources.types.arrow import arrow_as_text
from logitkit.sources.types.cells import narrow_to_integers, sentinels
from logitkit.sources.types.partitioned import Slice
from logitkit.sources.types.typed import from_arrow

Code: TypeAlias = float | str


class LabelledColumn:
    """The codes that a column holds, and whether they are categories.

    Labels alone do not make a factor: an age may have only 99 labelled, as "refused". So numbers
    are a factor if most of their distinct values have labels, or if `is_forced`.
    """

    def __init__(self, labels: Mapping[Code, str], is_forced: bool, na: tuple[str, ...]) -> None:
        self._labels, self._is_forced = labels, is_forced
        self._codes: set[Code] = set()
        self._missing = {*na, *sentinels(na)}  # as words and as numbers

    def add(self, values: pa.ChunkedArray) -> None:
        found = pc.unique(values).drop_null().to_pylist()
        codes = [code for code in found if code not in self._missing]
        self._codes.update(self._labels.keys() & codes)
        # Twice as many codes as labels prove a measurement, whose values need not be held.
        self._codes.update(codes if self._is_forced else codes[: 2 * len(self._labels) + 1])

    @property
    def named(self) -> dict[Code, str]:
        """The labelled codes that some row has. A label such as "18" for 18 is no name."""
        found = sorted(self._codes & self._labels.keys())
        return {code: self._labels[code] for code in found if self._labels[code] != spell(code)}

    @property
    def is_factor(self) -> bool:
        return self._is_forced or 2 * len(self.named) > len(self._codes)

    def levels(self) -> dict[Code, str]:
        """In the order of the codes. Codes that share a label stay apart, as "other (8)"."""
        names = {code: spell(code) for code in self._codes} | dict(self._labels)
        uses = Counter(names.values())
        return {
            code: names[code] if uses[names[code]] == 1 else f"{names[code]} ({spell(code)})"
            for code in sorted(self._codes)
        }


def spell(code: Code) -> str:
    """A code as text, with 1.0 as 1."""
    return str(code) if isinstance(code, str) else repr(code).removesuffix(".0")


READERS = {
    formats.STATA: "read_dta",
    formats.SPSS: "read_sav",
    formats.SPSS_PORTABLE: "read_por",
    formats.SAS: "read_sas7bdat",
    formats.SAS_TRANSPORT: "read_xport",
}
# A date is a number with a display format. pyreadstat knows only some of the formats, and takes
# 25 hours for one. Each row has the formats, their unit in microseconds, and their origin.
_SECOND, _DAY = 10**6, 86_400 * 10**6
_TIME_FORMATS: dict[str, list[tuple[str, int, str | None]]] = {
    formats.STATA: [(r"%-?t?d.*", _DAY, "1960-01-01"), (r"%-?t[cC].*", 1000, "1960-01-01")],
    formats.SPSS: [
        (r"[AEJS]?DATE|DATETIME|YMDHMS|MOYR|QYR|WKYR", _SECOND, "1582-10-14"),
        (r"[DM]?TIME", _SECOND, None),
    ],
    formats.SAS: [
        (r"DATETIME|DATEAMPM|MDYAMPM|DTDATE|NLDATM|(B|E|IS)8601D[NTZ]", _SECOND, "1960-01-01"),
        (
            r"(NL|WEEK)?DATE|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQ)[BCDNPS]?|MONYY|YYMON|JULIAN"
            r"|WORDDAT[EX]|WEEKDATX|(B|E|IS)8601DA",
            _DAY,
            "1960-01-01",
        ),
        (r"TIME|TIMEAMPM|TOD|HHMM|MMSS|(B|E|IS)8601TM", _SECOND, None),
    ],
}
_TIME_FORMATS[formats.SPSS_PORTABLE] = _TIME_FORMATS[formats.SPSS]
_TIME_FORMATS[formats.SAS_TRANSPORT] = _TIME_FORMATS[formats.SAS]
_TRANSPORT_RECORD = 80


class StatsFile:
    """One file. Its declared missing values, such as `.a` or an SPSS range, come as nulls.

    Attributes:
        labels: The value labels of each column that has some, by code.
        rows: Exact if the file states it, and otherwise a generous estimate.
        catalog: The SAS catalog that gave the labels, if any.
    """

    def __init__(self, path: Path, name: str, kind: str, encoding: str | None) -> None:
        self.name, self._path, self._kind = name, path, kind
        self._encoding = {}
        if encoding and kind != formats.SPSS_PORTABLE:
            self._encoding["encoding"] = codecs.lookup(encoding).name
        self._meta = meta = self._call(READERS[kind], path, metadataonly=True)[1]
        if kind == formats.SAS_TRANSPORT:
            self._check_transport()
        self.columns: list[str] = meta.column_names
        self.text_widths: dict[str, int] = {
            name: meta.variable_storage_width[name]
            for name, stored in meta.readstat_variable_types.items()
            if stored == "string"
        }
        least_row_bytes = 2 * max(len(self.columns), 1)
        self.rows: int = meta.number_rows or path.stat().st_size // least_row_bytes
        self.catalog = self._find_catalog() if meta.variable_to_label else None
        self.labels = self._read_labels()

    def batches(self, names: Sequence[str], rows: int) -> Iterator[pa.Table]:
        """These columns in batches. Ask for large ones: most formats decode from their start."""
        # Without a column, the rows could not be counted.
        names, start, count = list(names) or self.columns[:1], 0, rows
        while count == rows and start != self._meta.number_rows:
            wanted = {"usecols": names, "row_offset": start, "row_limit": rows}
            values = self._call(READERS[self._kind], self._path, **wanted)[0]
            batch = pa.table({name: self._to_arrow(name, values.pop(name)) for name in names})
            start += (count := len(batch))
            if count:
                yield batch
        if start < (self._meta.number_rows or 0):
            raise self._damage_error(f"it has {start:,} of its {self.rows:,} rows")
        self.rows = start

    def _call(self, reader: str, path: Path, **arguments: Any) -> Any:
        try:
            import pyreadstat
        except ImportError:
            raise ValueError(
                f"{self.name} is in {self._kind} format, which needs pyreadstat: "
                "pip install 'logitkit[stats]'."
            ) from None
        if reader != "read_sas7bcat":
            arguments["disable_datetime_conversion"] = True
        try:
            return getattr(pyreadstat, reader)(
                path, output_format="dict", **arguments, **self._encoding
            )
        except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
            if not isinstance(error, UnicodeError) and not re.search("encod|charac", str(error)):
                raise self._damage_error(str(error)) from None
            raise ValueError(
                f"Cannot decode the text in {self.name}. Name its encoding, such as "
                + option("encoding", "cp1252")
                + "."
            ) from None

    def _damage_error(self, cause: str) -> ValueError:
        return ValueError(f"Cannot read {self.name} as a whole {self._kind} file: {cause}.")

    def _check_transport(self) -> None:
        """Refuse an XPORT file that is cut short or has several tables. It has no row count."""
        with (
            self._path.open("rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
        ):
            member = b"HEADER RECORD*******MEMB"
            if data.find(member) != data.rfind(member):
                raise ValueError(f"{self.name} holds several data sets. Export the one you need.")
            if len(data) % _TRANSPORT_RECORD:
                raise self._damage_error("it ends in the middle of a record")

    def _find_catalog(self) -> Path | None:
        """The file beside a SAS data set that holds its value labels, if there is one."""
        if self._kind != formats.SAS:
            return None
        path = Path(self.name)
        beside = path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")
        return next(filter(Path.is_file, beside), None)

    def _read_labels(self) -> dict[str, dict[Code, str]]:
        labels = self._meta.variable_value_labels
        if self.catalog is not None:
            sets = self._call("read_sas7bcat", self.catalog)[1].value_labels
            sets = {_strip_width(own): labels for own, labels in sets.items()}
            used = self._meta.variable_to_label.items()
            labels = {name: sets.get(_strip_width(own), {}) for name, own in used}
        labels = {name: own for name, own in labels.items() if not self._find_time_format(name)}
        # In a column of numbers, a code that is text is a missing value such as .a.
        return {
            name: {
                code: label.strip()
                for code, label in own.items()
                if isinstance(code, str) == (name in self.text_widths) and label.strip()
            }
            for name, own in labels.items()
        }

    def _find_time_format(self, name: str) -> tuple[int, str | None] | None:
        display = _strip_width(self._meta.original_variable_types[name] or "")
        known = _TIME_FORMATS[self._kind]
        return next(((unit, day) for own, unit, day in known if re.fullmatch(own, display)), None)

    def _to_arrow(self, name: str, values: Any) -> pa.Array:
        if name in self.text_widths:
            return pa.array(values, pa.large_string(), from_pandas=True)
        numbers = np.array(values, np.float64)
        if time_format := self._find_time_format(name):
            unit, origin = time_format
            known = np.abs(numbers) < 2**62 / unit
            whole, fraction = np.divmod(np.where(known, numbers, 0), 1)
            ticks = whole.astype(np.int64) * unit + np.rint(fraction * unit).astype(np.int64)
            times = ticks.astype("m8[us]")
            return pa.array(np.datetime64(origin) + times if origin else times, mask=~known)
        if self._meta.readstat_variable_types[name] == "float":
            # So that 1.1 is written as 1.1.
            return pa.array(numbers.astype(np.float32), from_pandas=True)
        return pa.array(narrow_to_integers(numbers), from_pandas=True)


def _strip_width(display_format: str) -> str:
    return display_format.rstrip("0123456789.")


# pyreadstat makes a Python object of each value.
_OBJECT_BYTES = 48
_LARGEST_BATCH = 2**29
_FEWEST_BATCH_ROWS = 2048
_FEW_NAMED = 4

_Loader: TypeAlias = Callable[[], pa.Table]


class StatsTable(TypedTable):
    """One or more such files. Each reading decodes them once, to disk if they do not fit."""

    def __init__(
        self, origin: Origin, files: Sequence[StatsFile], options: ReadOptions, budget: Budget
    ) -> None:
        super().__init__(origin, files[0].columns, options, budget)
        self._files, self._is_scored = files, False
        for file in files:
            # This refuses a file with other columns.
            shared_order(self.columns, file.columns, (files[0].name, file.name))
            for name in sorted(file.text_widths.keys() ^ files[0].text_widths.keys()):
                raise ValueError(
                    f"Column {quote(name)} is text in only one of {files[0].name} and {file.name}."
                )
            if file.catalog is not None:
                self.note(f"Took the value labels from {file.catalog}.")

    def with_conventions(self, learned: Conventions, words: Mapping[str, Collection[str]]) -> Self:
        table = super().with_conventions(learned, words)
        # A model asks for the labels that it knows, whichever codes these rows happen to have.
        table._is_scored = True
        return table

    def place(self, row: int) -> str:
        index, row = find_file([file.rows for file in self._files], row)
        return f"row {row + 1} of {self._files[index].name}"

    def as_written(self) -> Iterator[list[pa.Array]]:
        batches, levels = self._decode(dict.fromkeys(self.columns), Spool().add, as_written=True)
        for load, _ in batches:
            for batch in _label(load(), levels).to_batches(batch_rows(len(self.columns))):
                yield [arrow_as_text(column) for column in batch.columns]

    def _size(self, demands: dict[str, Demand]) -> Size:
        widths = self._files[0].text_widths
        row_bytes = sum(16 + 4 * widths.get(name, 0) for name in demands)
        return Size(sum(file.rows for file in self._files), row_bytes)

    def _read(self, demands: dict[str, Demand]) -> pd.DataFrame:
        batches, levels = self._decode(demands, lambda batch: lambda: batch)
        tables = [_label(load(), levels) for load, _ in batches]
        table = pa.concat_tables(tables, promote_options="permissive")
        index = pd.RangeIndex(len(table))
        return self._convert_whole(demands, lambda name: from_arrow(table.select([name])), index)

    def _slices(self, demands: Mapping[str, Demand], rows: int) -> Partitions[Slice]:
        batches, levels = self._decode(demands, Spool().add)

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

    def _decode(
        self,
        demands: Mapping[str, Demand],
        store: Callable[[pa.Table], _Loader],
        as_written: bool = False,
    ) -> tuple[list[tuple[_Loader, int]], dict[str, dict[Code, str]]]:
        """Each batch's loader, which `store` makes, with its length; and the factors' levels."""
        na = () if as_written else self.options.na or ()
        widths, labelled = self._files[0].text_widths, {}
        for name, demand in demands.items():
            # Labels may make a factor in fitting. In scoring, only the model's demand does.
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
        for name, column in labelled.items():
            if column.named and not (column.is_factor or as_written):
                self._note_numbers(name, column.named)
        return batches, {name: own.levels() for name, own in labelled.items() if own.is_factor}

    def _join_labels(self, name: str) -> dict[Code, str]:
        labels: dict[Code, str] = {}
        for file in self._files:
            for code, label in file.labels.get(name, {}).items():
                if labels.setdefault(code, label) != label:
                    raise ValueError(
                        f"Code {spell(code)} of {quote(name)} is {quote(label)} in {file.name}, "
                        f"but {quote(labels[code])} in an earlier file. Give them the same labels."
                    )
        return labels

    def _note_numbers(self, name: str, named: dict[Code, str]) -> None:
        examples = [f"{spell(code)} is {quote(label)}" for code, label in named.items()]
        self.note(
            f"Read {quote(name)} as numbers, since only some of its values have labels "
            f"({', '.join(examples[-_FEW_NAMED:])}). If a code means missing, pass it as "
            + option("na", ...)
            + "; if the column is a factor, pass "
            + option("categorical", name)
            + "."
        )


def _label(table: pa.Table, factors: Mapping[str, Mapping[Code, str]]) -> pa.Table:
    """The table with the codes of these columns replaced by their levels."""
    columns = {name: table.column(name) for name in table.column_names}
    for name, levels in factors.items():
        positions = pd.Index(list(levels)).get_indexer(columns[name].to_pandas())
        indices = pa.array(positions, pa.int32(), mask=positions < 0)
        names = pa.array(levels.values(), pa.large_string())
        columns[name] = pa.DictionaryArray.from_arrays(indices, names)
    return pa.table(columns)
