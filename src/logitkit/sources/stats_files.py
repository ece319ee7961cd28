"""Stata, SPSS and SAS files, read through pyreadstat a run of rows at a time."""

import codecs
import mmap
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from logitkit.messages import option
from logitkit.sources import formats
from logitkit.sources.cells import narrowed
from logitkit.sources.value_labels import Code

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
        """Most formats are decoded from their start for each batch, so these should be large."""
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
            raise self._damaged(f"it has {start:,} of its {self.rows:,} rows")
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
                raise self._damaged(str(error)) from None
            raise ValueError(
                f"Cannot decode the text in {self.name}. Name its encoding, such as "
                + option("encoding", "cp1252")
                + "."
            ) from None

    def _damaged(self, cause: str) -> ValueError:
        return ValueError(f"Cannot read {self.name} as a whole {self._kind} file: {cause}.")

    def _check_transport(self) -> None:
        """The format does not count its rows, so pyreadstat would read whatever bytes there are."""
        with (
            self._path.open("rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
        ):
            member = b"HEADER RECORD*******MEMB"
            if data.find(member) != data.rfind(member):
                raise ValueError(f"{self.name} holds several data sets. Export the one you need.")
            if len(data) % _TRANSPORT_RECORD:
                raise self._damaged("it ends in the middle of a record")

    def _find_catalog(self) -> Path | None:
        """SAS keeps value labels in a file of their own."""
        if self._kind != formats.SAS:
            return None
        beside = [
            Path(self.name).with_suffix(".sas7bcat"),
            Path(self.name).with_name("formats.sas7bcat"),
        ]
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
        return pa.array(narrowed(numbers), from_pandas=True)


def _strip_width(display_format: str) -> str:
    return display_format.rstrip("0123456789.")
