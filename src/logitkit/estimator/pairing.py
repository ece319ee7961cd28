"""Checks that X and the arguments beside it, which are matched by position, hold the same rows."""

from __future__ import annotations

from typing import Any

import numpy as np

from logitkit.estimator import chunks, shuffles
from logitkit.estimator.indexes import compare_indexes
from logitkit.fitting.checks import refuse_masked

_PLAIN = {np.ndarray, type(None)}


def check_pairing(**arguments: Any) -> None:
    if _PLAIN.issuperset(map(type, arguments.values())):
        return
    for name, own in arguments.items():
        refuse_masked(own, name)
    if any(map(chunks.is_dask, arguments.values())):
        _require_one_order({name: own for name, own in arguments.items() if _has_rows(own)})
    if not chunks.is_dask(arguments["X"]):
        # The index of a Dask frame is compared as its rows are counted.
        compare_indexes(arguments)


def _has_rows(values: Any) -> bool:
    return isinstance(values, list | tuple) or bool(getattr(values, "shape", ()))


def _require_one_order(arguments: dict[str, Any]) -> None:
    """Rows that a shuffle orders by chance cannot go with rows whose order is already fixed."""
    lazy = {
        name: chunks.row_chunks(own, alone=False)
        for name, own in arguments.items()
        if chunks.is_dask(own)
    }
    shuffled = [name for name, own in lazy.items() if shuffles.shuffled_keys(own)]
    fixed = [name for name in arguments if name not in shuffled]
    for name in shuffled if fixed else ():
        if not shuffles.has_fixed_order(lazy[name]):
            raise ValueError(
                f"{name} comes from a Dask shuffle, which orders its rows anew each time, so they "
                f"do not match those of {fixed[0]}. Pass both as columns of the same Dask frame, "
                "or persist() the frame before taking either from it."
            )
