"""The description of a design matrix that the kernels are given."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from logitkit.arrays import Floats, Integers


class Storage(NamedTuple):
    """A design matrix: a column of ones, `dense` less `centre`, then columns in compressed rows."""

    dense: Floats  # C-contiguous; transposed if `column_major`
    column_major: bool
    centre: Floats
    starts: Integers | None
    stride: int
    indices: Integers | None
    values: Floats | None
    tile: int  # rows taken at a time, so that they are still in cache for their second use


def frozen(array: NDArray[Any]) -> NDArray[Any]:
    """A contiguous, read-only view: numba compiles anew for every other kind of array."""
    view = np.ascontiguousarray(array)
    # What has crossed a network may be unaligned.
    view = view.view() if view.flags.aligned else view.copy()
    view.flags.writeable = False
    return view


def unsigned(indices: NDArray[Any]) -> NDArray[Any]:
    """A flat, unsigned view of indices, which spares numba's test for negative ones."""
    return frozen(indices).reshape(-1).view(f"u{indices.itemsize}")
