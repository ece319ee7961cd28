"""SQL for levels that are dates, times of day or durations, which each engine spells its way."""

import re
import warnings
from collections.abc import Sequence
from contextlib import suppress

import pandas as pd
from pandas.tseries.api import guess_datetime_format

from logitkit.export.sql.cte import Steps
from logitkit.export.sql.dialects import POSTGRES, SQLITE, SqlDialect
from logitkit.formula.levels import as_time

_TIME_OF_DAY = re.compile(r"\d\d?:\d\d[\d:.]*( ?[AP]M|Z|[-+][\d:]+)?")
_DURATION = re.compile(r"\d ?(day|hour|minute|second)|\d:\d\d:")
# Text is filled up from these, so that 10:30 and 10:30:00.000 become the same.
_MIDNIGHT, _DATE = "00:00:00.000000000", "0000-00-00 "


class TimeLevels:
    """A factor's levels, read as times. `stamps` and `durations` are empty if they are not."""

    def __init__(self, dialect: SqlDialect, name: str, levels: Sequence[str]) -> None:
        self._dialect, self._name = dialect, name
        iso = {own: time for own in levels if isinstance(time := as_time(own), pd.Timestamp)}
        dates = iso or _parse_local(levels)
        self._date = _DATE if dates else ""
        self.stamps = dates or _parse_times_of_day(levels)
        self.durations = _parse_durations(levels)
        self._offsets = {stamp.utcoffset() for stamp in self.stamps.values()} - {None}

    def respell(self, column: str) -> list[tuple[str, str]]:
        """For each type of column, its test, and a value's ISO 8601 text or its level."""
        dialect, arms = self._dialect, []
        if self.stamps or self.durations:
            cause = "holds numbers, but the model knows it as times. Convert it in a view."
            arms.append((dialect.is_number(column), self._fail(column, cause)))
        if dialect is SQLITE:
            return arms
        unread = self._fail(
            column,
            "holds times, but the model knows it as text that is not clearly a time. Load it as "
            "text, or fit on dates written year first.",
        )
        arms.append((dialect.has_type(column, "interval"), self._duration(column) or unread))
        if not self.stamps:
            return [*arms, (dialect.has_type(column, "local time", "instant"), unread)]
        local = self._iso(column)
        if not self._offsets:
            instant = f"regexp_replace({local}, '[-+][0-9:]+$', '')"
        else:
            instant = self._iso(f"timezone('UTC', CAST({local} AS TIMESTAMPTZ))") + " || 'Z'"
        if self._date and any(self._offsets):
            local = self._fail(column, "has no time zone, but the model's levels have one.")
        arms.append((dialect.has_type(column, "instant"), instant))
        return [*arms, (dialect.has_type(column, "local time"), local)]

    def spellings(self, level: str) -> set[str]:
        """A duration as pandas writes it alone, and in a column of whole days."""
        if not isinstance(span := as_time(level), pd.Timedelta):
            return set()
        return {str(span), str(span).removesuffix(" 00:00:00")}

    def key(self, steps: Steps, text: str) -> str:
        """One spelling for the forms of ISO 8601. Nothing is parsed, so no text is an error."""
        start, full = len(self._date), self._date + _MIDNIGHT
        zone = steps.let(f"ltrim(substr({text}, {start + 1}), '0123456789:.')")
        clock = steps.let(f"replace(substr({text}, 1, length({text}) - length({zone})), 'T', ' ')")
        offset = f"replace(replace(replace(trim({zone}), ':', ''), 'Z', '+'), 'UTC', '+')"
        return steps.let(
            f"CASE WHEN length({clock}) - {start} IN (-1, 5) OR length({clock}) >= {start + 8} "
            f"THEN {clock} || substr('{full}', length({clock}) + 1) || rtrim({offset}, '0') END"
        )

    def keys(self, level: str) -> set[str]:
        """The level's values of `key`: in its own time zone, and in UTC."""

        def spell(own: pd.Timestamp) -> str:
            clock = own.tz_localize(None).isoformat(" ", "nanoseconds")
            return clock[0 if self._date else len(_DATE) :] + own.strftime("%z").rstrip("0")

        if (stamp := self.stamps.get(level)) is None:
            return set()
        if stamp.tz is None:
            return {spell(stamp)}
        # An engine that drops the zone leaves a time in UTC as it was.
        bare = [] if any(self._offsets) else [stamp.tz_localize(None)]
        return set(map(spell, [stamp, stamp.tz_convert("UTC"), *bare]))

    def _iso(self, value: str) -> str:
        """PostgreSQL's cast to text follows DateStyle, and its JSON does not."""
        if self._dialect is POSTGRES:
            value = f"to_json({value}) #>> '{{}}'"
        return f"({self._dialect.as_text(value)})"

    def _duration(self, column: str) -> str | None:
        dialect = self._dialect
        interval = f"CAST({dialect.as_text(column)} AS INTERVAL)"
        arms = [
            f"WHEN {round(span / pd.Timedelta(microseconds=1))} THEN {dialect.text(level)}"
            for level, span in self.durations.items()
        ]
        microseconds = f"round(extract(epoch FROM {interval}) * 1000000)"
        return f"CASE {microseconds} {' '.join(arms)} ELSE '' END" if arms else None

    def _fail(self, column: str, cause: str) -> str:
        return self._dialect.fail(column, f"Column {self._name} {cause}")


def _parse_local(levels: Sequence[str]) -> dict[str, pd.Timestamp]:
    """Dates such as 31/01/2024, if day first and month first do not both fit and differ."""
    readings = set()
    for dayfirst in (False, True):
        # pandas warns when only the other order fits.
        with warnings.catch_warnings(action="ignore"), suppress(ValueError):
            form = guess_datetime_format(levels[0], dayfirst=dayfirst) or ""
            if "%Y" in form and "%d" in form and not re.match("%Y.?%d", form):
                readings.add(tuple(pd.to_datetime(list(levels), format=form)))
    return dict(zip(levels, readings.pop(), strict=True)) if len(readings) == 1 else {}


def _parse_times_of_day(levels: Sequence[str]) -> dict[str, pd.Timestamp]:
    times = {}
    for level in filter(_TIME_OF_DAY.fullmatch, levels):
        with suppress(ValueError):
            times[level] = pd.Timestamp(f"2000-01-01 {level}")
    return times


def _parse_durations(levels: Sequence[str]) -> dict[str, pd.Timedelta]:
    if all(map(_DURATION.search, levels)):
        with suppress(ValueError):
            return {level: pd.Timedelta(level) for level in levels}
    return {}
