"""Checks of the user's arrays that the estimators, `fit` and the commands share."""

import datetime
import unicodedata
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logitkit.arrays import Floats, convert_tensor
from logitkit.design.features import Features

_TIMES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)


def require_finite(features: Features, name: Callable[[int], str]) -> None:
    """Refuse NaN or infinity, naming its column by `name(j)`.

    Any such entry spoils the first sums of a fit, so this search is left until that is seen.
    """
    refuse_not_finite(find_not_finite(features), name)


def find_not_finite(features: Features, first_row: int = 0) -> tuple[int, int, float] | None:
    """The row, column and value of the first entry that is NaN or infinite."""
    for row, stored, value in features.not_finite():
        for column in np.flatnonzero(features.order == stored):
            return first_row + row, int(column), value
    return None


def refuse_not_finite(entry: tuple[int, int, float] | None, name: Callable[[int], str]) -> None:
    if entry is not None:
        row, column, value = entry
        what = "NaN (a missing value)" if np.isnan(value) else f"infinity ({value})"
        raise ValueError(
            f"Column {name(column)!r} contains {what}, first in row {row} (counting from 0). "
            "Remove or fill such values."
        )


def refuse_masked(values: Any, name: str) -> None:
    """Refuse masked entries: NumPy's conversions would drop the mask and use what it hides."""
    if type(values) is np.ndarray or not isinstance(values, np.ndarray):
        return
    if count := np.count_nonzero(np.ma.getmask(values)):
        raise ValueError(
            f"{name} has masked entries ({count:,}), which are missing values. Leave out their "
            f"rows, or fill them with {name}.filled(value)."
        )


def make_times_error(name: str) -> ValueError:
    return ValueError(
        f"{name} holds dates or durations, whose size depends on the unit that they are stored in. "
        "Turn them into numbers, such as days: (dates - start) / np.timedelta64(1, 'D')."
    )


def refuse_times(array: NDArray[Any], name: str) -> None:
    """Refuse dates and durations. Among objects, the first row shows each column's type."""
    if array.dtype.kind in "mMO" and any(
        isinstance(value, _TIMES) for value in np.atleast_1d(array)[:1].flat
    ):
        raise make_times_error(name)


def refuse_lookalikes(name: str, labels: Iterable[object], keep_case: bool = False) -> None:
    """Refuse labels that differ only in spaces or case: a typo would be a class of its own."""
    spellings: dict[str, str] = {}
    for label in labels:
        if isinstance(label, str):
            plain = " ".join(unicodedata.normalize("NFC", label).split())
            first = spellings.setdefault(plain if keep_case else plain.casefold(), label)
            if first != label:
                raise ValueError(
                    f"The response {name!r} has labels that differ only in spaces or case: "
                    f"{first[:60]!r}, {label[:60]!r}. If they are one class, spell them alike (in "
                    "pandas, .str.strip().str.lower()); if not, give them names that differ by "
                    "more."
                )


def check_numbers(values: Any, name: str, shape: tuple[int, ...]) -> Floats:
    """`values` as finite float64 numbers of this shape."""
    values = convert_tensor(values, name)
    refuse_masked(values, name)
    try:
        given = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} must hold numbers: {error}") from None
    refuse_times(given, name)
    try:
        numbers = np.asarray(given, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers: {error}") from None
    if numbers.ndim == 0 and len(shape) == 1:
        numbers = np.full(shape, numbers)
    if numbers.shape != shape:
        wanted = "one value for each row" + (" and class" if len(shape) == 2 else "")
        raise ValueError(
            f"{name} has shape {numbers.shape}, expected {shape}: its length must give {wanted}."
        )
    if not np.isfinite(numbers).all():
        raise ValueError(f"{name} contains {'NaN' if np.isnan(numbers).any() else 'infinity'}.")
    return numbers


def check_weights(values: Any, name: str, rows: int) -> Floats:
    weight = check_numbers(values, name, (rows,))
    if weight.min() < 0:
        raise ValueError(f"{name} contains a negative weight ({weight.min():g}).")
    if not weight.any():
        raise ValueError(f"Every weight in {name} is zero; at least one must be above zero.")
    return weight
