"""Matches the rows of X with those of y, the weights and the offset, by position.

`check_pairing` looks for signs that they are in different orders, such as one pandas index in two
orders. `align_chunks` cuts the others at the boundaries of a Dask X's chunks.
"""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, combinations, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logitkit.arrays import Integers
from logitkit.diagnoses import DataWarning, warn
from logitkit.estimator import shuffles
from logitkit.estimator.targets import label_array, require_rows
from logitkit.fitting.checks import refuse_masked
from logitkit.partitions import Partitions
from logitkit.partitions.dask_types import is_dask, is_dask_array

_PLAIN = {np.ndarray, type(None)}


def check_pairing(**arguments: Any) -> None:
    """Refuse, or warn of, arguments whose rows may not be in the order of X's."""
    if _PLAIN.issuperset(map(type, arguments.values())):
        return
    for name, own in arguments.items():
        refuse_masked(own, name)
    if any(map(is_dask, arguments.values())):
        _require_one_order({name: own for name, own in arguments.items() if _has_rows(own)})
    if not is_dask(arguments["X"]):
        # The index of a Dask frame is compared as its rows are counted.
        _compare_indexes(arguments)


def _has_rows(values: Any) -> bool:
    return isinstance(values, list | tuple) or bool(getattr(values, "shape", ()))


def _require_one_order(arguments: dict[str, Any]) -> None:
    """Rows that a shuffle orders by chance cannot go with rows whose order is already fixed."""
    lazy = {name: row_chunks(own, alone=False) for name, own in arguments.items() if is_dask(own)}
    shuffled = [name for name, own in lazy.items() if shuffles.shuffled_keys(own)]
    fixed = [name for name in arguments if name not in shuffled]
    for name in shuffled if fixed else ():
        if not shuffles.has_fixed_order(lazy[name]):
            raise ValueError(
                f"{name} comes from a Dask shuffle, which orders its rows anew each time, so they "
                f"do not match those of {fixed[0]}. Pass both as columns of the same Dask frame, "
                "or persist() the frame before taking either from it."
            )


# The number of a chunk, and some of its rows.
_Piece = tuple[int, slice]


def row_chunks(values: Any, alone: bool) -> list[Any]:
    """A Dask collection as delayed chunks of whole rows.

    Optimising gives a collection its own copy of the steps that it shares with others. A shuffle
    would then order the rows of X and y differently, so only a frame that is used `alone` gets it.
    An array never does, since its chunks would let go of persisted data.
    """
    if not is_dask_array(values):
        return list(values.to_delayed(optimize_graph=alone))
    if values.ndim == 2 and values.numblocks[1] > 1:
        values = values.rechunk({1: -1}, method="tasks")
    return list(values.to_delayed(optimize_graph=False).flat)


def align_chunks(X: Any, **others: Any) -> Partitions[tuple[Any, ...]]:
    """A partition for each chunk of X that has rows: that chunk, and the same rows of the others.

    Rows are matched by position. The others may be Dask's, in memory, one number or None.
    """
    from logitkit.partitions.cluster import Stored

    arguments = {"X": X, **others}
    lazy = {name: own for name, own in arguments.items() if is_dask(own) and own.ndim}
    given = [row_chunks(own, alone=len(lazy) == 1) for own in lazy.values()]
    chunks = shuffles.order_shuffles(given)
    with nullcontext() if chunks is given else shuffles.one_thread.hold():
        # Computed once and together, so that all the arguments come from one run of the graph.
        stored = Stored([chunk for own in chunks for chunk in own])
    indexed = [name for name, own in arguments.items() if _has_index(own)]
    counted = iter(stored.partitions().each(partial(_count, len(indexed) > 1)))
    counts = {name: [*islice(counted, len(own))] for name, own in zip(lazy, chunks, strict=True)}
    if len(indexed) > 1:
        hashes = {
            name: counts.get(name) or [_IndexHash.of(arguments[name].index)] for name in indexed
        }
        _compare_hashes({name: sum(own, _IndexHash()) for name, own in hashes.items()})
    lengths = {name: [count.rows for count in own] for name, own in counts.items()}
    cuts = np.unique([0, *accumulate(lengths["X"])])
    if len(cuts) == 1:
        raise ValueError("X has no rows.")
    pieces, first = [], 0
    for name, own in lengths.items():
        require_rows(name, sum(own), cuts[-1])
        pieces.append(_find_pieces(own, cuts, first))
        first += len(own)
    local = {name: _cut(name, own, cuts) for name, own in others.items() if name not in lazy}

    plans = [
        (dict(zip(lazy, own, strict=True)), {name: local[name][partition] for name in local})
        for partition, own in enumerate(zip(*pieces, strict=True))
    ]
    groups = [[number for own in plan.values() for number, _ in own] for plan, _ in plans]
    return stored.grouped(groups).with_values(plans).map(partial(_assemble, [*others]))


def _count(hashes: bool, chunk: Any) -> _IndexHash:
    """The chunk's number of rows and, if `hashes`, the hash of its index."""
    if hashes and _is_pandas(chunk):
        return _IndexHash.of(chunk.index)
    return _IndexHash(chunk.shape[0])


def _find_pieces(lengths: Sequence[int], cuts: Integers, first: int) -> list[list[_Piece]]:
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
    """An argument in memory, split at the cuts. None or one number is repeated."""
    if values is None or not (array := label_array(values, name)).ndim:
        return [values] * (len(cuts) - 1)
    require_rows(name, len(array), cuts[-1])
    return np.split(array, cuts[1:-1])


def concatenate(arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """`np.concatenate`, without rounding long integers to join signed and unsigned ones."""
    is_mixed = {array.dtype.kind for array in arrays} == {"i", "u"}
    return np.concatenate(arrays, dtype=object if is_mixed else None)


def _assemble(
    names: Sequence[str],
    partition: tuple[list[Any], tuple[dict[str, list[_Piece]], dict[str, Any]]],
) -> tuple[Any, ...]:
    """X's chunk, then each named argument's rows: joined from its chunks, or cut beforehand."""
    (X, *rest), (pieces, local) = partition
    chunks = iter(rest)
    joined = {
        name: concatenate([label_array(next(chunks), name)[rows] for _, rows in own])
        for name, own in pieces.items()
        if name != "X"
    }
    return X, *map((local | joined).get, names)


def _has_index(values: Any) -> bool:
    return _is_pandas(values) or (is_dask(values) and not is_dask_array(values))


@dataclass(frozen=True)
class _IndexHash:
    """Two sums of the hashes of an index's labels. Only `by_position` depends on their order.

    Adding gives the sums of two indexes end to end, so that partitions can be hashed apart.
    """

    rows: int = 0
    total: int = 0
    by_position: int = 0

    @classmethod
    def of(cls, index: Any) -> _IndexHash:
        import pandas as pd

        hashes = pd.util.hash_pandas_object(pd.Index(index)).to_numpy()
        positions = np.arange(len(hashes), dtype=np.uint64)
        return cls(len(hashes), int(hashes.sum()), int(hashes @ positions))

    def __add__(self, other: _IndexHash) -> _IndexHash:
        by_position = self.by_position + other.by_position + self.rows * other.total
        total = self.total + other.total
        return _IndexHash(self.rows + other.rows, total % 2**64, by_position % 2**64)


def _is_pandas(values: Any) -> bool:
    # Arrays must not pay for importing pandas.
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(values, (pandas.DataFrame, pandas.Series))


def _compare_indexes(arguments: Mapping[str, Any]) -> None:
    """Compare the indexes of those arguments that are pandas frames or series."""
    indexes = {name: own.index for name, own in arguments.items() if _is_pandas(own)}
    if len(indexes) > 1:
        first, *others = indexes.values()
        if not all(map(first.equals, others)):
            # Codes make 1 and 1.0 one label, and can be hashed whatever the labels are.
            codes, _ = first.append(others).factorize()
            runs = np.split(codes, np.cumsum([len(own) for own in indexes.values()])[:-1])
            _compare_hashes(dict(zip(indexes, map(_IndexHash.of, runs), strict=True)))


def _compare_hashes(hashes: Mapping[str, _IndexHash]) -> None:
    for (first, one), (second, other) in combinations(hashes.items(), 2):
        if (one.rows, one.total) == (other.rows, other.total) and one != other:
            message = (
                f"{first} and {second} have the same index in different orders, but rows are "
                f"matched by position. To match them by index, pass {second}.loc[{first}.index]; "
                f"if the positions are right, pass {second}.values."
            )
            warn(DataWarning(message))
            return
