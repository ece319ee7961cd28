"""Refusals of input that every door shares."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from logitkit.arrays import Floats
from logitkit.design.features import Features


def require_finite(features: Features, name: Callable[[int], str]) -> None:
    """Refuse NaN or infinity, naming its column by `name(j)`.

    Any such entry spoils the first sums of a fit, so this search is left until that is seen.
    """
    for first in range(0, len(features.dense), 2**14):
        run = features.dense[first : first + 2**14]
        if not (finite := np.isfinite(run)).all():
            row, column = np.argwhere(~finite)[0]
            _refuse(features, name, first + row, column, run[row, column])
    if isinstance(matrix := features.indexed, sparse.csr_array):
        for position in np.flatnonzero(~np.isfinite(matrix.data))[:1]:
            row = np.searchsorted(matrix.indptr, position, side="right") - 1
            column = features.dense.shape[1] + matrix.indices[position]
            _refuse(features, name, row, column, matrix.data[position])


def _refuse(
    features: Features, name: Callable[[int], str], row: Any, stored: Any, value: float
) -> None:
    for column in np.flatnonzero(features.order == stored):
        what = "NaN (a missing value)" if np.isnan(value) else f"infinity ({value})"
        raise ValueError(
            f"Column {name(int(column))!r} contains {what}, first in row {row} (counting from 0). "
            "Remove or fill such values."
        )


def checked_numbers(values: Any, name: str, shape: tuple[int, ...]) -> Floats:
    """`values` as finite float64 numbers of this shape."""
    try:
        numbers = np.asarray(values, dtype=np.float64, order="C")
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


def checked_weights(values: Any, name: str, rows: int) -> Floats:
    weight = checked_numbers(values, name, (rows,))
    if weight.min() < 0:
        raise ValueError(f"{name} contains a negative weight ({weight.min():g}).")
    if not weight.any():
        raise ValueError(f"Every weight in {name} is zero; at least one must be above zero.")
    return weight
