"""The functions that an exported module may need. It gets the source of those that it calls.

They read cells as `predict` does, and give NumPy's infinities and NaNs where Python would raise.
"""

import bisect
import datetime
import decimal
import math
import re
import unicodedata
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

# An exported module sets these from the model's conventions.
MISSING: Collection[object] = ()
DECIMAL_MARK = ""
FROM_TEXT = False
UNITS: Mapping[str, str] = {}
PERCENT_LIMITS: Mapping[str, float] = {}


def _is_gap(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip() or value.strip() in MISSING
    return value is None or str(value) in ("nan", "NaN", "<NA>", "NaT") or value in MISSING


def _number(value: Any, name: str) -> float:
    """A cell as a float, which is NaN if it is missing."""
    if type(value) in (float, int) and value not in MISSING and name not in PERCENT_LIMITS:
        return float(value)
    if _is_gap(value):
        return math.nan
    try:
        if isinstance(value, str):
            return _parse(value.strip(), UNITS.get(name, ""))
        number = float(value)
    except (TypeError, ValueError):
        raise ValueError(f"Column {name!r} must hold numbers, but holds {value!r}.") from None
    if PERCENT_LIMITS.get(name, math.inf) <= abs(number) < math.inf:
        raise ValueError(f"Column {name!r} takes fractions, or text with the sign %; got {value}.")
    return number


def _parse(text: str, unit: str) -> float:
    if (unit == "%" and unit not in text) or "_" in text:
        raise ValueError(text)
    text = "".join(text.replace(unit, "").split()) if unit else text
    if DECIMAL_MARK:
        # The other mark can only separate thousands.
        text = re.sub(rf"(?<=\d)(?![{DECIMAL_MARK}])[.,\s'](?=\d{{3}}(?!\d))", "", text)
        text = text.replace(DECIMAL_MARK, ".")
    number = float(text.replace("\N{MINUS SIGN}", "-") + "e-2" * (unit == "%"))
    return math.nan if number in MISSING else number


def _truth(value: Any, name: str) -> float:
    """A cell of a column of 0 and 1, which may also say true or false."""
    word = value.strip().lower() if isinstance(value, str) else ""
    return float(word == "true") if word in ("true", "false") else _number(value, name)


def _level(value: Any, levels: Mapping[Any, int], gap: int, unseen: int, by_case: bool) -> int:
    """The position of a cell's level. It may be of another type, or differ in letter case."""
    if value in levels:
        return levels[value]
    # Only a text file's cells were trimmed, and had words for missing.
    text = unicodedata.normalize("NFC", str(value).strip()) if FROM_TEXT else str(value)
    if _is_gap(value) and (FROM_TEXT or not (isinstance(value, str) and value.strip())):
        return gap
    if text in levels:
        return levels[text]
    # Two texts are never compared as numbers: "01" is not "1".
    key, is_text = _spelling(text, by_case), isinstance(value, str)
    found = [
        position
        for level, position in levels.items()
        if _spelling(str(level), by_case) == key
        and not (is_text and isinstance(level, str) and _is_numeral(text))
    ]
    return found[0] if len(found) == 1 else unseen


def _is_numeral(text: str) -> bool:
    return bool(re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?", text))


def _spelling(text: str, by_case: bool) -> object:
    """What all the ways to write one level have in common."""
    if _is_numeral(text):
        return decimal.Decimal(text)
    if re.match(r"\d{4}-\d\d-\d\d", text):
        try:
            return datetime.datetime.fromisoformat(text.replace(" UTC", "Z"))
        except ValueError:
            return text
    return {"false": 0, "true": 1}.get(text.lower(), text.casefold()) if by_case else text


def _bin(x: float, breaks: Sequence[float], codes: Mapping[float, int], gap: int) -> int:
    return gap if math.isnan(x) else codes.get(x, bisect.bisect_right(breaks, x))


def _pieces(x: float, breaks: Sequence[float], pieces: Sequence[Any]) -> list[float]:
    """A spline's columns. Each piece has an origin, and each column's coefficients about it."""
    origin, polynomials = pieces[bisect.bisect_right(breaks, x)]
    columns, distance = [], x - origin
    for coefficients in polynomials:
        value = 0.0
        for coefficient in coefficients:
            value = value * distance + coefficient
        columns.append(value)
    return columns


def _orthogonal(x: float, alphas: Sequence[float], norms: Sequence[float]) -> list[float]:
    """Orthogonal polynomials, by their three-term recurrence."""
    p = [0.0, 1 / norms[0]]
    for k, alpha in enumerate(alphas):
        p.append(((x - alpha) * p[-1] - norms[k] * p[-2]) / norms[k + 1])
    return p[2:]


def _call(function: Callable[[float], float], x: float) -> float:
    try:
        return float(function(x))
    except OverflowError:
        return x if math.isinf(x) else math.inf
    except ValueError:
        is_pole = x == -1 if function is math.log1p else x == 0
        return -math.inf if is_pole else math.nan


def _divide(a: float, b: float) -> float:
    return a / b if b else a * math.copysign(math.inf, b)


def _floor_divide(a: float, b: float) -> float:
    return a // b if b else _divide(a, b)


def _modulo(a: float, b: float) -> float:
    return a % b if b else math.nan


def _power(a: float, b: float) -> float:
    try:
        return math.pow(a, b)
    except (OverflowError, ValueError):
        if a < 0 and b % 1:
            return math.nan
        return math.copysign(math.inf, a) if b % 2 == 1 else math.inf


def _defined(result: float, *arguments: float) -> float:
    """The result of a test or a choice, unless an argument is NaN."""
    return math.nan if any(map(math.isnan, arguments)) else float(result)


def _expit(eta: float) -> float:
    odds = math.exp(-abs(eta))
    return (1.0 if eta >= 0 else odds) / (1 + odds)


def _softmax(*etas: float) -> list[float]:
    bounded = [min(max(eta, -1e300), 1e300) for eta in etas]
    shares = [math.exp(eta - max(bounded)) for eta in bounded]
    return [share / sum(shares) for share in shares]


def _proportional_odds(eta: float, thresholds: Sequence[float]) -> list[float]:
    """As products, since a difference of cumulative probabilities would lose its digits."""
    eta = min(max(eta, -1e300), 1e300)
    ends = zip([-math.inf, *thresholds], [*thresholds, math.inf], strict=True)
    return [_expit(eta - low) * _expit(high - eta) * -math.expm1(low - high) for low, high in ends]
