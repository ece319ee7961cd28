"""Recognising dates, times and measurements among text that would otherwise be a factor.

Each distinct value of such a column would get a coefficient of its own. The tests take a sorted
`sample` of its distinct values, and their number, `levels`.
"""

import re
from collections.abc import Sequence

import pandas as pd

from logitkit.messages import option
from logitkit.sources.types.cells import NUMERAL

# A categorical that the reader made, and no user declared, has one of these as `categories.name`.
TEXT, TIMES = "read from text", "read from dates or times"

_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]{0,6}\.?"
_TIME = r"[0-9]{1,2}:[0-9]{2}(:[0-9]{2}([.,][0-9]+)?)? ?(?i:[ap]m)? ?(Z|UTC|[+-][0-9:]{2,5})?"
_DAY = "|".join(
    [
        r"[12]\d{3}[-/.][01]?\d[-/.][0-3]?\d",
        r"[0-3]?\d[-/][0-3]?\d[-/](\d{2}|[12]\d{3})",
        r"[0-3]?\d\.[01]?\d\.(\d{2}|[12]\d{3})",
        rf"([A-Za-z]+,? )?[0-3]?\d[-. ]*{_MONTH}[-, ]*\d{{2,4}}",
        rf"([A-Za-z]+,? )?{_MONTH} +[0-3]?\d(st|nd|rd|th)?,? ({_TIME} ?([A-Z]+ )?)?\d{{4}}",
        r"\d{4}年\d{1,2}月\d{1,2}日",
    ]
)
# As pandas and Python write a duration, and as ISO 8601 does.
_DURATION = rf"-?\d+ days?,? \+?{_TIME}|-?P(\d+D)?T(\d+(\.\d+)?[HMS])+"
_DATE = rf"({_DAY})(,?[T :]{_TIME})?|{_DURATION}"
# A few months or times of day make a sound factor; only many of them are taken for dates.
_PERIOD = (
    rf"(19|20)\d\d([-/][01]\d|[- ]?[QW]\d\d?| {_MONTH})|[01]?\d/(19|20)\d\d"
    rf"|({_MONTH}|Q[1-4])[- ]\d{{2,4}}|\d*{_TIME}"
)
_FEW_PERIODS = 36

_NUMERAL = "|".join(NUMERAL.values())
_UNIT = r"(?:[^\W\d]|°)(?:[^\W\d]|[/ .]){0,9}2?"
# Such as 12.5, <5, (12.5), USD 12 and 24 kg/m2.
_AMOUNT = rf"(?:[(<>~]|[A-Z]{{3}} )? ?(?:{_NUMERAL})(?P<suffix>[-+)]| ?{_UNIT})?"
_CODE_WORDS = {"code", "zip", "zipcode", "postcode", "icd", "icd9", "fips", "naics", "sic", "sku"}
# Whole numbers from one may count something or number it. Only the name can tell.
_QUANTITY_WORDS = {"age", "years", "months", "weeks", "days", "hours", "minutes", "count", "score"}
_GROUP_WORDS = {"subject", "patient", "family", "site", "school", "clinic", "store", "group"}
_IDENTIFIER_WORDS = {"id", "uid", "uuid", "guid", "identifier", "rowid", "rownames"}
# This many numerals are a sound factor whatever they look like, if their values repeat.
_FEW_NUMERALS = 20


def is_declared(dtype: object) -> bool:
    """Whether this is a categorical type that the user made."""
    return isinstance(dtype, pd.CategoricalDtype) and dtype.categories.name not in (TEXT, TIMES)


def mark_undeclared(column: pd.Categorical, origin: str | None) -> pd.Categorical:
    """Record in a categorical that the reader made it, from `TEXT` or from `TIMES`."""
    dtype = pd.CategoricalDtype(column.categories.rename(origin))
    return pd.Categorical.from_codes(column.codes, dtype=dtype, validate=False)


def find_date(sample: Sequence[str], levels: int) -> str | None:
    """An example, if most of this sample of a column's levels are dates, times or durations."""
    pattern = f"{_DATE}|{_PERIOD}" if levels > _FEW_PERIODS else _DATE
    dated = [cell for cell in sample if any(map(str.isdigit, cell))]
    if not dated or len(dated) < 0.6 * len(sample):
        return None
    dates = [cell for cell in dated if re.fullmatch(pattern, cell.strip())]
    # One word such as "unknown" is a large share of a few levels.
    is_most = len(dates) >= 0.8 * len(sample) or len(dates) == len(sample) - 1 > 1
    return dates[0] if is_most else None


def find_measurement(name: str, sample: Sequence[str], levels: int, rows: int) -> str | None:
    """An example, if this sample of a column's levels shows amounts rather than codes."""
    seldom_repeats = levels > max(rows / 2, 5)
    if levels <= _FEW_NUMERALS and not seldom_repeats:
        return None
    if is_identifier_name(name) or _CODE_WORDS.intersection(words := split_words(name)):
        return None
    if words and words[-1] in _GROUP_WORDS:
        return None
    found = [match for cell in sample if (match := re.fullmatch(_AMOUNT, cell.strip()))]
    amounts = [match[0] for match in found]
    is_few = len(amounts) <= _FEW_NUMERALS and not seldom_repeats
    if is_few or len(amounts) < 0.7 * len(sample):
        return None
    # Codes such as 12A have many endings, and those such as 038.9 have leading zeros.
    endings = {(match["suffix"] or "").strip().lower().removesuffix("s") for match in found}
    if len(endings) > 4 or any(re.match("0[0-9]", cell) for cell in amounts):
        return None
    if not all(cell.isdecimal() for cell in amounts):
        return next(cell for cell in amounts if not cell.isdecimal())
    if seldom_repeats or len(amounts) < len(sample):
        return amounts[0]
    numbers, widths = [int(cell) for cell in amounts], {len(cell) for cell in amounts}
    is_numbering = max(numbers) <= 1.1 * levels and _QUANTITY_WORDS.isdisjoint(words)
    # Codes of one width are scattered over their range, which a measurement fills.
    is_scattered = max(numbers) - min(numbers) > 3 * levels
    is_fixed_width = len(widths) == 1 and min(widths) > (2 if is_scattered else 3)
    return None if is_numbering or is_fixed_width else amounts[0]


def make_dates_error(name: str, example: object) -> ValueError:
    return ValueError(
        f"Column {name!r} holds dates or times, such as {str(example)!r}, and each would get a "
        "coefficient of its own. Turn it into a number (such as days since a start) or leave it "
        "out. If it is a factor, " + _advise_factor(name)
    )


def make_measurements_error(name: str, example: str, levels: int) -> ValueError:
    return ValueError(
        f"Column {name!r} holds numbers as text, such as {example!r}, and each of its {levels:,} "
        "values would get a coefficient of its own. Convert it to numbers (in pandas: remove any "
        "unit or thousands mark, write decimal commas as points, and call pd.to_numeric). If they "
        "are codes, " + _advise_factor(name)
    )


def _advise_factor(name: str) -> str:
    term = name if name.isidentifier() else f"`{name}`"
    return "make the column " + option("categorical") + f", or write C({term}) in a formula."


def is_identifier_name(name: str) -> bool:
    words = split_words(name)
    return bool(words) and (words[-1] in _IDENTIFIER_WORDS or "id" in words[:2])


def split_words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"([a-z])([A-Z])", r"\1 \2", name).lower())
