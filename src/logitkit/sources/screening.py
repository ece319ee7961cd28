"""Columns that would ruin a model: identifiers, free text and dates."""

import re
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from logitkit.sources.levels import matching
from logitkit.sources.wording import shown

_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]{0,6}\.?"
_TIME = r"[0-9]{1,2}:[0-9]{2}(:[0-9]{2}([.,][0-9]+)?)? ?(?i:[ap]m)? ?(Z|UTC|[+-][0-9:]{2,5})?"
_DAY = "|".join(
    [
        r"[12]\d{3}[-/.][01]?\d[-/.][0-3]?\d",
        r"[0-3]?\d[-/][0-3]?\d[-/](\d{2}|[12]\d{3})",
        r"[0-3]?\d\.[01]?\d\.(\d{2}|[12]\d{3})",
        rf"[0-3]?\d[-. ]*{_MONTH}[-, ]*\d{{2,4}}",
        rf"([A-Za-z]+,? )?{_MONTH} [0-3]?\d(st|nd|rd|th)?,? \d{{4}}",
        r"\d{4}年\d{1,2}月\d{1,2}日",
    ]
)
_DATE = rf"({_DAY})(,?[T ]{_TIME})?"
# A few months or times of day make a sound factor; only many of them are taken for dates.
_PERIOD = rf"(19|20)\d\d[-/][01]\d|[01]?\d/(19|20)\d\d|{_MONTH}[- ]\d{{2,4}}|{_TIME}"
_FEW_PERIODS = 36
# Dates written as 20240131, and as a spreadsheet's count of days.
_DATE_RANGES = ((19000101, 21001231), (10_000, 60_000))
_IDENTIFIER_WORDS = {"id", "uid", "uuid", "guid", "identifier", "rowid", "rownames"}
_COUNTER_NAMES = re.compile(r"unnamed \d+|index( level \d+)?|idx|row( ?(no|num|number))?|no|nr|obs")
# Below this many rows, a real factor may well have a level for nearly every row.
_ENOUGH_ROWS = 20


def unfit_columns(frame: pd.DataFrame) -> dict[str, str]:
    """The columns of a frame from `Table.read` that no model should take unasked.

    Each name maps to a reason that follows "it is", such as "a date, such as '2024-01-31'".
    Pass only the candidate predictors: not the target, nor columns the user asked for by name.
    """
    reasons = {str(name): why_unfit(str(name), column) for name, column in frame.items()}
    return {name: reason for name, reason in reasons.items() if reason}


def why_unfit(name: str, column: "pd.Series[Any]") -> str | None:
    if not column.count():
        return "empty"
    if column.dtype.kind in "iuf":
        return _why_numbers(name, column.to_numpy(np.float64, na_value=np.nan))
    return _why_text(name, pd.Categorical(column))


def named_as_identifier(name: str) -> bool:
    words = _words(name)
    return bool(words) and (words[-1] in _IDENTIFIER_WORDS or "id" in words[:2])


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"([a-z])([A-Z])", r"\1 \2", name).lower())


def _why_numbers(name: str, values: NDArray[np.float64]) -> str | None:
    """Values alone cannot tell a row number from a dose or a year, so the name must agree."""
    words = _words(name)
    identifier, counter = named_as_identifier(name), _COUNTER_NAMES.fullmatch(" ".join(words))
    numbered = bool(words) and words[-1] in ("no", "nr", "number", "key")
    dated = bool({"date", "dob"} & {*words[:1], *words[-1:]}) and "to" not in words
    if not (identifier or counter or numbered or dated):
        return None
    values = values[~np.isnan(values)]
    if (values != np.trunc(values)).any():
        return None
    distinct = np.unique(values)
    if dated and any(low <= distinct[0] and distinct[-1] <= high for low, high in _DATE_RANGES):
        return f"a date, such as '{values[0]:.0f}'"
    consecutive = distinct[-1] - distinct[0] == len(distinct) - 1
    serial = numbered and len(values) >= _ENOUGH_ROWS and (consecutive or distinct[0] >= 10**6)
    row_label = counter and (consecutive or words[0] == "unnamed" or words[-1].isdigit())
    if len(distinct) == len(values) > 2 and (identifier or serial or row_label):
        return "an identifier: every row has its own number"
    if identifier and len(distinct) > _ENOUGH_ROWS:
        return f"an identifier, by its name and its {len(distinct):,} different numbers"
    return None


def _why_text(name: str, column: pd.Categorical) -> str | None:
    counts = np.bincount(column.codes[column.codes >= 0], minlength=len(column.categories))
    seen = np.flatnonzero(counts)
    rows, levels = int(counts.sum()), len(seen)
    sample = [str(level) for level in column.categories[seen[:: max(1, levels // 200)]]]
    cells = pa.array(sample, pa.string())
    dates = matching(cells, f"{_DATE}|{_PERIOD}" if levels > _FEW_PERIODS else _DATE)
    if dates.mean() >= 0.8:
        return f"a date, such as {shown(sample[int(np.argmax(dates))])}"
    if column.ordered:
        return None
    identifier = named_as_identifier(name)
    thin = rows >= _ENOUGH_ROWS and levels > rows / 2 and (levels > 30 or levels > 0.9 * rows)
    # A comment field that mostly says "none" still has hundreds of values seen once.
    scattered = levels > 100 and (counts == 1).sum() > max(levels / 2, rows / 20)
    crowded = levels > 1000 and rows < 10 * levels
    named = identifier and (levels == rows > 2 or (levels > _ENOUGH_ROWS and rows < 10 * levels))
    if not (thin or scattered or crowded or named):
        return None
    wordy = np.mean([len(level.split()) >= 4 or len(level) > 40 for level in sample]) > 0.3
    kind = "free text" if wordy and not identifier else "an identifier"
    return f"{kind}: {levels:,} different values in {rows:,} rows"
