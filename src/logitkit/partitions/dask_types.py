"""Recognises Dask's collections without importing Dask, which is slow to load."""

import sys


def is_dask_array(values: object) -> bool:
    return _is_instance(values, "dask.array", "Array")


def is_dask_frame(values: object) -> bool:
    return _is_instance(values, "dask.dataframe", "DataFrame")


def is_dask(values: object) -> bool:
    """Whether this is a Dask array, frame or series."""
    return "dask" in sys.modules and (
        is_dask_array(values)
        or is_dask_frame(values)
        or _is_instance(values, "dask.dataframe", "Series")
    )


def _is_instance(values: object, module: str, name: str) -> bool:
    # Whoever holds such an object has imported its module.
    return isinstance(values, getattr(sys.modules.get(module), name, ()))
