"""Dask's arrays and frames, read by chunks of rows. Nothing here imports Dask for other input."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from itertools import accumulate, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logitkit.arrays import Integers
from logitkit.diagnoses import NeedsMemory
from logitkit.estimator import shuffles
from logitkit.estimator.indexes import IndexHash, compare_hashes, is_pandas
from logitkit.estimator.targets import label_array
from logitkit.partitions import Partitions

# The number of a chunk, and some of its rows.
Span = tuple[int, slice]


def is_dask(values: object) -> bool:
    if type(values) is np.ndarray or "dask" not in sys.modules:
        return False
    arrays, frames = sys.modules.get("dask.array"), sys.modules.get("dask.dataframe")
    kinds = [(arrays, "Array"), (frames, "DataFrame"), (frames, "Series")]
    return any(isinstance(values, getattr(module, name, ())) for module, name in kinds)


def is_array(values: object) -> bool:
    """Of Dask's collections. The type is asked, since a frame's columns are attributes too."""
    return hasattr(type(values), "chunks")


def refuse_dask(X: object, purpose: str) -> None:
    if is_dask(X):
        raise NeedsMemory(purpose)


def without_rows(X: Any) -> Any:
    """An array or a pandas frame that has X's columns."""
    if X.ndim != 2:
        raise ValueError(f"Expected a 2D array or a frame as X; this one has {X.ndim} dimensions.")
    if not is_array(X):
        return X._meta
    if np.isnan(X.shape[1]):
        raise ValueError("The number of X's columns is unknown. Call X.compute_chunk_sizes().")
    return np.empty((0, X.shape[1]))


def row_chunks(values: Any, alone: bool) -> list[Any]:
    """Delayed chunks of whole rows.

    Optimising gives a collection its own copy of the steps that it shares with others. A shuffle
    would then order the rows of X and y differently, so only a frame that is used `alone` gets it.
    An array never does, since its chunks would let go of persisted data.
    """
    if not is_array(values):
        return list(values.to_delayed(optimize_graph=alone))
    if values.ndim == 2 and values.numblocks[1] > 1:
        values = values.rechunk({1: -1}, method="tasks")
    return list(values.to_delayed(optimize_graph=False).flat)


def rows_in(chunk: Any) -> int:
    return int(chunk.shape[0])


def aligned(X: Any, **others: Any) -> Partitions[tuple[Any, ...]]:
    """Each chunk of X that has rows, followed by the same rows of the others.

    Rows are matched by position. The others may be Dask's, in memory, one number or None.
    """
    from logitkit.partitions.cluster import Stored

    arguments = {"X": X, **others}
    lazy = {name: own for name, own in arguments.items() if is_dask(own) and own.ndim}
    given = [row_chunks(own, alone=len(lazy) == 1) for own in lazy.values()]
    chunks = shuffles.paired(given)
    with nullcontext() if chunks is given else shuffles.one_at_a_time():
        stored = Stored([chunk for own in chunks for chunk in own])
    indexed = [name for name, own in arguments.items() if is_pandas(getattr(own, "_meta", own))]
    counted = iter(stored.partitions().each(partial(_count, len(indexed) > 1)))
    counts = {name: [*islice(counted, len(own))] for name, own in zip(lazy, chunks, strict=True)}
    if len(indexed) > 1:
        compare_hashes(
            {
                name: sum(counts[name], IndexHash())
                if name in lazy
                else IndexHash.of(arguments[name].index)
                for name in indexed
            }
        )
    lengths = {name: [count.rows for count in own] for name, own in counts.items()}
    cuts = np.unique([0, *accumulate(lengths["X"])])
    if len(cuts) == 1:
        raise ValueError("X has no rows.")
    spans, first = [], 0
    for name, own in lengths.items():
        require_rows(name, sum(own), cuts[-1])
        spans.append(_spans(own, cuts, first))
        first += len(own)
    local = {name: _cut(name, own, cuts) for name, own in others.items() if name not in lazy}

    plans = [
        (dict(zip(lazy, own, strict=True)), {name: local[name][part] for name in local})
        for part, own in enumerate(zip(*spans, strict=True))
    ]
    groups = [[number for own in plan.values() for number, _ in own] for plan, _ in plans]
    return stored.grouped(groups).with_values(plans).map(partial(_assembled, [*others]))


def _count(hashes: bool, chunk: Any) -> IndexHash:
    return IndexHash.of(chunk.index) if hashes and is_pandas(chunk) else IndexHash(rows_in(chunk))


def require_rows(name: str, rows: int, wanted: int) -> None:
    if rows != wanted:
        raise ValueError(
            f"X and {name} have inconsistent numbers of samples: lengths {wanted} and {rows}."
        )


def _spans(lengths: Sequence[int], cuts: Integers, first: int) -> list[list[Span]]:
    """Where the rows between each two cuts lie, among chunks that are numbered from `first`."""
    starts = np.cumsum([0, *lengths])
    lows, highs = starts.searchsorted(cuts[:-1], "right") - 1, starts.searchsorted(cuts[1:])
    return [
        [
            (first + k, slice(max(start - starts[k], 0), stop - starts[k]))
            for k in range(low, high)
            if lengths[k]
        ]
        for start, stop, low, high in zip(cuts[:-1], cuts[1:], lows, highs, strict=True)
    ]


def _cut(name: str, values: Any, cuts: Integers) -> list[Any]:
    if values is None or not (array := label_array(values, name)).ndim:
        return [values] * (len(cuts) - 1)
    require_rows(name, len(array), cuts[-1])
    return np.split(array, cuts[1:-1])


def concatenate(arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """NumPy would round long integers to join them with unsigned ones."""
    is_mixed = {array.dtype.kind for array in arrays} == {"i", "u"}
    return np.concatenate(arrays, dtype=object if is_mixed else None)


def _assembled(
    names: Sequence[str], part: tuple[list[Any], tuple[dict[str, list[Span]], dict[str, Any]]]
) -> tuple[Any, ...]:
    (X, *rest), (spans, local) = part
    chunks = iter(rest)
    joined = {
        name: concatenate([label_array(next(chunks), name)[rows] for _, rows in own])
        for name, own in spans.items()
        if name != "X"
    }
    return X, *map((local | joined).get, names)
