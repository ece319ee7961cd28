"""Recognises Dask's collections without importing Dask, which is slow to load."""

import sys
from typing import Any

import numpy as np


def is_dask_array(values: object) -> bool:
    return _is_instance(values, "dask.array", "Array")


def is_dask_frame(values: object) -> bool:
    return _is_instance(values, "dask.dataframe", "DataFrame")


def is_dask(values: object) -> bool:
    """Whether this is a Dask array, frame or series."""
    if type(values) is np.ndarray or "dask" not in sys.modules:
        return False
    is_series = _is_instance(values, "dask.dataframe", "Series")
    return is_series or is_dask_array(values) or is_dask_frame(values)


def empty_frame(frame: object) -> Any:
    """A pandas frame with the columns and types of a Dask frame, and no rows."""
    return sys.modules["dask.dataframe.utils"].make_meta(frame)


def _is_instance(values: object, module: str, name: str) -> bool:
    # Whoever holds such an object has imported its module.
    return isinstance(values, getattr(sys.modules.get(module), name, ()))
